import itertools
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=30,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture
def ctrl_c_in_mid_search(monkeypatch):
    """A real SIGINT as the twentieth job goes to a thread. A timer could strike anywhere."""
    submit, jobs = ThreadPoolExecutor.submit, itertools.count(1)

    def interrupted(*arguments, **options):
        if next(jobs) == 20:
            signal.raise_signal(signal.SIGINT)
        return submit(*arguments, **options)

    monkeypatch.setattr(ThreadPoolExecutor, "submit", interrupted)
