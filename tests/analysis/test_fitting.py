import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import optimize, special

import designlab as dl

LEVELS = {"t": "150:200:5", "p": "1:5:3", "kind": "A,B,C"}
FORMULA = "t*p + I(t**2) + kind"
COLUMNS = ["estimate", "std_error", "low", "high", "statistic", "p_value"]


@pytest.fixture(scope="module")
def model():
    return dl.Candidates.from_factors(LEVELS, FORMULA, coding="raw")


@pytest.fixture
def sheet(model):
    rng = np.random.default_rng(0)
    runs = model.settings(rng.integers(len(model), size=36)).reset_index(drop=True)
    runs = runs.assign(run=np.arange(1, 37), kind=runs["kind"].astype(str))
    mean = 60 - ((runs["t"] - 180) / 10) ** 2 + runs["p"] + 2 * (runs["kind"] == "B")
    return runs.assign(response=mean + rng.normal(size=36))


def table_of(fitted):
    low, high = np.asarray(fitted.conf_int()).T
    columns = [fitted.params, fitted.bse, low, high, fitted.tvalues, fitted.pvalues]
    return pd.DataFrame(dict(zip(COLUMNS, columns, strict=True))).rename(
        index=lambda name: str(name).replace(" ** ", "**")
    )


def assert_agrees(fit, fitted, rtol=1e-7):
    expected = table_of(fitted).loc[fit.coefficients.index]
    np.testing.assert_allclose(fit.to_frame()[COLUMNS], expected, rtol=rtol, atol=1e-12)


def test_least_squares_agrees_with_statsmodels(model, sheet):
    fit, fitted = dl.fit_model(model, sheet), smf.ols(f"response ~ {FORMULA}", sheet).fit()
    assert_agrees(fit, fitted)
    assert (fit.noise**2, fit.residual_df) == pytest.approx((fitted.scale, fitted.df_resid))
    assert (fit.r_squared, fit.adjusted_r_squared) == pytest.approx(
        (fitted.rsquared, fitted.rsquared_adj)
    )
    influence = fitted.get_influence()
    np.testing.assert_allclose(fit.residuals["leverage"], influence.hat_matrix_diag, 1e-7)
    np.testing.assert_allclose(
        fit.residuals["standardised"], influence.resid_studentized_internal, 1e-6
    )
    test = fitted.t_test("kind[T.B] - kind[T.C]")
    assert fit.contrast("B - C").iloc[0][["estimate", "p_value"]].tolist() == pytest.approx(
        [test.effect.item(), test.pvalue.item()]
    )
    cells = smf.ols("response ~ C(cell)", sheet.assign(cell=sheet.groupby(list(LEVELS)).ngroup()))
    assert fit.lack_of_fit == pytest.approx(cells.fit().compare_f_test(fitted)[1])


@pytest.mark.parametrize("coding", ["raw", "coded"])
def test_predictions_and_the_best_candidate_agree_with_statsmodels(sheet, coding):
    model = dl.Candidates.from_factors(LEVELS, FORMULA, coding=coding)
    fit = dl.fit_model(model, sheet, confidence=0.9)
    fitted = smf.ols(f"response ~ {FORMULA}", sheet).fit()
    expected = fitted.get_prediction(model.settings().astype({"kind": str})).summary_frame(0.1)
    np.testing.assert_allclose(fit.predict().iloc[:, 3:], expected, rtol=1e-8)
    means = expected["mean"].to_numpy()
    assert fit.best(count=4).index.tolist() == np.argsort(-means)[:4].tolist()
    assert fit.best("min").index.item() == means.argmin()
    assert fit.best(61.5).index.item() == np.abs(means - 61.5).argmin()


def test_the_best_of_a_grid_too_large_to_store():
    grid = dl.Candidates.from_factors(dict.fromkeys("abc", "0:100:101"), "quadratic")
    runs = grid.settings(np.random.default_rng(0).integers(len(grid), size=20))
    fit = dl.fit_model(grid, runs.assign(response=-((runs - [71, 3, 40]) ** 2).sum(axis=1)))
    assert fit.best().iloc[0, :3].tolist() == [71, 3, 40]
    assert fit.coefficients["p_value"].isna().all()


def test_blocks_agree_with_sum_contrasts(model, sheet):
    sheet["block"] = np.repeat(["mon", "tue", "wed"], 12)
    sheet["response"] += 5 * (sheet["block"] == "tue")
    fit = dl.fit_model(model, sheet)
    fitted = smf.ols(f"response ~ {FORMULA} + C(block, Sum)", sheet).fit()
    assert_agrees(fit, fitted)
    expected = table_of(fitted).filter(like="block", axis=0)
    np.testing.assert_allclose(fit.blocks.loc[["mon", "tue"]], expected, rtol=1e-7)
    assert_agrees(
        dl.fit_model(model, sheet, block=None), smf.ols(f"response ~ {FORMULA}", sheet).fit()
    )


