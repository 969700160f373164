"""From a bias plan to its fit, on real people with groups by coin flip, and so with no bias.

    python -m benchmarks.audit FOLDER

FOLDER holds the files. A person's true merit is their real outcome, and the ratings are simulated.
"""

import argparse
from pathlib import Path

import numpy as np

import designlab as dl
from benchmarks.solvers.measure import print_header, print_row

N_POOLS, POOL_SIZE = 1000, 60
FILES = {
    "TeachingRatings.csv": ("eval", ["age", "beauty"]),
    "CPS1985.csv": ("wage", ["education", "experience"]),
    "Salaries.csv": ("salary", ["yrs.since.phd", "yrs.service"]),
}


def audits(table, outcome, covariates):
    """In units of the outcome's standard deviation, which is also the noise's."""
    merits = (table[outcome] / table[outcome].std()).to_numpy()
    rows = np.column_stack([np.ones(len(table)), table[covariates]])
    spread, rng = np.std(merits - rows @ np.linalg.lstsq(rows, merits)[0]), np.random.default_rng(0)
    for _ in range(N_POOLS):
        chosen = rng.choice(len(table), POOL_SIZE, replace=False)
        features = np.column_stack([rows[chosen], rng.choice([-1, 1], POOL_SIZE)])
        pool = dict(zip("uvz", features[:, 1:].T, strict=True))
        candidates = dl.Candidates.from_table(pool, "u + v + z", coding="raw")
        plan = dl.bias_plan(features, precision=0.42, individual_sd=spread)
        exact = dl.bias_plan(features, precision=0.42)
        found = []
        for each in (plan, exact):
            sheet = dl.run_sheet(each, candidates=candidates)
            sheet["response"] = merits[chosen][sheet["source_row"] - 1] + rng.normal(
                size=len(sheet)
            )
            bias = dl.fit_model(candidates, sheet).coefficients.loc["z"]
            found += [each.n_runs, len(each.support), not bias["low"] <= 0 <= bias["high"]]
        yield [*found, plan.efficiency]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    columns = "File", "Ratings, people", "Misses", "Mean proven efficiency"
    print_header(f"{N_POOLS:,} pools", *columns, "For an exact model", "Misses")
    for name, model in FILES.items():
        means = np.mean(list(audits(dl.read_table(folder / name), *model)), axis=0)
        plan, exact = (
            (f"{n:.0f}, {k:.0f}", f"{miss:.1%}") for n, k, miss in (means[:3], means[3:6])
        )
        print_row(name.removesuffix(".csv"), *plan, f"{means[6]:.1%}", *exact)


if __name__ == "__main__":
    main()
