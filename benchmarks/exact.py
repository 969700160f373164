"""Exact D-optimal designs beside AlgDesign, OptimalDesign and pyoptex, where they are installed.

    python -m benchmarks.exact [--seconds 10] [--rscript PATH] [--pyoptex-python PATH]

Every design, ours included, is valued here from its rows as det(XᵀX/N)^(1/r).
"""

import argparse
import json
import multiprocessing
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import designlab as dl
from benchmarks.exact_problems import CATALYST, LARGE, RACES, Grid, Problem

SCRIPTS = Path(__file__).parent / "peers"
TIE = 1e-9


@dataclass(frozen=True)
class Found:
    value: float
    seconds: float


def d_value(features: NDArray[np.float64], runs: NDArray[np.intp]) -> float:
    sign, log_det = np.linalg.slogdet(features[runs].T @ features[runs] / len(runs))
    return float(np.exp(log_det / features.shape[1])) if sign > 0 else 0.0


def succeeds(*command: str) -> bool:
    found = shutil.which(command[0]) is not None
    return found and subprocess.run(command, capture_output=True, check=False).returncode == 0


def installed_peers(rscript: str, python: str) -> dict[str, list[str]]:
    """The start of the command line of each peer that can be loaded."""
    peers = {
        package: [rscript, str(SCRIPTS / "exact_search.R"), package]
        for package in ("AlgDesign", "OptimalDesign")
        if succeeds(rscript, "-e", f"loadNamespace('{package}')")
    }
    if succeeds(python, "-c", "import pyoptex"):
        peers["pyoptex"] = [python, str(SCRIPTS / "exact_pyoptex.py")]
    return peers


def run_peers(
    peers: dict[str, list[str]], problem: Problem, seconds: float, jobs: int
) -> dict[str, Found]:
    """Each peer's best value, and when it first had it. pyoptex takes only grids."""
    features = problem.features()
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(jobs) as threads:
        matrix, grid = Path(folder, "matrix.csv"), Path(folder, "grid.json")
        np.savetxt(matrix, features, fmt="%.17g", delimiter=",")
        inputs = {name: matrix for name in peers if name != "pyoptex"}
        if "pyoptex" in peers and isinstance(problem.source, Grid):
            grid.write_text(json.dumps(problem.source.as_json()))
            inputs["pyoptex"] = grid

        def run(name: str) -> Found:
            command = [*peers[name], *map(str, (inputs[name], problem.n_runs, seconds, 1))]
            lines = subprocess.check_output(command, text=True).splitlines()
            if not lines:
                return Found(0.0, seconds)
            taken, *runs = lines[-1].split()
            return Found(d_value(features, np.array(runs, float).astype(np.intp)), float(taken))

        return dict(zip(inputs, threads.map(run, inputs), strict=True))


def run_ours(
    features: NDArray[np.float64], n_runs: int, **options: Any
) -> tuple[Found, dl.ExactDesign]:
    """The time is that of the whole call, with the relaxation but without branch and bound."""
    started = time.perf_counter()
    design = dl.exact_design(features, n_runs, prove=False, **options)
    seconds = time.perf_counter() - started
    return Found(d_value(features, design.runs), seconds), design


def time_to_reach(problem: Problem, value: float, bound: float, limit: float) -> float:
    """The median over five seeds, or infinity where the limit comes first."""
    features, tol = problem.features(), 1 - value / bound * (1 - TIE)
    tries = [
        run_ours(features, problem.n_runs, tol=tol, time_limit=limit, rng=seed)[0]
        for seed in range(5)
    ]
    return statistics.median(t.seconds if t.value >= value * (1 - 1e-6) else np.inf for t in tries)


def race(peers: dict[str, list[str]], names: list[str], seconds: float, jobs: int) -> None:
    headings = [
        "Problem",
        "Runs",
        *peers,
        "designlab",
        "Default effort",
        "Best peer's time",
        "Ours",
    ]
    print("| " + " | ".join(headings) + " | Ratio |\n" + "|---" * (len(headings) + 1) + "|")
    ratios, verdicts = [], []
    for name in names:
        problem = RACES[name]
        theirs = run_peers(peers, problem, seconds, jobs)
        ours, design = run_ours(problem.features(), problem.n_runs, time_limit=seconds)
        default, _ = run_ours(problem.features(), problem.n_runs)
        cells = [name, str(problem.n_runs)]
        cells += [f"{theirs[peer].value:.6f}" if peer in theirs else "" for peer in peers]
        cells += [f"{ours.value:.6f}", f"{default.value:.6f} in {default.seconds:.2f} s"]
        top = max((found.value for found in theirs.values()), default=0.0)
        if top > 0:
            soonest = min(f.seconds for f in theirs.values() if f.value >= top * (1 - TIE))
            needed = time_to_reach(problem, top, design.bound, seconds)
            ratios.append(soonest / needed)
            verdicts.append(int(ours.value > top * (1 + TIE)) - int(ours.value < top * (1 - TIE)))
            cells += [f"{soonest:.3f} s", f"{needed:.3f} s", f"{ratios[-1]:.3g}"]
        print("| " + " | ".join(cells) + " |", flush=True)
    if ratios:
        print(
            f"\nAbove the best peer on {verdicts.count(1)}, level on {verdicts.count(0)}, below on "
            f"{verdicts.count(-1)}. Geometric mean of the ratios: "
            f"{np.prod(ratios) ** (1 / len(ratios)):.1f}"
        )


def default_effort(peers: dict[str, list[str]], seconds: float, jobs: int) -> None:
    ours, _ = run_ours(CATALYST.features(), CATALYST.n_runs)
    print(f"\n18 parameters, 20 runs, default effort: {ours.value:.6f} in {ours.seconds:.2f} s")
    for name, found in run_peers(peers, CATALYST, seconds, jobs).items():
        print(f"  {name} in {seconds:g} s: {found.value:.6f}, first after {found.seconds:.2f} s")


def peak_gigabytes() -> float:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (1e9 if sys.platform == "darwin" else 1e6)


def solve_large(name: str, seconds: float) -> str:
    """Run in a process of its own, so that the peak of memory is this problem's."""
    problem = LARGE[name]
    features = problem.features()
    found, design = run_ours(features, problem.n_runs, tol=1e-3, time_limit=seconds)
    return (
        f"{name}, {len(features):,} × {design.rank}, {problem.n_runs} runs: efficiency at least "
        f"{design.efficiency:.5f} in {found.seconds:.1f} s, peak {peak_gigabytes():.2f} GB"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=10.0, help="for each program and problem")
    parser.add_argument("--problems", nargs="+", choices=RACES, default=list(RACES))
    parts = ["race", "default", "large"]
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--rscript", default="Rscript")
    parser.add_argument("--pyoptex-python", default=sys.executable)
    parser.add_argument("--jobs", type=int, default=1, help="peers at once; each uses one core")
    options = parser.parse_args()

    peers = installed_peers(options.rscript, options.pyoptex_python)
    print("Peers:", ", ".join(peers) or "none installed", end="\n\n")
    run_ours(CATALYST.features(), CATALYST.n_runs)  # compiling is not timed
    if "race" in options.parts:
        race(peers, options.problems, options.seconds, options.jobs)
    if "default" in options.parts:
        default_effort(peers, options.seconds, options.jobs)
    if "large" in options.parts:
        print()
        for name in LARGE:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                print(process.submit(solve_large, name, options.seconds).result(), flush=True)


if __name__ == "__main__":
    main()
