"""Place runs and candidates along an axis: a factor, or a column of a plain array."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib.axis import Axis

from designlab.allocation import Allocation
from designlab.checks import Floats, Indices
from designlab.errors import DesignError
from designlab.models.candidate_set import CandidateSet
from designlab.names import find_name
from designlab.plots.style import LITERAL, plain

_MOST_TICKS = 40


@dataclass(frozen=True)
class Coordinate:
    candidates: CandidateSet
    name: str
    position: int
    """Among the factors, or among the columns of an array."""
    levels: tuple[object, ...] | None

    def of_candidates(self, indices: Indices) -> Floats:
        if self.candidates.public is None:
            return self.candidates.source.take(indices)[:, self.position]
        return self._of_settings(self.candidates.public.settings(indices))

    def of_runs(self, runs: Allocation) -> Floats:
        if self.candidates.public is None:
            return runs.rows[:, self.position]
        if runs.settings is None:
            raise DesignError("to be drawn over the factors, runs must be given by their settings")
        return self._of_settings(runs.settings)

    def _of_settings(self, table: pd.DataFrame) -> Floats:
        cells = self.candidates.model.checked(table)[self.name]
        return np.asarray(cells if self.levels is None else cells.cat.codes, dtype=float)

    def mark(self, axis: Axis) -> None:
        if self.levels is None:
            return
        ticks = range(0, len(self.levels), 1 + len(self.levels) // _MOST_TICKS)
        labels = [plain(self.levels[tick], 16) for tick in ticks]
        is_crowded = axis.axis_name == "x" and sum(map(len, labels)) > 60  # type: ignore[attr-defined]
        axis.set_ticks(ticks, labels, rotation=90 * is_crowded, **LITERAL)
        axis.set_view_interval(-0.5, len(self.levels) - 0.5, ignore=True)


def coordinates(candidates: CandidateSet) -> list[Coordinate]:
    """Numbers first, then categories. An array's constant columns are left out."""
    if candidates.public is None and candidates.depth > 1:
        raise DesignError("an array with several rows for each candidate has no factor to draw")
    if candidates.public is None:
        varying = np.flatnonzero(np.ptp(candidates.sample_rows, axis=0))
        return [
            Coordinate(candidates, candidates.terms[at], at, None) for at in varying.tolist() or [0]
        ]
    found = [
        Coordinate(candidates, c.name, at, c.levels) for at, c in enumerate(candidates.factors)
    ]
    if not found:
        raise DesignError("the model has no factor to draw")
    return sorted(found, key=lambda coordinate: coordinate.levels is not None)


def named_coordinate(candidates: CandidateSet, name: str | int) -> Coordinate:
    known = {coordinate.name: coordinate for coordinate in coordinates(candidates)}
    if candidates.public is None and str(name) not in known:
        name = f"column {name}"
    return known[find_name(str(name), known, "factor")]


def totals_at(points: Floats, counts: Floats) -> tuple[Floats, Floats]:
    """The distinct points, and the runs at each."""
    distinct, inverse = np.unique(points, axis=0, return_inverse=True)
    return distinct, np.bincount(inverse.ravel(), counts).astype(float)
