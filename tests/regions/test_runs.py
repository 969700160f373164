"""Whole runs over a region: criteria, restrictions, special runs, and the search's promises."""

import itertools

import numpy as np
import pandas as pd
import pytest
from threadpoolctl import threadpool_limits

import designlab as dl
from designlab.exact.coordinates import CoordinateWalk
from tests.regions.oracles import (
    cube,
    d_value,
    information,
    lattice,
    settings,
)

C = dl.Candidates
DONE = pd.DataFrame({"x0": [-1, 0.9, 0, 0], "x1": [-1, 0.8, 0, 0]})


@pytest.mark.parametrize("is_trace", [False, True])
def test_a_walk_finds_the_enumerated_optimum(is_trace):
    rng = np.random.default_rng(1)
    tables = [
        np.where([1, 1, 0, 1], rng.normal(size=(3, 4)), 1),
        np.where([0, 1, 1, 0], rng.normal(size=(2, 4)), 1),
    ]
    scales, base, contrasts = (
        rng.uniform(1, 2, (5, 4)),
        np.diag([0.3, 0, 0, 0]),
        rng.normal(size=(2, 4)),
    )

    def losses(levels):
        rows = scales * tables[0][levels[..., 0]] * tables[1][levels[..., 1]]
        matrices = base + np.swapaxes(rows, -1, -2) @ rows + 1e-13 * np.eye(4)
        if is_trace:
            return np.einsum("ij,...jk,ik->...", contrasts, np.linalg.inv(matrices), contrasts)
        return -np.linalg.det(matrices)

    every = np.array(list(itertools.product(np.ndindex(3, 2), repeat=5)))
    walk = CoordinateWalk(
        tables, scales, base, contrasts if is_trace else None, 0 * every[0], 20, -np.inf, rng
    )
    assert losses(walk.run(np.zeros(1, np.int64))) == pytest.approx(losses(every).min())


@pytest.mark.parametrize(
    "criterion",
    [
        "A",
        "E",
        dl.PhiOptimal(2),
        dl.COptimal("x0"),
        dl.DsOptimal(["x0:x1", "I(x0**2)"]),
        dl.LOptimal(["x0", "x0:x1"]),
        dl.MinimaxVariance(DONE * 1.2),
        dl.IOptimal("box"),
    ],
    ids=["A", "E", "phi", "c", "Ds", "L", "minimax", "box"],
)
def test_every_criterion_does_as_well_as_on_a_grid(criterion):
    design = dl.exact_design(cube(2), 7, criterion, restarts=4)
    listed = dl.exact_design(cube(2, levels="-1:1:5"), 7, criterion, restarts=4, prove=False)
    sign = 1 if listed.bound > listed.value else -1
    assert sign * design.bound >= sign * design.value >= sign * listed.value - 1e-4 * listed.value
    graded = dl.evaluate_design(cube(2), design.to_frame(), criterion).criteria.iloc[0]
    assert (graded["value"], graded["efficiency"]) == pytest.approx(
        (design.value, design.efficiency), rel=1e-5
    )


def test_existing_runs():
    design = dl.exact_design(cube(2), 4, existing=DONE, restarts=8)
    rows = cube(2).transform(pd.concat([DONE, settings(design)]))
    assert design.value == pytest.approx(d_value(rows.T @ rows / 8))
    listed = dl.exact_design(cube(2, levels="-1:1:21"), 4, existing=DONE, restarts=4, prove=False)
    assert design.bound >= listed.relaxation.value >= design.value >= listed.value


def test_two_blocks_are_split_by_the_highest_interaction():
    design = dl.exact_design(cube(3, "interactions"), blocks=[4, 4])
    runs = settings(design)
    assert (design.value, design.status) == (pytest.approx(1), "optimal")
    assert (runs.x0 * runs.x1 * runs.x2).groupby(runs.block).nunique().tolist() == [1, 1]


