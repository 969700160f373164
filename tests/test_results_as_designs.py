"""Every result is a design to every verb, and what the commands do is within Python's reach."""

import json

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from pytest import approx

import designlab as dl
from designlab.cli import main

TABLE = pd.DataFrame({"x": [-2.0, -1, 0.5, 1, 2, 3], "z": [-1.0, -1, 1, -1, 1, 1]})
PEOPLE = dl.Candidates.from_table(TABLE, "x + z", coding="raw")
ROWS, GAPS = np.asarray(PEOPLE), np.array([3, 1, 0.5, 2, 0.2, 1])
# Each result, and its runs per candidate by its own public attributes.
WHOLE = {
    "exact": (lambda: dl.exact_design(PEOPLE, 7, restarts=2), "counts"),
    "exact delta": (lambda: dl.exact_delta_design(PEOPLE, GAPS, 0.3), "counts"),
    "plan": (lambda: dl.bias_plan(PEOPLE, precision=1.0), "counts"),
}
FRACTIONAL = {
    "weights": (lambda: dl.optimal_design(PEOPLE, "A"), "allocation"),
    "delta": (lambda: dl.delta_optimal_design(PEOPLE, GAPS), "allocation"),
    "kappa": (lambda: dl.kappa_star(PEOPLE), "allocation"),
}


@pytest.mark.parametrize("kind", WHOLE | FRACTIONAL)
def test_a_result_stands_for_its_amounts(kind, tmp_path):
    make, attribute = (WHOLE | FRACTIONAL)[kind]
    result, bias = make(), dl.COptimal("z")
    amounts = getattr(result, attribute)
    variance = np.linalg.pinv((ROWS.T * amounts) @ ROWS)[2, 2]
    assert dl.certify(PEOPLE, result, bias).value == approx(variance * amounts.sum())
    assert dl.Precision(PEOPLE, result).variance([0, 0, 1]) == approx(variance)
    assert dl.least_squares(ROWS, counts=result, sums=amounts).variance([0, 0, 1]) == approx(
        variance
    )
    compared = dl.compare_designs(PEOPLE, {"it": result}, bias).evaluations["it"]
    for evaluation in compared, dl.evaluate_design(PEOPLE, result, bias):
        assert evaluation.terms.loc["z", "std_error"] ** 2 == approx(variance)
    assert dl.optimal_design(PEOPLE, initial=result).status == "optimal"
    assert dl.round_up(result).tolist() == np.ceil(amounts).tolist()
    assert dl.apportion(result, 50).tolist() == dl.apportion(amounts, 50).tolist()
    for plot in dl.plots.plot_design, dl.plots.plot_design_space, dl.plots.plot_correlations:
        assert plot(PEOPLE, result, ax=Figure().subplots()).has_data()
    dl.write_report(result, tmp_path / "page.html", candidates=PEOPLE)
    assert "data:image/svg+xml" in (tmp_path / "page.html").read_text("utf-8")


@pytest.mark.parametrize("kind", WHOLE)
def test_whole_runs_can_be_made_fitted_and_added_to(kind):
    result = WHOLE[kind][0]()
    done = np.repeat(ROWS, result.counts, axis=0)
    sheet = dl.run_sheet(result, candidates=PEOPLE, rng=3)
    assert np.bincount(sheet["source_row"] - 1, minlength=6).tolist() == result.counts.tolist()
    assert (sheet["x"].to_numpy() == TABLE["x"].to_numpy()[sheet["source_row"] - 1]).all()
    fit = dl.fit_model(PEOPLE, result, response=done @ [1, 2, 3])
    assert fit.coefficients.loc["z", "estimate"] == approx(3)
    more = dl.exact_design(PEOPLE, 3, existing=result, restarts=2)
    assert more.value == approx(dl.exact_design(PEOPLE, 3, existing=done, restarts=2).value)
    assert dl.run_sheet(more, existing=result)["run"].tolist() == [len(done) + n for n in (1, 2, 3)]
    weights = [
        dl.optimal_design(PEOPLE, constraints=dl.Constraints(n_runs=3, existing=each))
        for each in (result, done)
    ]
    assert weights[0].value == approx(weights[1].value)


@pytest.mark.parametrize("kind", FRACTIONAL)
def test_fractions_of_runs_are_refused_where_runs_must_be_whole(kind):
    result = FRACTIONAL[kind][0]()
    for verb in (
        lambda: dl.run_sheet(result),
        lambda: dl.exact_design(PEOPLE, 3, existing=result),
        lambda: dl.fit_model(PEOPLE, result, response=np.ones(len(result.support))),
    ):
        with pytest.raises(dl.DesignError, match="must be whole runs"):
            verb()


