"""Tables of numbers as tables of text."""

import math
from collections.abc import Sequence
from typing import TypeAlias

import pandas as pd

from designlab.wording import number_text

Part: TypeAlias = "str | pd.DataFrame"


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


def facts(lines: Sequence[tuple[str, str]]) -> pd.DataFrame:
    """Labelled lines, as a table without headings."""
    return pd.DataFrame(list(lines), columns=["", ""])


def aligned(frame: pd.DataFrame) -> str:
    rows = [list(map(str, frame.columns)), *frame.to_numpy().tolist()]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])] for row in rows)
    return "\n".join("  ".join(cells).rstrip() for cells in lines)
