"""Our own run sheets, after a spreadsheet has saved them."""

import numpy as np
import openpyxl
import pandas as pd
import pytest

import designlab as dl

DOSES = pd.DataFrame({"x": np.linspace(1 / 7, 2 / 3, 6)})


@pytest.mark.parametrize("digits", [17, 15, 9, 6])
@pytest.mark.parametrize("model", ["C(x)", "bs(x, df=4)"])
def test_settings_in_fewer_digits_are_the_same_runs(tmp_path, model, digits):
    DOSES.to_csv(tmp_path / "runs.csv", index=False, float_format=f"%.{digits}g")
    candidates = dl.Candidates.from_table(DOSES, model)
    rows = candidates.transform(dl.read_table(tmp_path / "runs.csv"))
    np.testing.assert_allclose(rows, np.asarray(candidates), atol=1e-5)


def test_a_setting_that_is_truly_outside_the_range_stays_there():
    candidates = dl.Candidates.from_table(DOSES, "0 + x", coding="raw")
    assert candidates.transform({"x": [0.66667123]}).item() == 0.66667123


@pytest.mark.parametrize("extension", ["csv", "xlsx"])
def test_dates_and_durations_serve_as_labels(shell, extension):
    days = pd.to_datetime(["2024-01-05", "2024-01-06"] * 2)
    hours = pd.to_timedelta([1, 1, 30, 30], "h")
    dl.write_table(pd.DataFrame({"day": days, "took": hours}), "table.xlsx")
    command = "solve table.xlsx --model C(day)+C(took) --runs 4"
    shell.json(f"{command} --out runs.{extension}")
    assert shell.json(f"{command} --existing runs.{extension}")["n_existing"] == 4


@pytest.mark.parametrize(
    ("title", "cell", "entry", "cause"),
    [
        ("Sheet", "C2", "=1+2", "never calculated"),
        ("Notes", "C2", "ring back", "'Notes', which would be lost"),
        ("Sheet", "A9", "ring back", "a note, which would be lost"),
        ("Sheet", "B9", "ring back", "a note, which would be lost"),
    ],
)
def test_a_sheet_that_only_looks_blank_is_not_replaced(shell, title, cell, entry, cause):
    command = "solve --factor x=-1,1 --model x --runs 2 --out runs.xlsx"
    shell.text(command)
    book = openpyxl.load_workbook("runs.xlsx")
    book.create_sheet("Notes")
    book[title][cell] = entry
    book.save("runs.xlsx")
    assert cause in shell.refusal(command)
    assert openpyxl.load_workbook("runs.xlsx")[title][cell].value == entry


def test_our_workbook_reads_back_beside_a_table_with_decimal_commas(shell):
    shell.write("table.csv", "x;y;price\n1,5;1,125;1,50\n2,5;2,375;2,25\n3;1,625;1,10\n")
    command = "solve table.csv --decimal , --model x+y --runs 3"
    first = shell.json(f"{command} --out runs.xlsx")
    again = shell.json(f"{command} --existing runs.xlsx")
    assert (again["n_existing"], again["value"]) == (3, pytest.approx(first["value"]))
