"""Blocks: each adds an unknown constant to its runs, which costs information about the model."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import null_space

from designlab.checks import Floats
from designlab.exact.layout import Counts
from designlab.rows.space import Space


@dataclass(frozen=True)
class Blocking:
    """Nuisance columns Z for the blocks, with ZᵀZ = I over all the runs.

    Runs already done form one more block. If the model can fit a constant, the block effects
    average to zero over the runs, so its intercept stays estimable. Otherwise they are free.
    """

    columns: Floats
    """One row for each new block. Without blocks: one row, and no columns."""
    existing: Floats
    """The row of the runs already done."""

    @classmethod
    def of(cls, sizes: Counts | None, space: Space, existing: Floats) -> Self:
        """`existing` holds the whitened rows of the earlier runs."""
        if sizes is None:
            return cls(np.zeros((1, 0)), np.zeros(0))
        roots = np.sqrt(np.append(sizes, len(existing)) if len(existing) else sizes)
        is_centred = _fits_a_constant(space, existing)
        columns = (null_space(roots[None]) if is_centred else np.eye(len(roots))) / roots[:, None]
        return cls(columns[: len(sizes)], columns[-1])

    @property
    def n_columns(self) -> int:
        return int(self.columns.shape[1])


def adjusted(weighted: Floats, nuisance: Floats) -> Floats:
    """Rows with the information that is left once these nuisance columns have been fitted."""
    residuals = weighted - nuisance @ np.linalg.lstsq(nuisance, weighted)[0]
    _, strengths, axes = np.linalg.svd(residuals, full_matrices=False)
    # What the blocks absorb leaves rounding error, which must not pass for information.
    real = strengths > 1e-11 * np.linalg.norm(weighted)
    rows: Floats = axes[real] * strengths[real, None]
    return rows


def _fits_a_constant(space: Space, existing: Floats) -> bool:
    rows = np.concatenate([space.take(space.spanning), existing])
    coefficients = np.linalg.lstsq(rows, np.ones(len(rows)))[0]
    span = space.span

    def misfit(chunk: Floats, start: int) -> float:
        return float(np.abs(span.whiten(chunk) @ coefficients - 1).max())

    worst = space.source.reduce(misfit, lambda misfits: max(misfits))
    return bool(worst < 1e-6 and np.abs(rows @ coefficients - 1).max() < 1e-6)
