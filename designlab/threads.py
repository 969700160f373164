"""Who gets the cores: scans are threaded, and the small factorisations between them are not."""

import functools
import os
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

from threadpoolctl import ThreadpoolController

Limits = dict[Any, int]
"""A number of threads for each of some BLAS libraries."""


class _Solves:
    """The threads that are in a solve, and the process-wide limits that the first of them found."""

    lock = threading.Lock()
    granted: dict[int, Limits] = {}  # noqa: RUF012
    shared: Limits = {}  # noqa: RUF012


def _apply(limits: Limits) -> None:
    for library, count in limits.items():
        # From threadpoolctl 3.8, OpenBLAS's public setter obeys only the first thread to call it.
        # Ours would be ignored, or would have the user's ignored.
        getattr(library, "_real_set_num_threads", library.set_num_threads)(count)


def _is_shared(library: Any) -> bool:
    """Whether a limit reaches other threads. Those of MKL and OpenMP need not."""
    before = library.num_threads
    _apply({library: 1})
    try:
        with ThreadPoolExecutor(1) as other:
            return bool(other.submit(library.get_num_threads).result() == 1)
    finally:
        _apply({library: before})


@functools.cache
def _blas_libraries() -> dict[Any, bool]:
    """Each BLAS that has threads, which SCS's has not, and whether its limit is process-wide."""
    import scipy.linalg  # noqa: F401  (its BLAS must be loaded to be found)

    return {
        library: _is_shared(library)
        for library in ThreadpoolController().select(user_api="blas").lib_controllers
        if library.num_threads and getattr(library, "threading_layer", None) != "disabled"
    }


def _own_limits() -> Limits:
    return {each: each.num_threads for each, shared in _blas_libraries().items() if not shared}


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Hold BLAS at one thread, which also makes results independent of the thread count.

    The first solve in sets the process-wide limits, and the last one out lifts them.
    """
    caller = threading.get_ident()
    if caller in _Solves.granted:
        yield
        return
    with _Solves.lock:
        libraries, own = _blas_libraries(), _own_limits()
        if not _Solves.granted:
            _Solves.shared = {each: each.num_threads for each in libraries if each not in own}
        _Solves.granted[caller] = _Solves.shared | own
        _apply(dict.fromkeys(libraries, 1))
    try:
        yield
    finally:
        with _Solves.lock:
            del _Solves.granted[caller]
            _apply(own if _Solves.granted else _Solves.shared | own)


def _threads_without_blas() -> int:
    """For a BLAS that threadpoolctl cannot see, such as Apple's Accelerate."""
    from joblib import cpu_count

    asked = [os.environ.get(name, "") for name in ("VECLIB_MAXIMUM_THREADS", "OMP_NUM_THREADS")]
    return min([int(cpu_count()), *(int(count) for count in asked if count.isdecimal())])


def allowed_threads() -> int:
    """The threads that the user, or joblib, grants to BLAS, shared among concurrent solves."""
    with single_threaded_blas():
        limits = _Solves.granted[threading.get_ident()]
        granted = max(limits.values()) if limits else _threads_without_blas()
        return max(1, granted // len(_Solves.granted))


def worker_threads(count: int) -> ThreadPoolExecutor:
    """Threads that start none of their own, even where BLAS keeps a limit for each thread."""
    return ThreadPoolExecutor(count, initializer=lambda: _apply(dict.fromkeys(_own_limits(), 1)))
