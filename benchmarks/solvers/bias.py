"""κ*, beside the one-shot cone program with k² variables."""

import time
import warnings
from functools import partial

import cvxpy as cp
import numpy as np

import designlab as dl
from benchmarks.solvers import measure
from benchmarks.workloads import Matrix, actions


def _one_shot(features: Matrix, solver: str, **options: float) -> tuple[float, cp.Problem]:
    started = time.perf_counter()
    n_actions, n_columns = features.shape
    covariates = features * (np.arange(n_columns) < n_columns - 1)
    allocation, coefficients, parts = (cp.Variable(n_actions) for _ in range(3))
    representations = cp.Variable((n_actions, n_actions))
    mass, moment = cp.Variable(), cp.Variable((1, n_columns))
    program = cp.Problem(
        cp.Minimize(cp.max(cp.norm1(representations, axis=1))),
        [
            mass == cp.sum(allocation),
            moment[0] == allocation @ covariates,
            representations @ features == mass * covariates - np.ones((n_actions, 1)) @ moment,
            coefficients @ features == np.eye(n_columns)[-1],
            cp.SOC(allocation + parts, cp.vstack([2 * coefficients, allocation - parts]), axis=0),
            cp.sum(parts) <= 1,
        ],
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        program.solve(solver=solver, **options)
    return time.perf_counter() - started, program


def run(cap: float) -> None:
    measure.print_header("κ*", "Actions", "Method", "Seconds", "Value", "Proven gap", "Ratio")
    for shape in ((200, 5), (2000, 10)):
        features, label = actions(*shape), "{:,} in {} dimensions".format(*shape)
        seconds, result = measure.timed(partial(dl.kappa_star, features))
        gap = f"{1 - result.efficiency:.0e}"
        measure.print_row(label, "designlab", f"{seconds:.3g}", f"{result.value:.7f}", gap, "")
        peers = {
            "SCS": {"eps_abs": 1e-6, "eps_rel": 1e-6, "time_limit_secs": cap},
            "CLARABEL": {"time_limit": cap},
        }
        for solver, options in peers.items() if shape[0] <= 200 else ():
            theirs, program = _one_shot(features, solver, **options)
            ratio = f"{'at least ' * (theirs >= cap)}{theirs / seconds:.0f}"
            cells = (f"{theirs:.3g}", f"{program.value:.7f}", "none", ratio)
            measure.print_row(label, f"one-shot, {solver}", *cells)
