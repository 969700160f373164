"""Find the table among a file's rows: below any title, without empty rows or columns."""

import statistics
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from designlab.errors import DesignError
from designlab.tables.cells import Cells
from designlab.tables.numbers import is_number

# Only so many filled lines have a say in where the table is.
LINES_WEIGHED = 200


class Typed(str):
    """The text of a workbook's boolean, date, time or duration, which also keeps its value."""

    def __init__(self, value: object) -> None:
        self.value = value


class Uncalculated(str):
    """A formula that was saved without its value."""


class Line(NamedTuple):
    number: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return len(self.cells) - self.cells.count("")

    @property
    def extent(self) -> int:
        return max(position for position, cell in enumerate(self.cells, 1) if cell)

    @property
    def has_numbers(self) -> bool:
        return any(map(is_number, self.cells))


def _header_position(lines: list[Line]) -> int:
    typical = statistics.median_high(line.filled for line in lines[:LINES_WEIGHED])
    first = next(position for position, line in enumerate(lines) if line.filled >= typical)
    # Notes as wide as the table: the header is the text between an empty row and the numbers.
    data = next((position for position, line in enumerate(lines[:20]) if line.has_numbers), 0)
    is_numeric = typical > 1 and all(line.has_numbers for line in lines[data:20])
    if is_numeric and data - 1 > first and lines[data - 1].number - lines[data - 2].number > 1:
        return data - 1
    if first == 0:
        return 0
    # A header may be short of a name or two: R and pandas leave out the first.
    above = lines[first - 1]
    lacks_only_first = not above.cells[0] and above.filled == typical - 1
    names_most = above.filled > max(1, typical / 2) and lines[first].has_numbers
    return first - 1 if lacks_only_first or names_most else first


def _require_calculated(lines: list[Line]) -> None:
    for line in lines:
        if Uncalculated in map(type, line.cells):
            position = list(map(type, line.cells)).index(Uncalculated)
            raise DesignError(
                f"row {line.number}, column {lines[0].cells[position]!r}: the formula "
                f"{line.cells[position]} was never calculated; open the workbook in a "
                "spreadsheet, recalculate it and save it"
            )


def _require_names(header: Line, body: list[Line]) -> None:
    if not body:
        raise DesignError("there is a header, but there are no rows of data")
    numeric = [
        name for name, cell in zip(header.cells, body[0].cells, strict=False) if is_number(cell)
    ]
    named = [name for name in numeric if name]
    counts_columns = len(named) > 1 and named == [str(n) for n in range(len(named))]
    if named and all(map(is_number, named)) and not counts_columns:
        raise DesignError(
            f"line {header.number} holds numbers where the names of the columns belong; "
            "add a header row with one name for each column"
        )
    repeated = [name for name, count in Counter(header.cells).items() if name and count > 1]
    if repeated:
        raise DesignError(f"two columns on line {header.number} are both named {repeated[0]!r}")


def _require_aligned(header: Line, body: list[Line]) -> None:
    width, least = len(header.cells), header.extent
    for line in body:
        if len(line.cells) > width and line.extent > width:
            hint = "; put quotes around a value that holds the separator, such as a decimal comma"
        elif len(line.cells) < least:
            hint = f" (it starts with {line.cells[0]!r}); complete or remove that line"
        else:
            continue
        raise DesignError(
            f"line {line.number} has {len(line.cells)} cells, but the header on line "
            f"{header.number} has {least}{hint}"
        )


def header_and_body(lines: list[Line]) -> tuple[Line, list[Line]]:
    lines = [line for line in lines if any(line.cells)]
    if not lines:
        raise DesignError("the file is empty")
    header, *body = lines[_header_position(lines) :]
    _require_calculated([header, *body])
    _require_names(header, body)
    _require_aligned(header, body)
    return header, body


def named_columns(header: Line, columns: Iterable[Cells]) -> dict[str, Cells]:
    return {
        name or f"Unnamed: {position}": cells
        for position, (name, cells) in enumerate(zip(header.cells, columns, strict=True))
        if name or cells.examples
    }


def find_table(lines: list[Line]) -> tuple[list[int], dict[str, Cells], bool]:
    """The line of each row of data, the columns, and whether there is text above the header."""
    header, body = header_and_body(lines)
    columns = (
        Cells([line.cells[position] if position < len(line.cells) else "" for line in body])
        for position in range(len(header.cells))
    )
    has_title = any(any(line.cells) for line in lines if line.number < header.number)
    return [line.number for line in body], named_columns(header, columns), has_title
