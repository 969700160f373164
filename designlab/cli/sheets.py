"""The run sheet, and the rules that keep it from replacing anything of value."""

from __future__ import annotations

import argparse
import itertools
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from designlab.checks import Indices
from designlab.cli import values
from designlab.cli.experiment import Experiment, with_column
from designlab.errors import DesignError
from designlab.files import write_table
from designlab.files.names import listing
from designlab.files.writing import MAX_SHEET_ROWS, columns_lost, replaced_table

if TYPE_CHECKING:
    import pandas as pd

# What the command itself writes, and can write again.
_BOOKKEEPING = ("run", "block", "source_row")


def add_sheet_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("output").add_argument
    add("--out", metavar="FILE", help="write the run sheet, or the weights: .csv, .tsv or .xlsx")
    add("--seed", type=values.whole, default=0, help="for the search and the order of runs (0)")


def require_new_target(path: str | None, inputs: Sequence[str]) -> None:
    """Checked before solving, so that a long search is not wasted."""
    if path is None:
        return
    if os.path.exists(path) and any(os.path.samefile(path, source) for source in inputs):
        raise DesignError(f"{path} is one of the input files; choose another name for the output")
    if os.path.isdir(path) or not os.path.isdir(os.path.dirname(path) or "."):
        raise DesignError(f"cannot write {path}: give a file's name, in a folder that exists")


def require_distinct_sheets(paths: Sequence[str]) -> None:
    """One file may go by several names, such as runs.csv and ./runs.csv."""
    for first, second in itertools.combinations(filter(os.path.exists, paths), 2):
        if os.path.samefile(first, second):
            raise DesignError(f"{second} is given twice, so its runs would count double")


def require_sheet_size(n_runs: float) -> None:
    if n_runs > MAX_SHEET_ROWS:
        raise DesignError(
            f"a run sheet is limited to {MAX_SHEET_ROWS:,} runs, not {n_runs:,.0f}; "
            "leave out --out to see the counts"
        )


def run_sheet(
    experiment: Experiment,
    runs: Indices,
    seed: int,
    *,
    blocks: Indices | None = None,
    first_run: int = 1,
    first_block: int = 1,
) -> pd.DataFrame:
    """One row per run, in a random order within each block, with an empty response."""
    order = np.random.default_rng(seed).permutation(len(runs))
    if blocks is not None:
        order = order[np.argsort(blocks[order], kind="stable")]
    sheet = experiment.runs(runs[order])
    if experiment.model is not None:
        # A table's own results or run numbers must not pass for this sheet's.
        unused = set(sheet.columns) - set(experiment.model.types)
        taken = [name for name in unused if name.casefold() in ("run", "block", "response")]
        sheet = sheet.rename(columns={name: f"{name} (source)" for name in taken})
    if blocks is not None:
        sheet = with_column(sheet, "block", blocks[order] + first_block, first=True)
    sheet = with_column(sheet, "run", np.arange(len(runs)) + first_run, first=True)
    return with_column(sheet, "response", np.nan)


def _blank_sheet_at(path: str) -> bool:
    """True for a run sheet not yet filled in, and False for weights or for no file at all.

    Only those may be replaced, so any other file is refused.
    """
    old = replaced_table(Path(path))
    if old is None:
        return False
    first, last = (old.columns[position].rstrip("_") for position in (0, -1))
    cells = old.iloc[:, -1]
    if (first, last) == ("run", "response") and cells.isna().all():
        if old.iloc[:, 0].dtype.kind != "i":
            raise DesignError(
                f"{path} has a row without a run number, such as a note, which would be lost; "
                "choose another name, or delete the file"
            )
        return True
    if last == "weight" and cells.dtype.kind in "fi" and abs(cells.sum() - 1) < 1e-9:
        return False
    content = "responses" if last == "response" else "data"
    raise DesignError(f"{path} already holds {content}; choose another name, or delete the file")


def require_sheet_target(path: str | None, inputs: Sequence[str]) -> None:
    require_new_target(path, inputs)
    if path is not None:
        _blank_sheet_at(path)


def write_output(frame: pd.DataFrame, path: str) -> None:
    if _blank_sheet_at(path):
        # Results may have been typed into a column of the user's own.
        added = [name for name in columns_lost(frame, Path(path)) if name not in _BOOKKEEPING]
        if added:
            raise DesignError(
                f"{path} holds values in {listing(added)}, which would be lost; "
                "choose another name, or delete the file"
            )
    write_table(frame, path, overwrite=True)
