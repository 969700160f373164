"""Fits of mean functions with a family or several responses, against other formulations."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import curve_fit
from scipy.special import expit

import designlab as dl
from benchmarks import guess_problems as problems

TIMES = np.repeat([1.0, 2, 5, 9], 3)


def means(_, k1, k2):
    return np.column_stack(list(problems.chain(TIMES, k1, k2).values())).ravel()


def test_several_responses_with_empty_cells_are_generalised_least_squares():
    covariance, rng = np.array([[1, 0.8], [0.8, 4]]), np.random.default_rng(0)
    values = means(None, 0.8, 0.25) + 0.01 * rng.multivariate_normal([0, 0], covariance, 12).ravel()
    values[[0, 5, 6, 7]] = np.nan
    is_seen, whole = ~np.isnan(values), np.kron(np.eye(12), covariance)
    sheet = pd.DataFrame(values.reshape(12, 2), columns=["A", "B"]).assign(t=TIMES)
    fit = dl.fit_model(problems.two_species(covariance=covariance), sheet)
    estimates, spread = curve_fit(
        lambda *given: means(*given)[is_seen],
        None,
        values[is_seen],
        [0.7, 0.2],
        whole[is_seen][:, is_seen],
    )
    assert fit.coefficients["estimate"].to_numpy() == pytest.approx(estimates, rel=1e-6)
    assert fit.coefficients["std_error"].to_numpy() == pytest.approx(
        spread.diagonal() ** 0.5, rel=1e-4
    )
    assert (fit.residual_df, fit.missing, len(fit.residuals)) == (18, [3], 20)
    predicted = fit.predict({"t": [1.0]}).set_index("response")["predicted"]
    assert predicted[["A", "B"]].to_numpy() == pytest.approx(means(None, *estimates)[:2], rel=1e-6)


def test_a_family_on_a_function_and_two_outcomes_are_the_generalised_linear_model():
    sheet = pd.DataFrame({"x": [0.0, 1, 2, 3, 4], "yes": [0, 3, 4, 9, 10], "n": 10}).eval(
        "no = n - yes"
    )
    levels, guess = {"x": sheet["x"]}, {"a": 0, "b": 0.5}
    linear = dl.Candidates.from_factors(levels, "x", coding="raw")
    plain = dl.fit_model(linear, sheet, response="yes", trials="n", family="logistic")
    curved = dl.Candidates.from_factors(levels, "a + b*x", family="logistic", parameters=guess)
    chances = "{'no': 1 / (1 + exp(a + b*x)), 'yes': 1 / (1 + exp(-a - b*x))}"
    pair = dl.Candidates.from_factors(levels, chances, family="multinomial", parameters=guess)
    for fit in dl.fit_model(curved, sheet, response="yes", trials="n"), dl.fit_model(pair, sheet):
        assert fit.coefficients.to_numpy() == pytest.approx(plain.coefficients.to_numpy(), rel=1e-4)
        assert (fit.deviance, fit.residual_df) == pytest.approx((plain.deviance, 3))
    with pytest.raises(dl.DesignError, match="no finite estimates"):
        dl.fit_model(curved, sheet.assign(yes=[0, 0, 10, 10, 10]), response="yes", trials="n")
    with pytest.raises(dl.DesignError, match="count of every outcome"):
        dl.fit_model(pair, sheet.assign(no=0.5))


def test_outcomes_that_the_doses_separate_have_no_estimates():
    def grades(x, low, high, slope):
        some, much = expit(slope * (x - low)), expit(slope * (x - high))
        return 1 - some, some - much, much

    doses, guess = {"x": [0, 25, 50, 75, 100]}, {"low": 35, "high": 65, "slope": 0.1}
    candidates = dl.Candidates.from_factors(doses, grades, family="multinomial", parameters=guess)
    with pytest.raises(dl.DesignError, match="no finite estimates"):
        dl.fit_model(
            candidates, doses, response=[[4, 0, 0], [4, 0, 0], [1, 1, 2], [0, 0, 4], [0, 0, 4]]
        )
