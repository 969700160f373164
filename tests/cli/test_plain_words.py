"""What an engineer or a manager is told."""

import html
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import designlab as dl
from designlab.present import advice, findings, report


@pytest.mark.parametrize("size", ["", "--runs 6 --restarts 1", "--runs 7 --restarts 1 --no-prove"])
def test_solve_uses_no_solvers_words(shell, size):
    text = shell.text(f"solve --factor x=-1:1:5 --model quadratic {size}")
    assert re.findall(r"(?i)relaxation|feasible|\(optimal\)|at least 100", text) == []
    assert ("(proven)" in text) == ("7" not in size)


def test_a_long_design_is_cut_short_beside_its_file(shell):
    command = "solve --factor x=1:30:30 --model x --runs 25 --max-repeats 1 --restarts 1"
    assert len(re.findall(r"(?m)^ ?\d+ +1$", shell.text(command))) == 25
    assert "and 15 more; runs.csv has them all" in shell.text(f"{command} --out runs.csv")


def test_a_composite_design_is_told_its_region_and_a_remedy_that_works(shell):
    coded = np.vstack(
        [[[a, b] for a in (-1, 1) for b in (-1, 1)], 1.414 * np.eye(2), -1.414 * np.eye(2), [0, 0]]
    )
    pd.DataFrame(coded * [10, 1] + [50, -3], columns=["heat (C)", "b"]).to_csv(
        "ccd.csv", index=False
    )
    command = "evaluate ccd.csv --model quadratic"
    text = shell.text(command)
    assert "refer to the whole box (heat (C) 35.86 to 64.14, b -4.414" in text
    remedy = re.search(r'--where ".*"', text)[0]
    box, ball = (
        shell.json(f"{command} {more}")["designs"][0]["criteria"][0] for more in ("", remedy)
    )
    assert [box["efficiency"], ball["efficiency"]] == pytest.approx([0.526, 0.986], abs=1e-3)


@pytest.fixture
def conclusion(shell, monkeypatch):
    monkeypatch.setattr(report, "_drawn", lambda _: {"title": ""})

    def told(response, options=""):
        sheet = dl.Candidates.from_factors(dict.fromkeys("abc", "0:2:3"), "a").settings()
        noise = np.random.default_rng(1).normal(size=27)
        sheet.assign(gain=response(sheet, noise)).to_csv("s.csv", index=False)
        factors = "--factor a=0:2:3 b=0:2:3 c=0:2:3"
        shell.text(f"fit s.csv {factors} --model 'gain ~ interactions' {options} --report p.html")
        page = Path("p.html").read_text("utf-8")
        assert "<pre" not in page
        first = page.partition("</h1>")[2].partition("</section>")[0]
        return html.unescape(re.sub("<[^>]*>", " ", first))

    return told


def test_the_conclusion_leads_with_what_to_run(conclusion):
    text = conclusion(lambda s, noise: 5 * s.a - 9 * s.b + noise / 9, "--reduce 0.001")
    assert " ".join(text.split()).startswith("Conclusion Run with a at 2 and b at 0.")
    for words in "What affects gain: b and a.", "no term in c", "No goal was given", "too hopeful":
        assert words in text


@pytest.mark.parametrize(
    ("response", "options", "words"),
    [
        (lambda s, noise: noise, "", "no clear reason to prefer"),
        (lambda s, noise: noise, "--reduce 0.9", "no clear reason to prefer"),
        (lambda s, noise: s.a + noise / 9 + 3 * (s.index == 13), "", "Check the gain of row 15"),
        (lambda s, noise: s.a + noise / 9, "--goal 5:", "No allowed setting was found"),
        (lambda s, noise: s.a + noise / 9, "--goal 1.9:", "close to its limit of 1.9"),
        (lambda s, noise: s.a + noise / 9, "--goal 7", "target of 7 for gain is out of reach"),
        (
            lambda s, noise: np.exp(3 + noise).round(),
            "--family poisson",
            "vary more than the model",
        ),
    ],
)
def test_the_conclusion_gives_the_reasons_for_doubt(conclusion, response, options, words):
    assert words in conclusion(response, options)


@pytest.mark.parametrize("name", [None, "batch", "x", "count"])
def test_a_frames_index_survives(name):
    table = pd.DataFrame({"x": [0, 1, 2.0]}, pd.Index(["K1", "K2", "K3"], name=name))
    column = {None: "index", "x": "x_", "count": "count_"}.get(name, name)
    frame = dl.exact_design(dl.Candidates.from_table(table, "x"), 2, restarts=1).to_frame()
    assert (frame.index.tolist(), frame[column].tolist()) == ([0, 2], ["K1", "K3"])
    frame = dl.optimal_design(table.assign(one=1)).to_frame()
    assert frame.iloc[:, 0].tolist() == ["K1", "K3"]
    assert list(dl.optimal_design(table.reset_index(drop=True)).to_frame()) == ["weight"]


