"""What the relaxation tells the search: where to start, and which candidates can help."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from designlab.checks import Floats, Indices
from designlab.rows.scan import largest
from designlab.ties import binned

MAX_RANKED = 2**20
# Candidates this close in merit are taken to be equally promising.
_TIE = 1e-3
# Merit is counted in steps.
_STEP = 1e-5


@dataclass(frozen=True)
class Ranking:
    support: Indices
    allocation: Floats
    """The relaxed runs of the rows in `support`."""
    ceiling: float
    """No design scores more."""
    ranked: Indices
    """Usable candidates, the most promising first."""
    shortfalls: Floats
    """For each of those, how far its sensitivity is below that of the support, relatively."""
    penalties: Floats
    """And the efficiency that any design loses by running it once."""
    was_hurried: bool = False
    """Whether the clock stopped the relaxation, so that another run would give another ranking."""

    @classmethod
    def of(
        cls,
        support: Indices,
        allocation: Floats,
        ceiling: float,
        candidates: Indices,
        shortfalls: Floats,
        penalties: Floats,
    ) -> Self:
        # Among equals, the order of a grid would favour one corner of it.
        noise = np.random.default_rng(0).random(len(candidates))
        keys = _STEP * (binned(shortfalls, _STEP) + noise)
        order = largest(-keys, MAX_RANKED)
        order = order[np.argsort(keys[order])]
        return cls(support, allocation, ceiling, candidates[order], keys[order], penalties[order])

    def _is_hopeful(self, score: float) -> NDArray[np.bool_]:
        return self.penalties <= 1 - score / self.ceiling + 1e-9

    def hopeful(self, score: float) -> Indices:
        """The other ranked candidates are in no design that scores more."""
        return self.ranked[self._is_hopeful(score)]

    def useful(self, score: float) -> int:
        """How many of the ranked candidates hold all the hopeful ones."""
        return len(self.ranked) - int(self._is_hopeful(score)[::-1].argmax())

    def with_ties(self, count: int) -> int:
        """The first `count` candidates, and those that are as promising as the last of them."""
        return int(np.searchsorted(self.shortfalls, self.shortfalls[count - 1] + _TIE))
