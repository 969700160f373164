"""What a design will deliver, in words: alone, beside others, and by the number of runs."""

import math
from collections.abc import Sequence

import numpy as np

from designlab import ties
from designlab.analysis.aliasing import aliased_text
from designlab.analysis.comparison import Comparison
from designlab.analysis.evaluation import Evaluation
from designlab.analysis.run_size import RunsNeeded
from designlab.models.family import NORMAL
from designlab.models.model import Model
from designlab.present.tables import Part, as_text
from designlab.tables.columns import Column
from designlab.wording import bound_text, counted, listing, number_text, percent_text

_ALIASES_SHOWN = 8


def _headline(result: Evaluation) -> str:
    runs = result._runs
    if not runs.is_sized:
        size = f"Weights on {counted(len(runs.rows), 'point')}, taken as one run in all."
    else:
        size = counted(result.n_runs, "run")
        size += f" ({runs.n_existing:,} already done)" * bool(runs.n_existing)
        size += f" in {result.n_blocks} blocks" * (result.n_blocks > 1)
        size += f" {'and' if result.n_blocks > 1 else 'in'} {runs.grouping}" * (
            runs.grouping is not None
        )
        size += f" for {counted(len(result._candidates.terms), 'term')}"
        size += f", leaving {counted(result.residual_df, 'degree')} of freedom for the "
        size += "noise." if runs.grouping is None else "variances."
    return f"{size} {runs.origin}".strip()


def _warnings(result: Evaluation) -> list[str]:
    notes = []
    if result.aliased:
        notes.append(f"Not every term can be estimated: {aliased_text(result.aliased)}.")
    if result._runs.is_sized and result._df < 1:
        notes.append("No run is left to estimate the noise, so there is no interval or test.")
    elif "df" in result.terms and len(untested := result.terms.index[result.terms["df"] == 0]):
        notes.append(
            f"No plot is left to estimate the variance between plots, so there is no interval or "
            f"test for {listing(untested, 8)}."
        )
    if result._runs.settings is not None:
        settings = result._candidates.model.checked(result._runs.settings)
        for factor in (factor for factor in result._candidates.factors if factor.levels is None):
            low, high = settings[factor.name].min(), settings[factor.name].max()
            if max(factor.low - low, high - factor.high) > 1e-9 * (factor.high - factor.low):
                notes.append(
                    f"{factor.name} runs from {low:g} to {high:g}, beyond the candidates' "
                    f"{factor.low:g} to {factor.high:g}."
                )
    if (result.criteria["efficiency"] > 1).any():
        notes.append("An efficiency passes 100% because some runs are not among the candidates.")
    return notes


def _coded_square(column: Column) -> str:
    name = column.name if column.name.isidentifier() else f"`{column.name}`"
    middle, half = (column.low + column.high) / 2, (column.high - column.low) / 2
    centred = f"({name} {'-+'[middle < 0]} {abs(middle):.10g})" if middle else name
    return f"({centred}/{half:.10g})^2"


def region_note(result: Evaluation) -> str:
    """For a design that keeps away from the corners of the box that it is judged against."""
    candidates, settings = result._candidates, result._runs.settings
    numbers = [c for c in candidates.factors if c.levels is None and not c.is_constant]
    if settings is None or len(numbers) < 2 or result.criteria.empty or not candidates.is_linear:
        return ""
    domain, runs = candidates.domain, candidates.model.checked(settings)
    if domain.conditions or domain.components or domain.source_rows is not None:
        return ""
    radius = np.square([c.coded(runs[c.name].to_numpy()) for c in numbers]).sum(axis=0).max()
    if radius > 0.8 * len(numbers):
        return ""
    box = listing((f"{c.name} {c.low:.6g} to {c.high:.6g}" for c in numbers), 6)
    sphere = (
        f"{' + '.join(map(_coded_square, numbers))} <= {math.ceil(radius * 1e3 + 1e-3) / 1e3:g}"
    )
    return (
        f"The efficiencies and the effects refer to the whole box ({box}), whose corners no run "
        "comes near, as in a central composite or Box–Behnken design. If those are not of "
        "interest, low figures are no fault.\nFor effects over other ranges, give them by "
        "--factor. "
        f'To judge the design within its own sphere, add --where "{sphere}".'
    )


