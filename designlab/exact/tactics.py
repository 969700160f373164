"""The settings of a walk. None suits every problem, so the search draws them and keeps the good."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from designlab.criteria.exchange import DETERMINANT, TRACE, WORST_TARGET

# The most entries in a walk's tables: 32 MB for each.
_MAX_ENTRIES = 2**22
# A minimax step needs more cuts in a larger pool, and each cut is a scan.
_MAX_MINIMAX_ENTRIES = 2**16
MAX_MOVABLE = 256
_LEVEL_RATIO = 4


@dataclass(frozen=True)
class Tactics:
    level: int
    """The pool grows fourfold with each level."""
    breadth: int
    """It is drawn from this many times as many of the most promising candidates."""
    is_fresh: bool
    """Whether to scramble the first design, rather than refine it."""
    patience: int
    kick: float
    """The largest kick, per distinct run."""
    exile: int
    hold: int
    thrift: float
    """How far a row's cost counts against it, from 0 to 1."""
    uses_ridge: bool
    """Whether to visit singular designs, where the criterion allows them."""
    warm_up: int | None
    """A smooth loss to lower first, where the criterion is a maximum."""

    @classmethod
    def drawn(cls, rng: np.random.Generator, n_levels: int) -> Self:
        draws = iter(rng.random(10))

        def one_of(*options: float) -> float:
            return options[int(next(draws) * len(options))]

        return cls(
            level=int(one_of(*range(n_levels), n_levels - 1)),
            breadth=int(one_of(1, 1, 1, 8, 2**20)),
            is_fresh=bool(one_of(0, 1, 1)),
            patience=int(one_of(15, 15, 50, 50, 200)),
            kick=one_of(0.2, 0.6, 2.0, 4.0),
            exile=int(one_of(6, 10, 10, 30)),
            hold=int(one_of(2, 3, 6)),
            thrift=one_of(0.0, 0.5, 0.9),
            uses_ridge=bool(one_of(0, 1)),
            warm_up=(None, DETERMINANT, TRACE)[int(one_of(0, 1, 2))],
        )


def pool_sizes(n_useful: int, n_slots: int, n_features: int, kind: int) -> list[int]:
    """The size of the pool at each level. The last is every useful candidate, if they fit."""
    size = max(64, 8 * n_features)
    entries = _MAX_ENTRIES if kind < WORST_TARGET else _MAX_MINIMAX_ENTRIES
    largest = min(n_useful, max(size, entries // (min(n_slots, MAX_MOVABLE) + n_features)))
    sizes = []
    while 2 * size < largest:
        sizes.append(size)
        size *= _LEVEL_RATIO
    return [*sizes, largest]
