"""The direct cvxpy + SCS model, with the same arguments and output as rex.R."""

import itertools
import sys
import time
import warnings

import cvxpy as cp
import numpy as np

from benchmarks.workloads import Matrix


def solve(rows: Matrix, criterion: str) -> Matrix:
    size = rows.shape[1]
    weights = cp.Variable(len(rows), nonneg=True)
    outer = np.einsum("ij,ik->jki", rows, rows).reshape(size * size, -1)
    matrix = cp.reshape(outer @ weights, (size, size), order="C")
    constraints = [cp.sum(weights) == 1]
    if criterion == "D":
        goal = cp.Maximize(cp.log_det(matrix))
    else:
        inverse = cp.Variable((size, size), symmetric=True)
        constraints.append(cp.bmat([[matrix, np.eye(size)], [np.eye(size), inverse]]) >> 0)
        goal = cp.Minimize(cp.trace(inverse))
    cp.Problem(goal, constraints).solve(solver="SCS", eps_abs=1e-7, eps_rel=1e-7)
    return np.asarray(weights.value, dtype=float)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    rows_file, n_columns, criterion, _, weights_file = sys.argv[1:]
    candidates = np.fromfile(rows_file).reshape(-1, int(n_columns))
    for rows in itertools.chain([np.eye(2)], (candidates for _ in sys.stdin)):
        started = time.perf_counter()
        solution = solve(rows, criterion)
        seconds = time.perf_counter() - started
        solution.tofile(weights_file)
        print(seconds, flush=True)
