"""The tables that a study hands out: evaluation sheets and exports."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import numpy as np

from bandits.study.records import Evaluation, Records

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
        result[name] = [records.cells[action][position] for action in columns["action"]]
    return pd.DataFrame(result)


def sheet(evaluations: list[Evaluation], records: Records) -> "pd.DataFrame":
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
    return {
        "settings": pd.DataFrame([asdict(records.settings)]),
        "actions": with_cells({"action": positions}, records),
        "features": features,
        "batches": pd.DataFrame(batches, columns=["batch", "purpose"]),
        "planned": pd.DataFrame(planned, columns=["after_batch", "action", "pulls"]),
        "evaluations": pd.DataFrame(
            evaluations, columns=["id", "batch", "action", "score", "replaced_by"]
        ),
    }
