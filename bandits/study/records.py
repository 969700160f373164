"""What a study has recorded, and what follows from that by counting."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bandits.actions import Actions, Counts, Floats
from bandits.batch import MAX_PULLS, Batch, Purpose
from bandits.evidence import Evidence
from bandits.study.settings import Settings

ChangeKind = Literal["amend", "defer", "arrive", "retire", "add", "extend"]


class Request(NamedTuple):
    number: int
    batch: int
    action: int
    score: float | None
    replaced_by: int | None


class Change(NamedTuple):
    """Made when `n_batches` had been issued, to an evaluation or an action."""

    n_batches: int
    kind: ChangeKind
    subject: int | None
    old: Any
    new: Any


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
    changes: list[Change]

    def id_of(self, number: int) -> str:
        return f"{self.tag}-{number}"

    @cached_property
    def _by_id(self) -> dict[str, Request]:
        return {self.id_of(evaluation.number): evaluation for evaluation in self.evaluations}

    def find(self, given_id: object) -> Request | None:
        return self._by_id.get(str(given_id).strip().lower())

    def subjects(self, kind: ChangeKind) -> set[int | None]:
        return {change.subject for change in self.changes if change.kind == kind}

    @cached_property
    def retired(self) -> NDArray[np.bool_]:
        return np.isin(np.arange(len(self.cells)), np.array([*self.subjects("retire")], dtype=int))

    @cached_property
    def scored(self) -> list[Request]:
        return [evaluation for evaluation in self.evaluations if evaluation.score is not None]

    @cached_property
    def outstanding(self) -> list[Request]:
        """Those whose score is still wanted, the late ones included."""
        return [
            each
            for each in self.evaluations
            if each.score is None and each.replaced_by is None and not self.retired[each.action]
        ]

    @cached_property
    def awaited(self) -> list[Request]:
        """Those that the next batch waits for."""
        late = self.subjects("defer")
        return [evaluation for evaluation in self.outstanding if evaluation.number not in late]

    @cached_property
    def late(self) -> list[Request]:
        """The outstanding ones that it does not wait for."""
        deferred = self.subjects("defer")
        return [evaluation for evaluation in self.outstanding if evaluation.number in deferred]

    @cached_property
    def late_numbers(self) -> set[int | None]:
        """The evaluations that were ever deferred, and those issued in their place."""
        late = self.subjects("defer")
        for evaluation in self.evaluations:
            if evaluation.number in late:
                late.add(evaluation.replaced_by)
        return late

    def counts(self, evaluations: list[Request]) -> Counts:
        pulled = np.array([evaluation.action for evaluation in evaluations], dtype=np.int64)
        return np.bincount(pulled, minlength=len(self.cells))

    @cached_property
    def pulls(self) -> Counts:
        """How many scores each action has."""
        return self.counts(self.scored)

    @cached_property
    def room(self) -> Counts:
        """How many more evaluations each action may be issued."""
        cap = min(self.settings.max_repeats or MAX_PULLS, MAX_PULLS)
        return np.where(self.retired, 0, cap - self.pulls - self.counts(self.outstanding)).clip(0)

    @property
    def left(self) -> int:
        """How many more evaluations may be issued in all."""
        unspent = max(self.settings.horizon - len(self.scored) - len(self.outstanding), 0)
        return min(unspent, sum(self.room.tolist()))

    @cached_property
    def scores(self) -> tuple[Counts, Floats]:
        """Each score's action, and its value."""
        pulled = np.array([evaluation.action for evaluation in self.scored], dtype=np.int64)
        return pulled, np.array([evaluation.score for evaluation in self.scored], dtype=float)

    def evidence(self, confidence: float) -> Evidence:
        return Evidence(
            self.actions,
            *self.scores,
            noise=self.settings.noise,
            individual_sd=self.settings.individual_sd,
            confidence=confidence,
            adaptive=self.settings.policy != "audit",
            retired=self.retired,
        )

    @cached_property
    def group_columns(self) -> list[int]:
        """The user's columns that spell out the groups."""
        groups = list(map(str, self.actions.groups))
        cells = zip(*self.cells, strict=True)
        return [at for at, column in enumerate(cells) if list(map(str, column)) == groups]
