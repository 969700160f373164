import itertools

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import assume, example, given, settings
from pytest import approx
from scipy.optimize import linprog
from scipy.spatial import HalfspaceIntersection

import designlab as dl
from designlab import testing
from tests.oracles import covariance, information, seeds


def gaps_at_the_vertices(features):
    halfspaces = np.column_stack(
        [np.concatenate([features, -features]), -np.ones(2 * len(features))]
    )
    vertices = HalfspaceIntersection(halfspaces, np.zeros(features.shape[1])).intersections
    rewards = vertices[:, :-1] @ features[:, :-1].T
    return rewards.max(axis=1, keepdims=True) - rewards


@pytest.mark.parametrize("solver", ["auto", "compiled", "conic"])
@pytest.mark.parametrize(
    ("features", "expected"),
    [
        ([[1, 0, 1], [0, 1, -1], [-1, 0, 1]], (0, 1, 2, 2)),
        ([[1, 1], [3, 1], [-1, -1], [-3, -1]], (1 / 3, 4, 6, 12)),
        ([[1, 0, 1], [0, 1, 1], [1, 0, -1], [0, 1, -1]], (0, 1, 2, 1)),
        ([[1, 1], [1, -1]], (0, 1, 0, 0)),
    ],
)
def test_known_values(solver, features, expected):
    found = dl.kappa_star(features, solver=solver)
    assert (found.separation, found.bias_variance, found.max_gap, found.value) == approx(expected)
    assert found.status == "optimal"


@pytest.mark.parametrize("solver", ["auto", "compiled", "conic"])
@settings(max_examples=12)
@given(features=testing.biased_actions())
def test_against_a_semidefinite_program_over_all_vertices(solver, features):
    gaps, bias = gaps_at_the_vertices(features), np.eye(features.shape[1])[-1]
    allocation = cp.Variable(len(features), nonneg=True)
    precise = features.T @ cp.diag(allocation) @ features >> np.outer(bias, bias)
    least = cp.Problem(cp.Minimize(cp.max(gaps @ allocation)), [precise]).solve("CLARABEL")
    found = dl.kappa_star(features, solver=solver)
    assert found.value == approx(least, rel=1e-5)
    assert found.value == approx((gaps @ found.allocation).max(), rel=1e-8)
    assert found.max_gap == approx(gaps.max(), rel=1e-8)


@settings(max_examples=20)
@given(testing.biased_actions(max_actions=40))
@example(np.array([[1.0, 1], [1, -1]]))
def test_the_separation_identity_and_the_two_sided_bound(features):
    found, signed = dl.kappa_star(features), features[:, :-1] * features[:, -1:]
    # The largest δ with δ <= z (n·x) <= 1.
    ones = np.ones((len(signed), 1))
    separation = -linprog(
        -np.eye(features.shape[1])[-1],
        A_ub=np.block([[-signed, ones], [signed, 0 * ones]]),
        b_ub=np.concatenate([0 * ones, ones]),
        bounds=(None, None),
    ).fun
    assert found.separation == approx(separation, abs=1e-8)
    assert found.bias_variance == approx(((1 + separation) / (1 - separation)) ** 2, rel=1e-7)
    most = found.max_gap * found.bias_variance  # 0 if all actions have the same covariates
    assert (0.5 - 1e-9) * most <= found.value <= (1 + 1e-6) * most
    if separation > 1e-8:
        distances = signed @ found.hyperplane
        assert distances.min() / distances.max() == approx(separation)
    else:
        assert found.hyperplane is None


@settings(max_examples=10)
@given(testing.biased_actions() | testing.biased_actions(min_actions=80, max_actions=150))
def test_both_certificates_check_by_plain_linear_algebra(distinct):
    features = np.concatenate([distinct, distinct[:3]])
    found = dl.kappa_star(features)
    proof, allocation, bias = found.certificate, found.allocation, np.eye(features.shape[1])[-1]
    covariates = features * (1 - bias)

    assert covariance(information(features, allocation), bias).item() <= 1 + 1e-8
    shortfalls = allocation.sum() * covariates - allocation @ covariates
    represented = np.einsum("ij,ijk->ik", proof.coefficients, features[proof.bases])
    assert represented == approx(shortfalls, abs=1e-8 * np.abs(shortfalls).max())
    assert np.abs(proof.coefficients).sum(axis=1).max() == approx(found.value)

    assert np.abs(features @ proof.parameters.T).max() <= 1 + 1e-12
    assert proof.probabilities.min() >= 0
    assert proof.probabilities.sum() == approx(1)
    rewards = covariates @ proof.parameters.T
    mean_gaps = (rewards.max(axis=0) - rewards) @ proof.probabilities
    assert np.all((features @ proof.witness) ** 2 <= mean_gaps + 1e-10 * found.value)
    assert proof.witness[-1] ** 2 >= found.value * (1 - 1e-6)
    assert len(found.support) <= 2 * features.shape[1] + 1


