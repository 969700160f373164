import numpy as np
import pytest

import bandits
import designlab as dl
from bandits import BestActionSearch, BiasAudit, Instance
from bandits.policies.sharpening import Knowledge
from benchmarks.regret.search import compare
from tests.bandits.worlds import TOY, play, start


def test_the_search_errs_rarely_and_needs_fewer_pulls_than_elimination():
    found = compare(Instance.random(10, 2, separation=0.4, rng=0), runs=10)
    assert found["errors"] == 0
    assert found["ratio"] < 0.5


def test_a_tie_ends_only_with_a_precision():
    world = Instance(*TOY, [0.5, 0.5], 0.3)
    endless, content = (start(BestActionSearch, world, 10**6, precision=p) for p in (0, 0.2))
    for policy in endless, content:
        play(policy, world, seed=1)
    assert (endless.resolved, endless.spent) == (False, 10**6)
    assert (content.resolved, world.gaps[content.recommend()]) == (True, 0)
    assert content.spent < 10**4
    with pytest.raises(dl.DesignError, match="is done"):
        content.ask()


@pytest.mark.parametrize("individual_sd", [0.5, None])
def test_the_search_finds_an_individual_whom_the_model_misjudges(individual_sd):
    exact = Instance.random(60, 2, separation=0, noise=0.3, rng=1)
    hidden = int(np.argsort(exact.gaps)[12])
    deviations = np.random.default_rng(0).normal(0, 0.3, 60) + 3 * (np.arange(60) == hidden)
    world = Instance(
        exact.covariates, exact.groups, exact.gamma, exact.omega, noise=0.3, deviations=deviations
    )
    aware = start(BestActionSearch, world, 10**4, individual_sd=individual_sd, precision=0.5)
    trusting = start(BestActionSearch, world, 10**4, precision=0.5)
    for policy in aware, trusting:
        play(policy, world, seed=1)
    assert aware.resolved
    assert aware.recommend() == world.best == hidden != trusting.recommend()


def test_an_audit_stops_at_a_finding_or_at_its_precision():
    world = Instance.random(12, 2, separation=0.5, rng=0)
    world = Instance(world.covariates, world.groups, world.gamma, 0.3)
    quick, close = (start(BiasAudit, world, 10**9, precision=p) for p in (None, 0.02))
    for policy in quick, close:
        play(policy, world, seed=1)
        _, lows, highs = policy.bias
        assert policy.found
        assert 0 < lows[1] < 0.3 < highs[1]
    assert 0.036 < highs[1] - lows[1] <= 0.04
    assert quick.spent < close.spent / 20
    variance = dl.Precision(world.features, close.pulls).variance([0, 0, 1]) * close.spent
    assert variance < 1.05 * ((1 + 0.5) / (1 - 0.5)) ** 2


def test_an_audit_of_a_fair_evaluator_rarely_finds_anything_and_ignores_the_scores():
    world = Instance([[1], [2], [1], [3], [2]], list("abbcc"), [1], [0, 0, 0])
    audits = [start(BiasAudit, world, 300, batch_size=30) for _ in range(30)]
    for seed, audit in enumerate(audits, 1):
        play(audit, world, seed=seed)
    assert sum(audit.found for audit in audits) <= 2
    assert len({tuple(audit.pulls) for audit in audits if not audit.found}) == 1


def test_a_pull_is_chosen_as_a_dense_posterior_would_choose_it():
    random = np.random.default_rng(0)
    for _ in range(20):
        rows, counts = random.normal(size=(7, 2)), random.integers(0, 5, 7) + (np.arange(7) < 2)
        contrast, whole = random.normal(size=2), np.hstack([rows, np.eye(7)])
        target = np.concatenate([contrast, np.eye(7)[4] - np.eye(7)[1]])
        prior = np.diag([0, 0, *[1 / 0.7] * 7])
        variances = [
            target @ np.linalg.solve(prior + whole.T * (counts + extra) @ whole, target)
            for extra in np.eye(7)
        ]
        chosen = Knowledge(rows, counts, 0.7).sharpened(
            contrast[None], None, 1, np.ones(7, int), between=(1, np.array([4]))
        )
        assert chosen.argmax() == np.argmin(variances)


def test_a_simulation_plays_the_answer_once_it_is_known():
    last = bandits.simulate(Instance.toy(0.5), "best", 10**6, replications=2).iloc[-1]
    assert 0 < last["regret"] < 1.5 * last["stopped_at"] < 10**4
    assert last["regret_commitment"] == 0


@pytest.mark.parametrize(
    ("kind", "change", "message"),
    [
        (BestActionSearch, {"precision": -1}, "precision"),
        (BestActionSearch, {"individual_sd": -1}, "individual_sd"),
        (BiasAudit, {"individual_sd": None}, "state individual_sd"),
        (BiasAudit, {"precision": 0}, "precision"),
        (BiasAudit, {"groups": [1, 1, 1]}, "compares groups"),
    ],
)
def test_bad_arguments_are_named(kind, change, message):
    with pytest.raises(dl.DesignError, match=message):
        kind(**{"covariates": TOY[0], "groups": TOY[1], "horizon": 10} | change)
