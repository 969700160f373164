"""Read a table from a file as people save it. Nothing in a file is ever evaluated."""

from __future__ import annotations

import io
import os
import re
from collections.abc import Collection
from functools import partial
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from designlab.errors import DesignError, warn
from designlab.names import matching_names
from designlab.tables.cells import Cells
from designlab.tables.delimited import delimited_lines
from designlab.tables.layout import Typed, find_table
from designlab.tables.numbers import possible_marks, to_numbers
from designlab.tables.spelling import remember_spelling

if TYPE_CHECKING:
    import pandas as pd

MAX_FILE_BYTES = 500 * 10**6
MAX_CELLS = 50_000_000
# A file that is read line by line takes many times its size in memory.
MAX_IRREGULAR_BYTES = 100 * 10**6
PARQUET = (".parquet", ".pq")
# A spreadsheet would run text that starts like this, so it is written after an apostrophe.
RUNS_AS_FORMULA = re.compile(r"'*(?:[=@\t\r]|[+-](?![+-]*$))")
_TOTALS = re.compile(r"(grand )?(total|sum)\w*:?", re.IGNORECASE)
_ZIP, _COMPOUND_FILE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"


def read_table(
    path: str | os.PathLike[str],
    *,
    sheet: str | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8-sig",
    text: Collection[str] = (),
) -> pd.DataFrame:
    """Read a CSV, TSV, xlsx or Parquet file. The frame's index holds each row's line in the file.

    A column becomes numbers when all its filled cells are numbers, and a workbook's booleans,
    dates and durations keep their types. Any other column, and those named in `text`, stay text.
    Only an empty cell is missing (NaN): "NA" is text. No row of data is dropped. `decimal` is
    "." or ",", and is needed only if the file leaves it in doubt. Parquet needs pyarrow, and keeps
    its own types.
    """
    table = read_with_remainder(Path(path), sheet, decimal, encoding, text)[0]
    if _ends_in_totals(table):
        warn(f"{path}: row {table.index[-1]} seems to hold totals, but is read as data; remove it")
    return table


def _ends_in_totals(table: pd.DataFrame) -> bool:
    if len(table) < 3 or not any(_TOTALS.fullmatch(str(cell)) for cell in table.iloc[-1]):
        return False
    numbers = table.select_dtypes("number")
    return bool(((numbers.iloc[:-1].sum() / numbers.iloc[-1] - 1).abs() < 1e-3).any())


def read_with_remainder(
    file: Path,
    sheet: str | None,
    decimal: str | None,
    encoding: str,
    text: Collection[str] = (),
    errors: str = "strict",
) -> tuple[pd.DataFrame, list[str]]:
    """The table, and in words, whatever else the file holds."""
    if decimal not in (None, ".", ","):
        raise DesignError(f'decimal must be "." or ",", not {decimal!r}')
    try:
        with _opened(file) as stream:
            return _table_in(stream, file.suffix.lower(), sheet, decimal, encoding, text, errors)
    except OSError as error:
        raise DesignError(f"cannot read {file}: {error.strerror}") from None
    except (UnicodeError, LookupError) as error:
        raise DesignError(
            f"{file}: {error}. Save it as 'CSV UTF-8', or name its encoding "
            "(--encoding cp1252, --encoding utf-16)"
        ) from None
    except DesignError as error:
        raise DesignError(f"{file}: {error}") from None


def _require_size(size: int, most: int, subject: str) -> None:
    if size > most:
        raise DesignError(
            f"{subject} is limited to {most // 10**6} MB; "
            "save larger sets of feature rows as a .npy file"
        )


def _opened(file: Path) -> IO[bytes]:
    _require_size(size := file.stat().st_size, MAX_FILE_BYTES, "a table")
    if file.suffix.lower() in (".xls", ".xlsb", ".ods", ".numbers"):
        raise DesignError(f"{file.suffix} files cannot be read; save it as .xlsx or .csv")
    if size and file.is_file():
        return file.open("rb")
    with file.open("rb") as pipe:
        content = pipe.read(MAX_FILE_BYTES + 1)
    _require_size(len(content), MAX_FILE_BYTES, "a table")
    return io.BytesIO(content)


