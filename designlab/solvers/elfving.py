"""Elfving's linear program: min Σ cost |v| with Σ v b = target, by column generation."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from designlab.checks import Floats, Indices
from designlab.linalg import squared_norms
from designlab.linear_program import minimise_linear
from designlab.progress import Watch
from designlab.rows.scan import union
from designlab.rows.space import Space
from designlab.solvers.caratheodory import caratheodory
from designlab.ties import leading

_MAX_ROUNDS = 200

ElfvingMethod = Callable[[Floats, Floats, Floats], tuple[Floats, Floats]]
"""From rows, costs and a target to v, and to a u with |b·u| <= cost that maximises target·u."""


@dataclass(frozen=True)
class Representation:
    """The target as a combination of linearly independent rows, and the dual vector u."""

    indices: Indices
    coefficients: Floats
    dual: Floats


def solve_by_simplex(rows: Floats, costs: Floats, target: Floats) -> tuple[Floats, Floats]:
    amounts, dual = minimise_linear(
        np.concatenate([costs, costs]), np.concatenate([rows, -rows]), target, target
    )
    return amounts[: len(rows)] - amounts[len(rows) :], dual


def _solve_scaled(
    method: ElfvingMethod, rows: Floats, costs: Floats, target: Floats
) -> tuple[Floats, Floats]:
    """Solvers' tolerances are absolute, so rows, target and optimal cost are brought near 1."""
    lengths = np.sqrt(squared_norms(rows))
    lengths[lengths == 0] = 1
    size = float(np.linalg.norm(target))
    rows, costs, target = rows / lengths[:, None], costs / lengths, target / size
    unit = float(np.median(costs[costs > 0])) if costs.any() else 1.0
    for _ in range(4):
        # Lowering a prohibitive cost keeps the dual feasible.
        coefficients, dual = method(rows, np.minimum(costs / unit, 1e8), target)
        spent = float(costs @ np.abs(coefficients))
        solution = coefficients * size / lengths, dual * unit
        if spent == 0 or 1e-2 < spent / unit < 1e4:
            break
        unit = spent
    return solution


def _vertex(rows: Floats, costs: Floats, target: Floats, rough: Floats) -> tuple[Indices, Floats]:
    """Independent rows that give the target exactly, from a solver's approximate coefficients."""
    parts = np.abs(rough) * np.sqrt(squared_norms(rows))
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
    watch: Watch,
    tol: float,
) -> Representation:
    """`target` is whitened, and `costs=None` stands for a cost of 1 on every row."""
    count = 16 + 3 * space.rank
    if space.n_rows <= 4 * count:
        active = np.arange(space.n_rows)
    else:
        indices, excess = _excess(space, target, costs, exhaustive=False)
        active = union(space.spanning, indices[leading(excess, count)])
    for _ in range(_MAX_ROUNDS):
        solved, rows = active, space.take(active)
        own_costs = np.ones(len(active)) if costs is None else costs[active]
        coefficients, dual = _solve_scaled(method, rows, own_costs, target)
        if len(active) == space.n_rows or watch.expired:
            break
        for exhaustive in (False, True) if costs is None else (True,):
            indices, excess = _excess(space, dual, costs, exhaustive)
            violated = np.flatnonzero(excess > 1 + min(tol / 10, 1e-9))
            violated = violated[~np.isin(indices[violated], active)]
            if len(violated):
                break
        else:
            break
        watch.report(1 - 1 / max(float(excess.max()), 1), space.scans)
        worst = violated[leading(excess[violated], count)]
        spread = violated[:: len(violated) // count + 1]
        active = union(active, indices[np.concatenate([worst, spread])])
    used, exact = _vertex(rows, own_costs, target, coefficients)
    return Representation(solved[used], exact, dual)


def _excess(
    space: Space, dual: Floats, costs: Floats | None, exhaustive: bool
) -> tuple[Indices, Floats]:
    """Rows and their (b·u / cost)², which a feasible dual keeps at or below 1."""
    if costs is not None:
        noise = 1e-12 * float(np.linalg.norm(dual)) + 1e-150
        return np.arange(space.n_rows), space.scores(dual[None]) / np.maximum(costs, noise) ** 2
    if exhaustive:
        return space.strongest(dual[None])
    return space.pool.indices, space.pool.scores(dual[None])
