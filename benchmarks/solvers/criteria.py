"""The criteria other than D, and constraints."""

from functools import partial

import numpy as np

import designlab as dl
from benchmarks.solvers import measure
from benchmarks.workloads import WORKLOADS, gaussian


def run() -> None:
    measure.print_header("A and I against D", "Workload", "D, s", "A / D", "I / D")
    for name, build in WORKLOADS.items():
        rows = build()
        d, a, i = (measure.timed(partial(dl.optimal_design, rows, each))[0] for each in "DAI")
        measure.print_row(name, f"{d:.3g}", f"{a / d:.1f}", f"{i / d:.1f}")

    rng = np.random.default_rng(1)
    large, medium = gaussian(10**6, 20), gaussian(10**5, 10)
    on_large = partial(dl.optimal_design, large)
    on_medium = partial(dl.optimal_design, medium, tol=1e-4)
    subset = dl.Constraints(max_weight=1e-3)
    cases = {
        "G, 1e6 × 20": partial(on_large, "G"),
        "c, 1e6 × 20": partial(on_large, dl.COptimal(rng.standard_normal(20))),
        "Δ, 1e6 × 20": partial(dl.delta_optimal_design, large, rng.random(len(large))),
        "D, weights capped at 1/1,000, 1e6 × 20, to 1e-4": partial(
            on_large, constraints=subset, tol=1e-4
        ),
        "E, 1e5 × 10, to 1e-4": partial(on_medium, "E"),
        "Minimax over 1,000 targets, 1e5 × 10, to 1e-4": partial(
            on_medium, dl.MinimaxVariance(rng.standard_normal((1000, 10)))
        ),
        "Minimax over all pairs, 1e5 × 10, to 1e-4": partial(
            on_medium, dl.MinimaxVariance(pairwise=True)
        ),
    }
    measure.print_header("Other problems", "Problem", "Seconds", "Scans' time", "Proven gap")
    for name, solve in cases.items():
        scan = measure.scan_seconds(large if "1e6" in name else medium)
        seconds, result = measure.timed(solve, repeats=3)
        gap = 1 - result.efficiency
        measure.print_row(name, f"{seconds:.3g}", f"{seconds / scan:.1f}", f"{gap:.0e}")