@pytest.mark.parametrize("criterion", ["D", "G"])
def test_centre_points_and_replicates_in_blocks(criterion):
    candidates = C.from_factors({"t": "150:200", "p": "1:2", "k": ["A", "B"]}, "interactions")
    design = dl.exact_design(
        candidates, None, criterion, blocks=[8, 8], center_points=4, replicates=2, restarts=4
    )
    sheet = dl.run_sheet(design, candidates=candidates)
    centre = (sheet.t == 175) & (sheet.p == 1.5)
    assert sheet[centre].groupby(["block", "k"], observed=True).size().tolist() == [1] * 4
    assert sheet[~centre].duplicated(["block", "t", "p", "k"]).sum() >= 2
    assert sheet.block.tolist() == [1] * 8 + [2] * 8
    assert design.value == pytest.approx(
        dl.evaluate_design(candidates, sheet, criterion).criteria["value"].iloc[0]
    )


def test_the_centre_of_two_levels_lies_between_them_and_is_proven():
    design = dl.exact_design(cube(3, "interactions", [10, 20]), 11, center_points=3)
    assert design.to_frame().query("x0 == x1 == x2 == 15")["count"].tolist() == [3]
    assert (design.value, design.status) == (pytest.approx((8 / 11) ** (6 / 7)), "optimal")


def test_the_centre_of_a_mixture_is_its_centroid():
    design = dl.exact_design(
        C.from_mixture("a,b,c", "linear", bounds={"a": (0.4, 1)}), 5, center_points=2
    )
    assert design.to_frame().query("count == 2").to_numpy().tolist() == [[0.6, 0.2, 0.2, 2]]


def test_replicates_on_a_table_match_enumeration():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(9, 3)), columns=list("abc"))
    candidates = C.from_table(table, "linear")
    rows = np.asarray(candidates)
    designs = (
        list(c) for c in itertools.combinations_with_replacement(range(9), 7) if len(set(c)) <= 4
    )
    best = max(np.linalg.det(rows[each].T @ rows[each] / 7) for each in designs) ** 0.25
    design = dl.exact_design(candidates, 7, replicates=3, restarts=8)
    assert (design.value, len(design.support), design.candidates) == (
        pytest.approx(best),
        4,
        candidates,
    )


def test_quotas_keep_the_proof_over_the_region():
    factors = {"x": "-1:1", "k": ["A", "B", "C"]}
    options = {"quotas": {"A": 8, "B": (0, 3)}, "restarts": 4}
    design = dl.exact_design(C.from_factors(factors, "quadratic"), 14, groups="k", **options)
    grid = C.from_factors(factors | {"x": "-1:1:101"}, "quadratic")
    listed = dl.exact_design(grid, 14, groups=grid.settings()["k"], prove=False, **options)
    assert (settings(design).k == "A").sum() == 8
    assert design.proof_covers == "region"
    assert design.value >= listed.value * (1 - 1e-9)
    assert listed.relaxation.value <= design.bound < listed.bound * 1.001


def test_a_budget_is_kept():
    design = dl.exact_design(cube(2), None, cost="3 + x0 + x1", budget=25, restarts=8)
    runs = settings(design)
    assert design.cost == pytest.approx((3 + runs.x0 + runs.x1).sum())
    assert (design.cost <= 25, design.proof_covers) == (True, "grid")


@pytest.mark.parametrize("step", [0.1, 0.001])
def test_no_repeats_on_steps(step):
    design = dl.exact_design(C.from_factors({"x": dl.Range(-1, 1, step)}, "x"), 4, max_repeats=1)
    assert settings(design).x.tolist() == [-1, -1 + step, 1 - step, 1]


UNITS = pd.DataFrame({"name": list("pqrstu"), "age": [21, 25, 34, 47, 52, 80]})


