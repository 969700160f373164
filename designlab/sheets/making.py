"""The run sheet: a design as the people who carry it out need it."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from designlab.allocation import Allocated, Allocation
from designlab.checks import Indices, finite_matrix
from designlab.errors import DesignError
from designlab.models.candidate_set import CandidateSet
from designlab.models.candidates import CandidatesLike
from designlab.seeds import Seed, generator_of
from designlab.sheets.columns import (
    BLOCK_COLUMN,
    MOVED_ASIDE,
    RUN,
    SOURCE_ROW,
    response_columns,
    with_column,
)
from designlab.sheets.earlier import next_numbers
from designlab.sheets.existing import earlier_runs
from designlab.strata import INDIVIDUAL
from designlab.tables.bookkeeping import is_plot_column
from designlab.tables.columns import as_table
from designlab.tables.spelling import as_written
from designlab.tables.writing import MAX_SHEET_ROWS


def listed_runs(
    candidates: CandidateSet, positions: Indices, numbers: Collection[str] = ()
) -> pd.DataFrame:
    """As the user knows them. Columns that only come along keep their spelling, but `numbers`."""
    frame, rows = pd.DataFrame(index=positions), positions
    if (public := candidates.public) is not None:
        frame = public.settings(positions)
        frame = as_written(frame, set(frame.columns) - {*public.types, *numbers})
        if (source_rows := candidates.domain.source_rows) is None:
            return frame.reset_index(drop=True)
        rows = source_rows[positions]
    return with_column(frame, SOURCE_ROW, rows + 1, first=True).reset_index(drop=True)


def require_sheet_size(n_runs: float) -> None:
    if n_runs > MAX_SHEET_ROWS:
        raise DesignError(
            f"a run sheet is limited to {MAX_SHEET_ROWS:,} runs, not {n_runs:,.0f}; "
            "leave out --out to see the counts"
        )


def sheet_of(
    candidates: CandidateSet,
    design: Allocation,
    rng: Seed,
    firsts: Mapping[str, int],
    numbers: Collection[str] = (),
    responses: Sequence[str] | None = None,
) -> pd.DataFrame:
    """`firsts` holds the first number in each of the sheet's own columns, where that is not 1."""
    require_sheet_size(design.total)
    runs = design.one_by_one("a run sheet's design")
    order = (generator := generator_of(rng)).permutation(len(runs.positions))
    added = {} if runs.blocks is None else {BLOCK_COLUMN: runs.blocks}
    if runs.blocks is not None:
        order = order[np.argsort(runs.blocks[order], kind="stable")]
    for plots in reversed(runs.plots.values()):
        order = order[
            np.argsort(generator.permutation(plots.max() + 1)[plots[order]], kind="stable")
        ]
    added = {name: labels[order] for name, labels in added.items()}
    # Plots are numbered in the order in which they are run.
    added |= {name: pd.factorize(plots[order])[0] for name, plots in runs.plots.items()}
    sheet = listed_runs(candidates, runs.positions[order], numbers)
    # A table's own results or run numbers must not pass for this sheet's.
    unused = set(sheet.columns) - set(candidates.public.types if candidates.public else ())
    results = response_columns(candidates, responses)
    own = {
        RUN,
        BLOCK_COLUMN,
        *map(str.casefold, results),
        *(runs.grouping.names if runs.grouping else ()),
    }
    taken = [name for name in unused if name.casefold() in own or is_plot_column(name)]
    sheet = sheet.rename(columns={name: name + MOVED_ASIDE for name in taken})
    if INDIVIDUAL in own:
        source_rows = candidates.domain.source_rows if candidates.public else None
        people = runs.positions[order]
        added[INDIVIDUAL] = people if source_rows is None else source_rows[people]
    for name, numbering in reversed({RUN: np.arange(len(order)), **added}.items()):
        sheet = with_column(sheet, name, numbering + firsts.get(name, 1), first=True)
    for name in results:
        sheet = with_column(sheet, name, np.nan)
    return sheet


def run_sheet(
    design: Allocated,
    *,
    candidates: CandidatesLike | None = None,
    existing: Any = None,
    rng: Seed = None,
    responses: Sequence[str] | None = None,
) -> pd.DataFrame:
    """One row per run, in a random order within each block, with an empty `response` to fill in.

    The plots of a split plot come in a random order too, and the sheet numbers them.

    candidates: whose settings to show, if the design was made on their feature rows.
    existing: the runs already done, so that the new runs, blocks and plots are numbered after them.
    rng: a seed or a NumPy generator. None is seed 0.
    responses: the names of the empty columns, in place of `response`.
    """
    if not isinstance(design, Allocated):
        raise DesignError(f"design must be a result in whole runs, not {type(design).__name__}")
    runs = design._allocation
    given: Any = runs.made_on if candidates is None else candidates
    known = CandidateSet.of_any(
        np.broadcast_to(0, (runs.n_candidates, 1)) if given is None else given
    )
    runs.require_made_on(known := runs.home(known))
    if existing is None:
        return sheet_of(known, runs, rng, {}, (), responses)
    if isinstance(existing, Allocated):
        done = existing._allocation.one_by_one("existing")
        firsts = {name: int(plots.max()) + 2 for name, plots in done.plots.items()}
        firsts |= {
            RUN: len(done.positions) + 1,
            BLOCK_COLUMN: 1 + done.n_blocks * (done.blocks is not None),
        }
        return sheet_of(known, runs, rng, firsts, (), responses)
    earlier = as_table(existing) if isinstance(existing, Mapping) else existing
    rows = (
        finite_matrix(earlier, "existing") if given is None else earlier_runs(known, earlier).rows
    )
    return sheet_of(known, runs, rng, next_numbers(known, [earlier], len(rows)), (), responses)
