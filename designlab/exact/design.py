"""Find the best design with a whole number of runs at each candidate."""

import math
import time
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from designlab.candidates.levels import Levels
from designlab.certificate import proven_efficiency, warn_of_doubts
from designlab.checks import positive_integer, positive_number, proper_fraction
from designlab.criteria import Criterion, MinimaxVariance, resolve_criterion
from designlab.errors import warn
from designlab.exact.blocking import Blocking
from designlab.exact.guide import Guide
from designlab.exact.landscape import Landscape, Trial
from designlab.exact.layout import COUNT, ROW
from designlab.exact.refusals import none_found, require_enough, require_unweighted
from designlab.exact.relaxation import own_ceiling, relax, relaxed_problem, with_block_effects
from designlab.exact.restrictions import Quotas, Restrictions
from designlab.exact.result import ExactDesign
from designlab.exact.search import DEFAULT_RESTARTS, Outcome, Search, Seed, seed_of
from designlab.exact.starts import first_trials
from designlab.problem import Problem
from designlab.progress import Watch, show
from designlab.rows.inputs import CandidatesLike, Inputs
from designlab.rows.pace import require_time_for
from designlab.solution import Design, percent_down
from designlab.threads import single_threaded_blas

_RELAXATION_TOL = 1e-6
# Below this proven efficiency of the relaxation, the design's own witness may prove more.
_LOOSE = 0.99
# Over the candidates: to check them, to prove the bound, and to rank them. Restrictions and
# minimax criteria take several more.
_PASSES = 3


def exact_design(
    candidates: CandidatesLike,
    n_runs: int | None,
    criterion: str | Criterion = "D",
    *,
    max_repeats: ArrayLike | None = None,
    existing: Any = None,
    blocks: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    quotas: Quotas | None = None,
    cost: ArrayLike | None = None,
    budget: float | None = None,
    restarts: int | None = None,
    time_limit: float | None = None,
    tol: float = 1e-6,
    rng: Seed = None,
    progress: bool | None = None,
) -> ExactDesign:
    """Whole counts n on the k candidate rows a that optimise a criterion of V = Σ n aaᵀ.

    The design is always estimable. Its efficiency is a proven lower bound, taken against the
    optimum with fractions of runs under the same restrictions, all of which combine.

    n_runs: the number of new runs. It may be None with `blocks`, or to let a `budget` decide.
    criterion: "D", "G", "A", "I", "E", or a criterion object.
    max_repeats: the most new runs of a candidate; one number, or k of them.
    existing: runs already done; feature rows, or a frame in natural units.
    blocks: the size of each block. Every block has an unknown effect of its own.
    groups, quotas: k labels, and {label: runs or (lowest, highest)}.
    cost, budget: the cost of one run of each candidate, and the most that all may cost.
    restarts: the effort, in walks of the tabu search; 48 unless there is a `time_limit`.
        One seed gives one design at any number of threads, and more restarts are never worse.
    time_limit: search for this many seconds, not counting the one-off compilation. A limit too
        short for a few passes over the candidates is refused.
    tol: stop as soon as the efficiency is at least 1 - tol.
    rng: a seed or a NumPy generator. None is seed 0, so the same call gives the same design.
    progress: show a progress line. By default only long searches do, on a terminal.

    Ctrl-C during the search returns the best design so far.
    """
    started, tol, seed = time.monotonic(), proper_fraction(tol, "tol"), seed_of(rng)
    seconds = math.inf if time_limit is None else positive_number(time_limit, "time_limit")
    effort = DEFAULT_RESTARTS if time_limit is None else math.inf
    effort = effort if restarts is None else positive_integer(restarts, "restarts")
    inputs = Inputs.of(candidates)
    with Watch(progress=progress), single_threaded_blas():
        is_minimax = isinstance(resolve_criterion(criterion), MinimaxVariance)
        is_restricted = any(option is not None for option in (max_repeats, quotas, budget))
        passes = 3 * _PASSES if is_minimax or is_restricted else _PASSES
        require_time_for(passes, inputs.source, None if time_limit is None else seconds)
        restrictions = Restrictions.of(
            inputs.source.n_rows,
            n_runs,
            max_repeats=max_repeats,
            blocks=blocks,
            groups=groups,
            quotas=quotas,
            cost=cost,
            budget=budget,
        )
        restrictions.require_feasible()
        restrictions, features = restrictions.tightened(), inputs.earlier_runs(existing)
        problem = relaxed_problem(candidates, criterion, restrictions, features)
        earlier = problem.space.span.whiten(features)
        if restrictions.block_sizes is not None:
            require_unweighted(problem)
        blocking = Blocking.of(restrictions, problem, earlier)
        require_enough(problem, blocking, earlier, restrictions)
        relaxed = with_block_effects(problem, blocking, features)

        show("solving with fractions of runs")
        # The solver sets aside the time of one pass, for its proof.
        share = None if time_limit is None else seconds / 2 + relaxed.space.scan_seconds
        watch = Watch(share, progress)
        relaxation, guide = relax(problem, relaxed, restrictions, min(tol, _RELAXATION_TOL), watch)

        def describe(done: int, score: float) -> str:
            total = f" of {effort}" if effort < math.inf else ""
            efficiency = percent_down(min(score / guide.ceiling, 1), 2)
            return f"{done}{total} restarts done, at least {efficiency} of the best possible"

        landscape = Landscape(problem, blocking, earlier, guide)
        starts = first_trials(landscape, restrictions, guide, np.random.default_rng(seed))
        goal = guide.ceiling * (1 - tol + 2 * problem.space.span.rounding_error)
        search = Search(landscape, restrictions, guide, starts, goal, seed, describe)
        # However long the preparations took, a rounded relaxation is no fair answer.
        outcome = search.run(effort, max(started + seconds, time.monotonic() + seconds / 4))
        if landscape.doubt and outcome.stopped != "tolerance":
            warn(landscape.doubt)
        if outcome.best.score == 0:
            raise none_found(landscape, restrictions, guide)
        return _graded(problem, restrictions, outcome, relaxation, guide, tol)


