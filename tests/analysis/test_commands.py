import base64
import json
import re
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import designlab as dl

MODEL = "--factor t=150:200:3 p=1:5:3 --model quadratic"
SHEET = "run,x,kind,response\n1,0,A,1.5\n2,10,A,5\n3,0,B,2\n4,10,B,7.5\n5,5,A,3\n6,5,B,\n"


def fill(path, seed=0):
    sheet = pd.read_csv(path)
    noise = np.random.default_rng(seed).normal(size=len(sheet))
    sheet["response"] = (sheet["p"] - ((sheet["t"] - 180) / 10) ** 2 + noise).round(2)
    sheet.to_csv(path, index=False)
    return sheet


def estimates(result):
    return {row["term"]: row["estimate"] for row in result["coefficients"]}


def test_a_sheet_from_solve_gets_the_same_grade_with_or_without_its_candidates(shell):
    solved = shell.json(f"solve {MODEL} --blocks 4,5 --restarts 1 --out runs.xlsx")
    for options in (MODEL, "--model quadratic"):
        (design,) = shell.json(f"evaluate runs.xlsx {options}")["designs"]
        assert (design["n_runs"], design["n_blocks"], design["residual_df"]) == (9, 2, 2)
        assert design["criteria"][0]["value"] == pytest.approx(solved["value"])
        assert design["criteria"][0]["efficiency"] == pytest.approx(solved["efficiency"], abs=1e-5)


def test_weights_from_solve_are_read_as_weights(shell):
    shell.text(f"solve {MODEL} --criterion A --out weights.csv")
    (design,) = shell.json("evaluate weights.csv --model quadratic --runs 20 --effect 1")["designs"]
    assert design["criteria"][1]["efficiency"] > 0.99999
    assert design["n_runs"] == 20


def test_one_factor_at_a_time_is_judged_against_every_combination(shell):
    shell.write("ofat.csv", "a,b,c\n0,0,0\n1,0,0\n0,1,0\n0,0,1\n")
    shell.write("half.csv", "A;B;C\n0;0;0\n1;1;0\n0;1;1\n1;0;1\n")
    designs = shell.json("evaluate ofat.csv half.csv --model linear")["designs"]
    efficiencies = [design["criteria"][0]["efficiency"] for design in designs]
    assert efficiencies == pytest.approx([0.5**0.5, 1], abs=1e-5)


def test_blends_are_not_crossed_into_impossible_ones(shell):
    rows = ["1,0,0,3", "0,1,0,1", "0,0,1,2", "0.5,0.5,0,2", "0.333,0.333,0.333,2.1"]
    shell.write("blends.csv", "\n".join(["a,b,c,response", *rows]))
    best = shell.json("fit blends.csv --model '0 + a + b + c'")["best"][0]
    assert [best[name] for name in "abc"] == [1, 0, 0]


def test_the_number_of_runs_for_a_contrast(shell):
    command = "evaluate --factor arm=A,B,C --model arm --effect 'B - C=0.8'"
    needed = shell.json(f"{command} --criterion c --contrast 'B - C' --restarts 1")
    assert needed["n_runs"] in (51, 52)
    listed = shell.json(f"{command} --sizes 6:12:3,30")
    assert [size["n_runs"] for size in listed["sizes"]] == [6, 9, 12, 30]
    assert listed["n_runs"] is None


def test_two_rounds_of_runs_are_fitted_together(shell):
    shell.text(f"solve {MODEL} --runs 6 --restarts 1 --out first.csv")
    first = fill("first.csv").assign(block=0)
    shell.text(f"solve {MODEL} --blocks 3,3 --existing first.csv --restarts 1 --out second.csv")
    second = fill("second.csv", seed=1)
    result = shell.json(f"fit first.csv second.csv {MODEL} --coding raw")
    fitted = smf.ols("response ~ t*p + I(t**2) + I(p**2) + C(block)", pd.concat([first, second]))
    assert estimates(result)["t:p"] == pytest.approx(fitted.fit().params["t:p"])
    assert [row["block"] for row in result["blocks"]] == [
        "first.csv",
        "second.csv: 1",
        "second.csv: 2",
    ]
    assert shell.json(f"fit first.csv second.csv {MODEL} --no-blocks")["residual_df"] == 6


