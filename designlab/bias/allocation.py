"""What the two kinds of fractional bias design have in common."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from designlab.allocation import Allocated, Allocation
from designlab.checks import Floats, Indices
from designlab.models.candidates import Candidates

if TYPE_CHECKING:
    import pandas as pd


class FractionalRuns(Allocated):
    allocation: Floats
    candidates: Candidates | None

    @property
    def support(self) -> Indices:
        return np.flatnonzero(self.allocation)

    @property
    def _allocation(self) -> Allocation:
        return replace(Allocation.of(self.allocation), made_on=self.candidates)

    def to_frame(self) -> "pd.DataFrame":
        """One row per support point, indexed by its position among the actions."""
        return self._allocation.to_frame("allocation", self._index)

    def __str__(self) -> str:
        return repr(self)
