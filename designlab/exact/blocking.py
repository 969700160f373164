"""Blocks: each adds an unknown constant to its runs, which costs information about the model."""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import null_space

from designlab.appraisal import Evidence
from designlab.checks import Floats, Indices
from designlab.exact.layout import Counts
from designlab.exact.restrictions import Restrictions
from designlab.precise import Split
from designlab.problem import Problem


@dataclass(frozen=True)
class Blocking:
    """Nuisance columns Z for the blocks, with ZᵀZ = I over all the runs.

    Runs already done form one more block. If the model can fit a constant on the rows that may be
    run, the block effects average to zero, so that the intercept stays estimable. Otherwise they
    are free.
    """

    columns: Floats
    """One row for each new block. Without blocks: one row, and no columns."""
    existing: Floats
    """The row of the runs already done."""
    sizes: Counts | None = None
    n_existing: int = 0
    is_centred: bool = True

    @classmethod
    def of(cls, restrictions: Restrictions, problem: Problem, existing: Floats) -> Self:
        """`existing` holds the whitened rows of the earlier runs."""
        if restrictions.block_sizes is None:
            return cls(np.zeros((1, 0)), np.zeros(0))
        is_centred = _fits_a_constant(problem, restrictions.may_be_run(), existing)
        return cls._sized(restrictions.block_sizes, len(existing), is_centred)

    @classmethod
    def _sized(cls, sizes: Counts, n_existing: int, is_centred: bool) -> Self:
        roots = np.sqrt(np.append(sizes, n_existing) if n_existing else sizes)
        columns = (null_space(roots[None]) if is_centred else np.eye(len(roots))) / roots[:, None]
        return cls(columns[: len(sizes)], columns[-1], sizes, n_existing, is_centred)

    @property
    def n_columns(self) -> int:
        return int(self.columns.shape[1])

    def merged(self) -> Self:
        """With all the new runs in one block. Any effect that is left, no design can balance."""
        if self.sizes is None:
            return self
        return self._sized(self.sizes.sum(keepdims=True), self.n_existing, self.is_centred)

    def evidence(self, rows: Floats, blocks: Indices, amounts: Floats) -> Evidence:
        """What the block effects leave: differences within each block, and perhaps the total."""
        _, firsts, blocks = np.unique(blocks, return_index=True, return_inverse=True)
        others = np.setdiff1d(np.arange(len(rows)), firsts)
        differences = Split.difference(rows[others], rows[firsts[blocks[others]]])
        total = Split.of(rows).combined(amounts[None])[: int(self.is_centred)]
        sizes = np.bincount(blocks, amounts)

        def weigh(whitened: Floats) -> Floats:
            spread = np.zeros((len(rows), whitened.shape[1]))
            spread[others], sums = whitened[: len(others)], np.zeros_like(spread[firsts])
            np.add.at(sums, blocks, spread * amounts[:, None])
            spread = (spread - (sums / sizes[:, None])[blocks]) * np.sqrt(amounts)[:, None]
            return np.concatenate([spread, whitened[len(others) :] / np.sqrt(amounts.sum())])

        return Split.stack(differences, total), weigh


def usable_rows(problem: Problem) -> NDArray[np.bool_]:
    upper = problem.polytope.upper
    return np.broadcast_to(True if upper is None else upper > 0, problem.space.n_rows)


def _fits_a_constant(problem: Problem, usable: NDArray[np.bool_], existing: Floats) -> bool:
    """Fit some of the rows, and add the one that is missed by most, until none is missed."""
    space, some = problem.space, problem.spanning_space.spanning
    some = some[usable[some]]

    def worst_miss(coefficients: Floats, chunk: Floats, start: int) -> tuple[float, int]:
        misses = np.abs(space.span.whiten(chunk) @ coefficients - 1)
        misses *= usable[start : start + len(chunk)]
        return float(misses.max()), start + int(misses.argmax())

    while True:
        rows = np.concatenate([space.take(some), existing])
        coefficients = np.linalg.lstsq(rows, np.ones(len(rows)))[0]
        if np.abs(rows @ coefficients - 1).max(initial=0) >= 1e-6:
            return False
        miss, row = space.source.reduce(partial(worst_miss, coefficients), lambda each: max(each))
        if miss < 1e-6 or row in some:
            return miss < 1e-6
        some = np.append(some, row)
