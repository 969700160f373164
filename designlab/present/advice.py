"""What fits come to, for a reader who is no statistician: what to run, and how sure that is."""

import math
from typing import Any

import numpy as np
import pandas as pd
import scipy  # its submodules load on first use

from designlab.analysis.fitting import Fit
from designlab.analysis.power import p_values
from designlab.present.findings import Findings, risks
from designlab.present.fit import missing_runs
from designlab.present.tables import Part
from designlab.sheets.columns import SOURCE_ROW
from designlab.wording import counted, in_prose, number_text, percent_down

_RARE = 0.01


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
    kept = {*domain.components, *(domain.conditions.names if domain.conditions else ())}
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
    if not setting or not any(
        fit._model.is_curved or not fit._influence.is_noise for fit in found.goals
    ):
        return f"These runs give no clear reason to prefer one setting to another.{guess}"
    if any(math.isinf(found.expected(fit)["predicted"]) for fit in found.goals):
        return f"The model breaks down at its best setting.{guess}"
    return f"Run with {setting}."


def _recommendation(found: Findings) -> list[Part]:
    if found.settings is None:
        reason = "the runs so far can predict none" if found.goals else "no goal was given"
        return [f"No setting is recommended, because {reason}."]
    row, faint, notes = found.shown_settings.astype(object).iloc[0], _faint(found), []
    texts = {name: f"{name} at {number_text(row[name], 10)}" for name in row.index}
    setting = in_prose((texts[name] for name in texts if name not in (SOURCE_ROW, *faint)), 99)
    setting += f" (row {row[SOURCE_ROW]} of the table)" if SOURCE_ROW in row else ""
    if faint:
        others = in_prose((texts[name] for name in faint), 99)
        notes.append(f"The figures assume {others}, for which the runs show no clear preference.")
    if found.free:
        free = in_prose(found.free)
        notes.append(f"The model has no term in {free}, so choose by cost or convenience.")
    if found.is_goal_assumed:
        name = found.fits[0]._seen.name
        notes.append(f"No goal was given, so a higher {name} is taken to be better.")
    notes += [*risks(found), *_edges(found.fits[0], row.drop(faint))]
    if found.are_implied:
        notes.append("No allowed region was given, so check that this setting can be run.")
    notes.append(
        "Confirm the setting with a few new runs before relying on it: the best of many "
        "predictions tends to be too hopeful."
    )
    return [_lead(found, setting), _expectations(found), *notes]


def _what_matters(fit: Fit) -> str:
    name = fit._seen.name
    if fit._model.is_curved:
        return f"The curve for {name} was fitted to {counted(fit.n_runs, 'run')}."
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
        if pairs := "; ".join(map(in_prose, influence.pairs[:6])):
            lines.append(
                f"Some act together, so that the effect of one depends on the other: {pairs}."
            )
        if idle := [each for each in influence.factors if each not in (*clear, *unknown)]:
            lines.append(f"No clear effect was seen of {in_prose(idle, 12)}.")
    else:
        lines = [f"The factors affect {name}, but the runs cannot tell which."]
    return " ".join([*lines, *[f"The runs cannot test {in_prose(unknown, 12)}."] * bool(unknown)])


def _outliers(fit: Fit) -> list[str]:
    """Runs whose residual, judged by the other runs alone, passes Bonferroni's test."""
    if math.isnan(fit.predicted_r_squared) or (df := fit.residual_df - 1) < 2:
        return []
    sizes, labels = fit.residuals["standardised"].to_numpy(), fit.residuals.index
    chances = p_values(sizes * np.sqrt(df / (df + 1 - sizes**2).clip(1e-12)), df) * fit.n_runs
    found = [f"{labels.name} {label}" for label in labels[chances < _RARE]]
    return [] if len(found) > 1 and fit.lack_of_fit < _RARE else found  # the model is at fault


def _is_overdispersed(fit: Fit) -> bool:
    """Single trials say nothing of that."""
    family, seen = fit._model.family, fit._seen
    are_counts = family.name == "poisson" or (family.fixes_noise and np.median(seen.trials) > 1)
    return bool(are_counts and scipy.special.chdtrc(fit.residual_df, fit.deviance) < _RARE)


def _explained(fit: Fit) -> list[str]:
    if fit.residual_df == 0 and not fit._model.family.fixes_noise:
        return [
            "No run was left to measure the noise, so the predictions have no stated precision."
        ]
    if math.isnan(fit.r_squared) or not fit._terms or fit.r_squared_about != "mean":
        return []
    subject = "The model accounts" if fit.blocks is None else "The model and the blocks account"
    share, predicted = percent_down(max(fit.r_squared, 0), 1), fit.predicted_r_squared
    line = f"{subject} for {share} of the variation in {fit._seen.title}"
    if predicted > 0:
        line += f", and for {percent_down(predicted, 1)} when each run is predicted from the others"
    care = (
        "It predicts new runs much less well than it fits these, so treat its predictions with "
        "care."
    )
    return [f"{line}.", *[care] * (predicted < min(0.5, fit.adjusted_r_squared - 0.2))]


def _doubts(fit: Fit) -> list[str]:
    outliers, scale = _outliers(fit), fit.box_cox and fit.box_cox.suggestion
    misfit = (
        "It misses the runs by more than repeats differ, so it may lack something, such as "
        "curvature."
    )
    spread = (
        "The counts vary more than the model allows, so effects look clearer, and intervals "
        "narrower, than they are."
    )
    doubts = {
        misfit: fit.lack_of_fit < 1 - fit.confidence,
        spread: _is_overdispersed(fit),
        f"Check {in_prose(outliers, 6)}, which the model misses by far.": outliers,
        f"A model of {scale} would fit better.": scale,
        "Some effects cannot be told apart with these runs.": fit.aliased,
        missing_runs(fit._seen): fit.missing,
    }
    return [line for line, holds in doubts.items() if holds]


def fit_conclusion(found: Findings) -> list[Part]:
    each = [" ".join([_what_matters(fit), *_explained(fit), *_doubts(fit)]) for fit in found.fits]
    if any(fit._reduction and fit._reduction.removed for fit in found.fits):
        each.append(
            "Weak terms were dropped using the same data, so these figures are somewhat too "
            "hopeful."
        )
    advice = _recommendation(found)
    return [*each, *advice] if found.settings is None else [*advice[:2], *each, *advice[2:]]
