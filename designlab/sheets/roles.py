"""Which columns of a sheet may be results that pass for factors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from designlab.errors import warn
from designlab.names import matching_names
from designlab.sheets.columns import SOURCE_ROW
from designlab.wording import listing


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
    is_from_table = bool(matching_names(SOURCE_ROW, table.columns))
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
