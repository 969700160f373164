"""Ranges, bounded mixtures, units and screening, as the command takes them."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

SQUARE = "--factor t=150:200 p=1:5 --model quadratic"
QUICK = "--restarts 4"


def runs_of(answer):
    frame = pd.DataFrame(answer["settings"])
    return frame.loc[frame.index.repeat(answer["counts"])]


def test_the_sheet_and_the_json_hold_the_design_that_was_graded(shell):
    answer = shell.json(f"solve {SQUARE} --runs 7 {QUICK} --out runs.csv")
    sheet = pd.read_csv("runs.csv")[["t", "p"]]
    assert sorted(sheet.to_numpy().tolist()) == sorted(runs_of(answer).to_numpy().tolist())
    a, b = (sheet.t - 175) / 25, (sheet.p - 3) / 2
    rows = np.column_stack([a**0, a, b, a * b, a * a, b * b])
    assert np.linalg.det(rows.T @ rows / 7) ** (1 / 6) == pytest.approx(answer["value"], rel=1e-12)
    assert (answer["value"], answer["proof_covers"]) == (
        pytest.approx(0.450294, abs=1e-6),
        "region",
    )


def test_steps_quotas_and_a_budget_are_kept(shell):
    answer = shell.json(
        "solve --factor x=0:1 k=A,B --step x=0.3 --model quadratic --runs 10 --group k "
        f"--quota A=3 --cost 1+x --budget 13.5 {QUICK}"
    )
    runs = runs_of(answer)
    assert set(runs.x) <= {0, 0.3, 0.6, 0.9}
    assert ((runs.k == "A").sum(), len(runs)) == (3, 10)
    assert (1 + runs.x).sum() == pytest.approx(answer["cost"])
    assert answer["cost"] <= 13.5 + 1e-9


def test_a_narrow_component_reaches_both_its_bounds(shell):
    answer = shell.json("solve --mixture a,b,c=0.005:0.02 --model linear")
    blends = pd.DataFrame(answer["settings"])
    assert set(blends.c) == {0.005, 0.02}
    assert blends.sum(axis=1).tolist() == pytest.approx([1] * 4, abs=1e-14)


def test_units_keep_their_columns_and_are_used_once(shell):
    shell.write("units.csv", "id,age\n007,30\n008,30\n009,60\n010,60\n")
    shell.text(f"solve units.csv --factor arm=A,B --model age+arm --runs 4 {QUICK} --out runs.csv")
    sheet = pd.read_csv("runs.csv", dtype=str)
    assert sorted(sheet.id) == ["007", "008", "009", "010"]
    assert len(sheet.drop_duplicates(["age", "arm"])) == 4


def test_aliasing_is_reported(shell):
    command = "solve --factor a=0,1 b=0,1 c=0,1 --model linear --runs"
    assert shell.json(f"{command} 4")["aliasing"]["sum_of_squares"] == pytest.approx(3)
    assert "clear of two-factor interactions" in shell.text(f"{command} 8")


def test_centre_points_are_in_the_random_order(shell):
    options = "--factor t=150:200 p=1:5 --model linear --runs 12 --center-points 4"
    shell.text(f"solve {options} {QUICK} --out runs.csv")
    places = pd.read_csv("runs.csv").query("t == 175 and p == 3").index
    assert len(places) == 4
    assert np.ptp(places) > 3


def test_fit_and_evaluate_range_over_the_region(shell):
    sheet = pd.DataFrame({"t": np.repeat([150, 175, 200], 3), "p": [1, 3, 5] * 3})
    sheet.eval("response = 9 - (t - 181)**2 / 100 - (p - 2.2)**2 + 0.01 * (t * p % 7)").to_csv(
        "runs.csv", index=False
    )
    best = shell.json(f"fit runs.csv {SQUARE} --report fit.html")["best"][0]
    assert (best["t"], best["p"]) == pytest.approx((181, 2.2), abs=0.1)
    assert "97.39%" in shell.text(f"evaluate runs.csv {SQUARE} --criterion D")
    assert "whole region" in Path("fit.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--factor x=0:1:3 --step x=0.1", "--factor x=LOW:HIGH"),
        ("--factor x=0:1 --step y=0.1", "'y'"),
        ("--factor x=0:1 --step x=2", "must lie between"),
        ("--mixture x,y=0:0.5 --step x=0.1", "--steps N"),
        ("--factor x=150:200:0.5", "--step"),
        ("--factor x=1:0", "upwards"),
        ("--mixture x,y=0.5:2", "2% is 0.02"),
        ("--mixture x=0.6:1,y=0.5:1", "add up to 1.1"),
        ("--factor x=0:1 --center-points 1", "is for whole runs"),
        ("--factor x=0:1 --runs 4 --sacrifice 0.1", "goes with --omitted"),
        ("--factor x=0:1 --mean x==0.2", "needs a list of runs"),
    ],
)
def test_refusals(shell, options, cause):
    assert cause in shell.refusal(f"solve {options} --model x")


def test_units_on_an_earlier_sheet_are_not_used_again(shell):
    shell.write("units.csv", "id,age\n007,30\n008,35\n009,55\n010,60\n")
    command = f"solve units.csv --factor dose=0:10 --model age+dose {QUICK}"
    shell.text(f"{command} --runs 3 --out first.csv")
    shell.text(f"{command} --runs 1 --existing first.csv --out second.csv")
    both = pd.concat([pd.read_csv(name) for name in ("first.csv", "second.csv")])
    assert sorted(both.source_row) == [1, 2, 3, 4]


def test_a_bad_cell_among_units_is_placed_in_the_file(shell):
    shell.write("units.csv", "id,age\nA,30\nB,\nC,50\n")
    assert "row 3 of the file" in shell.refusal("solve units.csv --factor x=0:1 --model age+x")