def test_missing_responses_are_named_and_left_out(model, sheet):
    sheet["block"] = np.repeat([1, 2, 3], 12)
    sheet.loc[[2, *range(24, 36)], "response"] = np.nan
    fit = dl.fit_model(model, sheet)
    assert fit.missing == [3, *range(25, 37)]
    assert "13 of 36 runs have no response yet and are left out: runs 3, 25, 26" in str(fit)
    done = sheet.dropna()
    second = (done["block"] == 2) - (done["block"] == 2).mean()
    assert_agrees(fit, smf.ols(f"response ~ {FORMULA} + day", done.assign(day=second)).fit())


def test_terms_that_the_runs_so_far_cannot_estimate_are_blank(model, sheet):
    sheet.loc[sheet["kind"] == "C", "response"] = np.nan
    fit = dl.fit_model(model, sheet)
    assert fit.aliased == ["kind[T.C] is zero in every run"]
    assert fit.coefficients.loc["kind[T.C]"].isna().all()
    fitted = smf.ols(f"response ~ {FORMULA}", sheet.dropna()).fit()
    np.testing.assert_allclose(
        fit.coefficients.dropna(), table_of(fitted).loc[fit.coefficients.dropna().index], 1e-7
    )
    predictions = fit.predict()
    assert (predictions["predicted"].isna() == (predictions["kind"] == "C")).all()
    assert "C" not in fit.best("min", count=45)["kind"].tolist()


def test_a_saturated_fit_has_estimates_but_no_intervals():
    line = dl.Candidates.from_factors({"x": "0:10:11"}, "y ~ x")
    fit = dl.fit_model(line, {"x": [0, 10], "y": [1, 5], "response": [0, 0]})
    assert fit.coefficients["estimate"].tolist() == pytest.approx([3, 2])
    assert fit.coefficients["std_error"].isna().all()
    assert "No run is left" in str(fit)


def test_a_large_offset_is_printed_to_the_digits_that_matter():
    line = dl.Candidates.from_factors({"x": "0,1"}, "x")
    fit = dl.fit_model(line, {"x": [0, 0, 1, 1], "response": 1e7 + np.array([1, 3, 4, 6]) / 100})
    assert "10000000.035" in str(fit)


def test_an_exact_fit_says_so():
    line = dl.Candidates.from_factors({"x": "0:3:4"}, "x")
    fit = dl.fit_model(line, {"x": [1, 2, 3, 3], "response": [0.7] * 4})
    assert fit.noise == 0
    assert "fits every run exactly" in str(fit)
    assert "e-1" not in str(fit)


def test_a_mixture_is_centred_and_blocked_like_a_model_with_an_intercept():
    blends = dl.Candidates.from_mixture("a,b,c", "quadratic", steps=4)
    sheet = blends.settings().assign(block=np.arange(15) % 3)
    sheet["response"] = np.random.default_rng(0).normal(size=15)
    fit = dl.fit_model(blends, sheet)
    fitted = smf.ols("response ~ a + b + a:b + a:c + b:c + C(block, Sum)", sheet).fit()
    assert fit.r_squared == pytest.approx(fitted.rsquared)
    assert fit.coefficients.loc["c", "estimate"] == pytest.approx(fitted.params["Intercept"])


def test_unequal_noise_agrees_with_weighted_least_squares(sheet):
    model = dl.Candidates.from_factors(LEVELS, FORMULA, coding="raw", variance="p**2")
    sheet["block"] = np.repeat([1, 2], 18)
    fit = dl.fit_model(model, sheet)
    fitted = smf.wls(
        f"response ~ {FORMULA} + C(block, Sum)", sheet, weights=sheet["p"] ** -2.0
    ).fit()
    assert_agrees(fit, fitted, 1e-6)
    assert fit.r_squared == pytest.approx(fitted.rsquared)
    planned = dl.evaluate_design(model, sheet, "D", noise=fit.noise).terms["std_error"]
    np.testing.assert_allclose(planned, fit.coefficients["std_error"])
    row = fit.predict({"t": [160], "p": [3], "kind": ["A"]}).iloc[0]
    ratio = (row["new_high"] - row["new_low"]) / (row["high"] - row["low"])
    assert ratio == pytest.approx(np.hypot(1, 3 * fit.noise / row["std_error"]))


