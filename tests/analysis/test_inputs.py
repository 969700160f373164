"""What the verbs accept, and what their results survive."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import designlab as dl

MODEL = dl.Candidates.from_factors({"x": "0:4:5", "g": "A,B"}, "x*g")
RESPONSES = np.random.default_rng(0).normal(size=10)
SHEET = MODEL.settings().set_axis(range(2, 12)).assign(response=RESPONSES)


@pytest.fixture(scope="module")
def design():
    return dl.exact_design(MODEL, None, blocks=[5, 5], restarts=1)


def test_responses_may_be_given_as_values():
    expected, settings = dl.fit_model(MODEL, SHEET).coefficients, SHEET[["x", "g"]]
    for form in (RESPONSES, list(RESPONSES), pd.Series(RESPONSES), SHEET["response"].iloc[::-1]):
        fit = dl.fit_model(MODEL, settings, response=form)
        pd.testing.assert_frame_equal(fit.coefficients, expected)
    assert dl.fit_model(MODEL, settings, response=[None, *RESPONSES[1:]]).missing == [2]


def test_an_exact_design_is_a_sheet_and_runs_already_done(design):
    sheet = MODEL.settings(design.runs).assign(block=design.blocks, response=RESPONSES)
    fits = dl.fit_model(MODEL, design, response=RESPONSES), dl.fit_model(MODEL, sheet)
    pd.testing.assert_frame_equal(*(fit.coefficients for fit in fits))
    fit = dl.fit_model(MODEL, design, response=3 * sheet["x"])
    np.testing.assert_allclose(fit.residuals["observed"], 3 * sheet["x"])
    terms = (dl.evaluate_design(MODEL, SHEET, "D", existing=each).terms for each in (design, sheet))
    pd.testing.assert_frame_equal(*terms)


def test_a_series_is_matched_by_its_labels():
    counts = pd.Series(np.arange(1, 11))
    terms = (dl.evaluate_design(MODEL, each, "D").terms for each in (counts.values, counts[::-1]))
    pd.testing.assert_frame_equal(*terms)
    fit, slope = dl.fit_model(MODEL, SHEET), pd.Series([0, 1, 0, 0], MODEL.terms)[::-1]
    assert fit.contrast(slope)["estimate"].item() == fit.coefficients.loc["x", "estimate"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"response": RESPONSES[:9]}, "each of the 10 runs"),
        ({"response": ["response", "x"]}, "one at a time"),
        ({"response": pd.Series(RESPONSES, list("abcdefghij"))}, "to_numpy"),
        ({"response": sparse.eye_array(10)}, "response"),
        ({"block": SHEET["g"]}, "column's name"),
    ],
)
def test_refusals_name_their_cause(options, message):
    with pytest.raises(dl.DesignError, match=message):
        dl.fit_model(MODEL, SHEET, **options)


def test_every_result_can_be_pickled(design):
    counts = dl.Candidates.from_factors({"x": "0:4:5"}, "x", family="poisson", parameters=[0, 0])
    results = [
        dl.fit_model(MODEL, SHEET),
        dl.fit_model(counts, SHEET, response=range(10)),
        dl.evaluate_design(MODEL, design, "D", omitted="quadratic"),
        dl.compare_designs(MODEL, {"one": design}, "D"),
        dl.runs_needed(MODEL, sizes=[8], effect=9, restarts=1),
    ]
    copies = pickle.loads(pickle.dumps(results))
    assert list(map(str, copies)) == list(map(str, results))
    pd.testing.assert_frame_equal(copies[1].best(), results[1].best())


@pytest.mark.parametrize("goal", ["max", "min", 0.7])
def test_rounding_does_not_choose_among_equally_good_candidates(goal):
    model = dl.Candidates.from_factors({"a": "0:3:4", "b": "0:1:4"}, "linear", coding="raw")
    rng, sheet = np.random.default_rng(0), model.settings()
    for _ in range(5):
        nudged = (0.1 + 0.3 * sheet["a"]) * (1 + rng.integers(-4, 5, 16) * 2.0**-52)
        best = dl.fit_model(model, sheet, response=nudged).best(goal, 3)
        assert (best.index % 4).tolist() == [0, 1, 2]


def test_a_small_lead_on_a_large_offset_is_no_tie():
    line = dl.Candidates.from_factors({"x": "0:3:4"}, "x")
    fit = dl.fit_model(line, line.settings(), response=1e7 + np.arange(4) / 1000)
    assert fit.best().index.item() == 3


def test_rounding_does_not_reorder_equal_correlations_or_biases():
    model = dl.Candidates.from_factors(dict.fromkeys("abc", "-1:1:3"), "linear")
    runs, rng = model.settings([0, 0, 26, 26, 26, 2, 6, 18]), np.random.default_rng(0)
    texts = {
        str(dl.evaluate_design(model, nudged, "D", omitted="interactions")).split("most correl")[1]
        for nudged in (runs * (1 - rng.integers(5, size=(8, 3)) * 2.0**-52) for _ in range(5))
    }
    assert len(texts) == 1
    assert "terms are a and b" in texts.pop()


@pytest.mark.parametrize("name", ["response", "yield"])
@pytest.mark.parametrize("word", ["NA", "failed"])
def test_a_word_among_earlier_results_is_no_result(name, word):
    done = SHEET[["x", "g"]].assign(**{name: [word, *map(str, RESPONSES[1:])], "note": "as usual"})
    with pytest.warns(dl.DesignWarning, match=f"1 of 10 runs have no {name} "):
        dl.evaluate_design(MODEL, SHEET, "D", existing=done)
