"""The policy as the records leave it, and its next batch within the study's limits."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

import designlab as dl
from bandits.actions import Counts, whitening
from bandits.batch import Batch, Purpose, sparse_batch
from bandits.evidence import Evidence
from bandits.policies.allocation import scale_down
from bandits.policies.elimination import EliminationPolicy
from bandits.policies.guarded import GuardedSampling
from bandits.policies.pooled import AllocatingPolicy
from bandits.policies.protocol import Policy
from bandits.policies.stopping import StoppingPolicy
from bandits.study.records import Change, Records, Request

_STEPS = "elimination", "bias"


def resume(records: Records, evidence: Evidence | None = None) -> Policy:
    """After every batch that awaits no score. `evidence` saves working it out again."""
    settings, noise = records.settings, records.settings.noise
    if noise is None:
        evidence = evidence or records.evidence(0.95)
        # Three digits are the same on any processor.
        estimate = float(f"{evidence.sequence.noise:.3g}")
        noise = estimate if estimate > 0 else settings.first_noise
    # The scores of a retired action may come in after its evaluations were given to others.
    policy = settings.start(records.actions, max(settings.horizon, len(records.scored)), noise)
    policy._restrict(records.retired, records.room)
    for batch, sums in _replayed(records):
        policy.replay(batch, sums, strict=False)
    if isinstance(policy, StoppingPolicy):
        if evidence is None or not math.isclose(evidence.confidence, policy.confidence):
            evidence = records.evidence(policy.confidence)
        policy._judge_by(evidence, records.counts(records.outstanding))
    return policy


def next_batch(records: Records) -> Batch | None:
    if not records.left or (policy := resume(records)).done:
        return None
    batch = replace(policy.ask(), index=len(records.steps))
    wanted = batch.dense(len(records.cells))
    counts = _within_room(scale_down(wanted, records.left), records)
    if np.array_equal(counts, wanted):
        return batch
    # These are not the pulls that the step needs, so they must not count towards it.
    arms = np.flatnonzero(counts)
    return Batch(arms, counts[arms], index=batch.index, purpose="adaptive")


def _within_room(wanted: Counts, records: Records) -> Counts:
    """Pulls that an action has no room for go to those that are most like it."""
    counts, features = np.minimum(wanted, records.room), records.actions.features
    for action in np.flatnonzero(wanted > counts):
        offsets = (features - features[action]) @ whitening(features)
        nearest = dl.ties.descending(-np.square(offsets).sum(axis=1), scale=1)
        surplus = wanted[action] - records.room[action]
        free = np.minimum((records.room - counts)[nearest], surplus)
        counts[nearest] += np.diff(np.minimum(free.cumsum(), surplus), prepend=0)
    return counts


def _replayed(records: Records) -> Iterator[tuple[Batch, list[float]]]:
    """An elimination step takes scores as they came, and asks again for those it still lacks."""
    issued: list[list[Request]] = [[] for _ in records.steps]
    for evaluation in records.evaluations:
        if evaluation.replaced_by is None:
            issued[evaluation.batch].append(evaluation)
    restart, late = _last_restart(records), records.late_numbers
    has_steps, first = not records.settings.is_a(AllocatingPolicy), 0
    arrivals = defaultdict(list)
    for change in records.changes:
        if change.kind == "arrive" and change.subject:
            arrivals[change.n_batches - 1].append(records.evaluations[change.subject - 1])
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


def _last_restart(records: Records) -> Change | None:
    """The latest change after which the steps that were taken no longer stand."""
    for change in records.changes[::-1]:
        if change.kind == "amend":
            since = _steps_since_score(records, change)
            if any(purpose in _STEPS and not rest for purpose, rest in since[:-1]):
                return change
        elif change.kind in ("retire", "add", "extend") and change.n_batches:
            return change
    return None


def _steps_since_score(records: Records, amendment: Change) -> list[tuple[Purpose, Batch | None]]:
    """From the batch of the wrong score to the last one issued before it was put right."""
    assert amendment.subject is not None
    return records.steps[records.evaluations[amendment.subject - 1].batch : amendment.n_batches]


def lapses(records: Records, policy: Policy, individual_sd: float) -> Iterator[str]:
    """What has become of the policy's guarantee, where it is not as published."""
    settings = records.settings
    if isinstance(policy, GuardedSampling) and policy.fallback is not None:
        yield "the guard's budget for regret is spent, so Fair Phased Elimination has taken over"
    if settings.policy == "audit" and records.retired.any():
        yield "the audit's intervals assume that no action was retired because of its scores"
    if "add" in {change.kind for change in records.changes if change.n_batches}:
        yield "actions were added, so the intervals' confidence covers the looks since then"
    if not isinstance(policy, EliminationPolicy | GuardedSampling) or settings.policy == "naive":
        return
    if (restart := _last_restart(records)) is not None:
        yield (
            f"the policy started afresh at batch {restart.n_batches}, after `{restart.kind}`: its "
            "regret guarantee covers the evaluations since then, and not the study as a whole"
        )
    amendments = (change for change in records.changes if change.kind == "amend")
    if settings.policy == "guarded" and any(
        len(_steps_since_score(records, change)) > 1 for change in amendments
    ):
        yield "the regret guarantee does not cover what was issued while a wrong score stood"
    if n_late := len(records.subjects("defer")):
        yield f"each late evaluation ({n_late:,} so far) can add max_gap to the guaranteed regret"
    causes = {
        "the noise is estimated": settings.noise is None,
        "repeats are capped": settings.max_repeats is not None,
        f"individuals {'' if settings.individual_sd else 'seem to '}stray from the model": (
            individual_sd > 0
        ),
        "actions were retired": records.retired.any(),
    }
    if holding := [cause for cause, holds in causes.items() if holds]:
        yield f"the policy's regret guarantee does not apply, since {' and '.join(holding)}"
