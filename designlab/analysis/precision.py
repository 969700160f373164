"""The variance with which a set of runs estimates any contrast, once its blocks are fitted."""

from typing import Self

import numpy as np

from designlab.analysis.model import Model
from designlab.analysis.runs import Runs, total_of
from designlab.checks import Floats, Indices
from designlab.errors import DesignError
from designlab.estimation import LeastSquares
from designlab.rows.source import MAX_COLUMNS


def block_effects(model: Model, blocks: Indices | None, counts: Floats) -> Floats:
    """Each block's effect in terms of the free ones: shape (blocks, free effects).

    If the model can fit a constant, the effects average to zero over the runs, so that the
    intercept and the predictions refer to the average block. Otherwise every effect is free.
    """
    if blocks is None:
        return np.zeros((1, 0))
    sizes = np.bincount(blocks, counts)
    if len(sizes) > MAX_COLUMNS:
        raise DesignError(f"{len(sizes):,} blocks are more than the limit of {MAX_COLUMNS:,}")
    effects = np.eye(len(sizes))
    return (effects - sizes / sizes.sum())[:, 1:] if model.fits_a_constant else effects


class Precision:
    """cᵀV⁺c for V = Σ n aaᵀ, where each row a is extended by its block's columns."""

    def __init__(self, rows: Floats, nuisance: Floats, counts: Floats) -> None:
        self.rows, self.nuisance, self.counts = rows, nuisance, counts
        self._solver = LeastSquares(np.hstack([rows, nuisance]), counts, np.zeros(len(rows)))
        self.rank = self._solver.rank
        self.residual_df = max(total_of(counts) - self.rank, 0)

    @classmethod
    def of(cls, model: Model, runs: Runs) -> Self:
        nuisance = np.zeros((len(runs.rows), 0))
        if runs.blocks is not None:
            constant = model.constant_column(runs.rows, runs.settings)
            effects = block_effects(model, runs.blocks, runs.counts)
            nuisance = effects[runs.blocks] * constant[:, None]
        return cls(runs.rows, nuisance, runs.counts)

    def covariance(self, contrasts: Floats) -> Floats:
        """Of contrasts of the terms that can all be estimated."""
        factor = contrasts @ self._solver.covariance_factor[: contrasts.shape[1]]
        return factor @ factor.T

    def variances(self, contrasts: Floats) -> Floats:
        """In units of the noise variance, and infinite where a row cannot be estimated."""
        missing = self.rows.shape[1] + self.nuisance.shape[1] - contrasts.shape[1]
        padded = np.pad(contrasts, [(0, 0), (0, missing)]) if missing else contrasts
        variances: Floats = self._solver.variance(padded)
        return variances

    def over_candidates(self, model: Model) -> tuple[float, float]:
        """The mean and the largest variance of the predicted mean response."""

        def summarise(rows: Floats, _: int) -> tuple[float, float]:
            variances = self.variances(rows)
            return float(variances.sum()), float(variances.max())

        total, largest = model.predictors.reduce(
            summarise, lambda parts: (sum(p[0] for p in parts), max(p[1] for p in parts))
        )
        return total / model.source.n_rows, largest
