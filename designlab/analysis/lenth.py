"""Lenth's test, which takes the small effects for noise where no run is left to measure it."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from designlab.analysis.power import critical_value, p_values
from designlab.checks import Floats

if TYPE_CHECKING:
    from designlab.analysis.fitting import Fit

_FEWEST_EFFECTS = 3


def effects_of(fit: Fit) -> pd.DataFrame:
    """Each estimable effect, averaged over categories, and its standard error per unit of noise."""
    positions = [at for term in fit._terms if not term.is_level for at in term.positions]
    contrasts = fit._seen.candidates.levels.averaged_terms[positions]
    columns = {
        "estimate": contrasts @ fit._solution[: contrasts.shape[1]],
        "unit": np.sqrt(fit._precision.variances(contrasts)) if positions else np.zeros(0),
    }
    table = pd.DataFrame(columns, pd.Index(fit._model.terms, name="term")[positions])
    return table[table["unit"] < np.inf]


def pseudo_noise(effects: Floats) -> float:
    """1.5 times the median size, once those past 3.75 times the median are left out."""
    sizes = abs(effects)
    middle = np.median(sizes)
    return 1.5 * float(np.median(sizes[sizes < 3.75 * middle])) if middle > 0 else 0.0


def lenth_of(fit: Fit) -> pd.DataFrame | None:
    if not fit._model.is_linear or fit._seen.grouping is not None:
        return None
    if len(effects := effects_of(fit)) < _FEWEST_EFFECTS:
        return None
    estimates, units = effects.to_numpy().T
    size = np.linalg.norm(fit._seen.responses / np.sqrt(fit._variances))
    estimates = np.where(abs(estimates / units) > 1e-13 * size, estimates, 0.0)
    errors, df = pseudo_noise(estimates / units) * units, len(effects) / 3
    with np.errstate(all="ignore"):
        statistics = np.where(estimates == 0, 0.0, estimates / errors)
    columns = {
        "estimate": estimates,
        "std_error": errors,
        "margin": errors * critical_value(1 - fit.confidence, df),
        "joint_margin": errors * critical_value(1 - fit.confidence ** (1 / len(effects)), df),
        "statistic": statistics,
        "p_value": p_values(statistics, df),
    }
    return pd.DataFrame(columns, effects.index)
