"""The Δ-optimal design in whole runs."""

import numpy as np
import pytest

import designlab as dl
from tests.exact import enumeration as brute

TOY = np.array([[1, 0, 1], [0, 1, -1], [-1, 0, 1]], dtype=float)


def variances(rows, counts):
    bias = np.eye(rows.shape[1])[-1:]
    return brute.losses("c", bias, brute.information(rows, np.atleast_2d(counts)[:, None]))


def random_actions(seed, n_rows, n_covariates):
    rng = np.random.default_rng(seed)
    rows = np.column_stack([rng.normal(size=(n_rows, n_covariates)), np.resize([1, -1], n_rows)])
    gaps = rng.uniform(0.1, 2, n_rows)
    gaps[0] *= seed % 2
    return rows, gaps


def check_against_enumeration(seed):
    rows, gaps = random_actions(seed, 5, 2)
    counts = np.concatenate([brute.all_counts(5, size) for size in range(1, 13)])
    reached = variances(rows, counts)
    variance = reached.min() * (1.02, 1.3, 2.5)[seed % 3]
    least = (counts @ gaps)[reached <= variance].min()
    design = dl.exact_delta_design(rows, gaps, variance, max_runs=12)
    assert design.n_runs <= 12
    assert design.variance == pytest.approx(variances(rows, design.counts)[0])
    assert design.variance <= variance
    assert design.cost == pytest.approx(design.counts @ gaps) == pytest.approx(least)
    assert design.bound <= least * (1 + 1e-12)
    assert design.efficiency == pytest.approx(design.bound / design.cost)


@pytest.mark.parametrize("seed", range(6))
def test_the_cheapest_counts_under_a_cap_are_found(seed):
    check_against_enumeration(seed)


@pytest.mark.parametrize(("seed", "variance"), [(0, 2.0), (1, 0.1), (2, 0.01), (3, 1e-7)])
def test_it_is_never_dearer_than_the_ceiling(seed, variance):
    rows, gaps = random_actions(seed, 40, 4)
    relaxed = dl.delta_optimal_design(rows, gaps, gap_floor=0.05)
    ceiling = dl.round_up(relaxed.allocation / variance) @ np.maximum(gaps, 0.05)
    design = dl.exact_delta_design(rows, gaps, variance, gap_floor=0.05)
    assert variances(rows, design.counts)[0] <= variance * (1 + 1e-9)
    assert relaxed.kappa / variance <= design.cost <= ceiling
    assert design.ceiling_cost == pytest.approx(ceiling)


def test_free_runs_are_cut_to_what_is_needed_when_kappa_is_not_attained():
    """The variance is (1/n₀ + 1/n₂)/4, so 0.01 takes 26 paid runs, and then 650 free ones."""
    design = dl.exact_delta_design(TOY, [0, 0.2, 2], 0.01)
    assert not design.relaxation.attained
    assert design.counts.tolist() == [650, 0, 26]
    assert dl.exact_delta_design(TOY, [0, 0.2, 2], 0.01, max_runs=180).counts.tolist() == [
        150,
        0,
        30,
    ]


def test_free_rows_that_identify_the_bias_cost_nothing():
    design = dl.exact_delta_design(TOY, [0, 1, 0], 0.01)
    assert (design.counts.tolist(), design.cost, design.status) == ([50, 0, 50], 0, "optimal")


def test_equal_gaps_prove_the_count_optimal():
    design = dl.exact_delta_design(TOY, [0.1, 0.1, 0.1], 1 / 10.5)
    assert (design.n_runs, design.status, design.stopped) == (11, "optimal", "tolerance")
    assert "cost 1.1 " in str(design)
    assert design.to_frame()["count"].sum() == 11


def test_another_target():
    design = dl.exact_delta_design(np.eye(2), [1, 4], 0.03, target=[-1, 1])
    assert design.counts.tolist() == [100, 50]


@pytest.mark.parametrize(("variance", "max_runs", "enough"), [(0.01, 50, 100), (1 / 2.9, 3, 4)])
def test_too_low_a_cap_names_one_that_works(variance, max_runs, enough):
    with pytest.raises(dl.InfeasibleError, match=f"max_runs={enough} would work"):
        dl.exact_delta_design(TOY, [0.1, 0.2, 2], variance, max_runs=max_runs)
    assert dl.exact_delta_design(TOY, [0.1, 0.2, 2], variance, max_runs=enough).n_runs == enough


@pytest.mark.parametrize("variance", [0, np.nan, "small", 1e-30])
def test_a_bad_variance_is_refused(variance):
    with pytest.raises(dl.DesignError, match="variance"):
        dl.exact_delta_design(TOY, [0.1, 0.2, 2], variance)
