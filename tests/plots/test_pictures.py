import io

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import designlab as dl
from designlab import plots

CURVE = dl.Candidates.from_factors({"x": "-1:1:41"}, "quadratic")
SQUARE = dl.Candidates.from_factors({"a": "0:10:3", "b": "1:3:3", "kind": "P,Q"}, "linear")


@pytest.fixture
def ax():
    return Figure().subplots()


def points(collection):
    return np.asarray(collection.get_offsets())


def test_repeats_are_added_up_over_the_factors_not_shown(ax):
    runs = pd.DataFrame({"a": [0, 0, 7], "b": [1, 3, 2], "kind": ["Q", "Q", "P"]})
    assert plots.plot_design(SQUARE, runs, "a", "kind", ax=ax) is ax
    grid, design = ax.collections
    assert len(points(grid)) == 6
    assert points(design).tolist() == [[0, 1], [7, 0]]
    assert design.get_sizes()[0] == 2 * design.get_sizes()[1]
    assert [label.get_text() for label in ax.get_yticklabels()] == ["P", "Q"]


def test_one_factor_shows_weights_as_stems(ax):
    plots.plot_design(CURVE, dl.optimal_design(CURVE), ax=ax)
    expected = [[-1, 1 / 3], [0, 1 / 3], [1, 1 / 3]]
    np.testing.assert_allclose(points(ax.collections[-1]), expected, atol=1e-5)


def test_the_variance_function_of_the_optimal_quadratic_design(ax):
    plots.plot_variance(CURVE, dl.optimal_design(CURVE), ax=ax)
    curve, bound = ax.lines
    x = curve.get_xdata()
    np.testing.assert_allclose(curve.get_ydata(), 3 - 4.5 * x**2 + 4.5 * x**4, atol=1e-4)
    assert list(bound.get_ydata()) == [3, 3]


@pytest.mark.parametrize("criterion", ["A", "I", dl.COptimal("x")])
def test_the_peak_of_a_certificate_is_one_over_the_efficiency(ax, criterion):
    design = dl.exact_design(CURVE, 5, criterion, prove=False, restarts=1)
    plots.plot_variance(CURVE, design, ax=ax)
    assert design.efficiency < 0.99
    assert ax.lines[0].get_ydata().max() == pytest.approx(1 / design.efficiency, rel=1e-5)


def test_the_highest_of_many_candidates_is_always_drawn(ax):
    rows = np.random.default_rng(0).normal(size=(200_000, 3))
    plots.plot_variance(rows, np.eye(3), ax=ax)
    drawn = points(ax.collections[0])
    assert len(drawn) < 21_000
    assert drawn[:, 1].max() == pytest.approx(3 * np.square(rows).sum(axis=1).max())


def test_the_fraction_of_design_space_is_the_sorted_standard_error(ax):
    line = dl.Candidates.from_factors({"x": "-1:1:5"}, "x")
    plots.plot_design_space(line, {"ends": [2, 0, 0, 0, 2], "one": [1, 0, 0, 0, 0]}, ax=ax)
    np.testing.assert_allclose(ax.lines[0].get_xdata()[1:], [0.2, 0.4, 0.6, 0.8, 1])
    np.testing.assert_allclose(ax.lines[0].get_ydata()[1:] ** 2 * 4, [1, 1.25, 1.25, 2, 2])
    assert ax.get_legend().get_texts()[1].get_text() == "one (cannot predict 80%)"
    plots.plot_design_space(line, {"x": [-1, -1, 1, 1]}, per_run=True, ax=ax)
    assert ax.lines[2].get_ydata().max() == pytest.approx(2**0.5)


def test_correlations_are_those_of_the_columns(ax):
    runs = SQUARE.settings(np.random.default_rng(0).integers(18, size=9))
    plots.plot_correlations(SQUARE, runs, ax=ax)
    expected = np.corrcoef(SQUARE.transform(runs)[:, 1:].T)
    np.testing.assert_allclose(ax.images[0].get_array(), abs(expected), atol=1e-9)


@pytest.mark.parametrize("n_covariates", [1, 2, 4])
def test_the_line_drawn_separates_the_groups(ax, n_covariates):
    covariates = np.random.default_rng(0).normal(size=(60, n_covariates))
    level = covariates.sum(axis=1) - 0.7
    features = np.column_stack([np.ones(60), covariates, np.sign(level)])[abs(level) > 0.3]
    plots.plot_separation(features, ax=ax)
    start, end = np.array(ax.lines[0].get_xy1()), np.array(ax.lines[0].get_xy2())
    normal = (end - start) @ [[0, 1], [-1, 0]]
    sides = [set(np.sign((points(group) - start) @ normal)) for group in ax.collections[:2]]
    assert sides in ([{-1}, {1}], [{1}, {-1}])


def test_overlapping_groups_have_no_line(ax):
    plots.plot_separation([[1, 0, 1], [0, 1, -1], [-1, 0, 1]], ax=ax)
    assert not ax.lines
    assert ax.get_title("left").startswith("No hyperplane")


def test_names_are_never_read_as_mathematics():
    model = dl.Candidates.from_factors({"$a^$": [0, 1], "g": [r"$\no$", "_b"]}, "linear")
    figure, design = Figure(), [1, 2, 1, 1]
    axes = figure.subplots(1, 4)
    plots.plot_design(model, design, ax=axes[0])
    plots.plot_variance(model, design, "g", ax=axes[1])
    plots.plot_correlations(model, design, ax=axes[2])
    plots.plot_design_space(model, {"_$b^$": design}, ax=axes[3])
    figure.savefig(io.BytesIO(), format="png")
    assert axes[3].get_legend().get_texts()[0].get_text() == "_$b^$"


def test_an_unknown_factor_is_refused(ax):
    with pytest.raises(dl.DesignError, match="no factor 'z'"):
        plots.plot_design(SQUARE, np.ones(18), "z", ax=ax)
