"""One annealing of runs in plots, from a random start or from where another ended."""

import math
from typing import NamedTuple

import numpy as np

from designlab.checks import Counts, Floats
from designlab.criteria.exchange import DETERMINANT
from designlab.exact.layout import Field, Planting
from designlab.linalg import triangular_factor
from designlab.split_plots.parts import Part
from designlab.split_plots.task import Task

# A singular design is walked with this much of the identity added.
_RIDGE = 1e-7
_OTHER_VARIANCES = 0.01
_HIGHEST_RATIO = 1e4
_WORST_CONDITION = 100
_SWEEPS = 1000
_MOST_WORK = 2e9
# The share of the runs' turns that go uphill at first, and the factor by which the heat then falls.
_COOLINGS = ((0.25, 4), (0.15, 3))
_CALIBRATIONS = 8


def _ranges(labels: Counts) -> Counts:
    return np.column_stack(
        [np.searchsorted(labels, labels), np.searchsorted(labels, labels, "right")]
    )


def _coordinates(task: Task, parts: list[Part]) -> tuple[Floats, Floats, Floats]:
    """The field's table and mixing, and the matrix that takes whitened rows to the search's."""
    span = task.problem.space.span
    table, none = np.vstack([part.table for part in parts]), np.zeros((0, 0))
    if len(parts) == 1:
        return span.whiten(table), none, np.eye(span.rank)
    if span.rank < table.shape[1] or span.condition > _WORST_CONDITION:
        return table, span.whitener.T, np.eye(span.rank)
    sizes = np.sqrt(np.square(task.ground.listed_rows).mean(axis=0))
    table[: len(parts[0].levels)] /= sizes
    return table, none, span.unwhiten(np.eye(span.rank)) / sizes


def _aim(task: Task, frame: Floats, goal: float) -> tuple[Floats, float]:
    """The contrasts, and the loss at which the score is `goal` in spite of the ridge."""
    form, rank = task.objective.exchange(), len(frame)
    assert form is not None
    if form.loss == DETERMINANT:
        return frame[:0], -rank * (math.log(goal) + 2 * _RIDGE) - 2 * np.linalg.slogdet(frame)[1]
    # A little of every variance keeps the walk from singular designs, which are refused.
    is_partial = np.linalg.matrix_rank(form.contrasts) < rank
    every = np.eye(rank) * is_partial * _OTHER_VARIANCES / rank**0.5
    contrasts = triangular_factor(np.vstack([form.contrasts, every]))
    return contrasts @ frame, -math.log(goal) - 2 * _RIDGE


def _jumps(spans: list[Counts], plots: Counts) -> Counts:
    """For each part, the plots that can reset it, and the runs that can swap it."""
    found = []
    for part, own in enumerate(spans):
        for stratum, ranges in enumerate(plots):
            if (own[stratum] != own[stratum + 1]).any():
                found += [(stratum, first, part) for first in np.unique(ranges[:, 0])]
        if np.ptp(own[-1], axis=1).max() > 1:
            found += [(len(plots), run, part) for run in range(plots.shape[1])]
    return np.array(found, np.int64).reshape(-1, 3)


class Walked(NamedTuple):
    points: Floats
    """The best runs that were met."""
    heat: float


