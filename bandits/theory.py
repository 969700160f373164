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

    `proven` is the bound on Fair Phased Elimination's mean regret with all its constants, and is
    infinite if the instance breaks an assumption, which `broken` then names. A bound is vacuous
    unless it is below `uniform`, the regret of playing every action equally often.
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
    proven: float = math.inf
    uniform: float = math.nan
    broken: tuple[str, ...] = ()

    @property
    def vacuous(self) -> bool:
        return not self.proven < self.uniform

    @property
    def given_gaps(self) -> float:
        return self.ordinary_term + self.bias_term

    @property
    def dominant(self) -> Literal["bias", "ordinary"]:
        """The larger term. If it is the ordinary one, the bias costs nothing extra in order."""
        return "bias" if exceeds(self.bias_term, self.ordinary_term) else "ordinary"

    def __str__(self) -> str:
        if self.broken:
            worth = f"No bound applies: {', and '.join(self.broken)}. Uniform play loses"
        else:
            verdict = "which is vacuous: uniform" if self.vacuous else "where uniform"
            worth = f"With its constants the bound is {self.proven:.3g}, {verdict} play loses"
        return (
            f"Δ_min = {self.min_gap:.4g}, Δ_≠ = {self.group_gap:.4g}, κ* = {self.kappa_star:.4g}, "
            f"ε_T = {self.epsilon:.4g}, κ(Δ ∨ Δ_≠ ∨ ε_T) = {self.kappa:.4g}\n"
            f"Regret rates at T = {self.horizon:,}, up to constants:\n"
            f"{'':30}{'worst case':>12}{'given the gaps':>16}\n"
            f"{'  Phased Elimination, no bias':30}"
            f"{self.unbiased_worst_case:12.4g}{self.ordinary_term:16.4g}\n"
            f"{'  Fair Phased Elimination':30}{self.worst_case:12.4g}{self.given_gaps:16.4g}\n"
            f"The {self.dominant} term dominates "
            f"(bias {self.bias_term:.4g}, ordinary {self.ordinary_term:.4g}).\n"
            f"{worth} {self.uniform:.3g}."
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
        kappa_star = bias_variance = epsilon = kappa = bias_term = 0.0
        worst_case = unbiased
    elif not actions.identifiable:
        kappa_star = bias_variance = epsilon = kappa = bias_term = worst_case = math.inf
    else:
        geometry = dl.kappa_star(actions.features)
        kappa_star, bias_variance = float(geometry.value), geometry.bias_variance
        epsilon = (variance * instance.max_gap / 2 * kappa_star * log_horizon / horizon) ** (1 / 3)
        floored = np.maximum(gaps, max(group_gap, epsilon))
        kappa = float(dl.delta_optimal_design(actions.features, floored).kappa)
        bias_term = variance * kappa * log_horizon / group_gap**2 if group_gap else math.inf
        worst_case = horizon * epsilon
    breaches = {
        "individuals stray from the model": instance.deviations.any(),
        "the noise is larger than stated": instance.stated_noise < instance.noise,
        "the residuals have heavier tails than the stated noise allows": _is_heavy(instance),
        "a gap is above max_gap": exceeds(gaps.max(), instance.max_gap),
        "the bias cannot be identified": not actions.identifiable,
    }
    broken = tuple(cause for cause, holds in breaches.items() if holds)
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
        proven=(
            math.inf
            if broken
            else _proven(instance, bias_variance, horizon, min_gap, group_gap, kappa)
        ),
        uniform=horizon * float(gaps.mean()),
        broken=broken,
    )


def _is_heavy(instance: Instance) -> bool:
    """Whether the residuals' moment generating function passes that of a normal law somewhere."""
    if instance.residuals is None:
        return False
    scaled = instance.residuals / instance.stated_noise
    slopes = np.outer([-2, 2], np.geomspace(1e-3, 1, 60)).ravel() * np.abs(scaled).max()
    return any(np.logaddexp.reduce(s * scaled) > s * s / 2 + math.log(len(scaled)) for s in slopes)


def _proven(
    instance: Instance,
    bias_variance: float,
    horizon: int,
    min_gap: float,
    group_gap: float,
    kappa: float,
) -> float:
    """The theorem of docs/guarantees.md, in its letters."""
    (k, p), noise, largest = instance.features.shape, instance.stated_noise, instance.max_gap
    if horizon < 3:
        return horizon * largest
    phases = max(1, math.log(horizon, 4) + math.log2(largest / noise))
    logs, dearest = math.log(k * phases * (phases + 1) * horizon), largest * bias_variance
    worst_case = 114 * noise * math.sqrt(p * logs * horizon)
    worst_case += 27 * logs * (noise**2 * dearest * (horizon / math.log(horizon)) ** 2) ** (1 / 3)
    slip = 17 * k ** (7 / 16) * horizon ** (-9 / 16)
    bias = (17 * kappa + slip * dearest) / group_gap**2 if group_gap else math.inf
    given_gaps = noise**2 * logs * (3200 * p / min_gap + 5808 * bias)
    steps = min(phases, math.log2(max(8 * largest / group_gap, 1))) if group_gap else phases
    return float(min(worst_case, given_gaps) + largest * ((10 + steps) * k + 4))
