import itertools

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats
from statsmodels.stats.outliers_influence import variance_inflation_factor
from statsmodels.stats.power import TTestIndPower

import designlab as dl


def factorial(names, levels=(-1, 1)):
    return pd.DataFrame(itertools.product(levels, repeat=len(names)), columns=list(names))


def composite(axial):
    star = pd.DataFrame(np.vstack([np.eye(3), -np.eye(3)]) * axial, columns=list("abc"))
    return pd.concat([factorial("abc"), star], ignore_index=True)


@pytest.fixture(scope="module")
def cube():
    return dl.Candidates.from_factors(dict.fromkeys("abc", "-1:1:3"), "quadratic")


@pytest.fixture(scope="module")
def scattered():
    return pd.DataFrame(np.random.default_rng(0).uniform(-1, 1, (17, 3)), columns=list("abc"))


def test_both_efficiencies_of_the_face_centred_design_are_shown_and_labelled(cube):
    result = dl.evaluate_design(cube, composite(1))
    grade = result.criteria.loc["D"]
    assert grade["conventional"] == pytest.approx(0.463045, abs=1e-6)
    assert grade["best_possible"] == pytest.approx(0.4744782, abs=1e-6)
    header, line = (" ".join(text.split()) for text in str(result).splitlines()[4:6])
    assert header.endswith("certified conventional")
    assert line.endswith("97.59% 46.3%")


def test_values_off_the_grid_follow_their_definitions(cube, scattered):
    rows, grid = cube.transform(scattered), np.asarray(cube)
    inverse = np.linalg.inv(rows.T @ rows / 17)
    variances = np.einsum("ij,jk,ik->i", grid, inverse, grid)
    criteria = ["D", "A", "I", "G", "E", dl.COptimal("a")]
    values = [
        np.linalg.det(inverse) ** -0.1,
        np.trace(inverse),
        variances.mean(),
        variances.max(),
        1 / np.linalg.eigvalsh(inverse)[-1],
        inverse[1, 1],
    ]
    result = dl.evaluate_design(cube, scattered, criteria, noise=3)
    assert result.criteria["value"].tolist() == pytest.approx(values)
    for criterion, value, proven in zip(
        criteria, values, result.criteria["efficiency"], strict=True
    ):
        best = dl.optimal_design(cube, criterion, tol=1e-7).value
        true = min(value / best, best / value)
        assert true * (1 - 2e-6) <= proven <= true * (1 + 1e-12)
    assert result.mean_prediction_error == pytest.approx(3 * np.sqrt(variances.mean() / 17))
    assert result.worst_prediction_error == pytest.approx(3 * np.sqrt(variances.max() / 17))


def test_errors_and_inflation_agree_with_statsmodels(cube, scattered):
    rows = cube.transform(scattered)
    fitted = sm.OLS(np.random.default_rng(1).normal(size=17), rows).fit()
    terms = dl.evaluate_design(cube, scattered, "D", noise=np.sqrt(fitted.scale)).to_frame()
    assert terms["std_error"].to_numpy() == pytest.approx(fitted.bse)
    assert terms["margin"].to_numpy() == pytest.approx(fitted.conf_int()[:, 1] - fitted.params)
    inflation = [variance_inflation_factor(rows, at) for at in range(1, 10)]
    assert terms["vif"].iloc[1:].tolist() == pytest.approx(inflation)


@pytest.mark.parametrize("size", [2, 5, 64, 10**6])
def test_power_is_that_of_the_two_sample_t_test(size):
    arms = dl.Candidates.from_factors({"arm": "control,drug"}, "arm")
    effect = 4 / np.sqrt(size)
    options = {"noise": 2, "alpha": 0.01, "power": 0.9}
    row = dl.evaluate_design(arms, [size, size], "D", effect=effect, **options).terms.iloc[1]
    assert row["power"] == pytest.approx(TTestIndPower().power(effect / 2, size, 0.01))
    again = dl.evaluate_design(arms, [size, size], "D", effect=row["detectable"], **options)
    assert again.terms["power"].iloc[1] == pytest.approx(0.9)


def test_effects_may_name_terms_and_contrasts():
    arms = dl.Candidates.from_factors({"arm": "A,B,C"}, "arm")
    terms = dl.evaluate_design(arms, [4, 8, 8], effect={"B - C": -1, "B": 2}).terms
    assert terms.index.tolist() == ["Intercept", "arm[T.B]", "arm[T.C]", "B - C"]
    assert terms["effect"].fillna(0).tolist() == [0, 2, 0, 1]
    assert terms.loc["B - C", "std_error"] == pytest.approx(0.5)


