"""Guarded and information-directed sampling against Fair Phased Elimination and the baselines."""

import numpy as np
import pandas as pd
from scipy.stats import gmean

from bandits import Instance
from benchmarks.regret.separation import fixed_gaps, two_worlds
from benchmarks.regret.setting import Setting, panels, show

HORIZONS = {"1e4": 10**4, "1e6": 10**6, "1e8": 10**8}
RUNS = 100
# The policies' constants were chosen on these, and on instances that are not listed here.
TUNED = {"toy h=0.1", "toy h=0.02", "TeachingRatings", "ρ=0.99 h=0.001"}


def instances(setting: Setting) -> dict[str, Instance]:
    return {
        "toy h=0.1": Instance.toy(0.1),
        "toy h=0.02": Instance.toy(0.02),
        "toy h=0.2 s=-1": Instance.toy(0.2, sign=-1),
        "toy h=0.05 s=-1": Instance.toy(0.05, sign=-1),
        "random 20x3 ρ=0.2": Instance.random(20, 3, separation=0.2, rng=101),
        "random 20x3 ρ=0.5": Instance.random(20, 3, separation=0.5, rng=102),
        "random 50x4 ρ=0.5": Instance.random(50, 4, separation=0.5, rng=103),
        "random 20x3 ρ=0.8": Instance.random(20, 3, separation=0.8, rng=104),
    } | setting.file_instances()


def hard_instances() -> dict[str, Instance]:
    """Nearly separated groups, and tiny gaps."""
    return {
        "ρ=0.99 h=0.001": two_worlds(0.99, 0.001),
        "ρ=0.999 h=0.0001": two_worlds(0.999, 0.0001),
        "ρ=0.9 h=0.003": two_worlds(0.9, 0.003),
        "ρ=0.98 h=0.3": two_worlds(0.98, 0.3),
        "toy h=0.0005": Instance.toy(0.0005),
        "Δ_min=0.004 ρ=0.6": fixed_gaps(0.6),
        "random 20x3 ρ=0.97": Instance.random(20, 3, separation=0.97, rng=105),
    }


def compare(
    setting: Setting, instance: Instance, horizon: int, policies=("guarded", "ids", "fair")
) -> dict[str, float]:
    finals = {policy: setting.final(instance, policy, horizon, RUNS) for policy in policies}
    means = {policy: final["regret"] for policy, final in finals.items()}
    tails = {f"{policy} p95": final["regret_p95"] for policy, final in finals.items()}
    return means | {"uniform": horizon * instance.gaps.mean()} | tails


def tabulate(setting: Setting, worlds: dict[str, Instance], *policies: str) -> None:
    table = pd.DataFrame(
        {"instance": name, "T": label}
        | compare(setting, instance, horizon, ("guarded", "ids", "fair", *policies))
        for name, instance in worlds.items()
        for label, horizon in HORIZONS.items()
    )
    show(table)
    subsets = {"all": table, "not used for tuning": table[~table["instance"].isin(TUNED)]}
    subsets |= {f"T = {label}": table[table["T"] == label] for label in HORIZONS}
    ratios = [("fair", "guarded"), ("fair", "ids"), ("guarded", "ids")]
    show(
        pd.DataFrame(
            {"cases": name, "ratio": f"{top}/{bottom}"}
            | {f.__name__: f(rows[top] / rows[bottom]) for f in (gmean, min, max)}
            for top, bottom in ratios
            for name, rows in subsets.items()
        )
    )


def run(setting: Setting) -> None:
    tabulate(setting, instances(setting), "thompson")


def run_hard(setting: Setting) -> None:
    tabulate(setting, hard_instances())


def run_misspecified(setting: Setting) -> None:
    worlds = {"toy h=0.2, noise stated at 1/3": Instance.toy(0.2).misspecified(stated_noise=1 / 3)}
    for seed in range(301, 307):
        exact = Instance.random(200, 3, rng=seed)
        worlds[f"200x3 straying by 0.1, {seed}"] = exact.misspecified(individual_sd=0.1, rng=seed)
    rows = []
    for name, instance in worlds.items():
        row = {"instance": name, "uniform": 10**8 * instance.gaps.mean()}
        for policy in "guarded", "ids", "fair":
            runs = setting.simulate(
                instance, policy, 10**8, RUNS, checkpoints=[10**8], by_replication=True
            )
            row[policy] = runs["regret"].mean()
            row[f"{policy}, wrong"] = np.count_nonzero(runs["recommended_gap"])
        rows.append(row)
    print(f"Mean regret at T = 1e8, and how many of {RUNS} runs end on a wrong action:")
    show(pd.DataFrame(rows))


def run_worst_case(setting: Setting) -> None:
    figure, axes = panels(len(HORIZONS))
    rows = []
    for ax, (label, horizon) in zip(axes, HORIZONS.items(), strict=True):
        # The hardest gaps are within a small factor of T^(-1/3).
        gaps = np.geomspace(horizon ** (-1 / 3) / 3, min(0.9, 24 * horizon ** (-1 / 3)), 8)
        table = pd.DataFrame(
            {"h": gap} | compare(setting, Instance.toy(gap, sign=sign), horizon, ("ids", "fair"))
            for gap in gaps
            for sign in (1, -1)
        )
        rows.append(
            {
                "T": label,
                "ids worst": table["ids"].max(),
                "fair worst": table["fair"].max(),
                "ratio": table["ids"].max() / table["fair"].max(),
                "ids/fair, most": (table["ids"] / table["fair"]).max(),
                "p95 ids/fair, most": (table["ids p95"] / table["fair p95"]).max(),
            }
        )
        worse_sign = table.groupby("h").max()
        for policy, colour in ("fair", "C0"), ("ids", "C1"):
            ax.loglog(worse_sign[policy], "o-", color=colour, label=f"{policy}, mean")
            ax.loglog(
                worse_sign[f"{policy} p95"], ":", color=colour, label=f"{policy}, 95th percentile"
            )
        ax.set(xlabel="gap h", ylabel="regret", title=f"Toy, T = {label}")
        ax.grid(alpha=0.3)
        ax.legend()
    show(pd.DataFrame(rows))
    setting.save(figure, "worst-case")
