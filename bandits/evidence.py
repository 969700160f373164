"""What some feedback shows about the actions and the groups, at every look."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

import designlab as dl
from bandits.actions import Actions, Counts, Floats
from bandits.tolerance import ROUNDING, tie_scale, without_dust

Intervals = tuple[Floats, Floats, Floats]


class Evidence:
    """Intervals are estimates, lower ends and upper ends, from `designlab.ConfidenceSequence`."""

    def __init__(
        self,
        actions: Actions,
        pulled: Counts,
        scores: Floats,
        *,
        counts: Counts | None = None,
        noise: float | None,
        individual_sd: float | None,
        confidence: float,
        adaptive: bool,
        retired: NDArray[np.bool_],
    ) -> None:
        self.sequence = dl.ConfidenceSequence(
            without_dust(actions.features),
            pulled,
            scores,
            counts=counts,
            noise=noise,
            individual_sd=individual_sd,
        )
        self.confidence, self.retired, self._adaptive = confidence, retired, adaptive
        self._actions, self._targets = actions, without_dust(actions.reward_rows)
        self.is_model_trusted = individual_sd == 0 or not (individual_sd or actions.has_spare)
        self.is_rated = np.isin(np.arange(len(actions.labels)), actions.membership[pulled])
        self._level = (noise or 0) + float(np.abs(scores).max(initial=0))
        self.rounding = ROUNDING * self._level

    @property
    def ratio(self) -> float:
        """The individuals' variance over the noise's, or NaN."""
        return min(self.sequence.individual_sd / self.sequence.noise, 1e6) ** 2

    @cached_property
    def rewards(self) -> Floats:
        rewards = self.sequence.merits(self._targets)
        if np.isnan(rewards).any() and self.is_rated.any() and not self.is_rated.all():
            # A group without scores leaves the average bias unknown, but not the order.
            centre = self._actions.bias_rows[self.is_rated].mean(axis=0)
            shifted = self.sequence.merits(self._targets + centre)
            if not np.isnan(shifted[~self.retired]).any():
                return shifted
        return rewards

    @cached_property
    def order(self) -> Counts:
        """Best first. Ties keep the table's order; then come the unknown, and the retired."""
        known = np.flatnonzero(~np.isnan(self.rewards))
        if len(known):
            scores = self.rewards[known]
            scale = tie_scale(scores, self._level)
            known = known[dl.ties.descending(scores - scores.max(), scale=scale)]
        order = np.append(known, np.flatnonzero(np.isnan(self.rewards)))
        return order[np.argsort(self.retired[order], kind="stable")]

    @property
    def leader(self) -> int:
        return int(self.order[0])

    @cached_property
    def gaps(self) -> Intervals:
        """Below the leader, per action."""
        return self.sequence.gaps(self._targets, self.leader, confidence=self.confidence)

    def rivals(self, precision: float = 0.0) -> Counts:
        """The actions that may yet be better than the leader, by more than this."""
        is_rival = (self.gaps[1] < -precision - self.rounding) & ~self.retired
        return np.flatnonzero(is_rival)

    @property
    def running(self) -> Counts:
        """The leader and those that may be as good, best first. Without a leader, everyone."""
        present = self.order[~self.retired[self.order]]
        is_out = self.gaps[1][present] > self.rounding
        return present if np.isnan(self.rewards[self.leader]) else present[~is_out]

    @cached_property
    def pairs(self) -> tuple[Counts, Counts]:
        """Every two groups, as positions among the labels."""
        earlier, later = np.triu_indices(len(self._actions.labels), 1)
        return earlier, later

    @cached_property
    def _shifts(self) -> Floats:
        """The intervals of the groups' biases, followed by those of the pairs' differences."""
        rows, (earlier, later) = self._actions.bias_rows, self.pairs
        if len(rows) == 1:
            return np.array([[np.nan], [-np.inf], [np.inf]])
        # With two groups there is one number to find, which needs no union.
        asked = rows[1:] if len(rows) == 2 else np.vstack([rows, rows[later] - rows[earlier]])
        found = np.array(
            self.sequence.intervals(asked, confidence=self.confidence, adaptive=self._adaptive)
        )
        return np.hstack([-found[[0, 2, 1]], found, 2 * found]) if len(rows) == 2 else found

    @property
    def biases(self) -> Intervals:
        estimates, lows, highs = self._shifts[:, : len(self._actions.labels)].copy()
        return estimates, lows, highs

    @property
    def differences(self) -> Intervals:
        """How much higher the later group of each of the `pairs` is scored."""
        estimates, lows, highs = self._shifts[:, len(self._actions.labels) :].copy()
        return estimates, lows, highs

    @property
    def is_bias_shown(self) -> bool:
        _, lows, highs = self.differences
        return bool(((lows > 0) | (highs < 0)).any())

    def settles_bias(self, precision: float | None) -> bool:
        """Whether each ω is known this closely or, with no precision, a bias is shown."""
        if precision is None:
            return self.is_bias_shown
        estimates, lows, highs = self.biases
        return bool(np.all(np.maximum(highs - estimates, estimates - lows) <= precision))
