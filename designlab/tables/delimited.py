"""The cells of a text file, whatever separates them."""

import csv
import io
import itertools
import re
import statistics
from collections import Counter
from collections.abc import Callable

from designlab.errors import DesignError
from designlab.names import tidy
from designlab.tables.layout import LINES_WEIGHED, Line
from designlab.tables.numbers import is_number

SAMPLE = 100_000
_ABOUT_QUOTES = 'remove it, or write it twice in a quoted cell, as in "5"" pipe"'


def delimited_lines(content: str, most: int | None = None) -> tuple[list[Line], str]:
    """The rows on the first `most` lines, and their separator."""
    if "\0" in content[:2]:
        raise UnicodeError("it starts with a zero byte, as UTF-16 does")
    if stated := re.match(r'"?sep=(.)"?[ \t;,]*\n', content, re.IGNORECASE):
        content, separator = content[stated.end() - 1 :], stated[1]
    else:
        separator = _separator(content[:SAMPLE])
    physical = content.split("\n")[:most]
    if separator == " ":
        physical = [line.strip() for line in physical]
    clean: Callable[[str], str] = str.strip if content.isascii() else tidy
    # An unclosed quote would swallow the rest of the file, and this last line with it.
    reader = csv.reader(
        (f"{line}\n" for line in [*physical, "end"]), delimiter=separator, skipinitialspace=True
    )
    lines, start = [], 1
    try:
        for row in reader:
            lines.append(Line(start, list(map(clean, row))))
            start = reader.line_num + 1
    except csv.Error as error:
        raise DesignError(f"line {start}: {error}; is a quote there never closed?") from None
    if lines[-1].number <= len(physical):
        raise DesignError(f"a quote on line {lines[-1].number} is never closed; {_ABOUT_QUOTES}")
    first = lines[:-1][:LINES_WEIGHED]
    width = statistics.mode([len(line.cells) for line in first if line.cells] or [0])
    for line, following in itertools.pairwise(lines if len(lines) <= len(physical) else ()):
        spanned = physical[line.number - 1 : following.number - 1]
        if len(spanned) > 1 and _swallows_rows(spanned, separator, width):
            raise DesignError(
                f"a quote on line {line.number} makes one row of all the lines up to "
                f"{following.number - 1}; {_ABOUT_QUOTES}. If they are a note, put it on one line"
            )
    return lines[:-1], separator


def _swallows_rows(spanned: list[str], separator: str, width: int) -> bool:
    """Whether lines that quotes have joined are rows of their own, not a note of several lines."""
    mark = re.escape(separator)
    cell = rf' *+(?:"(?:[^"]|"")*+" *|(?!")[^{mark}]*+)'
    if not re.fullmatch(rf"{cell}(?:{mark}{cell})*", "\n".join(spanned)):
        return True
    first, *others = (_split(line, separator) for line in spanned)
    numeric = [position for position, text in enumerate(first[:width]) if is_number(text.strip())]

    def is_row(cells: list[str]) -> bool:
        # In prose, a comma is followed by a space.
        if width > 1 and first[1][:1] != " " and all(text[:1] == " " for text in cells[1:]):
            return False
        if numeric:
            return any(is_number(cells[position].strip() or "0") for position in numeric)
        return width > 1 or len(spanned) > 2  # two lines may be a name and its unit

    return len(first) >= width and any(len(cells) == width and is_row(cells) for cells in others)


def _split(line: str, separator: str) -> list[str]:
    return line.replace('"', "").split(None if separator == " " else separator)


def _separator(sample: str) -> str:
    """The one that splits the most rows into the same number of cells."""

    def agreement(separator: str) -> int:
        rows = csv.reader(io.StringIO(sample), delimiter=separator)
        widths = Counter(len(row) for row in itertools.islice(rows, 200) if len(row) > 1)
        return max(widths.values(), default=0)

    name, *rows = [line for line in sample.splitlines() if line.strip()][:200] or [""]
    if _is_spaced(name, rows):
        return " "
    if "," not in name and all(is_number(row.strip()) for row in rows):
        return "\t"  # one column, perhaps with decimal commas
    best = max("\t;,|", key=agreement)
    return best if agreement(best) else ","


def _is_spaced(first: str, rows: list[str]) -> bool:
    """Columns set apart by spaces alone. One column of "batch 7" or "1 200" is none."""
    if not rows or re.search(r"[\t;|]|(?<!\d),|,(?!\d)", "\n".join([first, *rows])):
        return False
    numbers = [sum(map(is_number, row.split())) for row in rows if not is_number(row.strip())]
    width = statistics.mode(len(row.split()) for row in rows)
    lines = (line.split() for line in (first, *rows))
    has_names = any(len(words) == width and not any(map(is_number, words)) for words in lines)
    return has_names and statistics.median(numbers or [0]) >= (1 if width > 2 else 2)
