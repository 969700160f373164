"""One run of one policy on one instance."""

import itertools
from dataclasses import dataclass

import numpy as np

import designlab as dl
from bandits.actions import Counts, Floats
from bandits.batch import PURPOSES, Batch
from bandits.environments import Environment
from bandits.instances import Instance
from bandits.policies.allocation import solver
from bandits.policies.catalogue import name_of
from bandits.policies.elimination import EliminationPolicy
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


def _totals(instance: Instance, batches: list[Batch]) -> Floats:
    """Before the first batch and after each: the regret per purpose, and the pulls per group."""
    arms = np.concatenate([batch.arms for batch in batches])
    counts = np.concatenate([batch.counts for batch in batches]).astype(float)
    steps = np.repeat(np.arange(len(batches)), [len(batch.arms) for batch in batches])
    purposes = np.array([PURPOSES.index(batch.purpose or "adaptive") for batch in batches])
    in_group = np.array([instance.groups == label for label in instance.labels])
    totals = np.zeros((len(batches) + 1, len(PURPOSES) + len(in_group)))
    np.add.at(totals, (steps + 1, purposes[steps]), counts * instance.gaps[arms])
    np.add.at(totals, (steps + 1, len(PURPOSES) + in_group.argmax(axis=0)[arms]), counts)
    return np.asarray(totals.cumsum(axis=0))


def _play(policy: Policy, environment: Environment, horizon: int) -> list[Batch]:
    """Until the policy is done or past the horizon. One that stops by itself then commits."""
    batches: list[Batch] = []
    # Only the elimination policies solve a design at every step, and so repay the compiler.
    token, spent = solver.set("compiled" if isinstance(policy, EliminationPolicy) else "auto"), 0
    try:
        while spent <= horizon and not policy.done:
            batches.append(batch := policy.ask())
            policy.tell(batch, environment.pull(batch))
            spent += batch.size
    finally:
        solver.reset(token)
    if isinstance(policy, StoppingPolicy) and spent < horizon == policy.horizon:
        rest = np.array([horizon - spent])
        batches.append(Batch(np.array([policy.recommend()]), rest, purpose="commitment"))
    return batches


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
    batches = _play(policy, Environment(instance, rng=noise_seed), horizon)
    times = [0, *itertools.accumulate(batch.size for batch in batches)]
    if times[-1] != horizon:
        fault = f"stopped after {times[-1]:,} pulls, before" if times[-1] < horizon else "went past"
        raise dl.DesignError(
            f"the policy {name_of(factory)} {fault} the horizon of {horizon:,}, so its regret "
            "cannot be compared: let it spend exactly the horizon that simulate gives it"
        )
    totals = _totals(instance, batches)
    curves = np.column_stack([np.interp(checkpoints, times, row) for row in totals.T])
    if (recommended := policy.recommend()) not in range(len(instance.gaps)):
        raise dl.DesignError(f"the policy {name_of(factory)} recommends {recommended!r}, no action")
    regret, pulls = np.split(curves, [len(PURPOSES)], axis=1)
    stopped_at = policy.spent if isinstance(policy, StoppingPolicy) else None
    return Trajectory(regret, pulls, int(recommended), stopped_at)
