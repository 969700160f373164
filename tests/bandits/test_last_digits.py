"""Another processor changes the last digits of every number, and must change no choice."""

import itertools

import numpy as np
import pandas as pd
import pytest

import bandits
from bandits import Batch, Instance, Study
from bandits.policies.allocation import whole_pulls
from bandits.policies.catalogue import POLICIES
from bandits.policies.protocol import build
from tests.bandits.worlds import TOY, pulls_of

LINE = np.column_stack([np.ones(6), np.linspace(-1, 1, 6)])
CUBE = np.array(list(itertools.product([-1.0, 1], repeat=3)))
TWINS = np.tile([[1, 0.3], [0.3, 1], [-0.7, -0.7]], (2, 1))
WORLDS = {
    "a line": Instance(LINE, list("rbbrbr"), [3, 0.75], 0.5, noise=0.3),
    "all tied": Instance(*TOY, [0, 0], 0, noise=0.5),
    "gaps on the thresholds": Instance(*TOY, [1, 0], 0.25, noise=0.25),
    "a cube": Instance(CUBE, CUBE.prod(axis=1), [0.25, 0.25, 0], 0.5, noise=0.5),
    "twins": Instance(TWINS, list("aaabbb"), [0.5, 0.5], 0.1, noise=0.3),
    "a circle": Instance([[1, 0], [6.123e-17, 1], [-1, 1.225e-16]], list("pmp"), [0.6, 0.4], 0.1),
    "random": Instance.random(7, 3, noise=0.3, rng=0),
}


def nudged(values, random):
    """A few units in the last place, where a 0 takes the unit of its column's largest entry."""
    sizes = np.where(values == 0, np.abs(values).max(axis=0), values)
    return values + sizes * np.finfo(float).eps * random.integers(-3, 4, np.shape(values))


def choices(name, world, horizon, noisy, nudge=None, **options):
    """Each batch and recommendation. Feedback of ±σ, or none, keeps exact ties frequent."""
    random, coins = np.random.default_rng(nudge), np.random.default_rng(1)
    shift = (lambda values: values) if nudge is None else (lambda values: nudged(values, random))
    options |= {"horizon": horizon, "noise": world.noise, "rng": 3}
    policy = build(POLICIES[name], shift(world.covariates), world.groups, **options)
    made = []
    while not policy.done:
        batch = policy.ask()
        errors = noisy * world.noise * (2 * coins.binomial(batch.counts, 0.5) - batch.counts)
        policy.tell(batch, shift(batch.counts * world.mean_feedback[batch.arms] + errors))
        made.append((batch.purpose, pulls_of(batch), policy.recommend()))
    return made


@pytest.mark.parametrize("name", POLICIES)
@pytest.mark.parametrize("world", WORLDS)
@pytest.mark.parametrize("noisy", [False, True])
def test_a_policy_chooses_the_same_on_nudged_input(name, world, noisy):
    horizon = 10**5 if name in ("fair", "naive", "phased") else 200
    plain = choices(name, WORLDS[world], horizon, noisy)
    assert choices(name, WORLDS[world], horizon, noisy, nudge=int(noisy)) == plain


def test_thompsons_draws_do_not_depend_on_the_coordinates():
    world, turn = WORLDS["random"], np.array([[0, -1, 2], [3, 0, 1], [1, 1, 0]])
    batches = []
    for covariates in world.covariates, world.covariates @ turn:
        policy = bandits.ThompsonSampling(
            covariates, world.groups, horizon=999, batch_size=200, rng=0
        )
        policy.replay(Batch(range(7), [2] * 7), 2 * world.mean_feedback)
        batches.append(policy.ask())
    assert batches[0] == batches[1]
    assert len(batches[0].arms) > 2


@pytest.mark.parametrize("policy", POLICIES)
def test_a_study_is_the_same_on_nudged_input(tmp_path, policy):
    def run(path, covariates):
        table = pd.DataFrame(covariates, columns=list("abc")).assign(side=CUBE.prod(axis=1))
        options = {"horizon": 60, "noise": 0.1, "batch_size": 12, "seed": 1, "policy": policy}
        study = Study.create(path, table, group="side", model="a + b + c", **options)
        seen = []
        while len(sheet := study.ask()):
            part = sheet[: 2 if len(seen) < 50 else None]
            study.tell(part.assign(score=CUBE[part["action"]] @ [0.25, 0.25, 0]))
            status = study.status()
            seen += [status.ranking["gap"].count(), status.groups["bias"].count()]
            seen += [*sheet["id"], *sheet["action"], *status.ranking["action"], status.recommended]
        return seen, status.ranking["action"].tolist()

    plain = run(tmp_path / "a.db", CUBE)
    assert plain == run(tmp_path / "b.db", nudged(CUBE, np.random.default_rng(0)))
    assert plain[1] == [6, 7, 2, 3, 4, 5, 0, 1]


@pytest.mark.parametrize("error", [-4e-16, 0, 4e-16])
def test_boundaries_fall_on_their_mathematical_side(error):
    assert whole_pulls(30, np.array([0.1, 0.9]) * (1 + error)).tolist() == [3, 27]
    policy = bandits.PhasedElimination(np.eye(3), horizon=10**4)
    batch = policy.ask()
    policy.tell(batch, batch.counts * [1, 1 + error, error])
    assert (policy.survivors.tolist(), policy.recommend()) == ([0, 1], 0)


@pytest.mark.parametrize("name", ["fair", "ids", "phased", "thompson", "linucb"])
def test_a_large_offset_makes_no_tie(name):
    world = Instance(LINE, list("rbbrbr"), [1e9, 0.25], 0, noise=0.01)
    assert choices(name, world, 500, noisy=True)[-1][-1] == 5


def test_a_fitted_term_with_no_effect_leaves_ties():
    table = pd.DataFrame(CUBE, columns=list("abg")).eval("y = 1000.1 + 0.3 * a + 0.7 * a * b * g")
    for nudge in range(5):
        shifted = table.assign(y=nudged(table["y"], np.random.default_rng(nudge)))
        world = Instance.from_table(shifted, outcome="y", group="g", model="a + b")
        assert (world.best, np.count_nonzero(world.gaps)) == (4, 4)
