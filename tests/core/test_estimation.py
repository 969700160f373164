import numpy as np
import pytest
from hypothesis import given, settings
from pytest import approx

import designlab as dl
from designlab import testing
from tests.oracles import seeds


@given(testing.candidates(full_rank=False), seeds)
def test_raw_and_summed_data_give_the_pseudo_inverse_fit(rows, seed):
    rng = np.random.default_rng(seed)
    counts = rng.integers(0, 3, len(rows))
    counts[np.abs(rows).max(axis=1).argmax()] = 1
    runs = np.repeat(np.arange(len(rows)), counts)
    responses = rng.standard_normal(len(runs))
    inverse = np.linalg.pinv(rows[runs], rcond=1e-12)
    sums = np.bincount(runs, responses, len(rows))
    for fit in (
        dl.least_squares(rows[runs], responses),
        dl.least_squares(rows, counts=counts, sums=sums),
    ):
        assert fit.coefficients == approx(inverse @ responses, abs=1e-7)
        assert fit.covariance_factor @ fit.covariance_factor.T == approx(
            inverse @ inverse.T, abs=1e-7, rel=1e-6
        )
        assert fit.estimate(rows[runs]) == approx(rows[runs] @ inverse @ responses, abs=1e-8)
        assert fit.variance(rows[runs]).sum() == approx(fit.rank)


def test_outside_the_range_the_variance_is_infinite():
    fit = dl.least_squares([[1, 1, 0], [2, 2, 0]], [1, 2])
    assert fit.estimable([[3, 3, 0], [1, 0, 0], [0, 0, 1]]).tolist() == [True, False, False]
    assert fit.variance([1, 1, 0]) == approx(1 / 5)
    assert fit.width([1, 0, 0]) == np.inf
    with pytest.raises(dl.NotEstimableError, match="column 2 = 0"):
        fit.estimate([0, 0, 1])
    assert dl.least_squares(np.eye(2), counts=[0, 0], sums=[0, 0]).variance([1, 0]) == np.inf


def test_counts_of_very_different_size():
    fit = dl.least_squares([[1, 1], [1, -1]], counts=[1, 1e15], sums=[3, 1e15])
    assert fit.coefficients == approx([2, 1], rel=1e-12)
    assert fit.variance([[1, 1], [1, -1]]) == approx([1, 1e-15], rel=1e-6, abs=0)


@settings(max_examples=5)
@given(seeds)
def test_widths_and_sample_sizes_cover(seed):
    rng, noise, delta = np.random.default_rng(seed), 2.0, 0.2
    rows, truth = rng.standard_normal((20, 3)), rng.standard_normal(3)
    design = dl.optimal_design(rows, "G")
    size = dl.sample_size(
        design.value, precision=0.3, failure_probability=delta, noise=noise, n_estimates=20
    )
    counts = dl.round_up(size * design.weights)
    errors = []
    for _ in range(200):
        sums = counts * (rows @ truth) + noise * (2 * rng.binomial(counts, 0.5) - counts)
        fit = dl.least_squares(rows, counts=counts, sums=sums)
        errors.append(np.abs(fit.estimate(rows) - rows @ truth))
    misses = np.array(errors) > fit.width(rows, noise=noise, failure_probability=delta)
    assert 0 < misses.mean(axis=0).max() <= delta
    assert (np.max(errors, axis=1) > 0.3).mean() <= delta


def test_sample_size_is_the_two_sided_formula():
    assert dl.sample_size(4, precision=0.1, noise=3, n_estimates=10) == np.ceil(7200 * np.log(400))


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ({}, "either"),
        ({"observations": [1, 2], "counts": [1, 1]}, "either"),
        ({"observations": [1, np.nan]}, "NaN at position 1"),
        ({"counts": [1, 0], "sums": [1, 2]}, "row 1 has a count of 0"),
    ],
)
def test_refusals(data, cause):
    with pytest.raises(dl.DesignError, match=cause):
        dl.least_squares(np.eye(2), **data)
