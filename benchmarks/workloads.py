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


def actions(n_actions: int, dimension: int, seed: int = 0) -> Matrix:
    """Gaussian covariates, and random groups in the last column."""
    covariates = np.random.default_rng(seed).standard_normal((n_actions, dimension))
    return np.column_stack([covariates, np.random.default_rng(seed + 1).choice([-1, 1], n_actions)])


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


def _drawn(law: str, n_rows: int, n_columns: int) -> Matrix:
    return getattr(np.random.default_rng(7), law)(size=(n_rows, n_columns))


def _logistic(n_levels: int) -> Matrix:
    """Two factors and their product, weighted as a logistic model weights them."""
    rows = quadratic(2, n_levels)[:, [0, 1, 2, 4]]
    return rows / (2 * np.cosh(rows @ [0.5, 3, -2, 1] / 2))[:, None]


def _hinges(n_rows: int, n_knots: int) -> Matrix:
    """A linear spline at random points."""
    points = np.random.default_rng(7).random((n_rows, 1))
    return np.hstack([np.ones_like(points), (points - np.arange(n_knots) / n_knots).clip(0)])


def _one_way_effects(n_factors: int, n_levels: int) -> Matrix:
    levels = np.indices([n_levels] * n_factors).reshape(n_factors, -1)
    return np.hstack([np.ones((levels.shape[1], 1)), *np.eye(n_levels)[levels][:, :, 1:]])


UNTUNED: dict[str, Callable[[], Matrix]] = {
    "laplace-60x6": partial(_drawn, "laplace", 60, 6),
    "exponential-500x15": partial(_drawn, "exponential", 500, 15),
    "categories-4x5": partial(_one_way_effects, 4, 5),
    "spline-5000x12": partial(_hinges, 5000, 11),
    "quad4-9": partial(quadratic, 4, 9),
    "logistic-401": partial(_logistic, 401),
    "gumbel-2e5x30": partial(_drawn, "gumbel", 2 * 10**5, 30),
}
