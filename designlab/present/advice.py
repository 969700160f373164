"""What fits come to, for a reader who is no statistician: what to run, and how sure that is."""

import itertools
import math
from typing import Any

import numpy as np
import pandas as pd
import scipy  # its submodules load on first use

from designlab.analysis.doubts import RARE, curvature
from designlab.analysis.fitting import Fit
from designlab.present.findings import Findings, risks
from designlab.present.fit import missing_runs, outlying_runs, stray_runs
from designlab.present.tables import Part
from designlab.sheets.columns import SOURCE_ROW
from designlab.wording import counted, in_prose, number_text, percent_down


def _rounded(value: float, spread: float) -> str:
    """To the second digit of the spread."""
    if math.isinf(value):
        return "no limit"
    if not (0 < spread < math.inf and 1e-6 < abs(value) < 1e12 and abs(value) < 1e12 * spread):
        return number_text(value, 5)
    decimals = 1 - math.floor(math.log10(spread))
    return f"{round(value, decimals) + 0.0:.{max(decimals, 0)}f}"


def _expectations(found: Findings) -> pd.DataFrame:
    rows = []
    for fit in found.fits:
        figures = found.expected(fit)
        spread = (figures["high"] - figures["low"]) / 2
        row = {"Response": fit._seen.name, "Goal": str(found.goals.get(fit, "none"))}
        row["Expect"] = _rounded(figures["predicted"], spread)
        for kind, subject in ("", "The average"), ("new_", "A single run"):
            ends = [figures.get(kind + side, math.nan) for side in ("low", "high")]
            if not math.isnan(ends[0]):
                heading = f"{subject} ({100 * fit.confidence:g}% sure)"
                row[heading] = " to ".join(_rounded(end, spread) for end in ends)
        rows.append(row)
    return pd.DataFrame(rows).fillna("-")


def _faint(found: Findings) -> list[str]:
    """The factors that are in the models, but have no clear effect on any response with a goal."""
    domain, names = found.fits[0]._seen.candidates.domain, list(found.shown_settings.columns)
    if domain.source_rows is not None or found.fits[0]._model.is_curved:
        return []
    kept = domain.tied
    for fit in found.goals:
        chances, alpha = fit._influence.factors, 1 - fit.confidence
        kept |= {name for name, own in fit._influence.spoken.items() if not chances[own] >= alpha}
    return [name for name in names if name not in kept] if kept & set(names) else []


def _edges(fit: Fit, best: "pd.Series[Any]") -> list[str]:
    """Where the best setting is at the end of a range, a better one may lie beyond."""
    domain = fit._seen.candidates.domain
    names = [
        factor.name
        for factor in (fit._model.factors if domain.source_rows is None else ())
        if factor.levels is None
        and best.get(factor.name) in (factor.low, factor.high)
        and not (factor.name in domain.components and best[factor.name] in (0, 1))
    ]
    ending = "is at an end of its range" if len(names) == 1 else "are at ends of their ranges"
    line = f"Here {in_prose(names, 8)} {ending}. Better settings may lie beyond what was tried."
    return [line] * bool(names)


def _lead(found: Findings, setting: str) -> str:
    assert found.compromise is not None
    assert found.settings is not None
    if missed := found.compromise.missed(found.settings):
        return (
            f"No allowed setting was found that meets every limit. The nearest miss is {setting}, "
            f"which leaves {in_prose(missed)}."
        )
    guess = f" The best guess is {setting}." * bool(setting)
    if not setting or all(fit._influence.is_noise for fit in found.goals):
        return f"These runs give no clear reason to prefer one setting to another.{guess}"
    if any(math.isinf(found.expected(fit)["predicted"]) for fit in found.goals):
        return f"The model breaks down at its best setting.{guess}"
    return f"Run with {setting}."


def _recommendation(found: Findings) -> tuple[list[Part], list[str]]:
    """With the cautions that go with it."""
    if found.settings is None:
        reason = "the runs so far can predict none" if found.goals else "no goal was given"
        if found.fits[0]._model.responses:
            reason = "this model is of several measurements at once"
        return [f"No setting is recommended, because {reason}."], []
    row, faint = found.shown_settings.astype(object).iloc[0], _faint(found)
    others, notes = [], []
    texts = {name: f"{name} at {number_text(row[name], 10)}" for name in row.index}
    setting = in_prose((texts[name] for name in texts if name not in (SOURCE_ROW, *faint)), 99)
    setting += f" (row {row[SOURCE_ROW]} of the table)" if SOURCE_ROW in row else ""
    if faint:
        rest = in_prose((texts[name] for name in faint), 99)
        others.append(f"The figures assume {rest}, for which the runs show no clear preference.")
    if found.free:
        free = in_prose(found.free)
        others.append(f"The model has no term in {free}, so choose by cost or convenience.")
    if found.is_goal_assumed:
        name = found.fits[0]._seen.name
        notes.append(f"No goal was given, so a higher {name} is taken to be better.")
    notes += [*risks(found), *_edges(found.fits[0], row.drop(faint))]
    if found.are_implied:
        notes.append("No allowed region was given, so check that this setting can be run.")
    return [_lead(found, setting), _expectations(found), *[" ".join(others)] * bool(others)], notes


