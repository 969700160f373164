"""The candidates' settings in natural units: the rows of a table, or the points of a grid."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from designlab.candidates.bookkeeping import bookkeeping
from designlab.candidates.expressions import Region
from designlab.checks import Indices
from designlab.errors import DesignError
from designlab.rows.source import require_solvable_size

MAX_FILTERED_POINTS = 2 * 10**9
_BLOCK = 2**17
# Row labels that R and pandas write as a first column.
_ROW_LABELS = ("rownames", "Unnamed: 0")


class Settings(ABC):
    names: list[str]
    components: Sequence[str] = ()

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def at(self, indices: Indices) -> pd.DataFrame:
        """Every column of these candidates."""

    @abstractmethod
    def cells(self, name: str) -> "pd.Series[Any]":
        """All the values that a column takes."""

    def factors(self, excluded: Sequence[str]) -> list[str]:
        """The columns that a named model covers."""
        names = [name for name in self.names if name not in excluded]
        require_solvable_size(1, len(names))
        return names


class Table(Settings):
    def __init__(self, frame: pd.DataFrame) -> None:
        self._frame = frame
        self.names = list(frame.columns)

    def __len__(self) -> int:
        return len(self._frame)

    def at(self, indices: Indices) -> pd.DataFrame:
        return self._frame.iloc[indices]

    def cells(self, name: str) -> "pd.Series[Any]":
        return self._frame[name]

    def factors(self, excluded: Sequence[str]) -> list[str]:
        def labels_rows(name: str) -> bool:
            cells = self._frame[name]
            is_id = (
                cells.dtype.kind == "O"
                and cells.is_unique
                and not cells.astype(str).str.match(r"\W*\d").any()
            )
            return name in _ROW_LABELS or is_id or bool(cells.isna().all())

        names = super().factors(excluded)
        aside = bookkeeping(self._frame)
        return [name for name in names if name not in aside and not labels_rows(name)] or names


class Grid(Settings):
    """The product of the axes, the last varying fastest. Only one bit per point is ever stored."""

    def __init__(self, axes: list[pd.DataFrame], components: Sequence[str] = ()) -> None:
        self.axes, self.components = axes, components
        self.shape = tuple(map(len, axes))
        self.size = math.prod(self.shape)
        self.names = [name for axis in axes for name in axis.columns]
        self._bits: list[Any] = []
        self._counts_before = np.zeros(1, dtype=np.intp)

    @property
    def is_filtered(self) -> bool:
        return bool(self._bits)

    def restrict(self, region: Region) -> None:
        if self.size > MAX_FILTERED_POINTS:
            raise DesignError(
                f"a grid with conditions is limited to {MAX_FILTERED_POINTS:,} points, and this "
                f"one has {self.size:,}; use fewer levels"
            )
        counts = [0]
        for start in range(0, self.size, _BLOCK):
            inside = region.contains(self._consecutive(start, min(start + _BLOCK, self.size)))
            self._bits.append(np.packbits(inside))
            counts.append(int(np.count_nonzero(inside)))
        self._counts_before = np.cumsum(counts)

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

    def _consecutive(self, start: int, stop: int) -> pd.DataFrame:
        # Repeating runs of levels is several times faster than dividing every position.
        levels, stride = [], self.size
        for count in self.shape:
            stride //= count
            runs = np.arange(start // stride, (stop - 1) // stride + 1)
            edges = np.clip(np.append(runs, runs[-1] + 1) * stride, start, stop)
            levels.append(runs % count if stride == 1 else np.repeat(runs % count, np.diff(edges)))
        return self._frame(levels)

    def at(self, indices: Indices) -> pd.DataFrame:
        return self._frame(np.unravel_index(self.points(indices), self.shape)).set_axis(indices)

    def cells(self, name: str) -> "pd.Series[Any]":
        return next(axis[name] for axis in self.axes if name in axis)
