"""Information-directed sampling against Fair Phased Elimination and Thompson sampling."""

import numpy as np
import pandas as pd
from scipy.stats import gmean

from bandits import Instance
from benchmarks.regret.setting import Setting, panels, show

HORIZONS = {"1e4": 10**4, "1e6": 10**6, "1e8": 10**8}
RUNS = 100
# The policy's constants were chosen on these, and on random instances that are not listed here.
TUNED = {"toy h=0.1", "toy h=0.02", "TeachingRatings"}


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


def compare(setting: Setting, instance: Instance, horizon: int) -> dict[str, float]:
    ids, fair = (setting.final(instance, policy, horizon, RUNS) for policy in ("ids", "fair"))
    return {
        "ids": ids["regret"],
        "±": (ids["regret_high"] - ids["regret_low"]) / 2,
        "fair": fair["regret"],
        "fair/ids": fair["regret"] / ids["regret"],
        "ids p95": ids["regret_p95"],
        "fair p95": fair["regret_p95"],
    }


def run(setting: Setting) -> None:
    table = pd.DataFrame(
        {"instance": name, "T": label}
        | compare(setting, instance, horizon)
        | {"thompson": setting.final(instance, "thompson", horizon, RUNS)["regret"]}
        for name, instance in instances(setting).items()
        for label, horizon in HORIZONS.items()
    )
    table["ids/thompson"] = table["ids"] / table["thompson"]
    show(table)
    kind = table["instance"].str.split().str[0]
    real = ~kind.isin(["toy", "random"])
    subsets = {
        "all": table,
        "not used for tuning": table[~table["instance"].isin(TUNED)],
        "toy": table[kind == "toy"],
        "random": table[kind == "random"],
        "real files": table[real],
    } | {f"T = {label}": table[table["T"] == label] for label in HORIZONS}
    show(
        pd.DataFrame(
            {
                "cases": name,
                "fair/ids, geometric mean": gmean(rows["fair/ids"]),
                "fair/ids, least": rows["fair/ids"].min(),
                "p95 ids/fair, most": (rows["ids p95"] / rows["fair p95"]).max(),
                "ids/thompson, most": rows["ids/thompson"].max(),
            }
            for name, rows in subsets.items()
            if len(rows)
        )
    )


def run_worst_case(setting: Setting) -> None:
    figure, axes = panels(len(HORIZONS))
    rows = []
    for ax, (label, horizon) in zip(axes, HORIZONS.items(), strict=True):
        # The hardest gaps are within a small factor of T^(-1/3).
        gaps = np.geomspace(horizon ** (-1 / 3) / 3, min(0.9, 24 * horizon ** (-1 / 3)), 8)
        table = pd.DataFrame(
            {"h": gap} | compare(setting, Instance.toy(gap, sign=sign), horizon)
            for gap in gaps
            for sign in (1, -1)
        )
        rows.append(
            {
                "T": label,
                "ids worst": table["ids"].max(),
                "fair worst": table["fair"].max(),
                "ratio": table["ids"].max() / table["fair"].max(),
                "ids/fair, most": (1 / table["fair/ids"]).max(),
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
