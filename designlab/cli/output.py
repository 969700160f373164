"""What the commands print: text for people, and the same for programs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib import metadata
from typing import Any

import pandas as pd

from designlab.cli.setup import Setup
from designlab.names import sheet_column


@dataclass(frozen=True)
class Output:
    text: str
    data: Mapping[str, Any]


_ROWS_SHOWN, _ROWS_BESIDE_A_FILE, _START_OF_A_FILE = 100, 20, 10


def _number_text(number: float) -> str:
    """Seven digits, but all of a whole number, as timestamps may differ only in the last."""
    return f"{number:.0f}" if 1e7 <= abs(number) < 1e15 else f"{number:.7g}"


def table_text(frame: pd.DataFrame, file: str | None = None) -> str:
    """Only the start of a long table, which is shorter still if a `file` holds it all."""
    most = _ROWS_SHOWN
    if file is not None and len(frame) > _ROWS_BESIDE_A_FILE:
        most = _START_OF_A_FILE
    shown = frame.head(most).to_string(index=False, float_format=_number_text, na_rep="")
    rest = "--out writes them all" if file is None else f"{file} has them all"
    return shown + f"\n... and {len(frame) - most:,} more; {rest}" * (len(frame) > most)


def provenance(seed: int | None = None, restarts: int | None = None) -> Output:
    """The version, and the options that chance depends on. None is for one that played no part."""
    options = {"seed": seed, "restarts": restarts}
    flags = " ".join(f"--{name} {value}" for name, value in options.items() if value is not None)
    version = metadata.version("designlab")
    text = f"designlab {version}, with {flags}" if flags else f"designlab {version}"
    return Output(text, options | {"version": version})


def reported(setup: Setup, page: Callable[[Any], Any]) -> str | None:
    """Write the report, if one is asked for. `page` gets the module, which is slow to load."""
    if (path := setup.args.report) is None:
        return None
    from designlab.present import pages, report

    report.write_page(path, page(pages), setup.candidates, setup.notes, setup.args.memory.losses)
    return f"Wrote the report to {path}."


def records(frame: pd.DataFrame | None) -> list[dict[Any, Any]] | None:
    """For JSON: one object per row, its index included."""
    if frame is None:
        return None
    name = sheet_column(str(frame.index.name), list(frame.columns))
    return frame.reset_index(names=name).astype(object).to_dict("records")
