"""Transformed responses, the Box–Cox hint, Lenth's test and backward reduction."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.special
import scipy.stats
import statsmodels.api as sm
import statsmodels.formula.api as smf
from pytest import approx

import designlab as dl

FACTORS = {"a": "10:20:3", "b": "1:3:3", "c": "0:1:3"}
CUBE = dl.Candidates.from_factors(FACTORS, "quadratic")
NOISE = np.random.default_rng(0).normal(size=27)
SHEET = CUBE.settings().assign(y=lambda s: np.exp(-0.1 * s.a - 0.4 * s.b + 0.04 * NOISE))
# The filtration rates of Montgomery's unreplicated 2⁴, in standard order.
FILTRATION = pd.DataFrame(itertools.product([-1, 1], repeat=4), columns=list("DCBA")).assign(
    response=[45, 71, 48, 65, 68, 60, 80, 65, 43, 100, 45, 104, 75, 86, 70, 96]
)


def fitted(model, sheet=SHEET, **options):
    return dl.fit_model(dl.Candidates.from_factors(FACTORS, model), sheet, **options)


@pytest.mark.parametrize(
    ("left", "forward", "back"),
    [
        ("log(y)", np.log, np.exp),
        ("np.log10(y + 1)", lambda y: np.log10(y + 1), lambda z: 10**z - 1),
        ("1/sqrt(y)", lambda y: y**-0.5, lambda z: z**-2.0),
        ("I(2 - y^0.25)", lambda y: 2 - y**0.25, lambda z: (2 - z) ** 4),
        ("logit(y)", scipy.special.logit, scipy.special.expit),
        ("arcsin(sqrt(y))", lambda y: np.arcsin(y**0.5), lambda z: np.sin(z) ** 2),
    ],
)
def test_predictions_come_back_on_the_original_scale(left, forward, back):
    fit, ols = (
        fitted(f"{left} ~ a + b"),
        smf.ols("z ~ a + b", SHEET.assign(z=forward(SHEET.y))).fit(),
    )
    theirs, ours = ols.get_prediction(SHEET).summary_frame(), fit.predict(SHEET)
    assert ours["predicted"].tolist() == approx(back(theirs["mean"]).tolist())
    for own, other in ("", "mean"), ("new_", "obs"):
        ends = np.sort(back(theirs[[f"{other}_ci_lower", f"{other}_ci_upper"]].to_numpy()))
        np.testing.assert_allclose(ours[[f"{own}low", f"{own}high"]], ends)
    slopes = abs(back(theirs["mean"] + 1e-6) - back(theirs["mean"] - 1e-6)) / 2e-6
    assert ours["std_error"].tolist() == approx((slopes * theirs["mean_se"]).tolist(), rel=1e-5)
    assert fit.best("max")["predicted"].item() == approx(ours["predicted"].max())
    assert abs(fit.best(0.1)["predicted"].item() - 0.1) == approx(
        abs(ours["predicted"] - 0.1).min()
    )


def test_every_way_to_name_a_transform():
    expected = fitted("a + b", response=np.log(SHEET.y)).noise
    spaced = SHEET.rename(columns={"y": "wear (mm)"})
    for fit in (
        fitted("a + b", response="log(y)"),
        fitted("log(y) ~ a + b", response="y"),
        fitted("log(yield) ~ a + b", SHEET.rename(columns={"y": "response"})),
        fitted("log(`wear (mm)`) ~ a + b", spaced),
        fitted("log(wear (mm)) ~ a + b", spaced),
        fitted("log(y) ~ a + b", SHEET.assign(**{"log(y)": np.log(SHEET.y), "y": 1})),
        fitted("log(y) ~ a + b", SHEET.assign(z=np.log(SHEET.y)), response="z"),
    ):
        assert fit.noise == approx(expected)
    with pytest.warns(dl.DesignWarning, match=r"taken to be log\(y\) already"):
        assert fitted("log(y) ~ a + b", response=np.log(SHEET.y)).noise == approx(expected)


@pytest.mark.parametrize(
    ("model", "options", "cause"),
    [
        ("log(y - 0.1) ~ a", {}, "row .*need positive responses"),
        ("1/(y - 0.1) ~ a", {}, "need positive responses"),
        ("sin(y) ~ a", {}, "transforms that can be undone"),
        ("log(y) ~ a", {"family": "gamma"}, "scale of its own"),
    ],
)
def test_transforms_that_cannot_be_undone_are_refused(model, options, cause):
    with pytest.raises(dl.DesignError, match=cause):
        fitted(model, **options)


def test_box_cox_against_refits():
    found = fitted("y ~ a + b").box_cox
    scaled = SHEET.y / scipy.stats.gmean(SHEET.y)

    def squares(power):
        return smf.ols("z ~ a + b", SHEET.assign(z=scipy.special.boxcox(scaled, power))).fit().ssr

    least = squares(found.power)
    assert least < min(squares(found.power - 1e-3), squares(found.power + 1e-3))
    cut = least * (1 + scipy.stats.t.ppf(0.975, 24) ** 2 / 24)
    assert [squares(found.low), squares(found.high)] == approx([cut, cut])
    assert found.suggestion == "log(y)"
    assert fitted("log(y) ~ a + b").box_cox == approx((*found[:3], None), abs=1e-5)
    assert fitted("y ~ a", SHEET.assign(y=NOISE)).box_cox is None


def test_lenth_has_the_textbooks_margins():
    """Montgomery's effects are twice the coefficients: PSE 2.625, ME 6.75 and SME 13.70."""
    fit = dl.fit_model(dl.implied_candidates(FILTRATION, "A*B*C*D"), FILTRATION)
    assert (2 * fit.lenth.iloc[0, 1:4]).tolist() == approx([2.625, 6.75, 13.70], abs=0.005)
    active = {"A", "C", "D", "A:C", "A:D"}
    assert set(fit.lenth.query("p_value < 0.05").index) == active
    assert set(fit.reduced().coefficients.index) == {"Intercept", *active}
    assert "in Lenth's test" in str(fit.reduced())
    labelled = FILTRATION.assign(A=FILTRATION.A.map({-1: "old", 1: "new"}))
    other = dl.fit_model(dl.implied_candidates(labelled, "A*B*C*D"), labelled)
    assert sorted(other.lenth["p_value"]) == approx(sorted(fit.lenth["p_value"]))


