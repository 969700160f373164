import itertools
import os
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import designlab as dl

LINE = "solve --factor x=-1:1:5 --model x"
CURVE = "solve --factor x=-1:1:5 --model quadratic"
TABLE = "id,Flow rate,kind,most\nr1,0,=low,1\nr2,5,=low,9\nr3,10,=low,2\nr4,0,é,2\nr5,10,é,2\n"


def in_runs(result):
    return dict(zip(result["support"], result.get("counts") or result["weights"], strict=True))


@pytest.mark.parametrize(
    ("options", "value"),
    [
        ("", (4 / 27) ** (1 / 3)),
        ("--criterion g", 3),
        ("--criterion A --solver frank-wolfe", 8),
        ("--criterion E", 0.2),
        ("--criterion I --region box", 32 / 15),
        ("--criterion I --region far.csv", 49),
        ("--criterion minimax --targets far.csv", 49),
        ("--criterion minimax --pairwise", 6),
        ("--criterion minimax --contrast x --contrast 'I(x^2)'", 4),
        ("--criterion c --contrast 0,0,-1", 4),
        ("--criterion Ds --contrast x --contrast 'I(x**2)'", (4 / 27) ** (1 / 2)),
        ("--criterion G --variance 4", 3),
        ("--variance 4", (4 / 27) ** (1 / 3) / 4),
    ],
)
def test_textbook_values_for_a_parabola(shell, options, value):
    shell.write("far.csv", "X\n2\n")
    result = shell.json(f"{CURVE} {options}")
    assert (result["value"], result["status"]) == (pytest.approx(value, rel=2e-6), "optimal")


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--max-weight 0.25", {0: 0.25, 1: 0.25, 3: 0.25, 4: 0.25}),
        ("--weights --runs 4 --max-repeats 1", {0: 0.25, 1: 0.25, 3: 0.25, 4: 0.25}),
        ("--min-weight '0.2*(x == 0)'", {0: 0.4, 2: 0.2, 4: 0.4}),
        ("--mean 'x >= 0.5' --mean 'x^2 == 1'", {0: 0.25, 4: 0.75}),
        ("--group x --quota=-1=:10%", None),
        ("--weights --runs 4 --prior prior.csv", {0: 0.75, 4: 0.25}),
        ("--weights --runs 4 --existing one.csv --existing two.csv", {0: 0.75, 4: 0.25}),
        ("--runs 4 --existing one.csv --existing two.csv", {0: 3, 4: 1}),
        ("--runs 10 --group x --quota 0=20%", {0: 4, 2: 2, 4: 4}),
        ("--runs 10 --group x --quota 0=15%: --quota 1=3:4", {0: 4, 2: 2, 4: 4}),
    ],
)
def test_restrictions_on_a_line(shell, options, expected):
    shell.write("one.csv", "x\n1\n")
    shell.write("two.csv", "x\n1\n")
    shell.write("prior.csv", "x,Intercept\n2,2\n2,2\n")
    found = in_runs(shell.json(f"{LINE} {options}"))
    if expected is None:
        assert found[0] == pytest.approx(0.1, abs=1e-4)
    else:
        assert found == pytest.approx(expected, abs=2e-3)


def test_a_prior_is_read_by_its_header(shell):
    shell.write("prior.csv", "x,Intercept\n9,0\n0,1\n")
    assert shell.json(f"{LINE} --prior prior.csv --criterion c --contrast x")[
        "value"
    ] == pytest.approx(1 / 10)


def test_a_logistic_model_with_a_negative_guess(shell):
    command = "solve --factor x=-5:5:1001 --model x --family logistic --parameters"
    for guess in ("-0.9,0.8", "x=0.8,Intercept=-0.9"):
        shell.text(f"{command} {guess} --runs 2 --out s.csv")
        assert sorted(dl.read_table("s.csv")["x"]) == pytest.approx([-0.80426, 3.05426], abs=0.01)


