"""Models whose best design depends on guessed parameters, or on noise that varies."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from designlab.candidates.columns import label_text
from designlab.candidates.linear import LinearModel, Model
from designlab.candidates.terms import find_term
from designlab.checks import Floats, finite_vector
from designlab.errors import DesignError
from designlab.files.names import find_name, listing

Parameters = Mapping[str, float] | Sequence[float]


def _logistic(eta: Floats) -> tuple[Floats, Floats]:
    log_slope = special.log_expit(eta) + special.log_expit(-eta)
    return log_slope, log_slope


def _probit(eta: Floats) -> tuple[Floats, Floats]:
    return -(eta**2 + np.log(2 * np.pi)) / 2, special.log_ndtr(eta) + special.log_ndtr(-eta)


# For each family, log |dμ/dη| and log Var(y) at the linear predictor η. Logs spare the tails.
FAMILIES: dict[str, Callable[[Floats], tuple[Floats, Floats]]] = {
    "logistic": _logistic,
    "probit": _probit,
    "poisson": lambda eta: (eta, eta),
    "gamma": lambda eta: (-2 * np.log(eta), -2 * np.log(eta)),
    "gamma-log": lambda eta: (eta, 2 * eta),
}


def setting_text(frame: pd.DataFrame, flagged: Any) -> str:
    """The settings of the first flagged row, in words."""
    position = int(np.argmax(flagged))
    return listing(f"{name} = {label_text(frame[name].iloc[position])}" for name in frame.columns)


def guess_text(terms: Sequence[str], values: Floats) -> str:
    return listing(f"{term} = {value:g}" for term, value in zip(terms, values, strict=True))


class GeneralisedLinearModel(Model):
    """Rows f(x) |dμ/dη| / √Var(y), at η = f(x)ᵀθ with θ guessed in natural units."""

    def __init__(
        self, linear: LinearModel, reference: pd.DataFrame, family: str, parameters: Parameters
    ) -> None:
        self.family = find_name(str(family), FAMILIES, "family name")
        self.linear = linear
        self._natural = LinearModel(linear.formula, reference, "raw")
        self.columns, self.terms, self.coding = linear.columns, linear.terms, linear.coding
        self.accuracy, self.doubts = linear.accuracy, linear.doubts
        self.linked_names = [[column.name for column in self.columns]]
        self._parameters = self._ordered(parameters)
        self.guessed = guess_text(self.terms, self._parameters)
        self.description = f"{linear.description}; {self.family}, at {self.guessed}"
        features, predictor = linear.gradients(reference), self._predictor(reference)
        if np.isfinite(features).all() and np.isfinite(predictor).all():
            self.guess = np.linalg.lstsq(features, predictor)[0].astype(float)

    def _ordered(self, parameters: Parameters) -> Floats:
        if isinstance(parameters, Mapping):
            named = {find_term(str(name), self.terms): value for name, value in parameters.items()}
            parameters = [named[term] for term in self.terms if term in named]
        values = finite_vector(parameters, "parameters")
        if len(values) != len(self.terms):
            raise DesignError(
                f"parameters must give one guess, in natural units, for each of the "
                f"{len(self.terms)} terms ({listing(self.terms)}), not {len(values)}"
            )
        return values

    def _predictor(self, frame: pd.DataFrame) -> Floats:
        with np.errstate(invalid="ignore"):
            return self._natural.gradients(frame) @ self._parameters

    def _scaled(self, frame: pd.DataFrame, variance_power: float) -> Floats:
        predictor = self._predictor(frame)
        if self.family == "gamma" and (predictor <= 0).any():
            raise DesignError(
                "the gamma family's inverse link needs a positive linear predictor, but it is "
                f"{predictor[predictor <= 0][0]:g} at {setting_text(frame, predictor <= 0)}; "
                "change the guess, or use the family gamma-log"
            )
        with np.errstate(all="ignore"):
            log_slope, log_variance = FAMILIES[self.family](predictor)
            scale: Floats = np.exp(log_slope + variance_power * log_variance)
            terms = self.linear.gradients(frame)
            # A term that is not finite must not spoil the others, or the wrong one gets the blame.
            return terms * np.where(np.isfinite(terms).all(axis=1), scale, 1.0)[:, None]

    def gradients(self, frame: pd.DataFrame) -> Floats:
        return self._scaled(frame, 0.0)

    def rows(self, frame: pd.DataFrame) -> Floats:
        return self._scaled(frame, -0.5)
