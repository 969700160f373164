"""Equalities, inequalities and quotas as rows of a linear system in the weights."""

from collections.abc import Hashable, Iterator, Mapping
from typing import Any

import numpy as np

from designlab.checks import (
    Floats,
    Indices,
    finite_matrix,
    finite_vector,
    nonnegative_vector,
    real_array,
)
from designlab.constraints.polytope import FEASIBILITY_TOLERANCE
from designlab.constraints.specification import Constraints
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


def _group_codes(groups: Any) -> tuple[Indices, dict[Hashable, int]]:
    codes: dict[Hashable, int] = {}
    try:
        labels = groups.tolist() if hasattr(groups, "tolist") else groups
        numbers = [codes.setdefault(label, len(codes)) for label in labels]
    except TypeError as error:
        raise DesignError(f"groups must hold one label per candidate: {error}") from None
    return np.array(numbers, dtype=np.intp), codes


def quota_rows(constraints: Constraints, n_rows: int) -> Iterator[Row]:
    if constraints.groups is None and constraints.quotas is None:
        return
    if constraints.groups is None or not isinstance(constraints.quotas, Mapping):
        raise DesignError(
            "groups (one label per candidate) and quotas ({label: share}) go together"
        )
    sides = (
        bool(quota[0]) + (quota[-1] is not None) if isinstance(quota, tuple | list) and quota else 1
        for quota in constraints.quotas.values()
    )
    require_few_constraints(sum(sides), n_rows)
    groups, codes = _group_codes(constraints.groups)
    if groups.shape != (n_rows,):
        raise DesignError(
            f"groups must hold {n_rows} labels, one per candidate, not {groups.shape}"
        )
    label: Hashable
    promised, is_listed = 0.0, np.zeros(n_rows, dtype=bool)
    for label, quota in constraints.quotas.items():
        members = (groups == codes.get(label, -1)).astype(float)
        name = f"the quota of group {label!r}"
        if not members.any():
            raise DesignError(f"{name} names a group that no candidate is in")
        stated = np.array(quota, dtype=object)
        is_range = stated.ndim > 0
        shares = list(stated) if is_range else [quota, quota]
        given = nonnegative_vector([share or 0 for share in shares], name)
        if len(shares) != 2 or given.max() > 1 or (not is_range and quota is None):
            raise DesignError(f"{name} must be a share from 0 to 1, or a pair of them: {quota!r}")
        promised, is_listed = promised + given[0], is_listed | ((members > 0) & (given[0] > 0))
        if not is_range:
            yield members, given[0], False, name
            continue
        if given[0] > 0:
            yield -members, -given[0], True, name
        if shares[1] is not None:
            yield members, given[1], True, name
    if promised > 1 + FEASIBILITY_TOLERANCE / 4:
        raise InfeasibleError(f"the quotas cannot be met: they add up to at least {promised:g}")
    if promised > 1 - 1e-12 and not is_listed.all():
        # Implied by the others, but stating it lets those rows be ruled out beforehand.
        yield (~is_listed).astype(float), 0.0, True, "the quotas, which leave no runs for others"
