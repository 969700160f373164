"""The settings that serve several responses best: the geometric mean of their desirabilities."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from designlab import ties
from designlab.analysis.fitting import Fit
from designlab.analysis.goals import GoalLike, Preference
from designlab.analysis.surface import Surface
from designlab.checks import Floats, finite_vector, positive_integer
from designlab.errors import DesignError, NotEstimableError, warn
from designlab.regions.compromise import Demands, compromises
from designlab.sheets.columns import side_by_side
from designlab.wording import listing, number_text

# Below this, the logarithm of a desirability goes on along its tangent.
_SMALL = 1e-3
_ROUNDING = 1e-12


def _reach(fit: Fit) -> tuple[float, float]:
    """The lowest and the highest prediction, or else response, where a scale runs off its end."""
    ends = np.array([fit.best(goal)["predicted"].iloc[0] for goal in ("min", "max")])
    measured = fit._seen.measured
    low, high = np.where(np.isfinite(ends), ends, [measured.min(), measured.max()]).tolist()
    return min(low, high), max(low, high)


class Compromise:
    """Goals for fits on the same candidates."""

    def __init__(
        self,
        goals: Sequence[tuple[Fit, GoalLike | Preference]],
        importance: Sequence[float] | None = None,
    ) -> None:
        are_pairs = isinstance(goals, list | tuple) and all(
            isinstance(pair, list | tuple) and len(pair) == 2 and isinstance(pair[0], Fit)
            for pair in goals
        )
        if not (are_pairs and goals):
            raise DesignError(
                'give a list of fits with goals, as in [(fit, "max"), (other, "min")]'
            )
        self.fits = [fit for fit, _ in goals]
        if any(fit._model.responses for fit in self.fits):
            raise DesignError("a mean function with several responses has no best settings")
        self.goals = [
            goal if isinstance(goal, Preference) else Preference.of(goal) for _, goal in goals
        ]
        given = np.ones(len(goals)) if importance is None else importance
        self.importance = finite_vector(given, "importance", len(goals))
        if self.importance.min() <= 0:
            raise DesignError("every importance must be above 0")
        shares = self.importance * [goal.aim is not None for goal in self.goals]
        self._shares, self._surface = shares / (shares.sum() or 1), Surface(self.fits)
        # For each limit: its response, its value, and the signed size of a large margin.
        self._limits = [
            (at, end, sign * (np.ptp(fit._seen.measured) or 1.0))
            for at, (fit, goal) in enumerate(zip(self.fits, self.goals, strict=True))
            for end, sign in zip(goal.limits, (1, -1), strict=True)
            if end is not None
        ]

    @cached_property
    def reaches(self) -> list[tuple[float, float]]:
        pairs = zip(self.fits, self.goals, strict=True)
        return [(0, 0) if goal.aim is None else _reach(fit) for fit, goal in pairs]

    @cached_property
    def ramps(self) -> list[list[tuple[float, float]]]:
        return [goal.ramps(*reach) for goal, reach in zip(self.goals, self.reaches, strict=True)]

    def _means(self, predictors: Floats) -> Floats:
        means = [fit._mean(own)[0] for fit, own in zip(self.fits, predictors.T, strict=True)]
        return np.column_stack(means).clip(-1e150, 1e150)

    def _margins(self, means: Floats) -> Floats:
        margins = [(means[:, at] - end) / size for at, end, size in self._limits]
        return np.reshape(margins, (-1, len(means))).T

    def _are_acceptable(self, means: Floats) -> Any:
        return (self._margins(means) >= -_ROUNDING).all(axis=1)

    def _rises(self, means: Floats) -> list[Floats]:
        """For each response, columns of which the least is its desirability, if not negative."""
        return [
            np.column_stack([1 + 0 * own, *((own - zero) / (one - zero) for zero, one in ramps)])
            for own, ramps in zip(means.T, self.ramps, strict=True)
        ]

    def _overall(self, means: Floats) -> Floats:
        each = np.column_stack([rises.min(axis=1) for rises in self._rises(means)])
        return np.asarray((each.clip(0) ** self._shares).prod(axis=1))

    def _worth(self, predictors: Floats) -> Floats:
        """The desirability; or the least margin, if a limit is missed or there are only limits."""
        means = self._means(predictors)
        margins = self._margins(means).min(axis=1, initial=np.inf)
        worth = np.where(
            (margins < -_ROUNDING) | ~self._shares.any(), margins, self._overall(means)
        )
        return np.where(np.isnan(means).any(axis=1), np.nan, worth)

    def _demands(self, points: Floats) -> Demands:
        means = self._means(self._surface.at(points))
        logs = [
            share * (np.log(rises.clip(_SMALL)) + (rises / _SMALL - 1).clip(max=0))
            for rises, share in zip(self._rises(means), self._shares, strict=True)
            if share
        ]
        return Demands(logs, self._margins(means))

    @property
    def only_aim(self) -> str | float | None:
        """If there is one response and no limit, so that nothing is to be weighed."""
        return self.goals[0].aim if len(self.goals) == 1 and self.goals[0].is_plain else None

    def best(self, count: int) -> pd.DataFrame | None:
        """The same as `settings`, or None if none can be predicted."""
        try:
            return self.settings(count)
        except NotEstimableError:
            return None

    def _search(self, count: int) -> pd.DataFrame:
        surface = self._surface
        with np.errstate(all="ignore"):
            if self.only_aim is not None:
                return self.fits[0]._best_settings(self.only_aim, count)
            if surface.over is None:
                return surface.best(lambda predictors: -self._worth(predictors), count, 1e4)
            points = compromises(
                surface.over, lambda at: self._worth(surface.at(at)), self._demands, count
            )
            return surface.settings(points)

    def _single_misses(self) -> Iterator[pd.DataFrame]:
        """For each response, its nearest to its limits while the others meet theirs."""
        limited = {at: Preference(None, *self.goals[at].limits) for at, _, _ in self._limits}
        for at, own in limited.items() if len(limited) > 1 else ():
            aim = (
                "min"
                if own.low is None
                else "max"
                if own.high is None
                else (own.low + own.high) / 2
            )
            goals = limited | {at: Preference(aim)}
            relaxed = Compromise([(self.fits[each], goal) for each, goal in goals.items()])
            if not relaxed.missed(found := relaxed._search(1)):
                yield found

    def settings(self, count: int) -> pd.DataFrame:
        if (found := self._search(count)).empty:
            raise NotEstimableError("there is no setting at which every response can be predicted")
        if missed := self.missed(found):
            found = pd.concat([*self._single_misses()] or [found])
            margins = self._margins(self._predicted(found)).min(axis=1)
            found = found.iloc[[ties.first_largest(margins, scale=1)]]
            missed = self.missed(found)
        if missed:
            warn(
                "no allowed setting was found that meets every limit; the nearest miss has "
                f"{listing(missed)}. Widen a limit, or the region"
            )
        return found if missed else found[self._are_acceptable(self._predicted(found))]

    def missed(self, settings: pd.DataFrame) -> list[str]:
        """In words, the limits that the first of these settings is predicted to break."""
        means = self._predicted(settings.head(1))
        return [
            f"{self.fits[at]._seen.name} at {number_text(float(means[0, at]), 5)} "
            f"({'below' if size > 0 else 'above'} {end:.10g})"
            for (at, end, size), margin in zip(self._limits, self._margins(means)[0], strict=True)
            if margin < -_ROUNDING
        ]

    def _predicted(self, settings: pd.DataFrame) -> Floats:
        return self._means(np.column_stack([fit._predictor(settings)[0] for fit in self.fits]))

    def table(self, settings: pd.DataFrame) -> pd.DataFrame:
        means = self._predicted(settings)
        return side_by_side(
            settings,
            [(fit._seen.name, fit._figures(settings)) for fit in self.fits],
            desirability=self._overall(means) * self._are_acceptable(means),
        )


def best_settings(
    goals: Sequence[tuple[Fit, GoalLike]],
    *,
    count: int = 1,
    importance: Sequence[float] | None = None,
) -> pd.DataFrame:
    """The allowed settings with the highest overall desirability (Derringer and Suich), best first.

    goals: pairs of a fit and its goal. That is "max", "min", a number to aim at, limits as
        (low, high), or both as (aim, low, high). An end may be None. As text: "60:70", "max,60:90".
    importance: for each, its weight in the geometric mean.

    Desirability is linear, from 0 at a limit to 1 at the aim. With "max", `low` is the limit and
    `high` is good enough; with "min" it is the other way round. An end that is left open is the
    lowest or highest prediction in the region. Limits alone are only to be met; if there is
    nothing else, by the widest margin. If they cannot be, a warning comes with the nearest miss.

    The settings come with each response's figures from `predict`, under names such as
    yield_predicted and yield_new_low, and the `desirability`. Over a region they are the best
    local optima that a search finds, so there may be fewer than `count`.
    """
    compromise = Compromise(goals, importance)
    return compromise.table(compromise.settings(positive_integer(count, "count")))
