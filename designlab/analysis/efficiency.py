"""Grade any runs, on the candidates or off them, against the best design on the candidates."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from designlab.allocation import Allocation
from designlab.analysis.precision import BlockedPrecision
from designlab.appraisal import appraise_rows, plain_evidence
from designlab.certificate import warn_of_doubts
from designlab.clock import Clock
from designlab.constraints.specification import Constraints
from designlab.criteria.criterion import Criterion
from designlab.criteria.registry import LETTERS, USUAL, USUAL_IN_PLOTS, resolve_criterion
from designlab.errors import DesignError, NotEstimableError
from designlab.models.candidate_set import CandidateSet
from designlab.precise import Split
from designlab.regions.brief import Brief
from designlab.regions.grading import highest_bound
from designlab.regions.summits import highest
from designlab.regions.units import uses
from designlab.regions.weights import relaxed
from designlab.request import posed
from designlab.split_plots.yardstick import best_in_plots
from designlab.verbs.weights import optimal_design
from designlab.wording import listing

_TOL = 1e-6

Criteria: TypeAlias = str | Criterion | Sequence[str | Criterion] | None


@dataclass(frozen=True)
class Grade:
    value: float
    best_possible: float
    efficiency: float
    conventional: float


class BestPossible:
    """A criterion, and a proven bound on its value for every design on the candidates."""

    def __init__(
        self, candidates: CandidateSet, criterion: str | Criterion, runs: Allocation
    ) -> None:
        """The best design adds to those `runs` that are done already, and has the others' plots."""
        self.criterion, constraints = resolve_criterion(criterion), None
        if runs.n_existing:
            constraints = Constraints(
                n_runs=runs.total - runs.n_existing, existing=runs.rows[: runs.n_existing]
            )
        self._candidates = candidates
        self._brief: Brief | None = None
        if runs.grouping is not None and (
            found_in_plots := best_in_plots(candidates, self.criterion, runs)
        ):
            self._problem, self._bound, self.scope = found_in_plots
            self.description = self._problem.objective.description
            return
        if (region := candidates.searched) is None:
            best = optimal_design(candidates, criterion, constraints=constraints)
            self._problem = posed(candidates, criterion, constraints)
        else:
            given = constraints or Constraints()
            if region.region.has_units and runs.is_sized:
                size, count = runs.total - runs.n_existing, runs.n_existing
                most = max(
                    uses(region, runs).max(), math.ceil(runs.total / region.region.axes[0].count)
                )
                given = replace(given, n_runs=size, max_repeats=most)
                if count and runs.settings is not None:
                    done = Allocation(
                        np.ones(count), rows=runs.rows[:count], settings=runs.settings[:count]
                    )
                    given = replace(given, existing=done)
            self._brief = Brief.of(region, self.criterion, given)
            found = relaxed(self._brief, _TOL, Clock(), is_bound=True)
            best, self._problem = found.proof, found.worth.problem
        self.description, self._bound = best.criterion, best.certificate.bound
        self.scope = best._scope or candidates.scope
        self.scope += ", even with independent runs" * (runs.grouping is not None)

    def grade(self, precision: BlockedPrecision) -> Grade:
        """The ratio to the bound is proven, and passes 1 only for runs beyond the candidates."""
        objective, span = self._problem.objective, self._problem.space.span
        if len(outside := np.argwhere(span.outside(precision.rows))):
            row, column = outside[0]
            raise NotEstimableError(
                f"run {row} (counting from 0) cannot be compared with the candidates, on all of "
                f"which {span.relation(column, self._problem.candidates.terms)}; "
                "add it to the candidates"
            )
        shares = precision.counts / precision.counts.sum()
        rows, weigh = plain_evidence(Split.of(precision.rows), shares)
        if precision.nuisance.size or precision.shared is not None:
            whitened, nuisance = (
                weigh(precision.independent(each))
                for each in (span.whiten(rows), precision.nuisance)
            )
            residuals = whitened - nuisance @ np.linalg.lstsq(nuisance, whitened)[0]
            worth = appraise_rows(
                self._problem, whitened, None, residuals if nuisance.size else None
            )
        else:
            worth = appraise_rows(self._problem, weigh(span.whiten(rows)), lambda: (rows, weigh))
        warn_of_doubts(self._problem, worth.doubt)
        value, assured = objective.value(worth.score), worth.score
        if (
            self._brief is not None
            and objective.is_worst_candidate
            and worth.root is not None
            and assured
        ):
            model, witness = self._brief.model, (span.whitener @ worth.root).T
            value = max(value, highest(model, witness, model.rows)[0])
            assured = objective.score_for(highest_bound(self._brief, witness, value, _TOL))
        efficiency = assured / objective.score_for(self._bound) * max(1 - worth.error, 0.0)
        if efficiency < 1 + 1e-9:
            efficiency = min(efficiency, 1.0)
        conventional = objective.conventional(
            self._candidates,
            value,
            lambda rows: precision.variances(rows) * precision.counts.sum(),
        )
        return Grade(
            value, self._bound, efficiency, math.nan if conventional is None else conventional
        )


def best_possible(
    candidates: CandidateSet, criteria: Criteria, runs: Allocation
) -> list[BestPossible]:
    if criteria is None:
        found = []
        for usual in (USUAL if runs.grouping is None else USUAL_IN_PLOTS).values():
            try:
                found.append(BestPossible(candidates, usual, runs))
            except NotEstimableError:
                if usual._covers_all_candidates:  # any other needs candidates of full rank
                    raise
        return found
    chosen: list[Any] = list(criteria) if isinstance(criteria, list | tuple) else [criteria]
    if not chosen:
        raise DesignError(f"criteria must name at least one, such as {listing(LETTERS)}")
    return [BestPossible(candidates, criterion, runs) for criterion in chosen]
