"""What a result comes to, in words for a reader who is no statistician."""

import math

import numpy as np
import pandas as pd

from designlab import ties
from designlab.analysis.comparison import Comparison
from designlab.analysis.evaluation import Evaluation
from designlab.analysis.fitting import Fit
from designlab.analysis.power import p_values
from designlab.bias.kappa import KappaStar
from designlab.present.evaluation import region_note
from designlab.present.findings import Findings, risks
from designlab.present.fit import missing_runs
from designlab.present.tables import Part
from designlab.results import Design, ExactDesign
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


def _edges(found: Findings) -> list[str]:
    """Where the best setting is at the end of a range, a better one may lie beyond."""
    fit, best = found.fits[0], found.shown_settings.iloc[0]
    domain = fit._seen.candidates.domain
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
    words = in_prose(
        f"{name} at {number_text(row[name], 10)}" for name in row.index if name != SOURCE_ROW
    )
    words += f" (row {row[SOURCE_ROW]} of the table)" if SOURCE_ROW in row else ""
    doubtful = [fit for fit in compromise.fits if _is_noise(fit)]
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
    notes = [
        f"{in_prose(found.free)}: no effect was found, so choose by cost or convenience."
    ] * bool(found.free)
    if found.is_goal_assumed:
        notes.append(
            f"No goal was given, so a higher {found.fits[0]._seen.name} is taken to be better."
        )
    notes += [*risks(found), *(_edges(found) if words else ())]
    if found.are_implied:
        notes.append("No allowed region was given, so check that this setting can be run.")
    notes.append(
        "Confirm the setting with a few new runs before relying on it: the best of many "
        "predictions tends to be too hopeful."
    )
    return [lead, _expectations(found), *notes]


def _chances(fit: Fit) -> "pd.Series[float]":
    return pd.Series(fit._chances, dtype=float)


def _is_noise(fit: Fit) -> bool:
    """Whether nothing stands out, alone or together."""
    if fit._model.is_curved:
        return False
    if fit._terms and fit.noise > 0 and not math.isnan(overall := fit.anova["p_value"].iloc[0]):
        return bool(overall >= 1 - fit.confidence)
    return bool((_chances(fit) >= 1 - fit.confidence).all())


def _what_matters(fit: Fit) -> str:
    name, chances = fit._seen.name, _chances(fit)
    if fit._model.is_curved:
        return f"The curve for {name} was fitted to {counted(fit.n_runs, 'run')}."
    if _is_noise(fit):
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
            "It misses the runs by more than repeats differ, so it lacks something, such as "
            "curvature."
        )
    if outliers := _outliers(fit):
        lines.append(f"Check {in_prose(outliers, 6)}, which the model misses by far.")
    if fit.box_cox and fit.box_cox.suggestion:
        lines.append(f"A model of {fit.box_cox.suggestion} would fit better.")
    if fit.aliased:
        lines.append("Some effects cannot be told apart with these runs.")
    if fit._reduction and fit._reduction.removed:
        lines.append(
            "Weak terms were dropped using the same data, so these figures are somewhat too "
            "hopeful."
        )
    return " ".join(filter(None, [*lines, missing_runs(fit._seen)]))


def fit_conclusion(found: Findings) -> list[Part]:
    each = [f"{_what_matters(fit)} {_trust(fit)}".strip() for fit in found.fits]
    advice = _recommendation(found)
    return [*each, *advice] if found.settings is None else [*advice[:2], *each, *advice[2:]]


def _efficiency(share: float, rivals: str) -> str:
    if share >= 1 - 1e-6:
        return f"It is proven that no {rivals} does better."
    return (
        f"It is proven to be at least {percent_down(share, 1)} as efficient as the best {rivals}."
    )


def _capability(result: Evaluation) -> list[str]:
    if result.aliased:
        return ["It cannot estimate every effect in the model."]
    if not result._runs.is_sized:
        return []
    lines = [f"It can estimate all {counted(len(result._candidates.terms), 'term')} of the model"]
    if result._df < 1:
        lines[0] += (
            ", but leaves no run to measure the noise, so only large effects will stand out."
        )
    else:
        spare = f", with {counted(result.residual_df, 'run')} to spare for measuring the noise"
        lines[0] += f"{spare * (result._df < math.inf)}."
    if not math.isnan(power := result._lowest_power()):
        wanted = result._question.power
        verdict = "which meets" if power >= wanted else "so more runs are needed to reach"
        lines.append(
            f"The chance of detecting the effect asked about is {percent_down(power, 1)} for "
            f"the hardest term, {verdict} the target of {100 * wanted:g}%."
        )
    return lines


def design_conclusion(design: object, result: Evaluation | None) -> list[Part]:
    if not isinstance(design, Design | ExactDesign):
        return []
    if isinstance(design, Design):
        lead = (
            f"Share the runs among the {counted(len(design.support), 'setting')} below, in the "
            "proportions shown."
        )
        rivals = "sharing"
    else:
        lead = (
            f"Make {counted(design.n_runs, 'run')}, at the "
            f"{counted(len(design.support), 'setting')} below, in the random order of the run "
            "sheet."
        )
        rivals = "plan of this size" if design.cost is None else "plan within the budget"
    rivals += " under the same restrictions"
    rivals += ", among the settings that the proof covers," * (design.proof_covers == "grid")
    lines = [
        *(_capability(result) if result else ()),
        _efficiency(design.efficiency, rivals).replace(",.", "."),
    ]
    return [
        lead,
        " ".join(
            [*lines, f"That is for the model below, and by the criterion {design.criterion}."]
        ),
    ]


def evaluation_conclusion(result: Evaluation) -> list[Part]:
    size = f"has {counted(result.n_runs, 'run')}" if result._runs.is_sized else "is a set of shares"
    lines = [f"The design {size}.", *_capability(result)]
    share, name = result.criteria["efficiency"].iloc[0], result.criteria.index[0]
    proof = f"By the criterion {name}, and against {result._bests[0].scope}: "
    proof += _efficiency(share, "design there").replace("It", "it", 1)
    return [" ".join(lines), proof, *filter(None, [region_note(result)])]


def comparison_conclusion(result: Comparison) -> list[Part]:
    table, lines = result.to_frame(), []
    figures = {"estimating the effects": "largest_std_error", "predicting": "mean_prediction_error"}
    for purpose, name in figures.items():
        errors = table[name].to_numpy()
        best = table.index[errors <= errors.min() * (1 + 1e-6)]
        lines.append(
            f"For {purpose}, {in_prose(best)} "
            f"{'is the most' if len(best) == 1 else 'are equally'} precise."
            if np.isfinite(errors.min())
            else f"None of the designs is sufficient for {purpose}."
        )
    sizes = in_prose(f"{name} has {counted(n, 'run')}" for name, n in table["n_runs"].items())
    return [" ".join(lines), *[f"They differ in size: {sizes}."] * (table["n_runs"].nunique() > 1)]


def bias_verdict(worst: KappaStar) -> str:
    if worst.bias_variance <= 1 + 1e-6:
        return (
            "The groups overlap in their covariates, so the bias is as easy to measure as it can "
            "be: it takes no more evaluations than comparing rows that differ only in their group."
        )
    return (
        "A hyperplane in the covariates separates the groups, so measuring the bias is harder: "
        f"it takes {worst.bias_variance:.4g} times the evaluations that it would if they "
        "overlapped, and it rests on the model holding across the space between them."
    )