def test_each_unit_is_used_once():
    candidates = C.from_table(UNITS, "age * dose + I(dose**2)", factors={"dose": "0:10"})
    design = dl.exact_design(candidates, restarts=8)
    sheet = dl.run_sheet(design)
    assert (
        sheet.sort_values("source_row")[["name", "age"]].to_numpy().tolist()
        == UNITS.to_numpy().tolist()
    )
    rows = candidates.transform(lattice(age=UNITS.age, dose=[0, 2.5, 5, 7.5, 10])).reshape(6, 5, -1)
    every = rows[np.arange(6), np.array(list(np.ndindex(*[5] * 6)))]
    best = np.linalg.det(np.swapaxes(every, 1, 2) @ every / 6).max() ** 0.2
    assert design.bound >= design.value >= best * (1 - 1e-9)
    assert design.proof_covers == "region"


def test_units_are_chosen_filtered_and_counted():
    candidates = C.from_table(UNITS, "linear", factors={"arm": ["A", "B"]}, where="age < 60")
    assert candidates.terms == ["Intercept", "age", "arm[T.B]"]
    assert settings(dl.exact_design(candidates, 4)).name.tolist() == list("pqst")
    assert settings(dl.exact_design(candidates, 4, max_repeats=2)).name.tolist() == list("pptt")
    with pytest.raises(dl.InfeasibleError, match="5 units can give no more than 5 runs"):
        dl.exact_design(candidates, 6)


def test_very_many_runs():
    design = dl.exact_design(cube(2), 10**6, restarts=2)
    assert (design.n_runs, design.status) == (10**6, "optimal")


@pytest.mark.parametrize("where", [None, "x0 + x1 + x2 <= 1"])
def test_one_seed_gives_one_design_and_more_restarts_no_worse(where):
    candidates = cube(3, where=where)
    with threadpool_limits(1):
        single = dl.exact_design(candidates, 11, restarts=8, rng=3)
    assert dl.exact_design(candidates, 11, restarts=8, rng=3).to_frame().equals(single.to_frame())
    assert dl.exact_design(candidates, 11, restarts=16, rng=3).value >= single.value * (1 - 1e-6)


def test_a_time_limit_returns_the_best_so_far():
    design = dl.exact_design(cube(5), 24, time_limit=0.5)
    assert (design.stopped, design.efficiency > 0.85) == ("time_limit", True)


def test_ctrl_c_returns_the_best_so_far(ctrl_c_in_mid_search):
    candidates = cube(4)
    design = dl.exact_design(candidates, 17)
    assert (design.stopped, design.repeatable) == ("interrupted", False)
    assert design.value == pytest.approx(d_value(information(candidates, design)))


@pytest.mark.parametrize(
    ("candidates", "options", "message"),
    [
        (cube(2), {"center_points": 4}, "at least 9 are needed"),
        (cube(2), {"replicates": 3}, "at least 9 are needed"),
        (cube(2), {"center_points": 8}, "leave no other runs"),
        (cube(2), {"replicates": -1}, "replicates"),
        (cube(2), {"replicates": 1, "cost": 1, "budget": 9}, "do not go with cost"),
        (cube(2, where="x0**2 + x1**2 >= 0.5"), {"center_points": 1}, "no centre point"),
        (cube(2, "linear", ["A", "B"]), {"center_points": 1}, "all labels"),
        (C.from_table(UNITS, "age"), {"center_points": 1}, "rows of a table"),
        (np.eye(3), {"replicates": 1}, "needs a Candidates"),
        (cube(2), {"groups": "x0", "quotas": {1: 2}}, "a few levels"),
    ],
)
def test_refusals(candidates, options, message):
    with pytest.raises(dl.DesignError, match=message):
        dl.exact_design(candidates, 8, **options)


def test_a_condition_may_tie_a_factor_to_its_unit():
    units = {"w": np.linspace(50, 100, 6)}
    candidates = dl.Candidates.from_table(
        units, "dose", factors={"dose": "0:10"}, where="dose == w/10"
    )
    runs = dl.exact_design(candidates, 4, restarts=1).to_frame()
    assert sorted(runs["dose"]) == [5, 6, 9, 10]