class Walks:
    """`goal` is the score at which to stop."""

    def __init__(self, task: Task, parts: list[Part], goal: float) -> None:
        self._parts, span, n_runs = parts, task.problem.space.span, task.n_runs
        self._firsts, held = np.cumsum([0, *(len(part.levels) for part in parts)]), task.ground.held
        table, mixing, frame = _coordinates(task, parts)
        ratios, labels = np.minimum(task.ratios, _HIGHEST_RATIO), task.grouping.labels
        root = task.effects.at(ratios).decorrelated(np.eye(n_runs))
        plots, inverse = np.array([_ranges(each) for each in labels.T]), root @ root / n_runs
        within = (plots[0, :, :1] + np.arange(np.ptp(plots[0], axis=1).max())).clip(max=n_runs - 1)
        known = task.held(ratios.tolist()) @ frame
        base = known.T @ known + _RIDGE * inverse.sum() * frame.T @ frame
        contrasts, self._goal = _aim(task, frame, goal)
        spans = [part.spans(held) + first for part, first in zip(parts, self._firsts, strict=False)]
        jumps = _jumps(spans, plots)
        self._field = Field(
            table=np.ascontiguousarray(table),
            mixing=np.ascontiguousarray(mixing),
            spans=np.concatenate(spans, axis=1).astype(np.int64, order="C"),
            places=np.ascontiguousarray(self._places(held[-1], task.ground.model is None)),
            plots=plots.astype(np.int64, order="C"),
            precision=np.ascontiguousarray(np.take_along_axis(inverse, within, 1)),
            base=np.ascontiguousarray(base),
            contrasts=np.ascontiguousarray(contrasts),
            jumps=jumps,
        )
        n_options = np.array([np.ptp(own[-1], axis=1).max() for own in spans])
        # In multiplications, roughly. The 12 stands for the overhead of the calls.
        square, n_forms = (span.rank + 12) ** 2, 1 + (len(contrasts) > 0)
        per_sweep = n_runs * (4 + 0.1 * np.minimum(n_options, 16).sum()) * square * n_forms
        per_jump = 2 * square * (span.rank * (n_forms - 0.7) + 2 * within.shape[1])
        self._n_jumps = min(math.ceil(1.5 * per_sweep / per_jump), len(jumps))
        wanted = _SWEEPS * max(n_options.max() / 100, 1) ** 0.5
        self._n_sweeps = max(min(_MOST_WORK / per_sweep, wanted), 20)
        self.work = float(per_sweep * self._n_sweeps)

    def _places(self, held: list[int], has_positions: bool) -> Floats:
        """A subplot's factors count most, so that it keeps them when its whole plot is reset."""
        width, places = max(len(part.axes) for part in self._parts), []
        for part in self._parts:
            widths = np.ptp(part.levels, axis=0)
            own = part.levels / np.where(widths > 0, widths, np.inf)
            own[:, np.isin(part.axes, held)] *= 10
            own[:, : int(has_positions)] = 0
            places.append(np.pad(own, [(0, 0), (0, width - len(part.axes))]))
        return np.vstack(places)

    def _at_random(self, rng: np.random.Generator) -> Counts:
        field = self._field
        levels = np.tile(self._firsts[:-1], (field.plots.shape[1], 1))
        for depth, spans in enumerate(field.spans):
            levels = rng.integers(*np.moveaxis(spans[levels], -1, 0))
            levels = levels[field.plots[depth, :, 0]] if depth < len(field.plots) else levels
        return levels.astype(np.int64)

    def walk(
        self, rng: np.random.Generator, effort: float, stop: Counts, after: Walked | None = None
    ) -> Walked:
        """It may go on `after` one on fewer levels. Another thread may set `stop[0]` to end it."""
        from designlab.exact.kernel.annealing import anneal

        field = self._field
        levels = self._at_random(rng) if after is None else self._levels_at(after.points)
        n_runs, rank, n_saved = len(levels), len(field.base), 2 * field.precision.shape[1]
        state = Planting(
            levels=levels,
            best=levels.copy(),
            seed=rng.integers(1, 2**31 - 1, 1),
            rows=np.zeros((n_runs, rank)),
            matrices=np.zeros((6, rank, rank)),
            vectors=np.zeros((7, rank)),
            raw=np.zeros((2, field.table.shape[1])),
            terms=np.zeros(rank, np.int64),
            saved=np.zeros((n_saved, rank)),
            undone=np.zeros((n_saved, 2), np.int64),
        )
        least = 1e299

        def sweep(heats: Floats) -> float:
            """The share of the runs' turns that went uphill."""
            nonlocal least
            least, n_uphill = anneal(field, state, heats, self._n_jumps, least, self._goal, stop)
            return n_uphill / n_runs / len(heats)

        n_sweeps = max(int(self._n_sweeps * effort), 4)
        wanted, depth = _COOLINGS[rng.integers(len(_COOLINGS))]
        heat = 0.02 / (rank if len(field.contrasts) else 1) if after is None else after.heat
        for _ in range(_CALIBRATIONS if after is None else 0):
            shortfall = math.log2(wanted / (sweep(np.full(n_sweeps // 100 + 1, heat)) + 1e-3))
            heat *= 2.0 ** (round(2 * np.clip(shortfall, -3, 3)) / 4)
        # The plots' own factors may set hard at a heat that leaves the runs molten.
        sweep(heat * np.geomspace(100 if after is None else 1, 1, n_sweeps // 8 + 1))
        sweep(heat * np.geomspace(1, 1 / depth if after is None else 0.01, n_sweeps))
        state.levels[:] = state.best
        sweep(np.zeros(n_sweeps // 50 + 2))
        points = np.empty((n_runs, sum(len(part.axes) for part in self._parts)))
        for part, own in zip(self._parts, (state.best - self._firsts[:-1]).T, strict=True):
            points[:, part.axes] = part.levels[own]
        return Walked(points, heat)

    def _levels_at(self, points: Floats) -> Counts:
        found = [
            [(part.levels == run[part.axes]).all(axis=1).argmax() for part in self._parts]
            for run in points
        ]
        return np.asarray(found + self._firsts[:-1], np.int64)