def test_a_sheet_as_a_spreadsheet_saves_it_gives_the_same_fit(shell):
    shell.write("clean.csv", SHEET)
    messy = SHEET.replace(",", "; ").replace(".", ",").replace("response", "Response")
    shell.write("messy.csv", f"\ufeffTrial 7\n\n{messy}\n".replace("\n", "\r\n"))
    clean, other = (shell.json(f"fit {name}.csv --model linear") for name in ("clean", "messy"))
    assert json.dumps(clean) == json.dumps(other).replace("Response", "response")
    assert clean["missing"] == [6]
    assert estimates(clean) == pytest.approx({"Intercept": 19 / 6, "x": 2.25, "kind[T.B]": 19 / 12})


def test_remarks_after_the_response_are_no_factor(shell):
    shell.write("sheet.csv", SHEET.replace("\n", ",fine\n").replace("fine", "Remarks", 1))
    assert shell.json("fit sheet.csv --model linear")["terms"] == ["Intercept", "x", "kind[T.B]"]
    assert "Not factors: Remarks." in shell.text("fit sheet.csv --model linear")


def test_a_family_needs_no_guess_to_be_fitted(shell):
    shell.write("counts.csv", "arm,events\nA,2\nA,4\nB,5\nB,13\n")
    result = shell.json("fit counts.csv --model 'events ~ arm' --family poisson")
    assert list(estimates(result).values()) == pytest.approx(np.log([3, 3]))


def test_predictions_are_written_but_never_over_results(shell):
    shell.write("sheet.csv", SHEET)
    shell.write("new.csv", "kind,x\nB,2.5\n")
    shell.text("fit sheet.csv --model linear --predict new.csv --out predicted.csv")
    assert dl.read_table("predicted.csv")["predicted"].tolist() == pytest.approx([3.625])
    shell.write("other.csv", SHEET)
    assert "input files" in shell.refusal("fit sheet.csv --model linear --out sheet.csv")
    assert "would be lost" in shell.refusal("fit sheet.csv --model linear --out other.csv")
    command = "fit sheet.csv --model linear --predict sheet.csv --out other.csv"
    assert "holds values in response" in shell.refusal(command)
    assert "end in .html" in shell.refusal("fit sheet.csv --model linear --report other.csv")
    assert Path("other.csv").read_text() == SHEET


def test_the_best_candidate_names_its_row_of_the_table(shell):
    shell.write("sheet.csv", SHEET)
    shell.write("table.csv", "x,kind\n0,A\n20,B\n7,B\n3,A\n")
    command = "fit sheet.csv --candidates table.csv --where 'x < 10' --model linear --top 1"
    assert [row["source_row"] for row in shell.json(command)["best"]] == [3]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("evaluate --model linear", "give a DESIGN, or the candidates"),
        ("evaluate sheet.csv --model linear --margin 1", "takes no DESIGN"),
        ("evaluate --factor x=0,1 --model x --omitted quadratic", "needs a DESIGN"),
        ("evaluate sheet.csv --model linear --effect 1 --effect x=2", "once as SIZE"),
        ("evaluate sheet.csv --factor x=0,1 z=0,1 --model linear", "sheet.csv: there is no column"),
        ("evaluate --factor x=0,1 --model x --sizes 2:1e9", "at most 200 sizes"),
        ("fit sheet.csv sheet.csv --model linear", "twice"),
        ("fit sheet.csv typo.csv --model linear", "typo.csv: row 3 of the file, column 'response'"),
        ("fit sheet.csv --model 'sin(response) ~ x'", "no column 'sin(response)'"),
    ],
)
def test_refusals(shell, command, message):
    shell.write("sheet.csv", SHEET)
    shell.write("typo.csv", SHEET.replace("A,5", "A,5x"))
    assert message in shell.refusal(command)


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text, self.pictures = set(), "", []
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        for name, value in attributes:
            assert not name.startswith("on")
            if name in ("src", "href"):
                data = re.fullmatch(r"data:image/svg\+xml;base64,(.*)", value)[1]
                self.pictures.append("".join(ElementTree.XML(base64.b64decode(data)).itertext()))

    def handle_data(self, data):
        self.text += data


LABEL = "<i>$x^$ \"&' 触媒"


