"""What a design will deliver, worked out before any run is made."""

import math
from collections.abc import Sequence
from dataclasses import asdict
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from designlab import ties
from designlab.allocation import Allocation
from designlab.analysis import aliasing
from designlab.analysis.efficiency import BestPossible, Criteria, Grade, best_possible
from designlab.analysis.power import (
    Contrasts,
    Effect,
    Question,
    critical_value,
    detectable_ratio,
    power_at,
)
from designlab.analysis.precision import BlockedPrecision
from designlab.checks import Floats
from designlab.errors import DesignError
from designlab.models.candidate_set import CandidateSet
from designlab.models.candidates import CandidatesLike
from designlab.presented import Presented
from designlab.sheets.columns import BLOCK_COLUMN
from designlab.sheets.designs import DesignLike, allocation_of
from designlab.sheets.groups import Random
from designlab.strata import Ratios
from designlab.threads import single_threaded_blas


class Evaluation(Presented):
    """A design's efficiency, precision and power. Standard errors are in the response's units.

    criteria    for each criterion: value, best_possible, efficiency (proven), conventional
    terms       for each term and contrast: std_error, margin, vif, detectable, effect, power
    comparisons the same for the hardest pair of a category's levels, where no term is as hard
    natural_effects  the effects that were given for coded terms, per natural unit
    aliased     in words, the terms that these runs cannot tell apart
    alias_matrix, correlations, n_runs, n_blocks, residual_df
    mean_prediction_error, worst_prediction_error, prediction_margin: over the candidates

    For runs in plots the tables have each term's df too, and prediction_margin takes the least.
    """

    def __init__(
        self,
        model: CandidateSet,
        runs: Allocation,
        question: Question,
        yardsticks: Sequence[BestPossible] = (),
        omitted: str | None = None,
    ) -> None:
        candidates, self._bests, self._larger = model, yardsticks, omitted
        if question.has_effect and not runs.is_sized:
            raise DesignError("power depends on the number of runs; give n_runs with weights")
        self._candidates, self._runs, self._question = candidates, runs, question
        self._precision = precision = BlockedPrecision.of(candidates, runs)
        self._omitted = (
            None if omitted is None else aliasing.omitted_terms(candidates, runs, omitted)
        )

        self.n_runs, self.n_blocks = runs.total, runs.n_blocks
        self.residual_df = precision.residual_df
        self._df = self.residual_df if self.residual_df >= 1 else 0
        self._df = math.inf if candidates.family.fixes_noise and runs.is_sized else self._df
        self.criteria = pd.DataFrame(
            [asdict(best.grade(precision)) for best in yardsticks],
            index=pd.Index([best.description for best in yardsticks], name="criterion"),
            columns=list(Grade.__annotations__),
        )
        variances = precision.variances(question.contrasts)
        df = precision.degrees_of_freedom(question.contrasts, self._df)
        self.terms = self._table(question.names, variances, question.effects, df)
        inflation = aliasing.variance_inflation(candidates, runs, precision)
        self.terms["vif"] = np.append(inflation, np.full(len(variances) - len(inflation), np.nan))
        self.comparisons, self.natural_effects = (
            self._comparisons(variances, df),
            question.natural_effects,
        )
        self.aliased = aliasing.aliased_in_words(candidates, precision)
        mean, worst = precision.over_candidates(candidates)
        self.mean_prediction_error = question.noise * math.sqrt(mean)
        self.worst_prediction_error = question.noise * math.sqrt(worst)
        critical = critical_value(question.alpha, df.min())
        self.prediction_margin = float(critical * self.worst_prediction_error)

    def _comparisons(self, variances: Floats, df: Floats) -> pd.DataFrame:
        """Which pairs of levels the terms compare is an accident of their order."""
        levels, question, found = self._candidates.levels, self._question, {}
        for group in levels.groups:
            if len(group.positions) > 1 and np.isfinite(variances[group.positions]).all():
                covariance = self._precision.covariance(question.contrasts[group.positions])
                if hardest := levels.hardest_comparison(group, covariance):
                    name, variance = hardest
                    effect = question.group_effects.get(group.name(), math.nan)
                    found[name] = variance, effect, df[group.positions].min()
        return self._table(list(found), *np.reshape(list(found.values()), (-1, 3)).T)

    def _table(
        self, names: list[str], variances: Floats, effects: Floats, df: Floats
    ) -> pd.DataFrame:
        question = self._question
        errors, power = question.noise * np.sqrt(variances), np.full(len(names), np.nan)
        given = ~np.isnan(effects)
        power[given] = power_at(effects[given] / errors[given], question.alpha, df[given])
        # What cannot be estimated cannot be tested at all.
        power[given & np.isinf(errors)] = 0.0
        distinct, places = np.unique(df.round(9), return_inverse=True)
        ratios = np.array([detectable_ratio(question.power, question.alpha, n) for n in distinct])
        columns = {
            "std_error": errors,
            "margin": errors * critical_value(question.alpha, df),
            "vif": np.nan,
            "detectable": errors * ratios[places],
            "effect": effects,
            "power": power,
        }
        columns |= {} if self._runs.grouping is None else {"df": df}
        return pd.DataFrame(columns, index=pd.Index(names, name="term"))

    @cached_property
    def correlations(self) -> pd.DataFrame:
        """Between the terms' columns over the runs, the omitted terms included."""
        return aliasing.correlations(self._candidates, self._runs, self._omitted)

    @cached_property
    def alias_matrix(self) -> pd.DataFrame | None:
        """The bias of each estimate (rows) per unit of each omitted coefficient (columns)."""
        if self._omitted is None:
            return None
        return aliasing.alias_matrix(self._candidates, self._precision, self._omitted)

    def to_frame(self) -> pd.DataFrame:
        """The table of the terms."""
        return self.terms.copy()

    @cached_property
    def _estimates(self) -> pd.DataFrame:
        return pd.concat([self.terms, self.comparisons.drop(self.terms.index, errors="ignore")])

    def _of_interest(self) -> pd.DataFrame:
        """The contrasts asked about, or else every term but the intercept."""
        table = self._estimates
        chosen = table.index.isin(self._question.asked) | table["effect"].notna().to_numpy()
        if not chosen.any():
            chosen = np.arange(len(chosen)) != self._candidates.intercept
        return table[chosen] if chosen.any() else table

    def _lowest_power(self) -> float:
        """NaN if some effect cannot be tested."""
        terms = self._of_interest()
        return float(terms["power"][terms["effect"].notna()].min(skipna=False))

    def _strongest_correlation(self) -> tuple[float, str]:
        size = len(self._candidates.terms) - (self._candidates.intercept is not None)
        strengths = np.triu(np.nan_to_num(abs(self.correlations.to_numpy()[:size, :size])), 1)
        if not strengths.any():
            return 0.0, ""
        pair = np.unravel_index(ties.first_largest(strengths.ravel(), scale=1), strengths.shape)
        names = dict(zip(self._candidates.terms, self._candidates.levels.group_names, strict=True))
        return float(strengths.max()), " and ".join(
            names[self.correlations.index[int(at)]] for at in pair
        )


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
    random: Random = None,
    variance_ratio: Ratios = None,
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
    random: columns whose groups each share a random effect. By default they are the design's own
        plots; [] or block=None takes none. `noise` is then that of a run within its plot.
    variance_ratio: of those effects to the noise; one, or one for each of those columns in turn.
        By default it is the one that a result was made for, and 1 for a table.
    """
    candidates = CandidateSet.of(candidates)
    question = Question.of(candidates, contrasts, effect, noise, alpha, power)
    with single_threaded_blas():
        runs = allocation_of(
            candidates,
            design,
            n_runs=n_runs,
            block=block,
            existing=existing,
            random=random,
            variance_ratio=variance_ratio,
        )
        return Evaluation(
            candidates, runs, question, best_possible(candidates, criteria, runs), omitted
        )
