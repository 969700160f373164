"""One run of one policy on one instance."""

from dataclasses import dataclass
from typing import get_args

import numpy as np

import designlab as dl
from bandits.actions import Counts, Floats
from bandits.batch import Purpose
from bandits.environments import Environment
from bandits.instances import Instance
from bandits.policies.catalogue import PolicyFactory, build, name_of
from bandits.policies.protocol import Policy
from bandits.seeds import stream

PURPOSES: tuple[Purpose, ...] = get_args(Purpose)


@dataclass(frozen=True)
class Trajectory:
    """A run at each checkpoint: regret per purpose and pulls per group (checkpoints × each)."""

    regret: Floats
    pulls: Floats
    recommended: int


def start(instance: Instance, factory: PolicyFactory, horizon: int, seed: int) -> Policy:
    """A fresh policy, which is shown the actions and the stated bounds, and nothing else.

    An option that the caller has bound with `functools.partial` is left as it is.
    """
    options = {
        "horizon": horizon,
        "noise": instance.noise,
        "max_gap": instance.max_gap,
        "rng": seed,
    }
    options |= getattr(factory, "keywords", {})
    return build(factory, instance.covariates, instance.groups, **options)


def replicate(
    instance: Instance,
    factory: PolicyFactory,
    horizon: int,
    checkpoints: Counts,
    entropy: int,
    replication: int,
) -> Trajectory:
    """Inside a batch, the curves are linear: the mean over the orders of its pulls."""
    policy_seed, noise_seed = stream(entropy, replication).integers(2**63, size=2).tolist()
    policy = start(instance, factory, horizon, policy_seed)
    environment = Environment(instance, rng=noise_seed)
    in_group = np.array([instance.groups == label for label in instance.labels], dtype=float).T
    times = [0]
    totals = [np.zeros(len(PURPOSES) + len(instance.labels))]
    while not policy.done and times[-1] <= horizon:
        batch = policy.ask()
        policy.tell(batch, environment.pull(batch))
        total = totals[-1].copy()
        counts = batch.counts.astype(float)
        total[PURPOSES.index(batch.purpose or "adaptive")] += counts @ instance.gaps[batch.arms]
        total[len(PURPOSES) :] += counts @ in_group[batch.arms]
        times.append(times[-1] + batch.size)
        totals.append(total)
    if times[-1] != horizon:
        fault = f"stopped after {times[-1]:,} pulls, before" if times[-1] < horizon else "went past"
        raise dl.DesignError(
            f"the policy {name_of(factory)} {fault} the horizon of {horizon:,}, so its regret "
            "cannot be compared: let it spend exactly the horizon that simulate gives it"
        )
    curves = np.column_stack([np.interp(checkpoints, times, row) for row in np.transpose(totals)])
    return Trajectory(curves[:, : len(PURPOSES)], curves[:, len(PURPOSES) :], policy.recommend())
