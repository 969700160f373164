"""A model given as a function for the mean response, whose features are its derivatives."""

import inspect
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from designlab.checks import Floats, finite_vector
from designlab.errors import DesignError
from designlab.models.aliasing import aliased_terms
from designlab.models.derivatives import Difference, derivative, noise_level
from designlab.models.predictor import Predictor
from designlab.names import find_name
from designlab.tables.columns import Column, setting_text
from designlab.tables.rowwise import dependence, dependence_error

# Relative errors of a derivative: one worth a warning, and more than any solver's tolerance gives.
_NOTABLE_ERROR = 3e-5
_GROSS_ERROR = 0.05


def _thinned(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.iloc[:: 1 + len(frame) // 2000]


class MeanFunction(Predictor):
    """Rows ∂mean/∂θ. The function takes columns and parameters as named arguments."""

    coding = "raw: natural units, as the mean function takes them"

    def __init__(
        self,
        mean: Callable[..., Any],
        parameters: Mapping[str, float],
        arguments: Mapping[str, Column],
        reference: pd.DataFrame,
    ) -> None:
        self._mean, self._arguments = mean, arguments
        self.terms = list(parameters)
        self.guess = finite_vector(list(parameters.values()), "parameters")
        self.columns = list(arguments.values())
        self.linked_names = [[column.name for column in self.columns]]
        self.description = f"the mean function {getattr(mean, '__name__', '')}"
        self._start = reference.iloc[:0]
        self._mean_at_start: float | None = None
        sample = _thinned(reference)
        sizes = np.where(self.guess, abs(self.guess), 1.0)
        lines = [self._along(axis, sample, self.guess) for axis in range(len(sizes))]
        with np.errstate(all="ignore"):
            noise = max(map(noise_level, lines, sizes))
            self._differences = list(map(Difference.best, lines, sizes, [noise] * len(sizes)))
            errors = np.maximum([d.error for d in self._differences], self._dependence(sample))
            kinks = [
                difference.kinks(self._along(axis, reference, self.guess))
                for axis, difference in enumerate(self._differences)
            ]
        self.accuracy = np.maximum(3 * errors, 1e-8)
        self.is_smooth = ~np.any(kinks, axis=0)
        """For each row of the reference."""
        self.doubts = list(self._doubts(errors, kinks, reference))

    def _dependence(self, sample: pd.DataFrame) -> Floats:
        """A solver's result moves a little with the last time asked for, which counts as error."""
        moved = dependence(self.gradients, sample)
        if moved.max() > _GROSS_ERROR:
            # odeint starts at the first time that it is given, so that row goes with any others.
            self._start = sample.iloc[:1]
            moved = dependence(self.gradients, sample)
            self._mean_at_start = self.at(sample, self.guess)[0]
        if moved.max() > _GROSS_ERROR:
            raise dependence_error("the mean function", ", or tighten its solver's tolerances")
        return moved

    def _doubts(self, errors: Floats, kinks: list[Any], reference: pd.DataFrame) -> Iterator[str]:
        rows = self.gradients(_thinned(reference))
        rows[~np.isfinite(rows)] = 0.0
        # The estimate is rough, so a smaller error counts where the rank nearly hangs on it.
        is_close = errors.max() > 1e-8 and aliased_terms(rows, 300 * errors)
        if errors.max() > _NOTABLE_ERROR or is_close:
            yield (
                f"the mean function's derivative by {self.terms[errors.argmax()]} has a relative "
                f"error of about {errors.max():.0e}, which a proven efficiency does not allow for. "
                "If the function calls a solver, tighten its tolerances (rtol=1e-10, atol=1e-12)"
            )
        for term, flagged in zip(self.terms, kinks, strict=True):
            if flagged.any():
                yield (
                    f"the mean function has a kink or a jump at {setting_text(reference, flagged)}"
                    f", so it has no derivative by {term} there, and a design with that run may "
                    "fail right next to the guess. Move the guess to between two candidates, or "
                    "leave that one out (where=)"
                )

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

    def _called(self, frame: pd.DataFrame, values: Floats) -> Floats:
        settings = {name: np.asarray(frame[c.name]) for name, c in self._arguments.items()}
        with np.errstate(all="ignore"):
            means = self._mean(**settings, **dict(zip(self.terms, values, strict=True)))
        return np.broadcast_to(np.asarray(means, dtype=float), len(frame))

    def at(self, frame: pd.DataFrame, values: Floats) -> Floats:
        if len(self._start) and (frame.iloc[0] != self._start.iloc[0][frame.columns]).any():
            return self.at(pd.concat([self._start, frame]), values)[1:]
        try:
            try:
                return self._called(frame, values)
            except ValueError:  # solvers want each time once and in order, unlike a run sheet
                codes = frame.groupby(list(frame), observed=True).ngroup().to_numpy()
                firsts = np.unique(codes, return_index=True)[1]
                return self._called(frame.iloc[firsts], values)[codes]
        except (TypeError, ValueError) as error:
            raise DesignError(
                "the mean function gets whole columns and must return one number per row "
                f"(use np.exp, not math.exp): {error}"
            ) from error

    def _along(self, axis: int, frame: pd.DataFrame, values: Floats) -> Callable[[float], Floats]:
        direction = np.eye(len(values))[axis]
        return lambda step: self.at(frame, values + step * direction)

    def gradients(self, frame: pd.DataFrame, values: Floats | None = None) -> Floats:
        """At the guess, unless other `values` of the parameters are given."""
        if self._mean_at_start is not None:  # a row before the start would move x - x.min()
            means = self.at(pd.concat([self._start, frame]), self.guess)
            if abs(means[0] - self._mean_at_start) > 1e-9 * abs(means).max():
                raise dependence_error("the mean function")
        at = self.guess if values is None else values
        with np.errstate(all="ignore"):
            return np.column_stack(
                [
                    derivative(self._along(i, frame, at), d.step)
                    for i, d in enumerate(self._differences)
                ]
            )