def _table_in(
    stream: IO[bytes],
    kind: str,
    sheet: str | None,
    decimal: str | None,
    encoding: str,
    text: Collection[str],
    errors: str,
) -> tuple[pd.DataFrame, list[str]]:
    size = stream.seek(0, io.SEEK_END)
    stream.seek(max(size - 5, 0))
    end = stream.read()
    stream.seek(0)
    start = stream.read(4)
    stream.seek(0)
    if not size:
        raise DesignError("the file is empty")
    if start == _COMPOUND_FILE:
        raise DesignError(
            "this workbook has a password, or is an old .xls file; "
            "save it as .xlsx or .csv, without a password"
        )
    if kind in PARQUET or (start, end) == (b"PAR1", b"\0PAR1"):
        from designlab.tables.parquet import parquet_table

        return parquet_table(stream.read(), text, MAX_CELLS), []
    if start == _ZIP or kind in (".xlsx", ".xlsm"):
        from designlab.tables.workbook import workbook_lines

        _require_size(size, MAX_IRREGULAR_BYTES, "a workbook")
        (lines, remainder), separator = workbook_lines(stream.read(), sheet, decimal or "."), None
        numbers, cells, has_title = find_table(lines)
    else:
        (numbers, cells, has_title, separator), remainder = (
            _text(stream, size, encoding, errors),
            [],
        )
    remainder += ["text above the table"] * has_title
    as_text = {match for name in text for match in matching_names(name, cells)}
    return _typed_table(cells, numbers, decimal, as_text, separator), remainder


def _text(
    stream: IO[bytes], size: int, encoding: str, errors: str
) -> tuple[Any, dict[str, Cells], bool, str]:
    """What `find_table` gives, and the separator."""
    from designlab.tables.block import Irregular
    from designlab.tables.regular import regular_table

    try:
        return regular_table(stream, encoding, MAX_CELLS)
    except Irregular as cause:
        _require_size(size, MAX_IRREGULAR_BYTES, f"{cause}. Such a file")
    except UnicodeError:
        if size > MAX_IRREGULAR_BYTES:
            raise
    stream.seek(0)
    decoded = io.TextIOWrapper(io.BytesIO(stream.read()), encoding, errors).read()
    lines, separator = delimited_lines(decoded)
    return *find_table(lines), separator


def _typed_table(
    cells: dict[str, Cells],
    lines: Any,
    decimal: str | None,
    as_text: set[str],
    separator: str | None,
) -> pd.DataFrame:
    import pandas as pd

    distinct = {name: column.examples for name, column in cells.items()}
    marks = {name: "" if name in as_text else possible_marks(distinct[name]) for name in cells}
    # Columns that can be read in one way only speak for the rest of the file.
    proven = {mark for mark in marks.values() if len(mark) == 1}
    # Semicolons are the separator in countries where 139.750 is a whole number.
    may_group_by_points = "," in proven or (separator == ";" and not proven)
    columns, numeric = {}, {}
    for name, column in cells.items():
        # Our workbooks carry 1.50 as text, whatever mark is stated for the files beside them.
        stated = None if separator is None and marks[name] == "." else decimal
        dotted = "." in marks[name] and next((cell for cell in distinct[name] if "." in cell), "")
        # Left as text, such cells would pass for labels, so they are refused here.
        if dotted and "," not in dotted:
            in_doubt = marks[name] == ".," and decimal is None and may_group_by_points
            if in_doubt or (marks[name], stated) == (".", ","):
                raise DesignError(
                    f"row {lines[column.position(dotted)]}, column {name!r}: {dotted} is ambiguous "
                    "here; use one decimal mark, or state it (--decimal , or --decimal .)"
                )
        mark = _decimal_mark(distinct[name], marks[name], proven, stated)
        convert = partial(_values, mark=mark, is_text=name in as_text)
        columns[_unguarded(name)] = column.values(convert, mark)
        if mark:
            numeric[_unguarded(name)] = column, mark
    # Left apart, as pandas.read_csv leaves them, over 100 columns draw a warning at each insertion.
    table = pd.DataFrame(columns, index=pd.Index(lines, name="line"), copy=len(columns) > 50)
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


def _values(cells: list[Any], mark: str, is_text: bool) -> list[Any]:
    if not is_text and all(isinstance(cell, Typed) for cell in cells):
        return [cell.value for cell in cells]
    if mark and max(map(len, cells), default=0) < 400:
        numbers = to_numbers(cells, mark)
        # Longer whole numbers are identifiers, which floating point would round.
        if not cells or isinstance(numbers[0], float) or max(map(abs, numbers)) < 2**53:
            return numbers
    return list(map(_unguarded if "'" in "".join(cells) else str, cells))


def _unguarded(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and RUNS_AS_FORMULA.match(cell) else str(cell)
