"""Rank, whitening and variances that stay right on singular and ill-conditioned input.

LAPACK is called directly, because on small matrices SciPy's wrappers cost more than the work.
"""

import functools
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import blas, lapack

from designlab.checks import Floats, Indices
from designlab.ties import handicaps

EPS = float(np.finfo(float).eps)

# A direction this much weaker than the strongest cannot be told from rounding in the input.
RANK_TOLERANCE = 1e-13
# Above this condition number, whitening uses a product with about 20 extra bits.
_PLAIN_PRODUCT_LIMIT = 1e4
# Forming XᵀX squares the condition number, so it is done only below this one.
_CHOLESKY_LIMIT = 300.0


def squared_norms(rows: Floats) -> Floats:
    norms: Floats = np.einsum("ij,ij->i", rows, rows)
    return norms


def triangular_factor(matrix: Floats) -> Floats:
    """R with RᵀR = matrixᵀ matrix, and at most as many rows as columns."""
    packed = lapack.dgeqrf(matrix, lwork=32 * matrix.shape[1])[0]
    factor: Floats = np.triu(packed[: matrix.shape[1]])
    return factor


def pivoted_factor(matrix: Floats) -> tuple[Floats, Indices]:
    """R and the column order of a QR factorisation that takes the strongest column first."""
    packed, order, *_ = lapack.dgeqp3(matrix, lwork=34 * matrix.shape[1] + 32)
    return np.triu(packed[: matrix.shape[1]]), order.astype(np.intp) - 1


def numerical_rank(pivoted: Floats, tolerance: float = RANK_TOLERANCE) -> int:
    diagonal = np.abs(pivoted.diagonal())
    return int(np.count_nonzero(diagonal > tolerance * diagonal[0]))


def invert_triangle(upper: Floats) -> Floats:
    inverse, singular = lapack.dtrtri(upper)
    if singular:
        raise np.linalg.LinAlgError("singular triangular factor")
    return np.asarray(inverse)


def directions(rows: Floats) -> Floats:
    """The non-zero rows, each scaled to length 1."""
    sizes = np.abs(rows).max(axis=1, initial=0.0)
    scaled = rows[sizes > 0] / sizes[sizes > 0, None]
    return np.asarray(scaled / np.sqrt(squared_norms(scaled))[:, None])


def distinct_rows(rows: Floats) -> Floats:
    """In their given order, which unlike a sorted one does not hang on the last digits."""
    return rows[np.sort(np.unique(rows, axis=0, return_index=True)[1])]


def independent_rows(rows: Floats) -> Indices:
    """Positions of well-spread rows that span the same space as all of them."""
    factor, order = pivoted_factor(rows.T * (1 + 1e-4 * handicaps(len(rows))))
    return order[: numerical_rank(factor)]


def orthonormal_basis(rows: Floats, noise: float) -> Floats:
    """Columns that span the same space as these whitened rows, however short some rows are."""
    if not rows.any():
        return np.zeros((rows.shape[1], 0))
    _, strengths, axes = np.linalg.svd(directions(rows), full_matrices=False)
    return np.asarray(axes[strengths > noise * strengths[0]].T)


def _largest_entry(matrix: Floats) -> float:
    entries = matrix.ravel(order="K")
    return abs(entries.item(blas.idamax(entries)))


def _cholesky_inverse_root(weighted: Floats) -> Floats | None:
    if len(weighted) < weighted.shape[1]:
        return None
    factor, failed = lapack.dpotrf(weighted.T @ weighted)
    if failed:
        return None
    inverse = lapack.dtrtri(factor)[0]
    condition = _largest_entry(inverse) * _largest_entry(factor)
    return inverse if condition < _CHOLESKY_LIMIT else None


def inverse_root(weighted: Floats) -> Floats:
    """Upper triangular W with WWᵀ = (weightedᵀ weighted)⁻¹, for rows of full column rank."""
    inverse = _cholesky_inverse_root(weighted)
    if inverse is not None:
        return inverse
    if len(weighted) < weighted.shape[1]:
        raise np.linalg.LinAlgError("fewer rows than columns")
    # Householder QR keeps the light rows' information only if the heavy rows come first.
    return invert_triangle(triangular_factor(weighted[np.argsort(-squared_norms(weighted))]))


@dataclass(frozen=True)
class Information:
    """An information matrix M in whitened coordinates, factored as M⁺ = root rootᵀ."""

    root: Floats
    basis: Floats | None
    """Orthonormal columns that span the range of M, or None when M is regular."""

    @classmethod
    def of(cls, weighted: Floats, noise: float) -> Self:
        """From rows times the square roots of their weights, and their span's `noise`."""
        root = _cholesky_inverse_root(weighted)
        if root is not None:
            return cls(root, None)
        basis = orthonormal_basis(weighted, noise)
        if basis.shape[1] == weighted.shape[1]:
            return cls(inverse_root(weighted), None)
        return cls(basis @ inverse_root(weighted @ basis) if basis.size else basis, basis)

    def variances(self, contrasts: Floats, tolerance: float) -> Floats:
        """cᵀM⁺c for each row c, and infinity where c is outside the range of M."""
        variances = squared_norms(contrasts @ self.root)
        if self.basis is not None:
            outside = squared_norms(contrasts - contrasts @ self.basis @ self.basis.T)
            variances[outside > tolerance**2 * squared_norms(contrasts)] = np.inf
        return variances


