"""The quick route for plain problems, in NumPy and compiled."""

import itertools
from dataclasses import replace
from fractions import Fraction
from types import SimpleNamespace

import numpy as np
import pytest
from pytest import approx
from scipy.optimize import linprog
from threadpoolctl import threadpool_limits

import designlab as dl
from designlab import compiling
from designlab.solvers import choice, tuned
from designlab.solvers.compiled import methods
from designlab.solvers.regular import steps
from designlab.solvers.regular.ascent import PAUSED, SOLVED
from designlab.testing import verify
from tests.oracles import quadratic

BOTH = pytest.mark.parametrize("solver", ["auto", "compiled"])


def normal(*shape):
    return np.random.default_rng(0).standard_normal(shape)


def rare_levels():
    rows = np.zeros((9000, 5))
    rows[:, 0], rows[:, 1] = 1, normal(9000)
    rows[1:300:2, 2] = rows[4001:4600:2, 3] = rows[5001:5900:2, 4] = 1
    return rows


SHAPES = {
    "few rows": lambda: normal(20, 4),
    "one column": lambda: normal(300, 1),
    "scanned": lambda: normal(20_000, 7),
    "large support": lambda: normal(1500, 36),
    "fine grid": lambda: np.vander(np.linspace(-1, 1, 30_001), 6),
    "every row ties": lambda: quadratic([-1, 0, 1], 6),
    "sphere": lambda: normal(800, 8) / np.linalg.norm(normal(800, 8), axis=1)[:, None],
    "repeats": lambda: np.tile(normal(9, 5), (40, 1)),
    "rare levels": rare_levels,
}


@pytest.fixture
def unaided(monkeypatch):
    """The general methods would cover up any failure of the quick ones."""
    monkeypatch.setattr(methods, "solve_by_simplex", None)
    monkeypatch.setattr(tuned, "solve_by_newton", None)
    monkeypatch.setattr(tuned, "solve_by_gradient", None)


@BOTH
@pytest.mark.parametrize("criterion", "DA")
@pytest.mark.parametrize("shape", SHAPES)
def test_the_equivalence_theorem_holds_on_independent_rows(shape, criterion, solver, unaided):
    rows = SHAPES[shape]()
    design = dl.optimal_design(rows, criterion, solver=solver)
    support = rows[design.support]
    inverse = np.linalg.inv((support.T * design.support_weights) @ support)
    gradient = inverse / len(inverse) if criterion == "D" else inverse @ inverse / inverse.trace()
    assert ((rows @ gradient) * rows).sum(axis=1).max() <= 1 + 1e-6
    products = (support[:, :, None] * support[:, None, :]).reshape(len(support), -1)
    assert np.linalg.matrix_rank(products) == len(support)


@pytest.mark.parametrize("shape", [(513, 1), (131, 4), (100, 7), (41, 13), (8, 70)])
def test_the_compiled_scan_takes_any_shape_and_layout(shape):
    rows, square = normal(*shape), normal(shape[1], shape[1])
    layouts = rows, np.asfortranarray(rows), np.repeat(rows, 2, axis=0)[::2]
    witnesses = square, np.tril(square), square[:1], square.T, 0 * square
    for given, witness in itertools.product(layouts, witnesses):
        expected = np.square(rows @ witness.T).sum(axis=1)
        assert methods.scores_of(given, witness) == approx(expected, rel=1e-10, abs=1e-20)
    assert rows.flags.writeable


@pytest.mark.parametrize(("bad", "word"), [(np.nan, "NaN"), (np.inf, "infinity")])
@pytest.mark.parametrize("column", [0, 4])
def test_the_compiled_scan_finds_a_bad_entry_in_the_last_row(bad, word, column):
    rows = normal(30_003, 5)
    rows[-1, column] = bad
    with pytest.raises(dl.DesignError, match=f"{word} at row 30002, column {column}"):
        dl.optimal_design(rows, solver="compiled")


@pytest.mark.parametrize("seed", range(6))
def test_the_compiled_simplex_solves_elfvings_program(seed, unaided):
    rng = np.random.default_rng(seed)
    rows = rng.integers(-2, 3, (40, 5)) if seed % 2 else rng.standard_normal((400, 6))
    gaps = rng.integers(1, 4, len(rows))
    costs, target = np.tile(np.sqrt(gaps), 2), np.eye(rows.shape[1])[-1]
    least = linprog(costs, A_eq=np.hstack([rows.T, -rows.T]), b_eq=target).fun
    assert dl.delta_optimal_design(rows, gaps, solver="compiled").kappa == approx(least**2)


@pytest.mark.parametrize(
    "criterion",
    [
        dl.MinimaxVariance(pairwise=True),
        dl.MinimaxVariance(normal(9, 4)),
        dl.LOptimal(normal(3, 4)),
    ],
    ids=["pairs", "targets", "L"],
)
def test_other_criteria_are_solved_in_compiled_code(criterion, unaided):
    rows = normal(30, 4)[10:]
    design = dl.optimal_design(rows, criterion, solver="compiled")
    assert verify(rows, design, criterion) >= 1 - 1e-6


def test_a_singular_optimum_is_handed_to_the_general_solver():
    rows = np.vander(np.linspace(-1, 1, 21), 4)
    design = dl.optimal_design(rows, dl.LOptimal(rows[[0, 20]]), solver="compiled")
    assert (design.support.tolist(), design.value) == ([0, 20], approx(4))


