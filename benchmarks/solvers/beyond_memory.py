"""1e8 candidates by 10 columns from a generated grid, a memory map and a Dask cluster."""

import os
import re
import signal
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np

import designlab as dl
from benchmarks.solvers import measure
from benchmarks.workloads import Matrix

_BLOCK_ROWS = 500_000


def _block(index: int) -> Matrix:
    return np.random.default_rng(index).random((_BLOCK_ROWS, 10), dtype=np.float32) - 0.5


def _solve(candidates: object) -> tuple[object, ...]:
    started = time.perf_counter()
    design = dl.optimal_design(candidates, "D")
    seconds = time.perf_counter() - started
    # Unlike getrusage's, this peak does not carry over from the parent process. Linux only.
    kilobytes = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])
    cells = (f"{design.value:.8g}", f"{1 - design.efficiency:.0e}", design.scans)
    return f"{design.n_candidates:,}", f"{seconds:.3g}", *cells, f"{kilobytes / 1e6:.2f}"


def _from_grid(n_rows: int) -> tuple[object, ...]:
    levels = np.linspace(-1, 1, int(n_rows ** (1 / 3)) // 2 * 2 + 1)
    return _solve(dl.Candidates.from_factors(dict.fromkeys("abc", levels), "quadratic"))


def _from_file(n_rows: int) -> tuple[object, ...]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "rows.npy")
        with path.open("wb") as file:
            header = {"descr": "<f4", "fortran_order": False, "shape": (n_rows, 10)}
            np.lib.format.write_array_header_1_0(file, header)
            for index in range(n_rows // _BLOCK_ROWS):
                _block(index).tofile(file)
        return _solve(np.load(path, mmap_mode="r"))


def _from_cluster(n_rows: int, kill_after: float | None) -> tuple[object, ...]:
    import dask
    import dask.array as da
    from distributed import Client

    blocks = [
        da.from_delayed(dask.delayed(_block)(index), (_BLOCK_ROWS, 10), np.float32)
        for index in range(n_rows // _BLOCK_ROWS)
    ]
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with Client(n_workers=2, threads_per_worker=1, **options) as client:
        before = set(client.run(os.getpid).values())
        if kill_after is not None:
            threading.Timer(kill_after, os.kill, (min(before), signal.SIGKILL)).start()
        result = _solve(da.concatenate(blocks))
        if kill_after is not None and before <= set(client.run(os.getpid).values()):
            raise SystemExit("the solve ended before the worker was killed")
        return result


def run(n_rows: int = 10**8) -> None:
    cases: dict[str, Callable[[int], tuple[object, ...]]] = {
        "Quadratic on a grid, never stored": _from_grid,
        "Uniform rows, memory-mapped float32 file": _from_file,
        "The same rows on two Dask workers": partial(_from_cluster, kill_after=None),
        "The same, one worker killed": partial(_from_cluster, kill_after=n_rows / 4e7),
    }
    columns = ("Source", "Candidates", "Seconds", "D", "Proven gap", "Full scans")
    measure.print_header("Beyond memory", *columns, "Peak resident GB of the caller")
    for name, case in cases.items():
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            measure.print_row(name, *process.submit(case, n_rows).result())
