"""One run of one policy on one instance."""

from dataclasses import dataclass

import numpy as np

import designlab as dl
from bandits.actions import Counts, Floats
from bandits.batch import PURPOSES, Batch
from bandits.environments import Environment
from bandits.instances import Instance
from bandits.policies.catalogue import name_of
from bandits.policies.protocol import Policy, PolicyFactory, build
from bandits.policies.stopping import StoppingPolicy
from bandits.seeds import stream


@dataclass(frozen=True)
class Trajectory:
    """A run at each checkpoint: regret per purpose and pulls per group (checkpoints × each)."""

    regret: Floats
    pulls: Floats
    recommended: int
    stopped_at: int | None
    """For a policy that stops by itself, its number of pulls."""


def start(instance: Instance, factory: PolicyFactory, horizon: int, seed: int) -> Policy:
    """A fresh policy, which is shown the actions and the stated bounds, and nothing else.

    An option that the caller has bound with `functools.partial` is left as it is.
    """
    options = {
        "horizon": horizon,
        "noise": instance.stated_noise,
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
    times, can_stop = [0], isinstance(policy, StoppingPolicy)
    totals = [np.zeros(len(PURPOSES) + len(instance.labels))]
    while times[-1] <= horizon:
        if not policy.done:
            batch = policy.ask()
            policy.tell(batch, environment.pull(batch))
        elif can_stop and times[-1] < horizon == policy.horizon:
            batch = Batch(
                np.array([policy.recommend()]),
                np.array([horizon - times[-1]]),
                purpose="commitment",
            )
        else:
            break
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
    if (recommended := policy.recommend()) not in range(len(instance.gaps)):
        raise dl.DesignError(f"the policy {name_of(factory)} recommends {recommended!r}, no action")
    regret, pulls = np.split(curves, [len(PURPOSES)], axis=1)
    return Trajectory(regret, pulls, int(recommended), policy.spent if can_stop else None)
