"""Slips on the way from a first design to a fit: each gets the right answer or names its cause."""

from pathlib import Path

import numpy as np
import pytest
import statsmodels.api as sm

import designlab as dl

LINE = "--factor x=0:10:3 --model x"
SHEET = "run,x,response\n1,0,1\n2,5,2.5\n3,10,3\n"


@pytest.mark.parametrize(
    "command",
    [
        "fit s.csv ./s.csv --model x",
        "fit s.csv link.csv --model x",
        f"solve {LINE} --runs 2 --existing s.csv --existing s.csv",
        f"evaluate {LINE} --existing s.csv --existing ./s.csv",
        f"evaluate s.csv {LINE} --existing link.csv",
    ],
)
def test_no_sheet_counts_double(shell, command):
    shell.write("s.csv", SHEET)
    Path("link.csv").symlink_to("s.csv")
    assert "count double" in shell.refusal(command)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        *(
            (f"--factor 't={levels}' --model t", "LOW:HIGH:LEVELS")
            for levels in ("150-200", "-1..1", "1 to 5", "150 175 200", "0.5;1.5")
        ),
        *(
            (f"--factor a=0:2:3 b=0,1 --model '{model}'", "write I(a**2)")
            for model in ("a + a*a", "a + a:a", "a*b*A")
        ),
        ("--factor a=0:2:3 --model quadratc", "named models are linear, interactions, quadratic"),
        ("--factor a=0,1 b=0,1 --model a + b", "needs quotes"),
        (f"{LINE} --run 4", "see designlab solve --help"),
        (f"{LINE} --runs 12 --blocks 3", "3x4 for three blocks of four"),
        (f"{LINE} --runs 2 --existing a.csv b.csv", "an --existing of its own"),
        (
            "--factor x=0:9:4 --model 'log(x)' --family logistic --parameters -3,1",
            "log(x) is not finite at x = 0",
        ),
    ],
)
def test_the_message_says_what_to_type(shell, options, cause):
    shell.write("b.csv", "x\n0\n")
    assert cause in shell.refusal(f"solve {options}")


def test_what_only_resembles_a_slip_is_accepted(shell):
    assert shell.json("solve --factor age=18-39,40-64 --model age")["rank"] == 2
    for model in ("a + I(a*a)", "a*b + a:I(b**2)", "(a + b)*(a + b)"):
        assert shell.json(f"solve --factor a=0:2:3 b=0:2:3 --model '{model}'")["rank"] >= 3


@pytest.mark.parametrize("case", [str.lower, str.upper])
def test_one_formula_serves_solve_and_fit(shell, case):
    shell.text("solve --factor x=0:10:3 --model 'yield ~ x' --runs 4 --out s.csv")
    sheet = dl.read_table("s.csv")
    dl.write_table(sheet.assign(response=1 + 2 * sheet["x"]).rename(columns=case), "s.csv")
    fit = shell.json("fit s.csv --model 'yield ~ x' --coding raw")
    assert [term["estimate"] for term in fit["coefficients"]] == pytest.approx([1, 2])
    logged = shell.json("fit s.csv --model 'log(yield) ~ x' --coding raw")
    assert logged["coefficients"][1]["estimate"] == pytest.approx(np.log(21) / 10)
    assert "no column 'yield/x'" in shell.refusal("fit s.csv --model 'yield/x ~ 1'")


def test_a_tables_old_results_do_not_pass_for_the_new_ones(shell):
    shell.write("t.csv", "x,strength\n0,50\n10,20\n")
    shell.text("solve t.csv --model 'strength ~ x' --runs 4 --out s.csv")
    sheet = dl.read_table("s.csv")
    dl.write_table(sheet.assign(response=2 * sheet["x"], purity=3 * sheet["x"]), "s.csv")
    assert "copied from the table" in shell.refusal("fit s.csv --model 'strength ~ x'")
    for model, slope in (("'strength ~ x' --response response", 2), ("'purity ~ x'", 3)):
        fit = shell.json(f"fit s.csv --coding raw --model {model}")
        assert fit["coefficients"][1]["estimate"] == pytest.approx(slope)


def test_a_constant_in_a_contrast_counts(shell):
    shell.write("s.csv", SHEET)
    command = "fit s.csv --model x --contrast x --contrast 'x - 0.5'"
    slope, excess = shell.json(f"{command} --coding raw")["contrasts"]
    assert (slope["estimate"], excess["estimate"]) == pytest.approx((0.2, -0.3))
    assert excess["statistic"] == pytest.approx(-0.3 / slope["std_error"])
    assert "Contrasts are of the coded terms" in shell.text(command)
    assert "not linear" in shell.refusal("fit s.csv --model x --contrast 'Intercept / x'")


def test_the_dose_that_a_design_was_for_can_be_estimated(shell):
    shell.write("s.csv", "dose,n,response\n0,20,0.1\n2,20,0.35\n4,20,0.75\n6,20,0.9\n")
    command = "fit s.csv --model dose --family logistic --variance 1/n --coding raw --contrast"
    (found,) = shell.json(f"{command} '(log(9) - Intercept) / dose'")["contrasts"]
    counts = np.array([[2, 18], [7, 13], [15, 5], [18, 2]])
    reference = sm.GLM(counts, sm.add_constant([0, 2, 4, 6]), sm.families.Binomial()).fit(tol=1e-13)
    intercept, slope = reference.params
    dose = (np.log(9) - intercept) / slope
    gradient = np.array([-1, -dose]) / slope
    error = np.sqrt(gradient @ reference.cov_params() @ gradient)
    assert (found["estimate"], found["std_error"]) == pytest.approx((dose, error))
    assert "finite" in shell.refusal(f"{command} 'log(Intercept)'")


def test_a_bias_plan_leads_to_an_estimate_of_the_bias(shell):
    shell.write("t.csv", "x,school\n2,east\n5,east\n4,west\n9,west\n")
    shell.text("bias t.csv --group school --model x --precision 0.5 --out s.csv")
    sheet = dl.read_table("s.csv")
    ratings = 0.1 * sheet["x"] + np.where(sheet["school"] == "west", 0.4, -0.4)
    dl.write_table(sheet.assign(response=ratings), "s.csv")
    fit = shell.json("fit s.csv --model 'x + school' --contrast '(west - east) / 2'")
    assert fit["contrasts"][0]["estimate"] == pytest.approx(0.4)
