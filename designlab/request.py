"""From what a caller passes to a `Problem`."""

from typing import Any

import numpy as np

from designlab.allocation import Allocated, Allocation
from designlab.certificate import require_feasible
from designlab.checks import Floats, Indices, nonnegative_vector
from designlab.constraints.feasible import FeasibleSet
from designlab.constraints.relaxation import Relaxation
from designlab.constraints.specification import Constraints
from designlab.criteria.criterion import Criterion
from designlab.criteria.registry import resolve_criterion
from designlab.errors import DesignError
from designlab.models.candidate_set import CandidateSet
from designlab.prior import Prior
from designlab.problem import Problem
from designlab.sheets.existing import earlier_runs
from designlab.ties import leading


def checked_constraints(constraints: object) -> Constraints:
    if not isinstance(constraints, Constraints | None):
        raise DesignError(f"constraints must be a Constraints, not {type(constraints).__name__}")
    return constraints or Constraints()


def posed(
    candidates: CandidateSet,
    criterion: str | Criterion,
    constraints: Constraints | None,
    feasible: FeasibleSet | None = None,
    initial: Any = None,
) -> Problem:
    """`feasible` takes the place of the set that the constraints describe."""
    chosen, given, prior = resolve_criterion(criterion), checked_constraints(constraints), None
    if feasible is None and constraints is not None:
        feasible = FeasibleSet.of(given, len(candidates))
    existing = None
    if given.existing is not None:
        (done := earlier_runs(candidates, given.existing)).warn_if_in_plots()
        existing = done.rows
    if given.prior is not None:
        prior = Prior.of(candidates.aligned(given.prior), len(candidates.terms))
    start = None if initial is None else warm_start(candidates, initial)
    return Problem.of(candidates, chosen, feasible, existing, prior, start)


def warm_start(candidates: CandidateSet, initial: Any) -> tuple[Indices, Floats] | None:
    if isinstance(initial, Allocated):
        start = initial._allocation
        start.require_size(candidates, "after dropping candidates, pass initial.weights[kept]")
    else:
        start = Allocation.of(nonnegative_vector(initial, "initial", len(candidates)))
    indices, places = np.unique(start.positions, return_inverse=True)
    if len(indices) == 0:
        return None
    weights, width = np.bincount(places, start.amounts).astype(float), len(candidates.terms)
    heaviest = leading(weights, max(width * (width + 1), 64))
    return indices[heaviest], weights[heaviest] / weights[heaviest].sum()


def in_polytope(
    relaxation: Relaxation, amounts: Floats, are_shares: bool
) -> tuple[Indices, Floats]:
    polytope = relaxation.polytope
    nonnegative_vector(amounts, "weights", polytope.matrix.shape[1])
    if polytope.prices is None:
        shares = amounts / amounts.max()
        shares /= shares.sum()
    elif not are_shares:
        shares = amounts / relaxation.unit
    else:
        crowding = 0.0 if polytope.upper is None else amounts / np.maximum(polytope.upper, 1e-300)
        shares = amounts / min(max(amounts @ polytope.prices, np.max(crowding)), 1e9)
    if relaxation.lower is not None:
        shares = shares - relaxation.lower
    indices = np.flatnonzero(shares)
    require_feasible(relaxation, indices, shares[indices])
    return indices, shares[indices]


def needs_ensemble(candidates: CandidateSet, criterion: Criterion) -> bool:
    return candidates.is_ensemble or criterion._is_for_worst_guess
