"""Rows that each stand for several trials: of successes and failures, or of a Poisson exposure."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from designlab.checks import Floats
from designlab.errors import DesignError, warn
from designlab.models.model import Model
from designlab.tables.columns import place

OPTION = "(trials=, --trials)"
# A share may have been rounded to two decimals.
_ROUNDED = 0.00501


def _are_fractions(values: Any) -> Any:
    return abs(values - np.round(values)) > 1e-9


def _refuse(cells: pd.Series[float], wrong: Any, reason: str) -> None:
    if wrong.any():
        raise DesignError(f"{place(cells, wrong)}: {cells[wrong].iloc[0]:g} {reason}")


def require_single_trials(model: Model, responses: pd.Series[float]) -> None:
    """A variance such as 1/n is the other way to say how much a share weighs."""
    if model.family.fixes_noise and model.variance is None:
        size = "exposure" if model.family.name == "poisson" else "number of trials"
        reason = (
            f"is a fraction, whose precision depends on the {size} behind it; give that {OPTION}"
        )
        _refuse(responses, _are_fractions(responses), reason)


def per_trial(
    model: Model, responses: pd.Series[float], trials: pd.Series[float]
) -> tuple[Floats, str]:
    """The responses as shares or rates, and in words how they were read."""
    if not model.family.fixes_noise:
        raise DesignError(
            "trials go with the family logistic, probit or poisson; for means of n runs in "
            'another model, give the variance "1/n"'
        )
    if model.variance is not None:
        raise DesignError("trials and a variance would both weigh the runs; give only one of them")
    _refuse(trials, trials <= 0, "trials are too few; for a run not made, leave the response empty")
    _refuse(responses, responses < 0, "is negative, so it is neither a count nor a share")
    values, sizes = np.asarray(responses), np.asarray(trials)
    are_counts = not _are_fractions(values).any()
    if model.family.name == "poisson":
        words = "counts over the exposures" if are_counts else "rates per unit of the exposures"
    else:
        words = "counts out of the trials" if are_counts else "shares of the trials"
        _refuse(trials, _are_fractions(sizes), "is not a whole number of trials")
        _refuse(
            responses,
            values > (sizes if are_counts else 1),
            "is neither a share up to 1 nor a count up to the trials; divide percentages by 100",
        )
        _refuse(
            responses,
            (values == 1) & (sizes > 1) & (are_counts and values.max() == 1),
            "may mean one success, or all. Divide a count by the trials, or multiply a share",
        )
    if not are_counts and (abs(values - np.round(values * sizes) / sizes) > _ROUNDED).any():
        warn(f"{responses.name} times the trials is not always a whole count; check both {OPTION}")
    return (values / sizes if are_counts else values), words
