"""Φp, and criteria written outside the package, against enumeration and other formulations."""

import itertools
from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest
from matplotlib.figure import Figure
from pytest import approx

import designlab as dl
from designlab.verbs import weights as verbs
from tests.exact import enumeration as brute
from tests.exact.test_enumeration import RESTRICTIONS, random_problem
from tests.oracles import quadratic

ROWS = np.random.default_rng(3).standard_normal((40, 4)) * [1, 3, 0.5, 1]


def power_mean(matrices, p):
    eigenvalues = np.linalg.eigvalsh(matrices)
    least = eigenvalues[..., :1]
    return least[..., 0] * np.mean((least / eigenvalues) ** p, axis=-1) ** (-1 / p)


def blend(matrices):
    """√(D × the reciprocal of A), which is none of the package's criteria."""
    determinant = np.linalg.det(matrices) ** (1 / matrices.shape[-1])
    return np.sqrt(determinant / np.trace(np.linalg.inv(matrices), axis1=-2, axis2=-1))


class Blend(dl.SmoothCriterion):
    def value(self, information):
        return blend(information)

    def gradient(self, information):
        inverse = np.linalg.inv(information)
        slopes = inverse / len(inverse) + inverse @ inverse / np.trace(inverse)
        return self.value(information) / 2 * slopes


CRITERIA = {
    "phi 0.3": (dl.PhiOptimal(0.3), lambda m: power_mean(m, 0.3)),
    "phi 20": (dl.PhiOptimal(20), lambda m: power_mean(m, 20)),
    "own": (Blend(), blend),
}
each_criterion = pytest.mark.parametrize(("criterion", "phi"), CRITERIA.values(), ids=CRITERIA)


def information(rows, weights):
    return np.einsum("...k,ki,kj->...ij", weights, rows, rows)


@each_criterion
@pytest.mark.parametrize("cap", [None, 0.3])
def test_no_weights_on_a_lattice_beat_the_bound(criterion, phi, cap):
    rows = ROWS[:5, :2]
    design = dl.optimal_design(rows, criterion, constraints=dl.Constraints(max_weight=cap))
    lattice = (brute.all_counts(5, 30) + 1e-9) / (30 + 5e-9)
    best = phi(information(rows, lattice[lattice.max(axis=1) <= (cap or 1) + 1e-8])).max()
    assert design.status == "optimal"
    assert design.value == approx(phi(information(rows, design.weights)), rel=1e-10)
    assert 0.99 * design.value < best <= design.certificate.bound * (1 + 1e-7)


@pytest.mark.parametrize("p", [1e-3, 0.5, 2, 20, 500])
@pytest.mark.parametrize("rows", [ROWS, quadratic(np.linspace(-1, 1, 5), 3)], ids=["cloud", "grid"])
def test_the_certificate_of_phi_can_be_checked_from_its_formula(rows, p):
    design = dl.optimal_design(rows, dl.PhiOptimal(p))
    witness, q = design.certificate.witness, p / (p + 1)
    polar = rows.shape[1] * np.mean(np.linalg.svdvals(witness) ** (2 * q)) ** (1 / q)
    bound = np.square(rows @ witness.T).sum(axis=1).max() / polar
    assert design.status == "optimal"
    assert power_mean(information(rows, design.weights), p) / bound == approx(1, abs=1e-6)


def test_phi_runs_from_d_through_a_to_e():
    d, a, e = (dl.optimal_design(ROWS, name).value for name in "DAE")
    gentle, middle, steep = (
        dl.optimal_design(ROWS, dl.PhiOptimal(p)).value for p in (1e-9, 1, 999)
    )
    assert (gentle, middle) == approx((d, 4 / a), rel=2e-6)
    assert e <= steep <= e * 4 ** (1 / 999)


