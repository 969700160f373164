"""What a design will deliver, worked out before any run is made."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import asdict
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from designlab import ties
from designlab.analysis import aliasing
from designlab.analysis.display import (
    Part,
    Summary,
    as_text,
    bound_text,
    counted,
    number_text,
    percent_text,
)
from designlab.analysis.efficiency import Grade, Yardstick
from designlab.analysis.model import Model
from designlab.analysis.power import (
    Contrasts,
    Effect,
    Question,
    critical_value,
    detectable_ratio,
    power_at,
)
from designlab.analysis.precision import Precision
from designlab.analysis.roles import BLOCK_COLUMN
from designlab.analysis.runs import DesignLike, Runs, runs_of
from designlab.checks import Floats
from designlab.criteria import Criterion, LOptimal
from designlab.errors import DesignError, NotEstimableError
from designlab.files.names import listing
from designlab.rows.inputs import CandidatesLike
from designlab.threads import single_threaded_blas

if TYPE_CHECKING:
    import pandas as pd

Criteria: TypeAlias = str | Criterion | Sequence[str | Criterion] | None

_ALIASES_SHOWN = 8


class Evaluation(Summary):
    """A design's efficiency, precision and power. Standard errors are in the response's units.

    criteria    for each criterion: value, best_possible, efficiency (proven), conventional
    terms       for each term and contrast: std_error, margin, vif, detectable, effect, power
    comparisons the same for the hardest pair of a category's levels, where no term is as hard
    natural_effects  the effects that were given for coded terms, per natural unit
    aliased     in words, the terms that these runs cannot tell apart
    alias_matrix, correlations, n_runs, n_blocks, residual_df
    mean_prediction_error, worst_prediction_error, prediction_margin: over the candidates
    """

    def __init__(
        self,
        model: Model,
        runs: Runs,
        question: Question,
        yardsticks: Sequence[Yardstick] = (),
        omitted: str | None = None,
    ) -> None:
        import pandas as pd

        if question.has_effect and not runs.is_sized:
            raise DesignError("power depends on the number of runs; give n_runs with weights")
        self._model, self._runs, self._question = model, runs, question
        self._precision = precision = Precision.of(model, runs)
        self._omitted = None if omitted is None else aliasing.omitted_terms(model, runs, omitted)
        self._as_coded = [each.description for each in yardsticks if each.is_as_coded]
        self.n_runs, self.n_blocks = runs.total, runs.n_blocks
        self.residual_df = precision.residual_df
        self._df = math.inf if model.has_fixed_noise and runs.is_sized else self.residual_df
        self.criteria = pd.DataFrame(
            [asdict(yardstick.grade(precision)) for yardstick in yardsticks],
            index=pd.Index([yardstick.description for yardstick in yardsticks], name="criterion"),
            columns=list(Grade.__annotations__),
        )
        variances = precision.variances(question.contrasts)
        self.terms = self._table(question.names, variances, question.effects)
        inflation = aliasing.variance_inflation(model, runs, precision)
        self.terms["vif"] = np.append(inflation, np.full(len(variances) - len(inflation), np.nan))
        self.comparisons, self.natural_effects = (
            self._comparisons(variances),
            question.natural_effects,
        )
        self.aliased = aliasing.aliased_in_words(model, precision)
        mean, worst = precision.over_candidates(model)
        self.mean_prediction_error = question.noise * math.sqrt(mean)
        self.worst_prediction_error = question.noise * math.sqrt(worst)
        self.prediction_margin = self._critical * self.worst_prediction_error

    @property
    def _critical(self) -> float:
        return critical_value(self._question.alpha, self._df)

    def _comparisons(self, variances: Floats) -> pd.DataFrame:
        """Which pairs of levels the terms compare is an accident of their order."""
        levels, question, found = self._model.levels, self._question, {}
        for group in levels.groups:
            if len(group.positions) > 1 and np.isfinite(variances[group.positions]).all():
                covariance = self._precision.covariance(question.contrasts[group.positions])
                if hardest := levels.hardest_comparison(group, covariance):
                    name, variance = hardest
                    found[name] = variance, question.group_effects.get(group.name(), math.nan)
        return self._table(list(found), *np.reshape(list(found.values()), (-1, 2)).T)

    def _table(self, names: list[str], variances: Floats, effects: Floats) -> pd.DataFrame:
        import pandas as pd

        question = self._question
        errors, power = question.noise * np.sqrt(variances), np.full(len(names), np.nan)
        given = ~np.isnan(effects)
        power[given] = power_at(effects[given] / errors[given], question.alpha, self._df)
        # What cannot be estimated cannot be tested at all.
        power[given & np.isinf(errors)] = 0.0
        columns = {
            "std_error": errors,
            "margin": errors * self._critical,
            "vif": np.nan,
            "detectable": errors * detectable_ratio(question.power, question.alpha, self._df),
            "effect": effects,
            "power": power,
        }
        return pd.DataFrame(columns, index=pd.Index(names, name="term"))

    @cached_property
    def correlations(self) -> pd.DataFrame:
        """Between the terms' columns over the runs, the omitted terms included."""
        return aliasing.correlations(self._model, self._runs, self._omitted)

    @cached_property
    def alias_matrix(self) -> pd.DataFrame | None:
        """The bias of each estimate (rows) per unit of each omitted coefficient (columns)."""
        if self._omitted is None:
            return None
        return aliasing.alias_matrix(self._model, self._precision, self._omitted)

    def to_frame(self) -> pd.DataFrame:
        """The table of the terms."""
        return self.terms.copy()

    @cached_property
    def _estimates(self) -> pd.DataFrame:
        import pandas as pd

        return pd.concat([self.terms, self.comparisons.drop(self.terms.index, errors="ignore")])

    def _of_interest(self) -> pd.DataFrame:
        """The contrasts asked about, or else every term but the intercept."""
        table = self._estimates
        chosen = table.index.isin(self._question.asked) | table["effect"].notna().to_numpy()
        if not chosen.any():
            chosen = np.arange(len(chosen)) != self._model.intercept
        return table[chosen] if chosen.any() else table

    def _strongest_correlation(self) -> tuple[float, str]:
        size = len(self._model.terms) - (self._model.intercept is not None)
        strengths = np.triu(np.nan_to_num(abs(self.correlations.to_numpy()[:size, :size])), 1)
        if not strengths.any():
            return 0.0, ""
        pair = np.unravel_index(ties.first_largest(strengths.ravel(), scale=1), strengths.shape)
        names = dict(zip(self._model.terms, aliasing.group_names(self._model), strict=True))
        return float(strengths.max()), " and ".join(
            names[self.correlations.index[int(at)]] for at in pair
        )

    def _headline(self) -> str:
        runs = self._runs
        if not runs.is_sized:
            size = f"Weights on {counted(len(runs.rows), 'point')}, taken as one run in all."
        else:
            size = counted(self.n_runs, "run")
            size += f" ({runs.n_existing:,} already done)" * bool(runs.n_existing)
            size += f" in {self.n_blocks} blocks" * (self.n_blocks > 1)
            size += f" for {counted(len(self._model.terms), 'term')}"
            size += f", leaving {counted(self.residual_df, 'degree')} of freedom for the noise."
        return f"{size} {runs.origin}".strip()

    def _warnings(self) -> list[str]:
        notes = []
        if self.aliased:
            notes.append(f"Not every term can be estimated: {aliasing.aliased_text(self.aliased)}.")
        if self._runs.is_sized and self._df < 1:
            notes.append("No run is left to estimate the noise, so there is no interval or test.")
        if self._runs.settings is not None:
            settings = self._model.checked(self._runs.settings)
            for factor in (factor for factor in self._model.factors if factor.levels is None):
                low, high = settings[factor.name].min(), settings[factor.name].max()
                if max(factor.low - low, high - factor.high) > 1e-9 * (factor.high - factor.low):
                    notes.append(
                        f"{factor.name} runs from {low:g} to {high:g}, beyond the candidates' "
                        f"{factor.low:g} to {factor.high:g}."
                    )
        if (self.criteria["efficiency"] > 1).any():
            notes.append(
                "An efficiency passes 100% because some runs are not among the candidates."
            )
        return notes

    def _efficiency_key(self) -> str:
        if self.criteria.empty:
            return ""
        among = self._model.scope
        among += ", given the runs already done" * bool(self._runs.n_existing)
        lines = [
            f"certified: at least this share of the best possible on {among}, proven.",
            "conventional: the figure that other programs quote, against an ideal that may not "
            "exist.",
        ]
        if self._model.levels.has_reference and self._as_coded:
            lines.append(first_level_note(self._as_coded))
        elif self._model.levels.has_reference and "A" in self.criteria.index:
            lines.append(
                "A codes categories orthonormally, like -1 and 1. Name the criterion A to grade "
                "the 0/1 terms that solve optimises."
            )
        return "\n".join(lines)

    def _key(self) -> str:
        question, model = self._question, self._model
        noise = f"Standard errors are for noise of standard deviation {question.noise:g}."
        lines = [] if model.has_fixed_noise else [noise]
        lines += model.meaning
        if model.levels.has_reference:
            lines.append("A category's term is a difference between two of its levels.")
        if model.levels.interacting:
            lines.append(f"Each term is {model.averaging_in_words}, other than its own.")
        if not model.is_linear:
            lines.append(f"All holds only at the guess, in natural units: {model.guess_in_words}.")
        if self.natural_effects:
            effects = self.terms["effect"]
            both = (f"{n} {effects[n]:g} is {e:.4g}" for n, e in self.natural_effects.items())
            lines.append(f"effect: coded. In natural units, {listing(both, 8)}.")
        if self._df >= 1:
            lines.append(f"margin: half the width of a {100 - 100 * question.alpha:g}% interval.")
        if self._df >= 1 and question.has_effect:
            lines.append(
                f"power: the chance that a two-sided test at level {question.alpha:g} detects a "
                "coefficient the size of the effect."
            )
        return "\n".join(lines)

    def _aliases_in_words(self) -> str:
        if self.alias_matrix is None:
            return ""
        lines = []
        for term, row in self.alias_matrix.iterrows():
            biases = row[row.abs() > 0]
            biases = biases.iloc[ties.descending(abs(biases.to_numpy()))]
            parts = [f"{'+-'[b < 0]} {abs(b):.3g} {name}" for name, b in biases.items()]
            more = len(parts) - _ALIASES_SHOWN
            if parts:
                shown = " ".join(parts[:_ALIASES_SHOWN]) + f" and {more} more" * (more > 0)
                lines.append(f"  {term} {shown}")
        omitted = counted(self.alias_matrix.shape[1], "omitted term")
        if not lines:
            return f"No estimate is biased by the {omitted}."
        return "\n".join([f"With the {omitted} present, the estimates would measure:", *lines])

    def _parts(self) -> list[Part]:
        criteria = self.criteria.assign(
            efficiency=self.criteria["efficiency"].map(bound_text),
            conventional=self.criteria["conventional"].map(percent_text),
        ).rename(columns={"efficiency": "certified", "best_possible": "best possible"})
        terms = self._estimates.dropna(axis="columns", how="all")
        key = self._key()
        if "power" in terms:
            terms = terms.assign(power=terms["power"].map(percent_text))
        if "detectable" in terms:
            key += f"\ndetectable: the coefficient found with power {self._question.power:.0%}."
        strength, pair = self._strongest_correlation()
        closing = (
            f"Standard error of a prediction over the candidates: "
            f"{number_text(self.mean_prediction_error)} on average, "
            f"{number_text(self.worst_prediction_error)} at worst."
        )
        if pair:
            closing += f"\nThe most correlated terms are {pair}, at {strength:.2f}."
        return [
            "\n".join([self._headline(), *self._warnings()]),
            as_text(criteria, 6),
            self._efficiency_key(),
            as_text(terms),
            key,
            closing,
            self._aliases_in_words(),
        ]


