import numpy as np
import pandas as pd
import pytest
from scipy import stats

import designlab as dl

ARMS = dl.Candidates.from_factors({"arm": "control,drug"}, "arm")
LINE = dl.Candidates.from_factors({"x": "-1:1:5"}, "x")


@pytest.mark.parametrize(("effect", "per_arm"), [(0.2, 394), (0.5, 64), (0.8, 26)])
def test_two_arms_need_the_textbook_number_of_runs(effect, per_arm):
    needed = dl.runs_needed(ARMS, effect=effect)
    # The tables keep the arms equal, and one run fewer may already do.
    assert needed.n_runs in (2 * per_arm - 1, 2 * per_arm)
    power = needed.to_frame()["power"]
    assert power[needed.n_runs - 1] < 0.8 <= power[needed.n_runs]
    assert needed.design.n_runs == needed.n_runs
    assert len(power) < 14


def test_margins_follow_from_the_t_interval():
    def margins(size):
        variance = 1 / (size // 2) + 1 / (size - size // 2)
        return 2 * stats.t.ppf(0.975, size - 2) * np.sqrt([variance / 4, 1 / (size // 2)])

    for position, goal in enumerate(["margin", "prediction_margin"]):
        fewest = next(size for size in range(3, 999) if margins(size)[position] <= 0.5)
        assert dl.runs_needed(LINE, noise=2, **{goal: 0.5}).n_runs == fewest


def test_given_sizes_are_the_only_ones_tried():
    needed = dl.runs_needed(LINE, sizes=[8, 4, 4], effect=0.1)
    assert needed.to_frame()["std_error"].to_dict() == pytest.approx({4: 0.5, 8: 8**-0.5})
    assert needed.n_runs is needed.design is None
    assert "No size tried reaches a power of 80%" in str(needed)


def test_the_search_stops_where_the_candidates_run_out():
    needed = dl.runs_needed(LINE, margin=0.01, max_repeats=3, restarts=1)
    assert needed.n_runs is None
    assert max(needed.designs) == 15


def test_runs_already_done_count():
    done = pd.DataFrame({"arm": ["control"] * 64})
    needed = dl.runs_needed(ARMS, effect=0.5, existing=done)
    assert needed.design.counts.tolist() == [0, needed.n_runs]
    assert needed.n_runs == 64
    assert str(needed).startswith("64 more runs")


def test_a_goal_just_out_of_reach_does_not_make_the_search_creep():
    # However many runs the other arm gets, two controls leave a margin of 1.96 / √2 = 1.386.
    needed = dl.runs_needed(ARMS, margin=1.385, max_repeats=[2, 10**4], restarts=1)
    assert needed.n_runs is None
    assert len(needed.designs) < 25


def test_a_goal_that_the_criterion_ignores_is_reported_as_missed():
    curve = dl.Candidates.from_factors({"x": "-1:1:3"}, "quadratic")
    needed = dl.runs_needed(curve, dl.COptimal("x"), effect={"I(x**2)": 1}, restarts=1)
    assert needed.n_runs is None


@pytest.mark.parametrize("sizes", [[], [0], [2.5], range(2, 10**9), [1]])
def test_bad_sizes_are_refused(sizes):
    with pytest.raises(dl.DesignError):
        dl.runs_needed(LINE, sizes=sizes)
