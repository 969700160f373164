"""No figure of a design depends on which level of a category comes first."""

import itertools

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from matplotlib.figure import Figure

import designlab as dl
from designlab import plots

LABELS = {"temp": [150, 200], "cat": ["A", "B"], "tool": ["old", "new"], "site": ["N", "S"]}
SIGNS = {name: [-1, 1] for name in LABELS}
RESPONSES = [52.04, 47.44, 50.42, 49.43, 46.55, 46.78, 44.98, 46.77]
RESPONSES += [49.13, 53.32, 50.23, 49.65, 52.72, 52.33, 51.94, 52.61]


def test_a_labelled_factorial_is_orthogonal():
    model = dl.Candidates.from_factors(LABELS, "interactions")
    result = dl.evaluate_design(model, np.ones(16), effect={"temp": 1})
    assert result.terms["vif"].dropna().tolist() == pytest.approx([1] * 10)
    assert result.criteria["conventional"].dropna().tolist() == pytest.approx([1, 1, 1])
    assert result.terms.loc["temp", "power"] == pytest.approx(0.887, abs=5e-4)
    assert dl.runs_needed(model, effect={"temp": 1}, sizes=[15, 16], restarts=2).n_runs == 16


def test_two_labels_give_the_figures_of_plus_and_minus_one():
    counts = np.random.default_rng(0).integers(1, 4, 16)
    labelled, signed = (
        dl.evaluate_design(
            dl.Candidates.from_factors(levels, "interactions"), counts, omitted="temp*cat*tool*site"
        )
        for levels in (LABELS, SIGNS)
    )
    # A difference between two levels is twice the coefficient of ±1.
    sizes = np.array([2.0 ** term.count("[T.") for term in labelled.terms.index])
    np.testing.assert_allclose(labelled.terms["std_error"] / sizes, signed.terms["std_error"])
    np.testing.assert_allclose(labelled.terms["vif"], signed.terms["vif"])
    np.testing.assert_allclose(labelled.correlations, signed.correlations, atol=1e-12)
    np.testing.assert_allclose(labelled.criteria.iloc[:, 2:], signed.criteria.iloc[:, 2:], 1e-5)
    omitted = np.array([2.0 ** term.count("[T.") for term in labelled.alias_matrix])
    biases = labelled.alias_matrix * omitted / sizes[:, None]
    np.testing.assert_allclose(biases, signed.alias_matrix, atol=1e-12)


def test_a_labelled_half_fraction_has_its_textbook_aliases():
    model = dl.Candidates.from_factors(dict.fromkeys("abc", "x,y"), "a*b + c")
    result = dl.evaluate_design(model, [1, 0, 0, 1, 0, 1, 1, 0], "D")
    assert result.aliased == ["a[T.y]:b[T.y] is aliased with c[T.y]"]
    assert result.terms.loc["a[T.y]", "std_error"] == pytest.approx(1)


@pytest.mark.parametrize(
    "formula",
    ["linear", "quadratic", "x*a*b", "0 + a*b + x", "a:b + x", "a/b + x", "C(a)*x + b", "blends"],
)
def test_the_order_of_many_levels_changes_nothing(formula):
    def candidates(a, b):
        factors = {"a": a, "b": list(b)}
        if formula == "blends":
            return dl.Candidates.from_mixture("u,v", "linear", steps=2, factors=factors)
        return dl.Candidates.from_factors({"x": [1, 2, 4]} | factors, formula)

    orders = [candidates(["p", "q:1", "r]"], "EFGH"), candidates(["r]", "p", "q:1"], "GEHF")]
    grid = orders[0].settings().astype({"a": str, "b": str})
    runs = pd.concat([grid, grid.sample(60, replace=True, random_state=1)])
    first, second = (dl.compare_designs(each, {"runs": runs}, effect=1) for each in orders)
    pd.testing.assert_frame_equal(first.to_frame(), second.to_frame(), rtol=1e-5)


def test_a_balanced_factorial_of_three_levels_is_orthogonal_in_the_picture_too():
    model = dl.Candidates.from_factors({"x": [0, 1], "a": "P,Q,R", "b": "U,V,W"}, "interactions")
    result = dl.evaluate_design(model, np.ones(18))
    assert result.terms["vif"].dropna().tolist() == pytest.approx([1] * 13)
    assert result.criteria["conventional"].dropna().tolist() == pytest.approx([1, 1, 1])
    assert result.comparisons.empty
    ax = plots.plot_correlations(model, np.ones(18), ax=Figure().subplots())
    np.testing.assert_allclose(ax.images[0].get_array(), np.eye(13), atol=1e-12)


