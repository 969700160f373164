"""What a study has recorded, and how it is read from and written to the tables."""

import hashlib
import json
import math
import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import astuple, dataclass
from typing import Any, NamedTuple, get_args

import numpy as np

import designlab as dl
from bandits.actions import Actions
from bandits.batch import Batch, Purpose
from bandits.policies.catalogue import build, factory_of
from bandits.policies.pooled import PooledPolicy
from bandits.policies.protocol import Policy, checked_horizon
from bandits.seeds import Seed, entropy_of
from bandits.study.integrity import DamageError
from designlab import checks

# Squares and sums of scores must stay finite.
MAX_SCORE = 1e100
_MAX_BATCH_SIZE = 100_000
# No vowels, so that no spreadsheet takes an id for a date.
_TAG_LETTERS = "bcdfghjkmnpqrstv"


@dataclass(frozen=True)
class Settings:
    policy: str
    horizon: int
    noise: float
    max_gap: float
    failure_probability: float | None
    batch_size: int
    seed: int

    @classmethod
    def checked(
        cls,
        policy: str,
        horizon: int,
        noise: float,
        max_gap: float,
        failure_probability: float | None,
        batch_size: int,
        seed: Seed,
    ) -> "Settings":
        factory_of(policy)
        if checks.positive_integer(batch_size, "batch_size") > _MAX_BATCH_SIZE:
            raise dl.DesignError(f"batch_size must be at most {_MAX_BATCH_SIZE:,}")
        if failure_probability is not None:
            failure_probability = checks.proper_fraction(failure_probability, "failure_probability")
        return cls(
            policy,
            checked_horizon(horizon),
            checks.positive_number(noise, "noise"),
            checks.positive_number(max_gap, "max_gap"),
            failure_probability,
            int(batch_size),
            entropy_of(seed),
        )

    def start(self, actions: Actions) -> Policy:
        factory = factory_of(self.policy)
        kind = getattr(factory, "func", factory)
        pooled = isinstance(kind, type) and issubclass(kind, PooledPolicy)
        return build(
            factory,
            actions.covariates,
            actions.groups,
            horizon=self.horizon,
            noise=self.noise,
            max_gap=self.max_gap,
            failure_probability=self.failure_probability,
            rng=self.seed,
            **{"batch_size" if pooled else "max_batch": self.batch_size},
        )


class Request(NamedTuple):
    number: int
    batch: int
    action: int
    score: float | None
    replaced_by: int | None

    @property
    def outstanding(self) -> bool:
        return self.score is None and self.replaced_by is None


@dataclass(frozen=True)
class Records:
    """Everything in the file, as of one transaction."""

    settings: Settings
    tag: str
    columns: list[str]
    terms: list[str]
    actions: Actions
    cells: list[list[Any]]
    steps: list[tuple[Purpose, Batch | None]]
    evaluations: list[Request]

    @property
    def outstanding(self) -> list[Request]:
        return [evaluation for evaluation in self.evaluations if evaluation.outstanding]

    def id_of(self, number: int) -> str:
        return f"{self.tag}-{number}"

    def by_id(self) -> dict[str, Request]:
        return {self.id_of(evaluation.number): evaluation for evaluation in self.evaluations}

    def resume(self) -> Policy:
        """The policy after every batch whose scores are all in."""
        policy = self.settings.start(self.actions)
        for batch, sums in self._complete_batches():
            policy.replay(batch, sums, strict=False)
        return policy

    def _complete_batches(self) -> Iterator[tuple[Batch, list[float]]]:
        scores: list[dict[int, list[float]]] = [defaultdict(list) for _ in self.steps]
        for evaluation in self.evaluations:
            if evaluation.score is not None:
                scores[evaluation.batch][evaluation.action].append(evaluation.score)
        n_complete = min((waiting.batch for waiting in self.outstanding), default=len(self.steps))
        for index, (purpose, rest) in enumerate(self.steps[:n_complete]):
            arms = sorted(scores[index])
            counts = [len(scores[index][arm]) for arm in arms]
            batch = Batch(np.array(arms), np.array(counts), index=index, purpose=purpose, rest=rest)
            # fsum is exact, so the order of the scores cannot change a later decision.
            yield batch, [math.fsum(scores[index][arm]) for arm in arms]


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
    values.append(int(seed))
    rows = _numbered_rows(connection, "actions", first=0)
    groups, covariates, cells = zip(*(map(json.loads, row[1:]) for row in rows), strict=True)
    batches = _numbered_rows(connection, "batches", first=0)
    return Records(
        settings=Settings.checked(*values),
        tag=tag,
        columns=json.loads(columns),
        terms=json.loads(terms),
        actions=Actions.of(covariates, groups),
        cells=list(cells),
        steps=[(purpose, rest and Batch(*json.loads(rest))) for _, purpose, rest in batches],
        evaluations=[Request(*row) for row in _numbered_rows(connection, "evaluations", first=1)],
    )


