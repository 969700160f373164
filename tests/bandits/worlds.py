"""Small action sets, and a driver, shared by the tests."""

import numpy as np

import bandits

TOY = np.array([[1.0, 0], [0, 1], [-1, 0]]), np.array([1, -1, 1])

GROUPED = [
    bandits.FairPhasedElimination,
    bandits.NaiveDebiasedElimination,
    bandits.InformationDirectedSampling,
    bandits.GuardedSampling,
    bandits.ThompsonSampling,
    bandits.LinUCB,
]
ALL = [*GROUPED, bandits.PhasedElimination]


def start(kind, instance, horizon, **options):
    options = {"horizon": horizon, "noise": instance.noise, "rng": 0} | options
    if kind is bandits.PhasedElimination:
        return kind(instance.covariates, **options)
    return kind(instance.covariates, instance.groups, **options)


def exact_sums(instance, batch):
    return batch.counts * instance.mean_feedback[batch.arms]


def play(policy, instance, seed=None, n_batches=None):
    """Run to the end, without noise unless there is a seed. Returns each (batch, sums)."""
    environment = bandits.Environment(instance, rng=seed or 0)
    history = []
    while not policy.done and len(history) != n_batches:
        batch = policy.ask()
        sums = exact_sums(instance, batch) if seed is None else environment.pull(batch)
        policy.tell(batch, sums)
        history.append((batch, sums))
    return history


def pulls_of(batch):
    return dict(zip(batch.arms.tolist(), batch.counts.tolist(), strict=True))
