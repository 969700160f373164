import os

import pandas as pd
import pytest

import designlab as dl

GRID = "--factor x=-1:1:3 --model quadratic"
FAILED = "run,block,x,response\n1,1,-1,4.2\n2,1,1,\n5,2,0,5.1\n9,2,1,\n"
CANDIDATES = dl.Candidates.from_factors({"x": [-1, 0, 1]}, "quadratic")


@pytest.mark.parametrize("command", ["solve --runs 1", "evaluate new.csv", "evaluate --effect 9"])
def test_blank_responses_beside_filled_ones_warn_once(shell, command):
    shell.write("old.csv", FAILED)
    shell.write("kept.csv", "x\n-1\n0\n")
    shell.write("new.csv", "x\n1\n1\n")
    status, _, err = shell._run(f"{command} {GRID} --existing old.csv")
    assert (status, err.count("warning")) == (0, 1)
    assert "old.csv: 2 of 4 runs have no response (rows 3, 5)" in err
    dropped = shell._run(f"{command} {GRID} --existing old.csv --drop-blank")
    assert dropped == shell._run(f"{command} {GRID} --existing kept.csv")
    assert (dropped[0], dropped[2]) == (0, "")


def test_a_planned_sheet_and_gaps_in_notes_do_not_warn(shell):
    shell.write("done.csv", "x,response,notes,humidity\n-1,1,,\n0,2,late,40\n")
    shell.write("plan.csv", "run,x,response\n3,1,\n")
    command = f"solve {GRID} --runs 1 --existing done.csv --existing plan.csv"
    status, out, err = shell._run(command)
    assert (status, err, "added to 3" in out) == (0, "", True)
    assert shell.json(f"{command} --drop-blank")["n_existing"] == 2


@pytest.mark.parametrize("flag", ["", "--drop-blank"])
def test_runs_and_blocks_are_numbered_on_from_the_largest(shell, flag):
    shell.write("old.csv", FAILED)
    shell.text(f"solve {GRID} --blocks 2x2 --existing old.csv --out new.csv {flag}")
    sheet = pd.read_csv("new.csv")
    assert (sheet["run"].tolist(), sheet["block"].tolist()) == ([10, 11, 12, 13], [3, 3, 4, 4])


@pytest.mark.parametrize("name", ["Response", "yield"])
@pytest.mark.parametrize(
    "call",
    [
        lambda old: dl.exact_design(CANDIDATES, 2, existing=old),
        lambda old: dl.optimal_design(
            CANDIDATES, constraints=dl.Constraints(n_runs=2, existing=old)
        ),
        lambda old: dl.evaluate_design(CANDIDATES, {"x": [1]}, existing=old),
    ],
)
def test_the_warning_reaches_python(call, name):
    old = pd.DataFrame({"x": [-1, 1, 0], name: [4.2, None, 5.1]})
    with pytest.warns(dl.DesignWarning, match=rf"1 of 3 runs have no {name} \(row 1\)"):
        call(old)
    call(old.dropna(subset=name))


def test_dropping_blanks_needs_a_column_of_results(shell):
    shell.write("old.csv", "x\n-1\n0\n")
    status, out, err = shell._run(f"solve {GRID} --runs 1 --existing old.csv --drop-blank")
    assert (status, "added to 2" in out, "no results in old.csv" in err) == (0, True, True)


@pytest.mark.skipif(not os.path.isdir("/dev/fd"), reason="pipes have no names here")
def test_existing_runs_may_come_through_a_pipe(shell):
    reader, writer = os.pipe()
    os.write(writer, FAILED.encode())
    os.close(writer)
    shell.text(f"solve {GRID} --runs 1 --existing /dev/fd/{reader} --out new.csv")
    os.close(reader)
    assert dl.read_table("new.csv")["run"].tolist() == [10]


def test_possible_terms_go_with_existing_runs(shell):
    shell.write("done.csv", "a,b\n0,0\n1,1\n")
    command = (
        "solve --factor a=0,1 b=0,1 --model linear --existing done.csv --runs 2 --possible a:b"
    )
    assert shell.json(command)["settings"] == {"a": [0, 1], "b": [1, 0]}
