"""Read a table from a file as people save it. Nothing in a file is ever evaluated."""

from __future__ import annotations

import csv
import io
import itertools
import math
import os
import re
import warnings
import zipfile
from collections import Counter
from collections.abc import Callable, Collection
from pathlib import Path
from typing import TYPE_CHECKING, Any

from designlab.errors import DesignError
from designlab.files.layout import Line, find_table
from designlab.files.names import listing, matching_names, tidy
from designlab.files.numbers import is_number, possible_marks, to_numbers
from designlab.files.spelling import remember_spelling

if TYPE_CHECKING:
    import pandas as pd

MAX_FILE_BYTES = 100 * 10**6
# A spreadsheet would run text that starts like this, so it is written after an apostrophe.
RUNS_AS_FORMULA = re.compile(r"'*(?:[=@\t\r]|[+-](?![+-]*$))")


def read_table(
    path: str | os.PathLike[str],
    *,
    sheet: str | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8-sig",
    text: Collection[str] = (),
) -> pd.DataFrame:
    """Read a CSV, TSV or xlsx file. The frame's index holds each row's line number in the file.

    A column becomes numbers when all its filled cells are numbers. Any other column, and those
    named in `text`, stay text. Only an empty cell is missing (NaN): "NA" is text. No row of
    data is dropped. `decimal` is "." or ",", and is needed only if the file leaves it in doubt.
    """
    if decimal not in (None, ".", ","):
        raise DesignError(f'decimal must be "." or ",", not {decimal!r}')
    file = Path(path)
    try:
        if file.stat().st_size > MAX_FILE_BYTES:
            raise DesignError(
                f"a table is limited to {MAX_FILE_BYTES // 10**6} MB; "
                "save larger sets of feature rows as a .npy file"
            )
        if file.suffix.lower() in (".xls", ".ods", ".numbers"):
            raise DesignError(f"{file.suffix} files cannot be read; save it as .xlsx or .csv")
        separator = None
        if file.suffix.lower() in (".xlsx", ".xlsm"):
            lines = _workbook_lines(file, sheet, decimal or ".")
        else:
            content = file.read_text(encoding=encoding)
            separator = _separator(content)
            lines = _delimited_lines(content, separator)
        numbers, cells = find_table(lines)
        as_text = {match for name in text for match in matching_names(name, cells)}
        return _typed_table(cells, numbers, decimal, as_text, separator)
    except OSError as error:
        raise DesignError(f"cannot read {file}: {error.strerror}") from None
    except (UnicodeError, LookupError) as error:
        raise DesignError(
            f"{file}: {error}. Save it as 'CSV UTF-8', or name its encoding "
            "(--encoding cp1252, --encoding utf-16)"
        ) from None
    except (DesignError, csv.Error) as error:
        raise DesignError(f"{file}: {error}") from None


def _separator(content: str) -> str:
    """The one that splits the most rows into the same number of cells."""

    def agreement(separator: str) -> int:
        rows = csv.reader(io.StringIO(content[:100_000]), delimiter=separator)
        widths = Counter(len(row) for row in itertools.islice(rows, 200) if len(row) > 1)
        return max(widths.values(), default=0)

    best = max("\t;,", key=agreement)
    name, *cells = content[:100_000].strip().splitlines()[:200] or [""]
    is_one_column = "," not in name and all(is_number(cell.strip() or "0") for cell in cells)
    return "\t" if is_one_column else best if agreement(best) else ","


def _delimited_lines(content: str, separator: str) -> list[Line]:
    # An unclosed quote would swallow the rest of the file, and this last line with it.
    end = "end of the file"
    clean: Callable[[str], str] = str.strip if content.isascii() else tidy
    reader = csv.reader(
        io.StringIO(f"{content}\n{end}"), delimiter=separator, skipinitialspace=True
    )
    lines, start = [], 1
    for row in reader:
        lines.append(Line(start, list(map(clean, row))))
        start = reader.line_num + 1
    if lines[-1].cells != [end]:
        raise DesignError(f"a quote on line {lines[-1].number} is never closed")
    return lines[:-1]


