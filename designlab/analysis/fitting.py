"""The model fitted to a filled run sheet: coefficients, predictions and the best candidate."""

import math
import numbers
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import scipy  # its submodules load on first use
from numpy.typing import ArrayLike

from designlab import ties
from designlab.allocation import Allocated
from designlab.analysis.aliasing import aliased_in_words, aliased_text
from designlab.analysis.estimates import estimate
from designlab.analysis.power import critical_value, p_values
from designlab.analysis.precision import BlockedPrecision
from designlab.analysis.reml import estimated_ratios
from designlab.checks import Floats, Indices, finite_matrix, positive_integer, proper_fraction
from designlab.covariance import Covariance, RandomEffects
from designlab.errors import DesignError, NotEstimableError
from designlab.models.candidates import Candidates
from designlab.models.family import NORMAL, family_named
from designlab.models.joint import MULTINOMIAL, JointModel
from designlab.models.model import Model
from designlab.models.terms import contrast_function, read_contrast
from designlab.names import matching_names
from designlab.nuisance import Nuisance
from designlab.presented import Presented
from designlab.regions.summits import lowest
from designlab.sheets.columns import BLOCK_COLUMN, MOVED_ASIDE, sheet_column
from designlab.sheets.groups import Random
from designlab.sheets.observations import Observations, joint_observations, observations_of
from designlab.tables.columns import as_table
from designlab.tables.series import by_label
from designlab.verbs.estimation import least_squares

_CHUNK_ENTRIES = 2**21