def _efficiency_key(result: Evaluation) -> str:
    if result.criteria.empty:
        return ""
    among = result._bests[0].scope
    among += ", given the runs already done" * bool(result._runs.n_existing)
    lines = [
        f"certified: at least this share of the best possible on {among}, proven.",
        "conventional: the figure that other programs quote, against an ideal that may not exist.",
    ]
    lines += filter(None, [region_note(result)])
    as_coded = [each.description for each in result._bests if each.criterion._depends_on_coding]
    if result._candidates.levels.has_reference:
        notes = [each.criterion._coding_note for each in result._bests]
        lines += [_first_level_note(as_coded)] if as_coded else filter(None, notes)
    return "\n".join(lines)


def _key(result: Evaluation) -> str:
    question, candidates = result._question, result._candidates
    noise = f"Standard errors are for noise of standard deviation {question.noise:g}."
    lines = [] if candidates.family.fixes_noise else [noise]
    if (grouping := result._runs.grouping) is not None:
        lines.append(
            f"They assume the {grouping.ratios_in_words()} (--variance-ratio) on top of that, "
            f"for the {grouping}. df: Satterthwaite's."
        )
    lines += coefficient_key(candidates.model) if candidates.public else []
    if candidates.levels.has_reference:
        lines.append("A category's term is a difference between two of its levels.")
    if candidates.levels.interacting:
        lines.append(f"Each term is {candidates.levels.averaging_in_words}, other than its own.")
    if candidates.public and (guess := candidates.model.guess):
        lines.append(f"All holds only at the guess, in natural units: {guess.words}.")
    if result.natural_effects:
        effects = result.terms["effect"]
        both = (f"{n} {effects[n]:g} is {e:.4g}" for n, e in result.natural_effects.items())
        lines.append(f"effect: coded. In natural units, {listing(both, 8)}.")
    if result._df >= 1:
        lines.append(f"margin: half the width of a {100 - 100 * question.alpha:g}% interval.")
    if result._df >= 1 and question.has_effect:
        lines.append(
            f"power: the chance that a two-sided test at level {question.alpha:g} detects a "
            "coefficient the size of the effect."
        )
    return "\n".join(lines)


def _aliases_in_words(result: Evaluation) -> str:
    if result.alias_matrix is None:
        return ""
    lines = []
    for term, row in result.alias_matrix.iterrows():
        biases = row[row.abs() > 0]
        biases = biases.iloc[ties.descending(abs(biases.to_numpy()))]
        parts = [f"{'+-'[b < 0]} {abs(b):.3g} {name}" for name, b in biases.items()]
        more = len(parts) - _ALIASES_SHOWN
        if parts:
            shown = " ".join(parts[:_ALIASES_SHOWN]) + f" and {more} more" * (more > 0)
            lines.append(f"  {term} {shown}")
    omitted = counted(result.alias_matrix.shape[1], "omitted term")
    if not lines:
        return f"No estimate is biased by the {omitted}."
    return "\n".join([f"With the {omitted} present, the estimates would measure:", *lines])


def evaluation_parts(result: Evaluation) -> list[Part]:
    criteria = result.criteria.assign(
        efficiency=result.criteria["efficiency"].map(bound_text),
        conventional=result.criteria["conventional"].map(percent_text),
    ).rename(columns={"efficiency": "certified", "best_possible": "best possible"})
    terms = result._estimates.dropna(axis="columns", how="all")
    key = _key(result)
    if "power" in terms:
        terms = terms.assign(power=terms["power"].map(percent_text))
    if "detectable" in terms:
        key += f"\ndetectable: the coefficient found with power {result._question.power:.0%}."
    strength, pair = result._strongest_correlation()
    is_searched = result._candidates.searched is not None
    worst = "the worst point found" if is_searched else "worst"
    closing = (
        f"Standard error of a prediction over the {'region' if is_searched else 'candidates'}: "
        f"{number_text(result.mean_prediction_error)} on average, "
        f"{number_text(result.worst_prediction_error)} at {worst}."
    )
    if pair:
        closing += f"\nThe most correlated terms are {pair}, at {strength:.2f}."
    return [
        "\n".join([_headline(result), *_warnings(result)]),
        f"Against the best design on {result._bests[0].scope}:" if result._bests else "",
        as_text(criteria, 6),
        _efficiency_key(result),
        as_text(terms),
        key,
        closing,
        _aliases_in_words(result),
    ]