@pytest.mark.parametrize(
    ("command", "n_pictures"),
    [
        ("solve sheet.csv --model 'x + kind' --runs 4 --existing sheet.csv --restarts 1", 4),
        ("evaluate sheet.csv --model linear", 4),
        ("fit sheet.csv --model linear", 5),
        ("bias sheet.csv --group kind --model x", 1),
    ],
)
def test_a_report_stands_alone_and_shows_labels_as_written(shell, command, n_pictures):
    shell.write(
        "sheet.csv",
        SHEET.replace("A", "0A").replace("B", f'"{LABEL.replace(chr(34), chr(34) * 2)}"'),
    )
    shell.json(f"{command} --category kind --report page.html")
    page = Page("page.html")
    assert LABEL in page.text
    assert not page.tags & {"i", "script", "link"}
    assert len(page.pictures) == n_pictures
    assert any(LABEL in picture for picture in page.pictures)


def test_a_picture_that_cannot_be_drawn_is_explained(shell):
    shell.text("solve --factor x=-1:1:5 --model quadratic --criterion c --contrast x --out w.csv")
    shell.text("evaluate w.csv --factor x=-1:1:5 --model quadratic --report page.html")
    assert "left out, because the variance function is infinite" in Page("page.html").text


def test_a_report_on_sizes_marks_the_answer(shell):
    shell.text("evaluate --factor x=0,1 --model x --effect 2 --sizes 4,6 --report page.html")
    assert "6 runs" in Page("page.html").pictures[0]


def test_r_squared_of_rounded_blends_is_about_the_mean(shell):
    rows = ["1,0,0,51", "0,1,0,47", "0,0,1,63", "0.5,0.5,0,54", "0.5,0,0.5,58", "0,0.5,0.5,60"]
    for third in (0.33, 0.34, 0.333):
        centres = [f"{third},{third},{third},{response}" for response in (56, 59)]
        shell.write("blends.csv", "\n".join(["a,b,c,response", *rows, *centres]))
        result = shell.json("fit blends.csv --model '0 + (a+b+c)**2'")
        fitted = smf.ols("response ~ 0 + (a+b+c)**2", pd.read_csv("blends.csv")).fit()
        assert result["r_squared"] == pytest.approx(1 - fitted.ssr / fitted.centered_tss)
    assert result["r_squared"] == pytest.approx(0.9714, abs=5e-5)


def test_r_squared_about_zero_is_labelled(shell):
    shell.write("line.csv", "x,response\n1000,3\n1001,5\n1002,4\n")
    result = shell.json("fit line.csv --model '0 + x'")
    fitted = smf.ols("response ~ 0 + x", pd.read_csv("line.csv")).fit()
    assert (result["r_squared"], result["r_squared_about"]) == (
        pytest.approx(fitted.rsquared),
        "zero",
    )
    assert "about zero" in shell.text("fit line.csv --model '0 + x'")


def test_a_best_candidate_that_was_only_implied_is_pointed_out(shell):
    shell.write("ofat.csv", "a,b,response\n0,0,1\n1,0,2\n0,1,3\n")
    assert "The best was never run" in shell.text("fit ofat.csv --model linear")
    assert "never run" not in shell.text("fit ofat.csv --model linear --goal min")
    result = shell.json("fit ofat.csv --model linear")
    assert result["n_candidates"] == 4
    assert result["implied_candidates"].startswith("every combination")


@pytest.mark.parametrize("command", ["fit", "evaluate"])
def test_types_follow_from_the_runs_that_are_kept(shell, command):
    rows = ["none,NA,1", "X,1,2", "X,2,4", "X,3,5", "Y,1,3", "Y,3,7"]
    shell.write("runs.csv", "\n".join(["additive,dose,response", *rows]))
    line = f"""{command} runs.csv --model 'additive + dose' --where "additive != 'none'" """
    assert shell.json(line)["terms"] == ["Intercept", "additive[T.Y]", "dose"]
    assert "--where leaves out 1 run," in shell._run(line)[2]


def test_runs_that_a_condition_rules_out_are_still_fitted(shell):
    shell.write("sheet.csv", SHEET)
    assert shell.json("fit sheet.csv --model linear --where 'x < 10'")["n_runs"] == 5
