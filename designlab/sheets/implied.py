"""The candidates that follow from sheets of runs, when no others are given."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, Unpack

import pandas as pd

from designlab.errors import DesignError, naming
from designlab.models.blends import are_blends
from designlab.models.candidate_set import CandidateSet
from designlab.models.candidates import Candidates, Options
from designlab.models.conditions import Conditions
from designlab.models.curves import is_written_mean
from designlab.models.guesses import Guesses
from designlab.models.transform import column_behind
from designlab.names import find_name, folded, matching_names
from designlab.sheets.columns import (
    MOVED_ASIDE,
    OWN_COLUMNS,
    REPEATS,
    RESPONSE,
    RUN,
    block_column,
    plain_name,
)
from designlab.sheets.groups import Random, random_columns
from designlab.sheets.pooling import stacked
from designlab.sheets.roles import warn_of_results
from designlab.tables.bookkeeping import bookkeeping, columns_for
from designlab.tables.columns import as_table, checked_frame, describe

MAX_COMBINATIONS = 2_000_000
Sheets = Mapping[str, pd.DataFrame]


def implied_candidates(
    runs: pd.DataFrame | Sheets,
    model: str,
    *,
    response: str | None = None,
    where: Any = None,
    **options: Unpack[Options],
) -> Candidates:
    """Every combination of the levels in a sheet, or in {name: sheet}, to evaluate or fit it on.

    They are the distinct runs instead for a mixture, with a `variance`, or past 2,000,000
    combinations. A named model passes over `response`, `exclude` and the sheet's bookkeeping.
    """
    is_several = isinstance(runs, Mapping) and all(
        isinstance(each, pd.DataFrame) for each in runs.values()
    )
    given: Any = runs if is_several and len(runs) else {"the runs": runs}
    sheets = {name: as_table(sheet) for name, sheet in given.items()}
    with naming(first := next(iter(sheets))):
        if sheets[first].columns.empty:
            raise DesignError("the table has no columns")
        response = response and column_behind(response, sheets[first].columns)
        for name in filter(None, [*options.get("exclude", ()), response]):
            find_name(name, sheets[first].columns)
        types = _factors(sheets[first], model, response, where, options)
    try:
        table = _factor_columns(sheets, types)
    except DesignError:
        sheets = {name: runs_within(sheet, where, options) for name, sheet in sheets.items()}
        table = _factor_columns(sheets, types)
    levels = {name: table[name].drop_duplicates().sort_values().tolist() for name in table.columns}
    numbers = [name for name, kind in types.items() if kind == "number"]
    named = [*options.get("exclude", ()), response]
    options |= {"types": {name: "category" for name in types if name not in numbers}, "exclude": ()}
    is_large = math.prod(map(len, levels.values())) > MAX_COMBINATIONS
    # Other combinations of a blend's proportions would not add up.
    is_blend = are_blends(table[numbers].to_numpy(dtype=float))
    if levels and options.get("variance") is None and not (is_large or is_blend):
        return Candidates.from_factors(levels, model, where, **options)
    unused = [name for name in not_factors(sheets[first], named) if name not in types]
    frame = stacked(sheets).drop(columns=unused).assign(**table)
    frame = frame[~table.duplicated().to_numpy()] if levels else frame
    options["exclude"] = [name for name in frame.columns if name not in types]
    return Candidates.from_table(frame, model, where=where, **options)


def not_factors(sheet: pd.DataFrame, named: Sequence[str | None]) -> list[str]:
    """The bookkeeping, and these columns. One with underscores stands in for the plain name."""
    names, found = list(sheet.columns), list(bookkeeping(sheet))
    is_run_sheet = columns_for("run order", sheet) or matching_names(RUN, names)
    for role in (*OWN_COLUMNS, *filter(None, named), *(() if is_run_sheet else REPEATS)):
        found += sorted((name for name in names if plain_name(name) == plain_name(role)), key=len)[
            -1:
        ]
    return list(dict.fromkeys([*found, *(name for name in names if name.endswith(MOVED_ASIDE))]))


def _factors(
    sheet: pd.DataFrame, model: str, named: str | None, where: Any, options: Options
) -> dict[str, str]:
    """Their types. Only these are wanted yet, and the runs alone need not support every term."""
    roles, names = not_factors(sheet, [*options.get("exclude", ()), named]), list(sheet.columns)
    left = column_behind(str(model).rpartition("~")[0].strip(), names).strip("`")
    wanted = (named, left, RESPONSE)
    response = next((m for name in wanted if name for m in matching_names(name, names)), None)
    is_run_sheet = bool(bookkeeping(sheet)) or folded(names[0]) == RUN
    if response and set(names[: names.index(response)]) - set(roles):
        # People add remarks and further results to the right of a run sheet's response.
        is_unusable = sheet.isna().any() | (sheet.nunique() == 1)
        roles += [
            name for name in names[names.index(response) + 1 :] if is_run_sheet or is_unusable[name]
        ]
    loose = options | Options(
        drop_aliased=True, coding="raw", family=None, parameters=None, exclude=roles
    )
    guess = options.get("parameters")
    if is_written_mean(model, guess._one(0) if isinstance(guess, Guesses) else guess, names):
        loose |= Options(family=options.get("family"), parameters=guess)
    found = _read_as_model(partial(Candidates.from_table, sheet, model, **loose), where)
    formula = found._model.predictor.formula
    # Another program's sheet ends in its results, so it has some there even if none is named.
    is_factor = bool(response) or all(folded(name) in OWN_COLUMNS for name in bookkeeping(sheet))
    results = warn_of_results(
        sheet, formula.unnamed_factors if formula else [], response, is_factor=is_factor
    )
    return {name: kind for name, kind in found.types.items() if is_factor or name not in results}


def _read_as_model(build: Callable[..., Candidates], where: Any) -> Candidates:
    """On all the runs, unless only those that `where` keeps make numbers of some column."""
    kept = None
    with suppress(DesignError):
        kept = build(where=where) if where else None
    try:
        found = build()
    except DesignError:
        if kept is None:
            raise
        return kept
    return (
        kept
        if kept and any(found.types.get(name, t) != t for name, t in kept.types.items())
        else found
    )


def _factor_columns(sheets: Sheets, types: dict[str, str]) -> pd.DataFrame:
    checked = {}
    for path, sheet in sheets.items():
        with naming(path):
            cells = {name: sheet[find_name(name, sheet.columns)].rename(name) for name in types}
            columns = [describe(cells[name], kind) for name, kind in types.items()]
            checked[path] = checked_frame(sheet, columns)
    table: pd.DataFrame = stacked(checked)
    for name in (name for name, kind in types.items() if kind == "category"):
        labels = table[name].astype(object)
        table[name] = describe(labels, "label" if len(sheets) > 1 else "category").checked(labels)
    return table


def runs_within(sheet: pd.DataFrame, where: Any, options: Options) -> pd.DataFrame:
    """The runs that meet `where`, or all if it leaves none or cannot be tested on them."""
    with suppress(DesignError):
        inside = Conditions(where or [], list(sheet.columns), options.get("tolerance", 0.0)).select(
            sheet, {}
        )
        return sheet[inside] if inside.any() else sheet
    return sheet


def unused_columns(
    candidates: CandidateSet,
    sheet: pd.DataFrame,
    block: str | None,
    random: Random,
    named: Sequence[str],
    has_repeats: bool,
) -> list[str]:
    """Those that play no part when the sheet is read against these candidates."""
    response = column_behind(candidates.model.response or "", sheet.columns)
    used = [*OWN_COLUMNS, *named, response, block_column(candidates, sheet, block)]
    used += random_columns(candidates, sheet, random, block)
    used += REPEATS if has_repeats and not columns_for("run order", sheet) else ()
    known = {plain_name(name) for name in (*used, *candidates.described().types) if name}
    return [name for name in sheet.columns if plain_name(name) not in known]