def _numbered_rows(connection: sqlite3.Connection, table: str, first: int) -> list[Any]:
    rows = connection.execute(f"SELECT * FROM {table} ORDER BY 1").fetchall()
    if any(row[0] != number for number, row in enumerate(rows, first)):
        raise ValueError(f"some of its {table} are missing")
    return rows


def _flaws(records: Records) -> Iterator[str]:
    """What no study writes. In a file without a checksum, it is the only sign of damage."""
    settings, evaluations = records.settings, records.evaluations
    n_actions, n_terms = records.actions.covariates.shape
    if not set(records.tag) <= set(_TAG_LETTERS):
        yield "its ids have no tag"
    if len(records.terms) != n_terms or {*map(len, records.cells)} != {len(records.columns)}:
        yield "its actions do not match their columns"
    if {evaluation.batch for evaluation in evaluations} != {*range(len(records.steps))}:
        yield "its evaluations do not match its batches"
    if sum(evaluation.replaced_by is None for evaluation in evaluations) > settings.horizon:
        yield "its evaluations pass the horizon"
    for index, (purpose, rest) in enumerate(records.steps):
        if purpose not in get_args(Purpose) or (rest is not None and rest.arms.max() >= n_actions):
            yield f"batch {index} is impossible"
    for number, batch, action, score, replaced_by in evaluations:
        if replaced_by is not None:
            possible = replaced_by in range(number + 1, len(evaluations) + 1)
        else:
            possible = batch == len(records.steps) - 1 if score is None else abs(score) <= MAX_SCORE
        if not possible or action not in range(n_actions):
            yield f"evaluation {number} is impossible"


def write_setup(
    connection: sqlite3.Connection,
    settings: Settings,
    actions: Actions,
    terms: list[str],
    columns: list[str],
    cells: list[list[Any]],
) -> None:
    rows = [
        (action, *(json.dumps(value, default=str) for value in row))
        for action, row in enumerate(
            zip(actions.groups, actions.covariates.tolist(), cells, strict=True)
        )
    ]
    # Ids differ between studies, so that a sheet told to the wrong one is refused. The
    # last digits of a computed cell, like the covariates, could differ between processors.
    shown = [
        [f"{round(c, 12):z.9g}" if isinstance(c, float) else str(c) for c in row] for row in cells
    ]
    groups = actions.membership.tolist()
    digest = hashlib.sha256(json.dumps([astuple(settings), terms, groups, shown]).encode()).digest()
    tag = "".join(_TAG_LETTERS[byte % len(_TAG_LETTERS)] for byte in digest[:4])
    connection.execute(
        "INSERT INTO settings VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        (*astuple(settings)[:-1], str(settings.seed), tag, json.dumps(columns), json.dumps(terms)),
    )
    connection.executemany("INSERT INTO actions VALUES (?, ?, ?, ?)", rows)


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
