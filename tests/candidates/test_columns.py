import numpy as np
import pandas as pd
import pytest

import designlab as dl


def test_integer_codes_are_echoed_and_can_be_overridden():
    table = pd.DataFrame({"site": range(1, 21)})
    as_number = dl.Candidates.from_table(table, "site")
    assert "site  number, 1 to 20" in str(as_number)
    for model, types in [("site", {"Site": "category"}), ("C(site)", None)]:
        as_category = dl.Candidates.from_table(table, model, types=types)
        assert (as_category.types, as_category.shape) == ({"site": "category"}, (20, 20))
        assert as_category.transform({"site": [2.0, "2"]})[:, 1].tolist() == [1, 1]


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        ([1, 2, np.nan, 4], "empty"),
        (["x", "y", " ", "x"], "empty"),
        (["x", "y", None, "x"], "empty"),
        ([1, 2, np.inf, 4], "infinite"),
        (["1", "2", "3o", "4"], "'3o' is not a number"),
        (["1,5", "2,5", "n/a", "4"], "'n/a' is not a number"),
        ([1, 2, "5%", "6%"], "'5%' is not a number"),
        (["10", "20", "05", "40"], "may be a number or a label"),
        (["low", "low", "low\u200b", "high"], "another spelling of 'low'"),
        (["low", "low", "Low", "high"], "another spelling of 'low'"),
    ],
)
def test_a_bad_cell_is_named_by_row_and_column(cells, cause):
    table = pd.DataFrame({"good": range(4), "bad": cells}, index=[10, 11, 12, 13])
    with pytest.raises(dl.DesignError, match=f"row 12 .*column 'bad'.*{cause}"):
        dl.Candidates.from_table(table, "bad")
    assert len(dl.Candidates.from_table(table, "good")) == 4


@pytest.mark.parametrize("others", [["NA"] * 3, ["10 mg", "20 mg", "30mg"], ["#N/A", "-", "?"]])
def test_a_few_numbers_among_units_or_gaps_are_no_category(others):
    with pytest.raises(dl.DesignError, match=r"row 1 .*is not a number"):
        dl.Candidates.from_table({"dose": ["5", *others]}, "dose")


def test_declared_types_settle_doubtful_columns():
    table = {"arm": ["1", "2", "control"], "allele": ["a", "A", "a"], "minute": ["05", "10", "25"]}
    types = {"arm": "category", "allele": "category", "minute": "number"}
    assert dl.Candidates.from_table(table, "arm", types=types).shape == (3, 3)
    candidates = dl.Candidates.from_table(table, "allele + minute", types=types)
    assert np.asarray(candidates).tolist() == [[1, 1, -1], [1, 0, -0.5], [1, 1, 1]]


def test_named_models_pass_over_row_labels():
    table = {"rownames": [1, 2, 3], "name": ["p", "q", "r"], "x": [0, 5, 1], "response": np.nan}
    assert dl.Candidates.from_table(table, "linear").terms == ["Intercept", "x"]


def test_pandas_types():
    table = pd.DataFrame(
        {
            "size": pd.Categorical(["big", "small"] * 3, categories=["small", "unused", "big"]),
            "flag": [True, True, False, False, True, True],
            7: pd.array([1, 2, 3, 5, 8, 13], dtype="Int64"),
        }
    )
    candidates = dl.Candidates.from_table(table, "linear")
    assert candidates.terms == ["Intercept", "size[T.big]", "flag[T.True]", "7"]


def test_the_table_is_copied_and_keeps_its_labels():
    table = pd.DataFrame({"x": [0.0, 1.0, 2.0, 3.0], "note": list("pqrs")}, index=list("abcd"))
    candidates = dl.Candidates.from_table(table, "x", where="x > 0 and note != 'r'")
    table.loc["b", "x"] = 99
    assert candidates.settings().to_dict("index") == {
        "b": {"x": 1, "note": "q"},
        "d": {"x": 3, "note": "s"},
    }
    with pytest.raises(dl.DesignError, match="from 0 to 1"):
        candidates.settings([2])
