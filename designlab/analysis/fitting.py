"""The model fitted to a filled run sheet: coefficients, predictions and the best candidate."""

import math
import numbers
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from designlab.allocation import Allocated
from designlab.analysis.aliasing import aliased_in_words, aliased_text
from designlab.analysis.anova import (
    Term,
    WaldTests,
    anova_of,
    chances_of,
    misfit,
    pure_error,
    terms_of,
)
from designlab.analysis.box_cox import BoxCox, box_cox_of
from designlab.analysis.estimates import estimate
from designlab.analysis.influence import Influence
from designlab.analysis.lenth import lenth_of
from designlab.analysis.power import critical_value, p_values
from designlab.analysis.precision import BlockedPrecision
from designlab.analysis.reduction import Reduction, reduced_fit
from designlab.analysis.reml import estimated_ratios
from designlab.analysis.surface import Surface
from designlab.checks import Floats, Indices, finite_matrix, positive_integer, proper_fraction
from designlab.covariance import Covariance, RandomEffects
from designlab.errors import DesignError, NotEstimableError
from designlab.models.candidates import Candidates
from designlab.models.family import NORMAL, family_named
from designlab.models.joint import MULTINOMIAL, JointModel
from designlab.models.model import Model
from designlab.models.terms import contrast_function, read_contrast
from designlab.names import matching_names, sheet_column
from designlab.nuisance import Nuisance
from designlab.presented import Presented
from designlab.sheets.columns import BLOCK_COLUMN, moved_aside
from designlab.sheets.groups import Random
from designlab.sheets.observations import Observations, joint_observations, observations_of
from designlab.tables.columns import as_table
from designlab.tables.series import by_label
from designlab.verbs.estimation import least_squares


