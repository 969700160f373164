"""Where runs may be, in natural units: the rows of a table, or the points of a grid."""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from designlab.checks import Indices
from designlab.errors import DesignError, naming, warn
from designlab.models.conditions import Conditions
from designlab.rows.source import MAX_COLUMNS, require_solvable_size
from designlab.tables.bookkeeping import bookkeeping
from designlab.tables.columns import Column, checked_frame, describe, retyped
from designlab.wording import listing

MAX_FILTERED_POINTS = 2 * 10**9
_BLOCK = 2**17
SMALL_GRID = 50_000
SAMPLE_POINTS = 8000
# Row labels that R and pandas write as a first column.
_ROW_LABELS = ("rownames", "Unnamed: 0")
# A number, perhaps mistyped or with a unit: 2O, 10 mg and $4, but not 2-propanol.
_QUANTITY = re.compile(r"\W*\d[\d.,]*(?:[eE][+-]?\d+|\s*\S{0,3}|\s+\S+|\S*/\D+)")
# The least share of a stated range that the levels may reach unremarked.
_FAIR_REACH = 0.8


class Domain(ABC):
    """Where runs may be. `types` holds those that the user has declared for its columns."""

    names: list[str]
    components: Sequence[str] = ()
    scope: str
    """In words, which runs these are."""
    source_rows: Indices | None = None
    """If the candidates come from a table, the position of each in it."""
    source_index: "pd.Index[Any] | None" = None
    """That table's own."""
    conditions: Conditions | None = None
    """On listed runs they are kept only if they are text, as a function might not pickle."""
    is_listed = True
    """False if runs may also lie between the candidates."""
    is_full_grid = False
    """Whether it holds every combination of its factors' levels."""

    def __init__(self, types: Mapping[str, str]) -> None:
        self.types = types
        self._described: dict[tuple[str, str | None], Column] = {}

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def at(self, indices: Indices) -> pd.DataFrame:
        """Every column of these candidates."""

    @abstractmethod
    def cells(self, name: str) -> "pd.Series[Any]":
        """All the values that a column takes."""

    @cached_property
    def sampled(self) -> Indices:
        """The candidates on which a model is tried out."""
        return np.arange(len(self))

    @cached_property
    def sample(self) -> pd.DataFrame:
        return self.at(self.sampled)

    @property
    def tied(self) -> set[str]:
        """The columns that cannot be set on their own: components, and those in a condition."""
        return {*self.components, *(self.conditions.names if self.conditions else ())}

    def matches(self, other: "Domain") -> bool:
        """Whether the same runs are listed, as far as the sample tells."""
        return len(self) == len(other) and self.sample.equals(other.sample)

    def column(self, name: str, kind: str | None = None) -> Column:
        key = name, self.types.get(name, kind)
        if key not in self._described:
            self._described[key] = describe(self.cells(name), key[1])
        return self._described[key]

    def reference(self, columns: Sequence[Column]) -> pd.DataFrame:
        """The sample, stretched to each number's whole range, which splines take as their own."""
        frame = checked_frame(self.sample, columns)
        for column in columns if len(frame) < len(self) or not self.is_listed else ():
            if column.levels is None:
                values = frame[column.name].to_numpy().copy()
                values[[values.argmin(), values.argmax()]] = column.low, column.high
                frame[column.name] = values
        return frame

    def require_few_levels(self, name: str) -> None:
        """Before every label of an identifier is checked, which takes long."""
        cells, kind = self.cells(name), self.types.get(name)
        count = cells.nunique() if cells.dtype.kind == "O" and kind != "number" else 0
        if count > 10 * MAX_COLUMNS and describe(cells.iloc[:MAX_COLUMNS], kind).levels:
            with naming(f"column {name!r} has {count:,} different labels"):
                require_solvable_size(1, count)

    def factors(self, excluded: Sequence[str]) -> list[str]:
        """The columns that a named model covers."""
        names = [name for name in self.names if name not in excluded]
        require_solvable_size(1, len(names))
        return names


