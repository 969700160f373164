"""A long column as arrays of bytes, so that no rule is run once for each cell.

Whether a cell is a number, and of what kind, depends only on its shape: its text, with all digits
alike but for a zero at either end of a run of digits. So one cell of each shape stands for all.

Packed cells are UTF-8, padded with at least one zero to whole words. Long ones are objects instead.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from designlab.checks import Floats, Indices
from designlab.names import tidy
from designlab.tables.cells import Cells, Convert
from designlab.tables.numbers import in_python_form

Packed = NDArray[Any]

_MIXER = np.uint64(0x9E3779B97F4A7C15)
# So many digits are a whole number that floating point holds exactly.
_EXACT_DIGITS = 15


def _matrix(packed: Packed) -> NDArray[np.uint8]:
    return packed.view(np.uint8).reshape(len(packed), packed.itemsize)


def _firsts(codes: Indices) -> Indices:
    highest = np.maximum.accumulate(codes)
    return np.searchsorted(highest, np.arange(highest[-1] + 1))


def _shapes(packed: Packed) -> Packed:
    text = packed.view(np.uint8)
    digits = text - np.uint8(ord("0"))
    is_digit, is_alike = digits < 10, digits != 0
    is_alike[1:-1] |= is_digit[:-2] & is_digit[2:]
    is_alike &= is_digit
    digits -= 1
    digits *= is_alike.view(np.uint8)
    return np.asarray(text - digits).view(packed.dtype)


def _grouped(packed: Packed, by_shape: bool) -> tuple[Indices, Indices]:
    """A code for each cell, in order of appearance, and where each code is first met."""
    if packed.dtype.kind == "S":
        packed = _shapes(packed) if by_shape else packed
        words = packed.view(np.uint64).reshape(len(packed), -1)
        keys = words[:, 0]
        for word in words.T[1:]:
            keys = keys * _MIXER
            keys ^= keys >> 32
            keys += word
        codes = pd.factorize(keys, size_hint=4096)[0]
        firsts = _firsts(codes)
        if words.shape[1] == 1 or np.array_equal(words[firsts].take(codes, axis=0), words):
            return codes, firsts
    codes = pd.factorize(packed.astype(object))[0]
    return codes, _firsts(codes)


def _cleaned(packed: Packed) -> list[str]:
    if packed.dtype.kind == "S":
        lines = _matrix(packed).copy()
        lines[:, -1] = ord("\n")
        text = lines.tobytes().translate(None, b"\0")[:-1].decode()
    else:
        text = b"\n".join(packed.tolist()).decode()
    cells = text.replace('""', '"').split("\n")
    return list(map(str.strip if text.isascii() else tidy, cells))


def _digits_as_number(packed: Packed, longest: int) -> NDArray[Any]:
    digits = np.ascontiguousarray(_matrix(packed).T[:longest]) - np.uint8(ord("0"))
    is_digit = (digits < 10).view(np.uint8)
    whole: NDArray[Any] = np.zeros(len(packed), np.uint32 if packed.itemsize == 8 else np.uint64)
    for digit, factor in zip(digits * is_digit, 1 + 9 * is_digit, strict=True):
        whole *= factor
        whole += digit
    return whole


@dataclass(frozen=True)
class Piece:
    """Some rows of a column, in groups of equal cells or of equal shapes."""

    packed: Packed
    codes: NDArray[Any]
    firsts: Indices
    numbers: Floats | None = None
    """If the cells are read already: then only a few are packed, which stand for all."""

    @classmethod
    def of(cls, packed: Packed, by_shape: bool, numbers: Floats | None = None) -> Self:
        codes, firsts = _grouped(packed, by_shape)
        return cls(packed, codes.astype(np.min_scalar_type(len(firsts))), firsts, numbers)


class PackedCells(Cells):
    def __init__(
        self, pieces: list[Piece], by_shape: bool, in_full: Callable[[], list[Piece]]
    ) -> None:
        """`in_full` reads the pieces again, with every cell packed."""
        self._pieces, self._by_shape, self._in_full = pieces, by_shape, in_full
        firsts = np.concatenate([piece.packed[piece.firsts] for piece in pieces])
        self._length = sum(len(p.packed if p.numbers is None else p.numbers) for p in pieces)
        if by_shape or 2 * len(firsts) < self._length:
            merged, chosen = _grouped(firsts, by_shape)
        else:
            merged = chosen = np.arange(len(firsts))
        self._merged = np.split(merged, np.cumsum([len(piece.firsts) for piece in pieces[:-1]]))
        self._kinds = _cleaned(firsts[chosen])
        self.examples = [*filter(None, self._kinds)]

    def _whole_pieces(self) -> list[Piece]:
        is_whole = all(piece.numbers is None for piece in self._pieces)
        return self._pieces if is_whole else self._in_full()

    def position(self, example: str) -> int:
        cells = [cell for piece in self._whole_pieces() for cell in _cleaned(piece.packed)]
        return cells.index(example)

    def text(self) -> str:
        def lines(piece: Piece) -> str:
            if piece.packed.dtype.kind != "S" or _matrix(piece.packed[piece.firsts]).max() > 127:
                return "\n".join(_cleaned(piece.packed))
            spaced = np.maximum(_matrix(piece.packed), ord(" "))
            spaced[:, -1] = ord("\n")
            return str(spaced.ravel()[:-1].data, "ascii")

        return "\n".join(map(lines, self._whole_pieces()))

    def values(self, convert: Convert, mark: str) -> Any:
        if not self._by_shape:
            return self._each(convert)
        kind = type(convert(self.examples)[0]) if mark and self.examples else str
        if kind is float:
            return self._numbers(mark)
        if kind is int and np.nanmax(np.abs(numbers := self._numbers(mark))) < 2**53:
            # A whole number has no negative zero.
            return numbers + 0.0 if "" in self._kinds else numbers.astype(np.int64)
        pieces = [Piece.of(piece.packed, False) for piece in self._whole_pieces()]
        return PackedCells(pieces, False, self._in_full)._each(convert)

    def _each(self, convert: Convert) -> Any:
        values, codes = convert(self.examples), np.empty(self._length, dtype=np.intp)
        places = np.arange(len(self._kinds))
        if len(values) < len(self._kinds):
            is_filled = np.fromiter(map(bool, self._kinds), dtype=bool)
            values, places = (
                [*values, math.nan],
                np.where(is_filled, is_filled.cumsum() - 1, len(values)),
            )
        start = 0
        for piece, merged in zip(self._pieces, self._merged, strict=True):
            codes[start : (start := start + len(piece.codes))] = places[merged].take(piece.codes)
        column = pd.Series(values).array
        return column if len(self.examples) == self._length else column.take(codes)

    def _numbers(self, mark: str) -> Floats:
        """The digits make an exact whole number, so one exact division rounds it rightly."""

        def divisor(form: str) -> float:
            if not form:
                return math.nan
            if "e" in form or sum(map(str.isdigit, form)) > _EXACT_DIGITS:
                return math.inf
            return float(10 ** len(form.partition(".")[2])) * (-1 if "-" in form else 1)

        forms = in_python_form(self._kinds, mark).lower().split("\n")
        divisors, numbers, start = np.array([*map(divisor, forms)]), np.empty(self._length), 0
        for piece, merged in zip(self._pieces, self._merged, strict=True):
            if piece.numbers is not None:
                numbers[start : (start := start + len(piece.numbers))] = piece.numbers
                continue
            part = numbers[start : (start := start + len(piece.packed))]
            own = divisors[merged]
            if piece.packed.dtype.kind == "S":
                longest = max(map(len, piece.packed[piece.firsts].tolist()))
                np.divide(_digits_as_number(piece.packed, longest), own.take(piece.codes), out=part)
            else:
                part[:], own[~np.isnan(own)] = math.nan, math.inf
            if np.isinf(own).any():
                others = np.isinf(own).take(piece.codes)
                cells = in_python_form(_cleaned(piece.packed[others]), mark).split()
                part[others] = list(map(float, cells))
        return numbers
