"""The variance with which a set of runs estimates any contrast, once its blocks are fitted."""

from functools import cached_property
from typing import Self

import numpy as np

from designlab.allocation import Allocation
from designlab.analysis.freedom import Freedom
from designlab.checks import Floats
from designlab.covariance import Covariance, RandomEffects
from designlab.models.candidate_set import CandidateSet
from designlab.models.family import NORMAL
from designlab.nuisance import Nuisance
from designlab.regions.summits import highest
from designlab.verbs.estimation import Precision


def _shift(candidates: CandidateSet, runs: Allocation) -> Floats:
    """How a shift of the response, or of a family's linear predictor, enters the runs' rows."""
    if candidates.intercept is not None:
        return runs.rows[:, candidates.intercept]
    if runs.settings is None or candidates.predictors is candidates.source:
        return np.ones(len(runs.rows))
    if candidates.family is NORMAL:
        return 1 / np.sqrt(candidates.model.variances(runs.settings))
    lengths = np.linalg.norm(candidates.model.linear_rows(runs.settings), axis=1)
    return np.asarray(np.linalg.norm(runs.rows, axis=1) / np.where(lengths > 0, lengths, np.inf))


class BlockedPrecision:
    """cᵀV⁺c for V = Σ n aaᵀ, where each row a is extended by its block's columns.

    With the covariance of `shared` random effects, it is that of generalised least squares.
    """

    def __init__(
        self, rows: Floats, nuisance: Floats, counts: Floats, shared: Covariance | None = None
    ) -> None:
        self.rows, self.nuisance, self.counts, self.shared = rows, nuisance, counts, shared
        columns = np.hstack([rows, nuisance])
        self._solver = Precision(self.independent(columns), counts)
        self.rank = self._solver.rank
        self.residual_df = max(Allocation(counts).total - self.rank, 0)

    @classmethod
    def of(cls, candidates: CandidateSet, runs: Allocation) -> Self:
        nuisance, shared = runs.rows[:, :0], None
        if runs.blocks is not None:
            sizes = np.bincount(runs.blocks, runs.amounts)
            effects = Nuisance.of(sizes, candidates.fits_a_constant).columns
            nuisance = effects[runs.blocks] * _shift(candidates, runs)[:, None]
        if runs.grouping is not None:
            loadings = _shift(candidates, runs) * np.sqrt(runs.amounts)
            shared = RandomEffects(runs.grouping.labels, loadings).at(runs.grouping.ratios)
        return cls(runs.rows, nuisance, runs.amounts, shared)

    def independent(self, columns: Floats) -> Floats:
        """These columns of the runs, for as many independent runs with the same information."""
        if self.shared is None:
            return columns
        roots = np.sqrt(self.counts)[:, None]
        return self.shared.decorrelated(columns * roots) / roots

    @cached_property
    def freedom(self) -> Freedom:
        assert self.shared is not None
        columns = np.hstack([self.rows, self.nuisance]) * np.sqrt(self.counts)[:, None]
        basis = self.shared.decorrelated(columns) @ self.factor
        return Freedom(self.shared, basis, self.residual_df)

    def degrees_of_freedom(self, contrasts: Floats, otherwise: float) -> Floats:
        """Satterthwaite's for each contrast, if the runs share random effects."""
        if self.shared is None or not otherwise:
            return np.full(len(contrasts), float(otherwise))
        return self.freedom.of(contrasts @ self.factor[: contrasts.shape[1]])

    @property
    def factor(self) -> Floats:
        """Of the covariance of the terms and then the blocks."""
        return self._solver.covariance_factor

    @property
    def basis(self) -> Floats:
        """For runs made once each: orthonormal, and spanning their `independent` columns."""
        return self.independent(np.hstack([self.rows, self.nuisance])) @ self.factor

    @property
    def root(self) -> Floats:
        """Of the covariance of the terms."""
        return self.factor[: self.rows.shape[1]]

    def covariance(self, contrasts: Floats) -> Floats:
        """Of contrasts of the terms that can all be estimated."""
        factor = contrasts @ self.factor[: contrasts.shape[1]]
        return factor @ factor.T

    def variances(self, contrasts: Floats) -> Floats:
        """In units of the noise variance, and infinite where a row cannot be estimated."""
        missing = self.rows.shape[1] + self.nuisance.shape[1] - contrasts.shape[1]
        padded = np.pad(contrasts, [(0, 0), (0, missing)]) if missing else contrasts
        variances: Floats = self._solver.variance(padded)
        return variances

    def over_candidates(self, candidates: CandidateSet) -> tuple[float, float]:
        """The mean and the largest variance of the predicted mean response."""
        if (region := candidates.searched) is not None:
            mean = float(self.variances(region.prediction_moments).mean())
            worst = highest(region, self.root.T, region.predictions)[0] if mean < np.inf else mean
            return mean, worst

        def summarise(rows: Floats, _: int) -> tuple[float, float]:
            variances = self.variances(rows)
            return float(variances.sum()), float(variances.max())

        total, largest = candidates.predictors.reduce(
            summarise, lambda parts: (sum(p[0] for p in parts), max(p[1] for p in parts))
        )
        return total / candidates.source.n_rows, largest
