"""Elfving's linear program: min Σ cost |v| with Σ v b = target, by column generation."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from designlab.appraisal import Appraisal, appraise
from designlab.checks import Floats, Indices
from designlab.clock import Clock
from designlab.criteria.objective import Dual
from designlab.linalg import (
    highest,
    independent_rows,
    inverse_root,
    length,
    orthonormal_basis,
    squared_norms,
)
from designlab.linear_program import minimise_linear
from designlab.problem import Problem, Proposal
from designlab.rows.few import FEW_ROWS
from designlab.rows.scan import union
from designlab.rows.space import Space
from designlab.solvers.caratheodory import caratheodory
from designlab.ties import leading

_MAX_ROUNDS = 200

ElfvingMethod = Callable[[Floats, Floats, Floats, Clock], tuple[Floats, Floats]]
"""From rows, costs and a target to v, and to a u with |b·u| <= cost that maximises target·u."""


@dataclass(frozen=True)
class Representation:
    """The target as a combination of linearly independent rows, and the dual vector u."""

    indices: Indices
    coefficients: Floats
    dual: Floats


def solve_by_simplex(
    rows: Floats, costs: Floats, target: Floats, clock: Clock
) -> tuple[Floats, Floats]:
    """Cut short, this method has nothing to show, so it leaves half of the time for another."""
    seconds = None if clock.remaining is None else clock.remaining / 2
    amounts, dual = minimise_linear(
        np.concatenate([costs, costs]), np.concatenate([rows, -rows]), target, target, None, seconds
    )
    return amounts[: len(rows)] - amounts[len(rows) :], dual


def solve_by_reweighting(space: Space, target: Floats, clock: Clock) -> Proposal:
    """Fair weights for one contrast in the time that is left: each grows with its |v|."""
    indices = union(space.spanning, space.shortlist.indices)
    rows, weights = space.take(indices), np.full(len(indices), 1 / len(indices))
    for _ in range(_MAX_ROUNDS):
        root = inverse_root(rows * np.sqrt(weights)[:, None])
        dual = root @ (target @ root)
        weights = weights * np.abs(rows @ dual)
        weights = np.maximum(weights / weights.sum(), 1e-6 / len(weights))
        if clock.expired:
            break
    return Proposal(indices, weights / weights.sum(), Dual(dual[None]))


def _solve_scaled(
    method: ElfvingMethod, rows: Floats, costs: Floats, target: Floats, clock: Clock
) -> tuple[Floats, Floats]:
    """Solvers' tolerances are absolute, so rows, target and optimal cost are brought near 1."""
    lengths, size = np.sqrt(squared_norms(rows)), length(target)
    lengths[lengths == 0] = 1
    rows, costs, target = rows / lengths[:, None], costs / lengths, target / size
    paid = np.sort(costs[costs > 0])
    unit = paid.item(len(paid) // 2) if len(paid) else 1.0
    for _ in range(4):
        # Lowering a prohibitive cost keeps the dual feasible.
        coefficients, dual = method(rows, np.minimum(costs / unit, 1e8), target, clock)
        if not np.count_nonzero(coefficients):  # the method has failed
            coefficients, dual = np.linalg.lstsq(rows.T, target)[0].astype(float), target
        spent = float(costs.dot(np.abs(coefficients)))
        solution = coefficients * (size / lengths), dual * unit
        if spent == 0 or 1e-2 < spent / unit < 1e4:
            break
        unit = spent
    return solution


def _vertex(rows: Floats, costs: Floats, target: Floats, rough: Floats) -> tuple[Indices, Floats]:
    """Independent rows that give the target exactly, from a solver's approximate coefficients."""
    parts = np.abs(rough) * np.sqrt(squared_norms(rows))
    used, miss = rough.nonzero()[0], length(rough.dot(rows) - target)
    is_clean = np.count_nonzero(parts > 1e-7 * highest(parts)) == len(used)
    if len(used) <= len(target) and is_clean and miss <= 2e-15 * length(target):
        return used, rough.take(used)
    for threshold in (1e-7, 1e-11, 1e-14, 0.0):
        used = np.flatnonzero(parts > threshold * parts.max())
        if len(used) > 1:
            signed = rows[used] * np.sign(rough[used, None])
            used = used[caratheodory(signed, np.abs(rough[used]), costs[used]) > 0]
        directions = rows[used] * (np.abs(rough) / np.maximum(parts, 1e-300))[used, None]
        solved = np.linalg.lstsq(directions.T, target, rcond=1e-14)[0]
        coefficients = solved * np.abs(rough[used]) / parts[used]
        if np.linalg.norm(coefficients @ rows[used] - target) <= 1e-12 * np.linalg.norm(target):
            break
    return used, coefficients


def solve_elfving(
    space: Space,
    target: Floats,
    costs: Floats | None,
    method: ElfvingMethod,
    clock: Clock,
    tol: float,
    frame: Floats | None = None,
) -> Representation:
    """`target` is whitened, and `costs=None` stands for a cost of 1 on every row.

    With a `frame` of orthonormal columns, only the parts along those need to be matched.
    """
    framed = target if frame is None else target @ frame
    count = 16 + 3 * space.rank
    if space.n_rows <= max(4 * count, FEW_ROWS):
        active = np.arange(space.n_rows)
    else:
        indices, excess = _excess(space, target, costs, exhaustive=False)
        active = union(space.spanning, indices[leading(excess, count)])
    for _ in range(_MAX_ROUNDS):
        solved, rows = active, space.take(active)
        if frame is not None:
            dust, rows = space.span.rounding_error**2 * squared_norms(rows), rows @ frame
            rows[squared_norms(rows) < dust] = 0
        own_costs = np.ones(len(active)) if costs is None else costs.take(active)
        coefficients, dual = _solve_scaled(method, rows, own_costs, framed, clock)
        dual = dual if frame is None else frame @ dual
        if len(active) == space.n_rows or clock.expired:
            break
        for exhaustive in (False, True) if costs is None else (True,):
            indices, excess = _excess(space, dual, costs, exhaustive)
            violated = np.flatnonzero(excess > 1 + min(tol / 10, 1e-9))
            violated = violated[~np.isin(indices[violated], active)]
            if len(violated):
                break
        else:
            break
        clock.report(1 - 1 / max(float(excess.max()), 1), space.scans)
        worst = violated[leading(excess[violated], count)]
        spread = violated[:: len(violated) // count + 1]
        active = union(active, indices[np.concatenate([worst, spread])])
    used, exact = _vertex(rows, own_costs, framed, coefficients)
    return Representation(solved[used], exact, dual)


def completed(
    problem: Problem, indices: Indices, amounts: Floats, prices: Floats | None, tol: float
) -> tuple[Indices, Floats, Appraisal]:
    """The allocation, with a trace on more rows if a part of the contrast would go unobserved.

    The linear program cannot see a part that is tiny beside the whole.
    """
    first = indices, amounts, appraise(problem, indices, amounts)
    if first[2].is_sound and first[2].is_plain:
        return first
    expected = problem.objective.information(problem.restrict(indices).matrix(amounts))
    if first[2].is_sound and first[2].score > expected * (1 - tol / 10):
        return first
    space = problem.space
    spare = np.setdiff1d(space.spanning, indices)
    seen, rows = orthonormal_basis(space.take(indices), space.span.noise), space.take(spare)
    unseen = independent_rows(rows - rows @ seen @ seen.T) if len(spare) else spare
    costs = np.ones(space.n_rows) if prices is None else prices
    allowance = float(costs[indices] @ amounts) * tol / (100 * space.rank)
    for extra in spare[unseen[: space.rank - seen.shape[1]]], spare:
        traces = np.full(len(extra), amounts.max() * tol / 100)
        if allowance:
            traces = np.minimum(
                allowance / np.maximum(costs[extra], allowance / amounts.max()), traces
            )
        wider, more = np.append(indices, extra), np.append(amounts, traces)
        worth = appraise(problem, wider, more)
        if worth.is_sound and worth.score > expected * (1 - tol / 10):
            break
    return (wider, more, worth) if worth.score > first[2].score * first[2].is_sound else first


def _excess(
    space: Space, dual: Floats, costs: Floats | None, exhaustive: bool
) -> tuple[Indices, Floats]:
    """Rows and their (b·u / cost)², which a feasible dual keeps at or below 1."""
    if costs is not None:
        noise = 1e-12 * float(np.linalg.norm(dual)) + 1e-150
        return np.arange(space.n_rows), space.scores(dual[None]) / np.maximum(costs, noise) ** 2
    if exhaustive:
        return space.strongest(dual[None])
    return space.shortlist.indices, space.shortlist.scores(dual[None])
