"""A mean function and its derivatives at many guesses: traced where possible, else differenced."""

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from designlab.checks import Floats
from designlab.errors import naming, warn
from designlab.models.guesses import assigned
from designlab.models.mean import NOTABLE_ERROR, MeanFunction, kink_doubt, thinned
from designlab.models.stencil import Means, Stencil, Steps
from designlab.tables.columns import setting_text


class Slopes:
    """Means have the shape (guesses, responses, runs), and slopes (guesses, terms, …)."""

    def __init__(self, function: MeanFunction, guesses: Floats, reference: pd.DataFrame) -> None:
        """Tracing is used if it agrees with the function's own results at the extreme guesses."""
        self._function, self.is_traced, self._has_warned = function, False, True
        keeps_sign = (guesses > 0).all(axis=0) | (guesses < 0).all(axis=0)
        self._steps = Steps(function, keeps_sign, reference)
        self._least_sizes = np.where(keeps_sign, 0.0, abs(guesses).max(axis=0))
        frame = thinned(reference)
        values = guesses[np.union1d(guesses.argmin(axis=0), guesses.argmax(axis=0))]
        with np.errstate(all="ignore"):
            means = self._one_by_one(frame, values)
            slopes, kinks = self._differenced(self._one_by_one, frame, values, means)
            for row, own, flagged in zip(values, slopes, kinks, strict=True):
                with naming(f"under the guess {assigned(function.terms, row)}"):
                    function.require_derivatives(frame, row, np.where(flagged, np.nan, own).T)
            with suppress(Exception):  # the caller's code may raise anything at a traced value
                traced = function.traced(frame, values, self._least_sizes)
                self.is_traced = _apart(means, traced[0], 1.0) < 1e-9
                self.is_traced &= _apart(slopes, traced[1], 0.9) < 1e-4
            self._has_warned = bool(function.doubts)
            if self.is_traced or function.has_derivatives or self._has_warned:
                return
            finer = self._differenced(self._one_by_one, frame, values, means, 0.5)[0]
            error = _apart(np.where(kinks, np.nan, slopes), finer, 1.0)
        if error > NOTABLE_ERROR:
            warn(
                f"under some guesses the mean function's derivatives have a relative error of "
                f"about {error:.0e}, which a proven efficiency does not allow for. If it calls a "
                "solver, tighten its tolerances, or give derivatives="
            )

    def at(self, frame: pd.DataFrame, values: Floats) -> tuple[Floats, Floats]:
        if not self.is_traced:
            means = self._one_by_one(frame, values)
            return means, self._untraced(self._one_by_one, frame, values, means)
        means, slopes = self._function.traced(frame, values, self._least_sizes)
        # Tracing gives up at the edge of a branch and next to 0/0, and meets 0 × ∞ at a dose of 0.
        if not np.isfinite(slopes.sum()):
            wrong: Any = ~np.isfinite(slopes).all(axis=(1, 2))
            guesses, runs = np.flatnonzero(wrong.any(axis=1)), np.flatnonzero(wrong.any(axis=0))
            centre = means[guesses][..., runs]
            mended = self._untraced(self._traced, frame.iloc[runs], values[guesses], centre)
            at = guesses[:, None], slice(None), slice(None), runs
            slopes[at] = np.where(np.isfinite(slopes[at]), slopes[at], np.moveaxis(mended, 3, 1))
        return means, slopes

    def _untraced(
        self, means: Means, frame: pd.DataFrame, values: Floats, centre: Floats
    ) -> Floats:
        if not self._function.has_derivatives:
            return self._differenced(means, frame, values, centre)[0]
        slopes = np.array([self._function.gradients(frame, row) for row in values])
        return slopes.reshape(len(values), len(frame), -1, len(values.T)).transpose(0, 3, 2, 1)

    def _traced(self, frame: pd.DataFrame, values: Floats) -> Floats:
        return self._function.traced(frame, values, self._least_sizes)[0]

    def _one_by_one(self, frame: pd.DataFrame, values: Floats) -> Floats:
        means = [self._function.at(frame, row) for row in values]
        return np.reshape(means, (len(values), len(frame), -1)).mT

    def _differenced(
        self,
        means: Means,
        frame: pd.DataFrame,
        values: Floats,
        centre: Floats,
        stretch: float = 1.0,
    ) -> tuple[Floats, Any]:
        """The slopes, and where there are kinks. `centre` holds the means at the guesses."""
        function, steps = self._function, stretch * self._steps.at(means, values)
        stencil = Stencil.of(means, frame, values, centre, steps)
        kinks = stencil.kinks(function.noise)
        if kinks.any() and not self._has_warned:
            self._has_warned, (guess, term) = True, np.argwhere(kinks)[0, :2]
            doubt = kink_doubt(
                setting_text(frame, kinks[guess, term].any(axis=0)), function.terms[term]
            )
            warn(f"under the guess {assigned(function.terms, values[guess])}, {doubt}")
        return stencil.changes / steps[..., None, None], kinks


def _apart(first: Floats, second: Floats, share: float) -> float:
    """The relative difference within which this share of the runs lie, the last axis."""
    is_finite = np.isfinite(first) & np.isfinite(second)
    sizes = abs(np.where(is_finite, first, 0)).max(axis=(-2, -1), keepdims=True)
    gaps = np.where(is_finite, abs(first - second), 0) / np.where(sizes, sizes, 1)
    return float(np.quantile(gaps, share, axis=-1).max())
