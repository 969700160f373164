"""Every refusal names its cause, and what it suggests does work."""

import numpy as np
import pytest

import designlab as dl
from tests.exact.models import factorial, linear

CUBE = linear(factorial(3, [-1, 1]))
SIDES = ["low"] * 4 + ["high"] * 4
COSTS = np.arange(1.0, 9.0)


def quotas(**runs):
    return {"groups": SIDES, "quotas": runs}


@pytest.mark.parametrize(
    ("refused", "message", "remedy"),
    [
        ({"n_runs": 2, "existing": CUBE[[0, 0]]}, "at least 3 are needed", {"n_runs": 3}),
        ({"n_runs": None, "blocks": [2, 2]}, "1 block effect; at least 5", {"blocks": [2, 3]}),
        ({"n_runs": 9, "max_repeats": 1}, "at most 8 runs, or allow 2 repeats", {"max_repeats": 2}),
        ({"n_runs": 6, **quotas(low=4, high=3)}, "use 7 runs or more", {"n_runs": 7}),
        ({"n_runs": 6, **quotas(low=2, high=(1, 3))}, "at most 5 runs", {"n_runs": 5}),
        ({"n_runs": 6, "max_repeats": 1, **quotas(low=5)}, "quota to 4", quotas(low=4)),
        ({"n_runs": 5, "cost": COSTS, "budget": 11.5}, "cost at least 12$", {"budget": 12}),
        ({"n_runs": None, "cost": COSTS, "budget": 10}, "cost at least 11$", {"budget": 11}),
        ({"n_runs": 4, "cost": 0.1, "budget": 0.3}, "cost 0.4;", {"budget": 0.4}),
        ({"n_runs": 2, "criterion": dl.LOptimal(np.eye(4)[1:])}, "room for 4 runs", {"n_runs": 4}),
        (
            {"n_runs": 4, "groups": list("abbbbbbb"), "quotas": {"b": (None, 2)}},
            "1 in group 'b'|3 in group 'b'",
            {"quotas": {"b": (None, 3)}},
        ),
    ],
)
def test_what_the_message_suggests_works(refused, message, remedy):
    with pytest.raises((dl.InfeasibleError, dl.NotEstimableError), match=message):
        dl.exact_design(CUBE, **refused)
    assert dl.exact_design(CUBE, **refused | remedy, restarts=2).efficiency > 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_runs": None}, "only with a budget"),
        ({"n_runs": 4.5}, "whole number"),
        ({"n_runs": 0}, "positive"),
        ({"n_runs": 10**13}, "limit"),
        ({"max_repeats": 1.5}, "whole number"),
        ({"max_repeats": -1}, "negative"),
        ({"max_repeats": np.nan}, "NaN"),
        ({"max_repeats": 0}, "no run at all"),
        ({"max_repeats": [1, 2]}, "8 entries"),
        ({"max_repeats": [9, 9, 9, 9, 0, 0, 0, 0]}, "rank 3"),
        ({"blocks": 2}, r"such as \[4, 4\]"),
        ({"blocks": [8, 0]}, "positive size"),
        ({"blocks": [4, 3]}, "hold 7 runs"),
        ({"groups": SIDES}, "go together"),
        ({"groups": SIDES[1:], "quotas": {}}, "8 labels"),
        (quotas(low=0.5), "counts runs"),
        (quotas(low=(3, 2)), "lowest above"),
        (quotas(low=(1, 2, 3)), "number of runs or"),
        (quotas(middle=1), "no candidate"),
        (quotas(low=8), "rank 3"),
        ({"cost": COSTS}, "go together"),
        ({"cost": -COSTS, "budget": 1}, "negative"),
        ({"n_runs": None, "cost": COSTS, "budget": 0.5}, "buys no run"),
        ({"n_runs": None, "cost": COSTS - 1, "budget": 50}, "costs nothing"),
        ({"n_runs": None, "cost": COSTS, "budget": 1e20}, "limit"),
        ({"existing": np.ones((2, 3))}, "4 entries"),
        ({"criterion": "Z"}, "unknown criterion"),
        ({"restarts": 0}, "restarts"),
        ({"time_limit": -1}, "time_limit"),
        ({"tol": 1}, "tol"),
        ({"rng": "seed"}, "rng"),
        ({"rng": -1}, "rng"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(dl.DesignError, match=message):
        dl.exact_design(CUBE, **{"n_runs": 8} | options)


def test_blocks_are_refused_for_runs_of_unequal_variance():
    candidates = dl.Candidates.from_factors({"x": [1, 2, 3]}, "linear", variance="x")
    with pytest.raises(dl.DesignError, match="equal variance"):
        dl.exact_design(candidates, None, blocks=[2, 2])


@pytest.mark.parametrize("criterion", "DGAIE")
def test_a_budget_buys_the_one_design_that_is_faint_only_once_whitened(criterion):
    rows = np.array([[1, 1, 1, 1], [1, -1, 1, -1], [1, 1, -1, -1]])[[0, 1, 2, 0, 1]].astype(float)
    rows[[3, 4], [0, 1]] += 2.0**-26
    cost = [3, 2, 5, 4, 4]
    design = dl.exact_design(rows, None, criterion, cost=cost, budget=13)
    assert design.counts.tolist() == [1, 1, 0, 1, 1]
    with pytest.raises(dl.InfeasibleError, match="cost at least 13"):
        dl.exact_design(rows, None, "D", cost=cost, budget=12)
