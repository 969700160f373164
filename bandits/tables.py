"""Actions from a user's table. designlab finds the columns, checks the cells and reads formulas."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

import designlab as dl
from bandits.actions import Actions

if TYPE_CHECKING:
    import pandas as pd


def actions_of_table(
    table: "pd.DataFrame",
    group: str,
    model: str,
    *,
    types: Mapping[str, str] | None,
    drop_aliased: bool,
    outcome: str | None = None,
) -> tuple[Actions, list[str], "pd.DataFrame"]:
    """One action per row, the names of the covariates, and the table with its labels as text.

    `outcome` is a column's exact name.
    """
    group = str(dl.checked_column(table, group, types=types).name)
    if group == outcome:
        raise dl.DesignError(f"{group!r} cannot be both the outcome and the group")
    reserved = [group] if outcome is None else [group, outcome]
    candidates = dl.Candidates.from_table(
        table, model, types=types, exclude=reserved, drop_aliased=drop_aliased
    )
    for name in set(reserved) & set(candidates.types):
        role = "group, whose bias is added to every model" if name == group else "outcome"
        raise dl.DesignError(f"leave {name!r} out of the model: it is the {role}")
    whole = candidates.settings()

    labels = [name for name in whole.columns if candidates.types.get(name) != "number"]
    whole = dl.as_written(whole, labels)
    return Actions.of(np.asarray(candidates), whole[group]), candidates.terms, whole


def cells_of(table: "pd.DataFrame") -> list[list[Any]]:
    """Its rows, with None for an empty cell."""
    rows: list[list[Any]] = table.astype(object).mask(table.isna(), None).to_numpy().tolist()
    return rows