def _condition_text(conditions: Conditions, reach: dict[str, tuple[float, float]]) -> str:
    ranges = (f"{name} from {low:.10g} to {high:.10g}" for name, (low, high) in reach.items())
    return f" that meet {conditions}" + (f", with {listing(ranges, 6)}" if reach else "")


class Table(Domain):
    def __init__(
        self, frame: pd.DataFrame, conditions: Conditions | None, types: dict[str, str]
    ) -> None:
        super().__init__(types)
        self._frame, self.source_rows = frame, np.arange(len(frame))
        self.source_index = frame.index
        if conditions is not None:
            inside = conditions.select(frame, types)
            self.conditions = conditions if conditions.is_text else None
            self._frame, self.source_rows = retyped(frame, inside, types), np.flatnonzero(inside)
        self.names = list(frame.columns)
        self.scope = f"the {len(self):,} rows of the table"
        if conditions is not None and len(self):
            tested = [self._frame[name] for name in dict.fromkeys(conditions.names)]
            reach = {str(c.name): (c.min(), c.max()) for c in tested if c.dtype.kind in "fiu"}
            self.scope += f" (of {len(frame):,}){_condition_text(conditions, reach)}"

    def __len__(self) -> int:
        return len(self._frame)

    def at(self, indices: Indices) -> pd.DataFrame:
        return self._frame.iloc[indices]

    def cells(self, name: str) -> "pd.Series[Any]":
        return self._frame[name]

    def factors(self, excluded: Sequence[str], or_all: bool = True) -> list[str]:
        """`or_all` takes every column, if none looks like a factor."""

        def labels_rows(name: str) -> bool:
            cells = self._frame[name]
            is_id = (
                cells.dtype.kind == "O"
                and cells.is_unique
                and 2 * cells.iloc[:2000].astype(str).str.fullmatch(_QUANTITY.pattern).mean() < 1
            )
            return name in _ROW_LABELS or is_id or bool(cells.isna().all())

        names = super().factors(excluded)
        aside = bookkeeping(self._frame)
        return [
            name for name in names if name not in aside and not labels_rows(name)
        ] or names * or_all


