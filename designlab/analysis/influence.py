"""Which factors matter, and which act together, whatever the origin of their units."""

from __future__ import annotations

import itertools
from collections import defaultdict
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import scipy  # its submodules load on first use

from designlab import ties
from designlab.analysis.anova import Term, WaldTests
from designlab.checks import Floats
from designlab.errors import DesignError

if TYPE_CHECKING:
    from designlab.analysis.fitting import Fit

BLEND = "the blend"
# With fewer, a test has so little power that Lenth's is asked too.
_ENOUGH_DF = 3


class Influence:
    """Joint tests of all the terms that hold a factor, or a pair. A mixture is one factor.

    A p-value is NaN if nothing of those terms can be tested.
    """

    def __init__(self, fit: Fit) -> None:
        self._fit, self._tests, self._alpha = fit, WaldTests(fit), 1 - fit.confidence
        self._components = {
            *fit._seen.candidates.domain.components,
            *(name for term in fit._terms if term.is_blend for name in term.factors),
        }
        self.spoken = {
            f.name: BLEND if f.name in self._components else f.name for f in fit._model.factors
        }

    @cached_property
    def factors(self) -> dict[str, float]:
        return {name: self._chance({name}) for name in dict.fromkeys(self.spoken.values())}

    def _names(self, term: Term) -> list[str]:
        return list(dict.fromkeys(self.spoken[name] for name in term.factors))

    def _contrasts(self, terms: list[Term], is_of_blend: bool) -> Floats:
        """If a:t, b:t and c:t are equal, the effect of t does not depend on the blend."""
        coding, rows = self._tests.coding, []
        families: dict[object, list[Term]] = defaultdict(list)
        for term in terms:
            formula = self._fit._model.predictor.formula
            assert formula is not None
            rest = [code for code in term.codes if formula.name_of([code]) not in self._components]
            is_crossed = is_of_blend and len(rest) == len(term.codes) - 1
            families[(frozenset(rest), len(term.positions)) if is_crossed else term.name].append(
                term
            )
        for family in families.values():
            if len(family) == len(self._components) > 1:
                own = coding[[term.positions for term in family]]
                differences = np.tensordot(scipy.linalg.helmert(len(family)), own, 1)
                rows.append(differences.reshape(-1, coding.shape[1]))
            else:
                rows += map(self._tests.contrasts, family)
        return np.vstack(rows)

    def _chance(self, names: set[str]) -> float:
        fit = self._fit
        if not (terms := [term for term in fit._terms if names <= set(self._names(term))]):
            return 1.0
        if not fit.noise > 0:
            return float(np.fmin.reduce([fit._chances[term.name] for term in terms]))
        chance = self._tests.of(self._contrasts(terms, BLEND in names))[3]
        if fit._df < _ENOUGH_DF and fit.lenth is not None and not self._components:
            own = [fit._model.terms[at] for term in terms for at in term.positions]
            chance = np.fmin(chance, fit.lenth["p_value"].reindex(own).min())
        return float(chance)

    @property
    def is_noise(self) -> bool:
        """Whether the factors stand out neither together nor, allowing for their number, alone."""
        fit, chances = self._fit, np.array([*self.factors.values()])
        if fit._reduction is not None and fit._reduction.was_noise:
            return True
        if fit._df < _ENOUGH_DF or not fit._terms or not fit.noise > 0:
            return not (chances < self._alpha).any()
        overall = fit.anova["p_value"].iloc[0]
        return not (overall < self._alpha or (chances * len(chances) < self._alpha).any())

    @cached_property
    def sizes(self) -> dict[str, float]:
        """For each column: how much the prediction varies over the runs if it alone is shuffled."""
        fit, sizes = self._fit, dict.fromkeys(self.spoken, 0.0)
        runs = fit._model.checked(fit._seen.table[:: 1 + fit.n_runs // 500])
        runs = pd.concat([runs] * 4, ignore_index=True)
        order, before = np.random.default_rng(0).permutation(len(runs)), fit._predictor(runs)[0]
        for name in sizes:
            with suppress(DesignError), np.errstate(all="ignore"):  # no value at such a mix
                after = fit._predictor(runs.assign(**{name: runs[name].array[order]}))[0]
                sizes[name] = float(np.nan_to_num(np.std(after - before)))
        return sizes

    @property
    def clear(self) -> list[str]:
        """The strongest first."""
        found = [name for name, chance in self.factors.items() if chance < self._alpha]
        sizes = [max(s for n, s in self.sizes.items() if self.spoken[n] == own) for own in found]
        return [found[at] for at in ties.descending(np.array(sizes), 1e-6)]

    @property
    def pairs(self) -> list[tuple[str, str]]:
        pairs = dict.fromkeys(
            pair
            for term in self._fit._terms
            for pair in itertools.combinations([n for n in self.clear if n in self._names(term)], 2)
        )
        return [pair for pair in pairs if self._chance(set(pair)) < self._alpha]
