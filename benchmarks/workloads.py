"""The candidate sets that the benchmarks solve."""

import itertools
from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

Matrix = NDArray[np.float64]


def gaussian(n_rows: int, n_columns: int) -> Matrix:
    return np.random.default_rng(0).standard_normal((n_rows, n_columns))


def sphere(n_rows: int, n_columns: int) -> Matrix:
    rows = gaussian(n_rows, n_columns)
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def quadratic(n_factors: int, n_levels: int) -> Matrix:
    """The full quadratic model on an even grid of [-1, 1]."""
    axes = np.meshgrid(*[np.linspace(-1, 1, n_levels)] * n_factors, indexing="ij")
    factors = [axis.ravel() for axis in axes]
    products = [a * b for a, b in itertools.combinations_with_replacement(factors, 2)]
    return np.column_stack([np.ones(len(factors[0])), *factors, *products])


def mixture(n_components: int, n_steps: int) -> Matrix:
    """The quadratic Scheffé model on a simplex lattice."""
    cuts = np.array(
        list(itertools.combinations_with_replacement(range(n_steps + 1), n_components - 1))
    )
    shares = np.diff(cuts, prepend=0, append=n_steps).T / n_steps
    return np.column_stack([*shares, *(a * b for a, b in itertools.combinations(shares, 2))])


def compartments(n_rows: int) -> Matrix:
    """The gradient of a sum of two exponentials, on a fine grid of times."""
    s = 3 * np.arange(1, n_rows + 1) / n_rows
    return np.column_stack([np.exp(-s), s * np.exp(-s), np.exp(-2 * s), s * np.exp(-2 * s)])


WORKLOADS: dict[str, Callable[[], Matrix]] = {
    "gauss-100x10": partial(gaussian, 100, 10),
    "sphere-1000x10": partial(sphere, 1000, 10),
    "gauss-1e4x20": partial(gaussian, 10**4, 20),
    "gauss-1e6x20": partial(gaussian, 10**6, 20),
    "gauss-1e5x50": partial(gaussian, 10**5, 50),
    "quad3-101": partial(quadratic, 3, 101),
    "quad5-11": partial(quadratic, 5, 11),
    "quad8-3": partial(quadratic, 8, 3),
    "mix5-30": partial(mixture, 5, 30),
    "comp-1e5": partial(compartments, 10**5),
}
