"""A run sheet as it comes back: the runs with a response, and those still without."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from designlab.analysis.model import Model
from designlab.analysis.response import link_of
from designlab.analysis.runs import blocks_in, sheet_column
from designlab.checks import Floats, Indices
from designlab.errors import DesignError
from designlab.files.names import find_name, listing, matching_names

if TYPE_CHECKING:
    import pandas as pd


# Sums of squares must neither overflow nor vanish.
_LARGEST = 1e100


@dataclass(frozen=True)
class Observations:
    table: pd.DataFrame
    """The runs that have a response."""
    name: str
    responses: Floats
    blocks: Indices | None
    block_labels: list[str]
    labels: pd.Index[Any]
    """What those runs are called: their number on the sheet, or else their row."""
    missing: list[Any]

    def missing_in_words(self) -> str:
        if not self.missing:
            return ""
        noun, count = str(self.labels.name), len(self.missing)
        return (
            f"{count:,} of {count + len(self.table):,} runs {'has' if count == 1 else 'have'} no "
            f"{self.name} yet and {'is' if count == 1 else 'are'} left out: "
            f"{noun}{'s' * (count > 1)} {listing(self.missing)}."
        )


def _default_response(model: Model, columns: list[str]) -> str:
    """The formula's left side, unless the results went into a run sheet's own column."""
    own = sheet_column("response", [factor.name for factor in model.factors])
    named = model.named_response
    if named is None or not matching_names(own, columns):
        return named or own
    own, found = find_name(own, columns), matching_names(named, columns)
    if not found:
        # A left side such as log(y) asks for something other than the results as they stand.
        return own if re.fullmatch(r"[\w .]+", named) else named
    position = columns.index(found[0])
    if matching_names("source_row", columns[:position]) and position < columns.index(own):
        raise DesignError(
            f"{found[0]!r} was copied from the table of candidates, and a run sheet takes its new "
            f"results under {own!r}. Name the one to fit (response=, --response)"
        )
    return named


def responses_in(model: Model, table: pd.DataFrame, response: str | None) -> pd.Series[float]:
    """NaN for an empty cell. Any other cell must be a number that the model allows."""
    import pandas as pd

    from designlab.candidates.columns import numbers_in, place

    names = [factor.name for factor in model.factors]
    wanted = response or _default_response(model, [str(name) for name in table.columns])
    try:
        cells = table[find_name(str(wanted), table.columns)]
    except DesignError as error:
        raise DesignError(f"{error}. Name the responses' column (response=, --response)") from None
    if matching_names(str(cells.name), names):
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
    link = link_of(model.family)
    if (wrong := is_filled & ~link.allows(values)).any():
        raise DesignError(
            f"{place(cells, wrong)}: a {model.family} response must be {link.allowed}, "
            f"not {values[wrong][0]:g}"
        )
    return pd.Series(values, index=table.index, name=cells.name)


def _labels(model: Model, table: pd.DataFrame) -> pd.Index[Any]:
    import pandas as pd

    from designlab.candidates.columns import label_text

    wanted = sheet_column("run", [factor.name for factor in model.factors])
    for name in matching_names(wanted, table.columns):
        cells = table[name]
        if cells.notna().all() and cells.is_unique:
            is_whole = cells.dtype.kind in "iuf" and not (cells % 1).any()
            return pd.Index(cells.astype(int) if is_whole else cells.map(label_text), name="run")
    return table.index.to_flat_index().rename("row")


def observations_of(
    model: Model, sheet: Any, response: str | None, block: str | None
) -> Observations:
    from designlab.candidates.columns import as_table

    table = as_table(sheet)
    responses = responses_in(model, table, response)
    is_filled = responses.notna().to_numpy()
    if not is_filled.any():
        raise DesignError(f"the column {responses.name!r} is empty; fill in the responses first")
    labels, done = _labels(model, table), table[is_filled]
    return Observations(
        done,
        str(responses.name),
        np.asarray(responses, dtype=np.float64)[is_filled],
        *blocks_in(model, done, block),
        labels[is_filled],
        labels[~is_filled].tolist(),
    )
