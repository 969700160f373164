"""The quantities in the regret guarantees, for one instance and horizon."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

import designlab as dl
from bandits.actions import Actions
from bandits.instances import Instance
from bandits.policies.protocol import checked_horizon
from bandits.tolerance import exceeds


@dataclass(frozen=True)
class Guarantees:
    """Regret rates, all **up to constants** and for T large enough.

    With s = σ² G/2, which is 1 at σ = 1 and G = 2:

    - `min_gap` Δ_min: the least positive gap. `group_gap` Δ_≠: the least gap in the group that
      does not hold the best action; infinite with one group, and 0 with a tie across the groups.
    - `epsilon` ε_T = (s κ* log T / T)^(1/3), and `kappa` = κ(Δ ∨ Δ_≠ ∨ ε_T).
    - Without a bias: `unbiased_worst_case` σ √(d T log(kT)), `ordinary_term` σ² d log T / Δ_min.
    - Fair Phased Elimination: `worst_case` (s κ*)^(1/3) T^(2/3) (log T)^(1/3), and `given_gaps`,
      the ordinary term plus `bias_term` σ² κ log T / Δ_≠².

    With one group, the κ's are 0 and the worst case is the unbiased one. If the bias cannot be
    identified they are infinite.
    """

    horizon: int
    min_gap: float
    group_gap: float
    kappa_star: float
    epsilon: float
    kappa: float
    unbiased_worst_case: float
    ordinary_term: float
    worst_case: float
    bias_term: float

    @property
    def given_gaps(self) -> float:
        return self.ordinary_term + self.bias_term

    @property
    def dominant(self) -> Literal["bias", "ordinary"]:
        """The larger term. If it is the ordinary one, the bias costs nothing extra in order."""
        return "bias" if exceeds(self.bias_term, self.ordinary_term) else "ordinary"

    def __str__(self) -> str:
        return (
            f"Δ_min = {self.min_gap:.4g}, Δ_≠ = {self.group_gap:.4g}, κ* = {self.kappa_star:.4g}, "
            f"ε_T = {self.epsilon:.4g}, κ(Δ ∨ Δ_≠ ∨ ε_T) = {self.kappa:.4g}\n"
            f"Regret rates at T = {self.horizon:,}, up to constants:\n"
            f"{'':30}{'worst case':>12}{'given the gaps':>16}\n"
            f"{'  Phased Elimination, no bias':30}"
            f"{self.unbiased_worst_case:12.4g}{self.ordinary_term:16.4g}\n"
            f"{'  Fair Phased Elimination':30}{self.worst_case:12.4g}{self.given_gaps:16.4g}\n"
            f"The {self.dominant} term dominates "
            f"(bias {self.bias_term:.4g}, ordinary {self.ordinary_term:.4g})."
        )


def guarantees(instance: Instance, horizon: int) -> Guarantees:
    """The rates of Phased Elimination and Fair Phased Elimination; see `Guarantees`."""
    horizon = checked_horizon(horizon)
    actions = Actions.of(instance.covariates, instance.groups)
    actions.require_two_groups("κ, and with it the guarantee,")
    n_actions, n_covariates = instance.covariates.shape
    gaps, variance, log_horizon = instance.gaps, instance.noise**2, math.log(horizon)
    min_gap = float(gaps[gaps > 0].min(initial=math.inf))
    other_group = actions.membership != actions.membership[instance.best]
    group_gap = float(gaps[other_group].min(initial=math.inf))
    unbiased = math.sqrt(variance * n_covariates * horizon * math.log(n_actions * horizon))

    if not other_group.any():
        kappa_star = epsilon = kappa = bias_term = 0.0
        worst_case = unbiased
    elif not actions.identifiable:
        kappa_star = epsilon = kappa = bias_term = worst_case = math.inf
    else:
        kappa_star = float(dl.kappa_star(actions.features).value)
        epsilon = (variance * instance.max_gap / 2 * kappa_star * log_horizon / horizon) ** (1 / 3)
        floored = np.maximum(gaps, max(group_gap, epsilon))
        kappa = float(dl.delta_optimal_design(actions.features, floored).kappa)
        bias_term = variance * kappa * log_horizon / group_gap**2 if group_gap else math.inf
        worst_case = horizon * epsilon
    return Guarantees(
        horizon=horizon,
        min_gap=min_gap,
        group_gap=group_gap,
        kappa_star=kappa_star,
        epsilon=epsilon,
        kappa=kappa,
        unbiased_worst_case=unbiased,
        ordinary_term=variance * n_covariates * log_horizon / min_gap,
        worst_case=worst_case,
        bias_term=bias_term,
    )