@pytest.mark.filterwarnings("ignore:The InversePower link", "ignore:::statsmodels")
@pytest.mark.parametrize("name", ["logistic", "probit", "poisson", "gamma", "gamma-log"])
def test_families_agree_with_statsmodels(name):
    rng, links = np.random.default_rng(1), sm.families.links
    x = rng.uniform(0, 4, 80)
    family, response = {
        "logistic": (sm.families.Binomial(), rng.binomial(1, special.expit(x - 2))),
        "probit": (sm.families.Binomial(links.Probit()), rng.binomial(1, special.ndtr(x - 2))),
        "poisson": (sm.families.Poisson(), rng.poisson(np.exp(x - 1))),
        "gamma": (sm.families.Gamma(), rng.gamma(5, 2e5 / (1 + x))),
        "gamma-log": (sm.families.Gamma(links.Log()), rng.gamma(5, np.exp(x))),
    }[name]
    sheet = pd.DataFrame({"x": x, "block": np.arange(80) % 2, "response": response})
    model = dl.Candidates.from_factors(
        {"x": "0:4:9"}, "x", coding="raw", family=name, parameters=[1, 0.1]
    )
    fit = dl.fit_model(model, sheet)
    sheet["day"] = sheet["block"] - 0.5
    fitted = smf.glm("response ~ x + day", sheet, family=family).fit(
        tol=1e-13, use_t="gamma" in name
    )
    assert_agrees(fit, fitted, 1e-4)
    assert fit.deviance == pytest.approx(fitted.deviance)
    expected = fitted.get_prediction(model.settings().assign(day=0.0)).summary_frame()
    ends = np.sort(expected.iloc[:, 2:], axis=1)
    np.testing.assert_allclose(fit.predict().iloc[:, 1:], np.c_[expected.iloc[:, :2], ends], 1e-5)
    assert fit.best().index.item() == expected["mean"].argmax()


@pytest.mark.parametrize("responses", [[0, 0, 1, 1], [0, 0, 0, 0], [0, 1, 1, 1]])
def test_separated_responses_are_refused(responses):
    model = dl.Candidates.from_factors({"x": "0:3:4"}, "x", family="logistic", parameters=[0, 1])
    with pytest.raises(dl.DesignError, match="no finite estimates"):
        dl.fit_model(model, {"x": [0, 0, 2, 3], "response": responses})
    with pytest.raises(dl.DesignError, match=r"row 1 .* must be 0, 1 or a proportion, not 2"):
        dl.fit_model(model, {"x": [0, 1], "response": [0, 2]})


@pytest.mark.parametrize("family", ["logistic", "probit"])
def test_a_run_far_in_the_tail_changes_nothing(family):
    model = dl.Candidates.from_factors({"x": "0:3:4"}, "x", family=family, parameters=[0, 1])
    sheet = pd.DataFrame({"x": [0, 0, 0, 1, 1, 1, 2000], "response": [0, 0, 1, 0, 1, 1, 1]})
    fits = [dl.fit_model(model, runs).coefficients for runs in (sheet, sheet.iloc[:-1])]
    np.testing.assert_allclose(*fits, rtol=1e-7)


def test_a_mean_function_agrees_with_curve_fit():
    def emax(dose, base, top, half):
        return base + top * dose / (dose + half)

    guess = {"base": 1, "top": 2, "half": 3}
    model = dl.Candidates.from_factors({"dose": "0:9:46"}, emax, parameters=guess)
    doses = np.repeat([0, 1.8, 4, 9], 4)
    responses = emax(doses, 0.5, 4, 1.5) + np.random.default_rng(0).normal(0, 0.1, 16)
    fit = dl.fit_model(model, {"dose": doses, "response": responses})
    estimates, covariance = optimize.curve_fit(emax, doses, responses, [1, 2, 3], xtol=1e-13)
    np.testing.assert_allclose(fit.coefficients["estimate"], estimates, 1e-5)
    np.testing.assert_allclose(fit.coefficients["std_error"], np.sqrt(covariance.diagonal()), 1e-4)
    assert fit.best()["predicted"].item() == pytest.approx(emax(9, *estimates))
    gradient = np.array([0, 1, -estimates[1] / estimates[2]]) / estimates[2]
    expected = [estimates[1] / estimates[2], np.sqrt(gradient @ covariance @ gradient)]
    np.testing.assert_allclose(fit.contrast("top / half").iloc[0, :2], expected, 1e-4)


def test_the_sheet_is_left_as_it_was_and_labels_are_escaped():
    model = dl.Candidates.from_factors({"g": ["a", "<script>"]}, "g")
    sheet = pd.DataFrame({"g": ["a", "<script>"] * 2, "response": [1, 2, 3, 5], "low": 1})
    before = sheet.copy()
    fit = dl.fit_model(model, sheet)
    assert fit.predict(sheet)["low (source)"].tolist() == [1] * 4
    assert "<script>" not in fit._repr_html_()
    pd.testing.assert_frame_equal(sheet, before)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"response": np.nan}, {}, "fill in the responses"),
        ({"response": ["n/a", *range(35)]}, {}, "row 0 .*'n/a' is not a number.*leave the cell"),
        ({"response": np.inf}, {}, "infinite"),
        ({"response": 1e200}, {}, "other units"),
        ({}, {"response": "yield"}, "no column 'yield'"),
        ({}, {"response": "p"}, "cannot be a factor"),
        ({"kind": "D"}, {}, "'D' is not one of the levels"),
        ({"block": ["mon"] * 18 + ["Mon"] + ["tue"] * 17}, {}, "another spelling"),
        ({}, {"confidence": 95}, "between 0 and 1"),
    ],
)
def test_refusals_name_their_cause(model, sheet, change, options, message):
    with pytest.raises(dl.DesignError, match=message):
        dl.fit_model(model, sheet.assign(**change), **options)
