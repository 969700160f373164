"""Restart pyoptex until the time is up. Usage: python exact_pyoptex.py GRID.json RUNS SECONDS SEED

Prints one line for each better design: the seconds taken, then its 0-based rows in the full grid.
It runs in any interpreter that has pyoptex, and imports nothing of designlab.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from pyoptex._seed import set_seed
from pyoptex.doe.constraints import parse_constraints_script
from pyoptex.doe.fixed_structure import Factor, RandomEffect, create_parameters, default_fn
from pyoptex.doe.fixed_structure.metric import Dopt, Iopt
from pyoptex.doe.fixed_structure.optimize import optimize
from pyoptex.utils.design import decode_design
from pyoptex.utils.model import model2Y2X


def main() -> None:
    grid = json.loads(Path(sys.argv[1]).read_text())
    n_runs, seconds = int(sys.argv[2]), float(sys.argv[3])
    set_seed(int(sys.argv[4]))
    sizes, categorical = np.array(grid["levels"]), np.array(grid["categorical"])
    plots = {}
    for labels, held in grid.get("strata", []):
        plots |= dict.fromkeys(held, RandomEffect(np.array(labels), ratio=1))
    factors = [
        Factor(f"x{k}", type="categorical", levels=[f"L{level}" for level in range(size)])
        if categorical[k]
        else Factor(
            f"x{k}", plots.get(k), type="continuous", levels=np.linspace(-1, 1, size).tolist()
        )
        for k, size in enumerate(sizes)
    ]
    model = pd.DataFrame(grid["powers"], columns=[factor.name for factor in factors])
    metric, allowed = Iopt() if grid.get("criterion") == "I" else Dopt(), grid.get("allowed")
    constraints = allowed and parse_constraints_script(allowed, factors, exclude=False)
    functions = default_fn(factors, metric, model2Y2X(model, factors), constraints)
    parameters = create_parameters(factors, functions, n_runs)
    parameters.fn.metric.preinit(parameters)
    optimize(parameters)  # compiling is not timed

    # This is the loop of create_fixed_structure_design, without its progress bar.
    best, started = -1e300, time.perf_counter()
    while time.perf_counter() - started < seconds:
        _, state = optimize(parameters)
        if state.metric > best + 1e-10 * abs(best):
            best, taken = state.metric, time.perf_counter() - started
            coded = decode_design(state.Y, parameters.effect_types, coords=parameters.coords)
            levels = np.rint(np.where(categorical, coded, (coded + 1) / 2 * (sizes - 1)))
            print(taken, *np.ravel_multi_index(levels.astype(int).T, sizes))


if __name__ == "__main__":
    main()
