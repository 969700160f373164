"""What the policies that refit on all data before each batch have in common."""

import math
from abc import abstractmethod
from typing import Unpack

import numpy as np
from numpy.typing import ArrayLike

import designlab as dl
from bandits.actions import Actions, Counts, Floats, whitening
from bandits.policies.allocation import g_optimal_weights
from bandits.policies.protocol import Policy, PolicyOptions
from bandits.tolerance import first_best, without_dust
from designlab import checks

_GROWTH = 0.1


class PooledPolicy(Policy):
    """Acts on least squares over all data.

    A batch holds at most a tenth of the pulls so far, or exactly `batch_size` if that is set.
    There is no prior, so the units of the covariates and of the feedback do not matter. A `blind`
    policy fits the covariates alone, as if there were no bias.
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
        self._actions = actions = Actions.of(covariates, groups)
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
        self._basis = whitening(features)
        self._features = without_dust(features @ self._basis)
        self._reward_rows = reward_rows @ self._basis

    def recommend(self) -> int:
        if not self._spent:
            return int(np.argmin(self._retired))
        return self._best_present(self._reward_rows @ self._fit().coefficients)

    def _best_present(self, rewards: Floats) -> int:
        present = np.flatnonzero(~self._retired)
        return int(present[first_best(rewards[present], self._level)])

    @property
    def _size(self) -> int:
        size = self.batch_size or max(1, math.ceil(_GROWTH * self._spent))
        return min(size, self.max_batch or size, self.horizon - self._spent)

    def _fit(self) -> "dl.LeastSquares":
        pulled = np.flatnonzero(self._counts)
        return dl.least_squares(
            self._features[pulled], counts=self._counts[pulled], sums=self._sums[pulled]
        )


class AllocatingPolicy(PooledPolicy):
    """Opens with the support of a G-optimal design, and then allocates each batch from the fit."""

    @abstractmethod
    def _allocate(self, fit: "dl.LeastSquares", size: int, among: Counts) -> Counts:
        """At most `size` pulls (exactly, with a `batch_size`), as counts of the actions `among`."""

    def plan(self) -> Counts:
        counts, size = np.zeros_like(self._counts), self._size
        fit = self._fit() if self._spent else None
        # What an action has no room for is planned again, among the others.
        while size and len(among := np.flatnonzero(counts < self._room)):
            if fit is not None and self._reaches(fit, among):
                wanted = self._allocate(fit, size, among)
            else:
                wanted = self._opening(size, among)
            given = np.minimum(wanted, (self._room - counts)[among])
            counts[among] += given
            size = int((wanted - given).sum())
        return counts

    def _reaches(self, fit: "dl.LeastSquares", among: Counts) -> bool:
        """Whether the pulls so far reach every direction that these actions do."""
        if fit.rank == self._features.shape[1]:
            return True
        return bool(fit.rank and fit.estimable(self._features[among]).all())

    def _opening(self, size: int, among: Counts) -> Counts:
        rows = self._features[among]
        weights = g_optimal_weights(rows) if rows.any() else np.full(len(rows), 1 / len(rows))
        support = np.flatnonzero(weights)
        counts = np.zeros(len(among), dtype=np.int64)
        whole_batches = size * math.ceil(len(support) / size)
        counts[support] = dl.apportion(weights[support], whole_batches)
        return counts
