"""An approximate design, and the proof of how good it is."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from designlab.candidates import Candidates
from designlab.checks import Floats, Indices

if TYPE_CHECKING:
    import pandas as pd

Status = Literal["optimal", "suboptimal", "time_limit", "not_estimable"]

_ROWS_SHOWN = 20


def percent_down(efficiency: float, digits: int = 4) -> str:
    """A lower bound as a percentage, rounded down, but for the allowance made for rounding."""
    return f"{math.floor((efficiency + 1e-10) * 10 ** (digits + 2)) / 10**digits:.{digits}f}%"


@dataclass(frozen=True, eq=False)
class Certificate:
    """Why no design's value is better than `bound`. Everything is in the caller's coordinates.

    With H = `witness`, C = `contrasts`, r the rank and q the number of contrasts:

        D                       value <= peak / (r det(HQ)^(2/r)), Q orthonormal on the span
        Ds                      value <= peak / (q |det HCᵀ|^(2/q))
        E                       value <= peak / ‖H‖²
        A, c, I, L, minimax     value >= trace(HCᵀ)² / peak
        G without constraints   value >= r (Kiefer–Wolfowitz)

    `peak` is max ‖Ha‖² over the candidates a. Under constraints it bounds trace(H M Hᵀ) over the
    feasible designs, which is a linear program in the weights.
    """

    bound: float
    witness: Floats = field(repr=False)
    contrasts: Floats | None = field(repr=False)
    peak: float


@dataclass(frozen=True, eq=False, repr=False)
class Design:
    """Weights on the candidates. `efficiency` is a proven lower bound, whatever the status."""

    criterion: str
    support: Indices
    """Positions of the candidates with positive weight, in increasing order."""
    support_weights: Floats
    value: float
    """The criterion per run, over new and existing runs together."""
    efficiency: float
    status: Status
    certificate: Certificate
    rank: int
    n_candidates: int
    n_runs: float
    """The new runs: as given, what the budget buys, or else 1."""
    scans: int
    """Full passes that scored the candidates; 0 when they are few enough to be kept at hand."""
    candidates: Candidates | None

    @cached_property
    def weights(self) -> Floats:
        """One per candidate, summing to 1. Built on first use, as it may be very long."""
        weights = np.zeros(self.n_candidates)
        weights[self.support] = self.support_weights
        return weights

    @property
    def allocation(self) -> Floats:
        """Runs per candidate, not rounded."""
        return self.weights * self.n_runs

    @property
    def coding(self) -> str:
        """The coordinates that `value` refers to."""
        return "as given" if self.candidates is None else self.candidates.coding

    def to_frame(self) -> "pd.DataFrame":
        """One row per support point, indexed by its position among the candidates."""
        import pandas as pd

        index = pd.Index(self.support, name="candidate")
        if self.candidates is None:
            frame = pd.DataFrame(index=index)
        else:
            frame = self.candidates.settings(self.support).set_axis(index)
        frame.insert(frame.shape[1], "weight", self.support_weights, allow_duplicates=True)
        return frame

    def _headline(self) -> str:
        coding = (
            ""
            if self.candidates is None
            else f"\ncoding: {self.coding}\nproven for: {self.candidates.scope}"
        )
        return (
            f"{self.criterion}: value {self.value:.7g}, at least "
            f"{percent_down(self.efficiency)} efficient ({self.status})\n"
            f"{len(self.support):,} of {self.n_candidates:,} candidates, rank {self.rank}{coding}"
        )

    def __repr__(self) -> str:
        return (
            f"Design({self.criterion}, value={self.value:.7g}, efficiency>="
            f"{percent_down(self.efficiency)}, status={self.status!r}, "
            f"support={len(self.support)} of {self.n_candidates})"
        )

    def __str__(self) -> str:
        return f"{self._headline()}\n{self.to_frame().to_string(max_rows=_ROWS_SHOWN)}"

    def _repr_html_(self) -> Any:
        import html

        table = self.to_frame().to_html(max_rows=_ROWS_SHOWN)
        return f"<pre>{html.escape(self._headline())}</pre>{table}"
