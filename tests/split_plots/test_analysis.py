import itertools

import numpy as np
import pandas as pd
import pytest
import scipy.optimize
import scipy.stats

import designlab as dl
from tests.split_plots.oracles import covariance, information

MODEL = dl.Candidates.from_factors({"z": [-1, 1], "x": [-1, 1]}, "z * x")
BALANCED = pd.DataFrame(
    {"whole_plot": np.repeat(range(6), 4), "z": np.repeat([-1, 1], 12), "x": [-1, 1] * 12}
)


def simulated(sheet, seed, spread=1.5):
    rng, plots = np.random.default_rng(seed), sheet["whole_plot"]
    return sheet.assign(response=spread * rng.normal(size=99)[plots] + rng.normal(size=len(sheet)))


def test_a_balanced_fit_is_the_analysis_of_variance():
    sheet = simulated(BALANCED, 1)
    fit, means = dl.fit_model(MODEL, sheet), sheet.groupby("whole_plot").mean()
    between = scipy.stats.linregress(means["z"], means["response"])
    within = dl.fit_model(MODEL, sheet, block="whole_plot")
    assert fit.coefficients["df"].tolist() == pytest.approx([4, 4, 16, 16])
    assert fit.coefficients.loc["z", "p_value"] == pytest.approx(between.pvalue, rel=1e-6)
    assert fit.coefficients.loc["x", "high"] == pytest.approx(within.coefficients.loc["x", "high"])
    expected = {
        "whole_plot": 6 * between.stderr**2 - within.noise**2 / 4,
        "residual": within.noise**2,
    }
    assert fit.variance_components == pytest.approx(expected, rel=1e-6)
    new = fit.predict().iloc[0]
    ratio = (new["new_high"] - new["predicted"]) / (new["high"] - new["predicted"])
    assert ratio**2 == pytest.approx(1 + sum(expected.values()) / new["std_error"] ** 2)


@pytest.mark.parametrize(
    "random", [["whole_plot"], ["whole_plot", "half"], ["whole_plot", "rater"]]
)
def test_an_unbalanced_fit_against_the_dense_likelihood(random):
    rng = np.random.default_rng(4)
    sheet = pd.DataFrame({"whole_plot": rng.integers(8, size=45), "x": rng.uniform(-1, 1, 45)})
    sheet["z"], sheet["rater"] = sheet["whole_plot"] % 3 - 1, rng.integers(5, size=45)
    sheet["half"], sheet["v"] = (
        2 * sheet["whole_plot"] + rng.integers(2, size=45),
        rng.uniform(1, 3, 45),
    )
    sheet = simulated(sheet, 0)
    sheet["response"] += rng.normal(0, 1, 16)[sheet[random[-1]]] + sheet["whole_plot"] % 2 * 4
    candidates = dl.Candidates.from_table(sheet, "z * x", variance="v", coding="raw")
    rows, values = candidates.prediction_rows(sheet), sheet["response"].to_numpy()

    def solved(variances):
        shared = covariance([sheet[name] for name in random], variances[:-1]) - np.eye(45)
        inverse = np.linalg.inv(shared + variances[-1] * np.diag(sheet["v"]))
        spread = np.linalg.inv(rows.T @ inverse @ rows)
        left = values - rows @ (estimates := spread @ rows.T @ inverse @ values)
        loss = left @ inverse @ left - np.linalg.slogdet(inverse)[1] - np.linalg.slogdet(spread)[1]
        return loss / 2, estimates, spread.diagonal()

    fit = dl.fit_model(candidates, sheet, random=random)
    found = np.array([fit.variance_components[name] for name in (*random, "residual")])
    best = scipy.optimize.minimize(lambda x: solved(np.exp(x))[0], 0 * found)
    assert found == pytest.approx(np.exp(best.x), rel=1e-3)
    assert solved(found)[0] <= best.fun + 1e-9
    steps = 1e-3 * np.diag(found)
    corners = list(itertools.product((-1, 1), repeat=2))
    bends = [
        [sum(i * j * solved(found + i * a + j * b)[0] for i, j in corners) / 4 for a in steps]
        for b in steps
    ]
    slopes = np.array([solved(found + step)[2] - solved(found - step)[2] for step in steps]) / 2
    _, estimates, variances = solved(found)
    df = 2 * variances**2 / (slopes * np.linalg.solve(bends, slopes)).sum(axis=0)
    table = fit.coefficients[["estimate", "std_error", "df"]].to_numpy().T
    assert table == pytest.approx(np.array([estimates, np.sqrt(variances), df]), rel=1e-4)