def test_degenerate_lattices_scaled_and_aliased_columns():
    points = np.array(list(itertools.product([-1, 0, 1], repeat=3)), dtype=float)
    groups = np.where(points.sum(axis=1) > 0, 1.0, -1.0)
    features = np.column_stack([np.ones(27), points, groups])
    plain = dl.kappa_star(features)
    assert plain.max_gap == approx(gaps_at_the_vertices(features).max())
    awkward = dl.kappa_star(np.column_stack([points[:, 0], features * [1e9, 1e-9, 1, 1e4, 1]]))
    assert (awkward.value, awkward.max_gap) == approx((plain.value, plain.max_gap), rel=2e-6)


@pytest.mark.parametrize(
    ("features", "cause"),
    [
        ([[1, 1], [2, 0]], r"\+1 or -1, but row 1 has 0"),
        ([[1, 1], [-1, -1]], "linear function of the covariates"),
        ([[np.nan, 1], [1, -1]], "NaN at row 0, column 0"),
        (np.column_stack([np.arange(20_001), np.ones((20_001, 17))]), "18 columns.* 20,000 dist"),
        (np.broadcast_to(1.0, (1_000_001, 2)), "1,000,000 rows"),
    ],
)
def test_refusals(features, cause):
    with pytest.raises(dl.DesignError, match=cause):
        dl.kappa_star(features)


@settings(max_examples=20)
@given(seeds)
def test_lattices_and_dummies_full_of_ties_are_certified(seed):
    rng = np.random.default_rng(seed)
    n_actions, low = int(rng.choice([6, 20, 200])), int(rng.choice([-1, 0]))
    covariates = np.column_stack([np.ones(n_actions), rng.integers(low, 2, (n_actions, 4))])
    features = np.column_stack([covariates, rng.choice([-1, 1], n_actions)])
    assume(np.linalg.matrix_rank(features) > np.linalg.matrix_rank(covariates))
    assert dl.kappa_star(features).status == "optimal"


def crowd(kind, n_actions):
    """Far more actions than one round of the solver sees."""
    rng = np.random.default_rng(0)
    normal, groups = rng.standard_normal((n_actions, 3)), rng.choice([-1.0, 1.0], (n_actions, 1))
    covariates = {
        "skewed": np.exp(normal),
        "curve": np.vander(rng.random(n_actions), 4)[:, :3],
        "sphere": normal / np.linalg.norm(normal, axis=1, keepdims=True),
        "separated": np.column_stack([normal[:, :2], groups + np.tanh(normal[:, 2:]) / 100]),
    }[kind]
    return np.column_stack([np.ones(n_actions), covariates, groups])


@pytest.mark.parametrize(
    ("kind", "n_actions", "solver"),
    [
        ("skewed", 1200, "auto"),
        ("curve", 100, "auto"),
        ("sphere", 200, "compiled"),
        ("separated", 300, "auto"),
        ("skewed", 150, "conic:CLARABEL"),
    ],
)
def test_working_sets_miss_no_vertex(kind, n_actions, solver):
    features = crowd(kind, n_actions)
    found, gaps = dl.kappa_star(features, solver=solver), gaps_at_the_vertices(features)
    assert found.status == "optimal"
    assert found.value == approx((gaps @ found.allocation).max(), rel=1e-8)
    assert found.max_gap == approx(gaps.max(), rel=1e-8)
    assert testing.verify(features, found) >= 1 - 1e-6


def test_nearly_equal_rows_do_not_stall_the_simplex_method():
    rng = np.random.default_rng(8)
    covariates = np.column_stack([np.ones(60), rng.integers(0, 2, (60, 4))])
    features = np.tile(np.column_stack([covariates, rng.choice([-1, 1], 60)]), (2, 1))
    features[60:, :-1] *= 1 + 1e-9 * rng.standard_normal((60, 5))
    assert dl.kappa_star(features).status == "optimal"
