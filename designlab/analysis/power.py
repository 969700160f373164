"""The two-sided t test of one contrast. Infinite degrees of freedom stand for known noise."""

import math
import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np
import scipy  # its submodules load on first use

from designlab.checks import Floats, positive_number, proper_fraction
from designlab.errors import DesignError, warn
from designlab.models.candidate_set import CandidateSet
from designlab.models.family import NORMAL
from designlab.tables.series import by_label

Effect: TypeAlias = float | Mapping[str, float] | None
Contrasts: TypeAlias = str | Sequence[Any] | None

# Past this many standard errors every test rejects, and SciPy's series would run long.
_CERTAIN = 1e5


def critical_value(alpha: float, df: Any) -> Any:
    """NaN without degrees of freedom. Here and below there may be one number of them, or many."""
    # The quantile is dear, and a million predictions may share one df.
    distinct, places = np.unique(df, return_inverse=True)
    by_t = np.where(distinct > 0, scipy.special.stdtrit(distinct, alpha / 2), np.nan)
    return -np.where(np.isinf(distinct), scipy.special.ndtri(alpha / 2), by_t)[places]


def p_values(statistics: Floats, df: Any) -> Floats:
    lower = -np.abs(statistics)
    return 2 * np.where(np.isinf(df), scipy.special.ndtr(lower), scipy.special.stdtr(df, lower))


def power_at(ratios: Floats, alpha: float, df: Any) -> Floats:
    """P(|T| > t) for the noncentral t, whose noncentrality is the effect in standard errors."""
    critical = critical_value(alpha, df)
    if np.isinf(df).all():
        return np.asarray(
            scipy.special.ndtr(ratios - critical) + scipy.special.ndtr(-ratios - critical)
        )
    return np.asarray(scipy.stats.ncf.sf(critical**2, 1, df, np.clip(ratios, 1e-8, _CERTAIN) ** 2))


def detectable_ratio(power: float, alpha: float, df: float) -> float:
    """The effect, in standard errors, that the test finds with this probability."""

    def shortfall(ratio: float) -> float:
        return power - float(power_at(np.array([ratio]), alpha, df)[0])

    if not shortfall(_CERTAIN) < 0:
        return math.nan
    return float(scipy.optimize.brentq(shortfall, 0.0, _CERTAIN))


@dataclass(frozen=True)
class Question:
    """What is to be estimated, how large it may be, and how it will be tested."""

    names: list[str]
    contrasts: Floats
    """The model's terms come first."""
    effects: Floats
    """NaN where none is given."""
    noise: float
    alpha: float
    power: float
    asked: list[str]
    """The names of the contrasts that the caller listed."""
    group_effects: dict[str, float]
    """Effects that hold between any two levels, by the name of their group of terms."""
    units: Floats
    """Each contrast as coded, over its size in natural units."""

    @classmethod
    def of(
        cls,
        candidates: CandidateSet,
        contrasts: Contrasts,
        effect: Effect,
        noise: float,
        alpha: float,
        power: float,
    ) -> Self:
        noise, alpha = positive_number(noise, "noise"), proper_fraction(alpha, "alpha")
        if proper_fraction(power, "power") <= alpha:
            raise DesignError(f"power must be above alpha, which is {alpha:g}, not {power:g}")
        if candidates.family.fixes_noise and noise != 1:
            raise DesignError(
                f"the {candidates.family.name} family fixes the noise, so leave noise out"
            )
        levels = candidates.levels
        vectors = dict(zip(candidates.terms, levels.averaged_terms, strict=True))
        asked = [] if contrasts is None else _add(candidates, contrasts, vectors)
        sizes: dict[str, float] = {}
        grouped: dict[str, float] = {}
        if isinstance(effect, Mapping):
            for text, size in effect.items():
                if group := levels.group_named(str(text)):
                    grouped[group.name()] = _size(size)
                    sizes = {candidates.terms[at]: _size(size) for at in group.positions} | sizes
                else:
                    sizes[_add(candidates, [text], vectors)[0]] = _size(size)
        elif effect is not None:
            slopes = [
                term for at, term in enumerate(candidates.terms) if at != candidates.intercept
            ]
            sizes = dict.fromkeys(asked or slopes or candidates.terms, _size(effect))
            grouped = {group.name(): _size(effect) for group in levels.groups if not asked}
        effects = np.array([sizes.get(name, math.nan) for name in vectors])
        rows = np.array(list(vectors.values()))
        per_term = levels.coded_units if candidates.is_coded else np.ones(len(candidates.terms))
        shared = (np.unique(per_term[row != 0]) for row in rows)
        units = np.array([each[0] if len(each) == 1 else math.nan for each in shared])
        question = cls(list(vectors), rows, effects, noise, alpha, power, asked, grouped, units)
        question._warn_of_mixed_units(candidates)
        return question

    def _warn_of_mixed_units(self, candidates: CandidateSet) -> None:
        """A guess is in natural units, so an effect of its order may be meant in those too."""
        for at in () if candidates.family is NORMAL else self._rescaled:
            guess = candidates.model.guessed
            name, effect, unit = self.names[at], self.effects[at], self.units[at]
            coded = 0.0 if guess is None else abs(self.contrasts[at] @ guess)
            is_nearer_coded = (effect * math.sqrt(unit) - coded) * (unit - 1) > 0
            if not is_nearer_coded or coded < 1e-9 * effect:
                warn(
                    f"the guess is in natural units, but an effect is coded: {effect:g} for {name} "
                    f"is {effect / unit:.4g} in natural units. If you mean {effect:g} in those, "
                    f'give the effect {effect * unit:.4g}, or use coding="raw" (--coding raw)'
                )
                return

    @property
    def _rescaled(self) -> list[int]:
        return np.flatnonzero((self.effects > 0) & (abs(self.units - 1) > 1e-9)).tolist()

    @property
    def natural_effects(self) -> dict[str, float]:
        """Those effects that coding has rescaled, per natural unit."""
        return {self.names[at]: float(self.effects[at] / self.units[at]) for at in self._rescaled}

    @property
    def has_effect(self) -> bool:
        return not np.isnan(self.effects).all()


def _size(effect: Any) -> float:
    is_negative = isinstance(effect, int | float | np.number) and effect < 0
    return positive_number(-effect if is_negative else effect, "effect")


def _add(candidates: CandidateSet, contrasts: Any, vectors: dict[str, Floats]) -> list[str]:
    """Add those contrasts that are not there yet, and return the names of all of them."""
    is_vector = getattr(contrasts, "ndim", 0) == 1 and contrasts.dtype.kind in "iuf"
    is_one = is_vector or isinstance(contrasts, str) or not np.iterable(contrasts)
    texts = [contrasts] if is_one else list(contrasts)
    if texts and all(isinstance(entry, numbers.Real) for entry in texts):
        texts = [texts]
    names = []
    for position, given in enumerate(texts):
        name = given.strip() if isinstance(given, str) else f"contrast {position}"
        if name not in vectors:
            vector = candidates.contrasts([by_label(given, candidates.terms)], "contrasts")[0]
            vector = candidates.levels.averaged(vector) if isinstance(given, str) else vector
            same = (known for known, row in vectors.items() if np.allclose(row, vector, 1e-12, 0))
            name = next(same, name)
            vectors[name] = vector
        names.append(name)
    return names
