"""Translate constraints into a polytope."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from designlab.checks import (
    Floats,
    nonnegative_vector,
    positive_number,
    real_array,
)
from designlab.constraints.linear import Row, linear_rows, quota_rows, require_few_constraints
from designlab.constraints.polytope import FEASIBILITY_TOLERANCE, Polytope
from designlab.constraints.specification import Constraints
from designlab.errors import DesignError, InfeasibleError

_LEAST_FREE_SHARE = 1e-12
_NEGLIGIBLE = 1e-13


@dataclass(frozen=True)
class Region:
    """Feasible numbers of runs: unit × (lower + x), for x in the polytope."""

    polytope: Polytope
    labels: list[str]
    unit: float
    lower: Floats | None
    is_pinned: bool = False


def _per_row(values: ArrayLike, name: str, n_rows: int) -> Floats:
    array = real_array(values, name).astype(float)
    checked = np.where(np.isposinf(array), 0, array) if name.startswith("max") else array
    nonnegative_vector(np.atleast_1d(checked), name, None if array.ndim == 0 else n_rows)
    return np.broadcast_to(array, n_rows)


def _implied_caps(polytope: Polytope, upper: Floats) -> Floats:
    """Cap the rows that a constraint all but rules out: at zero, the usable span is then known."""
    # Under Σx = total, A x <= b is (A - b/total) x <= 0.
    shift = (
        polytope.rhs / polytope.total if polytope.prices is None else np.zeros(len(polytope.rhs))
    )
    rows = polytope.matrix - shift[:, None]
    signed = [*rows, *-rows[~polytope.is_limit]]
    prices, upper = 1.0 if polytope.prices is None else polytope.prices, upper.copy()
    while True:
        usable = upper > 0
        for row in signed:
            # A row's excess must be made up by the others, which can offer at most this much.
            offer = -float((row / prices)[usable].min(initial=0))
            dear = usable & (row > 1e-12) & (row / prices > 1e4 * offer)
            if (row[usable] < 1e-15).any():
                implied = offer * polytope.total / row[dear]
                upper[dear] = np.minimum(upper[dear], 2 * implied * (implied > _NEGLIGIBLE))
        if np.array_equal(upper > 0, usable):
            return upper


def _size(constraints: Constraints, n_rows: int) -> tuple[float, Floats | None, list[Row]]:
    """Runs per unit of x; the prices, if the number of runs is free; else the budget's row."""
    if (constraints.cost is None) != (constraints.budget is None):
        raise DesignError("cost (per run of each candidate) and budget go together")
    n_runs = None if constraints.n_runs is None else positive_number(constraints.n_runs, "n_runs")
    if constraints.cost is None:
        for name in ("max_repeats", "existing"):
            if n_runs is None and getattr(constraints, name) is not None:
                raise DesignError(f"{name} counts runs, so it needs n_runs or a budget")
        return n_runs or 1.0, None, []
    cost = _per_row(constraints.cost, "cost", n_rows)
    budget = positive_number(constraints.budget, "budget")
    if n_runs is not None:
        if cost.min() * n_runs > budget * (1 + 1e-12):
            raise InfeasibleError(
                f"the budget of {budget:g} cannot be met: {n_runs:g} runs cost at least "
                f"{cost.min() * n_runs:g}"
            )
        return n_runs, None, [(cost, budget / n_runs, True, "the budget")]
    if cost.min() == 0:
        raise DesignError(
            f"candidate {int(cost.argmin())} costs nothing, so the budget does not limit the "
            "number of runs; give n_runs, or a positive cost"
        )
    if constraints.min_weight is not None or constraints.max_weight is not None:
        raise DesignError("bounds on weights need n_runs when there is a budget; use max_repeats")
    typical = float(np.median(cost))
    return budget / typical, cost / typical, []


