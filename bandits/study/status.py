"""What the scores so far say, with intervals that allow adaptive pulls and repeated looks."""

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

import designlab as dl
from bandits.evidence import Evidence
from bandits.policies.stopping import StoppingPolicy
from bandits.study import steering
from bandits.study.names import ActionNames
from bandits.study.notes import assumptions, lapses
from bandits.study.records import Records
from bandits.study.residuals import residual_warnings
from bandits.study.sheets import with_cells
from bandits.study.verdict import verdict

if TYPE_CHECKING:
    import pandas as pd

_ROWS_SHOWN = 10


@dataclass(frozen=True, eq=False)
class Status:
    """A study as it stands.

    `verdict` says in plain words who leads, whether a bias is shown, and whether to stop. It and
    the two tables use every score received:

    - `groups`: `group`, `pulls`, and its `bias` ω_g between `low` and `high`.
    - `ranking`, best first: `action`, `pulls`, the debiased `reward`, its `gap` to the first row
      between `gap_low` and `gap_high`, and the action's own columns. The `retired` come last.

    With probability `confidence`, these intervals hold at every look. What cannot be estimated yet
    is NaN, with an infinite interval. `noise` and `individual_sd` are as stated or as estimated,
    and `notes` says what was assumed, and what has become of the policy's guarantee.

    `running` lists the leader and those that may be as good. `recommended` is the policy's own
    choice after its last complete batch (None before the first). `late` counts the outstanding
    evaluations that are not waited for, and `ended` is whether there is nothing more to issue.
    """

    policy: str
    terms: tuple[str, ...]
    horizon: int
    scored: int
    outstanding: int
    recommended: int | None
    confidence: float
    groups: "pd.DataFrame"
    ranking: "pd.DataFrame"
    warnings: tuple[str, ...]
    verdict: str = ""
    running: tuple[int, ...] = ()
    bias_shown: bool = False
    noise: float = math.nan
    individual_sd: float = math.nan
    notes: tuple[str, ...] = ()
    retired: tuple[int, ...] = ()
    late: int = 0
    ended: bool = False
    name_columns: tuple[str, ...] = ()

    @property
    def done(self) -> bool:
        return (self.ended or self.scored >= self.horizon) and not self.outstanding

    def __str__(self) -> str:
        def shown(frame: "pd.DataFrame") -> str:
            return frame.to_string(index=False, float_format="{:.4g}".format, na_rep="-")

        present = self.ranking[~self.ranking["action"].isin(self.retired)]
        top = present.dropna(subset="reward").head(_ROWS_SHOWN)
        choice = "none yet" if self.recommended is None else str(self.recommended)
        if len(top) and self.recommended not in (None, top["action"].iloc[0]):
            choice += " (by the policy's own estimates; the verdict uses every score)"
        noise, spread = (
            "unknown" if math.isnan(each) else f"{each:.3g}"
            for each in (self.noise, self.individual_sd)
        )
        late = f", of which {self.late:,} late" * bool(self.late)
        retired = f"; {len(self.retired):,} retired" * bool(self.retired)
        return "\n".join(
            [
                self.verdict,
                f"\n{self.scored:,} of {self.horizon:,} evaluations scored, "
                f"{self.outstanding:,} outstanding{late} (policy: {self.policy})",
                f"Recommended action: {choice}",
                f"Standard deviations: {noise} for the noise, {spread} for individuals",
                *(f"Note: {note}" for note in self.notes),
                *(f"Warning: {warning}" for warning in self.warnings),
                f"\nBias per group, with {100 * self.confidence:g}% intervals valid at every look:",
                shown(self.groups),
                f"\nDebiased ranking ({len(top)} of {len(present)}{retired}):",
                shown(top) if len(top) else "no reward can be estimated yet",
            ]
        )


def study_status(records: Records, confidence: float, individual_sd: float | None) -> Status:
    read = records
    if individual_sd is not None:
        read = replace(records, settings=replace(records.settings, individual_sd=individual_sd))
    evidence = read.evidence(confidence)
    warnings, is_misfit = residual_warnings(read, evidence.sequence.noise)
    if not records.actions.identifiable:
        warnings.insert(
            0, "the group is a linear function of the covariates: the bias cannot be identified"
        )
    notes = assumptions(read, evidence)
    recommended, resolved = None, False
    try:
        policy = steering.resume(records, evidence if read is records else None)
        recommended = policy.recommend() if policy.spent else None
        resolved = isinstance(policy, StoppingPolicy) and policy.resolved
        notes += lapses(records, policy, evidence.sequence.individual_sd)
    except dl.DesignError as error:
        warnings.append(f"the policy cannot go on, so use the ranking or export: {error}")
    groups, ranking = estimates(records, evidence)
    names = ActionNames(records)
    return Status(
        policy=records.settings.policy,
        terms=tuple(records.terms),
        horizon=records.settings.horizon,
        scored=len(records.scored),
        outstanding=len(records.outstanding),
        recommended=recommended,
        confidence=confidence,
        groups=groups,
        ranking=ranking,
        warnings=tuple(warnings),
        verdict=verdict(records, evidence, names, resolved, is_misfit),
        running=tuple(evidence.running.tolist()),
        bias_shown=evidence.is_bias_shown,
        noise=evidence.sequence.noise,
        individual_sd=evidence.sequence.individual_sd,
        notes=tuple(notes),
        retired=tuple(np.flatnonzero(records.retired).tolist()),
        late=len(records.late),
        ended=resolved or not records.left,
        name_columns=tuple(names.columns),
    )


def estimates(records: Records, evidence: Evidence) -> tuple["pd.DataFrame", "pd.DataFrame"]:
    """The groups and the ranking of a `Status`. They need no policy."""
    import pandas as pd

    actions, order, counts = records.actions, evidence.order, records.pulls
    pulls = np.bincount(actions.membership[records.scores[0]], minlength=len(actions.labels))
    groups = {"group": actions.labels, "pulls": pulls}
    groups |= zip(("bias", "low", "high"), evidence.biases, strict=True)
    ranking = {"action": order, "pulls": counts[order], "reward": evidence.rewards[order]}
    ranking |= zip(("gap", "gap_low", "gap_high"), np.array(evidence.gaps)[:, order], strict=True)
    return pd.DataFrame(groups), with_cells(ranking, records)
