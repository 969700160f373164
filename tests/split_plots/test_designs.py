import itertools
import pickle

import numpy as np
import pandas as pd
import pytest

import designlab as dl
from designlab.testing import verify
from tests.split_plots.oracles import covariance, information, merit, runs_of

GRID = dl.Candidates.from_factors({"z": [-1, 0, 1], "x": [-1, 0, 1]}, "z * x + I(x**2)")


def cube(count, model="quadratic", where=None, **options):
    return dl.Candidates.from_factors(
        dict.fromkeys("abcdefghijkl"[:count], "-1:1"), model, where, **options
    )


def all_informations(rows, settings, sizes, ratio):
    """Of every design in these plots."""
    totals = np.zeros((1, *[rows.shape[1]] * 2))
    for size in sizes:
        plots = [
            information(rows[list(runs)], [[0] * size], [ratio])
            for setting in set(settings)
            for runs in itertools.combinations_with_replacement(
                np.flatnonzero(settings == setting), size
            )
        ]
        totals = (totals[:, None] + np.array(plots)).reshape(-1, *totals.shape[1:])
    return totals


def check(candidates, design, strata, criterion="D"):
    """The runs keep to their plots, and have the value that is stated."""
    runs = runs_of(design)
    labels = [runs[name] for name in ("whole_plot", "subplot")[: len(strata)]]
    for plots, stratum in zip(labels, strata, strict=True):
        assert np.bincount(plots).tolist() == list(stratum.sizes)
        assert (runs.groupby(plots.to_numpy())[list(stratum.factors)].nunique() == 1).all(axis=None)
    matrix = information(candidates.transform(runs), labels, [s.variance_ratio for s in strata])
    value = merit(matrix / len(runs), criterion)
    assert design.value == pytest.approx(value if criterion == "D" else 1 / value, rel=1e-8)
    return runs


