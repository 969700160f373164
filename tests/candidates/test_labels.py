import numpy as np
import pytest

import designlab as dl
from designlab.cli import main

VERSIONS = "version,well,phone,x\n1.1,12E3,+4412345,1\n1.10,1E2,+15,2\n1.2,3E1,+7,4\n"
NESTED = "additive,dose,temp\nnone,NA,20\nX,1,20\nX,2.50,40\nY,1,40\nY,3,20\nY,2,20\n"


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "table.csv").write_text(text)
        return str(tmp_path / "table.csv")

    return save


@pytest.mark.parametrize("label", ["__other__", "net_v0_big", "_v0_", "a ** b", "it's linear . ~"])
def test_labels_are_only_text(label):
    factors = {"dose": [0, 1], "m": ["base", label]}
    for term in ("m", "C(m)"):
        candidates = dl.Candidates.from_factors(factors, f"dose + {term}")
        assert candidates.terms == ["Intercept", "dose", f"{term}[T.{label}]"]
        assert np.asarray(candidates)[:, 2].tolist() == [0, 1, 0, 1]
    candidates = dl.Candidates.from_factors(factors, f"I(m == {label!r})")
    assert (candidates.terms[1], candidates.types) == (f"I(m == {label!r})", {"m": "category"})


def test_an_unknown_level_is_not_coded_as_the_reference():
    with pytest.raises(dl.DesignError, match=r"'z' is not one of the levels y, x of C\(m\)"):
        dl.Candidates.from_factors({"m": "x,y,z"}, "C(m, levels=['y', 'x'])")
    with pytest.raises(dl.DesignError, match="'4' is not one of the levels 0, 1"):
        dl.Candidates.from_factors({"x": [0, 1, 2, 3]}, "C(x // 2)").transform({"x": [9]})


def test_labels_that_are_equal_as_numbers(saved):
    table = dl.read_table(saved(VERSIONS))
    candidates = dl.Candidates.from_table(table, "C(version)")
    assert candidates.settings()["version"].tolist() == ["1.1", "1.10", "1.2"]
    assert candidates.transform(table).tolist() == [[1, 0, 0], [1, 1, 0], [1, 0, 1]]
    grid = dl.Candidates.from_factors({"version": "1.1,1.10,1.2"}, "C(version)")
    assert grid.terms == candidates.terms
    assert len(dl.Candidates.from_table(table, "x", where="version != '1.10'")) == 2


def test_a_number_finds_its_level_however_it_was_printed(saved):
    table = dl.read_table(saved("dose\n0.50\n2.00\n10.00\n"))
    candidates = dl.Candidates.from_table(table, "C(dose, contr.treatment(2))")
    assert candidates.transform({"dose": [0.5, 2, 10]}).tolist() == [
        [1, 1, 0],
        [1, 0, 0],
        [1, 0, 1],
    ]
    thirds = dl.Candidates.from_factors({"x": "0:1:4"}, "C(x)")
    assert thirds.transform({"x": [0.333333333]}).tolist() == [[1, 1, 0, 0]]


def test_groups_and_carried_columns_keep_their_text(saved, tmp_path):
    out = str(tmp_path / "runs.csv")
    quotas = ["--group", "version", "--quota", "1.10=2", "--quota", "1.1=1", "--quota", "1.2=1"]
    assert (
        main(["solve", saved(VERSIONS), "--model", "x", "--runs", "4", *quotas, "--out", out]) == 0
    )
    sheet = dl.read_table(out, text=["version", "well", "phone"]).sort_values("x")
    assert sheet["version"].tolist() == ["1.1", "1.10", "1.10", "1.2"]
    assert sheet[["well", "phone"]].iloc[0].tolist() == ["12E3", "+4412345"]


@pytest.mark.parametrize("blank", ["NA", "", "-"])
@pytest.mark.parametrize("where", ["additive != 'none'", "dose > 0 and additive != 'none'"])
def test_types_follow_from_the_rows_that_are_kept(saved, where, blank):
    table = dl.read_table(saved(NESTED.replace("NA", blank)))
    candidates = dl.Candidates.from_table(table, "additive + dose + temp", where=where)
    assert candidates.terms == ["Intercept", "additive[T.Y]", "dose", "temp"]
    assert candidates.settings()["dose"].tolist() == [1, 2.5, 1, 3, 2]


def test_a_level_that_is_ruled_out_of_a_grid_is_no_level():
    candidates = dl.Candidates.from_factors({"k": "A,B,C"}, "k", "k != 'A'")
    assert candidates.terms == ["Intercept", "k[T.C]"]


@pytest.mark.parametrize(
    "names",
    [["water", "2-propanol", "dmso", "thf"], ["1-butanol", "2-butanol", "1,4-dioxane", "thf"]],
)
def test_names_that_start_with_a_digit_label_the_rows(names):
    table = {"name": names, "bp": [100, 82, 189, 66], "polarity": [1, 0.55, 0.44, 0.2]}
    assert dl.Candidates.from_table(table, "linear").terms == ["Intercept", "bp", "polarity"]
    with pytest.raises(dl.NotEstimableError, match="name differs on every row"):
        dl.Candidates.from_table(table, "name + bp")


def test_mistyped_numbers_are_no_row_labels():
    with pytest.raises(dl.DesignError, match="'2O' is not a number"):
        dl.Candidates.from_table({"dose": ["10", "2O", "30"], "x": [1, 2, 4]}, "linear")
