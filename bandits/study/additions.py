"""New actions for a running study, under the model that it began with."""

import json
import warnings
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

import designlab as dl
from bandits.actions import Actions, Floats, whitening
from bandits.study.names import ActionNames, model_columns, text_of
from bandits.study.records import Records
from bandits.tables import actions_of_table, cells_of

if TYPE_CHECKING:
    import pandas as pd

_SAME_SPAN = 1e-7


def new_cells(records: Records, table: "pd.DataFrame") -> list[list[Any]]:
    """The table's rows in the study's columns, with text wherever the study holds text."""
    import pandas as pd

    if not isinstance(table, pd.DataFrame) or table.empty:
        raise dl.DesignError("the actions to add must be a table with at least one row")
    spelled = {name.strip().casefold(): name for name in records.columns}
    titles = [
        title if title in records.columns else spelled.get(title.strip().casefold(), title)
        for title in map(str, table.columns)
    ]
    if any(titles.count(name) != 1 for name in records.columns):
        raise dl.DesignError(
            f"the table must have the study's columns {records.columns}, not {[*table.columns]}"
        )
    if extra := [title for title in titles if title not in records.columns]:
        warnings.warn(f"the study has no columns {extra}: they are not kept", dl.DesignWarning, 3)
    stored = dict(zip(records.columns, zip(*records.cells, strict=True), strict=True))
    labels = [name for name, cells in stored.items() if any(isinstance(c, str) for c in cells)]
    flags = [name for name, cells in stored.items() if any(isinstance(c, bool) for c in cells)]

    def as_stored(name: str, cell: object) -> object:
        if name in labels and cell is not None:
            return str(cell)
        return bool(cell) if name in flags and cell in (0, 1) else cell

    positions = [titles.index(name) for name in records.columns]
    as_text = [table.columns[titles.index(name)] for name in labels]
    rows = cells_of(dl.as_written(table, as_text).iloc[:, positions])
    cells = [list(map(as_stored, records.columns, row)) for row in rows]
    plain: list[list[Any]] = json.loads(json.dumps(cells, default=str))
    return plain


def enlarged(
    records: Records,
    cells: list[list[Any]],
    places: "pd.Index[Any]",
    model: str | None,
    types: Mapping[str, str] | None,
    drop_aliased: bool,
) -> tuple[Actions, list[str]]:
    """All the actions, coded afresh, and the terms. `places` names the new rows in messages."""
    import pandas as pd

    _require_newcomers(records, cells)
    group = _group_column(records, cells)
    index = [*(f"of action {action}" for action in range(len(records.cells))), *places]
    table = pd.DataFrame(records.cells + cells, pd.Index(index, name=places.name), records.columns)
    kinds = {c: "number" if c in records.terms else "category" for c in model_columns(records)}
    _require_known_spelling(records, cells, [group, *(c for c in kinds if c not in records.terms)])
    model, types = _main_effects(records) if model is None else model, {**kinds, **(types or {})}
    coded, terms, _ = actions_of_table(table, group, model, types=types, drop_aliased=drop_aliased)
    before, after = records.actions.covariates, coded.covariates[: len(records.cells)]
    if not (_spans(before, after) and _spans(after, before)):
        raise dl.DesignError(
            f"the model {model!r} is not the study's, whose terms are {', '.join(records.terms)}. "
            "Give the one that it began with; a spline needs its knots and bounds written out"
        )
    at = records.columns.index(group)
    return Actions.of(coded.covariates, [*records.actions.groups, *(r[at] for r in cells)]), terms


def _require_newcomers(records: Records, cells: list[list[Any]]) -> None:
    """A second copy would make one person two. An id tells people apart, or else a sure name."""
    names, everyone, n_old = ActionNames(records), records.cells + cells, len(records.cells)
    if names.ids:
        what = next(iter(names.ids))
        keys = [text_of(row[records.columns.index(what)]) for row in everyone]
    elif names.is_certain:
        what, keys = "name", [names.of_row(row) for row in everyone]
    else:
        what, keys = "cells", [repr(list(map(text_of, row))) for row in everyone]
    first: dict[str, int] = {}
    earlier = [first.setdefault(key.casefold(), at) if key else at for at, key in enumerate(keys)]
    twins = [twin for at, twin in enumerate(earlier[n_old:], n_old) if twin < at]
    if not twins:
        return
    fault = (
        f"{names.shown(twins[0])} is already in the study, with the same {what}"
        if twins[0] < n_old
        else f"two of the new rows have the same {what}, {keys[twins[0]]}"
    )
    is_whole_table = len(cells) >= n_old and set(earlier[:n_old]) <= set(twins)
    if what != "cells" or names.columns or is_whole_table:
        raise dl.DesignError(f"{fault}: give only the new rows, each told apart from the others")
    # Rows without names may be equal by chance.
    warnings.warn(f"{fault}; they are taken for different people", dl.DesignWarning, 4)


def _require_known_spelling(records: Records, cells: list[list[Any]], columns: list[str]) -> None:
    for column in columns:
        at = records.columns.index(column)
        known = {row[at] for row in records.cells}
        spelled = {str(label).strip().casefold(): label for label in known}
        for label in {row[at] for row in cells} - known:
            if (like := spelled.get(str(label).strip().casefold())) is not None:
                raise dl.DesignError(f"the {column} {label!r} is spelled {like!r} in the study")


def _group_column(records: Records, cells: list[list[Any]]) -> str:
    """The file does not name it, so it is found by its cells."""
    columns = records.group_columns
    if not columns or any(row[at] != row[columns[0]] for row in cells for at in columns):
        titles = [records.columns[at] for at in columns] or records.columns
        raise dl.DesignError(f"cannot tell which of {titles} holds the group: make them agree")
    return records.columns[columns[0]]


def _main_effects(records: Records) -> str:
    """The model, if the terms are plain columns. No stored text is ever run."""
    columns = model_columns(records)
    plain = {"Intercept", *columns}
    is_plain = all(
        term in plain or (term.partition("[")[0] in plain and "]:" not in term and term[-1] == "]")
        for term in records.terms
    )
    if not is_plain or not all(
        column.replace(" ", "").replace(".", "").isidentifier() for column in columns
    ):
        raise dl.DesignError(
            "give the model that the study began with, since its file holds only the terms: "
            + ", ".join(records.terms)
        )
    parts = [str(int("Intercept" in records.terms)), *(f"`{column}`" for column in columns)]
    return " + ".join(parts)


def _spans(columns: Floats, others: Floats) -> bool:
    basis = columns @ whitening(columns) / np.sqrt(len(columns))
    left = others - basis @ (basis.T @ others)
    return bool((np.abs(left) <= _SAME_SPAN * np.abs(others).max(axis=0)).all())
