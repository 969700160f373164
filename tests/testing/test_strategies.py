import subprocess
import sys

import numpy as np
import pytest
from hypothesis import Phase, find, given, settings
from hypothesis import strategies as st
from pytest import approx

import designlab as dl
from designlab import testing


def smallest(strategy, condition):
    quick = settings(max_examples=300, phases=[Phase.generate, Phase.shrink])
    return find(strategy, condition, settings=quick)


def condition(rows):
    return np.linalg.cond(rows / np.abs(rows).max(axis=0))


@given(testing.candidates(min_rows=3, max_rows=4, min_columns=2))
def test_candidates_have_the_size_asked_for_and_are_well_conditioned(rows):
    assert 2 <= rows.shape[1] <= len(rows) in (3, 4)
    assert np.linalg.cond(rows) < 100


@given(testing.biased_actions(max_actions=4) | testing.biased_actions(hard=True))
def test_biased_actions_identify_the_bias(features):
    assert set(features[:, -1]) == {-1, 1}
    assert condition(features) < 1e9


@given(st.integers(1, 6), st.booleans(), st.data())
def test_weights_and_gaps(k, option, data):
    weights = data.draw(testing.weights(k, positive=option))
    assert (weights.shape, weights.sum()) == ((k,), approx(1))
    assert weights.min() > 0 if option else weights.min() >= 0
    gaps = data.draw(testing.gaps(k, hard=option))
    assert (gaps.shape, gaps.min()) == ((k,), 0)
    assert gaps.max() <= 2


def test_counterexamples_shrink_to_few_whole_numbers():
    rows = smallest(testing.candidates(), lambda rows: len(rows) > rows.shape[1] > 1)
    assert rows.shape == (3, 2)
    assert set(rows.ravel()) == {0, 1}
    aliased = testing.candidates(full_rank=False)
    rows = smallest(aliased, lambda rows: np.linalg.matrix_rank(rows) < rows.shape[1])
    assert rows.tolist() == [[1, 0], [0, 0]]
    assert smallest(testing.candidates(hard=True), lambda rows: True).tolist() == [[1]]
    assert smallest(testing.candidates(hard=True), lambda rows: condition(rows) > 1e5).shape == (
        2,
        2,
    )
    separated = smallest(testing.biased_actions(), lambda rows: (rows.prod(axis=1) > 0).all())
    assert separated.shape == (2, 2)
    assert (separated == separated.round()).all()
    assert sorted(smallest(testing.gaps(4), np.any)) == [0, 0, 0, 1]
    assert sorted(smallest(testing.weights(3), lambda each: not each.all())) == [0, 0.5, 0.5]


@pytest.mark.parametrize(
    ("strategy", "options", "cause"),
    [
        (testing.candidates, {"min_rows": 40}, "more than max_rows"),
        (testing.candidates, {"min_columns": 3, "max_rows": 2}, "max_rows of at least 3"),
        (testing.biased_actions, {"max_actions": 2, "min_covariates": 2}, "more than the 2"),
        (testing.weights, {"k": 0}, "k must be"),
    ],
)
def test_impossible_sizes_are_refused(strategy, options, cause):
    with pytest.raises(dl.DesignError, match=cause):
        strategy(**options)


def test_only_the_strategies_need_hypothesis():
    script = """
import sys; sys.modules["hypothesis"] = None
from designlab import optimal_design, testing
print(testing.verify([[1], [2]], optimal_design([[1], [2]])) > 0.99)
testing.weights(2)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == "True\n"
    assert 'pip install "designlab[testing]"' in done.stderr
