"""Which columns of a sheet give its blocks, and which may be results that pass for factors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from designlab.analysis.model import Model
from designlab.candidates.bookkeeping import columns_for
from designlab.checks import Indices
from designlab.errors import DesignError, warn
from designlab.files.names import find_name, listing, matching_names

if TYPE_CHECKING:
    import pandas as pd

BLOCK_COLUMN = "block"


def sheet_column(name: str, taken: list[str]) -> str:
    """A column that designlab adds to a table gets underscores until its name is free."""
    return sheet_column(f"{name}_", taken) if matching_names(name, taken) else name


def require_column_name(block: object) -> None:
    if not isinstance(block, str | None):
        raise DesignError(f"block must be a column's name or None, not {type(block).__name__}")


def block_column(model: Model, table: pd.DataFrame, block: str | None) -> str | None:
    """Only the default column may be absent, wholly empty, or named as another program does."""
    factors = [factor.name for factor in model.factors]
    require_column_name(block)
    if block == BLOCK_COLUMN:
        names = matching_names(sheet_column(block, factors), table.columns)
        # Beside source_row, such columns only came along from the table of candidates.
        if not matching_names("source_row", table.columns):
            others = [*columns_for("blocks", table), *matching_names("blocks", table.columns)]
            names += [name for name in others if not matching_names(name, factors)]
        block = next((name for name in names if table[name].notna().any()), None)
    elif block is not None and matching_names(block, factors):
        raise DesignError(f"{block!r} gives the blocks, so it cannot be a factor of the model too")
    return None if block is None else find_name(block, table.columns)


def blocks_in(
    model: Model, table: pd.DataFrame, block: str | None
) -> tuple[Indices | None, list[str], str]:
    """Each row's block, the blocks' labels, and a note if their column was not the one named."""
    import pandas as pd

    from designlab.candidates.columns import describe, label_text

    name = block_column(model, table, block)
    for plots in columns_for("whole plots", table) if block == BLOCK_COLUMN else ():
        if table[plots].nunique() > 1 and plots not in (factor.name for factor in model.factors):
            warn(
                f"{plots!r} marks a split plot, but the runs are taken as independent, which "
                "flatters the factors that are hard to change. To judge the others, take it as "
                "the blocks (block=, --block); to ignore it, block=None (--no-blocks)"
            )
    if name is None or (column := describe(table[name], "label")).is_constant:
        return None, [], ""
    codes = pd.Categorical(column.checked(table[name])).codes.astype(np.intp)
    note = "" if matching_names(str(block), [name]) else f"The blocks are the column {name!r}."
    return codes, [label_text(level) for level in column.levels or ()], note


def _looks_measured(cells: pd.Series[Any]) -> bool:
    """Chosen levels are few, or else in equal steps or equal ratios."""
    if cells.dtype.kind not in "iuf" or cells.nunique() < max(0.7 * cells.count(), 4):
        return False
    values = np.unique(cells.dropna().to_numpy(dtype=float))
    scales = [values, np.log(values)] if values[0] > 0 else [values]
    return all(np.ptp(np.diff(each)) > 0.05 * np.diff(each).max() for each in scales)


def _likely_results(table: pd.DataFrame, factors: Sequence[str], response: str | None) -> list[str]:
    """Those of the factors that lie beyond the response, or look measured and lie on its side."""
    place = {name: at for at, name in enumerate(table.columns)}
    own = place.get(response or "", len(place))
    is_from_table = bool(matching_names("source_row", table.columns))
    chosen = [place[name] for name in factors if is_from_table or not _looks_measured(table[name])]
    if own > min(chosen, default=own):
        last = max(at for at in chosen if at < own)
        if sum(table[name].dtype.kind == "O" for name in factors if place[name] > own) > 1:
            return []  # several columns of labels: the response merely stands among the factors
        return [name for name in factors if place[name] > last]
    if chosen:  # the results come first
        return [name for name in factors if place[name] < min(chosen)]
    return [name for name in factors if min(map(place.__getitem__, factors)) < own < place[name]]


def warn_of_results(
    table: pd.DataFrame, factors: Sequence[str], response: str | None, *, is_factor: bool = True
) -> list[str]:
    """Returns those of the factors that are likely to be results."""
    if results := _likely_results(table, factors, response):
        outcome = "but is taken as a factor" if is_factor else "so it is set aside"
        rest = ", ".join(name for name in factors if name not in results)
        warn(
            f"{'each of ' * (len(results) > 1)}{listing(results)} looks like a result, not a "
            f"setting, {outcome}. To choose the factors, name them in the model, as in "
            f'"linear({rest})"'
        )
    return results