def full(**levels):
    return dl.Candidates.from_factors(levels, "1").settings()


WOBBLE = np.random.default_rng(2).normal(size=40)
CUBE, WIDE = full(a="-1,1", b="-1,1", c="-1,1"), full(a="150:200:3", b="20:30:3", c="0,1")
BLENDS = dl.Candidates.from_mixture("a,b,c", "interactions", steps=3, factors={"t": "0,1"})
BOWL = pd.concat(
    [full(a="-1,1", b="-1,1"), pd.DataFrame({"a": [0] * 4, "b": 0})], ignore_index=True
)


@pytest.mark.parametrize(
    ("runs", "model", "response", "said", "unsaid"),
    [
        (CUBE, "interactions", [7.1, 6.9, 7.6, 7.1, 12.5, 13.4, 14.3, 13.9], "affects y: a", "y**"),
        (WIDE, "log(a) * b", 0.4 * WIDE.a + 0.6 * WIDE.b + WOBBLE[:18], "y: a and b.", "together"),
        (
            BLENDS.settings(),
            BLENDS,
            BLENDS.settings() @ [5, 3, 9, 2] + WOBBLE[:20] / 9,
            "the blend and t.",
            "together",
        ),
        (WIDE, "C(c) / a", WIDE.a + WOBBLE[:18], "No clear effect was seen of c", "together"),
        (BOWL, "a * b", [40, 44, 50, 54, 70, 70.3, 69.8, 70.1], "show that y curves", "Check"),
        (
            CUBE.assign(block=CUBE.prod(axis=1)),
            "a*b*c",
            WOBBLE[:8],
            "No setting is rec",
            "cannot test",
        ),
    ],
)
def test_what_matters_rests_on_no_single_coefficient(runs, model, response, said, unsaid):
    if isinstance(model, str):
        model = dl.implied_candidates(runs, model)
    fit = dl.fit_model(model, runs.assign(y=response), response="y")
    parts = advice.fit_conclusion(findings.Findings([findings.Finding(fit)], None, None))
    assert (said in str(parts), unsaid in str(parts)) == (True, False)


def test_the_index_of_units_survives():
    patients = pd.DataFrame({"age": [30, 50, 70]}, pd.Index(["P7", "P3", "P9"], name="id"))
    crossed = dl.Candidates.from_table(patients, "age + dose", factors={"dose": "0:1"})
    frame = dl.exact_design(crossed, 3, restarts=1).to_frame()
    assert frame["age"].tolist() == patients["age"][frame["id"]].tolist()


def test_runs_outside_the_region_prove_nothing(shell, monkeypatch):
    monkeypatch.setattr(report, "_drawn", lambda _: {"title": ""})
    shell.write("wide.csv", "x\n-2\n2\n")
    shell.text("evaluate wide.csv --factor x=-1,1 --model x --report p.html")
    assert "proven to be" not in Path("p.html").read_text("utf-8")


def test_plots_are_printed_as_the_sheet_numbers_them(shell):
    command = "solve --factor z=0,1 x=0,1 --model z+x --whole-plots 4x2 --hard z --restarts 1"
    printed = re.findall(r"(?m)^ *(\d) +(\d) +(\d) +(\d)$", shell.text(f"{command} --out r.csv"))
    assert np.array(printed, int).tolist() == dl.read_table("r.csv").iloc[:, :4].to_numpy().tolist()


def test_a_mistyped_setting_is_pointed_out(shell):
    shell.write("s.csv", "a,b,response\n0,1,1\n1,0,2\n0.5,5,4\n0.5,0.5,3\n")
    warning = shell._run("fit s.csv --mixture a,b --model linear")[2]
    assert "row 4 has b at 5, outside 0 to 1; the blend of row 4 adds up to 5.5" in warning


@pytest.mark.parametrize("family", ["multinomial", None])
def test_only_an_unknown_noise_needs_a_run_to_spare(family):
    chances = "{'no': 1 / (1 + exp(a + b*x)), 'yes': 1 / (1 + exp(-a - b*x))}"
    options = {"family": family, "parameters": {"a": 0, "b": 0.5}}
    model = dl.Candidates.from_factors({"x": [0, 1]}, chances if family else "a + b*x", **options)
    fit = dl.fit_model(model, {"x": [0, 1], "no": [7, 3], "yes": [3, 7], "response": [1, 2]})
    _, cautions = advice.fit_conclusion(findings.Findings([findings.Finding(fit)], None, None))
    assert fit.residual_df == 0
    assert ("no stated precision" in str(cautions)) == fit.predict()["low"].isna().all()
