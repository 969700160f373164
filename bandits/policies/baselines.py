"""LinUCB and Thompson sampling, in batches. On the full model both can suffer linear regret."""

import math

import numpy as np

from bandits.actions import Floats, Integers
from bandits.confidence import anytime_widths
from bandits.policies.pooled import PooledPolicy

_MAX_DRAWS = 256


class LinUCB(PooledPolicy):
    """Plays the action with the highest upper confidence bound on its reward.

    The bounds are self-normalised, at level δ. A batch also ends once it has doubled det V.
    Takes `blind=` and `batch_size=`; see `PooledPolicy`.
    """

    def _allocate(self, theta: Floats, factor: Floats, size: int) -> Integers:
        widths = anytime_widths(
            self._reward_rows,
            factor,
            horizon=self.horizon,
            noise=self.noise,
            failure_probability=self.failure_probability,
        )
        action = np.argmax(self._reward_rows @ theta + widths)
        leverage = float(np.sum((self._features[action] @ factor) ** 2))
        if self.batch_size is None and size * leverage > 1:
            size = math.ceil(1 / leverage)
        counts = np.zeros_like(self._counts)
        counts[action] = size
        return counts


class ThompsonSampling(PooledPolicy):
    """Plays each action with the probability that its reward is the best under N(θ̂, σ²V⁻¹).

    Each pull has its own draw of θ; a batch of more than 256 pulls is shared among 256 draws.
    Takes `blind=` and `batch_size=`; see `PooledPolicy`.
    """

    def _allocate(self, theta: Floats, factor: Floats, size: int) -> Integers:
        n_draws = min(size, _MAX_DRAWS)
        draws = (
            theta + self.noise * self._random().standard_normal((n_draws, len(theta))) @ factor.T
        )
        winners = np.argmax(draws @ self._reward_rows.T, axis=1)
        each, extra = divmod(size, n_draws)
        n_actions = len(self._counts)
        counts = each * np.bincount(winners, minlength=n_actions)
        return counts + np.bincount(winners[:extra], minlength=n_actions)