def first_level_note(criteria: Sequence[str]) -> str:
    return (
        f"Criterion {listing(criteria)} takes the terms as solve does, at and against first "
        "levels. With C(name, contr.sum) in the model, it would average over the levels."
    )


def yardsticks_for(model: Model, criteria: Criteria, runs: Runs) -> list[Yardstick]:
    if criteria is None:
        yardsticks = []
        for name in "DAIG":
            try:
                if name == "A" and model.levels.has_reference:
                    total = LOptimal(model.levels.orthonormal_terms)
                    yardsticks.append(Yardstick(model, total, runs, name))
                else:
                    yardsticks.append(Yardstick(model, name, runs))
            except NotEstimableError:
                if name != "A":  # it alone needs candidates of full rank
                    raise
        return yardsticks
    chosen: list[Any] = list(criteria) if isinstance(criteria, list | tuple) else [criteria]
    if not chosen:
        raise DesignError(f"criteria must name at least one, such as {listing('DAIGE')}")
    return [Yardstick(model, criterion, runs) for criterion in chosen]


def evaluate_design(
    candidates: CandidatesLike,
    design: DesignLike,
    criteria: Criteria = None,
    *,
    effect: Effect = None,
    noise: float = 1.0,
    alpha: float = 0.05,
    power: float = 0.8,
    contrasts: Contrasts = None,
    omitted: str | None = None,
    n_runs: float | None = None,
    block: str | None = BLOCK_COLUMN,
    existing: Any = None,
) -> Evaluation:
    """Score a design, made here or elsewhere, against the best possible on the candidates.

    design: a result of this package; a frame in natural units, whose runs need not be
        candidates; feature rows; or one count or weight per candidate.
    criteria: one or several; by default D, A, I and G.
    effect: the size of the coefficients to detect, in the candidates' coding: one number (for the
        `contrasts`, or else every term but the intercept), or {term, category or contrast: size}.
        Terms and contrasts in text are averaged over the other categories that interact.
    noise: the standard deviation σ of one run. A standard error is σ √(cᵀ(XᵀX)⁻¹c).
    alpha, power: the level of the two-sided t tests, and the power that `detectable` refers to.
    contrasts: further rows for the table of terms, as text such as "B - C" or as numbers.
    omitted: a larger model, such as "interactions", whose other terms might bias the estimates.
    n_runs: scale the design to this many runs, as weights need for power.
    block: the frame's column of blocks, if it has one; None ignores blocks.
    existing: runs already done. They count in every figure, and in the best possible design.
    """
    model = Model(candidates)
    question = Question.of(model, contrasts, effect, noise, alpha, power)
    with single_threaded_blas():
        runs = runs_of(model, design, n_runs=n_runs, block=block, existing=existing)
        return Evaluation(model, runs, question, yardsticks_for(model, criteria, runs), omitted)
