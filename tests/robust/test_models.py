"""Guesses, written means, derivatives and several responses: the rows that each gives."""

import math

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from scipy.integrate import solve_ivp

import designlab as dl
from benchmarks import guess_problems as problems
from designlab.models import traced
from designlab.models.curves import CURVES
from tests.robust.oracles import DOSES, ED50, emax_candidates, emax_rows

X = {"x": [0.0, 0.5, 1, 2, 4, 8]}


def rows_of(candidates):
    """(guesses, candidates, responses, terms)"""
    ensemble = candidates._set.ensemble
    return ensemble.take(np.arange(len(candidates)), np.arange(len(ensemble))).transpose(0, 3, 2, 1)


def assert_like_each_guess_alone(model, table, **options):
    together = dl.Candidates.from_factors(X, model, parameters=dl.Guesses(table), **options)
    for rows, guess in zip(rows_of(together), pd.DataFrame(table).to_dict("records"), strict=True):
        alone = np.asarray(dl.Candidates.from_factors(X, model, parameters=guess, **options))
        assert rows.reshape(alone.shape) == pytest.approx(alone, rel=1e-6, abs=1e-8)
    return together


def test_exact_derivatives():
    assert rows_of(emax_candidates()) == pytest.approx(np.array(emax_rows()), rel=1e-14)


@pytest.mark.parametrize("name", traced._PARTIALS)
def test_each_traced_function_has_its_derivative(name):
    function, point = getattr(np, name, None) or getattr(special, name), np.array([0.7, 0.4])
    found = function(*traced.Traced.parameters(point[None], np.ones((1, 2)))[: function.nin])
    for at, step in enumerate(1e-6 * np.eye(2)[: function.nin]):
        ends = [function(*(point + sign * step)[: function.nin]) for sign in (1, -1)]
        assert found.slopes[at].item() == pytest.approx((ends[0] - ends[1]) / 2e-6, abs=1e-8)


@pytest.mark.parametrize("name", CURVES)
def test_each_named_curve(name):
    names = CURVES[name][0].split()
    table = {each: [0.6 + at, 2.3 + at / 3] for at, each in enumerate(names)}
    assert assert_like_each_guess_alone(name, table).terms == names


def branching(x, a, k):
    return a * x if k > 1.5 else a * np.exp(-math.sqrt(k) * x)


def softmax(x, a, k):
    odds = np.exp(np.column_stack([0 * x, a + k * x, k * x / 2]))
    return odds / odds.sum(axis=1, keepdims=True)


@pytest.mark.parametrize(
    ("model", "options"),
    [
        (lambda x, a, k: a / (1 + (k / x) ** 2), {}),
        (lambda x, a, k: np.where(x > 1.5, a * k * x, a + k), {"variance": "1 + x"}),
        (lambda x, a, k: np.array([a * math.exp(-k * each) for each in x]), {}),
        (lambda x, a, k: branching(x, a, k) + k, {}),
        ("k * (x - a)", {"family": "probit"}),
        (softmax, {"family": "multinomial"}),
        ("a * exp(-k*x), k * x", {"covariance": [[1, 0.5], [0.5, 2]]}),
    ],
)
def test_many_guesses_give_the_rows_of_each(model, options):
    assert_like_each_guess_alone(model, {"k": [0.1, 1.2, 2.0], "a": [1.0, -2.0, 3.0]}, **options)


def test_a_branch_for_one_value_of_a_parameter_keeps_its_derivative():
    def box_cox(x, b, power):
        return b * np.where(abs(power) < 1e-9, np.log(1 + x), ((1 + x) ** power - 1) / power)

    rows = rows_of(curve(box_cox, dl.Guesses({"b": 1, "power": [-0.5, 0, 0.4, 0.5, 0.6, 1]})))
    logs = np.log1p(X["x"])
    assert rows[1, :, 0] == pytest.approx(np.c_[logs, logs**2 / 2], abs=1e-7)


