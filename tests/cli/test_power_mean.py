import pytest

import designlab as dl

GRID = "--factor a=0:4:5 b=1:3:5 --model quadratic"


def test_the_commands_reach_phi(shell):
    grid = dl.Candidates.from_factors({"a": "0:4:5", "b": "1:3:5"}, "quadratic")
    options = f"{GRID} --criterion phi --power-mean 20"
    weights = shell.json(f"solve {options}")
    assert weights["value"] == pytest.approx(dl.optimal_design(grid, dl.PhiOptimal(20)).value)
    runs = shell.json(f"solve {options} --runs 8 --restarts 2 --out runs.csv --report page.html")
    (grade,) = shell.json(f"evaluate runs.csv {options}")["designs"][0]["criteria"]
    assert (weights["status"], grade["value"]) == ("optimal", pytest.approx(runs["value"]))


def test_phi_and_its_power_go_together(shell):
    assert "needs --power-mean" in shell.refusal(f"solve {GRID} --criterion phi")
    assert "goes with --criterion phi" in shell.refusal(f"solve {GRID} --power-mean 2")
