"""Plain linear algebra that shares no code with designlab."""

import itertools
from fractions import Fraction

import numpy as np
from hypothesis import strategies as st

seeds = st.integers(0, 2**32 - 1)


def information(rows, weights):
    rows = np.asarray(rows, dtype=float)
    return rows.T @ (rows * np.asarray(weights)[:, None])


def covariance(matrix, contrasts):
    """C M⁺ Cᵀ, or infinity when a contrast is outside the range of M."""
    contrasts = np.atleast_2d(contrasts)
    solved = np.linalg.lstsq(matrix, contrasts.T, rcond=1e-14)[0]
    if not np.allclose(matrix @ solved, contrasts.T, atol=1e-6 * np.abs(contrasts).max()):
        return np.full((len(contrasts),) * 2, np.inf)
    return contrasts @ solved


def largest_variance(rows, weights):
    return covariance(information(rows, weights), rows).diagonal().max()


def exact_largest_variance(rows, weights):
    """max aᵀM⁻¹a in rational arithmetic, for matrices too ill-conditioned for floats."""
    exact = np.array([[Fraction(entry) for entry in row] for row in rows.tolist()])
    used = np.flatnonzero(weights)
    shares = np.array([Fraction(weight) for weight in weights[used].tolist()])
    size = rows.shape[1]
    table = np.concatenate([(exact[used].T * shares) @ exact[used], exact.T], axis=1)
    total = 0
    for pivot in range(size):
        total = total + table[pivot, size:] ** 2 / table[pivot, pivot]
        below = slice(pivot + 1, None)
        table[below] -= np.outer(table[below, pivot] / table[pivot, pivot], table[pivot])
    return float(max(total))


def quadratic(levels, n_factors):
    """Intercept, linear terms, then products and squares."""
    points = np.array(list(itertools.product(levels, repeat=n_factors)), dtype=float)
    products = [a * b for a, b in itertools.combinations_with_replacement(points.T, 2)]
    return np.column_stack([np.ones(len(points)), points, *products])
