"""A design problem, checked and put into whitened coordinates."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.typing import NDArray

from designlab.checks import Floats, Indices
from designlab.constraints.feasible import FeasibleSet
from designlab.constraints.polytope import Polytope
from designlab.constraints.relaxation import Relaxation, relaxation_of
from designlab.criteria.criterion import Criterion
from designlab.criteria.objective import Dual, Objective
from designlab.errors import NotEstimableError
from designlab.linalg import Information, squared_norms, triangular_factor
from designlab.models.candidate_set import CandidateSet
from designlab.nuisance import Nuisance
from designlab.precise import Split
from designlab.prior import Prior
from designlab.rows import scan
from designlab.rows.source import MaskedRows
from designlab.rows.space import Space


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
    candidates: CandidateSet
    space: Space
    objective: Objective
    relaxation: Relaxation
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
    nuisance: Nuisance = field(default_factory=Nuisance.none)

    @classmethod
    def of(
        cls,
        candidates: CandidateSet,
        criterion: Criterion,
        feasible: FeasibleSet | None = None,
        existing: Floats | None = None,
        prior: Prior | None = None,
        initial: tuple[Indices, Floats] | None = None,
        space: Space | None = None,
    ) -> Self:
        """`existing` holds feature rows. `space` saves a scan if the candidates' is at hand."""
        relaxation = (
            Relaxation.simplex(len(candidates)) if feasible is None else relaxation_of(feasible)
        )
        existing = np.empty((0, len(candidates.terms))) if existing is None else existing
        known, spanning = Split.of(existing), existing
        if prior is not None:
            known, spanning = Split.stack(known, prior.rows), np.vstack([existing, prior.spanning])
        space = space or Space(candidates.source, candidates.terms, spanning, initial)
        usable = _usable_space(space, relaxation, spanning)
        if usable.rank < space.rank:
            if criterion._covers_all_candidates:
                raise NotEstimableError(
                    f"the constraints rule out too many candidates: those left have rank "
                    f"{usable.rank}, and the model needs {space.rank}"
                )
            space = usable
        held = space.span.whiten(known) / np.sqrt(relaxation.unit)
        if relaxation.lower is not None:
            held = np.concatenate([held, _floor_rows(space, relaxation.lower)])
        if len(held) > space.rank:
            held = triangular_factor(held)
        constrained = len(held) > 0 or not relaxation.polytope.is_simplex
        objective = criterion._bind(candidates, space, constrained)
        objective.require_provable()
        parts = candidates, space, objective, relaxation, held, len(existing), usable, known
        return cls(*parts, criterion, prior, initial)

    @property
    def is_constrained(self) -> bool:
        return len(self.held) > 0 or not self.polytope.is_simplex

    @property
    def polytope(self) -> Polytope:
        return self.relaxation.polytope

    @property
    def usable(self) -> NDArray[np.bool_]:
        """For each candidate, whether it may have any weight."""
        upper = self.polytope.upper
        return np.broadcast_to(True if upper is None else upper > 0, self.space.n_rows)

    def per_run(self, n_runs: float) -> float:
        """From the score of a design of so many new runs to its score per run, earlier ones too."""
        return self.relaxation.unit / (n_runs + self.n_existing)

    def ceiling(self, bound: float, n_runs: float) -> float:
        """As a score, a bound on the value per run of so many new runs."""
        return self.objective.score_for(bound) / self.per_run(n_runs)

    def restrict(self, indices: Indices, rows: Floats | None = None) -> Subproblem:
        rows = self.space.take(indices) if rows is None else rows
        return Subproblem(self.objective, rows, self.held, self.polytope.restrict(indices))


def _usable_space(space: Space, relaxation: Relaxation, known: Floats) -> Space:
    upper = relaxation.polytope.upper
    if upper is None or upper.all():
        return space
    usable = upper > 0 if relaxation.lower is None else (upper > 0) | (relaxation.lower > 0)
    return Space(MaskedRows(space.source, usable), space.names, known)


def _floor_rows(space: Space, lower: Floats) -> Floats:
    def weighted(rows: Floats, start: int) -> Floats:
        return space.span.whiten(rows) * np.sqrt(lower[start : start + len(rows), None])

    return scan.compressed_rows(space.source, weighted)
