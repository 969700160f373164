"""Candidates in a Dask array: scans run where the blocks are, and only summaries come back."""

from collections.abc import Callable
from typing import Any

import dask
import numpy as np

from designlab.checks import Floats, Indices, require_matrix_shape
from designlab.errors import DesignError
from designlab.rows.source import ArrayRows, RowSource, Summary

_MERGED_AT_ONCE = 16


def _summarise_block(
    block: Floats,
    offset: int,
    summarise: Callable[[Floats, int], Summary],
    merge: Callable[[list[Summary]], Summary],
) -> Summary:
    # The scheduler already runs one task per thread.
    return ArrayRows(block).reduce(
        lambda rows, start: summarise(rows, start + offset), merge, threads=1
    )


class DaskRows(RowSource):
    """Uses the current `dask.distributed` client if there is one, and local threads otherwise."""

    has_cheap_access = is_local = False

    def __init__(self, array: Any, name: str) -> None:
        if np.isnan(array.shape).any():
            raise DesignError(f"{name} has blocks of unknown size; call compute_chunk_sizes()")
        require_matrix_shape(array.shape, name)
        if array.dtype.kind not in "biuf":
            raise DesignError(f"{name} must hold real numbers, not values of type {array.dtype}")
        super().__init__(*array.shape)
        array = array.rechunk({1: -1})
        heights = np.array(array.chunks[0])
        self._blocks = array.to_delayed().ravel()[heights > 0]
        self._offsets = (np.cumsum(heights) - heights)[heights > 0]

    def take(self, indices: Indices) -> Floats:
        owners = np.searchsorted(self._offsets, indices, side="right") - 1
        used = np.unique(owners)
        parts = dask.compute(
            *(self._blocks[b][indices[owners == b] - self._offsets[b]] for b in used)
        )
        rows = np.empty((len(indices), self.n_columns))
        for block, part in zip(used, parts, strict=True):
            rows[owners == block] = part
        return rows

    def reduce(
        self,
        summarise: Callable[[Floats, int], Summary],
        merge: Callable[[list[Summary]], Summary],
        threads: int | None = None,
    ) -> Summary:
        parts = [
            dask.delayed(_summarise_block)(block, int(offset), summarise, merge)
            for block, offset in zip(self._blocks, self._offsets, strict=True)
        ]
        while len(parts) > 1:
            parts = [
                dask.delayed(merge)(parts[first : first + _MERGED_AT_ONCE])
                for first in range(0, len(parts), _MERGED_AT_ONCE)
            ]
        summary: Summary = parts[0].compute()
        return summary
