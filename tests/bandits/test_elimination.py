import math

import numpy as np
import pytest

import bandits
from bandits import FairPhasedElimination, Instance
from tests.bandits.worlds import TOY, play, pulls_of, start


def test_the_phases_of_a_case_worked_by_hand():
    """Toy, h = 0.6, no noise drawn: rewards (0.8, 0.2, -0.8), ω = -0.3, δ = 0.01.

    n_l = 6 log(300 l(l+1)) 4^l is 153.5, 719.6, 3144.5, 13362.4.
    m_l = 2 log(100 l(l+1)) 4^l is 42.4, 204.7, 907.5, 3891.7.
    Since e = (a_0 + a_2)/2, S = (√Δ̂_0 + √Δ̂_2)/2, κ = S² and μ_x = S/(2√Δ̂_x).

    1. ε = 1/2. Action 2 is 1.6 >= 1 behind action 0, and goes. μ = (1/2, 0, 1/2). Δ̂ stays 2.
    2. ε = 1/4. The same μ. Δ̂ = (1, 1.6, 2).
    3. ε = 1/8. S = 1.20711, μ = (0.60355, 0, 0.42678). Action 1 is 0.6 >= 4ε behind: it goes.
    """
    instance = Instance.toy(0.6)
    policy = FairPhasedElimination(*TOY, horizon=10**6, failure_probability=0.01)
    history = play(policy, instance)
    assert [(batch.purpose, pulls_of(batch)) for batch, _ in history] == [
        ("elimination", {0: 77, 1: 154, 2: 77}),
        ("bias", {0: 22, 2: 22}),
        ("elimination", {0: 720, 1: 720}),
        ("bias", {0: 103, 2: 103}),
        ("elimination", {0: 3145, 1: 3145}),
        ("bias", {0: 548, 2: 388}),
        ("commitment", {0: 10**6 - 9224}),
    ]
    phases = policy.phases
    assert [phase.epsilon for phase in phases] == [0.5, 0.25, 0.125]
    assert [phase.survivors for phase in phases] == [(0, 1), (0, 1), (0,)]
    assert [phase.omega for phase in phases] == pytest.approx([-0.3] * 3)
    assert [phase.kappa for phase in phases] == pytest.approx([2, 2, (1 + 2**0.5) ** 2 / 4])
    gaps = [phase.gaps for phase in phases]
    np.testing.assert_allclose(gaps, [(2, 2, 2), (1, 1.6, 2), (0.5, 1.1, 2)])
    assert str(phases[-1]) == (
        "phase 3: ε = 0.125, 1 left, 6,290 pulls to eliminate, 936 pulls on the bias, "
        "990,776 pulls committed, ω̂ = -0.3, κ(Δ̂) = 1.457; stopped: one action is left"
    )


@pytest.mark.parametrize("sign", [1, -1])
def test_the_stopping_rule_commits_at_the_first_phase_that_meets_it(sign):
    instance, horizon = Instance.toy(0.001, sign=sign, noise=0.5), 10**7
    policy = start(FairPhasedElimination, instance, horizon)
    history = play(policy, instance)
    met = [
        phase.epsilon <= (0.25 * phase.kappa * math.log(horizon) / horizon) ** (1 / 3)
        for phase in policy.phases
    ]
    assert met == [False] * (len(met) - 1) + [True]
    assert "would not repay" in policy.phases[-1].stopped
    assert policy.phases[-1].bias_pulls == 0
    assert history[-1][0].arms.tolist() == [instance.best] == [policy.recommend()]


def test_a_commitment_before_any_bias_step_uses_all_the_data():
    instance = Instance([[1], [1.02], [-1], [-1.02]], list("aabb"), [-0.5], -3.0)
    policy = start(FairPhasedElimination, instance, 2000)
    play(policy, instance)
    assert len(policy.phases) == 1
    assert policy.phases[0].commitment_pulls > 0
    assert policy.recommend() == 3 != np.argmax(instance.mean_feedback)


def test_a_phase_cut_short_is_scaled_down_and_eliminates_nothing():
    policy = FairPhasedElimination(*TOY, horizon=100, failure_probability=0.01)
    ((batch, _),) = play(policy, Instance.toy(0.6))
    assert pulls_of(batch) == {0: 25, 1: 50, 2: 25}
    assert policy.phases[0].survivors == (0, 1, 2)
    assert policy.phases[0].stopped == "the horizon is spent"


def test_a_single_group_spends_nothing_on_the_bias():
    instance = Instance([[1, 0], [0, 1], [0.5, 0.4]], ["only"] * 3, [0.5, 0.4], 9.0)
    policy = start(FairPhasedElimination, instance, 10**8)
    assert {batch.purpose for batch, _ in play(policy, instance)} == {"elimination", "commitment"}
    assert policy.recommend() == 0


def test_phased_elimination_by_hand():
    # n_l = 2 × 0.25 × 2 × log(2 l(l+1) × 1000) × 4^l is 33.2, then 150.3; the gap is 0.6.
    instance = Instance(np.eye(2), [0, 0], [0.1, 0.7], 0, noise=0.5)
    history = play(start(bandits.PhasedElimination, instance, 1000), instance)
    assert [pulls_of(batch) for batch, _ in history] == [{0: 17, 1: 17}, {0: 76, 1: 76}, {1: 814}]


def test_naive_debiasing_loses_the_best_action_that_the_fair_policy_keeps():
    # Feedback is (0.3, 0.7), and on those two actions the minimum-norm γ̂ is (0.433, 0.567).
    instance = Instance(*TOY, [0.6, 0.4], -0.3)
    naive = start(bandits.NaiveDebiasedElimination, instance, 10**9)
    fair = start(FairPhasedElimination, instance, 10**9)
    play(naive, instance)
    play(fair, instance)
    assert (naive.survivors.tolist(), fair.survivors.tolist()) == ([1], [0])


def test_a_phase_over_many_actions_adds_few_pulls_by_rounding():
    features = np.random.default_rng(0).standard_normal((1000, 5))
    noise = math.sqrt(100 / (2 * 5 * math.log(2000 * 10**6) * 4))
    assert 100 <= bandits.PhasedElimination(features, horizon=10**6, noise=noise).ask().size <= 115


def failure_rate(stated_noise, delta, n_runs):
    failures = 0
    for seed in range(n_runs):
        instance = Instance.random(5, 2, separation=0.2, rng=seed % 4)
        options = {"noise": stated_noise, "failure_probability": delta}
        policy = start(FairPhasedElimination, instance, 10**6, **options)
        play(policy, instance, seed=seed + 1)
        estimates = [phase.gaps for phase in policy.phases if phase.gaps is not None]
        assert estimates
        failures += instance.best not in policy.survivors or np.any(estimates < instance.gaps)
    return failures / n_runs


def test_the_best_action_survives_and_gaps_are_overestimated_as_delta_promises():
    assert failure_rate(stated_noise=1.0, delta=0.02, n_runs=50) <= 4 * 0.02
    # The same check fails when the policy is told too small a noise.
    assert failure_rate(stated_noise=0.05, delta=0.02, n_runs=20) > 4 * 0.02
