"""Whole runs over ranges, beside pyoptex where it is installed.

    python -m benchmarks.regions [--pyoptex-python PATH] [--parts race screening large first]

Every design, ours included, is valued here from its settings, over the whole region.
"""

import argparse
import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import designlab as dl
from benchmarks.exact import installed_peers, peak_gigabytes
from benchmarks.exact_problems import grid
from benchmarks.solvers.measure import print_header, print_row

BAND = 0.2, 0.8
LEAST_SECONDS = 3.0


@dataclass(frozen=True)
class Case:
    criterion: str
    n_factors: int
    n_runs: int
    published: float | None = None
    levels: int = 21
    """For pyoptex. With 2, the model has main effects alone, and is otherwise quadratic."""
    is_band: bool = False
    seconds: float | None = None

    @property
    def grid(self):
        return grid([self.levels] * self.n_factors, min(self.levels - 1, 2))

    def rows(self, points):
        return (points[:, None] ** np.array(self.grid.powers)).prod(axis=2)

    def quadrature(self):
        """Exact for the variance. The band is cut where x0 changes the limits of x1."""
        nodes, weights = np.polynomial.legendre.leggauss(4)
        points = np.stack(np.meshgrid(*[nodes] * self.n_factors), -1).reshape(-1, self.n_factors)
        shares = np.prod(np.meshgrid(*[weights] * self.n_factors), axis=0).ravel()
        if not self.is_band:
            return points, shares
        parts = []
        for start, end in ((BAND[0] - 1, BAND[1] - 1), (BAND[1] - 1, 1)):
            x0 = start + (end - start) * (points[:, 0] + 1) / 2
            low, high = BAND[0] - x0, np.minimum(BAND[1] - x0, 1)
            x1 = low + (high - low) * (points[:, 1] + 1) / 2
            parts.append(
                (np.column_stack([x0, x1, points[:, 2:]]), shares * (end - start) * (high - low))
            )
        return tuple(map(np.concatenate, zip(*parts, strict=True)))

    def value(self, points):
        """D, 1/I or r/G, so that larger is better."""
        rows = self.rows(points)
        matrix = rows.T @ rows / len(rows)
        if self.criterion == "D":
            return np.exp(np.linalg.slogdet(matrix)[1] / len(matrix))
        targets, shares = self.quadrature()
        if self.criterion == "G":
            axes = np.meshgrid(*[np.linspace(-1, 1, 101)] * self.n_factors)
            targets = np.stack(axes, -1).reshape(-1, self.n_factors)
        variances = (self.rows(targets) @ np.linalg.inv(matrix) * self.rows(targets)).sum(axis=1)
        if self.criterion == "G":
            return len(matrix) / variances.max()
        return 1 / np.average(variances, weights=shares)

    def ours(self):
        started = time.perf_counter()
        factors = {f"x{k}": [-1, 1] if self.levels == 2 else "-1:1" for k in range(self.n_factors)}
        where = f"{BAND[0]} <= x0 + x1 <= {BAND[1]}" if self.is_band else None
        model = "linear" if self.levels == 2 else "quadratic"
        candidates = dl.Candidates.from_factors(factors, model, where)
        design = dl.exact_design(candidates, self.n_runs, self.criterion, time_limit=self.seconds)
        seconds = time.perf_counter() - started
        points = design.candidates.settings(design.runs).to_numpy(float)
        return self.value(points), design.efficiency, seconds

    def for_pyoptex(self):
        problem = self.grid.as_json() | {"criterion": self.criterion}
        if self.is_band:
            problem["allowed"] = (
                f"(`x0` + `x1` >= {BAND[0] - 1e-6}) & (`x0` + `x1` <= {BAND[1] + 1e-6})"
            )
        return problem

    def pyoptex(self, command, seconds):
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "grid.json")).write_text(json.dumps(self.for_pyoptex()))
            arguments = map(str, (path, self.n_runs, seconds, 1))
            best = subprocess.check_output([*command, *arguments], text=True).splitlines()[-1]
        positions = np.unravel_index(list(map(int, best.split()[1:])), self.grid.levels)
        return self.value(np.linspace(-1, 1, self.levels)[np.transpose(positions)])


