"""Models whose best design depends on guessed parameters, or on noise that varies."""

import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from designlab.candidates.columns import Column, label_text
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


def _guess_text(terms: Sequence[str], values: Floats) -> str:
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
        self.accuracy = linear.accuracy
        self.linked_names = [[column.name for column in self.columns]]
        self._parameters = self._ordered(parameters)
        self.guessed = _guess_text(self.terms, self._parameters)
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


def derivative(function: Callable[[float], Floats], step: float) -> Floats:
    """At 0, by central differences of the fourth order."""
    near, far = function(step) - function(-step), function(2 * step) - function(-2 * step)
    return (8 * near - far) / (12 * step)


def best_step(function: Callable[[float], Floats], size: float) -> float:
    """The step at which the derivative changes least, between truncation and rounding error."""
    steps = (size or 1.0) * 0.25 ** np.arange(2, 18)
    with np.errstate(all="ignore"):
        estimates = np.array([derivative(function, step) for step in steps]).reshape(len(steps), -1)
        estimates = estimates[:, np.isfinite(estimates[-1])]
        changes = abs(np.diff(estimates, axis=0)).max(axis=1, initial=0.0)
        changes /= abs(estimates[1:]).max(axis=1, initial=0.0)
    # Tiny steps can agree by chance, with both lost in rounding, so they must do better.
    changes = np.nan_to_num(changes, nan=np.inf) + 1e-16 * (size or 1.0) / steps[1:]
    return float(steps[1 + changes.argmin()])


class MeanFunction(Model):
    """Rows ∂mean/∂θ. The function takes columns and parameters as named arguments."""

    coding = "raw: natural units, as the mean function takes them"
    accuracy = 1e-8

    def __init__(
        self,
        mean: Callable[..., Any],
        parameters: Mapping[str, float],
        arguments: Mapping[str, Column],
        reference: pd.DataFrame,
    ) -> None:
        self._mean, self._arguments = mean, arguments
        self.terms = list(parameters)
        self.guess = self._guess = finite_vector(list(parameters.values()), "parameters")
        self.columns = list(arguments.values())
        self.linked_names = [[column.name for column in self.columns]]
        self.guessed = _guess_text(self.terms, self.guess)
        self.description = f"the mean function {getattr(mean, '__name__', '')}, at {self.guessed}"
        sample = reference.iloc[:: 1 + len(reference) // 2000]
        self._steps = [
            best_step(self._along(position, sample, self._guess), abs(value))
            for position, value in enumerate(self.guess)
        ]

    @staticmethod
    def columns_of(
        mean: Callable[..., Any], parameters: object, names: list[str]
    ) -> dict[str, str]:
        """For each argument that is not a parameter, the column that it stands for."""
        if not isinstance(parameters, Mapping):
            raise DesignError(
                "a mean function needs parameters={name: guess, ...}; it is called with the "
                "columns and the parameters as named arguments, as in mean(dose, a, b)"
            )
        signature = inspect.signature(mean).parameters
        if not any(argument.kind is argument.VAR_KEYWORD for argument in signature.values()):
            for name in parameters:
                if name not in signature:
                    raise DesignError(f"the mean function has no argument {name!r}")
        spelled = {re.sub(r"\W+", "_", name).strip("_"): name for name in names}
        spelled |= {name: name for name in names if name.isidentifier()}
        wanted = [
            name
            for name, argument in signature.items()
            if name not in parameters
            and argument.kind not in (argument.VAR_KEYWORD, argument.VAR_POSITIONAL)
            and (argument.default is argument.empty or name in spelled)
        ]
        try:
            return {name: spelled[find_name(name, spelled)] for name in wanted}
        except DesignError as error:
            raise DesignError(
                f"each argument of the mean function must be a parameter or a column, but {error}"
            ) from None

    def means(self, frame: pd.DataFrame, values: Floats) -> Floats:
        settings = {name: np.asarray(frame[c.name]) for name, c in self._arguments.items()}
        try:
            with np.errstate(all="ignore"):
                means = self._mean(**settings, **dict(zip(self.terms, values, strict=True)))
            return np.broadcast_to(np.asarray(means, dtype=float), len(frame))
        except (TypeError, ValueError) as error:
            raise DesignError(
                "the mean function gets whole columns and must return one number per row "
                f"(use np.exp, not math.exp): {error}"
            ) from error

    def _along(self, axis: int, frame: pd.DataFrame, values: Floats) -> Callable[[float], Floats]:
        direction = np.eye(len(values))[axis]
        return lambda step: self.means(frame, values + step * direction)

    def gradients(self, frame: pd.DataFrame, values: Floats | None = None) -> Floats:
        """At the guess, unless other `values` of the parameters are given."""
        at = self._guess if values is None else values
        with np.errstate(all="ignore"):
            return np.column_stack(
                [derivative(self._along(i, frame, at), step) for i, step in enumerate(self._steps)]
            )
