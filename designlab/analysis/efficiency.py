"""Grade any runs, on the candidates or off them, against the best design on the candidates."""

import math
from dataclasses import dataclass

import numpy as np

from designlab.analysis.model import Model
from designlab.analysis.precision import Precision
from designlab.analysis.runs import Runs
from designlab.appraisal import appraise_rows, plain_evidence
from designlab.certificate import warn_of_doubts
from designlab.constraints.specification import Constraints
from designlab.criteria import Criterion
from designlab.errors import NotEstimableError
from designlab.optimize import optimal_design
from designlab.precise import Split
from designlab.problem import Problem


@dataclass(frozen=True)
class Grade:
    value: float
    best_possible: float
    efficiency: float
    conventional: float


def depends_on_coding(criterion: str) -> bool:
    return criterion.split()[0] not in ("D", "G", "I")


class Yardstick:
    """A criterion, and a proven bound on its value for every design on the candidates."""

    def __init__(
        self, model: Model, criterion: str | Criterion, runs: Runs, name: str = ""
    ) -> None:
        """`runs` matter only if some are done already: the best design then adds to those."""
        constraints = None
        if runs.n_existing:
            constraints = Constraints(
                n_runs=runs.total - runs.n_existing, existing=runs.rows[: runs.n_existing]
            )
        best = optimal_design(model.given, criterion, constraints=constraints)
        self._model = model
        self._bound = best.certificate.bound
        self._problem = Problem.of(model.given, criterion, constraints)
        self.description = name or best.criterion
        self.is_as_coded = not name and depends_on_coding(self.description)

    def grade(self, precision: Precision) -> Grade:
        """The ratio to the bound is proven, and passes 1 only for runs beyond the candidates."""
        objective, span = self._problem.objective, self._problem.space.span
        if len(outside := np.argwhere(span.outside(precision.rows))):
            row, column = outside[0]
            raise NotEstimableError(
                f"run {row} (counting from 0) cannot be compared with the candidates, on all of "
                f"which {span.relation(column, self._model.terms)}; add it to the candidates"
            )
        shares = precision.counts / precision.counts.sum()
        rows, weigh = plain_evidence(Split.of(precision.rows), shares)
        if precision.nuisance.size:
            worth = appraise_rows(
                self._problem, weigh(span.whiten(rows)), None, weigh(precision.nuisance)
            )
        else:
            worth = appraise_rows(self._problem, weigh(span.whiten(rows)), lambda: (rows, weigh))
        warn_of_doubts(self._problem, worth.doubt)
        value = objective.value(worth.score)
        efficiency = worth.score / objective.score_for(self._bound) * max(1 - worth.error, 0.0)
        if efficiency < 1 + 1e-9:
            efficiency = min(efficiency, 1.0)
        return Grade(value, self._bound, efficiency, self._conventional(value, precision))

    def _conventional(self, value: float, precision: Precision) -> float:
        """Against an orthogonal design of ±1s, which for most models does not exist."""
        model, rank = self._model, self._problem.space.rank
        if self.description == "G":
            return rank / value
        if self.description not in ("D", "A") or not model.has_unit_scale:
            return math.nan
        if self.description == "D":
            return model.levels.conventional_d(value)
        variances = precision.variances(model.levels.orthonormal_terms)
        return rank / float(variances.sum() * precision.counts.sum())
