"""Fair Phased Elimination (Gaucher, Carpentier and Giraud, NeurIPS 2022)."""

import math
from typing import Unpack

import numpy as np
from numpy.typing import ArrayLike

import designlab as dl
from bandits.actions import Actions, Counts, Floats
from bandits.policies.allocation import cheapest_bias_design, whole_pulls
from bandits.policies.elimination import EliminationPolicy
from bandits.policies.protocol import PolicyOptions
from bandits.tolerance import exceeds, trails


class FairPhasedElimination(EliminationPolicy):
    """Eliminates within each group, and pays for the bias only to choose between the groups.

    `covariates` is k × d, and `groups` holds one of at most two labels per action. With
    n_l = 2σ²(d+1) log(k l(l+1)/δ)/ε_l², m_l = 2σ² log(l(l+1)/δ)/ε_l² and Δ̂ = G at first, phase l:

    1. explores and eliminates within each living group, with n_l pulls each;
    2. ends here if one group is left;
    3. commits to the empirically best action if ε_l <= (σ² κ(Δ̂) log T / T)^(1/3);
    4. pulls ⌈m_l μ⌉ by the Δ̂-optimal design μ over all actions, and fits ω̂;
    5. sets m̂ = aᵀθ̂ - z ω̂ and Δ̂ = min(G, max m̂ - m̂ + 4ε_l) for the phase's actions;
    6. drops a group whose best m̂ is at least 4ε_l below the other's.

    With probability at least 1 - 4δ, the best action survives and Δ̂ >= Δ throughout.
    """

    def __init__(
        self, covariates: ArrayLike, groups: ArrayLike, **options: Unpack[PolicyOptions]
    ) -> None:
        actions = Actions.of(covariates, groups)
        actions.require_two_groups("Fair Phased Elimination")
        actions.require_identifiable()
        super().__init__(actions.features, **options)
        self._actions = actions
        self._sides = actions.features[:, -1]
        self._groups = [np.flatnonzero(self._sides == side) for side in (-1, 1)]
        self._gaps = np.full(len(self._sides), self.max_gap)
        self._fitted_feedback = np.zeros(len(self._sides))
        self._contenders = self.survivors
        self._bias_allocation = np.zeros(len(self._sides))
        self._omega: float | None = None

    def recommend(self) -> int:
        """The best survivor under the latest θ̂ and ω̂; before any ω̂, by all the data."""
        if self._step == "commitment":
            return self._committed_to
        if self._omega is None:
            return self._best_survivor(self._actions.reward_rows @ self._fit_all_data())
        return self._best_survivor(self._fitted_feedback - self._sides * self._omega)

    def _sets(self) -> list[Counts]:
        groups = [members[self._alive[members]] for members in self._groups]
        return [members for members in groups if len(members)]

    def _estimands(self) -> list[tuple[Counts, Floats]]:
        if self._step == "bias":
            return [(np.flatnonzero(~self._retired), self._actions.bias_rows)]
        return super()._estimands()

    def plan(self) -> Counts:
        if self._step == "bias":
            return whole_pulls(self._sample_size(1), self._bias_allocation)
        return super().plan()

    def _advance(self, counts: Counts, sums: Floats) -> None:
        if self._step == "bias":
            self._compare_groups(counts, sums)
            self._open_phase()
            return
        self._contenders = self.survivors
        groups = self._sets()
        for members in groups:
            fitted = self._features[members].dot(self._fit(members, counts, sums))
            self._fitted_feedback[members] = fitted
            self._eliminate(members, fitted)
        if len(groups) == 1:
            self._open_phase()
        else:
            self._commit_or_measure_bias()

    def _commit_or_measure_bias(self) -> None:
        present = ~self._retired
        try:
            design = cheapest_bias_design(self._features[present], self._gaps[present])
        except dl.NotEstimableError:
            if present.all():
                raise
            self._commit(self.recommend(), "the remaining actions cannot measure the bias")
            return
        self._note(kappa=float(design.kappa))
        rate = design.kappa * math.log(self.horizon) / self.horizon
        if not exceeds(self._phase.epsilon, self.noise ** (2 / 3) * rate ** (1 / 3)):
            self._commit(self.recommend(), "a finer estimate of the bias would not repay its cost")
        else:
            self._step, self._bias_allocation[present] = "bias", design.allocation

    def _compare_groups(self, counts: Counts, sums: Floats) -> None:
        self._omega = float(self._fit(counts.nonzero()[0], counts, sums)[-1])
        contenders, margin = self._contenders, 4 * self._phase.epsilon
        sides = self._sides[contenders]
        rewards = self._fitted_feedback[contenders] - sides * self._omega
        shortfall = trails(rewards, self._level) * (rewards.max() - rewards)
        self._gaps[contenders] = np.minimum(self.max_gap, shortfall + margin)
        beaten = trails(rewards, self._level, by=margin)
        unbeaten = sides[~beaten].tolist()
        for side, members in zip((-1, 1), self._groups, strict=True):
            if side not in unbeaten:
                self._alive[members] = False
        self._note(
            omega=self._omega,
            gaps=tuple(self._gaps.tolist()),
            survivors=tuple(self.survivors.tolist()),
        )
