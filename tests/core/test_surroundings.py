"""The forms that input comes in, limits that run out, and what a solve does to its process."""

import itertools
import warnings
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import highspy
import numpy as np
import pandas as pd
import pytest
import scs
from scipy import sparse

import designlab as dl

LINE = np.vander(np.linspace(-1, 1, 5), 2, increasing=True)


@pytest.mark.parametrize("size", [1e-18, 1e15, 1e18, 1e100])
def test_the_size_of_a_constraint_does_not_matter(size):
    at_most_a_fifth = dl.Constraints(inequalities=([[size, 0, 0, 0, 0]], [0.2 * size]))
    plain = dl.optimal_design(LINE, constraints=dl.Constraints(max_weight=[0.2, 1, 1, 1, 1]))
    assert dl.optimal_design(LINE, constraints=at_most_a_fifth).value == pytest.approx(plain.value)


@pytest.mark.parametrize("size", [1e16, 1e30])
def test_a_huge_coefficient_rules_a_candidate_out(size):
    constraints = dl.Constraints(inequalities=([[size, 1, 1, 1, 1]], [2]))
    design = dl.optimal_design(LINE, constraints=constraints)
    assert design.status == "optimal"
    assert design.weights == pytest.approx([0, 0.5, 0, 0, 0.5], abs=1e-5)


@pytest.mark.filterwarnings("ignore::designlab.ToleranceWarning")
@pytest.mark.parametrize("solver", ["auto", "conic", "conic:CLARABEL"])
@pytest.mark.parametrize("criterion", ["D", "E", dl.COptimal([0, 1, 0, 0])])
def test_a_limit_that_has_run_out_still_gives_a_feasible_design(solver, criterion):
    rows, groups = np.random.default_rng(0).standard_normal((300, 4)), np.arange(300) % 3
    constraints = dl.Constraints(groups=groups, quotas={0: 0.5, 1: (0.1, 0.2)}, max_weight=0.1)
    options = {"constraints": constraints, "solver": solver, "time_limit": 1e-9}
    design = dl.optimal_design(rows, criterion, **options)
    shares = np.bincount(groups, design.weights)
    assert (design.status, design.efficiency > 0) == ("time_limit", True)
    assert shares[0] == pytest.approx(0.5)
    assert 0.1 - 1e-9 <= shares[1] <= 0.2 + 1e-9


def test_one_contrast_gets_a_fair_design_when_its_linear_program_runs_out_of_time(monkeypatch):
    rows, contrast = np.random.default_rng(0).standard_normal((200, 8)), dl.COptimal(np.ones(8))
    best = dl.optimal_design(rows, contrast)
    too_slow = highspy.HighsModelStatus.kTimeLimit
    monkeypatch.setattr(highspy.Highs, "getModelStatus", lambda _: too_slow)
    seconds = itertools.count(step=4)
    monkeypatch.setattr("designlab.clock.time", SimpleNamespace(monotonic=lambda: next(seconds)))
    with pytest.warns(dl.ToleranceWarning, match="time ran out"):
        design = dl.optimal_design(rows, contrast, time_limit=100)
    assert 0.7 < design.efficiency <= best.value / design.value


@pytest.mark.parametrize("n_runs", [None, 10])
def test_too_many_quotas_beside_a_budget_are_refused(n_runs):
    groups, quotas = np.arange(10**6) % 300, dict.fromkeys(range(300), 0.001)
    constraints = dl.Constraints(groups=groups, quotas=quotas, cost=1, budget=20, n_runs=n_runs)
    with pytest.raises(dl.DesignError, match=r"30[01] constraints × 1,000,000 candidates"):
        dl.optimal_design(np.broadcast_to([1.0, 2.0], (10**6, 2)), constraints=constraints)


def test_cone_programs_in_threads_leave_the_warning_filters_alone():
    dl.optimal_design(LINE, "A", solver="conic")
    before = list(warnings.filters)
    with ThreadPoolExecutor(4) as threads:
        designs = threads.map(lambda _: dl.optimal_design(LINE, "A", solver="conic"), range(12))
        assert [design.value for design in designs] == pytest.approx([2] * 12)
    assert warnings.filters == before


def test_ctrl_c_inside_scs_is_ctrl_c(monkeypatch):
    solve = scs.solve

    def interrupted(*arguments, **options):
        result = solve(*arguments, **options)
        return result | {"info": result["info"] | {"status_val": scs.SIGINT}}

    monkeypatch.setattr(scs, "solve", interrupted)
    with pytest.raises(KeyboardInterrupt):
        dl.optimal_design(LINE, solver="conic")


def test_results_are_accepted_in_place_of_their_numbers():
    weights, whole = dl.optimal_design(LINE), dl.exact_design(LINE, 3)
    assert dl.certify(LINE, whole).efficiency == pytest.approx((8 / 9) ** 0.5)
    assert dl.certify(LINE, weights).status == "optimal"
    assert dl.optimal_design(LINE, initial=whole).value == pytest.approx(1)
    assert dl.apportion(weights, 4).tolist() == [2, 0, 0, 0, 2]


class Labelled:
    """What an xarray.DataArray shows: Dask's protocol, whether or not it wraps a Dask array."""

    dims, chunks = ("row", "term"), None

    def __init__(self, data):
        self.data = data

    def __dask_graph__(self):
        return None

    def __array__(self, dtype=None, copy=None):
        return np.asarray(self.data, dtype)


@pytest.mark.parametrize("form", [sparse.csr_matrix, sparse.coo_array, Labelled])
def test_other_kinds_of_matrix(form):
    assert dl.optimal_design(form(LINE)).weights == pytest.approx([0.5, 0, 0, 0, 0.5])
    assert dl.exact_design(form(LINE), 4).counts.tolist() == [2, 0, 0, 0, 2]
    assert dl.least_squares(form(LINE), LINE @ [3, 4]).coefficients == pytest.approx([3, 4])


def test_a_sparse_matrix_too_large_to_fill_in_is_refused():
    with pytest.raises(dl.DesignError, match="would be made dense"):
        dl.optimal_design(sparse.coo_array((10**7, 100)))


def test_named_columns_are_matched_by_name():
    frame = pd.DataFrame({"one": [1.0, 1, 1], "x": [0.0, 1, 3]})
    slope = dl.COptimal(pd.Series({"x": 1.0, "one": 0.0}))
    assert dl.optimal_design(frame, slope).weights == pytest.approx([0.5, 0, 0.5])
    done = frame.iloc[[0, 0], ::-1]
    assert dl.exact_design(frame, 2, existing=done).counts.tolist() == [0, 0, 2]


@pytest.mark.parametrize("n_runs", [4, 6, 7, 100])
def test_the_last_digits_do_not_decide_who_gets_a_spare_run(n_runs):
    rng, weights = np.random.default_rng(0), np.array([1, 1, 1, 3]) / 6
    nudged = weights * (1 + 2.0**-52 * rng.integers(-4, 5, (30, 4)))
    assert {tuple(dl.apportion(each, n_runs)) for each in nudged} == {
        tuple(dl.apportion(weights, n_runs))
    }


@pytest.mark.parametrize("share", [1e-6, 1e-10, 1e-14])
def test_a_tiny_quota(share):
    rows, groups = np.vander(np.linspace(-1, 1, 9), 3), np.arange(9) % 3
    tiny, none = (
        dl.optimal_design(
            rows, constraints=dl.Constraints(groups=groups, quotas={0: each, 1: (0.2, 0.5)})
        )
        for each in (share, 0)
    )
    assert tiny.value == pytest.approx(none.value, rel=1e-4)
