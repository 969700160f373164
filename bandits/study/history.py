"""The recorded scores as the batches that a policy is told, allowing for every change."""

import math
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from bandits.batch import Batch, Purpose, sparse_batch
from bandits.policies.pooled import AllocatingPolicy
from bandits.study.records import Change, Records, Request

_STEPS = "elimination", "bias"


def replayed(records: Records) -> Iterator[tuple[Batch, list[float]]]:
    """An elimination step takes scores as they came, and asks again for those it still lacks."""
    issued: list[list[Request]] = [[] for _ in records.steps]
    for evaluation in records.evaluations:
        if evaluation.replaced_by is None:
            issued[evaluation.batch].append(evaluation)
    restart, late = last_restart(records), records.late_numbers
    has_steps, first = not records.settings.is_a(AllocatingPolicy), 0
    arrivals = defaultdict(list)
    for change in records.changes:
        if change.kind == "arrive" and change.subject:
            arrivals[change.n_batches - 1].append(records.evaluations[change.subject - 1])
    # The open step began at the batch `first`, is for `step`, and is `lacking` these scores.
    in_steps, lacking, step = set(), records.counts([]), None
    for index, ((purpose, rest), own) in enumerate(zip(records.steps, issued, strict=True)):
        if index == len(issued) - 1 and any(e.number not in late for e in records.awaited):
            return
        if restart is not None and index < restart.n_batches:
            purpose, rest = "adaptive", None
        if has_steps and purpose in _STEPS:
            in_steps.add(index)
            first, step = first if lacking.any() else index, purpose
            lacking = records.counts([each for each in own if each.number in late])
            lacking += 0 if rest is None else rest.dense(len(lacking))
            own, rest = [each for each in own if each.number not in late], sparse_batch(lacking)
        yield from _summed(own, purpose, rest)
        arrived = [each for each in arrivals[index] if each.batch in in_steps]
        useful = [each for each in arrived if each.batch >= first and lacking.any()]
        lacking = (lacking - records.counts(useful)).clip(0) if useful else lacking
        yield from _summed(useful, step, sparse_batch(lacking) if useful else None)
        yield from _summed([*set(arrived) - set(useful)], "adaptive", None)


def _summed(
    evaluations: list[Request], purpose: Purpose | None, rest: Batch | None
) -> Iterator[tuple[Batch, list[float]]]:
    scores = defaultdict(list)
    for evaluation in evaluations:
        if evaluation.score is not None:
            scores[evaluation.action].append(evaluation.score)
    if arms := sorted(scores):
        counts = np.array([len(scores[arm]) for arm in arms])
        # fsum is exact, so the order of the scores cannot change a later decision.
        sums = [math.fsum(scores[arm]) for arm in arms]
        yield Batch(np.array(arms), counts, purpose=purpose, rest=rest), sums


def last_restart(records: Records) -> Change | None:
    """The latest change after which the steps that were taken no longer stand."""
    arrivals = {each.n_batches - 1 for each in records.changes if each.kind == "arrive"}
    for change in records.changes[::-1]:
        if change.kind == "amend":
            since = steps_since_score(records, change)
            # A step ends with its last batch, or else with a late score.
            first = change.n_batches - len(since)
            if any(
                purpose in _STEPS and (not rest or index in arrivals)
                for index, (purpose, rest) in enumerate(since[:-1], first)
            ):
                return change
        elif change.kind in ("retire", "add", "extend") and change.n_batches:
            return change
    return None


def steps_since_score(records: Records, amendment: Change) -> list[tuple[Purpose, Batch | None]]:
    """From the batch of the wrong score to the last one issued before it was put right."""
    assert amendment.subject is not None
    return records.steps[records.evaluations[amendment.subject - 1].batch : amendment.n_batches]
