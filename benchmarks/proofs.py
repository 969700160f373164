"""Prove whole-run designs optimal, beside SCIP where pyscipopt is installed.

python -m benchmarks.proofs [--section default|hard|family|scip] [--seconds 60]
"""

import argparse
import importlib.util
import statistics
import time
import warnings
from functools import partial

import numpy as np

import designlab as dl
from benchmarks.exact_problems import grid
from benchmarks.solvers import measure
from benchmarks.workloads import gaussian

_DEMO = {"temperature": "150:200:5", "pressure": "1:5:5", "catalyst": ["A", "B"]}
# Rows, runs, and the most repeats.
DEFAULT = {
    "the demo": (np.asarray(dl.Candidates.from_factors(_DEMO, "quadratic")), 12, None),
    **{f"quad3-3, {n}": (grid([3] * 3, 2).features(), n, None) for n in (10, 14, 20)},
    "fi5, 18": (grid([2] * 5, 2).features(), 18, None),
    "gauss-60x6, 9": (gaussian(60, 6), 9, 1),
    **{f"gauss-100x10, {n}": (gaussian(100, 10), n, 1) for n in (10, 15)},
}
HARD = {
    "gauss-500x10, 15": (gaussian(500, 10), 15, 1),
    "main6, 10": (grid([2] * 6, 1).features(), 10, None),
    "quad4-3, 24": (grid([3] * 4, 2).features(), 24, None),
    "gauss-200x20, 30": (gaussian(200, 20), 30, 1),
}
_SEEDS = range(5)


def family(n_rows: int, seed: int):
    """Drawn as for PNOD.jl's benchmark, though not with its random numbers."""
    rng, n_runs = np.random.default_rng(seed), 3 * n_rows // 20
    return rng.random((n_rows, n_rows // 10)), n_runs, rng.integers(1, n_runs // 3 + 1, n_rows)


def ours(problem, criterion="D", **options) -> tuple[float, dl.ExactDesign]:
    """The whole call, with the relaxation and the search."""
    rows, n_runs, caps = problem
    call = partial(dl.exact_design, rows, n_runs, criterion, max_repeats=caps, **options)
    return measure.timed(call, repeats=3)


def scip(problem, seconds: float) -> tuple[float, float | None]:
    """Its own time on Sagnol and Harman's cone model, and the value if it finished."""
    import cvxpy as cp

    rows, n_runs, caps = problem
    (k, r), counts = rows.shape, cp.Variable(len(rows), integer=True)
    parts, shares = cp.Variable((k, r)), cp.Variable((k, r), nonneg=True)
    triangle, spread = rows.T @ parts, cp.outer(counts, np.ones(r))
    flat = partial(cp.vec, order="C")
    limits = [
        cp.upper_tri(triangle) == 0,
        cp.sum(shares, axis=0) <= cp.diag(triangle),
        cp.SOC(flat(shares + spread), cp.vstack([2 * flat(parts), flat(shares - spread)])),
        *(counts >= 0, counts <= (n_runs if caps is None else caps), cp.sum(counts) == n_runs),
    ]
    model = cp.Problem(cp.Maximize(cp.geo_mean(cp.diag(triangle))), limits)
    started = time.perf_counter()
    try:
        with warnings.catch_warnings(action="ignore"):
            model.solve("SCIP", scip_params={"limits/time": seconds, "limits/gap": 1e-6})
    except cp.SolverError:
        return time.perf_counter() - started, None
    if model.solver_stats.solve_time >= seconds:
        return seconds, None
    information = rows.T * counts.value.round() @ rows / n_runs
    return model.solver_stats.solve_time, float(np.linalg.det(information) ** (1 / r))


def _verdict(design: dl.ExactDesign) -> str:
    return "proven" if design.status == "optimal" else f"{design.efficiency:.2%}"


def _table(title: str, problems, **options) -> None:
    headings = ("Without the tree", "Seconds", "With it", "Seconds", "Nodes")
    measure.print_header(title, "Problem, runs", *headings)
    for name, problem in problems.items():
        (before, plain), (seconds, design) = ours(problem, prove=False), ours(problem, **options)
        cells = _verdict(plain), f"{before:.2g}", _verdict(design), f"{seconds:.2g}"
        measure.print_row(name, *cells, f"{design.nodes:,}")


def _family(limit: float) -> None:
    measure.print_header("The family", "Rows", "", "Proven", "Median nodes", "Median s", "Most s")
    for criterion, n_rows in ((each, n) for each in "DA" for n in (50, 60, 80, 100, 120)):
        found = [ours(family(n_rows, s), criterion, prove=True, time_limit=limit) for s in _SEEDS]
        seconds, designs = zip(*found, strict=True)
        proven = sum(design.status == "optimal" for design in designs)
        nodes = statistics.median(design.nodes for design in designs)
        times = (f"{pick(seconds):.2g}" for pick in (statistics.median, max))
        measure.print_row(str(n_rows), criterion, f"{proven} of 5", f"{nodes:,}", *times)


def _beside_scip(limit: float) -> None:
    if importlib.util.find_spec("pyscipopt") is None:
        print("pyscipopt is not installed")
        return
    measure.print_header("Beside SCIP", "Problem", "SCIP, s", "Ours, s", "Ratio")
    problems = {f"family {n}, seed {seed}": family(n, seed) for n in (50, 60) for seed in _SEEDS}
    for name, problem in (problems | {"gauss-60x6, 9": DEFAULT["gauss-60x6, 9"]}).items():
        (theirs, value), (seconds, design) = scip(problem, limit), ours(problem, prove=True)
        assert design.status == "optimal"
        assert value is None or value <= design.bound, f"SCIP beats the bound on {name}"
        mark = "> " * (value is None)
        measure.print_row(
            name, f"{mark}{theirs:.3g}", f"{seconds:.2g}", f"{mark}{theirs / seconds:.0f}"
        )


def main() -> None:
    sections = {
        "default": lambda _: _table("The default effort", DEFAULT),
        "hard": lambda limit: _table("prove=True", HARD, prove=True, time_limit=limit),
        "family": _family,
        "scip": _beside_scip,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--section", choices=sections)
    parser.add_argument("--seconds", type=float, default=60)
    arguments = parser.parse_args()
    ours(DEFAULT["the demo"])  # compiles
    for name in [arguments.section] if arguments.section else sections:
        sections[name](arguments.seconds)


if __name__ == "__main__":
    main()