def test_g_shows_the_relaxation_and_the_whole_runs(shell):
    text = shell.text(f"{CURVE} --criterion G --runs 4")
    assert "if runs could be split, G = 3 per run" in text
    assert "also D-optimal: D = 0.5291337" in text
    rows = np.vander(np.linspace(-1, 1, 5), 3)
    designs = (rows[list(runs)] for runs in itertools.combinations_with_replacement(range(5), 4))
    best = min(
        np.diag(rows @ np.linalg.inv(x.T @ x / 4) @ rows.T).max()
        for x in designs
        if np.linalg.matrix_rank(x) == 3
    )
    assert f"4 runs: G = {best:.7g} per run" in text


@pytest.mark.parametrize("extension", ["csv", "xlsx"])
def test_the_run_sheet_keeps_the_users_labels(shell, extension):
    shell.write("t.csv", "Trial 4\n\n" + TABLE)
    command = "solve t.csv --model 'flow rate + kind' --where \"id != 'r2'\" --max-repeats most"
    result = shell.json(f"{command} --runs 7 --out s.{extension}")
    sheet = dl.read_table(f"s.{extension}")
    assert list(sheet) == ["run", "source_row", "id", "Flow rate", "kind", "most", "response"]
    assert sheet["run"].tolist() == list(range(1, 8))
    assert sheet["response"].isna().all()
    assert in_runs(result) == {0: 1, 1: 2, 2: 2, 3: 2}
    assert sheet.groupby(["source_row", "id", "Flow rate", "kind"]).size().to_dict() == {
        (1, "r1", 0, "=low"): 1,
        (3, "r3", 10, "=low"): 2,
        (4, "r4", 0, "é"): 2,
        (5, "r5", 10, "é"): 2,
    }
    again = shell.json(f"solve t.csv --model kind --existing s.{extension} --runs 1")
    assert again["n_existing"] == 7
    assert again["value"] == pytest.approx(0.5)


def test_the_seed_fixes_a_random_order(shell):
    def order(seed):
        shell.text(f"{LINE} --runs 40 --seed {seed} --out s.csv")
        return dl.read_table("s.csv")["x"].tolist()

    assert order(1) == order(1) != order(2)
    assert order(1) not in ([-1] * 20 + [1] * 20, [1] * 20 + [-1] * 20)


def test_the_users_column_names_do_not_clash_with_the_sheets(shell):
    shell.write("t.csv", "weight,Response,run\n1,5.5,1\n2,6.5,2\n")
    shell.text("solve t.csv --model weight --runs 2 --out s.csv")
    names = ["run", "source_row", "weight", "Response (source)", "run (source)", "response"]
    assert list(dl.read_table("s.csv")) == names
    shell.text("solve t.csv --model weight --out w.csv")
    assert dl.read_table("w.csv")["weight_"].tolist() == pytest.approx([0.5, 0.5])


def test_inputs_and_results_are_never_replaced(shell):
    shell.write("t.csv", TABLE)
    os.symlink("t.csv", "link.csv")
    command = "solve t.csv --model kind"
    assert "input" in shell.refusal(f"{command} --out link.csv")
    for options in ("", "--blocks 2,2", "--runs 4", ""):
        shell.text(f"{command} {options} --out s.csv")
    shell.text(f"{command} --runs 4 --out s.csv")
    assert "input" in shell.refusal(f"{command} --runs 2 --existing s.csv --out ./s.csv")
    filled = Path("s.csv").read_text(encoding="utf-8").rstrip() + "3.5\n"
    shell.write("s.csv", filled)
    for options in ("", "--runs 4"):
        assert "response" in shell.refusal(f"{command} {options} --out s.csv")
    assert Path("s.csv").read_text(encoding="utf-8") == filled
    assert Path("t.csv").read_text(encoding="utf-8") == TABLE


@pytest.mark.parametrize("old", ["x,weight\n1,70.5\n", "x\n1\n", "run,x,yield,response\n1,1,8,\n"])
def test_only_a_blank_sheet_or_weights_are_replaced(shell, old):
    shell.write("old.csv", old)
    for options in ("", "--runs 2"):
        assert "choose another name" in shell.refusal(f"{LINE} {options} --out old.csv")
    assert Path("old.csv").read_text() == old


