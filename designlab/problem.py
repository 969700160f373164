"""A design problem, checked and put into whitened coordinates."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from designlab.checks import Floats, Indices, nonnegative_vector
from designlab.constraints.polytope import Polytope
from designlab.constraints.region import Region, feasible_region
from designlab.constraints.specification import Constraints
from designlab.criteria import Criterion, resolve_criterion
from designlab.criteria.objective import Dual, Objective
from designlab.errors import DesignError, NotEstimableError
from designlab.linalg import Information, squared_norms, triangular_factor
from designlab.precise import Split
from designlab.prior import Prior
from designlab.rows import scan
from designlab.rows.inputs import CandidatesLike, Inputs
from designlab.rows.source import MaskedRows
from designlab.rows.space import Space
from designlab.solution import Design
from designlab.ties import leading


@dataclass(frozen=True)
class Subproblem:
    """The problem on a working set of whitened rows: maximise φ(heldᵀ held + Σ x b bᵀ)."""

    objective: Objective
    rows: Floats
    held: Floats
    polytope: Polytope

    def weighted(self, weights: Floats) -> Floats:
        weighted = self.rows * np.sqrt(weights)[:, None]
        return np.concatenate([self.held, weighted]) if len(self.held) else weighted

    def matrix(self, weights: Floats) -> Information:
        return Information.of(self.weighted(weights), self.objective.space.span.noise)

    def scores(self, witness: Floats) -> Floats:
        return squared_norms(self.rows @ witness.T)

    def held_score(self, dual: Dual) -> float:
        return float(np.square(self.held @ dual.witness.T).sum()) if len(self.held) else 0.0

    def gap(self, information: float, dual: Dual) -> float:
        """One minus the efficiency that `dual` proves against the working set alone."""
        peak = self.held_score(dual) + self.polytope.bound(
            self.scores(dual.witness), dual.multipliers
        )
        return 1 - information * self.objective.polar(dual) / peak if peak > 0 else 1.0


@dataclass(frozen=True)
class Proposal:
    """What a solver hands to the certificate: weights on some candidates, and a proposed proof."""

    indices: Indices
    weights: Floats
    dual: Dual


@dataclass(frozen=True)
class Problem:
    inputs: Inputs
    space: Space
    objective: Objective
    region: Region
    held: Floats
    """Whitened rows with the information of earlier runs, the prior and the lower bounds."""
    n_existing: int
    spanning_space: Space
    """The space of the rows that may be used."""
    known: Split
    """The earlier runs and the prior, as rows in the caller's coordinates."""
    criterion: Criterion | None
    """What `objective` was bound from, so that it can be bound in other coordinates."""
    prior: Prior | None = None
    initial: tuple[Indices, Floats] | None = None
    """Rows and weights to start from."""

    @classmethod
    def of(
        cls,
        candidates: CandidatesLike,
        criterion: str | Criterion,
        constraints: Constraints | None,
        initial: Design | ArrayLike | None = None,
    ) -> Self:
        chosen = resolve_criterion(criterion)
        if not isinstance(constraints, Constraints | None):
            raise DesignError(
                f"constraints must be a Constraints, not {type(constraints).__name__}"
            )
        constraints = constraints or Constraints()
        inputs = Inputs.of(candidates)
        region = feasible_region(constraints, inputs.source.n_rows)
        existing = inputs.earlier_runs(constraints.existing)
        known, spanning, prior = Split.of(existing), existing, None
        if constraints.prior is not None:
            prior = Prior.of(inputs.aligned(constraints.prior), inputs.source.n_columns)
            known, spanning = (
                Split.stack(known, prior.rows),
                np.concatenate([existing, prior.spanning]),
            )
        start = _warm_start(inputs, initial)
        space = Space(inputs.source, inputs.names, spanning, start)
        usable = _usable_space(space, region, spanning)
        if usable.rank < space.rank:
            if chosen._covers_all_candidates:
                raise NotEstimableError(
                    f"the constraints rule out too many candidates: those left have rank "
                    f"{usable.rank}, and the model needs {space.rank}"
                )
            space = usable
        held = space.span.whiten(known) / np.sqrt(region.unit)
        if region.lower is not None:
            held = np.concatenate([held, _floor_rows(space, region.lower)])
        if len(held) > space.rank:
            held = triangular_factor(held)
        constrained = len(held) > 0 or not region.polytope.is_simplex
        objective = chosen._bind(inputs, space, constrained)
        return cls(
            inputs,
            space,
            objective,
            region,
            held,
            len(existing),
            usable,
            known,
            chosen,
            prior,
            start,
        )

    @classmethod
    def unconstrained(cls, inputs: Inputs, space: Space, criterion: Criterion) -> Self:
        region = feasible_region(Constraints(), space.n_rows)
        objective, none = (
            criterion._bind(inputs, space, False),
            np.empty((0, space.source.n_columns)),
        )
        return cls(
            inputs,
            space,
            objective,
            region,
            space.span.whiten(none),
            0,
            space,
            Split.of(none),
            criterion,
        )

    @property
    def is_constrained(self) -> bool:
        return len(self.held) > 0 or not self.polytope.is_simplex

    @property
    def polytope(self) -> Polytope:
        return self.region.polytope

    def restrict(self, indices: Indices, rows: Floats | None = None) -> Subproblem:
        rows = self.space.take(indices) if rows is None else rows
        return Subproblem(self.objective, rows, self.held, self.polytope.restrict(indices))


def _warm_start(
    inputs: Inputs, initial: Design | ArrayLike | None
) -> tuple[Indices, Floats] | None:
    if initial is None:
        return None
    n_rows, n_columns = inputs.source.n_rows, inputs.source.n_columns
    if isinstance(initial, Design):
        if initial.n_candidates != n_rows:
            raise DesignError(
                f"initial is a design on {initial.n_candidates} candidates, not {n_rows}; "
                "after dropping candidates, pass initial.weights[kept]"
            )
        indices, weights = initial.support, initial.support_weights
    else:
        dense = nonnegative_vector(initial, "initial", n_rows)
        indices = np.flatnonzero(dense > 0)
        weights = dense[indices]
    if len(indices) == 0:
        return None
    heaviest = leading(weights, max(n_columns * (n_columns + 1), 64))
    return indices[heaviest], weights[heaviest] / weights[heaviest].sum()


def _usable_space(space: Space, region: Region, known: Floats) -> Space:
    upper = region.polytope.upper
    if upper is None or upper.all():
        return space
    usable = upper > 0 if region.lower is None else (upper > 0) | (region.lower > 0)
    return Space(MaskedRows(space.source, usable), space.names, known)


def _floor_rows(space: Space, lower: Floats) -> Floats:
    def weighted(rows: Floats, start: int) -> Floats:
        return space.span.whiten(rows) * np.sqrt(lower[start : start + len(rows), None])

    return scan.compressed_rows(space.source, weighted)
