"""Inputs on which rounding, or a solver that lies, could pass for a proof."""

from dataclasses import replace

import numpy as np
import pytest

import designlab as dl
from benchmarks.hunt.problems import Case
from benchmarks.hunt.rational import exact, log
from benchmarks.hunt.truth import Truth
from designlab.problem import Proposal
from designlab.verbs import weights as optimize

YEARS = np.vander([2022.0, 2023, 2024], 3, increasing=True)


def truth_of(rows, criterion, contrasts=None, **limits):
    given = None if contrasts is None else exact(contrasts)
    limits = {"n_runs": 1} | limits
    return Truth(Case(0, "weights", "", exact(rows), criterion, given, limits=limits))


def test_a_prior_gives_the_design_that_its_runs_give():
    earlier = np.repeat(YEARS, [2, 4, 2], axis=0)
    by_prior = dl.optimal_design(
        YEARS, "I", constraints=dl.Constraints(n_runs=4, prior=earlier.T @ earlier)
    )
    assert by_prior.status == "optimal"
    assert by_prior.allocation == pytest.approx([2, 0, 2], abs=1e-5)
    # Four runs at each of three points: a mean variance of 1/4, from four new runs.
    assert by_prior.value == pytest.approx(1.0, rel=1e-6)


def test_a_prior_whose_rounding_matters_is_remarked():
    earlier = np.vander([2022.1, 2023.3, 2024.7], 3, increasing=True)
    constraints = dl.Constraints(n_runs=4, prior=earlier.T @ earlier)
    with pytest.warns(dl.DesignWarning) as caught:
        dl.optimal_design(YEARS, "I", constraints=constraints)
    assert any("as existing" in str(each.message) for each in caught)


def test_differences_are_not_rounded_before_whitening():
    rows = [
        [0, 2.5, 2.49999999993],
        [-1.7, -2.6, -4.29999999992],
        [0.3, -1.4, -1.09999999994],
        [-1.5, 0.7, -0.80000000008],
    ]
    design = dl.optimal_design(rows, dl.MinimaxVariance(pairwise=True), tol=1e-9)
    truth = truth_of(rows, "pairwise")
    assert design.status == "optimal"
    assert 1 / design.value == pytest.approx(truth.score(design.weights), rel=1e-12)
    assert design.efficiency <= truth.score(design.weights) / truth.best()[0]


def test_a_rank_decided_within_the_noise_is_remarked():
    actions = [[1, 1], [1 + 1e-14, 1], [-0.5, -1], [2, -1]]
    with pytest.warns(dl.DesignWarning, match="too close to tell from rounding"):
        dl.delta_optimal_design(actions, [0, 0, 0.3, 1])
    rows = np.array([[1, 1], [1, 1 + 2e-14], [2, 2 - 1e-14]])
    for solve in dl.optimal_design, lambda each: dl.exact_design(each, 2):
        with pytest.warns(dl.DesignWarning, match="taken to have rank 1"):
            solve(rows)
    with pytest.raises(dl.NotEstimableError, match="13 digits"):
        dl.optimal_design(rows, "A")


@pytest.mark.parametrize("n_rows", [12, 300, 30_000])
def test_ordinary_dependence_draws_no_remark(n_rows):
    rng = np.random.default_rng(n_rows)
    blends, angles = rng.dirichlet(np.ones(3), n_rows), rng.uniform(0, 6, n_rows)
    ones, celsius = np.ones(n_rows), rng.integers(100, 400, n_rows) / 10
    for columns, rank in [
        ([ones, *blends.T], 3),
        ([ones, np.cos(angles) ** 2, np.sin(angles) ** 2], 2),
        ([ones, celsius, 1.8 * celsius + 32], 2),
        ([*(rng.standard_normal((n_rows, 3)) @ rng.standard_normal((3, 5))).T], 3),
    ]:
        design = dl.optimal_design(np.column_stack(columns))
        assert (design.rank, design.status) == (rank, "optimal")


def test_a_tiny_part_of_a_contrast_is_still_observed():
    rows, contrast = np.diag([1e-9, 1e9]), dl.COptimal([1, 1])
    design = dl.optimal_design(rows, contrast)
    assert design.status == "optimal"
    assert (design.weights > 0).all()
    assert design.value == pytest.approx(1e18, rel=1e-6)
    assert dl.exact_design(rows, 5, contrast).counts.tolist() == [4, 1]
    assert dl.certify(rows, [1, 0], contrast).efficiency == 0


