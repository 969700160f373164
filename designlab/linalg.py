"""Rank, whitening and variances that stay right on singular and ill-conditioned input.

LAPACK is called directly, because on small matrices SciPy's wrappers cost more than the work. So do
NumPy's `max`, `norm` and `triu`.
"""

import functools
import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.linalg import blas, lapack

from designlab.checks import Floats, Indices
from designlab.precise import Split, accurate_product, split_product
from designlab.ties import handicaps

EPS = float(np.finfo(float).eps)

# A direction this much weaker than the strongest cannot be told from rounding in the input.
RANK_TOLERANCE = 1e-13
# Above these condition numbers, whitening uses products with about 20 extra bits, and with 53.
_PLAIN_PRODUCT_LIMIT = 1e4
_ACCURATE_PRODUCT_LIMIT = 1e9
# An entry this small beside the largest of its column, such as cos(π/2), is likely to mean 0.
DUST = 16 * EPS
# After a direction this weak, a weaker one is no surprise, and so no sign of rounding.
FRAGILE = 1e6
# Forming XᵀX squares the condition number, so it is done only below this one.
CHOLESKY_LIMIT = 300.0
_REMEMBERED_ENTRIES = 512


def squared_norms(rows: Floats) -> Floats:
    norms: Floats = np.einsum("ij,ij->i", rows, rows)
    return norms


def highest(values: Floats) -> float:
    return values.item(values.argmax())


def length(values: Floats) -> float:
    """The Euclidean or Frobenius norm."""
    entries = values.ravel(order="K")
    return math.sqrt(np.vdot(entries, entries))


@functools.lru_cache(maxsize=16)
def _upper_mask(shape: tuple[int, int]) -> np.typing.NDArray[np.bool_]:
    return ~np.tri(*shape, -1, dtype=bool)


def _upper(packed: Floats) -> Floats:
    top = packed[: packed.shape[1]]
    return np.where(_upper_mask(top.shape), top, 0.0) if top.size < 10**4 else np.triu(top)


def outer_products(rows: Floats) -> Floats:
    return (rows[:, :, None] * rows[:, None, :]).reshape(len(rows), -1)


def triangular_factor(matrix: Floats) -> Floats:
    """R with RᵀR = matrixᵀ matrix, and at most as many rows as columns."""
    return _upper(lapack.dgeqrf(matrix, lwork=32 * matrix.shape[1])[0])


def pivoted_factor(matrix: Floats) -> tuple[Floats, Indices]:
    """R and the column order of a QR factorisation that takes the strongest column first."""
    packed, order, *_ = lapack.dgeqp3(matrix, lwork=34 * matrix.shape[1] + 32)
    return _upper(packed), np.subtract(order, 1, dtype=np.intp)


def numerical_rank(pivoted: Floats, tolerance: float = RANK_TOLERANCE) -> int:
    diagonal = pivoted.diagonal().tolist()
    least = tolerance * abs(diagonal[0])
    return len([entry for entry in diagonal if abs(entry) > least])


def invert_triangle(upper: Floats) -> Floats:
    inverse, singular = lapack.dtrtri(upper)
    if singular:
        raise np.linalg.LinAlgError("singular triangular factor")
    return np.asarray(inverse)


def directions(rows: Floats) -> Floats:
    """The non-zero rows, each scaled to length 1."""
    sizes = np.maximum.reduce(np.abs(rows), axis=1, initial=0.0)
    if np.count_nonzero(is_used := sizes > 0) < len(rows):
        rows, sizes = rows[is_used], sizes[is_used]
    scaled = rows / sizes[:, None]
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


def cholesky_inverse_root(weighted: Floats) -> Floats | None:
    """`inverse_root`, for well-conditioned rows only."""
    if len(weighted) < weighted.shape[1]:
        return None
    factor, failed = lapack.dpotrf(weighted.T.dot(weighted))
    if failed:
        return None
    inverse = lapack.dtrtri(factor)[0]
    condition = _largest_entry(inverse) * _largest_entry(factor)
    return inverse if condition < CHOLESKY_LIMIT else None


