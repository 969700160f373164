"""The rules that keep a new sheet, or predictions, from replacing anything of value."""

import os
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from designlab.errors import DesignError
from designlab.names import matching_names
from designlab.sheets.columns import BLOCK_COLUMN, REPEATS, RESPONSE, RUN, SOURCE_ROW
from designlab.sheets.record import Record, record_path, replaced_record, sheets_relying_on
from designlab.strata import INDIVIDUAL, PLOT_COLUMNS
from designlab.tables.atomic import replacing
from designlab.tables.writing import columns_lost, replaced_table, require_nothing_lost, write_table
from designlab.wording import listing


def holds_blank_sheet(path: str, responses: Sequence[str] = (RESPONSE,)) -> bool:
    """True for a run sheet not yet filled in, and False for weights or for no file at all.

    Only those may be replaced, so any other file is refused.
    """
    record, old = replaced_record(path), replaced_table(Path(path))
    if old is None:
        return False
    if record and record.responses and set(record.responses) <= set(old.columns):
        responses = record.responses
    elif old.columns[-1].rstrip("_") == RESPONSE and not set(responses) <= set(old.columns):
        responses = [RESPONSE]
    first, last = (old.columns[position].rstrip("_") for position in (0, -1))
    cells = old.iloc[:, -1]
    results = old.iloc[:, -len(responses) :]
    is_sheet = [first, *(name.rstrip("_") for name in results.columns)] == [
        RUN,
        *(name.rstrip("_") for name in responses),
    ]
    if is_sheet and results.isna().all(axis=None):
        if old.iloc[:, 0].dtype.kind != "i":
            raise DesignError(
                f"{path} has a row without a run number, such as a note, which would be lost; "
                "choose another name, or delete the file"
            )
        return True
    is_weights = last == REPEATS[1] and not (record and last in record.responses)
    if is_weights and cells.dtype.kind in "fi" and abs(cells.sum() - 1) < 1e-9:
        return False
    content = "responses" if last in (RESPONSE, *responses) else "data"
    raise DesignError(f"{path} already holds {content}; choose another name, or delete the file")


def write_sheet(
    frame: pd.DataFrame,
    path: str,
    responses: Sequence[str] = (RESPONSE,),
    record: Record | None = None,
) -> bool:
    """With its record, unless the sheet goes to a pipe. Returns whether that was written."""
    if holds_blank_sheet(path, responses):
        # Results may have been typed into a column of the user's own.
        own = (RUN, BLOCK_COLUMN, SOURCE_ROW, *PLOT_COLUMNS, INDIVIDUAL)
        added = [name for name in columns_lost(frame, Path(path)) if name not in own]
        if added:
            raise DesignError(
                f"{path} holds values in {listing(added)}, which would be lost; "
                "choose another name, or delete the file"
            )
    for copy in sheets_relying_on(path):
        with replacing(record_path(copy)) as stream:
            stream.write(record_path(path).read_bytes())
    is_file = os.path.isfile(path) or not os.path.exists(path)
    if record is None or not is_file or os.path.abspath(path).startswith("/dev/std"):
        write_table(frame, path, overwrite=True)
        record_path(path).unlink(missing_ok=True)  # it spoke of the sheet that was there
        return False
    with replacing(record_path(path)) as stream:  # if either write fails, both files stay
        stream.write(record.to_bytes())
        stream.flush()
        write_table(frame, path, overwrite=True)
    return True


def write_predictions(predictions: pd.DataFrame, responses: Sequence[str], path: str) -> None:
    """Responses that came along with the settings are no excuse for replacing other responses."""
    along = [name for each in responses for name in matching_names(each, predictions.columns)]
    require_nothing_lost(predictions.drop(columns=along), Path(path))
    write_table(predictions, path)


def require_page_name(path: str | os.PathLike[str]) -> None:
    """This keeps a report from replacing a sheet of results."""
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise DesignError(f"the report's name must end in .html, and {os.fspath(path)!r} does not")