@pytest.mark.filterwarnings("ignore:.*rounded 0")
def test_what_a_design_estimates_is_what_least_squares_says():
    actions = np.array([[1, 0, 1], [6.123e-17, 1, -1], [-1, 1.225e-16, 1]])
    for counts in dl.optimal_design(actions, dl.COptimal([0, 0, 1])).weights, [1, 0, 1]:
        fit = dl.least_squares(actions, counts=counts, sums=np.zeros(3))
        graded = dl.certify(actions, counts, dl.COptimal([0, 0, 1]))
        assert (graded.efficiency > 0) == fit.estimable([0, 0, 1])
    allocation = dl.delta_optimal_design(actions, [2, 2, 2]).allocation
    fit = dl.least_squares(actions, counts=allocation, sums=np.zeros(3))
    assert fit.variance([0, 0, 1]) == pytest.approx(1)


CONTRASTS = np.array([[1.0, -1, 0], [0, 2, 1]])
CRITERIA = {
    **{name: name for name in "DGAIE"},
    "c": dl.COptimal(CONTRASTS[0]),
    "L": dl.LOptimal(CONTRASTS),
    "Ds": dl.DsOptimal(CONTRASTS),
    "minimax": dl.MinimaxVariance(CONTRASTS),
    "pairwise": dl.MinimaxVariance(pairwise=True),
}


def lies(honest, rng):
    """Proposals whose weights are poor, and whose proofs are tampered with in every part."""
    dual, indices = honest.dual, np.arange(7)
    duals = [dual, replace(dual, multipliers=-100 * np.ones_like(dual.multipliers))]
    duals += [replace(dual, witness=dual.witness * factor) for factor in (1e-3, 1e3, 0)]
    duals += [replace(dual, witness=rng.standard_normal(dual.witness.shape))]
    if dual.mixture is not None:
        place, shares = dual.mixture
        duals += [replace(dual, contrasts=dual.contrasts * factor) for factor in (0.1, 10)]
        duals += [replace(dual, mixture=(place, each)) for each in (9 * shares, shares - 0.2)]
    yield from (Proposal(indices, np.full(7, 1 / 7), each) for each in duals)
    yield Proposal(indices, np.full(7, 3 / 7), dual)
    yield Proposal(np.tile(indices, 2), np.full(14, 1 / 7), dual)
    yield Proposal(indices, np.array([1, 1, 1, 1, 1, 1, -5.0]), dual)


@pytest.mark.parametrize("name", CRITERIA)
@pytest.mark.parametrize("quotas", [None, {0: (0.3, 0.6)}])
def test_a_lying_solver_cannot_falsify_a_bound(name, quotas, monkeypatch):
    rng, propose = np.random.default_rng(5), optimize.propose
    rows = rng.standard_normal((7, 3))
    limits = {"groups": np.arange(7) % 2, "quotas": quotas} if quotas else {}
    contrasts = {"c": CONTRASTS[:1], **dict.fromkeys(["L", "Ds", "minimax"], CONTRASTS)}.get(name)
    truth = truth_of(rows, name, contrasts, **limits)
    best, graded = truth.best()[0], []

    def lying(problem, *options):
        honest = propose(problem, *options)
        for lie in lies(honest, rng):
            try:
                graded.append(optimize.grade(problem, lie, 1e-6))
            except dl.InfeasibleError:
                assert lie.weights.min() < 0 or lie.weights.sum() > 1.5
        return honest

    monkeypatch.setattr(optimize, "propose", lying)
    dl.optimal_design(rows, CRITERIA[name], constraints=dl.Constraints(**limits))
    assert max(design.efficiency for design in graded) > 0.1
    for design in graded:
        assert design.efficiency <= truth.score(design.weights) / best * (1 + 1e-8) < 0.99


def test_a_solver_cannot_change_the_scores_that_the_certificate_remembers(monkeypatch):
    propose, rows = optimize.propose, np.random.default_rng(0).standard_normal((50_000, 3))

    def meddling(problem, *options):
        honest, space = propose(problem, *options), problem.space
        witness = honest.dual.witness.copy()
        remembered = [space.strongest(witness)[1], space.shortlist.rows, space.shortlist.witness]
        for array in remembered:
            with pytest.raises(ValueError, match="read-only"):
                array *= 0.5
        # The array that the last scan was made with now holds another witness.
        witness[0] *= 3
        return replace(honest, dual=replace(honest.dual, witness=witness))

    monkeypatch.setattr(optimize, "propose", meddling)
    with pytest.warns(dl.ToleranceWarning):
        design = dl.optimal_design(rows, "D")
    witness = design.certificate.witness
    peak = np.square(rows @ witness.T).sum(axis=1).max()
    bound = peak / (3 * abs(np.linalg.det(witness)) ** (2 / 3))
    assert design.certificate.bound == pytest.approx(bound, rel=1e-9)


