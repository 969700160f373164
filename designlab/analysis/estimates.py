"""Estimate the coefficients: least squares, linear or not, or a family's maximum likelihood."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import scipy

from designlab.checks import Floats
from designlab.errors import DesignError
from designlab.linalg import Span
from designlab.models.family import NORMAL, Family
from designlab.models.model import Model
from designlab.verbs.estimation import least_squares

_MOST_STEPS = 100


def estimate(
    model: Model, table: pd.DataFrame, blocks: Floats, observed: Floats, variances: Floats
) -> Floats:
    """The model's coefficients, followed by those of the columns in `blocks`."""
    if model.is_curved:
        frame, size = model.checked(table), len(model.terms)

        def predict(trial: Floats) -> tuple[Floats, Floats]:
            predictor, rows = model.predict(frame, trial[:size])
            return predictor + blocks @ trial[size:], np.hstack([rows, blocks])

        return curve_estimates(model, predict, blocks.shape[1], observed, variances)
    rows = np.hstack([model.linear_rows(table), blocks])
    if model.family is not NORMAL:
        return _scored(model, rows, observed, variances)
    spread = np.sqrt(variances)
    return least_squares(rows / spread[:, None], observed / spread).coefficients


def _scored(model: Model, rows: Floats, observed: Floats, variances: Floats) -> Floats:
    """Fisher scoring, with each step halved until the deviance falls."""
    family = model.family
    predictor = family.link((observed + observed.mean()) / 2)
    coefficients = np.zeros(rows.shape[1])
    if np.isfinite(predictor).all():
        level = family.link(np.full(len(rows), observed.mean()))
        coefficients = least_squares(rows, level).coefficients

    def deviance(trial: Floats) -> float:
        return float((family.deviance(observed, family.mean(rows @ trial)) / variances).sum())

    for _ in range(_MOST_STEPS):
        slope, variance = family.slope_and_variance(predictor)
        scale = slope / np.sqrt(variance * variances)
        pearson = (observed - family.mean(predictor)) / np.sqrt(variance * variances)
        working = predictor * scale + pearson
        if not np.isfinite(working).all():
            break
        step = least_squares(rows * scale[:, None], working).coefficients - coefficients
        size = np.abs(predictor).max() + (family.direction > 0)
        if np.abs(rows @ step).max() <= 1e-10 * size and np.isfinite(deviance(coefficients)):
            # Steps also stop when means round to 0 or 1 on their way to an infinite estimate.
            live = rows[variance > 1e-11] if family.fixes_noise else rows
            if len(live) and Span.of(live).rank == Span.of(rows).rank:
                return coefficients + step
            break
        limit = np.nan_to_num(deviance(coefficients), nan=np.inf) * (1 + 1e-9) + 1e-12
        shares = (0.5**halvings for halvings in range(30))
        share = next((s for s in shares if deviance(coefficients + s * step) <= limit), 1.0)
        coefficients = coefficients + share * step
        predictor = rows @ coefficients
    raise _unbounded(family)


def _unbounded(family: Family) -> DesignError:
    return DesignError(
        f"the {family.name} model has no finite estimates on these runs. Most often some "
        "term separates the responses, as when every low dose gives 0; add runs, or drop a term"
    )


def curve_estimates(
    model: Model,
    predict: Callable[[Floats], tuple[Floats, Floats]],
    n_effects: int,
    observed: Floats,
    variances: Floats,
) -> Floats:
    """Nonlinear least squares on the deviance residuals, from the guess of the design.

    `predict` gives η and its derivatives, from the coefficients and so many further effects.
    """
    if (guess := model.guessed) is None:
        raise DesignError("a mean function cannot be fitted once parameters have been dropped")
    family = model.family

    @functools.lru_cache(1)
    def linearised(key: bytes) -> tuple[Floats, Floats]:
        predictor, rows = predict(np.frombuffer(key))
        means, (slope, variance) = family.mean(predictor), family.slope_and_variance(predictor)
        pearson = (means - observed) / (spread := np.sqrt(variance * variances))
        residuals = np.sign(pearson) * np.sqrt(abs(family.deviance(observed, means)) / variances)
        # The two kinds agree near 0, where the deviance is all rounding.
        residuals = np.where((abs(pearson) < 1e-5) & (variance > 1e-6), pearson, residuals)
        bend = np.divide(pearson, residuals, out=np.ones(len(means)), where=residuals != 0)
        return residuals, rows * (slope * bend / spread)[:, None]

    def residuals(trial: Floats) -> Any:
        return linearised(trial.tobytes())[0]

    def jacobian(trial: Floats) -> Any:
        return linearised(trial.tobytes())[1]

    start = np.append(guess, np.zeros(n_effects))
    try:
        found = scipy.optimize.least_squares(
            residuals, start, jacobian, x_scale="jac", ftol=1e-14, xtol=1e-12, gtol=None
        )
        if family.fixes_noise:
            predictor, rows = predict(found.x)
            slope, variance = family.slope_and_variance(predictor)
            live, step = rows[variance > 1e-9], np.linalg.lstsq(jacobian(found.x), found.fun)[0]
            # On the way to an infinite estimate, every step divides some small chances again.
            is_going = abs(rows @ step * slope / np.maximum(variance, 1e-14)).max() > 0.1
            if is_going or not len(live) or Span.of(live).rank < Span.of(rows).rank:
                raise _unbounded(family)
        if found.success and np.isfinite(jacobian(found.x)).all():
            return np.asarray(found.x, dtype=float)
    except DesignError:
        raise
    except ValueError:  # the derivatives stopped being finite
        pass
    raise DesignError(
        "the fit of the mean function did not converge from the guessed parameters; "
        "check the responses' units, or give a closer guess"
    )
