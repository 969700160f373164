import gc
import itertools
import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

# Imports and numba make millions of lasting objects, which are not worth scanning again and again.
gc.set_threshold(200_000)
# Idle BLAS threads sleep at once. Spinning would take the core of the other worker.
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
# Freed arrays are kept for reuse, where glibc would unmap them. This reaches only new processes.
os.environ.setdefault("MALLOC_MMAP_THRESHOLD_", str(2**25))
os.environ.setdefault("MALLOC_TRIM_THRESHOLD_", str(2**28))

# Hypothesis has a plugin, so pytest would spend seconds on rewriting the library's own asserts.
with pytest.MonkeyPatch.context() as patch:
    plain = [each for each in sys.meta_path if not each.__module__.startswith("_pytest")]
    patch.setattr(sys, "meta_path", plain)
    from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=15,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.register_profile("manual", settings.get_profile("seeded"), max_examples=100)
settings.load_profile("seeded")


def pytest_collection_modifyitems(config, items):
    """Have each kernel compiled once, and not by both workers at the same time.

    Each of two workers starts on one half of the list. The first half opens with tests that need
    every kernel, and the second with a minute or more of tests that need none.
    """

    def within(*folders):
        return [item for item in items if item.path.parent.name in folders]

    if hasattr(config, "workerinput"):
        first, second = within("exact"), within("bandits", "candidates", "files")
        placed = {*first, *second}
        rest, half = first + [item for item in items if item not in placed], len(items) // 2
        items[:] = rest[:half] + second + rest[half:]


def pytest_collection_finish():
    gc.freeze()


def pytest_sessionfinish():
    gc.freeze()  # or pytest and Python would scan everything several times on the way out


@pytest.fixture(autouse=True, scope="module")
def _examples_for_the_manual(request):
    """The manual's search for a counterexample gets as many tries as a reader's would."""
    settings.load_profile("manual" if request.path.name == "test_docs.py" else "seeded")


@pytest.fixture
def ctrl_c_in_mid_search(monkeypatch):
    """A real SIGINT as the twentieth job goes to a thread. A timer could strike anywhere."""
    submit, jobs = ThreadPoolExecutor.submit, itertools.count(1)

    def interrupted(*arguments, **options):
        if next(jobs) == 20:
            signal.raise_signal(signal.SIGINT)
        return submit(*arguments, **options)

    monkeypatch.setattr(ThreadPoolExecutor, "submit", interrupted)
