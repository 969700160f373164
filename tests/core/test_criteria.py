"""Criteria, solvers and constraints crossed, each checked by plain linear algebra."""

import itertools
import warnings
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from pytest import approx
from scipy.optimize import linprog

import designlab as dl
from designlab import testing
from tests.oracles import covariance, information, quadratic, seeds

SIZE, N_ROWS, N_RUNS = 3, 12, 10
CONTRASTS = np.array([[1.0, -1, 0], [0, 1, 2]])
TARGETS = np.array([[1.0, 0, 0], [1, 1, 1], [0, 2, -1], [0, 0, 1]])
GROUPS, COST = np.arange(N_ROWS) % 3, 1.0 + np.arange(N_ROWS) % 4
EXISTING = np.array([[1.0, 2, 0], [0, 1, 1]])
PRIOR = np.diag([3.0, 0, 1])


def _differences(rows):
    return np.array([a - b for a, b in itertools.combinations(rows, 2)])


def _trace(contrasts):
    return lambda matrix, rows: covariance(matrix, contrasts).trace()


def _worst(targets):
    return lambda matrix, rows: covariance(matrix, targets(rows)).diagonal().max()


# name: the criterion, its value from M, and +1 if larger is better
CRITERIA = {
    "D": ("D", lambda matrix, rows: np.linalg.det(matrix) ** (1 / SIZE), 1),
    "Ds": (
        dl.DsOptimal(CONTRASTS),
        lambda matrix, rows: np.linalg.det(covariance(matrix, CONTRASTS)) ** -0.5,
        1,
    ),
    "E": ("E", lambda matrix, rows: np.linalg.eigvalsh(matrix)[0], 1),
    "A": ("A", _trace(np.eye(SIZE)), -1),
    "c": (dl.COptimal(CONTRASTS[0]), _trace(CONTRASTS[0]), -1),
    "L": (dl.LOptimal(CONTRASTS), _trace(CONTRASTS), -1),
    "I": ("I", lambda matrix, rows: covariance(matrix, rows).diagonal().mean(), -1),
    "I region": (dl.IOptimal(TARGETS), _trace(TARGETS / 2), -1),
    "G": ("G", _worst(lambda rows: rows), -1),
    "minimax": (dl.MinimaxVariance(TARGETS), _worst(lambda rows: TARGETS), -1),
    "pairs": (dl.MinimaxVariance(pairwise=True), _worst(_differences), -1),
}
# name: the constraints, and the same for linprog, in runs
CONSTRAINTS = {
    "none": ({}, {}),
    "bounds": ({"min_weight": 0.01, "max_weight": 0.15}, {"bounds": (0.1, 1.5)}),
    "quotas": (
        {"groups": GROUPS, "quotas": {0: (0.6, None), 1: (None, 0.1)}},
        {"A_ub": [-1.0 * (GROUPS == 0), GROUPS == 1], "b_ub": [-6, 1]},
    ),
    "linear": (
        {"equalities": (COST, 2.5), "inequalities": ([GROUPS], [0.5])},
        {"A_ub": [GROUPS, COST, -COST], "b_ub": [5, 25, -25]},
    ),
    "budget": ({"cost": COST, "budget": 15}, {"A_ub": [COST], "b_ub": [15]}),
    "in hand": ({"existing": EXISTING, "prior": PRIOR, "max_repeats": 3}, {"bounds": (0, 3)}),
    "free size": (
        {"n_runs": None, "cost": COST, "budget": 15, "max_repeats": 2, "existing": EXISTING},
        {"A_ub": [COST], "b_ub": [15], "bounds": (0, 2), "A_eq": None, "b_eq": None},
    ),
}


def _bound_from_certificate(name, certificate, peak):
    witness, contrasts = certificate.witness, certificate.contrasts
    if name == "D":
        return peak / (SIZE * abs(np.linalg.det(witness)) ** (2 / SIZE))
    if name == "Ds":
        return peak / (2 * abs(np.linalg.det(witness @ CONTRASTS.T)))
    if name == "E":
        return peak / np.square(witness).sum()
    return SIZE if contrasts is None else (witness * contrasts).sum() ** 2 / peak


