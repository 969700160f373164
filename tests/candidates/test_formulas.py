import itertools

import numpy as np
import pandas as pd
import pytest

import designlab as dl

FACTORS = {"a": [1, 2, 3, 5], "b": [10, 20, 40], "k": ["y", "x"]}


def grid(model, **options):
    return dl.Candidates.from_factors(FACTORS, model, **options)


def test_features_of_a_named_model():
    expected = [
        [1, a, b, k, a * a, b * b, a * b, a * k, b * k]
        for a, b, k in itertools.product([-1, -0.5, 0, 1], [-1, -1 / 3, 1], [0, 1])
    ]
    candidates = grid("quadratic")
    np.testing.assert_allclose(candidates, expected, atol=1e-15)
    assert candidates.terms[3:7] == ["k[T.x]", "I(a**2)", "I(b**2)", "a:b"]


@pytest.mark.parametrize(
    ("model", "same"),
    [
        ("linear", "a + b + k"),
        ("Interactions", "(a + b + k)^2"),
        ("quadratic(a, b) + k", "a*b + I(a^2) + I(b**2) + k"),
        ("y ~ .", "A + B + K"),
    ],
)
def test_other_spellings_of_a_model(model, same):
    assert sorted(grid(model).terms) == sorted(grid(same).terms)


@pytest.mark.parametrize(
    "model",
    ["a*b", "a + I(a**2) + I(a**3)", "0 + k + a", "a*k", "poly(a, 2) + b", "I(a*b) + a + b"],
)
def test_numbers_are_coded_when_that_keeps_the_span(model):
    coded, raw = grid(model), grid(model, coding="raw")
    assert coded.coding.startswith("coded")
    assert np.linalg.matrix_rank(np.hstack([coded, raw])) == len(raw.terms)


@pytest.mark.parametrize(
    "model",
    ["0 + a + b", "0 + a + a:b", "log(a)", "I(a == 2)", "I(a in (2, 3))", "k + C(a > 2)"],
)
def test_raw_values_are_used_when_coding_would_change_the_model(model):
    assert grid(model).coding.startswith("raw")
    np.testing.assert_array_equal(grid(model), grid(model, coding="raw"))


def test_a_huge_offset_does_not_hide_a_changed_span():
    factors = {"t": 1e6 + np.arange(5)}
    assert dl.Candidates.from_factors(factors, "quadratic").coding.startswith("coded")
    with pytest.warns(dl.DesignWarning, match="lacks"):
        cubic = dl.Candidates.from_factors(factors, "t + I(t**3)", drop_aliased=True)
    assert cubic.coding.startswith("raw")


def test_a_model_of_the_mean_alone():
    assert np.asarray(grid("1")).tolist() == [[1]] * 24


def test_the_coding_can_be_forced():
    assert np.asarray(grid("0 + a", coding="coded")).min() == -1
    with pytest.raises(dl.DesignError, match="coding must be"):
        grid("a", coding="yes")


@pytest.mark.parametrize("model", ["quadratic", "log(a) + bs(b, df=2, degree=2)", "scale(a):k"])
def test_transform_repeats_the_candidates_features(model):
    candidates = grid(model)
    others = candidates.settings([7, 2]).rename(columns=str.upper).astype({"K": str})
    np.testing.assert_allclose(candidates.transform(others), np.asarray(candidates)[[7, 2]])


def test_transform_extrapolates_numbers_but_knows_no_new_level():
    assert grid("a + k").transform({"a": [7], "k": ["x"]}).tolist() == [[1, 2, 1]]
    with pytest.raises(dl.DesignError, match="'z' is not one of the levels y, x"):
        grid("a + k").transform({"a": [7], "k": ["z"]})


@pytest.mark.parametrize(
    "name", ["yrs.since.phd", "flow rate", "Temp (°C)", "größe", "C", "I", "log", "lambda", "2nd"]
)
@pytest.mark.parametrize("quote", ["", "`"])
def test_any_name_can_stand_in_a_formula(name, quote):
    table = pd.DataFrame({name: [0, 1, 2, 4], "flow": [1, 0, 0, 0]})
    written = quote + name.upper() + quote if name.isascii() else quote + name + quote
    candidates = dl.Candidates.from_table(table, f"{written} + I({written}**2) + C(flow)")
    assert candidates.terms == ["Intercept", name, f"I({name}**2)", "C(flow)[T.1]"]
    assert np.asarray(candidates)[:, 2].tolist() == [1, 0.25, 0, 1]


