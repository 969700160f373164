"""A study's state in plain words: who leads, whether a bias is shown, and whether to stop."""

import math

import numpy as np

import designlab as dl
from bandits.actions import Counts
from bandits.evidence import Evidence
from bandits.study.names import names_of
from bandits.study.records import Records

_NAMES_SHOWN = 5
_LITTLE_GAIN, _AMPLE = 1.1, 25


def verdict(records: Records, evidence: Evidence, running: Counts, resolved: bool) -> str:
    """`resolved` is whether a policy that stops by itself has done so."""
    parts = [_leader(records, evidence, running), _bias(records, evidence)]
    if evidence.sequence.individual_sd == 0 and records.scored:
        parts.append("This assumes that nobody's merit differs from the model's.")
    if records.settings.policy == "audit":
        parts[:2] = parts[1::-1]
    return " ".join(filter(None, [*parts, _advice(records, evidence, resolved)]))


def _leader(records: Records, evidence: Evidence, running: Counts) -> str:
    if math.isnan(evidence.rewards[evidence.leader]):
        return f"Nobody leads yet: all {len(running):,} are still in the running."
    leader, *others = names_of(records, running[: _NAMES_SHOWN + 1].tolist())
    if leader.startswith("action "):
        leader = leader.capitalize()
    if not others:
        return f"{leader} leads, and nobody else is still in the running."
    count = len(running) - 1
    more = f", and {count - len(others):,} more" * (count > len(others))
    who = "1 other is" if count == 1 else f"{count:,} others are"
    return f"{leader} leads, but {who} still in the running: {', '.join(others)}{more}."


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
    if math.isinf(high):
        return "No bias is shown, and none is ruled out: the scores so far set no limit on it."
    if size < 0:
        lower, higher, size, low, high = higher, lower, -size, -high, -low
    # Three digits of the interval's length.
    digits = int(np.clip(2 - math.floor(math.log10(high - low or 1)), 0, 12))
    level = f"{100 * evidence.confidence:g}%"
    difference = (
        f"for the same merit, {higher!r} is scored {size:,.{digits}f} higher than {lower!r} "
        f"({low:z,.{digits}f} to {high:,.{digits}f}, with {level} confidence)"
    )
    if low > 0:
        return f"A bias is shown: {difference}."
    return f"No bias is shown: {difference}, which may be chance."


def _advice(records: Records, evidence: Evidence, resolved: bool) -> str:
    settings, n_outstanding = records.settings, len(records.outstanding)
    precision = settings.precision
    if settings.policy == "audit":
        known = "the bias is measured as closely as asked" if precision else "the bias is shown"
    else:
        known = f"nobody can beat the leader{f' by over {precision:g}' if precision else ''}"
        if settings.policy != "best":
            resolved = not len(evidence.rivals())
    if resolved:
        return f"You can stop: {known}."
    if _is_saturated(records, evidence):
        return "Stop, or add actions: more scores of the same ones would narrow this very little."
    if to_come := records.left + n_outstanding:
        return f"Go on: {to_come:,} of {settings.horizon:,} evaluations are still to come."
    if len(records.scored) < settings.horizon:
        return "Stop, or add actions: each has had as many evaluations as are allowed."
    return "Stop, or extend the study: its evaluations are spent, and the question is still open."


def _is_saturated(records: Records, evidence: Evidence) -> bool:
    """Whether the individuals, and not the noise, now limit the answer, through the bias."""
    counts, ratio = records.counts(records.scored), evidence.ratio
    has_repeats = len(records.scored) > 2 * np.count_nonzero(counts)
    if not (ratio > 0 and has_repeats and len(records.actions.labels) > 1):
        return False
    worth = counts / (1 + counts * ratio)
    now, at_best = (
        dl.Precision(records.actions.features, each).variance(records.actions.bias_rows)
        for each in (worth, np.where(records.retired, worth, 1 / ratio))
    )
    if records.settings.policy != "audit":
        rivals, sides = evidence.rivals(records.settings.precision or 0), records.actions.membership
        fewest = counts[np.append(rivals, evidence.leader)].min()
        # Against the doubt about the bias, the noise in the contenders' own means must be small.
        if (sides[rivals] == sides[evidence.leader]).all() or fewest * now.min() < _AMPLE:
            return False
    return bool((now < _LITTLE_GAIN**2 * at_best).all())
