"""The depth-first walk over the tree. It drops a node once its loss cannot be below a threshold."""

import math

from designlab.checks import Counts, Floats
from designlab.compiling import inner, out_of_line
from designlab.criteria.exchange import DETERMINANT
from designlab.exact.kernel.compiling import entry
from designlab.exact.kernel.tree.nodes import DESIGN, DROPPED, OPEN, load, settle
from designlab.exact.tree.layout import (
    AT_LEAST,
    BRANCHED,
    IS_TAKEN,
    LEVERAGE,
    LOWER,
    MAX_PATH,
    RUNS,
    SCORE,
    UPPER,
    Node,
    Stack,
    Tree,
)


@inner
def _cut_images(tree: Tree, node: Node, box: Floats, path: Counts) -> None:
    """Leave out the mirror images of branches that were passed over, and are searched elsewhere.

    Such a branch holds every better design with the counts taken before it, and its own. Where a
    symmetry sends those counts into this box, the image of its own count can be ruled out.
    """
    out_of_line()
    alive, count = node.alive, len(node.alive)
    for symmetry in range(count):
        alive[symmetry] = symmetry
    for step in range(len(path)):
        images, at_least, kept = tree.images[path[step, BRANCHED]], path[step, AT_LEAST], 0
        node.work[0] += 1.5 * count
        if path[step, IS_TAKEN]:
            for place in range(count):
                alive[kept] = alive[place]
                kept += box[LOWER, images[alive[place]]] >= at_least
            count = kept
        else:
            for place in range(count):
                image = images[alive[place]]
                box[UPPER, image] = min(box[UPPER, image], at_least - 1)


@inner
def _branching(tree: Tree, node: Node, size: int) -> tuple[int, float]:
    """The row to branch on, or -1 if none is free, and the count that one branch must reach."""
    out_of_line()
    lower, upper, runs = node.lines[LOWER], node.lines[UPPER], node.lines[RUNS]
    best, at_least, top = -1, 0.0, -1.0
    for j in range(size):
        if upper[j] > lower[j]:
            count = min(max(math.ceil(runs[j] - 1e-6), lower[j] + 1.0), upper[j])
            part = min(max(runs[j] + 1.0 - count, 0.0), 1.0)
            # A row with much weight and leverage leaves little behind in the branch without it.
            merit = part * node.lines[SCORE if tree.kind == DETERMINANT else LEVERAGE, j] ** 2
            if merit > top or best < 0:
                best, at_least, top = j, count, merit * (1.0 + 1e-6)
    return best, at_least


@entry
def explore(
    tree: Tree, node: Node, stack: Stack, height: int, threshold: float, work: float
) -> tuple[int, int, bool, float]:
    """Go on until the work is done, the stack is empty or full, or a design beats the threshold.

    Returns the new height, the nodes solved, whether such a design lies just above the stack, and
    a lower bound on its loss.
    """
    n_nodes, fate, loss = 0, OPEN, 0.0
    while 0 < height < len(stack.boxes) and fate != DESIGN:
        top, n_nodes = height - 1, n_nodes + 1
        box, depth = stack.boxes[top], stack.depths[top]
        _cut_images(tree, node, box, stack.path[: min(depth, MAX_PATH)])
        size = load(tree, node, box)
        fate, stack.prices[top], loss = settle(tree, node, size, stack.prices[top], threshold)
        for j in range(size if fate != DROPPED else 0):
            for line in range(3):
                box[line, node.usable[j]] = node.lines[line, j]
        if fate == OPEN:
            place, at_least = _branching(tree, node, size)
            if place >= 0:
                row, above = node.usable[place], stack.boxes[height]
                for line in range(3):
                    for j in range(len(tree.rows)):
                        above[line, j] = box[line, j]
                above[LOWER, row], box[UPPER, row] = at_least, at_least - 1.0
                stack.prices[height] = stack.prices[top]
                stack.depths[top] = stack.depths[height] = depth + 1
                if depth < MAX_PATH:
                    stack.path[depth, BRANCHED], stack.path[depth, AT_LEAST] = row, int(at_least)
                    stack.path[depth, IS_TAKEN] = 1
                height += 1
        else:
            height = top
            if height and stack.depths[top - 1] <= MAX_PATH:
                stack.path[stack.depths[top - 1] - 1, IS_TAKEN] = 0
        if node.work[0] >= work:
            break
    return height, n_nodes, fate == DESIGN, loss
