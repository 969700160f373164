"""What is wanted of a response, and Derringer and Suich's desirability of its values."""

import math
import numbers
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

from designlab.errors import DesignError

GoalLike: TypeAlias = str | float | tuple[Any, ...]

_FORMS = (
    "a goal is max, min, a number to aim at, or limits such as 60:70, 60: or :70; or one of the "
    "first three with limits, as in max,60:90"
)


def _number(given: Any) -> float | None:
    if given is None or (isinstance(given, str) and not given.strip()):
        return None
    if not isinstance(given, str | numbers.Real) or math.isnan(value := float(given)):
        raise ValueError
    return value


@dataclass(frozen=True)
class Preference:
    """With "max", a value past `high` is no better than it; with "min", one past `low`.

    Any other end is a limit, beyond which a value is unacceptable.
    """

    aim: str | float | None
    low: float | None = None
    high: float | None = None

    @classmethod
    def of(cls, given: Any) -> Self:
        parts = list(given) if isinstance(given, tuple | list) else [given]
        if isinstance(given, str) and given.count(":") == 1:
            aim, comma, limits = given.rpartition(",")
            parts = [aim] * bool(comma) + limits.split(":")
        try:
            aim, *ends = {1: [*parts, None, None], 2: [None, *parts], 3: parts}[len(parts)]
            word = aim.strip().lower() if isinstance(aim, str) else None
            target = word if word in ("max", "min") else _number(aim)
            low, high = map(_number, ends)
            low, high = None if low == -math.inf else low, None if high == math.inf else high
            stated = [each for each in (low, target, high) if isinstance(each, float)]
            if (target, low, high) == (None, None, None) or not all(map(math.isfinite, stated)):
                raise ValueError
        except (KeyError, ValueError):
            raise DesignError(f"{_FORMS}; {given!r} is none of these") from None
        if stated != sorted(stated) or (low is not None and low == high):
            raise DesignError(
                f"in the goal {given!r}, the low limit must come first and be below the high one, "
                "with any target between them"
            )
        return cls(target, low, high)

    @property
    def is_plain(self) -> bool:
        return self.low is None and self.high is None

    @property
    def limits(self) -> tuple[float | None, float | None]:
        """The least and the most that is acceptable."""
        return None if self.aim == "min" else self.low, None if self.aim == "max" else self.high

    def ramps(self, lowest: float, highest: float) -> list[tuple[float, float]]:
        """Pairs of values with the desirabilities 0 and 1. Open ends are taken from these two."""
        if self.aim is None or highest - lowest <= 1e-12 * max(abs(lowest), abs(highest)):
            return []  # there is nothing to choose
        if not isinstance(self.aim, str):
            reach = max(self.aim - lowest, highest - self.aim)
            lowest, highest = self.aim - reach, self.aim + reach
        low = lowest if self.low is None else self.low
        high = highest if self.high is None else self.high
        if isinstance(self.aim, str):
            return [(low, high) if self.aim == "max" else (high, low)] * (low < high)
        return [(end, self.aim) for end in (low, high) if end != self.aim]

    def __str__(self) -> str:
        words: dict[Any, str] = {"max": "as high as possible", "min": "as low as possible"}
        parts = [] if self.aim is None else [words.get(self.aim) or f"near {self.aim:.10g}"]
        low, high = self.limits
        if low is not None and high is not None:
            parts.append(f"from {low:.10g} to {high:.10g}")
        elif (low, high) != (None, None):
            parts.append(f"at least {low:.10g}" if high is None else f"at most {high:.10g}")
        enough = self.high if self.aim == "max" else self.low if self.aim == "min" else None
        return ", ".join(parts) + ("" if enough is None else f" ({enough:.10g} is good enough)")