def test_names_and_labels_in_a_table_are_never_evaluated():
    table = pd.DataFrame({"{1/0}": [0, 1, 2, 3], "`a` + 1/0": ["I(1/0)", "}", "}", "I(1/0)"]})
    assert dl.Candidates.from_table(table, "interactions").shape == (4, 4)


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        ("a + a**2", r"write I\(a\*\*2\)"),
        ("a + a^2", r"write I\(a\*\*2\)"),
        ("(a)^3 + b", r"write I\(\(a\)\*\*3\)"),
        ("log(a)**2", r"write I\(log\(a\)\*\*2\)"),
        ("a + dose", "no column 'dose'"),
        ("log(dose)", "no column 'dose'"),
        ("tanh(a)", "no function 'tanh'"),
        ("a +", "cannot use the model"),
        ("a + (b", "cannot use the model"),
        ("a | b", "one formula"),
        ("0", "at least one term"),
        ("", "empty"),
        ("log(a - 1)", r"log\(a - 1\) is not finite at a = 1"),
        ("I(a - a.mean())", "depends on the other rows"),
        ("a + I(2*a)", r"I\(2 \* a\) is aliased with a"),
        ("a + b + I(a + b)", "aliased with .*a, b"),
        (None, "must be a formula"),
    ],
)
def test_a_bad_model_is_refused_with_the_cause(model, cause):
    with pytest.raises(dl.DesignError, match=cause):
        grid(model)


@pytest.mark.parametrize("constant", [2.5, 0, "x"])
def test_a_constant_column_is_named(constant):
    table = pd.DataFrame({"a": [1, 2, 3], "b": constant})
    with pytest.raises(dl.NotEstimableError, match=r"b is constant.*More runs cannot help"):
        dl.Candidates.from_table(table, "a + b")
    reduced = dl.Candidates.from_table(table, "a + b", drop_aliased=True)
    assert (reduced.terms, reduced.dropped) == (["Intercept", "a"], ["b"])
    assert reduced.transform(table).tolist() == [[1, -1], [1, 0], [1, 1]]


def test_a_square_needs_three_levels():
    with pytest.raises(dl.NotEstimableError, match="b has 2 levels"):
        dl.Candidates.from_factors({"a": [0, 1, 2], "b": [0, 1]}, "quadratic")


def test_ill_conditioned_terms_are_not_taken_for_aliased():
    powers = " + ".join(f"I(x**{k})" for k in range(1, 12))
    assert dl.Candidates.from_factors({"x": "0:1:101"}, powers, coding="raw").shape == (101, 12)


def test_too_many_columns_are_refused_before_they_are_built():
    table = pd.DataFrame({"id": np.arange(100_000)})
    with pytest.raises(dl.DesignError, match=r"100,000 columns .* limit of 1,000"):
        dl.Candidates.from_table(table, "C(id)")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a - b", {"a": 1, "b": -1}),
        ("(a + 2*b:a)/4", {"a": 0.25, "a:b": 0.5}),
        ("I(a^2) - intercept", {"I(a**2)": 1, "Intercept": -1}),
        ("k[x] - k[y]", {"k[T.x]": 1}),
        ("y - x + a:k[T.x]", {"k[T.x]": -1, "a:k[T.x]": 1}),
    ],
)
def test_contrasts_by_name(text, expected):
    candidates = grid("quadratic")
    assert candidates.contrast(text).tolist() == [expected.get(t, 0) for t in candidates.terms]


@pytest.mark.parametrize(
    ("text", "cause"),
    [("a * b", "not linear"), ("a - z", "no term 'z'"), ("a - a", "must depend"), ("a -", "read")],
)
def test_a_bad_contrast(text, cause):
    with pytest.raises(dl.DesignError, match=cause):
        grid("quadratic").contrast(text)
