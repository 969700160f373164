"""New actions for a running study, under the model that it began with."""

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

import designlab as dl
from bandits.actions import Actions, Floats, whitening
from bandits.study.names import model_columns, names_of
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
    table = table.rename(columns=str)
    if sorted(table.columns) != sorted(records.columns):
        raise dl.DesignError(
            f"the table must have the study's columns {records.columns}, not {[*table.columns]}"
        )
    stored = dict(zip(records.columns, zip(*records.cells, strict=True), strict=True))
    labels = [name for name, cells in stored.items() if any(isinstance(c, str) for c in cells)]
    rows = cells_of(dl.as_written(table, labels)[records.columns])
    cells = [
        [
            str(cell) if name in labels and cell is not None else cell
            for name, cell in zip(records.columns, row, strict=True)
        ]
        for row in rows
    ]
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
    if model is None:
        model, implied = _main_effects(records)
        types = {**implied, **(types or {})}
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
    """Unless the study already holds equal rows, a second copy would make one person two."""
    known = {repr(row): action for action, row in enumerate(_comparable(records.cells))}
    twins = [known[repr(row)] for row in _comparable(cells) if repr(row) in known]
    if twins and len(known) == len(records.cells):
        (name,) = names_of(records, twins[:1])
        raise dl.DesignError(f"{name} is already in the study: give only the new rows")


def _comparable(rows: list[list[Any]]) -> list[list[Any]]:
    return [[int(c) if isinstance(c, float) and c.is_integer() else c for c in row] for row in rows]


def _group_column(records: Records, cells: list[list[Any]]) -> str:
    """The file does not name it, so it is found by its cells."""
    columns = records.group_columns
    if not columns or any(row[at] != row[columns[0]] for row in cells for at in columns):
        titles = [records.columns[at] for at in columns] or records.columns
        raise dl.DesignError(f"cannot tell which of {titles} holds the group: make them agree")
    spelled = {str(label).strip().casefold(): label for label in records.actions.labels}
    for label in {row[columns[0]] for row in cells} - {*records.actions.labels}:
        if (like := spelled.get(str(label).strip().casefold())) is not None:
            raise dl.DesignError(f"the group {label!r} is spelled {like!r} in the study")
    return records.columns[columns[0]]


def _main_effects(records: Records) -> tuple[str, dict[str, str]]:
    """The model and its types, if the terms are plain columns. No stored text is ever run."""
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
    types = {column: "number" if column in records.terms else "category" for column in columns}
    return " + ".join(parts), types


def _spans(columns: Floats, others: Floats) -> bool:
    basis = columns @ whitening(columns) / np.sqrt(len(columns))
    left = others - basis @ (basis.T @ others)
    return bool((np.abs(left) <= _SAME_SPAN * np.abs(others).max(axis=0)).all())
