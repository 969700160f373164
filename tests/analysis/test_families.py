"""Shares, counts and rates with their trials, and effects beside a guess."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import designlab as dl

SHEET = pd.DataFrame(
    {
        "volt": np.repeat([200, 250, 300, 350], 2),
        "temp": [20, 60] * 4,
        "n": 30,
        "fail": [6, 10, 12, 9, 21, 22, 23, 25],
    }
).eval("p = fail / n")
ROWS = sm.add_constant(SHEET[["volt", "temp"]])


def candidates(family="logistic", **options):
    guess = {"family": family, "parameters": [0, 0, 0]} if family else {}
    return dl.Candidates.from_table(SHEET, "volt + temp", coding="raw", **guess, **options)


@pytest.mark.parametrize(
    "options",
    ["p --trials n", "fail --trials n", "fail --trials 30", "p --variance 1/n"],
)
def test_shares_and_counts_weigh_as_their_trials(shell, options):
    SHEET.to_csv("runs.csv", index=False)
    model = "--model 'volt + temp' --family logistic --coding raw"
    result = shell.json(f"fit runs.csv {model} --response {options}")
    outcomes = np.c_[SHEET["fail"], 30 - SHEET["fail"]]
    expected = sm.GLM(outcomes, ROWS, sm.families.Binomial()).fit(tol=1e-12)
    errors = [row["std_error"] for row in result["coefficients"]]
    assert errors == pytest.approx(expected.bse.tolist(), rel=1e-5)
    assert errors[1] == pytest.approx(0.0028, abs=5e-5)
    assert result["deviance"] == pytest.approx(expected.deviance)


def test_counts_and_rates_weigh_as_their_exposure():
    hours = np.linspace(0.7, 3.1, 8)
    expected = sm.GLM(SHEET["fail"], ROWS, sm.families.Poisson(), exposure=hours).fit(tol=1e-12)
    for response in ("fail", SHEET["fail"] / hours):
        fit = dl.fit_model(candidates("poisson"), SHEET, response=response, trials=hours)
        table = fit.coefficients[["estimate", "std_error"]]
        np.testing.assert_allclose(table, np.c_[expected.params, expected.bse], 1e-5)


@pytest.mark.parametrize(
    ("family", "response", "trials", "message"),
    [
        ("logistic", "p", None, "0.2 is a fraction.*number of trials.*--trials"),
        ("probit", "fail", None, "not 6; a count needs its trials"),
        ("poisson", "p", None, "fraction.*exposure"),
        ("logistic", "fail", 20, "21 is neither a share"),
        ("logistic", 100 * SHEET["p"], "n", "percentages"),
        ("logistic", [0, 1, 0, 0, 1, 0, 1, 1], "n", "one success, or all"),
        ("logistic", "p", 2.5, "whole number of trials"),
        ("logistic", "p", 0, "too few"),
        ("logistic", "p", "size", "no column 'size'.*--trials"),
        (None, "p", "n", "go with the family"),
    ],
)
def test_refusals_name_their_cause(family, response, trials, message):
    with pytest.raises(dl.DesignError, match=message):
        dl.fit_model(candidates(family), SHEET, response=response, trials=trials)


def test_trials_are_not_counted_twice_nor_taken_on_trust():
    with pytest.raises(dl.DesignError, match="only one of them"):
        dl.fit_model(candidates(variance="1/n"), SHEET, response="p", trials="n")
    with pytest.warns(dl.DesignWarning, match="not always a whole count"):
        dl.fit_model(candidates(), SHEET, response="p", trials=7)
    dl.fit_model(candidates(), SHEET, response=SHEET["p"].round(2), trials="n")


def test_a_coded_effect_beside_a_natural_guess_is_pointed_out():
    options = {"family": "logistic", "parameters": [-3, 0.06]}
    coded = dl.Candidates.from_factors({"dose": "0:100:11"}, "dose", **options)
    raw = dl.Candidates.from_factors({"dose": "0:100:11"}, "dose", coding="raw", **options)
    runs = {"dose": [20, 80] * 20}
    with pytest.warns(dl.DesignWarning, match=r"is 0.0012 in natural units.*give the effect 3,"):
        assert "dose 0.06 is 0.0012" in str(dl.evaluate_design(coded, runs, "D", effect=0.06))
    meant = dl.evaluate_design(coded, runs, "D", effect=3)
    assert meant.natural_effects == pytest.approx({"dose": 0.06})
    assert "only at the guess, in natural units: Intercept = -3, dose = 0.06" in str(meant)
    natural = dl.evaluate_design(raw, runs, "D", effect=0.06)
    assert meant.terms["power"].max() == pytest.approx(natural.terms["power"].max())


def test_products_and_squares_are_echoed_in_natural_units():
    model = dl.Candidates.from_factors({"a": "0:10:3", "b": "0:4:3"}, "quadratic")
    effects = dl.evaluate_design(model, np.ones(9), "D", effect=1).natural_effects
    expected = {"a": 1 / 5, "b": 1 / 2, "I(a**2)": 1 / 25, "I(b**2)": 1 / 4, "a:b": 1 / 10}
    assert effects == pytest.approx(expected)


@pytest.mark.parametrize("model", ["'0 + x' --family gamma", "quadratic --family poisson"])
def test_a_fit_needs_no_guess_whatever_its_terms(shell, model):
    shell.write("runs.csv", "x,response\n1,5\n1,7\n2,2\n2,4\n")
    result = shell.json(f"fit runs.csv --model {model} --drop-aliased")
    assert [row["fitted"] for row in result["residuals"]] == pytest.approx([6, 6, 3, 3])
