"""A policy run against the real world, over days or weeks."""

import os
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

import designlab as dl
from bandits.policies.catalogue import POLICIES, name_of
from bandits.policies.protocol import PolicyFactory, checked_horizon
from bandits.seeds import Seed, entropy_of, stream
from bandits.study import additions, database, steering, storage
from bandits.study.names import ActionNames
from bandits.study.records import Records, Request
from bandits.study.scores import Receipt, check_scores
from bandits.study.settings import Settings
from bandits.study.sheets import exports, sheet, write_folder
from bandits.study.status import Status, estimates, study_status
from bandits.tables import actions_of_table, cells_of
from designlab import checks

if TYPE_CHECKING:
    import pandas as pd


class Study:
    """An existing study file; `Study.create` makes one.

    The object holds only the path. Each call is one transaction on the file, so any number of
    processes may share it, and a call that returned is never lost. A call that is made twice
    acts once.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).absolute()
        self._read()

    @classmethod
    def create(
        cls,
        path: str | os.PathLike[str],
        actions: "pd.DataFrame",
        *,
        group: str,
        model: str,
        horizon: int,
        noise: float | None = None,
        seed: Seed = None,
        policy: str | PolicyFactory = "ids",
        batch_size: int = 50,
        max_gap: float = 2.0,
        failure_probability: float | None = None,
        types: Mapping[str, str] | None = None,
        drop_aliased: bool = False,
        individual_sd: float | None = None,
        max_repeats: int | None = None,
        score_range: tuple[float, float] | None = None,
        precision: float | None = None,
        name: str | None = None,
    ) -> "Study":
        """Start a study of `horizon` evaluations of the rows of `actions`. It never overwrites.

        `model` is a formula for the reward, without the `group` column. `noise` is the standard
        deviation of one score, and `individual_sd` that of an action's own merit about the model;
        None has them estimated. No action gets over `max_repeats` evaluations, and no score outside
        `score_range` is taken. `name` is the column of the actions' names, and is else guessed.

        `policy` is one of this package's, by name or class, and `batch_size` the most evaluations
        that are issued at a time. `max_gap` (in the units of the scores), `failure_probability` and
        `precision` go to the policy, and `types` and `drop_aliased` to `designlab.Candidates`.
        """
        known_as = name_of(policy)
        if policy not in (known_as, POLICIES.get(known_as)):
            raise dl.DesignError(f"a study can store only these policies: {', '.join(POLICIES)}")
        settings = Settings(
            *(known_as, horizon, noise, max_gap, failure_probability, batch_size, entropy_of(seed)),
            *(individual_sd, max_repeats, score_range, precision),
            name if name is None else str(name),
        )
        modelled, terms, table = actions_of_table(
            actions, group, model, types=types, drop_aliased=drop_aliased
        )
        # The policy's own refusals come before there is a file.
        settings.start(modelled, settings.horizon, settings.first_noise)
        columns = [str(column) for column in actions]
        if settings.name not in (None, *columns):
            raise dl.DesignError(f"name must be one of the columns {columns}, not {name!r}")
        with database.create(Path(path)) as connection:
            storage.write_setup(connection, settings, modelled, terms, columns, cells_of(table))
        return cls(path)

    def ask(self, *, late: bool = False) -> "pd.DataFrame":
        """The evaluations to do now, in random order: `id`, `action`, its columns, `score`.

        These are the awaited ones, if any, and otherwise a new batch. When no batch is left, they
        are the late ones. The table is empty once the study is done. `late` lists just the late
        ones, and issues nothing.
        """
        if late:
            stored = self._read()
            return sheet(stored.late, stored)
        with self._writing() as (connection, stored):
            if not stored.awaited and (batch := steering.next_batch(stored)) is not None:
                # The second position keeps this stream apart from the policy's own.
                random = stream(stored.settings.seed, len(stored.steps), 1)
                order = random.permutation(np.repeat(batch.arms, batch.counts))
                storage.write_batch(connection, batch, order.tolist())
                stored = storage.read(connection)
        return sheet(stored.awaited or stored.outstanding, stored)

    def tell(
        self, scores: "pd.DataFrame | Mapping[str, float]", *, dry_run: bool = False
    ) -> Receipt:
        """Record scores, in any order and in parts: a table with `id` and `score`, or a mapping.

        Blank scores are skipped, and a score told before changes nothing. A conflicting score, an
        unknown or withdrawn id, a non-number or one out of range refuses them all. `dry_run` only
        checks.
        """
        with database.transaction(self.path, write=not dry_run) as connection:
            new, receipt = check_scores(scores, stored := storage.read(connection))
            if not dry_run:
                storage.write_scores(connection, new)
                for number in filter(stored.late_numbers.__contains__, new):
                    storage.write_change(connection, "arrive", number)
        return receipt

    def amend(self, scores: "pd.DataFrame | Mapping[str, float]") -> dict[str, tuple[float, float]]:
        """Correct scores that were told, given as to `tell`. Returns each old and new value."""
        with self._writing() as (connection, stored):
            new, _ = check_scores(scores, stored, amending=True)
            old = {each.number: each.score for each in stored.scored if each.score is not None}
            for number, score in new.items():
                storage.write_change(connection, "amend", number, old[number], score)
            storage.write_scores(connection, new)
        return {stored.id_of(number): (old[number], score) for number, score in new.items()}

    def withdraw(self, ids: str | Iterable[str]) -> dict[str, str]:
        """Give up on evaluations, and issue each again. Returns the new id for each old one."""
        with self._writing() as (connection, stored):
            numbers = {
                old.number: old.replaced_by or storage.write_replacement(connection, old)
                for old in _unscored(stored, ids, "withdrawn")
            }
        return {stored.id_of(old): stored.id_of(new) for old, new in numbers.items()}

    def defer(self, ids: str | Iterable[str] | None = None) -> list[str]:
        """Stop waiting for these evaluations, or for all. Their scores can still be told.

        Returns the ids of all that are now late.
        """
        with self._writing() as (connection, stored):
            awaited = set(stored.awaited)
            for evaluation in stored.awaited if ids is None else _unscored(stored, ids, "deferred"):
                if evaluation in awaited:
                    storage.write_change(connection, "defer", evaluation.number)
                    awaited.remove(evaluation)
        return [stored.id_of(each.number) for each in stored.outstanding if each not in awaited]

    def retire(self, actions: int | str | Iterable[int | str]) -> list[str]:
        """Take actions out, by position or name, and return their names.

        They get no more evaluations and cannot lead, but their scores still inform the estimates.
        """
        with self._writing() as (connection, stored):
            found = (names := ActionNames(stored)).find(actions)
            leaving = [action for action in found if not stored.retired[action]]
            if len(leaving) == np.count_nonzero(~stored.retired):
                raise dl.DesignError("nothing was retired: at least one action must stay")
            for action in leaving:
                storage.write_change(connection, "retire", action, "active", "retired")
        return list(map(names.shown, found))

    def add(
        self,
        table: "pd.DataFrame",
        *,
        model: str | None = None,
        types: Mapping[str, str] | None = None,
        drop_aliased: bool = False,
    ) -> list[int]:
        """Add the rows of a table with the study's columns, and return their positions.

        The file holds no formula, so give the `model` again unless it is a sum of plain columns.
        """
        with self._writing() as (connection, stored):
            cells, first = additions.new_cells(stored, table), len(stored.cells)
            again = first - len(cells)
            last = stored.changes[-1][:3] if stored.changes else None
            if last == (len(stored.steps), "add", again) and stored.cells[again:] == cells:
                return list(range(again, first))
            options = model, types, drop_aliased
            actions, terms = additions.enlarged(stored, cells, table.index, *options)
            stored.settings.start(actions, stored.settings.horizon, stored.settings.first_noise)
            old = {"terms": stored.terms, "covariates": stored.actions.covariates.tolist()}
            storage.write_change(connection, "add", first, old, len(cells))
            storage.write_actions(connection, actions, terms, stored.cells + cells)
        return list(range(first, first + len(cells)))

    def extend(self, horizon: int) -> None:
        """Raise the number of evaluations in all to `horizon`."""
        horizon = checked_horizon(horizon)
        with self._writing() as (connection, stored):
            old = stored.settings.horizon
            if horizon < old:
                raise dl.DesignError(
                    f"the horizon is {old:,} already: give the new total, such as {old + horizon:,}"
                )
            if horizon > old:
                storage.write_change(connection, "extend", None, old, horizon)
                storage.write_horizon(connection, horizon)

    def status(self, *, confidence: float = 0.95, individual_sd: float | None = None) -> Status:
        """The verdict, the debiased ranking, the bias and any warnings; see `Status`.

        `individual_sd` replaces the study's own, for this reading only.
        """
        confidence = checks.proper_fraction(confidence, "confidence")
        return study_status(self._read(), confidence, individual_sd)

    def export(self, folder: str | os.PathLike[str]) -> list[Path]:
        """Write every record, the ranking and the bias as CSV files into a new or empty folder.

        After a failure, the folder is as it was.
        """
        stored = self._read()
        groups, ranking = estimates(stored, stored.evidence(0.95))
        return write_folder(exports(stored) | {"ranking": ranking, "groups": groups}, Path(folder))

    def _read(self) -> Records:
        with database.transaction(self.path, write=False) as connection:
            return storage.read(connection)

    @contextmanager
    def _writing(self) -> Iterator[tuple[sqlite3.Connection, Records]]:
        with database.transaction(self.path, write=True) as connection:
            yield connection, storage.read(connection)


def _unscored(records: Records, ids: str | Iterable[str], done: str) -> list[Request]:
    found = []
    for given in ids if isinstance(ids, Iterable) and not isinstance(ids, str) else [ids]:
        if (evaluation := records.find(given)) is None:
            fault = "is an unknown id"
        elif evaluation.score is not None:
            fault = "already has a score"
        elif records.retired[evaluation.action]:
            fault = "belongs to a retired action, and is no longer wanted"
        else:
            found.append(evaluation)
            continue
        raise dl.DesignError(f"nothing was {done}: {given} {fault}")
    return list(dict.fromkeys(found))