@pytest.mark.parametrize("lagged", [np.maximum, lambda a, b: np.clip(a, b, None)])
def test_a_kink_under_any_guess_draws_a_warning(lagged):
    guesses = dl.Guesses({"a": 1, "lag": [0.7, 1, 1.2, 1.3, 1.7]})
    candidates = curve(lambda x, a, lag: a * np.tanh(lagged(x - lag, 0)), guesses)
    with pytest.warns(dl.DesignWarning, match=r"lag = 1, the mean function has a kink .* x = 1,"):
        dl.optimal_design(candidates)


def test_a_solver_whose_first_output_ignores_a_parameter():
    def chain(x, k1, k2):
        def rates(_, amounts):
            return -k1 * amounts[0], k1 * amounts[0] - k2 * amounts[1]

        return solve_ivp(rates, (0, x.max()), [1, 0], "DOP853", x, rtol=1e-10, atol=1e-12).y.T

    solved = dl.Candidates.from_factors(
        {"x": [0.5, 1, 1.5]}, chain, parameters={"k1": 0.7, "k2": 0.2}
    )
    assert np.asarray(solved) == pytest.approx(np.asarray(problems.two_species())[:3], abs=1e-6)


def test_labels_are_matched_by_name():
    plain = np.asarray(problems.two_species(covariance=[[1, 0.5], [0.5, 25]]))
    frame = pd.DataFrame([[25, 0.5], [0.5, 1]], ["B", "A"], ["B", "A"])
    assert np.array_equal(problems.two_species(covariance=frame), plain)
    assert np.array_equal(
        *(problems.two_species(covariance=c) for c in ({"B": 25, "A": 1}, [1, 25]))
    )
    table, shares = pd.DataFrame({"k": [1, 2]}, ["slow", "fast"]), pd.Series({"fast": 3, "slow": 1})
    assert dl.Guesses(table, shares).to_frame()["probability"].tolist() == [0.25, 0.75]
    slopes = "{'B': 0*x, 'A': x}, {'B': x*x, 'A': 0*x}"
    assert curve("{'A': a*x, 'B': b*x*x}", {"a": 1, "b": 1}, derivatives=slopes).shape == (6, 2, 2)


def test_draws_may_hold_other_columns():
    draws = {"name": ["low", "high"], "k": [0.1, 1], "c0": 1, "lp__": [-3, -4]}
    with pytest.warns(dl.DesignWarning, match="no parameter lp__"):
        assert rows_of(curve("decay", dl.Guesses(draws))).shape == (2, 6, 1, 2)
    with pytest.raises(dl.DesignError, match="call it 'probability'"):
        curve("decay", dl.Guesses(draws | {"weight": [1, 2]}))


def test_a_family_with_coded_terms_takes_guesses_and_contrasts_at_each():
    table = {"x": [0.5, 1.0], "Intercept": [-1.0, -3.0]}
    together = assert_like_each_guess_alone("x", table, family="logistic")
    weights, criterion = np.ones(6), dl.COptimal("-Intercept / x")
    alone = [
        dl.Candidates.from_factors(X, "x", family="logistic", parameters=guess)
        for guess in pd.DataFrame(table).to_dict("records")
    ]
    values = [dl.certify(each, weights, criterion).value for each in alone]
    assert dl.certify(together, weights, criterion).value == pytest.approx(np.mean(values))


def test_the_covariance_weighs_the_responses():
    covariance = np.array([[1, 0.6], [0.6, 4]])
    plain, weighed = (np.asarray(problems.two_species(covariance=c)) for c in (None, covariance))
    assert weighed.mT @ weighed == pytest.approx(plain.mT @ np.linalg.inv(covariance) @ plain)


def test_two_outcomes_are_the_logistic_family():
    def chances(x, a, b):
        return special.expit(-a - b * x), special.expit(a + b * x)

    pair = dl.Candidates.from_factors(
        X, chances, family="multinomial", parameters={"a": -2, "b": 1}
    )
    plain = dl.Candidates.from_factors(X, "x", family="logistic", parameters=[-2, 1], coding="raw")
    assert dl.optimal_design(pair, "A").value == pytest.approx(dl.optimal_design(plain, "A").value)


