"""Estimate the coefficients: least squares, linear or not, or a family's maximum likelihood.

Every model is a predictor η(θ) plus a block's effect, and a mean that is a monotone function of η.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy  # its submodules load on first use

from designlab.analysis.model import Model
from designlab.checks import Floats
from designlab.errors import DesignError
from designlab.estimation import least_squares
from designlab.linalg import Span

if TYPE_CHECKING:
    import pandas as pd

_MOST_STEPS = 100


def _binomial_deviance(y: Floats, mean: Floats) -> Floats:
    return np.asarray(
        2 * (scipy.special.rel_entr(y, mean) + scipy.special.rel_entr(1 - y, 1 - mean))
    )


def _poisson_deviance(y: Floats, mean: Floats) -> Floats:
    return np.asarray(2 * scipy.special.kl_div(y, mean))


def _gamma_deviance(y: Floats, mean: Floats) -> Floats:
    return 2 * (y / mean - 1 - np.log(y / mean))


@dataclass(frozen=True)
class Link:
    mean: Callable[[Floats], Floats]
    predictor: Callable[[Floats], Floats]
    deviance: Callable[[Floats, Floats], Floats]
    allows: Callable[[Floats], Any]
    allowed: str
    direction: int = 1
    """-1 if the mean falls as η rises."""


def link_of(family: str | None) -> Link:
    if family is None:
        return Link(
            np.positive, np.positive, lambda y, mean: (y - mean) ** 2, np.isfinite, "finite"
        )
    share = (_binomial_deviance, lambda y: (y >= 0) & (y <= 1), "0, 1 or a proportion")
    positive = (_gamma_deviance, lambda y: y > 0, "above 0")
    return {
        "logistic": Link(scipy.special.expit, scipy.special.logit, *share),
        "probit": Link(scipy.special.ndtr, scipy.special.ndtri, *share),
        "poisson": Link(np.exp, np.log, _poisson_deviance, lambda y: y >= 0, "a count from 0 up"),
        # Where η is not positive, the inverse link has no finite mean.
        "gamma": Link(lambda eta: 1 / np.maximum(eta, 0.0), np.reciprocal, *positive, -1),
        "gamma-log": Link(np.exp, np.log, *positive),
    }[family]


class Response:
    """How the mean response and its noise depend on the coefficients."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.is_curved = not model.is_linear and model.family is None

    @property
    def link(self) -> Link:
        return link_of(self.model.family)

    def predictor(self, table: pd.DataFrame, coefficients: Floats) -> tuple[Floats, Floats]:
        """η at these settings, and its derivatives by the coefficients."""
        if not self.is_curved:
            rows = self.model.linear_rows(table)
            return rows @ coefficients, rows
        function: Any = self.model.feature_map.model
        frame = self.model.checked(table)
        return function.means(frame, coefficients), function.gradients(frame, coefficients)

    def slope_and_variance(self, predictor: Floats) -> tuple[Floats, Floats]:
        """dμ/dη, and the variance of a response apart from its scale."""
        from designlab.candidates.local import FAMILIES

        if self.model.family is None:
            return np.ones(len(predictor)), np.ones(len(predictor))
        log_slope, log_variance = FAMILIES[self.model.family](predictor)
        # Far in a tail both vanish. The floor keeps such a run's weight at zero, and not 0/0.
        return self.link.direction * np.exp(log_slope), np.exp(np.maximum(log_variance, -690))

    def estimate(
        self, table: pd.DataFrame, blocks: Floats, observed: Floats, variances: Floats
    ) -> Floats:
        """The model's coefficients, followed by those of the columns in `blocks`."""
        if self.is_curved:
            return self._curve(table, blocks, observed, np.sqrt(variances))
        rows = np.hstack([self.model.linear_rows(table), blocks])
        if self.model.family is not None:
            return self._scored(rows, observed, variances)
        spread = np.sqrt(variances)
        return least_squares(rows / spread[:, None], observed / spread).coefficients

    def _scored(self, rows: Floats, observed: Floats, variances: Floats) -> Floats:
        """Fisher scoring, with each step halved until the deviance falls."""
        link = self.link
        predictor = link.predictor((observed + observed.mean()) / 2)
        coefficients = np.zeros(rows.shape[1])
        if np.isfinite(predictor).all():
            level = link.predictor(np.full(len(rows), observed.mean()))
            coefficients = least_squares(rows, level).coefficients

        def deviance(trial: Floats) -> float:
            return float((link.deviance(observed, link.mean(rows @ trial)) / variances).sum())

        for _ in range(_MOST_STEPS):
            slope, variance = self.slope_and_variance(predictor)
            scale = slope / np.sqrt(variance * variances)
            pearson = (observed - link.mean(predictor)) / np.sqrt(variance * variances)
            working = predictor * scale + pearson
            if not np.isfinite(working).all():
                break
            step = least_squares(rows * scale[:, None], working).coefficients - coefficients
            size = np.abs(predictor).max() + (link.direction > 0)
            if np.abs(rows @ step).max() <= 1e-10 * size and np.isfinite(deviance(coefficients)):
                # Steps also stop when means round to 0 or 1 on their way to an infinite estimate.
                live = rows[variance > 1e-11] if self.model.has_fixed_noise else rows
                if len(live) and Span.of(live).rank == Span.of(rows).rank:
                    return coefficients + step
                break
            limit = np.nan_to_num(deviance(coefficients), nan=np.inf) * (1 + 1e-9) + 1e-12
            shares = (0.5**halvings for halvings in range(30))
            share = next((s for s in shares if deviance(coefficients + s * step) <= limit), 1.0)
            coefficients = coefficients + share * step
            predictor = rows @ coefficients
        raise DesignError(
            f"the {self.model.family} model has no finite estimates on these runs. Most often some "
            "term separates the responses, as when every low dose gives 0; add runs, or drop a term"
        )

    def _curve(
        self, table: pd.DataFrame, blocks: Floats, observed: Floats, spread: Floats
    ) -> Floats:
        """Nonlinear least squares, from the guess that the design was made for."""
        guess = self.model.feature_map.guess
        if guess is None:
            raise DesignError("a mean function cannot be fitted once parameters have been dropped")
        function: Any = self.model.feature_map.model
        frame, size = self.model.checked(table), len(guess)

        def residuals(trial: Floats) -> Any:
            return (function.means(frame, trial[:size]) + blocks @ trial[size:] - observed) / spread

        def jacobian(trial: Floats) -> Any:
            return np.hstack([function.gradients(frame, trial[:size]), blocks]) / spread[:, None]

        start = np.append(guess, np.zeros(blocks.shape[1]))
        try:
            found = scipy.optimize.least_squares(
                residuals, start, jacobian, x_scale="jac", ftol=1e-14, xtol=1e-12, gtol=None
            )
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