def test_positions_on_other_candidates_are_not_taken_for_the_same_runs():
    design = dl.exact_design(dl.Candidates.from_factors({"x": "0:1:5"}, "quadratic"), 3)
    assert dl.certify(dl.Candidates.from_factors({"x": "0:1:5"}, "x"), design).value == approx(
        (2 / 3) ** 0.5
    )
    with pytest.raises(dl.DesignError, match="other settings"):
        dl.certify(dl.Candidates.from_factors({"x": "0:2:5"}, "quadratic"), design)


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(line):
        assert main([*line.split(), "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    return run


def test_python_makes_pools_and_fits_the_commands_sheets(command):
    grid = dl.Candidates.from_factors({"a": "0:2:3", "b": "u,v"}, "a + b")
    options, rng, sheets = "--factor a=0:2:3 b=u,v --model a+b", np.random.default_rng(0), {}
    for path, existing in ("one.csv", None), ("two.csv", "one.csv"):
        added = f"--existing {existing}" if existing else ""
        command(f"solve {options} --blocks 3,4 --seed 5 --restarts 3 --out {path} {added}")
        done = sheets.get(existing)
        design = dl.exact_design(grid, None, blocks=[3, 4], existing=done, rng=5, restarts=3)
        sheet = dl.run_sheet(design, existing=done, rng=5)
        assert sheet.fillna({"response": 0}).to_dict("list") == dl.read_table(path).fillna(
            0
        ).to_dict("list")
        sheets[path] = sheet.assign(response=rng.normal(size=7))
        dl.write_table(sheets[path], path, overwrite=True)
    pooled = dl.pool_sheets(grid, sheets)
    fit = dl.fit_model(dl.implied_candidates(sheets, "linear"), pooled)
    printed = command("fit one.csv two.csv --model linear")["coefficients"]
    assert fit.coefficients["estimate"].tolist() == approx([row["estimate"] for row in printed])
    rows = np.column_stack([grid.transform(pooled)[:, 1:], pd.get_dummies(pooled["block"])])
    slopes = np.linalg.lstsq(rows, pooled["response"].to_numpy())[0][:2]
    assert (len(fit.blocks), fit.coefficients["estimate"].tolist()[1:]) == (4, approx(slopes))


def test_implied_candidates_cross_levels_but_not_blends():
    runs = pd.DataFrame({"a": [1, 0, 0, 0.5], "b": [0, 1, 0, 0.5], "c": [0, 0, 1, 0]})
    assert len(dl.implied_candidates(runs, "0 + a + b + c")) == 4
    assert len(dl.implied_candidates(runs, "a + c")) == 6


def test_the_plan_reaches_its_precision_and_is_the_commands(command):
    dl.write_table(TABLE.assign(gap=GAPS), "people.csv")
    plan = dl.bias_plan(ROWS, precision=0.5, noise=2.0, confidence=0.9, gaps=GAPS)
    variance = np.linalg.pinv((ROWS.T * plan.counts) @ ROWS)[2, 2]
    assert plan.precision == approx(2 * np.sqrt(2 * variance * np.log(20)))
    assert 0.49 < plan.precision <= 0.5
    options = "--gaps gap --precision 0.5 --noise 2 --confidence 0.9"
    printed = command(f"bias people.csv --group z --model x {options}")["plan"]
    assert (printed["regret"], printed["n_runs"]) == (approx(plan.regret), plan.n_runs)


def test_a_fit_needs_no_guess_for_its_family():
    import statsmodels.api as sm

    sheet = pd.DataFrame({"x": [0, 1, 2, 3, 4, 5.0], "response": [1, 0, 3, 4, 9, 11]})
    fit = dl.fit_model(dl.Candidates.from_table(sheet, "x", coding="raw"), sheet, family="poisson")
    other = sm.GLM(sheet["response"], sm.add_constant(sheet["x"]), sm.families.Poisson()).fit()
    assert fit.coefficients["estimate"].tolist() == approx(other.params.tolist())


def test_a_report_on_any_analysis_keeps_text_as_text(tmp_path):
    grid = dl.Candidates.from_factors({"k": ["<b>", "c"], "x": "0:1:3"}, "linear")
    design = dl.exact_design(grid, 6, restarts=1)
    for result in (
        dl.evaluate_design(grid, design),
        dl.compare_designs(grid, {"one": design, "two": design}),
        dl.runs_needed(grid, sizes=[5], restarts=1),
        dl.fit_model(grid, design, response=np.arange(6.0) ** 2),
    ):
        dl.write_report(result, tmp_path / "page.html")
        page = (tmp_path / "page.html").read_text("utf-8")
        assert ("&lt;b&gt;" in page, "<b>" in page, "<table>" in page) == (True, False, True)
    with pytest.raises(dl.DesignError, match="must end in"):
        dl.write_report(design, tmp_path / "runs.csv")


def test_pooled_blocks_stay_apart_under_the_name_that_gave_them():
    grid = dl.Candidates.from_factors({"x": [-1, 1]}, "linear")
    sheet = pd.DataFrame({"day": [1, 1, 2, 2], "x": [-1, 1, -1, 1], "response": [0, 2, 5, 7.0]})
    sheets = {"May": sheet, "June": sheet.assign(response=sheet["response"] + 20)}
    pooled = dl.pool_sheets(grid, sheets, block="day")
    for fit in dl.fit_model(grid, pooled, block="day"), dl.fit_model(grid, pooled):
        assert (len(fit.blocks), fit.noise) == (4, approx(0, abs=1e-9))


def test_what_cannot_be_estimated_has_no_finite_width_at_any_time():
    widths = dl.Precision([[1, 0]], [100]).anytime_width(np.eye(2), horizon=100)
    assert dl.Precision([[1, 0]], [100]).width([1, 0]) < widths[0] < widths[1] == np.inf
    assert dl.Precision([[1, 0]], [0]).anytime_width([1, 0], horizon=100) == np.inf


def test_a_plan_for_the_worst_case_is_graded_and_keeps_its_settings():
    plan, worst = dl.bias_plan(PEOPLE, precision=0.1, worst_case=True), dl.kappa_star(PEOPLE)
    scale = 2 * np.log(40) / 0.1**2
    assert plan.counts.tolist() == np.ceil(worst.allocation * scale).tolist()
    assert 0.98 < plan.efficiency < 1
    assert (plan.aim, "x" in dl.run_sheet(plan), "x" in worst.to_frame()) == ("worst_case", 1, 1)


def test_a_results_own_frame_counts_its_repeats_as_existing_runs():
    done = dl.exact_design(PEOPLE, 30, restarts=1)
    added = [
        dl.exact_design(PEOPLE, 2, existing=each, restarts=1) for each in (done, done.to_frame())
    ]
    assert added[0].value == approx(added[1].value)


def test_criteria_of_one_name_are_all_compared():
    design, criteria = np.ones(6), [dl.COptimal("x"), dl.COptimal("z")]
    row = dl.compare_designs(PEOPLE, {"it": design}, criteria).to_frame().loc["it"]
    efficiencies = [dl.certify(PEOPLE, design, each).efficiency for each in criteria]
    assert row[["c certified", "c (2) certified"]].tolist() == approx(efficiencies, rel=1e-5)


LINE, REVERSED = (dl.Candidates.from_factors({"x": x}, "quadratic") for x in ([0, 1, 2], [1, 2, 0]))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda e: dl.bias_plan(ROWS.clip(0, 1), precision=0.5), "must be \\+1 or -1"),
        (lambda e: dl.Precision(REVERSED, e), "other settings"),
        (lambda e: dl.Precision(LINE, dl.exact_design(LINE, blocks=[2, 2])), "in blocks"),
        (lambda e: dl.run_sheet(e, existing="first_round.csv"), "existing"),
        (lambda e: dl.run_sheet(e, existing=5), "existing"),
        (lambda e: dl.run_sheet(e, existing=e.relaxation), "must be whole runs"),
        (lambda e: dl.implied_candidates(TABLE, "linear", exclude=["zz"]), "zz"),
        (lambda e: dl.implied_candidates(TABLE, "linear", response="yy"), "yy"),
        (lambda e: dl.implied_candidates({}, "linear"), "no columns"),
        (lambda e: dl.checked_column(TABLE, "x", types="category"), "must map columns"),
        (lambda e: dl.exact_design(LINE, 4, groups=[1, 1, 2]), "label: runs"),
        (lambda e: dl.exact_design(LINE), "give n_runs"),
    ],
)
def test_an_argument_is_never_read_as_something_else(call, message):
    with pytest.raises(dl.DesignError, match=message):
        call(dl.exact_design(LINE, 4, restarts=1))