def test_the_callers_derivatives_are_used_and_checked():
    def mean(x, a, k):
        return np.array([a * math.exp(-k * each) for each in x])

    def slopes(x, a, k):
        return {"k": -a * x * np.exp(-k * x), "a": np.exp(-k * x)}

    guess, x = {"a": 2, "k": 0.5}, np.array(X["x"])
    exact = np.column_stack([np.exp(-0.5 * x), -2 * x * np.exp(-0.5 * x)])
    for given in slopes, "exp(-k*x), -a * x * exp(-k*x)":
        assert np.array_equal(
            dl.Candidates.from_factors(X, mean, parameters=guess, derivatives=given), exact
        )
    with pytest.raises(dl.DesignError, match="by k is not the slope"):
        dl.Candidates.from_factors(
            X, mean, parameters=guess, derivatives="exp(-k*x), a*x*exp(-k*x)"
        )


def test_the_callers_derivatives_are_checked_away_from_the_central_guess():
    guesses = dl.Guesses({"c0": [0.5, 1, 1.5], "k": 1})
    with pytest.raises(dl.DesignError, match=r"c0 = 0.5, k = 1: derivatives: the one by k"):
        dl.optimal_design(curve("decay", guesses, derivatives="exp(-k*x), -x*exp(-k*x)"))


def test_quadrature_and_draws_have_the_priors_moments():
    nodes = dl.Guesses.uniform({"a": (1, 3), "s": 2, "b": "0:1"}).to_frame()
    assert nodes.eval("a**5 * b * s") @ nodes["probability"] == pytest.approx((3**6 - 1) / 12)
    draws = dl.Guesses.from_distributions({"a": stats.norm(5, 2), "b": (0, 1)}).to_frame()
    assert [*draws.mean()[:2], draws["a"].std()] == pytest.approx([5, 0.5, 2], abs=0.01)
    assert len(dl.Guesses.uniform(dict.fromkeys("abcdefghij", (0, 1)))) == 1024


def test_a_table_may_hold_its_probabilities():
    table = dl.Guesses({"ed50": ED50, "Probability": [30, 0, 10]}).to_frame()
    assert table.to_dict("index") == {
        0: {"ed50": 1.5, "probability": 0.75},
        2: {"ed50": 40, "probability": 0.25},
    }


def test_rivals_with_other_factors_and_sizes():
    grid = {"a": [-1, 0, 1], "b": [-1, 0, 1]}
    models = [dl.Candidates.from_factors(grid, text) for text in ("a + I(a**2)", "b")]
    design = dl.optimal_design(dl.Candidates.any_of(models, [3, 1]))
    alone = [dl.optimal_design(each).value for each in models]
    assert design.value == pytest.approx(alone[0] ** 0.75 * alone[1] ** 0.25)
    assert list(dl.run_sheet(dl.exact_design(dl.Candidates.any_of(models), 6))) == [
        "run",
        "a",
        "b",
        "response",
    ]


def curve(model, parameters, **options):
    return dl.Candidates.from_factors(X, model, parameters=parameters, **options)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: dl.Guesses({"a": [1, 2]}, [1, 2, 3]), "must have 2 entries"),
        (lambda: dl.Guesses({"a": [1, 2]}, [1, -1]), "negative"),
        (lambda: dl.Guesses({"a": [1, np.nan]}), "column 'a'"),
        (lambda: dl.Guesses.uniform({"a": (2, 1)}), "parameter a: a range must run upwards"),
        (lambda: dl.Guesses.uniform(dict.fromkeys("abcdef", (0, 1)), nodes=9), "limit"),
        (lambda: curve("decay", {"c0": 1, "k": (1, 2)}), r"Guesses\.uniform"),
        (lambda: dl.Guesses.uniform({"a": (1, 2)}, nodes=1), "from 2"),
        (lambda: curve("a * exp(-k*x)", {"a": 1}), "'k' in the mean .* needs a guess"),
        (lambda: curve("emax", [1, 2]), "each of e0, emax, ed50"),
        (lambda: curve("a * x", {"a": 1, "b": 2}), "no parameter 'b'"),
        (lambda: curve("a * x", {"a": 1}, covariance=[1, 2]), "several columns"),
        (lambda: curve("a * x, a", {"a": 1}, covariance=[[1, 1], [1, 1]]), "positive definite"),
        (
            lambda: dl.optimal_design(curve("a * x, a", {"a": 1}, family="multinomial")),
            "add up to 1",
        ),
        (lambda: curve(lambda x, a: np.array([a * x, a + x]), {"a": 1}), r"shape \(2, 6\)"),
        (lambda: dl.Candidates.any_of([emax_candidates(), emax_candidates(DOSES + 1)]), "model 2"),
        (
            lambda: dl.optimal_design(curve("log(x + a)", dl.Guesses({"a": [1, 2, 0]}))),
            "under the guess a = 0, .* not finite at x = 0",
        ),
    ],
)
def test_refusals(call, message):
    with pytest.raises(dl.DesignError, match=message):
        call()


