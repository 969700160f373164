import numpy as np
import pandas as pd
import pytest

FACTORS = "--factor a=-1,1 b=-1,1 c=-1,1 --model interactions"


def test_from_the_plan_to_the_fit(shell):
    plots = "--hard a --whole-plots 4x4 --subplots 8x2 --semi-hard b --variance-ratio 2,0.5"
    made = shell.json(f"solve {FACTORS} {plots} --out runs.csv")
    assert [len(stratum["plots"]) for stratum in made["strata"]] == [4, 8]
    graded = shell.json("evaluate runs.csv --model interactions --variance-ratio 2,0.5")["designs"][
        0
    ]
    assert graded["criteria"][0]["value"] == pytest.approx(made["value"])
    assert [round(term["df"], 6) for term in graded["estimates"]] == [2, 2, 2, 5, 2, 5, 5]

    more = shell.json(f"solve {FACTORS} {plots} --existing runs.csv --out more.csv")
    assert more["value"] == pytest.approx(made["value"])
    for name in ("runs.csv", "more.csv"):
        sheet, rng = pd.read_csv(name), np.random.default_rng(0)
        effects = (
            9 * rng.normal(size=9)[sheet["whole_plot"]] + 3 * rng.normal(size=17)[sheet["subplot"]]
        )
        sheet.assign(response=effects + rng.normal(size=16)).to_csv(name, index=False)
    assert sheet["whole_plot"].min() == 5
    fit = shell.json("fit runs.csv more.csv --model interactions")
    assert list(fit["variance_components"]) == ["whole_plot", "subplot", "residual"]
    assert fit["coefficients"][1]["df"] == pytest.approx(6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--hard a --runs 8", "--hard goes with --whole-plots"),
        ("--whole-plots 4x4 --variance-ratio 1,2", "one per stratum"),
        ("--whole-plots 4x4 --weights", "--whole-plots is for whole runs"),
    ],
)
def test_slips(shell, options, message):
    assert message in shell.refusal(f"solve {FACTORS} {options}")
