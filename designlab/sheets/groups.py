"""The columns of a sheet that group its runs under random effects."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from designlab.checks import Indices
from designlab.errors import DesignError, warn
from designlab.models.candidate_set import CandidateSet
from designlab.names import find_name, matching_names
from designlab.sheets.columns import require_column_name
from designlab.strata import Grouping
from designlab.tables.bookkeeping import columns_for
from designlab.tables.columns import describe

Random: TypeAlias = str | Sequence[str] | None


def plot_columns(candidates: CandidateSet, table: pd.DataFrame) -> list[str]:
    """A sheet's own column of whole plots and that of subplots, of which either may be missing."""
    factors = [factor.name for factor in candidates.factors]
    found = (columns_for(role, table) for role in ("whole plots", "subplots"))
    usable = (
        [name for name in names if not matching_names(name, factors) and table[name].count()]
        for names in found
    )
    return [names[0] for names in usable if names]


def named_columns(random: Any) -> list[str]:
    names = list(random) if isinstance(random, list | tuple) else [random]
    if not all(isinstance(name, str) for name in names):
        raise DesignError(f'random must list columns by name, as ["whole_plot"] does: {random!r}')
    return names


def random_columns(
    candidates: CandidateSet, table: pd.DataFrame, random: Random, block: str | None
) -> list[str]:
    """Unless they are named, the sheet's own. Ignoring the blocks ignores those too."""
    require_column_name(block)
    fixed = matching_names(block or "", table.columns)
    if random is None:
        own = [*plot_columns(candidates, table), *columns_for("individuals", table)]
        return [name for name in own if block and name not in fixed and table[name].nunique() > 1]
    names = list(dict.fromkeys(find_name(name, table.columns) for name in named_columns(random)))
    for name in names:
        if matching_names(name, [factor.name for factor in candidates.factors]):
            raise DesignError(f"{name!r} has a random effect, so it cannot be a factor too")
    return names


def _codes(table: pd.DataFrame, name: str) -> Indices:
    return pd.factorize(describe(table[name], "label").checked(table[name]))[0]


def grouping_in(table: pd.DataFrame, names: list[str]) -> Grouping | None:
    """Subplots may be numbered afresh in each whole plot."""
    columns = {name: _codes(table, name) for name in names}
    for outer in (name for name in columns_for("whole plots", table)[:1] if table[name].count()):
        for inner in set(columns_for("subplots", table)) & set(names):
            columns[inner] = _codes(table, outer) * len(table) + columns[inner]
    # Coarser strata come first, which is the order of nested ones.
    order = sorted(columns, key=lambda name: len(np.unique(columns[name])))
    return Grouping.of_labels({name: columns[name] for name in order}) if names else None


def linear_only(is_linear: bool, grouping: Grouping | None, is_asked: bool) -> Grouping | None:
    """Random effects are for linear models with normal noise."""
    if grouping is None or is_linear:
        return grouping
    if is_asked:
        raise DesignError("random effects need a linear model, with no family or mean function")
    warn(
        f"the runs are in {grouping}, as in a split plot, but with a family or a mean function "
        "they are taken as independent, which flatters the factors that are hard to change. To "
        "judge the others, take that column as the blocks (block=, --block); to ignore it, "
        "block=None (--no-blocks)"
    )
    return None
