"""`evaluate`, `certify`, `fit`, the pictures and the report, over regions."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import designlab as dl
from tests.regions.oracles import cube, cube_lattice, variances

# Its variance peaks between the points of any coarse grid.
SKEWED = pd.DataFrame({"x0": [-1, -1, 1, 1, -1, 0.83, 0.71], "x1": [-1, 1, -1, 1, 0.87, 0.93, -1]})


def test_g_and_i_run_over_the_region():
    candidates = cube(2)
    evaluation = dl.evaluate_design(candidates, SKEWED, ["G", "I"])
    rows = candidates.transform(SKEWED)
    dense = variances(candidates.transform(cube_lattice(2, 601)), rows.T @ rows / 7)
    g, i = evaluation.criteria.to_dict("records")
    assert dense.max() <= g["value"] < dense.max() * (1 + 1e-5)
    assert 6 / g["value"] * (1 - 1e-5) < g["efficiency"] <= 6 / dense.max()
    assert i["value"] == pytest.approx(dense.mean(), rel=5e-3)
    assert 7 * evaluation.worst_prediction_error**2 == pytest.approx(g["value"])
    assert 7 * evaluation.mean_prediction_error**2 == pytest.approx(i["value"])
    assert "on the whole region" in str(evaluation)


def test_runs_that_cannot_estimate_the_model():
    evaluation = dl.evaluate_design(cube(2), SKEWED.head(4))
    assert evaluation.criteria["efficiency"].tolist() == [0] * 4
    assert evaluation.worst_prediction_error == np.inf


def test_certify_takes_settings_within_the_region():
    graded = dl.certify(cube(2), cube_lattice(2, 3))
    assert (graded.value, graded.proof_covers) == (pytest.approx(0.462241, abs=1e-6), "region")
    assert graded.efficiency == pytest.approx(0.462241 / 0.474594, abs=1e-5)
    with pytest.raises(dl.InfeasibleError, match="outside the region"):
        dl.certify(cube(2, where="x0 + x1 <= 1"), cube_lattice(2, 3))
    with pytest.raises(dl.DesignError, match="frame of settings"):
        dl.certify(cube(2), np.ones(len(cube(2))))


@pytest.mark.parametrize(
    ("where", "summit"), [(None, [0.317, -0.123]), ("x0 - x1 <= 0.2", [0.197, -0.003])]
)
def test_the_best_setting_lies_between_the_runs_and_within_the_region(where, summit):
    sheet = cube_lattice(2, 3).eval("response = 5 - (x0 - 0.317)**2 - (x1 + 0.123)**2")
    fit = dl.fit_model(cube(2, where=where), sheet)
    assert fit.best(count=3)[["x0", "x1"]].to_numpy().tolist() == [summit]
    assert fit.best(4.5)["predicted"].iloc[0] == pytest.approx(4.5, abs=2e-3)
    assert fit.best("min")[["x0", "x1"]].to_numpy().tolist() == [[-1, 1]]


def test_the_number_of_runs_needed():
    needed = dl.runs_needed(cube(3, "linear"), effect=1, restarts=2)
    assert needed.n_runs == dl.runs_needed(cube(3, "linear", [-1, 1]), effect=1, restarts=2).n_runs


def test_pictures_and_reports(tmp_path):
    candidates = dl.Candidates.from_mixture("a,b,c", "linear", bounds={"c": (0.05, 0.11)})
    design = dl.optimal_design(candidates, "I")
    ax = dl.plots.plot_variance(candidates, design, ax=Figure().subplots())
    assert ax.collections[0].get_offsets()[:, 1].max() == pytest.approx(1, abs=1e-5)
    dl.write_report(dl.exact_design(candidates, 5, restarts=1), tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text("utf-8")
    assert ("Make 5 runs" in page, "left out" in page) == (True, False)


def test_the_fraction_of_design_space_counts_by_volume():
    line = dl.Candidates.from_factors({"x": "-1:1"}, "x")
    ax = dl.plots.plot_design_space(line, {"x": [-1, 1]}, per_run=True, ax=Figure().subplots())
    shares, errors = ax.lines[0].get_data()
    assert errors == pytest.approx(np.sqrt(1 + shares**2), abs=2e-3)
