"""Anyone's design, in whatever form it is given, as feature rows with repeats and blocks."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from designlab.analysis.model import Model
from designlab.analysis.roles import BLOCK_COLUMN, blocks_in, require_column_name, sheet_column
from designlab.analysis.series import by_label
from designlab.candidates.bookkeeping import columns_for
from designlab.checks import Floats, Indices, nonnegative_vector, positive_number, real_array
from designlab.errors import DesignError
from designlab.exact.result import ExactDesign, WholeRuns
from designlab.files.names import find_name, matching_names
from designlab.solution import Design

if TYPE_CHECKING:
    import pandas as pd

DesignLike: TypeAlias = "Design | ExactDesign | Runs | pd.DataFrame | Mapping[str, Any] | ArrayLike"

# Published weights are rounded, so their sum may miss 1 by this much.
_WEIGHT_SLACK = 0.02


@dataclass(frozen=True)
class Runs:
    rows: Floats
    counts: Floats
    """Repeats of each row: positive, but not always whole."""
    settings: pd.DataFrame | None = None
    blocks: Indices | None = None
    """Each row's block, counting from 0. None stands for a single block."""
    is_sized: bool = True
    """False for weights that stand for no particular number of runs."""
    n_existing: int = 0
    """The first rows are runs already done."""
    origin: str = ""

    @property
    def total(self) -> float:
        return total_of(self.counts)

    @property
    def n_blocks(self) -> int:
        return 1 if self.blocks is None else int(self.blocks.max()) + 1


def total_of(counts: Floats) -> float:
    """An int if the sum is whole, but for rounding."""
    total = float(counts.sum())
    return round(total) if math.isclose(total, round(total), rel_tol=1e-12) else total


def runs_of(
    model: Model,
    design: DesignLike,
    *,
    n_runs: float | None = None,
    block: str | None = BLOCK_COLUMN,
    existing: Any = None,
) -> Runs:
    require_column_name(block)
    runs = _parsed(model, design, block)
    if n_runs is not None:
        size = positive_number(n_runs, "n_runs")
        runs = replace(runs, counts=runs.counts * (size / runs.counts.sum()), is_sized=True)
    existing = earlier_runs(model, existing)
    if existing is None:
        return runs
    if not runs.is_sized:
        raise DesignError("weights cannot be added to existing runs without n_runs")
    return _after(model, existing, runs)


def earlier_runs(model: Model, existing: Any) -> Any:
    """A table or feature rows, with one row per run, or None if there is no run."""
    from designlab.candidates.columns import as_table

    if isinstance(existing, Design):
        raise DesignError("existing must be whole runs, not weights; use exact_design")
    if isinstance(existing, WholeRuns):
        runs = _from_result(model, existing, None)
        repeated = np.repeat(np.arange(len(runs.rows)), runs.counts.astype(int))
        return runs.rows[repeated] if runs.settings is None else runs.settings.iloc[repeated]
    existing = as_table(existing) if isinstance(existing, Mapping) else existing
    rows = existing if hasattr(existing, "columns") else model.inputs.earlier_runs(existing)
    return existing if len(rows) else None


def _parsed(model: Model, design: Any, block: str | None) -> Runs:
    if isinstance(design, Runs):
        return design
    if isinstance(design, Design | WholeRuns):
        return _from_result(model, design, block)
    if isinstance(design, Mapping) or (model.candidates is not None and hasattr(design, "columns")):
        return _from_table(model, design, block)
    if isinstance(design, str) or hasattr(design, "__fspath__"):
        raise DesignError("the design must be a table, not a file's name; read it with read_table")
    if real_array(design, "design").ndim != 1:
        rows = model.inputs.features(design, "design")
        return Runs(rows, np.ones(len(rows)))
    if hasattr(design, "iloc") and len(design) == model.source.n_rows:
        design = _in_candidates_order(model, design)
    amounts = nonnegative_vector(design, "design")
    if len(amounts) != model.source.n_rows or not amounts.any():
        raise DesignError(
            f"a design given as a vector must hold counts or weights, not all zero, one for each "
            f"of the {model.source.n_rows:,} candidates, but it has {len(amounts):,} entries"
        )
    support = np.flatnonzero(amounts)
    runs = _on_candidates(model, support, amounts[support])
    if (amounts % 1).any() and abs(amounts.sum() - 1) <= _WEIGHT_SLACK:
        return replace(runs, counts=runs.counts / amounts.sum(), is_sized=False)
    return runs


