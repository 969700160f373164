"""The candidates of `evaluate` and `fit`, which follow from the sheets if no option gives them."""

from __future__ import annotations

import argparse
import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from designlab.analysis.blends import are_blends
from designlab.analysis.display import counted
from designlab.analysis.model import Model
from designlab.analysis.roles import block_column, warn_of_results
from designlab.candidates.bookkeeping import bookkeeping, columns_for
from designlab.cli.designs import changed, read_runs, stacked, worksheet
from designlab.cli.experiment import Experiment, is_array_file, read_file
from designlab.errors import DesignError, naming, warn
from designlab.files.names import find_name, folded, listing, matching_names

if TYPE_CHECKING:
    import pandas as pd

MAX_COMBINATIONS = 2_000_000
_OWN = ("run", "block", "source_row", "response")


@dataclass(frozen=True)
class Setup:
    experiment: Experiment
    implied: str | None = None
    """What the candidates are, if they were not given."""
    set_aside: Sequence[str] = ()

    def __str__(self) -> str:
        lines = [str(self.experiment)]
        lines += [f"No candidates were given, so they are {self.implied}."] * bool(self.implied)
        lines += [f"Not factors: {listing(self.set_aside)}."] * bool(self.set_aside)
        return "\n".join(lines)

    def summary(self) -> dict[str, Any]:
        return self.experiment.summary() | {
            "n_candidates": len(self.experiment),
            "implied_candidates": self.implied,
            "set_aside": list(self.set_aside),
        }


def setup_for(args: argparse.Namespace, paths: Sequence[str]) -> Setup:
    is_given = args.table or args.factor or args.mixture
    if not (is_given or paths):
        raise DesignError("give a DESIGN, or the candidates by --candidates or --factor")
    if not is_given and any(map(is_array_file, paths)):
        raise DesignError("a design in a .npy file needs its candidates, by --candidates")
    tables = [path for path in paths if not is_array_file(path)]
    sheets = [(path, read_file(args, path, sheet=worksheet(args, path))) for path in tables]
    if is_given:
        # A sheet may be its own table of candidates, and then its bookkeeping is no factor.
        roles = ["response", *_named_columns(args)]
        roles += _roles(args, dict(sheets)[args.table]) if args.table in tables else []
        experiment, implied = Experiment(args, exclude=roles), None
    else:
        experiment, implied = _implied(args, sheets)
    if experiment.model is None or not sheets:
        return Setup(experiment)
    model, sheet = Model(experiment.model), sheets[0][1]
    with naming(sheets[0][0]):
        used = [model.named_response, block_column(model, sheet, args.block), *_named_columns(args)]
    if args.command == "evaluate" and not columns_for("run order", sheet):
        used += ["count", "weight"]
    known = {folded(name).rstrip("_") for name in (*_OWN, *used, *experiment.model.types) if name}
    others = [name for name in sheet.columns if folded(name).rstrip("_") not in known]
    return Setup(experiment, implied, others)


def _named_columns(args: argparse.Namespace) -> list[str]:
    given = (getattr(args, option, None) for option in ("response", "trials"))
    return [name for name in given if isinstance(name, str)]


def _roles(args: argparse.Namespace, sheet: pd.DataFrame) -> list[str]:
    """The columns that are no factors. One with underscores stands in for the plain name."""
    names, found = list(sheet.columns), list(bookkeeping(sheet))
    roles = [*_OWN, args.block or "block", *_named_columns(args)]
    if not columns_for("run order", sheet) and not matching_names("run", names):
        roles += ["count", "weight"]
    for role in roles:
        spellings = [name for name in names if folded(name).rstrip("_") == folded(role).rstrip("_")]
        found += sorted(spellings, key=len)[-1:]
    return list(dict.fromkeys([*found, *(name for name in names if name.endswith(" (source)"))]))


