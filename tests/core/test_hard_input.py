import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import designlab as dl
from tests.oracles import exact_largest_variance, quadratic

ROWS = np.random.default_rng(0).standard_normal((60, 4))
SCALES = np.array([1e-9, 1e9, 1e-3, 1e3])


@pytest.mark.parametrize("solver", ["auto", "compiled", "frank-wolfe", "conic"])
def test_columns_scaled_from_1e_minus_9_to_1e9(solver):
    plain, scaled = (dl.optimal_design(rows, solver=solver) for rows in (ROWS, ROWS * SCALES))
    assert scaled.value == approx(plain.value, rel=2e-6)
    assert scaled.weights == approx(plain.weights, abs=1e-4)


def test_a_and_e_on_wild_scales_become_c_for_the_smallest_column():
    variance = dl.optimal_design(ROWS, dl.COptimal([1, 0, 0, 0])).value * 1e18
    assert dl.optimal_design(ROWS * SCALES, "A").value == approx(variance, rel=1e-5)
    assert dl.optimal_design(ROWS * SCALES, "E").value == approx(1 / variance, rel=1e-5, abs=0)


def test_low_rank_with_wild_scales():
    rows = np.column_stack([ROWS * SCALES, 2 * ROWS[:, 1] * SCALES[1]])
    design = dl.optimal_design(rows)
    assert design.rank == 4
    assert design.value == approx(dl.optimal_design(ROWS).value * 5 ** (1 / 4), rel=2e-6)
    with pytest.raises(dl.NotEstimableError):
        dl.optimal_design(rows, dl.COptimal([1, 1, 0, 0, 0]))


@pytest.mark.parametrize(("low", "high"), [(-1, 1), (0, 1), (0, 1000), (1, 3)])
def test_monomials_to_degree_11_hold_in_exact_arithmetic(low, high):
    rows = np.vander(np.linspace(low, high, 41), 12)
    design = dl.optimal_design(rows, "G")
    assert design.rank == 12
    assert design.value == approx(exact_largest_variance(rows, design.weights), rel=1e-9)
    assert design.status == "optimal"


@pytest.mark.parametrize("rotated", [False, True])
def test_a_direction_held_by_one_row_in_a_million(rotated):
    rng = np.random.default_rng(0)
    rows = rng.standard_normal((10**6, 3))
    rows[:, 2] = 0
    rows[654_321, 2] = 1e-3
    design = dl.optimal_design(rows @ rng.standard_normal((3, 3)) if rotated else rows, "G")
    assert design.rank == 3
    assert design.weights[654_321] == approx(1 / 3, abs=1e-6)


@pytest.mark.parametrize("size", [1e5, 1e10])
def test_one_row_that_dwarfs_the_rest(size):
    rows = np.random.default_rng(0).standard_normal((50_000, 3))
    rows[12_345] *= size
    design = dl.optimal_design(rows)
    assert (design.rank, design.status) == (3, "optimal")
    assert design.weights[12_345] == approx(1 / 3, abs=1e-4)


@pytest.mark.parametrize("solver", ["auto", "compiled", "frank-wolfe", "conic"])
def test_one_candidate_and_fewer_rows_than_columns(solver):
    single = dl.optimal_design([[3, 4]], solver=solver)
    assert (single.weights.tolist(), single.value) == ([1], approx(25))
    assert dl.optimal_design(ROWS[:3], "G", solver=solver).weights == approx([1 / 3] * 3)
    assert dl.optimal_design([[0], [2], [-3]], solver=solver).weights.tolist() == [0, 0, 1]


@pytest.mark.parametrize("n_repeats", [1, 400])
@pytest.mark.parametrize(
    "convert",
    [
        lambda rows: rows.astype(np.int8),
        lambda rows: rows.astype(np.float32),
        lambda rows: rows.astype(">f8"),
        lambda rows: rows.astype(object),
        np.asfortranarray,
        lambda rows: rows[::-1],
        np.ndarray.tolist,
        pd.DataFrame,
    ],
)
def test_any_array_type_works_and_is_left_unchanged(convert, n_repeats):
    given = convert(np.tile(quadratic([-1, 0, 1], 3), (n_repeats, 1)))
    before = np.array(given)
    if isinstance(given, np.ndarray):
        given.flags.writeable = False
    assert dl.optimal_design(given).value == approx(0.4744782, rel=1e-6)
    assert np.array_equal(given, before)