class Fit(Presented):
    """Intervals use Student's t, or the normal distribution where a family fixes the noise.

    coefficients  estimate, std_error, low, high, statistic, p_value; NaN if not estimable
    averaged      the same, averaged over the levels of the categories that interact, or None
    blocks        the same for the blocks' effects, or None
    residuals     observed, fitted, residual, standardised and leverage of each run
    missing       the runs that have no response yet
    aliased       in words, the terms that the runs so far cannot tell apart
    noise, residual_df, r_squared, adjusted_r_squared, deviance, lack_of_fit (a p-value), n_runs
    predicted_r_squared  1 - PRESS / the total sum of squares, for least squares
    r_squared_about  "mean", or "zero" if the model cannot fit a constant
    variance_components  {column of a random effect: its variance, "residual": the noise's}

    With random effects the tables have a column df too, and a variance that the runs cannot
    estimate is NaN. The fitted values, the residuals and R² leave the random effects out.
    With a response such as log(y), only the predictions are on the scale of y.
    """

    _reduction: Reduction | None = None
    _pure_error: tuple[float, int] | None = None

    def __init__(self, model: Model, seen: Observations, confidence: float) -> None:
        candidates = seen.candidates
        self._model, self._seen, self._levels = model, seen, candidates.levels
        self.confidence, self.missing, self.n_runs = confidence, seen.missing, len(seen.table)
        ones, n_terms = np.ones(self.n_runs), len(model.terms)
        effects = Nuisance.none().columns
        if seen.blocks is not None:
            effects = Nuisance.of(np.bincount(seen.blocks), candidates.fits_a_constant).columns
        nuisance = effects[np.zeros(self.n_runs, np.intp) if seen.blocks is None else seen.blocks]
        self._variances = model.variances(seen.table) / seen.trials
        self._ratios, shared = np.zeros(0), None
        if seen.grouping is None:
            with np.errstate(all="ignore"):
                self._solution = estimate(
                    model, seen.table, nuisance, seen.responses, self._variances
                )
        else:
            self._ratios, shared, self._solution = self._mixed(seen.grouping.labels, nuisance)
        predictor, rows = self._model.predict(seen.table, self._solution[:n_terms])
        predictor = predictor + nuisance @ self._solution[n_terms:]
        slope, variance = self._model.family.slope_and_variance(predictor)
        spread = np.sqrt(variance * self._variances)
        scale = (slope / spread)[:, None]
        self._precision = precision = BlockedPrecision(rows * scale, nuisance * scale, ones, shared)
        self.aliased = aliased_in_words(candidates, precision)
        self.residual_df = int(precision.residual_df)
        self._df = math.inf if model.family.fixes_noise else self.residual_df

        fitted = self._model.family.mean(predictor)
        pearson = (seen.responses - fitted) / spread
        self.deviance = self._deviance(fitted)
        errors = precision.independent(pearson[:, None])[:, 0]
        self.noise = (
            1.0 if model.family.fixes_noise else noise_of(errors, fitted / spread, self._df)
        )
        names = () if seen.grouping is None else seen.grouping.names
        self.variance_components = dict(
            zip(names, (self._ratios * self.noise**2).tolist(), strict=True)
        )
        self.variance_components[sheet_column("residual", list(names))] = self.noise**2
        if shared is not None and self.noise > 0:
            precision.freedom.observe(errors / self.noise, self._ratios)
        has_constant = candidates.fits_a_constant or seen.blocks is not None
        is_centred = has_constant or candidates.fits_a_constant_on(seen.table)
        self.r_squared_about = "mean" if is_centred else "zero"
        self._pure_error = pure_error(self)
        self.lack_of_fit = misfit(self)[3]
        weighted = np.hstack([rows, nuisance]) * scale
        leverage = explained = precision.variances(weighted)
        if shared is not None:
            leverage = precision.variances(precision.independent(weighted))
        leverage, total = leverage.clip(max=1), 1 + np.nansum(self._ratios) / self._variances
        room = self.noise * np.sqrt((total - explained).clip(0))
        self.r_squared, self.adjusted_r_squared, self.predicted_r_squared = self._explained(
            pearson / np.where(leverage < 1 - 1e-9, 1 - leverage, np.nan)
        )
        columns = {
            "observed": seen.responses,
            "fitted": fitted,
            "residual": seen.responses - fitted,
            "standardised": pearson / np.where((leverage < 1 - 1e-9) & (room > 0), room, np.nan),
            "leverage": leverage,
        }
        self.residuals = pd.DataFrame(columns, index=seen.labels)
        self.coefficients = self._tested(np.eye(n_terms, len(self._solution)), model.terms, "term")
        self.averaged = self.blocks = None
        if self._levels.interacting:
            padded = np.pad(self._levels.averaged_terms, [(0, 0), (0, nuisance.shape[1])])
            self.averaged = self._tested(padded, model.terms, "term")
        if seen.blocks is not None:
            padded = np.pad(effects, [(0, 0), (n_terms, 0)])
            self.blocks = self._tested(padded, seen.block_labels, "block")

    def _mixed(self, labels: Indices, nuisance: Floats) -> tuple[Floats, Covariance, Floats]:
        """The variance ratios by REML, their covariance, and generalised least squares."""
        seen, loadings = self._seen, 1 / np.sqrt(self._variances)
        columns = np.column_stack([self._model.linear_rows(seen.table), nuisance, seen.responses])
        effects, columns = RandomEffects(labels, loadings), columns * loadings[:, None]
        ratios = estimated_ratios(effects, columns[:, :-1], columns[:, -1])
        shared = effects.at(np.nan_to_num(ratios))
        columns = shared.decorrelated(columns)
        return ratios, shared, least_squares(columns[:, :-1], columns[:, -1]).coefficients

    def _deviance(self, means: Floats) -> float:
        deviances = self._model.family.deviance(self._seen.responses, means)
        return float((deviances / self._variances).sum())

    def _explained(self, left_out: Floats) -> tuple[float, float, float]:
        """`left_out` holds each run's weighted residual from a fit to the other runs."""
        responses, is_centred = self._seen.responses, self.r_squared_about == "mean"
        if self._model.family is not NORMAL or (is_centred and np.ptp(responses) == 0):
            return math.nan, math.nan, math.nan
        centre = np.average(responses, weights=1 / self._variances) if is_centred else 0.0
        total = self._deviance(np.full(self.n_runs, centre))
        left = _ratio(self.deviance, total)
        is_exact = self._model.is_linear and self._seen.grouping is None
        return (
            1 - left,
            1 - left * _ratio(self.n_runs - is_centred, self.residual_df),
            1 - _ratio(float(left_out @ left_out), total) if is_exact else math.nan,
        )

    def _with_errors(self, estimates: Floats, gradients: Floats) -> tuple[Floats, Floats, Floats]:
        """With their standard errors and degrees of freedom."""
        is_finite = np.asarray(np.isfinite(gradients).all(axis=1))
        gradients = np.where(is_finite[:, None], gradients, 0.0)
        variances = self._precision.variances(gradients)
        known = np.where(is_finite & np.isfinite(variances), 1.0, np.nan)
        df = self._precision.degrees_of_freedom(gradients, self._df) * known
        return estimates * known, self.noise * np.sqrt(np.where(df > 0, variances, np.nan)), df

    def _tested(
        self, contrasts: Floats, names: Sequence[str], title: str, values: Floats | None = None
    ) -> pd.DataFrame:
        """With `values`, the contrasts are the gradients of functions that have these values."""
        values = contrasts @ self._solution if values is None else values
        estimates, errors, df = self._with_errors(values, contrasts)
        critical = critical_value(1 - self.confidence, df)
        statistics = estimates / np.where(errors > 0, errors, np.nan)
        columns = {
            "estimate": estimates,
            "std_error": errors,
            "low": estimates - critical * errors,
            "high": estimates + critical * errors,
            "statistic": statistics,
            "p_value": p_values(statistics, df),
        }
        columns |= {} if self._seen.grouping is None else {"df": df}
        return pd.DataFrame(columns, index=pd.Index(names, name=title))

    def to_frame(self) -> pd.DataFrame:
        """The table of the coefficients."""
        return self.coefficients.copy()

    @cached_property
    def _terms(self) -> list[Term]:
        return terms_of(self)

    @cached_property
    def _wald(self) -> WaldTests:
        return WaldTests(self)

    @cached_property
    def _chances(self) -> dict[str, float]:
        return chances_of(self)

    @cached_property
    def _influence(self) -> Influence:
        return Influence(self)

    @cached_property
    def anova(self) -> pd.DataFrame:
        """For each term, the F test of leaving it out alone: df, sum_sq, statistic and p_value.

        A category is one term, and no figure depends on its first level (type III). The other
        rows are Model, Blocks, Residual, Lack of fit and Pure error, where they exist.
        """
        return anova_of(self)

    @cached_property
    def covariance(self) -> pd.DataFrame:
        """Of the estimates in `coefficients`. NaN where a term has no standard error."""
        root = self._precision.root * np.where(self.coefficients[["std_error"]].isna(), np.nan, 1)
        terms = self.coefficients.index
        return pd.DataFrame(self.noise**2 * root @ root.T, terms, list(terms))

    @cached_property
    def lenth(self) -> pd.DataFrame | None:
        """Lenth's test of each effect, which needs no run to spare, but that most effects be nil.

        std_error is the pseudo standard error. An effect stands out if it passes its margin, and
        joint_margin allows for their number. None unless least squares gives three effects.
        """
        return lenth_of(self)

    @cached_property
    def box_cox(self) -> BoxCox | None:
        """The `power` of the response that fits best, from `low` to `high`, and a `suggestion`.

        None unless least squares, with a constant and two runs to spare, fits a positive response.
        """
        return box_cox_of(self)

    def reduced(self, alpha: float = 0.05) -> "Fit":
        """The fit once terms with a p-value above alpha are dropped, the weakest first.

        A term stays while a square or a product of it does, and the coding stays too. With no run
        to spare, Lenth's test decides. The p-values and intervals that result are flattered,
        because the same data chose the terms.
        """
        return reduced_fit(self, proper_fraction(alpha, "alpha"))

    def contrast(self, *contrasts: Any) -> pd.DataFrame:
        """Estimate contrasts, given as text such as "B - C" or as numbers, and test them against 0.

        With a family or a mean function, the text may be any smooth function of the coefficients.
        Its standard error is then that of its linearisation at the estimates (the delta method).
        """
        model = self._model
        estimates = self._solution[: len(model.terms)]
        rows = [
            read_contrast(given, model.terms, model.factors, None if model.is_linear else estimates)
            if isinstance(given, str)
            else by_label(given, model.terms)
            for given in contrasts
        ]
        matrix = finite_matrix(rows, "contrasts", len(model.terms))
        values = matrix @ estimates
        for position, given in enumerate(contrasts):
            if isinstance(given, str):
                function = contrast_function(given, model.terms, model.factors)
                with np.errstate(all="ignore"):
                    values[position] = function(estimates[:, None])[0]
                if not np.isfinite(values[position]):
                    raise DesignError(f"the contrast {given!r} is not finite at the estimates")
        padded = np.pad(matrix, [(0, 0), (0, len(self._solution) - len(model.terms))])
        return self._tested(padded, [str(given) for given in contrasts], "contrast", values)

    def predict(self, settings: pd.DataFrame | Mapping[str, Any] | None = None) -> pd.DataFrame:
        """The mean response at these settings (by default every candidate), in the average block.

        The settings come back with predicted, std_error, and the interval low to high. Unless
        there is a family, new_low to new_high holds the response of one new run, in a new plot.
        A transform such as log(y) is undone, which makes the prediction a median.
        """
        table = self._settings() if settings is None else as_table(settings)
        if table.empty:
            raise DesignError("there are no settings to predict")
        columns = self._figures(table)
        return moved_aside(table, list(columns)).assign(**columns)

    def _mean(self, predictor: Floats) -> tuple[Floats, Floats]:
        """The response on its own scale, and how fast it changes with the predictor."""
        if (transform := self._seen.transform) is not None:
            return transform.back(predictor)
        family = self._model.family
        return family.mean(predictor), abs(family.slope_and_variance(predictor)[0])

    def _figures(self, table: pd.DataFrame) -> dict[str, Floats]:
        with np.errstate(all="ignore"):
            predictor, errors, df = self._with_errors(*self._predictor(table))
            means, slopes = self._mean(predictor)
            columns, spreads = {"predicted": means, "std_error": errors * slopes}, {"": errors}
            if self._model.family is NORMAL:
                spread = np.hypot(self._spread_at(table), np.sqrt(np.nansum(self._ratios)))
                spreads["new_"] = np.hypot(errors, self.noise * spread)
            critical = critical_value(1 - self.confidence, df)
            for kind, spread in spreads.items():
                ends = [self._mean(predictor + sign * critical * spread)[0] for sign in (-1, 1)]
                columns |= {f"{kind}low": np.minimum(*ends), f"{kind}high": np.maximum(*ends)}
        return columns

    @cached_property
    def _idle_factors(self) -> list[str]:
        """Those that no term is left of."""
        if self._reduction is None:
            return []
        used = {name for term in self._terms for name in term.factors}
        return [factor.name for factor in self._model.factors if factor.name not in used]

    def _settings(self, indices: Indices | None = None) -> pd.DataFrame:
        return self._seen.candidates.described().settings(indices)

    def _predictor(self, table: pd.DataFrame) -> tuple[Floats, Floats]:
        if absent := [n for n in self._idle_factors if not matching_names(n, table.columns)]:
            table = table.assign(**self._model.checked(self._seen.table[:1])[absent].iloc[0])
        return self._model.predict(table, self._solution[: len(self._model.terms)])

    def _spread_at(self, table: pd.DataFrame) -> Floats:
        """NaN where the settings lack a column that the noise variance depends on."""
        needed = (
            c.name
            for c in self._model.columns
            if c.name not in self._idle_factors or c in self._model.noise_columns
        )
        if all(matching_names(name, table.columns) for name in needed):
            return np.sqrt(self._model.variances(table))
        return np.full(len(table), np.nan)

    def _best_settings(self, goal: str | float, count: int) -> pd.DataFrame:
        transform, family = self._seen.transform, self._model.family
        direction = (family if transform is None else transform).direction

        def losses(predictors: Floats) -> Floats:
            if isinstance(goal, str):
                return predictors[:, 0] * direction * (-1 if goal == "max" else 1)
            return np.abs(self._mean(predictors[:, 0])[0] - goal)

        # Predictions tie within 1e-9 of their spread, or within the rounding of their size.
        is_target = not isinstance(goal, str)
        seen = self._seen.measured if is_target else self._predictor(self._seen.table)[0]
        scale = abs(seen).max() + 1e4 * np.ptp(seen) + (family.fixes_noise and not is_target)
        with np.errstate(all="ignore"):
            return Surface([self]).best(losses, count, scale)

    def best(self, goal: str | float = "max", count: int = 1) -> pd.DataFrame:
        """`predict` for the candidates with the highest, lowest ("min") or nearest response.

        They come best first, indexed by their position. Over a region they are the best local
        optima that a search finds, so there may be fewer. Choosing the best flatters its
        prediction, so confirm it with a new run.
        """
        is_target = isinstance(goal, numbers.Real) and math.isfinite(goal)
        if not is_target and not (isinstance(goal, str) and goal in ("max", "min")):
            raise DesignError(
                f'goal must be "max", "min" or a number to aim at, not {goal!r}; for limits, use '
                "best_settings"
            )
        settings = self._best_settings(goal, positive_integer(count, "count"))
        if settings.empty:
            raise NotEstimableError(
                f"no candidate's response can be predicted yet: {aliased_text(self.aliased)}"
            )
        return self.predict(settings).set_axis(settings.index)


