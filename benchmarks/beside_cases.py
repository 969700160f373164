"""What `beside` times. Each case makes its input, and returns a call that gives the value reached.

designlab is imported only in the cases, once the process has chosen its checkout.
"""

import itertools
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.exact_problems import CATALYST, RACES
from benchmarks.workloads import WORKLOADS, Matrix, actions, gaussian, quadratic

Call = Callable[[], float]


def _solver(name: str) -> str:
    """A checkout that has no compiled solver uses its best."""
    import designlab

    return name if Path(designlab.__file__).with_name("solvers").joinpath(name).exists() else "auto"


def _weights(build: Callable[[], Matrix], criterion: str, n_groups: int = 0) -> Call:
    import designlab as dl

    rows, limits = build(), None
    if n_groups:
        quotas = dict.fromkeys(range(n_groups), 1 / n_groups)
        limits = dl.Constraints(groups=np.arange(len(rows)) % n_groups, quotas=quotas)
    return lambda: dl.optimal_design(rows, criterion, constraints=limits).value


def _runs(build: Callable[[], Matrix], n_runs: int | None, criterion: str, **options) -> Call:
    import designlab as dl

    rows = build()
    dl.exact_design(gaussian(30, 3), 5, criterion)  # compiling is not timed
    return lambda: dl.exact_design(rows, n_runs, criterion, **options).value


def _small(kind: str, solver: str) -> Call:
    """The sum over 300 different problems, which are more than designlab remembers."""
    import designlab as dl

    rng, solver = np.random.default_rng(0), _solver(solver)
    problems = [(actions(20, 3, seed), rng.random(20)) for seed in range(300)]
    pairwise = dl.MinimaxVariance(pairwise=True)
    solve = {
        "G": lambda rows, _: dl.optimal_design(rows, "G", solver=solver).value,
        "Δ": lambda rows, gaps: dl.delta_optimal_design(rows, gaps, solver=solver).kappa,
        "pairs": lambda rows, _: dl.optimal_design(rows, pairwise, solver=solver).value,
    }[kind]
    solve(*problems[-1])
    return lambda: sum(itertools.starmap(solve, problems))


def _fair(kind: str, horizon: int) -> Call:
    import bandits

    instance = bandits.Instance.toy() if kind == "toy" else bandits.Instance.random(rng=0)
    seeds = itertools.count()
    run = partial(bandits.simulate, instance, "fair", horizon, replications=20)
    run()
    return lambda: run(rng=next(seeds))["regret"].iloc[-1]


def _kappa_star() -> Call:
    import designlab as dl

    rows = actions(2000, 10)
    dl.kappa_star(actions(20, 3))
    return lambda: dl.kappa_star(rows).value


def _bias_command() -> Call:
    import pandas as pd

    import designlab

    folder, rows = tempfile.TemporaryDirectory(), actions(20_000, 8)
    table = pd.DataFrame(rows[:, :-1]).add_prefix("x")
    model = " + ".join(table.columns)
    table.assign(group=rows[:, -1]).to_csv(Path(folder.name, "pool.csv"), index=False)

    def run() -> float:
        command = ["bias", Path(folder.name, "pool.csv"), "--group", "group", "--model", model]
        output = subprocess.check_output(
            [sys.executable, "-m", "designlab", *command, "--json"],
            cwd=Path(designlab.__file__).parents[1],
        )
        return json.loads(output)["kappa_star"]

    return run


_EXACT = [(name, "D") for name in (*RACES, "catalyst")] + [("quad4-3", "I"), ("quad3-3", "G")]
_PROBLEMS = RACES | {"catalyst": CATALYST}
_ONE_EACH = {"groups": np.arange(10_000) % 1000, "quotas": dict.fromkeys(range(1000), 1)}

SECTIONS: dict[str, dict[str, Callable[[], Call]]] = {
    "weights": {
        f"{name}, {criterion}": partial(_weights, build, criterion)
        for name, build in WORKLOADS.items()
        for criterion in "DA"
    },
    "runs": {
        f"{name}, {criterion}": partial(
            _runs, _PROBLEMS[name].features, _PROBLEMS[name].n_runs, criterion
        )
        for name, criterion in _EXACT
    },
    "small": {
        **{
            f"300 × {kind} on 20 × 4, {solver}": partial(_small, kind, solver)
            for kind in ("G", "Δ", "pairs")
            for solver in ("compiled", "auto")
        },
        "20 fair runs, 20 random actions, T = 1e8": partial(_fair, "random", 10**8),
        "20 fair runs, the toy, T = 1e12": partial(_fair, "toy", 10**12),
    },
    "hard": {
        "κ*, 2,000 × 10": _kappa_star,
        "designlab bias, 20,000 × 8": _bias_command,
        "D, 1,000 quota groups in 20,000 × 10": partial(
            _weights, partial(gaussian, 20_000, 10), "D", 1000
        ),
        "One run from each of 1,000 groups in 10,000 × 10": partial(
            _runs, partial(gaussian, 10_000, 10), 1000, "D", **_ONE_EACH
        ),
        "E, 100,000 × 50": partial(_weights, partial(gaussian, 10**5, 50), "E"),
        "D, the quadratic on 3¹⁰ points": partial(_weights, partial(quadratic, 10, 3), "D"),
        "500 blocks of 4, the quadratic on 3³ points": partial(
            _runs, partial(quadratic, 3, 3), None, "D", blocks=[4] * 500
        ),
    },
}
