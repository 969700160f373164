"""Screening designs: the classical constructions, aliasing, and terms that are only possible."""

import itertools

import numpy as np
import pytest

import designlab as dl
from designlab.regions.constructions import conference, hadamards
from tests.regions.oracles import cube, d_value, products, settings


def signs_of(design):
    return settings(design).filter(like="x").to_numpy(float)


@pytest.mark.parametrize("order", range(4, 92, 4))
def test_hadamard_matrices(order):
    assert hadamards(order)
    for matrix in hadamards(order):
        assert (abs(matrix) == 1).all()
        assert (matrix.T @ matrix == order * np.eye(order)).all()


@pytest.mark.parametrize("order", [*range(2, 21, 2), 24, 26, 28, 30, 40, 50])
def test_conference_matrices(order):
    matrix = conference(order)
    assert (abs(matrix) == 1 - np.eye(order)).all()
    assert (matrix.T @ matrix == (order - 1) * np.eye(order)).all()


@pytest.mark.parametrize(
    ("n_runs", "levels"), [(12, "-1:1"), (20, [-1, 1]), (28, [-1, 1]), (36, [-1, 1]), (44, "-1:1")]
)
def test_saturated_designs_are_orthogonal_and_proven(n_runs, levels):
    design = dl.exact_design(cube(n_runs - 1, "linear", levels), n_runs)
    rows = np.column_stack([np.ones(n_runs), signs_of(design)])
    assert (rows.T @ rows == n_runs * np.eye(n_runs)).all()
    assert design.status == "optimal"


def test_a_large_grid_keeps_its_own_positions():
    candidates = cube(19, "linear", ["low", "high"])
    design = dl.exact_design(candidates, 20)
    rows = candidates.transform(candidates.settings(design.runs))
    assert (design.candidates, design.proof_covers) == (candidates, "candidates")
    assert d_value(rows.T @ rows / 20) == pytest.approx(4 ** (-19 / 20))


def test_23_runs_come_near_the_record():
    assert 0.95 < dl.exact_design(cube(22, "linear", [-1, 1]), 23, restarts=4).value < 0.9577


@pytest.mark.parametrize(
    ("k", "n_runs", "levels"),
    [(8, 16, [-1, 1]), (8, 16, "-1:1"), (4, 8, [-1, 1]), (12, 24, "-1:1")],
)
def test_resolution_iv_where_it_is_free(k, n_runs, levels):
    design = dl.exact_design(cube(k, "linear", levels), n_runs)
    signs = signs_of(design)
    assert design.value == pytest.approx(1)
    assert not (signs.T @ products(signs)).any()
    assert "clear of two-factor interactions" in str(design)


def test_five_factors_in_16_runs_have_resolution_v():
    pairs = products(signs_of(dl.exact_design(cube(5, "linear", [-1, 1]), 16)))
    assert (pairs.T @ pairs == 16 * np.eye(10)).all()


def test_nine_factors_in_16_runs_have_the_least_aberration():
    design = dl.exact_design(cube(9, "linear"), 16)
    signs = signs_of(design)
    # Four words of length three, each of which aliases three main effects.
    assert (
        np.square(signs.T @ products(signs) / 16).sum()
        == 12
        == round(design._aliasing.sum_of_squares)
    )


def test_the_tie_is_broken_as_enumeration_would():
    grid = np.array(list(itertools.product([-1, 1], repeat=3)))
    rows = np.column_stack([np.ones(8), grid])
    every = [list(each) for each in itertools.combinations_with_replacement(range(8), 7)]
    volumes = np.array([round(np.linalg.det(rows[each].T @ rows[each])) for each in every])
    aliasing = [
        np.square(np.linalg.lstsq(rows[each], products(grid)[each])[0][1:]).sum() for each in every
    ]
    design = dl.exact_design(cube(3, "linear", [-1, 1]), 7)
    assert design._aliasing.sum_of_squares == pytest.approx(
        min(np.array(aliasing)[volumes == volumes.max()])
    )


@pytest.mark.parametrize(("k", "levels"), [(12, "-1:1"), (6, [-1, 0, 1])])
def test_omitted_squares_give_a_definitive_screening_design(k, levels):
    design = dl.exact_design(cube(k, "linear", levels), 2 * k + 1, omitted="quadratic", restarts=2)
    signs = signs_of(design)
    assert (signs.T @ signs == (2 * k - 2) * np.eye(k)).all()
    assert not (signs.T @ np.column_stack([products(signs), signs**2])).any()
    assert (
        np.linalg.matrix_rank(np.column_stack([np.ones(2 * k + 1), signs, signs**2])) == 2 * k + 1
    )


