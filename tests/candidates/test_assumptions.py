import pickle
import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy.integrate import odeint, solve_ivp

import designlab as dl

PROCESS = {"temp": "20:40:5", "ph": "5:9:5", "z": "-2:2:3", "k": "A,B"}
TIMES = {"t": "0:10:11"}


@pytest.mark.parametrize(
    ("model", "missing"),
    [
        ("temp + I(temp**2) + I(ph**2)", "ph"),
        ("temp + temp:ph", "ph"),
        ("ph + I(temp*ph)", "temp"),
        ("ph + I(ph**3)", r"I\(ph\*\*2\)"),
        ("temp + temp:k", "k"),
        ("0 + k + I(ph**2)", "ph"),
        ("temp + I(-ph**2.0/2)", "ph"),
        ("temp + np.square(ph)", "ph"),
        ("temp + np.power(ph, 2)", "ph"),
        ("temp + I(temp*(ph - 7))", r"I\(ph - 7\)"),
    ],
)
def test_a_missing_lower_term_is_named_with_both_remedies(model, missing):
    with pytest.warns(dl.DesignWarning, match=f"lacks {missing},.*Add {missing} .*--coding coded"):
        raw = dl.Candidates.from_factors(PROCESS, model)
    np.testing.assert_array_equal(raw, dl.Candidates.from_factors(PROCESS, model, coding="raw"))
    assert dl.Candidates.from_factors(PROCESS, model, coding="coded").coding.startswith("coded")


@pytest.mark.parametrize("model", ["temp + I(z**2)", "0 + ph + I(ph**2)", "log(ph)*temp"])
def test_models_that_are_raw_on_purpose_draw_no_warning(model):
    assert dl.Candidates.from_factors(PROCESS, model).coding.startswith("raw")


def test_the_scope_names_the_candidates_and_the_guess():
    local = dl.Candidates.from_factors(TIMES, "t", family="poisson", parameters=[1, -0.5])
    assert local.scope == "the 11 levels of t, at the guess Intercept = 1, t = -0.5"
    table = dl.Candidates.from_table({"x": [1, 2, 5]}, "x", where="x < 4")
    assert table.scope == "the 2 rows of the table (of 3) that meet x < 4, with x from 1 to 2"


@pytest.mark.parametrize(
    "where", ["0.005<=k<=0.025", ["k > 0.005", "0.025 >= k"], "0.975<=a+b<=0.995"]
)
def test_a_lattice_that_misses_its_bounds(where):
    with pytest.warns(dl.DesignWarning, match=r"reach only 0.(01|98) to 0.(02|99).*--steps"):
        blends = dl.Candidates.from_mixture("a,b,k", "linear", steps=100, where=where)
    assert "steps of 1/100" in blends.scope
    assert "k from 0.01 to 0.02" in blends.scope
    assert len(dl.Candidates.from_mixture("a,b,k", "linear", steps=200, where=where)) > len(blends)


def test_a_grid_that_misses_its_bounds():
    with pytest.warns(dl.DesignWarning, match="t may run from 0 to 1.9, but .* only 0 to 1,"):
        dl.Candidates.from_factors(TIMES, "t", "t <= 1.9")
    assert len(dl.Candidates.from_factors(TIMES, "t", "t < 2")) == 2


@pytest.mark.parametrize(
    "rounded",
    [
        lambda x: x.astype(np.float32),
        lambda x: x.astype(np.float32).astype(str).astype(float),
        lambda x: x.round(2),
        lambda x: x.round(6),
        np.vectorize(lambda x: float(f"{x:.4g}")),
    ],
)
def test_blends_sum_to_one_up_to_their_own_rounding(rounded):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rounded(rng.dirichlet([3, 2, 1], 15)), columns=list("abc"))
    table["z"] = rng.normal(size=15)
    with pytest.raises(dl.NotEstimableError, match=r"components a, b, c sum to 1\b"):
        dl.Candidates.from_table(table, "linear")
    assert dl.Candidates.from_table(table, "linear", drop_aliased=True).dropped == ["c"]
    assert dl.Candidates.from_table(table, "0 + (a + b + c)**2").shape == (15, 6)


