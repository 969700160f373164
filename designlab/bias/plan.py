"""The evaluations that measure a bias to a given precision."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from designlab.allocation import Allocated, Allocation
from designlab.bias.delta import delta_optimal_design
from designlab.bias.kappa import KappaStar
from designlab.bias.whole_runs import exact_delta_design
from designlab.checks import Counts, Indices, nonnegative_vector, positive_number, proper_fraction
from designlab.errors import DesignError
from designlab.models.candidate_set import CandidateSet
from designlab.models.candidates import CandidatesLike
from designlab.rounding import round_up
from designlab.seeds import Seed
from designlab.verbs.estimation import Precision

if TYPE_CHECKING:
    import pandas as pd


NOT_ATTAINED = (
    "κ is not attained: it is only approached, by evaluating the rows with no gap ever more often. "
    "For a plan, give gap_floor or max_runs"
)


@dataclass(frozen=True, eq=False, repr=False)
class BiasPlan(Allocated):
    """`counts` evaluations of each row. The model is taken to hold exactly for every row."""

    counts: Counts
    aim: str
    """In words, what the plan keeps small."""
    precision: float
    """The one reached: the estimate of ω is this close to it, with probability `confidence`."""
    confidence: float
    noise: float
    regret: float | None
    """Σ counts × gaps, if the gaps are known."""

    @property
    def support(self) -> Indices:
        return np.flatnonzero(self.counts)

    @property
    def n_runs(self) -> int:
        return int(self.counts.sum())

    @property
    def _allocation(self) -> Allocation:
        return Allocation.of(self.counts)

    def to_frame(self) -> "pd.DataFrame":
        """One row for each action that is evaluated, indexed by its position."""
        return self._allocation.to_frame("count")


def bias_plan(
    features: CandidatesLike,
    *,
    precision: float,
    confidence: float = 0.95,
    noise: float = 1.0,
    gaps: ArrayLike | None = None,
    gap_floor: float | None = None,
    max_runs: int | None = None,
    worst_case: KappaStar | None = None,
    rng: Seed = None,
) -> BiasPlan:
    """The fewest evaluations that give the bias ω to ±precision, or with `gaps` the cheapest.

    features: k rows (x, z), with the group z = ±1 in the last column.
    noise: the sub-Gaussian scale σ of one evaluation.
    gaps, gap_floor, max_runs, rng: as in `exact_delta_design`.
    worst_case: `kappa_star(features)`, for the least worst-case regret when gaps are unknown.
    """
    candidates, precision = (
        CandidateSet.of(features, "features"),
        positive_number(precision, "precision"),
    )
    bound = {"noise": noise, "failure_probability": 1 - proper_fraction(confidence, "confidence")}
    # Widths go with the root of the variance, so a single evaluation of ω itself gives the scale.
    variance = min(precision / Precision([[1.0]]).width([1.0], **bound), 1e100) ** 2
    if not variance > 1e-15:
        raise DesignError(f"a precision of {precision:g} needs over 1e15 evaluations")
    if gaps is None and gap_floor is not None:
        raise DesignError("gap_floor goes with gaps")
    prices = (
        np.ones(len(candidates))
        if gaps is None
        else nonnegative_vector(gaps, "gaps", len(candidates))
    )
    aim = "the fewest evaluations" if gaps is None else "the least regret"
    if worst_case is None:
        has_free_rows = max_runs is None and not gap_floor and not prices.all()
        if has_free_rows and not delta_optimal_design(candidates, prices).attained:
            raise DesignError(NOT_ATTAINED)
        counts = exact_delta_design(
            candidates, prices, variance, gap_floor=gap_floor, max_runs=max_runs, rng=rng
        ).counts
    elif not isinstance(worst_case, KappaStar) or gaps is not None or max_runs is not None:
        raise DesignError(
            "worst_case takes kappa_star(features), and goes with no gaps or max_runs"
        )
    else:
        worst_case._allocation.require_size(candidates, "worst_case takes kappa_star(features)")
        counts, aim = round_up(worst_case.allocation / variance), "the least worst-case regret"
    support = np.flatnonzero(counts)
    runs = Precision(candidates.source.take(support), counts[support])
    reached = runs.width(np.eye(len(candidates.terms))[-1], **bound)
    if reached > precision * (1 + 1e-6):
        raise DesignError("worst_case must be the result of kappa_star for these features")
    return BiasPlan(
        counts, aim, reached, confidence, noise, None if gaps is None else float(prices @ counts)
    )
