"""The tables that a study hands out: evaluation sheets and exports."""

import json
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

import designlab as dl
from bandits.study.records import Records, Request

if TYPE_CHECKING:
    import pandas as pd


def with_cells(columns: Mapping[str, Any], records: Records) -> "pd.DataFrame":
    """These columns, followed by the user's own for each `action`.

    A user's column whose name is taken, in any letter case, gets the prefix `action_`.
    """
    import pandas as pd

    result = dict(columns)
    own_names = {name.casefold() for name in records.columns}
    reserved = {name.casefold() for name in columns}
    for position, name in enumerate(records.columns):
        if name.casefold() in reserved:
            while name.casefold() in reserved | own_names:
                name = f"action_{name}"
            own_names.add(name.casefold())
        cells = [records.cells[action][position] for action in columns["action"]]
        result[name] = cells
        # Beside an empty cell, pandas would make floats of long ids.
        if any(map(_is_long_id, cells)):
            result[name] = pd.array([int(c) if _is_long_id(c) else c for c in cells], dtype=object)
    return pd.DataFrame(result)


def _is_long_id(cell: object) -> bool:
    if isinstance(cell, float):
        return 1e15 <= cell < 2**53 and cell.is_integer()
    return isinstance(cell, int) and abs(cell) >= 1e15


def sheet(evaluations: list[Request], records: Records) -> "pd.DataFrame":
    """One row per evaluation, with an empty `score` to fill in, last."""
    frame = with_cells(
        {
            "id": [records.id_of(evaluation.number) for evaluation in evaluations],
            "action": [evaluation.action for evaluation in evaluations],
            "score": np.full(len(evaluations), np.nan),
        },
        records,
    )
    frame["score"] = frame.pop("score")
    return frame


def exports(records: Records) -> dict[str, "pd.DataFrame"]:
    """Everything recorded, as tables by name."""
    import pandas as pd

    actions = records.actions
    positions = np.arange(len(actions.features))
    features = pd.DataFrame(actions.covariates, columns=records.terms)
    features.insert(0, "group", actions.groups, allow_duplicates=True)
    features.insert(0, "action", positions, allow_duplicates=True)
    evaluations = [
        (records.id_of(number), batch, action, score, replaced and records.id_of(replaced))
        for number, batch, action, score, replaced in records.evaluations
    ]
    planned = [
        (index, arm, count)
        for index, (_, rest) in enumerate(records.steps)
        if rest is not None
        for arm, count in zip(rest.arms, rest.counts, strict=True)
    ]
    batches = [(index, purpose) for index, (purpose, _) in enumerate(records.steps)]
    settings = asdict(records.settings)
    settings["lowest_score"], settings["highest_score"] = settings.pop("score_range") or [None] * 2
    changes = [
        (
            made_at,
            kind,
            records.id_of(subject) if subject and kind in ("amend", "defer", "arrive") else None,
            subject if kind in ("retire", "add") else None,
            *(json.dumps(value) if isinstance(value, dict) else value for value in values),
        )
        for made_at, kind, subject, *values in records.changes
    ]
    titles = ["before_batch", "kind", "id", "action", "old", "new"]
    return ({"changes": pd.DataFrame(changes, columns=titles, dtype=object)} if changes else {}) | {
        "settings": pd.DataFrame([settings]),
        "actions": with_cells({"action": positions}, records),
        "features": features,
        "batches": pd.DataFrame(batches, columns=["batch", "purpose"]),
        "planned": pd.DataFrame(planned, columns=["after_batch", "action", "pulls"]),
        "evaluations": pd.DataFrame(
            evaluations, columns=["id", "batch", "action", "score", "replaced_by"]
        ),
    }


def write_folder(tables: Mapping[str, "pd.DataFrame"], folder: Path) -> list[Path]:
    """One CSV file for each table, or none."""
    paths = [folder / f"{name}.csv" for name in tables]
    try:
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise dl.DesignError(f"{folder} is not an empty folder, and nothing is overwritten")
        with ExitStack() as undo:
            for level in *reversed(folder.parents), folder:
                if not level.exists():
                    level.mkdir()
                    undo.callback(level.rmdir)
            for table, path in zip(tables.values(), paths, strict=True):
                undo.callback(path.unlink, missing_ok=True)
                dl.write_table(table.mask(table.isin([-np.inf, np.inf])), path)
            undo.pop_all()
    except OSError as error:
        raise dl.DesignError(f"cannot write {folder}: {error.strerror}") from None
    return paths
