"""Whole runs over a region, from the question to the graded result."""

import math
import time
from dataclasses import replace
from typing import Any

import numpy as np

from designlab import ties
from designlab.allocation import Allocation
from designlab.blocks import in_blocks
from designlab.certificate import status_of
from designlab.checks import Counts
from designlab.clock import Clock
from designlab.constraints.whole_runs import WholeRunSet
from designlab.errors import DesignError, NotEstimableError
from designlab.exact.refusals import require_enough
from designlab.exact.relaxation import RELAXATION_TOL
from designlab.exact.valuation import required_directions
from designlab.exact.wishes import Wishes
from designlab.models.region.settling import usable
from designlab.regions.brief import Brief
from designlab.regions.grading import verdict
from designlab.regions.layout import centres, dealt, laid_out
from designlab.regions.screening import OmittedTerms, Screen, constructed
from designlab.regions.search import MAX_EXCHANGED_RUNS, RegionSearch
from designlab.regions.weights import design_of, relaxed, tightened
from designlab.regions.worth import Runs, Worth
from designlab.results import BLOCK, ROW, Aliasing, Design, ExactDesign, Obstacle, Stop
from designlab.sheets.designs import joined

# In visits to a run: to choose among equal designs, and to trade efficiency for less aliasing.
_TIE_WORK, _TRADE_WORK = 600, 8000


def _worth(brief: Brief, wishes: Wishes, fixed: Runs | None) -> Worth:
    brief, model = brief.uncapped, brief.model
    allowed = WholeRunSet.within(brief.feasible(model.probe), wishes.block_sizes)
    allowed.require_feasible()
    problem = brief.posed(model.probe, model.probe_rows)
    if wishes.block_sizes is not None:
        problem = in_blocks(problem, wishes.block_sizes, problem.usable)
    require_enough(problem, replace(allowed, budget=None))
    return Worth(model, problem, fixed)


def _arranged(brief: Brief, wishes: Wishes) -> tuple[Runs | None, Counts | None]:
    """The centre points, and the sizes of the blocks without them."""
    model, n_runs = brief.model, brief.given.n_runs
    sizes = (
        wishes.block_sizes
        if wishes.block_sizes is not None or n_runs is None
        else np.array([int(n_runs)])
    )
    if not wishes.center_points:
        return None, sizes
    assert sizes is not None
    if wishes.center_points >= sizes.sum():
        raise DesignError(
            f"{wishes.center_points} centre points leave no other runs, as n_runs counts them too"
        )
    shares = dealt(wishes.center_points, sizes)
    blocks = np.repeat(np.arange(len(sizes)), shares)
    return Runs(centres(model, wishes.center_points), np.ones(len(blocks)), blocks), sizes - shares


def _require_distinct_runs(worth: Worth, layout: Runs, wishes: Wishes) -> None:
    problem = worth.problem
    known = np.hstack([problem.space.span.whiten(worth.known), worth.known_blocks])
    needed = (
        problem.space.rank
        + problem.nuisance.n_columns
        - (np.linalg.matrix_rank(known) if len(known) else 0)
    )
    if len(required_directions(problem)) == problem.space.rank and len(layout.points) < needed:
        least = needed + wishes.center_points + wishes.replicates
        raise NotEstimableError(
            f"too few runs: with {wishes.center_points} centre points and {wishes.replicates} "
            f"replicates, which count among n_runs, at least {least} are needed"
        )


def screened(
    brief: Brief, wishes: Wishes, worth: Worth, designs: list[Runs], layout: Runs | None
) -> tuple[Runs, Aliasing | None]:
    """The least aliased design that is good enough. The first of `designs` is the best found."""
    model, existing, best = brief.model, brief.given.existing, designs[0]
    omitted = (
        OmittedTerms.interactions(model, existing)
        if wishes.omitted is None
        else OmittedTerms.of(model, wishes.omitted, existing)
    )
    if omitted is None:
        return best, None
    screen, score, is_traded = Screen(worth, omitted), worth.score(best), wishes.omitted is not None
    if layout is not None and not brief.is_restricted:
        classical = list(
            constructed(model, layout, wishes.seed, is_definitive=bool(omitted.is_square.any()))
        )
        floor = score * (1 - (wishes.sacrifice if is_traded else 0) - ties.TOLERANCE)
        singly = [runs if wishes.replicates else runs.one_by_one() for runs in designs]
        work = _TRADE_WORK if is_traded else _TIE_WORK
        deadline = max(wishes.deadline, time.monotonic() + 0.1)
        best = screen.least_aliased([*singly, *classical], floor, work, wishes.seed, deadline)
    return best, screen.summary(best, max(round(1 - worth.score(best) / score, 8), 0))


