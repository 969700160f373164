"""A feasible set with fractions of runs allowed, as a polytope."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from designlab.checks import Floats, Indices
from designlab.constraints.feasible import FeasibleSet
from designlab.constraints.linear import Row, quota_names, require_lows_fit
from designlab.constraints.polytope import FEASIBILITY_TOLERANCE, Polytope, require_few_constraints
from designlab.constraints.quotas import QuotaRows
from designlab.errors import DesignError, InfeasibleError

_LEAST_FREE_SHARE = 1e-12
_NEGLIGIBLE = 1e-13


@dataclass(frozen=True)
class Relaxation:
    """Feasible numbers of runs: unit × (lower + x), for x in the polytope."""

    polytope: Polytope
    labels: list[str]
    unit: float
    lower: Floats | None
    is_pinned: bool = False

    @classmethod
    def simplex(cls, n_rows: int, unit: float = 1.0) -> Self:
        return cls(Polytope.simplex(n_rows), [], unit, None)

    def in_all(self, support: Indices, weights: Floats) -> tuple[Indices, Floats, float]:
        """From a point of the polytope: the support, weights that sum to 1, and the runs."""
        if self.lower is not None:
            amounts = self.lower.copy()
            amounts[support] += weights
            support = np.flatnonzero(amounts)
            weights = amounts[support]
        size = float(np.add.reduce(weights))
        return support, weights / size, self.unit * (1.0 if self.polytope.prices is None else size)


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


def _size(feasible: FeasibleSet) -> tuple[float, Floats | None, list[Row]]:
    """Runs per unit of x; the prices, if the number of runs is free; else the budget's row."""
    (cost, budget), n_runs = feasible.spending(), feasible.n_runs and float(feasible.n_runs)
    if budget is None:
        return n_runs, None, []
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

    typical = float(np.median(cost))
    return budget / typical, cost / typical, []


def _require_room(upper: Floats, needed: float, causes: str) -> None:
    room = float(np.minimum(upper, 1).sum())
    if room == 0 or room < needed - FEASIBILITY_TOLERANCE / 100:
        raise InfeasibleError(
            f"the constraints cannot be met: {causes} leave room for only "
            f"{room / (needed or 1):.6g} of the runs; relax them, or add candidates"
        )


def _pinned(polytope: Polytope, labels: list[str], unit: float, lower: Floats) -> Relaxation:
    """The lower bounds leave one design. A sliver of room lets the solver find its proof."""
    violations = polytope.violations(lower)[1:]
    if violations.max(initial=0) > FEASIBILITY_TOLERANCE:
        label = labels[int(violations.argmax())]
        raise InfeasibleError(f"the lower bounds leave only one design, and it breaks {label}")
    sliver = replace(Polytope.simplex(len(lower)), total=_LEAST_FREE_SHARE)
    return Relaxation(sliver, [], unit, lower, is_pinned=True)


def _quotas(feasible: FeasibleSet, unit: float, lower: Floats | None) -> QuotaRows:
    """What the quotas ask beyond the lower bounds. They are shares only if the runs are fixed."""
    lows, highs = feasible.lows / unit, feasible.highs / unit
    highs[feasible.highs >= feasible.unlimited] = np.inf
    if feasible.n_runs is not None:
        require_lows_fit(lows)
        highs[0] = np.inf
        highs[(highs >= 1) & (lows < highs)] = np.inf
    ends = np.array([lows, highs])
    if lower is not None:
        ends -= np.bincount(feasible.groups, lower, len(lows))
    lows, highs = np.where(np.abs(ends) <= _NEGLIGIBLE, 0, ends)
    return QuotaRows.of(feasible.groups, lows, highs)


def relaxation_of(feasible: FeasibleSet) -> Relaxation:
    (unit, prices, rows), n_rows = _size(feasible), len(feasible.caps)
    rows += feasible.on_shares
    floors = None if feasible.floors is None else feasible.floors / unit
    is_pinned = floors is not None and floors.sum() > 1 - _LEAST_FREE_SHARE
    quotas = _quotas(feasible, unit, None if is_pinned else floors)
    names = quota_names(quotas, feasible.labels) if prices is None else None
    labels = [row[3] for row in rows] + (names or ["the quotas"] * len(quotas.rhs))
    if rows or prices is not None:
        require_few_constraints(len(labels), n_rows)
    elif not (labels or feasible.is_capped) and floors is None:
        return Relaxation.simplex(n_rows, unit)
    lower = np.zeros(n_rows) if floors is None else floors
    upper = feasible.caps / unit if feasible.is_capped else np.full(n_rows, np.inf)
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
    if is_pinned:
        whole = Polytope(1.0, matrix, rhs / scale, is_limit).with_quotas(quotas)
        return _pinned(whole, labels, unit, lower)
    total = 1 - float(lower.sum())
    rhs = rhs / scale - (matrix @ lower if total < 1 else 0)
    rhs[np.abs(rhs) <= _NEGLIGIBLE] = 0
    if total < 1:
        upper = upper - lower
    if len(quotas.rhs) and prices is None:
        upper = np.minimum(upper, quotas.implied_caps(total, _NEGLIGIBLE))
    if rows:
        upper = _implied_caps(Polytope(total, matrix, rhs, is_limit, None, prices), upper)
    if labels:
        causes = " and ".join(dict.fromkeys(["the upper bounds", *labels]))
        _require_room(upper, total if prices is None else 0.0, causes)
    # No weight can pass twice the whole size, so that stands in for a missing cap.
    slack_cap = 2 * max(total, 1e-9) / (1.0 if prices is None else prices)
    caps = None if (2 * upper >= slack_cap).all() else np.minimum(upper, slack_cap)
    polytope = Polytope(total, matrix, rhs, is_limit, caps, prices).with_quotas(quotas)
    return Relaxation(polytope, labels, unit, lower if total < 1 else None)
