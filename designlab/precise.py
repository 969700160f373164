"""Differences and products with more digits than a float holds.

Whitening magnifies an error by the condition number, so nothing may be rounded before it.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from designlab.checks import Floats, Indices

# Each slice of a factor adds about 20 bits to a product.
_SLICES = 3


def _two_sum(first: Floats, second: Floats) -> tuple[Floats, Floats]:
    """The rounded sum, and exactly what was rounded off (Knuth)."""
    total = first + second
    share = total - first
    return total, (first - (total - share)) + (second - share)


@dataclass(frozen=True)
class Split:
    """Rows to about 32 digits: the nearest floats, and what is left over."""

    head: Floats
    tail: Floats

    @classmethod
    def of(cls, rows: "Floats | Self") -> Self:
        return cls(rows, np.zeros_like(rows)) if isinstance(rows, np.ndarray) else rows

    @classmethod
    def difference(cls, first: Floats, second: Floats) -> Self:
        return cls(*_two_sum(first, -second))

    @classmethod
    def stack(cls, *parts: "Floats | Self") -> Self:
        splits = [cls.of(part) for part in parts]
        return cls(*map(np.concatenate, zip(*((s.head, s.tail) for s in splits), strict=True)))

    def __len__(self) -> int:
        return len(self.head)

    def __getitem__(self, rows: Indices | slice) -> Self:
        return type(self)(self.head[rows], self.tail[rows])

    def combined(self, coefficients: Floats) -> Self:
        """coefficients @ these rows."""
        product = split_product(coefficients, self.head)
        return type(self)(*_two_sum(product.head, product.tail + coefficients @ self.tail))


def _leading_bits(matrix: Floats, axis: int) -> Floats:
    """So few bits of each row or column that two such matrices multiply without rounding."""
    bits = (52 - matrix.shape[axis].bit_length()) // 2
    exponents = np.frexp(np.abs(matrix).max(axis=axis, keepdims=True, initial=0))[1]
    shift = np.ldexp(0.75, exponents + 53 - bits)
    leading: Floats = (matrix + shift) - shift
    return leading


def accurate_product(left: Floats, right: Floats) -> Floats:
    """left @ right with about 20 extra bits against cancellation, at the cost of three products."""
    left_head, right_head = _leading_bits(left, 1), _leading_bits(right, 0)
    return left_head @ right_head + (left_head @ (right - right_head) + (left - left_head) @ right)


def _slices(matrix: Floats, axis: int) -> list[Floats]:
    slices: list[Floats] = []
    while len(slices) < _SLICES and matrix.any():
        slices.append(_leading_bits(matrix, axis))
        matrix = matrix - slices[-1]
    return [*slices, matrix] if matrix.any() else slices


def split_product(left: Floats, right: Floats) -> Split:
    """left @ right with an error near 1e-32 of |left| @ |right| (Ozaki's scheme)."""
    head = tail = np.zeros((len(left), right.shape[1]))
    right_slices = _slices(right, 0)
    for left_slice in _slices(left, 1):
        for right_slice in right_slices:
            head, lost = _two_sum(head, left_slice @ right_slice)
            tail = tail + lost
    return Split(*_two_sum(head, tail))
