"""Published exact designs, and inputs on which other programs are known to fail."""

import numpy as np
import pandas as pd
import pytest

import designlab as dl
from tests.exact.models import factorial, gram, interactions, linear, quadratic

THREE = [-1, 0, 1]


@pytest.mark.parametrize(
    ("n_runs", "determinant"),
    [(7, 576), (8, 4096), (9, 14336), (10, 73728), (11, 327680), (12, 2985984)],
)
def test_hadamard_maximal_determinants(n_runs, determinant):
    """OEIS A003433."""
    rows = linear(factorial(n_runs - 1, [-1, 1]))
    design = dl.exact_design(rows, n_runs, prove=False, restarts=12)
    assert abs(np.linalg.det(rows[design.runs])) == pytest.approx(determinant)
    assert (design.status == "optimal") == (n_runs % 4 == 0)


def test_the_algdesign_vignette_is_matched_for_d_and_beaten_for_i():
    rows = quadratic(factorial(3, range(-2, 3)))
    assert dl.exact_design(rows, 15, restarts=12).value >= 3.675918
    assert dl.exact_design(rows, 15, "I", restarts=12).value <= 7.87794


def test_natural_units_do_as_well_as_coded_ones():
    factors = {
        "temperature": [150, 175, 200],
        "pressure": [1e5, 3e5, 5e5],
        "concentration": [0.01, 0.03, 0.05],
        "catalyst": ["A", "B", "C"],
    }
    coded = dl.Candidates.from_factors(factors, "quadratic")
    numbers = coded.settings().iloc[:, :3].to_numpy(float)
    dummies = pd.get_dummies(coded.settings()["catalyst"]).to_numpy(float)[:, 1:]
    raw = np.column_stack([quadratic(numbers), *(linear(numbers) * d[:, None] for d in dummies.T)])
    assert np.linalg.cond(raw) > 1e14

    from_raw, from_coded = (
        dl.exact_design(raw, 20, prove=False, restarts=12),
        dl.exact_design(coded, 20, prove=False, restarts=12),
    )
    assert from_raw.rank == np.linalg.matrix_rank(np.asarray(coded)[from_raw.runs]) == 18
    assert dl.certify(coded, from_raw.counts).value == pytest.approx(from_coded.value)
    # AlgDesign, OptimalDesign and pyoptex all stop at this efficiency too.
    assert from_raw.efficiency == pytest.approx(0.9032, abs=1e-4)


def test_the_units_of_a_factor_do_not_change_the_rows():
    def runs(levels):
        factors = {"a": [-1, 1], "b": [-1, 1], "c": levels}
        candidates = dl.Candidates.from_factors(factors, "a*b + c")
        return dl.exact_design(candidates, 12, rng=3, restarts=6).runs.tolist()

    assert runs([-1, 1]) == runs([2, 4])


def test_three_runs_are_too_few_for_three_factors_and_four_are_orthogonal():
    rows = linear(factorial(3, [-1, 1]))
    with pytest.raises(dl.NotEstimableError, match="at least 4 are needed"):
        dl.exact_design(rows, 3)
    assert np.linalg.det(gram(rows, dl.exact_design(rows, 4))) == pytest.approx(256)


def test_a_line_with_and_without_repeats():
    levels = np.linspace(-1, 1, 21)
    free = dl.exact_design(linear(levels), 10)
    distinct = dl.exact_design(linear(levels), 10, max_repeats=1)
    assert (free.support.tolist(), free.support_counts.tolist()) == ([0, 20], [5, 5])
    assert distinct.runs.tolist() == [0, 1, 2, 3, 4, 16, 17, 18, 19, 20]
    assert distinct.value / free.value == pytest.approx(0.8124, abs=5e-5)
    assert distinct.status == "optimal"


def test_both_efficiencies_are_printed_with_their_labels():
    candidates = dl.Candidates.from_factors(dict.fromkeys("abc", THREE), "quadratic")
    text = str(dl.exact_design(candidates, 14, prove=False, restarts=12))
    assert "conventional scale: 46.3%" in text
    assert "at least 97.59% of the best possible" in text


