import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.polynomial import legendre
from pytest import approx

import designlab as dl
from designlab import testing
from tests.oracles import information, largest_variance, quadratic

SOLVERS = ["auto", "compiled", "frank-wolfe", "conic"]
ANY_RANK = testing.candidates(full_rank=False) | testing.candidates(min_rows=80, max_rows=150)


@pytest.mark.parametrize("solver", SOLVERS)
@given(rows=ANY_RANK)
def test_g_equals_the_rank_on_a_small_support(solver, rows):
    rank = np.linalg.matrix_rank(rows)
    design = dl.optimal_design(rows, "G", solver=solver)
    assert design.status == "optimal"
    assert design.rank == rank
    assert design.value == approx(largest_variance(rows, design.weights), rel=1e-8)
    assert rank * (1 - 1e-9) <= design.value <= rank / (1 - 1e-6)
    assert np.count_nonzero(design.weights) <= rank * (rank + 1) // 2
    assert design.weights.min() >= 0
    assert design.weights.sum() == approx(1, abs=1e-12)


@given(ANY_RANK)
def test_solvers_agree_on_the_product_of_the_nonzero_eigenvalues(rows):
    designs = [dl.optimal_design(rows, "D", solver=solver) for solver in SOLVERS]
    eigenvalues = np.linalg.eigvalsh(information(rows, designs[0].weights))[-designs[0].rank :]
    for design in designs:
        assert design.value == approx(np.exp(np.log(eigenvalues).mean()), rel=2e-6)


@given(testing.candidates(), st.data())
def test_invariance_under_basis_permutation_and_duplication(rows, data):
    size = rows.shape[1]
    basis = data.draw(testing.candidates(max_rows=size, min_columns=size, max_columns=size))
    value = dl.optimal_design(rows).value
    stretch = abs(np.linalg.det(basis)) ** (2 / size)
    assert dl.optimal_design(rows @ basis).value == approx(value * stretch, rel=2e-6)
    order = data.draw(st.permutations(range(len(rows))))
    assert dl.optimal_design(rows[order]).value == approx(value, rel=2e-6)
    padded = np.concatenate([rows, -rows, 0 * rows, rows[::2]])
    assert dl.optimal_design(padded).value == approx(value, rel=2e-6)


@given(testing.candidates(), st.data())
def test_certify_is_tight_and_never_above_the_truth(rows, data):
    weights = data.draw(testing.weights(len(rows), positive=True))
    best = dl.optimal_design(rows, solver="frank-wolfe", tol=1e-10).weights
    determinants = [np.linalg.det(information(rows, each)) for each in (weights, best)]
    truth = (determinants[0] / determinants[1]) ** (1 / rows.shape[1])
    assert truth - 1e-6 <= dl.certify(rows, 7 * weights).efficiency <= truth + 1e-9
    g_truth = rows.shape[1] / largest_variance(rows, weights)
    assert dl.certify(rows, weights, "G").efficiency == approx(g_truth, rel=1e-8)


def test_a_design_that_cannot_estimate_has_efficiency_zero():
    rows = quadratic([-1, 0, 1], 1)
    for criterion in ("D", "G", "A", "I", "E", dl.COptimal([0, 0, 1])):
        graded = dl.certify(rows, [5, 0, 5], criterion)
        assert (graded.efficiency, graded.status) == (0, "not_estimable")
    assert dl.certify(rows, [5, 0, 5], dl.COptimal([0, 1, 0])).efficiency == approx(1)


@pytest.mark.parametrize("solver", SOLVERS)
def test_algdesign_values(solver):
    three, five = quadratic([-1, 0, 1], 3), quadratic(range(-2, 3), 3)
    assert dl.optimal_design(three, "D", solver=solver).value == approx(0.4744782, rel=1e-6)
    assert dl.optimal_design(five, "D", solver=solver).value == approx(3.7958257, rel=1e-6)
    assert dl.optimal_design(five, "I", solver=solver).value == approx(7.566665, rel=1e-6)


