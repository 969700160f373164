"""Read the sheets that `evaluate` and `fit` are given."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from designlab.analysis.roles import sheet_column
from designlab.cli.criteria import _contrast
from designlab.cli.experiment import (
    Experiment,
    add_factor_options,
    add_local_options,
    add_model_options,
)
from designlab.command_line import add_file_options
from designlab.errors import DesignError
from designlab.files.names import matching_names

if TYPE_CHECKING:
    import pandas as pd


def add_experiment_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--candidates", dest="table", metavar="TABLE", help="the runs that could be made")
    blocks = parser.add_mutually_exclusive_group().add_argument
    blocks("--block", default="block", metavar="COLUMN", help="the column of blocks (block)")
    blocks("--no-blocks", dest="block", action="store_const", const=None, help="ignore the blocks")
    add_factor_options(parser)
    add_model_options(parser)
    add_local_options(parser)
    add_file_options(parser)


def changed(args: argparse.Namespace, **changes: Any) -> argparse.Namespace:
    return argparse.Namespace(**(vars(args) | changes))


def worksheet(args: argparse.Namespace, path: str) -> str | None:
    """--sheet is for the candidates if they are a workbook, and otherwise for the runs."""
    is_for_table = args.table and args.table.lower().endswith((".xlsx", ".xlsm"))
    return None if is_for_table or not path.lower().endswith((".xlsx", ".xlsm")) else args.sheet


def read_runs(args: argparse.Namespace, experiment: Experiment, path: str) -> Any:
    return experiment.read(path, worksheet(args, path))


def contrasts_from(args: argparse.Namespace) -> list[str | list[float]]:
    return [_contrast(text) for text in args.contrast or ()]


def stacked(sheets: Sequence[tuple[str, Any]]) -> Any:
    """The rows of several files in one table, under the first spelling of each column's name."""
    if len(sheets) == 1:
        return sheets[0][1]
    is_array = [isinstance(sheet, np.ndarray) for _, sheet in sheets]
    if all(is_array):
        return np.concatenate([sheet for _, sheet in sheets])
    if any(is_array):
        raise DesignError("these runs must all be in tables, or all in .npy files")
    import pandas as pd

    frames: list[pd.DataFrame] = []
    for path, sheet in sheets:
        known = [name for frame in frames for name in frame.columns]
        spelled = {
            name: matches[0]
            for name in sheet.columns
            if (matches := matching_names(name, known)) and matches[0] not in sheet.columns
        }
        rows = [f"{line} of {path}" for line in sheet.index]
        frames.append(sheet.rename(columns=spelled).set_axis(rows))
    return pd.concat(frames).rename_axis("row")


def records(frame: pd.DataFrame | None) -> list[dict[Any, Any]] | None:
    """For JSON: one object per row, its index included."""
    if frame is None:
        return None
    name = sheet_column(str(frame.index.name), list(frame.columns))
    return frame.reset_index(names=name).astype(object).to_dict("records")
