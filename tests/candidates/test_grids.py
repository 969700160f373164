import itertools
import math
import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import designlab as dl

TENTHS = np.arange(0, 1.01, 0.1)


@pytest.mark.parametrize(
    ("where", "in_whole_tenths"),
    [
        ("0.2 <= x1 + x2 <= 0.8", lambda i, j: 2 <= i + j <= 8),
        ("x1 >= 0.3 & x2 <= 0.7 | x1 == 0", lambda i, j: (i >= 3 and j <= 7) or i == 0),
        ("0.3 < x1 + x2 < 0.7", lambda i, j: 3 < i + j < 7),
        ("x1 + x2 - 0.3 <= 0 or not x1^2 < 0.49", lambda i, j: i + j <= 3 or i >= 7),
        (["x1 + x2 != 0.3", "x1 in (0.1, 0.3, 0.7)"], lambda i, j: i + j != 3 and i in (1, 3, 7)),
        (lambda d: (d.x1 + d.x2 >= 0.3) & (d["x1"] + d["x2"] <= 0.6), lambda i, j: 3 <= i + j <= 6),
        (lambda d: np.abs(d.sum(axis=1)).between(0.3, 0.6), lambda i, j: 3 <= i + j <= 6),
    ],
)
def test_rounding_error_never_moves_a_point_off_a_boundary(where, in_whole_tenths):
    candidates = dl.Candidates.from_factors({"x1": TENTHS, "x2": TENTHS}, "linear", where)
    pairs = itertools.product(range(11), repeat=2)
    expected = [[i / 10, j / 10] for i, j in pairs if in_whole_tenths(i, j)]
    assert candidates.settings().to_numpy().tolist() == expected


def test_a_tolerance_widens_the_region():
    candidates = dl.Candidates.from_factors({"x": "0:1:11"}, "x", "x <= 0.495", tolerance=0.01)
    assert len(candidates) == 6


@pytest.mark.parametrize(
    ("factors", "where", "cause"),
    [
        ({"x": "1:0:3"}, None, "LOW must be below HIGH"),
        ({"x": "0:1:2:3"}, None, "LOW:HIGH:LEVELS"),
        ({"x": "0:1:2.5"}, None, "whole number"),
        ({"x": [1, 2, 2]}, None, "level 2 twice"),
        ({"x": "10,2O,30"}, None, "'2O' is not a number"),
        ({"x": "A,,B"}, None, "empty"),
        ({"x": []}, None, "at least one level"),
        ({"x": 3}, None, "as a list"),
        ({"x": [0, np.nan]}, None, "NaN"),
        ({}, None, "must map names to levels"),
        ({"x": [0, 1]}, "x > 2", "none meets"),
        ({"x": [0, 1]}, "x = 1", "=="),
        ({"x": [0, 1]}, "x + 1", "true or false"),
        ({"x": [0, 1]}, "z > 1", "no column 'z'"),
        ({"x": "0:1:1e15"}, None, "limit is 10,000,000"),
        ({"x": range(10**9)}, None, "limit is 10,000,000"),
    ],
)
def test_bad_factors_are_refused_with_the_cause(factors, where, cause):
    with pytest.raises(dl.DesignError, match=cause):
        dl.Candidates.from_factors(factors, "linear", where)


@pytest.mark.parametrize(("names", "where"), [("abcde", None), ("abc", "a < b")])
def test_a_grid_too_large_to_list_is_a_region(names, where):
    candidates = dl.Candidates.from_factors(dict.fromkeys(names, "0:1:2000"), "linear", where)
    assert candidates.scope.startswith("the whole region: 2,000 levels of a")


def test_levels_far_apart_in_size_are_kept():
    doses = [0, 1e-15, 1 / 3, 1]
    assert dl.Candidates.from_factors({"x": doses}, "x").settings()["x"].tolist() == doses


@pytest.mark.parametrize(
    ("model", "n_levels", "options"),
    [
        ("quadratic", 43, {}),
        ("quadratic", 83, {"where": "a + b <= 4 or k == 'y'"}),
        ("quadratic", 123, {"where": "b == 2 or b == 3 or b == 1"}),
        ("log(a + 1)*k*b + bs(c, df=4)", 43, {}),
        ("log(a)*k + b*c", 83, {"where": "a > 0"}),
        ("sin(a*b) + c*k", 95, {}),
        (
            "a + k + b + c",
            111,
            {"family": "poisson", "parameters": [0, 1, -1, 0.5, 1, 1], "variance": "b"},
        ),
    ],
)
def test_a_generated_grid_equals_the_same_rows_as_a_table(model, n_levels, options):
    # Just too large to be stored under its model, and filtered in several blocks.
    factors = {"a": "0:2:121", "k": "x,y,z", "b": "1:3:9", "c": f"-1:1:{n_levels}"}
    lazy = dl.Candidates.from_factors(factors, model, **options)
    stored = np.asarray(dl.Candidates.from_table(lazy.settings(), model, **options))
    if "bs" in model:  # its knots are quantiles of a sample
        stored = lazy.transform(lazy.settings())
    assert not hasattr(lazy.source, "array")
    edges = np.array([0, 0.0011, 0.3, 0.31, 1]) * len(lazy)
    with ThreadPoolExecutor(4) as threads:
        chunks = list(threads.map(lazy.source.chunk, edges[:-1].astype(int), edges[1:].astype(int)))
    np.testing.assert_allclose(np.vstack(chunks), stored, atol=1e-13)
    picks = np.random.default_rng(0).integers(len(lazy), size=50)
    np.testing.assert_allclose(lazy.source.take(picks), stored[picks], atol=1e-13)


