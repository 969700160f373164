import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import designlab as dl
from designlab import testing
from tests.oracles import information


def is_above(larger, smaller):
    return np.linalg.eigvalsh(larger - smaller)[0] >= -1e-9 * np.abs(larger).max()


@given(testing.candidates(full_rank=False), st.integers(0, 500))
def test_the_loewner_bounds(rows, extra):
    design = dl.optimal_design(rows)
    size, matrix = len(design.support), information(rows, design.weights)
    n_runs = size + extra
    counts, ceiling = dl.apportion(design.weights, n_runs), dl.round_up(n_runs * design.weights)
    assert counts.sum() == n_runs
    assert np.flatnonzero(counts).tolist() == design.support.tolist()
    assert is_above(information(rows, counts), extra * matrix)
    assert dl.certify(rows, counts).efficiency >= (1 - size / n_runs) * design.efficiency
    assert n_runs <= ceiling.sum() <= n_runs + size
    assert is_above(information(rows, ceiling), n_runs * matrix)


@given(testing.weights(4, positive=True), st.integers(4, 14))
def test_apportionment_is_the_best_by_enumeration(weights, n_runs):
    cuts = np.array(list(itertools.combinations(range(1, n_runs), 3)))
    best = (np.diff(cuts, prepend=0, append=n_runs) / weights).min(axis=1).max()
    assert (dl.apportion(weights, n_runs) / weights).min() == pytest.approx(best)


@pytest.mark.parametrize("n_runs", [5000, 7777, 10**15 + 1, 2**53])
def test_counts_add_up_at_any_size(n_runs):
    for weights in (np.ones(5000), np.geomspace(1e-300, 1, 5000)):
        counts = dl.apportion(weights, n_runs)
        assert (int(counts.sum()), counts.min() > 0) == (n_runs, True)


def test_a_phase_over_many_actions_stays_small():
    rows = np.random.default_rng(0).standard_normal((1000, 5))
    assert dl.round_up(100 * dl.optimal_design(rows, "G").weights).sum() <= 115


@pytest.mark.parametrize(
    ("weights", "n_runs", "cause"),
    [
        ([1, 1, 1], 2, "exact_design"),
        ([1, -1], 5, "negative"),
        ([0], 1, "zero"),
        ([1], 2.5, "whole"),
    ],
)
def test_refusals(weights, n_runs, cause):
    with pytest.raises(dl.DesignError, match=cause):
        dl.apportion(weights, n_runs)


def test_round_up_never_goes_below_and_never_overflows():
    assert dl.round_up([0, 1e-300, 2, np.nextafter(2, 3)]).tolist() == [0, 1, 2, 3]
    with pytest.raises(dl.DesignError, match="limit"):
        dl.round_up([1e19])
