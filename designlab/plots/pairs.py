"""A design over every pair of its factors."""

import itertools
import textwrap
from contextlib import suppress
from typing import Any

import numpy as np
import scipy  # its submodules load on first use
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from designlab.checks import Floats
from designlab.errors import DesignError
from designlab.models.candidate_set import CandidateSet
from designlab.models.candidates import CandidatesLike
from designlab.plots.coordinates import coordinates, totals_at
from designlab.plots.style import (
    GREY,
    LITERAL,
    axes_or_new,
    colour,
    dots,
    name_axes,
    panel,
    plain,
)
from designlab.sheets.designs import DesignLike, allocation_of

_MOST_FACTORS = 10
_MOST_DOTS = 1500


def _allowed(ax: Axes, points: Floats, is_solid: bool) -> None:
    """A region with flat sides is filled. Anything else is shown by its points."""
    if is_solid and min(map(len, map(np.unique, points.T))) > 20:
        with suppress(scipy.spatial.QhullError):  # they lie on a line
            corners = scipy.spatial.ConvexHull(points / np.ptp(points, axis=0)).vertices
            ax.fill(*points[corners].T, color=GREY, alpha=0.35, linewidth=0)
            return
    dots(
        ax, points[:: 1 + len(points) // _MOST_DOTS], s=2, color=GREY, linewidths=0, rasterized=True
    )


def plot_pairs(
    candidates: CandidatesLike, design: DesignLike, *, existing: Any = None, ax: Axes | None = None
) -> Axes:
    """The runs over each pair of the first ten factors, with areas in proportion to repeats.

    The candidates are grey, and runs already done are crosses. The panels are the `child_axes`.
    """
    candidates = CandidateSet.of_any(candidates)
    runs, every = allocation_of(candidates, design, existing=existing), coordinates(candidates)
    if (size := len(shown := every[:_MOST_FACTORS]) - 1) == 0:
        raise DesignError("pairs need two factors; for one, use plot_design")
    points = np.column_stack([coordinate.of_runs(runs) for coordinate in shown])
    is_solid = (over := candidates.over_region) is not None and not over.region.curved
    grid = np.column_stack([coordinate.of_candidates(candidates.sample) for coordinate in shown])
    ax, first, text = axes_or_new(ax, (8, 7)), runs.n_existing, max(10 - size / 3, 7)
    pairs = [list(pair) for pair in itertools.combinations(range(len(shown)), 2)]
    totals = [totals_at(points[first:, pair], runs.amounts[first:]) for pair in pairs]
    unit = 200 / size / max(counts.max() for _, counts in totals)
    for (x, y), (places, counts) in zip(pairs, totals, strict=True):
        own = panel(ax, (size, size), y - 1, x, gaps=(0.12, 0.12))
        _allowed(
            own,
            np.unique(grid[:, [x, y]], axis=0),
            is_solid and not (shown[x].levels or shown[y].levels),
        )
        dots(own, places, s=unit * counts, color=colour(0), alpha=0.8, linewidths=0)
        dots(own, points[:first, [x, y]], s=60 / size, color=colour(1), marker="x")
        own.margins(0.2)
        for at, axis, is_outer in (x, own.xaxis, y == size), (y, own.yaxis, x == 0):
            axis.set_major_locator(MaxNLocator(3 if size < 5 else 2))
            shown[at].mark(axis)
            axis.set_tick_params(labelsize=text - 1, label1On=is_outer, length=2 * is_outer)
            axis.set_label_text(
                textwrap.fill(plain(shown[at].name, 36), 9 + 36 // size) * is_outer,
                size=text,
                **LITERAL,
            )
    some = f" among the first {_MOST_FACTORS}" * (len(every) > _MOST_FACTORS)
    name_axes(ax, f"The runs on every pair of factors{some}; the area shows the repeats", "", "")
    ax.set_axis_off()
    return ax
