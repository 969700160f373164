"""What a sheet of earlier runs says beside their settings: their results, and their numbers."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from designlab.errors import warn
from designlab.models.candidate_set import CandidateSet
from designlab.models.transform import column_behind
from designlab.names import matching_names, sheet_column
from designlab.sheets.columns import BLOCK_COLUMN, REPEATS, RESPONSE, RUN, plain_name
from designlab.sheets.groups import PLOT_ROLES, grouping_in, plot_columns
from designlab.tables.bookkeeping import Role, bookkeeping, columns_for
from designlab.tables.columns import as_table
from designlab.tables.numbers import is_number
from designlab.wording import listing


def _others(candidates: CandidateSet, table: pd.DataFrame) -> list[str]:
    return [
        name for name in table.columns if not matching_names(name, candidates.described().types)
    ]


def _own(name: str, candidates: CandidateSet, table: pd.DataFrame) -> list[str]:
    """A run sheet's own column, which has underscores if a factor took its name."""
    return [other for other in _others(candidates, table) if plain_name(other) == name]


def _several(candidates: CandidateSet, table: pd.DataFrame) -> list[str]:
    """The columns of a model's several responses."""
    return [
        own for name in candidates.model.responses for own in matching_names(name, table.columns)
    ]


def _are_numbers(cells: "pd.Series[Any]") -> NDArray[np.bool_]:
    if cells.dtype.kind in "biuf":
        return cells.notna().to_numpy()
    return np.array([is_number(str(cell).strip()) for cell in cells], dtype=bool)


def _are_blank(cells: "pd.Series[Any]") -> NDArray[np.bool_]:
    """Among numbers, a word such as NA or "failed" is no result either."""
    if (are_numbers := _are_numbers(cells)).any():
        return ~are_numbers
    return (cells.isna() | (cells.astype(str).str.strip() == "")).to_numpy()


def _empty_cells(table: pd.DataFrame, several: list[str]) -> NDArray[np.bool_]:
    """For each response. A number in any of them makes the words in all of them blanks."""
    return _are_blank(pd.concat([table[name] for name in several])).reshape(len(several), -1)


def without_response(candidates: CandidateSet, runs: Any) -> tuple[str | None, NDArray[np.bool_]]:
    """The column of results, if there is one, and the rows that it leaves blank.

    It is `response` or the formula's left side, and otherwise the last numbers that were added.
    """
    table = as_table(runs)
    if several := _several(candidates, table):
        return " or ".join(several), np.asarray(_empty_cells(table, several).all(axis=0))
    known = [*bookkeeping(table), *candidates.domain.names, RUN, BLOCK_COLUMN, *REPEATS]
    added = [
        name
        for name in reversed(_others(candidates, table))
        if 2 * _are_numbers(table[name]).sum() > table[name].count()
        and not matching_names(name, known)
    ]
    named = _own(RESPONSE, candidates, table) + matching_names(
        column_behind(candidates.model.response or "", table.columns), table.columns
    )
    filled = [
        name
        for name in (*named, *columns_for("results", table), *added)
        if not _are_blank(table[name]).all()
    ]
    name = next(iter(filled or named), None)
    return name, np.zeros(len(table), bool) if name is None else _are_blank(table[name])


def warn_of_blank_responses(candidates: CandidateSet, runs: Any, source: str) -> None:
    """A sheet that is all blank is a plan. Blanks beside results are likely to be failures."""
    table, responses = as_table(runs), candidates.model.responses
    name, blank = without_response(candidates, table)
    absent = [each for each in responses if not matching_names(each, table.columns)]
    if 0 < len(absent) < len(responses) and not blank.all():
        warn(f"{source}: there is no column {listing(absent)}, so that counts as not measured")
    if blank.any() and not blank.all():
        rows = f"row{'s' * int(blank.sum() > 1)} {listing(table.index[blank], 8)}"
        warn(
            f"{source}: {blank.sum():,} of {len(blank):,} runs have no {name} ({rows}). They count "
            "as done, though a fit leaves them out. If they failed, leave them out here too "
            f"(--drop-blank, or dropna(subset={name!r}))"
        )


def next_numbers(candidates: CandidateSet, sheets: Iterable[Any], n_done: int) -> dict[str, int]:
    """For the first new run, block and plots. Failed or deleted runs do not free their numbers."""
    tables = [as_table(sheet) for sheet in sheets if hasattr(sheet, "columns")]

    def used(name: str, role: Role) -> Iterator[int]:
        for table in tables if candidates.public is not None else ():
            names = {*_own(name, candidates, table), *columns_for(role, table)}
            for column in names & set(_others(candidates, table)):
                for label in table[column].dropna().unique():
                    if number := re.fullmatch(r"\D*(\d{1,15})(?:\.0)?", str(label)):
                        yield int(number[1])

    roles: dict[str, Role] = {BLOCK_COLUMN: "blocks", **PLOT_ROLES}
    firsts = {name: max([0, *used(name, role)]) + 1 for name, role in roles.items()}
    return firsts | {RUN: max([n_done, *used(RUN, "run order")]) + 1}


def counted_runs(
    candidates: CandidateSet, sheet: pd.DataFrame, source: str, drop_blank: bool
) -> pd.DataFrame:
    """The settings and plots of the runs that count, without results to warn of a second time."""
    if drop_blank:
        response, blank = without_response(candidates, sheet)
        if response is None:
            warn(f"--drop-blank finds no results in {source}; name their column {RESPONSE!r}")
        sheet = sheet[~blank]
    else:
        warn_of_blank_responses(candidates, sheet, source)
    runs = sheet.drop(columns=_others(candidates, sheet)) if candidates.model.columns else sheet
    if several := _several(candidates, sheet):
        cells = np.where(_empty_cells(sheet, several), np.nan, 0)
        runs = runs.assign(**dict(zip(several, cells, strict=True)))
    plots = plot_columns(candidates, sheet)
    if (grouping := grouping_in(candidates, sheet, list(plots.values()), BLOCK_COLUMN)) is None:
        return runs
    names = [sheet_column(own, list(candidates.described().types)) for own in plots]
    return runs.assign(**dict(zip(names, grouping.labels.T, strict=True)))
