"""A run sheet as it comes back: the runs with a response, and those still without."""

from __future__ import annotations

import numbers
import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from designlab.allocation import Allocated
from designlab.checks import Floats, Indices, real_array
from designlab.errors import DesignError, warn
from designlab.models.candidate_set import CandidateSet
from designlab.models.family import NORMAL
from designlab.models.joint import JointModel
from designlab.models.model import Model
from designlab.models.transform import EXAMPLES, Transform, transform_in
from designlab.names import find_name, folded, matching_names, sheet_column
from designlab.sheets.columns import BLOCK_COLUMN, RESPONSE, RUN, SOURCE_ROW, blocks_in
from designlab.sheets.groups import Random, grouping_in, linear_only, random_columns
from designlab.sheets.roles import warn_of_results
from designlab.sheets.trials import OPTION, per_trial, require_single_trials
from designlab.strata import INDIVIDUAL, Grouping
from designlab.tables.bookkeeping import is_plot_column
from designlab.tables.columns import as_table, label_text, numbers_in, place
from designlab.tables.series import by_label
from designlab.wording import listing

# Sums of squares must neither overflow nor vanish.
_LARGEST = 1e100


@dataclass(frozen=True)
class Observations:
    candidates: CandidateSet
    table: pd.DataFrame
    """The runs that have a response."""
    name: str
    responses: Floats
    """Per trial, if there are trials, and transformed, if there is a transform."""
    trials: Floats
    blocks: Indices | None
    block_labels: list[str]
    labels: pd.Index[Any]
    """What those runs are called: their number on the sheet, or else their row."""
    missing: list[Any]
    notes: list[str]
    """How the sheet was read."""
    grouping: Grouping | None
    transform: Transform | None = None

    @property
    def title(self) -> str:
        """What is fitted."""
        return self.name if self.transform is None else self.transform.text

    @property
    def measured(self) -> Floats:
        return self.responses if self.transform is None else self.transform.back(self.responses)[0]


def _default_response(model: Model, columns: list[str], named: str | None) -> str:
    """The one `named` by the formula, unless the results went into a run sheet's own column."""
    own = sheet_column(RESPONSE, [factor.name for factor in model.factors])
    if named is None or not matching_names(own, columns):
        return named or own
    own, found = find_name(own, columns), matching_names(named, columns)
    if not found:
        # A left side such as y/x asks for something other than the results as they stand.
        return own if re.fullmatch(r"[\w .]+", named) else named
    position = columns.index(found[0])
    if matching_names(SOURCE_ROW, columns[:position]) and position < columns.index(own):
        raise DesignError(
            f"{found[0]!r} was copied from the table of candidates, and a run sheet takes its new "
            f"results under {own!r}. Name the one to fit (response=, --response)"
        )
    return named


def _cells(table: pd.DataFrame, given: Any, role: str) -> pd.Series[Any]:
    """A column, given by its name or by its values."""
    if isinstance(given, str):
        try:
            return table[find_name(given, table.columns)]
        except DesignError as error:
            is_formula = role == "response" and re.search(r"[(/*^]", given)
            raise DesignError(
                f"{error}. Name the column of the {role} ({role}=, --{role})"
                + f". The transforms that can be undone are like {EXAMPLES}" * bool(is_formula)
            ) from None
    if isinstance(given, list | tuple) and any(isinstance(name, str) for name in given):
        raise DesignError(f"{role} takes numbers, or one column's name; fit several one at a time")
    given = by_label(given, table.index, role)
    values = given.array if isinstance(given, pd.Series) else real_array(given, role)
    if values.shape != (len(table),):
        raise DesignError(
            f"{role} must be a column's name, or one value for each of the {len(table):,} runs, "
            f"but its shape is {values.shape}"
        )
    name = getattr(given, "name", None)
    return pd.Series(values, index=table.index, name=name if isinstance(name, str) else role)


def _asked(model: Model, columns: list[str], response: Any) -> tuple[Any, Transform | None]:
    """The column of results or their values, and the transform that applies to them."""
    left = transform_in(model.response, columns)
    if response is None or isinstance(response, str | int):
        if not response:
            return _default_response(model, columns, left.column if left else model.response), left
        if own := transform_in(response := str(response), columns):
            return own.column, own
    # A Series keeps the name of what it was computed from, so it may be transformed already.
    if left and not isinstance(response, str):
        warn(
            f"the responses are given as values, so they are taken to be {left.text} already. "
            "To have them transformed, and predictions on their own scale, name their column"
        )
        return response, None
    return response, left if left and matching_names(response, [left.column, RESPONSE]) else None


