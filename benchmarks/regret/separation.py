"""What Fair Phased Elimination pays as the groups move apart."""

import numpy as np
import pandas as pd
from scipy.stats import gmean

import bandits
import designlab as dl
from benchmarks.regret.rates import slope
from benchmarks.regret.setting import Setting, panels, show

SEPARATIONS = [0.0, 0.2, 0.4, 0.6, 0.75, 0.85, 0.92, 0.96]
HORIZON = 10**12


def two_worlds(separation: float, gap: float) -> bandits.Instance:
    """As the toy, but the poor action is (-ρ, 0) in the other group: its pulls tell ever less."""
    gamma = [(1 + gap) / 2, (1 - gap) / 2]
    return bandits.Instance([[1.0, 0], [0, 1.0], [-separation, 0]], [1, -1, -1], gamma, -gap / 2)


def fixed_gaps(separation: float) -> bandits.Instance:
    """A runner-up in the best action's own group adds Δ_min = 0.004 to Δ_≠ = 0.2."""
    covariates = [[1.0, 0, 0], [0, 1.0, 0], [-separation, 0, 0], [0, 0, 1.0]]
    return bandits.Instance(covariates, [1, -1, -1, 1], [0.6, 0.4, 0.596], -0.1)


def worst_case(setting: Setting, separation: float, horizon: int) -> float:
    return max(
        setting.final(two_worlds(separation, gap), "fair", horizon, 5)["regret"]
        for gap in np.geomspace(2e-4, 0.05, 30)
    )


def run(setting: Setting) -> None:
    rows = []
    for separation in SEPARATIONS:
        geometry = dl.kappa_star(two_worlds(separation, 0.1).features)
        # ε halves from phase to phase, so the worst case is a sawtooth of period 8 in T.
        worst = gmean(
            [worst_case(setting, separation, T) for T in (HORIZON // 2, HORIZON, 2 * HORIZON)]
        )
        rate = bandits.guarantees(two_worlds(separation, 0.1), HORIZON).worst_case
        split = setting.final(fixed_gaps(separation), "fair", HORIZON, 30)
        theory = bandits.guarantees(fixed_gaps(separation), HORIZON)
        rows.append(
            {
                "ρ": separation,
                "bias variance": geometry.bias_variance,
                "κ*": geometry.value,
                "worst case": worst,
                "rate": rate,
                "elimination": split["regret_elimination"],
                "bias": split["regret_bias"],
                "ordinary term": theory.ordinary_term,
                "bias term": theory.bias_term,
                "dominant": theory.dominant,
            }
        )
    table = pd.DataFrame(rows)
    show(table)
    for name in "κ*", "bias variance":
        print(f"worst case against {name}: slope {slope(table[name], table['worst case']):.2f}")

    figure, (left, right) = panels(2)
    left.loglog(table["κ*"], table["worst case"], "o-", label="measured")
    left.loglog(table["κ*"], table["rate"], "k:", label=r"$(\kappa^* \log T)^{1/3}\, T^{2/3}$")
    left.set(xlabel="κ*", ylabel="mean regret", title="Worst case over the gap, near T = 1e12")
    for part, term, colour in ("elimination", "ordinary term", "C0"), ("bias", "bias term", "C1"):
        right.semilogy(table["ρ"], table[part], "o-", color=colour, label=f"{part} steps, measured")
        right.semilogy(table["ρ"], table[term], ":", color=colour, label=f"{term}, no constant")
    right.set(xlabel="separation ρ", title="Fixed gaps: where the regret goes")
    for ax in left, right:
        ax.legend()
        ax.grid(alpha=0.3)
    setting.save(figure, "separation")
