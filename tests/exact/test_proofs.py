"""Branch and bound against enumeration, with no help from the search."""

from itertools import combinations, product

import numpy as np
import pytest
from pytest import approx
from threadpoolctl import threadpool_limits

import designlab as dl
from designlab.exact.ranking import Ranking
from designlab.exact.tree.jobs import root_of, work_on
from designlab.exact.tree.posing import Posed
from designlab.exact.tree.symmetry import symmetries
from designlab.exact.walks import Walk
from designlab.verbs import whole_runs
from tests.exact import enumeration as brute
from tests.exact.models import factorial, interactions, linear, quadratic

PROVABLE = ["D", "Ds", "A", "I", "c", "L"]
CUBE, CLOUD = quadratic(factorial(3, [-1, 0, 1])), np.random.default_rng(0).normal(size=(80, 10))
GRIDS = [
    linear(factorial(3, [-1, 1])),
    linear(factorial(2, [-1, 0, 1])),
    interactions(factorial(2, [-1, 0, 1])),
    quadratic(factorial(1, np.linspace(-1, 1, 7))),
    factorial(2, [-1, 0, 1]),
    np.vstack([np.eye(4), np.eye(4)[1:] - np.eye(4)[:-1]]),
    linear(
        np.array([[1, 0], [1, 1], [0, 1], [-1, 0], [-1, -1], [0, -1]]) @ [[1, 0], [-0.5, 0.75**0.5]]
    ),
]


def small_problem(seed):
    """Symmetric grids, small integers and copies, so that ties are the rule."""
    rng = np.random.default_rng(seed)
    shape, name = (rng.integers(6, 10), rng.integers(2, 5)), PROVABLE[max(seed % 8 - 2, 0)]
    rows = [GRIDS[rng.integers(len(GRIDS))], rng.integers(-2, 3, shape), rng.normal(size=shape)]
    rows = np.array(rows[rng.choice(3, p=[0.5, 0.3, 0.2])], float)
    if rng.random() < 0.25:
        rows[rng.integers(len(rows), size=2)] = rows[0] * rng.choice(
            [-1, 1, -1 - 2**-52, 1 + 2**-52]
        )
    k, r = rows.shape
    n_runs, options = int(min(r + rng.integers(-1, 4), 6)), {}

    def per_row(*values):
        """At random, or by a rule that keeps some symmetry."""
        by_length = np.unique(np.square(rows).sum(axis=1).round(6), return_inverse=True)[1]
        return np.take(
            values, by_length if rng.random() < 0.6 else rng.integers(9, size=k), mode="wrap"
        )

    if rng.random() < 0.35:
        options["max_repeats"] = [1, 2, per_row(1, 2, 0, 3)][rng.integers(3)]
    if rng.random() < 0.25:
        options["existing"] = rows[rng.integers(k, size=rng.integers(1, 4))]
    if rng.random() < 0.3:
        groups = per_row(0, 1, 2)
        ranges = [1, 2, (1, None), (None, 1), (1, 3), (None, 2)]
        quotas = {label: ranges[rng.integers(6)] for label in np.unique(groups)[:2].tolist()}
        options |= {"groups": groups, "quotas": quotas}
    if rng.random() < 0.35:
        options["cost"] = per_row(1, 2, 1.5) if rng.random() < 0.6 else rng.uniform(1, 2, k)
        options["budget"] = np.clip(round(n_runs * rng.uniform(1.1, 1.7) * 2) / 2, 2, 6.5)
        n_runs = None if rng.random() < 0.5 else n_runs
    criterion, contrasts = brute.criterion_for(name, rows, rng)
    if name in ("Ds", "L") and rng.random() < 0.5:
        criterion, contrasts = type(criterion)(np.eye(r)[-2:]), np.eye(r)[-2:]
    return name, criterion, contrasts, rows, n_runs, options


