"""Linear algebra without rounding, on FLINT's rationals. Nothing here comes from designlab."""

import math
from typing import Any

import numpy as np
from flint import fmpq, fmpq_mat


def number(value: Any) -> Any:
    return value if isinstance(value, fmpq) else fmpq(*float(value).as_integer_ratio())


def exact(rows: Any) -> Any:
    rows = np.atleast_2d(np.asarray(rows, dtype=object))
    return fmpq_mat(*rows.shape, [number(entry) for entry in rows.ravel()])


def entries(matrix: Any) -> Any:
    return np.array(matrix.entries(), dtype=object).reshape(matrix.nrows(), matrix.ncols())


def rounded(matrix: Any) -> Any:
    return entries(matrix).astype(float)


def stacked(*matrices: Any) -> Any:
    return exact(np.concatenate([entries(matrix) for matrix in matrices]))


def log(value: Any) -> float:
    """Of the absolute value: a prior that has been rounded may be slightly indefinite."""
    return math.log(abs(int(value.p))) - math.log(int(value.q))


def gram(rows: Any, amounts: Any = None) -> Any:
    if amounts is None:
        return rows.transpose() * rows
    weights = np.array([number(amount) for amount in amounts], dtype=object)
    return rows.transpose() * exact(entries(rows) * weights[:, None])


class RowSpace:
    """The span of some rows: each of them equals its `kept` columns times `loadings`."""

    def __init__(self, rows: Any) -> None:
        reduced, self.rank = rows.rref()
        table = entries(reduced)[: self.rank]
        self.kept = [int(np.argmax(row != 0)) for row in table]
        self.loadings = exact(table)

    def reduce(self, rows: Any) -> Any:
        return exact(entries(rows)[:, self.kept])

    def holds(self, rows: Any) -> bool:
        return bool(self.reduce(rows) * self.loadings == rows)


def covariance(information: Any, contrasts: Any) -> Any:
    """C V⁺ Cᵀ, or None when a contrast is outside the range of V."""
    if information.rank() == information.nrows():
        return contrasts * information.solve(contrasts.transpose())
    span = RowSpace(information)
    if not span.rank or not span.holds(contrasts):
        return None
    inner, reduced = span.reduce(span.reduce(information).transpose()), span.reduce(contrasts)
    return reduced * inner.solve(reduced.transpose())


def whitener(information: Any) -> Any:
    """A rational T for which Tᵀ V T is the identity to float precision. V must be regular."""
    table = entries(information)
    size = len(table)
    transform = np.array(entries(exact(np.eye(size))))
    for pivot in range(size):
        shares = table[pivot, pivot + 1 :] / table[pivot, pivot]
        transform[:, pivot + 1 :] -= np.outer(transform[:, pivot], shares)
        table[pivot + 1 :, pivot + 1 :] -= np.outer(shares, table[pivot, pivot + 1 :])
        transform[:, pivot] *= number(math.exp(-log(table[pivot, pivot]) / 2))
    return exact(transform)
