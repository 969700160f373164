"""What a design comes to, in words for a reader who is no statistician."""

import math

import numpy as np

from designlab.analysis.comparison import Comparison
from designlab.analysis.evaluation import Evaluation
from designlab.analysis.run_size import RunsNeeded
from designlab.bias.kappa import KappaStar
from designlab.present.evaluation import region_note
from designlab.present.tables import Part
from designlab.results import Design, ExactDesign
from designlab.wording import AS_GOOD_AS_BEST, counted, in_prose, percent_down


def _efficiency(share: float, rival: str) -> str:
    if share >= AS_GOOD_AS_BEST:
        return f"this is proven to be the best {rival}."
    return (
        f"this is proven to be at least {percent_down(share, 1)} as efficient as the best {rival}."
    )


def _capability(result: Evaluation) -> list[str]:
    if result.aliased:
        return ["The runs cannot estimate every effect in the model."]
    if not result._runs.is_sized:
        return []
    lines = [
        f"The runs can estimate all {counted(len(result._candidates.terms), 'term')} of the model"
    ]
    if result._df < 1:
        lines[0] += ", but leave none to measure the noise, so only large effects will stand out."
    else:
        spare = f", with {result.residual_df:g} to spare for measuring the noise"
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
    rivals += ", among the settings that the proof covers" * (design.proof_covers == "grid")
    proof = f"For the model and the criterion named below, {_efficiency(design.efficiency, rivals)}"
    parts: list[Part] = [lead, " ".join([*(_capability(result) if result else ()), proof])]
    if isinstance(design, Design):
        return parts
    if (grouping := design._grouping) is not None:
        held = zip(grouping.names, grouping.counts, grouping.factors or (), strict=True)
        parts += [
            f"Set {in_prose(factors)} anew for each of the "
            f"{counted(count, name.replace('_', ' '))}, even where two in a row agree."
            for name, count, factors in held
            if factors
        ]
    if design._aliasing is not None and design._aliasing.pair is not None:
        parts.append(
            f"If there are {design._aliasing.omitted}, they may be mistaken for the effects "
            "of single factors."
        )
    return parts


def sizes_question(needed: RunsNeeded) -> str:
    result = next(iter(needed.evaluations.values()))
    effects = [f"{size:g}" for size in result._of_interest()["effect"].dropna().unique()]
    parts = [f"a coefficient of {in_prose(effects)}"] * bool(effects)
    if not result._candidates.family.fixes_noise:
        parts.append(f"noise with a standard deviation of {result._question.noise:g}")
    return f"That is for {in_prose([*parts, 'the model named below'])}."


def evaluation_conclusion(result: Evaluation) -> list[Part]:
    size = f"has {counted(result.n_runs, 'run')}" if result._runs.is_sized else "is a set of shares"
    lines = [f"The design {size}.", *_capability(result)]
    share, name = result.criteria["efficiency"].iloc[0], result.criteria.index[0]
    scope = result._bests[0].scope
    if (result.criteria["efficiency"] > 1).any():
        proof = (
            f"Some of its runs lie outside {scope}, so it cannot be graded fairly against designs "
            "there."
        )
    else:
        proof = f"By the criterion {name}, {_efficiency(share, f'design on {scope}')}"
    return [" ".join(lines), proof, *filter(None, [region_note(result).partition("\n")[0]])]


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
