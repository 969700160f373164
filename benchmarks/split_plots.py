"""Split plots beside pyoptex where it is installed, and the level and power of their tests.

    python -m benchmarks.split_plots [--pyoptex-python PATH] [--parts race tests]

Every design, ours included, is valued here from its settings. Both variance ratios are 1.
"""

import argparse
import itertools
import sys
import time
from dataclasses import dataclass, replace

import numpy as np

import designlab as dl
from benchmarks.exact import installed_peers
from benchmarks.regions import LEAST_SECONDS, Case
from benchmarks.solvers.measure import print_header, print_row

N_SIMULATIONS = 2000


@dataclass(frozen=True)
class SplitPlot(Case):
    strata: tuple[tuple[int, tuple[int, ...]], ...] = ()
    """The runs in each plot, and the factors that it holds. Two levels mean interactions."""

    @property
    def grid(self):
        if self.levels > 2:
            return super().grid
        powers = itertools.product((0, 1), repeat=self.n_factors)
        return replace(super().grid, powers=[each for each in powers if sum(each) <= 2])

    @property
    def labels(self):
        return [np.arange(self.n_runs) // size for size, _ in self.strata]

    def value(self, points):
        """D or I of XᵀV⁻¹X, not divided by the number of runs."""
        rows, (targets, shares) = self.rows(points), self.quadrature()
        covariance = np.eye(self.n_runs) + sum(np.equal.outer(each, each) for each in self.labels)
        matrix, targets = rows.T @ np.linalg.solve(covariance, rows), self.rows(targets)
        if self.criterion == "D":
            return np.exp(np.linalg.slogdet(matrix)[1] / len(matrix))
        return np.average((targets @ np.linalg.inv(matrix) * targets).sum(axis=1), weights=shares)

    def ours(self):
        started, is_two_level = time.perf_counter(), self.levels == 2
        factors = {f"x{k}": [-1, 1] if is_two_level else "-1:1" for k in range(self.n_factors)}
        model = "interactions" if is_two_level else "quadratic"
        strata = [
            dl.Stratum([size] * (self.n_runs // size), [f"x{k}" for k in held])
            for size, held in self.strata
        ]
        candidates = dl.Candidates.from_factors(factors, model)
        design = dl.exact_design(candidates, None, self.criterion, strata=strata)
        seconds = time.perf_counter() - started
        points = design.candidates.settings(design.runs).to_numpy(float)
        return self.value(points), design.efficiency, seconds

    def for_pyoptex(self):
        strata = [(a.tolist(), held) for a, (_, held) in zip(self.labels, self.strata, strict=True)]
        return super().for_pyoptex() | {"strata": strata}


# Goos and Vandebroek's designs for D, and those of the multiDoE package for I.
RACES = [
    SplitPlot("D", 5, 42, 13.488478, 3, strata=((2, (0,)),)),
    SplitPlot("D", 3, 27, 7.953183, 3, strata=((3, (0,)),)),
    SplitPlot("I", 5, 30, 0.7476857, 3, strata=((5, (0,)),)),
    SplitPlot("I", 4, 50, 0.5117611, 3, strata=((5, (0, 1)),)),
    SplitPlot("D", 6, 32, None, 2, strata=((4, (0, 1)), (2, (2,)))),
]


def race(pyoptex):
    columns = "Criterion", "Factors", "Plots", "Published", "pyoptex", "designlab", "Proven"
    print_header("Beside pyoptex", *columns, "Seconds")
    RACES[1].ours()  # compiling is not timed
    for case in RACES:
        value, efficiency, seconds = case.ours()
        theirs = None
        if pyoptex:
            grids = [case] if case.levels == 2 else [case, replace(case, levels=21)]
            found = [each.pyoptex(pyoptex, max(seconds, LEAST_SECONDS)) for each in grids]
            theirs = max(found) if case.criterion == "D" else min(found)
        held, sizes = [len(own) for _, own in case.strata], [size for size, _ in case.strata]
        print_row(
            case.criterion,
            " + ".join(map(str, [*held, case.n_factors - sum(held)])),
            " × ".join(str(a // b) for a, b in itertools.pairwise([case.n_runs, *sizes, 1])),
            *(f"{each:.6f}" if each else "" for each in (case.published, theirs, value)),
            f"{int(1000 * efficiency + 1e-3) / 10}%",
            f"{seconds:.1f}",
        )


def tests():
    """The hard factor has no effect. Its interval, shifted, shows what one of 1 would give."""
    columns = "Plots", "Ratio", "False findings", "If taken as independent", "Power stated"
    print_header(f"In {N_SIMULATIONS:,} simulations", *columns, "Power found")
    candidates = dl.Candidates.from_factors(dict.fromkeys("abc", "-1:1"), "quadratic")
    for sizes, ratio in (([4] * 10, 1), ([5] * 6, 1), ([2, 3, 4, 5, 6] * 2, 4), ([4] * 10, 0.1)):
        design = dl.exact_design(candidates, strata=[dl.Stratum(sizes, ["a"], ratio)])
        stated = dl.evaluate_design(candidates, design, "D", effect=1).terms["power"]["a"]
        sheet, rng, outcomes = dl.run_sheet(design), np.random.default_rng(0), []
        for _ in range(N_SIMULATIONS):
            plots = rng.normal(0, ratio**0.5, len(sizes))[sheet["whole_plot"] - 1]
            sheet["response"] = plots + rng.normal(size=len(sheet))
            mixed, plain = (
                dl.fit_model(candidates, sheet, random=random).coefficients.loc["a"]
                for random in (None, [])
            )
            is_found = mixed["low"] > -1 or mixed["high"] < -1
            outcomes.append((mixed["p_value"] < 0.05, plain["p_value"] < 0.05, stated, is_found))
        runs = f"{min(sizes)} to {max(sizes)}" if len(set(sizes)) > 1 else sizes[0]
        shares = (f"{share:.1%}" for share in np.mean(outcomes, axis=0))
        print_row(f"{len(sizes)} of {runs}", ratio, *shares)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=["race", "tests"], default=["race", "tests"])
    parser.add_argument("--pyoptex-python", default=sys.executable)
    options = parser.parse_args()
    if "race" in options.parts:
        race(installed_peers("Rscript", options.pyoptex_python).get("pyoptex"))
    if "tests" in options.parts:
        tests()


if __name__ == "__main__":
    main()