def saturated_problem(seed):
    """Runs barely exceed the parameters, which is where the bounds by rank do their work."""
    rng, name = np.random.default_rng(seed), "DAI"[seed % 3]
    shape = 13, rng.integers(5, 8)
    rows = [rng.normal(size=shape), rng.choice([-1.0, 1], shape), rng.random(shape)][seed // 3 % 3]
    options = {"max_repeats": 1, "existing": rows[: rng.integers(3)]}
    return name, *brute.criterion_for(name, rows, rng), rows, shape[1] + seed % 2, options


def start_from(counts, monkeypatch):
    """The search offers this design, and never improves on it."""
    slots = np.column_stack([np.arange(len(counts)), 0 * counts, counts])[counts > 0]
    monkeypatch.setattr(whole_runs, "first_trials", lambda valued, *_: [valued.trial(slots)])
    monkeypatch.setattr(Walk, "run", lambda *_: None)


def check_from_the_worst_design(problem, monkeypatch):
    """Returns the nodes that it took, or None if the problem has no solution."""
    name, criterion, contrasts, rows, n_runs, options = problem
    if len(rows) > 10:
        counts = np.eye(len(rows), dtype=int)[list(combinations(range(len(rows)), n_runs))].sum(1)
        counts = counts[brute.allowed(counts, **options), None]
    else:
        counts = brute.allowed_designs(rows, n_runs, **options)
    is_degenerate = np.linalg.matrix_rank(contrasts, 1e-9) < min(contrasts.shape)
    if not len(counts) or is_degenerate or np.linalg.matrix_rank(rows) < rows.shape[1]:
        return None
    losses = brute.losses(name, contrasts, brute.information(rows, counts, **options))
    if losses.min() > 1e6:
        return None
    start_from(counts[np.where(losses < 1e6, losses, 0).argmax(), 0], monkeypatch)

    design = dl.exact_design(rows, n_runs, criterion, prove=True, restarts=1, **options)
    (found,) = np.flatnonzero((counts[:, 0] == design.counts).all(axis=1))
    best = brute.as_value(name, losses.min(), design.n_runs + len(options.get("existing", ())))
    assert design.status == "optimal"
    assert losses[found] == approx(losses.min(), rel=1e-6)
    assert 1 - 1e-11 <= (design.bound / best) ** (1 if name in ("D", "Ds") else -1) < 1 + 2e-6
    return design.nodes


# Of the next thousand seeds: one that takes a branch that no other does, and the largest trees.
RARE = (1923, 1104, 1224, 1371, 1440, 1457, 1534, 1883)


@pytest.mark.parametrize(
    ("problems", "seeds"),
    [
        *((small_problem, range(first, first + 250)) for first in range(0, 1000, 250)),
        (small_problem, RARE),
        (saturated_problem, range(54)),
    ],
)
def test_the_tree_alone_finds_and_proves_the_enumerated_optimum(problems, seeds, monkeypatch):
    nodes = [check_from_the_worst_design(problems(seed), monkeypatch) for seed in seeds]
    assert sum(map(bool, nodes)) > 0.7 * len(seeds)


@pytest.mark.parametrize(
    ("n_columns", "n_runs", "determinant"),
    [(5, 5, 48**2), (6, 6, 160**2), (7, 7, 576**2), (7, 10, 8**5 * 14 * 16)],
)
def test_hadamards_maximal_determinants_and_ehlichs_bound(
    n_columns, n_runs, determinant, monkeypatch
):
    rows = linear(factorial(n_columns - 1, [-1, 1]))
    one_at_a_time = np.resize([0, *2 ** np.arange(n_columns - 1)], n_runs)
    start_from(np.bincount(one_at_a_time, minlength=len(rows)), monkeypatch)
    design = dl.exact_design(rows, n_runs, prove=True, restarts=1)
    assert design.status == "optimal"
    assert (design.value * n_runs) ** n_columns == approx(determinant)


@pytest.mark.parametrize("criterion", ["D", "A", dl.DsOptimal(np.eye(10)[4:])])
@pytest.mark.parametrize("n_runs", [11, 13])
def test_symmetry_saves_nodes_and_a_near_symmetry_loses_no_design(criterion, n_runs, monkeypatch):
    """Scaling rows by up to 1e-4 breaks the symmetry, and singles out one of the best designs."""
    plain = dl.exact_design(CUBE, n_runs, criterion, restarts=8, prove=False)
    nearly = CUBE * (1 + 1e-4 * np.random.default_rng(0).random((27, 1)))
    searched = dl.exact_design(nearly, n_runs, criterion, prove=False)
    start_from(
        np.bincount([0, 1, 2, 3, 4, 6, 9, 10, 12, 18, 0, 0, 0][:n_runs], minlength=27), monkeypatch
    )
    exact, broken = (
        dl.exact_design(each, n_runs, criterion, prove=True, restarts=1) for each in (CUBE, nearly)
    )
    assert exact.status == broken.status == "optimal"
    assert (exact.value, broken.value) == approx((plain.value, searched.value), rel=1e-6)
    assert 2 * exact.nodes < broken.nodes


@pytest.mark.parametrize(
    ("rows", "order"),
    [
        (CUBE, 48),
        (linear(factorial(4, [-1, 1])), 2**4 * 120),
        (np.eye(5), 120),
        (GRIDS[-1], 12),
        (CLOUD, 1),
    ],
)
def test_the_symmetries_are_found_in_any_coordinates(rows, order):
    (k, r), rng = rows.shape, np.random.default_rng(0)
    rows = np.linalg.qr(rng.permutation(rows) @ rng.normal(size=(r, r)))[0]
    arguments = rows, np.zeros(k, int), np.zeros((r, r)), np.zeros((0, r))
    assert len(np.unique(symmetries(*arguments, most=10**6)[0], axis=0)) == order
    some = {tuple(each) for each in symmetries(*arguments, most=30)[0]}
    assert some == {tuple(np.take(first, second)) for first in some for second in some}
    assert len(some) <= 30


@pytest.mark.parametrize("seed", range(6))
def test_floors_a_prior_and_ill_scaled_columns(seed):
    rng, name = np.random.default_rng(seed), "DI"[seed % 2]
    rows, known, floors = rng.normal(size=(8, 4)), rng.normal(size=(2, 4)), np.eye(8)[seed] / 3
    counts = brute.all_counts(8, 6)
    matrices = brute.information(rows, counts[counts[:, seed] >= 2, None], existing=known)
    losses = brute.losses(name, rows if name == "I" else np.eye(4), matrices)
    scales = np.array([1e-6, 1, 1e-3, 1e9])
    limits = dl.Constraints(min_weight=floors, prior=(known * scales).T @ (known * scales))
    design = dl.exact_design(rows * scales, 6, name, constraints=limits)
    assert design.status == "optimal"
    assert design.bound == approx(brute.as_value(name, losses.min(), 6), rel=2e-6)


def test_no_design_is_lost_when_the_tree_is_deeper_than_one_stack(monkeypatch):
    """With a threshold that drops nothing, each choice of 69 of 70 rows comes up exactly once."""
    posed, prepare = [], Posed.find_symmetries
    monkeypatch.setattr(
        Posed, "find_symmetries", lambda it, most: (posed.append(it), prepare(it, most))
    )
    monkeypatch.setattr(Ranking, "hopeful", lambda ranking, _: ranking.ranked)
    dl.exact_design(
        np.random.default_rng(0).normal(size=(70, 30)), 69, max_repeats=1, tol=1e-12, restarts=1
    )
    waiting, left_out = [root_of(posed[0].box)], []
    while waiting:
        done = work_on(posed[0].tree, waiting.pop(), 1e3, np.inf)
        waiting += done.rest
        left_out += [] if done.design is None else np.flatnonzero(done.design[0] == 0).tolist()
    assert sorted(left_out) == list(range(70))


def test_rows_that_are_opposite_but_for_rounding_are_only_ever_permuted():
    angles = np.arange(12) * np.pi / 6
    rows = np.column_stack([np.cos(angles), np.sin(angles)]) / 6**0.5
    group = symmetries(rows, np.zeros(12, int), np.zeros((2, 2)), np.zeros((0, 2)), 10**4)[0]
    assert len(group) == 12 * 2**6
    assert (np.sort(group) == np.arange(12)).all()


def test_one_seed_gives_one_proof_at_any_thread_count():
    found = []
    for threads, prove in product((1, 2, 7), (None, True)):
        with threadpool_limits(threads):
            design = dl.exact_design(CLOUD[:60], 12, "A", max_repeats=1, prove=prove, restarts=2)
        found.append((design.runs.tolist(), design.status, design.nodes, design.bound))
    assert found[:2] == found[2:4] == found[4:]
    assert [each[1] for each in found[:2]] == ["feasible", "optimal"]


def test_an_unfinished_proof_tightens_the_bound_and_a_finished_one_ends_the_search():
    none, some, full = (
        dl.exact_design(CLOUD[:70], 12, "A", max_repeats=1, prove=prove, restarts=2)
        for prove in (False, None, True)
    )
    assert none.bound * 1.01 < some.bound < full.bound <= full.value <= some.value <= none.value
    assert 0 == none.nodes < some.nodes < full.nodes
    assert none.relaxation.certificate.bound == full.relaxation.certificate.bound
    easy = dl.exact_design(CUBE, 14)
    assert (easy.status, easy.stopped, easy.repeatable) == ("optimal", "tolerance", True)
    assert easy.restarts <= 6


@pytest.mark.parametrize("stop", ["time_limit", "interrupted"])
def test_a_proof_that_is_stopped_keeps_its_design_and_bound(stop, request):
    if stop == "interrupted":
        request.getfixturevalue("ctrl_c_in_mid_search")
    rows, limit = np.random.default_rng(0).normal(size=(200, 20)), 1 if stop == "time_limit" else 60
    design = dl.exact_design(rows, 30, prove=True, restarts=1, time_limit=limit)
    assert (design.status, design.stopped, design.repeatable) == ("feasible", stop, False)
    assert design.value < design.bound <= design.relaxation.certificate.bound * (1 + 1e-9)
    assert "more time would tell more" in str(design)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({}, "the best possible 14 runs (proven)"),
        ({"cost": 1, "budget": 14}, "the best possible runs within the budget (proven)"),
        ({"prove": False}, "may be higher; prove=True finds out"),
        ({"criterion": "G", "prove": True}, "can be proven only for D"),
        ({"blocks": [7, 7], "prove": True}, "without blocks"),
        ({"tol": 0.01}, "a smaller tol would tell more"),
        ({"tol": 1e-15}, "rounding held up the proof"),
    ],
)
def test_the_words_claim_what_is_proven_and_no_more(options, words):
    text = str(dl.exact_design(CUBE, 14, restarts=6, **options))
    assert words in text
    assert ("(proven)" in text) == ("(proven)" in words)


