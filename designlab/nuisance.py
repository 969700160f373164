"""Blocks: each adds an unknown constant to its runs, which costs information about the model."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from designlab.checks import Floats, Indices
from designlab.errors import DesignError
from designlab.precise import Split
from designlab.rows.source import MAX_COLUMNS

Evidence = tuple[Split, Callable[[Floats], Floats]]
"""Unweighted rows that span the range of M, in the caller's coordinates; and the function that
weights them, once they are whitened in any way, so that their outer products add up to M."""


@dataclass(frozen=True)
class Nuisance:
    """Nuisance columns Z for the blocks, with ZᵀZ = I over all the runs.

    Runs already done form one more block. If the model can fit a constant on the rows that may be
    run, the effects average to zero, so that the intercept is that of the average block. Otherwise
    they are free.
    """

    columns: Floats
    """One row for each new block. Without blocks: one row, and no columns."""
    existing: Floats
    """The row of the runs already done."""
    sizes: NDArray[Any] | None = None
    n_existing: int = 0
    is_centred: bool = True

    @classmethod
    def none(cls) -> Self:
        return cls(np.zeros((1, 0)), np.zeros(0))

    @classmethod
    def of(cls, sizes: NDArray[Any], is_centred: bool, n_existing: int = 0) -> Self:
        if len(sizes) > MAX_COLUMNS:
            raise DesignError(f"{len(sizes):,} blocks are more than the limit of {MAX_COLUMNS:,}")
        roots = np.sqrt(np.append(sizes, n_existing) if n_existing else sizes)
        axes = (
            np.linalg.qr(roots[:, None], "complete")[0][:, 1:] if is_centred else np.eye(len(roots))
        )
        columns = axes / roots[:, None]
        return cls(columns[: len(sizes)], columns[-1], sizes, n_existing, is_centred)

    @property
    def n_columns(self) -> int:
        return int(self.columns.shape[1])

    def merged(self) -> Self:
        """With all the new runs in one block. Any effect that is left, no design can balance."""
        if self.sizes is None:
            return self
        return self.of(self.sizes.sum(keepdims=True), self.is_centred, self.n_existing)

    def net(self, rows: Floats, blocks: Indices, amounts: Floats) -> Floats:
        """Weighted rows with the information that the block effects leave."""
        total = amounts @ rows / np.sqrt(amounts.sum())
        return np.vstack([within_blocks(rows, blocks, amounts), total])[
            : len(rows) + self.is_centred
        ]

    def evidence(self, rows: Floats, blocks: Indices, amounts: Floats) -> Evidence:
        """What the block effects leave: differences within each block, and perhaps the total."""
        _, firsts, blocks = np.unique(blocks, return_index=True, return_inverse=True)
        others = np.setdiff1d(np.arange(len(rows)), firsts)
        differences = Split.difference(rows[others], rows[firsts[blocks[others]]])
        total = Split.of(rows).combined(amounts[None])[: int(self.is_centred)]

        def weigh(whitened: Floats) -> Floats:
            spread = np.zeros((len(rows), whitened.shape[1]))
            spread[others] = whitened[: len(others)]
            spread = within_blocks(spread, blocks, amounts)
            return np.concatenate([spread, whitened[len(others) :] / np.sqrt(amounts.sum())])

        return Split.stack(differences, total), weigh


def within_blocks(rows: Floats, blocks: Indices, amounts: Floats) -> Floats:
    """Each row less the mean of its block, times the root of its amount."""
    _, firsts, blocks = np.unique(blocks, return_index=True, return_inverse=True)
    # Exact for what is constant in a block, where a long sum would leave rounding error.
    spread, order = rows - rows[firsts[blocks]], np.argsort(blocks, kind="stable")
    terms = spread[order]
    terms *= (amounts / np.bincount(blocks, amounts)[blocks])[order, None]
    spread -= np.add.reduceat(terms, np.searchsorted(blocks[order], blocks[firsts]))[blocks]
    spread *= np.sqrt(amounts)[:, None]
    return spread
