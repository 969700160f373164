import datetime as dt
import re
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest

import designlab as dl

ROWS = [["x", "y"], [1, 2.5], [2, 4]]
TABLE = {"x": [1, 2], "y": [2.5, 4]}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "book.xlsx"


def save(path, rows, *edits, change=lambda book: None):
    """Each edit is a pattern and its replacement, made in every part of the saved file."""
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    change(book)
    book.save(path)
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name).decode() for name in archive.namelist()}
    for pattern, new in edits:
        assert any(re.search(pattern, part) for part in parts.values()), pattern
        parts = {name: re.sub(pattern, new, part) for name, part in parts.items()}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, part in parts.items():
            archive.writestr(name, part)
    return path


def saved_value(text):
    return r"<v ?/>|<v></v>", f"<v>{text}</v>"


CALCULATED = (' fullCalcOnLoad="1"', "")
MANUAL = ('fullCalcOnLoad="1"', 'calcMode="manual" calcOnSave="0"')
FORMULAS = [["x", "y"], [1, 2.5], [2, "=A3*2"]]


@pytest.mark.parametrize("edits", [[], [CALCULATED], [saved_value(0)], [saved_value(0), MANUAL]])
def test_a_formula_without_its_value_is_neither_read_nor_replaced(path, edits):
    before = save(path, FORMULAS, *edits).read_bytes()
    with pytest.raises(dl.DesignError, match=r"row 3, column 'y'.*=A3\*2 was never calculated"):
        dl.read_table(path)
    with pytest.raises(dl.DesignError, match="never calculated"):
        dl.write_table(pd.DataFrame(TABLE), path)
    assert path.read_bytes() == before


def test_a_calculated_formula_gives_its_value(path):
    assert dl.read_table(save(path, FORMULAS, saved_value(4)))["y"][3] == 4
    assert dl.read_table(save(path, FORMULAS, saved_value(0), CALCULATED))["y"][3] == 0
    empty_text = ('r="B3"', 'r="B3" t="str"')
    assert np.isnan(dl.read_table(save(path, FORMULAS, empty_text, CALCULATED))["y"][3])
    assert dl.read_table(save(path, [["=TODAY()"], [], *ROWS])).to_dict("list") == TABLE


def test_an_error_is_not_an_empty_cell(path):
    assert dl.read_table(save(path, [*ROWS, [3, "#DIV/0!"]]))["y"][4] == "#DIV/0!"


def test_a_long_id_in_a_numeric_cell_keeps_its_digits(path):
    long = str(10**17 + 1)
    assert dl.read_table(save(path, ROWS, ("<v>2</v>", f"<v>{long}</v>")))["x"][3] == long


