"""The design over its candidates."""

from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from designlab import ties
from designlab.allocation import Allocation
from designlab.checks import Floats
from designlab.models.candidate_set import CandidateSet
from designlab.models.candidates import CandidatesLike
from designlab.plots.coordinates import Coordinate, coordinates, named_coordinate, totals_at
from designlab.plots.style import GREY, add_legend, axes_or_new, colour, name_axes
from designlab.sheets.designs import DesignLike, allocation_of
from designlab.wording import counted

_MOST_LABELS = 40


def plot_design(
    candidates: CandidatesLike,
    design: DesignLike,
    x: str | int | None = None,
    y: str | int | None = None,
    *,
    existing: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """The runs on two factors (by default the first two), with areas in proportion to repeats.

    Runs that differ only in other factors are added up. With `x` alone, or in a model of one
    factor, the repeats stand as stems along it. For an array, `x` and `y` are column numbers.
    """
    candidates = CandidateSet.of_any(candidates)
    runs = allocation_of(candidates, design, existing=existing)
    chosen = [named_coordinate(candidates, name) for name in (x, y) if name is not None]
    if x is None:
        others = [
            c for c in coordinates(candidates) if c.name not in [known.name for known in chosen]
        ]
        if candidates.over_region is not None and candidates.domain.components and not chosen:
            # Two main components would lie along a line, and hide the narrowest.
            widths = {
                f.name: f.high - f.low
                for f in candidates.factors
                if f.name in candidates.domain.components
            }
            others[1:] = sorted(others[1:], key=lambda c: widths.get(c.name, 1))
        chosen = others[: 2 - len(chosen)] + chosen
    points = np.column_stack([coordinate.of_runs(runs) for coordinate in chosen])
    grid = np.column_stack([coordinate.of_candidates(candidates.sample) for coordinate in chosen])
    ax = axes_or_new(ax)
    draw = _stems if len(chosen) == 1 else _bubbles
    entries = draw(ax, np.unique(grid, axis=0), points, runs)
    amount = "runs" if runs.is_sized else "weight"
    name_axes(
        ax, _title(candidates, runs, chosen), chosen[0].name, [*(c.name for c in chosen), amount][1]
    )
    for coordinate, axis in zip(chosen, (ax.xaxis, ax.yaxis), strict=False):
        coordinate.mark(axis)
    if candidates.over_region is not None:
        entries[0] = entries[0][0], "points of the region"
    add_legend(ax, entries)
    return ax


def _title(candidates: CandidateSet, runs: Allocation, chosen: list[Coordinate]) -> str:
    title = counted(round(runs.total - runs.n_existing, 2), "run") if runs.is_sized else "Weights"
    title += (
        " in the region"
        if candidates.over_region
        else f" on {counted(len(candidates), 'candidate')}"
    )
    hidden = len(coordinates(candidates)) - len(chosen)
    kind = "other column" if candidates.public is None else "other factor"
    return title + f", added up over {counted(hidden, kind)}" * (hidden > 0)


def _series(points: Floats, runs: Allocation) -> list[tuple[Floats, Floats, str]]:
    first = runs.n_existing
    series = [(*totals_at(points[first:], runs.amounts[first:]), "new runs" if first else "design")]
    if first:
        series.append((*totals_at(points[:first], runs.amounts[:first]), "already done"))
    return series


def _stems(ax: Axes, grid: Floats, points: Floats, runs: Allocation) -> list[tuple[Artist, str]]:
    rug = ax.scatter(grid[:, 0], np.zeros(len(grid)), marker="|", color=GREY, rasterized=True)
    entries: list[tuple[Artist, str]] = [(rug, "candidates")]
    for position, (places, counts, label) in enumerate(_series(points, runs)):
        ax.vlines(places[:, 0], 0, counts, color=colour(position))
        tips = ax.scatter(places[:, 0], counts, color=colour(position), marker="ox"[position])
        entries.append((tips, label))
    if not (runs.amounts % 1).any():
        ax.yaxis.set_major_locator(MaxNLocator(integer=True))
    return entries


def _bubbles(ax: Axes, grid: Floats, points: Floats, runs: Allocation) -> list[tuple[Artist, str]]:
    size = float(np.clip(4000 / len(grid), 2, 12))
    dots = ax.scatter(grid[:, 0], grid[:, 1], s=size, color=GREY, linewidths=0, rasterized=True)
    entries: list[tuple[Artist, str]] = [(dots, "candidates")]
    (places, counts, label), *earlier = _series(points, runs)
    areas = counts / counts.max() * min(420, 90 * counts.max() / counts.min(), 9000 / len(places))
    bubbles = ax.scatter(
        places[:, 0], places[:, 1], s=areas, color=colour(0), alpha=0.8, edgecolors="white"
    )
    entries.append((bubbles, label))
    for done, _, label in earlier:
        entries.append((ax.scatter(done[:, 0], done[:, 1], color=colour(1), marker="x"), label))
    if len(places) <= _MOST_LABELS and (counts != 1).any():
        _label(ax, places, counts, areas, np.ptp(np.vstack([grid, points]), axis=0))
    ax.margins(0.1)
    return entries


def _label(ax: Axes, places: Floats, counts: Floats, areas: Floats, extent: Floats) -> None:
    """The heaviest first, leaving out any label that would cover another."""
    labelled = np.empty((0, 2))
    for at in ties.descending(counts):
        if (abs(labelled - places[at]) <= extent * [0.08, 0.06]).all(axis=1).any():
            continue
        labelled = np.vstack([labelled, places[at]])
        count, offset = counts[at], 1 + np.sqrt(areas[at]) / 2.6
        text = f"{count:.0f}" if count % 1 == 0 or count > 99 else f"{count:.2g}"
        ax.annotate(text, tuple(places[at]), (offset, offset), textcoords="offset points", size=8)
