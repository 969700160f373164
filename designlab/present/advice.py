"""What fits come to, for a reader who is no statistician: what to run, and how sure that is."""

import math
from typing import Any

import numpy as np
import pandas as pd

from designlab import ties
from designlab.analysis.anova import is_noise
from designlab.analysis.fitting import Fit
from designlab.analysis.power import p_values
from designlab.present.findings import Findings, risks
from designlab.present.fit import missing_runs
from designlab.present.tables import Part
from designlab.sheets.columns import SOURCE_ROW
from designlab.wording import counted, in_prose, number_text, percent_down

_FAR_OUT = 0.01


def _rounded(value: float, spread: float) -> str:
    """To the second digit of the spread."""
    if not (0 < spread < math.inf and 1e-6 < abs(value) < 1e12 and abs(value) < 1e12 * spread):
        return number_text(float(value), 5)
    decimals = 1 - math.floor(math.log10(spread))
    return f"{round(value, decimals) + 0.0:.{max(decimals, 0)}f}"


def _expectations(found: Findings) -> pd.DataFrame:
    assert found.compromise is not None
    assert found.settings is not None
    goals, rows = dict(zip(found.compromise.fits, found.compromise.goals, strict=True)), []
    for fit in found.fits:
        figures = {
            name: float(cells[0]) for name, cells in fit._figures(found.settings[:1]).items()
        }
        spread = (figures["high"] - figures["low"]) / 2
        row = {"Response": fit._seen.name, "Goal": str(goals.get(fit, "none"))}
        row["Expect"] = _rounded(figures["predicted"], spread)
        for kind, subject in ("", "The average"), ("new_", "A single run"):
            ends = [figures.get(kind + side, math.nan) for side in ("low", "high")]
            if not math.isnan(ends[0]):
                row[f"{subject} ({fit.confidence:.0%} sure)"] = " to ".join(
                    _rounded(end, spread) for end in ends
                )
        rows.append(row)
    return pd.DataFrame(rows).fillna("-")


def _faint(found: Findings) -> list[str]:
    """The factors that are in the models, but have no clear effect on any response with a goal."""
    fits = found.compromise.fits if found.compromise else found.fits
    domain = fits[0]._seen.candidates.domain
    if domain.source_rows is not None or any(fit._model.is_curved for fit in fits):
        return []
    kept = {*domain.components, *(domain.conditions.names if domain.conditions else ())}
    for fit in fits:
        chances, alpha = fit._chances, 1 - fit.confidence
        kept |= {n for t in fit._terms if not chances[t.name] >= alpha for n in t.factors}
    names = list(found.shown_settings.columns)
    return [name for name in names if name not in kept] if kept & set(names) else []


def _edges(found: Findings, best: "pd.Series[Any]") -> list[str]:
    """Where the best setting is at the end of a range, a better one may lie beyond."""
    domain = (fit := found.fits[0])._seen.candidates.domain
    names = [
        factor.name
        for factor in (fit._model.factors if domain.source_rows is None else ())
        if factor.levels is None
        and factor.name in best
        and best[factor.name] in (factor.low, factor.high)
        and not (factor.name in domain.components and best[factor.name] in (0, 1))
    ]
    ending = "is at an end of its range" if len(names) == 1 else "are at ends of their ranges"
    return [
        f"Here {in_prose(names, 8)} {ending}. Better settings may lie beyond what was tried."
    ] * bool(names)


def _recommendation(found: Findings) -> list[Part]:
    compromise = found.compromise
    if compromise is None or found.settings is None:
        reason = "no goal was given" if compromise is None else "the runs so far can predict none"
        return [f"No setting is recommended, because {reason}."]
    row = found.shown_settings.astype(object).iloc[0]
    texts = {name: f"{name} at {number_text(row[name], 10)}" for name in row.index}
    faint = _faint(found)
    words = in_prose((text for name, text in texts.items() if name not in (SOURCE_ROW, *faint)), 99)
    words += f" (row {row[SOURCE_ROW]} of the table)" if SOURCE_ROW in row else ""
    doubtful = [fit for fit in compromise.fits if is_noise(fit)]
    if missed := compromise.missed(found.settings):
        lead = (
            f"No allowed setting was found that meets every limit. The nearest miss is {words}, "
            f"which leaves {in_prose(missed)}."
        )
    elif not words or len(doubtful) == len(compromise.fits):
        lead = "These runs give no clear reason to prefer one setting to another."
        lead += f" The best guess is {words}." * bool(words)
    else:
        lead = f"Run with {words}."
    notes = []
    if faint:
        others = in_prose((texts[name] for name in faint), 99)
        notes.append(f"The figures assume {others}, for which the runs show no clear preference.")
    if found.free:
        notes.append(
            f"The model has no term in {in_prose(found.free)}, so choose by cost or convenience."
        )
    if found.is_goal_assumed:
        notes.append(
            f"No goal was given, so a higher {found.fits[0]._seen.name} is taken to be better."
        )
    notes += [*risks(found), *_edges(found, row.drop(faint))]
    if found.are_implied:
        notes.append("No allowed region was given, so check that this setting can be run.")
    notes.append(
        "Confirm the setting with a few new runs before relying on it: the best of many "
        "predictions tends to be too hopeful."
    )
    return [lead, _expectations(found), *notes]


