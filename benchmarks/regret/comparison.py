"""All the policies side by side: which regrets grow linearly, and which level off."""

import pandas as pd

import bandits
from benchmarks.regret.rates import slope
from benchmarks.regret.setting import Setting, panels, show

POLICIES = ["fair", "guarded", "ids", "naive", "phased", "thompson", "linucb"]
HORIZON = 10**10
RUNS = 40


def compare(setting: Setting, instances: dict[str, bandits.Instance], name: str) -> None:
    figure, axes = panels(len(instances))
    rows = []
    for ax, (title, instance) in zip(axes, instances.items(), strict=True):
        print(title, instance, bandits.guarantees(instance, HORIZON), sep="\n", end="\n\n")
        curves = [setting.simulate(instance, policy, HORIZON, RUNS) for policy in POLICIES]
        bandits.plot_regret(pd.concat(curves).query("t >= 100"), title=title, ax=ax)
        times = curves[0].query("t >= 100")["t"]
        ax.plot(times, times * instance.gaps.mean(), "k:", label="uniform")
        ax.legend()
        rows.append((title, "uniform", HORIZON * instance.gaps.mean(), 1, instance.gaps.mean()))
        for policy, curve in zip(POLICIES, curves, strict=True):
            late = curve[curve["t"] >= HORIZON / 10]
            end = curve.iloc[-1]
            growth = round(slope(late["t"], late["regret"]), 2)
            rows.append((title, policy, end["regret"], growth, end["recommended_gap"]))
    columns = ["instance", "policy", "regret", "slope, last decade", "recommended gap"]
    show(pd.DataFrame(rows, columns=columns))
    setting.save(figure, name)


def run_toy(setting: Setting) -> None:
    toy = bandits.Instance.toy(0.1)
    stronger = bandits.Instance(toy.covariates, toy.groups, toy.gamma, -0.2)
    compare(
        setting, {"Toy, h = 0.1 (ω = -0.05)": toy, "The same with ω = -0.2": stronger}, "linear"
    )


def run_files(setting: Setting) -> None:
    if instances := setting.file_instances():
        compare(setting, instances, "files")
