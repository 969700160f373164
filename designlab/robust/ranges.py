"""An ensemble's designs over ranges: solve on a list, add points around the design, and repeat.

A model that needs guesses is no polynomial, so the proof covers the listed points alone.
"""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from designlab import ties
from designlab.checks import Floats, Indices
from designlab.constraints.feasible import FeasibleSet
from designlab.constraints.specification import Constraints
from designlab.errors import DesignError
from designlab.models.candidate_set import CandidateSet
from designlab.models.region.scatter import neighbours
from designlab.models.region.settling import DIGITS, distinct, projected, settled, usable
from designlab.regions.brief import Brief
from designlab.regions.grading import grid_words
from designlab.regions.weights import merged
from designlab.regions.worth import Runs
from designlab.results import Design
from designlab.robust.columns import Solution
from designlab.robust.grading import ceiling_of, graded, worth
from designlab.robust.posing import Inquiry
from designlab.robust.problem import EnsembleProblem, LocalOptima
from designlab.robust.support import side_by_side
from designlab.robust.weights import Start

_STEPS = 0.4 ** np.arange(1, 14)
_MOST_CENTRES = 60
_MOST_ROUNDS = 12
_MOST_PASSES = 5
_HARDEST_GUESSES = 8


@dataclass(frozen=True)
class Solved:
    points: Floats
    problem: EnsembleProblem
    found: Solution

    @property
    def runs(self) -> Runs:
        amounts = self.found.weights * self.problem.relaxation.unit
        return Runs.of(self.points[self.found.indices], amounts)

    @property
    def score(self) -> float:
        """On a scale that does not depend on the list."""
        own = worth(self.problem, self.found.indices, self.found.weights)[1]
        return own + (0 if self.problem.mean.is_least else np.log(self.problem.relaxation.unit))


