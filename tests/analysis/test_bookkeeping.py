import numpy as np
import pandas as pd
import pytest

import designlab as dl

COMPOSITE = pd.DataFrame(
    {
        "Temp": [160, 180, 160, 180, 170, 170, 160, 180, 170, 170, 170, 170],
        "Time": [25, 25, 35, 35, 30, 30, 30, 30, 25, 35, 30, 30],
        "Yield": [55.5, 59.9, 57.2, 61.8, 59.9, 59.9, 65.1, 68.5, 67.0, 69.2, 68.3, 68.0],
    }
)
STANDARD, ORDER = np.arange(1, 13), [3, 1, 5, 2, 6, 4, 9, 12, 7, 10, 8, 11]
BLOCKS = np.repeat([1, 2], 6)
PATTERNS = ["−−", "+−", "−+", "++", "00", "00", "a0", "A0", "0a", "0A", "00", "00"]
KINDS = [1, 1, 1, 1, 0, 0, -1, -1, -1, -1, 0, 0]
PROGRAMS = {
    "Minitab": {"StdOrder": STANDARD, "RunOrder": ORDER, "PtType": KINDS, "Blocks": BLOCKS},
    "JMP": {"Pattern": PATTERNS, "Block": BLOCKS},
    "Design-Expert": {
        "Std": STANDARD,
        "Block": [f"Block {block}" for block in BLOCKS],
        "Run": ORDER,
        "Space Type": [["Center", "Factorial", "Axial"][kind] for kind in KINDS],
    },
    "Design-Expert, with IDs": {
        "Std": STANDARD,
        "ID": [1, 2, 3, 4, 0, 0, 5, 6, 7, 8, 0, 0],
        "Block": BLOCKS,
        "Run": ORDER,
    },
    "by hand": {"Trial": STANDARD, "Order": ORDER, "Block": BLOCKS},
    "rsm": {"run.order": ORDER, "std.order": STANDARD, "Block": BLOCKS},
    "DoE.base": {
        "name": STANDARD,
        "run.no.in.std.order": STANDARD,
        "run.no": ORDER,
        "run.no.std.rp": STANDARD + 0.1,
        "Blocks": BLOCKS,
    },
    "FrF2": {"Blocks": BLOCKS},
}


def sheet_of(program):
    return pd.DataFrame(PROGRAMS[program]).join(COMPOSITE)


@pytest.mark.parametrize("program", PROGRAMS)
def test_a_named_model_passes_over_the_columns_that_programs_add(program):
    candidates = dl.Candidates.from_table(sheet_of(program), "Yield ~ linear")
    assert list(candidates.types) == ["Temp", "Time"]


@pytest.mark.parametrize(
    "column",
    [
        {"Blocks": [2, 4, 8]},
        {"Pattern": ["dots", "dots", "stripes"]},
        {"run": [1, 1, 2]},
        {"Order": [1, 2, 3]},
    ],
)
def test_a_factor_may_have_the_name_of_such_a_column(column):
    table = pd.DataFrame(column).merge(pd.DataFrame({"x": [0, 1]}), how="cross")
    assert list(dl.Candidates.from_table(table, "linear").types) == [*column, "x"]


def warnings_of(shell, command):
    status, _, warnings = shell._run(command)
    assert status == 0, warnings
    return warnings


@pytest.mark.parametrize("program", PROGRAMS)
def test_the_blocks_of_another_programs_sheet_are_fitted(shell, program):
    sheet_of(program).to_csv("runs.csv", index=False)
    for model in ("'Yield ~ quadratic(Temp, Time)'", "quadratic --response Yield"):
        result = shell.json(f"fit runs.csv --model {model}")
        assert result["noise"] == pytest.approx(0.3176, abs=5e-5)
        assert set(result["set_aside"]) == set(PROGRAMS[program]) - {"Block", "Blocks", "Run"}
    assert warnings_of(shell, "fit runs.csv --model 'Yield ~ linear'") == ""


def test_evaluate_sets_the_results_of_such_a_sheet_aside(shell):
    sheet_of("Minitab").to_csv("runs.csv", index=False)
    result = shell.json("evaluate runs.csv --model linear")
    assert (list(result["types"]), result["designs"][0]["n_blocks"]) == (["Temp", "Time"], 2)
    assert "Yield looks like a result" in warnings_of(shell, "evaluate runs.csv --model linear")
    text = shell.text("evaluate runs.csv --model 'Yield ~ linear'")
    assert "Not factors: StdOrder, RunOrder, PtType." in text
    assert "The blocks are the column 'Blocks'." in text
    assert "best possible on the 9 points of the 3 × 3 grid" in text


def test_whole_plots_are_not_ignored_unremarked():
    sheet = COMPOSITE.assign(**{"Whole Plots": BLOCKS})
    candidates = dl.Candidates.from_table(sheet, "Yield ~ linear")
    assert list(dl.fit_model(candidates, sheet).variance_components) == ["Whole Plots", "residual"]
    with pytest.warns(dl.DesignWarning, match="split plot"):
        dl.fit_model(candidates, sheet, family="gamma-log")
    assert "df" not in dl.fit_model(candidates, sheet, block=None).coefficients
    assert len(dl.fit_model(candidates, sheet, block="Whole Plots").blocks) == 2


@pytest.mark.parametrize(
    "order", ["Temp Time Yield Purity", "Temp Time Purity Yield", "Yield Purity Temp Time"]
)
def test_a_second_response_is_no_factor_unremarked(shell, order):
    purity = np.random.default_rng(0).normal(90, 3, 12).round(1)
    sheet = COMPOSITE.assign(Purity=purity)[order.split()]
    sheet.to_csv("runs.csv", index=False)
    warning = warnings_of(shell, "fit runs.csv --model linear --response Yield")
    assert "Purity looks like a result" in warning
    assert '"linear(Temp, Time)"' in warning
    assert warnings_of(shell, "fit runs.csv --model 'Yield ~ linear(Temp, Time, Purity)'") == ""
    with pytest.warns(dl.DesignWarning, match="Purity looks like a result"):
        dl.fit_model(dl.Candidates.from_table(sheet, "Yield ~ linear"), sheet)
    twice = "fit runs.csv --model Temp --response Yield --response Purity"
    assert list(shell.json(twice)["responses"]) == ["Yield", "Purity"]


def test_many_chosen_levels_pass_for_no_result(shell):
    sheet = pd.DataFrame({"arm": ["A", "B"] * 4, "dose": 2.0 ** np.arange(8), "time": ORDER[:8]})
    sheet.assign(time=np.arange(8)[::-1], response=KINDS[:8]).to_csv("runs.csv", index=False)
    assert warnings_of(shell, "fit runs.csv --model linear") == ""


def test_a_response_among_the_factors_draws_no_warning(shell):
    COMPOSITE.assign(site=["N", "S"] * 6, shift=list("abc") * 4).to_csv("runs.csv", index=False)
    assert warnings_of(shell, "fit runs.csv --model 'Yield ~ linear'") == ""


def test_what_follows_the_response_is_set_aside_if_it_cannot_be_a_factor(shell):
    COMPOSITE.assign(Purity=[None, *range(11)], Note="ok").to_csv("runs.csv", index=False)
    assert shell.json("fit runs.csv --model 'Yield ~ linear'")["set_aside"] == ["Purity", "Note"]


def test_a_measured_covariate_on_a_numbered_sheet_stays_a_factor(shell):
    pd.DataFrame({"run": ORDER}).join(COMPOSITE).to_csv("runs.csv", index=False)
    assert "Yield" in shell.json("evaluate runs.csv --model linear")["types"]
