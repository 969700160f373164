"""Anyone's design, in whatever form it is given, as feature rows with repeats and blocks."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from designlab.allocation import WEIGHT_SLACK, Allocated, Allocation, are_weights
from designlab.checks import Floats, nonnegative_vector, positive_number, real_array
from designlab.errors import DesignError
from designlab.models.candidate_set import CandidateSet
from designlab.names import find_name, matching_names, sheet_column
from designlab.sheets.columns import BLOCK_COLUMN, REPEATS, RUN, blocks_in, require_column_name
from designlab.sheets.existing import earlier_runs
from designlab.sheets.groups import Random, grouping_in, linear_only, named_columns, random_columns
from designlab.strata import Grouping, Ratios, with_ratios
from designlab.tables.bookkeeping import columns_for, is_plot_column
from designlab.tables.columns import as_table, checked_frame, numbers_in, place
from designlab.tables.series import by_label

DesignLike: TypeAlias = "Allocated | Allocation | pd.DataFrame | Mapping[str, Any] | ArrayLike"


def allocation_of(
    candidates: CandidateSet,
    design: DesignLike,
    *,
    n_runs: float | None = None,
    block: str | None = BLOCK_COLUMN,
    existing: Any = None,
    random: Random = None,
    variance_ratio: Ratios = None,
) -> Allocation:
    require_column_name(block)
    runs = _parsed(candidates, design, block, random)
    grouping = linear_only(candidates.is_linear, runs.grouping, random is not None)
    runs = replace(runs, grouping=with_ratios(grouping, variance_ratio))
    if n_runs is not None:
        size = positive_number(n_runs, "n_runs")
        runs = replace(runs, amounts=runs.amounts * (size / runs.amounts.sum()), is_sized=True)
    if existing is None or not len((done := earlier_runs(candidates, existing)).rows):
        return runs
    if not runs.is_sized:
        raise DesignError("weights cannot be added to existing runs without n_runs")
    if runs.grouping is None and block is not None and random is None:
        done.warn_if_in_plots()
    elif runs.grouping is not None and not (
        runs.plots and all(map(is_plot_column, named_columns(random or [])))
    ):
        raise DesignError(
            "existing runs share no groups with the design, unless they are in one table with it"
        )
    # As in `exact_design`, the runs already done are one more block if the new ones have any.
    blocks = None if runs.blocks is None else np.pad(runs.blocks + 1, (len(done.rows), 0))
    return replace(
        joined(candidates, [done, runs]),
        blocks=blocks,
        n_existing=len(done.rows),
        origin=runs.origin,
        grouping=runs.grouping and done.followed_by(runs.grouping),
    )


def joined_plots(parts: list[Allocation]) -> Grouping | None:
    """No plot spans two parts. They are runs already done, one by one."""
    known = [part.grouping for part in parts if part.grouping is not None and part.plots]
    if not known:
        return None
    whole, deepest = None, max(known, key=lambda each: len(each.names))
    for part in parts:
        own = part.followed_by(deepest.take(slice(0)))
        whole = own if whole is None else own.after(whole, len(whole.labels))
    return whole and replace(whole, factors=None)


def settings_of(candidates: CandidateSet, table: pd.DataFrame) -> pd.DataFrame:
    """The model's columns, and any of several responses, whose empty cells matter."""
    names = ((name, matching_names(name, table.columns)) for name in candidates.model.responses)
    results = {name: table[found[0]].to_numpy() if found else np.nan for name, found in names}
    return checked_frame(table, candidates.model.columns).assign(**results)


def joined(candidates: CandidateSet, parts: list[Allocation]) -> Allocation:
    """One after another, without blocks or plots. They have settings only if all have."""
    tables, settings = [part.settings for part in parts if part.settings is not None], None
    if len(tables) == len(parts):
        settings = pd.concat([settings_of(candidates, table) for table in tables])
    rows = np.concatenate([part.rows for part in parts])
    return Allocation(
        np.concatenate([part.amounts for part in parts]), rows=rows, settings=settings
    )


