"""Wall-clock time of simulations. Run it on an idle machine."""

import statistics
import time

import bandits
from benchmarks.regret.setting import Setting


def seconds(
    instance: bandits.Instance, policy: str, horizon: int, runs: int, seed: int, jobs: int
) -> float:
    start = time.perf_counter()
    bandits.simulate(instance, policy, horizon, replications=runs, rng=seed, n_jobs=jobs)
    return time.perf_counter() - start


def run(setting: Setting) -> None:
    first = seconds(bandits.Instance.toy(), "fair", 10**12, 1, 0, 1)
    print(f"first run, with imports: {1000 * first:.0f} ms")
    # At the smaller gap no group is dropped, so every phase runs up to the stopping rule.
    for policy, gap in ("fair", 0.1), ("fair", 1e-4), ("ids", 0.1):
        toy = bandits.Instance.toy(gap)
        median = statistics.median(seconds(toy, policy, 10**12, 1, seed, 1) for seed in range(11))
        print(f"{policy}, one toy run, h = {gap}, T = 1e12: {1000 * median:.1f} ms (median of 11)")
    if instance := setting.file_instances().get("TeachingRatings"):
        total = seconds(instance, "fair", 10**8, 1000, 0, setting.jobs)
        print(
            f"fair, 1,000 runs on TeachingRatings, T = 1e8, {setting.jobs} workers: {total:.1f} s"
        )