@pytest.mark.parametrize("seed", range(4))
def test_reduction_is_backward_elimination_under_the_hierarchy(seed):
    coded = pd.DataFrame(np.asarray(CUBE), columns=CUBE.terms)
    rng = np.random.default_rng(seed)
    y = coded["I(a**2)"] + 0.3 * coded["b:c"] + rng.normal(size=27) / 2
    kept = list(CUBE.terms)
    while True:
        chances = sm.OLS(y, coded[kept]).fit().pvalues
        free = {
            term: p
            for term, p in zip(kept[1:], chances[1:], strict=True)
            if p > 0.1 and not (len(term) == 1 and any(term in t for t in kept[1:] if t != term))
        }
        if not free:
            break
        kept.remove(max(free, key=free.get))
    fit = dl.fit_model(CUBE, CUBE.settings(), response=y).reduced(0.1)
    assert fit.coefficients.index.tolist() == kept
    assert fit.coefficients["p_value"].tolist() == approx(chances.tolist())
    assert "flattered" in str(fit)


def test_a_reduced_fit_keeps_the_coding_and_the_region():
    region = dl.Candidates.from_factors(
        {"a": "10:20", "b": "1:3", "c": "0:1"}, "quadratic", where="a + 10*c <= 17"
    )
    fit = dl.fit_model(region, SHEET, response=SHEET.a + 1e-3 * NOISE).reduced(1e-4)
    assert fit.coefficients["estimate"].to_dict() == approx({"Intercept": 15, "a": 5}, abs=1e-3)
    assert pickle.loads(pickle.dumps(fit)).best()[["a", "c"]].to_numpy().tolist() == [[17, 0]]
    assert fit.predict({"a": [12]})["predicted"].item() == approx(12, abs=1e-3)
    assert fit.predict({"a": [12]})["new_low"].item() == approx(12, abs=1e-2)
    assert len(region.terms) == 10


def test_a_mixture_keeps_its_linear_terms_and_an_exact_fit_its_real_ones():
    mixture = dl.Candidates.from_mixture("a,b,c", "quadratic", steps=3)
    sheet = mixture.settings().assign(response=lambda s: 4 * s.a * s.b)
    assert dl.fit_model(mixture, sheet).reduced().coefficients.index.tolist() == [*"abc", "a:b"]


def test_aliased_terms_are_not_chosen_among():
    with pytest.raises(dl.NotEstimableError, match="cannot choose among aliased"):
        fitted("y ~ a + b", SHEET.assign(b=SHEET.a / 5 - 1)).reduced()
