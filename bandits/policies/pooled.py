"""What the policies that refit on all data before each batch have in common."""

import math
from abc import abstractmethod
from typing import Unpack

import numpy as np
from numpy.typing import ArrayLike

import designlab as dl
from bandits.actions import Actions, Counts, whitening
from bandits.batch import Purpose
from bandits.policies.allocation import g_optimal_weights
from bandits.policies.protocol import Policy, PolicyOptions
from bandits.tolerance import first_best, without_dust
from designlab import checks

_GROWTH = 0.1


class PooledPolicy(Policy):
    """Opens with the support of a G-optimal design, then acts on least squares over all data.

    A batch holds at most a tenth of the pulls so far, or exactly `batch_size` if that is set.
    There is no prior, so the units of the covariates and of the feedback do not matter, and
    `max_gap` is not used. A `blind` policy fits the covariates alone, as if there were no bias.
    """

    def __init__(
        self,
        covariates: ArrayLike,
        groups: ArrayLike,
        *,
        blind: bool = False,
        batch_size: int | None = None,
        **options: Unpack[PolicyOptions],
    ) -> None:
        actions = Actions.of(covariates, groups)
        super().__init__(len(actions.features), **options)
        self.batch_size = (
            None if batch_size is None else checks.positive_integer(batch_size, "batch_size")
        )
        if self.batch_size is not None:
            self.max_batch = min(self.batch_size, self.max_batch or self.batch_size)
        if blind:
            features = reward_rows = actions.covariates
            if not features.any():
                raise dl.NotEstimableError("the covariates are all zero: there is nothing to fit")
        else:
            actions.require_identifiable()
            features, reward_rows = actions.features, actions.reward_rows
        basis = whitening(features)
        self._features = without_dust(features @ basis)
        self._reward_rows = reward_rows @ basis

    def recommend(self) -> int:
        if not self._spent:
            return 0
        return first_best(self._reward_rows @ self._fit().coefficients, self._level)

    @property
    def _purpose(self) -> Purpose:
        return "adaptive"

    @abstractmethod
    def _allocate(self, fit: "dl.LeastSquares", size: int) -> Counts:
        """At most `size` pulls (exactly, with a `batch_size`), given a fit of full rank."""

    def _plan(self) -> Counts:
        size = self.batch_size or max(1, math.ceil(_GROWTH * self._spent))
        size = min(size, self.max_batch or size, self.horizon - self._spent)
        if self._spent:
            fit = self._fit()
            if fit.rank == self._features.shape[1]:
                return self._allocate(fit, size)
        weights = g_optimal_weights(self._features)
        support = np.flatnonzero(weights)
        counts = np.zeros_like(self._counts)
        whole_batches = size * math.ceil(len(support) / size)
        counts[support] = dl.apportion(weights[support], whole_batches)
        return counts

    def _fit(self) -> "dl.LeastSquares":
        pulled = np.flatnonzero(self._counts)
        return dl.least_squares(
            self._features[pulled], counts=self._counts[pulled], sums=self._sums[pulled]
        )
