"""Problems at the edge of feasibility or of floating point, against enumeration."""

import itertools

import numpy as np
import pytest

import designlab as dl
from designlab.exact import relaxation
from tests.exact import enumeration as brute
from tests.exact.models import factorial, linear


def assert_best(design, name, contrasts, rows, best, **options):
    matrix = brute.information(rows, brute.counts_by_block(design), **options)
    loss = brute.losses(name, contrasts, matrix)[0]
    n_runs = design.n_runs + len(options.get("existing", []))
    assert brute.allowed(design.counts[None], **options).all()
    assert loss == pytest.approx(best, rel=1e-6)
    assert design.value == pytest.approx(brute.as_value(name, loss, n_runs), rel=1e-6)
    assert design.efficiency > 0


@pytest.mark.parametrize(
    "changes",
    [
        {"quotas": {"c": (150, None)}},
        {"quotas": {"c": (None, 40), "t": (None, 40)}},
        {"quotas": {"c": 290, "t": (2, 9)}},
        {"quotas": {"c": (3, 40), "t": (None, 7)}, "budget": 1e15},
        {"quotas": {"c": (None, 25)}, "cost": [0, 4]},
    ],
)
def test_quotas_count_runs_when_the_budget_decides_their_number(changes):
    options = {"cost": [1, 4], "budget": 300, "groups": ["c", "t"]} | changes
    counts = np.array(list(itertools.product(range(301), range(76))))
    design = dl.exact_design(np.eye(2), None, restarts=8, **options)
    assert design.counts.prod() == counts[brute.allowed(counts, **options)].prod(axis=1).max()
    assert design.efficiency > 0.85


@pytest.mark.parametrize("name", ["D", "G", "c"])
def test_a_failure_of_the_solver_is_not_taken_for_infeasibility(name, monkeypatch):
    def fail(*_):
        raise dl.InfeasibleError("the constraints cannot be met")

    monkeypatch.setattr(relaxation, "propose", fail)
    rng = np.random.default_rng(0)
    rows, options = rng.normal(size=(6, 2)), {"groups": list("aabbcc"), "quotas": {"a": 2}}
    criterion, contrasts = brute.criterion_for(name, rows, rng)
    design = dl.exact_design(rows, 4, criterion, restarts=8, **options)
    best = brute.least_loss(name, contrasts, rows, 4, **options)
    assert_best(design, name, contrasts, rows, best, **options)
    assert design.bound > design.value if name == "D" else design.bound < design.value


@pytest.mark.parametrize("criterion", ["D", "E", dl.COptimal([1, 0])])
def test_a_candidate_that_may_not_be_run_does_not_change_the_block_effects(criterion):
    capped = dl.exact_design(
        [[1, 0], [0, 1], [1, 1]], None, criterion, blocks=[2, 3], max_repeats=[9, 9, 0], restarts=4
    )
    without = dl.exact_design(np.eye(2), None, criterion, blocks=[2, 3], restarts=4)
    assert capped.value == pytest.approx(without.value)


@pytest.mark.parametrize("criterion", ["D", "E", dl.COptimal([1, 0])])
@pytest.mark.parametrize(
    "limits",
    [
        {"cost": [1, 1, 3], "budget": 6},
        {"cost": [1, 2, 3], "budget": 8, "groups": [0, 1, 0], "quotas": {1: (2, None)}},
    ],
)
def test_a_candidate_that_no_design_affords_does_not_change_the_block_effects(criterion, limits):
    rows, options = np.array([[1, 0], [0, 1], [9, 9]]), {"blocks": [2, 3], "restarts": 4}
    priced = dl.exact_design(rows, None, criterion, **limits, **options)
    fewer = {name: each[:2] if isinstance(each, list) else each for name, each in limits.items()}
    without = dl.exact_design(rows[:2], None, criterion, **fewer, **options)
    assert priced.value == pytest.approx(without.value)


def test_a_contrast_that_the_blocks_absorb_is_refused():
    with pytest.raises(dl.NotEstimableError, match="effects of the blocks"):
        dl.exact_design([[1, 0], [1, 1]], None, blocks=[3, 3], existing=[[2, 0]])


@pytest.mark.parametrize("name", ["D", "A", "E", "G", "pairwise"])
def test_blocks_that_absorb_nearly_all_of_a_direction(name):
    rows = np.array([[1.49, 0.05], [-0.7, 0.2], [5.72, -0.25]])
    criterion, contrasts = brute.criterion_for(name, rows, None)
    design = dl.exact_design(rows, None, criterion, blocks=[2, 3], restarts=8)
    best = brute.least_loss(name, contrasts, rows, None, blocks=[2, 3])
    assert_best(design, name, contrasts, rows, best, blocks=[2, 3])


def test_the_only_affordable_design_may_be_far_fainter_than_the_relaxation():
    options = {"blocks": [2], "cost": [1, 1.5, 2.9], "budget": 3}
    design = dl.exact_design([[1.926], [1.942], [-0.6]], None, "A", restarts=1, **options)
    assert design.counts.tolist() == [1, 1, 0]


@pytest.mark.parametrize("name", ["D", "I", "G"])
def test_a_far_origin_changes_neither_the_value_nor_the_bound_in_blocks(name):
    """Shifting whole numbers is an exact change of basis, with determinant 1."""
    x = np.array([0.0, 1, 3, 4, 7])
    near, far = (
        dl.exact_design(rows, None, name, blocks=[3, 3], existing=rows[[0, 1]], restarts=6)
        for rows in (np.vander(x, 3), np.vander(x + 1e6, 3))
    )
    assert far.value == pytest.approx(near.value, rel=1e-8)
    assert far.bound == pytest.approx(near.bound, rel=2e-6)


def test_a_hurried_relaxation_under_quotas_still_gives_a_true_bound():
    rows, groups = linear(factorial(8, [-1, 1])), np.arange(256) % 20
    options = {"groups": groups, "quotas": dict.fromkeys(range(20), (1, 3))}
    hurried = dl.exact_design(rows, 32, time_limit=1e-9, **options)
    assert not hurried.repeatable
    # Hadamard's inequality puts the optimum at no more than 1, and a fraction of the grid has it.
    assert hurried.bound >= 1 >= hurried.value


@pytest.mark.parametrize("solve", [dl.optimal_design, lambda *a, **k: dl.exact_design(*a, 32, **k)])
def test_a_time_limit_that_one_pass_would_break_is_refused(solve):
    grid = dl.Candidates.from_factors(dict.fromkeys("abc", "0:1:2048"), "linear")
    with pytest.raises(dl.DesignError, match="too short for 8,589,934,592 candidates"):
        solve(grid, time_limit=0.5)