class Fit(Presented):
    """Intervals use Student's t, or the normal distribution where a family fixes the noise.

    coefficients  estimate, std_error, low, high, statistic, p_value; NaN if not estimable
    averaged      the same, averaged over the levels of the categories that interact, or None
    blocks        the same for the blocks' effects, or None
    residuals     observed, fitted, residual, standardised and leverage of each run
    missing       the runs that have no response yet
    aliased       in words, the terms that the runs so far cannot tell apart
    noise, residual_df, r_squared, adjusted_r_squared, deviance, lack_of_fit (a p-value), n_runs
    r_squared_about  "mean", or "zero" if the model cannot fit a constant
    variance_components  {column of a random effect: its variance, "residual": the noise's}

    With random effects the tables have a column df too, and a variance that the runs cannot
    estimate is NaN. The fitted values, the residuals and R² leave the random effects out.
    """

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
        self.r_squared, self.adjusted_r_squared = self._explained()
        self.lack_of_fit = self._lack_of_fit()
        weighted = np.hstack([rows, nuisance]) * scale
        leverage = explained = precision.variances(weighted)
        if shared is not None:
            leverage = precision.variances(precision.independent(weighted))
        leverage, total = leverage.clip(max=1), 1 + np.nansum(self._ratios) / self._variances
        room = self.noise * np.sqrt((total - explained).clip(0))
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

    def _explained(self) -> tuple[float, float]:
        if self._model.family is not NORMAL:
            return math.nan, math.nan
        responses = self._seen.responses
        is_centred = self.r_squared_about == "mean"
        centre = np.average(responses, weights=1 / self._variances) if is_centred else 0.0
        if is_centred and np.ptp(responses) == 0:
            return math.nan, math.nan
        left = _ratio(self.deviance, self._deviance(np.full(self.n_runs, centre)))
        return 1 - left, 1 - left * _ratio(self.n_runs - is_centred, self.residual_df)

    def _lack_of_fit(self) -> float:
        """The F test of the residuals against the pure error among repeats within a block."""
        seen, weights = self._seen, 1 / self._variances
        if self._model.family is not NORMAL or not self._model.factors or seen.grouping:
            return math.nan
        settings = self._model.checked(seen.table).reset_index(drop=True)
        keys: list[Any] = [column for _, column in settings.items()]
        keys += [] if seen.blocks is None else [seen.blocks]
        groups = settings.groupby(keys, observed=True).ngroup().to_numpy()
        means = np.bincount(groups, weights * seen.responses) / np.bincount(groups, weights)
        pure, pure_df = self._deviance(means[groups]), self.n_runs - len(means)
        misfit_df = self.residual_df - pure_df
        if pure_df < 1 or misfit_df < 1 or pure <= 1e-28 * self._deviance(0 * weights):
            return math.nan
        statistic = max(self.deviance - pure, 0.0) / misfit_df / (pure / pure_df)
        return float(scipy.special.fdtrc(misfit_df, pure_df, statistic))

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
        """
        model, link = self._model, self._model.family
        table = self._settings() if settings is None else as_table(settings)
        if table.empty:
            raise DesignError("there are no settings to predict")
        with np.errstate(all="ignore"):
            predictor, errors, df = self._with_errors(*self._predictor(table))
            critical = critical_value(1 - self.confidence, df)
            ends = [link.mean(predictor + sign * critical * errors) for sign in (-1, 1)]
            columns = {
                "predicted": link.mean(predictor),
                "std_error": errors * abs(self._model.family.slope_and_variance(predictor)[0]),
                "low": np.minimum(*ends),
                "high": np.maximum(*ends),
            }
        if model.family is NORMAL:
            spread = np.hypot(self._spread_at(table), np.sqrt(np.nansum(self._ratios)))
            reach = critical * np.hypot(errors, self.noise * spread)
            columns |= {"new_low": predictor - reach, "new_high": predictor + reach}
        return self._set_aside(table, list(columns)).assign(**columns)

    @staticmethod
    def _set_aside(table: pd.DataFrame, ours: list[str]) -> pd.DataFrame:
        """The user's own columns of these names move aside, so that ours always mean the same."""
        taken = [name for own in ours for name in matching_names(own, table.columns)]
        return table.rename(columns={name: name + MOVED_ASIDE for name in taken})

    def _settings(self, indices: Indices | None = None) -> pd.DataFrame:
        return self._seen.candidates.described().settings(indices)

    def _predictor(self, table: pd.DataFrame) -> tuple[Floats, Floats]:
        return self._model.predict(table, self._solution[: len(self._model.terms)])

    def _spread_at(self, table: pd.DataFrame) -> Floats:
        """NaN where the settings lack a column that the noise variance depends on."""
        needed = (column.name for column in self._model.columns)
        if all(matching_names(name, table.columns) for name in needed):
            return np.sqrt(self._model.variances(table))
        return np.full(len(table), np.nan)

    def _losses(self, predictor: Floats, rows: Floats, goal: str | float) -> Floats:
        if self.aliased or not self._model.is_linear:
            predictor = self._with_errors(predictor, rows)[0]
        if isinstance(goal, str):
            return predictor * self._model.family.direction * (-1 if goal == "max" else 1)
        return np.abs(self._model.family.mean(predictor) - goal)

    def _best_listed(self, goal: str | float, count: int, scale: float) -> Indices:
        candidates, model = self._seen.candidates, self._model
        kept, losses = np.zeros(0, np.intp), np.zeros(0)
        size = _CHUNK_ENTRIES // len(model.terms)
        for start in range(0, len(candidates), size):
            indices = np.arange(start, min(start + size, len(candidates)))
            if model.is_linear:
                rows = candidates.predictors.chunk(start, indices[-1] + 1)
                found = self._losses(rows @ self._solution[: len(model.terms)], rows, goal)
            else:
                found = self._losses(*self._predictor(self._settings(indices)), goal)
            is_rival = found < (losses[-1] if len(kept) == count else np.inf)
            kept, losses = np.append(kept, indices[is_rival]), np.append(losses, found[is_rival])
            order = ties.descending(-losses, 1e-13, scale)[:count]
            kept, losses = kept[order], losses[order]
        return kept

    def _best_settings(self, goal: str | float, count: int, scale: float) -> pd.DataFrame:
        if (over := self._seen.candidates.searched) is None:
            kept = self._best_listed(goal, count, scale)
            return self._settings(kept).set_axis(kept).rename_axis("candidate")

        def losses(points: Floats) -> Floats:
            if not self._model.is_linear:
                return self._losses(*self._predictor(over.region.frame(points)), goal)
            rows = over.predictions(points)
            return self._losses(rows @ self._solution[: len(self._model.terms)], rows, goal)

        points = lowest(over, losses, count)
        if len(points) == 0:
            return over.region.frame(points)
        candidates, positions = over.placed(points)
        return candidates.settings(positions).set_axis(positions).rename_axis("candidate")

    def best(self, goal: str | float = "max", count: int = 1) -> pd.DataFrame:
        """`predict` for the candidates with the highest, lowest ("min") or nearest response.

        They come best first, indexed by their position. Over a region they are the best local
        optima that a search finds, so there may be fewer. Choosing the best flatters its
        prediction, so confirm it with a new run.
        """
        is_target = isinstance(goal, numbers.Real) and math.isfinite(goal)
        if not is_target and not (isinstance(goal, str) and goal in ("max", "min")):
            raise DesignError(f'goal must be "max", "min" or a number to aim at, not {goal!r}')
        count = positive_integer(count, "count")
        # Predictions tie within 1e-9 of their spread, or within the rounding of their size.
        seen = self._seen.responses if is_target else self._predictor(self._seen.table)[0]
        scale = (
            abs(seen).max()
            + 1e4 * np.ptp(seen)
            + (self._model.family.fixes_noise and not is_target)
        )
        with np.errstate(all="ignore"):
            settings = self._best_settings(goal, count, scale)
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