def test_a_number_beside_a_category_has_its_multiple_correlation():
    model = dl.Candidates.from_factors({"x": [0, 1, 3], "a": "P,Q,R"}, "linear")
    runs = model.settings(np.random.default_rng(1).integers(9, size=14))
    explained = smf.ols("x ~ a", runs).fit().rsquared
    result = dl.evaluate_design(model, runs, "D")
    assert result.correlations.loc["x", "a[T.R]"] == pytest.approx(explained**0.5)
    inflation = (1 - explained) ** -np.array([1, 0.5, 0.5])
    np.testing.assert_allclose(result.terms["vif"].iloc[1:], inflation)
    assert "most correlated terms are x and a," in str(result)


def test_the_hardest_pair_of_levels_need_not_hold_the_first():
    arms = dl.Candidates.from_factors({"arm": "A,B,C"}, "arm")
    result = dl.evaluate_design(arms, [20, 4, 5], "D", effect={"arm": 1})
    assert result.comparisons.index.tolist() == ["arm[C] - arm[B]"]
    assert result.comparisons["std_error"].item() == pytest.approx((1 / 4 + 1 / 5) ** 0.5)
    assert result.comparisons["power"].item() < result.terms["power"].min()
    assert "arm[C] - arm[B]" in str(result)


def test_a_contrast_is_averaged_over_the_categories_that_it_does_not_mention():
    model = dl.Candidates.from_factors({"x": [0, 1], "a": "P,Q,R", "b": "U,V"}, "x*a*b")
    asked = ["Q - R", "x + x:a[Q]", np.eye(12)[1]]
    errors = dl.evaluate_design(model, np.ones(12), "D", contrasts=asked).terms["std_error"]
    # Two means of four runs; the slope over four runs; and as given, the slope over two.
    assert errors.iloc[-3:].tolist() == pytest.approx([0.5**0.5, 0.5, 0.5**0.5])


def test_a_named_criterion_is_the_one_that_the_search_has():
    model = dl.Candidates.from_factors({"x": [0, 1], "a": "P,Q,R"}, "x*a")
    result = dl.evaluate_design(model, dl.optimal_design(model, "A"), "A")
    assert result.criteria["efficiency"].item() == pytest.approx(1, abs=1e-5)
    assert "first levels" in str(result)


def test_a_fit_gives_the_averaged_effects_beside_its_terms(shell):
    sheet = pd.DataFrame(itertools.product(*LABELS.values()), columns=list(LABELS))
    sheet.assign(response=RESPONSES).to_csv("runs.csv", index=False)
    result = shell.json("fit runs.csv --model interactions")
    assert result["coefficients"][1]["p_value"] == pytest.approx(0.8364, abs=1e-4)
    signs = pd.DataFrame(itertools.product(*SIGNS.values()), columns=list(SIGNS))
    expected = smf.ols("y ~ (temp + cat + tool + site)**2", signs.assign(y=RESPONSES)).fit()
    assert [row["p_value"] for row in result["averaged"]] == pytest.approx(
        expected.pvalues.tolist()
    )
    assert "0.0154" in shell.text("fit runs.csv --model interactions")
    assert shell.json("fit runs.csv --model linear")["averaged"] is None


def test_a_search_quotes_the_same_conventional_figure(shell):
    command = "solve --factor x=0,1 a=P,Q,R --model interactions --runs 6"
    assert shell.json(command)["conventional_efficiency"] == pytest.approx(1)
    design = dl.exact_design(dl.Candidates.from_factors(LABELS, "interactions"), 16)
    assert "conventional scale: 100.0%" in str(design)


@pytest.mark.parametrize("levels", [[False, True], [0.5, 2.0, 7.5], [3, 1, 2], ["T.a", "b c", "é"]])
def test_levels_of_any_type_are_known_by_their_terms(levels):
    factors = {"x": [0, 1], "the kind": levels}
    model = dl.Candidates.from_factors(factors, "interactions", types={"the kind": "category"})
    result = dl.evaluate_design(model, np.ones(len(model)), "D")
    assert result.criteria["conventional"].item() == pytest.approx(1)
