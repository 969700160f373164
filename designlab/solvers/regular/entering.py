"""Choose the rows of a pool that join the working set."""

import numpy as np

from designlab.checks import Floats, Indices
from designlab.solvers.regular.dense import (
    above,
    indices_at,
    leaders,
    outer,
    ranked,
    rows_at,
    scattered,
    scores_of,
    values_at,
)
from designlab.ties import handicaps

_TIE_BREAKS = 1 + 1e-3 * handicaps(1024)
_WORST_CONSIDERED = 256
_OTHERS_CONSIDERED = 256
_MAX_ANCHORS = 250
# So few rows are all in the first working set.
_FEW_ROWS = 128


def untied(merits: Floats, positions: Indices) -> Floats:
    return merits * values_at(_TIE_BREAKS, (positions + positions // 1021) & 1023)


def best_of(merits: Floats, count: int) -> Indices:
    """Up to `count` positions with the largest positive merits, which must not tie."""
    return above(merits, max(ranked(merits, count), 0.0) if count < len(merits) else 0.0)


def _best_and_spread(merits: Floats, n_best: int, n_spread: int) -> Indices:
    lifted = merits * (merits > ranked(merits, min(n_best, len(merits) - 1)))
    for position in range(0, len(merits), len(merits) // n_spread + 1):
        lifted[position] = 1.0
    return above(lifted, 0.0)


def quota(rank: int, support: int) -> int:
    """How many rows may join. Near Carathéodory's bound, more would only have to be removed."""
    plenty = max(12 + 3 * rank // 2, min(rank * rank // 6, 14 * rank), support // 2)
    room = rank * (rank + 1) // 2 if rank < 25 else 7 * rank * (rank + 1) // 20
    return min(plenty, max(room - support, 8 + support // 16)) if support else plenty


def first_weights(pool: Floats, contrasts: Floats) -> Floats:
    """On the rows that are best under the uniform design, and a spread of the others."""
    size, rank = pool.shape
    chosen, count = np.arange(size), quota(rank, 0)
    if size > max(_FEW_ROWS, 2 * count):
        scores = scores_of(pool, contrasts if len(contrasts) else np.eye(rank))
        chosen = _best_and_spread(untied(scores, chosen), count, count)
    return scattered(np.zeros(len(chosen)) + 1 / len(chosen), chosen, size)


def entering(
    pool: Floats, excess: Floats, margin: float, support: Floats, factor: Floats, count: int
) -> Indices:
    """Up to `count` rows whose excess passes `margin`: the worst near each row of the support.

    On a fine grid the worst of all are neighbours, and would mend one place at a time.
    """
    violators = above(excess, margin)
    if len(violators) <= 1:
        return violators
    merits = untied(values_at(excess, violators), violators)
    if len(support) <= _MAX_ANCHORS and len(violators) > len(support):
        seen = _best_and_spread(merits, _WORST_CONSIDERED, _OTHERS_CONSIDERED)
        violators, merits = indices_at(violators, seen), values_at(merits, seen)
        lengths = untied(np.sqrt(scores_of(support, factor)) + 1e-300, np.arange(len(support)))
        anchors = outer(support, factor) / lengths.reshape(-1, 1)
        merits = leaders(outer(outer(rows_at(pool, violators), factor), anchors), merits)
    return indices_at(violators, best_of(merits, count))
