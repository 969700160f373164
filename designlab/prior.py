"""Information in hand, given as a matrix, turned into rows without losing its weak directions."""

from dataclasses import dataclass
from math import isqrt
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import lapack

from designlab.checks import Floats, finite_matrix
from designlab.errors import DesignError
from designlab.linalg import EPS
from designlab.precise import Split, split_product

# XᵀX has the square of X's condition number, so it is factored in whole numbers of this length.
_BITS = 192
# Floats will do while the least eigenvalue, with the diagonal scaled to 1, is above this.
_PLAIN_LIMIT = 1e-3
# With more columns whole numbers take too long, and what floats lose counts against the bound.
_MOST_EXACT_COLUMNS = 100


def _to_floats(fixed: np.typing.NDArray[np.object_]) -> Floats:
    return np.asarray(np.ldexp(fixed.astype(float), -_BITS))


def _to_fixed(matrix: Floats) -> np.typing.NDArray[np.object_]:
    return np.asarray(np.frompyfunc(int, 1, 1)(np.ldexp(matrix, _BITS)))


def _pivoted_cholesky(matrix: Floats) -> tuple[Split, Floats]:
    """Rows R, and the remainder of matrix - RᵀR, which is left where it stops being definite."""
    rest, rows = (_to_fixed(matrix) + _to_fixed(matrix.T)) >> 1, []
    while True:
        pivot = int(rest.diagonal().argmax())
        size = rest[pivot, pivot]
        if size < 2**64 or np.abs(rest[pivot]).max() > size + (size >> 20):
            break
        rows.append((rest[pivot] << _BITS) // isqrt(size << _BITS))
        used = np.flatnonzero(rows[-1])
        rest[np.ix_(used, used)] -= np.outer(rows[-1][used], rows[-1][used]) >> _BITS
        rest[pivot], rest[:, pivot] = 0, 0
    fixed = np.array(rows, dtype=object).reshape(-1, len(matrix))
    head = _to_floats(fixed)
    remainder = _to_floats(rest)
    tail = _to_floats(fixed - _to_fixed(head))
    return Split(head, tail), remainder * (np.abs(remainder) > 2.0 ** (64 - _BITS))


def _float_cholesky(matrix: Floats) -> tuple[Split, Floats]:
    factor, order, rank, _ = lapack.dpstrf(matrix)
    rows = np.triu(factor)[:rank, np.argsort(order)]
    return Split.of(rows), matrix - (square := split_product(rows.T, rows)).head - square.tail


@dataclass(frozen=True)
class Prior:
    rows: Split
    """Their outer products add up to the prior, less `remainder`."""
    remainder: Floats
    uncertainty: Floats
    """How far the rounding of the given numbers may have moved each entry."""
    spanning: Floats
    """Rows with the same span. Unlike `rows`, they do not magnify rounding into a direction."""

    @classmethod
    def of(cls, given: ArrayLike, n_columns: int) -> Self:
        prior = finite_matrix(given, "prior")
        if prior.shape != (n_columns, n_columns):
            raise DesignError(f"prior must have shape {(n_columns, n_columns)}, not {prior.shape}")
        scale = np.ldexp(1.0, np.frexp(np.sqrt(np.abs(prior.diagonal())))[1])
        scaled = prior / scale / scale[:, None]
        weakest = np.linalg.eigvalsh(scaled)[0]
        if np.abs(scaled - scaled.T).max() > 1e-9 or weakest < -1e-9:
            raise DesignError("prior must be symmetric and positive semidefinite")
        symmetric = (scaled + scaled.T) / 2
        is_plain = weakest > _PLAIN_LIMIT or n_columns > _MOST_EXACT_COLUMNS
        rows, remainder = _float_cholesky(symmetric) if is_plain else _pivoted_cholesky(scaled)
        remainder = np.abs(remainder) * scale * scale[:, None]
        # Sums of products of whole numbers are exact while they fit.
        is_exact = (prior == prior.round()) & (np.abs(prior) < 2.0**53)
        uncertainty = np.where(is_exact, 0, EPS * np.abs(prior)) + remainder
        spanning = (symmetric * scale)[prior.diagonal() > 0]
        return cls(Split(rows.head * scale, rows.tail * scale), remainder, uncertainty, spanning)