def _transformed(model: Model, responses: pd.Series[float], transform: Transform) -> Floats:
    if model.family is not NORMAL:
        raise DesignError(
            f"the {model.family.name} family has a scale of its own, so fit {responses.name}, "
            f"not {transform.text}"
        )
    values = transform.forward(np.asarray(responses))
    if (wrong := ~(abs(values) <= _LARGEST)).any():
        raise DesignError(
            f"{place(responses, wrong)}: {transform.text} cannot be fitted for "
            f"{responses[wrong].iloc[0]:g}. Logarithms and powers need positive responses; shift "
            "them, as in log(y + 1), or fit them as they are"
        )
    return values


def responses_in(model: Model, table: pd.DataFrame, response: Any) -> pd.Series[float]:
    """NaN for an empty cell. Any other cell must be a number."""
    if response is None or isinstance(response, str | int):
        response = _asked(model, list(table.columns), response)[0]
    cells = _cells(table, response, "response")
    is_factor = matching_names(str(cells.name), [factor.name for factor in model.factors])
    if is_factor and not isinstance(response, str):
        cells = cells.rename("response")  # a Series keeps the name of what it was computed from
    elif is_factor:
        raise DesignError(
            f"{cells.name!r} is the response, so it cannot be a factor too; name the factors in "
            "the model, or exclude it from the candidates"
        )
    is_filled = (cells.notna() & (cells.astype(str).str.strip() != "")).to_numpy()
    values = np.full(len(cells), np.nan)
    try:
        values[is_filled] = numbers_in(cells[is_filled])
    except DesignError as error:
        raise DesignError(f"{error}. For a run without a response, leave the cell empty") from None
    largest = np.abs(values[is_filled]).max(initial=0.0)
    if largest > _LARGEST or 0 < largest < 1 / _LARGEST:
        raise DesignError(f"the responses reach {largest:g}, too far from 1; use other units")
    return pd.Series(values, index=table.index, name=cells.name)


def _require_allowed(model: Model, responses: pd.Series[float]) -> None:
    link = model.family
    if (wrong := ~link.allows(np.asarray(responses))).any():
        is_count = model.family.fixes_noise and float(responses[wrong].iloc[0]) > 0
        raise DesignError(
            f"{place(responses, wrong)}: a {link.name} response must be {link.allowed}, not "
            f"{responses[wrong].iloc[0]:g}" + f"; a count needs its trials {OPTION}" * is_count
        )
    require_single_trials(model, responses)


def _labels(model: Model, table: pd.DataFrame) -> pd.Index[Any]:
    wanted = sheet_column(RUN, [factor.name for factor in model.factors])
    for name in matching_names(wanted, table.columns):
        cells = table[name]
        if cells.notna().all() and cells.is_unique:
            is_whole = cells.dtype.kind in "iuf" and not (cells % 1).any()
            return pd.Index(cells.astype(int) if is_whole else cells.map(label_text), name="run")
    return table.index.to_flat_index().rename("row")


def _table_of(candidates: CandidateSet, design: Allocated) -> pd.DataFrame:
    """A row for each of the design's runs, in their own order."""
    runs = design._allocation.one_by_one("a design that is fitted").under(candidates)
    assert runs.settings is not None
    used = list(candidates.described().types)
    added = {} if runs.blocks is None else {BLOCK_COLUMN: runs.blocks}
    if runs.grouping is not None:
        added |= zip(runs.grouping.names, runs.grouping.labels.T, strict=True)
    if INDIVIDUAL in added:
        added[SOURCE_ROW] = added[INDIVIDUAL]
    own = {RUN, BLOCK_COLUMN, RESPONSE, *added}
    table = runs.settings.drop(
        columns=[
            name
            for name in runs.settings
            if name not in used and (folded(str(name)) in own or is_plot_column(name))
        ]
    )
    return table.assign(**{sheet_column(name, used): cells + 1 for name, cells in added.items()})


