"""Candidate rows, wherever they are kept. Solvers see the full set only chunk by chunk."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from designlab.checks import Floats, Indices
from designlab.errors import DesignError
from designlab.threads import allowed_threads, worker_threads

MAX_ROWS = 10**10
MAX_COLUMNS = 1000

# Big enough to hide the cost of a Python call, small enough to keep memory flat.
_CHUNK_ENTRIES = 2**20

Summary = TypeVar("Summary")


def require_solvable_size(n_rows: int, n_columns: int) -> None:
    if n_rows > MAX_ROWS:
        raise DesignError(
            f"{n_rows:,} candidates are more than the limit of {MAX_ROWS:,}; use fewer levels"
        )
    if n_columns > MAX_COLUMNS:
        raise DesignError(
            f"{n_columns:,} columns are more than the limit of {MAX_COLUMNS:,}; "
            "each row is one candidate, and each column one model term"
        )


@lru_cache(maxsize=8)
def _offsets(size: int) -> Floats:
    return np.random.default_rng(0).random(size)


class RowSource(ABC):
    """A matrix of `n_rows` candidates by `n_columns` features that need not be in memory."""

    has_cheap_access = True
    """Whether taking scattered rows is cheap, and a number per row may be brought back."""

    is_local = True
    """Whether its chunks are summarised in this process."""

    def __init__(self, n_rows: int, n_columns: int) -> None:
        require_solvable_size(n_rows, n_columns)
        self.n_rows = n_rows
        self.n_columns = n_columns

    @abstractmethod
    def take(self, indices: Indices) -> Floats:
        """The rows at these positions, as float64."""

    def chunk(self, start: int, stop: int) -> Floats:
        """Consecutive rows, as float64. Several threads call this at once."""
        return self.take(np.arange(start, stop))

    def sample(self, size: int) -> Indices:
        """One position from each of `size` equal stretches, the same on every call."""
        edges = np.arange(size + 1) * self.n_rows // size
        return edges[:-1] + (_offsets(size) * (edges[1:] - edges[:-1])).astype(np.intp)

    def reduce(
        self,
        summarise: Callable[[Floats, int], Summary],
        merge: Callable[[list[Summary]], Summary],
        threads: int | None = None,
    ) -> Summary:
        """Merge `summarise(chunk, its first position)` over all chunks, in their order.

        The chunks and merges do not depend on the number of threads, so neither does the result.
        """
        size = max(_CHUNK_ENTRIES // self.n_columns, 4 * self.n_columns)
        starts = range(0, self.n_rows, size)

        def visit(start: int) -> Summary:
            return summarise(self.chunk(start, min(start + size, self.n_rows)), start)

        if len(starts) == 1:
            return merge([visit(0)])
        merged: list[Summary] = []
        threads = threads or allowed_threads()
        with worker_threads(threads) as workers:
            each = workers.map if threads > 1 else map
            for first in range(0, len(starts), 64):
                merged = [merge([*merged, *each(visit, starts[first : first + 64])])]
        return merged[0]


class ArrayRows(RowSource):
    """Rows of a NumPy array or memory map of any real dtype, which is never copied or changed."""

    def __init__(self, array: NDArray[Any]) -> None:
        super().__init__(*array.shape)
        self.array = array

    def take(self, indices: Indices) -> Floats:
        # take is the faster gather, but it would first copy an array that is not contiguous.
        is_plain = self.array.flags.c_contiguous and self.array.flags.aligned
        rows = self.array.take(indices, axis=0) if is_plain else self.array[indices]
        return rows.astype(float, copy=False)

    def chunk(self, start: int, stop: int) -> Floats:
        return self.array[start:stop].astype(float, copy=False)


class SelectedRows(RowSource):
    """Some rows of another source."""

    def __init__(self, source: RowSource, indices: Indices) -> None:
        super().__init__(len(indices), source.n_columns)
        self._source = source
        self._indices = indices

    def take(self, indices: Indices) -> Floats:
        return self._source.take(self._indices[indices])


class StackedRows(RowSource):
    """Another source, and then a few more rows."""

    def __init__(self, source: RowSource, rows: Floats) -> None:
        super().__init__(source.n_rows + len(rows), source.n_columns)
        self._source = source
        self._rows = rows

    def take(self, indices: Indices) -> Floats:
        rows, is_new = np.empty((len(indices), self.n_columns)), indices >= self._source.n_rows
        rows[is_new] = self._rows[indices[is_new] - self._source.n_rows]
        rows[~is_new] = self._source.take(indices[~is_new])
        return rows


class MaskedRows(RowSource):
    """Another source, with zeros in place of the rows that may not be used."""

    def __init__(self, source: RowSource, usable: NDArray[np.bool_]) -> None:
        super().__init__(source.n_rows, source.n_columns)
        self._source = source
        self._usable = usable

    def take(self, indices: Indices) -> Floats:
        return self._source.take(indices) * self._usable[indices, None]

    def chunk(self, start: int, stop: int) -> Floats:
        return self._source.chunk(start, stop) * self._usable[start:stop, None]


class SideBySide(RowSource):
    """Candidates that bring `depth` rows each, which `blocks` gives, laid side by side."""

    def __init__(
        self, blocks: Callable[[Indices], NDArray[Any]], n_rows: int, depth: int, width: int
    ) -> None:
        super().__init__(n_rows, width)
        self.n_columns, self._blocks = depth * width, blocks

    def take(self, indices: Indices) -> Floats:
        blocks = self._blocks(indices) if len(indices) else np.zeros(0)
        return blocks.astype(float, copy=False).reshape(len(indices), self.n_columns)