@pytest.mark.parametrize("restriction", CONSTRAINTS)
@pytest.mark.parametrize("name", CRITERIA)
def test_solvers_agree_and_certificates_hold(name, restriction):
    rng = np.random.default_rng(list(f"{name} {restriction}".encode()))
    rows = rng.standard_normal((N_ROWS, SIZE))
    (criterion, value_of, sign), (options, program) = CRITERIA[name], CONSTRAINTS[restriction]
    constraints = dl.Constraints(**{"n_runs": N_RUNS, **options})
    program = {"A_eq": [np.ones(N_ROWS)], "b_eq": [N_RUNS], **program}
    existing = options.get("existing", np.zeros((0, SIZE)))
    held = existing.T @ existing + options.get("prior", 0)

    def total_value(runs):
        return value_of(held + information(rows, runs), rows)

    solvers = ["auto", "conic"] + ["compiled"] * (not options)
    solvers += ["frank-wolfe"] * (not options and name in ["D", "G", "A", "I"])
    totals = []
    for solver in solvers:
        design = dl.optimal_design(rows, criterion, constraints=constraints, solver=solver)
        runs, certificate = design.allocation, design.certificate
        per_run = 1 / (runs.sum() + len(existing))
        totals.append(total_value(runs))
        assert design.status == "optimal"
        assert design.value == approx(totals[-1] * per_run**sign, rel=1e-7)
        low, high = program.get("bounds", (0, np.inf))
        assert low - 1e-8 <= runs.min() <= runs.max() <= high + 1e-8
        assert np.all(np.dot(program.get("A_ub", 0), runs) <= np.add(program.get("b_ub", 0), 1e-7))

        scores = np.square(rows @ certificate.witness.T).sum(axis=1)
        in_hand = np.trace(certificate.witness @ held @ certificate.witness.T)
        peak = (in_hand - linprog(-scores, **program).fun) * per_run
        assert peak <= certificate.peak * (1 + 1e-9)
        bound = _bound_from_certificate(name, certificate, certificate.peak)
        assert bound == approx(certificate.bound, rel=1e-8)
        assert design.efficiency <= (design.value / bound) ** sign * (1 + 1e-8)
    assert totals == approx([totals[0]] * len(totals), rel=2e-6)

    corners = [linprog(-(rng.random(N_ROWS) ** 4), **program).x for _ in range(4)]
    other = np.mean([*corners, runs], axis=0)
    truth = (total_value(other) / totals[0]) ** sign
    graded = dl.certify(rows, other, criterion, constraints=constraints)
    assert graded.efficiency == approx(truth, abs=2e-6)
    assert graded.efficiency <= min((total_value(other) / np.array(totals)) ** sign) + 1e-9


@pytest.mark.parametrize(
    ("n_rows", "cap", "steps"), [(N_ROWS, 0.3, 20), (1000, 1 / 400, 27)], ids=["dense", "low-rank"]
)
@pytest.mark.parametrize("name", ["D", "Ds", "A", "c", "L", "I"])
def test_ten_digits_take_few_steps(name, n_rows, cap, steps, monkeypatch):
    """Wrong second derivatives only slow the solver, so this clock ticks once at each step."""
    ticks = itertools.count()
    monkeypatch.setattr("designlab.clock.time", SimpleNamespace(monotonic=lambda: next(ticks)))
    monkeypatch.setattr("designlab.solvers.tuned._GRADIENT_ROWS", n_rows)
    rows = np.random.default_rng(0).standard_normal((n_rows, SIZE))
    criterion, value_of, _ = CRITERIA[name]
    options = {"constraints": dl.Constraints(max_weight=cap), "tol": 1e-10, "time_limit": 1000}
    design = dl.optimal_design(rows, criterion, **options)
    assert design.status == "optimal"
    assert design.value == approx(value_of(information(rows, design.weights), rows), rel=1e-10)
    # One contrast has a nearly singular optimum, which takes longer.
    assert next(ticks) <= steps * (1.6 if name == "c" else 1)


