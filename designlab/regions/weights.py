"""Optimal weights over a region: solve on some points, add the worst others, and go round."""

import itertools
import math
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from designlab import ties
from designlab.certificate import require_feasible, status_of
from designlab.checks import Floats
from designlab.clock import Clock, show
from designlab.errors import DesignError
from designlab.exact.relaxation import ceiling_of, own_dual, priced
from designlab.linalg import squared_norms
from designlab.models.region.region import Region
from designlab.models.region.scatter import outline
from designlab.models.region.settling import (
    DIGITS,
    FULL_DIGITS,
    distinct,
    projected,
    settled,
    usable,
)
from designlab.problem import Problem, Proposal
from designlab.regions.brief import Brief
from designlab.regions.grading import graded, verdict
from designlab.regions.summits import apart, log_score, summits
from designlab.regions.symmetry import symmetric_optimum
from designlab.regions.worth import Runs, Worth
from designlab.results import Design
from designlab.solvers.choice import propose

_MOST_ROUNDS = 40
_PATIENCE = 4
_MOST_STARTS = 300
_FRESH_POINTS = 4000
_MOST_KEPT = 6000
# Past so many terms, weights that only serve a bound are not worth many digits.
_MANY_TERMS = 40
_MANY_RANGES = 5
_TOO_MANY_TO_CLOSE = 8
_ROUGH_TOL = 2e-3
_ALIKE = 0.2
_TIGHT = 0.99


@dataclass(frozen=True)
class Relaxed:
    brief: Brief
    proof: Design
    """Only its certificate counts, and what that covers."""
    runs: Runs
    worth: Worth
    is_tight: bool
    """Whether some weights are known to come close to the bound."""


def _merged(worth: Worth, runs: Runs) -> Runs:
    rows = worth.problem.space.span.whiten(worth.model.rows(runs.points))
    return merged(worth.model.region, rows, runs)


def merged(region: Region, rows: Floats, runs: Runs) -> Runs:
    """Neighbours with nearly the same whitened rows become one point, at their weighted mean."""
    reach = np.where([axis.is_continuous for axis in region.axes], 0.3 * region.widths, 0.0)
    left, points, amounts = ties.descending(runs.amounts, 1e-6), [], []
    while len(left):
        is_near = (abs(runs.points[left] - runs.points[left[0]]) <= reach).all(axis=1)
        is_near &= (
            squared_norms(rows[left] - rows[left[0]]) <= _ALIKE**2 * rows[left[0]] @ rows[left[0]]
        )
        near, left = left[is_near], left[~is_near]
        offsets = runs.points[near] - runs.points[near[0]]
        points.append(runs.points[near[0]] + np.average(offsets, 0, runs.amounts[near]))
        amounts.append(runs.amounts[near].sum())
    return Runs.of(projected(region.stepwise, np.array(points)), np.array(amounts))


def _support(problem: Problem, proposal: Proposal, points: Floats) -> Runs:
    used = proposal.weights > 0
    return Runs.of(points[proposal.indices[used]], proposal.weights[used] * problem.relaxation.unit)


