"""What the scores so far say, with intervals that allow adaptive pulls and repeated looks."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

import designlab as dl
from bandits.actions import Counts, Floats, whitening
from bandits.study.records import Records
from bandits.study.residuals import residual_warnings
from bandits.study.sheets import with_cells
from bandits.tolerance import tie_scale, without_dust

if TYPE_CHECKING:
    import pandas as pd

_ROWS_SHOWN = 10


@dataclass(frozen=True, eq=False)
class Status:
    """A study as it stands.

    `recommended` is the policy's choice after its last complete batch (None before the first).
    The two tables use every score received:

    - `groups`: `group`, `pulls`, and its `bias` ω_g between `low` and `high`.
    - `ranking`, best first: `action`, `pulls`, the debiased `reward`, its `gap` to the first row
      between `gap_low` and `gap_high`, and the action's own columns.

    With probability `confidence`, all these intervals hold at every look. What cannot be estimated
    yet is NaN, with an infinite interval.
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

    @property
    def done(self) -> bool:
        return self.scored == self.horizon

    def __str__(self) -> str:
        def shown(frame: "pd.DataFrame") -> str:
            return frame.to_string(index=False, float_format="{:.4g}".format, na_rep="-")

        top = self.ranking.dropna(subset="reward").head(_ROWS_SHOWN)
        choice = "none yet" if self.recommended is None else self.recommended
        return "\n".join(
            [
                f"{self.scored:,} of {self.horizon:,} evaluations scored, "
                f"{self.outstanding:,} outstanding (policy: {self.policy})",
                f"Recommended action: {choice}",
                *(f"Warning: {warning}" for warning in self.warnings),
                f"\nBias per group, with {100 * self.confidence:g}% intervals valid at every look:",
                shown(self.groups),
                f"\nDebiased ranking ({len(top)} of {len(self.ranking)}):",
                shown(top) if len(top) else "no reward can be estimated yet",
            ]
        )


def study_status(records: Records, confidence: float) -> Status:
    groups, ranking, warnings = estimates(records, confidence)
    try:
        policy = records.resume()
        recommended = policy.recommend() if policy.spent else None
    except dl.DesignError as error:
        recommended = None
        warnings.append(f"the policy cannot go on, so use the ranking or export: {error}")
    return Status(
        policy=records.settings.policy,
        terms=tuple(records.terms),
        horizon=records.settings.horizon,
        scored=int(groups["pulls"].sum()),
        outstanding=len(records.outstanding),
        recommended=recommended,
        confidence=confidence,
        groups=groups,
        ranking=ranking,
        warnings=tuple(warnings),
    )


def estimates(
    records: Records, confidence: float
) -> tuple["pd.DataFrame", "pd.DataFrame", list[str]]:
    """The groups, the ranking and the warnings of a `Status`. They need no policy."""
    import pandas as pd

    actions, settings = records.actions, records.settings
    scored = [evaluation for evaluation in records.evaluations if evaluation.score is not None]
    pulled = np.array([evaluation.action for evaluation in scored], dtype=np.int64)
    scores = np.array([evaluation.score for evaluation in scored], dtype=float)
    counts = np.bincount(pulled, minlength=len(actions.features))
    basis = whitening(actions.features)
    features = actions.features @ basis
    fit = dl.least_squares(without_dust(features)[pulled], scores) if scored else None
    # Whitening turns exact zeros into rounding, so it has no say in what can be estimated.
    seen = dl.Precision(without_dust(actions.features), counts)
    identifiable = actions.identifiable

    def estimate(rows: Floats, meaningful: bool) -> tuple[Floats, Floats]:
        values, widths = np.full(len(rows), np.nan), np.full(len(rows), np.inf)
        if fit is not None and meaningful:
            contrasts = rows @ basis
            known = seen.estimable(without_dust(rows))
            values[known] = contrasts[known] @ fit.coefficients
            own = fit.anytime_width(
                without_dust(contrasts),
                horizon=settings.horizon,
                noise=settings.noise,
                failure_probability=1 - confidence,
            )
            widths[known] = own[known]
        return values, widths

    rewards, _ = estimate(actions.reward_rows, identifiable)
    order = _best_first(rewards, settings.noise + float(np.abs(scores).max(initial=0)))
    gaps = estimate(actions.reward_rows[order[0]] - actions.reward_rows[order], identifiable)
    biases = estimate(actions.bias_rows, identifiable and len(actions.labels) > 1)
    ranking = {"action": order, "pulls": counts[order], "reward": rewards[order]}
    groups = {
        "group": actions.labels,
        "pulls": np.bincount(actions.membership[pulled], minlength=len(actions.labels)),
    }
    warnings = (
        []
        if identifiable
        else ["the group is a linear function of the covariates: the bias cannot be identified"]
    )
    if fit is not None:
        fitted = features @ fit.coefficients
        warnings += residual_warnings(pulled, scores, fitted, fit.rank, settings.noise)
    return (
        pd.DataFrame(groups | _interval(("bias", "low", "high"), *biases)),
        with_cells(ranking | _interval(("gap", "gap_low", "gap_high"), *gaps), records),
        warnings,
    )


def _best_first(rewards: Floats, level: float) -> Counts:
    """Ties keep the table's order, and unknown rewards come last."""
    known = np.flatnonzero(~np.isnan(rewards))
    if len(known):
        scores = rewards[known]
        known = known[dl.ties.descending(scores - scores.max(), scale=tie_scale(scores, level))]
    return np.append(known, np.flatnonzero(np.isnan(rewards)))


def _interval(names: tuple[str, str, str], values: Floats, widths: Floats) -> dict[str, Floats]:
    centres = np.nan_to_num(values)
    return dict(zip(names, (values, centres - widths, centres + widths), strict=True))
