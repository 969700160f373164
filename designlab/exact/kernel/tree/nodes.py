"""Solve one node, only as far as is needed to drop it or to know that it must be branched."""

import math

from designlab.checks import Floats
from designlab.compiling import inner, out_of_line, proving
from designlab.criteria.exchange import DETERMINANT, SUBSET
from designlab.exact.kernel.tree.ascent import ascend
from designlab.exact.kernel.tree.box import excess, move_inside, runs_left
from designlab.exact.kernel.tree.low_rank import for_determinant, for_variances
from designlab.exact.kernel.tree.matrices import dot, inner_product, inverse_factor
from designlab.exact.kernel.tree.witness import capped_exp, information, plain_witness, scores_of
from designlab.exact.tree.layout import (
    COST,
    LEVERAGE,
    LOWER,
    MAX_ROUNDS,
    RUNS,
    SCORE,
    UPPER,
    Node,
    Tree,
)
from designlab.linalg import EPS

DROPPED, OPEN, DESIGN = range(3)
# A node that cannot be dropped is solved until its bound is within this factor of its lead.
_ROUGHLY = 5.0


@inner
def load(tree: Tree, node: Node, box: Floats) -> int:
    """Gather the rows that the box may use, and return their number."""
    out_of_line()
    size = 0
    for row in range(len(tree.rows)):
        node.usable[size] = row
        size += max(box[LOWER, row], box[UPPER, row]) > 0.0
    for j in range(size):
        row = node.usable[j]
        node.groups[j], node.lines[COST, j] = tree.groups[row], tree.costs[row]
        for line in range(3):
            node.lines[line, j] = box[line, row]
        for i in range(len(node.root)):
            node.columns[i, j] = tree.rows[row, i]
    for i in range(len(node.turn)):
        for j in range(len(node.turn)):
            node.turn[i, j] = i == j
    node.work[0] += 300 + 3 * len(tree.rows) + size * (4 + len(node.root))
    return size


@proving
def _limit(tree: Tree, node: Node, size: int, left: float, threshold: float) -> float:
    """Score the rows. The node can be dropped if the runs left cannot score more than the result.

    With no runs left, the result is a lower bound on the design's loss instead.
    """
    out_of_line()
    lines, witness, r = node.lines, node.witness, len(node.root)
    node.work[0] += 300 + 12 * size + r * r * (15 + 0.15 * size + 0.4 * r)
    information(tree, node, size, lines[RUNS], node.information)
    # A design's own ridge is as faint as rounding allows, so that its bound is its value.
    ridge, rounding = tree.ridge if left > 0.0 else tree.slip, 8.0 * (r + size) * EPS
    inverse_factor(node.information, ridge, node.squares[0], node.root)
    if tree.kind != DETERMINANT:
        scores_of(node.root, node, size, node.inverse, lines[LEVERAGE])
    if tree.kind != SUBSET and 0.0 < left < len(witness) - 1:
        node.work[0] += (30 if tree.kind == DETERMINANT else 60) * r * r
        information(tree, node, size, lines[LOWER], node.fixed)
        threshold += rounding * (abs(threshold) + r)
        if tree.kind == DETERMINANT:
            limit = for_determinant(node, int(left), threshold)
        else:
            limit = for_variances(tree, node, int(left), threshold)
        scores_of(witness, node, size, node.gradient, lines[SCORE])
        return limit
    constant = plain_witness(tree, node, witness)
    constant -= rounding * (abs(constant) + r)
    scores_of(witness, node, size, node.gradient, lines[SCORE])
    held = inner_product(node.gradient, tree.base) + dot(lines[SCORE], lines[LOWER], size)
    if left == 0.0:
        return constant - tree.power * math.log(held)
    return capped_exp((constant - threshold) / tree.power) - held


@proving
def settle(
    tree: Tree, node: Node, size: int, price: float, threshold: float
) -> tuple[int, float, float]:
    """The node's fate, the price of the budget, and for a DESIGN a lower bound on its loss."""
    out_of_line()
    lines = node.lines
    for n_tried in range(MAX_ROUNDS):
        left = runs_left(tree, node, size)
        if left > 0.0 and tree.stiffness > 0.0:
            is_too_dear = excess(node, size, left, 0.0, 1.0, 0.0) <= 0.0
            left = -1.0 if is_too_dear else runs_left(tree, node, size)
        if left < 0.0:
            return DROPPED, price, 0.0
        move_inside(node, size, left)
        limit = _limit(tree, node, size, left, threshold)
        if left == 0.0:
            return DROPPED if limit >= threshold else DESIGN, price, limit
        # The fractional design's own lead over the limit, which no solving can take away.
        lead = dot(lines[SCORE], lines[RUNS], size) - dot(lines[SCORE], lines[LOWER], size)
        overspent = max(dot(lines[COST], lines[RUNS], size) - 1.0, 0.0)
        lead -= limit + (price + tree.stiffness * overspent) * overspent
        if not abs(lead) < 1e290:  # the arithmetic has broken down, and proves nothing
            break
        slack = excess(node, size, left, 1.0, price, limit)
        if slack <= 0.0:
            return DROPPED, price, 0.0
        # Only moves correct the price, so under a budget every node makes some.
        if slack < _ROUGHLY * lead and (n_tried > 0 or tree.stiffness == 0.0):
            break
        price = ascend(tree, node, size, price, 4 + len(node.root) * 4 // 5)
    return OPEN, price, 0.0
