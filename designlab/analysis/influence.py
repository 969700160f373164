"""Which factors matter, and which act together, however the model is written."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import scipy  # its submodules load on first use

from designlab import ties
from designlab.analysis.anova import Term
from designlab.checks import Floats
from designlab.errors import DesignError

if TYPE_CHECKING:
    from designlab.analysis.fitting import Fit

BLEND = "the blend"
# With fewer, a test has so little power that Lenth's is asked too.
_ENOUGH_DF = 3


class Influence:
    """Tests that the prediction stays as it is when one factor changes. A mixture is one factor.

    A pair acts together if the change that one makes depends on the other. Unlike the tests of
    single terms, these depend on no origin or coding. A p-value is NaN if there can be no test.
    """

    def __init__(self, fit: Fit) -> None:
        self._fit, self._tests, self._alpha = fit, fit._wald, 1 - fit.confidence
        self._components = {
            *fit._seen.candidates.domain.components,
            *(name for term in fit._terms if term.is_blend for name in term.factors),
        }
        self.spoken = {
            f.name: BLEND if f.name in self._components else f.name for f in fit._model.factors
        }

    @cached_property
    def _draws(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Two samples of settings, with each factor drawn on its own from those that were run."""
        model, rng, parts = self._fit._model, np.random.default_rng(0), []
        runs, size = model.checked(self._fit._seen.table), 4 * len(model.terms) + 100
        for factor in dict.fromkeys(self.spoken.values()):
            own = runs[
                [name for name in runs if self.spoken[str(name)] == factor]
            ].drop_duplicates()
            if factor == BLEND and len(own.columns) >= len(self._components):  # they were weighed
                own = own.div(own.sum(axis=1) / own.sum(axis=1).mean(), axis=0)
            parts.append(own.iloc[rng.integers(len(own), size=2 * size)].reset_index(drop=True))
        both = pd.concat(parts, axis=1)
        return both[:size], both[size:].reset_index(drop=True)

    def _with(self, *factors: str) -> tuple[Floats, Floats]:
        first, second = self._draws
        moved = {name: second[name] for name, own in self.spoken.items() if own in factors}
        return self._fit._predictor(first.assign(**moved))

    def _contrasts(self, *factors: str) -> Floats:
        """A basis for the differences, or for the differences of differences."""
        subsets = (s for size in range(3) for s in itertools.combinations(factors, size))
        rows = [(-1) ** len(subset) * self._with(*subset)[1] for subset in subsets]
        changes, lengths = np.sum(rows, axis=0), np.linalg.norm(rows[0], axis=0)
        lengths = np.where(lengths > 0, lengths, 1.0)
        changes = np.where(abs(changes) > 1e-13 * lengths, changes / lengths, 0.0)
        _, strengths, axes = np.linalg.svd(changes, full_matrices=False)
        return np.asarray(axes[strengths > 1e-9] * lengths)

    def _terms_with(self, *factors: str) -> list[Term]:
        return [t for t in self._fit._terms if set(factors) <= {*map(self.spoken.get, t.factors)}]

    def _chance(self, *factors: str) -> float:
        fit = self._fit
        if not (terms := self._terms_with(*factors)):
            return 1.0
        if not fit.noise > 0:
            return float(np.fmin.reduce([fit._chances[term.name] for term in terms]))
        try:
            contrasts = self._contrasts(*factors)
        except DesignError:  # the model has no value at some of those settings
            contrasts = np.vstack(list(map(self._tests.contrasts, terms)))
        chance = self._tests.of(contrasts)[3] if len(contrasts) else math.nan
        if fit._df < _ENOUGH_DF and fit.lenth is not None and not self._components:
            own = [fit._model.terms[at] for term in terms for at in term.positions]
            chance = np.fmin(chance, fit.lenth["p_value"].reindex(own).min())
        return float(chance)

    @cached_property
    def factors(self) -> dict[str, float]:
        return {name: self._chance(name) for name in dict.fromkeys(self.spoken.values())}

    @property
    def is_noise(self) -> bool:
        """Whether the factors stand out neither together nor, allowing for their number, alone."""
        fit = self._fit
        if fit._model.is_curved:  # against a constant, where least squares allows
            df, share = len(fit._terms) - 1, np.clip(fit.r_squared, 0, 1)
            is_flat = np.ptp(fit._seen.responses) == 0
            return bool(
                is_flat or scipy.special.betaincc(df / 2, fit.residual_df / 2, share) >= self._alpha
            )
        if fit._reduction is not None and fit._reduction.was_noise:
            return True
        chances = np.array([*self.factors.values()])
        if fit._df < _ENOUGH_DF or not fit._terms or not fit.noise > 0:
            return not (chances < self._alpha).any()
        overall = fit.anova["p_value"].iloc[0]
        return not (overall < self._alpha or (chances * len(chances) < self._alpha).any())

    @cached_property
    def sizes(self) -> dict[str, float]:
        """For each column, how much the predictor typically changes with its factor."""
        try:
            with np.errstate(all="ignore"):
                before = self._with()[0] if self.spoken else 0
                sizes = {
                    own: np.std(self._with(own)[0] - before) for own in {*self.spoken.values()}
                }
        except DesignError:
            sizes = {}
        return {name: float(np.nan_to_num(sizes.get(own, 1))) for name, own in self.spoken.items()}

    @property
    def clear(self) -> list[str]:
        """The strongest first."""
        sizes = {self.spoken[name]: size for name, size in self.sizes.items()}
        found = [name for name, chance in self.factors.items() if chance < self._alpha]
        return [found[at] for at in ties.descending(np.array([sizes[n] for n in found]), 1e-6)]

    def pairs(self) -> Iterator[tuple[str, str]]:
        pairs = itertools.combinations(self.clear, 2)
        return (pair for pair in pairs if self._chance(*pair) < self._alpha)
