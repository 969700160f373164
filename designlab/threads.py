"""Who gets the cores: scans are threaded, and the small factorisations between them are not."""

import functools
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from threadpoolctl import ThreadpoolController


class _SharedLimit:
    """BLAS limits are global, so the first solve in sets them and the last one out lifts them."""

    lock = threading.Lock()
    depth = 0
    callers: set[int] = set()  # noqa: RUF012
    granted: list[int] = []  # noqa: RUF012


@functools.cache
def _blas_libraries() -> list[Any]:
    import scipy.linalg  # noqa: F401  (its BLAS must be loaded to be found)

    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Hold BLAS at one thread, which also makes results independent of the thread count."""
    caller = threading.get_ident()
    with _SharedLimit.lock:
        outermost = caller not in _SharedLimit.callers
        _SharedLimit.callers.add(caller)
        if _SharedLimit.depth == 0:
            _SharedLimit.granted = [library.num_threads for library in _blas_libraries()]
            for library in _blas_libraries():
                library.set_num_threads(1)
        _SharedLimit.depth += 1
    try:
        yield
    finally:
        with _SharedLimit.lock:
            if outermost:
                _SharedLimit.callers.remove(caller)
            _SharedLimit.depth -= 1
            if _SharedLimit.depth == 0:
                for library, count in zip(_blas_libraries(), _SharedLimit.granted, strict=True):
                    library.set_num_threads(count)


def allowed_threads() -> int:
    """The threads that the user, or joblib, grants to BLAS, shared among concurrent solves."""
    with single_threaded_blas(), _SharedLimit.lock:
        # A limit applies to every BLAS, but some (SCS's) are built with one thread.
        return max(1, max(_SharedLimit.granted, default=1) // len(_SharedLimit.callers))
