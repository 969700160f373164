import math

import numpy as np
import pytest
import statsmodels.api as sm

import designlab as dl


def absorption(t, a, e, s):
    return s * (np.exp(-e * t) - np.exp(-a * t))


def theophylline():
    times = np.unique(np.r_[np.linspace(0, 2, 10_001), np.linspace(2, 48, 46_001)])
    guess = {"a": 4.298, "e": 0.05884, "s": 21.8}
    return dl.Candidates.from_factors({"t": times}, absorption, parameters=guess)


def assert_equal_weights_at(candidates, points, within):
    design = dl.optimal_design(candidates, "D", tol=1e-9)
    levels = candidates.settings(design.support).iloc[:, 0].to_numpy()
    for point in points:
        near = design.weights[design.support][abs(levels - point) <= within]
        assert near.sum() == pytest.approx(1 / len(points), abs=1e-3)
    return design


def test_compartment_model_of_atkinson_et_al():
    candidates = theophylline()
    design = assert_equal_weights_at(candidates, [0.2288, 1.3886, 18.417], 3e-3)
    assert 3 * math.log(design.value) == pytest.approx(7.3887, abs=5e-5)
    area = dl.optimal_design(candidates, dl.COptimal("s * (1/e - 1/a)"))
    assert area.value == pytest.approx(2194, abs=0.5)
    assert area.status == "optimal"


def test_logistic_model_of_the_ldod_manual():
    candidates = dl.Candidates.from_factors(
        {"x": "-5:5:20001"}, "x", family="logistic", parameters=[0.9, 0.8]
    )
    assert_equal_weights_at(candidates, [-3.05426, 0.80426], 1e-3)


def test_michaelis_menten_and_emax_of_the_ldod_manual():
    kinetics = dl.Candidates.from_factors(
        {"x": "0:3:6001"}, lambda x, a, b: a * x / (b + x), parameters={"a": 1, "b": 2}
    )
    assert_equal_weights_at(kinetics, [0.85714, 3], 1e-3)
    emax = dl.Candidates.from_factors(
        {"x": "0:9:9001"},
        lambda x, a, b, c: a + b * x / (x + c),
        parameters={"a": 1, "b": 2, "c": 3},
    )
    assert_equal_weights_at(emax, [0, 1.8, 9], 1.5e-3)


@pytest.mark.parametrize(
    ("name", "family"),
    [
        ("logistic", sm.families.Binomial()),
        ("probit", sm.families.Binomial(sm.families.links.Probit())),
        ("poisson", sm.families.Poisson()),
        ("gamma-log", sm.families.Gamma(sm.families.links.Log())),
    ],
)
def test_weights_match_statsmodels_at_a_guess_in_natural_units(name, family):
    guess = {"k[y]": 0.5, "dose": 0.02, "Intercept": -2}
    factors = {"dose": [50, 100, 200], "k": ["x", "y"]}
    local = dl.Candidates.from_factors(factors, "linear", family=name, parameters=guess)
    features, runs = np.asarray(dl.Candidates.from_factors(factors, "linear")), local.settings()
    predictor = (-2 + 0.02 * runs["dose"] + 0.5 * (runs["k"] == "y")).to_numpy()
    weights = family.weights(family.fitted(predictor))
    np.testing.assert_allclose(local, features * np.sqrt(weights)[:, None])
    slopes = family.link.inverse_deriv(predictor)
    np.testing.assert_allclose(local.prediction_rows(runs), features * slopes[:, None])


def test_gamma_uses_the_inverse_link():
    candidates = dl.Candidates.from_factors({"x": [0, 3]}, "x", family="gamma", parameters=[1, 1])
    np.testing.assert_allclose(candidates, [[1, -1], [0.25, 0.25]])


@pytest.mark.parametrize("family", ["logistic", "probit"])
def test_far_tails_give_zero_information_not_nan(family):
    factors = {"x": [-1e4, -1, 1, 1e4]}
    rows = np.asarray(dl.Candidates.from_factors(factors, "x", family=family, parameters=[0, 1]))
    assert (rows[:, 0] > 0).tolist() == [False, True, True, False]


@pytest.mark.parametrize(("centre", "width"), [(0.0, 1.0), (1e4, 0.5), (1e-7, 1e-8)])
def test_derivatives_are_accurate_at_any_scale(centre, width):
    z = np.linspace(-3, 3, 13)
    candidates = dl.Candidates.from_table(
        {"Wave length": centre + width * z},
        lambda wave_length, m, s: np.exp(-(((wave_length - m) / s) ** 2) / 2),
        parameters={"m": centre, "s": width},
    )
    exact = np.column_stack([z, z**2]) * np.exp(-(z**2) / 2)[:, None]
    np.testing.assert_allclose(np.asarray(candidates) * width, exact, atol=1e-8)


@pytest.mark.parametrize("variance", ["noise", "(1 + x)**2", [1, 4, 9], lambda d: d["noise"]])
def test_a_noise_variance_per_candidate(variance):
    table = {"x": [0, 1, 2], "noise": [1, 4, 9]}
    candidates = dl.Candidates.from_table(table, "x", variance=variance)
    np.testing.assert_allclose(candidates, [[1, -1], [0.5, 0], [1 / 3, 1 / 3]])
    assert candidates.prediction_rows({"x": [2]}).tolist() == [[1, 1]]


@pytest.mark.parametrize(
    ("model", "options", "cause"),
    [
        ("x", {"family": "logistic"}, "Intercept, x"),
        ("x", {"family": "logistic", "parameters": [1]}, "each of the 2 terms"),
        ("x", {"family": "normal", "parameters": [1, 1]}, "logistic, probit"),
        ("x", {"family": "gamma", "parameters": [1, -1]}, "positive linear predictor.*x = 1"),
        ("x", {"family": "poisson", "parameters": [0, 1e4]}, "not finite at x = 1"),
        ("x", {"variance": "x"}, "must be positive.*x = 0"),
        ("x", {"variance": [1, 2]}, "3 entries"),
        (lambda x, a: a * x, {}, "needs parameters"),
        (lambda x, a: a * x, {"parameters": {"b": 1}}, "no argument 'b'"),
        (lambda t, a: a * t, {"parameters": {"a": 1}}, "no column 't'"),
        (lambda x, a: math.exp(a * x), {"parameters": {"a": 1}}, "np.exp"),
        (lambda x, a, b: np.exp(a * b * x), {"parameters": {"a": 0.3, "b": 2}}, "b is aliased"),
        (lambda x, a: a / x, {"parameters": {"a": 1}}, "not finite at x = 0"),
    ],
)
def test_a_bad_local_model_is_refused_with_the_cause(model, options, cause):
    with pytest.raises(dl.DesignError, match=cause):
        dl.Candidates.from_factors({"x": [0, 1, 2]}, model, **options)
