"""Designs in weights and in whole runs, and the proof of how good they are."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Literal, NamedTuple, Protocol

import numpy as np

from designlab.allocation import Allocated, Allocation
from designlab.checks import Counts, Floats, Indices
from designlab.models.candidates import Candidates
from designlab.strata import Grouping
from designlab.wording import percent_down

if TYPE_CHECKING:
    import pandas as pd


ProofStatus = Literal["optimal", "feasible", "suboptimal", "time_limit", "not_estimable"]
Stop = Literal["tolerance", "restarts", "time_limit", "interrupted"]
Obstacle = Literal[
    "effort",
    "time",
    "kind",
    "size",
    "rounding",
    "region",
    "special",
    "vast",
    "loose",
    "plots",
    "many",
]
Coverage = Literal["candidates", "region", "grid"]


class LocalProofs(NamedTuple):
    """For each guess, a design that is the best under it, and the witness that proves so."""

    indices: Indices
    runs: Floats
    floors: Floats | None
    """Further runs of each candidate, which all of these designs have."""
    witnesses: Floats


class Outlook(Protocol):
    """What more there is to say of a design for several guesses."""

    @property
    def by_guess(self) -> "pd.DataFrame": ...
    @property
    def quadrature_error(self) -> float | None: ...
    @property
    def is_for_worst(self) -> bool: ...
    def name(self, guess: int) -> str: ...


class UnderGuesses:
    _outlook: Outlook | None

    @property
    def by_guess(self) -> "pd.DataFrame | None":
        """Each guess, its `probability`, and the design's proven `efficiency` if it is the truth.

        That is against the best weights for the guess under the same constraints, which are found
        on first use. None unless there are several guesses or models.
        """
        return None if self._outlook is None else self._outlook.by_guess.copy()

    @property
    def quadrature_error(self) -> float | None:
        """For a continuous prior, the share by which `value` moves under a finer rule."""
        return None if self._outlook is None else self._outlook.quadrature_error


@dataclass(frozen=True, eq=False)
class Certificate:
    """Why no design's value is better than `bound`. Everything is in the caller's coordinates.

    With H = `witness`, C = `contrasts`, r the rank and q the number of contrasts:

        D                       value <= peak / (r det(HQ)^(2/r)), Q orthonormal on the span
        Ds                      value <= peak / (q |det HCᵀ|^(2/q))
        E                       value <= peak / ‖H‖²
        A, c, I, L, minimax     value >= trace(HCᵀ)² / peak
        G without constraints   value >= r (Kiefer–Wolfowitz)
        a SmoothCriterion       value <= peak × its value where HᵀH was the gradient of its log

    `peak` is max ‖Ha‖² over the candidates a. Under constraints it bounds trace(H M Hᵀ) over the
    feasible designs, which is a linear program in the weights.

    A candidate with several rows scores the sum over them. With several guesses, `witness` and
    `contrasts` have a first axis for those, and the scores are summed over it too.
    """

    bound: float
    witness: Floats = field(repr=False)
    contrasts: Floats | None = field(repr=False)
    peak: float
    _is_shown_by_variances: bool = field(default=False, repr=False)
    _local: LocalProofs | None = field(default=None, repr=False)
    _charges: Floats | None = field(default=None, repr=False)
    """With a spacing: the part of each candidate's score that the other constraints bound."""


@dataclass(frozen=True, eq=False, repr=False)
class Design(UnderGuesses, Allocated):
    """Weights on the candidates. `efficiency` is a proven lower bound, whatever the status."""

    criterion: str
    support: Indices
    """Positions of the candidates with positive weight, in increasing order."""
    support_weights: Floats
    value: float
    """The criterion per run, over new and existing runs together."""
    efficiency: float
    status: ProofStatus
    certificate: Certificate
    rank: int
    n_candidates: int
    n_runs: float
    """The new runs: as given, what the budget buys, or else 1."""
    scans: int
    """Full passes that scored the candidates; 0 when they are few enough to be kept at hand."""
    candidates: Candidates | None
    """Over a region, they are the given ones followed by the design's own points."""
    proof_covers: Coverage = "candidates"
    """With "grid", the bound holds for a part of a region only, and the rest might do better."""
    _scope: str | None = None
    """In words, what the proof covers, if that is less than the candidates' scope."""
    _outlook: Outlook | None = None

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
        return replace(self._allocation, amounts=self.support_weights).to_frame(
            "weight", self._index
        )

    @property
    def _allocation(self) -> Allocation:
        runs, is_sized = self.support_weights * self.n_runs, self.n_runs != 1
        return Allocation(runs, self.support, self.n_candidates, self.candidates, None, is_sized)

    def __repr__(self) -> str:
        return (
            f"Design({self.criterion}, value={self.value:.7g}, efficiency>="
            f"{percent_down(self.efficiency)}, status={self.status!r}, "
            f"support={len(self.support)} of {self.n_candidates})"
        )


