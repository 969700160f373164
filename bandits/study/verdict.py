"""A study's state in plain words: who leads, whether a bias is shown, and whether to stop."""

import math

import numpy as np

import designlab as dl
from bandits.evidence import Evidence
from bandits.policies.allocation import worth_of
from bandits.study.names import ActionNames
from bandits.study.records import Records

_NAMES_SHOWN = 5
# An interval so many times as long as the range of the scores is not worth reading.
_USELESS = 4
_LITTLE_GAIN, _AMPLE = 1.1, 25


def verdict(
    records: Records, evidence: Evidence, names: ActionNames, has_stopped: bool, is_misfit: bool
) -> str:
    """`has_stopped` is whether the policy has, by its own confidence and spreads."""
    parts = [_leader(evidence, names), _bias(records, evidence)]
    if records.settings.policy == "audit":
        parts.reverse()
    if evidence.is_model_trusted and records.scored:
        parts.append("This assumes that nobody's merit differs from the model's.")
    if is_misfit:
        parts.append(
            "But the scores contradict the stated individual_sd: do not rely on this until it is "
            "corrected."
        )
    return " ".join(filter(None, [*parts, _advice(records, evidence, has_stopped)]))


def _leader(evidence: Evidence, names: ActionNames) -> str:
    running = evidence.running
    if math.isnan(evidence.rewards[evidence.leader]) and len(running) > 1:
        return f"Nobody leads yet: all {len(running):,} are still in the running."
    leader, *others = map(names.shown, running[: _NAMES_SHOWN + 1].tolist())
    if leader.startswith("action "):
        leader = leader.capitalize()
    if not others:
        return f"{leader} leads, and nobody else is still in the running."
    count = len(running) - 1
    listed = ", ".join(others) + f", and {count - len(others):,} more" * (count > len(others))
    if not len(evidence.rivals()):
        return f"{leader} leads, tied with {listed}. Nobody else is still in the running."
    who = "1 other is" if count == 1 else f"{count:,} others are"
    return f"{leader} leads, but {who} still in the running: {listed}."


def _bias(records: Records, evidence: Evidence) -> str:
    labels = records.actions.labels
    if len(labels) == 1:
        return ""
    estimates, lows, highs = evidence.differences
    if np.isnan(estimates).all():
        return "No bias is shown: the groups cannot be compared yet."
    # The pair whose interval lies furthest from 0.
    at = dl.ties.first_largest(np.maximum(lows, -highs))
    lower, higher = (labels[each[at]] for each in evidence.pairs)
    size, low, high = estimates[at], lows[at], highs[at]
    scale = np.fmax(
        np.ptp(records.settings.score_range or records.scores[1]), evidence.sequence.noise
    )
    if low <= 0 <= high and high - low > _USELESS * scale:
        return f"No bias is shown, and none is ruled out: {_why_so_wide(records, evidence)}."
    if size < 0:
        lower, higher, size, low, high = higher, lower, -size, -high, -low
    # Three digits of the interval's length.
    digits = int(np.clip(2 - math.floor(math.log10(high - low or 1)), 0, 12))
    level = f"{100 * evidence.confidence:g}%"
    difference = (
        f"for the same merit, {higher!r} is scored {size:,.{digits}f} higher than {lower!r} "
        f"({low:z,.{digits}f} to {high:,.{digits}f}, with {level} confidence)"
    )
    unrated = [
        repr(label)
        for label, is_rated in zip(labels, evidence.is_rated, strict=True)
        if not is_rated
    ]
    rest = f" There are no scores for {', '.join(unrated)}." * bool(unrated)
    if low > 0:
        return f"A bias is shown: {difference}.{rest}"
    return f"No bias is shown: {difference}, which may be chance.{rest}"


def _why_so_wide(records: Records, evidence: Evidence) -> str:
    if math.isnan(evidence.sequence.noise) and not np.ptp(records.scores[1]):
        return "all the scores are equal"
    if evidence.is_model_trusted:
        return "too few scores are in"
    if records.pulls[~records.retired].all():
        return "there are too few people, so add some, or state individual_sd if you know it"
    hint = "; the policy audit rates more" * (records.settings.policy not in ("audit", "best"))
    return f"too few different people have been rated{hint}"


def _advice(records: Records, evidence: Evidence, has_stopped: bool) -> str:
    settings, n_outstanding = records.settings, len(records.outstanding)
    precision = settings.precision
    if settings.policy == "audit":
        if evidence.settles_bias(precision):
            known = "measured as closely as asked" if precision else "shown"
            return f"You can stop: the bias is {known}."
        sides = records.actions.membership
        if len({*sides[~records.retired], *np.flatnonzero(evidence.is_rated)}) == 1:
            return "Stop, or add actions: only one group is left."
    elif not len(evidence.rivals(precision or 0)):
        by = f" by over {precision:g}" if precision else ""
        return f"You can stop: nobody can beat the leader{by}."
    if has_stopped:
        return "The policy has stopped, but at this confidence and spread the question is open."
    if _is_saturated(records, evidence):
        return "Stop, or add actions: more scores of the same ones would narrow this very little."
    if to_come := records.left + n_outstanding:
        return f"Go on: {to_come:,} of {settings.horizon:,} evaluations are still to come."
    if len(records.scored) < settings.horizon:
        return "Stop, or add actions: each has had as many evaluations as are allowed."
    return "Stop, or extend the study: its evaluations are spent, and the question is still open."


def _is_saturated(records: Records, evidence: Evidence) -> bool:
    """Whether the individuals, and not the noise, now limit the answer, through the bias."""
    counts, ratio = records.pulls, evidence.ratio
    has_repeats = len(records.scored) > 2 * np.count_nonzero(counts)
    if not (ratio > 0 and has_repeats and len(records.actions.labels) > 1):
        return False
    worth = worth_of(counts, ratio)
    now, at_best = (
        dl.Precision(records.actions.features, each).variance(records.actions.bias_rows)
        for each in (worth, np.where(records.retired, worth, 1 / ratio))
    )
    if records.settings.policy != "audit":
        rivals, sides = evidence.rivals(records.settings.precision or 0), records.actions.membership
        fewest = counts[np.append(rivals, evidence.leader)].min()
        # Against the doubt about the bias, the noise in the contenders' own means must be small.
        if (sides[rivals] == sides[evidence.leader]).all() or fewest < _AMPLE / now.min():
            return False
    return bool((now < _LITTLE_GAIN**2 * at_best).all())
