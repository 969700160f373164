"""What the search promises beyond tiny problems: its moves, its effort, and how it stops."""

import itertools
import subprocess
import sys

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

import designlab as dl
from designlab.exact.walks import Walk
from designlab.threads import allowed_threads
from tests.exact import enumeration as brute
from tests.exact.models import factorial, linear, quadratic

HARD = quadratic(factorial(5, [-1, 0, 1]))


def neighbours(counts):
    """Every design one swap or one trade between blocks away."""
    n_rows = counts.shape[1]
    slots = np.argwhere(counts)
    moves = [[(block, old, new)] for (block, old), new in itertools.product(slots, range(n_rows))]
    moves += [[(b, i, j), (c, j, i)] for (b, i), (c, j) in itertools.combinations(slots, 2)]
    changed = np.repeat(counts[None], len(moves), axis=0)
    for design, move in zip(changed, moves, strict=True):
        for block, old, new in move:
            design[block, old] -= 1
            design[block, new] += 1
    return changed


@pytest.mark.parametrize("blocks", [None, [4, 5, 6]])
@pytest.mark.parametrize("name", brute.CRITERIA)
def test_one_short_walk_ends_where_no_move_helps(name, blocks):
    """The first walk is too short for luck, so only the update formulas can get there."""
    for seed in range(3):
        rng = np.random.default_rng(seed)
        rows = linear(rng.normal(size=(30, 5)))
        criterion, contrasts = brute.criterion_for(name, rows, rng)
        design = dl.exact_design(
            rows, 15, criterion, blocks=blocks, max_repeats=1, prove=False, restarts=1
        )

        counts = brute.counts_by_block(design)
        nearby = neighbours(counts[0])
        nearby = np.concatenate([counts, nearby[nearby.sum(axis=1).max(axis=1) == 1]])
        losses = brute.losses(name, contrasts, brute.information(rows, nearby, blocks=blocks))
        assert losses[0] <= losses.min() * (1 + 1e-9)


@pytest.mark.parametrize("blocks", [None, [4, 5, 6]])
@pytest.mark.parametrize("name", brute.CRITERIA)
def test_the_loss_that_a_walk_updates_does_not_drift(name, blocks, monkeypatch):
    """Designs are valued afresh, so from outside a drift would only blunt the search."""
    run, drifts = Walk.run, []

    def checked(walk, stop):
        result, valuation = run(walk, stop), walk.valuation
        if result and not walk.tactics.uses_ridge:  # a ridge flatters the loss
            drifts.append(result[1] - valuation.loss(valuation.trial(result[0]).score))
        return result

    monkeypatch.setattr(Walk, "run", checked)
    rng = np.random.default_rng(1)
    rows = linear(rng.normal(size=(30, 5)))
    criterion, _ = brute.criterion_for(name, rows, rng)
    dl.exact_design(rows, 15, criterion, blocks=blocks, max_repeats=1, prove=False, restarts=8)
    assert max(np.abs(drifts)) < 1e-8


@pytest.mark.parametrize("criterion", ["D", "G", "A", "I", "E", dl.DsOptimal(np.eye(6)[3:])])
def test_the_efficiency_is_the_one_that_certify_proves(criterion):
    rows = quadratic(factorial(2, np.linspace(-1, 1, 5)))
    shared = {"max_repeats": 2, "existing": rows[:2], "cost": 1 + rows[:, 1] ** 2, "budget": 13}
    shared["groups"] = rows[:, 2] > 0
    design = dl.exact_design(
        rows, 8, criterion, quotas={True: (1, 2)}, prove=False, restarts=3, **shared
    )
    constraints = dl.Constraints(n_runs=8, quotas={True: (1 / 8, 2 / 8)}, **shared)
    graded = dl.certify(rows, design.counts, criterion, constraints=constraints)
    assert design.value == pytest.approx(graded.value)
    assert design.efficiency == pytest.approx(graded.efficiency, abs=3e-6)
    assert design.bound == pytest.approx(design.relaxation.certificate.bound)


