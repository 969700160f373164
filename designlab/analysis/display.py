"""One layout of a result, for the terminal, a notebook and the report."""

from __future__ import annotations

import html
import math
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, TypeAlias

from designlab.solution import percent_down

if TYPE_CHECKING:
    import pandas as pd

Part: TypeAlias = "str | pd.DataFrame"


def number_text(value: object, digits: int = 4) -> str:
    if not isinstance(value, float):
        return str(value)
    if math.isnan(value):
        return "-"
    return f"{value:.0f}" if 10**digits - 0.5 <= abs(value) < 1e12 else f"{value:.{digits}g}"


def percent_text(share: float) -> str:
    return "-" if math.isnan(share) else f"{share:.1%}"


def bound_text(efficiency: float) -> str:
    return percent_down(efficiency, 2)


def counted(number: float, noun: str) -> str:
    return f"{number:,.10g} {noun}{'s' * (number != 1)}"


def as_text(frame: pd.DataFrame, digits: int = 4) -> pd.DataFrame:
    """Cells as they are shown, with the index as the first column if it has a name."""
    if frame.index.name is not None:
        frame = frame.reset_index(allow_duplicates=True)
    return frame.astype(object).map(number_text, digits=digits)


def as_precise_text(frame: pd.DataFrame) -> pd.DataFrame:
    """For estimates in the first column: each row gets the digits that its std_error calls for."""
    text = as_text(frame, 5)
    if "std_error" not in frame:
        return text
    ratios = (frame.iloc[:, 0].abs() / frame["std_error"]).tolist()
    names = [frame.columns[0], *(name for name in frame if str(name).endswith(("low", "high")))]
    for name in names:
        text[name] = [
            number_text(value, max(5, math.ceil(math.log10(ratio)) + 2) if 1 < ratio < 1e13 else 5)
            for value, ratio in zip(frame[name].tolist(), ratios, strict=True)
        ]
    return text


def _aligned(frame: pd.DataFrame) -> str:
    rows = [list(map(str, frame.columns)), *frame.to_numpy().tolist()]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])] for row in rows)
    return "\n".join("  ".join(cells).rstrip() for cells in lines)


class Summary(ABC):
    """A result that shows itself as paragraphs and tables of text."""

    @abstractmethod
    def _parts(self) -> list[Part]: ...

    def __repr__(self) -> str:
        parts = (part if isinstance(part, str) else _aligned(part) for part in self._parts())
        return "\n\n".join(filter(None, parts))

    def _repr_html_(self) -> str:
        return "".join(
            f"<pre>{html.escape(part)}</pre>"
            if isinstance(part, str)
            else part.to_html(index=False, border=0)
            for part in self._parts()
            if len(part)
        )
