"""The four rates of the toy instance: T^(2/3) against T^(1/2), and 1/h² against 1/h."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

import bandits
from benchmarks.regret.setting import Setting, panels, show

HORIZONS = [10**power for power in range(9, 16)]
LABELS = {"fair": "Fair Phased Elimination", "phased": "Phased Elimination, ω = 0"}


def slope(x: ArrayLike, y: ArrayLike) -> float:
    return float(np.polyfit(np.log(x), np.log(y), 1)[0])


def mean_regret(setting: Setting, policy: str, gap: float, horizon: int, runs: int) -> float:
    toy = bandits.Instance.toy(gap)
    instance = (
        toy if policy == "fair" else bandits.Instance(toy.covariates, toy.groups, toy.gamma, 0)
    )
    return setting.final(instance, policy, horizon, runs, seed=int(1e9 * gap))["regret"]


def run(setting: Setting) -> None:
    figure, (left, right) = panels(2)
    worst = pd.DataFrame({"T": HORIZONS})
    by_gap = pd.DataFrame({"h": np.geomspace(0.002, 0.02, 21)})
    for policy, label in LABELS.items():
        worst[policy] = [
            max(mean_regret(setting, policy, gap, T, 5) for gap in np.geomspace(T**-0.5, 0.5, 60))
            for T in HORIZONS
        ]
        by_gap[policy] = [mean_regret(setting, policy, gap, 10**15, 10) for gap in by_gap["h"]]
        for ax, table, name in (left, worst, "T"), (right, by_gap, "h"):
            fitted = f"{label}: slope {slope(table[name], table[policy]):.2f}"
            ax.loglog(table[name], table[policy], "o-", markersize=4, label=fitted)
            print(f"against {name}, {fitted}")
    rate = [bandits.guarantees(bandits.Instance.toy(), T).worst_case for T in HORIZONS]
    worst["fair / rate"] = worst["fair"] / rate
    show(worst)
    left.loglog(HORIZONS, rate, "k:", label=r"$(\kappa^* \log T)^{1/3}\, T^{2/3}$")
    left.set(xlabel="horizon T", ylabel="mean regret", title="Worst case over the gap h")
    right.set(xlabel="gap h", title="Given the gap, at T = 1e15")
    right.set_xticks([0.002, 0.005, 0.01, 0.02], labels=["0.002", "0.005", "0.01", "0.02"])
    right.set_xticks([], minor=True)
    left.set_ylim(top=1e12)
    for ax in left, right:
        ax.legend()
        ax.grid(alpha=0.3)
    setting.save(figure, "rates")
