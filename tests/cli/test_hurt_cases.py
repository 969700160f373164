"""Inputs on which users of other tools get hurt, as typed at the command line."""

import numpy as np
import pytest

import designlab as dl

CUBE = "--factor a=-1,1 b=-1,1 c=-1,1"
SQUARE = "--factor a=-1:1:3 b=-1:1:3"


def test_natural_units_are_as_good_as_coded_input(shell):
    rest = "--factor catalyst=A,B,C --model quadratic --runs 20 --restarts 12"
    natural = shell.json(f"solve --factor T=150:200:3 P=1e5:5e5:3 c=0.01:0.05:3 {rest} --out s.csv")
    coded = shell.json(f"solve --factor T=-1:1:3 P=-1:1:3 c=-1:1:3 {rest}")
    assert (natural["rank"], sum(natural["counts"])) == (18, 20)
    assert natural["value"] == pytest.approx(coded["value"], rel=1e-12)
    assert natural["efficiency"] > 0.85
    assert set(dl.read_table("s.csv", text=["c"])["c"]) == {"0.01", "0.03", "0.05"}


def test_shifting_a_factor_gives_the_same_rows(shell):
    command = "solve --factor a=-1,1 b=-1,1 c={} --model 'a*b + c' --runs 12 --seed 5"
    first, second = (shell.json(command.format(levels)) for levels in ("-1,1", "2,4"))
    assert (first["support"], first["counts"]) == (second["support"], second["counts"])


def test_the_trace_comes_with_its_coding(shell):
    text = shell.text(
        "solve --factor a=-1:1:11 b=-1:1:11 c=-1:1:11 --model quadratic --criterion A"
    )
    assert "A = 29.925" in text
    assert "coded: numbers run from -1 to 1" in text


def test_too_few_runs(shell):
    assert "at least 4" in shell.refusal(f"solve {CUBE} --model linear --runs 3")
    shell.text(f"solve {CUBE} --model linear --runs 4 --out s.csv")
    rows = dl.read_table("s.csv")[["a", "b", "c"]].assign(one=1).to_numpy()
    assert np.linalg.det(rows.T @ rows) == pytest.approx(256)


def test_a_constant_column(shell):
    shell.write("t.csv", "a,b\n1,7\n2,7\n3,7\n")
    message = shell.refusal("solve t.csv --model 'a + b' --runs 50")
    assert "b is constant. More runs cannot help" in message
    assert shell.json("solve t.csv --model 'a + b' --drop-aliased")["dropped"] == ["b"]


def test_scheffe_quadratic(shell):
    shell.text("solve --mixture a,b,c --model quadratic --out w.csv")
    design = dl.read_table("w.csv")
    assert sorted(design[["a", "b", "c"]].max(axis=1)) == [0.5] * 3 + [1] * 3
    np.testing.assert_allclose(design["weight"], 1 / 6, atol=1e-6)
    assert "sum to 1" in shell.refusal("solve --mixture a,b,c --model '(a + b + c)**2'")


def test_a_line_with_and_without_repeats(shell):
    command = "solve --factor x=-1:1:21 --model x --runs 10"
    free, single = shell.json(command), shell.json(f"{command} --max-repeats 1")
    assert (free["support"], free["counts"]) == ([0, 20], [5, 5])
    assert single["support"] == [*range(5), *range(16, 21)]
    assert single["value"] / free["value"] == pytest.approx(0.8124, abs=5e-5)


def test_both_efficiencies_are_labelled(shell):
    text = shell.text(f"solve {SQUARE} c=-1:1:3 --model quadratic --runs 14 --no-prove")
    assert "46.3% on the conventional scale" in text
    assert "at least 97.59% of the best possible" in text


@pytest.mark.parametrize(
    ("region", "named", "value"),
    [("box", "the box of the factors", 3.711111), ("candidates", "the candidates", 5.555556)],
)
def test_the_region_of_i_is_named(shell, region, named, value):
    model = "'a + b + I(a^2) + I(b^2)'"
    text = shell.text(f"solve {SQUARE} --model {model} --runs 8 --criterion I --region {region}")
    assert f"I over {named}" in text
    assert f"8 runs: I = {value} per run" in text


