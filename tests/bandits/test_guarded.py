import math
from functools import partial

import numpy as np
import pytest

import bandits
import designlab as dl
from bandits import GuardedSampling, Instance, simulate
from benchmarks.regret.separation import two_worlds
from tests.bandits.worlds import TOY, play, start

WORLDS = [Instance.toy(0.3, noise=0.2), Instance.random(8, 2, noise=0.1, rng=5)]


class Stubborn(bandits.Policy):
    """Plays one action, in steps that double."""

    def __init__(self, covariates, groups, *, action, **options):
        super().__init__(len(covariates), **options)
        self.action = action

    def plan(self):
        return (self.spent // 4 + 1) * (np.arange(len(self.pulls)) == self.action)

    def recommend(self):
        return self.action


def true_budget(world, horizon):
    """The manual's formula at the true gaps, which the policy never sees."""
    (k, p), noise, log = world.features.shape, world.noise, math.log(horizon)
    apart = world.gaps[world.groups != world.groups[world.best]].min()
    kappa = dl.delta_optimal_design(world.features, np.maximum(world.gaps, apart)).kappa
    given_gaps = noise**2 * log * (p / world.gaps[world.gaps > 0].min() + kappa / apart**2)
    dearest = 2 * dl.kappa_star(world.features).bias_variance
    worst_case = (noise**2 * dearest * log * horizon**2) ** (1 / 3)
    worst_case += noise * math.sqrt(p * horizon * math.log(k * horizon))
    return 4 * (k + log) + min(1000 * given_gaps, 10 * worst_case)


@pytest.mark.parametrize("world", WORLDS)
@pytest.mark.parametrize("rank", [None, 1, -1])
def test_the_invariants_hold_around_any_inner_policy(world, rank):
    inner = rank and partial(Stubborn, action=int(np.argsort(world.gaps)[rank]))
    policy = start(GuardedSampling, world, 10**7, inner=inner)
    environment, budget = bandits.Environment(world, rng=1), true_budget(world, 10**7)
    while not policy.done:
        policy.tell(batch := policy.ask(), environment.pull(batch))
        guarded = policy.pulls - (policy.fallback.pulls if policy.fallback else 0)
        assert (policy.lower <= world.gaps + 1e-12).all()
        assert (world.gaps <= policy.upper + 1e-12).all()
        assert guarded @ world.gaps <= policy.load * budget <= budget * (1 + 1e-8)
    assert (policy.fallback is not None) == bool(rank)
    assert policy.recommend() == world.best
    assert policy.pulls @ world.gaps < budget + bandits.guarantees(world, 10**7).proven
    assert policy.pulls @ world.gaps < 0.05 * 10**7 * np.sort(world.gaps)[1]


def test_an_inner_policy_that_stakes_everything_at_once_is_overruled():
    class Reckless(Stubborn):
        def plan(self):
            return [0, 0, self.horizon]

    policy = start(GuardedSampling, WORLDS[0], 10**6, inner=partial(Reckless, action=2))
    assert policy.ask().purpose == "elimination"
    assert policy.fallback.horizon == 10**6


@pytest.mark.parametrize("labelled", [True, False])
@pytest.mark.parametrize("max_batch", [None, 700])
def test_a_replay_passes_through_the_fallback(labelled, max_batch):
    options = {"inner": partial(Stubborn, action=2), "max_batch": max_batch}
    original, resumed = (start(GuardedSampling, WORLDS[0], 30_000, **options) for _ in range(2))
    for batch, sums in play(original, WORLDS[0], seed=1):
        resumed.replay(batch if labelled else bandits.Batch(batch.arms, batch.counts), sums)
    assert len(original.fallback.phases) > 1
    assert resumed.fallback.phases == original.fallback.phases


def test_the_guard_costs_little_and_does_not_pay_for_a_hopeless_bias():
    def regrets(world):
        policies = ["guarded", "ids", "fair"]
        return simulate(world, policies, 10**6, replications=4, checkpoints=[10**6])["regret"]

    guarded, unguarded, fair = regrets(Instance.toy(0.2))
    assert guarded < min(2 * unguarded, fair / 20)
    guarded, unguarded, fair = regrets(two_worlds(0.99, 0.001))
    assert guarded < 3 * fair < unguarded / 10


def test_what_the_guard_cannot_do_is_refused():
    with pytest.raises(dl.DesignError, match="at most two groups"):
        GuardedSampling([[1], [2], [4]] * 3, list("aaabbbccc"), horizon=10)
    with pytest.raises(dl.DesignError, match="inner must be"):
        GuardedSampling(*TOY, horizon=10, inner="ids")


def test_fair_elimination_keeps_the_steps_of_its_proof():
    world = Instance.random(8, 2, rng=3)
    for seed in range(1, 6):
        policy = start(bandits.FairPhasedElimination, world, 10**9)
        play(policy, world, seed=seed)
        measured = [phase for phase in policy.phases if phase.gaps]
        assert len(measured) > 1
        for phase in measured:
            assert world.gaps[list(phase.survivors)].max() <= 10 * phase.epsilon
            assert (world.gaps <= phase.gaps).all()
            assert (phase.gaps <= 17 * np.maximum(world.gaps, phase.epsilon / 2)).all()
        assert policy.pulls @ world.gaps < bandits.guarantees(world, 10**9).proven


def test_guarantees_say_when_they_are_vacuous_or_do_not_apply():
    toy = Instance.toy(0.1)
    short, long = (bandits.guarantees(toy, horizon) for horizon in (10**4, 10**12))
    assert (short.vacuous, long.vacuous, short.uniform) == (True, False, pytest.approx(4000))
    assert ("vacuous" in str(short), "vacuous" in str(long)) == (True, False)
    for change, cause in ({"individual_sd": 0.1}, "stray"), ({"stated_noise": 0.5}, "than stated"):
        broken = bandits.guarantees(toy.misspecified(**change, rng=0), 10**12)
        assert broken.vacuous
        assert cause in str(broken)


@pytest.mark.parametrize(("residuals", "broken"), [([-1, 0, 1], False), ([0] * 30 + [9], True)])
def test_guarantees_need_light_tails(residuals, broken):
    world = Instance(*TOY, [0.6, 0.4], 0, noise_model="residuals", residuals=residuals)
    assert bandits.guarantees(world, 10**14).vacuous == broken


def test_a_misspecified_instance_misleads_the_policy_alone():
    exact = Instance.random(2000, 2, rng=0)
    world = exact.misspecified(individual_sd=0.3, stated_noise=0.1, rng=0)
    assert np.std(world.rewards - exact.rewards) == pytest.approx(0.3, rel=0.05)
    np.testing.assert_allclose(
        world.mean_feedback - exact.mean_feedback, world.deviations, atol=1e-14
    )
    assert world.best == world.rewards.argmax() != exact.best
    told = []

    def spy(*actions, **options):
        told.append(options["noise"])
        return Stubborn(*actions, action=0, **options)

    regret = simulate(world, spy, 50, replications=1)["regret"].iloc[-1]
    assert (told[-1], world.noise, regret) == (0.1, 1, pytest.approx(50 * world.gaps[0]))


class Counting(bandits.Policy):
    def __init__(self, step, **options):
        super().__init__(3, **options)
        self.step, self.learned = step, []

    def plan(self):
        return self.step

    def learn(self, counts, sums):
        self.learned.append(counts.tolist())

    def recommend(self):
        return int(self.totals().argmax())


def test_the_hooks_see_whole_steps():
    policy = Counting([4, 0, 2], horizon=15, max_batch=4)
    assert [batch.size for batch, _ in play(policy, WORLDS[0])] == [4, 2, 4, 2, 3]
    assert policy.learned == [[4, 0, 2], [4, 0, 2], [2, 0, 1]]
    np.testing.assert_allclose(policy.totals(), [10, 0, 5] * WORLDS[0].mean_feedback)


@pytest.mark.parametrize("step", [[0, 0, 0], [1, 1], [1, -1, 1], [0.5, 1, 1], None])
def test_a_faulty_plan_is_named(step):
    with pytest.raises(dl.DesignError, match=r"Counting.plan\(\)"):
        Counting(step, horizon=9).ask()


def test_hooks_with_a_leading_underscore_still_work():
    class Old(bandits.Policy):
        _purpose = "bias"

        def _plan(self):
            return np.array([1, 2, 0])

        def recommend(self):
            return 0

    batch = Old(3, horizon=9).ask()
    assert (batch.counts.tolist(), batch.purpose) == ([1, 2], "bias")
