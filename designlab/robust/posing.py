"""From a criterion and constraints to a problem on any list of candidates, and to its weights."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from designlab.clock import Clock, show
from designlab.constraints.feasible import FeasibleSet
from designlab.constraints.specification import Constraints
from designlab.constraints.whole_runs import WholeRunSet
from designlab.criteria.criterion import Asked, Criterion
from designlab.errors import NotEstimableError
from designlab.models.candidate_set import CandidateSet
from designlab.models.ensemble import Ensemble
from designlab.robust.columns import Solution
from designlab.robust.optima import local_optima
from designlab.robust.problem import EnsembleProblem, LocalOptima
from designlab.robust.support import sparse
from designlab.robust.weights import Start, proposed


@dataclass(frozen=True)
class Inquiry:
    """What stays the same while the list of candidates changes."""

    ensemble: Ensemble
    criterion: Criterion
    asked: Asked
    tol: float
    clock: Clock

    @classmethod
    def of(cls, ensemble: Ensemble, criterion: Criterion, tol: float, clock: Clock) -> Self:
        if criterion._is_for_worst_guess:
            ensemble = ensemble.restated(is_for_worst=True)
        ensemble.require_solvable()
        return cls(ensemble, criterion, criterion._under(ensemble), tol, clock)

    def plain(
        self, candidates: CandidateSet, given: Constraints, feasible: FeasibleSet
    ) -> EnsembleProblem:
        """With each guess's φ on its own scale."""
        show("checking the candidates under every guess")
        return EnsembleProblem.of(self.ensemble.on(candidates), self.asked, given, feasible)

    def posed(
        self,
        candidates: CandidateSet,
        given: Constraints,
        feasible: FeasibleSet,
        optima: LocalOptima | None = None,
        whole: WholeRunSet | None = None,
    ) -> EnsembleProblem:
        """`optima` may stand in for the local optima on these candidates, for a search.

        With the `whole` runs among the feasible ones, the problem is their relaxation. The local
        optima are still those of the limits as they were given, and not as they are rounded.
        """
        problem = self.plain(candidates, given, whole or feasible)
        # Free runs have no relaxation of their own, but only that of whole runs.
        if is_limited := feasible.n_runs is not None or feasible.costs.all():
            problem = replace(problem, feasible=feasible)
        if not self.criterion._is_for_worst_guess:
            return problem
        if optima is None:
            is_rounded = whole is not None and (
                feasible.is_coupled or feasible.is_capped or feasible.floors is not None
            )
            own = self.plain(candidates, given, feasible) if is_rounded and is_limited else problem
            optima = local_optima(own, self.tol / 5, self.clock)
        if not np.isfinite(optima.low).all():
            raise NotEstimableError(
                f"under {problem.ensemble.name(int(optima.low.argmin()))}, no design was found "
                f"that meets the constraints and can estimate what {self.asked.description} "
                "asks for"
            )
        return replace(
            problem,
            aim=problem.aim.relative_to(optima.low - np.log(problem.relaxation.unit)),
            mean=replace(problem.mean, power=-np.inf),
            optima=optima,
        )

    def solved(self, problem: EnsembleProblem, start: Start = None) -> Solution:
        return sparse(problem, proposed(problem, start, self.tol / 4, self.clock), self.tol / 4)