def test_a_variance_of_zero_is_reported():
    sheet = simulated(BALANCED, 0)
    sheet["response"] -= 0.95 * sheet.groupby("whole_plot")["response"].transform("mean")
    fit, plain = dl.fit_model(MODEL, sheet), dl.fit_model(MODEL, sheet, random=[])
    assert fit.variance_components["whole_plot"] == 0
    assert "estimated as 0" in str(fit)
    pd.testing.assert_frame_equal(fit.coefficients.drop(columns="df"), plain.coefficients)


def test_terms_that_use_up_the_plots_get_no_test():
    sheet = simulated(BALANCED.assign(whole_plot=np.repeat([0, 1], 12)), 0)
    fit, evaluation = dl.fit_model(MODEL, sheet), dl.evaluate_design(MODEL, sheet, "D", effect=1)
    assert fit.coefficients["p_value"].isna().tolist() == [True, True, False, False]
    assert np.isnan(fit.variance_components["whole_plot"])
    assert "uses up" in str(fit)
    assert np.isnan(evaluation.terms["power"]["z"])
    assert "No plot is left" in str(evaluation)


def test_groups_of_one_leave_the_ordinary_intervals():
    sheet = simulated(BALANCED.assign(whole_plot=range(24)), 0)
    fit, plain = dl.fit_model(MODEL, sheet), dl.fit_model(MODEL, sheet, block=None)
    pd.testing.assert_frame_equal(fit.coefficients.drop(columns="df"), plain.coefficients)
    assert "The intervals hold" in str(fit)


def test_the_level_and_the_power_hold_in_simulation():
    """In unequal plots, where the rule is only approximate."""
    sheet = BALANCED.assign(whole_plot=np.repeat(range(8), [2, 3, 4, 3, 4, 2, 3, 3]))
    power = dl.evaluate_design(MODEL, sheet, "D", effect=1.5, variance_ratio=2.25).terms["power"][
        "z"
    ]
    fits = [
        dl.fit_model(MODEL, simulated(sheet, seed)).coefficients.loc["z"] for seed in range(150)
    ]
    low, high = np.array([(each["low"], each["high"]) for each in fits]).T
    assert 0.015 < np.mean((low > 0) | (high < 0)) < 0.09
    assert np.mean([low + 1.5 > 0, high - 1.5 < 0]) == pytest.approx(power, abs=0.06)


def test_evaluation_has_the_generalised_variances():
    sheet = BALANCED.assign(subplot=[1, 1, 1, 2] * 6).drop(index=[0, 5])
    labels = [sheet["whole_plot"], 2 * sheet["whole_plot"] + sheet["subplot"]]
    rows = MODEL.transform(sheet)
    matrix = information(rows, labels, [2, 0.5])
    found = dl.evaluate_design(MODEL, sheet, noise=3, variance_ratio=[2, 0.5])
    assert found.terms["std_error"].tolist() == pytest.approx(
        3 * np.linalg.inv(matrix).diagonal() ** 0.5
    )
    assert found.criteria["value"]["D"] == pytest.approx(np.linalg.det(matrix / 22) ** 0.25)
    assert found.criteria["efficiency"].between(0.6, 1).all()
    assert "with z held" in str(found)
    assert "even with independent runs" in str(dl.evaluate_design(MODEL, sheet, "G"))


def test_the_plots_needed_are_those_of_a_t_test_on_their_means():
    needed = dl.runs_needed(MODEL, effect={"z": 1.1}, strata=[dl.Stratum([2], ["z"], 0.5)])

    def power(count):
        shift = 1.1 * (count - count % 2 / count) ** 0.5
        return scipy.stats.nct.sf(scipy.stats.t.isf(0.025, count - 2), count - 2, shift)

    assert needed.n_runs == 2 * next(count for count in range(3, 40) if power(count) >= 0.8)


