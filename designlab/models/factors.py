"""The levels of factors and the blends of a mixture, as the axes of a grid."""

import itertools
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from designlab.checks import Floats, positive_integer
from designlab.errors import DesignError, naming
from designlab.models.ranges import Range, as_range
from designlab.tables.columns import declare_category, whole_labels
from designlab.tables.numbers import is_number, to_number
from designlab.tables.spelling import LOST_AS_NUMBER

MAX_LEVELS = 10**7

GivenLevels = str | Iterable[Any]


def _range(name: str, text: str) -> tuple[float, float, int] | None:
    if ":" not in text or "," in text:
        return None
    try:
        low, high, count = map(float, text.split(":"))
    except ValueError:
        raise DesignError(
            f"factor {name!r}: write a range as LOW:HIGH, or as LOW:HIGH:LEVELS, as in "
            f"150:200:3, not {text!r}"
        ) from None
    if not -math.inf < low < high < math.inf or not count.is_integer() or count < 2:
        raise DesignError(
            f"factor {name!r}: in {text!r}, LOW must be below HIGH, and LEVELS a whole number "
            "from 2 up; for a step, write LOW:HIGH and give --step, or use a Range"
        )
    return low, high, int(count)


def _count(name: str, levels: Any) -> int:
    if isinstance(levels, str):
        spread = _range(name, levels)
        return spread[2] if spread else levels.count(",") + 1
    return len(levels)


def _snapped(values: Floats) -> Floats:
    """Short decimals for the near misses that arange and linspace leave, such as 2e-16 for 0."""
    size = abs(values).max()
    if len(values) < 2 or not 1e-9 < size < 1e9:
        return values
    places = -math.floor(math.log10(size))
    short = np.round(values, 10 + places) + 0.0
    slack = min(1e-14 * size * math.sqrt(len(values)), 1e-6 * np.diff(np.sort(values)).min())
    return np.where(abs(short - values) <= slack, short, values)


def loses_spelling(levels: object) -> bool:
    """Whether this is text that lists a label such as 1.10, which a number would not keep."""
    return isinstance(levels, str) and any(
        LOST_AS_NUMBER.fullmatch(label.strip()) for label in levels.split(",")
    )


def _listed(name: str, text: str, declared: str | None) -> list[Any]:
    labels = whole_labels(text.split(","))
    odd = [str(label) for label in labels if not is_number(str(label), ".")]
    parts = re.split(r"\s*(?:\.{2,}|(?<=\d)[-–]|;|\bto\b|\s)\s*", text.strip())
    if declared is None and len(labels) == 1 and all(is_number(part, ".") for part in parts):
        raise DesignError(
            f"factor {name!r}: write a range as LOW:HIGH or LOW:HIGH:LEVELS, as in 150:200:3, or "
            f"levels with commas, as in 150,175,200, not {text!r}"
        )
    if not odd and declared != "category":
        return [to_number(str(label), ".") for label in labels]
    is_slip = 0 < 2 * len(odd) < len(labels) and all(re.search(r"\d", label) for label in odd)
    if is_slip and declared is None:
        raise DesignError(
            f"factor {name!r}: {odd[0]!r} is not a number. Correct it, or {declare_category(name)}"
        )
    return labels


def _levels(name: str, levels: Any, declared: str | None) -> "pd.Series[Any]":
    if is_text := isinstance(levels, str):
        if spread := _range(name, levels):
            levels = np.linspace(*spread)
        else:
            levels = _listed(name, levels, declared)
    if np.ndim(levels) != 1 or len(levels) == 0:
        raise DesignError(f"factor {name!r} needs a flat list with at least one level")
    cells = pd.Series(levels, name=name).reset_index(drop=True)
    if cells.isna().any() or cells.isin(["", math.inf, -math.inf]).any():
        raise DesignError(f"factor {name!r} has a level that is empty, NaN or infinite")
    if cells.dtype.kind == "f":
        # Through text, 0.1 in float32 becomes 0.1 rather than 0.10000000149.
        exact = cells if cells.dtype == np.float64 else cells.astype(str)
        cells = pd.Series(_snapped(exact.to_numpy(dtype=float)), name=name)
    if cells.duplicated().any():
        raise DesignError(
            f"factor {name!r} lists the level {cells[cells.duplicated()].iloc[0]} twice"
            + (f"; for labels such as 1.1 and 1.10, {declare_category(name)}" if is_text else "")
        )
    if declared == "category" or (declared is None and cells.dtype.kind not in "fiu"):
        return cells.astype(pd.CategoricalDtype(pd.Index(cells.tolist(), dtype=object)))
    return cells


def sized(factors: Mapping[str, Any]) -> dict[str, Any]:
    """Each factor as a range, as text, or as levels that can be counted."""
    given: dict[str, Any] = {}
    for name, levels in factors.items():
        if isinstance(levels, set | Mapping) or not isinstance(levels, Iterable | Range):
            raise DesignError(f"factor {name!r} needs its levels as a list, not {levels!r}")
        given[name] = (
            list(levels)
            if isinstance(levels, Iterable) and not hasattr(levels, "__len__")
            else levels
        )
    return given


def grid_size(factors: Mapping[str, Any]) -> float:
    """Infinite with a range among them."""
    for name, levels in factors.items():
        with naming(f"factor {name!r}"):
            if as_range(levels):
                return math.inf
    return math.prod(_count(name, levels) for name, levels in factors.items())


def factor_axes(given: Mapping[str, GivenLevels], types: Mapping[str, str]) -> list[pd.DataFrame]:
    """One frame of levels per factor, once they are `sized`."""
    counts = {name: _count(name, levels) for name, levels in given.items()}
    for name, count in counts.items():
        if count > MAX_LEVELS:
            raise DesignError(f"factor {name!r} has {count:,} levels; the limit is {MAX_LEVELS:,}")
    return [_levels(name, levels, types.get(name)).to_frame() for name, levels in given.items()]


def lattice_size(n_components: int, steps: int) -> float:
    """Infinite if there are too many blends to store."""
    if n_components < 2:
        raise DesignError("a mixture needs a list of at least two components")
    count = math.comb(positive_integer(steps, "steps") + n_components - 1, n_components - 1)
    return count if count * n_components <= 10 * MAX_LEVELS else math.inf


def mixture_axis(components: Sequence[str], steps: int) -> pd.DataFrame:
    """The simplex lattice: every blend whose proportions are multiples of 1/steps."""
    slots = positive_integer(steps, "steps") + len(components) - 1
    # Stars and bars: the gaps between the chosen slots are the parts of the blend.
    bars = np.fromiter(
        itertools.chain.from_iterable(itertools.combinations(range(slots), len(components) - 1)),
        dtype=np.int32,
    ).reshape(-1, len(components) - 1)
    parts = np.diff(bars, prepend=-1, append=slots) - 1
    return pd.DataFrame(parts[::-1] / steps, columns=list(components))