def _in_candidates_order(model: Model, amounts: pd.Series[float]) -> Any:
    """A table's candidates go by its labels in settings(), and by position in to_frame()."""
    own: list[Any] = [] if model.candidates is None else [model.candidates.settings().index]
    for labels in (*own, np.arange(len(amounts))):
        if amounts.index.isin(labels).all():
            return by_label(amounts, labels, "the design")
    return amounts


def _on_candidates(model: Model, indices: Indices, counts: Floats) -> Runs:
    settings = None if model.candidates is None else model.candidates.settings(indices)
    return Runs(model.source.take(indices), counts, settings)


def _from_result(model: Model, design: Design | WholeRuns, block: str | None) -> Runs:
    indices, blocks, is_sized = design.support, None, True
    if isinstance(design, Design):
        counts, is_sized = design.support_weights * design.n_runs, design.n_runs != 1
    elif not isinstance(design, ExactDesign) or design.blocks is None or block is None:
        counts = design.support_counts.astype(float)
    else:
        indices, counts, blocks = design.runs, np.ones(design.n_runs), design.blocks
    if model.candidates is not None and design.candidates not in (None, model.candidates):
        # Made for another model or grid, so only its settings carry over.
        assert design.candidates is not None
        settings = design.candidates.settings(indices)
        runs = Runs(model.candidates.transform(settings), counts, settings)
    elif design.n_candidates != model.source.n_rows:
        raise DesignError(
            f"the design is on {design.n_candidates:,} candidates, not these "
            f"{model.source.n_rows:,}; give its runs as feature rows"
        )
    else:
        runs = _on_candidates(model, indices, counts)
    return replace(runs, blocks=blocks, is_sized=is_sized)


def _from_table(model: Model, design: Any, block: str | None) -> Runs:
    from designlab.candidates.columns import as_table

    candidates = model.described("a design given as a table of settings")
    table = as_table(design)
    if table.empty:
        raise DesignError("the design has no runs")
    counts, column = _repeats(model, table)
    table, counts = table[counts > 0], counts[counts > 0]
    is_sized = column is None or column.casefold().startswith("count")
    if not is_sized and block == BLOCK_COLUMN:
        block = None  # weights have no blocks, so that column came along from the candidates
    blocks, _, note = blocks_in(model, table, block)
    repeats = f"Rows are repeated as the column {column!r} says. " * (column is not None)
    return Runs(
        candidates.transform(table),
        counts if is_sized else counts / counts.sum(),
        table,
        blocks,
        is_sized,
        origin=f"{repeats}{note}".strip(),
    )


def _repeats(model: Model, table: pd.DataFrame) -> tuple[Floats, str | None]:
    """A run sheet has a row for every run. Another table may have a count or a weight."""
    from designlab.candidates.columns import numbers_in, place

    is_sheet = matching_names(sheet_column("run", model.column_names), table.columns)
    is_sheet += [name for name in columns_for("run order", table) if name not in model.column_names]
    for wanted in () if is_sheet else ("count", "weight"):
        column = sheet_column(wanted, model.column_names)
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
        if not amounts.any() or (wanted == "weight" and abs(amounts.sum() - 1) > _WEIGHT_SLACK):
            raise DesignError(
                f"the column {name!r} sums to {amounts.sum():g}, so it does not give the design's "
                f"{wanted}s; {remedy}"
            )
        return amounts, name
    return np.ones(len(table)), None


def _after(model: Model, existing: Any, runs: Runs) -> Runs:
    """As in `exact_design`, the runs already done are one more block if the new ones have any."""
    rows, settings = model.inputs.earlier_runs(existing), None
    if runs.settings is not None and hasattr(existing, "columns"):
        import pandas as pd

        from designlab.candidates.columns import as_table, checked_frame

        tables = (as_table(existing), runs.settings)
        settings = pd.concat([checked_frame(t, model.feature_map.columns) for t in tables])
    earlier = np.zeros(len(rows), np.intp)
    return replace(
        runs,
        rows=np.concatenate([rows, runs.rows]),
        counts=np.concatenate([np.ones(len(rows)), runs.counts]),
        settings=settings,
        blocks=None if runs.blocks is None else np.concatenate([earlier, runs.blocks + 1]),
        n_existing=len(rows),
    )
