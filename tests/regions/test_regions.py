"""Ranges, steps, conditions and mixtures: every run is one that can be made."""

import pickle

import numpy as np
import pandas as pd
import pytest

import designlab as dl
from tests.regions.oracles import (
    cube,
    d_value,
    information,
    lattice,
    settings,
    variances,
)

C = dl.Candidates


def test_ranges_steps_levels_and_labels_mix():
    factors = {
        "t": "150:200",
        "p": dl.Range(1, 5.2, 0.25),
        "s": dl.Range(0, 1, 0.003),
        "n": [1, 2, 7],
        "k": ["B", "A"],
    }
    candidates = C.from_factors(factors, "quadratic", where="t + 10*p + 7*s <= 233.3")
    design = dl.exact_design(candidates, 22, restarts=2)
    runs = settings(design)
    assert (runs.t + 10 * runs.p + 7 * runs.s <= 233.3 + 1e-12).all()
    assert runs.t.between(150, 200).all()
    assert (runs.t == runs.t.round(2)).all()
    assert set(runs.p) <= set(np.arange(1, 5.1, 0.25))
    assert set(runs.s) <= {round(0.003 * i, 3) for i in range(334)}
    assert (set(runs.n), set(runs.k)) == ({1, 2, 7}, {"A", "B"})
    assert design.value == pytest.approx(d_value(information(candidates, design)), rel=1e-12)


def test_units_do_not_change_the_design():
    natural = C.from_factors({"p": "1e5:5e5", "c": "0.01:0.05"}, "quadratic")
    assert dl.exact_design(natural, 7).value == pytest.approx(0.450294, abs=1e-6)


def test_an_end_of_a_range_is_kept_with_all_its_digits():
    design = dl.exact_design(C.from_factors({"x": dl.Range(0.1237891, 2 / 3)}, "x"), 2)
    assert settings(design).x.tolist() == [0.1237891, 2 / 3]


@pytest.mark.parametrize(
    ("where", "model"),
    [
        ("0.4999 <= x0 + x1 + x2 <= 0.5", "quadratic"),
        ("x0 + x1 < 0.5", "quadratic"),
        ("x0 + 2 * x1 == 0.3", "quadratic(x0, x2)"),
        ("x0 > 0.99 and x1 - x2 > 1.98", "linear"),
        ("x0**2 + x1**2 + x2**2 <= 1", "quadratic"),
        ("(x0 - 0.3)**2 + x1**2 <= 1e-4", "linear"),
        ("x0 <= -0.5 or x1 * x2 >= 0.2", "linear"),
    ],
)
def test_every_run_obeys_its_condition(where, model):
    design = dl.exact_design(cube(3, model, where=where), 12, restarts=1)
    exact = where.replace("x0 + 2 * x1 == 0.3", "abs(x0 + 2 * x1 - 0.3) < 1e-14")
    assert (
        settings(design)
        .eval(
            exact.replace("<= 0.5", "<= 0.50000000000001").replace("0.4999 ", "0.49989999999999 ")
        )
        .all()
    )
    assert design.efficiency > 0.85


def test_a_function_as_a_condition_is_followed_to_its_boundary():
    inside = lambda runs: runs.x0**2 + runs.x1**2 <= 1  # noqa: E731
    design = dl.exact_design(cube(2, "linear", where=inside), 4, restarts=4)
    assert inside(settings(design)).all()
    assert design.value == pytest.approx(0.25 ** (1 / 3), rel=2e-3)


def test_listed_levels_under_a_rarely_met_condition():
    total = " + ".join(f"x{i}" for i in range(21))
    design = dl.exact_design(
        cube(21, "linear", [-1, 0, 1], where=f"{total} <= -13"), 24, restarts=1
    )
    assert (settings(design).sum(axis=1) <= -13).all()


@pytest.mark.parametrize(
    ("where", "named", "spared"),
    [
        (
            ["x0 + x1 >= 1.5", "x2 < 0.5", "x0 - x2 <= -0.9"],
            r"no setting meets x0 \+ x1 >= 1.5 together with x0 - x2 <= -0.9",
            "x2 < 0.5",
        ),
        (["x1 >= 0", "x0 > 1"], "meets x0 > 1, with x0 from -1 to 1", "x1"),
        (
            ["x0**2 + x1**2 <= 0.1", "x2 < 0.5", "x0 > 0.6"],
            "no setting was found .* together with x0 > 0.6",
            "x2",
        ),
    ],
)
def test_an_empty_region_names_its_conflict(where, named, spared):
    with pytest.raises(dl.InfeasibleError, match=named) as refusal:
        cube(3, where=where)
    assert spared not in str(refusal.value)