def test_a_large_orthogonal_design_is_fully_efficient():
    """Sixty waves on 1,215 points. In these units det XᵀX is about 10^1090."""
    phases = (
        2 * np.pi * np.outer(np.arange(1215), np.arange(1, 61) ** 2 // 7 + np.arange(1, 61)) / 1215
    )
    rows = np.column_stack([np.cos(phases), np.sin(phases)]) * np.sqrt(2) * 1e3
    design = dl.exact_design(rows, 1215)
    assert (design.rank, design.status) == (120, "optimal")
    assert design.value == pytest.approx(1e6)
    assert "the best possible 1,215 runs (proven)" in str(design)


def test_the_region_of_i_changes_the_design_and_is_named():
    candidates = dl.Candidates.from_factors({"a": THREE, "b": THREE}, "a + b + I(a**2) + I(b**2)")
    square = dl.exact_design(candidates, 8, dl.IOptimal("box"))
    points = dl.exact_design(candidates, 8, "I")
    assert (square.value, points.value) == pytest.approx((3.711111, 5.555556))
    assert square.counts.tolist() != points.counts.tolist()
    assert "over the box" in str(square)
    assert "over the candidates" in str(points)


def test_singular_runs_off_the_grid_are_completed():
    candidates = dl.Candidates.from_factors({"a": THREE, "b": THREE}, "quadratic")
    done = pd.DataFrame(
        [(-1, -1), (1, -1), (-1, 1), (0.9, 0.8), (0, 0), (0, 0)], columns=["a", "b"]
    )
    before = done.copy()
    design = dl.exact_design(candidates, 4, existing=done)
    added = design.to_frame()
    assert sorted(zip(added["a"], added["b"], strict=True)) == [(-1, 0), (0, -1), (0, 1), (1, 1)]
    assert (design.value * 10) ** 6 == pytest.approx(6368.714, abs=1e-3)
    pd.testing.assert_frame_equal(done, before)


@pytest.mark.parametrize("max_repeats", [None, 1])
def test_two_blocks_confound_the_three_factor_interaction(max_repeats):
    points = factorial(3, [-1, 1])
    design = dl.exact_design(interactions(points), None, blocks=[4, 4], max_repeats=max_repeats)
    signs = points[design.runs].prod(axis=1)
    assert sorted(design.runs) == list(range(8))
    assert abs(signs @ (2 * design.blocks - 1)) == 8
    assert (design.value, design.status) == (pytest.approx(1), "optimal")


def test_seven_treatments_in_blocks_of_three_form_the_fano_plane():
    design = dl.exact_design(np.eye(7), None, blocks=[3] * 7, restarts=12)
    incidence = np.zeros((7, 7))
    np.add.at(incidence, (design.runs, design.blocks), 1)
    np.testing.assert_array_equal(incidence @ incidence.T, 2 * np.eye(7) + 1)


def test_three_treatments_against_a_control():
    contrasts = np.column_stack([-np.ones(3), np.eye(3)])
    design = dl.exact_design(np.eye(4), 100, dl.LOptimal(contrasts))
    assert design.counts.tolist() == [37, 21, 21, 21]


def test_a_budget_decides_the_number_of_runs():
    design = dl.exact_design(np.eye(2), None, dl.COptimal([-1, 1]), cost=[1, 4], budget=300)
    assert (design.counts.tolist(), design.cost, design.status) == ([100, 50], 300, "optimal")


@pytest.mark.parametrize("n_runs", [2, 10])
def test_a_slope_is_estimated_by_a_singular_design(n_runs):
    rows = np.vander(np.linspace(-1, 1, 21), 3, increasing=True)
    design = dl.exact_design(rows, n_runs, dl.COptimal([0, 1, 0]))
    assert (design.support.tolist(), design.value) == ([0, 20], pytest.approx(1))


def test_exact_g_is_not_exact_d():
    """Three runs for a line: D doubles one end, and G takes the middle."""
    rows = linear(np.linspace(-1, 1, 5))
    by_d, by_g = dl.exact_design(rows, 3, "D"), dl.exact_design(rows, 3, "G")
    assert dl.certify(rows, by_d.counts, "G").value == pytest.approx(3)
    assert (by_g.runs.tolist(), by_g.value) == ([0, 2, 4], pytest.approx(2.5))
