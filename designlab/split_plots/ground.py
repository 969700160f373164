"""Where runs in plots may be: on a list or over a region, as points with coordinates."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from designlab.checks import Floats, Indices
from designlab.errors import DesignError, naming
from designlab.models.candidate_set import CandidateSet
from designlab.models.candidates import Candidates
from designlab.names import find_name
from designlab.tables.columns import describe

MAX_LISTED_ENTRIES = 2 * 10**7


def keys_of(points: Floats, axes: Sequence[int]) -> Indices:
    """Equal for the points that agree on these axes, and counted in their order."""
    if len(axes) == 0:
        return np.zeros(len(points), np.intp)
    return np.unique(points[:, axes], axis=0, return_inverse=True)[1].ravel()


def obstacle_to_plots(candidates: CandidateSet) -> str | None:
    if candidates.is_weighted or not candidates.is_linear:
        return "need a linear model, with no family, mean function or variance"
    if candidates.over_region is not None:
        return (
            "do not go with a table of units" if candidates.over_region.region.has_units else None
        )
    is_grid = candidates.public is not None and candidates.domain.is_full_grid
    if not is_grid and len(candidates) * len(candidates.terms) > MAX_LISTED_ENTRIES:
        return f"are limited to {MAX_LISTED_ENTRIES:,} candidates × terms, except on a full grid"
    return None


class Ground:
    """A point of a list is its position, followed by its settings as numbers."""

    def __init__(self, candidates: CandidateSet, factors: Sequence[Sequence[str]]) -> None:
        self.candidates, self.model = candidates, candidates.over_region
        public = (
            candidates.described("a stratum with factors") if any(factors) else candidates.public
        )
        with naming("the factors that are hard to change"):
            self.factors = [
                [find_name(n, candidates.domain.names) for n in each] for each in factors
            ]
        hard = [name for each in self.factors for name in each]
        if len(set(hard)) < len(hard):
            twice = next(name for name in hard if hard.count(name) > 1)
            raise DesignError(
                f"{twice!r} is named twice; name it only for the outermost stratum that holds it"
            )
        if public is not None and candidates.domain.is_full_grid:
            self.model = public._over_region
        if self.model is None:
            names = list(dict.fromkeys([*hard, *(each.name for each in candidates.factors)]))
            self.points, axes = self._listed(names), {name: 1 + at for at, name in enumerate(names)}
        else:
            self.points, axes = self.model.probe, {n: self.model.region.axis_of(n) for n in hard}
        self.held = [
            [axes[name] for each in self.factors[: depth + 1] for name in each]
            for depth in range(len(factors))
        ]
        """For each stratum, the axes that its plots hold, those of the outer one included."""
        self.is_whole = self.model is None or self.model.is_whole

    def _listed(self, names: list[str]) -> Floats:
        columns: list[Floats] = [np.arange(float(len(self.candidates)))]
        settings = self.candidates.described().settings() if names else pd.DataFrame()
        for name in names:
            column = describe(settings[name], self.candidates.described().types.get(name))
            cells = column.checked(settings[name])
            columns.append(
                np.asarray(pd.Categorical(cells).codes if column.levels else cells, float)
            )
        return np.column_stack(columns)

    @cached_property
    def listed_rows(self) -> Floats:
        return self.rows(self.points) if self.model is None else self.model.probe_rows

    def rows(self, points: Floats) -> Floats:
        if self.model is None:
            return self.candidates.source.take(points[:, 0].astype(np.intp))
        return self.model.rows(points)

    def placed(self, points: Floats) -> tuple[Candidates | None, Indices]:
        """Candidates for a result, and each point's position among them."""
        if self.model is None:
            return self.candidates.public, points[:, 0].astype(np.intp)
        distinct, places = np.unique(points, axis=0, return_inverse=True)
        candidates, positions = self.model.placed(distinct)
        return candidates, positions[places.ravel()]