# The columns of `_slots`, which has a row for each distinct run in each block.
ROW, BLOCK, COUNT = range(3)


@dataclass(frozen=True, eq=False, repr=False)
class WholeRuns(Allocated):
    """Whole numbers of runs on the candidates."""

    _slots: Counts = field(repr=False)
    n_candidates: int
    candidates: Candidates | None
    efficiency: float
    """A proven lower bound, whatever the status."""
    status: ProofStatus
    stopped: Stop

    @cached_property
    def support(self) -> Indices:
        """Positions of the candidates that are run, in increasing order."""
        return np.unique(self._slots[:, ROW]).astype(np.intp)

    @cached_property
    def support_counts(self) -> Counts:
        counts = np.zeros(len(self.support), np.int64)
        np.add.at(counts, np.searchsorted(self.support, self._slots[:, ROW]), self._slots[:, COUNT])
        return counts

    @cached_property
    def counts(self) -> Counts:
        """The new runs of each candidate. Built on first use, as it may be very long."""
        return self._allocation.per_candidate()

    @property
    def n_runs(self) -> int:
        return int(self._slots[:, COUNT].sum())

    @property
    def runs(self) -> Indices:
        """The candidate of each run, by block or by plot. The order is not randomised."""
        return np.repeat(self._slots[:, ROW], self._slots[:, COUNT]).astype(np.intp)

    def to_frame(self) -> "pd.DataFrame":
        """One row for each distinct run in each block or plot, indexed by its candidate."""
        return self._allocation.to_frame("count", self._index)

    @property
    def _allocation(self) -> Allocation:
        rows, counts = self._slots[:, ROW].astype(np.intp), self._slots[:, COUNT]
        return Allocation(counts, rows, self.n_candidates, self.candidates)


@dataclass(frozen=True)
class Aliasing:
    """How far terms that the model omits would bias its effects, per unit of their own."""

    omitted: str
    largest: float
    pair: tuple[str, str] | None
    """The effect and the omitted term that have it, unless it is 0."""
    sum_of_squares: float
    sacrificed: float
    """The share of the best value found that was given up for this."""
    inseparable_squares: int
    """How many of the omitted squares could not be added to the model."""


@dataclass(frozen=True, eq=False, repr=False)
class ExactDesign(UnderGuesses, WholeRuns):
    """A design in whole runs, graded against all others under the same restrictions.

    The status is "optimal" only if the efficiency is at least 1 - tol. A "feasible" design may
    still be the best there is, though that is not proven.
    """

    criterion: str
    value: float
    """The criterion per run, over new and existing runs together."""
    bound: float
    """No design under the same restrictions has a better value, on the same per-run scale."""
    restarts: int
    """The restarts that were completed."""
    relaxation: Design
    rank: int
    cost: float | None
    _is_blocked: bool
    _conventional: float | None
    repeatable: bool = True
    """Whether the same seed and `restarts`, with no time limit, give this design again."""
    nodes: int = 0
    """The nodes of the branch and bound that were solved."""
    _obstacle: Obstacle = "effort"
    """What kept branch and bound from a proof, if the design is not optimal."""
    _aliasing: Aliasing | None = None
    efficiency_at_ratios: dict[tuple[float, ...], float] = field(default_factory=dict)
    """With strata: the proven efficiency if their variance ratios are really these others."""
    _grouping: Grouping | None = None
    _outlook: Outlook | None = None

    @property
    def proof_covers(self) -> Coverage:
        """With "grid", the bound holds for a part of a region only; the rest might do better."""
        return self.relaxation.proof_covers

    @property
    def blocks(self) -> Indices | None:
        """The block of each of `runs`, counting from 0, or None without blocks."""
        if not self._is_blocked:
            return None
        return np.repeat(self._slots[:, BLOCK], self._slots[:, COUNT]).astype(np.intp)

    @property
    def _allocation(self) -> Allocation:
        blocks = self._slots[:, BLOCK].astype(np.intp) if self._is_blocked else None
        return replace(super()._allocation, blocks=blocks, grouping=self._grouping)

    @property
    def coding(self) -> str:
        """The coordinates that `value` refers to."""
        return self.relaxation.coding

    def __repr__(self) -> str:
        return (
            f"ExactDesign({self.criterion}, n_runs={self.n_runs}, value={self.value:.7g}, "
            f"efficiency>={percent_down(self.efficiency, 2)}, status={self.status!r}, "
            f"stopped={self.stopped!r})"
        )
