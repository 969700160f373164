"""What a status had to assume, and what is left of the guarantees."""

from collections.abc import Iterator

import numpy as np

from bandits.evidence import Evidence
from bandits.policies.elimination import EliminationPolicy
from bandits.policies.guarded import GuardedSampling
from bandits.policies.protocol import Policy
from bandits.study.history import last_restart, steps_since_score
from bandits.study.records import Records

# Beyond the model's terms. With fewer, the intervals are over twice as wide as for a known spread.
_FEW_INDIVIDUALS = 10


def assumptions(records: Records, evidence: Evidence) -> list[str]:
    sequence, settings = evidence.sequence, records.settings
    notes = [f"assumed: {assumption}" for assumption in sequence.assumptions]
    n_rated = int(np.count_nonzero(records.pulls))
    is_few = 0 < n_rated - records.actions.features.shape[1] < _FEW_INDIVIDUALS
    if settings.individual_sd is None and is_few:
        notes.append(
            f"how far individuals stray is estimated from only {n_rated} of them, so the intervals "
            "are very wide. If you know it, state individual_sd"
        )
    return notes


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
    if (restart := last_restart(records)) is not None:
        yield (
            f"the policy started afresh at batch {restart.n_batches}, after `{restart.kind}`: its "
            "regret guarantee covers the evaluations since then, and not the study as a whole"
        )
    amendments = (change for change in records.changes if change.kind == "amend")
    if settings.policy == "guarded" and any(
        len(steps_since_score(records, change)) > 1 for change in amendments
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