def test_phi_2_is_the_least_frobenius_norm_of_the_covariance():
    weights, covariance = cp.Variable(len(ROWS), nonneg=True), cp.Variable((4, 4), symmetric=True)
    block = cp.bmat([[ROWS.T @ cp.diag(weights) @ ROWS, np.eye(4)], [np.eye(4), covariance]])
    limits = [block >> 0, cp.sum(weights) == 1, weights <= 0.1]
    least = cp.Problem(cp.Minimize(cp.norm(covariance, "fro")), limits).solve("CLARABEL")
    design = dl.optimal_design(ROWS, dl.PhiOptimal(2), constraints=dl.Constraints(max_weight=0.1))
    assert design.value == approx(2 / least, rel=1e-5)


def enumerated_values(phi, rows, counts, options):
    """Per run, net of any blocks, and 0 for a singular design."""
    matrices = brute.information(rows, counts, **options)
    regular = np.linalg.eigvalsh(matrices)[:, 0] > 1e-9
    values, width = np.zeros(len(counts)), rows.shape[1]
    values[regular] = phi(np.linalg.inv(np.linalg.inv(matrices[regular])[:, :width, :width]))
    return values


@each_criterion
@pytest.mark.parametrize("restrictions", RESTRICTIONS)
def test_whole_runs_reach_the_enumerated_optimum(criterion, phi, restrictions):
    solved = 0
    for seed in range(2):
        rows, n_runs, options = random_problem(restrictions, np.random.default_rng(seed))
        counts = brute.allowed_designs(rows, n_runs, **options)
        if not (best := enumerated_values(phi, rows, counts, options).max(initial=0)):
            with pytest.raises((dl.InfeasibleError, dl.NotEstimableError)):
                dl.exact_design(rows, n_runs, criterion, **options)
            continue
        design = dl.exact_design(rows, n_runs, criterion, restarts=8, **options)
        reached = enumerated_values(phi, rows, brute.counts_by_block(design), options)[0]
        total = design.n_runs + len(options.get("existing", ()))
        assert brute.allowed(design.counts[None], **options).all()
        assert (reached, design.value * total) == approx((best, best), rel=1e-8)
        assert design.value <= design.bound
        solved += 1
    assert solved


@each_criterion
def test_no_exchange_improves_a_larger_design(criterion, phi):
    design = dl.exact_design(ROWS, 9, criterion, restarts=1)
    moves = itertools.product(np.eye(40)[design.support], np.eye(40))
    nearby = np.array([design.counts - old + new for old, new in moves])[:, None]
    assert enumerated_values(phi, ROWS, nearby, {}).max() == approx(9 * design.value, rel=1e-8)


@each_criterion
def test_every_verb_takes_it(criterion, phi):
    grid = dl.Candidates.from_factors({"a": "0:4:5", "b": "1:3:5"}, "quadratic")
    rows, uniform = np.asarray(grid), np.full(25, 1 / 25)
    best, runs = dl.optimal_design(grid, criterion), dl.exact_design(grid, 8, criterion, restarts=2)
    truth = phi(information(rows, uniform)) / best.value
    assert dl.certify(grid, uniform, criterion).efficiency == approx(truth, abs=2e-6)
    grade = dl.evaluate_design(grid, runs, criterion).criteria.iloc[0]
    assert (grade["value"], grade["efficiency"]) == approx((runs.value, runs.efficiency), rel=1e-5)
    assert dl.runs_needed(grid, criterion, sizes=[8], restarts=2).designs[8].value == runs.value
    # The picture shows this criterion's own proof, which peaks at its bound.
    ax = dl.plots.plot_variance(grid, best, ax=Figure().subplots())
    assert best.criterion in ax.get_title("left")
    assert ax.collections[0].get_offsets()[:, 1].max() == approx(1, abs=1e-5)


@each_criterion
@pytest.mark.parametrize(("solver", "lack"), [("conic", "cone form"), ("frank-wolfe", "not ")])
def test_a_solver_refuses_by_name_what_it_cannot_solve(criterion, phi, solver, lack):
    with pytest.raises(dl.DesignError, match=lack) as refusal:
        dl.optimal_design(ROWS, criterion, solver=solver)
    assert dl.optimal_design(ROWS, criterion).criterion in str(refusal.value)
    with pytest.raises(dl.NotEstimableError, match="needs every parameter"):
        dl.optimal_design(ROWS[:3], criterion)