def observations_of(
    candidates: CandidateSet,
    model: Model,
    sheet: Any,
    response: Any,
    block: str | None,
    trials: Any,
    random: Random,
) -> Observations:
    if isinstance(sheet, Allocated) and (response is None or isinstance(response, str)):
        raise DesignError(
            "a design has no responses; give them as response=, in the order of its runs"
        )
    table = as_table(_table_of(candidates, sheet) if isinstance(sheet, Allocated) else sheet)
    if isinstance(sheet, Allocated):
        # A Series that was computed from the runs' settings bears the candidates' labels.
        if isinstance(response, pd.Series) and response.index.equals(table.index):
            response = response.reset_index(drop=True)
        table = table.reset_index(drop=True)
    response, transform = _asked(model, list(table.columns), response)
    responses = responses_in(model, table, response)
    name, is_filled = str(responses.name), responses.notna().to_numpy()
    if not is_filled.any():
        raise DesignError(f"the column {name!r} is empty; fill in the responses first")
    labels, done, responses = _labels(model, table), table[is_filled], responses[is_filled]
    columns = random_columns(candidates, done, random, block)
    grouping = grouping_in(candidates, done, columns, block)
    grouping = linear_only(model.is_linear, grouping, random is not None)
    blocks, block_labels, note = blocks_in(candidates, done, block, columns)
    values, sizes, notes = np.asarray(responses), np.ones(len(done)), [note]
    if transform is not None:
        values = _transformed(model, responses, transform)
    if trials is None:
        _require_allowed(model, responses)
    else:
        given = np.full(len(table), trials) if isinstance(trials, numbers.Real) else trials
        cells = _cells(table, given, "trials")[is_filled]
        sizes = numbers_in(cells)
        values, words = per_trial(model, responses, pd.Series(sizes, cells.index, name=cells.name))
        notes.append(
            f"{name} is read as {words}, {sizes.sum():,.10g} in all; the model is for one."
        )
    formula = model.predictor.formula
    if (
        formula and name in candidates.domain.names
    ):  # the candidates are a table of results, such as this sheet
        factors = [factor for factor in formula.unnamed_factors if factor in done]
        warn_of_results(done, factors, name)
    missing = labels[~is_filled].tolist()
    return Observations(
        candidates,
        done,
        name,
        values,
        sizes,
        blocks,
        block_labels,
        labels[is_filled],
        missing,
        notes,
        grouping,
        transform,
    )


def joint_observations(
    candidates: CandidateSet, model: JointModel, sheet: Any, response: Any, block: str | None
) -> Observations:
    """With a column of responses for each of the model's, and NaN for an empty cell."""
    table = as_table(
        _table_of(candidates, sheet).reset_index(drop=True)
        if isinstance(sheet, Allocated)
        else sheet
    )
    given = model.responses if response is None else response
    if isinstance(given, pd.DataFrame) and set(model.responses) <= set(given):
        given = given[list(model.responses)]
    columns = [given] if isinstance(given, str) else list(np.asarray(given).T)
    if len(columns) != len(model.responses):
        raise DesignError(
            f"response must give a column for each of {listing(model.responses)}, by its name or "
            "as an array of runs × responses"
        )
    values = np.column_stack([responses_in(model, table, each) for each in columns])
    is_filled, labels = ~np.isnan(values).all(axis=1), _labels(model, table)
    if model.noise_root is None:
        is_filled &= np.nan_to_num(values).any(axis=1)
    if not is_filled.any():
        raise DesignError(f"{listing(model.responses)} are empty; fill in the responses first")
    done, values, sizes = table[is_filled], values[is_filled], np.ones(is_filled.sum())
    if blocks_in(candidates, done, block, [])[0] is not None or random_columns(
        candidates, done, None, block
    ):
        raise DesignError(
            "several responses cannot be fitted in blocks or plots; to ignore those, pass "
            "block=None (--no-blocks)"
        )
    if model.noise_root is None:
        if (wrong := ~((values >= 0) & (values % 1 == 0)).all(axis=1)).any():
            raise DesignError(
                f"{place(done, wrong)}: a multinomial run needs the count of every outcome: a "
                "whole number and not a share, and 0 for one that did not occur"
            )
        values = values / (sizes := values.sum(axis=1))[:, None]
    name, missing = listing(model.responses), labels[~is_filled].tolist()
    return Observations(
        candidates, done, name, values, sizes, None, [], labels[is_filled], missing, [], None
    )
