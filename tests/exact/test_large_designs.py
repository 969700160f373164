"""Designs that a walk changes a part at a time: many blocks, many groups, many distinct runs."""

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

import designlab as dl
from designlab.constraints.feasible import FeasibleSet
from designlab.constraints.whole_runs import WholeRunSet
from designlab.exact import tactics
from designlab.exact.walks import Walk
from tests.exact import enumeration as brute
from tests.exact.models import factorial, linear, quadratic


@pytest.mark.parametrize("has_constant", [True, False])
@pytest.mark.parametrize("name", ["D", "Ds", "I", "G"])
def test_a_window_of_blocks_sees_the_loss_of_the_whole_design(name, has_constant, monkeypatch):
    rng, sizes = np.random.default_rng(1), [2, 3, 4, 1, 5, 3, 2]
    rows = linear(rng.normal(size=(30, 4)))[:, int(not has_constant) :]
    criterion, contrasts = brute.criterion_for(name, rows, rng)
    options = {"blocks": sizes, "existing": rows[:3], "max_repeats": 1}
    options |= {"groups": np.arange(30) % 3, "quotas": {0: 6, 1: (5, 8)}}
    run, drifts = Walk.run, []

    def checked(walk, stop):
        result = run(walk, stop)
        if result and not walk.tactics.uses_ridge:
            counts = np.zeros((1, len(sizes), len(rows)))
            counts[0, result[0][:, 1], result[0][:, 0]] = result[0][:, 2]
            assert counts.sum(axis=2).tolist() == [sizes]
            assert brute.allowed(counts.sum(axis=1), **options)
            loss = brute.losses(name, contrasts, brute.information(rows, counts, **options))[0]
            drifts.append(result[1] - walk.valuation.power * np.log(loss))
        return result

    monkeypatch.setattr(Walk, "run", checked)
    monkeypatch.setattr(tactics, "MAX_MOVABLE", 8)
    monkeypatch.setattr(tactics, "_WINDOW_SLOTS", 8)
    dl.exact_design(rows, None, criterion, restarts=6, **options)
    assert len(drifts) > 1
    assert np.ptp(drifts) < 1e-8


def test_many_blocks_become_orthogonal():
    rows = linear(factorial(4, [-1, 1]))
    design = dl.exact_design(rows, None, blocks=[2, 4] * 48, tol=1e-3)
    matrix = brute.information(rows, brute.counts_by_block(design), blocks=[2, 4] * 48)
    value = brute.as_value("D", brute.losses("D", np.eye(5), matrix)[0], 288)
    assert design.value == pytest.approx(value)
    assert value >= 0.999


def test_many_blocks_give_one_design_at_any_thread_count():
    rows, designs = quadratic(factorial(2, [-1, 0, 1])), []
    for threads in (1, 3):
        with threadpool_limits(threads):
            designs.append(dl.exact_design(rows, None, blocks=[3] * 100, restarts=8).runs.tolist())
    assert designs[0] == designs[1]


def test_no_swap_improves_one_run_from_each_of_many_groups():
    rows, groups = np.random.default_rng(0).normal(size=(1200, 6)), np.arange(1200) // 4
    quotas = dict.fromkeys(range(300), 1)
    design = dl.exact_design(rows, 300, groups=groups, quotas=quotas, prove=False, restarts=10)
    chosen = np.sort(design.runs)
    assert groups[chosen].tolist() == list(range(300))
    matrix, old = rows[chosen].T @ rows[chosen], rows[chosen[groups]]
    swapped = matrix + rows[:, :, None] * rows[:, None] - old[:, :, None] * old[:, None]
    assert np.linalg.det(swapped).max() <= np.linalg.det(matrix) * (1 + 1e-9)


def test_rooms_are_filled_in_turn_though_their_sum_overflows():
    groups = np.repeat([0, 1], 10**6)
    given = dl.Constraints(n_runs=9, groups=groups, quotas={0: (2, None), 1: (4, None)})
    allowed = WholeRunSet.within(FeasibleSet.of(given, len(groups), quotas_in_runs=True))
    counts = allowed.cheapest()
    assert {int(row): counts[row] for row in np.flatnonzero(counts)} == {0: 5, 10**6: 4}
