import ast
import copy
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import bandits
import designlab as dl
from bandits import Batch, Instance
from bandits.policies import elimination
from tests.bandits.worlds import ALL, GROUPED, TOY, exact_sums, play, pulls_of, start

AWKWARD = {
    "tie within a group": Instance([[1, 0], [0, 1], [-1, 0], [0, -1]], list("aaab"), [1, 1], 0.2),
    "tie across groups": Instance(*TOY, [0.5, 0.5], 0.3),
    "all tied": Instance(*TOY, [0, 0], 0.3),
    "repeated actions": Instance(np.tile(TOY[0], (3, 1)), np.tile(TOY[1], 3), [0.7, 0.3], -0.2),
    "same covariates in both groups": Instance([[1], [0.5], [1], [0.5]], list("aabb"), [1], 0.4),
    "one group": Instance([[1, 0], [1, 1], [1, 2]], ["x"] * 3, [5, -0.5], 0.7),
    "one action": Instance([[2.0]], ["x"], [0.5], 0),
    "low rank": Instance(
        np.hstack([TOY[0], TOY[0], 0 * TOY[0]]), TOY[1], [0.7, 0.3, 0, 0, 1, 1], 0
    ),
    "a zero action is best": Instance([[0], [1], [2]], [0, 1, 1], [-0.5], 0.1),
    "wild units": Instance(TOY[0] * [1e7, 1e-6], TOY[1], [0.7e-7, 0.3e6], -0.2),
}


@pytest.mark.parametrize("kind", ALL)
@pytest.mark.parametrize("horizon", [1, 2, 3, 7, 1001, 10**15])
def test_exactly_the_horizon_is_spent(kind, horizon):
    instance = Instance.random(6, 2, rng=1)
    policy = start(kind, instance, horizon)
    assert 0 <= policy.recommend() < 6
    history = play(policy, instance, seed=1)
    assert sum(batch.size for batch, _ in history) == policy.pulls.sum() == horizon
    assert 0 <= policy.recommend() < 6
    with pytest.raises(dl.DesignError, match="is spent"):
        policy.ask()


@pytest.mark.parametrize("kind", ALL)
@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_action_sets(kind, name):
    instance = AWKWARD[name]
    policy = start(kind, instance, 10**7)
    play(policy, instance, seed=2)
    assert policy.spent == 10**7
    if kind in (bandits.FairPhasedElimination, bandits.InformationDirectedSampling):
        assert instance.gaps[policy.recommend()] == 0


@pytest.mark.parametrize("kind", ALL)
@pytest.mark.parametrize("noise", [1e-30, 1e30])
def test_extreme_noise_still_ends(kind, noise):
    instance = Instance(*TOY, [0.5, 0.5], 0.1, noise=noise)
    policy = start(kind, instance, 10**6)
    assert len(play(policy, instance, seed=1, n_batches=1000)) < 1000


@pytest.mark.parametrize("kind", GROUPED)
def test_an_unidentifiable_bias_is_refused(kind):
    with pytest.raises(dl.NotEstimableError, match="linear function of the covariates"):
        kind([[1, 0], [0, 1], [1, 0]], ["a", "b", "a"], horizon=10)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"horizon": 0}, "horizon"),
        ({"horizon": 2.5}, "horizon"),
        ({"horizon": 1e17}, "at most 2"),
        ({"noise": 0}, "noise"),
        ({"max_gap": np.nan}, "max_gap"),
        ({"failure_probability": 1}, "failure_probability"),
        ({"max_batch": 0}, "max_batch"),
        ({"rng": -1}, "seed"),
        ({"groups": [1, -1]}, "one label for each"),
        ({"groups": [1, None, 1]}, "position 1"),
        ({"groups": [1, -1, np.nan]}, "position 2"),
        ({"groups": [1, "a", 1]}, "all text or all numbers"),
        ({"groups": list("abc")}, "at most two groups"),
        ({"covariates": [[1, 0], [0, np.inf], [2, 2]]}, "infinity at row 1"),
    ],
)
def test_bad_arguments_are_named(change, message):
    arguments = {"covariates": TOY[0], "groups": TOY[1], "horizon": 10} | change
    with pytest.raises(dl.DesignError, match=message):
        bandits.FairPhasedElimination(**arguments)


@pytest.mark.parametrize("kind", ALL)
def test_a_refused_tell_changes_nothing(kind):
    instance = Instance.toy()
    policy = start(kind, instance, 10**4, max_batch=20)
    (told, told_sums), *_ = play(policy, instance, seed=1, n_batches=1)
    with pytest.raises(dl.DesignError, match="call ask"):
        policy.tell(told, told_sums)
    batch = policy.ask()
    assert policy.ask() is batch
    sums, before = exact_sums(instance, batch), pickle.dumps(policy)
    for wrong in [
        (Batch(batch.arms, batch.counts + 1), sums),
        (told, told_sums),
        ("batch", sums),
        (batch, [*sums, 1]),
        (batch, sums * np.nan),
        (batch, sums + np.inf),
        (batch, ["one"] * len(sums)),
    ]:
        with pytest.raises(dl.DesignError):
            policy.tell(*wrong)
        assert pickle.dumps(policy) == before
    policy.tell(Batch(batch.arms.tolist(), batch.counts.tolist()), sums)
    assert policy.spent == told.size + batch.size