@pytest.mark.parametrize("ids", [{"id": ["007", "8", "9", "10", "11"]}, {}])
def test_a_unit_that_was_run_is_not_run_again(ids):
    units = ids | {"age": [30, 30, 45, 60, 60]}
    candidates = dl.Candidates.from_table(units, "age + arm", factors={"arm": "A,B"})
    first = dl.exact_design(candidates, 3, restarts=1)
    both = pd.concat(
        [settings(first), settings(dl.exact_design(candidates, existing=first, restarts=1))]
    )
    assert all(sorted(both[name]) == sorted(cells) for name, cells in units.items())
    with pytest.raises(dl.InfeasibleError, match="ruled out, can give no more than 2 runs"):
        dl.exact_design(candidates, 3, existing=first)


def test_coarse_steps_are_proven_like_levels():
    design = dl.exact_design(cube(2, levels=dl.Range(-1, 1, 1)), 7)
    assert (design.status, design.proof_covers) == ("optimal", "region")
    assert design.value == pytest.approx(dl.exact_design(cube(2, levels=[-1, 0, 1]), 7).value)
    with pytest.warns(dl.DesignWarning, match="prove has no effect"):
        dl.exact_design(cube(2), 7, prove=True, restarts=1)


def test_a_trace_component_lends_its_digits_to_one_other():
    bounds = {"a": (0.2, 0.6), "b": (0.1, 0.5), "d": (0.0001, 0.0005)}
    blends = dl.Candidates.from_mixture("a,b,c,d", "quadratic", bounds=bounds)
    runs = settings(dl.exact_design(blends, 12, "I", restarts=1))
    assert ((runs != runs.round(4))[["a", "b", "c"]].sum(axis=1) <= 1).all()
    assert runs.sum(axis=1).to_numpy() == pytest.approx(1, abs=1e-14)


def test_ctrl_c_in_the_first_walk_returns_its_design(monkeypatch):
    def after_the_walk(futures, _):
        futures[0].result()
        raise KeyboardInterrupt

    monkeypatch.setattr("designlab.regions.search.wait", after_the_walk)
    design = dl.exact_design(cube(3), 14)
    assert (design.stopped, design.repeatable, design.efficiency > 0.9) == (
        "interrupted",
        False,
        True,
    )


def test_a_cap_on_fine_steps_is_not_a_cap_on_the_points_that_stand_for_them():
    factors = {"a": dl.Range(0, 1, 1e-5), "g": "u,v"}
    sliver = C.from_factors(factors, "g", "g == 'u' or a <= 0.002")
    design = dl.exact_design(sliver, 100, max_repeats=1, restarts=1)
    assert (design.value, design.support_counts.max()) == (pytest.approx(0.5), 1)
    line = dl.exact_design(
        C.from_factors({"a": factors["a"]}, "a"), 3000, max_repeats=1, restarts=1
    )
    assert line.value == pytest.approx(
        np.sqrt(np.mean((1 - 2e-5 * np.arange(1500)) ** 2)), rel=1e-4
    )
    with pytest.raises(dl.DesignError, match="weights take max_repeats only"):
        dl.optimal_design(sliver, constraints=dl.Constraints(n_runs=100, max_repeats=1))


def test_a_unit_that_has_no_setting_is_passed_over():
    units, where = {"age": [31, 44, 57, 70]}, "age + 5*dose <= 75"
    candidates = C.from_table(units, "age + dose", factors={"dose": "2:10"}, where=where)
    assert sorted(settings(dl.exact_design(candidates, restarts=1)).age) == [31, 44, 57]


def test_other_verbs_know_which_units_are_used():
    candidates = C.from_table(
        {"age": [31, 38, 44, 57, 63, 70]}, "age*dose", factors={"dose": [0, 1]}
    )
    first, twice = (dl.exact_design(candidates, 4, max_repeats=most, restarts=1) for most in (1, 2))
    second = dl.exact_design(candidates, existing=first, restarts=1)
    for design, done in ((second, first), (twice, None)):
        graded = dl.evaluate_design(candidates, design, "D", existing=done).criteria.iloc[0]
        assert graded["efficiency"] == pytest.approx(design.efficiency, abs=1e-4)
    assert max(dl.runs_needed(candidates, existing=first, restarts=1).designs) == 2