def test_a_rounded_change_of_units_is_aliased_but_a_close_column_is_not():
    cm = np.arange(10.0, 40.0)
    with pytest.raises(dl.NotEstimableError, match=r"inch is aliased with .*cm.*rounding"):
        dl.Candidates.from_table({"cm": cm, "inch": (cm / 2.54).round(2)}, "linear")
    noise = np.random.default_rng(0).normal(size=30)
    with pytest.raises(dl.NotEstimableError, match=r"psi is aliased with .*bar.*rounding"):
        dl.Candidates.from_table({"bar": noise.round(2), "psi": (14.5 * noise).round(2)}, "linear")
    for close in (cm + 1e-6 * noise, (cm + 0.02 * noise).round(3)):
        assert dl.Candidates.from_table({"cm": cm, "close": close}, "linear").shape == (30, 3)


def powers(x, degree):
    return np.vander(x, degree + 1, increasing=True)[:, 1:]


@pytest.mark.parametrize(
    "rows",
    [
        pytest.param(powers(np.arange(1, 21), 5), id="whole powers"),
        pytest.param(powers(np.linspace(1, 2, 21), 3).round(3), id="rounded powers"),
        pytest.param(powers(np.arange(190, 211, 2), 2), id="a square"),
        pytest.param([(a, 100 - a - k) for a in range(90) for k in (0, 1, 2)], id="a band"),
        pytest.param(
            [(a, b, 100 - a - b - k) for a in (20, 40, 60) for b in (10, 30) for k in (0, 1, 2)],
            id="blends less an additive",
        ),
        pytest.param(
            (
                np.random.default_rng(0).dirichlet([2] * 4, 13) * np.linspace(96, 99, 13)[:, None]
            ).round(),
            id="assays that fall short of 100",
        ),
    ],
)
def test_columns_that_are_merely_close_to_a_relation_pass(rows):
    table = pd.DataFrame(rows).add_prefix("x")
    features = dl.Candidates.from_table(table, "linear", coding="raw")
    np.testing.assert_array_equal(features, np.column_stack([np.ones(len(table)), table]))


def test_an_ill_conditioned_polynomial_on_a_table_passes():
    table = {"y": np.float32([2021, 2022, 2023, 2024] * 2), "x": np.repeat([0.1, 0.2], 4)}
    assert dl.Candidates.from_table(table, "x + y + I(y**2)", coding="raw").shape == (8, 4)


def decay(t, rate, start, **tolerances):
    return solve_ivp(lambda _, y: -rate * y, (0, 10), [start], t_eval=t, **tolerances).y[0]


def test_a_solver_s_error_does_not_pass_for_information():
    def scaled(t, rate, start, volume):
        return decay(t, rate, start) / volume

    def cleared(t, clearance, volume, start):
        return decay(t, clearance / volume, start, method="LSODA")

    with pytest.raises(dl.NotEstimableError, match="volume is aliased with start"):
        dl.Candidates.from_factors(TIMES, scaled, parameters={"rate": 0.9, "start": 2, "volume": 3})
    with pytest.raises(dl.NotEstimableError, match="volume is aliased with clearance"):
        dl.Candidates.from_factors(
            TIMES, cleared, parameters={"clearance": 1, "volume": 3, "start": 2}
        )


def test_a_loose_solver_draws_a_warning_and_a_tight_one_does_not():
    def growth(t, rate, top, **tolerances):
        return solve_ivp(
            lambda _, y: rate * y * (1 - y / top), (0, 10), [1], t_eval=t, **tolerances
        ).y[0]

    def tight(t, rate, top):
        return growth(t, rate, top, method="DOP853", rtol=1e-10, atol=1e-12)

    guess = {"rate": 0.9, "top": 20}
    with pytest.warns(dl.DesignWarning, match="relative error of about.*rtol"):
        dl.Candidates.from_factors(TIMES, growth, parameters=guess)
    closed = dl.Candidates.from_factors(
        TIMES, lambda t, rate, top: top / (1 + (top - 1) * np.exp(-rate * t)), parameters=guess
    )
    solved = dl.Candidates.from_factors(TIMES, tight, parameters=guess)
    np.testing.assert_allclose(solved, closed, atol=1e-5)