def _workbook_lines(file: Path, sheet: str | None, mark: str) -> list[Line]:
    import openpyxl

    def cell_text(value: object) -> str:
        if isinstance(value, float):
            return repr(value).replace(".", mark)
        return "" if value is None else tidy(str(value))

    sheets = {}
    try:
        with warnings.catch_warnings(), file.open("rb") as stream:
            warnings.simplefilter("ignore", UserWarning)  # about styles, which are not read
            for page in openpyxl.load_workbook(stream, read_only=True, data_only=True).worksheets:
                page.reset_dimensions()  # some programs record a wrong size
                rows = [list(map(cell_text, row)) for row in page.iter_rows(values_only=True)]
                if any(map(any, rows)) and (sheet or page.sheet_state == "visible"):
                    sheets[page.title] = rows
    except (zipfile.BadZipFile, KeyError, ValueError, SyntaxError) as error:
        raise DesignError(f"this is not a readable xlsx workbook ({error})") from None
    chosen = list(sheets) if sheet is None else matching_names(sheet, sheets)
    if not sheets:
        return []
    if sheet is None and len(chosen) > 1:
        chosen = [title for title in chosen if not _holds_only_notes(sheets[title])] or chosen
    if len(chosen) != 1:
        raise DesignError(f"choose one of the sheets {listing(sheets)} (--sheet NAME)")
    rows = sheets[chosen[0]]
    width = max(map(len, rows))
    return [Line(number, row + [""] * (width - len(row))) for number, row in enumerate(rows, 1)]


def _holds_only_notes(rows: list[list[str]]) -> bool:
    wide_rows = sum(len(row) - row.count("") > 1 for row in rows)
    return wide_rows < 2 and not any(is_number(cell) for row in rows for cell in row)


def _typed_table(
    cells: dict[str, list[str]],
    lines: list[int],
    decimal: str | None,
    as_text: set[str],
    separator: str | None,
) -> pd.DataFrame:
    import pandas as pd

    distinct = {name: [*filter(None, dict.fromkeys(column))] for name, column in cells.items()}
    marks = {name: "" if name in as_text else possible_marks(distinct[name]) for name in cells}
    # Columns that can be read in one way only speak for the rest of the file.
    proven = {mark for mark in marks.values() if len(mark) == 1}
    # Semicolons are the separator in countries where 139.750 is a whole number.
    may_group_by_points = "," in proven or (separator == ";" and not proven)
    columns, numeric = {}, {}
    for name, column in cells.items():
        dotted = next((cell for cell in distinct[name] if "." in cell), None)
        # Left as text, such cells would pass for labels, so they are refused here.
        if dotted and "." in marks[name] and "," not in dotted:
            in_doubt = marks[name] == ".," and decimal is None and may_group_by_points
            if in_doubt or (marks[name], decimal) == (".", ","):
                raise DesignError(
                    f"row {lines[column.index(dotted)]}, column {name!r}: {dotted} is ambiguous "
                    "here; use one decimal mark, or state it (--decimal , or --decimal .)"
                )
        mark = _decimal_mark(distinct[name], marks[name], proven, decimal)
        values = _values(distinct[name], mark)
        columns[_unguarded(name)] = [values.get(cell, math.nan) for cell in column]
        if mark:
            numeric[_unguarded(name)] = column, mark
    table = pd.DataFrame(columns, index=pd.Index(lines, name="line"))
    remember_spelling(table, numeric)
    return table


def _decimal_mark(cells: list[str], possible: str, proven: set[str], stated: str | None) -> str:
    """The mark to read a column with, or "" to leave it as text."""
    if stated:
        return stated if stated in possible else ""
    if possible == ".,":
        if any("," in cell for cell in cells):
            return "," if proven == {","} else ""
        return "."
    # Among numbers like 0.5, the comma in 1,250 may be a slip. In 1,250.5 it is not.
    grouped = [cell for cell in cells if ("," if possible == "." else ".") in cell]
    is_plain = not grouped or any(cell.count(",") + cell.count(".") > 1 for cell in grouped)
    return possible if is_plain else ""


def _values(cells: list[str], mark: str) -> dict[str, Any]:
    if mark and max(map(len, cells), default=0) < 400:
        numbers = to_numbers(cells, mark)
        # Longer whole numbers are identifiers, which floating point would round.
        if not cells or isinstance(numbers[0], float) or max(map(abs, numbers)) < 2**53:
            return dict(zip(cells, numbers, strict=True))
    return {cell: _unguarded(cell) for cell in cells}


def _unguarded(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and RUNS_AS_FORMULA.match(cell) else cell