def test_a_family_that_fixes_the_noise_uses_the_normal_test():
    doses = dl.Candidates.from_factors(
        {"x": "-1:1:3"}, "x", family="logistic", parameters=[0.0, 1.0]
    )
    result = dl.evaluate_design(doses, [20, 0, 20], effect=1)
    weight = np.e / (1 + np.e) ** 2
    ratio = np.sqrt(40 * weight)
    assert result.terms.loc["x", "power"] == pytest.approx(stats.norm.cdf(ratio - 1.959964), 1e-5)
    assert result.criteria["conventional"].iloc[:2].isna().all()
    # On the scale of the probability, the centre's slope of 1/4 against the ends' two terms.
    assert result.worst_prediction_error == pytest.approx(max(0.25, weight * 2**0.5) / ratio)
    with pytest.raises(dl.DesignError, match="fixes the noise"):
        dl.evaluate_design(doses, [20, 0, 20], noise=2)


def test_every_form_of_one_design_gives_the_same_figures(cube):
    design = dl.exact_design(cube, 24, prove=False, restarts=1)
    sheet = cube.settings(design.runs)
    forms = [
        design.counts,
        design.to_frame(),
        sheet,
        sheet.rename(columns=str.upper).assign(run=range(24), count=7, weight=3.0),
        sheet.to_dict("list"),
        cube.transform(sheet),
    ]
    expected = dl.evaluate_design(cube, design, "D")
    assert expected.criteria["efficiency"].item() == pytest.approx(design.efficiency, abs=1e-6)
    for form in forms:
        pd.testing.assert_frame_equal(dl.evaluate_design(cube, form, "D").terms, expected.terms)
    scaled = dl.evaluate_design(cube, design.counts / 24, "D", n_runs=24)
    pd.testing.assert_frame_equal(scaled.terms, expected.terms)
    plain = dl.evaluate_design(np.asarray(cube), design.counts, "D")
    np.testing.assert_allclose(plain.terms, expected.terms)


def test_a_design_made_for_another_model_is_judged_by_its_settings(cube):
    corners = dl.Candidates.from_factors(dict.fromkeys("abc", "-1,1"), "interactions")
    result = dl.evaluate_design(cube, dl.exact_design(corners, 8))
    assert result.criteria["efficiency"].tolist() == [0, 0, 0, 0]
    assert result.aliased[0] == "I(a**2) is aliased with Intercept"
    assert result.terms.loc["a", "std_error"] == pytest.approx(8**-0.5)
    assert result.terms.loc["I(a**2)", "std_error"] == np.inf


def test_weights_have_an_efficiency_but_need_a_size_for_power(cube):
    weights = dl.optimal_design(cube)
    for form in (weights, weights.to_frame(), weights.weights.round(4)):
        result = dl.evaluate_design(cube, form, "D")
        assert 0.9999 < result.criteria["efficiency"].item() <= 1
        assert result.terms["margin"].isna().all()
        with pytest.raises(dl.DesignError, match="give n_runs"):
            dl.evaluate_design(cube, form, effect=1)


def test_runs_beyond_the_candidates_are_pointed_out(cube):
    result = dl.evaluate_design(cube, composite(2), "D")
    assert result.criteria["efficiency"].item() > 1
    assert "a runs from -2 to 2, beyond the candidates' -1 to 1" in str(result)
    assert "passes 100%" in str(result)


def test_a_half_fraction_has_its_textbook_aliases():
    corners = dl.Candidates.from_factors(dict.fromkeys("abc", "-1,1"), "linear")
    half = factorial("abc").query("a * b * c == -1")
    result = dl.evaluate_design(corners, half, "D", omitted="interactions")
    assert result.alias_matrix.columns.tolist() == ["a:b", "a:c", "b:c"]
    np.testing.assert_allclose(result.alias_matrix, [[0, 0, 0], [0, 0, -1], [0, -1, 0], [-1, 0, 0]])
    assert result.correlations.loc["a", "b:c"] == pytest.approx(-1)
    assert "a - 1 b:c" in str(result)
    assert "No run is left" in str(result)


def test_the_alias_matrix_is_the_bias_of_a_fit(scattered):
    line = dl.Candidates.from_factors(dict.fromkeys("abc", "-1:1:3"), "linear")
    sheet = scattered.assign(block=np.arange(17) % 3, response=scattered["b"] ** 2)
    result = dl.evaluate_design(line, sheet, "D", omitted="quadratic")
    estimates = dl.fit_model(line, sheet).coefficients["estimate"]
    assert result.alias_matrix["I(b**2)"].tolist() == pytest.approx(estimates.tolist())
    np.testing.assert_allclose(result.correlations.iloc[:3, :3], scattered.corr())


