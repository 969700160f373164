"""Equalities, inequalities and quotas as rows of a linear system in the weights."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from designlab.checks import Counts, Floats, finite_matrix, finite_vector, real_array
from designlab.constraints.polytope import FEASIBILITY_TOLERANCE, require_few_constraints
from designlab.constraints.quotas import QuotaRows
from designlab.errors import DesignError, InfeasibleError

Row = tuple[Floats, float, bool, str]
"""Coefficients, right-hand side, whether it is an upper limit, and a name for errors."""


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


def require_lows_fit(lows: Floats) -> None:
    if lows.sum() > 1 + FEASIBILITY_TOLERANCE / 4:
        raise InfeasibleError(f"the quotas cannot be met: they add up to at least {lows.sum():g}")


def quota_names(quotas: QuotaRows, labels: list[Any]) -> list[str]:
    return [f"the quota of group {labels[group - 1]!r}" for group in quotas.owners]


def quota_rows(groups: Counts, lows: Floats, highs: Floats, labels: list[Any]) -> Iterator[Row]:
    """`lows` and `highs` are shares, for the groups as a `FeasibleSet` numbers them."""
    quotas = QuotaRows.of(groups, lows, highs)
    require_few_constraints(len(quotas.rhs), len(groups))
    require_lows_fit(lows)
    names = quota_names(quotas, labels)
    yield from zip(quotas.dense(), quotas.rhs, quotas.is_limit, names, strict=True)
    if lows.sum() > 1 - 1e-12 and (others := lows[groups] == 0).any():
        # Implied by the others, but stating it lets those rows be ruled out beforehand.
        yield others.astype(float), 0.0, True, "the quotas, which leave no runs for others"
