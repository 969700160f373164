"""Linear relations among a table's numbers that only their own rounding hides.

The test is on the columns and not on the terms, so no model's powers are taken for a relation.
"""

import functools

import numpy as np
import pandas as pd
from scipy import linalg

from designlab.checks import Floats
from designlab.linalg import triangular_factor
from designlab.models.aliasing import aliased_terms

# A relation's error, as a share of the spread of its largest part, is at most this.
_LOOSEST = 0.02
# Exact data are often as close as this, so it holds only for blends that add up to 1 or 100.
_LOOSEST_BLEND = 0.1
# With few rows to spare, a relation may hold by chance. It must be less likely than this.
_CHANCE = 1e-4


def _rounding(values: Floats) -> tuple[Floats, bool]:
    """How far printing may have moved each value, and whether they may have been float32."""
    exponents = np.floor(np.log10(abs(values), where=values != 0, out=np.zeros_like(values)))
    digits = np.full(len(values), 15)
    for count in range(14, 0, -1):
        scaled = values / 10.0 ** (exponents + 1 - count)
        digits[abs(scaled - np.round(scaled)) <= 1e-15 * abs(scaled)] = count
    # The column was printed either to a number of decimals, or to a number of digits.
    finest = (exponents + 1 - digits)[values != 0].min()
    last_place = np.where(values != 0, np.maximum(finest, exponents + 1 - digits.max()), finest)
    is_single = digits.max() <= 9 or np.allclose(values.astype(np.float32), values, 1e-11, 0)
    return 10.0**last_place / 2, bool(is_single)


def _is_rounding(residual: Floats, printed: Floats, single: Floats, most: float) -> bool:
    """`printed` and `single` say how far each cell's rounding may move the residual."""
    # Levels such as 1, 2, 3 are exact: had they been rounded, the residual would show it.
    allowed = single + printed * (np.median(printed, axis=0) <= min(4 * abs(residual).max(), most))
    return bool(
        abs(residual).max() <= 2 * allowed.sum(axis=1).max()
        and np.linalg.norm(residual) <= 1.5 * np.linalg.norm(allowed)
    )


def _first_relation(values: Floats) -> tuple[int, Floats] | None:
    """The first column that follows from earlier ones, and its error in each row."""
    centred = values - values.mean(axis=0)
    spreads = centred.std(axis=0)
    factor = triangular_factor(centred / spreads)
    # Column j holds the weights of the regression of column j on the earlier ones.
    relations = linalg.solve_triangular(factor, np.diag(factor.diagonal()))
    errors = abs(factor.diagonal()) / np.sqrt(len(values))
    shares = errors / abs(relations).max(axis=0)
    rounding = functools.cache(lambda at: _rounding(values[:, at]))
    for at in np.flatnonzero(shares <= _LOOSEST_BLEND).tolist():
        parts = [*np.flatnonzero(abs(relations[:at, at]) > errors[at]), at]
        involved = values[:, parts]
        if shares[at] ** max(len(set(map(bytes, involved))) - len(parts), 0) > _CHANCE:
            continue
        places, is_single = zip(*map(rounding, parts), strict=True)
        printed, single = np.column_stack(places), all(is_single) * 2.0**-23 * abs(involved)
        totals, ones = involved.sum(axis=1), np.ones(len(parts))
        # A far coarser column counts as exact, unless it is a measurement in other units. Else
        # levels such as 10, 20, 30, or the large weights among powers, would excuse any residual.
        if shares[at] > _LOOSEST:
            whole = 1 if totals.mean() < 10 else 100
            options = [(totals - whole, ones, 8 * np.median(printed, axis=0).min())]
        else:
            fitted = np.linalg.lstsq(factor[:, parts[:-1]], factor[:, at])[0]
            weights = np.append(-fitted, 1.0) * spreads[at] / spreads[parts]
            steps = np.diff(np.unique(involved[:, 0]))
            is_conversion = len(parts) == 2 and np.ptp(steps) > 1e-9 * steps[0]
            most = np.inf if is_conversion else 8 * np.median(places[-1])
            options = [
                (totals - totals.mean(), ones, np.inf),
                (centred[:, parts] @ weights, weights, most),
            ]
        for residual, weights, most in options:
            is_close = residual.std() <= 3 * errors[at] * spreads[at]
            if is_close and _is_rounding(
                residual, printed * abs(weights), single * abs(weights), most
            ):
                return at, residual
    return None


def on_relations(numbers: pd.DataFrame) -> dict[str, Floats]:
    """For each column that follows from others up to rounding, the values that follow exactly."""
    exact: dict[str, Floats] = {}
    if numbers.shape[1] < 2:
        return exact
    values = numbers.to_numpy(dtype=float)
    dependent = aliased_terms(np.column_stack([np.ones(len(values)), values - values[0]]), 1e-13)
    names = [str(name) for at, name in enumerate(numbers.columns, 1) if at not in dependent]
    with np.errstate(all="ignore"):
        while len(names) > 1 and (found := _first_relation(numbers[names].to_numpy(dtype=float))):
            name = names.pop(found[0])
            exact[name] = numbers[name].to_numpy() - found[1]
    return exact
