"""A factor that may be set anywhere between two ends."""

import math
import numbers
from dataclasses import dataclass

from designlab.errors import DesignError

# Beyond this, a float cannot tell neighbouring settings apart.
_FINEST = 1e-9


@dataclass(frozen=True)
class Range:
    """Any number from `low` to `high`, or with a `step` only low, low + step, and so on.

    Without a step it may be written as text: "150:200".
    """

    low: float
    high: float
    step: float | None = None

    def __post_init__(self) -> None:
        given = (self.low, self.high, 1 if self.step is None else self.step)
        if not all(isinstance(each, numbers.Real) and math.isfinite(each) for each in given):
            raise DesignError(f"a range is made of finite numbers, unlike {self}")
        if not self.low < self.high:
            raise DesignError(f"a range must run upwards, not from {self.low:g} to {self.high:g}")
        width, size = self.high - self.low, max(abs(self.low), abs(self.high))
        if not 1e-100 < size < 1e100 or width < 1e3 * _FINEST * size:
            raise DesignError(
                f"the range from {self.low!r} to {self.high!r} is too narrow or too extreme for "
                "floating point; measure it from a nearer origin, or in other units"
            )
        if self.step is not None and not _FINEST * size <= self.step <= width * (1 + 1e-12):
            raise DesignError(
                f"the step of the range from {self.low:g} to {self.high:g} must lie between "
                f"{_FINEST * size:g} and {width:g}, not {self.step:g}"
            )


def as_range(given: object) -> Range | None:
    """None for anything but a range, such as a list of levels."""
    if not isinstance(given, str):
        return given if isinstance(given, Range) else None
    try:
        low, high = map(float, given.split(":"))
    except ValueError:
        return None
    return Range(low, high)