def _what_matters(fit: Fit) -> str:
    name = fit._seen.name
    if fit._model.is_curved:
        doubt = ", and fits them no better than a constant" * fit._influence.is_noise
        return f"The curve for {name} was fitted to {counted(fit.n_runs, 'run')}{doubt}."
    influence = fit._influence
    unknown = [each for each, chance in influence.factors.items() if math.isnan(chance)]
    if unknown and len(unknown) == len(influence.factors):
        return f"There are too few runs to tell what affects {name}."
    if influence.is_noise:
        is_misfit = fit.lack_of_fit < 1 - fit.confidence
        ending = " that this model can follow" if is_misfit else ": what was seen could be noise"
        lines = [f"No factor has a clear effect on {name}{ending}."]
    elif clear := influence.clear:
        lines = [f"What affects {name}: {in_prose(clear, 12)}."]
        if pairs := "; ".join(map(in_prose, itertools.islice(influence.pairs(), 6))):
            lines.append(
                f"Some act together, so that the effect of one depends on the other: {pairs}."
            )
        if idle := [each for each in influence.factors if each not in (*clear, *unknown)]:
            lines.append(f"No clear effect was seen of {in_prose(idle, 12)}.")
    else:
        lines = [f"The factors affect {name}, but the runs cannot tell which."]
    return " ".join([*lines, *[f"The runs cannot test {in_prose(unknown, 12)}."] * bool(unknown)])


def _is_overdispersed(fit: Fit) -> bool:
    """Single trials say nothing of that."""
    family, seen = fit._model.family, fit._seen
    are_counts = family.name == "poisson" or (family.fixes_noise and np.median(seen.trials) > 1)
    return bool(are_counts and scipy.special.chdtrc(fit.residual_df, fit.deviance) < RARE)


def _doubts(fit: Fit) -> list[str]:
    name, alpha, bend = fit._seen.name, 1 - fit.confidence, curvature(fit)
    scale, is_bent = fit.box_cox and fit.box_cox.suggestion, bend and bend.p_value < alpha
    doubts = [
        (True, stray_runs(fit)),
        (True, outlying_runs(fit)),
        (
            is_bent,
            f"The centre runs show that {name} curves, which this model cannot follow. More "
            "runs are needed to find its best.",
        ),
        (
            fit.lack_of_fit < alpha and not is_bent,
            f"The model of {name} misses the runs by more than repeats differ, so it may lack "
            "something, such as curvature.",
        ),
        (
            max(fit.predicted_r_squared, 0) < min(0.5, fit.adjusted_r_squared - 0.2),
            f"The model of {name} predicts new runs much less well than it fits these.",
        ),
        (
            _is_overdispersed(fit),
            f"The counts of {name} vary more than the model allows, so effects look clearer "
            "than they are.",
        ),
        (scale, f"A model of {scale} would fit better."),
        (fit.aliased, f"Some effects on {name} cannot be told apart with these runs."),
        (
            fit._df == 0,
            f"No run was left to measure the noise, so predictions of {name} have no stated "
            "precision.",
        ),
        (True, missing_runs(fit._seen)),
    ]
    return [line for holds, line in doubts if holds and line]


def _summary(fit: Fit) -> str:
    if not (
        fit.residual_df and fit._terms and fit.r_squared_about == "mean" and fit.r_squared >= 0
    ):
        return _what_matters(fit)
    subject = "The model accounts" if fit.blocks is None else "The model and the blocks account"
    return f"{_what_matters(fit)} {subject} for {percent_down(fit.r_squared, 1)} of its variation."


def fit_conclusion(found: Findings) -> tuple[list[Part], list[str]]:
    """With the cautions that go with it."""
    lead, notes = _recommendation(found)
    each = list(map(_summary, found.fits))
    cautions = [*dict.fromkeys(line for fit in found.fits for line in _doubts(fit)), *notes]
    if any(fit._reduction and fit._reduction.removed for fit in found.fits):
        cautions.append(
            "Weak terms were dropped using the same data, so the figures are somewhat too hopeful."
        )
    if found.settings is None:
        return [*each, *lead], cautions
    cautions.append("Confirm the setting with a few new runs before relying on it.")
    return [*lead, *each], cautions
