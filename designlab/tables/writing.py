"""Write a table so that text stays text and no earlier result is lost."""

from __future__ import annotations

import csv
import datetime as dt
import io
import math
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from designlab.errors import DesignError
from designlab.names import matching_names
from designlab.tables.atomic import replacing
from designlab.tables.reading import PARQUET, RUNS_AS_FORMULA, read_with_remainder
from designlab.wording import listing

if TYPE_CHECKING:
    import pandas as pd

MAX_SHEET_ROWS = 2**20 - 1
_MAX_CELL_LENGTH = 2**15 - 1
Cell = str | int | float | dt.date | dt.time | dt.timedelta | None


def write_table(
    frame: pd.DataFrame, path: str | os.PathLike[str], *, overwrite: bool = False
) -> None:
    """Write the columns as xlsx, as TSV, or (for any other extension) as CSV, in one atomic step.

    The extension of a format that is not written, such as Parquet, is refused.
    Text is never written as a spreadsheet formula, and `read_table` gives it back unchanged.
    Unless `overwrite` is set, a file is not replaced if it has values in a column that `frame`
    lacks or leaves empty, as a run sheet with responses has.
    """
    file = Path(path)
    if file.suffix.lower() in (".xls", ".xlsm", ".ods", ".npy", *PARQUET):
        raise DesignError(f"cannot write {file.suffix} files; use .csv, .tsv or .xlsx")
    if not overwrite:
        require_nothing_lost(frame, file)
    cells = frame.astype(object).where(frame.notna(), None).itertuples(index=False, name=None)
    rows: list[list[Cell]] = [[str(name) for name in frame.columns]]
    rows += [list(map(_cell, row)) for row in cells]
    with replacing(file) as stream:
        if file.suffix.lower() == ".xlsx":
            stream.write(_workbook(rows))
        else:
            stream.write(_delimited(rows, "\t" if file.suffix.lower() == ".tsv" else ","))


def replaced_table(
    file: Path,
    names: Iterable[str] = (),
    *,
    decimal: str | None = None,
    encoding: str = "utf-8-sig",
) -> pd.DataFrame | None:
    """What writing to this file would replace. One that is no table, or more than one, is refused.

    Letters that the encoding lacks do not matter here, and are no bar to matching `names`.
    """
    if not os.path.isfile(file) or file.stat().st_size == 0:
        return None
    try:
        table, remainder = read_with_remainder(file, None, decimal, encoding, errors="replace")
    except DesignError as error:
        raise DesignError(
            f"{file} exists and may hold results, so it is not replaced; choose another name "
            f"({error})"
        ) from None
    if remainder:
        raise DesignError(
            f"{file} also holds {listing(remainder)}, which would be lost; choose another name"
        )
    garbled = {name.encode("ascii", "ignore"): name for name in names if name not in table}
    return table.rename(
        columns=lambda old: (
            garbled.get(old.encode("ascii", "ignore"), old) if "\ufffd" in old else old
        )
    )


def columns_lost(frame: pd.DataFrame, file: Path) -> list[str]:
    """The columns of an existing file that hold values, where `frame` has none."""

    def filled(table: pd.DataFrame) -> list[str]:
        return [str(name) for name, cells in table.items() if cells.notna().any()]

    old, kept = replaced_table(file, filled(frame)), filled(frame)
    return [] if old is None else [name for name in filled(old) if not matching_names(name, kept)]


def require_nothing_lost(frame: pd.DataFrame, file: Path) -> None:
    if lost := columns_lost(frame, file):
        raise DesignError(
            f"{file} already holds values in {listing(lost)}, which would be lost; "
            "choose another name"
        )


def without_float_noise(number: float) -> float:
    """0.03 for 0.030000000000000002, while 1/3 keeps all its digits."""
    short = float(f"{number:.15g}")
    return short if short == float(f"{number:.13g}") else number


def _cell(value: Any) -> Cell:
    if isinstance(value, dt.timedelta):
        return dt.timedelta(value.days, value.seconds, value.microseconds)  # not pandas' own
    if value is None or isinstance(value, int | dt.date | dt.time):
        return value
    if isinstance(value, float) and math.isfinite(value):
        number = without_float_noise(float(value))
        return int(number) if number.is_integer() and abs(number) < 1e15 else number
    return str(value)


def _delimited(rows: list[list[Cell]], separator: str) -> bytes:
    def guarded(cell: Cell) -> Cell:
        return f"'{cell}" if isinstance(cell, str) and RUNS_AS_FORMULA.match(cell) else cell

    stream = io.StringIO()
    csv.writer(stream, delimiter=separator).writerows(map(guarded, row) for row in rows)
    content = stream.getvalue()
    # Excel takes a file for UTF-8 only if it starts with a byte-order mark.
    return content.encode("ascii" if content.isascii() else "utf-8-sig", "replace")


def _workbook(rows: list[list[Cell]]) -> bytes:
    import openpyxl

    if len(rows) - 1 > MAX_SHEET_ROWS:
        raise DesignError(f"an xlsx sheet holds at most {MAX_SHEET_ROWS:,} rows; write a .csv")
    workbook = openpyxl.Workbook()
    sheet = workbook.active
    for number, row in enumerate(rows, 1):
        for position, value in enumerate(row, 1):
            _fill(sheet.cell(number, position), value)
    for header in sheet[1]:
        # A date that is too wide for its column is shown as ####.
        least = 20 if rows[1:] and header.offset(1).is_date else 10
        sheet.column_dimensions[header.column_letter].width = max(least, len(header.value) + 3)
    sheet.freeze_panes = "A2"
    stream = io.BytesIO()
    workbook.save(stream)
    return stream.getvalue()


def _fill(cell: Any, value: Cell) -> None:
    # A spreadsheet keeps 15 digits of a number, and no time zone.
    if (isinstance(value, int) and abs(value) >= 10**15) or getattr(value, "tzinfo", None):
        value = str(value)
    if isinstance(value, str):
        if re.search(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]", value):
            raise DesignError(f"xlsx cannot hold the control character in {value!r}")
        # In a workbook, _x0041_ stands for A.
        text = re.sub("_(?=x[0-9A-Fa-f]{4}_)", "_x005F_", value)
        if len(text) > _MAX_CELL_LENGTH:
            raise DesignError(f"an xlsx cell holds {_MAX_CELL_LENGTH:,} characters; write a .csv")
        cell.value, cell.data_type = text, "s"
        cell.quotePrefix = bool(RUNS_AS_FORMULA.match(value))
    elif isinstance(value, float):
        cell.value, cell.data_type = repr(value), "n"  # openpyxl would round it to 16 digits
    else:
        cell.value = value
