"""Growth with size, memory, warm starts and start-up costs."""

import subprocess
import sys
import tempfile
from functools import partial

import numpy as np

import designlab as dl
from benchmarks.solvers import measure
from benchmarks.workloads import WORKLOADS, gaussian

_FIRST_CALL = """
import time, designlab
from designlab import optimal_design
from benchmarks.workloads import gaussian
rows = gaussian(10_000, 20)
started = time.perf_counter()
optimal_design(rows, {criterion})
print(time.perf_counter() - started)
"""
_LABELLING = """
import pathlib, re, time, designlab
from benchmarks.workloads import gaussian
rows, started = gaussian(*{shape}), time.perf_counter()
design = designlab.exact_design(rows, {n_runs}, max_repeats=1)
status = pathlib.Path("/proc/self/status").read_text()
peak = int(re.search(r"VmHWM:\\s*(\\d+)", status)[1]) / 1e6
seconds = time.perf_counter() - started
print(f"{{seconds:.0f}} s, {{peak:.2f}} GB, at least {{design.efficiency:.1%}}")
"""
_SMALL_SOLVE = "solve --factor a=0:1:5 --factor b=0:1:5 --model quadratic"


def _warm_starts() -> None:
    measure.print_header(
        "Speed-up from initial=, after dropping half the candidates",
        *("Workload", "At random", "Sparing the support"),
    )
    speedups: list[list[float]] = []
    for name, build in WORKLOADS.items():
        rows = build()
        weights = dl.optimal_design(rows).weights
        half = np.random.default_rng(1).random(len(rows)) < 0.5
        speedups.append([])
        for kept in (half, half | (weights > 0)):
            cold = partial(dl.optimal_design, rows[kept])
            warm = partial(cold, initial=weights[kept])
            speedups[-1].append(measure.timed(cold, 5)[0] / measure.timed(warm, 5)[0])
        measure.print_row(name, *(f"{each:.1f}" for each in speedups[-1]))
    means = (measure.geometric_mean(list(column)) for column in zip(*speedups, strict=True))
    measure.print_row("geometric mean", *(f"{mean:.1f}" for mean in means))


def _data_to_label() -> None:
    """In a new process, whose peak memory is then this search's. Linux only."""
    measure.in_new_process(_LABELLING.format(shape=(2000, 20), n_runs=40))  # compiling is not timed
    result = measure.in_new_process(_LABELLING.format(shape=(100_000, 256), n_runs=1000))
    measure.print_row("1,000 of 100,000 × 256, without repeats", result.strip())


def run() -> None:
    measure.print_header("Scale and start-up", "Measure", "Result")
    rows = gaussian(10**7, 20)
    large, small = (
        measure.timed(partial(dl.optimal_design, part))[0] for part in (rows, rows[: 10**6])
    )
    measure.print_row("1e7 × 20 against 1e6 × 20", f"{large:.3g} s, {large / small:.1f}×")
    extra = measure.peak_bytes(partial(dl.optimal_design, rows))
    measure.print_row("Memory beyond the input, 1e7 × 20", f"{extra / rows.nbytes:.1%}")
    del rows
    seconds, design = measure.timed(partial(dl.optimal_design, gaussian(10**5, 100), tol=1e-4))
    measure.print_row("1e5 × 100, to 1e-4", f"{seconds:.3g} s, {design.status}")

    for label, arguments in {
        "Python with `import designlab`": ["-c", "import designlab"],
        "The same, with the solver loaded": ["-c", "from designlab import optimal_design"],
        "A small `designlab solve`, whole process": ["-m", "designlab", *_SMALL_SOLVE.split()],
    }.items():
        start = partial(
            subprocess.run, [sys.executable, *arguments], check=True, capture_output=True
        )
        measure.print_row(label, f"{measure.timed(start, 3)[0]:.2f} s")
    for label, criterion in {"D": '"D"', "c": "designlab.COptimal(rows[0])", "E": '"E"'}.items():
        first = float(measure.in_new_process(_FIRST_CALL.format(criterion=criterion)))
        measure.print_row(f"First call in a process, {label} on 1e4 × 20", f"{first:.3g} s")
    with tempfile.TemporaryDirectory() as cache:
        code = f"import os; os.environ['NUMBA_CACHE_DIR'] = {cache!r}"
        code += _FIRST_CALL.format(criterion='solver="compiled"')
        for label in ("on a machine, which compiles it", "in each later process"):
            first = float(measure.in_new_process(code))
            measure.print_row(f'First call of `"compiled"` {label}', f"{first:.2g} s")
    _data_to_label()
    _warm_starts()
