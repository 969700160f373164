import itertools
import os
from functools import partial
from types import SimpleNamespace

import pytest

import designlab as dl
from bandits import workers

run_all = partial(workers.run_all, n_jobs=1, scheduler=None, progress=False)


@pytest.fixture
def cluster(monkeypatch):
    distributed = pytest.importorskip("distributed")
    result = distributed.Future.result
    # Dask's waits for a result run out early, so that the polling shows in a short test.
    monkeypatch.setattr(
        distributed.Future, "result", lambda future, timeout=None: result(future, timeout and 0.1)
    )
    with distributed.LocalCluster(
        n_workers=0, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address=None
    ) as cluster:
        yield cluster


def once_tasks_arrive(cluster, act):
    from distributed import SchedulerPlugin

    class Trigger(SchedulerPlugin):
        def update_graph(self, *_, **__):
            cluster.loop.call_later(0.3, act)

    cluster.scheduler.add_plugin(Trigger())


def test_a_scheduler_without_workers_is_given_up(cluster, monkeypatch):
    seconds = itertools.count(step=5)
    monkeypatch.setattr(workers, "time", SimpleNamespace(monotonic=lambda: next(seconds)))
    with pytest.raises(dl.DesignError, match="has had no workers"):
        run_all([int], scheduler=cluster.scheduler_address)


def test_workers_may_come_late_and_a_tasks_own_error_is_passed_on(cluster):
    once_tasks_arrive(cluster, lambda: cluster.scale(1))
    assert run_all([int], scheduler=cluster.scheduler_address) == [0]
    with pytest.raises(ZeroDivisionError):
        run_all([partial(divmod, 1, 0)], scheduler=cluster.scheduler_address)


def test_a_lost_scheduler_is_named(cluster):
    def hang_up():
        for stream in list(cluster.scheduler.client_comms.values()):
            stream.comm.abort()

    once_tasks_arrive(cluster, hang_up)
    with pytest.raises(dl.DesignError, match="was lost"):
        run_all([int], scheduler=cluster.scheduler_address)


def test_a_dead_worker_is_named():
    with pytest.raises(dl.DesignError, match="worker died"):
        run_all([partial(os._exit, 1)], n_jobs=2)