@pytest.mark.parametrize("kind", ALL)
@pytest.mark.parametrize("max_batch", [None, 150])
@pytest.mark.parametrize("labelled", [True, False])
def test_a_replayed_policy_goes_on_like_the_original(kind, max_batch, labelled):
    instance = Instance.random(5, 2, noise=0.3, rng=3)
    original = start(kind, instance, 3000, max_batch=max_batch)
    history = play(original, instance, seed=4)
    assert max(batch.size for batch, _ in history) <= (max_batch or 3000)
    resumed = start(kind, instance, 3000, max_batch=max_batch)
    for position, (batch, sums) in enumerate(history):
        if position % 3 == 2:
            assert copy.deepcopy(resumed).ask() == batch
        resumed.replay(batch if labelled else Batch(batch.arms, batch.counts), sums)
    assert resumed.done
    assert resumed.recommend() == original.recommend()
    assert getattr(resumed, "phases", None) == getattr(original, "phases", None)


def test_replay_finishes_a_design_that_the_solver_would_not_choose():
    # Every split between the two copies of an action is optimal.
    policy = bandits.PhasedElimination([[1, 0], [1, 0], [0, 1], [0, 1]], horizon=1000, max_batch=10)
    rest = Batch([0, 1, 2, 3], [2, 3, 1, 4])
    policy.replay(Batch([0, 3], [5, 5], index=0, purpose="elimination", rest=rest), [10, 0])
    assert pulls_of(policy.ask()) == pulls_of(rest)
    policy.tell(policy.ask(), [4, 6, 0, 0])
    assert policy.phases[0].elimination_pulls == 20
    assert policy.survivors.tolist() == [0, 1]


@pytest.mark.parametrize(
    ("batch", "message"),
    [
        (Batch([0, 1, 2], [50, 50, 1]), "pass the horizon"),
        (Batch([0, 1, 3], [5, 5, 5]), "no arm 3"),
        (Batch([0, 1, 2], [5, 5, 5], index=1), "batch 0 comes next"),
        (Batch([0, 1, 2], [5, 5, 5], purpose="bias"), "another policy"),
        (Batch([0, 1], [5, 5]), "cannot estimate"),
    ],
)
def test_a_foreign_record_is_refused(batch, message):
    policy = bandits.FairPhasedElimination(*TOY, horizon=100)
    with pytest.raises(dl.DesignError, match=message):
        policy.replay(batch, np.zeros(len(batch.arms)))
    assert policy.spent == 0


def test_a_lenient_replay_completes_a_step_that_estimates_too_little():
    policy = bandits.FairPhasedElimination(*TOY, horizon=10**6, failure_probability=0.01)
    assert pulls_of(policy.ask()) == {0: 77, 1: 154, 2: 77}
    policy.replay(Batch([2], [9], purpose="bias"), [900], strict=False)
    policy.replay(Batch([0, 1], [77, 100], purpose="elimination"), [77, 0], strict=False)
    assert (policy.spent, len(policy.survivors), pulls_of(policy.ask())) == (186, 3, {2: 77})
    policy.tell(policy.ask(), [-77])
    assert (policy.survivors.tolist(), policy.ask().purpose) == ([0, 1], "bias")


def test_a_plan_that_estimates_too_little_is_added_to_and_can_be_replayed(monkeypatch):
    monkeypatch.setattr(elimination, "g_optimal_weights", lambda rows: np.eye(len(rows))[0])
    instance = Instance(np.eye(2), [0, 0], [0, 5], 0)
    original, resumed = (start(bandits.PhasedElimination, instance, 1000) for _ in range(2))
    history = play(original, instance)
    assert [batch.arms.tolist() for batch, _ in history] == [[0], [1], [1]]
    for batch, sums in history:
        resumed.replay(batch, sums)
    assert resumed.survivors.tolist() == original.survivors.tolist() == [1]


@pytest.mark.parametrize("pulls", [([0, 0], [1, 1]), ([0], [0]), ([-1], [1]), ([0], [1.5])])
def test_a_malformed_batch_is_refused(pulls):
    with pytest.raises(dl.DesignError):
        Batch(*pulls)


@pytest.mark.parametrize("max_batch", [1, 7])
def test_max_batch_splits_steps_without_changing_them(max_batch):
    instance = Instance.toy(0.5, noise=0.2)
    whole, split = (start(GROUPED[0], instance, 400, max_batch=cap) for cap in (None, max_batch))
    play(whole, instance)
    play(split, instance)
    assert len(whole.phases) > 2
    assert split.pulls.tolist() == whole.pulls.tolist()


def test_policies_use_only_public_names_and_never_see_an_instance():
    for path in Path(bandits.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Attribute) and getattr(node.value, "id", None) == "dl":
                assert node.attr in dl.__all__, path
            elif isinstance(node, ast.ImportFrom):
                assert not node.module.startswith("designlab."), path
                if node.module == "designlab":
                    assert {alias.name for alias in node.names} <= set(dl.__all__), path
                if "policies" in path.parts:
                    assert node.module not in ("bandits.instances", "bandits.environments"), path


def test_importing_loads_no_heavy_library():
    heavy = "{'pandas', 'matplotlib', 'cvxpy', 'joblib', 'distributed', 'scipy.stats'}"
    code = f"import sys; from bandits import *; assert not {heavy} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
