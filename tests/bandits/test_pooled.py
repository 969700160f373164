import math

import numpy as np
import pytest
from scipy.stats import norm

import bandits
from bandits import Batch, InformationDirectedSampling, Instance
from bandits.actions import whitening
from bandits.policies.information import _after_pulls, _best_mixture
from designlab import anytime_widths
from tests.bandits.worlds import TOY, exact_sums, play, start

POOLED = [InformationDirectedSampling, bandits.ThompsonSampling, bandits.LinUCB]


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


def test_the_mixture_has_the_least_information_ratio_on_a_grid():
    random = np.random.default_rng(0)
    for _ in range(20):
        features, contrasts = 0.2 * random.standard_normal((2, 6, 3))
        gaps = random.uniform(0, 1, 6)
        contrasts[0] = gaps[0] = 0
        features[0] *= 0.1
        leverages, deviations = (features**2).sum(axis=1), np.linalg.norm(contrasts[1:], axis=1)
        rivals = norm(-gaps[1:], np.sqrt(1.3) * deviations)
        gains = rivals.var() * rivals.pdf(0) + rivals.mean() * rivals.sf(0)
        information = (features @ contrasts[1:].T / deviations) ** 2 @ gains**3 / (1 + leverages)

        def ratio(action, share, gains=gains, gaps=gaps, information=information):
            mixed = (1 - share) * information[0] + share * information[action]
            return (2 * gains.max() + share * gaps[action]) ** 2 / mixed

        found = ratio(*_best_mixture(features, leverages, contrasts, gaps, 0, 2.0))
        grid = ratio(np.arange(6), np.geomspace(1e-9, 1, 2000)[:, None])
        assert found <= grid.min() * (1 + 1e-9)


def test_the_factor_update_inverts_the_new_information():
    factor, row = np.random.default_rng(0).standard_normal((3, 3)), np.array([1.0, -2, 0.5])
    updated = _after_pulls(factor, row, 7)
    information = np.linalg.inv(factor @ factor.T) + 7 * np.outer(row, row)
    np.testing.assert_allclose(updated @ updated.T @ information, np.eye(3), atol=1e-9)


@pytest.mark.parametrize("sign", [1, -1])
def test_ids_beats_the_fair_policy_where_thompson_is_linear(sign):
    instance = Instance.toy(0.1, sign=sign)
    results = bandits.simulate(
        instance, ["ids", "fair", "thompson"], 10**8, replications=8, checkpoints=[10**8]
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
            factor = np.linalg.inv(np.sqrt(counts)[:, None] * features @ basis)
            options = {"horizon": horizon, "noise": 1.0, "failure_probability": 0.05}
            (width,) = anytime_widths(basis[1:], factor, **options)
            missed[run] |= abs(error) > np.array([width, 1.96 * np.sqrt(np.sum(1 / counts)) / 2])
            arm, size = np.argmin(sums / counts * [1, -1]), math.ceil(counts.sum() / 3)
            counts[arm] += size
            sums[arm] += math.sqrt(size) * random.standard_normal()
    anytime, fixed = missed.mean(axis=0)
    assert anytime <= 0.05 < 0.15 < fixed
