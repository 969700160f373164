"""A mean function with several responses, fitted to them all at once."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from designlab.analysis.aliasing import aliased_in_words
from designlab.analysis.estimates import curve_estimates
from designlab.analysis.fitting import Fit, noise_of
from designlab.analysis.power import critical_value
from designlab.analysis.precision import BlockedPrecision
from designlab.checks import Floats
from designlab.errors import DesignError
from designlab.models.family import family_named
from designlab.models.joint import MULTINOMIAL, JointModel
from designlab.sheets.columns import RESPONSE, moved_aside, with_column
from designlab.sheets.observations import Observations
from designlab.tables.columns import as_table


def _decorrelators(root: Floats, is_seen: Any) -> Floats:
    """For each run, the matrix that makes the noise of its filled cells independent."""
    covariances = np.where(is_seen[:, None] & is_seen[..., None], root @ root.T, np.eye(len(root)))
    return np.asarray(np.linalg.inv(np.linalg.cholesky(covariances)))


class JointFit(Fit):
    """Generalised least squares, with the covariance known up to the factor `noise` squared.

    For the multinomial family it is maximum likelihood. `residuals` and `predict` have a row for
    each run and response.
    """

    def __init__(self, model: JointModel, seen: Observations, confidence: float) -> None:
        is_seen = ~np.isnan(seen.responses)
        frame = model.checked(seen.table)
        root = model.noise_root
        own = model
        if root is None:
            # Counts with a fixed total have the likelihood of independent Poisson counts.
            family = replace(
                family_named("poisson"),
                name=MULTINOMIAL,
                mean=np.positive,
                log_slope_and_variance=lambda chances: (0 * chances, np.log(chances)),
            )
            own = replace(model, family=family)
        turns = _decorrelators(np.eye(is_seen.shape[1]) if root is None else root, is_seen)
        self._model, self._seen, self.confidence = model, seen, confidence
        self.missing, self.n_runs = seen.missing, len(frame)

        def independent(values: Floats) -> Floats:
            blocks = np.where(is_seen[..., None], values.reshape(*is_seen.shape, -1), 0.0)
            return np.asarray((turns @ blocks)[is_seen])

        def predict(trial: Floats) -> tuple[Floats, Floats]:
            means, rows = model.predict(frame, trial)
            return independent(means)[:, 0], independent(rows)

        observed, runs = independent(seen.responses)[:, 0], np.nonzero(is_seen)[0]
        variances = (model.variances(seen.table) / seen.trials)[runs]
        with np.errstate(all="ignore"):
            self._solution = curve_estimates(own, predict, 0, observed, variances)
            means, rows = predict(self._solution)
            spread = np.sqrt(own.family.slope_and_variance(means)[1] * variances)
        rows, pearson = rows / spread[:, None], (observed - means) / spread
        self._precision = BlockedPrecision(rows, rows[:, :0], np.ones(len(rows)))
        self.aliased = aliased_in_words(seen.candidates, self._precision)
        self.residual_df = max(int(self._precision.residual_df) - self.n_runs * (root is None), 0)
        self._df = math.inf if root is None else self.residual_df
        self.noise = 1.0 if root is None else noise_of(pearson, means / spread, self._df)
        self.deviance = float((own.family.deviance(observed, means) / variances).sum())
        self.variance_components = {"residual": self.noise**2}
        self.r_squared = self.adjusted_r_squared = self.predicted_r_squared = math.nan
        self.lack_of_fit = math.nan
        self.r_squared_about, self.averaged, self.blocks = "mean", None, None
        fitted, leverage = model.predict(frame, self._solution)[0], self._precision.variances(rows)
        room = self.noise * np.sqrt((1 - leverage - means * (root is None)).clip(0))
        columns = {
            RESPONSE: np.array(model.responses)[np.nonzero(is_seen)[1]],
            "observed": seen.responses[is_seen],
            "fitted": fitted[is_seen],
            "residual": (seen.responses - fitted)[is_seen],
            "standardised": pearson / np.where(room > 1e-5 * self.noise, room, np.nan),
            "leverage": leverage.clip(max=1),
        }
        self.residuals = pd.DataFrame(columns, index=seen.labels[runs])
        self.coefficients = self._tested(np.eye(len(model.terms)), model.terms, "term")

    def predict(self, settings: pd.DataFrame | Mapping[str, Any] | None = None) -> pd.DataFrame:
        """Each response's mean at these settings, with std_error and the interval low to high."""
        table = self._settings() if settings is None else as_table(settings)
        names = self._model.responses
        if table.empty:
            raise DesignError("there are no settings to predict")
        means, rows = self._predictor(table)
        means, errors, df = self._with_errors(means.ravel(), rows.reshape(means.size, -1))
        reach = critical_value(1 - self.confidence, df) * errors
        table = moved_aside(table, [RESPONSE, "predicted", "std_error", "low", "high"])
        table = with_column(
            table.iloc[np.arange(len(table)).repeat(len(names))], RESPONSE, list(names) * len(table)
        )
        return table.assign(
            predicted=means, std_error=errors, low=means - reach, high=means + reach
        )

    def best(self, goal: str | float = "max", count: int = 1) -> pd.DataFrame:
        raise DesignError("with several responses there is no one best setting; use predict")