@pytest.mark.parametrize("seed", range(12))
def test_search_and_bound_against_enumeration(seed):
    rng = np.random.default_rng(seed)
    criterion, ratio = "DAI"[seed % 3], [0.0, 0.4, 1.0, 30.0][seed % 4]
    table = pd.DataFrame({"z": np.repeat([0.0, 1, 3], 3), "x": rng.normal(size=9)}).iloc[seed % 2 :]
    candidates = dl.Candidates.from_table(table, "z * x")
    is_hard, sizes = seed % 5 > 0, [[2, 2, 2], [1, 2, 3], [3, 2]][seed // 4]
    rows, done = np.asarray(candidates), None
    matrices = all_informations(rows, table["z"].to_numpy() * is_hard, sizes, ratio)
    if seed % 6 == 1:
        done = table.iloc[[0, 1, 7]].assign(whole_plot=[1, 1, 2])
        matrices = matrices + information(rows[[0, 1, 7]], [[1, 1, 2]], [ratio])
    n_runs = sum(sizes) + 3 * (done is not None)
    best = merit(matrices / n_runs, criterion, rows.T @ rows / len(rows)).max()
    strata = [dl.Stratum(sizes, ["z"] * is_hard, ratio)]
    with (
        pytest.warns(dl.DesignWarning, match="nothing to test")
        if len(sizes) == 2 and is_hard
        else np.errstate()
    ):
        design = dl.exact_design(
            candidates, None, criterion, strata=strata, existing=done, restarts=10
        )
    power = 1 if criterion == "D" else -1
    assert design.value**power == pytest.approx(best, rel=1e-8)
    assert design.bound**power >= best
    assert 0.3 < design.efficiency <= 1
    if done is None:
        runs = runs_of(design)
        for (other,), efficiency in design.efficiency_at_ratios.items():
            own = information(candidates.transform(runs), [runs["whole_plot"]], [other])
            rivals = all_informations(rows, table["z"].to_numpy() * is_hard, sizes, other)
            merits = [merit(each, criterion, rows.T @ rows) for each in (own, rivals)]
            assert 0 < efficiency <= merits[0] / merits[1].max()


@pytest.mark.parametrize("subplots", [(2, 2, 2, 2), (1, 3, 2, 2)])
def test_two_strata_against_enumeration(subplots):
    candidates = dl.Candidates.from_factors(dict.fromkeys("abc", (-1, 1)), "linear")
    strata = [dl.Stratum([4, 4], ["a"], 2.0), dl.Stratum(subplots, ["b"], 0.7)]
    labels = [np.repeat([0, 1], 4), np.repeat(range(4), subplots)]
    signs = np.array(list(itertools.product((-1.0, 1), repeat=14)))
    columns = [np.ones((len(signs), 8)), signs[:, labels[0]], signs[:, 2 + labels[1]], signs[:, 6:]]
    rows = np.stack(columns, axis=2)
    best = merit(rows.mT @ np.linalg.inv(covariance(labels, [2, 0.7])) @ rows / 8, "D").max()
    with pytest.warns(dl.DesignWarning, match="nothing to test"):
        design = dl.exact_design(candidates, strata=strata, restarts=4)
    check(candidates, design, strata)
    assert design.value == pytest.approx(best)
    assert design.bound >= best * (1 - 1e-12)
    assert (design.status == "optimal") == (len(set(subplots)) == 1)


def test_the_bound_is_the_relaxation_of_a_second_formulation():
    """A cone program, in which each setting's mean is a nuisance parameter."""
    import cvxpy as cp

    rows, settings, share = np.asarray(GRID), GRID.settings()["z"].to_numpy(), 0.75
    weights, lost = cp.Variable(9, nonneg=True), [cp.Variable((5, 5), PSD=True) for _ in range(3)]
    cones = [cp.sum(weights) == 1]
    for setting, loss in zip((-1, 0, 1), lost, strict=True):
        own = settings == setting
        mean, mass = cp.reshape(rows[own].T @ weights[own], (5, 1), "F"), cp.sum(weights[own])
        cones.append(cp.bmat([[loss, mean], [mean.T, cp.reshape(mass, (1, 1), "F")]]) >> 0)
    goal = cp.log_det(rows.T @ cp.diag(weights) @ rows - share * sum(lost))
    best = np.exp(cp.Problem(cp.Maximize(goal), cones).solve("SCS", eps=1e-8) / 5)
    design = dl.exact_design(GRID, strata=[dl.Stratum([3] * 4, ["z"])], restarts=1)
    assert design.bound == pytest.approx(best, rel=1e-5)


@pytest.mark.parametrize(
    ("candidates", "levels", "where", "criterion"),
    [
        (cube(2), 21, None, "A"),
        (cube(2, where="a + 2*b <= 1"), 21, "a + 2*b <= 1", "D"),
        (cube(2, "a * b + I(b**2) + I(b**3)"), 41, None, "D"),
    ],
)
def test_a_bound_over_ranges_covers_a_fine_grid(candidates, levels, where, criterion):
    strata = [dl.Stratum([3, 3, 3, 4, 4], ["a"], 3.0)]
    design = dl.exact_design(candidates, None, criterion, strata=strata, restarts=4)
    runs = check(candidates, design, strata, criterion)
    assert design.proof_covers == "region"
    assert where is None or runs.eval(where + " + 1e-12").all()
    fine = pd.DataFrame(itertools.product(np.linspace(-1, 1, levels), repeat=2), columns=["a", "b"])
    fine = fine.query(where + " + 1e-12") if where else fine
    formula = " + ".join(candidates.terms[1:])
    listed = dl.exact_design(
        dl.Candidates.from_table(fine, formula), None, criterion, strata=strata, restarts=2
    )
    power = 1 if criterion == "D" else -1
    assert 1 <= (design.bound / listed.relaxation.value) ** power < 1.02
    assert (design.value / listed.value) ** power > 0.995


def test_a_published_problem_is_equalled():
    """Goos and Vandebroek's design has 7.953183."""
    strata = [dl.Stratum([3] * 9, ["a"])]
    design = dl.exact_design(cube(3), strata=strata, restarts=6)
    check(cube(3), design, strata)
    assert 27 * design.value == pytest.approx(7.966414, abs=1e-6)
    assert design.efficiency > 0.94


def test_main_effects_of_many_ranges_are_proven_the_best():
    design = dl.exact_design(cube(11, "linear"), strata=[dl.Stratum([4] * 8, ["a", "b"])])
    assert design.status == "optimal"
    assert design.value == pytest.approx(5 ** (-3 / 12))


def test_the_coding_does_not_change_a_d_optimal_design():
    factors, strata = {"a": [150, 175, 200], "b": [10, 20, 30]}, [dl.Stratum([3] * 5, ["a"])]
    coded, raw = (
        dl.Candidates.from_factors(factors, "quadratic", coding=c) for c in ("coded", "raw")
    )
    designs = [dl.exact_design(each, strata=strata, restarts=4) for each in (coded, raw)]
    assert designs[1].efficiency == pytest.approx(designs[0].efficiency, rel=1e-5)


def test_a_mixture_with_a_hard_process_factor():
    candidates = dl.Candidates.from_mixture(
        ["p", "q", "r"], "linear", bounds={"p": (0.1, 0.6)}, factors={"t": "100:200"}
    )
    strata = [dl.Stratum([3] * 4, ["t"])]
    runs = check(candidates, dl.exact_design(candidates, strata=strata, restarts=2), strata)
    assert np.allclose(runs[["p", "q", "r"]].sum(axis=1), 1)
    assert runs["p"].between(0.1, 0.6).all()


def test_other_models_are_proven_on_a_grid():
    candidates = dl.Candidates.from_factors({"a": "1:10", "b": "0:1"}, "log(a) * b")
    design = dl.exact_design(candidates, strata=[dl.Stratum([2] * 4, ["a"])], restarts=2)
    assert design.proof_covers == "grid"
    assert design.efficiency > 0.999


def test_random_blocks_on_an_array_repeat_with_their_seed():
    rows, strata = np.random.default_rng(0).normal(size=(60, 4)), [dl.Stratum([3] * 4)]
    first, second = (dl.exact_design(rows, strata=strata, restarts=3, rng=5) for _ in range(2))
    assert first.runs.tolist() == pickle.loads(pickle.dumps(second)).runs.tolist()
    matrix = information(rows[first.runs], [np.repeat(range(4), 3)], [1])
    assert first.value == pytest.approx(merit(matrix / 12, "D"))
    assert first.blocks is None
    assert "in 4 random blocks (variance ratio 1)" in str(first)


def test_an_interrupted_search_returns_its_best(ctrl_c_in_mid_search):
    design = dl.exact_design(GRID, strata=[dl.Stratum([2] * 5, ["z"])])
    assert design.stopped == "interrupted"
    assert 0.5 < design.efficiency < 1


def test_the_sheet_is_random_within_and_between_plots():
    strata = [dl.Stratum([4] * 6, ["a"]), dl.Stratum([2] * 12, ["b"])]
    candidates = dl.Candidates.from_factors(dict.fromkeys("abc", (-1, 1)), "interactions")
    design = dl.exact_design(candidates, strata=strata)
    sheets = [dl.run_sheet(design, rng=seed) for seed in range(12)]
    for sheet in sheets:
        assert sheet["whole_plot"].tolist() == np.repeat(range(1, 7), 4).tolist()
        assert sheet["subplot"].tolist() == np.repeat(range(1, 13), 2).tolist()
    assert all({sheet[name][0] for sheet in sheets} == {-1, 1} for name in "abc")
    graded = dl.evaluate_design(candidates, sheets[0], "D").criteria.iloc[0]
    assert (graded["value"], graded["best_possible"]) == pytest.approx((design.value, design.bound))
    for earlier in (design, sheets[0]):
        later = dl.run_sheet(design, existing=earlier)
        assert later.iloc[0, :3].tolist() == [25, 7, 13]


def test_earlier_runs_without_plots_are_said_to_be_separate():
    done, strata = GRID.settings(), [dl.Stratum([3], ["z"])]
    with pytest.warns(dl.DesignWarning, match="whole plot of its own"):
        design = dl.exact_design(GRID, strata=strata, existing=done, restarts=1)
    rows = np.vstack([GRID, np.asarray(GRID)[design.runs]])
    assert design.value == pytest.approx(
        merit(information(rows, [[*range(9), 9, 9, 9]], [1]) / 12, "D")
    )


@pytest.mark.parametrize(
    ("candidates", "strata", "options", "message"),
    [
        (cube(3), [dl.Stratum([8] * 5, ["a", "b"])], {}, "at least 6 whole plots, not 5"),
        (
            cube(3),
            [dl.Stratum([4] * 4, ["a"]), dl.Stratum([4] * 4, ["b"])],
            {},
            "at least 6 subplots",
        ),
        (GRID, [dl.Stratum([1] * 4, ["z"])], {}, "at least 5"),
        (GRID, [dl.Stratum([4] * 4, ["y"])], {}, "no column 'y'"),
        (GRID, [dl.Stratum([4] * 2, ["z"]), dl.Stratum([2] * 4, ["z"])], {}, "named twice"),
        (GRID, [dl.Stratum([3, 3]), dl.Stratum([2] * 3)], {}, "straddles"),
        (GRID, [dl.Stratum([2] * 4), dl.Stratum([2] * 8)], {}, "in runs"),
        (GRID, [[4, 4]], {}, "one Stratum or two"),
        (GRID, [dl.Stratum([4] * 4)], {"n_runs": 12}, "hold 16 runs"),
        (GRID, [dl.Stratum([4] * 4)], {"criterion": "G"}, "D, A, I"),
        (GRID, [dl.Stratum([4] * 4)], {"max_repeats": 2}, "max_repeats"),
        (GRID, [dl.Stratum([4] * 4)], {"blocks": [8, 8]}, "blocks"),
        (GRID, [dl.Stratum([4] * 600)], {}, "2,000 runs"),
        (np.eye(3), [dl.Stratum([4] * 4, ["z"])], {}, "plain array"),
        (
            cube(1, "a", family="logistic", parameters=[0, 1]),
            [dl.Stratum([2, 2])],
            {},
            "linear model",
        ),
    ],
)
def test_refusals(candidates, strata, options, message):
    with pytest.raises(dl.DesignError, match=message):
        dl.exact_design(candidates, strata=strata, **options)


@pytest.mark.parametrize(
    "arguments", [(4,), ([],), ([0],), ([2.5],), ([2], [1]), ([2], (), -1), ([2], (), np.nan)]
)
def test_a_bad_stratum_is_refused(arguments):
    with pytest.raises(dl.DesignError, match=r"size|factors|variance_ratio"):
        dl.Stratum(*arguments)


def test_nothing_takes_runs_in_plots_for_independent():
    design = dl.exact_design(GRID, strata=[dl.Stratum([3] * 4, ["z"])], restarts=1)
    for function in (dl.certify, dl.Precision, verify):
        with pytest.raises(dl.DesignError, match="plots"):
            function(GRID, design)


def test_a_contrast_whose_optimum_is_singular_gets_a_regular_design():
    strata = [dl.Stratum([4] * 6, ["z"])]
    design = dl.exact_design(GRID, None, dl.COptimal("x"), strata=strata, restarts=4)
    runs = runs_of(design)
    matrix = information(GRID.transform(runs), [runs["whole_plot"]], [1]) / 24
    assert design.value == pytest.approx(np.linalg.inv(matrix)[2, 2])
    assert design.efficiency > 0.9


def test_a_hard_component_of_a_mixture_has_a_close_bound():
    candidates = dl.Candidates.from_mixture(["p", "q", "r"], "quadratic", bounds={"p": (0, 0.9)})
    design = dl.exact_design(candidates, strata=[dl.Stratum([3] * 5, ["p"], 2)], restarts=2)
    assert design.proof_covers == "region"
    assert design.efficiency > 0.9


def test_a_condition_may_link_the_factors_of_two_strata():
    strata = [dl.Stratum([4] * 6, ["a"], 5), dl.Stratum([2] * 12, ["b"])]
    model, where = "a + b + c + I(b**2) + I(b**3) + I(a**2):b", "b - 2*a <= 1 and a + b <= 1.2"
    levels = {"a": "-1:1:9", "b": "-1:1:9", "c": "-1:1:2"}
    ranges, grid = (
        cube(3, model, where, coding="raw"),
        dl.Candidates.from_factors(levels, model, where, coding="raw"),
    )
    found, listed = (
        dl.exact_design(c, None, "A", strata=strata, restarts=6) for c in (ranges, grid)
    )
    assert check(ranges, found, strata, "A").eval("a + b <= 1.2 + 1e-12").all()
    assert found.value < listed.value