def _graded(
    problem: Problem,
    restrictions: Restrictions,
    outcome: Outcome,
    relaxation: Design,
    guide: Guide,
    tol: float,
) -> ExactDesign:
    best, objective, ceiling = outcome.best, problem.objective, guide.ceiling
    worth = best.worth
    warn_of_doubts(problem, worth.doubt)
    support, positions = np.unique(best.slots[:, ROW], return_inverse=True)
    counts = np.bincount(positions, best.slots[:, COUNT]).astype(np.int64)
    if not restrictions.on(support).allows(counts):
        raise RuntimeError("the search broke a restriction; please report this")
    is_close = 1e-11 < 1 - worth.score / ceiling < 10 * _RELAXATION_TOL
    if len(support) and (is_close or relaxation.efficiency < _LOOSE):
        ceiling = min(ceiling, own_ceiling(problem, restrictions, support, counts.astype(float)))
    rounding = problem.space.span.rounding_error + worth.error
    efficiency = proven_efficiency(worth.score / ceiling, rounding)
    per_run = problem.region.unit / (int(counts.sum()) + problem.n_existing)
    value = objective.value(worth.score * per_run)
    return ExactDesign(
        _slots=best.slots,
        n_candidates=problem.space.n_rows,
        candidates=problem.inputs.model,
        efficiency=efficiency,
        status="optimal" if efficiency >= 1 - tol else "feasible",
        criterion=objective.description,
        value=value,
        bound=objective.value(max(ceiling, worth.score) * (1 + rounding) * per_run),
        stopped=outcome.stopped,
        restarts=outcome.restarts,
        repeatable=outcome.is_repeatable and not guide.was_hurried,
        relaxation=relaxation,
        rank=problem.space.rank,
        cost=None if restrictions.budget is None else float(restrictions.costs[support] @ counts),
        _is_blocked=restrictions.block_sizes is not None,
        _conventional=Levels(problem.inputs.names, problem.inputs.model).conventional_d(value)
        if _has_conventional_scale(problem, best)
        else None,
    )


def _has_conventional_scale(problem: Problem, best: Trial) -> bool:
    """Other programs quote det(XᵀX/N)^(1/r) as a percentage, for features coded to [-1, 1]."""
    if problem.objective.description != "D" or len(best.slots) == 0:
        return False
    return bool(abs(np.abs(problem.inputs.source.take(best.slots[:, ROW])).max() - 1) < 1e-9)
