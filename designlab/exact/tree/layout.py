"""The arrays that the compiled tree reads and writes. Importing them does not import numba.

A node is a box: each of k rows has a least and a most count. Counts are floats, and exact.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from designlab.checks import Counts, Floats

# A box has these three lines. RUNS is a fractional design in or near it, to start from.
LOWER, UPPER, RUNS = range(3)
# A node has these lines too, for the rows that it may still use.
COST, SCORE, LEVERAGE, NET, FIRST, SECOND = range(3, 9)
# A branching says that a row has at least a count, or that it has fewer.
BRANCHED, AT_LEAST, IS_TAKEN = range(3)
# Deeper branchings are not recorded, which only leaves some symmetry unused.
MAX_PATH = 256
# The most witnesses that are tried on one node.
MAX_ROUNDS = 8


class Tree(NamedTuple):
    """What all the nodes share. The loss is as in `criteria.exchange`, with V = base + Σ n aaᵀ."""

    rows: Floats  # (k, r)
    base: Floats  # (r, r), raised by all that rounding can hide
    kind: int
    contrasts: Floats  # (q, r), for TRACE
    n_nuisance: int  # for SUBSET, the leading coordinates
    power: int  # the loss falls by this much when log V rises by 1
    slip: float  # the share by which the contrasts may be off
    ridge: float  # makes V regular while a node is solved
    n_runs: float
    groups: Counts  # (k,)
    lows: Floats  # (number of groups,)
    highs: Floats
    costs: Floats  # (k,), as shares of the budget
    stiffness: float  # of the penalty on spending, and 0 without a budget
    images: NDArray[np.int16]  # (k, number of symmetries): where each sends each row


class Stack(NamedTuple):
    """Open nodes, the deepest last. Each waits for the branch above it to be finished."""

    boxes: Floats  # (capacity, 3, k)
    prices: Floats  # (capacity,): of the budget
    depths: Counts  # (capacity,): the branchings that lead to each
    path: Counts  # (MAX_PATH, 3)


class Node(NamedTuple):
    """The node at hand, on its usable rows alone, and scratch."""

    usable: Counts
    groups: Counts
    columns: Floats
    lines: Floats
    by_group: Floats
    information: Floats  # V
    fixed: Floats  # the part of V that the box fixes
    root: Floats  # triangular W with WᵀW = V⁻¹
    inverse: Floats  # V⁻¹, whose form gives LEVERAGE
    gradient: Floats  # HᵀH, whose form gives SCORE
    witness: Floats  # H
    turn: Floats  # orthogonal
    turned: Floats  # the matrix that it makes diagonal
    squares: Floats
    vectors: Floats
    alive: NDArray[np.int32]
    work: Floats  # a count of the arithmetic done


def workspace(tree: Tree) -> Node:
    k, r = tree.rows.shape
    q = len(tree.contrasts) or tree.power
    return Node(
        usable=np.empty(k, np.int64),
        groups=np.empty(k, np.int64),
        columns=np.empty((r, k)),
        lines=np.zeros((9, k)),
        by_group=np.zeros((5, len(tree.lows))),
        information=np.zeros((r, r)),
        fixed=np.zeros((r, r)),
        root=np.zeros((r, r)),
        inverse=np.zeros((r, r)),
        gradient=np.zeros((r, r)),
        witness=np.zeros((q, r)),
        turn=np.zeros((q, q)),
        turned=np.zeros((q, q)),
        squares=np.zeros((4, r, r)),
        vectors=np.zeros((2, r)),
        alive=np.empty(tree.images.shape[1], np.int32),
        work=np.zeros(1),
    )
