"""A small live study, and an evaluator whose score depends on the evaluation's number alone."""

import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd

from bandits import Study

ACTIONS = pd.DataFrame(
    {
        "name": ["Ada", "Bo", "Cy", "=Di", "Éa", "Fay"],
        "skill": [0, 1, 2, 3, 4, 5],
        "team": ["red", "blue", "blue", "red", "blue", "red"],
    }
)
MEANS = (3 + 0.3 * ACTIONS["skill"] + np.where(ACTIONS["team"] == "red", -0.5, 0.5)).to_numpy()
ERRORS = np.random.default_rng(0).standard_normal(5000)


def new_study(path, **changes):
    options = {"group": "team", "model": "skill", "horizon": 60, "noise": 0.3, "seed": 7}
    return Study.create(path, ACTIONS, **options | {"batch_size": 10} | changes)


def scored(sheet, noise=0.3, means=MEANS):
    numbers = [int(name.split("-")[1]) for name in sheet["id"]]
    return sheet.assign(score=means[sheet["action"]] + noise * ERRORS[numbers])


def finish(study, **world):
    while len(sheet := study.ask()):
        study.tell(scored(sheet, **world))
    return study.status()


def stored_rows(study):
    with closing(sqlite3.connect(study.path)) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        return connection.execute("SELECT * FROM evaluations ORDER BY number").fetchall()
