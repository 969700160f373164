"""The pictures of a fit, of pairs of factors, and of power."""

import io

import numpy as np
import pytest
import scipy.stats
from matplotlib.figure import Figure
from pytest import approx

import designlab as dl
from designlab import plots

REGION = dl.Candidates.from_factors(
    {"a": "0:10", "b": "0:10", "k": ["$P^$", "Q"]}, "a + b + k", where="a + b <= 14"
)
SHEET = dl.Candidates.from_factors({"a": "0:7:3", "b": "0:7:2", "k": ["$P^$", "Q"]}, "a").settings()
SHEET["response"] = 2 * SHEET.a + SHEET.b + 1e-3 * np.sin(np.arange(12.0) ** 2)
FIT = dl.fit_model(REGION, SHEET.assign(run=np.arange(12, 0, -1)))


@pytest.fixture
def ax():
    return Figure().subplots()


def filled(ax):
    return np.vstack([path.vertices for path in ax.collections[0].get_paths()])


def test_contours_stop_at_the_condition_and_mark_the_limit(ax):
    plots.plot_contour(FIT, limits=[12], at=FIT.best(), ax=ax)
    assert filled(ax).sum(axis=1).max() == approx(14, abs=0.07)
    assert ax.collections[1].get_paths()[0].vertices @ [2, 1] == approx(12, abs=0.01)
    assert ax.collections[-1].get_offsets().tolist() == [[10, 4]]
    ax.figure.savefig(io.BytesIO(), format="svg")


def test_profiles_are_blank_where_a_run_is_forbidden(ax):
    along_a, along_b, _ = plots.plot_profiles(FIT, at={"a": 2, "b": 8}, ax=ax).child_axes
    places, heights = along_a.lines[0].get_data()
    assert heights == approx(np.where(places <= 6, 2 * places + 8, np.nan), abs=0.01, nan_ok=True)
    assert not np.isnan(along_b.lines[0].get_ydata()).any()


def test_a_table_is_masked_beyond_its_outline(ax):
    table = SHEET[SHEET.a + SHEET.b < 14]
    plots.plot_contour(dl.fit_model(dl.Candidates.from_table(table, "a + b"), table), ax=ax)
    assert (filled(ax) @ [1, 0.5]).max() == approx(7, abs=0.05)


def test_a_ternary_plot_shows_the_bounded_blends(ax):
    blends = dl.Candidates.from_mixture("a,b,c", "linear", bounds={"a": (0.2, 0.6)})
    runs = {"a": [0.2, 0.2, 0.6, 0.6], "b": [0.8, 0, 0.4, 0], "c": [0, 0.8, 0, 0.4]}
    plots.plot_ternary(dl.fit_model(blends, runs, response=runs["b"]), ax=ax)
    assert filled(ax)[:, 1].max() == approx(0.75**0.5 / 2)
    corners = plots.plot_ternary(blends, runs, ax=Figure().subplots()).collections[-1].get_offsets()
    assert np.asarray(corners)[:, 0].tolist() == approx([0, 0.25, 0.75, 1])


def test_residuals_against_the_normal_and_the_sheets_own_order():
    standardised = FIT.residuals["standardised"].to_numpy()
    by_order, by_size = (
        np.asarray(
            plots.plot_residuals(FIT, kind, ax=Figure().subplots()).collections[0].get_offsets()
        )
        for kind in ("order", "normal")
    )
    assert by_order.T.tolist() == [list(range(12, 0, -1)), standardised.tolist()]
    assert by_size[:, 0] == approx(scipy.stats.probplot(standardised, fit=False)[0], abs=0.06)
    assert by_size[:, 1] == approx(np.sort(standardised))


def test_real_effects_are_labelled_on_the_half_normal_plot(ax):
    plots.plot_effects(FIT, ax=ax)
    assert [text.get_text() for text in ax.texts] == ["b (+)", "a (+)"]
    assert ax.texts[1].xy[1] == approx(scipy.stats.halfnorm.ppf(2.5 / 3))


def test_every_pair_of_factors(ax):
    panels = plots.plot_pairs(REGION, SHEET, ax=ax).child_axes
    assert [len(panel.collections[-2].get_offsets()) for panel in panels] == [6, 6, 4]
    ax.figure.savefig(io.BytesIO(), format="svg")


def test_power_has_its_target_line(ax):
    arms = dl.Candidates.from_factors({"arm": "A,B"}, "arm")
    needed = dl.runs_needed(arms, effect=2, power=0.9, sizes=[8, 14], restarts=1)
    curve, target, answer = plots.plot_power(needed, ax=ax).lines
    assert list(curve.get_ydata()) == needed.to_frame()["power"].tolist()
    assert (target.get_ydata()[0], answer.get_xdata()[0]) == (0.9, 14)
