"""Factor the matrix of a Newton step in the weights."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import blas, lapack

from designlab.checks import Floats
from designlab.linalg import inverse_root, squared_norms

_JITTER = 1e-13

Solve = Callable[[Floats], Floats]


def newton_solver(
    rows: Floats, direction: Floats | None, curvature: float, barrier: Floats
) -> Solve:
    """Factor PPᵀ ∘ (2 UUᵀ - curvature PPᵀ) + diag(barrier), for U = rows and P = U @ direction."""
    size, rank = rows.shape
    n_contrasts = rank if direction is None else direction.shape[1]
    if size > max(250, 2 * (n_contrasts * rank - n_contrasts * (n_contrasts - 1) // 2)):
        return factor_solver(newton_factor(rows, direction, curvature), barrier)
    # Only the lower triangles are computed.
    matrix = blas.dsyrk(rank**-0.5 if direction is None else 2.0, rows.T, trans=1, lower=1)
    if direction is None:
        matrix *= matrix
    else:
        partial = blas.dsyrk(1.0, (rows @ direction).T, trans=1, lower=1)
        if curvature:
            matrix -= curvature * partial
        matrix *= partial
    return _dense_solver(matrix, barrier)


def _dense_solver(matrix: Floats, barrier: Floats) -> Solve:
    diagonal = matrix.reshape(-1, order="F")[:: len(barrier) + 1]
    diagonal += barrier + _JITTER * diagonal
    factor, failed = lapack.dpotrf(matrix, lower=True, overwrite_a=True, clean=False)
    if failed:
        raise np.linalg.LinAlgError("Newton's matrix is not positive definite")
    return lambda rhs: lapack.dpotrs(factor, rhs, lower=True)[0]


def newton_factor(rows: Floats, direction: Floats | None, curvature: float) -> Floats:
    """Newton's matrix is FFᵀ with at most r(r+1)/2 columns."""
    rank = rows.shape[1]
    shares, n_contrasts = np.full(rank, 1 / rank), rank
    if direction is not None:
        axes, strengths, _ = np.linalg.svd(direction)
        n_contrasts = len(strengths)
        rows, shares = rows @ axes, np.pad(strengths**2, (0, rank - len(strengths)))
    first, second = np.triu_indices(rank)
    first, second = first[first < n_contrasts], second[first < n_contrasts]
    curvatures = (
        shares[first] + shares[second] - curvature * shares[first] * shares[second]
    ) * np.where(first == second, 1, 2)
    return np.asarray(rows[:, first] * rows[:, second] * np.sqrt(curvatures.clip(0)))


def factor_solver(lifted: Floats, barrier: Floats) -> Solve:
    """Factor FFᵀ + diag(barrier), by Woodbury's identity if F has few columns."""
    if len(lifted) <= max(250, 2 * lifted.shape[1]):
        return _dense_solver(blas.dsyrk(1.0, lifted.T, trans=1, lower=1), barrier)
    # The identity cancels badly on rows with little barrier, so those are solved directly.
    strength = squared_norms(lifted)
    direct = barrier < 1e-3 * strength
    if np.count_nonzero(direct) > 1500:
        direct[:] = False
    rest, near = lifted[~direct], lifted[direct]
    softness = 1 / (barrier + _JITTER * strength)[~direct, None]
    scaled = rest * np.sqrt(softness)
    core = inverse_root(np.concatenate([scaled, np.eye(lifted.shape[1])]))
    near = near @ core
    schur = near @ near.T + np.diag((barrier + _JITTER * strength)[direct])
    factor = np.linalg.cholesky(schur)

    def solve(rhs: Floats) -> Floats:
        columns = rhs.reshape(len(rhs), -1)
        step = np.empty_like(columns)
        pull = core.T @ (rest.T @ (softness * columns[~direct]))
        if len(near):
            step[direct] = lapack.dpotrs(factor, columns[direct] - near @ pull, lower=True)[0]
            pull += near.T @ step[direct]
        step[~direct] = softness * (columns[~direct] - rest @ (core @ pull))
        return step.reshape(rhs.shape)

    return solve


def constraint_solver(schur: Floats) -> Solve:
    """Factor the Schur complement of the constraints."""
    if len(schur) == 1:
        return lambda rhs: rhs / schur[0, 0]
    # Quotas that add up to one repeat the size constraint, so the matrix may be singular.
    padding = np.maximum(schur.diagonal(), 1e-200)
    for jitter in (_JITTER, 1e-10, 1e-7):
        factor, failed = lapack.dpotrf(schur + np.diag(jitter * padding))
        if not failed:
            return lambda rhs: lapack.dpotrs(factor, rhs)[0]
    raise np.linalg.LinAlgError("the constraints' Schur complement is not positive definite")
