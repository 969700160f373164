"""Find a feasible allocation, or prove that there is none."""

from dataclasses import replace

import numpy as np

from designlab.checks import Floats, Indices
from designlab.constraints.polytope import FEASIBILITY_TOLERANCE, Polytope
from designlab.errors import DesignError, InfeasibleError
from designlab.linear_program import minimise_linear
from designlab.ties import descending, first_largest, leading


def _rows_to_fill(polytope: Polytope, preference: Floats, count: int) -> Indices:
    """At least `count` usable rows in order of preference, and enough to hold the whole size."""
    if polytope.upper is None:
        return leading(preference, count)
    preference = np.where(polytope.upper > 0, preference, -np.inf)
    room = polytope.upper if polytope.prices is None else polytope.upper * polytope.prices
    while room[rows := leading(preference, count)].sum() < 1.5 * polytope.total:
        if count >= len(room):
            break
        count += count // 2 + 1
    return rows[polytope.upper[rows] > 0]


def _refusal(polytope: Polytope, labels: list[str], involved: Indices) -> InfeasibleError:
    bounds = "" if polytope.upper is None else " within the bounds on each weight"
    return InfeasibleError(
        f"the constraints cannot be met: no design{bounds} satisfies "
        + " together with ".join(dict.fromkeys([labels[row] for row in involved] or labels))
    )


def feasible_rows(polytope: Polytope, labels: list[str], preference: Floats) -> Indices:
    """Rows that can carry a feasible allocation, by column generation on the total violation."""
    n_constraints = len(polytope.rhs)
    if polytope.prices is not None and n_constraints and not polytope.rhs.any():
        # These constraints are on shares, and an empty design does not count.
        usable = None if polytope.upper is None else np.where(polytope.upper > 0, 2.0, 0.0)
        shares = feasible_rows(replace(polytope, prices=None, upper=usable), labels, preference)
        return np.union1d(shares, _rows_to_fill(polytope, preference, 16))
    active = np.sort(_rows_to_fill(polytope, preference, 16))
    if polytope.quotas:
        # With smaller caps, the rows that are filled have room to spare.
        filled = polytope.quotas.filled(descending(preference), polytope.caps / 1.5, polytope.total)
        active = np.union1d(active, np.flatnonzero(sum(filled) > 1e-13 * polytope.total))
        if polytope.is_separable:
            # The projection is feasible if any point is, and a refusal must rest on every row.
            for rows in (active, np.arange(len(preference))):
                face, ones = polytope.restrict(rows), np.ones(len(rows))
                excess = face.violations(face.nearest(0 * ones, ones))
                if excess.max() <= FEASIBILITY_TOLERANCE / 4:
                    return rows
            raise _refusal(polytope, labels, np.flatnonzero(excess[1:] > FEASIBILITY_TOLERANCE / 4))
    if len(polytope.matrix) > 8:
        # Under a budget alone, quotas are among these, and each needs a row of its own.
        usable = (
            preference if polytope.upper is None else np.where(polytope.upper, preference, -np.inf)
        )
        members = [first_largest(np.where(row, usable, -np.inf)) for row in polytope.matrix]
        active = np.union1d(active, members)
    while n_constraints:
        face = polytope.restrict(active)
        matrix, rhs, is_limit = face.system()
        elastic = np.eye(n_constraints + 1)[1:]
        caps = np.append(face.caps, np.full(2 * n_constraints, np.inf))
        amounts, duals = minimise_linear(
            np.concatenate([np.zeros(len(active)), np.ones(2 * n_constraints)]),
            np.concatenate([matrix.T, elastic, -elastic]),
            np.where(is_limit, -np.inf, rhs),
            rhs,
            caps,
        )
        if face.violations(amounts[: len(active)]).max() <= FEASIBILITY_TOLERANCE / 4:
            break
        multipliers = -duals[1:]
        net = polytope.net_scores(np.zeros(len(preference)), multipliers)
        entering = np.setdiff1d(_rows_to_fill(polytope, net, max(16, len(active))), active)
        # Farkas's lemma: a feasible x would give 0·x <= bound < 0.
        bound = polytope.safe_bound(np.zeros(len(preference)), multipliers)
        if bound < (-FEASIBILITY_TOLERANCE if len(entering) else 0):
            raise _refusal(polytope, labels, np.flatnonzero(np.abs(multipliers) > 1e-9))
        if len(entering) == 0:
            if len(active) == len(preference):
                raise DesignError(
                    "could not tell whether the constraints can be met: their coefficients differ "
                    "too much in size. To rule a candidate out, cap its weight at 0"
                )
            entering = np.arange(len(preference))
        active = np.union1d(active, entering)
    return active