def test_a_kink_at_a_candidate():
    def stick(t, base, slope, knot):
        return base + slope * np.maximum(t - knot, 0)

    guess = {"base": 1, "slope": 2, "knot": 5}
    with pytest.warns(dl.DesignWarning, match="kink or a jump at t = 5.*by knot"):
        dl.Candidates.from_factors(TIMES, stick, parameters=guess)
    with pytest.raises(dl.NotEstimableError, match=r"knot is aliased.*kink"):
        dl.Candidates.from_factors({"t": [0, 5, 10]}, stick, parameters=guess)
    between = dl.Candidates.from_factors(TIMES, stick, parameters=guess | {"knot": 5.5})
    np.testing.assert_allclose(np.asarray(between)[:, 2], [0] * 6 + [-2] * 5, atol=1e-9)


def test_a_mean_function_may_not_look_at_the_other_rows():
    with pytest.raises(dl.DesignError, match="depends on the other rows"):
        dl.Candidates.from_factors(TIMES, lambda t, a: a * t / t.max(), parameters={"a": 1})
    late = dl.Candidates.from_factors(TIMES, lambda t, a: a * (t - t.min()), parameters={"a": 1})
    with pytest.raises(dl.DesignError, match="depends on the other rows"):
        late.transform({"t": [-1, 3]})


def by_odeint(t, rate):
    return odeint(lambda y, _: -rate * y, [1.0], t)[:, 0]


def over_the_times_given(t, rate):
    span = t[0], t[-1]
    return solve_ivp(lambda _, y: -rate * y, span, [1.0], "DOP853", t, rtol=1e-10, atol=1e-12).y[0]


@pytest.mark.parametrize("mean", [by_odeint, over_the_times_given])
@pytest.mark.parametrize("times", [[2.5, 7], [7, 0, 2.5, 7]])
def test_a_solver_starts_at_the_first_candidate_for_other_runs_too(mean, times):
    candidates = dl.Candidates.from_factors(TIMES, mean, parameters={"rate": 0.3})
    t = np.array(times)
    np.testing.assert_allclose(candidates.transform({"t": t})[:, 0], -t * np.exp(-0.3 * t), 1e-4)


def test_a_condition_on_a_grid_with_truth_values_is_silent():
    assert len(dl.Candidates.from_factors(TIMES | {"on": [True, False]}, "t*on", "t < 5")) == 10


@pytest.mark.parametrize(
    "model", ["(.)**6", "*".join(f"x{i}" for i in range(16)), "poly(x0, 99999)", "id"]
)
def test_a_huge_model_is_refused_in_little_memory(model):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 16))).add_prefix("x")
    if model == "id":
        table = pd.DataFrame({"id": [f"s{i}" for i in range(200_000)]})
    dl.Candidates.from_table(table, "1")  # so that imports are not counted
    tracemalloc.start()
    try:
        with pytest.raises(dl.DesignError, match="limit of 1,000"):
            dl.Candidates.from_table(table, model)
        assert tracemalloc.get_traced_memory()[1] < 40e6
    finally:
        tracemalloc.stop()


def test_formulas_in_threads_turn_no_warnings_off():
    def ignored():
        return [entry for entry in warnings.filters if entry[0] == "ignore"]

    dl.Candidates.from_factors(TIMES, "t")
    before = ignored()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: dl.Candidates.from_factors(TIMES, "t"), range(16)))
    assert ignored() == before


def curve(temp, a, b):
    return a * np.exp(-b * temp)


@pytest.mark.parametrize(
    ("model", "options"),
    [
        ("bs(temp, df=4) + C(k, contr.sum) + I((ph>6) + (z>0))", {"where": lambda f: f.z > -2}),
        ("temp + k", {"family": "probit", "parameters": [0, 0.01, 1], "variance": "ph + (z>0)"}),
        (curve, {"parameters": {"a": 1, "b": 0.1}, "where": "ph > 5"}),
    ],
)
def test_candidates_survive_pickling(model, options):
    candidates = dl.Candidates.from_factors(PROCESS, model, **options)
    copy = pickle.loads(pickle.dumps(candidates))
    np.testing.assert_allclose(copy.transform(copy.settings()), candidates)
    assert copy.scope == candidates.scope
