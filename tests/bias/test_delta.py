import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from pytest import approx
from scipy.optimize import linprog

import designlab as dl
from designlab import testing
from tests.oracles import seeds

TOY = np.array([[1.0, 0, 1], [0, 1, -1], [-1, 0, 1]])
SOLVERS = ["auto", "compiled", "conic"]
ACTIONS = testing.biased_actions() | testing.biased_actions(min_actions=80, max_actions=300)


def kappa(features, gaps):
    return dl.delta_optimal_design(features, gaps).kappa


def check(features, gaps, design):
    bias = np.eye(features.shape[1])[-1]
    assert design.status == "optimal"
    # Through the square root of V, whose own condition number can pass 1e12 here.
    weighted = features.T * np.sqrt(design.allocation)
    estimator = np.linalg.lstsq(weighted, bias, rcond=1e-14)[0]
    assert weighted @ estimator == approx(bias, abs=1e-7)
    assert estimator @ estimator == approx(1, abs=1e-7)
    assert design.allocation @ gaps == approx(design.kappa, rel=1e-6, abs=0)
    witness = design.certificate.witness
    assert np.all(np.abs(features @ witness) <= np.sqrt(gaps) + 1e-12)
    assert witness[-1] ** 2 == approx(design.kappa, rel=1e-6, abs=0)
    assert len(design.support) <= features.shape[1]


@pytest.mark.parametrize("solver", SOLVERS)
def test_the_toy_instance(solver):
    paid = dl.delta_optimal_design(TOY, [0.1, 0.2, 2], solver=solver)
    assert (paid.kappa, paid.attained) == (approx(0.7486068), True)
    assert paid.allocation == approx([1.368034, 0, 0.305902], abs=1e-6)
    limit = dl.delta_optimal_design(TOY, [0, 0.2, 2], solver=solver)
    assert (limit.kappa, limit.attained) == (approx(0.5, rel=1e-12), False)
    check(TOY, [0, 0.2, 2], limit)
    floored = dl.delta_optimal_design(TOY, [0, 0.2, 2], gap_floor=0.1, solver=solver)
    assert floored.allocation == approx(paid.allocation)


@pytest.mark.parametrize("solver", SOLVERS)
def test_free_actions_that_identify_the_bias_cost_nothing(solver):
    features = np.array([[1, 1], [3, 1], [1, -1], [2, -1]])
    design = dl.delta_optimal_design(features, [0, 0, 0, 1], solver=solver)
    assert (design.kappa, design.attained, design.status) == (0, True, "optimal")
    assert (design.allocation.sum(), design.allocation[3]) == (approx(1), 0)


@pytest.mark.parametrize("solver", SOLVERS)
def test_kappa_is_attained_when_the_free_action_only_ties(solver):
    features = np.array([[1.0, 0], [1, 1], [1, -1]])
    design = dl.delta_optimal_design(features, [0, 1, 1], solver=solver)
    assert (design.kappa, design.attained) == (approx(1), True)
    assert design.allocation == approx([0, 0.5, 0.5])


@pytest.mark.parametrize("solver", SOLVERS)
@given(features=ACTIONS, data=st.data())
def test_against_the_plain_linear_program(solver, features, data):
    gaps = data.draw(testing.gaps(len(features))) + data.draw(st.sampled_from([0, 0.1]))
    design = dl.delta_optimal_design(features, gaps, solver=solver)
    both_signs, bias = np.concatenate([features, -features]).T, np.eye(features.shape[1])[-1]
    least = linprog(np.tile(np.sqrt(gaps), 2), A_eq=both_signs, b_eq=bias).fun
    assert design.kappa == approx(least**2, rel=1e-6, abs=1e-20)
    check(features, gaps, design)


@given(testing.biased_actions(), st.integers(-30, 30), st.data())
def test_kappa_is_monotone_concave_and_homogeneous(features, digits, data):
    first, second = (data.draw(testing.gaps(len(features))) for _ in range(2))
    scale = 10.0**digits
    assert kappa(features, first) <= kappa(features, np.maximum(first, second)) * (1 + 1e-9)
    apart = kappa(features, first) + kappa(features, second)
    assert kappa(features, first + second) >= apart * (1 - 1e-9)
    assert kappa(features, scale * first) == approx(scale * kappa(features, first), rel=1e-9, abs=0)


@given(ACTIONS, st.data())
def test_gaps_over_many_orders_of_magnitude_are_certified(features, data):
    gaps = data.draw(testing.gaps(len(features), hard=True))
    assert dl.delta_optimal_design(features, gaps).status == "optimal"


def test_a_target_with_equal_gaps_is_the_c_optimal_design():
    rows, target = np.random.default_rng(0).standard_normal((5000, 4)), [1, 2, 0, -1]
    variance = dl.optimal_design(rows, dl.COptimal(target)).value
    assert dl.delta_optimal_design(rows, np.full(5000, 3), target=target).kappa == approx(
        3 * variance
    )


@pytest.mark.parametrize(
    ("features", "gaps", "cause"),
    [
        (TOY, [1, -1, 1], "position 1 is -1"),
        (TOY, [1, 1], "3 entries"),
        (TOY, [1, np.inf, 1], "infinity at position 1"),
        (TOY[:2], [1, 1], "linear function of the covariates"),
    ],
)
def test_refusals(features, gaps, cause):
    with pytest.raises(dl.DesignError, match=cause):
        dl.delta_optimal_design(features, gaps)


@settings(max_examples=75)
@given(seeds)
def test_kappa_ignores_a_large_offset_when_free_rows_are_dependent(seed):
    rng, gaps = np.random.default_rng(seed), [0, 0, 0, 0, 0, 1]
    first = rng.integers(-2, 3, 6)
    groups = np.resize([1, -1], 6)
    # On the free rows the group is a linear function of the covariates.
    second = first - groups * (np.arange(6) < 5)
    features = np.column_stack([np.ones(6), first, second, groups])
    assume(np.linalg.matrix_rank(features) == 4)
    assert kappa(features + np.array([0, 2020, 2020, 0]), gaps) == approx(kappa(features, gaps))
    assert kappa(features, gaps) == approx(1)


@pytest.mark.parametrize("solver", ["auto", "compiled"])
def test_a_dear_row_that_is_not_needed_does_not_weaken_the_proof(solver):
    design = dl.delta_optimal_design([[0, 0.03], [0.12, 13.6]], [0.3, 1e13], solver=solver)
    assert design.status == "optimal"
    assert design.kappa == approx(0.3 / 0.03**2)