@pytest.mark.parametrize("criterion", ["D", dl.COptimal([1, 0, 0])])
@pytest.mark.parametrize("n_rows", [10, 400_000])
@pytest.mark.parametrize(("bad", "name"), [(np.nan, "NaN"), (-np.inf, "infinity")])
def test_the_first_non_finite_entry_is_named(criterion, n_rows, bad, name):
    rows = np.random.default_rng(0).standard_normal((n_rows, 3))
    rows[n_rows - 3, 2] = bad
    with pytest.raises(dl.DesignError, match=f"{name} at row {n_rows - 3}, column 2"):
        dl.optimal_design(rows, criterion)


@pytest.mark.parametrize(
    ("candidates", "options", "cause"),
    [
        ([1, 2, 3], {}, "2-D"),
        (np.zeros((0, 3)), {}, "empty"),
        ([[1, 2], [3]], {}, "rectangular"),
        ([["a", "b"]], {}, "real numbers"),
        ([[1j, 2]], {}, "real numbers"),
        (np.ma.masked_equal([[1, 2]], 2), {}, "NaN at row 0, column 1"),
        ([[10**400, 1]], {}, "too large"),
        (ROWS * 1e170, {}, "rescale it"),
        (np.zeros((3, 2)), {}, "every candidate row is zero"),
        (np.broadcast_to(1.0, (5, 100_000)), {}, "limit of 1,000"),
        (np.broadcast_to(1.0, (10**15, 2)), {}, "limit of 10,000,000,000"),
        (ROWS, {"criterion": "Z"}, "unknown criterion"),
        (ROWS, {"solver": "magic"}, "unknown solver"),
        (ROWS, {"solver": "conic:magic"}, "no solver 'MAGIC'"),
        (ROWS, {"tol": 0}, "tol"),
        (ROWS, {"time_limit": -1}, "time_limit"),
        (ROWS, {"criterion": "E", "solver": "frank-wolfe"}, "not E"),
        (ROWS, {"criterion": dl.COptimal([1, 0])}, "4 entries"),
        (ROWS, {"criterion": dl.COptimal([0, 0, 0, 0])}, "nothing to estimate"),
        (ROWS, {"criterion": dl.COptimal("a")}, "no term names"),
        (ROWS, {"criterion": dl.IOptimal("box")}, "no factors"),
        (ROWS, {"criterion": dl.DsOptimal([[1, 0, 0, 0], [2, 0, 0, 0]])}, "independent"),
        ([[1, 1], [2, 2]], {"criterion": "A"}, "column 1 = 1 × column 0"),
        ([[1, 1], [2, 2]], {"criterion": "E"}, "every parameter"),
        ([[1, 0], [2, 0]], {"criterion": dl.COptimal([1, 1])}, "column 1 = 0"),
    ],
)
def test_refusals_name_the_cause(candidates, options, cause):
    with pytest.raises(dl.DesignError, match=cause):
        dl.optimal_design(candidates, **options)


@pytest.mark.parametrize(
    ("weights", "cause"), [([1, 1], "3 entries"), ([1, -1, 1], "negative"), ([0, 0, 0], "zero")]
)
def test_certify_refuses_bad_weights(weights, cause):
    with pytest.raises(dl.DesignError, match=cause):
        dl.certify(np.eye(3), weights)


def test_importing_and_solving_load_no_heavy_library():
    code = (
        "import sys, designlab; designlab.optimal_design([[1, 0], [0, 1]]);"
        "print({'cvxpy', 'pandas', 'matplotlib', 'numba', 'bandits'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_rounding_magnified_by_whitening_is_not_a_direction():
    years = [[2022, 2021], [2020, 2021], [2021, 2020], [2021, 2022], [2022, 2021], [2020, 2020]]
    rows = np.column_stack([np.ones(6), years, [1, -1, 1, -1, 1, -1]])
    assert dl.certify(rows, [1, 1, 1, 1, 1, 0]).status == "not_estimable"
    assert dl.delta_optimal_design(rows, [0, 0, 0, 0, 0, 1]).kappa == approx(1)


@pytest.mark.parametrize("wrap", [dl.LOptimal, dl.DsOptimal, dl.MinimaxVariance])
def test_a_tiny_contrast_must_be_estimable_too(wrap):
    rows = np.diag([1e-9, 1e9])
    assert dl.certify(rows, [1, 0], wrap(np.eye(2))).status == "not_estimable"
    assert dl.optimal_design(rows, wrap(np.eye(2))).weights.min() > 0