def inverse_root(weighted: Floats) -> Floats:
    """Upper triangular W with WWᵀ = (weightedᵀ weighted)⁻¹, for rows of full column rank."""
    inverse = cholesky_inverse_root(weighted)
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
        root = cholesky_inverse_root(weighted)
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


@dataclass(frozen=True)
class _Relations:
    """Columns `null` with rows @ null = 0, fitted to scaled rows by least squares."""

    null: Floats
    tail: Floats
    """What rounding leaves out of `null`."""
    columns: Indices
    """The column that each relation gives in terms of the kept ones."""
    whitener: Floats
    sizes: Floats
    """The typical size of the terms that cancel in each relation."""
    misfit: float = 0.0
    """The largest departure among the rows that it was fitted to."""

    @classmethod
    def of(
        cls, rows: Floats, null: Floats, columns: Indices, whitener: Floats, n_rows: int
    ) -> Self:
        whitened = accurate_product(rows, whitener)
        tail = np.zeros_like(null)
        for _ in range(3):
            null = null + tail
            tail = -whitener @ (whitened.T @ accurate_product(rows, null)) / n_rows
        sizes = np.sqrt(np.square(np.abs(rows) @ np.abs(null)).sum(axis=0) / n_rows)
        fitted = cls(null, tail, columns, whitener, sizes)
        return replace(fitted, misfit=float(fitted.departures(rows, 0 * rows, abs(rows)).max()))

    def departures(self, rows: Floats, tails: Floats, sizes: Floats) -> Floats:
        """How far each row is from obeying each relation, in units of what rounding explains.

        That is rounding in the row itself, and in the rows that must be combined to give it.
        """
        combined = np.sqrt(squared_norms(rows @ self.whitener))[:, None] * self.sizes
        combined = np.minimum(combined, 1e3 * sizes.max(axis=1, keepdims=True))
        explained = EPS * (sizes @ np.abs(self.null) + combined)
        misses = accurate_product(rows, self.null) + rows @ self.tail + tails @ self.null
        return np.asarray(np.abs(misses) / (explained + 1e-300))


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
    relations: "_Relations | None"
    """How the other columns follow from the kept ones, if there are others."""
    is_refined: bool = False
    is_whole: bool = False
    """Whether those relations come from whole numbers, which carry no rounding."""

    @classmethod
    def of(cls, matrix: Floats, n_rows: int | None = None) -> Self:
        """`matrix` may be the triangular factor of a taller matrix of `n_rows` rows."""
        if n_rows or not 0 < matrix.size <= _REMEMBERED_ENTRIES:
            return cls._factored(matrix, n_rows or len(matrix))
        return cls._remembered(matrix.astype(float, copy=False).tobytes(), len(matrix))

    @classmethod
    @functools.lru_cache(maxsize=256)
    def _remembered(cls, entries: bytes, n_rows: int) -> Self:
        """A bandit comes back to the same few rows, again and again, with other counts or costs."""
        return cls._factored(np.frombuffer(entries).reshape(n_rows, -1), n_rows)

    @classmethod
    def _factored(cls, matrix: Floats, n_rows: int) -> Self:
        # Along the rows of a copy, NumPy finds the largest entries several times faster.
        sizes = np.maximum.reduce(np.abs(matrix.T, order="C"), axis=1)
        scale = np.ldexp(0.5, np.frexp(sizes)[1])
        scaled = matrix / scale
        factor, order = pivoted_factor(scaled)
        rank = numerical_rank(factor)
        factor, kept, others = factor[:rank] / math.sqrt(n_rows), order[:rank], order[rank:]
        square = factor[:, :rank]
        inverse = invert_triangle(square) if rank else square
        condition = _largest_entry(inverse) * _largest_entry(square) if rank else 1.0
        identity = np.eye(len(scale))
        span = cls(scale, kept, square, inverse, identity.take(kept, axis=0), condition, None)
        if len(others) == 0:
            return span
        whitener = identity[:, kept] @ inverse
        null = identity[:, others] - whitener @ factor[:, rank:]
        return span._with(matrix, _Relations.of(scaled, null, others, whitener, n_rows))

    def _with(self, rows: Floats, relations: _Relations) -> Self:
        dependent, loadings = -relations.null[self.kept], self.scaled_loadings.copy()
        # Rounding noise here would be magnified by the ratio of the columns' scales.
        dependent[abs(dependent) < min(64 * EPS * self.condition, 1e-9)] = 0.0
        loadings[:, relations.columns] = dependent
        is_whole = bool((rows == rows.round()).all())
        return replace(self, scaled_loadings=loadings, relations=relations, is_whole=is_whole)

    def refitted(self, rows: Floats) -> Self:
        """With its relations taken from these spanning rows, and not from a rounded factor."""
        assert self.relations is not None
        old, root = self.relations, inverse_root(self.whiten(rows)) * np.sqrt(len(rows))
        whitener = old.whitener @ root
        return self._with(
            rows, _Relations.of(rows / self.scale, old.null, old.columns, whitener, len(rows))
        )

    def refined(self, root: Floats) -> Self:
        """The same span, with its whitened coordinates multiplied by an upper triangle."""
        inverse = self.inverse @ root
        return replace(self, inverse=inverse, factor=invert_triangle(inverse), is_refined=True)

    @property
    def rank(self) -> int:
        return len(self.kept)

    @property
    def is_exact(self) -> bool:
        """Whether the rows that it was made from lie in it to the last digit."""
        return self.relations is None or self.relations.misfit == 0

    @functools.cached_property
    def extreme_scale(self) -> float:
        """The largest factor by which a column's size differs from 1."""
        scales = self.scale.tolist()
        return float(max(max(scales), 1 / min(scales)))

    @property
    def loadings(self) -> Floats:
        """Shape (rank, columns), with matrix = matrix[:, kept] @ loadings."""
        return self.scaled_loadings * self.scale / self.scale[self.kept, None]

    @functools.cached_property
    def whitener(self) -> Floats:
        """Shape (columns, rank): whitened rows are rows @ whitener."""
        whitener = np.zeros((len(self.scale), self.rank))
        whitener[self.kept] = self.inverse / self.scale.take(self.kept)[:, None]
        return whitener

    @functools.cached_property
    def shortest_whitener(self) -> Floats:
        """From whitened parameters to the shortest θ with the same predictions."""
        if self.rank in (0, len(self.scale)):
            return self.whitener
        loadings = self.loadings.T
        order = np.argsort(-np.abs(loadings).max(axis=1))
        basis, triangle = np.linalg.qr(loadings[order])
        shortest: Floats = basis @ np.linalg.solve(triangle.T, self.whitener[self.kept])
        return shortest[np.argsort(order)]

    @property
    def is_well_conditioned(self) -> bool:
        return self.condition <= _PLAIN_PRODUCT_LIMIT and not self.is_refined

    @functools.cached_property
    def rounding_error(self) -> float:
        """An allowance for the relative error of a variance computed from whitened rows."""
        extra_bits = 0 if self.is_well_conditioned else 50 if self._needs_every_digit else 20
        return 4 * EPS * (self.rank + 1 + self.condition * 2.0**-extra_bits)

    @property
    def _needs_every_digit(self) -> bool:
        return self.is_refined or self.condition > _ACCURATE_PRODUCT_LIMIT

    @property
    def noise(self) -> float:
        """Among whitened rows, a direction this weak may be only rounding that was magnified."""
        return min(max(32 * EPS * self.condition, RANK_TOLERANCE), 1e-7)

    @property
    def range_tolerance(self) -> float:
        """How far, relatively, rounding can move a contrast out of a range that holds it."""
        return min(max(64 * EPS * self.condition, 1e-10), 1e-7)

    @functools.cached_property
    def log_volume(self) -> float:
        """Log of the product of M's non-zero eigenvalues, less log det of the whitened M."""
        diagonal = np.abs(self.factor.diagonal()) * self.scale[self.kept]
        if self.rank < len(self.scale):
            columns = self.loadings.T
            stretch = pivoted_factor(columns[np.argsort(-abs(columns).max(axis=1))])[0]
            diagonal = np.concatenate([diagonal, np.abs(stretch.diagonal())])
        return 2 * float(np.log(diagonal).sum())

    def whiten(self, rows: Floats | Split) -> Floats:
        if isinstance(rows, Split):
            head = self.whiten(rows.head)
            return head + self.whiten(rows.tail) if rows.tail.any() else head
        if self.is_well_conditioned:
            whitened: Floats = rows.dot(self.whitener)
            return whitened
        scaled = rows[:, self.kept] / self.scale[self.kept]
        if self._needs_every_digit:
            return split_product(scaled, self.inverse).head
        return accurate_product(scaled, self.inverse)

    def orthonormalised(self, rows: Floats) -> tuple[Floats, Floats]:
        """Q and lower triangular T with Q = T @ whiten(rows) and QQᵀ = I, for independent rows.

        The rows are combined before they are whitened, so however nearly dependent they are, Q
        has their span to the last digits.
        """
        combined, transform = Split.of(rows), np.eye(len(rows))
        for _ in range(5):
            whitened = self.whiten(combined)
            lengths = np.sqrt(squared_norms(whitened))
            triangle = triangular_factor(whitened.T / lengths)
            weakest = float(np.abs(triangle.diagonal()).min())
            np.fill_diagonal(triangle, np.where(triangle.diagonal() == 0, EPS, triangle.diagonal()))
            step = invert_triangle(triangle).T / lengths
            transform = step @ transform
            if weakest > 0.1:
                break
            combined = combined.combined(step)
        return step @ whitened, transform

    def unwhiten(self, rows: Floats) -> Floats:
        return rows @ self.factor @ self.scaled_loadings * self.scale

    def needs_exactness(self, rows: Floats) -> np.typing.NDArray[np.bool_]:
        """For each row: would even a small departure from the span be more than lost digits?"""
        is_whole = self.is_whole & (rows == rows.round()).all(axis=1)
        return np.asarray(is_whole | (self.condition > FRAGILE))

    def outside(self, rows: Floats, sizes: Floats | None = None) -> np.typing.NDArray[np.bool_]:
        """For each entry: does it break the linear relation that its column obeys in the span?"""
        scaled = rows / self.scale
        kept = scaled[:, self.kept]
        residual = np.abs(scaled - kept @ self.scaled_loadings)
        involved = np.abs(scaled) + np.abs(kept) @ (self.scaled_loadings != 0)
        is_outside = residual > self.range_tolerance * involved
        if self.relations is not None and is_outside.any():
            # The loadings leave out parts that look like noise, and these may have been real.
            null, others = self.relations.null, self.relations.columns
            tolerated = self.range_tolerance * (np.abs(scaled) @ np.abs(null))
            is_outside[:, others] &= np.abs(scaled @ null) > tolerated
        if self.relations is not None and (strict := self.needs_exactness(rows)).any():
            sizes = np.abs(rows if sizes is None else sizes)[strict] / self.scale
            departures = self.relations.departures(scaled[strict], 0 * sizes, sizes)
            is_outside[np.ix_(strict, self.relations.columns)] |= departures > max(
                64, 16 * self.relations.misfit
            )
        return np.asarray(is_outside)

    def doubted_column(
        self, rows: Floats | Split, sizes: Floats | None = None, leeway: float = 2.0
    ) -> int | None:
        """A column whose relation these rows break by more than rounding explains, if any.

        `sizes` are those of the numbers that the rows were computed from, if larger than theirs.
        """
        if self.relations is None:
            return None
        rows = Split.of(rows)
        parts = rows.head, rows.tail, np.abs(rows.head if sizes is None else sizes)
        worst = self.relations.departures(*(p / self.scale for p in parts)).max(axis=0, initial=0)
        return int(self.relations.columns[worst.argmax()]) if worst.max() > leeway else None

    def contains(self, rows: Floats) -> np.typing.NDArray[np.bool_]:
        if self.relations is None:
            return np.ones(len(rows), dtype=bool)
        return np.asarray(~self.outside(rows).any(axis=1))

    def relation(self, column: int, names: list[str]) -> str:
        """In words, how a column that is not kept follows from the kept ones."""
        terms = [
            f"{loading:.4g} × {names[kept]}"
            for kept, loading in sorted(zip(self.kept, self.loadings[:, column], strict=True))
            if loading
        ]
        return f"{names[column]} = {' + '.join(terms).replace('+ -', '- ') or 0}"
