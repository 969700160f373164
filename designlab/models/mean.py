"""A model given as a function for the mean response, whose features are its derivatives."""

import inspect
import re
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from designlab.checks import Floats, finite_vector
from designlab.errors import DesignError
from designlab.models.aliasing import aliased_terms
from designlab.models.curves import WrittenMean
from designlab.models.derivatives import Difference, derivative, noise_level
from designlab.models.predictor import Predictor
from designlab.models.returned import as_columns, as_derivatives, response_names
from designlab.models.traced import Traced, stacked
from designlab.names import find_name
from designlab.tables.columns import Column, setting_text
from designlab.tables.rowwise import dependence, dependence_error

# Relative errors of a derivative: one worth a warning, and more than any solver's tolerance gives.
NOTABLE_ERROR = 3e-5
_GROSS_ERROR = 0.05


def thinned(frame: pd.DataFrame, most: int = 2000) -> pd.DataFrame:
    return frame.iloc[:: 1 + len(frame) // most]


def kink_doubt(setting: str, term: str) -> str:
    return (
        f"the mean function has a kink or a jump at {setting}, so it has no derivative by {term} "
        "there, and a design with that run may fail right next to the guess. Move the guess to "
        "between two candidates, or leave that one out (where=)"
    )


class MeanFunction(Predictor):
    """Rows ∂mean/∂θ. The function takes columns and parameters as named arguments."""

    coding = "raw: natural units, as the mean function takes them"

    def __init__(
        self,
        mean: Callable[..., Any],
        parameters: Mapping[str, float],
        arguments: Mapping[str, Column],
        reference: pd.DataFrame,
        derivatives: Callable[..., Any] | None = None,
    ) -> None:
        self._mean, self._arguments = mean, arguments
        self._derivatives: Callable[..., Any] | None = None
        self.terms = list(parameters)
        self.guess = finite_vector(list(parameters.values()), "parameters")
        self.columns = list(arguments.values())
        self.linked_names = [[column.name for column in self.columns]]
        self.description = f"the mean function {getattr(mean, '__name__', '')}"
        if isinstance(mean, WrittenMean):
            self.description, self.response = mean.text, mean.response
        self._start = reference.iloc[:0]
        self._mean_at_start: Any = None
        sample = thinned(reference)
        self.responses = self._applied(mean, sample, self.guess, response_names)
        sizes = np.where(self.guess, abs(self.guess), 1.0)
        lines = [self._along(axis, sample, self.guess) for axis in range(len(sizes))]
        with np.errstate(all="ignore"):
            self.noise = noise = max(map(noise_level, lines, sizes))
            differences = list(map(Difference.best, lines, sizes, [noise] * len(sizes)))
            self.steps = np.array([difference.step for difference in differences])
            errors = np.maximum([d.error for d in differences], self._dependence(sample))
            kinks = [
                difference.kinks(self._along(axis, reference, self.guess))
                .reshape(len(reference), -1)
                .any(axis=1)
                for axis, difference in enumerate(differences)
            ]
        self.accuracy = np.maximum(3 * errors, 1e-8)
        self.is_smooth = ~np.any(kinks, axis=0)
        """For each row of the reference."""
        self.errors = errors
        """Of the differences at the guess, relative to the largest."""
        if derivatives is not None:
            smooth = thinned(reference[self.is_smooth])
            differenced, self._derivatives = self.gradients(smooth), derivatives
            self.require_derivatives(smooth, self.guess, differenced)
            self.accuracy, errors = np.full(len(errors), 1e-12), 0 * errors
        self.doubts = list(self._doubts(errors, kinks, reference))

    @property
    def has_derivatives(self) -> bool:
        return self._derivatives is not None

    def require_derivatives(self, frame: pd.DataFrame, values: Floats, differenced: Floats) -> None:
        """The caller's own, if there are any, must be what differences give, within their error."""
        if not self.has_derivatives:
            return
        shape = len(frame), -1, len(self.terms)
        given = self.gradients(frame, values).reshape(shape)
        differenced = differenced.reshape(shape)
        sizes = abs(np.nan_to_num(differenced)).max(axis=(0, 1), initial=0)
        leeway = np.minimum(1e-4 + 300 * self.errors.max(), 0.3) * sizes + 1e-300
        if (wrong := (abs(given - differenced) > leeway).any(axis=1)).any():
            term = int(wrong.any(axis=0).argmax())
            raise DesignError(
                f"derivatives: the one by {self.terms[term]} is not the slope of the mean at "
                f"{setting_text(frame, wrong[:, term])}. Check it, and their order "
                f"({', '.join(self.terms)}). If the mean calls a solver, tighten its tolerances"
            )

    def _dependence(self, sample: pd.DataFrame) -> Floats:
        """A solver's result moves a little with the last time asked for, which counts as error."""

        def movement() -> Floats:
            """Against the largest of the responses' derivatives, as another may be all noise."""
            moved = dependence(self.gradients, sample)
            if not self.responses:
                return moved
            sizes = abs(np.nan_to_num(self.gradients(sample), posinf=0, neginf=0)).max(axis=0)
            largest = (moved.reshape(sizes.shape) * sizes).max(axis=0)
            return np.asarray(largest / (sizes.max(axis=0) + 1e-300))

        if (moved := movement()).max() > _GROSS_ERROR:
            # odeint starts at the first time that it is given, so that row goes with any others.
            self._start = sample.iloc[:1]
            moved = movement()
            self._mean_at_start = self.at(sample, self.guess)[0]
        if moved.max() > _GROSS_ERROR:
            raise dependence_error("the mean function", ", or tighten its solver's tolerances")
        return moved

    def _doubts(self, errors: Floats, kinks: list[Any], reference: pd.DataFrame) -> Iterator[str]:
        rows = self.gradients(thinned(reference)).reshape(-1, len(self.terms))
        rows[~np.isfinite(rows)] = 0.0
        # The estimate is rough, so a smaller error counts where the rank nearly hangs on it.
        is_close = errors.max() > 1e-8 and aliased_terms(rows, 300 * errors)
        if errors.max() > NOTABLE_ERROR or is_close:
            yield (
                f"the mean function's derivative by {self.terms[errors.argmax()]} has a relative "
                f"error of about {errors.max():.0e}, which a proven efficiency does not allow for. "
                "If the function calls a solver, tighten its tolerances (rtol=1e-10, atol=1e-12)"
            )
        for term, flagged in zip(self.terms, kinks, strict=True):
            if flagged.any():
                yield kink_doubt(setting_text(reference, flagged), term)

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

    def _called(self, function: Callable[..., Any], frame: pd.DataFrame, values: Any) -> Any:
        settings = {name: np.asarray(frame[c.name]) for name, c in self._arguments.items()}
        with np.errstate(all="ignore"):
            return function(**settings, **dict(zip(self.terms, values, strict=True)))

    def _applied(
        self,
        function: Callable[..., Any],
        frame: pd.DataFrame,
        values: Floats,
        read: Callable[[Any, int], Any],
    ) -> Any:
        """What `read` makes of the result for so many rows: an array by row, or else a list."""
        if len(self._start) and (frame.iloc[0] != self._start.iloc[0][frame.columns]).any():
            return self._applied(function, pd.concat([self._start, frame]), values, read)[1:]
        try:
            try:
                return read(self._called(function, frame, values), len(frame))
            except DesignError:
                raise
            except ValueError:  # solvers want each time once and in order, unlike a run sheet
                codes = frame.groupby(list(frame), observed=True).ngroup().to_numpy()
                firsts = np.unique(codes, return_index=True)[1]
                found = read(self._called(function, frame.iloc[firsts], values), len(firsts))
                return found if isinstance(found, list) else found[codes]
        except DesignError:
            raise
        except (TypeError, ValueError) as error:
            raise DesignError(
                "the mean function gets whole columns and must return one number per row "
                f"(use np.exp, not math.exp): {error}"
            ) from error

    def at(self, frame: pd.DataFrame, values: Floats) -> Floats:
        return np.asarray(self._applied(self._mean, frame, values, as_columns))

    def _along(self, axis: int, frame: pd.DataFrame, values: Floats) -> Callable[[float], Floats]:
        direction = np.eye(len(values))[axis]
        return lambda step: self.at(frame, values + step * direction).ravel()

    def gradients(self, frame: pd.DataFrame, values: Floats | None = None) -> Floats:
        """At the guess, unless other `values` of the parameters are given."""
        at = self.guess if values is None else values
        if self._derivatives is not None:
            read = partial(as_derivatives, self.terms, self.responses)
            return np.asarray(self._applied(self._derivatives, frame, at, read))
        if self._mean_at_start is not None:  # a row before the start would move x - x.min()
            means = self.at(pd.concat([self._start, frame]), self.guess)
            if abs(means[0] - self._mean_at_start).max() > 1e-9 * abs(means).max():
                raise dependence_error("the mean function")
        with np.errstate(all="ignore"):
            columns = [
                derivative(self._along(i, frame, at), step) for i, step in enumerate(self.steps)
            ]
        shape = (len(self.responses),) * bool(self.responses)
        return np.column_stack(columns).reshape(len(frame), *shape, len(self.terms))

    def traced(
        self, frame: pd.DataFrame, values: Floats, least_sizes: Floats
    ) -> tuple[Floats, Floats]:
        """At many guesses: η (guesses, responses, runs), and (guesses, terms, responses, runs)."""
        units = np.ldexp(1.0, np.frexp(np.maximum(abs(values), least_sizes))[1])
        result = self._called(self._mean, frame, Traced.parameters(values, units))
        if isinstance(result, Mapping | tuple | list):
            result = stacked(list(result.values() if isinstance(result, Mapping) else result), -1)
        shape = len(values), len(frame), len(self.responses) or 1
        slopes = np.zeros((len(values), len(self.terms), *shape[:0:-1]))

        def by_run(array: Floats) -> Floats:
            return np.broadcast_to(array.reshape(array.shape + (1,) * (3 - array.ndim)), shape).mT

        for at, slope in result.slopes.items():
            np.divide(by_run(slope), units[:, at, None, None], out=slopes[:, at])
        return by_run(result.value), slopes