@pytest.mark.parametrize("solver", ["auto", "frank-wolfe"])
@pytest.mark.parametrize("degree", [2, 5, 11])
def test_polynomials_put_equal_weights_at_the_legendre_points(solver, degree):
    points = np.concatenate([[-1], legendre.Legendre.basis(degree).deriv().roots().real, [1]])
    grid = np.concatenate([points, np.linspace(-1, 1, 400)])
    design = dl.optimal_design(np.vander(grid, degree + 1), solver=solver)
    near = np.abs(grid - points[:, None]) < 0.006
    assert near @ design.weights == approx(1 / (degree + 1), abs=1e-4)
    optimum = np.linalg.det(np.vander(points)) ** 2
    assert design.value == approx(abs(optimum) ** (1 / (degree + 1)) / (degree + 1), rel=2e-6)


def test_many_optimal_designs_are_reduced_to_the_support_bound():
    rows = np.random.default_rng(0).standard_normal((1000, 10))
    sphere = dl.optimal_design(rows / np.linalg.norm(rows, axis=1, keepdims=True))
    assert sphere.value == approx(0.1, rel=1e-6)
    assert len(sphere.support) <= 55
    assert len(dl.optimal_design(quadratic([-1, 0, 1], 6)).support) <= 28 * 29 // 2


def test_support_reduction_leaves_no_dust():
    for n_factors in range(2, 7):
        rows = quadratic([-1, 1], n_factors)[:, : n_factors + 1]
        assert dl.optimal_design(rows).support_weights.min() > 1e-7


def test_a_missed_tolerance_warns_and_keeps_a_true_bound():
    rows = np.random.default_rng(0).standard_normal((5000, 12))
    best = dl.optimal_design(rows)
    with pytest.warns(dl.ToleranceWarning, match="time ran out"):
        hurried = dl.optimal_design(rows, time_limit=1e-9)
    assert hurried.status == "time_limit"
    assert 0 < hurried.efficiency <= hurried.value / best.value
    with pytest.warns(dl.ToleranceWarning, match="stalled"):
        assert dl.optimal_design(rows[:50], tol=1e-17).status == "suboptimal"


def test_a_lying_solver_is_found_out(monkeypatch):
    from designlab.criteria.objective import Dual
    from designlab.problem import Proposal
    from designlab.verbs import weights as optimize

    rows = quadratic([-1, -0.5, 0, 1], 1)
    lie = Proposal(np.array([0, 1, 3]), np.full(3, 1 / 3), Dual(np.eye(3)))
    monkeypatch.setattr(optimize, "propose", lambda *_: lie)
    with pytest.warns(dl.ToleranceWarning):
        design = dl.optimal_design(rows)
    assert design.status == "suboptimal"
    assert design.efficiency <= 0.75 ** (2 / 3)


@pytest.mark.parametrize("criterion", ["D", "A", "E"])
def test_any_warm_start_reaches_the_same_optimum(criterion):
    rng = np.random.default_rng(0)
    rows = rng.standard_normal((6000, 5))
    first = dl.optimal_design(rows, criterion)
    assert dl.optimal_design(rows, criterion, initial=first).value == approx(first.value, rel=2e-6)
    kept = rng.random(len(rows)) < 0.5
    cold = dl.optimal_design(rows[kept], criterion).value
    for start in (
        first.weights[kept],
        np.ones(kept.sum()),
        np.eye(1, kept.sum())[0],
        0 * kept[kept],
    ):
        assert dl.optimal_design(rows[kept], criterion, initial=start).value == approx(
            cold, rel=2e-6
        )
    with pytest.raises(dl.DesignError, match=r"initial\.weights\[kept\]"):
        dl.optimal_design(rows[kept], criterion, initial=first)


def test_printing_rounds_the_bound_down(capsys):
    graded = dl.certify([[1, 0], [0, 1]], [1, 2], "G")
    assert "66.6666%" in str(graded)
    assert "66.6666%" in repr(graded)
    assert graded.to_frame()["weight"].tolist() == approx([1 / 3, 2 / 3])
    dl.optimal_design(np.eye(2))
    assert capsys.readouterr().err == ""
    dl.optimal_design(np.eye(2), progress=True)
    assert "round" in capsys.readouterr().err
