"""Blocks: each adds an unknown constant to its runs, which costs information about the model."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import null_space

from designlab.appraisal import Evidence
from designlab.checks import Floats, Indices
from designlab.exact.layout import Counts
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
    def of(cls, sizes: Counts | None, problem: Problem, existing: Floats) -> Self:
        """`existing` holds the whitened rows of the earlier runs."""
        if sizes is None:
            return cls(np.zeros((1, 0)), np.zeros(0))
        return cls._sized(sizes, len(existing), _fits_a_constant(problem, existing))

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


def _fits_a_constant(problem: Problem, existing: Floats) -> bool:
    space, usable = problem.space, usable_rows(problem)
    rows = np.concatenate([space.take(problem.spanning_space.spanning), existing])
    coefficients = np.linalg.lstsq(rows, np.ones(len(rows)))[0]

    def misfit(chunk: Floats, start: int) -> float:
        misfits = np.abs(space.span.whiten(chunk) @ coefficients - 1)
        return float(misfits.max(initial=0, where=usable[start : start + len(chunk)]))

    worst = space.source.reduce(misfit, lambda misfits: max(misfits))
    return bool(worst < 1e-6 and np.abs(rows @ coefficients - 1).max(initial=0) < 1e-6)