# Borkowski (2003), with G scored over the whole cube; and for the band, a design from JMP.
RACES = [
    Case("D", 2, 6, 0.423123),
    Case("D", 2, 7, 0.450294),
    Case("D", 2, 8, 0.456158),
    Case("D", 2, 9, 0.462241),
    Case("D", 3, 10, 0.423472),
    Case("D", 3, 16, 0.458851),
    Case("I", 2, 7, 0.249073),
    Case("I", 3, 10, 0.145864),
    Case("I", 3, 14, 0.174538),
    Case("I", 3, 16, 1 / (16 * 0.348479), is_band=True),
    Case("G", 2, 9, 0.86342),
    Case("G", 3, 14, 0.89286),
    Case("D", 10, 80, levels=3, seconds=10),
    Case("D", 19, 20, 1, levels=2),
    Case("D", 22, 23, 0.95769, levels=2),
    Case("D", 23, 24, 1, levels=2),
]


def race(pyoptex):
    print_header(
        "Beside pyoptex",
        "Criterion",
        "Factors",
        "Runs",
        "Published",
        "pyoptex",
        "designlab",
        "Proven",
        "Seconds",
    )
    for case in RACES:
        value, efficiency, seconds = case.ours()
        theirs = None
        if pyoptex and case.criterion != "G":
            theirs = case.pyoptex(pyoptex, max(seconds, LEAST_SECONDS))
        name = {"D": "D", "I": "1/I", "G": "r/G"}[case.criterion] + ", band" * case.is_band
        values = (f"{each:.6f}" if each else "" for each in (case.published, theirs, value))
        name += ", main effects" * (case.levels == 2)
        print_row(
            name,
            case.n_factors,
            case.n_runs,
            *values,
            f"{int(1000 * efficiency + 1e-3) / 10}%",
            f"{seconds:.1f}",
        )


def screening():
    values, _, seconds = np.transpose(
        [Case("D", n - 1, n, levels=2).ours() for n in range(4, 49, 4)]
    )
    print(
        f"\nN - 1 main effects in N = 4, 8, …, 48 runs: D >= {values.min():.9f}, "
        f"in at most {seconds.max():.1f} s"
    )


def large():
    value, efficiency, seconds = Case("D", 20, 260, levels=3).ours()
    return (
        f"\nThe quadratic in 20 factors, 260 runs: D = {value:.4f}, at least {efficiency:.1%}, "
        f"in {seconds:.0f} s and {peak_gigabytes():.2f} GB"
    )


def first_calls():
    """Each in a new process with nothing compiled."""
    for levels in ("-1:1", "-1:1:3"):
        candidates = f"dl.Candidates.from_factors(dict.fromkeys('abc', {levels!r}), 'quadratic')"
        code = f"import designlab as dl; dl.exact_design({candidates}, 14, prove=False)"
        with tempfile.TemporaryDirectory() as cache:
            started = time.perf_counter()
            environment = os.environ | {"NUMBA_CACHE_DIR": cache}
            subprocess.run([sys.executable, "-c", code], env=environment, check=True)
        print(f"The first call on {levels}: {time.perf_counter() - started:.1f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parts = ["race", "screening", "large", "first"]
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--pyoptex-python", default=sys.executable)
    options = parser.parse_args()
    for case in (Case("D", 2, 6), Case("G", 2, 6), Case("D", 5, 6, levels=2)):
        case.ours()  # compiling is not timed
    if "race" in options.parts:
        race(installed_peers("Rscript", options.pyoptex_python).get("pyoptex"))
    if "screening" in options.parts:
        screening()
    if "large" in options.parts:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            print(process.submit(large).result(), flush=True)
    if "first" in options.parts:
        first_calls()


if __name__ == "__main__":
    main()