def _first_level_note(criteria: Sequence[str]) -> str:
    return (
        f"Criterion {listing(criteria)} takes the terms as solve does, at and against first "
        "levels. With C(name, contr.sum) in the model, it would average over the levels."
    )


def comparison_parts(result: Comparison) -> list[Part]:
    frame = result.to_frame()
    for name in frame.columns:
        if name.endswith(" certified"):
            frame[name] = frame[name].map(bound_text)
        elif name.endswith((" conventional", "_power")):
            frame[name] = frame[name].map(percent_text)
    table = as_text(frame.astype(object).T.rename_axis(""))
    keys = [_key(evaluation) for evaluation in result.evaluations.values()]
    notes = [
        f"{name}: {note}"
        for name, evaluation in result.evaluations.items()
        for note in filter(None, [evaluation._runs.origin, *_warnings(evaluation)])
    ]
    aliases = [
        f"{name}: {_aliases_in_words(evaluation)}"
        for name, evaluation in result.evaluations.items()
        if evaluation.alias_matrix is not None
    ]
    per_run = "Efficiency is per run, so it does not favour the larger design."
    if result._has_plots:
        per_run += (
            "\nEach design is certified against the best in its plots, so compare their values. "
            "One without plots\nis taken to have no variance between plots at all."
        )
    efficiencies = dict.fromkeys(
        line for each in result.evaluations.values() for line in _efficiency_key(each).splitlines()
    )
    key = "\n".join(efficiencies) + f"\n{per_run}\n{max(keys, key=len)}"
    return [table, "\n".join(notes), key, *aliases]


def size_parts(result: RunsNeeded) -> list[Part]:
    frame = result.to_frame().dropna(axis="columns", how="all")
    frame["efficiency"] = frame["efficiency"].map(bound_text)
    if "power" in frame:
        frame["power"] = frame["power"].map(percent_text)
    goals = " and ".join(
        f"a power of {100 * goal:g}%" if name == "power" else f"a {name} of {goal:g}"
        for name, goal in result._goals.items()
    ).replace("_", " ")
    largest = result.evaluations[max(result.designs)]
    verdict = "Give an effect or a margin to get the number of runs that reaches it."
    if result.n_runs is not None:
        runs = counted(result.n_runs, "more run" if largest._runs.n_existing else "run")
        grouping = result.designs[result.n_runs]._grouping
        verdict = (
            f"{runs}{f' in {grouping}' if grouping else ''}: the fewest tried that reach {goals}."
        )
    elif goals:
        verdict = f"No size tried reaches {goals}."
    criterion, candidates = result.designs[max(result.designs)].criterion, largest._candidates
    scope = result.designs[max(result.designs)].relaxation._scope or candidates.scope
    key = (
        f"Each row is the best design found for {criterion}, "
        "at its worst term and its worst candidate.\n"
        f"efficiency: at least this share of the best possible on {scope}, proven.\n"
        f"detectable: the coefficient found with power {largest._question.power:.0%}.\n"
    )
    if candidates.levels.interacting and result._criterion._depends_on_coding:
        key += f"{_first_level_note([criterion])}\n"
    return [verdict, as_text(frame), key + _key(largest)]


def coefficient_key(model: Model) -> list[str]:
    """What the coefficients stand for."""
    lines = []
    if model.predictor.is_coded and any(factor.levels is None for factor in model.factors):
        formula = model.predictor.formula
        subject = "Numbers other than proportions" if formula and formula.uncoded else "Numbers"
        lines.append(
            f"{subject} are coded from -1 to 1: a slope is half the change from low to high."
        )
    elif not model.predictor.is_coded:
        lines.append("Coefficients are in natural units.")
    if model.family is not NORMAL:
        lines.append(
            f"Coefficients are those of the {model.family.name} family's linear predictor."
        )
    return lines