def noise_of(residuals: Floats, means: Floats, df: float) -> float:
    """Residuals no larger than rounding error count as none, or they would pass for tests."""
    squares = float(residuals @ residuals)
    return math.sqrt(_ratio(squares if squares > 1e-26 * float(means @ means) else 0.0, df))


def _ratio(top: float, bottom: float) -> float:
    return float(top / bottom) if bottom > 0 else math.nan


def fit_model(
    candidates: Candidates,
    sheet: pd.DataFrame | Mapping[str, Any] | Allocated,
    *,
    response: str | ArrayLike | None = None,
    trials: str | ArrayLike | None = None,
    block: str | None = BLOCK_COLUMN,
    confidence: float = 0.95,
    family: str | None = None,
    random: Random = None,
) -> Fit:
    """Fit the candidates' model to runs in natural units, which need not be candidates.

    A linear model is fitted by least squares, weighted if it has a `variance`; a `family` by
    maximum likelihood; a mean function by nonlinear least squares from its guessed parameters.

    response: the column of results: by default the formula's left side, or else "response".
        Either may be a transform, such as log(y), sqrt(y) or 1/y.
        Or the results themselves, which a Series matches to the runs by its index.
        Runs whose cell is empty are left out, and listed. A mean function with several responses
        takes a column for each, by default those of its own names; multinomial ones hold counts.
    trials: for logistic and probit, the trials behind each share or count of successes; for
        poisson, the exposure behind each rate or count. A column, values, or one number.
    block: the column of blocks, if the sheet has one; each gets an effect. None ignores blocks.
    family: of the responses, for candidates without one. Unlike a design, a fit needs no guess.
    random: columns whose groups each share a random effect, such as whole plots or the people who
        were rated. The fit is then by REML and generalised least squares, with Satterthwaite's
        degrees of freedom. By default they are a run sheet's own; [] or block=None takes none.
    """
    if not isinstance(candidates, Candidates):
        raise DesignError("fit_model needs a Candidates; for a plain array, use least_squares")
    model, confidence = candidates._model, proper_fraction(confidence, "confidence")
    if len(candidates._rivals) > 1:
        raise DesignError("these candidates hold rival models; fit each one's own candidates")
    if isinstance(model, JointModel):
        from designlab.analysis.joint_fit import JointFit

        if trials is not None or random or str(family).lower() not in ("none", MULTINOMIAL):
            raise DesignError("several responses take no trials, random effects or other family")
        return JointFit(
            model, joint_observations(candidates._set, model, sheet, response, block), confidence
        )
    if family is not None and (chosen := family_named(family)).name != model.family.name:
        if not model.is_linear:
            raise DesignError(
                f"these candidates have a model of their own ({model}); leave out family"
            )
        model = replace(model, family=chosen)
    return Fit(
        model,
        observations_of(candidates._set, model, sheet, response, block, trials, random),
        confidence,
    )
