"""Caps and many quotas, against linear programs that know nothing of groups."""

import numpy as np
import pytest
from pytest import approx
from scipy.optimize import linprog

import designlab as dl
from designlab.constraints.feasible import FeasibleSet
from designlab.constraints.relaxation import relaxation_of
from tests.oracles import information, quadratic

ROWS = np.random.default_rng(0).standard_normal((240, 3))
GROUPS = np.random.default_rng(1).permutation(np.arange(240) ** 2 // 1200)
SHARES = np.bincount(GROUPS) / 240
ENDS = {
    "fixed": [(share, share) for share in SHARES],
    "ranges": [(share / 2, 2 * share) for share in SHARES],
    "mixed, with free rows": [
        [(share, share), (share, 1), (0, share), (share / 2, 2 * share)][group % 4]
        for group, share in enumerate(SHARES[3:], start=3)
    ],
}
EACH_KIND = pytest.mark.parametrize("ends", ENDS.values(), ids=ENDS)


def limits(ends, **others):
    quotas = dict(enumerate(ends, start=len(SHARES) - len(ends)))
    return dl.Constraints(groups=GROUPS, quotas=quotas, **others)


def sides(given):
    members = 1.0 * (np.array(list(given.quotas))[:, None] == GROUPS)
    lows, highs = np.array(list(given.quotas.values())).T
    return np.vstack([members, -members]), np.append(highs, -lows)


def most(scores, given):
    return -linprog(-scores, *sides(given), np.ones((1, 240)), 1, (0, given.max_weight)).fun


@EACH_KIND
@pytest.mark.parametrize("cap", [None, 1 / 96])
def test_the_greedy_maximum_and_the_projection_are_exact(ends, cap):
    given, rng = limits(ends, max_weight=cap), np.random.default_rng(2)
    polytope = relaxation_of(FeasibleSet.of(given, 240)).polytope
    for scores in (rng.random(240), rng.integers(3, size=240) / 2):
        bound = polytope.bound(scores, polytope.best_multipliers(scores))
        assert bound == approx(most(scores, given), abs=1e-9)
    point, freedom = rng.standard_normal(240) / 100, rng.uniform(0.1, 1, 240)
    nearest = polytope.nearest(point, freedom)
    assert polytope.violations(nearest).max() < 1e-14
    pull = (point - nearest) / freedom
    assert pull @ nearest == approx(most(pull, given), abs=1e-9)


@EACH_KIND
def test_d_under_quotas_and_caps_meets_the_equivalence_theorem(ends):
    given = limits(ends, max_weight=1 / 96)
    weights = dl.optimal_design(ROWS, constraints=given, tol=1e-9).weights
    variances = np.einsum("ij,ji->i", ROWS, np.linalg.solve(information(ROWS, weights), ROWS.T))
    assert most(variances, given) == approx(3, rel=1e-8)


@pytest.mark.parametrize("criterion", ["E", "G", dl.COptimal([1, 0, 1]), dl.PhiOptimal(2)], ids=str)
def test_folded_quotas_give_what_the_same_inequalities_give(criterion):
    ends, budget = (
        ENDS["mixed, with free rows"],
        {"n_runs": 10, "cost": 1 + abs(ROWS[:, 0]), "budget": 17},
    )
    by_quotas = dl.optimal_design(ROWS, criterion, constraints=limits(ends, **budget))
    dense = dl.Constraints(inequalities=sides(limits(ends)), **budget)
    by_matrix = dl.optimal_design(ROWS, criterion, constraints=dense, tol=1e-4)
    assert by_quotas.value == approx(by_matrix.value, rel=1.01e-4)


def test_tied_rows_are_reduced_to_about_one_for_each_group():
    rows, groups = np.tile(quadratic([-1, 0, 1], 1), (400, 1)), np.arange(1200) // 6
    given = dl.Constraints(groups=groups, quotas=dict.fromkeys(range(200), 1 / 200))
    design = dl.optimal_design(rows, constraints=given)
    assert design.value == approx((4 / 27) ** (1 / 3))
    assert len(design.support) <= 200 + 6


def test_quotas_alone_have_no_limit_and_a_tight_bound_when_time_is_up():
    rows = np.random.default_rng(0).standard_normal((75_000, 2))
    groups, quotas = np.arange(75_000) // 25, dict.fromkeys(range(3000), 1 / 3000)
    given = dl.Constraints(groups=groups, quotas=quotas)
    design = dl.optimal_design(rows, constraints=given, tol=1e-2, time_limit=1e-9)
    inverse = np.linalg.inv(information(rows, design.weights))
    peak = (rows @ inverse * rows).sum(axis=1).reshape(3000, 25).max(axis=1).mean()
    assert design.efficiency == approx(2 / peak)
    assert np.bincount(groups, design.weights) == approx(1 / 3000)
