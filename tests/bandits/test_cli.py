import json
from importlib import metadata

import openpyxl
import pandas as pd
import pytest

import bandits
from bandits.cli import main
from tests.bandits.studies import ACTIONS, ERRORS, MEANS, scored

INIT = "init s.db actions.csv --group team --model skill --horizon 2e1 --noise 0.3 --seed 7"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    ACTIONS.assign(rating=MEANS + ERRORS[:6] / 10).to_csv("actions.csv", index=False)

    def run(line, refused=False):
        code = main(line.split())
        output = capsys.readouterr()
        assert (code, bool(output.out)) == (refused, not refused), output.err
        return output.err if refused else output.out

    return run


def test_simulate_writes_the_table_and_a_plot(run, tmp_path):
    output = run(
        "simulate toy --gap 0.3 --horizon 1e4 --policy fair naive --replications 3 --seed 5 "
        "--out r.csv --plot r.png"
    )
    expected = bandits.simulate(
        bandits.Instance.toy(0.3), ["fair", "naive"], 10**4, replications=3, rng=5
    )
    pd.testing.assert_frame_equal(pd.read_csv("r.csv"), expected, check_dtype=False)
    assert f"{expected['regret'].iloc[-1]:,.0f}" in output
    assert (tmp_path / "r.png").read_bytes().startswith(b"\x89PNG")


def test_simulate_on_other_instances(run):
    quick = "--horizon 100 --replications 1"
    assert "7 actions, 2 covariates" in run(f"simulate random --actions 7 --covariates 2 {quick}")
    table = "actions.csv --outcome rating --group team --model skill --noise-model residuals"
    assert "share_red" in run(f"simulate {table} {quick}")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("simulate tyo", "give toy, random, or a table"),
        ("simulate toy --separation 0.5", "does not apply"),
        ("simulate toy --plot r.txt", "--plot must end"),
        ("simulate toy --out nowhere/r.csv", "folder that exists"),
        ("simulate actions.csv --out actions.csv", "one of the input files"),
        ("status actions.csv", "not a study"),
    ],
)
def test_refusals(run, line, message):
    assert message in run(line, refused=True)


def test_a_study_from_start_to_end(run, tmp_path):
    assert "6 actions in the groups 'blue', 'red'" in run(f"{INIT} --batch-size 10")
    assert "never overwritten" in run(INIT, refused=True)
    for _ in range(2):
        run("ask s.db --out sheet.csv")
        sheet = scored(pd.read_csv("sheet.csv"))
        sheet[1:].to_csv("sheet.csv", index=False)
        assert "tell it first" in run("ask s.db --out sheet.csv", refused=True)
        assert "9 new scores" in run("tell s.db sheet.csv")
        assert "issued again" in run(f"withdraw s.db {sheet['id'][0]}")
        run("ask s.db --out sheet.csv")
        scored(pd.read_csv("sheet.csv")).to_csv("sheet.csv", index=False)
        assert "0 outstanding" in run("tell s.db sheet.csv")
    assert "complete" in run("ask s.db --out sheet.csv")
    assert "Recommended action: 5" in run("status s.db")
    status = json.loads(run("status s.db --json"))
    assert (status["done"], status["ranking"][0]["name"]) == (True, "Fay")
    assert status["groups"][1]["low"] < -0.5 < status["groups"][1]["high"]
    run("export s.db out")
    assert pd.read_csv(tmp_path / "out" / "evaluations.csv")["score"].count() == 20


@pytest.mark.parametrize("cell", ["abc", "NA", "nan", "inf", "#N/A", "1.2.3"])
def test_a_non_number_is_refused_by_its_line(run, tmp_path, cell):
    run(INIT)
    ids = bandits.Study("s.db").ask()["id"]
    (tmp_path / "t.csv").write_text(f"id,score\n{ids[0]},1.5\n{ids[1]},\n{ids[2]},{cell}\n")
    assert " 4: the score" in run("tell s.db t.csv", refused=True)
    assert bandits.Study("s.db").status().scored == 0


