"""The runs already done, however they are given. A plain array needs no pandas."""

from collections.abc import Mapping, Sized
from typing import Any

import numpy as np

from designlab.allocation import Allocated, Allocation
from designlab.constraints.feasible import require_whole
from designlab.models.candidate_set import CandidateSet


def earlier_runs(candidates: CandidateSet, existing: Any) -> Allocation:
    """One entry for each run, of which there may be none."""
    if isinstance(existing, Allocation):
        return existing
    if isinstance(existing, Allocated):
        return existing._allocation.one_by_one("existing").under(candidates)
    is_table = candidates.public is not None and hasattr(existing, "columns")
    if is_table or isinstance(existing, Mapping):
        from designlab.sheets.columns import BLOCK_COLUMN
        from designlab.sheets.earlier import warn_of_blank_responses
        from designlab.sheets.groups import grouping_in, plot_columns
        from designlab.tables.columns import as_table, numbers_in

        existing = as_table(existing)
        # Elsewhere such a column may hold results, but in a result's own frame it holds repeats.
        if existing.index.name == "candidate" and "count" in existing.columns:
            repeats = numbers_in(existing["count"])
            require_whole(repeats, "existing: the column 'count'")
            existing = existing.iloc[np.repeat(np.arange(len(existing)), repeats.astype(np.intp))]
    if isinstance(existing, Sized) and getattr(existing, "ndim", 1) > 0 and len(existing) == 0:
        return Allocation(np.zeros(0), rows=np.empty((0, candidates.source.n_columns)))
    rows = candidates.features(existing, "existing")
    if candidates.public is None or not hasattr(existing, "columns"):
        return Allocation(np.ones(len(rows)), rows=rows)
    warn_of_blank_responses(candidates, existing, "existing")
    plots = list(plot_columns(candidates, existing).values())
    grouping = grouping_in(candidates, existing, plots, BLOCK_COLUMN)
    return Allocation(np.ones(len(rows)), rows=rows, settings=existing, grouping=grouping)
