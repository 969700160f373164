"""The evaluations that measure a bias to a given precision."""

import math
from dataclasses import dataclass, fields, replace
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from designlab.allocation import Allocation, keeping_index
from designlab.bias.delta import delta_optimal_design
from designlab.bias.individuals import worth_of
from designlab.bias.kappa import KappaStar, kappa_star, require_groups
from designlab.bias.ratings import Ratings
from designlab.bias.whole_runs import exact_delta_design
from designlab.certificate import status_of
from designlab.checks import (
    nonnegative_number,
    nonnegative_vector,
    positive_integer,
    positive_number,
    proper_fraction,
)
from designlab.errors import DesignError, InfeasibleError
from designlab.models.candidate_set import CandidateSet
from designlab.models.candidates import CandidatesLike
from designlab.results import WholeRuns
from designlab.rounding import round_up
from designlab.seeds import Seed, generator_of
from designlab.strata import INDIVIDUAL, MAX_RATIO, Grouping
from designlab.threads import single_threaded_blas
from designlab.verbs.estimation import Precision
from designlab.wording import counted

NOT_ATTAINED = (
    "κ is not attained: it is only approached, by evaluating the rows with no gap ever more often. "
    "For a plan, give gap_floor or max_runs"
)


@dataclass(frozen=True, eq=False, repr=False)
class BiasPlan(WholeRuns):
    """`counts` evaluations of each row. Each row is an individual."""

    aim: Literal["evaluations", "regret", "worst_case"]
    """What the plan keeps small, and `efficiency` refers to."""
    precision: float
    """The one reached: the estimate of ω is this close to it, with probability `confidence`."""
    confidence: float
    noise: float
    regret: float | None
    """Σ counts × gaps, if the gaps are known."""
    individual_sd: float | None = None
    """How far individuals stray from the model. With None, they are assumed not to."""
    _if_straying: float = math.nan
    """The precision if they strayed as much as the noise."""

    @property
    def _allocation(self) -> Allocation:
        runs = super()._allocation
        if self.individual_sd is None:
            return runs
        ratio = (self.individual_sd / self.noise) ** 2
        return replace(runs, grouping=Grouping(runs.positions[:, None], (INDIVIDUAL,), (ratio,)))


@keeping_index
def bias_plan(
    features: CandidatesLike,
    *,
    precision: float,
    confidence: float = 0.95,
    noise: float = 1.0,
    individual_sd: float | None = None,
    max_repeats: int | None = None,
    gaps: ArrayLike | None = None,
    gap_floor: float | None = None,
    max_runs: int | None = None,
    worst_case: bool | KappaStar = False,
    rng: Seed = None,
) -> BiasPlan:
    """The fewest evaluations that give the bias ω to ±precision, or with `gaps` the cheapest.

    features: k rows (x, z), with the group z = ±1 in the last column.
    noise: the sub-Gaussian scale σ of one evaluation.
    individual_sd: that of each row's own lasting departure from the model, which no repeat
        averages out. Without it the plan assumes none, and so rests on very few individuals.
    max_repeats: the most evaluations of one row.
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
    scale = Precision([[1.0]]).width([1.0], **bound)
    variance = min(precision / scale, 1e100) ** 2
    spread = 0.0 if individual_sd is None else nonnegative_number(individual_sd, "individual_sd")
    if spread > noise * math.sqrt(MAX_RATIO):
        raise DesignError(
            f"individual_sd is limited to {math.sqrt(MAX_RATIO):,.0f} times the noise"
        )
    ratio = (spread / noise) ** 2
    cap = None if max_repeats is None else positive_integer(max_repeats, "max_repeats")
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
    if worst_case and (ratio or cap):
        raise DesignError(
            "worst_case does not go with individual_sd or max_repeats; give gaps, or plan for the "
            "fewest evaluations"
        )
    if worst_case:
        runs = _rounded_worst_case(candidates, worst_case, variance)
    elif ratio or cap:
        floor = 0.0 if gap_floor is None else nonnegative_number(gap_floor, "gap_floor")
        most = None if max_runs is None else positive_integer(max_runs, "max_runs")
        with single_threaded_blas():
            ratings = Ratings(candidates, ratio, cap, variance)
            if ratings.least_variance > variance * (1 + 1e-12):
                best = scale * math.sqrt(ratings.least_variance)
                raise _out_of_reach(precision, best, len(rows), cap)
            runs = ratings.cheapest(np.maximum(prices, floor), most, generator_of(rng))
    else:
        has_free_rows = max_runs is None and not gap_floor and not prices.all()
        if has_free_rows and not delta_optimal_design(candidates, prices).attained:
            raise DesignError(NOT_ATTAINED)
        runs = exact_delta_design(
            candidates, prices, variance, gap_floor=gap_floor, max_runs=max_runs, rng=rng
        )
    reached, if_straying = (
        Precision(rows, worth_of(runs.counts, each)).width(np.eye(rows.shape[1])[-1], **bound)
        for each in (ratio, 1.0)
    )
    if reached > precision * (1 + 1e-6):
        raise DesignError("worst_case must be the result of kappa_star for these features")
    return BiasPlan(
        **{field.name: getattr(runs, field.name) for field in fields(WholeRuns)},
        aim="worst_case" if worst_case else "evaluations" if gaps is None else "regret",
        precision=reached,
        confidence=confidence,
        noise=noise,
        regret=None if gaps is None else float(prices @ runs.counts),
        individual_sd=None if individual_sd is None else spread,
        _if_straying=if_straying,
    )


def _out_of_reach(precision: float, best: float, n_rows: int, cap: int | None) -> InfeasibleError:
    step = 10.0 ** (math.floor(math.log10(best)) - 3)
    how = f"each rated {counted(cap, 'time')}" if cap else "however often they are rated"
    return InfeasibleError(
        f"a precision of {precision:g} is out of reach: the best that these {n_rows:,} individuals "
        f"can give, {how}, is ±{math.ceil(best / step) * step:.4g}. Ask for less, or add some"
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
