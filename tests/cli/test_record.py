"""The record beside a run sheet: what it restores, what overrides it, and what it may not do."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

import designlab as dl

QUESTION = "--factor heat=150:200:3 time=10:40:3 --where 'heat + 2*time <= 255' --model linear"
SOLVE = f"solve {QUESTION} --runs 5 --restarts 1 --out runs.csv"
RECORD = Path("runs.csv.designlab.json")


def fill(path="runs.csv", **responses):
    sheet = dl.read_table(path)
    noise = np.sin(np.arange(len(sheet)) ** 2.0)
    responses = responses or {"response": lambda s: s.heat + s.time + noise / 10}
    dl.write_table(sheet.assign(**responses), path)


def best(shell, options=""):
    first = shell.json(f"fit runs.csv {options}")["best"][0]
    return first["heat"], first["time"]


def edit(**options):
    content = json.loads(RECORD.read_text())
    RECORD.write_text(json.dumps(content | {"options": content["options"] | options}))


@pytest.fixture
def filled(shell):
    shell.text(SOLVE)
    fill()
    return shell


def without_record(data):
    return {name: value for name, value in data.items() if name != "record"}


@pytest.mark.parametrize(
    ("question", "size"),
    [
        (QUESTION, "--blocks 2x3 --seed 4"),
        ("--factor 'é x=-2:-1' k=A,B --step 'é x=0.5' --model 'é x * k' --coding raw", "--runs 5"),
        ("--mixture a,b,c=0.1:0.3 --steps 10 --model linear", "--runs 4"),
        ("--factor x=0:4:5 --model x --family gamma-log --parameters -1,0.5", "--runs 4"),
        ("--factor x=1:4:4 --model 'a + b*x' --parameters a=1:2,b=-1 --variance x", "--runs 4"),
        ("--factor z=0,1 x=0,1 --model z+x", "--whole-plots 4x2 --hard z"),
    ],
)
def test_later_commands_need_nothing_else(shell, question, size):
    Path("out").mkdir()
    made = shell.json(f"solve {question} {size} --restarts 1 --out out/runs.csv")
    assert without_record(
        shell.json("solve --repeat out/runs.csv --out again.csv")
    ) == without_record(made)
    assert Path("again.csv").read_text() == Path("out/runs.csv").read_text()
    fill("out/runs.csv", response=lambda s: 2 + np.sin(s.run**2))
    more = "solve --existing out/runs.csv --runs 2 --restarts 1"
    for command in "fit out/runs.csv", "evaluate out/runs.csv", more:
        stated = shell.json(f"{command} {question} --no-record")
        assert without_record(shell.json(command)) == without_record(stated)


def test_the_record_of_version_1_opens(shell):
    RECORD.write_bytes((Path(__file__).parent / "record-v1.json").read_bytes())
    shell.write(
        "runs.csv", "run,heat,time,yield,cost\n1,150,10,1,150\n2,200,10,6,200\n3,150,40,4,150\n"
    )
    assert best(shell) == (175, 40)
    assert shell.json("solve --repeat runs.csv")["n_runs"] == 4


def test_a_forbidden_setting_is_not_recommended_and_flags_override(filled):
    for options in "", "--model linear", QUESTION.replace("--where 'heat + 2*time <= 255'", ""):
        assert best(filled, options) == (200, 25)
    assert best(filled, "--model linear --no-record") == (200, 40)
    assert best(filled, "--factor heat=150,160") == (160, 40)
    assert best(filled, "--goal min") == (150, 10)
    text = filled.text("fit runs.csv --where 'heat < 200' --coding raw")
    assert f"From {RECORD}: --factor heat=150:200:3 time=10:40:3 --model linear\n" in text
    assert "Overridden: --where 'heat + 2*time <= 255'" in text


def test_a_flag_at_its_default_overrides_too(shell):
    shell.text(f"{SOLVE} --criterion A")
    more = "solve --existing runs.csv --runs 1 --restarts 1"
    assert [shell.json(f"{more} {flag}")["criterion"] for flag in ("", "--criterion D")] == [
        "A",
        "D",
    ]


def test_a_further_column_can_join_the_model(filled):
    fill(humidity=[3, 1, 4, 1, 5])
    heat, time = best(filled, "--model 'heat + time + humidity'")
    assert 215 <= heat + time <= 255 - time


def test_a_sheet_saved_as_a_workbook_keeps_its_record(filled):
    dl.write_table(dl.read_table("runs.csv"), "runs.xlsx")
    assert filled.json("fit runs.xlsx")["record"]["taken"]["where"] == ["heat + 2*time <= 255"]


def test_a_record_of_other_factors_is_ignored(filled):
    filled.write("runs.csv", "x,response\n0,1\n1,2\n")
    status, _, warning = filled._run("fit runs.csv --model x")
    assert (status, "is ignored" in warning) == (0, True)


def test_a_table_is_found_from_the_records_folder(shell, monkeypatch):
    Path("out").mkdir()
    shell.write("stock.csv", "x,price\n0,1\n1,5\n2,1\n3,2\n")
    shell.text(
        "solve stock.csv --model linear --cost price --budget 6 --restarts 1 --out out/runs.csv"
    )
    monkeypatch.chdir("out")
    fill(response=lambda s: s.x)
    fit = shell.json("fit runs.csv")
    assert (fit["terms"], fit["best"][0]["source_row"]) == (["Intercept", "x"], 4)


def test_named_responses_and_their_goals(shell):
    shell.text(SOLVE)
    shell.text(f"{SOLVE} --response yield,cost --goal yield=max --goal 'cost<=180'")
    assert list(dl.read_table("runs.csv")) == ["run", "heat", "time", "yield", "cost"]
    fill(**{"yield": lambda s: s.heat + s.time, "cost": lambda s: s.heat})
    assert best(shell) == best(shell, "--response 'log(cost)'") == (175, 40)
    assert best(shell, "--goal cost=:150") == (150, 40)
    assert "no response 'price'" in shell.refusal("fit runs.csv --goal price=min")
    shell.text("fit runs.csv --out predicted.csv")
    predicted = dl.read_table("predicted.csv")
    assert predicted["cost_predicted"].tolist() == pytest.approx(predicted["heat"].tolist())


@pytest.mark.parametrize("response", ["", "--response cost", "--response yield,cost"])
def test_a_partly_filled_sheet_is_never_replaced(shell, response):
    shell.text(f"{SOLVE} --response yield,cost")
    fill(**{"yield": 1})
    before = Path("runs.csv").read_text(), RECORD.read_text()
    assert "runs.csv" in shell.refusal(f"{SOLVE} {response}")
    assert (Path("runs.csv").read_text(), RECORD.read_text()) == before


@pytest.mark.parametrize("content", ["my notes", '{"format": "other"}', "[1]"])
def test_only_a_record_is_replaced(shell, content):
    RECORD.write_text(content)
    assert "not a designlab record" in shell.refusal(SOLVE)
    assert (RECORD.read_text(), Path("runs.csv").exists()) == (content, False)


@pytest.mark.parametrize(
    "options",
    [
        {"where": ["heat.to_csv('marker') == 0"]},
        {"where": ["np.save('marker', heat) == 0"]},
        {"where": ["heat < 9**9**9"]},
        {"where": ["heat < 9**((heat is heat) * 10**9)"]},
        {"where": ["heat in [0] * 10**11"]},
        {"model": "heat + I(open('marker', 'w').write('') + time)"},
        {"model": "heat + {[open('marker', 'w') for time in 'a']}"},
        {"model": "C(heat, breakpoint)"},
        {"model": "a * heat.to_csv('marker')", "parameters": "a=1"},
        {"model": "a * heat", "parameters": "a=1", "derivatives": "heat.to_csv('marker')"},
        {"variance": "heat.to_csv('marker')"},
        {"cost": "heat.to_csv('marker')", "budget": 9},
        {"criterion": "c", "contrast": ["heat.tofile('marker')"]},
        {"omitted": "I(heat.to_csv('marker'))"},
    ],
)
def test_a_record_runs_no_code(filled, options):
    edit(**options)
    assert "only arithmetic and named functions" in filled.refusal("solve --repeat runs.csv")
    filled._run("fit runs.csv")
    assert not list(Path().glob("marker*"))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"out": "marker"}, "no option that a record can hold"),
        ({"table": "/tmp/table.csv"}, "from its own folder"),
        ({"existing": ["."]}, "not an ordinary file"),
        ({"runs": "many"}, "not a number"),
        ({"where": [{"a": 1}]}, "cannot be"),
        ({"rival": 3}, "cannot be"),
        ({"table": ["a"]}, "cannot be"),
        ({"where": ["1+" * 2000 + "heat > 0"]}, "too deeply"),
    ],
)
def test_a_faulty_record_is_refused(filled, options, cause):
    edit(**options)
    message = filled.refusal("fit runs.csv")
    assert cause in message
    assert "--no-record" in message or "deeply" in message


def test_a_newer_record_is_refused(filled):
    RECORD.write_text(RECORD.read_text().replace('"version": 1', '"version": 2'))
    assert "version 2" in filled.refusal("fit runs.csv")


def test_the_users_own_code_is_withheld_and_asked_for(shell):
    where = "--where 'heat.add(2 * time) <= 255'"
    assert "leaves it out" in shell._run(re.sub("--where '.*'", where, SOLVE))[2]
    fill()
    assert "heat.add" not in RECORD.read_text()
    assert "could not hold a --where" in shell.refusal("fit runs.csv")
    assert best(shell, where) == (200, 25)
    shell.text("solve --existing runs.csv --model linear --runs 1 --restarts 1 --out more.csv")
    assert "could not hold a --where" in shell.refusal("evaluate more.csv --existing runs.csv")


def test_plain_conditions_stay_beside_a_withheld_one(shell):
    shell.text(f"{SOLVE} --where 'heat.le(175)'")
    fill()
    assert best(shell, "--where 'heat.le(200)'") == (200, 25)


def test_typed_code_runs_beside_a_record(filled):
    model = "--model 'k + m*heat' --parameters k=1,m=1 --derivatives 'np.ones_like(heat), heat'"
    assert filled.json(f"fit runs.csv {model}")["record"]["taken"]["where"]


def test_a_sheet_of_other_ranges_is_not_the_records(filled):
    fill(heat=lambda s: s.heat + 500)
    status, out, warning = filled._run("fit runs.csv --model linear --json")
    assert (status, json.loads(out)["record"]) == (0, None)
    assert "heat far outside 150 to 200" in warning


def test_a_filled_copy_keeps_its_record_when_the_name_is_used_again(shell):
    shell.text(SOLVE)
    dl.write_table(dl.read_table("runs.csv"), "runs.xlsx")
    shell.text(SOLVE.replace("255", "280"))
    assert shell.json("evaluate runs.xlsx")["record"]["taken"]["where"] == ["heat + 2*time <= 255"]


def test_the_latest_round_speaks_for_all(filled):
    filled.text("solve --existing runs.csv --runs 1 --restarts 1 --out 2.csv")
    filled.text("solve --existing 2.csv --where 'heat < 200' --runs 3 --restarts 1 --out 3.csv")
    filled.text(f"solve {QUESTION} --runs 3 --restarts 1 --out other.csv")
    status, out, warning = filled._run("evaluate runs.csv 2.csv 3.csv other.csv --json")
    assert (status, json.loads(out)["record"]["file"]) == (0, "3.csv.designlab.json")
    assert re.findall(r"(\S+) differs in where", warning) == ["other.csv.designlab.json"]


@pytest.mark.parametrize(
    ("made", "command"),
    [
        ("--factor a=0,2 b=0,2", "fit runs.csv --model 'a + I(a**2)'"),
        ("--factor a=0:2 b=0:2", "evaluate runs.csv --model 'C(a) + b'"),
        (
            "--factor a=0,2 b=0,2 --where a+b<=2",
            "solve --existing runs.csv --factor a=3,4 b=3,4 --model a --runs 1",
        ),
        ("--mixture a,b,c", "fit runs.csv --model 'linear(a, b)'"),
    ],
)
def test_a_typed_model_works_as_it_does_without_a_record(shell, made, command):
    shell.text(f"solve {made} --model linear --runs 5 --restarts 1 --out runs.csv")
    sheet = dl.read_table("runs.csv").assign(response=[1, 4, 2, 8, 5])
    sheet.loc[sheet.index[0], ["a", "b"]] = [1, 0]
    dl.write_table(sheet.assign(**{"c": 1 - sheet.a - sheet.b} if "c" in sheet else {}), "runs.csv")
    assert without_record(shell.json(command)) == without_record(
        shell.json(f"{command} --no-record")
    )


def test_how_a_table_is_read_passes_to_the_next_round(shell):
    Path("stock.csv").write_bytes("x,näme\n0,a\n1,b\n".encode("cp1252"))
    shell.text("solve stock.csv --encoding cp1252 --model x --runs 2 --restarts 1 --out runs.csv")
    shell.text("solve --existing runs.csv --runs 2 --restarts 1 --out more.csv")
    assert shell.json("evaluate more.csv --existing runs.csv")["designs"][0]["n_runs"] == 4


def test_a_fault_in_the_data_or_the_output_is_not_blamed_on_the_record(shell):
    shell.text(f"{SOLVE} --family logistic --parameters 0,0,0")
    fill(response=lambda s: (s.heat > 160) * 1)
    assert "no finite estimates" in shell.refusal("fit runs.csv --model heat+time")
    more = "solve --existing runs.csv --factor heat=150:200:3 time=10:40:3 --model linear"
    assert "8" in shell.refusal(f"{more} --runs 9 --max-repeats 1 --out more.csv")
    fill(damp=[3, 1, 4, 1, 5], response=[0, 1, 1, 0, 1])
    assert "cannot read absent.csv" in shell.refusal(
        "fit runs.csv --model damp --predict absent.csv"
    )


def test_what_is_given_up_is_named_and_the_family_stays(shell, monkeypatch):
    monkeypatch.setattr("designlab.present.report._drawn", lambda _: {"title": ""})
    shell.text(f"{SOLVE} --family poisson --parameters 0,0,0")
    fill(damp=[3, 1, 4, 1, 5], response=[2, 7, 1, 8, 2])
    fit = shell.json("fit runs.csv --model damp --report page.html")
    assert fit["record"]["taken"]["family"] == "poisson"
    conclusion = Path("page.html").read_text("utf-8").partition("</section>")[0]
    assert re.search("goes without .* --where .*heat", conclusion)


def test_hard_factors_stay_hard_under_another_model(shell):
    shell.text(
        "solve --factor z=0,1 x=0,1 --model z+x --whole-plots 3x2 --hard z --variance-ratio "
        "8 --restarts 1 --out runs.csv"
    )
    more = shell.json("solve --existing runs.csv --model z*x --whole-plots 1x2 --restarts 1")
    assert (more["strata"][0]["factors"], more["strata"][0]["variance_ratio"]) == (["z"], 8)


def test_a_factor_may_be_taken_as_the_blocks(filled):
    assert filled.json("fit runs.csv --model linear --block heat")["terms"] == ["Intercept", "time"]