def test_no_more_is_sacrificed_than_stated():
    candidates = cube(6, "linear")
    none, some, much = (
        dl.exact_design(candidates, 12, omitted="interactions", sacrifice=share, restarts=4)
        for share in (0, 0.05, 0.2)
    )
    assert (none.value, some.value >= 0.95, much.value >= 0.8) == (pytest.approx(1), True, True)
    sums = [
        np.square(
            dl.evaluate_design(candidates, each, "D", omitted="interactions").alias_matrix.iloc[1:]
        )
        .to_numpy()
        .sum()
        for each in (none, some, much)
    ]
    assert sums == pytest.approx([each._aliasing.sum_of_squares for each in (none, some, much)])
    assert sums[0] >= sums[1] > sums[2] == 0
    assert "13.9% of the best value found is given up" in str(much)


def test_existing_runs_are_folded_over():
    candidates = cube(7, "linear", [-1, 1])
    first = dl.exact_design(candidates, 8)
    second = dl.exact_design(candidates, 8, existing=first, omitted="interactions")
    signs = np.vstack([signs_of(first), signs_of(second)])
    assert not (signs.T @ products(signs)).any()


@pytest.mark.parametrize("levels", [[-1, 1], "-1:1"])
def test_possible_terms_match_enumeration(levels):
    design = dl.exact_design(cube(3, "linear", levels), 5, possible="interactions", restarts=8)
    grid = np.array(list(itertools.product([-1, 1], repeat=3)))
    rows, prior = np.column_stack([np.ones(8), grid, products(grid)]), np.diag([0] * 4 + [4] * 3)
    every = map(list, itertools.combinations_with_replacement(range(8), 5))
    best = max(np.linalg.det(rows[each].T @ rows[each] + prior) for each in every) ** (1 / 7) / 5
    # Between the ends, a range allows a little more.
    assert best * (1 - 1e-9) <= design.value <= best * (1.001 if levels == "-1:1" else 1 + 1e-9)
    assert design.criterion == "D with a prior on 3 possible terms"


def test_a_supersaturated_design():
    signs = signs_of(dl.exact_design(cube(14, "1"), 8, possible="linear", restarts=4))
    assert not signs.sum(axis=0).any()
    # The least mean square that 14 balanced columns of 8 runs can have (Nguyen's bound).
    assert np.square(signs.T @ signs)[np.triu_indices(14, 1)].mean() == pytest.approx(64 / 13)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"omitted": "linear"}, "holds every term"),
        ({"possible": "linear"}, "already holds every term"),
        ({"possible": "interactions", "blocks": [4, 4]}, "does not go with"),
        ({"omitted": "quadratic", "sacrifice": 20}, "sacrifice"),
        ({"omitted": "x0:z"}, "z"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(dl.DesignError, match=message):
        dl.exact_design(cube(3, "linear"), 8, **options)


def test_equal_aliasing_is_spread_rather_than_complete():
    signs = signs_of(dl.exact_design(cube(30, "linear"), 32))
    assert abs(signs.T @ products(signs)).max() == 8


def test_two_labels_are_aliased_like_two_numbers():
    assert "by 1 × " in str(dl.exact_design(cube(3, "linear", ["lo", "hi"]), 4))


def test_squares_that_cannot_be_told_apart_are_pointed_out():
    assert "3 of the squares" in str(dl.exact_design(cube(4, "linear"), 9, omitted="quadratic"))


@pytest.mark.parametrize("term", ["exp(-x0)", "log(x0)", "abs(x0 - 3)"])
def test_a_further_term_is_a_function_of_the_natural_units(term):
    usual, raw = (cube(1, "x0", "1:10", coding=coding) for coding in ("auto", "raw"))
    first, second = (dl.exact_design(each, 6, possible=term, restarts=1) for each in (usual, raw))
    assert settings(first).x0.tolist() == settings(second).x0.tolist()
    runs = {"x0": [1, 2, 10]}
    aliases = dl.evaluate_design(usual, runs, "D", omitted=f"x0 + {term}").alias_matrix
    x = np.array(runs["x0"], float)
    values = {"e": np.exp(-x), "l": np.log(x), "a": abs(x - 3)}[term[0]]
    assert aliases.iloc[1, 0] == pytest.approx(np.polyfit((x - 5.5) / 4.5, values, 1)[0])


def test_a_named_omitted_model_covers_every_factor():
    signs = signs_of(dl.exact_design(cube(3, "x0 + x1"), 8, omitted="interactions", restarts=1))
    assert not (signs[:, :2].T @ np.column_stack([signs[:, 2], products(signs)])).any()
    assert "clear" in str(dl.exact_design(cube(3, "x0 + x1"), 4, omitted="linear", restarts=1))


def test_omitted_needs_effects():
    with pytest.raises(dl.DesignError, match="a model with effects"):
        dl.exact_design(cube(3, "1"), 4, omitted="linear")
