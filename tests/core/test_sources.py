"""Scans that skip rows, use threads, or run elsewhere still cover every candidate."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor

import dask.array as da
import numpy as np
import pytest
from distributed import Client
from hypothesis import given, settings
from pytest import approx
from threadpoolctl import threadpool_info, threadpool_limits

import designlab as dl
from designlab.rows.source import ArrayRows
from designlab.rows.space import Space
from designlab.threads import allowed_threads
from tests.oracles import seeds

ROWS = np.random.default_rng(0).standard_normal((600_000, 4))


@pytest.fixture(scope="module")
def optimum():
    return dl.optimal_design(ROWS).value


@settings(max_examples=15)
@given(seeds)
def test_screening_never_misses_the_strongest_row(seed):
    rng = np.random.default_rng(seed)
    rows = rng.uniform(-1, 1, (40_000, 4))
    space, witness = Space(ArrayRows(rows), list("abcd")), np.eye(4)
    whitened = space.span.whiten(rows)
    for _ in range(8):
        witness = witness + rng.choice([0.01, 0.1, 0.5]) * rng.standard_normal((4, 4))
        asked = witness[: rng.choice([1, 4])]
        truth = np.square(whitened @ asked.T).sum(axis=1).max()
        assert space.strongest(asked)[1].max() == approx(truth, rel=1e-12)


def test_the_thread_count_changes_nothing_and_is_restored():
    designs = []
    for limit in (1, 2):
        with threadpool_limits(limit):
            assert allowed_threads() == limit
            with ThreadPoolExecutor(2) as callers:
                designs += callers.map(dl.optimal_design, [ROWS, ROWS])
            designs.append(dl.optimal_design(ROWS))
            blas = [pool for pool in threadpool_info() if pool["user_api"] == "blas"]
            assert max(pool["num_threads"] for pool in blas) == limit
    assert all(np.array_equal(each.weights, designs[0].weights) for each in designs)


@pytest.mark.parametrize("mode", ["r", "c"])
def test_a_memory_map_gives_the_same_optimum(tmp_path, optimum, mode):
    """Pages are handed back only above 256 MiB. Rows of zeros take no disk and add nothing."""
    path, tail = tmp_path / "rows.npy", slice(-len(ROWS), None)
    np.lib.format.open_memmap(path, "w+", float, (8_500_000, 4))[tail] = ROWS
    rows = np.load(path, mmap_mode=mode)
    if mode == "c":
        rows[tail] *= 2
    assert dl.optimal_design(rows).value == approx(optimum * (4 if mode == "c" else 1), rel=2e-6)


def test_a_dask_array_without_a_cluster(optimum):
    assert dl.optimal_design(da.from_array(ROWS, (70_000, 3))).value == approx(optimum, rel=2e-6)
    flat = np.column_stack([ROWS[:9000], ROWS[:9000, 0]])
    assert dl.optimal_design(da.from_array(flat, 2000), "I").rank == 4
    flat[8765, 1] = np.nan
    with pytest.raises(dl.DesignError, match="row 8765, column 1"):
        dl.optimal_design(da.from_array(flat, 2000))


def test_a_cluster_survives_a_worker_killed_in_mid_solve(tmp_path):
    armed = tmp_path / "armed"

    def block(block_id=None):
        if block_id[0] == 5 and armed.exists():
            calls = armed.read_text() + "x"
            armed.write_text(calls)
            if len(calls) == 2:
                os.kill(os.getpid(), signal.SIGKILL)
        return np.random.default_rng(block_id[0]).standard_normal((10_000, 4))

    rows = da.map_blocks(block, chunks=((10_000,) * 8, (4,)), meta=np.empty((0, 0)))
    expected = dl.optimal_design(rows.compute()).value
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with Client(n_workers=2, threads_per_worker=1, **options):
        assert dl.optimal_design(rows).value == approx(expected, rel=2e-6)
        armed.write_text("")
        assert dl.optimal_design(rows).value == approx(expected, rel=2e-6)
    assert len(armed.read_text()) > 2
