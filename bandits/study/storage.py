"""How a study's records are read from and written to the tables."""

import hashlib
import json
import sqlite3
from collections.abc import Iterator
from dataclasses import asdict, astuple
from typing import Any

from bandits.actions import Actions
from bandits.batch import PURPOSES, Batch
from bandits.study.integrity import DamageError, tables_of
from bandits.study.records import Change, ChangeKind, Records, Request
from bandits.study.settings import MAX_SCORE, Settings

# No vowels, so that no spreadsheet takes an id for a date.
_TAG_LETTERS = "bcdfghjkmnpqrstv"
_COLUMNS = "policy", "horizon", "noise", "max_gap", "failure_probability", "batch_size", "seed"


def read(connection: sqlite3.Connection) -> Records:
    try:
        records = _parse(connection)
        if flaw := next(_flaws(records), None):
            raise ValueError(flaw)
    except (TypeError, ValueError) as error:
        raise DamageError(error) from None
    return records


def _parse(connection: sqlite3.Connection) -> Records:
    ((*values, seed, tag, columns, terms),) = connection.execute("SELECT * FROM settings")
    settings: dict[str, Any] = dict(zip(_COLUMNS, [*values, int(seed)], strict=True))
    rows = _numbered_rows(connection, "actions", first=0)
    groups, covariates, cells = zip(*(map(json.loads, row[1:]) for row in rows), strict=True)
    batches, changes = _numbered_rows(connection, "batches", first=0), []
    if "changes" in tables_of(connection):
        options = connection.execute("SELECT * FROM options")
        settings |= {name: json.loads(value) for name, value in options}
        changes = _numbered_rows(connection, "changes", first=1)
    return Records(
        settings=Settings(**settings),
        tag=tag,
        columns=json.loads(columns),
        terms=json.loads(terms),
        actions=Actions.of(covariates, groups),
        cells=list(cells),
        steps=[(purpose, rest and Batch(*json.loads(rest))) for _, purpose, rest in batches],
        evaluations=[Request(*row) for row in _numbered_rows(connection, "evaluations", first=1)],
        changes=[Change(*row[1:4], *map(json.loads, row[4:])) for row in changes],
    )


def _numbered_rows(connection: sqlite3.Connection, table: str, first: int) -> list[Any]:
    rows = connection.execute(f"SELECT * FROM {table} ORDER BY 1").fetchall()
    if any(row[0] != number for number, row in enumerate(rows, first)):
        raise ValueError(f"some of its {table} are missing")
    return rows


def _flaws(records: Records) -> Iterator[str]:
    """What no study writes. In a file without a checksum, it is the only sign of damage."""
    evaluations, n_batches = records.evaluations, len(records.steps)
    n_actions, n_terms = records.actions.covariates.shape
    if not set(records.tag) <= set(_TAG_LETTERS):
        yield "its ids have no tag"
    if len(records.terms) != n_terms or {*map(len, records.cells)} != {len(records.columns)}:
        yield "its actions do not match their columns"
    if records.settings.name not in [None, *records.columns]:
        yield "its column of names is missing"
    if {evaluation.batch for evaluation in evaluations} != {*range(n_batches)}:
        yield "its evaluations do not match its batches"
    for index, (purpose, rest) in enumerate(records.steps):
        if purpose not in PURPOSES or (rest is not None and rest.arms.max() >= n_actions):
            yield f"batch {index} is impossible"
    numbers, actions = range(1, len(evaluations) + 1), range(n_actions)
    subjects: dict[str, Any] = dict.fromkeys(["amend", "defer", "arrive"], numbers)
    subjects |= {"retire": actions, "add": actions, "extend": [None]}
    for number, (made_at, kind, subject, old, _) in enumerate(records.changes, 1):
        if (
            subject not in subjects.get(kind, [])
            or made_at not in range(n_batches + 1)
            or (kind in ("amend", "extend") and not abs(old) <= MAX_SCORE)
        ):
            yield f"change {number} is impossible"
    for number, _, action, score, replaced_by in evaluations:
        if replaced_by is not None:
            possible = replaced_by in range(number + 1, len(evaluations) + 1)
        else:
            possible = score is None or abs(score) <= MAX_SCORE
        if not possible or action not in actions:
            yield f"evaluation {number} is impossible"
    late = records.late_numbers
    for evaluation in records.outstanding:
        if evaluation.batch < n_batches - 1 and evaluation.number not in late:
            yield f"evaluation {evaluation.number} is impossible"
    counted = (
        each.replaced_by is None and not records.retired[each.action] for each in evaluations
    )
    if sum(counted) > records.settings.horizon:
        yield "its evaluations pass the horizon"


