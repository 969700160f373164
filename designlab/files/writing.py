"""Write a table so that text stays text and no earlier result is lost."""

from __future__ import annotations

import csv
import io
import math
import os
from pathlib import Path
from typing import TYPE_CHECKING

from designlab.errors import DesignError
from designlab.files.atomic import replacing
from designlab.files.names import listing, matching_names
from designlab.files.reading import RUNS_AS_FORMULA, read_table

if TYPE_CHECKING:
    import pandas as pd

MAX_SHEET_ROWS = 2**20 - 1
Cell = str | int | float | None


def write_table(
    frame: pd.DataFrame, path: str | os.PathLike[str], *, overwrite: bool = False
) -> None:
    """Write the columns as xlsx, as TSV, or (for any other extension) as CSV, in one atomic step.

    Text is never written as a spreadsheet formula, and `read_table` gives it back unchanged.
    Unless `overwrite` is set, a file is not replaced if it has values in a column that `frame`
    lacks or leaves empty, as a run sheet with responses has.
    """
    file = Path(path)
    if file.suffix.lower() in (".xls", ".xlsm", ".ods", ".npy"):
        raise DesignError(f"cannot write {file.suffix} files; use .csv, .tsv or .xlsx")
    if not overwrite and (lost := columns_lost(frame, file)):
        raise DesignError(
            f"{file} already holds values in {listing(lost)}, which would be lost; "
            "choose another name"
        )
    cells = frame.astype(object).where(frame.notna(), None).itertuples(index=False, name=None)
    rows: list[list[Cell]] = [[str(name) for name in frame.columns]]
    rows += [list(map(_cell, row)) for row in cells]
    with replacing(file) as stream:
        if file.suffix.lower() == ".xlsx":
            stream.write(_workbook(rows))
        else:
            stream.write(_delimited(rows, "\t" if file.suffix.lower() == ".tsv" else ","))


def replaced_table(file: Path) -> pd.DataFrame | None:
    """What writing to this file would replace. One that is no table is refused."""
    if not os.path.isfile(file) or file.stat().st_size == 0:
        return None
    try:
        return read_table(file)
    except DesignError as error:
        raise DesignError(
            f"{file} exists and may hold results, so it is not replaced; choose another name "
            f"({error})"
        ) from None


def columns_lost(frame: pd.DataFrame, file: Path) -> list[str]:
    """The columns of an existing file that hold values, where `frame` has none."""

    def filled(table: pd.DataFrame) -> list[str]:
        return [str(name) for name, cells in table.items() if cells.notna().any()]

    old, kept = replaced_table(file), filled(frame)
    return [] if old is None else [name for name in filled(old) if not matching_names(name, kept)]


def without_float_noise(number: float) -> float:
    """0.03 for 0.030000000000000002, while 1/3 keeps all its digits."""
    short = float(f"{number:.15g}")
    return short if short == float(f"{number:.13g}") else number


def _cell(value: object) -> Cell:
    if value is None or (isinstance(value, int) and not isinstance(value, bool)):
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
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

    if len(rows) - 1 > MAX_SHEET_ROWS:
        raise DesignError(f"an xlsx sheet holds at most {MAX_SHEET_ROWS:,} rows; write a .csv")
    workbook = openpyxl.Workbook()
    sheet = workbook.active
    for number, row in enumerate(rows, 1):
        for position, value in enumerate(row, 1):
            if isinstance(value, str) and ILLEGAL_CHARACTERS_RE.search(value):
                raise DesignError(f"xlsx cannot hold the control character in {value!r}")
            cell = sheet.cell(number, position, value)
            if isinstance(value, str):
                cell.data_type = "s"
                cell.quotePrefix = bool(RUNS_AS_FORMULA.match(value))
    for header in sheet[1]:
        sheet.column_dimensions[header.column_letter].width = max(10, len(header.value) + 3)
    sheet.freeze_panes = "A2"
    stream = io.BytesIO()
    workbook.save(stream)
    return stream.getvalue()
