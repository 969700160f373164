"""Information-directed sampling for biased feedback."""

import math
from typing import Unpack

import numpy as np
from numpy.typing import ArrayLike, NDArray

import designlab as dl
from bandits.actions import Counts, Floats
from bandits.policies.allocation import after_pulls
from bandits.policies.pooled import AllocatingPolicy
from bandits.policies.protocol import PolicyOptions
from bandits.tolerance import ceiling, differences, exceeds, trails

# One setting for all instances; docs/regret.md says which instances chose it.
_VARIANCE_INFLATION = 1.3
_RIVAL_SHARPNESS = 3
_MAX_STAKE = 4.0
_MAX_INFORMATION_GROWTH = 0.3
_FEATURES_PER_ROUND = 5

# The normal tail is still a positive float here, so the nearest rivals never tie at zero.
_MAX_Z_SCORE = 30.0


class InformationDirectedSampling(AllocatingPolicy):
    """Pays for a poor action only when what it reveals about the best one is worth the regret.

    `covariates` is k × d, and `groups` holds k labels, of any number of groups. All data are
    pooled into θ̂ and V. The *leader* has the best fitted reward. Rival j trails it by g_j, along
    the contrast c_j, and under N(θ̂, 1.3 σ²V⁻¹) is expected to beat it by e_j.

    - Action x is charged Δ_x = g_x + stake × max_j e_j. The stake, min(4, ½ √((T - t)/t)), makes
      knowledge worth more while much of the horizon remains.
    - Its information I_x is the share of the variance of c_jᵀθ̂ that one pull removes, averaged
      over the rivals with weights e_j³.
    - The batch mixes the leader with one explorer so as to minimise Δ²/I (Russo and Van Roy).

    A batch holds at most a tenth of the pulls so far, and ends early once exploring has raised
    det V by 30% per five features: O(log T) batches. With `batch_size`, it is filled by repeating
    the choice as if the earlier pulls had left θ̂ unchanged. Whenever t passes a power of 4, the
    least known action gets a pull, so exploration never ends. No regret bound is proven.
    """

    def __init__(
        self,
        covariates: ArrayLike,
        groups: ArrayLike,
        *,
        batch_size: int | None = None,
        **options: Unpack[PolicyOptions],
    ) -> None:
        super().__init__(covariates, groups, batch_size=batch_size, **options)

    def _rivals(self, fit: "dl.LeastSquares", leader: int) -> NDArray[np.bool_]:
        """The actions that are worth telling from the leader."""
        return ~self._retired

    def _allocate(self, fit: "dl.LeastSquares", size: int, among: Counts) -> Counts:
        rows, reward_rows = self._features[among], self._reward_rows[among]
        rewards, factor = reward_rows @ fit.coefficients, fit.covariance_factor
        behind = trails(rewards, self._level)
        leader = int(np.argmin(behind))
        gaps = behind * (rewards.max() - rewards) / self.noise
        contrasts = differences(reward_rows, leader)
        contrasts[~self._rivals(fit, among[leader])[among]] = 0
        random = self.generator()
        counts = np.zeros(len(among), dtype=np.int64)
        left = size
        rounds = size if self.batch_size else math.ceil(len(factor) / _FEATURES_PER_ROUND)
        for _ in range(rounds):
            features = rows @ factor
            leverages = np.einsum("ij,ij->i", features, features)
            t = self._spent + size - left
            stake = min(_MAX_STAKE, math.sqrt((self.horizon - t) / t) / 2)
            explorer, share = _best_mixture(
                features, leverages, contrasts @ factor, gaps, leader, stake
            )
            pulls = left
            if exceeds(share * left * leverages[explorer], _MAX_INFORMATION_GROWTH):
                enough = ceiling(_MAX_INFORMATION_GROWTH / leverages[explorer])
                pulls = min(left, ceiling(enough / share))
            explored = min(pulls, math.floor(share * pulls + random.random()))
            chosen = [(leader, pulls - explored), (explorer, explored)]
            if _powers_of_four(t + pulls) > _powers_of_four(t):
                donor = int(explored == pulls)
                chosen[donor] = chosen[donor][0], chosen[donor][1] - 1
                chosen.append((dl.ties.first_largest(leverages), 1))
            for action, count in chosen:
                counts[action] += count
            left -= pulls
            if not left:
                break
            for action, count in chosen:
                factor = after_pulls(factor, rows[action], count)
        return counts


def _best_mixture(
    features: Floats, leverages: Floats, contrasts: Floats, gaps: Floats, leader: int, stake: float
) -> tuple[int, float]:
    """The explorer and its share, in coordinates where V = I and σ = 1."""
    from scipy.special import ndtr

    variances = np.einsum("ij,ij->i", contrasts, contrasts)
    rivals = np.flatnonzero(variances)
    if not len(rivals):
        return leader, 0.0
    contrasts, variances = contrasts[rivals], variances[rivals]
    deviations = np.sqrt(_VARIANCE_INFLATION * variances)
    z = np.minimum(gaps[rivals] / deviations, _MAX_Z_SCORE)
    improvements = deviations * (np.exp(-z * z / 2) / math.sqrt(2 * math.pi) - z * ndtr(-z))
    weights = (improvements / improvements.max()) ** _RIVAL_SHARPNESS / variances
    information = np.einsum("ij,ij->i", features @ (contrasts.T * weights @ contrasts), features)
    information /= 1 + leverages

    regret, free = stake * improvements.max(), information[leader]
    # Information is a share of this much, so it may be 0 but for rounding on that scale.
    most = weights @ variances * leverages / (1 + leverages)
    candidates = np.flatnonzero(information - free > dl.ties.TOLERANCE * most)
    if not len(candidates):
        return leader, 0.0
    extra, cost = information[candidates] - free, gaps[candidates]
    # (regret + p cost)²/(free + p extra) is convex in p, and least here.
    shares = np.clip(regret / np.maximum(cost, 1e-9 * regret) - 2 * free / extra, 0, 1)
    merits = np.sqrt(np.maximum(free + shares * extra, 0)) / (regret + shares * cost)
    best = dl.ties.first_largest(merits)
    return int(candidates[best]), float(shares[best])


def _powers_of_four(t: int) -> int:
    """How many of 16, 64, 256, … are at most t."""
    return max(0, (t.bit_length() - 3) // 2)
