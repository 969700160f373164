import numpy as np

from designlab.ties import descending, first_largest


def test_rounding_does_not_break_a_tie():
    scores = np.array([0.1, 0.3, 0.1 + 0.2, -np.inf, 0.31, -np.inf])
    assert first_largest(scores[:4]) == 1
    assert descending(scores).tolist() == [4, 1, 2, 0, 3, 5]


def test_ties_at_zero_need_a_scale():
    scores = np.array([0.0, 0.1 + 0.2 - 0.3, -1.0])
    assert first_largest(scores) == 1
    assert first_largest(scores, scale=1.0) == 0
    assert descending(scores, scale=1.0).tolist() == [0, 1, 2]


def test_infinite_and_empty_scores():
    assert first_largest(np.array([1.0, np.inf, np.inf])) == 1
    assert descending(np.array([1.0, np.inf, np.inf])).tolist() == [1, 2, 0]
    assert descending(np.zeros(0)).tolist() == []
