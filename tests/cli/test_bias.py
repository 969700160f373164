import math

import pytest

import designlab as dl

TOY = "x1,x2,Group,gap,true_gap\n1,0,m,0.1,0\n0,1,f,0.2,0.2\n-1,0,m,2,2\n"
BIAS = "bias toy.csv --group group --model '0 + x1 + x2'"


@pytest.fixture(autouse=True)
def toy(shell):
    shell.write("toy.csv", TOY)


def test_separated_groups(shell):
    shell.write("t.csv", "x,g\n1,b\n3,b\n-1,a\n-3,a\n")
    command = "bias t.csv --group g --model '0 + x'"
    result = shell.json(command)
    figures = [result[key] for key in ("separation", "bias_variance", "max_gap", "kappa_star")]
    assert figures == pytest.approx([1 / 3, 4, 6, 12], rel=1e-5)
    assert result["groups"] == ["a", "b"]
    assert "4 times the evaluations" in " ".join(shell.text(command).split())


def test_the_delta_optimal_allocation(shell):
    result = shell.json(f"{BIAS} --gaps gap")
    assert (result["support"], result["attained"]) == ([0, 2], True)
    assert [result["kappa"], *result["allocation"]] == pytest.approx(
        [0.7486068, 1.368034, 0.305902], rel=1e-5
    )


@pytest.mark.parametrize(
    "options",
    [
        "",
        "--worst-case",
        "--gaps gap",
        "--gaps true_gap --gap-floor 0.1",
        "--gaps true_gap --max-runs 900",
    ],
)
def test_a_plan_reaches_the_precision(shell, options):
    result = shell.json(f"{BIAS} {options} --precision 0.3 --confidence 99% --noise 2 --out s.csv")
    sheet = dl.read_table("s.csv")
    # Only the first and third rows tell of ω, which is the mean of their two averages.
    first, third = (sheet["source_row"] == 1).sum(), (sheet["source_row"] == 3).sum()
    width = 2 * math.sqrt(2 * math.log(2 / 0.01) * (1 / first + 1 / third) / 4)
    assert 0.298 < width <= 0.3
    assert result["plan"]["precision"] == pytest.approx(width)
    assert result["plan"]["n_runs"] == len(sheet) <= 900
    assert (first > 2 * third) == ("gaps" in options)


def test_a_plan_asks_for_a_floor_when_kappa_is_not_attained(shell):
    result = shell.json(f"{BIAS} --gaps true_gap")
    assert (result["kappa"], result["attained"]) == (pytest.approx(0.5), False)
    assert "--gap-floor or --max-runs" in shell.refusal(f"{BIAS} --gaps true_gap --precision 1")


def test_a_named_model_leaves_out_the_group_and_the_gaps(shell):
    shell.write("t.csv", "x,g,gap\n0,10,1\n1,10,2\n0,9,1\n1,9,2\n")
    result = shell.json("bias t.csv --group g --gaps gap --model linear")
    assert (result["terms"], result["groups"]) == (["Intercept", "x"], ["9", "10"])


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("bias toy.csv --group group --model 'x1 + x2'", "'group' is a linear function"),
        ("bias toy.csv --group group --model 'x1 + group'", "leave 'group' out of --model"),
        ("bias toy.csv --group x1 --model x2", "exactly two labels"),
        ("bias toy.csv --group sex --model x1", "no column 'sex'"),
        ("bias typo.csv --group g --model x", "row 4 of the file, column 'g'"),
        (f"{BIAS} --gaps x1", "row 4 of the file has -1"),
        (f"{BIAS} --noise 2", "goes with --precision"),
        (f"{BIAS} --precision 1 --confidence 95", "between 0 and 1"),
        (f"{BIAS} --precision 1e-200", "over 1e15"),
        (f"{BIAS} --precision 0.1 --max-runs 10", "738"),
        (f"{BIAS} --precision 1 --out toy.csv", "input"),
    ],
)
def test_refusals_name_the_cause(shell, command, cause):
    shell.write("typo.csv", "x,g\n1,m\n2,m\n3,M\n1,f\n")
    assert cause in shell.refusal(command)
