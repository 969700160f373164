"""A regret budget that is below a constant times both rates, whatever the true gaps are."""

import math

import numpy as np

from bandits.actions import Actions, Counts, Floats
from bandits.policies.allocation import cheapest_bias_design
from bandits.tolerance import exceeds

WORST_CASE_CONSTANT = 10
GAPS_CONSTANT = 1000
# Regret may pass the budget 1/p times over with probability p, which adds one budget to its mean.
# So the budget itself is held by narrow bounds, and little has to be spent on proving it.
RISKS = (1 / 8, 1 / 512)
OVERRUNS = 1 / np.array([1, *RISKS])


def bias_variance(actions: Actions) -> float:
    """The least variance of ω̂ per pull; 0 with one group, where there is no bias to learn."""
    if len(actions.labels) == 1:
        return 0.0
    return cheapest_bias_design(actions.features, np.ones(len(actions.features))).kappa


class Budget:
    """Bounds on the gaps, which only tighten, and the budget that follows from them.

    `uppers` has a row for each of the `RISKS`, and a last one that holds as surely as `lower`.
    """

    def __init__(
        self, actions: Actions, horizon: int, noise: float, max_gap: float, max_batch: int | None
    ) -> None:
        (n_actions, self._n_features), log_horizon = actions.features.shape, math.log(horizon)
        self._actions, self._max_gap = actions, max_gap
        self.lower, self.uppers = np.zeros(n_actions), np.full((len(OVERRUNS), n_actions), max_gap)
        self._opening = 2 * max_gap * (n_actions + (max_batch or 0) + log_horizon)
        self._scale = GAPS_CONSTANT * noise**2 * log_horizon
        kappa = max_gap * bias_variance(actions)
        self._worst_case = WORST_CASE_CONSTANT * (
            (noise**2 * kappa * log_horizon * horizon**2) ** (1 / 3)
            + noise * math.sqrt(self._n_features * horizon * math.log(n_actions * horizon))
        )
        self._bias_term, self._is_bias_term_fresh = kappa / max_gap**2, True

    def tighten(self, lower: Floats, uppers: Floats) -> None:
        self.lower = np.maximum(self.lower, lower)
        self.uppers = np.minimum(self.uppers, uppers.clip(0))
        self._is_bias_term_fresh = len(self._actions.labels) == 1

    def loads(self, counts: Counts, gaps: Floats, limit: float = math.inf) -> Floats:
        """Σ N_x gap_x / B_x for each row of gaps, over the overrun that its risk allows.

        The budget's term for the bias takes a design, and is raised only if a load passes `limit`.
        """
        upper = self.uppers[-1]
        least_gap = np.minimum(upper, upper[self.lower > 0].min(initial=self._max_gap))
        ordinary = self._n_features / np.maximum(least_gap, 1e-30 * self._max_gap)
        given_gaps = self._scale * (ordinary + self._bias_term)
        budgets = self._opening + np.minimum(given_gaps, self._worst_case)
        loads: Floats = gaps.clip(0, self._max_gap) @ (counts / budgets) / OVERRUNS
        if self._is_bias_term_fresh or not exceeds(loads.max(), limit):
            return loads
        sides = self._actions.membership
        apart = max(upper[sides == 0].min(), upper[sides == 1].min(), 1e-6 * self._max_gap)
        gaps_at_least = np.maximum(self.lower.clip(0, self._max_gap), apart)
        kappa = cheapest_bias_design(self._actions.features, gaps_at_least).certificate.bound
        self._bias_term, self._is_bias_term_fresh = max(self._bias_term, kappa / apart**2), True
        return self.loads(counts, gaps)
