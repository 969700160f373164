"""Timing, and checks that share no code with designlab."""

import subprocess
import sys
import time
import tracemalloc
from collections.abc import Callable
from typing import TypeVar

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.workloads import Matrix

Result = TypeVar("Result")


def timed(call: Callable[[], Result], repeats: int = 7, budget: float = 3) -> tuple[float, Result]:
    """The fastest of up to `repeats` calls, stopping once they have taken `budget` seconds."""
    seconds: list[float] = []
    while len(seconds) < repeats and sum(seconds) < budget:
        started = time.perf_counter()
        result = call()
        seconds.append(time.perf_counter() - started)
    return min(seconds), result


def largest_score(rows: Matrix, transform: Matrix) -> float:
    """One scan: a chunked product and row norms."""
    products = (rows[start : start + 4096] @ transform for start in range(0, len(rows), 4096))
    return max(float(np.einsum("ij,ij->i", product, product).max()) for product in products)


def scan_seconds(rows: Matrix) -> float:
    transform = np.random.default_rng(0).standard_normal((rows.shape[1],) * 2)
    with threadpool_limits(1):
        return timed(lambda: largest_score(rows, transform))[0]


# BLAS threads that had been woken would spin on into the next timing.
@threadpool_limits.wrap(limits=1)
def rechecked_efficiency(rows: Matrix, weights: Matrix, criterion: str) -> float:
    """The equivalence theorem's bound for D or A, from the weights alone."""
    weights = weights.clip(0) / weights.clip(0).sum()
    used = weights > 0
    root = np.linalg.inv(np.linalg.qr(rows[used] * np.sqrt(weights[used, None]), mode="r"))
    if criterion == "A":
        return float(np.square(root).sum()) / largest_score(rows, root @ root.T)
    return rows.shape[1] / largest_score(rows, root)


def peak_bytes(call: Callable[[], object]) -> int:
    """The most that the call has allocated at any one time."""
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def in_new_process(code: str) -> str:
    return subprocess.run(
        [sys.executable, "-c", code], check=True, capture_output=True, text=True
    ).stdout


def geometric_mean(values: list[float]) -> float:
    return float(np.exp(np.mean(np.log(values))))


def print_row(*cells: object) -> None:
    print("| " + " | ".join(str(cell) for cell in cells) + " |", flush=True)


def print_header(title: str, *columns: str) -> None:
    print(f"\n## {title}\n")
    print_row(*columns)
    print("|" + "---|" * len(columns))
