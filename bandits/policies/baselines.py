"""LinUCB and Thompson sampling, in batches. On the full model both can suffer linear regret."""

from abc import abstractmethod

import numpy as np

import designlab as dl
from bandits.actions import Counts
from bandits.policies.pooled import AllocatingPolicy
from bandits.tolerance import ceiling, exceeds, first_best, trails

_MAX_DRAWS = 256


class _Baseline(AllocatingPolicy):
    """Shares a batch evenly among some choices, and ends it once one of them has doubled det V."""

    @abstractmethod
    def _choices(self, fit: "dl.LeastSquares", size: int, among: Counts) -> Counts:
        """Up to `size` positions in `among`, with repeats."""

    def _allocate(self, fit: "dl.LeastSquares", size: int, among: Counts) -> Counts:
        choices, n_actions = self._choices(fit, size, among), len(among)
        votes = np.bincount(choices, minlength=n_actions)
        each, extra = divmod(size, len(choices))
        growth = float(
            np.max(votes * np.sum((self._features[among] @ fit.covariance_factor) ** 2, axis=1))
        )
        if self.batch_size is None and exceeds(each * growth, 1):
            each, extra = ceiling(1 / growth), 0
        return each * votes + np.bincount(choices[:extra], minlength=n_actions)


class LinUCB(_Baseline):
    """Plays the action with the highest upper confidence bound on its reward.

    The bounds are self-normalised, at level δ. For `blind` and `batch_size`, see `PooledPolicy`.
    """

    def _choices(self, fit: "dl.LeastSquares", size: int, among: Counts) -> Counts:
        rows = self._reward_rows[among]
        widths = fit.anytime_width(
            rows,
            horizon=self.horizon,
            noise=self.noise,
            failure_probability=self.failure_probability,
        )
        return np.array(
            [first_best(rows @ fit.coefficients + np.nan_to_num(widths, posinf=0), self._level)]
        )


class ThompsonSampling(_Baseline):
    """Plays each action with the probability that its reward is the best under N(θ̂, σ²V⁻¹).

    Each pull has its own draw of θ; a batch of more than 256 pulls is shared among 256 draws.
    For `blind` and `batch_size`, see `PooledPolicy`.
    """

    def _choices(self, fit: "dl.LeastSquares", size: int, among: Counts) -> Counts:
        # A draw refits the data with fresh noise on each action's sum. That takes V⁻¹ alone,
        # where normals times the factor would depend on its arbitrary signs and pivots.
        pulled, factor = np.flatnonzero(self._counts), fit.covariance_factor
        loadings = np.sqrt(self._counts[pulled])[:, None] * self._features[pulled] @ factor
        normals = self.generator().standard_normal((min(size, _MAX_DRAWS), len(pulled)))
        draws = fit.coefficients + self.noise * normals @ loadings @ factor.T
        return np.asarray(
            np.argmin(trails(draws @ self._reward_rows[among].T, self._level), axis=1)
        )
