"""A criterion for new runs in given plots, beside any that are done, and what runs are worth."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from designlab.allocation import Allocation
from designlab.appraisal import Appraisal, appraise_rows
from designlab.checks import Floats
from designlab.constraints.specification import Constraints
from designlab.covariance import RandomEffects
from designlab.criteria.criterion import Criterion
from designlab.criteria.exchange import DETERMINANT, TRACE
from designlab.criteria.objective import Differentiable
from designlab.models.candidate_set import CandidateSet
from designlab.problem import Problem
from designlab.regions.brief import Brief
from designlab.request import posed
from designlab.split_plots.ground import Ground
from designlab.strata import Grouping


def problem_for(
    candidates: CandidateSet, criterion: Criterion, n_runs: int, done: Allocation | None
) -> Problem | None:
    """None for a criterion that is neither the determinant nor a sum of variances."""
    given = Constraints(n_runs=n_runs, existing=done and replace(done, grouping=None))
    if (model := candidates.searched) is None:
        problem = posed(candidates, criterion, given)
    else:
        problem = Brief.of(model, criterion, given).posed(model.probe, model.probe_rows)
    form = problem.objective.exchange()
    return problem if form is not None and form.loss in (DETERMINANT, TRACE) else None


class Task:
    """`whole` groups all the runs, of which the problem's existing ones come first."""

    def __init__(self, ground: Ground, problem: Problem, whole: Grouping) -> None:
        assert isinstance(problem.objective, Differentiable)
        self.ground, self.problem, self.objective = ground, problem, problem.objective
        new = whole.labels[problem.n_existing :]
        self.grouping = replace(whole, labels=new - new.min(axis=0))
        self.n_runs, self.ratios = len(new), whole.ratios
        self.effects = RandomEffects(self.grouping.labels, np.ones(self.n_runs))
        self._done = whole.labels[: problem.n_existing]
        self.covariance = self.effects.at(self.ratios)

    def held(self, ratios: Sequence[float]) -> Floats:
        """Whitened rows with the information of the runs that are done, for each new run."""
        rows: Floats = self.problem.space.span.whiten(self.problem.known) / np.sqrt(self.n_runs)
        if len(rows) == 0:
            return rows
        return RandomEffects(self._done, np.ones(len(rows))).at(ratios).decorrelated(rows)

    @cached_property
    def _held(self) -> Floats:
        return self.held(self.ratios)

    def net(self, rows: Floats, ratios: Sequence[float] | None = None) -> Floats:
        """Whitened rows whose outer products add up to the information, the held ones first."""
        held, covariance = self._held, self.covariance
        if ratios is not None:
            held, covariance = self.held(ratios), self.effects.at(ratios)
        whitened = self.problem.space.span.whiten(rows) / np.sqrt(self.n_runs)
        return np.vstack([held, covariance.decorrelated(whitened)])

    def worth(self, rows: Floats, ratios: Sequence[float] | None = None) -> Appraisal:
        """0 unless every term can be estimated."""
        whitened = self.problem.space.span.whiten(np.vstack([self.problem.known.head, rows]))
        if np.linalg.matrix_rank(whitened, rtol=1e-9) < whitened.shape[1]:
            return Appraisal(0.0, 0.0)
        return appraise_rows(self.problem, self.net(rows, ratios), None)
