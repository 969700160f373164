"""The direct cvxpy model of a design for several guesses, with one cone for each."""

import cvxpy as cp
import numpy as np


def _score(blocks, weights, contrasts, is_variance):
    """A concave log φ, or a convex variance. `blocks` is (candidates, rows, terms)."""
    size = blocks.shape[2]
    outer = np.einsum("kmi,kmj->ijk", blocks, blocks).reshape(size * size, -1)
    matrix = cp.reshape(outer @ weights, (size, size), order="C")
    if is_variance:
        return cp.matrix_frac(contrasts.T, matrix), []
    if contrasts is None:
        return cp.log_det(matrix) / size, []
    part = cp.Variable((len(contrasts),) * 2, symmetric=True)
    return cp.log_det(part) / len(contrasts), [matrix - contrasts.T @ part @ contrasts >> 0]


def solve(guesses, shares=None, contrasts=None, is_variance=False, limits=None, solver="CLARABEL"):
    """The weights and the value. Without `shares` it is the least efficiency that is raised.

    `limits` gives further constraints on the weights.
    """
    weights = cp.Variable(len(guesses[0]), nonneg=True)
    constraints = [cp.sum(weights) == 1, *(limits(weights) if limits else [])]
    contrasts, scores = [None] * len(guesses) if contrasts is None else contrasts, []
    for blocks, own in zip(guesses, contrasts, strict=True):
        score, more = _score(blocks, weights, own, is_variance)
        if shares is None:
            best = solve([blocks], [1], [own], is_variance, limits, solver)[1]
            score = score / best if is_variance else score - np.log(best)
        scores.append(score)
        constraints += more
    scores = cp.hstack(scores)
    if is_variance:
        goal = cp.Minimize(cp.max(scores) if shares is None else scores @ np.array(shares))
    else:
        goal = cp.Maximize(cp.min(scores) if shares is None else scores @ np.array(shares))
    options = {"eps_abs": 1e-7, "eps_rel": 1e-7, "time_limit_secs": 120} if solver == "SCS" else {}
    found = cp.Problem(goal, constraints).solve(solver=solver, **options)
    value = (1 / found if shares is None else found) if is_variance else np.exp(found)
    return weights.value, float(value)