def _graded(
    brief: Brief,
    wishes: Wishes,
    worth: Worth,
    runs: Runs,
    bound: float,
    proof: Design,
    stopped: Stop,
) -> dict[str, Any]:
    """The fields of a result that follow from its runs."""
    whole = (runs + worth.fixed).merged()
    if not brief.model.region.holds(runs.points).all():
        raise RuntimeError("the search left the region; please report this")
    judged = verdict(brief, whole, worth.worst_points(runs), wishes.tol, wishes.block_sizes)
    if judged.worth.score == 0:
        raise NotEstimableError(
            "no design was found that can estimate what "
            f"{worth.problem.objective.description} asks for; allow more runs"
        )
    points, places = np.unique(whole.points, axis=0, return_inverse=True)
    counts = np.bincount(places.ravel(), whole.amounts).astype(np.int64)
    listed = np.vstack([points, brief.model.probe])
    if not WholeRunSet.within(brief.feasible(listed)).allows(
        np.pad(counts, (0, len(listed) - len(points)))
    ):
        raise RuntimeError("the search broke a restriction; please report this")
    candidates, positions = brief.model.placed(points)
    slots = np.column_stack([positions[places.ravel()], whole.blocks, whole.amounts]).astype(
        np.int64
    )
    efficiency, bound = judged.against(bound, proof, brief.given.n_runs)
    status = status_of(efficiency, wishes.tol, is_whole=True)
    return {
        "_slots": slots[np.lexsort((slots[:, ROW], slots[:, BLOCK]))],
        "n_candidates": len(candidates),
        "candidates": candidates,
        "value": judged.value,
        "bound": bound,
        "efficiency": efficiency,
        "status": status,
        "stopped": "tolerance" if status == "optimal" else stopped,
        "cost": None if brief.given.budget is None else float(np.sum(brief.costs(points) * counts)),
        "_conventional": judged.problem.objective.conventional(
            brief.model.given._set, judged.value
        ),
    }


def least_aliased(design: ExactDesign, brief: Brief, wishes: Wishes) -> ExactDesign:
    """For a design of main effects on a grid's listed candidates."""
    model, slots = brief.model, design._slots
    points = model.region.points(model.given.settings(slots[:, ROW]))
    runs = Runs.in_slots(points, slots)
    worth, sizes = _worth(brief, wishes, None), _arranged(brief, wishes)[1]
    assert sizes is not None
    layout = laid_out(points.shape[1], sizes, 0) if sizes.sum() <= MAX_EXCHANGED_RUNS else None
    best, aliasing = screened(brief, wishes, worth, [runs], layout)
    if not np.array_equal(best.points, runs.one_by_one().points if layout else runs.points):
        fields = _graded(
            brief, wishes, worth, best, design.bound, design.relaxation, design.stopped
        )
        design = replace(design, **fields)
    return replace(design, _aliasing=aliasing)


def _obstacle(brief: Brief, wishes: Wishes) -> Obstacle:
    if brief.model.region.size == math.inf or brief.model.region.has_units:
        return "region"
    return "special" if wishes.are_special else "vast"


def runs_over(brief: Brief, wishes: Wishes) -> ExactDesign:
    brief = brief.within(wishes.deadline - time.monotonic())
    model, given, tol = brief.model, brief.given, wishes.tol
    fixed, sizes = _arranged(brief, wishes)
    worth, free, layout = _worth(brief, wishes, fixed), brief, None
    if sizes is not None and sizes.sum() - wishes.replicates <= MAX_EXCHANGED_RUNS:
        layout = laid_out(len(model.region.axes), sizes, wishes.replicates)
        _require_distinct_runs(worth, layout, wishes)
    elif wishes.are_special:
        raise DesignError(
            "centre points, replicates and omitted take at most "
            f"{MAX_EXCHANGED_RUNS:,} distinct runs"
        )
    if fixed is not None and sizes is not None:
        done = Allocation(fixed.amounts, rows=model.exact_rows(fixed.points))
        earlier = joined(
            model.given._set, [done] if given.existing is None else [given.existing, done]
        )
        free = replace(brief, given=replace(given, n_runs=int(sizes.sum()), existing=earlier))
    seconds = wishes.deadline - time.monotonic()
    clock = Clock(max(seconds / 4, 1e-3) if seconds < math.inf else None)
    bounded = relaxed(free, min(tol, RELAXATION_TOL), clock, is_bound=True)
    was_hurried, problem, bound = clock.expired, worth.problem, bounded.proof.certificate.bound
    ceiling = problem.ceiling(bound, given.n_runs or bounded.proof.n_runs)
    heaviest = ties.descending(bounded.runs.amounts, 1e-6)
    promising = usable(model.region, bounded.runs.points[heaviest])
    starts = []
    if layout is not None and not brief.is_restricted and model.main_effects is not None:
        starts = list(constructed(model, layout, wishes.seed, is_start=True))
    goal = ceiling * (1 - 0.9 * tol)
    search = RegionSearch(free, worth, layout, wishes, promising, goal, ceiling)
    # However long the bound took, a first guess is no fair answer.
    deadline = max(wishes.deadline, time.monotonic() + seconds / 4)
    if wishes.omitted is not None and deadline < math.inf:
        deadline = (time.monotonic() + deadline) / 2
    found = search.run(wishes.restarts, deadline, starts)
    if found.stopped == "interrupted":
        brief, wishes = brief.within(0), replace(wishes, deadline=0)
    elif was_hurried and not bounded.is_tight:
        bounded = tightened(bounded, found.runs.merged(), tol)
        bound = bounded.proof.certificate.bound
    has_equals = model.main_effects is not None and not model.region.conditioned
    equals = [runs for runs in found.ties if has_equals and model.region.holds(runs.points).all()]
    best, aliasing = screened(brief, wishes, worth, [found.runs, *equals], layout)
    return ExactDesign(
        **_graded(brief, wishes, worth, best, bound, bounded.proof, found.stopped),
        criterion=problem.objective.description,
        restarts=found.restarts,
        repeatable=found.is_repeatable
        and not was_hurried
        and (wishes.omitted is None or time.monotonic() < wishes.deadline),
        relaxation=design_of(bounded, bounded.runs, min(tol, RELAXATION_TOL), was_hurried),
        rank=problem.space.rank,
        _is_blocked=wishes.block_sizes is not None,
        _obstacle=_obstacle(brief, wishes) if bounded.is_tight else "loose",
        _aliasing=aliasing,
    )