def test_adding_to_singular_runs_off_the_grid(shell):
    done = "a,b\n-1,-1\n1,-1\n-1,1\n0.9,0.8\n0,0\n0,0\n"
    shell.write("done.csv", done)
    result = shell.json(
        f"solve {SQUARE} --model quadratic --existing done.csv --runs 4 --out s.csv"
    )
    sheet = dl.read_table("s.csv")
    assert sorted(zip(sheet["a"], sheet["b"], strict=True)) == [(-1, 0), (0, -1), (0, 1), (1, 1)]
    assert (10 * result["value"]) ** 6 == pytest.approx(6368.714)
    assert sheet["run"].tolist() == [7, 8, 9, 10]
    with open("done.csv") as unchanged:
        assert unchanged.read() == done


def test_two_blocks_split_by_the_sign_of_abc(shell):
    result = shell.json(f"solve {CUBE} --model interactions --blocks 2x4 --out s.csv")
    sheet = dl.read_table("s.csv")
    signs = sheet[["a", "b", "c"]].prod(axis=1).tolist()
    assert sheet["block"].tolist() == [1] * 4 + [2] * 4
    assert signs == [signs[0]] * 4 + [-signs[0]] * 4
    assert sorted(result["blocks"]) == [[0, 3, 5, 6], [1, 2, 4, 7]]


def test_boundary_points_are_kept(shell):
    command = "solve --factor x1=0:1:11 x2=0:1:11 --where '0.2 <= x1 + x2 <= 0.8' --model linear"
    assert shell.json(command)["n_candidates"] == sum(range(3, 10))


def test_integer_codes(shell):
    shell.write("t.csv", "site\n" + "".join(f"{code}\n" for code in range(1, 21)))
    assert "site  number, 1 to 20" in shell.text("solve t.csv --model site")
    result = shell.json("solve t.csv --model site --category site --where 'site != 7'")
    assert (result["types"], result["rank"]) == ({"site": "category"}, 19)
    assert result["terms"][1:3] == ["site[T.2]", "site[T.3]"]


def test_treatments_against_a_control(shell):
    contrasts = " ".join(f"--contrast '{arm} - control'" for arm in "ABC")
    command = f"solve --factor arm=control,A,B,C --model arm --criterion L {contrasts} --runs 100"
    assert shell.json(command)["counts"] == [37, 21, 21, 21]


@pytest.mark.parametrize("cost", ["price", "\"1 + 3*(arm == 'treatment')\""])
def test_a_dear_treatment(shell, cost):
    shell.write("t.csv", "arm,price\ncontrol,1\ntreatment,4\n")
    model = "linear" if cost == "price" else "arm"
    command = f"solve t.csv --model {model} --criterion c --contrast 'treatment - control'"
    result = shell.json(f"{command} --cost {cost} --budget 300")
    assert (result["counts"], result["cost"]) == ([100, 50], 300)


def test_a_singular_optimum(shell):
    result = shell.json("solve --factor x=-1:1:21 --model quadratic --criterion c --contrast x")
    assert (result["support"], result["status"]) == ([0, 20], "optimal")
    assert [result["value"], *result["weights"]] == pytest.approx([1, 0.5, 0.5])


def test_a_time_limit_gives_the_best_so_far_and_says_so(shell):
    text = shell.text(
        f"solve {SQUARE} c=-1:1:3 --model quadratic --runs 11 --time-limit 0.2 --no-prove"
    )
    assert "stopped at the time limit" in text
    assert "of the best possible" in text


@pytest.mark.usefixtures("ctrl_c_in_mid_search")
def test_ctrl_c_still_writes_the_best_sheet_so_far(shell):
    command = f"solve {SQUARE} c=-1:1:3 --model quadratic --runs 11 --time-limit 60 --out s.csv"
    command += " --no-prove"
    result = shell.json(command)
    assert (result["stopped"], len(dl.read_table("s.csv"))) == ("interrupted", 11)
    assert 0 < result["value"] < result["bound"]


def test_a_proof_is_asked_for_said_plainly_and_repeated(shell):
    command = f"solve {SQUARE} c=-1:1:3 --model quadratic --runs 14"
    assert "Efficiency  the best possible 14 runs (proven)" in shell.text(command)
    assert "the true figure may be higher; --prove finds out" in shell.text(f"{command} --no-prove")
    first = shell.json(f"{command} --prove --seed 3")
    assert (first["status"], first["nodes"] > 0) == ("optimal", True)
    assert shell.json(f"{command} --prove --seed 3 --restarts {first['restarts']}") == first