def _parsed(candidates: CandidateSet, design: Any, block: str | None, random: Random) -> Allocation:
    if isinstance(design, Allocation):
        return design
    is_table = isinstance(design, Mapping) or (
        candidates.public is not None and hasattr(design, "columns")
    )
    if is_table:
        return _from_table(candidates, design, block, random)
    own = design._allocation.grouping if isinstance(design, Allocated) else None
    named = None if random is None else named_columns(random)
    if named and (own is None or named != list(own.names)):
        raise DesignError(
            "random names columns, so give the design as a table, such as its run sheet"
        )
    if isinstance(design, Allocated):
        runs = design._allocation.under(candidates)
        if named == [] or (named is None and block is None):
            runs = replace(runs, grouping=None)
        return replace(runs, blocks=None) if block is None else runs
    if isinstance(design, str) or hasattr(design, "__fspath__"):
        raise DesignError("the design must be a table, not a file's name; read it with read_table")
    if real_array(design, "design").ndim != 1:
        rows = candidates.features(design, "design")
        return Allocation(np.ones(len(rows)), rows=rows)
    candidates.require_listed("a design given as one amount for each candidate")
    if hasattr(design, "iloc") and len(design) == candidates.source.n_rows:
        design = _in_candidates_order(candidates, design)
    amounts = nonnegative_vector(design, "design")
    if len(amounts) != candidates.source.n_rows or not amounts.any():
        raise DesignError(
            f"a design given as a vector must hold counts or weights, not all zero, one for each "
            f"of the {candidates.source.n_rows:,} candidates, but it has {len(amounts):,} entries"
        )
    runs = Allocation.of(amounts).under(candidates)
    if are_weights(amounts):
        return replace(runs, amounts=runs.amounts / amounts.sum(), is_sized=False)
    return runs


def _in_candidates_order(candidates: CandidateSet, amounts: pd.Series[float]) -> Any:
    """A table's candidates go by its labels in settings(), and by position in to_frame()."""
    own: list[Any] = [] if candidates.public is None else [candidates.public.settings().index]
    for labels in (*own, np.arange(len(amounts))):
        if amounts.index.isin(labels).all():
            return by_label(amounts, labels, "the design")
    return amounts


def _from_table(
    candidates: CandidateSet, design: Any, block: str | None, random: Random
) -> Allocation:
    described = candidates.described("a design given as a table of settings")
    table = as_table(design)
    if table.empty:
        raise DesignError("the design has no runs")
    counts, column = _repeats(candidates, table)
    table, counts = table[counts > 0], counts[counts > 0]
    is_sized = column is None or column.casefold().startswith("count")
    if not is_sized and block == BLOCK_COLUMN:
        block = None  # weights have no blocks, so that column came along from the candidates
    columns = random_columns(candidates, table, random, block)
    blocks, _, note = blocks_in(candidates, table, block, columns)
    repeats = f"Rows are repeated as the column {column!r} says. " * (column is not None)
    return Allocation(
        counts if is_sized else counts / counts.sum(),
        blocks=blocks,
        is_sized=is_sized,
        rows=described.transform(table),
        settings=table,
        origin=f"{repeats}{note}".strip(),
        grouping=grouping_in(candidates, table, columns, block),
    )


def _repeats(candidates: CandidateSet, table: pd.DataFrame) -> tuple[Floats, str | None]:
    """A run sheet has a row for every run. Another table may have a count or a weight."""
    names = candidates.domain.names
    is_sheet = matching_names(sheet_column(RUN, names), table.columns)
    is_sheet += [name for name in columns_for("run order", table) if name not in names]
    for wanted in () if is_sheet else REPEATS:
        column = sheet_column(wanted, names)
        if not matching_names(column, table.columns):
            continue
        name = find_name(column, table.columns)
        amounts = numbers_in(table[name])
        wrong = (amounts < 0) | (amounts % 1 > 0 if wanted == "count" else False)
        remedy = "if the column means something else, rename it"
        if wrong.any():
            raise DesignError(
                f"{place(table[name], wrong)}: {amounts[wrong][0]:g} cannot be a {wanted} of "
                f"runs; {remedy}"
            )
        if not amounts.any() or (wanted == "weight" and abs(amounts.sum() - 1) > WEIGHT_SLACK):
            raise DesignError(
                f"the column {name!r} sums to {amounts.sum():g}, so it does not give the design's "
                f"{wanted}s; {remedy}"
            )
        return amounts, name
    return np.ones(len(table)), None
