"""An ensemble's whole runs over ranges: search some settings, then those around the best runs."""

from dataclasses import replace

import numpy as np

from designlab.checks import Floats
from designlab.exact.wishes import Wishes
from designlab.models.region.settling import DIGITS, settled, usable
from designlab.regions.worth import Runs
from designlab.results import ExactDesign
from designlab.robust.columns import stretch_leaders
from designlab.robust.problem import LocalOptima
from designlab.robust.ranges import Ranges
from designlab.robust.sliding import slid
from designlab.robust.spacing import spaced_factor
from designlab.robust.whole_runs import Attempt

_SEARCHED = 2000
_MOST_ROUNDS = 12
_WORTH_A_ROUND = 1e-6


class RangeSearch(Ranges):
    def _attempt(
        self, points: Floats, wishes: Wishes, start: Runs, optima: LocalOptima | None
    ) -> Attempt:
        given, in_runs = self.brief.constraints(points), self.brief.quotas_in_runs
        parts = self._listing(points), given, in_runs, wishes.deadline, optima
        return Attempt.of(self.inquiry, *parts, self._start(start, points))

    def _settings(self, *parts: Floats) -> Floats:
        """As they can be dialled, and with those that lie just one spacing away."""
        points, inside = settled(self.region, np.vstack(parts), DIGITS)
        if (spacing := self.brief.given.spacing) is None:
            return points[inside]
        name, gap = spaced_factor(spacing, self.model.given._set)
        axis, own = self.region.axis_of(name), points[: len(parts[0])]
        step = gap * np.eye(len(self.region.axes))[axis]
        shifts = step * np.arange(int(self.brief.given.n_runs or 1))[:, None, None]
        # Runs that only just fit lie in a chain from one end.
        ends = [np.where(step > 0, end, own[:1]) for end in (self.region.low, self.region.high)]
        chains = [own + shifts[:5], own - shifts[:5], ends[0] + shifts, ends[1] - shifts]
        chained = np.vstack([each.reshape(-1, own.shape[1]) for each in chains])
        return np.vstack([points[inside], usable(self.region, chained)])

    def _balanced(self, attempt: Attempt, runs: Runs, wishes: Wishes) -> Runs:
        """A least efficiency has a kink at its peak, so rounding costs more than elsewhere."""
        moved = slid(attempt.search.few_guesses(), self.region, runs, attempt.search.deadline)
        moved, inside = settled(self.region, moved, DIGITS + 1)
        points = self._with(runs.points, moved[inside])
        attempt = self._attempt(points, wishes, runs, attempt.search.problem.optima)
        attempt.adopt(np.arange(len(runs.points)), runs.amounts)
        counts = np.bincount(self._positions(moved, points), runs.amounts).astype(np.int64)
        attempt.search.offer(np.arange(len(counts)), counts)
        return Runs.of(
            points[attempt.search.best.indices], attempt.search.best.counts.astype(float)
        )

    def _polished(self, first: Attempt, runs: Runs, wishes: Wishes) -> Runs:
        if (optima := first.search.problem.optima) is not None:
            runs = self._balanced(first, runs, wishes)
        for _ in range(_MOST_ROUNDS):
            points = self._with(runs.points, self._settings(runs.points, self._around(runs.points)))
            attempt = self._attempt(points, wishes, runs, optima)
            before = attempt.adopt(np.arange(len(runs.points)), runs.amounts)
            found = attempt.polish()
            runs = Runs.of(points[found.indices], found.counts.astype(float))
            if found.score < before + _WORTH_A_ROUND:
                break
        return runs

    def whole_runs(self, wishes: Wishes) -> ExactDesign:
        relaxed, probe = self.weights(), self.model.probe
        optima, centres = relaxed.problem.optima, relaxed.runs.points
        scores = relaxed.problem.scores(relaxed.found.witness)[: len(probe)]
        sample = [stretch_leaders(scores[None], _SEARCHED)[0], probe.argmin(0), probe.argmax(0)]
        points = self._with(
            self._settings(centres, self._around(centres), probe[np.concatenate(sample)])
        )
        first = self._attempt(points, wishes, relaxed.runs, optima)
        found = first.improve(wishes)
        runs = Runs.of(points[found.indices], found.counts.astype(float))
        try:
            if first.stopped != "interrupted":
                runs = self._polished(first, runs, wishes)
        except KeyboardInterrupt:
            first.stopped = "interrupted"
        points, indices = self._leading_with(
            runs := runs.merged(),
            relaxed.points,
            self._settings(runs.points, self._around(runs.points)),
        )
        final = self._attempt(points, wishes, relaxed.runs, None)
        final.adopt(indices, runs.amounts)
        final.tighten(may_improve=False)
        final.stopped, final.search.restarts = first.stopped, first.search.restarts
        design = final.result(wishes.tol, "region")
        return replace(design, relaxation=self.covering(design.relaxation))
