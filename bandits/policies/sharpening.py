"""Pulls that narrow the intervals of some contrasts, the most urgent first."""

from dataclasses import dataclass

import numpy as np

import designlab as dl
from bandits.actions import Counts, Floats
from bandits.policies.allocation import after_pulls, worth_of

# How sharply the weight falls on the contrast that is furthest from being settled.
_FOCUS = 8
_ROUNDS, _ROUNDS_WITH_INDIVIDUALS = 12, 64


@dataclass(frozen=True)
class Knowledge:
    """What `counts` pulls tell, in units of the noise. `ratio` is the individuals' variance."""

    rows: Floats
    counts: Counts
    ratio: float = 0.0

    def sharpened(
        self,
        contrasts: Floats,
        urgency: Floats | None,
        size: int,
        room: Counts,
        *,
        between: tuple[int, Counts] | None = None,
        prices: Floats | float = 1.0,
    ) -> Counts:
        """Up to `size` pulls, chosen greedily by the share of variance removed, per price.

        `urgency` is each contrast's width over the width that would settle it; by default, all
        have the same aim. With `between` a leader and its rivals, contrast j also holds the
        deviation of rival j, less that of the leader.
        """
        counts, chosen = self.counts.astype(float), np.zeros(len(self.rows), dtype=np.int64)
        used = counts > 0
        factor = dl.Precision(self.rows[used], worth_of(counts[used], self.ratio)).covariance_factor
        rounds, scales = _ROUNDS_WITH_INDIVIDUALS if self.ratio else _ROUNDS, None
        while (left := size - int(chosen.sum())) and (is_open := chosen < room).any():
            variances, removed = self._effects(factor, counts, contrasts, between)
            if scales is None:
                scales = 1.0 if urgency is None else urgency**2 / variances
            pressing = scales * variances
            weights = (pressing / pressing.max()) ** (_FOCUS / 2) / variances
            gains = np.where(is_open, removed @ weights / prices, -1)
            pulls = min(left, -(-size // rounds))
            # Further pulls of one individual tell ever less, so a large share goes to several.
            n_picks = min(pulls, int(is_open.sum()) // 8 + 1) if self.ratio else 1
            for action in dl.ties.leading(gains, n_picks):
                more = min(pulls // n_picks, int(room[action] - chosen[action]))
                worth = more / (1 + counts[action] * self.ratio)
                counts[action] += more
                chosen[action] += more
                worth /= 1 + counts[action] * self.ratio
                factor = after_pulls(factor, self.rows[action], worth)
        return chosen

    def _effects(
        self, factor: Floats, counts: Floats, contrasts: Floats, between: tuple[int, Counts] | None
    ) -> tuple[Floats, Floats]:
        """Each contrast's variance, and how much of it one pull of each action removes."""
        # The share of an individual's deviation that its own pulls leave unknown.
        unknown = 1 / (1 + counts * self.ratio)
        rows, own = self.rows @ factor, self.ratio * unknown
        loadings, variances = contrasts @ factor, np.zeros(len(contrasts))
        if between is not None:
            leader, rivals = between
            trusted = (1 - unknown)[:, None] * rows
            loadings, variances = loadings - trusted[rivals] + trusted[leader], own[rivals]
            variances = variances + own[leader]
        covariances = unknown[:, None] * rows @ loadings.T
        if between is not None:
            covariances[rivals, np.arange(len(rivals))] += own[rivals]
            covariances[leader] -= own[leader]
        spread = 1 + own + unknown**2 * np.square(rows).sum(axis=1)
        variances = variances + np.square(loadings).sum(axis=1)
        return np.maximum(variances, 1e-100), covariances**2 / spread[:, None]