def test_too_large_a_problem_keeps_the_relaxations_bound():
    design = dl.exact_design(linear(factorial(15, [-1, 1])), 17, prove=True, restarts=1)
    assert (design.nodes, design.bound) == (0, approx(1))
    assert "too many candidates" in str(design)
    with pytest.raises(dl.DesignError, match="prove must be"):
        dl.exact_design(CUBE, 14, prove="no")


@pytest.mark.parametrize(("name", "value"), [("D", 0.5), ("A", 4)])
def test_points_on_a_circle_which_are_opposite_but_for_rounding(name, value):
    angles = np.arange(10) * np.pi / 5
    design = dl.exact_design(np.column_stack([np.cos(angles), np.sin(angles)]), 5, name)
    assert (design.value, design.status) == (approx(value), "optimal")


def test_a_better_design_that_rests_on_rounding_is_not_passed_over_in_silence():
    angles = 2 * np.pi * np.arange(9) / 9
    rows = linear(np.column_stack([np.cos(angles), np.sin(angles)]))
    rows[7, 1] = rows[2, 1] * (1 + 1e-13)
    with pytest.warns(dl.DesignWarning, match="taken for rounding"):
        dl.exact_design(rows, 6, dl.COptimal([0, 0, 1]), prove=True)


def test_a_search_that_is_stopped_before_its_proof_cannot_be_repeated():
    design = dl.exact_design(CLOUD, 11, "A", max_repeats=1, prove=True, time_limit=1e-6)
    assert (design.stopped, design.repeatable) == ("time_limit", False)
