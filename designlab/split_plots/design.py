"""Whole runs in plots, from the question to the graded result."""

import math
import time
from dataclasses import replace

import numpy as np

from designlab.allocation import Allocation
from designlab.appraisal import Appraisal
from designlab.certificate import proven_efficiency, status_of, warn_of_doubts
from designlab.checks import Floats
from designlab.clock import Clock, show
from designlab.criteria.criterion import Criterion
from designlab.criteria.registry import resolve_criterion
from designlab.errors import DesignError
from designlab.exact.wishes import Wishes
from designlab.models.candidate_set import CandidateSet
from designlab.regions.grading import require_below
from designlab.regions.search import MAX_EXCHANGED_RUNS
from designlab.results import Certificate, Design, ExactDesign
from designlab.split_plots.ground import Ground, obstacle_to_plots
from designlab.split_plots.parts import parts_of
from designlab.split_plots.proof import Ceiling, Prover
from designlab.split_plots.refusals import needs, require_enough
from designlab.split_plots.search import PlotSearch
from designlab.split_plots.task import Task, problem_for
from designlab.strata import MAX_RATIO, Grouping, Stratum

_MISJUDGED = (0.1, 10.0)
_ROUGH_TOL = 2e-3
_ROUGH_EFFORT = 0.3


def _task(
    candidates: CandidateSet, criterion: Criterion, strata: list[Stratum], done: Allocation | None
) -> Task:
    if (n_runs := sum(strata[0].sizes)) > MAX_EXCHANGED_RUNS:
        raise DesignError(f"strata are limited to {MAX_EXCHANGED_RUNS:,} runs, not {n_runs:,}")
    if obstacle := obstacle_to_plots(candidates):
        raise DesignError(f"strata {obstacle}")
    ground = Ground(candidates, [each.factors for each in strata])
    if (problem := problem_for(candidates, criterion, n_runs, done)) is None:
        raise DesignError("strata go with the criteria D, A, I, c and L")
    grouping = replace(Grouping.of(strata), factors=tuple(map(tuple, ground.factors)))
    return Task(ground, problem, grouping if done is None else done.followed_by(grouping))


def fewest_plots(candidates: CandidateSet, plot: list[Stratum], done: Allocation | None) -> int:
    """No fewer whole plots like this one can estimate every term."""
    task = _task(candidates, resolve_criterion("D"), plot, done)
    parts = parts_of(task.ground, Prover(task).ceiling(task.ratios, 0.1, Clock(), 0.01))
    supply = [*task.grouping.counts, task.n_runs]
    return max(
        math.ceil(need / each) for need, each in zip(needs(task, parts), supply, strict=True)
    )


def _efficiency(task: Task, prover: Prover, worth: Appraisal, ceiling: Ceiling) -> float:
    rounding = task.problem.space.span.rounding_error + worth.error + 1e-11
    require_below(worth.score, ceiling.score, rounding, prover.coverage)
    return proven_efficiency(worth.score / ceiling.score, rounding)


def _relaxation(task: Task, prover: Prover, ceiling: Ceiling, tol: float) -> Design:
    """The weights are those of all kinds of plot together, less the negligible ones."""
    problem, found = task.problem, ceiling.relaxation
    used, per_run = ceiling.weights > 1e-6 * ceiling.weights.max(), problem.per_run(task.n_runs)
    candidates, positions = task.ground.placed(ceiling.points[used])
    support, places = np.unique(positions, return_inverse=True)
    efficiency = proven_efficiency(found.information / ceiling.score, 0.0)
    return Design(
        criterion=f"{task.objective.description} with random effects",
        support=support,
        support_weights=np.bincount(places, ceiling.weights[used]) / ceiling.weights[used].sum(),
        value=task.objective.value(found.information * per_run),
        efficiency=efficiency,
        status=status_of(efficiency, tol),
        certificate=Certificate(
            bound=task.objective.value(ceiling.score * per_run),
            witness=found.witness @ problem.space.span.whitener.T,
            contrasts=None,
            peak=ceiling.peak * per_run,
        ),
        rank=problem.space.rank,
        n_candidates=len(task.ground.candidates if candidates is None else candidates._set),
        n_runs=task.n_runs,
        scans=problem.space.scans,
        candidates=candidates,
        proof_covers=prover.coverage,
        _scope=prover.narrower_scope,
    )


