"""The best settings for several responses, against enumeration and known optima."""

import numpy as np
import pytest
from pytest import approx

import designlab as dl

RUNS = dl.Candidates.from_factors({"a": "-1:1:3", "b": "-1:1:3", "k": "P,Q"}, "linear").settings()


def fits_on(candidates, runs=RUNS, **truths):
    sheet = runs.assign(**truths)
    return [dl.fit_model(candidates, sheet, response=name) for name in truths]


def region(levels="-1:1", where=None):
    return dl.Candidates.from_factors({"a": levels, "b": levels, "k": "P,Q"}, "quadratic", where)


@pytest.mark.parametrize(
    ("seed", "where"), [(0, "a + b <= 0.5"), (1, "a^2 + b^2 <= 1 or k == 'P'")]
)
def test_against_desirabilities_on_a_fine_grid(seed, where):
    rng, grid, ranges = np.random.default_rng(seed), region("-1:1:81", where), region(where=where)
    truths = rng.normal(size=(9, 3))
    responses = dict(zip("uvw", (grid.transform(RUNS) @ truths).T, strict=True))
    values = np.asarray(grid) @ truths
    low, mid, high = np.quantile(values, [0.1, 0.55, 0.9], axis=0)
    goals = [("max", low[0], high[0] + 3), (mid[1], low[1], high[1]), (None, mid[2])]

    def overall(u, v, w):
        first = np.interp(u, [low[0], high[0] + 3], [0, 1])
        second = np.interp(v, [low[1], mid[1], high[1]], [0, 1, 0])
        return (first**2 * second) ** (1 / 3) * (w <= mid[2] + 1e-9)

    for candidates in grid, ranges:
        pairs = list(zip(fits_on(candidates, **responses), goals, strict=True))
        best = dl.best_settings(pairs, importance=[2, 1, 5], count=2)
        assert best["desirability"].tolist() == approx(overall(*(grid.transform(best) @ truths).T))
        assert (
            best["desirability"].iloc[0]
            >= overall(*values.T).max() - 1e-3 * (candidates is ranges) - 1e-9
        )
        assert best.eval(where.replace("^", "**").replace("5", "5001")).all()


def test_the_optimum_lies_on_a_limit_and_can_be_dialled():
    gain, cost = fits_on(region(), gain=lambda s: 3 * s.a + 4 * s.b, cost=lambda s: s.a**2 + s.b**2)
    best = dl.best_settings([(gain, "max"), (cost, ":0.25")]).iloc[0]
    assert [best["a"], best["b"]] == approx([0.3, 0.4], abs=2e-3)
    assert best["cost_predicted"] <= 0.25 + 1e-12
    assert best["a"] == round(best["a"], 3)


def test_a_window_that_no_scattered_point_hits_is_found():
    u, v = fits_on(region(), u=lambda s: s.a + s.b**2, v=lambda s: s.b - s.a)
    best = dl.best_settings([(u, (0.31, 0.3101)), (v, (0.5, 0.5001))]).iloc[0]
    assert [best["u_predicted"], best["v_predicted"]] == approx([0.31005, 0.50005], abs=5e-5)
    assert best["desirability"] == 1


def test_a_bounded_mixture():
    blends = dl.Candidates.from_mixture("a,b,c", "quadratic", bounds={"c": (0.1, 0.3)})
    runs = dl.Candidates.from_mixture("a,b,c", "linear", steps=2).settings()
    gain, cost = fits_on(blends, runs, gain=lambda s: s.a - s.c, cost=lambda s: s.a - s.b)
    best = dl.best_settings([(gain, "max"), (cost, (None, 0.2))])
    assert best[["a", "b", "c"]].iloc[0].tolist() == approx([0.55, 0.35, 0.1])


def test_limits_that_cannot_be_met_give_the_nearest_miss():
    u, v = fits_on(region(where="a <= 0.5"), u=lambda s: s.a, v=lambda s: s.b)
    with pytest.warns(dl.DesignWarning, match=r"u at 0.5 \(below 0.8\)"):
        best = dl.best_settings([(u, "max,0.8:"), (v, "min")], count=3)
    assert best[["a", "desirability"]].to_numpy().tolist() == [[0.5, 0]]


@pytest.mark.parametrize("goal", ["max", "min", 0.3])
def test_one_plain_goal_is_the_fits_own_best(goal):
    (fit,) = fits_on(region("-1:1:9"), y=lambda s: s.a - 0.37 * s.b**2)
    assert dl.best_settings([(fit, goal)], count=3).index.equals(fit.best(goal, 3).index)


@pytest.mark.parametrize("goal", ["best", (2, 1), (5, 1, 2), (None, None), np.nan, "1:2:3", None])
def test_a_goal_that_makes_no_sense_is_refused(goal):
    with pytest.raises(dl.DesignError, match="goal"):
        dl.best_settings([(*fits_on(region("-1:1:3"), y=lambda s: s.a), goal)])


def test_fits_must_allow_the_same_settings():
    first, same, other = (
        fits_on(region(where=where), y=lambda s: s.a)[0] for where in (None, None, "a <= 0")
    )
    assert dl.best_settings([(first, "max"), (same, "min")])["a"].item() == approx(0, abs=1e-3)
    with pytest.raises(dl.DesignError, match="same candidates"):
        dl.best_settings([(first, "max"), (other, "max")])


def test_narrow_limits_on_steps_are_found_by_enumeration():
    steps = dl.Candidates.from_factors(dict.fromkeys("abcd", dl.Range(0, 20, 1)), "linear")
    runs = dl.Candidates.from_factors(dict.fromkeys("abcd", "0:20:2"), "linear").settings()
    slopes = {"u": [-0.2, 0, 1.5, 2.7], "v": [-2.8, -2.2, 1.9, 2.6], "w": [-1.6, -1.2, 2.2, -0.5]}
    fits = fits_on(steps, runs, **{name: runs @ own for name, own in slopes.items()})
    best = dl.best_settings(list(zip(fits, ["max", (-5.45, -4.55), (-11.45, -10.55)], strict=True)))
    assert best[list("abcd")].iloc[0].tolist() == [16, 18, 20, 16]


def test_a_scale_that_runs_off_its_end_is_bounded_by_the_responses():
    sheet = RUNS.assign(y=1 / np.maximum(1 - RUNS.a - RUNS.b, 0.1))
    line = dl.Candidates.from_factors({"a": "-1:1:5", "b": "-1:1:5"}, "1/y ~ linear")
    fit = dl.fit_model(line, sheet)
    assert np.isinf(fit.best()["predicted"].item())
    assert dl.best_settings([(fit, "max,2:")])["desirability"].item() == 1


def test_the_nearest_miss_gives_up_one_response_if_that_will_do():
    u, v = fits_on(region("-1:1:9"), u=lambda s: s.a + s.b, v=lambda s: s.a)
    with pytest.warns(dl.DesignWarning, match=r"has u at 1 \(below 5\)\. Widen"):
        dl.best_settings([(u, "5:"), (v, ":0.1")])


@pytest.mark.parametrize("goal", [4, 5, "min,3:4"])
def test_a_constant_response_has_no_say(goal):
    gain, level = fits_on(region("-1:1:3"), gain=lambda s: s.a, level=4.0)
    assert dl.best_settings([(gain, "max"), (level, goal)])["a"].item() == 1
