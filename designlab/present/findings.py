"""What has been asked of one or several fits: contrasts, predictions and the best settings."""

import math
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from designlab.analysis.desirability import Compromise
from designlab.analysis.fitting import Fit
from designlab.analysis.goals import Preference
from designlab.names import matching_names
from designlab.present.fit import estimates_text, fit_parts
from designlab.present.tables import Part, as_precise_text, as_text
from designlab.presented import Presented
from designlab.sheets.columns import RESPONSE, SOURCE_ROW
from designlab.wording import in_prose, number_text

_PREDICTED = ["predicted", "std_error", "low", "high", "new_low", "new_high"]
_ROWS_SHOWN = 100


@dataclass(frozen=True)
class Finding:
    fit: Fit
    contrasts: pd.DataFrame | None = None
    predictions: pd.DataFrame | None = None


@dataclass(frozen=True, repr=False)
class Findings(Presented):
    each: list[Finding]
    compromise: Compromise | None
    settings: pd.DataFrame | None
    """The best that were found for it."""
    planned: pd.DataFrame | None = None
    are_implied: bool = False
    """Whether the candidates were only inferred from the runs."""
    is_goal_assumed: bool = False

    @property
    def fits(self) -> list[Fit]:
        return [finding.fit for finding in self.each]

    @property
    def goals(self) -> dict[Fit, Preference]:
        own = self.compromise
        return {} if own is None else dict(zip(own.fits, own.goals, strict=True))

    def expected(self, fit: Fit) -> dict[str, float]:
        """Its figures at the best setting."""
        assert self.settings is not None
        return {name: float(cells[0]) for name, cells in fit._figures(self.settings[:1]).items()}

    @cached_property
    def best(self) -> pd.DataFrame | None:
        if self.compromise is None or self.settings is None:
            return None
        if self.compromise.only_aim is not None and len(self.each) == 1:
            return self.fits[0].predict(self.settings).set_axis(self.settings.index)
        return self.compromise.table(self.settings)

    @cached_property
    def free(self) -> list[str]:
        """The factors that may be set at will: no model has them, and nothing ties them."""
        fits = list(self.goals) or self.fits
        domain = fits[0]._seen.candidates.domain
        if domain.source_rows is not None:
            return []
        tied = domain.tied | {
            c.name for fit in fits for c in fit._model.columns if c.name not in fit._idle_factors
        }
        return [name for name in domain.names if name not in tied]

    @cached_property
    def shown_settings(self) -> pd.DataFrame:
        """The best, in the columns that matter, and without those that then look alike."""
        assert self.settings is not None
        domain = self.fits[0]._seen.candidates.domain
        settings = self.settings.reset_index(drop=True)
        if domain.source_rows is not None:
            shown = settings[_columns(self.fits[0], settings)]
            return shown if len(shown.columns) else shown[:1]
        shown = settings[[name for name in domain.names if name not in self.free]]
        return shown[~shown.duplicated()] if len(shown.columns) else shown[:1]


def _columns(fit: Fit, table: pd.DataFrame) -> list[str]:
    wanted = (SOURCE_ROW, *(column.name for column in fit._model.columns))
    wanted += (RESPONSE,) * bool(fit._model.responses)
    return [match for name in wanted for match in matching_names(name, table.columns)]


def _figures(table: pd.DataFrame) -> pd.DataFrame:
    return as_precise_text(table[[n for n in _PREDICTED if n in table and table[n].notna().any()]])


def asked_parts(finding: Finding) -> list[Part]:
    """The contrasts and the predictions."""
    fit, parts = finding.fit, list[Part]()
    if finding.contrasts is not None:
        parts.append(estimates_text(finding.contrasts))
        if fit.averaged is not None:
            parts.append("Contrasts are of the first table's terms, so not averaged.")
        if fit._seen.candidates.is_coded:
            parts.append("Contrasts are of the coded terms; for natural units, --coding raw.")
    if finding.predictions is not None:
        table = finding.predictions.reset_index(drop=True).head(_ROWS_SHOWN)
        first = f"The first {_ROWS_SHOWN} predictions; --out writes all:"
        names = [name for name in _columns(fit, table) if name not in _PREDICTED]
        parts += [
            first if len(finding.predictions) > _ROWS_SHOWN else "Predictions:",
            as_text(table[names], 10).join(_figures(table)),
        ]
    return parts


def _scales(compromise: Compromise) -> pd.DataFrame:
    rows = [
        {
            "response": fit._seen.name,
            "goal": str(goal),
            "desirability": "; ".join(
                f"0 at {number_text(zero, 5)}, 1 at {number_text(one, 5)}" for zero, one in ramps
            )
            or ("only to be met" if goal.aim is None else "the same wherever it is met"),
            "importance": "-" if goal.aim is None else f"{weight:g}",
        }
        for fit, goal, ramps, weight in zip(
            compromise.fits, compromise.goals, compromise.ramps, compromise.importance, strict=True
        )
    ]
    return pd.DataFrame(rows)


