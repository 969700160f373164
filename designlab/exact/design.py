"""Find the best design with a whole number of runs at each candidate."""

import math
import time
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from designlab.candidates.levels import Levels
from designlab.certificate import proven_efficiency
from designlab.checks import positive_integer, positive_number, proper_fraction
from designlab.criteria import Criterion
from designlab.exact.blocking import Blocking
from designlab.exact.landscape import Landscape, Trial
from designlab.exact.layout import COUNT, ROW
from designlab.exact.refusals import none_found, require_enough, require_unweighted
from designlab.exact.relaxation import own_ceiling, relax, relaxed_problem, with_block_effects
from designlab.exact.restrictions import Quotas, Restrictions
from designlab.exact.result import ExactDesign
from designlab.exact.search import DEFAULT_RESTARTS, Outcome, Search, Seed, seed_of
from designlab.exact.starts import first_trials
from designlab.problem import Problem
from designlab.progress import Watch
from designlab.rows.inputs import CandidatesLike, Inputs
from designlab.solution import Design
from designlab.threads import single_threaded_blas

_RELAXATION_TOL = 1e-6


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
    time_limit: search for this many seconds, not counting the one-off compilation.
    tol: stop as soon as the efficiency is at least 1 - tol.
    rng: a seed or a NumPy generator. None is seed 0, so the same call gives the same design.

    Ctrl-C during the search returns the best design so far.
    """
    started, tol, seed = time.monotonic(), proper_fraction(tol, "tol"), seed_of(rng)
    seconds = math.inf if time_limit is None else positive_number(time_limit, "time_limit")
    effort = DEFAULT_RESTARTS if time_limit is None else math.inf
    effort = effort if restarts is None else positive_integer(restarts, "restarts")
    inputs = Inputs.of(candidates)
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
    restrictions = restrictions.tightened()
    features = inputs.earlier_runs(existing)

    with Watch(None if time_limit is None else seconds / 2) as watch, single_threaded_blas():
        problem = relaxed_problem(candidates, criterion, restrictions, features)
        earlier = problem.space.span.whiten(features)
        if restrictions.block_sizes is not None:
            require_unweighted(problem)
        blocking = Blocking.of(restrictions.block_sizes, problem.space, earlier)
        require_enough(problem, blocking, earlier, restrictions)
        relaxed = problem
        if restrictions.block_sizes is not None:
            relaxed = with_block_effects(problem, features, int(restrictions.block_sizes.sum()))
        relaxation, guide = relax(problem, relaxed, restrictions, min(tol, _RELAXATION_TOL), watch)

        landscape = Landscape(problem, blocking, earlier, guide)
        starts = first_trials(landscape, restrictions, guide, np.random.default_rng(seed))
        goal = guide.ceiling * (1 - tol + 2 * problem.space.span.rounding_error)
        search = Search(landscape, restrictions, guide, starts, goal, seed)
        outcome = search.run(effort, started + seconds)
        if outcome.best.score == 0:
            raise none_found(landscape, restrictions, guide)
        return _graded(problem, restrictions, outcome, relaxation, guide.ceiling, tol)


def _graded(
    problem: Problem,
    restrictions: Restrictions,
    outcome: Outcome,
    relaxation: Design,
    ceiling: float,
    tol: float,
) -> ExactDesign:
    best, objective = outcome.best, problem.objective
    support, positions = np.unique(best.slots[:, ROW], return_inverse=True)
    counts = np.bincount(positions, best.slots[:, COUNT]).astype(np.int64)
    if not restrictions.on(support).allows(counts):
        raise RuntimeError("the search broke a restriction; please report this")
    if len(support) and 1e-11 < 1 - best.score / ceiling < 10 * _RELAXATION_TOL:
        ceiling = min(ceiling, own_ceiling(problem, support, counts.astype(float)))
    efficiency = proven_efficiency(best.score / ceiling, problem.space.span.rounding_error)
    per_run = problem.region.unit / (int(counts.sum()) + problem.n_existing)
    value = objective.value(best.score * per_run)
    return ExactDesign(
        _slots=best.slots,
        n_candidates=problem.space.n_rows,
        candidates=problem.inputs.model,
        efficiency=efficiency,
        status="optimal" if efficiency >= 1 - tol else "feasible",
        criterion=objective.description,
        value=value,
        bound=objective.value(max(ceiling, best.score) * per_run),
        stopped=outcome.stopped,
        restarts=outcome.restarts,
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
