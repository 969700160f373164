"""Several sheets as one."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from designlab.errors import DesignError, naming, warn
from designlab.models.candidate_set import CandidateSet
from designlab.models.candidates import Candidates
from designlab.names import matching_names, sheet_column
from designlab.sheets.columns import BLOCK_COLUMN, block_column
from designlab.sheets.groups import PLOT_ROLES, plot_columns
from designlab.sheets.observations import responses_in
from designlab.strata import SUBPLOT
from designlab.tables.columns import as_table, describe, label_text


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


def _with_own_plots(
    candidates: CandidateSet, tables: dict[str, pd.DataFrame]
) -> dict[str, pd.DataFrame]:
    """Each plot's label names its sheet, in every column under which some sheet has such plots."""
    found = {name: plot_columns(candidates, table) for name, table in tables.items()}
    marked, factors = dict(tables), [factor.name for factor in candidates.factors]
    for stratum in PLOT_ROLES:
        spellings = [own[stratum] for own in found.values() if stratum in own]
        for name, table in tables.items() if spellings else ():
            inner = found[name].get(stratum) or found[name].get(SUBPLOT)
            labels = table[inner] if inner else pd.Series(range(len(table)), table.index)
            if stratum not in found[name]:
                unit = "subplot" if inner else "run"
                warn(f"{name} has no column {stratum}, so each {unit} is taken as one")
            cells = labels.map(label_text, na_action="ignore").map(
                f"{name}: ".__add__, na_action="ignore"
            )
            columns = [sheet_column(stratum, factors), *spellings]
            marked[name] = marked[name].assign(**dict.fromkeys(columns, cells.to_numpy()))
    return marked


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
    sheet without plots each run is one. Any other random effect's labels hold across the sheets.
    `response` and `block` are as in `fit_model`.
    """
    if not isinstance(sheets, Mapping) or not sheets:
        raise DesignError('sheets must map names to tables, as in {"May": first, "June": second}')
    known, tables, blocks, has_blocks = CandidateSet.of_any(candidates), {}, [], False
    wanted: Any = response if isinstance(response, list) else known.model.responses or [response]
    for name, sheet in sheets.items():
        with naming(name):
            table = as_table(sheet)
            results = [responses_in(known.model, table, each) for each in wanted]
            tables[name] = table.assign(**{str(each.name): each for each in results})
            column = block_column(known, table, block)
            labels: Any = describe(table[column], "label").checked(table[column]) if column else []
        blocks += [f"{name}: {label}" for label in labels] or [str(name)] * len(table)
        has_blocks |= column is not None
    pooled: pd.DataFrame = stacked(_with_own_plots(known, tables))
    own = sheet_column(BLOCK_COLUMN, [factor.name for factor in known.factors])
    pooled = pooled.drop(columns=matching_names(own, pooled.columns))
    named = [] if block in (None, BLOCK_COLUMN) else matching_names(block, pooled.columns)
    return pooled.assign(**dict.fromkeys([own, *named], blocks)) if has_blocks else pooled
