"""How often a live study's interval for the bias misses, and how often it warns for nothing."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Memory, Parallel, delayed

import bandits
import designlab as dl
from benchmarks.regret.setting import Setting, show

RUNS = 100
HORIZON = 500
BATCH_SIZE = 25


def one_study(instance: bandits.Instance, seed: int) -> dict[str, float]:
    table = pd.DataFrame(instance.covariates).add_prefix("x")
    model = " + ".join(["0", *table.columns])
    random = np.random.default_rng([seed, 1])
    missed = fixed_missed = warned = False
    with tempfile.TemporaryDirectory() as folder:
        study = bandits.Study.create(
            Path(folder, "study.db"),
            table.assign(group=instance.groups),
            group="group",
            model=model,
            horizon=HORIZON,
            noise=instance.noise,
            individual_sd=0,
            seed=seed,
            batch_size=BATCH_SIZE,
        )
        while len(sheet := study.ask()):
            means = instance.mean_feedback[sheet["action"]]
            study.tell(sheet.assign(score=random.normal(means, instance.noise)))
            status = study.status()
            bias = status.groups.iloc[-1]
            pulls = status.ranking.sort_values("action")["pulls"].to_numpy()
            fit = dl.least_squares(instance.features, counts=pulls, sums=0 * pulls)
            variance = fit.variance(np.eye(instance.features.shape[1])[-1:])[0]
            fixed_width = 1.96 * instance.noise * np.sqrt(variance)
            missed |= not bias["low"] <= instance.omega <= bias["high"]
            fixed_missed |= abs(bias["bias"] - instance.omega) > fixed_width
            warned |= bool(status.warnings)
    return {
        "ever missed": missed,
        "1.96 standard errors ever missed": fixed_missed,
        "final width ratio": (bias["high"] - bias["bias"]) / fixed_width,
        "ever warned": warned,
    }


def run(setting: Setting) -> None:
    cached = delayed(Memory(setting.cache, verbose=0).cache(one_study))
    rows = []
    for name, instance in {
        "toy h=0.1": bandits.Instance.toy(0.1),
        "random 20x3 ρ=0.5": bandits.Instance.random(20, 3, separation=0.5, rng=102),
    }.items():
        studies = Parallel(setting.jobs)(cached(instance, seed) for seed in range(RUNS))
        rows.append({"instance": name, **pd.DataFrame(studies).mean()})
    print(f"Shares of {RUNS} studies, each looked at {HORIZON // BATCH_SIZE} times, at 95%:")
    show(pd.DataFrame(rows))
