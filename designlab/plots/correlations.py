"""The map of the correlations between terms."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes

from designlab.analysis.aliasing import correlations, omitted_terms
from designlab.errors import DesignError
from designlab.models.candidate_set import CandidateSet
from designlab.models.candidates import CandidatesLike
from designlab.plots.style import GREY, LITERAL, axes_or_new, name_axes, plain
from designlab.sheets.designs import DesignLike, allocation_of

SIZE = (6.4, 5.4)
_MOST_NUMBERS = 14
_MOST_NAMES = 45


def plot_correlations(
    candidates: CandidatesLike,
    design: DesignLike,
    *,
    omitted: str | None = None,
    existing: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """The absolute correlation of each two terms over the runs: 0 is orthogonal, 1 is aliased.

    omitted: a larger model, such as "interactions", whose other terms are shown past a line.
    A term that does not vary over the runs is grey.
    """
    candidates = CandidateSet.of(candidates)
    runs = allocation_of(candidates, design, existing=existing)
    extra = None if omitted is None else omitted_terms(candidates, runs, omitted)
    table = correlations(candidates, runs, extra).abs()
    if table.empty:
        raise DesignError("the model has no term but the intercept, so there is nothing to draw")
    matrix, size = table.to_numpy(), len(table)

    ax = axes_or_new(ax, SIZE)
    shades = colormaps["Blues"].with_extremes(bad=GREY)
    image = ax.imshow(matrix, cmap=shades, vmin=0, vmax=1, interpolation="nearest")
    ax.figure.colorbar(image, ax=ax, shrink=0.7, label="absolute correlation")
    ticks = range(0, size, 1 + size // _MOST_NAMES)
    names, font = [plain(table.index[at], 28) for at in ticks], 9 if size <= 20 else 6
    ax.set_xticks(
        ticks, names, rotation=45, ha="right", rotation_mode="anchor", size=font, **LITERAL
    )
    ax.set_yticks(ticks, names, size=font, **LITERAL)
    if size <= _MOST_NUMBERS:
        for row, column in np.argwhere((matrix >= 0.005) & ~np.eye(size, dtype=bool)):
            strength = matrix[row, column]
            text = "1" if strength >= 0.995 else f"{strength:.2f}"[1:]
            ink = "white" if strength > 0.6 else "black"
            ax.text(column, row, text, ha="center", va="center", size=7, color=ink)
    title = "Correlations between the terms"
    if extra is not None and extra.terms:
        edge = size - len(extra.terms) - 0.5
        ax.axhline(edge, color="black", linewidth=0.8)
        ax.axvline(edge, color="black", linewidth=0.8)
        title += "; omitted terms past the lines"
    name_axes(ax, title, "", "")
    return ax
