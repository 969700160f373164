"""Candidates in a read-only memory map, whose pages are handed back as soon as they are read."""

import mmap
from typing import Any

import numpy as np
from numpy.typing import NDArray

from designlab.checks import Floats, Indices
from designlab.rows.source import ArrayRows, RowSource

_SMALL_BYTES = 2**28
# Touching one row may map megabytes around it.
_ROWS_PER_GATHER = 128


class MappedRows(ArrayRows):
    has_cheap_access = False

    def __init__(self, array: NDArray[Any], mapping: mmap.mmap) -> None:
        super().__init__(array)
        self._mapping = mapping

    def take(self, indices: Indices) -> Floats:
        rows = np.empty((len(indices), self.n_columns))
        for first in range(0, len(indices), _ROWS_PER_GATHER):
            part = slice(first, first + _ROWS_PER_GATHER)
            self._mapping.madvise(mmap.MADV_DONTNEED)
            rows[part] = self.array[indices[part]]
        return rows

    def chunk(self, start: int, stop: int) -> Floats:
        self._mapping.madvise(mmap.MADV_DONTNEED)
        return super().chunk(start, stop)


def array_source(array: NDArray[Any]) -> RowSource:
    owner: Any = array
    while isinstance(owner, np.ndarray):
        owner = owner.base
    is_large_map = isinstance(owner, mmap.mmap) and array.nbytes > _SMALL_BYTES
    # Dropping the pages of a writable map could lose the caller's changes.
    if is_large_map and hasattr(mmap, "MADV_DONTNEED") and memoryview(owner).readonly:
        return MappedRows(array, owner)
    return ArrayRows(array)