class Grid(Domain):
    """The product of the axes, the last varying fastest. Only one bit per point is ever stored."""

    def __init__(
        self, axes: list[pd.DataFrame], components: Sequence[str], types: dict[str, str]
    ) -> None:
        super().__init__(types)
        self.axes, self.components = axes, components
        self.shape = tuple(map(len, axes))
        self.size = math.prod(self.shape)
        self.names = [name for axis in axes for name in axis.columns]
        self._bits: list[Any] = []
        self._counts_before = np.zeros(1, dtype=np.intp)
        self._reached = [np.ones(count, dtype=bool) for count in self.shape]
        self.scope, self.is_full_grid = self._extent(), not components

    def _extent(self) -> str:
        shape = self.shape[bool(self.components) :]
        grid = " × ".join(f"{count:,}" for count in shape)
        if len(shape) > 3 and len(set(shape)) == 1:
            grid = f"{shape[0]}^{len(shape)}"
        if not self.components:
            kind = f"levels of {self.names[0]}" if len(shape) == 1 else f"points of the {grid} grid"
            return f"the {len(self):,} {kind}"
        lattice = f"in steps of 1/{self.axes[0].iloc[:, 0].nunique() - 1}"
        if not shape:
            return f"the {len(self):,} blends {lattice}"
        return f"the {len(self):,} points of the blends {lattice} × {grid} levels"

    @cached_property
    def sampled(self) -> Indices:
        """All the positions, or some thousands of a large grid, with both ends of each axis."""
        if len(self) <= SMALL_GRID:
            return np.arange(len(self))
        drawn = np.random.default_rng(0).integers(len(self), size=SAMPLE_POINTS)
        return np.unique(np.append(drawn, [0, len(self) - 1]))

    @property
    def is_filtered(self) -> bool:
        return bool(self._bits)

    def restrict(self, conditions: Conditions) -> None:
        if self.size > MAX_FILTERED_POINTS:
            raise DesignError(
                f"a grid with conditions is limited to {MAX_FILTERED_POINTS:,} points, and this "
                f"one has {self.size:,}; use fewer levels"
            )
        if self.size > _BLOCK:  # each block would have its own mean or maximum
            conditions.require_rowwise(
                self.at(np.random.default_rng(0).integers(self.size, size=2000))
            )
        counts, reached = [0], [np.zeros(count, dtype=bool) for count in self.shape]
        for start in range(0, self.size, _BLOCK):
            levels = self._consecutive(start, min(start + _BLOCK, self.size))
            inside = conditions.contains(self._frame(levels))
            self._bits.append(np.packbits(inside))
            counts.append(int(np.count_nonzero(inside)))
            for seen, chosen in zip(reached, levels, strict=True):
                if counts[-1] and (len(seen) > _BLOCK or not seen.all()):
                    seen[chosen[inside]] = True
        self._counts_before, self._reached = np.cumsum(counts), reached
        self.is_full_grid = False
        self.conditions = conditions if conditions.is_text else None
        if len(self):
            self.scope = self._extent() + _condition_text(conditions, self._narrowed())
            self._warn_of_missed_bounds(conditions)

    def _narrowed(self) -> dict[str, tuple[float, float]]:
        return {
            str(name): (cells[seen].min(), cells[seen].max())
            for axis, seen in zip(self.axes, self._reached, strict=True)
            for name, cells in axis.items()
            if cells.dtype.kind in "fiu"
            and (cells[seen].min(), cells[seen].max()) != (cells.min(), cells.max())
        }

    def _warn_of_missed_bounds(self, conditions: Conditions) -> None:
        """Blends and evenly spaced levels stand for a range, of which a bound may cut off more."""
        limits: dict[str, list[Any]] = {}
        for quantity, limit, is_upper in conditions.bounds():
            limits.setdefault(str(quantity), [quantity, -math.inf, math.inf])[1 + is_upper] = limit
        for name, (quantity, low, high) in limits.items():
            axis = next((axis for axis in self.axes if set(quantity.names) <= set(axis)), None)
            if axis is None or not quantity.names or axis.dtypes.iloc[0].kind not in "fiu":
                continue
            steps = np.diff(np.unique(axis.iloc[:, 0]))
            values = np.ravel(quantity(axis))
            if len(steps) < 2 or np.ptp(steps) > 1e-6 * steps[0] or not np.isfinite(values).all():
                continue
            low, high = max(low, values.min()), min(high, values.max())
            slack = 1e-9 * np.ptp(values)
            within = values[(low - slack <= values) & (values <= high + slack)]
            if len(within) and np.ptp(within) < _FAIR_REACH * (high - low) - slack:
                remedy = f"give {axis.columns[0]} those bounds as its range, or more levels"
                if axis.shape[1] > 1:
                    remedy = "use steps that divide the bounds (steps=, --steps)"
                warn(
                    f"{name} may run from {low:.10g} to {high:.10g}, but the candidates reach only "
                    f"{within.min():.10g} to {within.max():.10g}, and a design is the best among "
                    f"those alone; {remedy}"
                )

    def __len__(self) -> int:
        return int(self._counts_before[-1]) if self.is_filtered else self.size

    def _block_points(self, block: int) -> Indices:
        return np.flatnonzero(np.unpackbits(self._bits[block]).view(bool)) + block * _BLOCK

    def _blocks_of(self, indices: Any) -> Indices:
        return np.asarray(np.searchsorted(self._counts_before, indices, side="right") - 1)

    def points(self, indices: Indices) -> Indices:
        """The positions in the whole grid of these candidates."""
        if not self.is_filtered or len(indices) == 0:
            return indices
        blocks = self._blocks_of(indices)
        order = np.argsort(blocks, kind="stable")
        points = np.empty(len(indices), dtype=np.intp)
        for members in np.split(order, np.flatnonzero(np.diff(blocks[order])) + 1):
            block = blocks[members[0]]
            within = indices[members] - self._counts_before[block]
            points[members] = self._block_points(block)[within]
        return points

    def positions(self, frame: pd.DataFrame) -> Indices:
        """The inverse of `at`, for runs that meet the conditions. A run off the grid gets -1."""

        def keys(table: pd.DataFrame) -> pd.MultiIndex:
            return pd.MultiIndex.from_frame(table.round(12) if table.shape[1] > 1 else table)

        levels = np.array([keys(axis).get_indexer(keys(frame[axis.columns])) for axis in self.axes])
        points = np.ravel_multi_index(tuple(levels.clip(0)), self.shape)
        for at, point in enumerate(points if self.is_filtered else ()):
            earlier = np.searchsorted(self._block_points(point // _BLOCK), point)
            points[at] = self._counts_before[point // _BLOCK] + earlier
        return np.where((levels < 0).any(axis=0), -1, points)

    def consecutive_points(self, start: int, stop: int) -> Indices:
        """The same for a range of the candidates of a filtered grid."""
        first, last = self._blocks_of([start, stop - 1])
        points = np.concatenate([self._block_points(block) for block in range(first, last + 1)])
        return points[start - self._counts_before[first] :][: stop - start]

    def _frame(self, levels: Sequence[Indices]) -> pd.DataFrame:
        columns = {
            name: axis[name].array.take(chosen)
            for axis, chosen in zip(self.axes, levels, strict=True)
            for name in axis.columns
        }
        return pd.DataFrame(columns, copy=False)

    def _consecutive(self, start: int, stop: int) -> list[Indices]:
        # Repeating runs of levels is several times faster than dividing every position.
        levels, stride = [], self.size
        for count in self.shape:
            stride //= count
            runs = np.arange(start // stride, (stop - 1) // stride + 1)
            edges = np.clip(np.append(runs, runs[-1] + 1) * stride, start, stop)
            levels.append(runs % count if stride == 1 else np.repeat(runs % count, np.diff(edges)))
        return levels

    def at(self, indices: Indices) -> pd.DataFrame:
        return self._frame(np.unravel_index(self.points(indices), self.shape)).set_axis(indices)

    def cells(self, name: str) -> "pd.Series[Any]":
        at = next(at for at, axis in enumerate(self.axes) if name in axis)
        cells = self.axes[at][name]
        # A number keeps the factor's range, but a level that is ruled out is no level.
        return cells if cells.dtype.kind in "fiu" else cells[self._reached[at]]


class Extended(Domain):
    """Another domain's candidates, and then some more runs."""

    def __init__(self, base: Domain, runs: pd.DataFrame) -> None:
        super().__init__(base.types)
        self.base, self._runs, self.source_index = base, runs, base.source_index
        self.names, self.components = base.names, base.components
        self.scope, self.is_listed, self.conditions = base.scope, base.is_listed, base.conditions

    def __len__(self) -> int:
        return len(self.base) + len(self._runs)

    def at(self, indices: Indices) -> pd.DataFrame:
        is_new = indices >= len(self.base)
        parts = [self.base.at(indices[~is_new]), self._runs.iloc[indices[is_new] - len(self.base)]]
        both = pd.concat([part for part in parts if len(part)] or parts[:1])
        return both.iloc[np.argsort(np.argsort(is_new, kind="stable"))].set_axis(indices)

    def cells(self, name: str) -> "pd.Series[Any]":
        return self.base.cells(name)

    @cached_property
    def sampled(self) -> Indices:
        return self.base.sampled

    def factors(self, excluded: Sequence[str]) -> list[str]:
        return self.base.factors(excluded)