def test_a_trace_component_with_a_coded_process_factor():
    candidates = C.from_mixture(
        "a,b,c", "quadratic", bounds={"c": (0.005, 0.02)}, factors={"t": "150:200"}
    )
    assert (
        candidates.transform({"a": [0.99], "b": [0], "c": [0.01], "t": [150]})[
            0, candidates.terms.index("a:t")
        ]
        == -0.99
    )
    design = dl.exact_design(candidates, 14, restarts=4)
    runs = settings(design)
    assert runs[["a", "b", "c"]].sum(axis=1).tolist() == pytest.approx([1] * 14, abs=1e-15)
    assert (runs.c.min(), runs.c.max()) == (0.005, 0.02)
    assert (runs == runs.round(5)).all(axis=None)
    assert (design.proof_covers, design.efficiency > 0.9) == ("region", True)


def test_a_mixture_keeps_its_lattice_unless_bounds_or_ranges_are_given():
    assert len(C.from_mixture("a,b,c", "linear")) == 66
    stepped = C.from_mixture("a,b,c,d", "quadratic", steps=400, bounds={"d": "0.004:0.021"})
    runs = settings(dl.exact_design(stepped, 11, restarts=4)) * 400
    assert runs.to_numpy() == pytest.approx(runs.round().to_numpy(), abs=1e-12)
    assert (round(runs.d.min()), round(runs.d.max())) == (2, 8)
    assert (runs.round().sum(axis=1) == 400).all()


def test_the_mean_over_a_bounded_simplex():
    bounds = {"a": (0.1, 0.5), "b": (0, 0.4), "c": (0.2, 0.6)}
    candidates = C.from_mixture("a,b,c,d", "quadratic", bounds=bounds)
    design = dl.exact_design(candidates, 12, "I", restarts=1)
    draws = pd.DataFrame(np.random.default_rng(0).dirichlet([1] * 4, 10**6), columns=list("abcd"))
    rows = candidates.transform(draws.query("0.1 <= a <= 0.5 and b <= 0.4 and 0.2 <= c <= 0.6"))
    mean = np.trace(np.linalg.solve(information(candidates, design), rows.T @ rows / len(rows)))
    assert (design.criterion, design.value) == ("I over the region", pytest.approx(mean, rel=3e-3))


def test_a_sampled_mean_says_so():
    design = dl.optimal_design(cube(2, "linear", where="x0**2 + x1**2 <= 1"), "I")
    assert "estimated from a sample" in design.criterion
    assert design.value == pytest.approx(2, rel=1e-3)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: dl.Range(2, 1), "run upwards"),
        (lambda: dl.Range(0, np.inf), "finite"),
        (lambda: dl.Range(0, 1, 2), "step"),
        (lambda: dl.Range(1e9, 1e9 + 1e-3), "too narrow"),
        (lambda: C.from_factors({"t": "200:150"}, "t"), "factor 't'.*upwards"),
        (lambda: C.from_factors({"t": "1:2"}, "C(t)"), "cannot be a category"),
        (lambda: C.from_factors({"t": "0:2"}, "log(t)"), "not finite"),
        (lambda: cube(2, where="x0 <= x0.median()"), "depends on the other rows"),
        (lambda: cube(2, where="x0 == x1"), "aliased"),
        (lambda: cube(2, variance=[1, 2]), "expression or a function"),
        (lambda: cube(201, "x0"), "limit of 200"),
        (lambda: C.from_mixture("a,b", "linear", bounds={"a": (5, 20)}), "2% is 0.02"),
        (lambda: C.from_mixture("a,b", "linear", bounds={"z": (0, 1)}), "component"),
        (
            lambda: C.from_mixture("a,b", "linear", bounds={"a": (0.7, 1), "b": (0.4, 1)}),
            "add up to 1.1",
        ),
        (
            lambda: C.from_mixture("a,b,c", "linear", steps=10, bounds={"a": (0.005, 0.02)}),
            "more steps",
        ),
        (
            lambda: C.from_mixture("a,b,c", "linear", steps=None, where="a + b >= 1.2"),
            "a . b . c == 1",
        ),
        (lambda: np.asarray(cube(2)), "needs a list of runs"),
        (lambda: dl.kappa_star(cube(2)), "needs a list of runs"),
        (lambda: dl.delta_optimal_design(cube(2), [1]), "needs a list of runs"),
        (lambda: dl.exact_delta_design(cube(2), [1], variance=1), "needs a list of runs"),
        (lambda: dl.minimum_volume_ellipsoid(cube(2)), "needs a list of runs"),
        (lambda: dl.least_squares(cube(2), [1]), "needs a list of runs"),
        (lambda: dl.testing.verify(cube(2), dl.optimal_design(cube(2))), "needs a list of runs"),
        (lambda: dl.bias_plan(cube(2), precision=1), "needs a list of runs"),
        (
            lambda: dl.optimal_design(cube(2), dl.MinimaxVariance(pairwise=True)),
            "needs a list of runs",
        ),
        (
            lambda: dl.optimal_design(cube(2), constraints=dl.Constraints(max_weight=0.1)),
            "list the levels",
        ),
        (lambda: dl.exact_design(cube(2), 8, max_repeats=1), "give the range a step"),
        (lambda: dl.exact_design(cube(2), 8, cost=[1, 2], budget=9), "an expression"),
        (lambda: dl.exact_design(cube(2), 5), "at least 6 are needed"),
    ],
)
def test_refusals(build, message):
    with pytest.raises(dl.DesignError, match=message):
        build()