def write_setup(
    connection: sqlite3.Connection,
    settings: Settings,
    actions: Actions,
    terms: list[str],
    columns: list[str],
    cells: list[list[Any]],
) -> None:
    # The column of the noise cannot be empty, so an option overrides it.
    options = {
        name: value
        for name, value in asdict(settings).items()
        if (value is None if name == "noise" else value is not None and name not in _COLUMNS)
    }
    # Ids differ between studies, so that a sheet told to the wrong one is refused. The
    # last digits of a computed cell, like the covariates, could differ between processors.
    shown = [
        [f"{round(c, 12):z.9g}" if isinstance(c, float) else str(c) for c in row] for row in cells
    ]
    values = astuple(settings)[: len(_COLUMNS)]
    identity = [values, terms, actions.membership.tolist(), shown, *options.items()]
    digest = hashlib.sha256(json.dumps(identity).encode()).digest()
    tag = "".join(_TAG_LETTERS[byte % len(_TAG_LETTERS)] for byte in digest[:4])
    stored = *values[:2], settings.first_noise, *values[3:-1], str(settings.seed)
    connection.execute(
        "INSERT INTO settings VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        (*stored, tag, json.dumps(columns), "[]"),
    )
    connection.executemany(
        "INSERT INTO options VALUES (?, ?)", [(k, json.dumps(v)) for k, v in options.items()]
    )
    write_actions(connection, actions, terms, cells)


def write_actions(
    connection: sqlite3.Connection, actions: Actions, terms: list[str], cells: list[list[Any]]
) -> None:
    """All of them. An action that is already stored takes only its new covariates."""
    rows = zip(actions.groups, actions.covariates.tolist(), cells, strict=True)
    connection.executemany(
        "INSERT INTO actions VALUES (?, ?, ?, ?) "
        "ON CONFLICT (action) DO UPDATE SET covariates_json = excluded.covariates_json",
        [(at, *(json.dumps(value, default=str) for value in row)) for at, row in enumerate(rows)],
    )
    connection.execute("UPDATE settings SET terms_json = ?", (json.dumps(terms),))


def write_horizon(connection: sqlite3.Connection, horizon: int) -> None:
    connection.execute("UPDATE settings SET horizon = ?", (horizon,))


def write_change(
    connection: sqlite3.Connection,
    kind: ChangeKind,
    subject: int | None,
    old: object = None,
    new: object = None,
) -> None:
    connection.execute(
        "INSERT INTO changes VALUES (NULL, (SELECT count(*) FROM batches), ?, ?, ?, ?)",
        (kind, subject, json.dumps(old), json.dumps(new)),
    )


def write_batch(connection: sqlite3.Connection, batch: Batch, order: list[int]) -> None:
    rest = batch.rest and json.dumps([batch.rest.arms.tolist(), batch.rest.counts.tolist()])
    connection.execute("INSERT INTO batches VALUES (?, ?, ?)", (batch.index, batch.purpose, rest))
    connection.executemany(
        "INSERT INTO evaluations (batch, action) VALUES (?, ?)",
        [(batch.index, action) for action in order],
    )


def write_scores(connection: sqlite3.Connection, scores: dict[int, float]) -> None:
    connection.executemany(
        "UPDATE evaluations SET score = ? WHERE number = ?",
        [(score, number) for number, score in scores.items()],
    )


def write_replacement(connection: sqlite3.Connection, withdrawn: Request) -> int:
    number = connection.execute(
        "INSERT INTO evaluations (batch, action) VALUES (?, ?)", (withdrawn.batch, withdrawn.action)
    ).lastrowid
    assert number is not None
    connection.execute(
        "UPDATE evaluations SET replaced_by = ? WHERE number = ?", (number, withdrawn.number)
    )
    return number