@pytest.mark.parametrize("solver", ["auto", "conic", "conic:clarabel"])
@pytest.mark.parametrize(("criterion", "value"), [("D", 3.18198), ("A", 0.849528), ("E", 1.8)])
def test_boyd_and_vandenberghe_example(solver, criterion, value):
    angles = np.concatenate([np.linspace(3 * np.pi / 4, np.pi, 10), np.linspace(0, -np.pi / 2, 10)])
    rows = np.repeat([3, 1.5], 10)[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])
    assert dl.optimal_design(rows, criterion, solver=solver, tol=1e-5).value == approx(
        value, rel=1e-5
    )


def test_a_on_a_quadratic_grid():
    assert dl.optimal_design(quadratic(np.linspace(-1, 1, 11), 3), "A").value == approx(
        29.9255, abs=1e-4
    )


def test_e_for_a_quadratic_is_the_chebyshev_design():
    design = dl.optimal_design(quadratic(np.linspace(-1, 1, 201), 1), "E")
    assert design.value == approx(0.2, rel=1e-6)
    assert design.weights[[0, 100, 200]] == approx([0.2, 0.6, 0.2], abs=1e-4)


@pytest.mark.parametrize("solver", ["auto", "conic"])
@pytest.mark.parametrize("wrap", [dl.COptimal, dl.LOptimal, dl.DsOptimal, dl.MinimaxVariance])
def test_the_slope_of_a_quadratic_has_a_singular_optimum(solver, wrap):
    design = dl.optimal_design(quadratic(np.linspace(-1, 1, 21), 1), wrap([0, 1, 0]), solver=solver)
    assert design.support.tolist() == [0, 20]
    assert design.support_weights == approx([0.5, 0.5])
    assert design.value == approx(1)


@pytest.mark.parametrize(
    ("wrap", "value"), [(dl.LOptimal, 4), (dl.DsOptimal, 0.5), (dl.MinimaxVariance, 2)]
)
def test_predicting_at_two_candidates_needs_only_those(wrap, value):
    rows = np.vander(np.linspace(-1, 1, 2001), 6)
    design = dl.optimal_design(rows, wrap(rows[[300, 1500]]))
    assert design.value == approx(value, rel=2e-6)


@given(seeds)
def test_singular_optima_on_grids_are_certified(seed):
    rng, rows = np.random.default_rng(seed), quadratic(np.linspace(-1, 1, 7), 3)
    contrasts = np.eye(10)[rng.permutation(10)[: rng.integers(1, 9)]]
    design = dl.optimal_design(rows, dl.LOptimal(contrasts))
    truth = covariance(information(rows, design.weights), contrasts).trace()
    assert (design.status, design.value) == ("optimal", approx(truth, rel=1e-5))
    assert dl.optimal_design(rows, dl.DsOptimal(contrasts)).status == "optimal"


@given(testing.candidates() | testing.candidates(min_rows=100, max_rows=400), seeds)
def test_c_is_elfvings_linear_program_with_at_most_r_points(rows, seed):
    c = np.random.default_rng(seed).standard_normal(rows.shape[1])
    least = linprog(np.ones(2 * len(rows)), A_eq=np.concatenate([rows, -rows]).T, b_eq=c).fun
    design = dl.optimal_design(rows, dl.COptimal(c))
    assert design.value == approx(least**2, rel=1e-7)
    assert len(design.support) <= rows.shape[1]


def test_treatments_against_one_control_follow_the_square_root_rule():
    contrasts = np.eye(4)[1:] - np.eye(4)[0]
    weights = dl.optimal_design(np.eye(4), dl.LOptimal(contrasts)).weights
    assert weights == approx(np.array([3**0.5, 1, 1, 1]) / (3 + 3**0.5), abs=1e-6)
    assert dl.apportion(weights, 100).tolist() == [37, 21, 21, 21]


def test_pairwise_search_equals_the_list_of_all_pairs():
    rows = np.random.default_rng(0).standard_normal((150, 4)) + 1
    listed = dl.optimal_design(rows, dl.MinimaxVariance(_differences(rows)))
    assert dl.optimal_design(rows, dl.MinimaxVariance(pairwise=True)).value == approx(
        listed.value, rel=2e-6
    )


def test_minimax_over_the_candidates_as_given_targets_is_g():
    rows = np.random.default_rng(0).standard_normal((5000, 5))
    with warnings.catch_warnings(action="error"):
        assert dl.optimal_design(rows, dl.MinimaxVariance(rows)).value == approx(5, rel=1e-6)