def test_the_relaxation_pays_for_the_block_of_earlier_runs():
    """Earlier runs all at x = 1 say nothing of the slope once their block has its own effect."""
    rows, slope = linear(np.array([-1.0, 1.0])), dl.COptimal([0, 1])
    design = dl.exact_design(rows, None, slope, blocks=[2, 2], existing=rows[[1, 1, 1, 1]])
    assert (design.value, design.status) == (pytest.approx(8 / 4), "optimal")


def test_a_quota_in_runs_binds_the_relaxation_when_the_runs_are_free():
    options = {"cost": [1, 4], "budget": 300, "groups": ["control", "new"]}
    design = dl.exact_design(
        np.eye(2), None, dl.COptimal([-1, 1]), quotas={"control": (None, 20)}, **options
    )
    assert (design.counts.tolist(), design.status) == ([20, 70], "optimal")


def test_a_candidate_that_the_relaxation_rejects_is_kept_if_whole_runs_need_it():
    counts, n_needed = brute.all_counts(12, 4), 0
    for seed in range(40):
        rows = np.random.default_rng(seed).normal(size=(12, 3))
        losses = brute.losses("A", np.eye(3), brute.information(rows, counts[:, None]))
        design = dl.exact_design(rows, 4, "A", prove=False, restarts=4)
        assert design.value == pytest.approx(4 * losses.min(), rel=1e-9)
        n_needed += not set(design.support) <= set(design.relaxation.support)
    assert n_needed >= 3


def test_more_restarts_are_never_worse():
    rows = quadratic(factorial(2, [-1, 0, 1]))
    assert (
        dl.exact_design(rows, 7, restarts=2000).value >= dl.exact_design(rows, 7, restarts=20).value
    )
    rows = quadratic(factorial(6, [-1, 0, 1]))
    values = [dl.exact_design(rows, 30, restarts=count).efficiency for count in (1, 2, 3, 5, 9)]
    assert 0 < values[0] < values[-1]
    assert values == sorted(values)


def test_one_seed_gives_one_design_at_any_thread_count():
    designs = []
    for threads in (1, 2, 7):
        with threadpool_limits(threads):
            assert allowed_threads() == threads
            designs.append(dl.exact_design(HARD, 25, restarts=10, rng=1).runs.tolist())
    assert designs[0] == designs[1] == designs[2]
    assert designs[0] != dl.exact_design(HARD, 25, restarts=10, rng=2).runs.tolist()


def test_another_process_gives_the_same_design(tmp_path):
    np.save(tmp_path / "rows.npy", HARD)
    expected = dl.exact_design(HARD, 22, restarts=5, rng=0).runs.tolist()
    program = (
        "import sys, numpy, designlab; assert 'numba' not in sys.modules;"
        "print(designlab.exact_design(numpy.load('rows.npy'), 22, restarts=5).runs.tolist())"
    )
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
    assert printed.strip() == str(expected)


def test_the_result_says_why_the_search_stopped():
    counted = dl.exact_design(HARD, 22, restarts=3)
    timed = dl.exact_design(HARD, 22, time_limit=0.2)
    content = dl.exact_design(HARD, 22, tol=0.2, time_limit=1000)
    assert (counted.stopped, counted.restarts, counted.status) == ("restarts", 3, "feasible")
    assert (timed.stopped, "time ran out" in str(timed)) == ("time_limit", True)
    assert (content.stopped, content.status) == ("tolerance", "optimal")
    assert content.efficiency >= 0.8


def test_an_impossible_time_limit_still_gives_an_estimable_design_and_a_true_bound():
    design = dl.exact_design(HARD, 21, time_limit=1e-9)
    assert design.stopped == "time_limit"
    assert 0 < design.efficiency <= dl.certify(HARD, design.counts).efficiency + 1e-9


@pytest.mark.usefixtures("ctrl_c_in_mid_search")
def test_ctrl_c_returns_the_best_design_so_far():
    design = dl.exact_design(HARD, 22, prove=False, time_limit=60)
    assert (design.stopped, design.n_runs) == ("interrupted", 22)
    assert design.restarts >= 3
    so_far = dl.exact_design(HARD, 22, prove=False, restarts=design.restarts)
    assert design.runs.tolist() == so_far.runs.tolist()


