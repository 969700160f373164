"""What a sheet of earlier runs says beside their settings: their results, and their numbers."""

import re
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from designlab.candidates.bookkeeping import Role, bookkeeping, columns_for
from designlab.candidates.candidates import Candidates
from designlab.candidates.columns import as_table
from designlab.errors import warn
from designlab.files.names import folded, listing, matching_names
from designlab.files.numbers import is_number


def _others(model: Candidates, table: pd.DataFrame) -> list[str]:
    return [name for name in table.columns if not matching_names(name, model.types)]


def _own(name: str, model: Candidates, table: pd.DataFrame) -> list[str]:
    """A run sheet's own column, which has underscores if a factor took its name."""
    return [other for other in _others(model, table) if folded(other).rstrip("_") == name]


def _are_numbers(cells: "pd.Series[Any]") -> NDArray[np.bool_]:
    if cells.dtype.kind in "biuf":
        return cells.notna().to_numpy()
    return np.array([is_number(str(cell).strip()) for cell in cells], dtype=bool)


def _are_blank(cells: "pd.Series[Any]") -> NDArray[np.bool_]:
    """Among numbers, a word such as NA or "failed" is no result either."""
    if (are_numbers := _are_numbers(cells)).any():
        return ~are_numbers
    return (cells.isna() | (cells.astype(str).str.strip() == "")).to_numpy()


def without_response(model: Candidates, runs: Any) -> tuple[str | None, NDArray[np.bool_]]:
    """The column of results, if there is one, and the rows that it leaves blank.

    It is `response` or the formula's left side, and otherwise the last numbers that were added.
    """
    table = as_table(runs)
    known = [*bookkeeping(table), *model.settings([0]).columns, "run", "block", "count", "weight"]
    added = [
        name
        for name in reversed(_others(model, table))
        if 2 * _are_numbers(table[name]).sum() > table[name].count()
        and not matching_names(name, known)
    ]
    named = _own("response", model, table) + matching_names(model._response or "", table.columns)
    filled = [
        name
        for name in (*named, *columns_for("results", table), *added)
        if not _are_blank(table[name]).all()
    ]
    name = next(iter(filled or named), None)
    return name, np.zeros(len(table), bool) if name is None else _are_blank(table[name])


def warn_of_blank_responses(model: Candidates, runs: Any, source: str) -> None:
    """A sheet that is all blank is a plan. Blanks beside results are likely to be failures."""
    name, blank = without_response(model, runs)
    if blank.any() and not blank.all():
        rows = f"row{'s' * int(blank.sum() > 1)} {listing(as_table(runs).index[blank], 8)}"
        warn(
            f"{source}: {blank.sum():,} of {len(blank):,} runs have no {name} ({rows}). They count "
            "as done, though a fit leaves them out. If they failed, leave them out here too "
            f"(--drop-blank, or dropna(subset={name!r}))"
        )


def largest_number(name: str, role: Role, model: Candidates, table: pd.DataFrame) -> int:
    """The largest run or block number in use, or 0."""
    names = {*_own(name, model, table), *columns_for(role, table)} & set(_others(model, table))
    labels = [str(label) for column in names for label in table[column].dropna().unique()]
    numbers = [re.fullmatch(r"\D*(\d{1,15})(?:\.0)?", label) for label in labels]
    return max((int(number[1]) for number in numbers if number), default=0)
