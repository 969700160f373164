"""The Δ-optimal design in whole runs: the cheapest counts found that reach a given variance."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from designlab import ties
from designlab.allocation import keeping_index
from designlab.appraisal import appraise
from designlab.bias.delta import DeltaDesign, delta_optimal_design
from designlab.certificate import proven_efficiency, status_of
from designlab.checks import Counts, Floats, nonnegative_vector, positive_integer, positive_number
from designlab.clock import Clock, show
from designlab.constraints.feasible import FeasibleSet
from designlab.constraints.specification import Constraints
from designlab.constraints.whole_runs import COST_TIE, MAX_RUNS, NO_CAP, WholeRunSet
from designlab.criteria.trace import COptimal
from designlab.errors import DesignError, InfeasibleError, NotEstimableError
from designlab.exact.ranking import Ranking
from designlab.exact.search import Search
from designlab.exact.starts import first_trials
from designlab.exact.valuation import Valuation
from designlab.linalg import independent_rows
from designlab.models.candidate_set import CandidateSet
from designlab.models.candidates import CandidatesLike
from designlab.problem import Problem
from designlab.results import COUNT, ROW, Stop, WholeRuns
from designlab.seeds import Seed, seed_of
from designlab.threads import single_threaded_blas
from designlab.verbs.whole_runs import exact_design
from designlab.wording import percent_down

_TOL = 1e-6
_ROUNDING = 1 + 1e-12
_TIE = 1 + ties.TOLERANCE
_HALVINGS = 4
_PROBES = 16
_RESTARTS = 16
# Without a limit, runs that cost nothing could be added for ever, each helping a little less.
_FREE_RUNS_PER_RUN = 10


@dataclass(frozen=True, eq=False, repr=False)
class ExactDeltaDesign(WholeRuns):
    """Whole runs that reach a given variance of the bias. `efficiency` is `bound` over `cost`."""

    cost: float
    variance: float
    """The variance reached, which is at most the one asked for."""
    bound: float
    """No design that reaches the variance asked for, within the cap on the runs, costs less."""
    ceiling_cost: float
    """The cost of rounding up the relaxation, whether or not that fits the cap."""
    relaxation: DeltaDesign
    """The fractional design for a variance of 1, with no cap."""

    def __repr__(self) -> str:
        return (
            f"ExactDeltaDesign(n_runs={self.n_runs}, cost={self.cost:.7g}, "
            f"variance={self.variance:.7g}, efficiency>={percent_down(self.efficiency, 2)}, "
            f"status={self.status!r})"
        )


@dataclass(frozen=True)
class _Task:
    problem: Problem
    prices: Floats
    variance: float
    max_runs: int

    def variance_of(self, counts: Counts) -> float:
        support = np.flatnonzero(counts)
        worth = appraise(self.problem, support, counts[support].astype(float))
        return self.problem.objective.value(worth.score * worth.is_sound)

    def is_met_by(self, counts: Counts) -> bool:
        is_small = 0 < counts.sum() <= self.max_runs
        return bool(is_small and self.variance_of(counts) <= self.variance * _ROUNDING)

    def rounded_up(self, runs: Floats) -> Counts:
        """The ceiling of runs that just meet the variance, however their last digits fell."""
        lean = _ceiling(runs)
        if self.variance_of(lean) <= self.variance * _ROUNDING:
            return lean
        plain = _ceiling(runs * _TIE)
        is_enough = self.variance_of(plain) <= self.variance * _ROUNDING
        return plain if is_enough else _ceiling(runs * (1 + _TOL))

    def trimmed(self, counts: Counts) -> Counts:
        """Drop the runs that are not needed: the dearest first, and then the free ones evenly."""
        support = np.flatnonzero(counts)
        support = support[ties.descending(self.prices[support], COST_TIE)]
        paid, free = support[self.prices[support] > 0], support[self.prices[support] == 0]
        for rows in (*paid[:, None], free, *free[:, None]):
            full = counts[rows]
            top = int(full.max(initial=0))
            too_few, enough = -1, top
            while enough - too_few > 1:
                middle, fewer = (too_few + enough) // 2, counts.copy()
                fewer[rows] = np.ceil(full / max(top, 1) * middle - 1e-4)
                if self.is_met_by(fewer):
                    counts, enough = fewer, middle
                else:
                    too_few = middle
        return counts


@dataclass(frozen=True)
class _Relaxed:
    """The fractional optimum when every run is charged `toll` on top of its gap."""

    toll: float
    design: DeltaDesign
    runs: Floats
    ceiling: Counts
    least: float
    """No design that reaches the variance costs less, tolls included."""


def _ceiling(runs: Floats) -> Counts:
    return np.ceil(np.minimum(runs / _TIE, NO_CAP)).astype(np.int64)


@keeping_index
def exact_delta_design(
    features: CandidatesLike,
    gaps: ArrayLike,
    variance: float,
    *,
    target: ArrayLike | str | None = None,
    gap_floor: float | None = None,
    max_runs: int | None = None,
    rng: Seed = None,
    progress: bool | None = None,
) -> ExactDeltaDesign:
    """Whole counts n that make Σ nΔ small, with eᵀV(n)⁺e <= `variance`.

    They never cost more than rounding up `delta_optimal_design`, if that fits in `max_runs`.

    features, gaps, target, gap_floor: as in `delta_optimal_design`. Costs include the floor.
    variance: of the estimate of the bias, in units of the noise variance.
    max_runs: the most runs in all. Where κ is not attained, a plan for real use wants this or a
        `gap_floor`: otherwise it may ask for very many runs of the rows with no gap.
    rng: a seed or a NumPy generator. None is seed 0.
    progress: show a progress line. By default only long searches do, on a terminal.
    """
    variance, seed = positive_number(variance, "variance"), seed_of(rng)
    most = MAX_RUNS if max_runs is None else min(positive_integer(max_runs, "max_runs"), MAX_RUNS)

    def relaxed(toll: float) -> _Relaxed:
        show("solving with fractions of runs")
        design = delta_optimal_design(features, prices + toll, target=target) if toll else plain
        runs = design.allocation / variance
        # Taking off the tolls magnifies any rounding in this bound, so it is allowed for first.
        least = design.certificate.bound / variance * (1 - rounding)
        return _Relaxed(toll, design, runs, task.rounded_up(runs), least)

    with Clock(progress=progress), single_threaded_blas():
        plain = delta_optimal_design(features, gaps, target=target, gap_floor=gap_floor)
        prices = np.maximum(nonnegative_vector(gaps, "gaps"), gap_floor or 0.0)
        candidates = CandidateSet.of(features)
        bias = np.eye(len(candidates.terms))[-1]
        criterion = COptimal(bias if target is None else target)
        task = _Task(Problem.of(candidates, criterion), prices, variance, most)
        rounding = task.problem.space.span.rounding_error
        tolled = [relaxed(0.0)]
        if tolled[0].ceiling.sum() > most:
            tolled += _price_the_cap(task, relaxed)
        # By weak duality, no design within the cap costs below κ(Δ + toll)/variance - toll × cap.
        bounds = np.array([each.least - each.toll * most for each in tolled])
        bound, guiding = rounded_up_cost(bounds.max(), prices), tolled[ties.first_largest(bounds)]
        starts = [task.trimmed(each.ceiling) for each in tolled if task.is_met_by(each.ceiling)]
        starts = starts or [_tightest(task, features, criterion, tolled[-1], seed)]
        best = starts[ties.first_largest(np.array([-prices @ start for start in starts]))]
        best, stopped = _cheapen(task, best, guiding, bound, seed)
        reached = task.variance_of(best)

    cost, support = float(prices @ best), np.flatnonzero(best)
    efficiency = proven_efficiency(bound / cost, rounding) if cost else 1.0
    return ExactDeltaDesign(
        _slots=np.column_stack([support, np.zeros_like(support), best[support]]),
        n_candidates=len(prices),
        candidates=task.problem.candidates.public,
        efficiency=efficiency,
        status=status_of(efficiency, _TOL, is_whole=True),
        stopped=stopped,
        cost=cost,
        variance=reached,
        bound=float(min(bound, cost)),
        ceiling_cost=float(prices @ np.ceil(tolled[0].runs)),
        relaxation=plain,
    )


def rounded_up_cost(bound: float, prices: Floats) -> float:
    """If every gap is a multiple of one step, so is every cost."""
    distinct = np.unique(prices[prices > 0])
    for divisor in range(1, 101) if len(distinct) else ():
        step = distinct[0] / divisor
        multiples = distinct / step
        if multiples[-1] < 1e6 and np.allclose(multiples, multiples.round(), rtol=1e-14, atol=0):
            return max(bound, float(step * math.ceil(bound / step * (1 - 1e-9))))
    return bound


def _price_the_cap(task: _Task, relaxed: Callable[[float], _Relaxed]) -> list[_Relaxed]:
    """Relaxations on the way to the toll at which the runs just fit. The last has the fewest."""
    scale = float(task.prices.max()) or 1.0
    low, high = 1e-13 * scale, 1e7 * scale
    shortest = relaxed(high)
    if _fewest_runs(task, shortest) > task.max_runs:
        raise _too_few_runs(task, shortest)
    tried = []
    while high > low * 1.001:
        tried.append(relaxed(math.sqrt(low * high)))
        if tried[-1].runs.sum() > task.max_runs * _TIE:
            low = tried[-1].toll
        else:
            high = tried[-1].toll
    return [*tried, shortest]


def _fewest_runs(task: _Task, shortest: _Relaxed) -> int:
    """No fewer reach the variance, since no run costs more than the toll and the largest gap."""
    return math.ceil(min(shortest.least / (shortest.toll + task.prices.max()) / _TIE, NO_CAP))


def _too_few_runs(task: _Task, shortest: _Relaxed) -> DesignError:
    least = _fewest_runs(task, shortest)
    if least > MAX_RUNS:
        return DesignError(
            f"a variance of {task.variance:g} takes more than the limit of {MAX_RUNS:,} runs"
        )
    enough = replace(task, max_runs=NO_CAP).trimmed(shortest.ceiling).sum()
    return InfeasibleError(
        f"no design of {task.max_runs} runs was found with a variance of {task.variance:g}: "
        f"it takes at least {least}, and max_runs={enough} would work"
    )


def _tightest(
    task: _Task, features: CandidatesLike, criterion: COptimal, shortest: _Relaxed, seed: int
) -> Counts:
    """The least variance within the cap, for when no rounded relaxation fits it."""
    try:
        counts = exact_design(
            features, task.max_runs, criterion, prove=False, tol=1e-9, rng=seed
        ).counts
    except NotEstimableError:
        raise _too_few_runs(task, shortest) from None
    if not task.is_met_by(counts):
        raise _too_few_runs(task, shortest)
    return task.trimmed(counts)


def _cheapen(
    task: _Task, best: Counts, guiding: _Relaxed, bound: float, seed: int
) -> tuple[Counts, Stop]:
    """Search for the least variance under ever lower budgets, for as long as it is low enough."""
    too_low = bound
    for probe in range(_PROBES):
        cost = float(task.prices @ best)
        if cost * (1 - _TOL) <= bound:
            return best, "tolerance"
        is_halving = probe < _HALVINGS and too_low < cost * (1 - _TOL)
        budget = (too_low + cost) / 2 if is_halving else cost * (1 - 1e-9)
        try:
            restarts = _RESTARTS // 3 if is_halving else _RESTARTS
            found = _least_variance(task, budget, best, guiding, restarts, seed + probe)
        except KeyboardInterrupt:
            return best, "interrupted"
        if task.is_met_by(found):
            best = task.trimmed(found)
        elif is_halving:
            too_low = budget
        else:
            break
    return best, "restarts"


def _least_variance(
    task: _Task, budget: float, best: Counts, guiding: _Relaxed, restarts: int, seed: int
) -> Counts:
    problem, prices, n_rows = task.problem, task.prices, len(task.prices)
    is_free = prices == 0
    wanted = guiding.runs * np.where(is_free, 1, budget / max(float(prices @ guiding.runs), budget))
    plenty = _FREE_RUNS_PER_RUN * max(int(best[~is_free].sum()), 10)
    caps = np.where(is_free, np.maximum(best, guiding.ceiling).clip(plenty), NO_CAP)
    if is_free.any():
        free = np.flatnonzero(is_free)
        free = free[independent_rows(problem.space.take(free))]
        room = max(task.max_runs - _ceiling(wanted).sum(dtype=float), 0) / max(len(free), 1)
        wanted[free] = np.minimum(wanted[free] + room, caps[free])
    feasible = FeasibleSet.of(Constraints(max_repeats=caps, cost=prices, budget=budget), n_rows)
    allowed = replace(WholeRunSet.within(feasible), max_runs=task.max_runs)

    witness = (
        problem.space.span.unwhiten(np.eye(problem.space.rank)) @ guiding.design.certificate.witness
    )
    charges = prices + guiding.toll
    shortfalls = np.where(
        charges > 0, 1 - problem.space.scores(witness[None]) / charges.clip(1e-300), 0
    )
    support = np.flatnonzero(wanted)
    ranking = Ranking.of(
        support, wanted[support], math.inf, np.arange(n_rows), shortfalls.clip(0), np.zeros(n_rows)
    )
    valuation = Valuation(problem, ranking)
    starts = first_trials(valuation, allowed, ranking, np.random.default_rng(seed))
    goal = problem.objective.unit / (task.variance * _ROUNDING)
    line = f"looking for a cost below {prices @ best:.7g}"
    search = Search(valuation, allowed, ranking, starts, goal, seed, lambda *_: line)
    outcome = search.run(restarts, math.inf)
    if outcome.stopped == "interrupted":
        raise KeyboardInterrupt
    counts = np.zeros(n_rows, np.int64)
    counts[outcome.best.slots[:, ROW]] = outcome.best.slots[:, COUNT]
    return counts
