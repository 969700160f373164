"""The fraction-of-design-space plot."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from designlab.analysis.precision import BlockedPrecision
from designlab.errors import DesignError, naming
from designlab.models.candidate_set import CandidateSet
from designlab.models.candidates import CandidatesLike
from designlab.names import matching_names
from designlab.plots.style import COLOURS, add_legend, axes_or_new, colour, name_axes
from designlab.sheets.designs import DesignLike, allocation_of

_MOST_STEPS = 500


def plot_design_space(
    candidates: CandidatesLike,
    designs: DesignLike | Mapping[str, DesignLike],
    *,
    per_run: bool = False,
    existing: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """The standard error of prediction, against the share of the candidates that have no more.

    designs: one design, or {name: design}. A lower, flatter curve is better.
    per_run: multiply by √runs, to compare designs of different sizes. Weights always are.
    """
    candidates = CandidateSet.of(candidates)
    named: Mapping[str, Any] = {"design": designs}
    if isinstance(designs, Mapping) and not _are_settings(candidates, designs):
        named = designs
    if not named:
        raise DesignError("there is no design to draw")
    runs = {}
    for name, design in named.items():
        with naming(name):
            runs[name] = allocation_of(candidates, design, existing=existing)
    per_run = per_run or not all(each.is_sized for each in runs.values())
    over = candidates.over_region
    rows = over.predictions(over.uniform) if over else candidates.predictors.take(candidates.sample)

    ax = axes_or_new(ax)
    entries: list[tuple[Artist, str]] = []
    edges = np.linspace(0, len(rows), min(len(rows), _MOST_STEPS) + 1).round().astype(int)
    for position, (name, each) in enumerate(runs.items()):
        variances = np.sort(BlockedPrecision.of(candidates, each).variances(rows))
        errors = np.sqrt(variances * (each.total if per_run else 1))[np.maximum(edges - 1, 0)]
        (line,) = ax.plot(
            edges / len(rows),
            np.where(np.isinf(errors), np.nan, errors),
            drawstyle="steps-pre" if len(rows) <= _MOST_STEPS else "default",
            color=colour(position),
            linestyle=("-", "--", ":")[position // len(COLOURS) % 3],
        )
        lost = np.isinf(variances).mean()
        entries.append((line, f"{name} (cannot predict {lost:.0%})" if lost else str(name)))
    ax.set_xlim(0, 1)
    ax.set_ylim(0, 1.05 * ax.get_ylim()[1])
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.grid(alpha=0.25)
    quantity = "standard error of prediction" + " × √runs" * per_run + " / σ"
    name_axes(
        ax,
        "Fraction of design space: lower is better",
        f"share of the {'region' if over else 'candidates'}",
        quantity,
    )
    if [label for _, label in entries] != ["design"]:
        add_legend(ax, entries)
    return ax


def _are_settings(candidates: CandidateSet, mapping: Mapping[Any, Any]) -> bool:
    """A mapping is one design if its keys name all the factors."""
    names = [str(key) for key in mapping]
    return bool(candidates.factors) and all(
        matching_names(c.name, names) for c in candidates.factors
    )
