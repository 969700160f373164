"""Several sheets as one."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from designlab.errors import DesignError, naming
from designlab.models.candidate_set import CandidateSet
from designlab.models.candidates import Candidates
from designlab.names import matching_names
from designlab.sheets.columns import BLOCK_COLUMN, block_column, sheet_column
from designlab.sheets.groups import grouping_in, plot_columns
from designlab.sheets.observations import responses_in
from designlab.strata import PLOT_COLUMNS
from designlab.tables.columns import as_table, describe


def stacked(sheets: Mapping[str, Any]) -> Any:
    """The rows of several files in one table, under the first spelling of each column's name."""
    if len(sheets) == 1:
        return next(iter(sheets.values()))
    is_array = [isinstance(sheet, np.ndarray) for sheet in sheets.values()]
    if all(is_array):
        return np.concatenate(list(sheets.values()))
    if any(is_array):
        raise DesignError("these runs must all be in tables, or all in .npy files")
    frames: list[pd.DataFrame] = []
    for path, sheet in sheets.items():
        known = [name for frame in frames for name in frame.columns]
        spelled = {
            name: matches[0]
            for name in sheet.columns
            if (matches := matching_names(name, known)) and matches[0] not in sheet.columns
        }
        rows = [f"{line} of {path}" for line in sheet.index]
        frames.append(sheet.rename(columns=spelled).set_axis(rows))
    return pd.concat(frames).rename_axis("row")


def pool_sheets(
    candidates: Candidates,
    sheets: Mapping[str, pd.DataFrame],
    *,
    response: str | None = None,
    block: str | None = BLOCK_COLUMN,
) -> pd.DataFrame:
    """One table for `fit_model`, from {name: filled sheet}. Its index says where each run is from.

    If any sheet has blocks, so has the result: in `block`, and in the column that gave them. No
    block spans two sheets, and a sheet without blocks is one block. Nor does a whole plot, and on a
    sheet without plots each run is one. `response` and `block` are as in `fit_model`.
    """
    if not isinstance(sheets, Mapping) or not sheets:
        raise DesignError('sheets must map names to tables, as in {"May": first, "June": second}')
    known, tables, blocks, has_blocks = CandidateSet.of(candidates), {}, [], False
    plots = {}
    spellings: dict[str, str] = {}
    for name, sheet in sheets.items():
        with naming(name):
            table = as_table(sheet)
            responses = responses_in(known.model, table, response)
            tables[name] = table.assign(**{str(responses.name): responses})
            column = block_column(known, table, block)
            plots[name] = grouping_in(table, own_plots := plot_columns(known, table))
            spellings |= dict(zip(own_plots, PLOT_COLUMNS, strict=False))
            labels: Any = describe(table[column], "label").checked(table[column]) if column else []
        blocks += [f"{name}: {label}" for label in labels] or [str(name)] * len(table)
        has_blocks |= column is not None
    pooled: pd.DataFrame = stacked(tables)
    for depth, stratum in enumerate(PLOT_COLUMNS[: len(set(spellings.values()))]):
        cells = [
            f"{name}: {label + 1}"
            for name, own in plots.items()
            for label in (
                own.labels[:, depth] if own and len(own.names) > depth else range(len(tables[name]))
            )
        ]
        columns = [
            found
            for spelled, role in spellings.items()
            if role == stratum
            for found in matching_names(spelled, pooled.columns)
        ]
        pooled = pooled.assign(**dict.fromkeys([*columns, stratum], cells))
    own = sheet_column(BLOCK_COLUMN, [factor.name for factor in known.factors])
    pooled = pooled.drop(columns=matching_names(own, pooled.columns))
    named = [] if block in (None, BLOCK_COLUMN) else matching_names(block, pooled.columns)
    return pooled.assign(**dict.fromkeys([own, *named], blocks)) if has_blocks else pooled
