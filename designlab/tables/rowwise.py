"""Find values that depend on the other rows, as x/x.max() and x.cumsum() do.

A run must get the same features whichever runs it is listed with. The test is by trial, so that it
covers the caller's functions too, and passes transforms that remember their state.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from designlab.checks import Floats
from designlab.errors import DesignError

ROUNDING = 1e-9
_MOST_ROWS = 2000
_MOST_LONE_ROWS = 8


def dependence(function: Callable[[pd.DataFrame], Any], frame: pd.DataFrame) -> Floats:
    """How far each column of the result moves when some rows are taken without the rest.

    It is relative to the column's largest entry. Rows that the function refuses are passed over:
    it cannot give a wrong result for them.
    """

    def values(rows: pd.DataFrame) -> Any:
        result = np.asarray(function(rows), dtype=float)
        return result.reshape(len(rows), -1) if result.ndim else np.full((len(rows), 1), result)

    whole = values(frame)
    finite = np.where(np.isfinite(whole), whole, 0.0)
    size, moved = abs(finite).max(axis=0), np.zeros(whole.shape[1])
    spread = np.arange(0, len(frame), 1 + len(frame) // _MOST_ROWS)
    extremes = np.column_stack([finite.argmin(axis=0), finite.argmax(axis=0)]).ravel()
    lone = list(dict.fromkeys([len(frame) - 1, *extremes[::-1]]))[:_MOST_LONE_ROWS]
    half = len(spread) // 2
    for chosen in (spread[half:], spread[: half + 1], spread[::-2], *np.array(lone)[:, None]):
        try:
            part = values(frame.iloc[chosen])
        except (ValueError, LookupError, ArithmeticError, AttributeError, TypeError):
            continue
        if part.shape == whole[chosen].shape:
            with np.errstate(all="ignore"):
                gap = np.nan_to_num(abs(part - whole[chosen]) / size, nan=0.0, posinf=1.0)
            gap[np.isfinite(part) != np.isfinite(whole[chosen])] = 1.0
            moved = np.maximum(moved, gap.max(axis=0))
    return moved


def require_rowwise(
    function: Callable[[pd.DataFrame], Any], frame: pd.DataFrame, subject: str
) -> None:
    if dependence(function, frame).max() > ROUNDING:
        raise dependence_error(subject)


def dependence_error(subject: str, remedy: str = "") -> DesignError:
    return DesignError(
        f"{subject} depends on the other rows, but it must follow from a run's own settings; "
        f"write a number in place of the mean, maximum or the like{remedy}"
    )
