"""Another processor changes the last digits, which must not change the design."""

import numpy as np
import pytest

import designlab as dl
from tests.exact.models import factorial, interactions, linear, quadratic

GRIDS = {
    "square": (quadratic(factorial(2, np.linspace(-1, 1, 5))), 8),
    "cube": (quadratic(factorial(3, [-1, 0, 1])), 13),
    "two levels": (interactions(factorial(4, [-1, 1])), 14),
}


def nudged(values, seed):
    return values * (1 + 2**-52 * np.random.default_rng(seed).integers(-3, 4, np.shape(values)))


@pytest.mark.parametrize("restriction", ["none", "blocks", "budget"])
@pytest.mark.parametrize("name", ["D", "I", "G", "E", "Ds"])
@pytest.mark.parametrize("grid", GRIDS)
def test_the_last_digits_do_not_choose_the_runs(grid, name, restriction):
    rows, n_runs = GRIDS[grid]
    criterion = dl.DsOptimal(np.eye(rows.shape[1])[1:3]) if name == "Ds" else name

    def runs(change):
        options = {
            "none": {},
            "blocks": {"blocks": [4, n_runs - 4]},
            "budget": {"cost": change(2 + rows[:, 2]), "budget": 2 * n_runs - 1, "max_repeats": 2},
        }[restriction]
        design = dl.exact_design(change(rows), n_runs, criterion, restarts=4, rng=1, **options)
        return design.runs.tolist()

    assert runs(lambda values: nudged(values, 0)) == runs(lambda values: values)


@pytest.mark.parametrize(("variance", "max_runs"), [(1 / 8, None), (0.07, None), (0.07, 17)])
def test_the_last_digits_do_not_choose_the_plan(variance, max_runs):
    rows = linear(factorial(3, [-1, 1]))
    gaps = 1.5 + rows[:, 1] / 2 + rows[:, 3] / np.sqrt(2)
    plans = [
        dl.exact_delta_design(features, prices, variance, max_runs=max_runs).counts.tolist()
        for features, prices in [
            (rows, gaps),
            *((nudged(rows, s), nudged(gaps, s)) for s in (0, 1)),
        ]
    ]
    assert plans[0] == plans[1] == plans[2]
