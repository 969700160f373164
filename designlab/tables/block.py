"""Split a block of lines with arrays, if each of them is one whole row or is empty."""

import csv
import functools
import io
from collections.abc import Collection
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from designlab.checks import Indices
from designlab.names import tidy
from designlab.tables.packed import Packed, Piece

# The first rows settle how a column is split, and are always shown to the rules.
TELLING_ROWS = 50
_WIDEST_PACKED = 64
_NEWLINE, _QUOTE, _MINUS, _ONE = b'\n"-1'
# No space starts with one of these bytes.
_IS_VISIBLE = np.isin(np.arange(256), [*range(33, 127), *range(0xC3, 0xE1), *range(0xE4, 0xF5)])
# Before 3.1, the default parser may be off in the last digit.
_IS_EXACT = tuple(map(int, pd.__version__.split(".")[:2])) >= (3, 1)
_EXACTLY: dict[str, Any] = {} if _IS_EXACT else {"float_precision": "round_trip"}


class Irregular(Exception):
    """The file has to be read line by line. The message says why."""


@functools.cache
def _masks(size: int) -> NDArray[np.uint64]:
    """For each length, the words that keep so many of `size` bytes."""
    return (np.tri(size, k=-1, dtype=np.uint8) * np.uint8(255)).view(np.uint64)


class Block:
    """`starts` and `lengths` place the text of each cell, inside any quotes, row by row."""

    def __init__(self, content: bytes, lines: Indices, separator: str, width: int) -> None:
        self.lines, self._separator, self._width = lines, separator, width
        self._locate(content)
        ends = self._ends
        is_even = len(ends) == len(lines) * width
        if is_even and (self._text.take(ends[width - 1 :: width]) == _NEWLINE).all():
            doubted = np.arange(0, len(ends), width)
            for column in range(width):
                doubted = doubted[~self._is_filled(doubted + column)]
                if not len(doubted):
                    return
        self._drop_empty_lines()

    def _is_filled(self, cells: Indices) -> NDArray[np.bool_]:
        """True only if that is plain from the first byte."""
        is_visible = _IS_VISIBLE.take(self._text.take(self._starts.take(cells)))
        return np.asarray(is_visible & (self._lengths.take(cells) > 0))

    def _locate(self, content: bytes) -> None:
        self._content, self._padded = content, content + bytes(_WIDEST_PACKED)
        self._text = text = np.frombuffer(content, np.uint8)
        is_end, has_quotes = text == ord(self._separator), b'"' in content
        is_end |= text == _NEWLINE
        self._ends = self._outside_quotes(is_end) if has_quotes else np.flatnonzero(is_end)
        self._starts = np.zeros_like(self._ends)
        np.add(self._ends[:-1], 1, out=self._starts[1:])
        self._lengths = self._ends - self._starts
        if self._lengths.max(initial=0) >= csv.field_size_limit():
            raise Irregular("a cell is very long")
        if has_quotes:
            is_quoted = text.take(self._starts) == _QUOTE
            self._starts += is_quoted
            self._lengths -= is_quoted * np.uint8(2)

    def _outside_quotes(self, is_end: NDArray[np.bool_]) -> Indices:
        is_quote = self._text == _QUOTE
        is_inside = np.logical_xor.accumulate(is_quote)
        # Around a pair of quotes there must be separators, the line's ends, or more such pairs.
        is_text = ~(is_end | is_quote | is_inside)
        is_stray = (is_text[:-1] & is_quote[1:]).any() or (is_quote[:-1] & is_text[1:]).any()
        if is_stray or (is_inside & (self._text == _NEWLINE)).any():
            raise Irregular("a quote stands inside a cell, or a cell has several lines")
        return np.flatnonzero(is_end & ~is_inside)

    def _drop_empty_lines(self) -> None:
        lasts = np.flatnonzero(self._text.take(self._ends) == _NEWLINE)
        widths, sizes = np.diff(lasts, prepend=-1), np.diff(self._ends[lasts], prepend=-1)
        is_kept = np.logical_or.reduceat(
            self._is_filled(np.arange(len(self._ends))), lasts - widths + 1
        )
        spans = zip(self._ends[lasts[~is_kept]], sizes[~is_kept], strict=True)
        doubted = (self._content[end - size + 1 : end].decode() for end, size in spans)
        is_kept[~is_kept] = [
            any(map(tidy, row)) for row in csv.reader(doubted, delimiter=self._separator)
        ]
        for row in np.flatnonzero(is_kept & (widths != self._width)):
            raise Irregular(f"line {self.lines[row]} has {widths[row]} cells, not {self._width}")
        self.lines = self.lines[is_kept]
        self._locate(self._text[np.repeat(is_kept, sizes)].tobytes())

    def _packed(self, column: int, rows: Indices | slice) -> Packed:
        starts, lengths = (
            each[column :: self._width][rows].copy() for each in (self._starts, self._lengths)
        )
        size = int(lengths.max()) // 8 * 8 + 8
        if size > _WIDEST_PACKED:
            spans = zip(starts.tolist(), (starts + lengths).tolist(), strict=True)
            return np.array([self._content[start:stop] for start, stop in spans], dtype=object)
        kind = f"V{size}" if size > 8 else "u8"
        words = np.ndarray(len(self._content), kind, self._padded, strides=(1,))[starts].view(
            np.uint64
        )
        words &= _masks(size).take(lengths, axis=0).ravel()
        return words.view(f"S{size}")

    def _telling_cells(self, mark: str) -> NDArray[np.bool_]:
        """Among cells that pandas can read, the rest are like -12.5, 0.25 or 12, and tell no more.

        No rule is decided here: to pick a cell is only to show it to the rules.
        """
        text = self._text
        initials = np.ndarray(len(text), "<u4", self._padded, strides=(1,))[self._starts]
        is_negative = initials.astype(np.uint8) == _MINUS
        initials >>= is_negative * np.uint8(8)
        is_telling = initials.astype(np.uint8) - np.uint8(_ONE) > 8
        is_telling &= initials.astype(np.uint16) != int.from_bytes(f"0{mark}".encode(), "little")
        is_telling |= text.take(self._ends - 1) - np.uint8(_ONE) > 8
        is_telling |= self._lengths >= _WIDEST_PACKED
        is_foreign = text > ord("9")
        if self._separator > "9":
            is_foreign &= text != ord(self._separator)
        for other in {".", ","} - {mark, self._separator}:
            is_foreign |= text == ord(other)
        is_telling[np.searchsorted(self._ends, np.flatnonzero(is_foreign))] = True
        is_telling = is_telling.reshape(-1, self._width)
        is_telling[:TELLING_ROWS] = True
        is_telling[is_negative.reshape(-1, self._width).argmax(axis=0), range(self._width)] = True
        return np.asarray(is_telling)

    def pieces(self, numeric: Collection[int], long: Collection[int], mark: str) -> list[Piece]:
        """`numeric` columns are grouped by shape. pandas reads the `long` ones, if it can."""
        read: Any = {}
        if long:
            with suppress(ValueError):
                read = pd.read_csv(
                    io.BytesIO(self._content),
                    sep=self._separator,
                    header=None,
                    usecols=list(long),
                    dtype=float,
                    decimal=mark,
                    keep_default_na=False,
                    na_values=[""],
                    low_memory=False,
                    **_EXACTLY,
                )
                is_telling = self._telling_cells(mark)
        return [
            Piece.of(self._packed(at, np.flatnonzero(is_telling[:, at])), True, read[at].to_numpy())
            if at in read
            else Piece.of(self._packed(at, slice(None)), at in numeric)
            for at in range(self._width)
        ]