def test_feature_rows_from_a_npy_file(shell):
    rows = np.random.default_rng(0).standard_normal((200, 3)).astype(np.float32)
    np.save("rows.npy", rows)
    result = shell.json("solve rows.npy --out w.csv")
    assert result["value"] == pytest.approx(dl.optimal_design(rows).value)
    assert (dl.read_table("w.csv")["source_row"] - 1).tolist() == result["support"]
    assert "leave out --model" in shell.refusal("solve rows.npy --model linear")
    np.save("objects.npy", np.array([[{}]]))
    assert "not a .npy file of numbers" in shell.refusal("solve objects.npy")
    np.save("wide.npy", np.zeros((2, 100_000), np.int8))
    assert "limit of 1,000" in shell.refusal("solve wide.npy")


def test_a_grid_that_is_never_stored(shell):
    result = shell.json("solve --factor a=0:1:81 b=0:1:81 c=0:1:81 --model quadratic")
    assert (result["n_candidates"], result["value"]) == (81**3, pytest.approx(0.4744782))


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("solve --model x", "either as a TABLE"),
        ("solve t.csv --mixture a,b --model a", "either as a TABLE"),
        ("solve absent.csv --model x", "cannot read absent.csv"),
        ("solve t.csv", "--model is needed"),
        ("solve bad.csv --model x", "bad.csv: row 3 of the file, column 'x': '2o'"),
        ("solve --factor x --model x", "NAME=VALUE"),
        ("solve --factor x=1,2 x=3,4 --model x", "same name"),
        ("solve --factor x=0:1:1e15 --model x", "limit is 10,000,000"),
        (f"{LINE} --runs 0", "not above 0"),
        (f"{LINE} --runs 2.5", "whole number"),
        (f"{LINE} --runs 2000000 --out s.csv", "limited to 1,048,575"),
        (f"{LINE} --out absent/s.csv", "folder that exists"),
        (f"{LINE} --contrast x", "goes with --criterion c"),
        (f"{LINE} --criterion c", "needs --contrast"),
        (f"{LINE} --criterion c --contrast 1,2,3", "2 entries"),
        (f"{LINE} --criterion I --region t.csv", "t.csv: there is no column 'x'"),
        (f"{LINE} --max-repeats 1", "needs --runs"),
        (f"{LINE} --runs 6 --max-repeats 1", "--max-repeats"),
        (f"{LINE} --runs 4 --max-weight 0.5", "add --weights"),
        (f"{LINE} --restarts 5", "give --runs"),
        (f"{LINE} --budget 5", "go together"),
        (f"{LINE} --budget 5 --cost 1/x", "--cost: '1/x' is not finite"),
        (f"{LINE} --quota a=1", "go together"),
        (f"{LINE} --group x --quota 7=0.5", "no group '7'"),
        (f"{LINE} --group x --quota 0=3", "runs need --runs"),
        (f"{LINE} --group x --quota 0=25% --runs 10", "the range 2:3"),
        (f"{LINE} --mean x", "then a number"),
        (f"{LINE} --mean 'x >= 2'", "cannot"),
    ],
)
def test_refusals_name_the_cause(shell, command, cause):
    shell.write("t.csv", TABLE)
    shell.write("bad.csv", "x\n1\n2o\n3\n")
    assert cause in shell.refusal(command)
    assert sorted(os.listdir()) == ["bad.csv", "t.csv"]


def test_control_characters_do_not_reach_the_terminal(shell):
    shell.write("t.csv", "k\n\x1b[2Ja\nb\n")
    assert "\x1b" not in shell.text("solve t.csv --model k")


def test_as_a_module_under_an_ascii_locale(shell):
    shell.write("t.csv", TABLE)
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    command = [sys.executable, *shlex.split("-m designlab solve t.csv --model kind")]
    done = subprocess.run(command, env=ascii_only, capture_output=True, text=True, check=True)
    assert ("D = 0.5 per run" in done.stdout, done.stderr) == (True, "")
