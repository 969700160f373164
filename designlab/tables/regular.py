"""Read a long text file in blocks, if each line below its header is one whole row.

The first lines go through the rules for any file, which find the separator and the header.
"""

import codecs
import functools
import io
import itertools
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import IO

import numpy as np

from designlab.checks import Indices
from designlab.errors import DesignError
from designlab.tables.block import TELLING_ROWS, Block, Irregular
from designlab.tables.cells import Cells
from designlab.tables.delimited import SAMPLE, delimited_lines
from designlab.tables.layout import LINES_WEIGHED, Line, header_and_body, named_columns
from designlab.tables.numbers import possible_marks
from designlab.tables.packed import PackedCells, Piece
from designlab.threads import allowed_threads

_HEAD_LINES = 2 * LINES_WEIGHED
# Fewer rows would cost more calls, and more would not stay in the processor's cache.
_BLOCK_ROWS = 24_000
_MOST_BLOCK_BYTES = 2**24
# Longer numbers may have an exponent, or too many digits to be read by one division.
_SHORT_NUMBER = 11
_NEWLINE, _RETURN = b"\n\r"


def _lines(stream: IO[bytes], size: int) -> bytes:
    """At least so many bytes, in whole lines that end in a line feed alone."""
    start = stream.tell()
    stream.seek(start + size)
    size += len(stream.readline())
    stream.seek(start)
    content = stream.read(size)
    if content and not content.endswith(b"\n"):
        content += b"\n"
    if b"\0" in content:
        raise Irregular("it holds a zero byte")
    if b"\r" not in content:
        return content
    text = np.frombuffer(content, np.uint8)
    if ((text[:-1] == _RETURN) & (text[1:] != _NEWLINE)).any():
        raise Irregular("a line ends in a carriage return alone")
    return content.replace(b"\r", b"")


def _head(stream: IO[bytes], encoding: str) -> tuple[list[Line], str, int]:
    """The first rows, their separator, and their size in bytes."""
    stream.seek(0)
    sizes = [len(line) for line in itertools.islice(stream, _HEAD_LINES)]
    if len(sizes) < _HEAD_LINES:
        raise Irregular("it has few lines")
    stream.seek(0)
    # A character has up to four bytes.
    sample = _lines(stream, max(sum(sizes), 4 * (SAMPLE + 1))).decode(encoding)
    lines, separator = delimited_lines(sample, _HEAD_LINES)
    if sum(any(line.cells) for line in lines) < LINES_WEIGHED:
        raise Irregular("most of its first lines are empty")
    if separator not in "\t;,|":
        raise Irregular("it has no commas, semicolons, tabs or bars between its cells")
    return lines, separator, sum(sizes)


def _plan(body: list[Line], width: int, separator: str) -> tuple[set[int], dict[int, str]]:
    """The columns that start with numbers, and the mark of those that show long fractions."""
    numeric, long = set(), {}
    for column in range(width):
        cells = [
            cell for line in body[:TELLING_ROWS] for cell in line.cells[column : column + 1] if cell
        ]
        if marks := possible_marks(cells):
            numeric.add(column)
        is_long = max(map(len, cells), default=0) > _SHORT_NUMBER
        if is_long and marks in {".", ","} - {separator} and marks in "".join(cells):
            long[column] = marks
    return numeric, long


def regular_table(
    stream: IO[bytes], encoding: str, most_cells: int
) -> tuple[Indices, dict[str, Cells], bool, str]:
    """Each row's line, the columns, whether there is text above the header, and the separator."""
    if codecs.lookup(encoding).name not in ("utf-8", "utf-8-sig"):
        decoded = io.TextIOWrapper(io.BytesIO(stream.read()), encoding).read()
        stream, encoding = io.BytesIO(decoded.encode()), "utf-8"
    try:
        head, separator, head_size = _head(stream, encoding)
        header, body = header_and_body(head)
    except DesignError as error:
        raise Irregular(str(error)) from None
    width = len(header.cells)
    numeric, long = _plan(body, width, separator)
    mark = max(long.values(), default=".")
    rows = _BLOCK_ROWS * (2 if long else 1)  # a call of pandas costs more
    size = max(head_size, min(head_size * rows // _HEAD_LINES, _MOST_BLOCK_BYTES))

    def blocks() -> Iterator[tuple[bytes, Indices]]:
        stream.seek(0)
        number = 1 + sum(1 for _ in itertools.islice(stream, body[0].number - 1))
        while content := _lines(stream, size):
            count = int(np.count_nonzero(np.frombuffer(content, np.uint8) == _NEWLINE))
            yield content, np.arange(number, number := number + count)

    @functools.cache
    def read(*parsed: int) -> tuple[Indices, list[list[Piece]]]:
        def split(lines: tuple[bytes, Indices]) -> tuple[Indices, list[Piece]]:
            block = Block(*lines, separator, width)
            return block.lines, block.pieces(numeric, parsed, mark) if len(block.lines) else []

        done: list[tuple[Indices, list[Piece]]] = []
        threads = allowed_threads() if stream.seek(0, io.SEEK_END) > size else 1
        with ThreadPoolExecutor(threads) as pool:
            waiting = blocks()
            while batch := list(itertools.islice(waiting, 2 * threads)):
                done += pool.map(split, batch) if threads > 1 else map(split, batch)
                if sum(len(lines) for lines, _ in done) * width > most_cells:
                    raise DesignError(f"a table is limited to {most_cells:,} cells")
        columns = zip(*(pieces for _, pieces in done if pieces), strict=True)
        return np.concatenate([lines for lines, _ in done]), [list(each) for each in columns]

    def in_full(column: int) -> list[Piece]:
        return read()[1][column]

    lines, columns = read(*(column for column in long if long[column] == mark))
    cells = (
        PackedCells(pieces, at in numeric, functools.partial(in_full, at))
        for at, pieces in enumerate(columns)
    )
    has_title = any(any(line.cells) for line in head if line.number < header.number)
    return lines, named_columns(header, cells), has_title, separator