@pytest.mark.parametrize("blocks", [None, [300, 300]])
def test_a_design_too_large_to_move_at_once_keeps_its_restrictions(blocks):
    rng = np.random.default_rng(0)
    rows, cost = linear(rng.normal(size=(3000, 5))), rng.uniform(1, 2, 3000)
    options = {"max_repeats": 1, "cost": cost, "budget": 800, "groups": rows[:, 1] > 0}
    options["quotas"] = {True: 200}
    design = dl.exact_design(rows, 600, blocks=blocks, restarts=8, **options)
    assert brute.allowed(design.counts[None], **options).all()
    assert design.n_runs == 600
    assert design.efficiency > 0.9995


def test_many_small_blocks():
    design = dl.exact_design(linear(factorial(3, [-1, 1])), None, blocks=[2] * 100, restarts=8)
    assert design.efficiency > 0.999


def test_a_sparse_estimable_design_is_found_below_the_rank():
    """Main effects clear of a 21-term quadratic: five runs and their mirror images will do."""
    design = dl.exact_design(HARD, 10, dl.DsOptimal(np.eye(21)[1:6]), restarts=6)
    assert np.linalg.matrix_rank(np.vstack([HARD[design.runs], np.eye(21)[1:6]])) == 10
    assert design.efficiency > 0.6


def test_a_billion_runs_take_no_more_room_than_ten():
    design = dl.exact_design(quadratic(factorial(2, [-1, 0, 1])), 10**9)
    assert (design.counts.sum(), design.status) == (10**9, "optimal")


def test_g_is_valued_on_targets_that_no_single_walk_sees():
    rows = quadratic(factorial(2, np.linspace(-1, 1, 41)))
    design = dl.exact_design(rows, 7, "G", restarts=8)
    inverse = np.linalg.inv(rows[design.runs].T @ rows[design.runs] / 7)
    assert design.value == pytest.approx(((rows @ inverse) * rows).sum(axis=1).max())
    assert design.value < dl.certify(rows, dl.exact_design(rows, 7, restarts=4).counts, "G").value


def test_a_nearly_singular_optimum_is_not_mistaken_for_an_estimable_one():
    """The area under a concentration curve (Atkinson et al. 1993): its optimum has two points."""
    t, (a, e, s) = np.linspace(0, 48, 961), (4.298, 0.05884, 21.8)
    fast, slow = np.exp(-a * t), np.exp(-e * t)
    rows = np.column_stack([s * t * fast, -s * t * slow, slow - fast])
    area = np.array([[s / a**2, -s / e**2, 1 / e - 1 / a]])
    design = dl.exact_design(rows, 12, dl.COptimal(area), restarts=12)
    used = rows[design.runs]
    coefficients = np.linalg.lstsq(used.T, area[0])[0]
    np.testing.assert_allclose(coefficients @ used, area[0], rtol=1e-9)
    assert design.value == pytest.approx(12 * coefficients @ coefficients)
    assert design.efficiency > 0.9


def test_a_low_rank_model_needs_only_as_many_runs_as_its_rank():
    rows = linear(factorial(2, [-1, 1]))
    design = dl.exact_design(np.column_stack([rows, rows.sum(axis=1)]), 3)
    assert (design.rank, len(design.support)) == (3, 3)


def test_the_frame_lists_blocks_settings_and_counts():
    candidates = dl.Candidates.from_factors({"dose": [10, 20, 30], "count": ["x", "y"]}, "linear")
    design = dl.exact_design(candidates, 12, blocks=[8, 4])
    frame = design.to_frame()
    assert list(frame.columns) == ["block", "dose", "count", "count"]
    assert frame.iloc[:, -1].groupby(frame["block"]).sum().tolist() == [8, 4]
    assert set(frame["dose"]) == {10, 30}
    assert np.repeat(frame.index, frame.iloc[:, -1]).tolist() == design.runs.tolist()
    assert "12 runs in 2 blocks" in design._repr_html_()
