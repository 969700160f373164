"""The feasible set, in runs: what a `Constraints` means, for weights and for whole runs alike."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from designlab.checks import Counts, Floats, nonnegative_vector, positive_number, real_array
from designlab.constraints.linear import Row, linear_rows, quota_rows
from designlab.constraints.polytope import FEASIBILITY_TOLERANCE
from designlab.constraints.specification import Constraints, Quotas
from designlab.errors import DesignError, InfeasibleError
from designlab.linalg import EPS


def require_no_spacing(given: Constraints) -> None:
    if given.spacing is not None:
        raise DesignError("spacing keeps whole runs apart, so it goes with exact_design")


@dataclass(frozen=True)
class FeasibleSet:
    """Group 0 holds the rows without a quota. An absent restriction is a constant, broadcast."""

    n_runs: Any
    """None if the budget decides. Weights of no particular size count as one run."""
    floors: NDArray[Any] | None
    caps: NDArray[Any]
    groups: Counts
    lows: NDArray[Any]
    highs: NDArray[Any]
    labels: list[Any]
    """The labels of groups 1, 2, …"""
    costs: Floats
    budget: float | None
    on_shares: list[Row]
    """Linear constraints on the shares of the runs, which hold whatever their number."""

    unlimited: ClassVar[float] = math.inf

    @staticmethod
    def of(given: Constraints, n_rows: int, quotas_in_runs: bool = False) -> "FeasibleSet":
        require_no_spacing(given)
        if (given.cost is None) != (given.budget is None):
            raise DesignError("cost (per run of each candidate) and budget go together")
        budget = None if given.budget is None else positive_number(given.budget, "budget")
        n_runs = None if given.n_runs is None else positive_number(given.n_runs, "n_runs")
        if n_runs is None and budget is None:
            for name in ("max_repeats", "existing"):
                if getattr(given, name) is not None:
                    raise DesignError(f"{name} counts runs, so it needs n_runs or a budget")
            n_runs = 1.0
        costs = _per_row(given, "cost", n_rows, 0.0)
        floors, caps = _bounds(given, n_rows, n_runs)
        on_shares = [
            *linear_rows(given.equalities, "equalities", n_rows),
            *linear_rows(given.inequalities, "inequalities", n_rows),
        ]
        groups, lows, highs, labels = _quotas(given.groups, given.quotas, n_rows, quotas_in_runs)
        if labels and not quotas_in_runs:
            if n_runs is None:
                on_shares += quota_rows(groups, lows, highs, labels)
                groups, lows, highs, labels = _quotas(None, None, n_rows, True)
            else:
                lows, highs = lows * n_runs, highs * n_runs
        caps, costs = np.broadcast_to(caps, n_rows), np.broadcast_to(costs, n_rows)
        return FeasibleSet(
            n_runs, floors, caps, groups, lows, highs, labels, costs, budget, on_shares
        )

    @property
    def is_capped(self) -> bool:
        constant = self.caps.strides == (0,)
        return bool(
            (self.caps[0] if constant else self.caps.min()) < (self.n_runs or self.unlimited)
        )

    @property
    def is_coupled(self) -> bool:
        """Whether what one row may have depends on what the others have."""
        return bool(self.labels or self.on_shares) or self.budget is not None

    def spending(self) -> tuple[Floats, float | None]:
        """Costs and a budget that every design meets, and that can set the relaxation's scale."""
        return self.costs, self.budget


def _per_row(given: Constraints, name: str, n_rows: int, default: float) -> Floats:
    """One number, or one for each row. Only a cap may be infinite."""
    values = getattr(given, name)
    array = real_array(default if values is None else values, name).astype(float)
    checked = np.where(np.isposinf(array), 0, array) if default == np.inf else array
    nonnegative_vector(np.atleast_1d(checked), name, n_rows if array.ndim else None)
    return array


def _bounds(given: Constraints, n_rows: int, n_runs: float | None) -> tuple[Floats | None, Floats]:
    caps = _per_row(given, "max_repeats", n_rows, np.inf)
    if given.min_weight is None and given.max_weight is None:
        return None, caps
    if n_runs is None:
        raise DesignError("bounds on weights need n_runs when there is a budget; use max_repeats")
    floors = np.broadcast_to(_per_row(given, "min_weight", n_rows, 0.0) * n_runs, n_rows)
    caps = np.minimum(caps, _per_row(given, "max_weight", n_rows, np.inf) * n_runs)
    if (crossed := floors > caps * (1 + 4 * EPS)).any():
        raise InfeasibleError(
            f"candidate {crossed.argmax()} has a lower bound above its upper bound"
        )
    if (total := floors.sum() / n_runs) > 1 + FEASIBILITY_TOLERANCE / 100:
        raise InfeasibleError(f"the lower bounds add up to {total:g}, which is more than 1")
    return np.minimum(floors, caps) if total else None, caps


def _quotas(
    groups: Any, quotas: Quotas | None, n_rows: int, in_runs: bool
) -> tuple[Counts, Floats, Floats, list[Any]]:
    if groups is None and quotas is None:
        return np.broadcast_to(np.int64(0), n_rows), np.zeros(1), np.full(1, np.inf), []
    if groups is None or not isinstance(quotas, Mapping):
        kind = "runs" if in_runs else "share"
        raise DesignError(
            f"groups (one label per candidate) and quotas ({{label: {kind}}}) go together"
        )
    numbers = {label: number for number, label in enumerate(quotas, start=1)}
    try:
        labels = groups.tolist() if hasattr(groups, "tolist") else groups
        membership = np.array([numbers.get(label, 0) for label in labels], np.int64)
    except TypeError as error:
        raise DesignError(f"groups must hold one label per candidate: {error}") from None
    if len(membership) != n_rows:
        raise DesignError(
            f"groups must hold {n_rows} labels, one per candidate, not {len(membership)}"
        )
    sizes, ranges = np.bincount(membership, minlength=len(quotas) + 1), [(0.0, np.inf)]
    for size, (label, quota) in zip(sizes[1:], quotas.items(), strict=True):
        name = f"the quota of group {label!r}"
        if size == 0:
            raise DesignError(f"{name} names a group that no candidate is in")
        ends: Any = list(quota) if np.iterable(quota) else [quota, quota]
        given = np.minimum(real_array([end or 0 for end in ends], name), 1e300)
        if (
            len(ends) != 2
            or quota is None
            or (nonnegative_vector(given, name).max() > 1 and not in_runs)
        ):
            amount = "number of runs" if in_runs else "share from 0 to 1"
            raise DesignError(f"{name} must be a {amount} or (lowest, highest): {quota!r}")
        if in_runs:
            require_whole(given, name)
        ranges.append((given[0], np.inf if ends[1] is None else given[1]))
        if ranges[-1][0] > ranges[-1][1]:
            raise InfeasibleError(f"{name} has its lowest above its highest: {quota!r}")
    lows, highs = np.array(ranges, float).T
    return membership, lows, highs, list(quotas)


def require_whole(values: ArrayLike, name: str) -> None:
    """Infinity passes, as it stands for no limit."""
    flat = nonnegative_vector(
        np.minimum(real_array(values, name).astype(float), 1e300).ravel(), name
    )
    if (flat % 1).any():
        raise DesignError(
            f"{name} counts runs, so it must be a whole number, not {flat[flat % 1 > 0][0]:g}"
        )
