"""Live studies of real people with groups by coin flip: false findings, and the audit's power."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Memory, Parallel, delayed

import bandits
import designlab as dl
from bandits.policies.catalogue import POLICIES
from benchmarks.audit import FILES, POOL_SIZE
from benchmarks.regret.setting import Setting, show

RUNS, HORIZON, NOISE, BIAS = 500, 300, 0.5, 0.4
# That of TeachingRatings' outcome, to which the other files are scaled.
MERIT_SD = 0.555


def people(setting: Setting, name: str) -> pd.DataFrame:
    outcome, covariates = FILES[name]
    table = dl.read_table(setting.data / name)
    merit = table[outcome] * MERIT_SD / table[outcome].std()
    return table[covariates].set_axis(["u", "v"], axis=1).assign(merit=merit)


def one_study(everyone: pd.DataFrame, seed: int, bias: float, **options) -> dict[str, float]:
    """A person's true merit is their real outcome. The status is read after every batch."""
    random = np.random.default_rng(seed)
    pool = everyone.iloc[random.choice(len(everyone), POOL_SIZE, replace=False)]
    merits, sides = pool["merit"].to_numpy(), random.choice([-1, 1], POOL_SIZE)
    found = missed = False
    with tempfile.TemporaryDirectory() as folder:
        study = bandits.Study.create(
            Path(folder, "study.db"),
            pool[["u", "v"]].assign(side=sides),
            group="side",
            model="u + v",
            horizon=HORIZON,
            seed=seed,
            **{"noise": NOISE} | options,
        )
        while len(sheet := study.ask()):
            means = (merits + bias * sides)[sheet["action"]]
            study.tell(sheet.assign(score=random.normal(means, NOISE)))
            status = study.status()
            ranking = status.ranking
            gaps = merits[ranking["action"].iloc[0]] - merits[ranking["action"]]
            found |= status.bias_shown
            missed |= bool(((gaps < ranking["gap_low"]) | (gaps > ranking["gap_high"])).any())
    rated = np.count_nonzero(ranking["pulls"])
    return {"found": found, "a gap missed": missed, "rated": rated, "ratings": status.scored}


def shares(everyone: pd.DataFrame, runs: int, bias: float, options: dict) -> dict[str, float]:
    studies = [one_study(everyone, seed, bias, **options) for seed in range(runs)]
    return dict(pd.DataFrame(studies).mean())


def run(setting: Setting) -> None:
    if setting.data is None:
        print("The audits need --data.")
        return
    cases = [(0.0, {"policy": policy}) for policy in POLICIES]
    cases += [(0.0, {"policy": policy, "noise": None}) for policy in ("audit", "best", "ids")]
    cases += [(0.0, {"policy": "ids", "individual_sd": 0})]
    cases += [(BIAS, {"policy": "audit", "noise": noise}) for noise in (NOISE, None)]
    cached = delayed(Memory(setting.cache, verbose=0).cache(shares))
    for name in FILES:
        everyone = people(setting, name)
        rows = Parallel(setting.jobs)(cached(everyone, RUNS, *case) for case in cases)
        print(f"{name}: shares of {RUNS} studies, at any look")
        show(
            pd.DataFrame(
                {"ω": b, "study": str(o), **r} for (b, o), r in zip(cases, rows, strict=True)
            )
        )