def _chances(fit: Fit) -> "pd.Series[float]":
    return pd.Series(fit._chances, dtype=float)


def _what_matters(fit: Fit) -> str:
    name, chances = fit._seen.name, _chances(fit)
    if fit._model.is_curved:
        return f"The curve for {name} was fitted to {counted(fit.n_runs, 'run')}."
    if is_noise(fit):
        return f"No factor has a clear effect on {name}: what was seen could be noise."
    if chances.isna().all():
        return f"There are too few runs to tell which factors affect {name}."
    strongest = (
        fit._terms[at] for at in ties.descending(-np.asarray(chances.fillna(1), float), 1e-6)
    )
    real = [term for term in strongest if chances[term.name] < 1 - fit.confidence]
    components = {*fit._seen.candidates.domain.components}
    components |= {
        n for term in fit._terms if term.is_level and "+" in term.name for n in term.factors
    }
    spoken = {f.name: "the blend" if f.name in components else f.name for f in fit._model.factors}
    clear = dict.fromkeys(spoken[each] for term in real for each in term.factors)
    untested = {
        spoken[each] for t in fit._terms if math.isnan(chances[t.name]) for each in t.factors
    }
    others = [each for each in dict.fromkeys(spoken.values()) if each not in clear]
    words = (
        f"What affects {name}: {in_prose(clear, 12)}."
        if clear
        else f"The factors affect {name}, but the runs cannot tell which."
    )
    pairs = dict.fromkeys(
        in_prose(names) for t in real if len(names := dict.fromkeys(map(spoken.get, t.factors))) > 1
    )
    if pairs:
        words += (
            " Some act together, so that the effect of one depends on the other: "
            f"{'; '.join([*pairs][:6])}."
        )
    if clear and (idle := [each for each in others if each not in untested]):
        words += f" No clear effect was seen of {in_prose(idle, 12)}."
    if unknown := [each for each in others if each in untested]:
        words += f" The runs cannot test {in_prose(unknown, 12)}."
    return words


def _outliers(fit: Fit) -> list[str]:
    """Runs whose residual, judged by the other runs alone, passes Bonferroni's test."""
    if math.isnan(fit.predicted_r_squared) or (df := fit.residual_df - 1) < 2:
        return []
    sizes = fit.residuals["standardised"].to_numpy()
    chances = p_values(sizes * np.sqrt(df / (df + 1 - sizes**2).clip(1e-12)), df) * fit.n_runs
    labels = fit.residuals.index
    return [f"{labels.name} {label}" for label in labels[chances < _FAR_OUT]]


def _trust(fit: Fit) -> str:
    name, lines = fit._seen.name, []
    if fit.residual_df == 0 and not fit._model.family.fixes_noise:
        lines.append(
            f"Every run was used up in estimating the effects on {name}, so the predictions "
            "have no stated precision."
        )
    elif not math.isnan(fit.r_squared) and fit._terms and fit.r_squared_about == "mean":
        line = (
            f"The model accounts for {percent_down(max(fit.r_squared, 0), 1)} of the variation in "
            f"{fit._seen.title}"
        )
        if fit.predicted_r_squared > 0:
            line += (
                f", and for {percent_down(fit.predicted_r_squared, 1)} when each run is predicted "
                "from the others"
            )
        lines.append(f"{line}.")
        if fit.predicted_r_squared < min(0.5, fit.adjusted_r_squared - 0.2):
            lines.append(
                "It predicts new runs much less well than it fits these, so treat its "
                "predictions with care."
            )
    if fit.lack_of_fit < 1 - fit.confidence:
        lines.append(
            "It misses the runs by more than repeats differ, so it may lack something, such as "
            "curvature."
        )
    if outliers := _outliers(fit):
        lines.append(f"Check {in_prose(outliers, 6)}, which the model misses by far.")
    if fit.box_cox and fit.box_cox.suggestion:
        lines.append(f"A model of {fit.box_cox.suggestion} would fit better.")
    if fit.aliased:
        lines.append("Some effects cannot be told apart with these runs.")
    return " ".join(filter(None, [*lines, missing_runs(fit._seen)]))


def fit_conclusion(found: Findings) -> list[Part]:
    each = [f"{_what_matters(fit)} {_trust(fit)}".strip() for fit in found.fits]
    if any(fit._reduction and fit._reduction.removed for fit in found.fits):
        each.append(
            "Weak terms were dropped using the same data, so these figures are somewhat too "
            "hopeful."
        )
    advice = _recommendation(found)
    return [*each, *advice] if found.settings is None else [*advice[:2], *each, *advice[2:]]
