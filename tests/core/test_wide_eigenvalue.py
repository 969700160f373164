"""E with enough parameters for first-order steps."""

import itertools

import numpy as np
import pytest

import designlab as dl
from designlab.solvers import choice

GAUSSIAN = np.random.default_rng(0).standard_normal((700, 25))


def least_eigenvalue(rows, design):
    return np.linalg.svd(rows * np.sqrt(design.weights)[:, None], compute_uv=False)[-1] ** 2


@pytest.fixture
def without_working_sets(monkeypatch):
    monkeypatch.delattr(choice, "solve_on_working_sets")


@pytest.mark.parametrize("scales", [1, np.logspace(0, 4, 25)], ids=["plain", "ill-scaled"])
def test_the_optimum_is_proven(without_working_sets, scales):
    rows = np.vstack([GAUSSIAN * scales, np.zeros(25)])
    design = dl.optimal_design(rows, "E")
    assert design.status == "optimal"
    assert design.value == pytest.approx(least_eigenvalue(rows, design), rel=1e-9)


def test_the_quadratic_on_a_cube_reaches_a_fifth(without_working_sets):
    # With c = (1, -2) on 1 and x², every row has (cᵀf)² = 1, so no design passes 1 / ‖c‖².
    grid = np.array(list(itertools.product([1], *[[-1.0, 0, 1]] * 6)))
    first, second = np.triu_indices(7)
    rows = grid[:, first] * grid[:, second]
    assert least_eigenvalue(rows, dl.optimal_design(rows, "E")) == pytest.approx(0.2, rel=1e-6)


def test_repeated_rows_go_back_to_working_sets():
    rows = np.eye(25)[np.random.default_rng(0).integers(25, size=1000)]
    assert dl.optimal_design(rows, "E").value == pytest.approx(1 / 25, rel=1e-6)
