"""Several guesses, rival models and several responses, from the command."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import designlab as dl

DOSES = "--factor dose=0,2,5,10,25,50,150 --model emax"
PAIR = "--model \"{'A': exp(-k*t), 'B': c*(1 - exp(-k*t))}\" --parameters k=0.5,c=2"


def test_a_file_of_guesses_gives_the_design_of_python(shell):
    shell.write("guesses.csv", "ED50,emax,e0,probability\n3,1,0,1\n60,1,0,3\n")
    data = shell.json(f"solve {DOSES} --parameters guesses.csv")
    guesses = dl.Guesses({"e0": 0, "emax": 1, "ed50": [3, 60]}, [1, 3])
    design = dl.optimal_design(
        dl.Candidates.from_factors({"dose": "0,2,5,10,25,50,150"}, "emax", parameters=guesses)
    )
    assert (data["value"], data["by_guess"]) == (design.value, design.by_guess.to_dict("records"))
    assert "input" in shell.refusal(f"solve {DOSES} --parameters guesses.csv --out guesses.csv")


def test_evaluate_repeats_what_solve_says_and_both_draw_it(shell):
    question = f"{DOSES} --parameters e0=0,emax=1,ed50=3:100 --nodes 5 --rival dose --maximin"
    solved = shell.json(f"solve {question} --runs 6 --restarts 1 --out runs.csv --report a.html")
    (graded,) = shell.json(f"evaluate runs.csv {question} --report b.html")["designs"]
    assert graded["value"] == pytest.approx(solved["value"], rel=1e-6)
    assert [each["model"] for each in solved["by_guess"]] == [1] * 5 + [2]
    assert all("for each guess" in Path(name).read_text("utf-8") for name in ("a.html", "b.html"))


def test_several_responses_from_the_sheet_to_the_fit(shell):
    solve = f"solve --factor t=1:8:8 {PAIR} --runs 3 --restarts 1 --spacing t=2 --out runs.csv"
    shell.text(solve)
    shell.text(solve)
    sheet = pd.read_csv("runs.csv")
    assert np.diff(np.sort(sheet["t"])).min() >= 2
    sheet.eval("A = exp(-0.4*t)").to_csv("runs.csv", index=False)
    assert "already holds responses" in shell.refusal(solve)
    sheet.eval("B = 3*(1 - exp(-0.4*t))").to_csv("more.csv", index=False)
    fitted = shell.json(f"fit runs.csv more.csv {PAIR}")["coefficients"]
    assert [each["estimate"] for each in fitted] == pytest.approx([0.4, 3])


def test_existing_runs_with_empty_cells(shell):
    shell.write("done.csv", "t,A,B\n1,0.6,\n4,,1.7\n2,,\n")
    data = shell.json(
        f"solve --factor t=1:8:8 {PAIR} --runs 1 --restarts 1 --existing done.csv --drop-blank"
    )
    pair = dl.Candidates.from_factors(
        {"t": "1:8:8"}, "{'A': exp(-k*t), 'B': c*(1 - exp(-k*t))}", parameters={"k": 0.5, "c": 2}
    )
    assert (
        data["value"]
        == dl.exact_design(pair, 1, existing=pd.read_csv("done.csv")[:2], restarts=1).value
    )


def test_a_rivals_guess_may_be_negative(shell):
    text = shell.text(
        "solve --factor x=0:9:4 --model x --family logistic --parameters -3,1 --rival log(x+1) -2,1"
    )
    assert "Intercept = -2, log(x + 1) = 1" in text


def test_an_array_of_several_rows(shell):
    np.save("blocks.npy", blocks := np.random.default_rng(0).standard_normal((9, 2, 3)))
    assert (
        shell.json("solve blocks.npy --report a.html")["value"] == dl.optimal_design(blocks).value
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--parameters 0,1,25 --maximin", "needs several guesses"),
        ("--parameters 0,1,3:100", "name every parameter"),
        ("--parameters e0=0,emax=1,ed50=9:3", "must run upwards"),
        ("--parameters e0=0,emax=1,ed50=5,25", "one value for each"),
        ("--parameters e0=0,emax=1,5,ed50=25", "one value for each"),
        ("--parameters e0=0,emax=1,ed50=5,ed50=25", "given twice"),
        ("--parameters 0,1,25 --nodes 3", "goes with ranges"),
        ("--parameters 0,1,25 --rival dose --chances 1", "one for each --rival"),
        ("--parameters 0,1,25 --rival decay", "model 2: decay is"),
        ("--parameters 0,1,25 --spacing dose=1", "is for whole runs"),
    ],
)
def test_refusals(shell, options, message):
    assert message in shell.refusal(f"solve {DOSES} {options}")


@pytest.mark.parametrize(("header", "cell"), [(",B", ",NA"), (",B", ",failed"), ("", "")])
def test_a_response_that_was_never_measured_brings_nothing(shell, header, cell):
    solve = f"solve --factor t=1:8:8 {PAIR} --runs 2 --restarts 1 --existing done.csv"
    shell.write("done.csv", "t,A,B\n1,0.6,\n5,0.1,\n")
    blank = shell.json(solve)["value"]
    shell.write("done.csv", f"t,A{header}\n1,0.6{cell}\n5,0.1{cell}\n")
    assert shell.json(solve)["value"] == pytest.approx(blank)


def test_a_rival_may_begin_with_a_minus(shell):
    solve = "solve --factor x=0:1:5 --family logistic --model x --parameters 'Intercept=-1, x=2, '"
    minus, zero = (shell.json(f"{solve} --rival {each}") for each in ("-1+x -2e-1", "0+x -0.2"))
    assert minus["value"] == zero["value"]
