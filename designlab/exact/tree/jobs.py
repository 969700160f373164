"""A share of the tree for one thread: some open nodes, and a counted amount of work on them."""

import itertools
from dataclasses import dataclass

import numpy as np

from designlab.checks import Floats, Indices
from designlab.exact.tree.layout import IS_TAKEN, MAX_PATH, Stack, Tree, workspace

_MAX_HEIGHT, _MAX_ENTRIES = 64, 2**18


@dataclass(frozen=True)
class Done:
    rest: list[Stack]
    n_nodes: int
    work: float
    design: Floats | None
    """A box that holds one design, which may beat the threshold."""
    loss: float
    """A lower bound on that design's loss."""


def root_of(box: Floats) -> Stack:
    return Stack(box[None], np.zeros(1), np.zeros(1, np.int64), np.zeros((MAX_PATH, 3), np.int64))


def _copied(stack: Stack, places: Indices) -> Stack:
    return Stack(stack.boxes[places], stack.prices[places], stack.depths[places], stack.path.copy())


def divided(stack: Stack, *cuts: int) -> list[Stack]:
    """The nodes between these heights. Each part leaves the branch above it to the next."""
    ends = itertools.pairwise([0, *cuts])
    parts = [_copied(stack, np.arange(start, stop)) for start, stop in ends if start < stop]
    for part in parts[:-1]:
        if part.depths[-1] <= MAX_PATH:
            part.path[part.depths[-1] - 1, IS_TAKEN] = 0
    return parts


def work_on(tree: Tree, given: Stack, threshold: float, work: float) -> Done:
    from designlab.exact.kernel.tree.branching import explore

    height, node = len(given.depths), workspace(tree)
    capacity = min(max(_MAX_ENTRIES // len(tree.rows), 4), _MAX_HEIGHT)
    stack = _copied(given, np.arange(capacity).clip(max=height - 1))
    height, n_nodes, has_design, loss = explore(tree, node, stack, height, threshold, work)
    rest = divided(stack, height // 2 if height == capacity else 0, height)
    design = stack.boxes[height].copy() if has_design else None
    return Done(rest, n_nodes, float(node.work[0]), design, loss)