def test_probabilities_in_place_of_log_odds_draw_a_warning():
    with pytest.warns(dl.DesignWarning, match="look like probabilities"):
        curve("1 / (1 + exp(a - x))", {"a": 2}, family="logistic")


TIMES = np.linspace(0, 10, 21)


def slopes_by_second(mean, guesses, x=TIMES, **options):
    candidates = dl.Candidates.from_factors({"x": x}, mean, parameters=guesses, **options)
    return rows_of(candidates)[:, :, 0, 1]


@pytest.mark.parametrize("rates", [[-0.1, -1.4e-17, 1e-9, 0.3], [1e-14, 1e-9, 0.1, 0.2, 0.3]])
def test_slopes_are_right_next_to_zero_over_zero(rates):
    rows = slopes_by_second(
        lambda x, a, k: a * np.expm1(k * x) / k, dl.Guesses({"a": 1, "k": rates})
    )
    series = [
        TIMES**n * (n - 1) / math.factorial(n) * np.c_[rates] ** (n - 2) for n in range(2, 40)
    ]
    assert rows == pytest.approx(sum(series), rel=1e-5)


@pytest.mark.parametrize("mean", ["a*(exp(k*x) - 1)/k", "a*(exp(-x) - exp(-(1 + k)*x))/k"])
def test_a_mean_that_is_lost_in_rounding_is_refused(mean):
    with pytest.raises(dl.DesignError, match="0/0 but for rounding"):
        slopes_by_second(mean, dl.Guesses({"a": 1, "k": [-0.2, 3e-17, 0.1, 0.5, 0.6]}))


def test_a_range_meets_zero_exactly():
    def box_cox(x, a, k):
        return a * np.where(k == 0, np.log(x), (x**k - 1) / k)

    guesses = dl.Guesses.uniform({"a": 1, "k": (-0.1, 0.3)}, nodes=5)
    candidates = dl.Candidates.from_factors({"x": TIMES[1:]}, box_cox, parameters=guesses)
    assert 0 in dl.optimal_design(candidates, dl.Maximin("D")).by_guess["k"].tolist()


@pytest.mark.parametrize("plain", [lambda k: k, float], ids=["traced", "differenced"])
@pytest.mark.parametrize("is_given", [False, True])
@pytest.mark.parametrize(
    ("rates", "x"), [([1e-14, 0.2, 0.4], TIMES), ([0, 1e-3, 1, 3], np.geomspace(0.1, 1e4, 30))]
)
def test_each_guess_gets_steps_of_its_own(plain, is_given, rates, x):
    def slopes(x, a, k):
        return np.exp(-k * x), -a * x * np.exp(-k * x)

    rows = slopes_by_second(
        lambda x, a, k: a * np.exp(-plain(k) * x),
        dl.Guesses({"a": 1, "k": rates}),
        x,
        derivatives=slopes if is_given else None,
    )
    assert rows == pytest.approx(slopes(x, 1, np.c_[rates])[1], rel=1e-5, abs=1e-7)


def test_a_narrow_peak_far_from_zero_is_not_taken_for_noise():
    x = np.linspace(490, 510, 41)
    candidates = dl.Candidates.from_factors(
        {"x": x}, "a*exp(-((x - m)/s)**2/2)", parameters={"a": 1, "m": 500, "s": 3}
    )
    slopes = np.exp(-(((x - 500) / 3) ** 2) / 2) * (x - 500) / 9
    assert np.asarray(candidates)[:, 1] == pytest.approx(slopes, abs=1e-8)
