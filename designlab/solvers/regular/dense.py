"""The array operations of the ascent, in NumPy. `solvers/compiled` has a loop for each."""

import numpy as np
from scipy.linalg import blas, lapack

from designlab.checks import Floats, Indices
from designlab.linalg import highest as highest
from designlab.rows.scan import scores_of as scores_of

# Past this entry of W, the factor of XᵀX has too few digits left.
LARGEST_ROOT = 1e3


def rows_at(rows: Floats, positions: Indices) -> Floats:
    return rows.take(positions, axis=0)


def values_at(values: Floats, positions: Indices) -> Floats:
    return values.take(positions)


def indices_at(indices: Indices, positions: Indices) -> Indices:
    return indices.take(positions)


def above(values: Floats, level: float) -> Indices:
    return (values > level).nonzero()[0]


def scattered(values: Floats, positions: Indices, size: int) -> Floats:
    spread = np.zeros(size)
    spread[positions] = values
    return spread


def ranked(values: Floats, rank: int) -> float:
    """The value that `rank` others exceed."""
    return np.partition(values, -1 - rank).item(-1 - rank)


def dot(first: Floats, second: Floats) -> float:
    return float(blas.ddot(first, second))


def total(values: Floats) -> float:
    """Of the sizes. BLAS's dasum is quicker, but its last digit depends on the array's address."""
    return float(np.add.reduce(np.abs(values)))


def outer(left: Floats, right: Floats) -> Floats:
    """left @ rightᵀ."""
    return blas.dgemm(1.0, right.T, left.T, 0.0, None, 1).T


def factor_of(rows: Floats, weights: Floats) -> Floats:
    """Lower triangular F with FᵀF = M⁻¹, or zeros if M is nearly singular."""
    weighted = rows.T * np.sqrt(weights)
    factor, failed = lapack.dpotrf(blas.dsyrk(1.0, weighted), 0, 1, 1)
    root: Floats = lapack.dtrtri(factor, 0, 0, 1)[0].T
    return root if not failed and highest(root.diagonal()) < LARGEST_ROOT else np.zeros_like(root)


def log_volume(factor: Floats) -> float:
    return float(np.add.reduce(np.log(factor.diagonal())))


def curvature(first: Floats, second: Floats, scale: float, ridge: float) -> Floats:
    """scale × (first firstᵀ) ∘ (second secondᵀ), its diagonal times 1 + ridge. Lower half only."""
    matrix = blas.dsyrk(scale, first.T, 0.0, None, 1)
    matrix *= matrix / scale if second is first else blas.dsyrk(1.0, second.T, 0.0, None, 1)
    matrix.ravel("F")[:: len(matrix) + 1] *= 1 + ridge
    return np.asarray(matrix.T)


def applied(lower: Floats, vector: Floats) -> Floats:
    """A symmetric matrix, given by its lower half, times a vector."""
    return np.asarray(blas.dsymv(1.0, lower.T, vector))


def solved_on(lower: Floats, free: Indices, rhs: Floats) -> Floats:
    """The solution with zeros outside `free`, and everywhere if the matrix is not definite."""
    part = lower.take(free, axis=0).take(free, axis=1)
    _, solution, failed = lapack.dposv(part.T, rhs.take(free), 0, 1, 1)
    return np.zeros(len(rhs)) if failed else scattered(solution, free, len(rhs))


def leaders(nearness: Floats, merits: Floats) -> Floats:
    """The merit of each row that has the most among those nearest to one column, and else 0."""
    nearest, best = np.abs(nearness).argmax(axis=1), np.zeros(nearness.shape[1])
    np.maximum.at(best, nearest, merits)
    return np.where(merits == best.take(nearest), merits, 0.0)
