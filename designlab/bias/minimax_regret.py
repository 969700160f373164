"""The least worst regret against a few parameters, on a few actions: a small cone program."""

from dataclasses import dataclass

import clarabel
import numpy as np
from scipy.sparse import csc_matrix

from designlab.checks import Floats


@dataclass(frozen=True)
class Saddle:
    """What a cone solver proposes, unchecked."""

    allocation: Floats
    probabilities: Floats
    witness: Floats
    """A u, of any length, for which (b·u)² over the mean gap is largest on the actions used."""


def _by_clarabel(
    costs: Floats, matrix: csc_matrix, limits: Floats, n_equal: int, n_linear: int
) -> tuple[Floats, Floats] | None:
    settings = clarabel.DefaultSettings()
    settings.verbose, settings.max_threads = False, 1
    settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = 1e-11
    # On programs this small, refining each step doubles the time and gains no digit that counts.
    settings.iterative_refinement_enable = False
    cones = [clarabel.ZeroConeT(n_equal), clarabel.NonnegativeConeT(n_linear - n_equal)]
    cones += [clarabel.SecondOrderConeT(3)] * ((len(limits) - n_linear) // 3)
    flat = csc_matrix((len(costs), len(costs)))
    solution = clarabel.DefaultSolver(flat, costs, matrix, limits, cones, settings).solve()
    primal, dual = np.array(solution.x), np.array(solution.z)
    return (primal, dual) if np.isfinite(primal).all() and np.isfinite(dual).all() else None


def solve_minimax_regret(
    backend: str | None, rows: Floats, points: Floats, scenarios: Floats, target: Floats
) -> Saddle | None:
    """The μ of variance 1 with the least worst regret.

    Each scenario is (the best reward, -θ), so that an action's gap is scenario·(1, point).
    """
    (n_rows, rank), each = rows.shape, np.arange(len(rows))
    # The variables are μ, v, the parts of the variance, (Σ μ, Σ μ point) and the regret, which
    # depends on μ only through those sums. That keeps the program sparse.
    allocation, coefficients, parts = (each + n_rows * block for block in range(3))
    sums = 3 * n_rows + np.arange(rank + 1)
    n_equal = 2 * rank + 1
    n_linear = n_equal + len(scenarios) + 1
    linear = np.zeros((n_linear, sums[-1] + 2))
    limits, costs = np.zeros(n_linear + 3 * n_rows), np.zeros(linear.shape[1])
    linear[:rank, coefficients], limits[:rank] = rows.T, target
    linear[rank:n_equal, allocation] = np.vstack([np.ones(n_rows), points.T])
    linear[rank:n_equal, sums] = -np.eye(rank + 1)
    regrets = slice(n_equal, n_linear - 1)
    linear[regrets, sums], linear[regrets, -1], costs[-1] = scenarios, -1, 1
    linear[-1, parts] = limits[n_linear - 1] = 1
    at, variables = np.nonzero(linear)
    # v² <= μ × part, as ‖(2v, μ - part)‖ <= μ + part.
    entries = np.append(linear[at, variables], np.repeat([-1, -1, -2, -1, 1], n_rows))
    at = np.append(at, n_linear + 3 * each + np.array([0, 0, 1, 2, 2])[:, None])
    variables = np.append(variables, [allocation, parts, coefficients, allocation, parts])
    program = costs, csc_matrix((entries, (at, variables))), limits, n_equal, n_linear
    if backend is None:
        solution = _by_clarabel(*program)
    else:
        from designlab.solvers.conic import solve_second_order

        solution = solve_second_order(backend, *program)
    if solution is None:
        return None
    return Saddle(solution[0][allocation], solution[1][regrets], solution[1][:rank])