def test_blocks_cost_nothing_only_when_they_are_orthogonal():
    model = dl.Candidates.from_factors(dict.fromkeys("abc", "-1,1"), "interactions")
    runs = factorial("abc")
    good = dl.evaluate_design(model, runs.assign(block=runs.prod(axis=1)), "D")
    assert good.criteria["efficiency"].item() == pytest.approx(1)
    assert (good.n_blocks, good.residual_df) == (2, 0)
    confounded = runs.assign(day=runs["a"] * runs["b"])
    bad = dl.evaluate_design(model, confounded, "D", block="day")
    assert bad.criteria["efficiency"].item() == 0
    assert bad.aliased == ["a:b is aliased with the blocks"]
    assert dl.evaluate_design(model, confounded, "D").aliased == []


@pytest.mark.parametrize("criterion", ["D", "A", "I"])
@pytest.mark.parametrize("blocks", [None, [4, 3]])
def test_added_and_blocked_runs_are_graded_as_the_search_grades_them(criterion, blocks):
    square = dl.Candidates.from_factors(dict.fromkeys("ab", "-1:1:3"), "quadratic")
    done = pd.DataFrame({"a": [-1, 0.9, 0, 0], "b": [-1, 0.8, 0, 0]})
    design = dl.exact_design(
        square, 7, criterion, existing=done, blocks=blocks, prove=False, restarts=1
    )
    result = dl.evaluate_design(square, design, criterion, existing=done)
    assert result.n_runs == 11
    assert result.criteria["value"].item() == pytest.approx(design.value)
    if blocks is None:
        assert result.criteria["efficiency"].item() == pytest.approx(design.efficiency, abs=1e-5)
    assert result.criteria["efficiency"].item() <= design.efficiency + 1e-5


def test_natural_units_of_any_size_give_the_coded_efficiency():
    levels = {"t": "150:200:3", "p": "1e5:5e5:3", "c": "0.01:0.05:3"}
    coded = dl.Candidates.from_factors(levels, "quadratic")
    raw = dl.Candidates.from_factors(levels, "quadratic", coding="raw")
    counts = np.random.default_rng(0).integers(3, size=27)
    first, second = (dl.evaluate_design(c, counts, ["D", "I", "G"]) for c in (coded, raw))
    np.testing.assert_allclose(first.criteria["efficiency"], second.criteria["efficiency"], 1e-5)
    assert np.isnan(second.criteria.loc["D", "conventional"])


def test_candidates_of_low_rank_leave_out_a_and_refuse_runs_off_their_span():
    line = np.linspace(-1, 1, 5)
    rows = np.column_stack([np.ones(5), line, 2 * line])
    result = dl.evaluate_design(rows, [1, 0, 0, 0, 1])
    assert result.criteria["efficiency"].tolist() == pytest.approx([1, 1, 1], abs=1e-5)
    with pytest.raises(dl.NotEstimableError, match="cannot be compared"):
        dl.evaluate_design(rows, np.eye(3))


def test_a_comparison_has_a_row_for_each_design(cube, scattered):
    designs = {"<b>ccd</b>": composite(1), "random": scattered}
    result = dl.compare_designs(cube, designs, effect=2)
    frame = result.to_frame()
    for name, design in designs.items():
        alone = dl.evaluate_design(cube, design, effect=2)
        assert frame.loc[name, "D certified"] == alone.criteria.loc["D", "efficiency"]
        assert frame.loc[name, "lowest_power"] == alone.terms["power"].min()
    assert "<b>" not in result._repr_html_()
    assert "&lt;b&gt;ccd" in result._repr_html_()
    with pytest.raises(dl.DesignError, match="second: there is no column 'c'"):
        dl.compare_designs(cube, {"first": scattered, "second": scattered[["a", "b"]]})


@pytest.mark.parametrize(
    ("design", "options", "message"),
    [
        ([1, 2], {}, "one for each of the 27 candidates"),
        ([0] * 27, {}, "not all zero"),
        ("runs.csv", {}, "read_table"),
        (composite(1).iloc[:0], {}, "no runs"),
        (composite(1).assign(weight=70.0), {}, "sums to 980"),
        (composite(1).assign(count=1.5), {}, "1.5 cannot be a count"),
        (composite(1).assign(block=[1] * 13 + [None]), {}, "row 13 .*'block'.* empty"),
        (composite(1), {"block": "day"}, "no column 'day'"),
        (composite(1), {"block": "a"}, "cannot be a factor"),
        (composite(1), {"effect": 0}, "effect must be"),
        (composite(1), {"effect": {"z": 1}}, "no term 'z'"),
        (composite(1), {"power": 0.01}, "above alpha"),
        (composite(1), {"criteria": []}, "at least one"),
    ],
)
def test_refusals_name_their_cause(cube, design, options, message):
    with pytest.raises(dl.DesignError, match=message):
        dl.evaluate_design(cube, design, **options)
