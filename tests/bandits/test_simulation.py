from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bandits
import designlab as dl
from bandits import Instance, simulate


def test_the_table_of_a_run_worked_by_hand():
    # One batch of (25, 50, 25) pulls, with gaps (0, 0.6, 1.6).
    row = simulate(Instance.toy(0.6), "fair", 100, replications=2, checkpoints=[50, 100])
    assert row["regret"].tolist() == pytest.approx([35, 70])
    assert row["regret_elimination"].tolist() == pytest.approx([35, 70])
    assert row["share_1"].tolist() == row["share_-1"].tolist() == [0.5, 0.5]


def test_the_summary_describes_the_replications():
    run = partial(simulate, Instance.toy(0.01), ["fair", "naive"], 10**6, replications=6)
    summary, runs = run(), run(by_replication=True)
    parts = summary[[f"regret_{part}" for part in ("elimination", "bias", "commitment")]]
    np.testing.assert_allclose(parts.sum(axis=1), summary["regret"])
    np.testing.assert_allclose(summary["share_1"] + summary["share_-1"], 1)
    final = summary.query("policy == 'fair'").iloc[-1]
    regrets = runs.query("policy == 'fair' and t == 1e6")["regret"]
    assert regrets.nunique() > 1
    assert final["regret_bias"] > 0
    logs = stats.t.interval(0.95, 5, np.log(regrets.mean()), stats.sem(regrets) / regrets.mean())
    assert (final["regret_low"], final["regret_high"]) == pytest.approx(np.exp(logs))
    assert final["regret_p95"] == pytest.approx(regrets.quantile(0.95))


def test_results_depend_on_the_seed_alone():
    distributed = pytest.importorskip("distributed")
    policies = {"fair": "fair", "blind": partial(bandits.ThompsonSampling, blind=True)}
    run = partial(simulate, Instance.random(6, 2, rng=0), policies, 10**5, replications=4)
    here = run(rng=1)
    assert not here.equals(run(rng=2))
    pd.testing.assert_frame_equal(here, run(rng=1, n_jobs=2), check_exact=True)
    with distributed.LocalCluster(
        n_workers=1, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address=None
    ) as cluster:
        there = run(rng=1, scheduler=cluster.scheduler_address)
        assert cluster.scheduler.n_tasks > 0
    pd.testing.assert_frame_equal(here, there, check_exact=True)


def test_progress_goes_to_standard_error(capsys):
    simulate(Instance.toy(), bandits.PhasedElimination, 100, replications=3, progress=True)
    output = capsys.readouterr()
    assert (output.out, "3/3" in output.err) == ("", True)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"policies": "greedy"}, "choose from fair"),
        ({"policies": []}, "at least one"),
        ({"policies": ["fair", bandits.FairPhasedElimination]}, "same name"),
        ({"checkpoints": [101]}, "checkpoints"),
        ({"replications": 0}, "replications"),
        ({"n_jobs": 0}, "n_jobs"),
    ],
)
def test_bad_arguments_are_named(change, message):
    with pytest.raises(dl.DesignError, match=message):
        simulate(Instance.toy(), **{"policies": "fair", "horizon": 100} | change)


def test_the_plot_draws_each_policy():
    results = simulate(Instance.toy(), {"a$b$": "fair", "c": "naive"}, 1000, replications=2)
    curves = bandits.plot_regret(results).axes[0].lines
    assert [line.get_ydata()[-1] for line in curves] == results.query("t == 1000")[
        "regret"
    ].tolist()


def test_the_callers_options_win():
    def insisting(covariates, groups, **options):
        return bandits.InformationDirectedSampling(covariates, groups, **options | {"noise": 0.1})

    bound = partial(bandits.InformationDirectedSampling, noise=0.1)
    policies = {"bound": bound, "insisting": insisting, "plain": "ids"}
    results = simulate(Instance.toy(), policies, 2000, replications=3, checkpoints=[2000])
    assert results["regret"][0] == results["regret"][1] != results["regret"][2]


class Quitter(bandits.LinUCB):
    done = property(lambda self: self.spent >= 10)


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        (Quitter, "Quitter stopped after 10 pulls, before the horizon of 100"),
        (partial(bandits.LinUCB, horizon=50), "stopped after 50 pulls"),
        (partial(bandits.LinUCB, horizon=10**9), "went past the horizon of 100"),
    ],
)
def test_a_policy_must_spend_the_horizon(policy, message):
    with pytest.raises(dl.DesignError, match=message):
        simulate(Instance.toy(), policy, 100, replications=1)


def test_there_need_be_no_standard_error(monkeypatch):
    monkeypatch.setattr("sys.stderr", None)
    assert len(simulate(Instance.toy(), "fair", 1, replications=1, progress=True)) == 1
