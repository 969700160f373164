import numpy as np
import pandas as pd
import pytest
from pytest import approx

import designlab as dl
from designlab.constraints.polytope import Polytope
from tests.oracles import quadratic

LINE = np.column_stack([np.ones(21), np.linspace(-1, 1, 21)])
GROUPS = np.array(["low"] * 7 + ["middle"] * 7 + ["high"] * 7)


def solve(rows, criterion="D", **constraints):
    return dl.optimal_design(rows, criterion, constraints=dl.Constraints(**constraints))


def test_no_repeats_on_a_line_takes_the_outer_ten_levels():
    design = solve(LINE, n_runs=10, max_repeats=1)
    assert design.support.tolist() == [*range(5), *range(16, 21)]
    assert design.value == approx(0.8124, abs=1e-4)


def test_a_budget_buys_runs_by_the_square_root_of_their_cost():
    constraints = dl.Constraints(cost=[1, 4], budget=300)
    criterion = dl.COptimal([-1, 1])
    assert dl.optimal_design(np.eye(2), criterion, constraints=constraints).allocation == approx(
        [100, 50]
    )
    for amounts, efficiency in (
        ([100, 50], 1),
        ([2 / 3, 1 / 3], 1),
        ([50, 25], 0.5),
        ([60, 60], 0.9),
    ):
        graded = dl.certify(np.eye(2), amounts, criterion, constraints=constraints)
        assert graded.efficiency == approx(efficiency)


def test_existing_runs_are_completed_not_repeated():
    design = solve(LINE, existing=LINE[[0] * 4], n_runs=6)
    assert design.allocation[[0, 20]] == approx([1, 5], abs=1e-5)
    assert design.value == approx(1)


def test_existing_runs_may_supply_a_direction_that_no_candidate_has():
    design = solve([[1, 0], [2, 0]], existing=[[0, 1]], n_runs=1)
    assert (design.rank, design.value) == (2, approx(1))


def test_g_differs_from_d_under_constraints():
    rows = quadratic(np.linspace(-1, 1, 21), 1)
    limits = dl.Constraints(max_weight=0.08)
    by_d, by_g = (dl.optimal_design(rows, each, constraints=limits) for each in "DG")
    assert 3 < by_g.value < 0.99 * dl.certify(rows, by_d.weights, "G", constraints=limits).value


def test_a_large_subset_without_repeats_is_the_longest_rows_in_one_dimension():
    rows = np.random.default_rng(0).standard_normal((20_000, 1))
    design = solve(rows, max_weight=1 / 400)
    assert design.support.tolist() == sorted(np.argsort(-np.abs(rows[:, 0]))[:400])


def test_quotas_reach_a_rare_group_among_many_rows():
    rows = np.random.default_rng(0).standard_normal((20_000, 3))
    groups = np.zeros(len(rows), dtype=int)
    groups[[5, 777]] = 1
    rows[groups == 1] *= 0.01
    assert solve(rows, groups=groups, quotas={1: 0.25}).weights @ groups == approx(0.25)


def test_constraints_that_leave_one_design():
    for criterion in "DGAE":
        assert solve(LINE, criterion, max_weight=1 / 21).weights == approx(1 / 21)
        assert solve(LINE, criterion, min_weight=1 / 21).weights == approx(1 / 21)
        assert solve(LINE, criterion, min_weight=1 / 21, max_weight=1 / 21).status == "optimal"
        with pytest.raises(dl.NotEstimableError):
            solve(LINE, criterion, min_weight=np.eye(21)[0])


def test_lower_bounds_on_many_repeated_rows():
    distinct = np.random.default_rng(0).standard_normal((8, 4))
    repeated = solve(np.tile(distinct, (30, 1)), min_weight=0.9 / 240)
    assert repeated.value == approx(solve(distinct, min_weight=0.9 / 8).value, rel=2e-6)


@pytest.mark.parametrize(
    ("groups", "quotas", "share"),
    [
        (pd.Series(["a", "b", None] * 7, dtype="string"), {"a": 0.2}, 0.2),
        ([(0, "a"), (0, "b"), (1, "a")] * 7, {(0, "a"): 0.2}, 0.2),
        (np.arange(21) % 3, {0: np.array([0.1, 0.2])}, 0.2),
        (np.arange(21) % 3, dict.fromkeys(range(3), 0.3333333333), 1 / 3),
    ],
)
def test_quotas_as_people_write_them(groups, quotas, share):
    assert solve(LINE, groups=groups, quotas=quotas).weights[::3].sum() == approx(share)


def test_rows_ruled_out_may_leave_a_contrast_but_not_the_model():
    ruled_out = {"groups": [0, 1, 2], "quotas": {0: 0.5, 1: 0.5}}
    assert solve(np.eye(3), dl.COptimal([1, -1, 0]), **ruled_out).value == approx(4)
    with pytest.raises(dl.NotEstimableError, match="rank 2"):
        solve(np.eye(3), **ruled_out)