def test_no_plot_spans_two_pooled_sheets():
    first, second = simulated(BALANCED, 0), simulated(BALANCED, 1)
    sheets = {"May": first, "June": second.rename(columns={"whole_plot": "Whole Plots"})}
    pooled = dl.fit_model(MODEL, dl.pool_sheets(MODEL, sheets))
    whole = dl.fit_model(
        MODEL, pd.concat([first, second.assign(whole_plot=second["whole_plot"] + 6)])
    )
    pd.testing.assert_frame_equal(pooled.coefficients, whole.coefficients, rtol=1e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"random": ["plot"]}, "no column 'plot'"),
        ({"random": ["z"]}, "cannot be a factor"),
        ({"random": [1]}, "by name"),
        ({"random": "whole_plot", "family": "gamma-log"}, "linear model"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(dl.DesignError, match=message):
        dl.fit_model(MODEL, BALANCED.assign(response=np.arange(1, 25)), **options)


def test_a_split_plot_is_compared_with_independent_runs():
    designs = {"plots": BALANCED, "plain": BALANCED[["z", "x"]]}
    result = dl.compare_designs(MODEL, designs, variance_ratio=2)
    assert result.to_frame()["D value"].tolist() == pytest.approx([1 / 3, 1])
    assert "compare their values" in str(result)


def test_solve_and_evaluate_agree_on_earlier_plots_beside_plain_runs():
    with pytest.warns(dl.DesignWarning, match="all are taken as independent"):
        design = dl.exact_design(MODEL, 8, existing=BALANCED)
    with pytest.warns(dl.DesignWarning, match="all are taken as independent"):
        graded = dl.evaluate_design(MODEL, design, "D", existing=BALANCED)
    assert graded.criteria["value"].item() == pytest.approx(design.value)


def test_plots_numbered_afresh_are_told_apart_or_remarked_on():
    sheet = simulated(BALANCED, 0).assign(run=range(1, 25), day=np.repeat([1, 2, 3] * 2, 4))
    afresh = sheet.assign(whole_plot=sheet["whole_plot"] // 3)
    tables = (dl.fit_model(MODEL, each, block="day").coefficients for each in (sheet, afresh))
    pd.testing.assert_frame_equal(*tables)
    with pytest.warns(dl.DesignWarning, match="others come between"):
        dl.fit_model(MODEL, sheet.assign(whole_plot=sheet["day"]))
    with pytest.warns(dl.DesignWarning, match="not among the random effects"):
        dl.fit_model(MODEL, sheet, random=["day"])
    with pytest.warns(dl.DesignWarning, match="is empty"):
        dl.fit_model(MODEL, sheet.assign(whole_plot=np.nan))


def test_a_table_s_own_columns_make_no_random_effects():
    table = BALANCED.assign(individual=range(1, 25))
    candidates = dl.Candidates.from_table(table, "z * x")
    design = dl.exact_design(candidates, 40)
    sheet = dl.run_sheet(design).assign(response=np.sin(range(40)))
    assert "df" not in dl.fit_model(candidates, sheet).coefficients
    assert "df" not in dl.fit_model(candidates, design, response=np.sin(range(40))).coefficients


def test_a_response_that_is_copied_across_its_plot_is_refused():
    sheet = BALANCED.assign(response=np.repeat([3, 1, 4, 1.5, 5, 2.9], 4))
    with pytest.raises(dl.DesignError, match="keep one row for each"):
        dl.fit_model(MODEL, sheet)


def test_ratios_go_with_the_columns_as_they_are_named():
    sheet = BALANCED.assign(rater=[0, 1, 2] * 8)
    found = dl.evaluate_design(
        MODEL, sheet, "D", random=["whole_plot", "rater"], variance_ratio=[9, 0.1]
    )
    matrix = information(MODEL.transform(sheet), [sheet["whole_plot"], sheet["rater"]], [9, 0.1])
    assert found.terms["std_error"].tolist() == pytest.approx(
        np.linalg.inv(matrix).diagonal() ** 0.5
    )


def test_next_to_no_degrees_of_freedom_count_as_none():
    sheet = {"whole_plot": [1, 1, 2, 3, 3], "z": [1, -1, 1, 1, 1], "x": [-1, -1, 1, -1, 1]}
    main = dl.Candidates.from_factors({"z": [-1, 1], "x": [-1, 1]}, "z + x")
    df = dl.evaluate_design(main, sheet, "D", variance_ratio=100).terms["df"]
    assert ((df == 0) | (df >= 0.25)).all()


def test_the_plots_needed_pass_over_sizes_that_estimate_too_little():
    nested = dl.Candidates.from_factors({"k": list("ABCD"), "x": [-1, 1]}, "k:x")
    assert dl.runs_needed(nested, effect=3, strata=[dl.Stratum([4], ["k"])]).n_runs == 16


def test_a_pooled_sheet_keeps_its_subplots_without_whole_plots():
    both = simulated(BALANCED, 0).assign(subplot=np.repeat(range(12), 2))
    with pytest.warns(dl.DesignWarning, match="each subplot is taken as one"):
        pooled = dl.pool_sheets(MODEL, {"a": both.drop(columns="whole_plot"), "b": both})
    assert "in 18 whole plots and 24 subplots" in str(dl.fit_model(MODEL, pooled))