SAVED_FORMS = {
    "strict": [
        (
            r"schemas.openxmlformats.org/(spreadsheetml|officeDocument)/2006/",
            r"purl.oclc.org/ooxml/\1/",
        )
    ],
    "empty fill": [("<fills count=.*</fills>", "<fills><fill/></fills>")],
    "odd font and colour": [('family val="2"', 'family val="34"'), ('theme="1"', 'rgb="red"')],
    "unknown attribute": [("<cellStyle ", '<cellStyle xxid="3" ')],
    "no default style": [("<cellStyles.*</cellStyles>", "")],
    "wrong size": [('ref="A1:B3"', 'ref="A1"')],
    "a gap before a row without a number": [('<row r="3"', "<row"), (r'(r="[AB])3', r"\g<1>7")],
    "no addresses": [(r' r="[A-Z]*\d"', "")],
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("form", SAVED_FORMS)
def test_each_saved_form_gives_the_clean_table(path, form):
    assert dl.read_table(save(path, ROWS, *SAVED_FORMS[form])).to_dict("list") == TABLE


def test_a_workbook_under_another_name(path):
    assert dl.read_table(save(path.with_suffix(".csv"), ROWS)).to_dict("list") == TABLE


def test_damage_is_refused_or_harmless(path):
    whole = save(path, ROWS).read_bytes()
    refused = 0
    for at in range(0, len(whole), 37):
        for content in whole[:at], whole[:at] + bytes([whole[at] ^ 0x55]) + whole[at + 1 :]:
            path.write_bytes(content)
            try:
                assert dl.read_table(path).to_dict("list") == TABLE
            except dl.DesignError as error:
                refused += "not a readable xlsx" in str(error)
    assert refused > len(whole) / 37


def test_a_stray_cell_far_away_is_named(path):
    save(path, ROWS, change=lambda book: book.active.cell(10**6, 16_000, "x"))
    with pytest.raises(dl.DesignError, match="row 1,000,000 and column 16,000"):
        dl.read_table(path)


def test_booleans_dates_and_durations_keep_their_types(path):
    frame = pd.DataFrame(
        {
            "x": [1, 2, 3],
            "ok": [True, False, True],
            "day": [dt.datetime(2024, 1, 5), dt.datetime(2024, 1, 6, 9, 30), None],
            "took": [dt.timedelta(minutes=90), dt.timedelta(hours=30), None],
            "at": [dt.time(9), dt.time(17, 30), dt.time(0, 1)],
        }
    )
    dl.write_table(frame, path)
    assert [cell.data_type for cell in openpyxl.load_workbook(path).active[2]] == list("nbddd")
    table = dl.read_table(path)
    pd.testing.assert_frame_equal(table.reset_index(drop=True), frame)
    assert len(dl.Candidates.from_table(table, "x", where="ok != False")) == 2
    for late in "day > '2024-01-06'", "took > '2h'":
        assert dl.Candidates.from_table(table[:2], "1", where=late).settings()["x"].tolist() == [2]
    assert dl.read_table(path, text=["ok"])["ok"].tolist() == ["True", "False", "True"]


def test_numbers_and_text_read_back_exactly(path):
    numbers = np.random.default_rng(0).normal(size=50) * 10.0 ** np.arange(-25, 25)
    frame = pd.DataFrame({"x": numbers, "id": 10**17 + np.arange(50), "label": "a_x0041_"})
    dl.write_table(frame, path)
    table = dl.read_table(path)
    assert table.to_dict("list") == frame.astype({"id": str}).to_dict("list")


def add_notes(book, state="visible"):
    notes = book.create_sheet("Notes")
    notes["A1"], notes.sheet_state = "ring the supplier", state


ADDITIONS = {
    "the sheet 'Notes'": add_notes,
    "'Notes'": lambda book: add_notes(book, "hidden"),
    "comments": lambda book: setattr(
        book.active["A2"], "comment", openpyxl.comments.Comment("too hot", "me")
    ),
    "charts": lambda book: book.active.add_chart(openpyxl.chart.BarChart()),
    "text above the table": lambda book: (book.active.insert_rows(1), book.active.cell(1, 1, "T")),
}


@pytest.mark.parametrize("addition", ADDITIONS)
def test_a_workbook_that_holds_more_than_the_table_is_not_replaced(path, addition):
    before = save(path, ROWS, change=ADDITIONS[addition]).read_bytes()
    with pytest.raises(dl.DesignError, match=f"{addition}, which would be lost"):
        dl.write_table(pd.DataFrame(TABLE), path)
    assert path.read_bytes() == before
    save(path, ROWS, change=lambda book: book.create_sheet("Empty"))
    dl.write_table(pd.DataFrame(TABLE)[:1], path)
    assert len(dl.read_table(path)) == 1


def test_dates_serve_as_labels_and_in_conditions(tmp_path):
    days = [dt.datetime(2024, 1, day) for day in (2, 3, 4) for _ in range(2)]
    dl.write_table(pd.DataFrame({"day": days, "x": [0, 1] * 3}), tmp_path / "days.xlsx")
    table = dl.read_table(tmp_path / "days.xlsx")
    assert dl.Candidates.from_table(table, "day + x").types["day"] == "category"
    for where, count in {"day != '2024-01-03'": 4, "day in ['2024-01-03']": 2}.items():
        assert len(dl.Candidates.from_table(table, "x", where=where)) == count
