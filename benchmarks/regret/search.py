"""Pulls until the best action is known: `BestActionSearch` against elimination (RAGE)."""

import functools
import math

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy.stats import gmean

import bandits
import designlab as dl
from bandits import Batch, Instance
from benchmarks.regret.setting import Setting, show

RUNS, FAILURE = 100, 0.05


def instances() -> dict[str, Instance]:
    drawn = {
        f"random {k}x{d} ρ={rho}": Instance.random(k, d, separation=rho, rng=seed)
        for seed, (k, d, rho) in enumerate(
            [(10, 2, 0.3), (20, 3, 0.2), (20, 3, 0.5), (20, 3, 0.8), (50, 4, 0.5), (40, 8, 0.3)],
            201,
        )
    }
    return {"toy h=0.2": Instance.toy(0.2), "toy h=0.03": Instance.toy(0.03, sign=-1), **drawn}


def rage(instance: Instance, seed: int, design) -> tuple[int, int]:
    """Fiez, Jain, Jamieson and Ratliff (2019), with no allowance for rounding, which favours it."""
    environment = bandits.Environment(instance, rng=seed)
    rewards = np.pad(instance.covariates, [(0, 0), (0, 1)])
    alive, pulls, phase = np.arange(len(rewards)), 0, 0
    while len(alive) > 1:
        phase += 1
        weights, variance = design(tuple(alive))
        radius = 2 * instance.noise**2 * math.log(len(rewards) ** 2 * phase**2 / FAILURE)
        counts = dl.round_up(4**phase * variance * radius * weights)
        batch = Batch(np.flatnonzero(counts), counts[counts > 0])
        rows, pulls = instance.features[batch.arms], pulls + batch.size
        fit = dl.least_squares(rows, counts=batch.counts, sums=environment.pull(batch))
        pairs = (rewards[alive] - rewards[alive, None]).reshape(len(alive) ** 2, -1)
        beaten = pairs @ fit.coefficients > np.sqrt(radius * fit.variance(pairs))
        alive = alive[~beaten.reshape(len(alive), -1).any(axis=1)]
    return pulls, int(alive[0])


def search(instance: Instance, seed: int) -> tuple[int, int]:
    policy = bandits.BestActionSearch(
        instance.covariates, instance.groups, horizon=10**12, noise=instance.noise
    )
    environment = bandits.Environment(instance, rng=seed)
    while not policy.done:
        policy.tell(batch := policy.ask(), environment.pull(batch))
    return policy.spent, policy.recommend()


def compare(instance: Instance, runs: int = RUNS) -> dict[str, float]:
    @functools.cache
    def design(alive):
        rewards = np.pad(instance.covariates[list(alive)], [(0, 0), (0, 1)])
        pairs = dl.MinimaxVariance(rewards, pairwise=True)
        found = dl.optimal_design(instance.features, pairs, tol=1e-4)
        return found.weights, found.value

    ours = np.array([search(instance, seed) for seed in range(runs)])
    theirs = np.array([rage(instance, seed, design) for seed in range(runs)])
    return {
        "best": ours[:, 0].mean(),
        "RAGE": theirs[:, 0].mean(),
        "ratio": ours[:, 0].mean() / theirs[:, 0].mean(),
        "errors": int((ours[:, 1] != instance.best).sum()),
        "RAGE's errors": int((theirs[:, 1] != instance.best).sum()),
    }


def run(setting: Setting) -> None:
    worlds = instances()
    rows = Parallel(setting.jobs)(delayed(compare)(each) for each in worlds.values())
    table = pd.DataFrame(rows, index=pd.Index(worlds, name="instance")).reset_index()
    show(table)
    print(f"Mean pulls of {RUNS} runs. The ratios' geometric mean: {gmean(table['ratio']):.2f}")
