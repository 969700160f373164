"""A policy run against the real world, over days or weeks."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

import designlab as dl
from bandits.policies.catalogue import POLICIES, PolicyFactory, name_of
from bandits.seeds import Seed, stream
from bandits.study import database, records
from bandits.study.scores import Receipt, check_scores
from bandits.study.sheets import exports, sheet, write_folder
from bandits.study.status import Status, estimates, study_status
from bandits.tables import actions_of_table
from designlab import checks

if TYPE_CHECKING:
    import pandas as pd


class Study:
    """An existing study file; `Study.create` makes one.

    The object holds only the path. Each call is one transaction on the file, so any number of
    processes may share it, and a call that returned is never lost.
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
        noise: float,
        seed: Seed = None,
        policy: str | PolicyFactory = "ids",
        batch_size: int = 50,
        max_gap: float = 2.0,
        failure_probability: float | None = None,
        types: Mapping[str, str] | None = None,
        drop_aliased: bool = False,
    ) -> "Study":
        """Start a study of `horizon` evaluations of the rows of `actions`. It never overwrites.

        `model` is a formula for the reward, without the `group` column. `noise` bounds the
        standard deviation of one score. `policy` is one of this package's, by name or class, and
        `batch_size` the most evaluations that are out at one time. `max_gap` (in the units of the
        scores) and `failure_probability` go to the policy, and `types` and `drop_aliased` to
        `designlab.Candidates`.
        """
        name = name_of(policy)
        if policy not in (name, POLICIES.get(name)):
            raise dl.DesignError(f"a study can store only these policies: {', '.join(POLICIES)}")
        settings = records.Settings.checked(
            name, horizon, noise, max_gap, failure_probability, batch_size, seed
        )
        modelled, terms, table = actions_of_table(
            actions, group, model, types=types, drop_aliased=drop_aliased
        )
        settings.start(modelled)  # the policy's own refusals come before there is a file
        columns = [str(column) for column in actions]
        cells = table.astype(object).mask(table.isna(), None).to_numpy().tolist()
        with database.create(Path(path)) as connection:
            records.write_setup(connection, settings, modelled, terms, columns, cells)
        return cls(path)

    def ask(self) -> "pd.DataFrame":
        """The evaluations to do now, in random order: `id`, `action`, its columns, `score`.

        These are the outstanding ones, if any, and otherwise a new batch. The table is empty once
        the horizon is spent.
        """
        with database.transaction(self.path, write=True) as connection:
            stored = records.read(connection)
            if not stored.outstanding and not (policy := stored.resume()).done:
                batch = policy.ask()
                # The second position keeps this stream apart from the policy's own.
                random = stream(stored.settings.seed, len(stored.steps), 1)
                order = random.permutation(np.repeat(batch.arms, batch.counts))
                records.write_batch(connection, batch, order.tolist())
                stored = records.read(connection)
        return sheet(stored.outstanding, stored)

    def tell(
        self, scores: "pd.DataFrame | Mapping[str, float]", *, dry_run: bool = False
    ) -> Receipt:
        """Record scores, in any order and in parts: a table with `id` and `score`, or a mapping.

        Blank scores are skipped, and a score told before changes nothing. A conflicting score, an
        unknown or withdrawn id, or a non-number refuses them all. `dry_run` only checks.
        """
        with database.transaction(self.path, write=not dry_run) as connection:
            new, receipt = check_scores(scores, records.read(connection))
            if not dry_run:
                records.write_scores(connection, new)
        return receipt

    def withdraw(self, ids: str | Iterable[str]) -> dict[str, str]:
        """Give up on evaluations, and issue each again. Returns the new id for each old one."""
        wanted = [ids] if isinstance(ids, str) else ids
        with database.transaction(self.path, write=True) as connection:
            stored = records.read(connection)
            issued = stored.by_id()
            replacements = {}
            for name in dict.fromkeys(str(given).strip().lower() for given in wanted):
                if name not in issued or issued[name].score is not None:
                    fault = "already has a score" if name in issued else "is an unknown id"
                    raise dl.DesignError(f"nothing was withdrawn: {name} {fault}")
                old = issued[name]
                number = old.replaced_by or records.write_replacement(connection, old)
                replacements[name] = stored.id_of(number)
        return replacements

    def status(self, *, confidence: float = 0.95) -> Status:
        """The recommendation, the debiased ranking, the bias and any warnings; see `Status`."""
        return study_status(self._read(), checks.proper_fraction(confidence, "confidence"))

    def export(self, folder: str | os.PathLike[str]) -> list[Path]:
        """Write every record, the ranking and the bias as CSV files into a new or empty folder.

        After a failure, the folder is as it was.
        """
        stored = self._read()
        groups, ranking, _ = estimates(stored, 0.95)
        return write_folder(exports(stored) | {"ranking": ranking, "groups": groups}, Path(folder))

    def _read(self) -> records.Records:
        with database.transaction(self.path, write=False) as connection:
            return records.read(connection)
