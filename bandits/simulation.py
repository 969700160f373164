"""Regret curves over replications, as a tidy table."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

import designlab as dl
from bandits.actions import Counts, Floats
from bandits.batch import PURPOSES
from bandits.instances import Instance
from bandits.policies.catalogue import factory_of, name_of
from bandits.policies.protocol import PolicyFactory, checked_horizon
from bandits.replication import Trajectory, replicate, start
from bandits.seeds import Seed, entropy_of
from bandits.workers import run_all
from designlab import checks

if TYPE_CHECKING:
    import pandas as pd

PolicyChoice = str | PolicyFactory

_N_CHECKPOINTS = 60


def simulate(
    instance: Instance,
    policies: PolicyChoice | Iterable[PolicyChoice] | Mapping[str, PolicyChoice],
    horizon: int,
    *,
    replications: int = 100,
    rng: Seed = 0,
    checkpoints: ArrayLike | None = None,
    by_replication: bool = False,
    n_jobs: int = 1,
    scheduler: str | None = None,
    progress: bool | None = None,
) -> "pd.DataFrame":
    """Run each policy `replications` times, and return one row per policy and checkpoint t.

    A policy is a name, a class, or any callable with the policies' signature; a mapping gives
    them labels. `checkpoints` defaults to 60 log-spaced times that end at the horizon.

    The columns are `policy`, `t`, the mean `regret`, its approximate 95% interval `regret_low` and
    `regret_high`, the percentiles `regret_p05`, `regret_p50` and `regret_p95` of single runs, the
    mean's parts `regret_elimination`, `regret_bias`, `regret_commitment` and `regret_adaptive`,
    `share_LABEL` of the pulls for each group, and on the horizon's row `recommended_gap`, the mean
    gap of the recommended action. `by_replication=True` gives every run's own rows instead.
    A search or an audit plays its recommendation once it has stopped, after `stopped_at` pulls.

    Replication i depends on `rng` and i alone, whether it runs here, on `n_jobs` joblib workers,
    or on the Dask cluster at the address `scheduler`.
    """
    import pandas as pd

    if not isinstance(instance, Instance):
        raise dl.DesignError(f"instance must be a bandits.Instance, not {type(instance).__name__}")
    horizon = checked_horizon(horizon)
    replications = checks.positive_integer(replications, "replications")
    times = _checkpoints(checkpoints, horizon)
    factories = _factories(policies)
    entropy = entropy_of(rng)
    for factory in factories.values():
        start(instance, factory, horizon, 0)  # any refusal comes now, not after the other policies
    tasks = [
        partial(replicate, instance, factory, horizon, times, entropy, replication)
        for factory in factories.values()
        for replication in range(replications)
    ]
    traces = run_all(tasks, n_jobs=n_jobs, scheduler=scheduler, progress=progress)
    tables = []
    for position, name in enumerate(factories):
        own = traces[position * replications : (position + 1) * replications]
        curves = _curves(instance, own, times, horizon)
        columns = _each_run(curves, times) if by_replication else _summary(curves, times)
        tables.append(pd.DataFrame({"policy": name, **columns}))
    return pd.concat(tables, ignore_index=True)


def _factories(
    policies: PolicyChoice | Iterable[PolicyChoice] | Mapping[str, PolicyChoice],
) -> dict[str, PolicyFactory]:
    if isinstance(policies, Mapping):
        named = list(policies.items())
    else:
        several = isinstance(policies, Iterable) and not isinstance(policies, str)
        chosen: list[PolicyChoice] = list(policies) if several else [policies]  # type: ignore[arg-type, list-item]
        named = [(name_of(policy), policy) for policy in chosen]
    if not named:
        raise dl.DesignError("give at least one policy")
    if len(dict(named)) < len(named):
        raise dl.DesignError("two policies have the same name: list each once, or use a mapping")
    return {name: factory_of(policy) for name, policy in named}


def _checkpoints(checkpoints: ArrayLike | None, horizon: int) -> Counts:
    if checkpoints is None:
        times = np.geomspace(1, horizon, _N_CHECKPOINTS).round().clip(1, horizon)
    else:
        times = checks.finite_vector(checkpoints, "checkpoints")
    if times.min() < 1 or times.max() > horizon or (times % 1).any():
        raise dl.DesignError(f"checkpoints must be whole numbers from 1 to the horizon, {horizon}")
    return np.unique(times).astype(np.int64)


def _curves(
    instance: Instance, traces: list[Trajectory], times: Counts, horizon: int
) -> dict[str, Floats]:
    """Each column's values, replications × checkpoints."""
    regret = np.array([trace.regret for trace in traces])
    pulls = np.array([trace.pulls for trace in traces])
    finals = {"recommended_gap": instance.gaps[[trace.recommended for trace in traces]]}
    if traces[0].stopped_at is not None:
        finals["stopped_at"] = np.array([trace.stopped_at for trace in traces], dtype=float)
    return {
        "regret": regret.sum(axis=2),
        **{f"regret_{purpose}": regret[:, :, i] for i, purpose in enumerate(PURPOSES)},
        **{f"share_{label}": pulls[:, :, i] / times for i, label in enumerate(instance.labels)},
        **{name: np.where(times == horizon, at[:, None], np.nan) for name, at in finals.items()},
    }


def _each_run(curves: dict[str, Floats], times: Counts) -> dict[str, ArrayLike]:
    n_runs = len(curves["regret"])
    return {
        "replication": np.repeat(np.arange(n_runs), len(times)),
        "t": np.tile(times, n_runs),
        **{name: values.ravel() for name, values in curves.items()},
    }


def _summary(curves: dict[str, Floats], times: Counts) -> dict[str, ArrayLike]:
    from scipy.special import stdtrit

    regret = curves["regret"]
    n_runs, mean = len(regret), regret.mean(axis=0)
    margin = np.full(len(times), np.nan)
    if n_runs > 1:
        margin = stdtrit(n_runs - 1, 0.975) * regret.std(axis=0, ddof=1) / np.sqrt(n_runs)
    # Regret is positive and skewed, so the interval is for the logarithm of its mean.
    spread = np.exp(margin / np.where(mean > 0, mean, 1))
    return {
        "t": times,
        "regret": mean,
        "regret_low": mean / spread,
        "regret_high": mean * spread,
        **{f"regret_p{p:02}": np.percentile(regret, p, axis=0) for p in (5, 50, 95)},
        **{name: values.mean(axis=0) for name, values in curves.items() if name != "regret"},
    }
