"""Threads, the kernel's cache and the terminal, in the states that users leave them in."""

import importlib.util
import io
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import joblib
import numba
import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import designlab as dl
from designlab import threads
from designlab.exact.kernel.compiling import entry
from tests.exact.models import factorial, quadratic

SQUARE = quadratic(factorial(2, [-1, 0, 1]))


def blas_threads():
    return max(pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas")


def overlap(observe, threads=threads):
    """Two solves in threads that outlive them, of which the first in is the first out."""
    with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as other:
        solves = [(thread, threads.single_threaded_blas()) for thread in (one, other)]
        for thread, solve in solves:
            thread.submit(solve.__enter__).result()
        during = []
        for thread, solve in solves:
            during.append(thread.submit(observe).result())
            thread.submit(solve.__exit__, None, None, None).result()
        return during, [thread.submit(observe).result() for thread in (one, other)]


def test_overlapping_solves_hold_blas_at_one_thread_and_then_restore_it():
    with threadpool_limits(3):
        assert overlap(blas_threads) == ([1, 1], [3, 3])


def test_a_solve_in_another_thread_does_not_take_the_limits_from_the_user():
    with ThreadPoolExecutor(1) as other:
        other.submit(dl.optimal_design, SQUARE).result()
        for limit in (1, 3):
            with threadpool_limits(limit):
                assert blas_threads() == other.submit(threads.allowed_threads).result() == limit


def threads_that_find(libraries, monkeypatch):
    """A fresh copy of the module, since it asks threadpoolctl only once."""
    found = SimpleNamespace(lib_controllers=libraries)
    monkeypatch.setattr("threadpoolctl.ThreadpoolController.select", lambda *_, **__: found)
    module = importlib.util.module_from_spec(threads.__spec__)
    threads.__spec__.loader.exec_module(module)
    return module


def test_a_blas_with_a_limit_for_each_thread_is_restored_in_each(monkeypatch):
    class Local(threading.local):
        num_threads = 4

        def get_num_threads(self):
            return self.num_threads

        def set_num_threads(self, count):
            self.num_threads = count

    library = Local()
    threads = threads_that_find([library], monkeypatch)
    assert overlap(library.get_num_threads, threads) == ([1, 1], [4, 4])
    with threads.worker_threads(1) as workers:
        assert workers.submit(library.get_num_threads).result() == 1


def test_an_unseen_blas_leaves_the_cores_that_the_environment_allows(monkeypatch):
    threads = threads_that_find([], monkeypatch)
    monkeypatch.setattr(joblib, "cpu_count", lambda: 12)
    monkeypatch.delenv("VECLIB_MAXIMUM_THREADS", raising=False)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert threads.allowed_threads() == 12
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    assert threads.allowed_threads() == 3


def doubling():
    def double(number):
        return 2 * number

    return entry(double)


def zero_the_middle(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2 : len(content) // 2 + 64] = bytes(64)
    path.write_bytes(content)


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize("damage", ["empty", "zeroed", "unwritable"])
def test_a_bad_file_in_the_cache_costs_only_a_compilation(tmp_path, monkeypatch, suffix, damage):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    doubling()(1)
    (path,) = tmp_path.rglob(f"*.{suffix}")
    if damage == "empty":
        path.write_bytes(b"")
    elif damage == "zeroed":
        zero_the_middle(path)
    else:
        path.unlink()
        path.mkdir()  # unlike a file's mode, this binds the superuser too
    assert (first := doubling())(2) == 4
    assert (second := doubling())(3) == 6
    if damage != "unwritable":
        assert [bool(each.__wrapped__.stats.cache_hits) for each in (first, second)] == [
            False,
            True,
        ]


class Terminal(io.StringIO):
    def isatty(self):
        return True


LONG_CALLS = {
    "restarts": lambda: dl.exact_design(SQUARE, 7, restarts=3),
    "cost": lambda: dl.exact_delta_design(SQUARE, np.sqrt(np.arange(1, 10)), 0.33),
    "κ*": lambda: dl.kappa_star([[1, 0, 1], [0, 1, -1], [-1, 0, 1]]),
}


@pytest.mark.parametrize("word", LONG_CALLS)
def test_a_long_call_shows_progress_only_on_a_terminal(word, monkeypatch):
    wait = threading.Event.wait

    def written(stream, is_long):
        seen = set()

        def first_wait(event, timeout=None):
            """To a thread that waits for its end, a call seems as long as we like."""
            if timeout and event not in seen:
                seen.add(event)
                return False if is_long else wait(event, 500 * timeout)
            return wait(event, timeout)

        monkeypatch.setattr(threading.Event, "wait", first_wait)
        monkeypatch.setattr(sys, "stderr", stream)
        LONG_CALLS[word]()
        return stream.getvalue()

    assert word in written(Terminal(), is_long=True)
    assert written(Terminal(), is_long=False) == written(io.StringIO(), is_long=True) == ""


@pytest.mark.filterwarnings("error::pytest.PytestUnhandledThreadExceptionWarning")
@pytest.mark.parametrize("progress", [None, True])
def test_progress_needs_no_standard_error(monkeypatch, progress):
    monkeypatch.setattr(sys, "stderr", None)
    assert dl.optimal_design(SQUARE, progress=progress).status == "optimal"
    assert dl.exact_design(SQUARE, 7, restarts=2, progress=progress).n_runs == 7