def _leading_bits(matrix: Floats, axis: int, bits: int) -> Floats:
    exponents = np.frexp(np.abs(matrix).max(axis=axis, keepdims=True))[1]
    shift = np.ldexp(0.75, exponents + 53 - bits)
    leading: Floats = (matrix + shift) - shift
    return leading


def accurate_product(left: Floats, right: Floats) -> Floats:
    """left @ right despite heavy cancellation: the leading bits multiply without rounding."""
    bits = (52 - left.shape[1].bit_length()) // 2
    left_head, right_head = _leading_bits(left, 1, bits), _leading_bits(right, 0, bits)
    return left_head @ right_head + (left_head @ (right - right_head) + (left - left_head) @ right)


@dataclass(frozen=True)
class Span:
    """The row space of a matrix, with coordinates in which its rows have unit second moments.

    The rank is decided after scaling the columns. Whitening uses only the columns in `kept`.
    """

    scale: Floats
    """A power of two per column, so that dividing by it is exact."""
    kept: Indices
    factor: Floats
    """The triangular factor of the kept, scaled columns."""
    inverse: Floats
    scaled_loadings: Floats
    condition: float

    @classmethod
    def of(cls, matrix: Floats, n_rows: int | None = None) -> Self:
        """`matrix` may be the triangular factor of a taller matrix of `n_rows` rows."""
        scale = np.ldexp(1.0, np.frexp(np.abs(matrix).max(axis=0))[1] - 1)
        factor, order = pivoted_factor(matrix / scale)
        rank = numerical_rank(factor)
        factor = factor[:rank] / np.sqrt(n_rows or len(matrix))
        square = factor[:, :rank]
        inverse = invert_triangle(square) if rank else square
        condition = float(abs(inverse).max() * abs(square).max()) if rank else 1.0
        dependent = inverse @ factor[:, rank:]
        # Rounding noise here would be magnified by the ratio of the columns' scales.
        dependent[abs(dependent) < min(64 * EPS * condition, 1e-9)] = 0.0
        loadings = np.empty_like(factor)
        loadings[:, order] = np.concatenate([np.eye(rank), dependent], axis=1)
        return cls(scale, order[:rank], square, inverse, loadings, condition)

    @property
    def rank(self) -> int:
        return len(self.kept)

    @property
    def loadings(self) -> Floats:
        """Shape (rank, columns), with matrix = matrix[:, kept] @ loadings."""
        return self.scaled_loadings * self.scale / self.scale[self.kept, None]

    @functools.cached_property
    def whitener(self) -> Floats:
        """Shape (columns, rank): whitened rows are rows @ whitener."""
        whitener = np.zeros((len(self.scale), self.rank))
        whitener[self.kept] = self.inverse / self.scale[self.kept, None]
        return whitener

    @property
    def is_well_conditioned(self) -> bool:
        return self.condition <= _PLAIN_PRODUCT_LIMIT

    @property
    def rounding_error(self) -> float:
        """An allowance for the relative error of a variance computed from whitened rows."""
        magnification = self.condition if self.is_well_conditioned else self.condition * 2**-20
        return 4 * EPS * (self.rank + magnification)

    @property
    def noise(self) -> float:
        """Among whitened rows, a direction this weak may be only rounding that was magnified."""
        return min(max(32 * EPS * self.condition, RANK_TOLERANCE), 1e-7)

    @property
    def range_tolerance(self) -> float:
        """How far, relatively, rounding can move a contrast out of a range that holds it."""
        return min(max(64 * EPS * self.condition, 1e-10), 1e-7)

    @property
    def log_volume(self) -> float:
        """Log of the product of M's non-zero eigenvalues, less log det of the whitened M."""
        diagonal = np.abs(self.factor.diagonal()) * self.scale[self.kept]
        if self.rank < len(self.scale):
            columns = self.loadings.T
            stretch = pivoted_factor(columns[np.argsort(-abs(columns).max(axis=1))])[0]
            diagonal = np.concatenate([diagonal, np.abs(stretch.diagonal())])
        return 2 * float(np.log(diagonal).sum())

    def whiten(self, rows: Floats) -> Floats:
        if self.is_well_conditioned:
            return rows @ self.whitener
        return accurate_product(rows[:, self.kept] / self.scale[self.kept], self.inverse)

    def unwhiten(self, rows: Floats) -> Floats:
        return rows @ self.factor @ self.scaled_loadings * self.scale

    def outside(self, rows: Floats) -> np.typing.NDArray[np.bool_]:
        """For each entry: does it break the linear relation that its column obeys in the span?"""
        scaled = rows / self.scale
        kept = scaled[:, self.kept]
        residual = np.abs(scaled - kept @ self.scaled_loadings)
        involved = np.abs(scaled) + np.abs(kept) @ (self.scaled_loadings != 0)
        return np.asarray(residual > self.range_tolerance * involved)

    def contains(self, rows: Floats) -> np.typing.NDArray[np.bool_]:
        return np.asarray(~self.outside(rows).any(axis=1))

    def relation(self, column: int, names: list[str]) -> str:
        """In words, how a column that is not kept follows from the kept ones."""
        terms = [
            f"{loading:.4g} × {names[kept]}"
            for kept, loading in sorted(zip(self.kept, self.loadings[:, column], strict=True))
            if loading
        ]
        return f"{names[column]} = {' + '.join(terms).replace('+ -', '- ') or 0}"
