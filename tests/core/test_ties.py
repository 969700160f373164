import itertools

import numpy as np
import pytest

import designlab as dl
from designlab.ties import descending, first_largest, leading
from tests.oracles import quadratic

ANGLES = np.arange(200) * np.pi / 100
SYMMETRIC = {
    "cube": np.column_stack([np.ones(256), list(itertools.product([-1, 1], repeat=8))]),
    "quadratic": quadratic([-1, 0, 1], 4),
    "circle": np.column_stack([np.cos(ANGLES), np.sin(ANGLES), np.resize([1, -1], 200)]),
    "repeats": np.tile(np.eye(3), (2, 1)),
}
SOLVES = {
    **{name: lambda rows, name=name: dl.optimal_design(rows, name) for name in "DGAE"},
    "c": lambda rows: dl.optimal_design(rows, dl.COptimal(np.eye(rows.shape[1])[-1])),
    "quota": lambda rows: dl.optimal_design(
        rows, constraints=dl.Constraints(groups=np.arange(len(rows)) % 2, quotas={0: 0.4})
    ),
    "delta": lambda rows: dl.delta_optimal_design(rows, 1 + np.arange(len(rows)) % 2),
    "compiled": lambda rows: dl.optimal_design(rows, solver="compiled"),
    "compiled delta": lambda rows: dl.delta_optimal_design(
        rows, 1 + np.arange(len(rows)) % 2, solver="compiled"
    ),
}


def test_rounding_does_not_break_a_tie():
    scores = np.array([0.1, 0.3, 0.1 + 0.2, -np.inf, 0.31, -np.inf])
    assert first_largest(scores[:4]) == 1
    assert leading(scores, 2).tolist() == [1, 4]
    assert leading(scores, 5).tolist() == [0, 1, 2, 3, 4]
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


@pytest.mark.parametrize("solve", SOLVES.values(), ids=SOLVES)
@pytest.mark.parametrize("rows", SYMMETRIC.values(), ids=SYMMETRIC)
def test_the_last_digits_do_not_choose_among_equally_good_designs(rows, solve):
    design, rng = solve(rows), np.random.default_rng(0)
    for _ in range(2):
        nudged = solve(rows * (1 + rng.integers(-3, 4, rows.shape) * 2.0**-52))
        assert nudged.support.tolist() == design.support.tolist()
        assert nudged.allocation == pytest.approx(design.allocation, abs=1e-6)
