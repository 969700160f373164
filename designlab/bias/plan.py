"""The evaluations that measure a bias to a given precision."""

from dataclasses import dataclass, fields
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from designlab.bias.delta import delta_optimal_design
from designlab.bias.kappa import KappaStar, kappa_star, require_groups
from designlab.bias.whole_runs import exact_delta_design
from designlab.certificate import status_of
from designlab.checks import nonnegative_vector, positive_number, proper_fraction
from designlab.errors import DesignError
from designlab.models.candidate_set import CandidateSet
from designlab.models.candidates import CandidatesLike
from designlab.results import WholeRuns
from designlab.rounding import round_up
from designlab.seeds import Seed
from designlab.verbs.estimation import Precision

NOT_ATTAINED = (
    "κ is not attained: it is only approached, by evaluating the rows with no gap ever more often. "
    "For a plan, give gap_floor or max_runs"
)


@dataclass(frozen=True, eq=False, repr=False)
class BiasPlan(WholeRuns):
    """`counts` evaluations of each row. The model is taken to hold exactly for every row."""

    aim: Literal["evaluations", "regret", "worst_case"]
    """What the plan keeps small, and `efficiency` refers to."""
    precision: float
    """The one reached: the estimate of ω is this close to it, with probability `confidence`."""
    confidence: float
    noise: float
    regret: float | None
    """Σ counts × gaps, if the gaps are known."""


def bias_plan(
    features: CandidatesLike,
    *,
    precision: float,
    confidence: float = 0.95,
    noise: float = 1.0,
    gaps: ArrayLike | None = None,
    gap_floor: float | None = None,
    max_runs: int | None = None,
    worst_case: bool | KappaStar = False,
    rng: Seed = None,
) -> BiasPlan:
    """The fewest evaluations that give the bias ω to ±precision, or with `gaps` the cheapest.

    features: k rows (x, z), with the group z = ±1 in the last column.
    noise: the sub-Gaussian scale σ of one evaluation.
    gaps, gap_floor, max_runs, rng: as in `exact_delta_design`.
    worst_case: True for the least worst-case regret, when the gaps are unknown. The result of
        `kappa_star(features)` does the same, and saves finding it again.
    """
    candidates = CandidateSet.of(features, "features")
    candidates.require_listed("a bias plan")
    rows = candidates.source.chunk(0, len(candidates))
    precision = positive_number(precision, "precision")
    require_groups(rows[:, -1])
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
    if worst_case and (gaps is not None or max_runs is not None):
        raise DesignError("worst_case is for unknown gaps, and goes with no gaps or max_runs")
    if worst_case:
        runs = _rounded_worst_case(candidates, worst_case, variance)
    else:
        has_free_rows = max_runs is None and not gap_floor and not prices.all()
        if has_free_rows and not delta_optimal_design(candidates, prices).attained:
            raise DesignError(NOT_ATTAINED)
        runs = exact_delta_design(
            candidates, prices, variance, gap_floor=gap_floor, max_runs=max_runs, rng=rng
        )
    reached = Precision(rows, runs.counts).width(np.eye(rows.shape[1])[-1], **bound)
    if reached > precision * (1 + 1e-6):
        raise DesignError("worst_case must be the result of kappa_star for these features")
    return BiasPlan(
        **{field.name: getattr(runs, field.name) for field in fields(WholeRuns)},
        aim="worst_case" if worst_case else "evaluations" if gaps is None else "regret",
        precision=reached,
        confidence=confidence,
        noise=noise,
        regret=None if gaps is None else float(prices @ runs.counts),
    )


def _rounded_worst_case(candidates: CandidateSet, given: object, variance: float) -> WholeRuns:
    worst = given if isinstance(given, KappaStar) else kappa_star(candidates)
    worst._allocation.require_size(candidates, "worst_case takes kappa_star(features)")
    counts = round_up(worst.allocation / variance)
    # No part of a run that rounding adds can lose more than the largest gap.
    added = float((counts * variance - worst.allocation).clip(0).sum())
    efficiency = worst.efficiency * worst.value / (worst.value + added * worst.max_gap)
    slots = np.column_stack([worst.support, 0 * worst.support, counts[worst.support]])
    status = status_of(efficiency, 1e-6, is_whole=True)
    return WholeRuns(slots, len(counts), candidates.public, efficiency, status, "tolerance")
