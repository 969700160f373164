import itertools

import numpy as np
import pandas as pd
import pytest

import designlab as dl
from designlab.tables.expressions import numbers_from

TABLE = pd.DataFrame(
    itertools.product([0, 1, 2], [0, 1, 2], [False, True], ["p", "q"]),
    columns=["a", "b", "ok", "k"],
)


@pytest.mark.parametrize(
    "text",
    [
        "(a>0) + (b>0)",
        "(a>0) - (b>0)",
        "-(a>0)",
        "ok + ok*(b>0) - (k=='p')",
        "(not ok) + (0 < a < 2) + (b in (0, 2))",
        "(a>0 and b>0) + (a>1 or ok)",
        "exp(a>0) / (1 + (b>0))",
        "ok",
    ],
)
def test_a_truth_is_0_or_1_in_every_kind_of_expression(text):
    # Python's own arithmetic, one row at a time.
    rows = TABLE.to_dict("records")
    expected = np.array([eval(text, {"exp": lambda v: np.e**v}, row) for row in rows], dtype=float)
    np.testing.assert_allclose(numbers_from(text, TABLE, {}), expected)
    term = dl.Candidates.from_table(TABLE, f"0 + I(1*({text}))")
    np.testing.assert_allclose(np.ravel(term), expected)
    noisy = dl.Candidates.from_table(TABLE, "1", variance=f"({text}) + 2")
    np.testing.assert_allclose(np.ravel(noisy) ** -2, expected + 2)
    limit = (expected.min() + expected.max()) / 2
    kept = dl.Candidates.from_table(TABLE, "1", where=f"({text}) <= {limit}")
    assert kept.settings().index.tolist() == np.flatnonzero(expected <= limit).tolist()


@pytest.mark.parametrize(
    "where",
    ["(a>0)+(b>0)+(c>0)+(d>0)<=2", lambda f: (f.a > 0) + (f.b > 0) + (f.c > 0) + (f.d > 0) <= 2],
)
def test_at_most_two_factors_on(where):
    candidates = dl.Candidates.from_factors(dict.fromkeys("abcd", "0,1"), "linear", where)
    assert len(candidates) == 11
    assert candidates.settings().sum(axis=1).max() == 2


@pytest.mark.parametrize(
    ("where", "same"),
    [
        ("(a>0) * (b>0)", "a > 0 and b > 0"),
        ("(a>0) + (b>0)", "a > 0 or b > 0"),
        (lambda f: (f.a > 0) + (f.b > 0), "a > 0 or b > 0"),
        ("ok", "ok == True"),
        ("~ok & (k in ('p'))", "ok != 'true' and k != 'q'"),
    ],
)
def test_other_spellings_of_a_condition(where, same):
    first, second = (dl.Candidates.from_table(TABLE, "1", where=w) for w in (where, same))
    assert len(first) < len(TABLE)
    assert first.settings().equals(second.settings())


@pytest.mark.parametrize(
    ("where", "cause"),
    [
        ("-(a>0)", "true or false"),
        ("not a", "true or false"),
        ("(a>0)^(b>0)", "!="),
        ("1 in a", "whole column"),
    ],
)
def test_a_doubtful_condition_is_refused(where, cause):
    with pytest.raises(dl.DesignError, match=cause):
        dl.Candidates.from_table(TABLE, "1", where=where)


def test_a_tilde_inside_a_term_is_no_response():
    candidates = dl.Candidates.from_table(TABLE, "y ~ 0 + I(~(a > 0))")
    assert np.ravel(candidates).tolist() == (TABLE["a"] == 0).tolist()


def test_powers_of_ten_and_of_whole_numbers():
    candidates = dl.Candidates.from_factors({"x": [-1, 2, 100]}, "0 + exp10(x)", "x**12 < 1e23")
    np.testing.assert_allclose(np.ravel(candidates), [0.1, 100])


def test_a_huge_row_does_not_blur_a_small_bound():
    table = {"c": [1e-12, 1e-11, 1e-10, 1e3]}
    assert len(dl.Candidates.from_table(table, "1", where="c >= 1e-11")) == 3


@pytest.mark.parametrize(
    "text",
    [
        "x/x.max()",
        "x - x.min()",
        "x/x.std()",
        "x.rank()",
        "x.cumsum()",
        "x.shift(1).fillna(0)",
        "x/np.size(x)",
        "x/np.max(x)",
        "x > x.median()",
        "np.minimum(x, x.quantile(0.8))",
        "x - x.iloc[0]",
    ],
)
@pytest.mark.parametrize("levels", [[1, 2, 3, 4], [4, 1, 3, 2]])
def test_a_value_that_depends_on_the_other_rows_is_refused(text, levels):
    for model, options in [(f"I({text})", {}), ("x", {"variance": f"9 + ({text})"})]:
        with pytest.raises(dl.DesignError, match="depends on the other rows"):
            dl.Candidates.from_factors({"x": levels}, model, **options)


@pytest.mark.parametrize("model", ["lag(x)", "I(x*len(x))", "C(x > x.mean())", "scale(x/x.max())"])
def test_other_terms_that_see_the_other_rows(model):
    with pytest.raises(dl.DesignError, match="depends on the other rows"):
        dl.Candidates.from_factors({"x": [1, 2, 3, 4]}, model)


@pytest.mark.parametrize("model", ["center(x)", "standardize(x)", "poly(x, 3)", "0 + cr(x, df=3)"])
def test_transforms_that_remember_the_candidates(model):
    candidates = dl.Candidates.from_factors({"x": [1, 2, 3, 4, 9]}, model)
    np.testing.assert_allclose(candidates.transform({"x": [3]}), np.asarray(candidates)[[2]])


def test_a_condition_sees_all_the_rows_or_is_refused():
    assert len(dl.Candidates.from_table({"x": range(9)}, "x", where="x > x.median()")) == 4
    with pytest.raises(dl.DesignError, match="depends on the other rows"):
        dl.Candidates.from_factors(dict.fromkeys("xy", "0:1:400"), "x", "x > x.median()")


def test_the_best_eight_runs_with_at_most_two_factors_on():
    where = "(a>0)+(b>0)+(c>0)+(d>0)<=2"
    candidates = dl.Candidates.from_factors(dict.fromkeys("abcd", "0,1"), "linear", where)
    rows = np.array([(1, *run) for run in itertools.product((-1, 1), repeat=4) if sum(run) <= 0])
    designs = rows[list(itertools.combinations_with_replacement(range(11), 8))]
    best = np.linalg.det(designs.transpose(0, 2, 1) @ designs / 8).max() ** (1 / 5)
    assert best == pytest.approx(0.9440875, abs=5e-8)
    assert dl.exact_design(candidates, 8).value == pytest.approx(best)
