"""Equalities, inequalities and quotas as rows of a linear system in the weights."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from designlab.checks import Counts, Floats, finite_matrix, finite_vector, real_array
from designlab.constraints.polytope import FEASIBILITY_TOLERANCE
from designlab.errors import DesignError, InfeasibleError

MAX_CONSTRAINT_ENTRIES = 2 * 10**8

Row = tuple[Floats, float, bool, str]
"""Coefficients, right-hand side, whether it is an upper limit, and a name for errors."""


def require_few_constraints(count: int, n_rows: int) -> None:
    if count * n_rows > MAX_CONSTRAINT_ENTRIES:
        raise DesignError(
            f"{count:,} constraints × {n_rows:,} candidates is more than the limit of "
            f"{MAX_CONSTRAINT_ENTRIES:,}; merge groups, or use fewer candidates"
        )


def linear_rows(pair: Any, name: str, n_rows: int) -> Iterator[Row]:
    if pair is None:
        return
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise DesignError(f"{name} must be a pair (A, b), with one column of A per candidate")
    given = np.atleast_2d(real_array(pair[0], name))
    require_few_constraints(len(given), n_rows)
    matrix = finite_matrix(given, f"A of {name}")
    if matrix.shape[1] != n_rows:
        raise DesignError(
            f"A of {name} must have {n_rows} columns, one per candidate, not {matrix.shape[1]}"
        )
    rhs = finite_vector(np.atleast_1d(real_array(pair[1], name)), f"b of {name}", len(matrix))
    for index, (row, limit) in enumerate(zip(matrix, rhs, strict=True)):
        yield row, limit, name == "inequalities", f"row {index} of the {name}"


def quota_rows(groups: Counts, lows: Floats, highs: Floats, labels: list[Any]) -> Iterator[Row]:
    """`lows` and `highs` are shares, for the groups as a `FeasibleSet` numbers them."""
    is_range = lows < highs
    sides = (is_range & (lows > 0)).sum() + np.isfinite(highs[1:]).sum()
    require_few_constraints(int(sides), len(groups))
    if lows.sum() > 1 + FEASIBILITY_TOLERANCE / 4:
        raise InfeasibleError(f"the quotas cannot be met: they add up to at least {lows.sum():g}")
    for group, label in enumerate(labels, start=1):
        members, name = (groups == group).astype(float), f"the quota of group {label!r}"
        if is_range[group] and lows[group] > 0:
            yield -members, -lows[group], True, name
        if highs[group] < np.inf:
            yield members, min(highs[group], 1), is_range[group], name
    if lows.sum() > 1 - 1e-12 and (others := lows[groups] == 0).any():
        # Implied by the others, but stating it lets those rows be ruled out beforehand.
        yield others.astype(float), 0.0, True, "the quotas, which leave no runs for others"
