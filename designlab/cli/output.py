"""What the commands print: text for people, and the same for programs."""

import argparse
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib import metadata
from typing import Any

import pandas as pd

from designlab.sheets.columns import sheet_column


@dataclass(frozen=True)
class Output:
    text: str
    data: Mapping[str, Any]


_ROWS_SHOWN = 100


def _number_text(number: float) -> str:
    """Seven digits, but all of a whole number, as timestamps may differ only in the last."""
    return f"{number:.0f}" if 1e7 <= abs(number) < 1e15 else f"{number:.7g}"


def table_text(frame: pd.DataFrame) -> str:
    shown = frame.head(_ROWS_SHOWN).to_string(index=False, float_format=_number_text, na_rep="")
    if len(frame) > _ROWS_SHOWN:
        return f"{shown}\n... and {len(frame) - _ROWS_SHOWN:,} more; --out writes them all"
    return shown


def provenance(seed: int | None = None, restarts: int | None = None) -> Output:
    """The version, and the options that chance depends on. None is for one that played no part."""
    options = {"seed": seed, "restarts": restarts}
    flags = " ".join(f"--{name} {value}" for name, value in options.items() if value is not None)
    version = metadata.version("designlab")
    text = f"designlab {version}, with {flags}" if flags else f"designlab {version}"
    return Output(text, options | {"version": version})


def reported(args: argparse.Namespace, preface: str, chapters: Callable[[Any], Any]) -> str | None:
    """Write the page, if one is asked for. `chapters` gets the module, which is slow to load."""
    if args.report is None:
        return None
    from designlab.present import report

    title, content = chapters(report)
    report.write_page(args.report, title, content, preface)
    return f"Wrote the report to {args.report}."


def records(frame: pd.DataFrame | None) -> list[dict[Any, Any]] | None:
    """For JSON: one object per row, its index included."""
    if frame is None:
        return None
    name = sheet_column(str(frame.index.name), list(frame.columns))
    return frame.reset_index(names=name).astype(object).to_dict("records")