def _factors(args: argparse.Namespace, sheet: pd.DataFrame) -> dict[str, str]:
    """Their types. Only these are wanted yet, and the runs alone need not support every term."""
    loose = changed(args, drop_aliased=True, coding="raw", family=None, parameters=None)
    roles, names = _roles(args, sheet), list(sheet.columns)
    left = args.model.rpartition("~")[0].strip(" `") if args.model else ""
    wanted = (getattr(args, "response", None), left, "response")
    response = next((m for name in wanted if name for m in matching_names(name, names)), None)
    is_run_sheet = bool(bookkeeping(sheet)) or folded(names[0]) == "run"
    if response and set(names[: names.index(response)]) - set(roles):
        # People add remarks and further results to the right of a run sheet's response.
        beyond = names[names.index(response) + 1 :]
        is_unusable = sheet.isna().any() | (sheet.nunique() == 1)
        roles += [name for name in beyond if is_run_sheet or is_unusable[name]]
    found = _read_as_model(loose, roles, sheet)
    factors = Model(found).unnamed_factors
    # Another program's sheet ends in its results, so it has some there even if none is named.
    is_factor = bool(response) or all(folded(name) in _OWN for name in bookkeeping(sheet))
    results = warn_of_results(sheet, factors, response, is_factor=is_factor)
    return {name: kind for name, kind in found.types.items() if is_factor or name not in results}


def _read_as_model(args: argparse.Namespace, roles: list[str], sheet: pd.DataFrame) -> Any:
    """On all the runs, unless only those that --where keeps make numbers of some column."""
    kept = None
    with suppress(DesignError):
        kept = Experiment(args, roles, frame=sheet).model if args.where else None
    try:
        found = Experiment(changed(args, where=None), roles, frame=sheet).candidates
    except DesignError:
        if kept is None:
            raise
        return kept
    types = {} if kept is None else kept.types
    return kept if any(found.types.get(name, t) != t for name, t in types.items()) else found


def _implied(args: argparse.Namespace, sheets: Sequence[tuple[str, Any]]) -> tuple[Experiment, str]:
    with naming(sheets[0][0]):
        types = _factors(args, sheets[0][1])
    try:
        table = _factor_columns(sheets, types)
    except DesignError:
        sheets = [(path, _within(args, sheet)) for path, sheet in sheets]
        table = _factor_columns(sheets, types)
    levels = {name: table[name].drop_duplicates().sort_values().tolist() for name in table.columns}
    numbers = [name for name, kind in types.items() if kind == "number"]
    typed = changed(args, category=[name for name in types if name not in numbers], number=None)
    place = f"in the file{'s' * (len(sheets) > 1)}"
    is_large = math.prod(map(len, levels.values())) > MAX_COMBINATIONS
    # Other combinations of a blend's proportions would not add up.
    if args.variance or not levels or is_large or are_blends(table[numbers].to_numpy(dtype=float)):
        unused = [name for name in _roles(args, sheets[0][1]) if name not in types]
        frame = stacked(sheets).drop(columns=unused).assign(**table)
        frame = frame[~table.duplicated().to_numpy()] if levels else frame
        others = [name for name in frame.columns if name not in types]
        return Experiment(typed, others, frame=frame), f"the distinct runs {place}"
    experiment = Experiment(changed(typed, factor=list(levels.items())))
    return experiment, f"every combination of the levels {place}"


def _factor_columns(sheets: Sequence[tuple[str, Any]], types: dict[str, str]) -> pd.DataFrame:
    from designlab.candidates.columns import checked_frame, describe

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


def _within(args: argparse.Namespace, sheet: pd.DataFrame) -> pd.DataFrame:
    """The runs that meet --where, or all if it cannot be tested on them."""
    names = ("where", "where_tolerance")
    bare = dict.fromkeys(vars(args)) | {name: getattr(args, name) for name in names}
    with suppress(DesignError):
        kept = Experiment(argparse.Namespace(**bare | {"model": "1", "coding": "raw"}), frame=sheet)
        return sheet[sheet.index.isin(kept.candidates.settings().index)]
    return sheet


def runs_in(args: argparse.Namespace, experiment: Experiment, path: str) -> Any:
    """Runs that --where rules out still count, unless the model has no value at some of them."""
    try:
        return read_runs(args, experiment, path)
    except DesignError as error:
        if not args.where or experiment.model is None or is_array_file(path):
            raise
        labels = [name for name, kind in experiment.model.types.items() if kind == "category"]
        sheet = read_file(args, path, text=labels, sheet=worksheet(args, path))
        kept = _within(args, sheet)
        with naming(path):
            experiment.model.prediction_rows(kept)
        warn(
            f"--where leaves out {counted(len(sheet) - len(kept), 'run')}, since the model does "
            f"not cover them all ({error}). To use them, correct that cell or drop the condition"
        )
        return kept