class Ranges:
    def __init__(self, inquiry: Inquiry, brief: Brief) -> None:
        self.inquiry, self.brief = inquiry, brief
        self.model, self.region = brief.model, brief.model.region
        probe = self.model.probe
        self._of_each_group = probe[np.unique(brief.groups(probe), return_index=True)[1]]

    def _listing(self, points: Floats) -> CandidateSet:
        """With the probe first, they are the caller's candidates and then some more."""
        size = len(probe := self.model.probe)
        if len(points) >= size and np.array_equal(points[:size], probe):
            return self.model.placed(points[size:])[0]._set
        return self.model.listing(points, self.model.exact_rows(points))

    def _with(self, points: Floats, *others: Floats) -> Floats:
        """These distinct points, and after them any others that differ."""
        return distinct(self.region, np.vstack([points, *others, self._of_each_group]))

    def _leading_with(self, runs: Runs, *others: Floats) -> tuple[Floats, Indices]:
        """The probe, then the merged runs in their order, then the others; and the runs' places."""
        probe = self.model.probe
        rest = self._with(probe, runs.points, *others)[len(self._with(probe, runs.points)) :]
        return np.vstack([probe, runs.points, rest]), len(probe) + np.arange(len(runs.points))

    def _positions(self, points: Floats, among: Floats) -> Indices:
        return np.array(
            [abs((among - each) / self.region.widths).sum(1).argmin() for each in points], np.intp
        )

    def _constraints(self, points: Floats) -> tuple[Constraints, FeasibleSet]:
        given = replace(self.brief.constraints(points), spacing=None)
        return given, FeasibleSet.of(given, len(points), self.brief.quotas_in_runs)

    def _start(self, runs: Runs | None, points: Floats) -> Start:
        if runs is None:
            return None
        return self._positions(runs.points, points), runs.amounts / runs.amounts.sum()

    def solved(
        self, points: Floats, start: Runs | None = None, optima: LocalOptima | None = None
    ) -> Solved:
        problem = self.inquiry.posed(self._listing(points), *self._constraints(points), optima)
        return Solved(points, problem, self.inquiry.solved(problem, self._start(start, points)))

    def _around(self, centres: Floats) -> Floats:
        """At ever smaller distances along each range, and at other levels."""
        region, centres = self.region, centres[:: 1 + len(centres) // _MOST_CENTRES]
        moved = [
            region.straddling(centres, step)[0].reshape(-1, len(region.axes)) for step in _STEPS
        ]
        others = neighbours(region, centres, np.random.default_rng(0))[0]
        return usable(region, np.vstack([projected(region, np.vstack(moved)), others]))

    def _joined(self, solved: Solved) -> Runs:
        rows = side_by_side(solved.problem.take(solved.found.indices))
        return merged(self.region, rows, solved.runs)

    def _refined(self, solved: Solved) -> Solved:
        inquiry, optima = self.inquiry, solved.problem.optima
        for _ in range(_MOST_ROUNDS):
            if inquiry.clock.expired:
                break
            centres = usable(self.region, self._joined(solved).points)
            points = self._with(solved.runs.points, centres, self._around(centres))
            before, solved = solved.score, self.solved(points, solved.runs, optima)
            if not solved.score > before + inquiry.tol / 10:
                break
        return solved

    def _tidied(self, solved: Solved) -> Runs:
        """With neighbours joined and settings rounded, as far as that costs next to nothing."""
        centres, least = self._joined(solved).points, solved.score - self.inquiry.tol / 4
        for points in centres, solved.runs.points:
            for digits in DIGITS, DIGITS + 1, DIGITS + 2, DIGITS + 4:
                rounded, inside = settled(self.region, points, digits)
                with suppress(DesignError):
                    trial = self.solved(self._with(rounded[inside]), None, solved.problem.optima)
                    if trial.score >= least:
                        return trial.runs
        return solved.runs

    def _near_local_optima(self, solved: Solved) -> Floats:
        """Efficiencies would be flattered if the hardest guesses' own designs were left coarse."""
        if (optima := solved.problem.optima) is None:
            return solved.points[:0]
        polars = solved.problem.aim.log_polar(solved.found.witness).clip(-1e9)
        hardest = ties.leading(polars, _HARDEST_GUESSES)
        indices, runs = optima.proofs.indices[hardest], optima.proofs.runs[hardest]
        heavy = np.unique(indices[runs > 0.02 * runs.max()])
        return self._around(solved.points[heavy])

    def weights(self) -> Solved:
        """On a list that begins with the probe."""
        solved = self.solved(self.model.probe)
        for passes in range(0 if self.model.is_whole else _MOST_PASSES):
            if self.inquiry.clock.expired:
                break
            close = self._refined(solved)
            runs = self._tidied(close).merged()
            local = self._near_local_optima(solved)[: None if passes < 2 else 0]
            points, indices = self._leading_with(runs, solved.points, close.points, local)
            solved = self.solved(points, runs)
            weights = runs.amounts / solved.problem.relaxation.unit
            tidy = replace(solved.found, indices=indices, weights=weights)
            ceiling = ceiling_of(solved.problem, tidy)[0]
            if worth(solved.problem, indices, weights)[1] >= ceiling - 0.95 * self.inquiry.tol:
                return replace(solved, found=tidy)
        return solved

    def covering(self, design: Design) -> Design:
        if self.model.is_whole:
            return replace(design, proof_covers="region")
        whole = self.model.given._domain.scope
        scope = str(design._scope).replace(whole, grid_words(self.model), 1)
        return replace(design, proof_covers="grid", _scope=scope)

    def certified(self, runs: Runs) -> Design:
        best = self.weights()
        points, indices = self._leading_with(runs, best.points)
        if self.model.is_whole:  # a second copy of a setting would double its cap
            points, indices = best.points, self._positions(runs.points, best.points)
        solved = self.solved(points, best.runs)
        weights = runs.amounts / solved.problem.relaxation.unit
        found = replace(solved.found, indices=indices, weights=weights)
        return self.covering(graded(self.inquiry, solved.problem, found))
