"""Lines and planes through one setting, and the parts of them where a run is allowed."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import scipy  # its submodules load on first use
from numpy.typing import NDArray

from designlab import ties
from designlab.analysis.fitting import Fit
from designlab.checks import Floats
from designlab.errors import DesignError
from designlab.models.blends import SLACK, blend_columns
from designlab.models.candidate_set import CandidateSet
from designlab.models.domain import Grid, Table
from designlab.names import find_name, matching_names
from designlab.tables.columns import Column, checked_frame
from designlab.wording import listing, number_text

Setting: TypeAlias = "Mapping[str, Any] | pd.Series[Any] | pd.DataFrame | None"
Limits: TypeAlias = Sequence[float | tuple[Fit, float]]
Line: TypeAlias = tuple[Floats, float, str]
"""Heights, the one at which a line is drawn, and its label."""


def components_of(candidates: CandidateSet) -> list[str]:
    """Those of a mixture, which in a table are known by their constant total."""
    domain = candidates.domain
    if not isinstance(domain, Table):
        return list(domain.components)
    numbers = candidates.model.checked(domain.sample).select_dtypes(float)
    return list(numbers.columns[blend_columns(numbers.to_numpy())])


class Slices:
    """Whatever `at` leaves open is in the middle of the region, or as near it as is allowed."""

    def __init__(self, candidates: CandidateSet, at: Setting) -> None:
        self._domain = domain = candidates.domain
        if isinstance(domain, Grid) and domain.is_filtered and domain.conditions is None:
            raise DesignError("to be drawn between listed levels, conditions must be given as text")
        self.components = components_of(candidates)
        self.columns = {factor.name: factor for factor in candidates.factors}
        tested = domain.conditions.names if domain.conditions and domain.source_rows is None else ()
        self.columns |= {
            n: domain.column(n) for n in (*tested, *self.components) if n not in self.columns
        }
        self._sample = checked_frame(domain.sample, self.columns.values())
        self._total = self._sample[self.components].sum(axis=1).mean()
        self.base = self._middle()
        if isinstance(at, pd.DataFrame):
            at = at.iloc[0]
        given = {} if at is None else {str(name): value for name, value in at.items()}
        if isinstance(at, pd.Series):  # such as a row of `best`, with its predictions
            given = {name: given[name] for name in given if matching_names(name, self.columns)}
        self.base = self.through({find_name(n, self.columns, "factor"): [given[n]] for n in given})

    def _middle(self) -> pd.DataFrame:
        numbers = {name: c for name, c in self.columns.items() if c.levels is None}
        middle = {
            name: self._sample[name].mean() if name in self.components else (c.low + c.high) / 2
            for name, c in numbers.items()
        }
        distances = sum(
            (
                ((self._sample[n] - middle[n]) / (c.high - c.low or 1)) ** 2
                for n, c in numbers.items()
            ),
            np.zeros(len(self._sample)),
        )
        nearest = self._sample.iloc[[ties.first_largest(-np.asarray(distances), scale=1)]]
        return central if self.allowed(central := nearest.assign(**middle), ())[0] else nearest

    def column(self, name: str) -> Column:
        return self.columns[find_name(name, self.columns, "factor")]

    def through(self, values: Mapping[str, Any]) -> pd.DataFrame:
        """With these factors changed. A blend's other components make up its total."""
        size = max(map(len, values.values()), default=1)
        frame = self.base.iloc[np.zeros(size, int)].reset_index(drop=True).assign(**values)
        frame = checked_frame(frame, self.columns.values())
        free = [name for name in self.components if name not in values]
        if 0 < len(free) < len(self.components):
            left = self._total - frame[[n for n in self.components if n in values]].sum(axis=1)
            frame[free] = self._shared(free, left.to_numpy()[:, None])
        return frame

    def _shared(self, names: list[str], totals: Floats) -> Floats:
        """What they have above their lower bounds keeps its ratios (Piepel), as far as it may."""
        low, high = np.array([(self.columns[n].low, self.columns[n].high) for n in names]).T
        shares = (self.base[names].to_numpy()[0] - low).clip(1e-300)
        blends = np.minimum(low + (totals - low.sum()) * shares / shares.sum(), high)
        rooms = high - blends + 1e-300
        return np.asarray(
            blends + (totals - blends.sum(1)[:, None]) * (rooms / rooms.sum(1)[:, None])
        )

    def allowed(self, frame: pd.DataFrame, varied: Sequence[str]) -> NDArray[np.bool_]:
        inside, conditions = np.ones(len(frame), bool), self._domain.conditions
        for name in self.components:
            inside &= frame[name].between(
                self.columns[name].low - 1e-9, self.columns[name].high + 1e-9
            )
        if self.components:
            inside &= abs(frame[self.components].sum(axis=1) / self._total - 1) < SLACK
        if conditions is not None and set(conditions.names) <= set(frame):
            inside &= conditions.contains(frame)
        if isinstance(self._domain, Table) and len(varied) == 2:
            with suppress(scipy.spatial.QhullError):  # a table on a line has no inside
                own, points = (each[list(varied)].to_numpy() for each in (self._sample, frame))
                low, widths = own.min(axis=0), np.ptp(own, axis=0)
                faces = scipy.spatial.ConvexHull((own - low) / widths).equations
                inside &= ((points - low) / widths @ faces[:, :2].T + faces[:, 2] < 1e-9).all(
                    axis=1
                )
        return np.asarray(inside)

    def predicted(self, fit: Fit, frame: pd.DataFrame, varied: Sequence[str]) -> dict[str, Floats]:
        """The fit's figures, with NaN where a run is not allowed."""
        inside = self.allowed(frame, varied)
        figures = {name: np.full(len(frame), np.nan) for name in ("predicted", "low", "high")}
        found = fit._figures(frame[inside]) if inside.any() else {}
        for name in figures if found else ():
            figures[name][inside] = np.where(np.isfinite(found[name]), found[name], np.nan)
        return figures

    def lines(
        self, fit: Fit, limits: Limits, frame: pd.DataFrame, varied: Sequence[str]
    ) -> list[Line]:
        pairs = [each if isinstance(each, tuple) else (fit, each) for each in limits]
        return [
            (self.predicted(own, frame, varied)["predicted"], value, f"{own._seen.name} {value:g}")
            for own, value in pairs
        ]

    def held(self, varied: Sequence[str], fit: Fit) -> str:
        """In words, where the factors are that are not varied and matter."""
        skipped = {*varied, *fit._idle_factors}
        skipped -= set(self._domain.conditions.names if self._domain.conditions else ()) - {*varied}
        row = self.base.astype(object).iloc[0]
        parts = [
            f"{name} {number_text(row[name], 5)}" for name in self.columns if name not in skipped
        ]
        return f", at {listing(parts, 6)}" * bool(parts)


def is_chosen(at: Setting, names: Sequence[str]) -> bool:
    """Whether it sets these factors too, so that a picture of them can mark it."""
    return at is not None and not (isinstance(at, dict) and set(names) - set(at))


def slices_of(fit: Fit, at: Setting) -> Slices:
    if not isinstance(fit, Fit) or fit._model.responses:
        raise DesignError("this picture needs the fit of one response, from fit_model")
    if not fit._model.factors:
        raise DesignError("the model has no factor to draw")
    return Slices(fit._seen.candidates, at)


def by_weight(*fits: Fit) -> list[Column]:
    """The factors that are left in the models, those that matter most to any of them first."""
    columns = {
        c.name: c for fit in fits for c in fit._model.factors if c.name not in fit._idle_factors
    }
    weights = np.zeros(len(columns))
    for sizes in (fit._influence.sizes for fit in fits):
        weights += np.array([sizes.get(name, 0) for name in columns]) / (
            max(sizes.values(), default=0) or 1
        )
    return [[*columns.values()][at] for at in ties.descending(weights, 1e-6)]
