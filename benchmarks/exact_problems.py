"""The problems of the exact-design benchmark."""

import itertools
from dataclasses import asdict, dataclass
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.workloads import gaussian


@dataclass(frozen=True)
class Grid:
    """A full factorial and a polynomial model, which is how pyoptex takes a problem."""

    levels: list[int]
    categorical: list[bool]
    powers: list[list[int]]
    """One row per term, with the power of each factor."""

    def features(self) -> NDArray[np.float64]:
        """Numbers are evenly spaced on [-1, 1], and categories are coded as effects."""
        positions = np.indices(self.levels).reshape(len(self.levels), -1)
        coded = [
            np.vstack([np.eye(size - 1), -np.ones(size - 1)])[position].T
            if categorical
            else np.linspace(-1, 1, size)[position][None]
            for size, categorical, position in zip(
                self.levels, self.categorical, positions, strict=True
            )
        ]
        columns = [
            reduce(np.multiply, parts, np.ones(positions.shape[1]))
            for term in self.powers
            for parts in itertools.product(*(coded[k] ** p for k, p in enumerate(term) if p))
        ]
        return np.column_stack(columns)

    def as_json(self) -> dict[str, Any]:
        return asdict(self)


def grid(levels: list[int], degree: int, categorical: list[bool] | None = None) -> Grid:
    """Every term up to this degree that the levels can estimate."""
    categorical = categorical or [False] * len(levels)
    limits = [
        1 if category else size - 1 for size, category in zip(levels, categorical, strict=True)
    ]
    terms = (
        np.bincount(np.array(term, int), minlength=len(levels))
        for order in range(degree + 1)
        for term in itertools.combinations_with_replacement(range(len(levels)), order)
    )
    return Grid(levels, categorical, [term.tolist() for term in terms if (term <= limits).all()])


@dataclass(frozen=True)
class Problem:
    n_runs: int
    source: Grid | tuple[int, int]
    """A grid, or the shape of a Gaussian matrix."""

    def features(self) -> NDArray[np.float64]:
        return self.source.features() if isinstance(self.source, Grid) else gaussian(*self.source)


RACES = {
    "quad3-3": Problem(14, grid([3] * 3, 2)),
    "quad4-3": Problem(17, grid([3] * 4, 2)),
    "quad5-3": Problem(26, grid([3] * 5, 2)),
    "quad6-3": Problem(34, grid([3] * 6, 2)),
    "quad7-3": Problem(45, grid([3] * 7, 2)),
    "main10": Problem(11, grid([2] * 10, 1)),
    "main15": Problem(16, grid([2] * 15, 1)),
    "fi7": Problem(29, grid([2] * 7, 2)),
    "quad3-21": Problem(15, grid([21] * 3, 2)),
    "gauss-1e4x20": Problem(30, (10_000, 20)),
}

# Three numbers and a catalyst: 18 parameters.
CATALYST = Problem(20, grid([3] * 4, 2, [False, False, False, True]))

# 400,000 candidates and 33 parameters each.
LARGE = {
    "categorical main effects": Problem(400, grid([10, 5, 5, 5, 5, 4, 2, 2, 2, 2], 1, [True] * 10)),
    "quadratic in 7 factors": Problem(400, grid([25, 20, 20, 5, 2, 2, 2], 2)),
    "gaussian": Problem(400, (400_000, 33)),
}
