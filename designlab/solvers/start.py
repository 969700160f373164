"""The first working set, and the rows that keep later ones feasible and of full rank."""

import numpy as np

from designlab.checks import Floats, Indices
from designlab.constraints.first_rows import feasible_rows
from designlab.criteria.objective import Differentiable
from designlab.linalg import Information
from designlab.problem import Problem
from designlab.rows.scan import union
from designlab.ties import leading

# So few rows are solved at once.
_FEW_ROWS = 128
# A warm start further than this from optimal is solved no differently from a cold one.
_WARM_GAP = 0.02


def spans_comfortably(rows: Floats) -> bool:
    matrix = Information.of(rows / np.sqrt(len(rows)), noise=1e-6)
    return matrix.basis is None and bool(np.abs(matrix.root).max() < 100)


def first_working_set(problem: Problem, count: int) -> tuple[Indices | None, Indices, Floats]:
    """Under constraints, rows that must stay to keep them feasible; the rows; their weights."""
    space, polytope = problem.space, problem.polytope
    given, amounts = problem.initial or (np.zeros(0, dtype=np.intp), np.zeros(0))
    is_small = space.n_rows <= max(2 * count, _FEW_ROWS)
    anchors, active = None, np.arange(space.n_rows) if is_small else given
    if not polytope.is_simplex:
        scores = space.scores(np.eye(space.rank))
        preference = polytope.net_scores(scores, np.zeros(len(polytope.rhs)))
        feasible = feasible_rows(polytope, problem.relaxation.labels, preference)
        anchors = union(problem.spanning_space.spanning, feasible)
        active = union(active, anchors)
        if space.scans:
            # Each round costs a scan, and a larger start saves one.
            active = union(active, leading(preference, count))
    elif not is_small:
        # With no scans to pay for, rounds are the main cost, and a larger start saves some.
        size = max(count, min(8 * count, 320)) if space.scans == 0 else count
        promising = leading(space.shortlist.scores(space.shortlist.witness), size)
        active = union(active, space.shortlist.indices[promising])
        if not spans_comfortably(space.shortlist.rows[promising]):
            active = union(active, space.spanning)
    weights = np.zeros(len(active))
    weights[np.searchsorted(active, given)] = amounts
    usable = slice(None) if polytope.upper is None else polytope.upper[active] > 0
    return anchors, active[usable], weights[usable]


def initial_gap(problem: Problem, active: Indices, weights: Floats) -> float:
    """How far from optimal a warm start is, which sets the accuracy of the first round."""
    objective = problem.objective
    if not (weights.any() and problem.polytope.is_simplex):
        return 1.0
    working = problem.restrict(active)
    matrix = working.matrix(weights)
    if matrix.basis is not None or not isinstance(objective, Differentiable):
        return 1.0
    gap = working.gap(objective.information(matrix), objective.tangent(matrix.root))
    return gap if gap < _WARM_GAP else 1.0