def test_a_sheet_from_a_european_spreadsheet(run, tmp_path):
    run(INIT)
    ids = bandits.Study("s.db").ask()["id"]
    text = f"\ufeffID;Score\r\n{ids[0]};1,5\r\n;\r\n{ids[1]};\r\n"
    (tmp_path / "t.csv").write_bytes(text.encode())
    run("tell s.db t.csv")
    assert bandits.Study("s.db").tell({ids[0]: 1.5}).repeated == 1


def test_ask_overwrites_neither_the_study_nor_other_data(run):
    run(INIT)
    assert "one of the input files" in run("ask s.db --out s.db", refused=True)
    assert "not overwritten" in run("ask s.db --out actions.csv", refused=True)
    bandits.Study("s.db").ask().assign(notes="ring back").to_csv("mine.csv", index=False)
    assert "not overwritten" in run("ask s.db --out mine.csv", refused=True)


def test_a_study_survives_a_typo_a_dropout_and_a_newcomer(run, tmp_path):
    start = "init s.db actions.csv --group team --model skill --horizon 20 --batch-size 10"
    run(f"{start} --policy best --score-range -5:5 --max-repeats 9 --individual-sd 0.1 --seed 1")
    run("ask s.db --out sheet.csv")
    sheet = scored(pd.read_csv("sheet.csv")).round(0)
    sheet.assign(score=44).to_csv("sheet.csv", index=False)
    assert "outside the study's range, -5 to 5" in run("tell s.db sheet.csv", refused=True)
    sheet[1:].to_csv("sheet.csv", index=False)
    run("tell s.db sheet.csv")
    assert "Late evaluations: 1" in run("defer s.db")
    assert "is now -1.5" in run(f"amend s.db {sheet['id'][1]}=-1.5")
    assert "ID=SCORE" in run(f"amend s.db {sheet['id'][1]} 2", refused=True)
    assert "-1.5 is now" in run("amend s.db sheet.csv")
    assert "Ada (action 0), Cy (action 2)" in run("retire s.db Ada 2")
    (tmp_path / "new.csv").write_text("name,skill,team,rating\nGus,6,red,\n")
    assert "Added action 6" in run("add s.db new.csv")
    assert "now 30 evaluations" in run("extend s.db 30")
    assert "10 evaluations written" in run("ask s.db --out sheet.csv")
    status = json.loads(run("status s.db --json --individual-sd 0"))
    assert (status["retired"], status["individual_sd"]) == ([0, 2], 0)
    assert "Gus (action 6)" in status["verdict"]


def test_the_version_is_the_installed_one(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["--version"])
    assert metadata.version("designlab") in capsys.readouterr().out


@pytest.mark.parametrize(("encoding", "flag"), [("cp1252", ""), ("utf-16", "--encoding utf-16")])
def test_ask_replaces_a_told_sheet_in_another_encoding(run, encoding, flag):
    ACTIONS.assign(Größe="très").to_csv("actions.csv", index=False)
    run(f"{INIT} --batch-size 10")
    scored(bandits.Study("s.db").ask()).to_csv("sheet.csv", index=False, encoding=encoding)
    assert "tell it first" in run(f"ask s.db --out sheet.csv {flag}", refused=True)
    run(f"tell s.db sheet.csv --encoding {encoding}")
    run(f"ask s.db --out sheet.csv {flag}")
    assert pd.read_csv("sheet.csv")["score"].isna().all()


def test_a_workbook_keeps_its_formulas_and_notes(run):
    run(INIT)
    run("ask s.db --out sheet.xlsx")
    book = openpyxl.load_workbook("sheet.xlsx")
    book.create_sheet("Notes")["A1"] = "ring back"
    book.save("notes.xlsx")
    assert "'Notes', which would be lost" in run("ask s.db --out notes.xlsx", refused=True)
    book.active.cell(2, book.active.max_column, "=AVERAGE(3,4)")
    book.save("sheet.xlsx")
    for command in "tell s.db sheet.xlsx", "ask s.db --out sheet.xlsx":
        assert "never calculated" in run(command, refused=True)
