"""The analysis of variance and predicted R², against statsmodels, lmerTest and refits."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from pytest import approx

import designlab as dl
from designlab.analysis.doubts import curvature, outliers

RNG = np.random.default_rng(0)
SHEET = pd.DataFrame(
    {
        "g": RNG.choice(list("ABC"), 48),
        "h": RNG.choice(list("uv"), 48),
        "x": RNG.integers(-1, 2, 48),
    }
).assign(
    y=lambda s: 9 + s.x + (s.g == "B") * (1 + s.x) + RNG.normal(size=48), block=np.arange(48) % 3
)
FIGURES = ["df", "sum_sq", "statistic", "p_value"]


def fitted(model, sheet=SHEET, levels="A,B,C", block=None, variance=None, **options):
    factors = {"g": levels, "h": "u,v", "x": "-1:1:3"}
    candidates = dl.Candidates.from_factors(factors, model, variance=variance)
    return dl.fit_model(candidates, sheet, block=block, **options)


def type_three(ols):
    table = sm.stats.anova_lm(ols, typ=3)[["df", "sum_sq", "F", "PR(>F)"]]
    return table.rename(index=lambda name: name.replace("C(", "").replace(", Sum)", ""))


@pytest.mark.parametrize("levels", ["A,B,C", "C,A,B"])
@pytest.mark.parametrize("variance", [None, "2 + x"])
def test_unbalanced_terms_are_type_three_whatever_the_first_level(levels, variance):
    fit = fitted("y ~ g*h + g*x + I(x**2)", levels=levels, variance=variance)
    weights = 1 / (2 + SHEET.x) if variance else np.ones(48)
    ols = smf.wls("y ~ C(g, Sum)*C(h, Sum) + C(g, Sum)*x + I(x**2)", SHEET, weights=weights).fit()
    theirs = type_three(ols).drop("Intercept").rename(index={"I(x ** 2)": "I(x**2)"})
    np.testing.assert_allclose(fit.anova.loc[theirs.index], theirs, rtol=1e-8)
    assert fit.anova.loc["Model", FIGURES[2:]].tolist() == approx([ols.fvalue, ols.f_pvalue])


@pytest.mark.filterwarnings("ignore:The design matrix is rank-deficient")
def test_blocks_lack_of_fit_and_pure_error():
    table = fitted("y ~ g + x", block="block").anova
    small, full = (
        smf.ols(f"y ~ {m}", SHEET).fit() for m in ("g + x + C(block)", "C(block):g:C(x)")
    )
    statistic, p_value, df = full.compare_f_test(small)
    assert table.loc["Lack of fit"].tolist() == approx(
        [df, small.ssr - full.ssr, statistic, p_value]
    )
    assert table.loc["Pure error", FIGURES[:2]].tolist() == approx([full.df_resid, full.ssr])
    assert table.loc["Blocks"].tolist() == approx(type_three(small).loc["block)"].tolist())


@pytest.mark.filterwarnings("ignore:The design matrix is rank-deficient")
def test_an_empty_cell_leaves_what_can_be_estimated():
    sheet = SHEET[(SHEET.g != "C") | (SHEET.h != "v")]
    small, full = (smf.ols(f"y ~ {m}", sheet).fit() for m in ("g + h", "g * h"))
    statistic, p_value, _ = full.compare_f_test(small)
    row = fitted("y ~ g*h", sheet).anova.loc["g:h"]
    assert row.tolist() == approx([1, small.ssr - full.ssr, statistic, p_value])
    assert fitted("y ~ g*h", sheet).anova.loc["h", "df"] == 0


def test_terms_in_place_of_an_intercept_are_tested_for_differing():
    assert fitted("y ~ 0 + g + x").anova.to_numpy() == approx(
        fitted("y ~ g + x").anova.to_numpy(), nan_ok=True
    )
    mixture = dl.Candidates.from_mixture("a,b,c", "linear", steps=3)
    sheet = mixture.settings().assign(response=np.sin(np.arange(10.0)))
    ols = smf.ols("response ~ a + b", sheet).fit()
    row = dl.fit_model(mixture, sheet).anova.loc["a + b + c"]
    assert row.tolist() == approx([2, ols.ess, ols.fvalue, ols.f_pvalue])


def test_a_family_has_walds_tests():
    sheet = SHEET.assign(y=SHEET.y.round())
    glm = smf.glm("y ~ g + x", sheet, family=sm.families.Poisson()).fit(tol=1e-12)
    theirs = glm.wald_test_terms(scalar=True).table.loc["g"]
    row = fitted("y ~ g + x", sheet, family="poisson").anova.loc["g"]
    assert [2 * row["statistic"], row["p_value"]] == approx([theirs["statistic"], theirs["pvalue"]])


def test_random_effects_as_lmertest_gives_them():
    i = np.arange(33)
    p = i // 4
    sheet = pd.DataFrame({"p": p, "h": p % 3, "e": (i * i + i // 3) % 3, "x": np.cos(i)})
    sheet["y"] = np.sin(i**2) + 1.5 * np.cos(p**2) + p % 3 + sheet.x
    model = dl.Candidates.from_factors(
        {"h": [0, 1, 2], "e": [0, 1, 2], "x": "-1:1"}, "y ~ C(h) + C(e) + x"
    )
    table = dl.fit_model(model, sheet, random="p").anova.loc[["C(h)", "C(e)", "x"]]
    assert table["statistic"].tolist() == approx([2.81456, 0.19928, 31.36253], rel=1e-4)
    assert table["error_df"].tolist() == approx([6.0919738, 23.6397613, 22.4326252], rel=2e-3)


@pytest.mark.parametrize("variance", [None, "2 + x"])
def test_predicted_r_squared_by_leaving_each_run_out(variance):
    sheet, fit = SHEET[:20], fitted("y ~ g + x", SHEET[:20], variance=variance)
    rows = np.column_stack([pd.get_dummies(sheet.g), sheet.x]).astype(float)
    weights, y = np.asarray(1 / (2 + sheet.x) if variance else np.ones(20)), sheet.y.to_numpy()
    others = ~np.eye(20, dtype=bool)
    misses = y - [sm.WLS(y[k], rows[k], weights[k]).fit().params @ rows[~k][0] for k in others]
    total = weights @ (y - np.average(y, weights=weights)) ** 2
    assert fit.predicted_r_squared == approx(1 - weights @ misses**2 / total)
    assert np.isnan(fitted("y ~ g", SHEET.drop_duplicates("g")).predicted_r_squared)


def test_the_covariance_of_the_estimates():
    expected = smf.ols("y ~ g + x", SHEET).fit().cov_params()
    pd.testing.assert_frame_equal(fitted("y ~ g + x").covariance, expected, check_names=False)
    unknown = fitted("y ~ g + x", SHEET[SHEET.g != "C"]).covariance.isna()
    assert unknown.all().tolist() == [False, False, True, False]


def test_a_narrow_blend_is_tested_before_its_products():
    bounds = {"a": (0.3, 0.4), "b": (0.3, 0.4), "c": (0.25, 0.35)}
    mixture = dl.Candidates.from_mixture("a,b,c", "quadratic", bounds=bounds, steps=50)
    sheet = mixture.settings().assign(response=lambda s: 99 * s.a + np.sin(s.index**2.0))
    linear = smf.ols("response ~ a + b", sheet).fit()
    assert dl.fit_model(mixture, sheet).anova.loc["a + b + c", "sum_sq"] == approx(linear.ess)


def test_curvature_is_the_test_of_a_term_for_the_centre():
    sheet = SHEET.assign(centre=(SHEET.x == 0).astype(float))
    ols = smf.ols("y ~ g + x + centre", sheet).fit()
    assert curvature(fitted("y ~ g + x")) == approx((ols.params["centre"], ols.pvalues["centre"]))
    assert curvature(fitted("y ~ x + I(x**2)")) is None


def test_a_slip_is_found_beside_a_larger_variance_between_plots():
    plots = np.arange(48) // 4
    sheet = SHEET.assign(plot=plots, y=SHEET.y + 30 * np.sin(plots**2))
    assert outliers(fitted("y ~ g * x", sheet, random="plot")) == []
    sheet.loc[7, "y"] += 12
    assert outliers(fitted("y ~ g * x", sheet, random="plot")) == ["row 7"]