def test_a_results_positions_are_never_read_as_other_runs():
    candidates = cube(2)
    design = dl.exact_design(candidates, 6, restarts=2)
    assert (
        design.candidates.settings(design.runs).to_numpy().tolist()
        == settings(design).to_numpy().tolist()
    )
    with pytest.raises(dl.DesignError, match=r"design\.candidates"):
        candidates.settings(design.runs)
    assert dl.exact_design(design.candidates, 6, restarts=2).to_frame().equals(design.to_frame())


def test_a_result_pickles():
    design = dl.exact_design(cube(2, "linear", where="x0**2 + x1 <= 1"), 4, restarts=1)
    again = pickle.loads(pickle.dumps(design))
    assert again.to_frame().equals(design.to_frame())
    assert dl.exact_design(again.candidates, 4, restarts=1).value == design.value


def mean_variance(candidates, design, frame):
    return variances(candidates.transform(frame), information(candidates, design)).mean()


@pytest.mark.parametrize(("bounds", "centres"), [({"a": (0, 0.8)}, 0), (None, 1)])
def test_i_on_a_lattice_of_blends_is_the_mean_over_them(bounds, centres):
    blends = dl.Candidates.from_mixture("a,b,c,d,e", "quadratic", steps=20, bounds=bounds)
    listed = dl.Candidates.from_mixture("a,b,c,d,e", "linear", steps=20).settings()
    design = dl.exact_design(blends, 20, "I", center_points=centres, restarts=1)
    allowed = listed.query("a <= 0.8") if bounds else listed
    assert design.value == pytest.approx(mean_variance(blends, design, allowed))


def test_i_weighs_each_step_by_the_length_that_it_allows():
    factors = {"x": "0:1", "s": dl.Range(0, 1, 0.5)}
    candidates = dl.Candidates.from_factors(factors, "quadratic", "x + s <= 1.5")
    design = dl.optimal_design(candidates, "I")
    dense = lattice(x=(np.arange(2000) + 0.5) / 2000, s=[0, 0.5, 1]).query("x + s <= 1.5")
    assert design.value == pytest.approx(mean_variance(candidates, design, dense), rel=1e-6)


def test_a_sample_of_a_large_lattice_keeps_to_it():
    blends = dl.Candidates.from_mixture("a,b,c,d,e,f,g", "linear", steps=20, bounds={"a": (0, 1)})
    design = dl.optimal_design(blends, "I")
    assert "sample" in design.criterion
    # The vertices are optimal, so I is 7² E[a²], and 20a is beta-binomial. Without steps, 1.75.
    assert design.value == pytest.approx(1 + 6 * 27 / (20 * 8), rel=0.01)


@pytest.mark.parametrize(
    ("where", "points"), [("x in [1.234, 7.77]", [1.234, 7.77]), ("not (0 < x < 7)", [0, 10])]
)
def test_conditions_that_leave_single_points(where, points):
    design = dl.optimal_design(dl.Candidates.from_factors({"x": "0:10"}, "x", where))
    assert (design.to_frame()["x"].tolist(), design.proof_covers) == (points, "region")


def test_a_label_that_is_allowed_at_one_point_is_a_level():
    where = "c != 'C' or (x == 0.337 and y == 0.123)"
    candidates = dl.Candidates.from_factors({"x": "0:1", "y": "0:1", "c": "A,B,C"}, "linear", where)
    runs = dl.optimal_design(candidates).to_frame().query("c == 'C'")
    assert runs[["x", "y"]].to_numpy().tolist() == [[0.337, 0.123]]


@pytest.mark.parametrize(
    ("where", "mean_square"),
    [
        ("x0 in [0.1, 0.3, 0.9, 0.3]", 0.91 / 3),
        ("x0 <= -0.9999 or x0 >= 0.9997", 0.99975),
        ("x0 >= 0 or x0 + x1 >= 0", (2 / 3 + 1 / 12) / 2.5),
    ],
)
def test_i_over_a_union_counts_each_point_once(where, mean_square):
    candidates = cube(2, "0 + x0", where=where)
    design = dl.optimal_design(candidates, "I")
    largest = design.to_frame()["x0"].abs().max()
    assert design.value * largest**2 == pytest.approx(mean_square, rel=1e-6)
    assert design.criterion == "I over the region"


def test_membership_knows_no_tolerance():
    design = dl.optimal_design(cube(2, "linear", where="x0 in [0.1, 0.8]", tolerance=0.05))
    assert set(design.to_frame()["x0"]) == {0.1, 0.8}


def test_a_strict_condition_keeps_clear_of_its_tolerance():
    design = dl.exact_design(cube(2, "linear", where="x0 + x1 < 1", tolerance=0.05), 4, restarts=1)
    assert 0.94 < settings(design).sum(axis=1).max() < 0.95 - 1e-12
