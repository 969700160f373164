import math

import numpy as np
import pytest
from scipy.stats import norm

import bandits
from bandits import Batch, InformationDirectedSampling, Instance
from bandits.actions import whitening
from designlab import Precision
from tests.bandits.worlds import TOY, exact_sums, play, start

POOLED = [InformationDirectedSampling, bandits.ThompsonSampling, bandits.LinUCB]
SIDES = [1, -1] * 3


@pytest.mark.parametrize("kind", POOLED)
def test_batches_are_logarithmically_many(kind):
    instance = Instance.random(12, 4, rng=0)
    history = play(start(kind, instance, 10**12), instance, seed=1)
    assert len(history) < 20 * math.log(10**12)


@pytest.mark.parametrize("kind", POOLED)
@pytest.mark.parametrize("size", [1, 3, 40])
def test_a_set_batch_size_is_kept(kind, size):
    instance = Instance.random(8, 3, rng=0)
    history = play(start(kind, instance, 121, batch_size=size), instance, seed=1)
    assert [batch.size for batch, _ in history] == [size] * (120 // size) + [1]


@pytest.mark.parametrize("kind", POOLED[1:])
def test_a_blind_baseline_follows_the_bias(kind):
    instance = Instance([[1, 0], [0, 1], [1, 0.1], [0.1, 0.5]], list("abab"), [0.6, 0.4], 0.5)
    blind, full = (start(kind, instance, 10**5, blind=choice) for choice in (True, False))
    opening = Batch(range(4), [1000] * 4)
    for policy, favoured in (blind, "b"), (full, "a"):
        policy.replay(opening, exact_sums(instance, opening))
        assert instance.groups[policy.recommend()] == favoured
        batch = policy.ask()
        assert instance.groups[batch.arms[batch.counts.argmax()]] == favoured


def test_thompson_plays_each_action_as_often_as_it_is_best():
    policy = bandits.ThompsonSampling(np.eye(2), [0, 0], horizon=10**6, batch_size=200, rng=0)
    policy.replay(Batch([0, 1], [50, 50]), [10, 0])  # the difference is 0.2, give or take 0.2
    assert policy.ask().counts[0] / 200 == pytest.approx(norm.cdf(1), abs=0.07)


def ids_after(opening, instance, horizon, **options):
    """Without noise in the opening, the policy's estimate is the truth."""
    policy = start(InformationDirectedSampling, instance, horizon, **options)
    policy.replay(opening, exact_sums(instance, opening))
    return policy


def race(seed, spread, pulls):
    """Six actions, and an opening that gives the best one far more than these pulls."""
    random = np.random.default_rng(seed)
    covariates, parameter = random.standard_normal((6, 3)), spread * random.standard_normal(3)
    instance = Instance(covariates, SIDES, parameter, 0.3)
    return instance, Batch(range(6), np.where(np.arange(6) == instance.best, 100_000, pulls))


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize(("spread", "pulls", "rounding"), [(0.02, 5000, 1), (1e-5, 1, 0)])
def test_no_mixture_has_a_lower_information_ratio_than_the_batch(spread, pulls, rounding, seed):
    """Δ²/I as the policy documents it, for every batch of the leader and one other action."""
    instance, opening = race(seed, spread, pulls)
    batch = ids_after(opening, instance, 10**9).ask()

    rows, leader = np.column_stack([instance.covariates, SIDES]), instance.best
    matrix, rivals = rows.T * opening.counts @ rows, np.arange(6) != leader
    contrasts = (rows[rivals] - rows[leader]) * [1, 1, 1, 0]
    before, *after = (
        np.diag(contrasts @ np.linalg.solve(matrix + np.outer(row, row), contrasts.T))
        for row in [np.zeros(4), *rows]
    )
    leads = norm(-instance.gaps[rivals], np.sqrt(1.3 * before))
    gains = leads.var() * leads.pdf(0) + leads.mean() * leads.sf(0)
    information, regrets = (1 - after / before) @ gains**3, instance.gaps + 4 * gains.max()
    unit, explored = np.eye(6), np.arange(batch.size + 1)[:, None, None]
    batches = ((batch.size - explored) * unit[leader] + explored * unit).reshape(-1, 6)
    best = batches[np.argmax(batches @ information / (batches @ regrets) ** 2)]
    # The policy rounds its share at random, but in a very close race that is 0 or 1.
    assert np.bincount(batch.arms, batch.counts, 6) == pytest.approx(best, abs=rounding)


@pytest.mark.parametrize("seed", range(5))
def test_a_set_batch_is_filled_as_if_its_pulls_had_confirmed_the_estimate(seed):
    """In so close a race every share is 0 or 1, which leaves nothing to round at random."""
    instance, opening = race(seed, spread=1e-5, pulls=100)
    horizon = opening.size + 5000
    at_once = ids_after(opening, instance, horizon, batch_size=5000)
    stepwise = ids_after(opening, instance, horizon)
    assert len(play(at_once, instance)) == 1 < len(play(stepwise, instance))
    assert at_once.pulls.tolist() == stepwise.pulls.tolist()


@pytest.mark.parametrize("sign", [1, -1])
def test_ids_beats_the_fair_policy_where_thompson_is_linear(sign):
    instance = Instance.toy(0.1, sign=sign)
    results = bandits.simulate(
        instance, ["ids", "fair", "thompson"], 10**8, replications=4, checkpoints=[10**8]
    )
    ids, fair, thompson = results["regret"]
    assert 20 * ids < fair < thompson
    assert results["recommended_gap"][0] == 0


def test_ids_goes_on_exploring_however_sure_it_is():
    instance = Instance.toy(0.9, noise=1e-6)
    history = play(start(InformationDirectedSampling, instance, 10**12), instance)
    ends = np.cumsum([batch.size for batch, _ in history])
    for action in (1, 2):
        assert ends[[action in batch.arms for batch, _ in history]].max() > 10**10


def test_ids_recovers_from_a_misleading_start():
    instance, other_world = Instance.toy(0.3), Instance.toy(0.3, sign=-1)
    policy = start(InformationDirectedSampling, instance, 10**7)
    opening = Batch([0, 1, 2], [150, 150, 150])
    policy.replay(opening, exact_sums(other_world, opening))
    assert policy.recommend() == 1
    play(policy, instance, seed=1)
    assert policy.recommend() == 0
    assert policy.pulls[0] > 0.9 * 10**7


def test_ids_takes_many_groups_with_any_labels():
    random = np.random.default_rng(5)
    covariates = np.column_stack([np.ones(24), random.uniform(-1, 1, (24, 2))])
    groups = np.resize(["north", "=east", "süd", "west"], 24)
    instance = Instance(covariates, groups, [3, 0.6, -0.4], [2.0, -3, 0.5, 0.5])
    assert np.argmax(instance.mean_feedback) != instance.best
    policy = start(InformationDirectedSampling, instance, 10**6)
    play(policy, instance, seed=1)
    assert policy.recommend() == instance.best
    assert policy.pulls[instance.best] > 0.9 * 10**6


def test_ids_does_not_depend_on_units():
    plain = Instance(*TOY, [0.6, 0.4], -0.1)
    scaled = Instance(TOY[0] * [2**10, 2**-10], TOY[1], [0.6, 0.4 * 2**20], -102.4, noise=2**10)
    first, second = (start(InformationDirectedSampling, world, 5000) for world in (plain, scaled))
    play(first, plain, seed=1)
    play(second, scaled, seed=1)
    assert first.pulls.tolist() == second.pulls.tolist()


def test_the_seed_decides_the_draws():
    instance = Instance.toy()
    policies = [start(POOLED[1], instance, 500, rng=seed) for seed in (1, 1, 2)]
    for policy in policies:
        play(policy, instance)
    assert policies[0].pulls.tolist() == policies[1].pulls.tolist() != policies[2].pulls.tolist()


def test_anytime_widths_cover_at_every_look_where_fixed_sample_ones_do_not():
    """The sampler stops pulling an action when that flatters the estimate of the bias."""
    features = np.array([[1.0, 1], [1, -1]])
    basis, n_runs, horizon = whitening(features), 150, 4000
    random = np.random.default_rng(0)
    missed = np.zeros((n_runs, 2), dtype=bool)
    for run in range(n_runs):
        counts, sums = np.ones(2), random.standard_normal(2)
        while counts.sum() < horizon:
            error = (sums[0] / counts[0] - sums[1] / counts[1]) / 2
            width = Precision(features @ basis, counts).anytime_width(basis[1], horizon=horizon)
            missed[run] |= abs(error) > np.array([width, 1.96 * np.sqrt(np.sum(1 / counts)) / 2])
            arm, size = np.argmin(sums / counts * [1, -1]), math.ceil(counts.sum() / 3)
            counts[arm] += size
            sums[arm] += math.sqrt(size) * random.standard_normal()
    anytime, fixed = missed.mean(axis=0)
    assert anytime <= 0.05 < 0.15 < fixed