def test_the_ellipsoid_of_a_thin_cloud_has_its_exact_volume():
    """Around a triangle, the least ellipse has 4π/√27 times its area."""
    corners = np.array([[0.1, 0.3], [1.7, 5.1 + 3e-11], [-2.3, -6.9 + 1e-11]])
    with pytest.warns(dl.DesignWarning) as caught:
        ellipsoid = dl.minimum_volume_ellipsoid(corners)
    assert any("nearly flat" in str(each.message) for each in caught)
    lifted = exact(np.column_stack([corners, np.ones(3)]))
    least = log(lifted.det()) + np.log(2 * np.pi / 27**0.5)
    assert 0.99 < np.exp(least - ellipsoid.log_volume) < 1 + 1e-12
    assert ellipsoid.efficiency == pytest.approx(np.exp(least - ellipsoid.log_volume), rel=1e-12)


def powers(values, count):
    return np.vander(np.asarray(values, dtype=float), count, increasing=True)


@pytest.mark.parametrize("n_rows", [301, 2401, 60_000])
@pytest.mark.parametrize(("start", "width", "count"), [(1.7e9, 600, 3), (30_000, 3, 4)])
def test_a_dropped_direction_is_remarked_however_many_rows_there_are(n_rows, start, width, count):
    rows = powers(start + np.linspace(0, width, n_rows), count)
    with pytest.warns(dl.DesignWarning, match=f"taken to have rank {count - 1}"):
        dl.optimal_design(rows)
    with pytest.warns(dl.DesignWarning, match=f"taken to have rank {count - 1}"):
        dl.least_squares(rows, np.zeros(n_rows))


def test_three_years_do_not_extrapolate_a_cubic():
    rows, ahead = powers(range(2020, 2026), 4), powers([2026], 4)[0]
    assert not dl.least_squares(rows[[0, 3, 5]], [1, 2, 4]).estimable(ahead)
    assert dl.certify(rows, [1, 0, 0, 1, 0, 1], dl.COptimal(ahead)).status == "not_estimable"
    with pytest.raises(dl.NotEstimableError, match="room for 4 runs"):
        dl.exact_design(rows, 3, dl.COptimal(ahead))


@pytest.mark.parametrize("levels", [[0.1, 0.2, 0.3], [5.5, 6.4, 7.3], [100.1, 100.2, 100.3]])
def test_the_middle_level_is_coded_as_exactly_0(levels):
    candidates = dl.Candidates.from_factors({"x": levels}, "quadratic")
    intercept = dl.COptimal("Intercept")
    assert dl.optimal_design(candidates, intercept).weights.tolist() == [0, 1, 0]
    assert dl.exact_design(candidates, 6, intercept).counts.tolist() == [0, 6, 0]


def test_a_wave_is_exactly_0_where_it_crosses():
    hours = dl.Candidates.from_factors({"x": "0:23:24"}, "cos(2*pi*x/24) + sin(2*pi*x/24)")
    assert dl.optimal_design(hours, dl.COptimal([0, 1, 0])).support.tolist() == [0, 12]


def test_a_rounded_0_in_an_array_is_named_where_it_costs_something():
    rows, intercept = powers([-1, 2.2e-16, 1], 3), dl.COptimal([1, 0, 0])
    with pytest.warns(dl.DesignWarning, match="column 1 holds 2.2e-16"):
        assert dl.certify(rows, [0, 6, 0], intercept).status == "not_estimable"
    with pytest.warns(dl.DesignWarning, match="may be a rounded 0"):
        assert dl.exact_design(rows, 6, intercept).counts.tolist() == [1, 4, 1]
    assert dl.exact_design(rows.round(12), 6, intercept).counts.tolist() == [0, 6, 0]


def test_a_wide_prior_of_low_rank_counts_as_its_runs_do():
    rng = np.random.default_rng(0)
    rows, earlier = rng.standard_normal((300, 110)), rng.standard_normal((40, 110))
    by_prior, by_runs = (
        dl.optimal_design(rows, constraints=dl.Constraints(n_runs=200, **given))
        for given in ({"prior": earlier.T @ earlier}, {"existing": earlier})
    )
    assert by_prior.status == "optimal"
    assert 200 * by_prior.value == pytest.approx(240 * by_runs.value, rel=1e-6)


def test_shares_bind_however_little_of_the_budget_is_spent():
    limits = {"cost": [1, 1, 1, 1e10], "budget": 1e11, "groups": list("aaab")}
    constraints = dl.Constraints(quotas={"b": (0.5, None)}, **limits)
    with pytest.raises(dl.InfeasibleError, match="breaks the quota"):
        dl.certify(powers([-1, 0, 1, 0.5], 2), [5, 0, 5, 0], constraints=constraints)
