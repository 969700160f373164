"""The settings of a walk. None suits every problem, so the search draws them and keeps the good."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from designlab.criteria.exchange import DETERMINANT, TRACE, WORST_TARGET
from designlab.exact.valuation import Trial

# The most entries in a walk's tables: 32 MB for each.
_MAX_ENTRIES = 2**22
# A minimax step needs more cuts in a larger pool, and each cut is a scan.
_MAX_MINIMAX_ENTRIES = 2**16
MAX_MOVABLE = 256
# A larger design is changed a part at a time, and many cheap parts gain more than a few dear ones.
_PART_POOL = 256
_WINDOW_SLOTS = 64
_FEWEST_BLOCKS, _MOST_BLOCKS = 3, 16
_WARM_WALKS = 12
_NO_KICKS = 10**6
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

    def refining(self, index: int) -> Self:
        """For a part of a large design, whose steps are too few to make up for a setback."""
        warm_up = self.warm_up if index < _WARM_WALKS else None
        return replace(self, is_fresh=False, patience=_NO_KICKS, warm_up=warm_up)


def is_piecemeal(design: Trial) -> bool:
    """Whether a walk changes this design a part at a time."""
    return len(design.slots) > MAX_MOVABLE


def window_width(design: Trial, n_blocks: int) -> int:
    """How many blocks one leg of a walk may change. To become estimable may take them all."""
    if not is_piecemeal(design) or design.score == 0:
        return n_blocks
    width = _WINDOW_SLOTS * n_blocks // len(design.slots)
    return min(max(width, _FEWEST_BLOCKS), _MOST_BLOCKS, n_blocks)


def pool_sizes(n_useful: int, n_slots: int, n_features: int, kind: int) -> list[int]:
    """The size of the pool at each level. The last is every useful candidate, if they fit."""
    size = max(64, 8 * n_features)
    entries = _MAX_ENTRIES if kind < WORST_TARGET else _MAX_MINIMAX_ENTRIES
    most = entries // (n_slots + n_features) if n_slots <= MAX_MOVABLE else _PART_POOL
    largest = min(n_useful, max(size, most))
    sizes = []
    while 2 * size < largest:
        sizes.append(size)
        size *= _LEVEL_RATIO
    return [*sizes, largest]
