"""What a command prints: text for people, and JSON for programs."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    import pandas as pd

_ROWS_SHOWN = 100


@dataclass(frozen=True)
class Output:
    text: str
    data: Mapping[str, Any]


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _plain(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(entry) for entry in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def as_json(data: Mapping[str, Any]) -> str:
    """Strict JSON: NaN and infinity become null, and dates become text."""
    return json.dumps(_plain(data), default=str)


def labelled(lines: Sequence[tuple[str, str]]) -> str:
    width = max(10, *(len(label) for label, _ in lines))
    return "\n".join(f"{label:<{width}}  {text}" for label, text in lines)


def _number_text(number: float) -> str:
    """Seven digits, but all of a whole number, as timestamps may differ only in the last."""
    return f"{number:.0f}" if 1e7 <= abs(number) < 1e15 else f"{number:.7g}"


def table_text(frame: "pd.DataFrame") -> str:
    shown = frame.head(_ROWS_SHOWN).to_string(index=False, float_format=_number_text, na_rep="")
    if len(frame) > _ROWS_SHOWN:
        return f"{shown}\n... and {len(frame) - _ROWS_SHOWN:,} more; --out writes them all"
    return shown


def paragraphs(*parts: str | None) -> str:
    return "\n\n".join(filter(None, parts))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