def test_certify_grades_the_number_of_runs_that_was_meant():
    c, budget = dl.COptimal(ROWS[2]), dl.Constraints(cost=1, budget=100)
    assert dl.certify(ROWS, dl.exact_design(ROWS, 1, c), c, constraints=budget).n_runs == approx(1)
    best = dl.optimal_design(ROWS, constraints=budget)
    assert dl.certify(ROWS, 0.999 * best.weights, constraints=budget).status == "optimal"
    with pytest.raises(dl.InfeasibleError, match="has 6 runs, but n_runs is 3"):
        dl.certify(ROWS, dl.exact_design(ROWS, 6), constraints=dl.Constraints(n_runs=3))
    with pytest.raises(dl.DesignError, match="existing counts runs"):
        dl.certify(ROWS, best.weights, constraints=dl.Constraints(existing=ROWS))


def test_certify_takes_blocks_as_the_search_did_when_a_budget_rules_rows_out():
    rows, limits = [[1, 0], [0, 1], [1, 1]], dl.Constraints(cost=[1, 1, 9], budget=5)
    design = dl.exact_design(rows, blocks=[2, 2], constraints=limits)
    assert dl.certify(rows, design, constraints=limits).value == approx(design.value) == 0.5


def test_a_picture_shows_no_proof_that_was_made_for_other_candidates():
    few, many = (dl.Candidates.from_factors({"x": f"-1:1:{n}"}, "quadratic") for n in (4, 21))
    ax = dl.plots.plot_variance(many, dl.optimal_design(few, "A"), ax=Figure().subplots())
    assert ax.get_title("left").startswith("The variance peaks at")
