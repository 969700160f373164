"""A fit in words and tables."""

import math
from typing import Any

import numpy as np
import pandas as pd

from designlab.analysis.aliasing import aliased_text
from designlab.analysis.doubts import curvature, outliers, strays
from designlab.analysis.fitting import Fit
from designlab.models.family import NORMAL
from designlab.present.evaluation import coefficient_key
from designlab.present.tables import Part, as_precise_text, as_text
from designlab.sheets.observations import Observations
from designlab.wording import counted, in_prose, listing, number_text


def missing_runs(seen: Observations) -> str:
    if not seen.missing:
        return ""
    noun, count = str(seen.labels.name), len(seen.missing)
    return (
        f"{count:,} of {count + len(seen.table):,} runs {'has' if count == 1 else 'have'} no "
        f"{seen.name} yet and {'is' if count == 1 else 'are'} left out: "
        f"{noun}{'s' * (count > 1)} {listing(seen.missing)}."
    )


def stray_runs(fit: Fit) -> str:
    found = strays(fit)
    more = f"; and {len(found) - 4:,} more" * (len(found) > 4)
    return f"Check the settings: {'; '.join(found[:4])}{more}." * bool(found)


def outlying_runs(fit: Fit) -> str:
    found = outliers(fit)
    return (
        f"Check the {fit._seen.name} of {in_prose(found, 6)}: the model misses it by far."
        * bool(found)
    )


def _reduction(fit: Fit) -> list[str]:
    if (reduction := fit._reduction) is None:
        return []
    test = f"p > {reduction.alpha:g}" + " in Lenth's test" * reduction.is_by_lenth
    if not reduction.removed:
        return [f"No term was dropped: none with {test} could go."]
    return [
        f"Dropped, for {test}: {listing(reduction.removed, 50)}.",
        "The same data chose the terms, so the p-values, intervals and R² below are flattered.",
    ]


def _p_text(chances: "pd.Series[float]") -> "pd.Series[Any]":
    return chances.map(lambda p: "<0.0001" if p < 1e-4 else p if math.isnan(p) else f"{p:.4f}")


def _anova(fit: Fit) -> list[Part]:
    if fit._model.is_curved or not fit.noise > 0 or not fit._terms:
        return []
    table = fit.anova.round({"statistic": 2, "error_df": 2})
    table = table.assign(p_value=_p_text(table["p_value"]))
    table["sum_sq"] = table["sum_sq"].mask(table["sum_sq"] < 1e-16 * fit.noise**2, 0.0)
    title = "Analysis of variance. Each term is tested after all the others"
    if levels := [term.name for term in fit._terms if term.is_level]:
        title += f"; {levels[0]} tests whether these differ"
        title += ", before their products" * any(term.is_blend for term in fit._terms)
    if fit._model.family is not NORMAL:
        title, table = f"{title}, by Wald's test", table.drop(columns="sum_sq")
        table = table[table["df"].eq(0) | table["statistic"].notna()]
    return [f"{title}:", as_text(table.rename(columns={"statistic": "F"}), 5)]


def _lenth(fit: Fit) -> list[Part]:
    if fit.residual_df or (table := fit.lenth) is None:
        return []
    clear = table.index[table["p_value"] < 1 - fit.confidence]
    key = (
        f"An effect stands out if it passes its margin: {listing(clear) or 'none does'}. "
        "joint_margin allows for there being many."
    )
    covariance = fit._precision.covariance(
        fit._levels.averaged_terms[pd.Index(fit._model.terms).get_indexer(table.index)]
    )
    spreads = np.sqrt(covariance.diagonal())
    if (strongest := np.triu(abs(covariance / np.outer(spreads, spreads)), 1).max()) > 0.3:
        key += (
            "\nThe test is rough here, since the estimates are correlated, by up to "
            f"{strongest:.2f}."
        )
    table = table.assign(
        p_value=_p_text(table["p_value"]), statistic=table["statistic"].round(2) + 0.0
    )
    return ["Lenth's test, which assumes that most effects are only noise:", as_text(table), key]


def _notes(fit: Fit) -> list[str]:
    seen = fit._seen
    size = counted(fit.n_runs, "run")
    size += f" in {len(seen.block_labels)} blocks" * (seen.blocks is not None)
    if seen.grouping is not None:
        size += f" {'in' if seen.blocks is None else 'and'} {seen.grouping}, by REML"
    notes = [f"Fitted {seen.title} to {size}.", missing_runs(seen), *seen.notes]
    notes.append(stray_runs(fit))
    if seen.transform is not None:
        notes.append(
            f"Predictions are turned back into {seen.name}, and so are medians, not means."
        )
    notes += _reduction(fit)
    if fit.aliased:
        notes.append(f"Not every term can be estimated: {aliased_text(fit.aliased)}.")
    if fit._df < 1:
        tests = " or test" * (fit.lenth is None)
        notes.append(f"No run is left to estimate the noise, so there is no interval{tests}.")
    return [note for note in notes if note]