def _if_misjudged(
    task: Task, prover: Prover, near: Ceiling, points: Floats, rows: Floats, clock: Clock
) -> dict[tuple[float, ...], float]:
    show("grading the design under other variance ratios")
    found = {}
    for multiple in _MISJUDGED:
        ratios = tuple(
            min(float(f"{(ratio or 1) * multiple:.12g}"), MAX_RATIO) for ratio in task.ratios
        )
        ceiling = prover.ceiling(ratios, _ROUGH_TOL, clock, _ROUGH_EFFORT, near, points)
        found[ratios] = _efficiency(task, prover, task.worth(rows, ratios), ceiling)
    return found


def runs_in_plots(
    candidates: CandidateSet,
    criterion: Criterion,
    strata: list[Stratum],
    done: Allocation | None,
    wishes: Wishes,
) -> ExactDesign:
    task, tol = _task(candidates, criterion, strata, done), wishes.tol
    seconds, prover, problem = wishes.deadline - time.monotonic(), Prover(task), task.problem
    clock = Clock(max(seconds / 4, 1e-3) if seconds < math.inf else None)
    show("solving with fractions of runs")
    ceiling = prover.ceiling(task.ratios, min(tol, 1e-6), clock)
    was_hurried, parts = clock.expired, parts_of(task.ground, ceiling)
    require_enough(task, parts)
    # However long the bound took, a first guess is no fair answer. The grading takes time too.
    deadline = max(wishes.deadline - min(seconds / 10, 1), time.monotonic() + seconds / 4)
    found = PlotSearch(task, parts, ceiling.score, tol, wishes.seed).run(wishes.restarts, deadline)
    if prover.coverage == "grid":
        ceiling = prover.ceiling(task.ratios, tol, clock, _ROUGH_EFFORT, ceiling, found.points)
    model, labels = task.ground.model, task.grouping.labels
    if model is not None and not model.region.holds(found.points).all():
        raise RuntimeError("the search left the region; please report this")
    for held, plots in zip(task.ground.held, labels.T, strict=True):
        if (found.points[:, held] != found.points[np.searchsorted(plots, plots)][:, held]).any():
            raise RuntimeError("the search changed a factor within a plot; please report this")
    home, positions = task.ground.placed(found.points)
    rows = task.ground.rows(found.points) if model is None else model.exact_rows(found.points)
    worth, per_run = task.worth(rows), problem.per_run(task.n_runs)
    warn_of_doubts(problem, worth.doubt)
    efficiency, value = (
        _efficiency(task, prover, worth, ceiling),
        task.objective.value(worth.score * per_run),
    )
    slots, counts = np.unique(np.column_stack([labels, positions]), axis=0, return_counts=True)
    status = status_of(efficiency, tol, is_whole=True)
    clock = Clock(1e-3 if found.stopped == "interrupted" else None)
    return ExactDesign(
        _slots=np.column_stack([slots[:, -1], slots[:, -2], counts]).astype(np.int64),
        n_candidates=len(candidates if home is None else home._set),
        candidates=home,
        efficiency=efficiency,
        status=status,
        stopped="tolerance" if status == "optimal" else found.stopped,
        criterion=task.objective.description,
        value=value,
        bound=task.objective.value(max(ceiling.score, worth.score) * per_run),
        restarts=found.restarts,
        relaxation=_relaxation(task, prover, ceiling, tol),
        rank=problem.space.rank,
        cost=None,
        _is_blocked=False,
        _conventional=None,
        repeatable=found.is_repeatable and not was_hurried,
        _obstacle="plots",
        efficiency_at_ratios=_if_misjudged(task, prover, ceiling, found.points, rows, clock),
        _grouping=replace(task.grouping, labels=slots[:, :-1]),
    )