def _weighed(found: Findings, compromise: Compromise) -> list[Part]:
    assert found.best is not None
    assert found.settings is not None
    shown, names = found.shown_settings, [fit._seen.name for fit in found.fits]
    figures = [pd.DataFrame(fit._figures(found.settings)) for fit in found.fits]
    means = [
        _figures(each).get("predicted", pd.Series("-", each.index)).rename(name)
        for name, each in zip(names, figures, strict=True)
    ]
    overall = as_text(found.best[["desirability"]].reset_index(drop=True), 3)
    table = pd.concat([as_text(shown, 10), *means, overall], axis=1).loc[shown.index]
    first = pd.concat([each.head(1) for each in figures]).set_axis(pd.Index(names, name="response"))
    is_missed = bool(compromise.missed(found.settings))
    return [
        _scales(compromise),
        "No setting was found that meets every limit. The nearest miss:"
        if is_missed
        else "The settings that best meet these goals, with their predictions:",
        table,
        "At the first of them:",
        _figures(first),
    ]


def best_parts(found: Findings) -> list[Part]:
    fit, compromise = found.fits[0], found.compromise
    if compromise is None:
        example = " ".join(
            f"--goal {f._seen.name}={g}" for f, g in zip(found.fits, ("max", "min"), strict=False)
        )
        return [f"For the best settings, say what is wanted, as in {example}."] * (
            len(found.each) > 1
        )
    if found.settings is None or found.best is None:
        return ["No candidate's response can be predicted yet."]
    if (aim := compromise.only_aim) is None or len(found.each) > 1:
        parts = _weighed(found, compromise)
    else:
        aims: dict[object, str] = {"max": "the highest {}", "min": "the lowest {}"}
        words = (aims.get(aim) or f"the {{}} nearest {aim:g}").format(fit._seen.name)
        among = ", among those that can be predicted" * bool(fit.aliased)
        shown, figures = found.shown_settings, _figures(found.best.reset_index(drop=True))
        table = pd.concat([as_text(shown, 10), figures.loc[shown.index]], axis=1)
        parts = [f"The candidates with {words}{among}:", table]
    candidates, model = fit._seen.candidates, fit._model
    lines = [f"The search covers {'only ' * (candidates.over_region is None)}{candidates.scope}."]
    runs = model.checked(fit._seen.table)
    if found.are_implied and model.factors and model.checked(found.settings[:1]).merge(runs).empty:
        lines[0] += " The best was never run; if it cannot be, rule it out with --where."
    if found.free:
        lines.append(f"The model has no term in {in_prose(found.free)}, and so no preference.")
    if aimless := [f._seen.name for f in found.fits if f not in compromise.fits]:
        lines.append(f"Without a goal, {in_prose(aimless)} had no say.")
    lines += risks(found)
    parts.append("\n".join(lines))
    if math.isfinite(found.expected(fit).get("new_low", math.nan)):
        parts.append(
            "The average response should lie from low to high, and one new run from new_low "
            "to new_high."
        )
    return parts


def risks(found: Findings) -> list[str]:
    """Where the best setting may fall short of a goal that it is not predicted to miss."""
    if (
        found.compromise is None
        or found.settings is None
        or found.compromise.missed(found.settings)
    ):
        return []
    lines = []
    for position, (fit, goal) in enumerate(found.goals.items()):
        figures, name = found.expected(fit), fit._seen.name
        if math.isinf(figures["predicted"]):
            lines.append(
                f"Here {fit._seen.title} is predicted beyond what any {name} could give, so the "
                "model does not hold. Try another scale, or more terms."
            )
        if isinstance(goal.aim, float):
            low, high = found.compromise.reaches[position]
            if not low - 1e-9 * abs(low) <= goal.aim <= high + 1e-9 * abs(high):
                lines.append(
                    f"The target of {goal.aim:.10g} for {name} is out of reach: its predictions "
                    f"run from {number_text(low, 5)} to {number_text(high, 5)}."
                )
        for limit, side, sign in zip(goal.limits, ("low", "high"), (-1, 1), strict=True):
            if limit is not None and sign * (figures.get(f"new_{side}", figures[side]) - limit) > 0:
                is_mean = sign * (figures[side] - limit) > 0
                lines.append(
                    f"Here {name} is close to its limit of {limit:.10g}: "
                    f"{'even its average' if is_mean else 'a single run'} may fall on the wrong "
                    "side. A tighter limit would leave a margin."
                )
    return lines


def findings_parts(found: Findings) -> list[Part]:
    own = [part for each in found.each for part in (*fit_parts(each.fit), *asked_parts(each))]
    return [*own, *best_parts(found)]