def _components(fit: Fit) -> list[str]:
    *strata, (_, noise) = fit.variance_components.items()
    known = [f"{name} {number_text(value)}" for name, value in strata if not math.isnan(value)]
    lines = [f"Variances: {listing([*known, f'residual {number_text(noise)}'])}."]
    for name, value in strata:
        if value == 0:
            lines.append(
                f"The variance of {name} is estimated as 0, so the tests take its runs as "
                "independent. With few groups that may be chance, and flatter the terms that "
                "change only between them."
            )
        elif math.isnan(value) and fit.coefficients["df"].eq(0).any():
            lines.append(
                f"The variance of {name} cannot be estimated, since the model uses up its groups. "
                "What rests on it has no interval or test; that takes more groups or fewer terms."
            )
        elif math.isnan(value):
            lines.append(
                f"These runs cannot tell the variance of {name} from the others, which include it. "
                "The intervals hold all the same."
            )
    return lines


def _quality(fit: Fit) -> list[str]:
    freedom = f"on {counted(fit.residual_df, 'degree')} of freedom"
    lines = []
    if fit._df == math.inf:
        lines.append(f"Deviance {number_text(fit.deviance)} {freedom}.")
    elif fit.noise == 0:
        lines.append("The model fits every run exactly, so there is nothing to test.")
    elif fit._df >= 1 and fit._seen.grouping is not None:
        lines += _components(fit)
    elif fit._df >= 1 and fit._model.responses:
        lines.append(f"Noise: {number_text(fit.noise)} times that of the covariance, {freedom}.")
    elif fit._df >= 1:
        kind = "standard deviation" if fit._model.family is NORMAL else "coefficient of variation"
        lines.append(f"Noise: {kind} {number_text(fit.noise)}, {freedom}.")
    if not math.isnan(fit.adjusted_r_squared):
        line = f"R² {fit.r_squared:.4f}, adjusted {fit.adjusted_r_squared:.4f}"
        line += f", predicted {fit.predicted_r_squared:.4f}" * (
            not math.isnan(fit.predicted_r_squared)
        )
        if fit.r_squared_about == "zero":
            line += ": about zero, not about the mean, since the model has no constant"
        lines.append(f"{line}.")
    if not math.isnan(fit.lack_of_fit):
        lines.append(f"Lack of fit against the repeated runs: p = {fit.lack_of_fit:.3g}.")
    if bend := curvature(fit):
        lines.append(
            f"Curvature: the centre runs lie {abs(bend.difference):.4g} "
            f"{'above' if bend.difference > 0 else 'below'} what the others predict, "
            f"p = {bend.p_value:.3g}."
        )
    lines += filter(None, [outlying_runs(fit)])
    if (found := fit.box_cox) is not None and found.suggestion:
        lines.append(
            f"Box–Cox: the best power of {fit._seen.name} is {found.power:.2f} ({found.low:.2f} to "
            f"{found.high:.2f}, where 0 is the logarithm), so try {found.suggestion} as the "
            "response."
        )
    return lines


def fit_parts(fit: Fit) -> list[Part]:
    key = coefficient_key(fit._model)
    if fit.noise > 0:
        key.append(f"low to high: a {100 * fit.confidence:g}% confidence interval.")
    if fit._model.is_curved and fit._model.guess:
        key.append(f"The fit started at {fit._model.guess.words}; another guess may end elsewhere.")
    parts: list[Part] = ["\n".join(_notes(fit)), estimates_text(fit.coefficients), "\n".join(key)]
    if fit.averaged is not None:
        terms = fit._levels.averaged_terms
        differs = (terms != np.eye(len(terms))).any(axis=1)
        parts += [
            "Above, a term that interacts with a category is its effect at the first level "
            f"only.\nJudge these terms by their effects {fit._levels.averaging_in_words}:",
            estimates_text(fit.averaged[differs]),
        ]
    if fit.blocks is not None:
        parts.append(estimates_text(fit.blocks))
    return [*parts, *_anova(fit), *_lenth(fit), "\n".join(_quality(fit))]


def estimates_text(table: pd.DataFrame) -> pd.DataFrame:
    # Rounding error in place of a zero would only distract.
    sizes = table["estimate"].abs()
    is_noiseless = ~(table["std_error"] > 0)
    is_zero = (sizes < 1e-10 * table["std_error"]) | (is_noiseless & (sizes < 1e-13 * sizes.max()))
    shown = table.assign(estimate=table["estimate"].mask(is_zero, 0.0))
    if is_noiseless.all():
        return as_text(shown[["estimate"]], 7)
    shown["statistic"] = table["statistic"].round(2) + 0.0
    shown["p_value"] = _p_text(table["p_value"])
    return as_precise_text(shown.round({"df": 2}))
