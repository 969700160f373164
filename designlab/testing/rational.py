"""Linear algebra on arrays of fractions. Floats may propose a basis, but never decide a bound."""

import math
from collections.abc import Iterator
from decimal import Context, Decimal, localcontext
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from designlab.errors import DesignError

Rationals = NDArray[Any]

# How far a row may be moved, for its size, to put it in a span that it misses by rounding.
REACH = Fraction(1, 10**12)
# A pivot this far below the first may be the rounding of rows, or that of a prior's entries.
ROW_DUST, PRIOR_DUST = Fraction(1, 10**26), Fraction(1, 10**13)
# Roots and powers alone are inexact. Their 200 digits leave an error far below this share.
POWER_ERROR = Fraction(1, 10**60)
_DIGITS = Context(prec=200)

_fractions = np.frompyfunc(Fraction, 2, 1)
# A float that strayed into the arithmetic has no numerator, and so fails loudly.
_ratios = np.frompyfunc(lambda number: (number.numerator, number.denominator), 1, 2)


def exact(values: Any) -> Rationals:
    floats = np.asarray(values, dtype=float)
    if not np.isfinite(floats).all():
        raise DesignError("verify needs finite numbers, but was given NaN or infinity")
    return np.asarray(np.frompyfunc(Fraction, 1, 1)(floats), dtype=object)


def _whole(matrix: Rationals) -> tuple[Rationals, int]:
    """Numerators over one denominator, which multiply many times faster than fractions."""
    numerators, denominators = _ratios(matrix)
    common = math.lcm(*set(denominators.flat))
    return numerators * (common // denominators), common


def product(left: Rationals, right: Rationals) -> Rationals:
    (first, below_first), (second, below_second) = _whole(left), _whole(right)
    return np.asarray(_fractions(first @ second, below_first * below_second))


def largest_products(rows: Rationals, others: Rationals) -> Rationals:
    """max a·b over the rows a, for each of the other rows b."""
    (first, below_first), (second, below_second) = _whole(rows), _whole(others)
    return np.asarray(_fractions((first @ second.T).max(axis=0), below_first * below_second))


def quadratic_forms(rows: Rationals, matrix: Rationals) -> Rationals:
    """a @ matrix @ a for each row a."""
    (whole, below), (inner, below_inner) = _whole(rows), _whole(matrix)
    return np.asarray(_fractions((whole @ inner * whole).sum(axis=1), below**2 * below_inner))


def approximate(values: Rationals) -> NDArray[np.float64]:
    """Floats in proportion to the values, which cannot overflow."""
    whole = _whole(values)[0]
    return np.asarray(whole / (abs(whole).max() or 1), dtype=float)


class Pivoted:
    """A semidefinite M, less the pivots below `dust` times the first. What is left is at most M.

    Its range is spanned by `basis`, and there `inverse` acts as its inverse. `scale` holds the
    size of each column.
    """

    def __init__(self, matrix: Rationals, scale: Rationals, dust: Fraction = Fraction(0)) -> None:
        (whole, below), size = _whole(matrix), len(matrix)
        table, minor = np.hstack([whole, np.eye(size, dtype=object)]), 1
        self._scale, self._per_scale = scale, np.array([each and 1 / each for each in scale])
        least = dust * max(whole.diagonal() * self._per_scale**2)
        self._kept: list[int] = []
        # Bareiss's form of Gauss–Jordan elimination, in which every division is exact.
        for _ in range(size):
            strengths = table.diagonal() * self._per_scale**2
            strengths[self._kept] = 0
            if strengths[pivot := int(strengths.argmax())] <= least * minor:
                break
            row = table[pivot]
            table = (row[pivot] * table - np.outer(table[:, pivot], row)) // minor
            table[pivot], minor = row, row[pivot]
            self._kept.append(pivot)
        self.rank = len(self._kept)
        self.determinant = Fraction(minor, below**size) * (self.rank == size)
        self.basis: Rationals = _fractions(table[self._kept, :size], minor)
        self.inverse = exact(np.zeros((size, size)))
        self.inverse[self._kept] = _fractions(table[self._kept, size:] * below, minor)

    def reached(self, rows: Rationals, reach: Fraction = REACH) -> Rationals | None:
        """The rows moved into the range, or None if one lies too far outside it."""
        if self.rank == len(self._scale):
            return rows
        moved = product(rows[:, self._kept], self.basis)
        allowed = np.outer(reach * (abs(rows) * self._per_scale).max(axis=1), self._scale)
        return moved if (abs(moved - rows) <= allowed).all() else None

    def confined(self, witness: Rationals) -> Rationals:
        """About the same on the range, but blind to what `reached` moves."""
        confined = 0 * witness
        confined[:, self._kept] = exact(product(witness, self.basis.T))
        return confined

    def annihilated(self, vector: Rationals) -> Rationals:
        """A nearby vector that is orthogonal to the range."""
        vector = vector.copy()
        vector[self._kept] -= product(self.basis, vector)
        return vector


def readings(matrix: Rationals, scale: Rationals) -> Iterator[Pivoted]:
    """The matrix as it stands, and then without the directions that may be only rounding."""
    return (Pivoted(matrix, scale, dust) for dust in (Fraction(0), ROW_DUST, PRIOR_DUST))


def determinant_bound(matrix: Rationals, side: int) -> Fraction:
    """From above for side 1, or from below for -1, for a semidefinite matrix."""
    if (grain := min(matrix.diagonal()) / 2**200) == 0:
        return Fraction(0)
    # Short entries keep this quick. Cutting them moves no eigenvalue by `size` grains.
    size = len(matrix)
    short = matrix // grain + side * size * np.eye(size, dtype=object)
    return Fraction(Pivoted(short, exact(np.ones(size))).determinant, grain**-size)


def eigenvalue_bounds(matrix: Rationals, side: int) -> Rationals:
    """On each eigenvalue of a semidefinite matrix, by Gershgorin's and Ostrowski's theorems."""

    def dominant(square: Rationals, side: int) -> Rationals:
        """A diagonal that lies above or below the matrix in the Loewner order."""
        return np.asarray(square.diagonal() + side * (abs(square).sum(axis=1) - square.diagonal()))

    axes = exact(np.linalg.eigh(approximate(matrix))[1])
    stretches = dominant(product(axes.T, axes), -side)
    turned = dominant(product(axes.T, product(matrix, axes)), side)
    return np.asarray(np.maximum(turned, 0) / (min if side > 0 else max)(stretches))


def _decimal(number: Fraction) -> Decimal:
    return _DIGITS.divide(number.numerator, number.denominator)


def root(number: Fraction, degree: int) -> Fraction:
    with localcontext(_DIGITS):
        return Fraction((_decimal(number).ln() / degree).exp())


def power_mean(values: Rationals, power: Fraction) -> Fraction:
    if (top := max(values)) == 0:
        return Fraction(0)
    shares = np.full(len(values), Fraction(1, len(values)))
    return Fraction(top, 1) * weighted_mean(values / top, shares, power)


def weighted_mean(values: Rationals, shares: Rationals, power: Fraction) -> Fraction:
    """For shares that add up to 1. A power of 0 gives the geometric mean."""
    if power <= 0 and min(values) == 0:
        return Fraction(0)
    with localcontext(_DIGITS):
        logs, weights = [_decimal(each).ln() for each in values], map(_decimal, shares)
        terms = logs if power == 0 else [(each * _decimal(power)).exp() for each in logs]
        mean = sum(map(Decimal.__mul__, terms, weights), Decimal(0))
        return Fraction((mean if power == 0 else mean.ln() / _decimal(power)).exp())
