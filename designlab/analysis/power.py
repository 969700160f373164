"""The two-sided t test of one contrast. Infinite degrees of freedom stand for known noise."""

from __future__ import annotations

import math
import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np
import scipy  # its submodules load on first use

from designlab.analysis.model import Model
from designlab.checks import Floats, positive_number, proper_fraction
from designlab.errors import DesignError

Effect: TypeAlias = float | Mapping[str, float] | None
Contrasts: TypeAlias = str | Sequence[Any] | None

# Past this many standard errors every test rejects, and SciPy's series would run long.
_CERTAIN = 1e5


def critical_value(alpha: float, df: float) -> float:
    if math.isinf(df):
        return float(-scipy.special.ndtri(alpha / 2))
    return float(-scipy.special.stdtrit(df, alpha / 2)) if df >= 1 else math.nan


def p_values(statistics: Floats, df: float) -> Floats:
    lower = -np.abs(statistics)
    return np.asarray(
        2 * (scipy.special.ndtr(lower) if math.isinf(df) else scipy.special.stdtr(df, lower))
    )


def power_at(ratios: Floats, alpha: float, df: float) -> Floats:
    """P(|T| > t) for the noncentral t, whose noncentrality is the effect in standard errors."""
    critical = critical_value(alpha, df)
    if math.isinf(df) or math.isnan(critical):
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
    effects: Floats
    """NaN where none is given."""
    n_terms: int
    """The first contrasts are the model's terms."""
    noise: float
    alpha: float
    power: float
    asked: list[str]
    """The names of the contrasts that the caller listed."""

    @classmethod
    def of(
        cls,
        model: Model,
        contrasts: Contrasts,
        effect: Effect,
        noise: float,
        alpha: float,
        power: float,
    ) -> Self:
        noise, alpha = positive_number(noise, "noise"), proper_fraction(alpha, "alpha")
        if proper_fraction(power, "power") <= alpha:
            raise DesignError(f"power must be above alpha, which is {alpha:g}, not {power:g}")
        if model.has_fixed_noise and noise != 1:
            raise DesignError(f"the {model.family} family fixes the noise, so leave noise out")
        vectors = dict(zip(model.terms, np.eye(len(model.terms)), strict=True))
        asked = [] if contrasts is None else _add(model, contrasts, vectors)
        if isinstance(effect, Mapping):
            sizes = {_add(model, [text], vectors)[0]: _size(effect[text]) for text in effect}
        elif effect is None:
            sizes = {}
        else:
            slopes = [term for at, term in enumerate(model.terms) if at != model.intercept]
            sizes = dict.fromkeys(asked or slopes or model.terms, _size(effect))
        effects = np.array([sizes.get(name, math.nan) for name in vectors])
        rows = np.array(list(vectors.values()))
        return cls(list(vectors), rows, effects, len(model.terms), noise, alpha, power, asked)

    @property
    def has_effect(self) -> bool:
        return not np.isnan(self.effects).all()


def _size(effect: Any) -> float:
    is_negative = isinstance(effect, int | float | np.number) and effect < 0
    return positive_number(-effect if is_negative else effect, "effect")


def _add(model: Model, contrasts: Any, vectors: dict[str, Floats]) -> list[str]:
    """Add those contrasts that are not there yet, and return the names of all of them."""
    texts = [contrasts] if np.isscalar(contrasts) else list(contrasts)
    if texts and all(isinstance(entry, numbers.Real) for entry in texts):
        texts = [texts]
    names = []
    for position, given in enumerate(texts):
        name = given.strip() if isinstance(given, str) else f"contrast {position}"
        if name not in vectors:
            vector = model.inputs.contrasts([given], "contrasts")[0]
            same = (known for known, row in vectors.items() if np.array_equal(row, vector))
            name = next(same, name)
            vectors[name] = vector
        names.append(name)
    return names