@pytest.mark.parametrize(
    ("constraints", "cause"),
    [
        ({"max_weight": 0.01}, "room for only 0.21"),
        ({"min_weight": 0.1}, "add up to 2.1"),
        ({"min_weight": 0.02, "max_weight": 0.01}, "lower bound above"),
        ({"groups": GROUPS, "quotas": {"low": 0.7, "high": 0.7}}, "at least 1.4"),
        ({"groups": GROUPS, "quotas": {"low": 0.9}, "max_weight": 0.1}, "group 'low'"),
        ({"equalities": (LINE[:, 1], 2)}, "row 0 of the equalities"),
        ({"inequalities": ([LINE[:, 1], -LINE[:, 1]], [-0.1, -0.1])}, "row 0 .* row 1"),
        ({"cost": 2, "budget": 10, "n_runs": 6}, "at least 12"),
        ({"cost": 2, "budget": 10, "equalities": (LINE[:, 1], 2)}, "equalities"),
    ],
)
def test_constraints_that_cannot_be_met_are_reported(constraints, cause):
    with pytest.raises(dl.InfeasibleError, match=cause):
        solve(LINE, **constraints)


@pytest.mark.parametrize(
    ("constraints", "cause"),
    [
        ({"cost": 1}, "go together"),
        ({"groups": GROUPS}, "go together"),
        ({"groups": GROUPS, "quotas": {"top": 0.5}}, "no candidate is in"),
        ({"groups": GROUPS, "quotas": {"low": 5}}, "share from 0 to 1"),
        ({"existing": LINE[:2]}, "needs n_runs"),
        ({"existing": [[1, 2], [1]], "n_runs": 2}, "rectangular"),
        ({"max_weight": [1, 1]}, "21 entries"),
        ({"max_weight": np.nan}, "NaN"),
        ({"cost": np.arange(21), "budget": 5}, "candidate 0 costs nothing"),
        ({"prior": [[1, 2], [2, 1]]}, "semidefinite"),
        ({"equalities": ([1, 2], 1)}, "21 columns"),
    ],
)
def test_malformed_constraints_name_the_cause(constraints, cause):
    with pytest.raises(dl.DesignError, match=cause):
        solve(LINE, **constraints)


def test_certify_refuses_a_design_that_breaks_the_constraints():
    ends = np.isin(np.arange(21), [0, 20])
    with pytest.raises(dl.InfeasibleError, match="candidate 0"):
        dl.certify(LINE, ends, constraints=dl.Constraints(max_weight=0.1))
    with pytest.raises(dl.InfeasibleError, match="'middle'"):
        dl.certify(LINE, ends, constraints=dl.Constraints(groups=GROUPS, quotas={"middle": 0.2}))


@pytest.mark.parametrize("n_runs", [10, None])
@pytest.mark.parametrize("prohibitive", [1e6, 1e9, 1e12, 1e15, 1e30])
def test_a_prohibitive_cost_is_the_same_as_dropping_the_candidate(prohibitive, n_runs):
    rows, cost = quadratic(np.linspace(-1, 1, 21), 1), np.linspace(1, 9, 21)
    others = np.arange(21) != 7
    expected = solve(rows[others], cost=cost[others], budget=30, n_runs=n_runs)
    design = solve(rows, cost=np.where(others, cost, prohibitive), budget=30, n_runs=n_runs)
    assert design.allocation[others] == approx(expected.allocation, abs=1e-3)
    assert design.allocation[7] == 0


@pytest.mark.parametrize("criterion", "DAGE")
def test_a_design_cut_short_by_the_clock_still_meets_the_constraints(criterion):
    rows, groups = np.random.default_rng(0).standard_normal((3000, 4)), np.arange(3000) % 3
    limits = dl.Constraints(max_weight=0.02, groups=groups, quotas={0: 0.6, 1: (None, 0.1)})
    with pytest.warns(dl.ToleranceWarning, match="time ran out"):
        design = dl.optimal_design(rows, criterion, constraints=limits, time_limit=1e-9)
    assert design.weights.max() <= 0.02 + 1e-9
    assert design.weights[groups == 0].sum() == approx(0.6)


@pytest.mark.parametrize("size", [3, 600])
def test_repair_succeeds_when_the_broken_limits_cannot_all_be_tight(size):
    floors = Polytope(1.0, -np.eye(size), np.full(size, -0.9 / size), np.ones(size, dtype=bool))
    weights = np.full(size, 0.1 / size)
    repaired = floors.repair(weights)
    assert repaired.sum() == approx(1, abs=1e-12)
    assert repaired.min() >= 0.9 / size - 1e-12
    # Only new support could meet the first floor.
    assert floors.repair(weights * (np.arange(size) > 0)) is None
