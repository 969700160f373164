"""Where the regret benchmarks read, run and draw."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from joblib import Memory
from matplotlib.figure import Figure

import bandits
import designlab as dl

# Outcome, group and model of each file, all from the Rdatasets collection.
FILES = {
    "TeachingRatings": ("eval", "gender", "age + beauty + allstudents"),
    "CPS1985": ("wage", "gender", "education + experience"),
    "Salaries": ("salary", "sex", "`yrs.since.phd` + `yrs.service`"),
}


@dataclass(frozen=True)
class Setting:
    data: Path | None
    plots: Path | None
    jobs: int
    cache: Path | None

    def simulate(
        self,
        instance: bandits.Instance,
        policy: str,
        horizon: int,
        replications: int,
        **options: Any,
    ) -> pd.DataFrame:
        simulate = Memory(self.cache, verbose=0).cache(bandits.simulate, ignore=["n_jobs"])
        table: pd.DataFrame = simulate(
            instance, policy, horizon, replications=replications, n_jobs=self.jobs, **options
        )
        return table

    def final(
        self,
        instance: bandits.Instance,
        policy: str,
        horizon: int,
        replications: int,
        seed: int = 0,
    ) -> "pd.Series[float]":
        """The summary at the horizon."""
        table = self.simulate(instance, policy, horizon, replications, rng=seed)
        return table.drop(columns="policy").iloc[-1]

    def file_instances(self) -> dict[str, bandits.Instance]:
        if self.data is None:
            print("The real files are left out: give --data.")
            return {}
        return {
            name: bandits.Instance.from_table(
                dl.read_table(self.data / f"{name}.csv"), outcome=outcome, group=group, model=model
            )
            for name, (outcome, group, model) in FILES.items()
        }

    def save(self, figure: Figure, name: str) -> None:
        if self.plots is not None:
            self.plots.mkdir(parents=True, exist_ok=True)
            figure.savefig(self.plots / f"regret-{name}.png", dpi=90)


def show(table: pd.DataFrame) -> None:
    def number(value: float) -> str:
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"

    print(table.to_string(index=False, float_format=number), end="\n\n", flush=True)


def panels(count: int) -> tuple[Figure, Any]:
    figure = Figure(figsize=(5 * count, 4.2), layout="constrained")
    return figure, figure.subplots(1, count)