def _violators(
    brief: Brief, points: Floats, rows: Floats, witness: Floats, support: Floats, seed: int
) -> Floats:
    model, height = brief.model, log_score(witness)
    fresh = points[:0]
    if model.region.conditioned or not model.grid_size:
        fresh = usable(model.region, outline(model.region, _FRESH_POINTS, seed))
    points, heights = np.vstack([points, fresh]), height(np.vstack([rows, model.rows(fresh)]))[0]
    highest = apart(model.region, points, heights, min(2 * len(support) + 30, _MOST_STARTS))
    starts = [points[highest], support[:: 1 + len(support) // _MOST_STARTS]]
    if brief.grouping is not None:
        order = ties.descending(heights, scale=1)
        starts.append(points[order[np.unique(brief.groups(points)[order], return_index=True)[1]]])
    return summits(
        model.region, model.rows, height, distinct(model.region, np.vstack(starts)), brief.grouping
    )


def _gain(brief: Brief, points: Floats, rows: Floats, new: Floats, witness: Floats) -> float:
    """By what share the new points raise any group's largest score."""
    old = brief.largest(points, squared_norms(rows @ witness.T))
    raised = brief.largest(new, squared_norms(brief.model.rows(new) @ witness.T))
    return float((raised - old).max() / old.max())


def _excess_variance(worth: Worth, problem: Problem, proposal: Proposal, support: Runs) -> float:
    """By what share the largest variance in the region passes the largest on the problem's list."""
    listed = problem.objective.score(problem.restrict(proposal.indices).matrix(proposal.weights))
    own, whole = worth.problem, worth.score(support)
    largest = own.objective.value(whole * own.relaxation.unit)
    return largest / problem.objective.value(listed * problem.relaxation.unit) - 1 if listed else 0


def relaxed(
    brief: Brief, tol: float, clock: Clock, solver: str = "auto", is_bound: bool = False
) -> Relaxed:
    """With `is_bound` the weights matter little, and they are left rough where they are dear."""
    brief, model, region = brief.uncapped, brief.model, brief.model.region
    found = new = model.probe[:0]
    points, rows = model.probe, model.probe_rows
    worth = Worth(model, problem := brief.posed(points, rows))
    objective, proofs, reached = problem.objective, [], 0.0
    is_rough = is_bound and (problem.space.rank > _MANY_TERMS or len(region.sliding) > _MANY_RANGES)
    aim = max(tol, _ROUGH_TOL) if is_bound and problem.space.rank > _MANY_TERMS else tol
    enough = _ROUGH_TOL if is_rough else _ROUGH_TOL / 10 * (is_bound and problem.space.rank > 12)
    if (
        is_bound
        and region.conditioned
        and len(region.sliding) > _TOO_MANY_TO_CLOSE
        and problem.space.rank > _MANY_TERMS
    ):
        aim = max(tol, 10 * _ROUGH_TOL)
    ceiling = partial(ceiling_of, worth.problem)
    if brief.cover is not None and (symmetric := symmetric_optimum(model, problem)):
        some = problem.space.spanning
        even = Proposal(some, np.full(len(some), 1 / len(some)), symmetric[1])
        proofs.append(graded(replace(brief, effort=0), points, problem, even, tol, found))
        reached = math.inf if objective.is_worst_candidate else symmetric[0]
    is_settled = is_bound and any(reached >= ceiling(proof) * (1 - aim) for proof in proofs)
    scores: list[float] = []
    # The first points of a region with conditions are seldom the right ones.
    accuracy = (
        0.1
        if aim > tol and is_settled
        else max(aim / 4, 1e-3 * bool(region.conditioned and not model.is_whole))
    )
    for rounds_left in reversed(range(_MOST_ROUNDS // (5 if is_rough else 1))):
        show(f"solving with fractions of runs, on {len(points):,} points")
        proposal = propose(problem, solver, accuracy, clock)
        support = _support(problem, proposal, points)
        if is_settled or model.is_whole or clock.expired:
            break
        witness = problem.objective.vetted(proposal.dual).witness @ problem.space.span.whitener.T
        new = _violators(brief, points, rows, witness, support.points, rounds_left + 1)
        gain = _gain(brief, points, rows, new, witness)
        if problem.is_constrained and len(worst := worth.worst_points(support)):
            new = np.vstack([new, worst])
            gain = max(gain, _excess_variance(worth, problem, proposal, support))
        scores.append(worth.score(support, is_rough=True))
        has_stalled = (
            len(scores) > _PATIENCE and np.ptp(scores[-_PATIENCE - 1 :]) <= aim / 10 * scores[-1]
        )
        is_enough = aim / 4 < gain < enough and accuracy < enough
        if max(gain, accuracy) <= aim / 4 or is_enough or has_stalled or not rounds_left:
            aim = max(aim, gain if is_bound else 0)
            break
        accuracy = max(aim / 4, min(gain / 100, accuracy))
        joined = _merged(worth, support)
        slid = (
            worth.polished(joined, bool(region.conditioned)).points
            if worth.is_smooth and not is_rough
            else joined.points
        )
        new = usable(region, np.vstack([new, joined.points, slid]))
        kept = np.vstack([model.probe, support.points, new, found[:_MOST_KEPT]])
        found = distinct(region, kept)[len(model.probe) :]
        points, rows = brief.with_probe(found)
        problem = brief.posed(points, rows)
    if not is_settled:
        show("bounding the whole region")
        proofs.append(graded(brief, points, problem, proposal, aim, new))
    proof = min(proofs, key=ceiling)
    reached = max(reached, worth.score(support, is_rough=True))
    return Relaxed(brief, proof, support, worth, reached >= _TIGHT * ceiling(proof))


def tightened(found: Relaxed, runs: Runs, tol: float) -> Relaxed:
    """With the witness of these runs, if that proves more than a hurried solve did."""
    brief, own = found.brief, found.worth.problem
    points, rows = brief.with_probe(runs.points)
    problem = brief.posed(points, rows)
    support = len(brief.model.probe) + np.arange(len(runs.points))
    weights = runs.amounts / problem.relaxation.unit
    if (dual := own_dual(problem, support, weights)) is None:
        return found
    proposal = Proposal(support, weights, priced(problem, dual))
    proofs = found.proof, graded(brief, points, problem, proposal, max(tol, _ROUGH_TOL), points[:0])
    return replace(found, proof=min(proofs, key=partial(ceiling_of, own)))


def design_of(found: Relaxed, runs: Runs, tol: float, is_late: bool = False) -> Design:
    """These weights as a result, on the caller's candidates."""
    brief, proof, runs = found.brief, found.proof, runs.merged()
    judged = verdict(brief, runs, found.worth.worst_points(runs), tol)
    candidates, positions = brief.model.placed(runs.points)
    old, order = proof.certificate, np.argsort(positions)
    efficiency, bound = judged.against(old.bound, proof, brief.given.n_runs)
    n_runs = proof.n_runs if brief.given.budget is None else float(runs.amounts.sum())
    peak = old.peak * judged.per_run / judged.problem.per_run(proof.n_runs)
    return replace(
        proof,
        n_runs=float(brief.given.n_runs or n_runs),
        certificate=replace(old, bound=bound, peak=peak),
        support=positions[order],
        support_weights=runs.amounts[order] / runs.amounts.sum(),
        value=judged.value,
        efficiency=efficiency,
        status=status_of(efficiency, tol, is_late=is_late, is_estimable=judged.worth.score > 0),
        n_candidates=len(candidates),
        candidates=candidates,
    )


def _reweighed(found: Relaxed, runs: Runs, tol: float) -> Runs:
    """The best weights on these points, or the same ones if they make no problem of their own."""
    brief = found.brief
    with suppress(DesignError):
        problem = brief.posed(runs.points, brief.model.rows(runs.points))
        proposal = propose(problem, "auto", tol, Clock())
        require_feasible(problem.relaxation, proposal.indices, proposal.weights)
        solved = _support(problem, proposal, runs.points)
        if brief.given.budget or found.worth.score(solved, True) >= found.worth.score(runs, True):
            return solved
    return runs


def tidied(found: Relaxed, tol: float) -> Runs:
    """With neighbours merged and settings rounded, as far as that costs next to nothing."""
    worth, given, region = found.worth, found.brief.given, found.brief.model.region
    if len(region.sliding) == 0 or given.max_repeats is not None:
        return found.runs
    least, fine = worth.score(found.runs) * (1 - tol / 4), min(tol / 100, 1e-9)
    runs = _merged(worth, found.runs)
    for _ in range(2 if worth.is_smooth and given.budget is None else 0):
        runs = _reweighed(found, _merged(worth, worth.polished(runs, is_stepwise=True)), fine)
    for trial, digits in itertools.product(
        (runs, found.runs), (DIGITS + 2, DIGITS + 4, FULL_DIGITS)
    ):
        points, inside = settled(region, trial.points, digits)
        if inside.all():
            rounded = _reweighed(found, trial.at(points).merged(), fine)
            if (
                found.brief.affords(rounded.points, rounded.amounts)
                and worth.score(rounded) >= least
            ):
                return rounded
    return found.runs