def _bounds(constraints: Constraints, n_rows: int, unit: float) -> tuple[Floats, Floats]:
    lower, upper = np.broadcast_to(0.0, n_rows), np.broadcast_to(np.inf, n_rows)
    if constraints.min_weight is not None:
        lower = _per_row(constraints.min_weight, "min_weight", n_rows)
    if constraints.max_weight is not None:
        upper = _per_row(constraints.max_weight, "max_weight", n_rows)
    if constraints.max_repeats is not None:
        upper = np.minimum(upper, _per_row(constraints.max_repeats, "max_repeats", n_rows) / unit)
    if (lower > upper).any():
        row = int(np.argmax(lower > upper))
        raise InfeasibleError(f"candidate {row} has a lower bound above its upper bound")
    if lower.sum() > 1 + FEASIBILITY_TOLERANCE / 100:
        raise InfeasibleError(f"the lower bounds add up to {lower.sum():g}, which is more than 1")
    return lower, upper


def _require_room(upper: Floats, needed: float, causes: str) -> None:
    room = float(np.minimum(upper, 1).sum())
    if room == 0 or room < needed - FEASIBILITY_TOLERANCE / 100:
        raise InfeasibleError(
            f"the constraints cannot be met: {causes} leave room for only "
            f"{room / (needed or 1):.6g} of the runs; relax them, or add candidates"
        )


def _pinned_region(polytope: Polytope, rows: list[Row], unit: float, lower: Floats) -> Region:
    """The lower bounds leave one design. A sliver of room lets the solver find its proof."""
    violations = polytope.violations(lower)[1:]
    if violations.max(initial=0) > FEASIBILITY_TOLERANCE:
        label = rows[int(violations.argmax())][3]
        raise InfeasibleError(f"the lower bounds leave only one design, and it breaks {label}")
    sliver = replace(Polytope.simplex(len(lower)), total=_LEAST_FREE_SHARE)
    return Region(sliver, [], unit, lower, is_pinned=True)


def feasible_region(constraints: Constraints, n_rows: int) -> Region:
    unit, prices, budget_rows = _size(constraints, n_rows)
    rows = [
        *budget_rows,
        *linear_rows(constraints.equalities, "equalities", n_rows),
        *linear_rows(constraints.inequalities, "inequalities", n_rows),
        *quota_rows(constraints, n_rows),
    ]
    require_few_constraints(len(rows), n_rows)
    bounds = (constraints.min_weight, constraints.max_weight, constraints.max_repeats)
    if not rows and prices is None and all(bound is None for bound in bounds):
        return Region(Polytope.simplex(n_rows), [], unit, None)

    lower, upper = _bounds(constraints, n_rows, unit)
    _require_room(upper, 1.0 if prices is None else 0.0, "the upper bounds")
    matrix = np.array([row[0] for row in rows]).reshape(len(rows), n_rows)
    rhs = np.array([row[1] for row in rows], dtype=float)
    if prices is not None:
        # A constraint on shares, when the number of runs is free.
        matrix, rhs = matrix - rhs[:, None], np.zeros(len(rows))
    # By the typical entry, not the largest: one prohibitive cost must not loosen the tolerance.
    typical = [
        np.quantile(np.abs(row[row != 0]), 0.25, method="lower") if row.any() else 1
        for row in matrix
    ]
    scale = np.maximum(typical, np.abs(rhs))
    matrix /= scale[:, None]
    is_limit = np.array([row[2] for row in rows], dtype=bool)
    if lower.sum() > 1 - _LEAST_FREE_SHARE:
        return _pinned_region(Polytope(1.0, matrix, rhs / scale, is_limit), rows, unit, lower)
    total = 1 - float(lower.sum())
    rhs = rhs / scale - (matrix @ lower if total < 1 else 0)
    rhs[np.abs(rhs) <= _NEGLIGIBLE] = 0
    if total < 1:
        upper = upper - lower
    if rows:
        upper = _implied_caps(Polytope(total, matrix, rhs, is_limit, None, prices), upper)
        causes = " and ".join(dict.fromkeys(["the upper bounds", *(row[3] for row in rows)]))
        _require_room(upper, total if prices is None else 0.0, causes)
    # No weight can pass twice the whole size, so that stands in for a missing cap.
    slack_cap = 2 * max(total, 1e-9) / (1.0 if prices is None else prices)
    caps = None if (2 * upper >= slack_cap).all() else np.minimum(upper, slack_cap)
    polytope = Polytope(total, matrix, rhs, is_limit, caps, prices)
    return Region(polytope, [row[3] for row in rows], unit, lower if total < 1 else None)
