"""The columns of a sheet that group its runs under random effects."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from designlab.checks import Indices
from designlab.errors import DesignError, warn
from designlab.models.candidate_set import CandidateSet
from designlab.names import find_name, matching_names
from designlab.sheets.columns import block_column, require_column_name
from designlab.strata import INDIVIDUAL, SUBPLOT, WHOLE_PLOT, Grouping
from designlab.tables.bookkeeping import Role, columns_for
from designlab.tables.columns import describe

Random: TypeAlias = str | Sequence[str] | None
PLOT_ROLES: dict[str, Role] = {WHOLE_PLOT: "whole plots", SUBPLOT: "subplots"}


def _not_factors(candidates: CandidateSet, names: list[str]) -> list[str]:
    factors = [factor.name for factor in candidates.factors]
    return [name for name in names if not matching_names(name, factors)]


def plot_columns(candidates: CandidateSet, table: pd.DataFrame) -> dict[str, str]:
    """For each stratum that the sheet has, its column under whatever name."""
    found = {
        own: _not_factors(candidates, columns_for(role, table)) for own, role in PLOT_ROLES.items()
    }
    filled = {own: [name for name in names if table[name].count()] for own, names in found.items()}
    for own in (own for own in found if found[own] and not filled[own] and len(table)):
        warn(
            f"the column {found[own][0]!r} is empty, so the runs are not taken to be in such plots"
        )
    return {own: names[0] for own, names in filled.items() if names}


def named_columns(random: Any) -> list[str]:
    names = list(random) if isinstance(random, list | tuple) else [random]
    if not all(isinstance(name, str) for name in names):
        raise DesignError(f'random must list columns by name, as ["whole_plot"] does: {random!r}')
    return names


def _individuals(candidates: CandidateSet, table: pd.DataFrame, fixed: list[str]) -> list[str]:
    """A bias plan's column. It holds row numbers, which mean nothing from one table to another."""
    own = _not_factors(candidates, columns_for("individuals", table))
    for name in () if own else _not_factors(candidates, matching_names(INDIVIDUAL, table.columns)):
        if (
            name not in fixed
            and name not in candidates.domain.names
            and table[name].duplicated().any()
        ):
            warn(
                f"some runs share their {name!r}, but all are taken as independent; to allow for "
                f"that, name it as a random effect (random=, --random {name})"
            )
    for name in own:
        n_values = candidates.model.checked(table).groupby(table[name].to_numpy()).nunique().max()
        if len(varying := n_values.index[n_values > 1]):
            raise DesignError(
                f"one {name} has several values of {varying[0]}, as with sheets from different "
                "tables. Name the column that tells people apart (random=, --random), even if it "
                f"is {name}"
            )
    return own


def random_columns(
    candidates: CandidateSet, table: pd.DataFrame, random: Random, block: str | None
) -> list[str]:
    """Unless they are named, the sheet's own. Ignoring the blocks ignores those too."""
    require_column_name(block)
    if random is None and block is None:
        return []
    fixed = matching_names(block or "", table.columns)
    plots = list(plot_columns(candidates, table).values())
    if random is None:
        own = [*plots, *_individuals(candidates, table, fixed)]
        return [name for name in own if name not in fixed and table[name].nunique() > 1]
    names = list(dict.fromkeys(find_name(name, table.columns) for name in named_columns(random)))
    if taken := [name for name in names if name not in _not_factors(candidates, names)]:
        raise DesignError(f"{taken[0]!r} has a random effect, so it cannot be a factor too")
    for own_name in [*plots, *columns_for("individuals", table)] if names and block else ():
        count, given = table[own_name].nunique(), table[names].nunique()
        is_replaced = (given == count).any() or (
            own_name not in plots and (2 * given > count).any()
        )
        if count > 1 and own_name not in fixed and not is_replaced:
            warn(
                f"the sheet's own {own_name!r} is not among the random effects, so the runs that "
                "share one are taken as independent; name it too (random=, --random)"
            )
    return names


def _codes(table: pd.DataFrame, name: str) -> Indices:
    return pd.factorize(describe(table[name], "label").checked(table[name]))[0]


def _warn_if_scattered(table: pd.DataFrame, name: str, labels: Indices) -> None:
    for order in columns_for("run order", table)[:1]:
        if table[order].dtype.kind in "iuf" and table[order].is_unique:
            in_turn = labels[np.argsort(table[order].to_numpy())]
            if np.count_nonzero(np.diff(in_turn)) >= len(np.unique(labels)):
                warn(
                    f"runs with the same {name!r} are taken as one plot, though others come between"
                    f" them by {order!r}. If they are different plots, give each its own label"
                )


def grouping_in(
    candidates: CandidateSet, table: pd.DataFrame, names: list[str], block: str | None
) -> Grouping | None:
    """Whole plots may be numbered afresh in each block, and subplots in each whole plot."""
    if not names:
        return None
    columns = {name: _codes(table, name) for name in names}
    if plots := [
        name for name in plot_columns(candidates, table).values() if table[name].notna().all()
    ]:
        outer = block_column(candidates, table, block)
        labels = (
            _codes(table, outer)
            if outer and table[outer].notna().all()
            else np.zeros(len(table), np.intp)
        )
        for name in plots:
            labels = pd.factorize(labels * len(table) + _codes(table, name))[0]
            if name in columns:
                _warn_if_scattered(table, name, labels)
                columns[name] = labels
    return Grouping(np.column_stack(list(columns.values())), tuple(columns), (1.0,) * len(columns))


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
