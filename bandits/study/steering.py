"""The policy as the records leave it, and its next batch within the study's limits."""

import math
from dataclasses import replace

import numpy as np

import designlab as dl
from bandits.actions import Counts, whitening
from bandits.batch import Batch
from bandits.evidence import Evidence
from bandits.policies.allocation import scale_down
from bandits.policies.protocol import Policy
from bandits.policies.stopping import StoppingPolicy
from bandits.study.history import replayed
from bandits.study.records import Records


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
    for batch, sums in replayed(records):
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
    basis = whitening(features)
    for action in np.flatnonzero(wanted > counts):
        offsets = (features - features[action]) @ basis
        nearest = dl.ties.descending(-np.square(offsets).sum(axis=1), scale=1)
        surplus = wanted[action] - records.room[action]
        free = np.minimum((records.room - counts)[nearest], surplus)
        counts[nearest] += np.diff(np.minimum(free.cumsum(), surplus), prepend=0)
    return counts
