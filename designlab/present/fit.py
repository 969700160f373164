"""A fit in words, and what has been asked of it."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from designlab.analysis.aliasing import aliased_text
from designlab.analysis.fitting import Fit
from designlab.models.family import NORMAL
from designlab.names import matching_names
from designlab.present.evaluation import coefficient_key
from designlab.present.tables import Part, as_precise_text, as_text
from designlab.presented import Presented
from designlab.sheets.columns import RESPONSE, SOURCE_ROW
from designlab.sheets.observations import Observations
from designlab.wording import counted, listing, number_text

_PREDICTED = ["predicted", "std_error", "low", "high", "new_low", "new_high"]
_ROWS_SHOWN = 100


def _missing(seen: Observations) -> str:
    if not seen.missing:
        return ""
    noun, count = str(seen.labels.name), len(seen.missing)
    return (
        f"{count:,} of {count + len(seen.table):,} runs {'has' if count == 1 else 'have'} no "
        f"{seen.name} yet and {'is' if count == 1 else 'are'} left out: "
        f"{noun}{'s' * (count > 1)} {listing(seen.missing)}."
    )


def _notes(fit: Fit) -> list[str]:
    seen = fit._seen
    size = counted(fit.n_runs, "run")
    size += f" in {len(seen.block_labels)} blocks" * (seen.blocks is not None)
    if seen.grouping is not None:
        size += f" {'in' if seen.blocks is None else 'and'} {seen.grouping}, by REML"
    notes = [f"Fitted {seen.name} to {size}.", _missing(seen), *seen.notes]
    if fit.aliased:
        notes.append(f"Not every term can be estimated: {aliased_text(fit.aliased)}.")
    if fit._df < 1:
        notes.append("No run is left to estimate the noise, so there is no interval or test.")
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
        if fit.r_squared_about == "zero":
            line += ": about zero, not about the mean, since the model has no constant"
        lines.append(f"{line}.")
    if not math.isnan(fit.lack_of_fit):
        lines.append(f"Lack of fit against the repeated runs: p = {fit.lack_of_fit:.3g}.")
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
    return [*parts, "\n".join(_quality(fit))]


def estimates_text(table: pd.DataFrame) -> pd.DataFrame:
    # Rounding error in place of a zero would only distract.
    sizes = table["estimate"].abs()
    is_noiseless = ~(table["std_error"] > 0)
    is_zero = (sizes < 1e-10 * table["std_error"]) | (is_noiseless & (sizes < 1e-13 * sizes.max()))
    shown = table.assign(estimate=table["estimate"].mask(is_zero, 0.0))
    if is_noiseless.all():
        return as_text(shown[["estimate"]], 7)
    shown["statistic"] = table["statistic"].round(2) + 0.0
    shown["p_value"] = table["p_value"].map(
        lambda p: "<0.0001" if p < 1e-4 else p if math.isnan(p) else f"{p:.4f}"
    )
    return as_precise_text(shown.round({"df": 2}))


@dataclass(frozen=True, repr=False)
class Findings(Presented):
    """A fit with its contrasts, its best candidates and its predictions, where there are any."""

    fit: Fit
    goal: str | float
    contrasts: pd.DataFrame | None
    best: pd.DataFrame | None
    predictions: pd.DataFrame | None
    are_implied: bool
    """Whether the candidates were only inferred from the runs."""


def _predicted(fit: Fit, table: pd.DataFrame) -> pd.DataFrame:
    wanted = (SOURCE_ROW, *(column.name for column in fit._model.columns))
    wanted += (RESPONSE,) * bool(fit._model.responses)
    names = [match for name in wanted for match in matching_names(name, table.columns)]
    figures = [name for name in _PREDICTED if name in table and table[name].notna().any()]
    table = table.reset_index(drop=True).head(_ROWS_SHOWN)
    settings = as_text(table[[name for name in names if name not in figures]], 10)
    return settings.join(as_precise_text(table[figures]))


def findings_parts(found: Findings) -> list[Part]:
    fit, best, model = found.fit, found.best, found.fit._model
    parts = fit_parts(fit)
    if found.contrasts is not None:
        parts.append(estimates_text(found.contrasts))
        if fit.averaged is not None:
            parts.append("Contrasts are of the first table's terms, so not averaged.")
        if fit._seen.candidates.is_coded:
            parts.append("Contrasts are of the coded terms; for natural units, --coding raw.")
    if best is None:
        parts += ["No candidate's response can be predicted yet."] * (not model.responses)
    else:
        aims: dict[object, str] = {"max": "the highest response", "min": "the lowest response"}
        aim = aims.get(found.goal) or f"the response nearest {found.goal:g}"
        among = ", among those that can be predicted" * bool(fit.aliased)
        candidates, runs = fit._seen.candidates, model.checked(fit._seen.table)
        scope = f"The search covers {'only ' * (candidates.over_region is None)}{candidates.scope}."
        if found.are_implied and model.factors and model.checked(best.head(1)).merge(runs).empty:
            scope += " The best was never run; if it cannot be, rule it out with --where."
        parts += [f"The candidates with {aim}{among}:", _predicted(fit, best), scope]
    if found.predictions is not None:
        first = f"The first {_ROWS_SHOWN} predictions; --out writes all:"
        title = first if len(found.predictions) > _ROWS_SHOWN else "Predictions:"
        parts += [title, _predicted(fit, found.predictions)]
    if best is not None and "new_low" in best and best["new_low"].notna().any():
        parts.append("low to high holds the mean response; new_low to new_high, one new run.")
    return parts
