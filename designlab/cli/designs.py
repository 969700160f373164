"""Read the sheets that `evaluate` and `fit` are given, and find their candidates."""

from __future__ import annotations

import argparse
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from designlab.analysis.runs import sheet_column
from designlab.cli.criteria import _contrast
from designlab.cli.experiment import (
    Experiment,
    add_factor_options,
    add_local_options,
    add_model_options,
    is_array_file,
    read_file,
)
from designlab.command_line import add_file_options
from designlab.errors import DesignError, naming
from designlab.files.names import folded, listing, matching_names

if TYPE_CHECKING:
    import pandas as pd

MAX_COMBINATIONS = 2_000_000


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


def _worksheet(args: argparse.Namespace, path: str) -> str | None:
    """--sheet is for the candidates if they are a workbook, and otherwise for the runs."""
    is_for_table = args.table and args.table.lower().endswith((".xlsx", ".xlsm"))
    return None if is_for_table or not path.lower().endswith((".xlsx", ".xlsm")) else args.sheet


def read_runs(args: argparse.Namespace, experiment: Experiment, path: str) -> Any:
    return experiment.read(path, _worksheet(args, path))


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


def experiment_for(
    args: argparse.Namespace, paths: Sequence[str], response: str | None = None
) -> tuple[Experiment, str]:
    """The candidates, and their echo. If the options give none, they follow from the sheets."""
    if args.table or args.factor or args.mixture or not paths:
        if not (args.table or args.factor or args.mixture):
            raise DesignError("give a DESIGN, or the candidates by --candidates or --factor")
        # A sheet may be its own table of candidates, and then its bookkeeping is no factor.
        roles = [response or "response", "response"]
        if args.table in paths and not is_array_file(args.table):
            roles += _bookkeeping(
                read_file(args, args.table, sheet=args.sheet), args.block, response
            )
        experiment = Experiment(args, exclude=roles)
        return experiment, str(experiment)
    if any(map(is_array_file, paths)):
        raise DesignError("a design in a .npy file needs its candidates, by --candidates")
    sheets = [(path, read_file(args, path, sheet=_worksheet(args, path))) for path in paths]
    with naming(paths[0]):
        # Only the factors are wanted yet, and the runs alone need not support every term.
        loose = changed(args, where=None, drop_aliased=True)
        roles = _bookkeeping(sheets[0][1], args.block, response)
        found = Experiment(loose, roles, frame=sheets[0][1]).candidates
    table = _factor_columns(sheets, found.types)
    levels = {name: table[name].drop_duplicates().sort_values().tolist() for name in table.columns}
    numbers = [name for name, kind in found.types.items() if kind == "number"]
    size = math.prod(map(len, levels.values()))
    typed = changed(
        args, category=[name for name in found.types if name not in numbers], number=None
    )
    if args.variance or not levels or size > MAX_COMBINATIONS or _is_blend(table[numbers]):
        everything = stacked(sheets)
        unused = [name for name in roles if name not in found.types]
        frame = everything.drop(columns=unused).assign(**table)
        frame = frame[~table.duplicated().to_numpy()] if levels else frame
        others = [name for name in frame.columns if name not in found.types]
        experiment, source = Experiment(typed, others, frame=frame), "the distinct runs"
    else:
        experiment = Experiment(changed(typed, factor=list(levels.items())))
        source = "every combination of the levels"
    note = f"No candidates were given, so they are {source} in the file{'s' * (len(paths) > 1)}."
    known = ("run", "block", "source_row", "response", "count", "weight")
    others = [name for name in sheets[0][1].columns if name not in found.types]
    if others := [name for name in others if folded(name).rstrip("_") not in known]:
        note += f"\nNot factors: {listing(others)}."
    return experiment, f"{experiment}\n{note}"


def _bookkeeping(sheet: pd.DataFrame, block: str | None, response: str | None) -> list[str]:
    """The columns that are no factors. One with underscores stands in for the plain name."""
    names = [str(name) for name in sheet.columns]
    roles = ["run", "block", "source_row", "response", response or "response", block or "block"]
    roles += [] if matching_names("run", names) else ["count", "weight"]
    found = [name for name in names if name.endswith(" (source)")]
    for role in roles:
        spellings = [name for name in names if folded(name).rstrip("_") == folded(role).rstrip("_")]
        found += sorted(spellings, key=len)[-1:]
    # People add remarks and further results to the right of a run sheet's response.
    last = max(map(names.index, found), default=0)
    if folded(names[0]) == "run" and folded(names[last]) == "response" and last >= len(set(found)):
        found += names[last + 1 :]
    return list(dict.fromkeys(found))


def _factor_columns(sheets: Sequence[tuple[str, Any]], types: dict[str, str]) -> pd.DataFrame:
    from designlab.candidates.columns import checked_frame, describe
    from designlab.files.names import find_name

    checked = []
    for path, sheet in sheets:
        with naming(path):
            cells = {name: sheet[find_name(name, sheet.columns)].rename(name) for name in types}
            columns = [describe(cells[name], kind) for name, kind in types.items()]
            checked.append((path, checked_frame(sheet, columns)))
    table: pd.DataFrame = stacked(checked)
    for name in (name for name, kind in types.items() if kind == "category"):
        labels = table[name].astype(object)
        table[name] = describe(labels, "label" if len(sheets) > 1 else "category").checked(labels)
    return table


def _is_blend(numbers: pd.DataFrame) -> bool:
    """Whether some of the columns add up to a constant, which other combinations would not."""
    values = numbers.drop_duplicates().to_numpy(dtype=float)
    if values.shape[1] < 2 or len(values) < values.shape[1] or (values < 0).all(axis=0).any():
        return False
    shares = np.linalg.lstsq(values, np.ones(len(values)))[0]
    parts = shares > 0.5 * shares.max()
    totals = values[:, parts].sum(axis=1)
    return bool(parts.sum() > 1 and np.ptp(totals) <= 0.011 * totals.min())


def records(frame: pd.DataFrame | None) -> list[dict[Any, Any]] | None:
    """For JSON: one object per row, its index included."""
    if frame is None:
        return None
    name = sheet_column(str(frame.index.name), list(frame.columns))
    return frame.reset_index(names=name).astype(object).to_dict("records")