@each_criterion
def test_a_lying_solver_cannot_falsify_the_bound(criterion, phi, monkeypatch):
    best, honest = dl.optimal_design(ROWS, criterion).value, verbs.propose

    def lying(*arguments):
        found = honest(*arguments)
        dual = replace(found.dual, witness=found.dual.witness * [[1], [1e-3], [1], [1]])
        return replace(found, weights=np.full(40, 1 / 40), indices=np.arange(40), dual=dual)

    monkeypatch.setattr(verbs, "propose", lying)
    with pytest.warns(dl.ToleranceWarning):
        design = dl.optimal_design(ROWS, criterion)
    assert 0 < design.efficiency <= design.value / best * (1 + 1e-6) < 0.9


def own(value, gradient):
    methods = {"value": lambda _, m: value(m), "gradient": lambda _, m: gradient(m)}
    return type("Mine", (dl.SmoothCriterion,), methods)()


def top(matrix):
    return np.linalg.eigh(matrix)[1][:, -1]


@pytest.mark.parametrize(
    ("criterion", "message"),
    [
        (own(lambda m: 9 + np.linalg.slogdet(m)[1], np.linalg.inv), "doubling M"),
        (own(lambda m: -blend(m), lambda m: -Blend().gradient(m)), "positive"),
        (own(blend, lambda m: Blend().gradient(m) * 0.999), "tangent"),
        (own(blend, lambda m: blend(m) * np.linalg.inv(m) / 4), "tangent"),
        (own(lambda m: top(m) @ m @ top(m), lambda m: np.outer(top(m), top(m))), "not concave"),
        (own(blend, lambda m: blend(m) * np.linalg.inv(m)), "is 4 times that"),
        (own(blend, lambda m: m * np.nan), "Mine.gradient must be finite"),
        (own(lambda m: np.linalg.inv(m).trace(), np.linalg.inv), "larger for better"),
        (own(blend, np.diag), r"Mine.gradient must return the shape \(4, 4\)"),
        (own(np.diag, np.linalg.inv), "Mine.value must return one number"),
    ],
)
def test_a_criterion_that_breaks_its_promise_is_refused(criterion, message):
    with pytest.raises(dl.DesignError, match=message):
        dl.optimal_design(ROWS, criterion)


def test_a_criterion_with_a_singular_optimum_is_approached_by_regular_designs():
    c = np.array([1.0, 2.0, 4.0])

    def gradient(matrix):
        solved = np.linalg.solve(matrix, c)
        return np.outer(solved, solved) / (c @ solved) ** 2

    rows = np.vander(np.linspace(-3, 3, 7), 3, increasing=True)
    design = dl.optimal_design(
        rows, own(lambda m: 1 / (c @ np.linalg.solve(m, c)), gradient), tol=1e-4
    )
    assert 1 - 1e-4 <= design.efficiency <= design.value <= 1 <= design.certificate.bound


@pytest.mark.parametrize("p", [0, -1, np.inf, np.nan, "2"])
def test_the_power_must_be_a_positive_number(p):
    with pytest.raises(dl.DesignError, match="p must"):
        dl.PhiOptimal(p)


def test_a_small_power_that_rounding_would_spoil_is_refused():
    with pytest.raises(dl.DesignError, match="centre and scale"):
        dl.optimal_design(ROWS * [1e-10, 1, 1, 1e10], dl.PhiOptimal(1e-6))


def test_an_ill_conditioned_design_keeps_its_value_under_an_own_criterion():
    rows = np.vander(np.linspace(20, 30, 11), 4, increasing=True)
    weights = np.bincount([0, 3, 7, 10], [1, 1, 1e-8, 1])

    def value(matrix):
        return np.linalg.det(matrix) ** 0.25

    criterion = own(value, lambda m: value(m) * np.linalg.inv(m) / 4)
    graded = [dl.certify(rows, weights, each).value for each in (criterion, "D")]
    assert graded[0] == approx(graded[1], rel=1e-2)