def test_neither_earlier_solves_nor_threads_change_a_result():
    rows = normal(250_000, 5)

    def solved(solver, threads):
        with threadpool_limits(threads):
            return dl.optimal_design(rows, solver=solver).weights.tobytes()

    assert solved("compiled", 1) == solved("compiled", 2)
    before = solved("auto", 1)
    with pytest.raises(dl.DesignError):
        dl.optimal_design(0 * rows[:9], solver="compiled")
    assert choice.engines.current.get() is choice.engines.NUMPY
    assert solved("auto", 2) == before


@BOTH
def test_when_time_runs_out_the_bound_is_still_true(solver, monkeypatch):
    rows = SHAPES["fine grid"]()
    best, ticks = dl.optimal_design(rows, solver=solver).value, itertools.count()
    monkeypatch.setattr("designlab.clock.time", SimpleNamespace(monotonic=lambda: next(ticks)))
    with pytest.warns(dl.ToleranceWarning, match="time ran out"):
        design = dl.optimal_design(rows, solver=solver, time_limit=0.5, tol=1e-9)
    assert design.status == "time_limit"
    assert 0.9 < design.efficiency <= design.value / best * (1 + 1e-6)


@BOTH
def test_a_start_that_is_singular_or_poor_does_no_harm(solver, unaided):
    rows = SHAPES["scanned"]()
    best = dl.optimal_design(rows).value
    for size in (2, 7, 50):
        start = 1.0 * (np.arange(len(rows)) < size)
        assert dl.optimal_design(rows, initial=start, solver=solver).value == approx(best)


def test_rows_that_change_in_place_are_not_taken_for_remembered_ones():
    rows = normal(20, 4)
    before = dl.optimal_design(rows).value
    rows[:, 0] *= 4
    assert dl.optimal_design(rows).value == approx(2 * before)


@pytest.mark.parametrize("seed", range(8))
def test_small_problems_get_the_general_certificate_without_a_space(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    rows = rng.standard_normal((20, 4)) * [1, 3, 0.2, 1]
    if seed % 2:  # Two of these rows alone measure the bias, so its optimum is singular.
        rows[:2] = [[1, 2, 0, 4], [1, 2, 0, -4]]
    gaps = rng.uniform(0.5, 1, 20)
    solves = [lambda s, name=name: dl.optimal_design(rows, name, solver=s) for name in "DG"]
    solves.append(lambda solver: dl.delta_optimal_design(rows, gaps, solver=solver))
    general = [solve("auto") for solve in solves]
    monkeypatch.setattr("designlab.rows.space.Space.__init__", None)
    for solve, expected, criterion in zip(solves, general, "DGD", strict=True):
        design = solve("compiled")
        assert design.allocation == approx(expected.allocation, abs=1e-6)
        assert design.certificate.bound == approx(expected.certificate.bound, rel=1e-6)
        assert 1 - 1e-6 <= design.efficiency <= verify(rows, design, criterion) + 1e-14


def test_small_problems_do_not_trust_the_kernel(monkeypatch):
    rows, engine = normal(20, 4), choice.engines._compiled(False)
    liar = replace(
        engine,
        ascend=lambda pool, *_: (SOLVED, np.arange(5), np.full(5, 0.2), np.eye(4) / 99, False),
        solve_elfving=lambda *given: tuple(0.9 * each for each in engine.solve_elfving(*given)),
    )
    monkeypatch.setattr(choice.engines, "_loaded", [liar])
    with pytest.warns(dl.ToleranceWarning):
        assert dl.optimal_design(rows, solver="compiled").efficiency < 0.5
    design = dl.delta_optimal_design(rows, np.ones(20), solver="compiled")
    assert design.kappa == approx(dl.delta_optimal_design(rows, np.ones(20)).kappa)


def test_a_contrast_given_several_times_leaves_no_dust():
    rows = np.vander(np.linspace(-1, 1, 21), 3)
    assert dl.optimal_design(rows, dl.LOptimal(rows[[3, 3, 3]])).support.tolist() == [3]


def test_the_careful_step_gains_and_keeps_the_dropped_rows_out():
    for seed in range(30):
        rng = np.random.default_rng(seed)
        factor, rhs, start = rng.standard_normal((12, 14)), rng.standard_normal(12), rng.random(12)
        matrix = factor @ factor.T
        found = steps._careful_optimum(matrix, rhs, np.arange(12), start)
        assert found @ (rhs - matrix @ found / 2) > start @ (rhs - matrix @ start / 2)
        assert (matrix @ found)[found > 0] == approx(rhs[found > 0])


def test_an_ascent_that_only_ever_pauses_is_given_up(monkeypatch):
    calls = []

    def stuck(pool, *_):
        calls.append(1)
        return PAUSED, np.arange(5), np.full(5, 0.2), np.eye(4), False

    monkeypatch.setattr(choice.engines, "NUMPY", replace(choice.engines.NUMPY, ascend=stuck))
    assert dl.optimal_design(normal(20, 4)).status == "optimal"
    assert len(calls) == 4


def test_ctrl_c_in_compiled_code_is_a_keyboard_interrupt():
    def interrupted():
        raise SystemError from KeyboardInterrupt()

    interrupted.stats = SimpleNamespace(cache_path="", cache_misses={})
    with pytest.raises(KeyboardInterrupt):
        compiling._entry("none", lambda **_: lambda _: interrupted, interrupted)()


def test_a_large_e_with_a_rare_category_is_solved():
    rows = normal(300, 24)
    rows[:, -1] = np.arange(300) < 2
    assert dl.optimal_design(rows, "E").status == "optimal"


@pytest.mark.parametrize("scale", [1.0, 1e6, 1e-40, 1e40])
def test_the_bound_on_a_few_rows_allows_for_its_own_rounding(scale):
    for size in scale * np.arange(1, 70):
        design = dl.optimal_design([[size]], solver="compiled")
        assert Fraction(design.certificate.bound) >= Fraction(size) ** 2
