"""The columns that designlab adds to a table of runs, and the one that gives a sheet's blocks."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from designlab.checks import Indices
from designlab.errors import DesignError
from designlab.models.candidate_set import CandidateSet
from designlab.names import find_name, folded, matching_names, sheet_column
from designlab.strata import PLOT_COLUMNS
from designlab.tables.bookkeeping import columns_for
from designlab.tables.columns import describe, label_text
from designlab.wording import listing

RUN, BLOCK_COLUMN, SOURCE_ROW, RESPONSE = OWN_COLUMNS = ("run", "block", "source_row", "response")
# A table with one row for each distinct run has one of these.
REPEATS = ("count", "weight")
# Added to the name of a user's column that would pass for one of ours.
MOVED_ASIDE = " (source)"


def plain_name(name: str) -> str:
    """Without the underscores that `sheet_column` may have added."""
    return folded(name).rstrip("_")


def with_column(frame: pd.DataFrame, name: str, cells: Any, *, first: bool = False) -> pd.DataFrame:
    frame = frame.copy()
    frame.insert(0 if first else frame.shape[1], sheet_column(name, list(frame.columns)), cells)
    return frame


def moved_aside(table: pd.DataFrame, ours: Sequence[str]) -> pd.DataFrame:
    """The user's own columns of these names move aside, so that ours always mean the same."""
    taken = [name for own in ours for name in matching_names(own, table.columns)]
    return table.rename(columns={name: name + MOVED_ASIDE for name in taken})


def side_by_side(
    settings: pd.DataFrame, responses: Sequence[tuple[str, dict[str, Any]]], **more: Any
) -> pd.DataFrame:
    """The settings, with each response's figures under names such as yield_predicted."""
    columns: dict[str, Any] = {}
    for response, figures in responses:
        own = sheet_column(response, [name.removesuffix("_predicted") for name in columns])
        columns |= {f"{own}_{name}": cells for name, cells in figures.items()}
    return moved_aside(settings, [*columns, *more]).assign(**columns, **more)


def response_columns(candidates: CandidateSet, named: Any = None) -> Sequence[str]:
    """Those of a run sheet that are to be filled in."""
    own = candidates.model.responses if candidates.public is not None else ()
    if not (names := [named] if isinstance(named, str) else list(named or ())):
        return own or [RESPONSE]
    if own:
        raise DesignError(f"the mean function names its own responses: {listing(own)}")
    taken = [RUN, BLOCK_COLUMN, SOURCE_ROW, *PLOT_COLUMNS]
    for name in names:
        if not (isinstance(name, str) and name.strip()):
            raise DesignError(f"responses must be the names of columns, not {name!r}")
        if matching_names(name, [*taken, *(candidates.public.types if candidates.public else ())]):
            raise DesignError(
                f"the sheet has a column {name!r} already; give the response another name"
            )
        taken.append(name)
    return names


def require_column_name(block: object) -> None:
    if not isinstance(block, str | None):
        raise DesignError(f"block must be a column's name or None, not {type(block).__name__}")


def block_column(candidates: CandidateSet, table: pd.DataFrame, block: str | None) -> str | None:
    """Only the default column may be absent, wholly empty, or named as another program does."""
    factors = [factor.name for factor in candidates.factors]
    require_column_name(block)
    if block == BLOCK_COLUMN:
        names = matching_names(sheet_column(block, factors), table.columns)
        # Beside source_row, such columns only came along from the table of candidates.
        if not matching_names(SOURCE_ROW, table.columns):
            others = [*columns_for("blocks", table), *matching_names("blocks", table.columns)]
            names += [name for name in others if not matching_names(name, factors)]
        block = next((name for name in names if table[name].notna().any()), None)
    elif block is not None and matching_names(block, factors):
        raise DesignError(f"{block!r} gives the blocks, so it cannot be a factor of the model too")
    return None if block is None else find_name(block, table.columns)


def blocks_in(
    candidates: CandidateSet, table: pd.DataFrame, block: str | None, random: list[str]
) -> tuple[Indices | None, list[str], str]:
    """Each row's block, the blocks' labels, and a note if their column was not the one named.

    The columns in `random` give no fixed blocks.
    """
    name = block_column(candidates, table, block)
    if name is None or name in random or (column := describe(table[name], "label")).is_constant:
        return None, [], ""
    codes = pd.Categorical(column.checked(table[name])).codes.astype(np.intp)
    note = "" if matching_names(str(block), [name]) else f"The blocks are the column {name!r}."
    return codes, [label_text(level) for level in column.levels or ()], note