def test_a_grid_of_a_billion_points_is_not_stored():
    tracemalloc.start()
    candidates = dl.Candidates.from_factors(dict.fromkeys("abc", "0:10:1001"), "quadratic")
    last = candidates.source.chunk(len(candidates) - 10_000, len(candidates))[-1]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (len(candidates), last.tolist()) == (1001**3, [1] * 10)
    assert peak < 50e6
    with pytest.raises(dl.DesignError, match="limit"):
        np.asarray(candidates)


@pytest.mark.parametrize("options", [{}, {"variance": "1 + a", "where": "a + b < 1.5"}])
def test_candidates_can_be_sent_to_another_process(options):
    candidates = dl.Candidates.from_factors(dict.fromkeys("ab", "0:1:999"), "quadratic", **options)
    copy = pickle.loads(pickle.dumps(candidates))
    np.testing.assert_array_equal(copy.source.chunk(5, 9000), candidates.source.chunk(5, 9000))
    np.testing.assert_array_equal(*(c.transform({"a": [3], "b": [2]}) for c in (copy, candidates)))


def test_a_rare_row_keeps_a_term_of_a_large_grid_estimable():
    factors = dict.fromkeys("ab", "0:1:1001")
    assert dl.Candidates.from_factors(factors, "a + b + I(a == 0.3):I(b == 0.7)").shape[1] == 4


def test_a_mixture_is_the_simplex_lattice():
    candidates = dl.Candidates.from_mixture(list("abcde"), "quadratic", steps=6)
    blends = candidates.settings().to_numpy()
    assert candidates.shape == (math.comb(10, 4), 15)
    assert len(np.unique(blends, axis=0)) == len(blends)
    np.testing.assert_allclose(blends.sum(axis=1), 1)
    np.testing.assert_array_equal(np.asarray(candidates)[:, :5], blends)


def test_a_mixture_with_process_factors_and_bounds():
    factors = {"oven": "gas,electric", "minutes": "10:30:3"}
    for model, n_terms in [("linear", 5), ("interactions", 12), ("quadratic", 13)]:
        candidates = dl.Candidates.from_mixture(list("abc"), model, factors=factors, where="a>=0.7")
        assert candidates.shape == (10 * 6, n_terms)


def test_an_intercept_in_a_mixture_is_explained():
    blends = dl.Candidates.from_mixture(list("abc"), "linear").settings()
    with pytest.raises(dl.NotEstimableError, match="components a, b, c sum to 1"):
        dl.Candidates.from_table(blends, "quadratic")


def moments(candidates):
    rows = candidates.box_rows()
    return rows.T @ rows / len(rows)


@pytest.mark.parametrize("n_factors", [1, 3, 10])
def test_box_moments_are_those_of_the_uniform_distribution(n_factors):
    names = [f"x{k}" for k in range(n_factors)]
    candidates = dl.Candidates.from_factors(dict.fromkeys(names, "5:9:3"), "quadratic")

    def power(term, name):
        return 2 if term == f"I({name}**2)" else term.split(":").count(name)

    powers = np.array([[power(term, name) for name in names] for term in candidates.terms])
    total = powers[:, None] + powers
    expected = np.where(total % 2, 0, 1 / (total + 1)).prod(axis=2)
    np.testing.assert_allclose(moments(candidates), expected, atol=1e-12)


def test_box_moments_with_categories_and_linked_factors():
    factors = {"a": "0:1:3", "b": "0:1:3", "k": "x,y,z"}
    candidates = dl.Candidates.from_factors(factors, "k + exp(a + b)")
    expected = [1, 1 / 3, 1 / 3, (math.e - 1) ** 2]
    np.testing.assert_allclose(moments(candidates)[0], expected)


def test_a_mixture_is_averaged_over_the_simplex():
    candidates = dl.Candidates.from_mixture(list("abcd"), "linear")
    np.testing.assert_allclose(moments(candidates), (1 + np.eye(4)) / 20)
