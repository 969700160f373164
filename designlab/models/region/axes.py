"""The coordinates of a region's points, and the values that each can really be set to."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from designlab.checks import Floats
from designlab.models.ranges import Range

# With more even levels than this, a number is moved as if it were continuous, and then rounded.
FEW_LEVELS = 41


@dataclass(frozen=True, eq=False)
class Axis:
    """A number in natural units, or else the position of a row in `table`."""

    names: list[str]
    low: float
    high: float
    levels: Floats | None = None
    """In increasing order. None for a range, unless it has only a few steps."""
    step: float | None = None
    table: pd.DataFrame | None = None
    is_held: bool = False
    """Whether it stays on its steps, however fine they are."""

    @classmethod
    def of_range(cls, name: str, given: Range) -> Self:
        low, high, step = float(given.low), float(given.high), given.step
        if step is None:
            return cls([name], low, high)
        n_steps, whole = math.floor((high - low) / step + 1e-9), cls([name], low, high, None, step)
        levels = whole.at(np.arange(n_steps + 1.0), 0) if n_steps < FEW_LEVELS else None
        return cls([name], low, float(whole.at(np.array(n_steps), 0)), levels, step)

    @classmethod
    def of_levels(cls, table: pd.DataFrame, as_labels: bool) -> Self:
        if as_labels or table.dtypes.iloc[0].kind not in "fiu":
            return cls(list(table), 0, len(table) - 1, np.arange(float(len(table))), None, table)  # type: ignore[arg-type]
        levels = np.sort(table.iloc[:, 0].to_numpy(dtype=float))
        return cls(list(table.columns), levels[0], levels[-1], levels)

    @cached_property
    def slides(self) -> bool:
        """Whether it is moved by small amounts, and not from level to level."""
        if self.levels is None or self.is_held:
            return not self.is_held
        gaps = np.diff(self.levels)
        is_fine = len(self.levels) > FEW_LEVELS and bool(np.ptp(gaps) < 1e-6 * gaps[0])
        return self.table is None and is_fine

    @property
    def is_continuous(self) -> bool:
        return self.levels is None and self.step is None

    @property
    def count(self) -> float:
        if self.levels is not None:
            return len(self.levels)
        return math.inf if self.step is None else round((self.high - self.low) / self.step) + 1

    def position(self, values: Floats, decimals: int) -> Floats:
        """Counted in settable values. Those of a continuous axis have so many decimals."""
        if self.levels is not None:
            return np.interp(values, self.levels, np.arange(len(self.levels)))
        return values * 10.0**decimals if self.step is None else (values - self.low) / self.step

    def at(self, positions: Floats, decimals: int) -> Floats:
        """The inverse of `position`, for whole positions."""
        if self.levels is not None:
            return self.levels[positions.clip(0, len(self.levels) - 1).astype(np.intp)]
        if self.step is None:
            values = positions / 10.0**decimals if decimals > 0 else positions * 10.0**-decimals
        else:
            values = self.low + positions * self.step
            # 0.1 + 2 × 0.1 is to be 0.3, but a third is to stay one.
            size = max(abs(self.low), abs(self.high))
            short = np.round(values, 11 - math.floor(math.log10(size)))
            values = np.where(abs(short - values) < 1e-15 * size, short, values)
        return np.asarray(np.clip(values, self.low, self.high) + 0.0)

    def spread(self, count: float) -> Floats:
        """So many evenly spaced values if it slides, and else all its levels."""
        if self.levels is not None and not self.slides:
            return self.levels
        return np.unique(
            self.nearest(np.linspace(self.low, self.high, int(min(count, self.count))))
        )

    def nearest(self, values: Floats) -> Floats:
        return values if self.is_continuous else self.at(self.position(values, 0).round(), 0)

    def columns(self, values: Floats) -> dict[str, Any]:
        if self.table is None:
            return {self.names[0]: values}
        cells = {name: self.table[name].values for name in self.names}
        return {name: each.take(values.astype(np.intp)) for name, each in cells.items()}

    def __str__(self) -> str:
        if self.levels is not None and self.step is None:
            noun = "levels of " + self.names[0] if len(self.names) == 1 else "rows of the table"
            return f"{len(self.levels):,} {noun}"
        steps = f" in steps of {self.step:.10g}" if self.step else ""
        return f"{self.names[0]} from {self.low:.10g} to {self.high:.10g}{steps}"
