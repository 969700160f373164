"""The rules that keep a new sheet, or predictions, from replacing anything of value."""

import os
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from designlab.errors import DesignError
from designlab.names import matching_names
from designlab.sheets.columns import OWN_COLUMNS, REPEATS, RESPONSE, RUN
from designlab.strata import INDIVIDUAL, PLOT_COLUMNS
from designlab.tables.writing import columns_lost, replaced_table, require_nothing_lost, write_table
from designlab.wording import listing


def holds_blank_sheet(path: str, responses: Sequence[str] = (RESPONSE,)) -> bool:
    """True for a run sheet not yet filled in, and False for weights or for no file at all.

    Only those may be replaced, so any other file is refused.
    """
    old = replaced_table(Path(path))
    if old is None:
        return False
    first, last = (old.columns[position].rstrip("_") for position in (0, -1))
    cells = old.iloc[:, -1]
    results = old.iloc[:, -len(responses) :]
    is_sheet = [first, *(name.rstrip("_") for name in results.columns)] == [RUN, *responses]
    if is_sheet and results.isna().all(axis=None):
        if old.iloc[:, 0].dtype.kind != "i":
            raise DesignError(
                f"{path} has a row without a run number, such as a note, which would be lost; "
                "choose another name, or delete the file"
            )
        return True
    if last == REPEATS[1] and cells.dtype.kind in "fi" and abs(cells.sum() - 1) < 1e-9:
        return False
    content = "responses" if last in (RESPONSE, *responses) else "data"
    raise DesignError(f"{path} already holds {content}; choose another name, or delete the file")


def write_sheet(frame: pd.DataFrame, path: str, responses: Sequence[str] = (RESPONSE,)) -> None:
    if holds_blank_sheet(path, responses):
        # Results may have been typed into a column of the user's own.
        own = (*OWN_COLUMNS, *PLOT_COLUMNS, INDIVIDUAL)
        added = [name for name in columns_lost(frame, Path(path)) if name not in own]
        if added:
            raise DesignError(
                f"{path} holds values in {listing(added)}, which would be lost; "
                "choose another name, or delete the file"
            )
    write_table(frame, path, overwrite=True)


def write_predictions(predictions: pd.DataFrame, response: str, path: str) -> None:
    """Responses that came along with the settings are no excuse for replacing other responses."""
    require_nothing_lost(
        predictions.drop(columns=matching_names(response, predictions.columns)), Path(path)
    )
    write_table(predictions, path)


def require_page_name(path: str | os.PathLike[str]) -> None:
    """This keeps a report from replacing a sheet of results."""
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise DesignError(f"the report's name must end in .html, and {os.fspath(path)!r} does not")
