"""A fitted response as contours over two factors, and as a curve along each."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from designlab.analysis.fitting import Fit
from designlab.checks import Floats
from designlab.errors import DesignError
from designlab.plots.slices import Limits, Line, Setting, Slices, by_weight, is_chosen, slices_of
from designlab.plots.style import (
    FORBIDDEN,
    LITERAL,
    RUNS,
    STAR,
    add_legend,
    axes_or_new,
    colour,
    dots,
    name_axes,
    panel,
    plain,
)
from designlab.tables.columns import Column

POINTS = 161
_MOST_PROFILES = 9
_DASHES = ("solid", "dashed", "dotted", "dashdot")
Entries = list[tuple[Artist, str]]


def draw_contours(
    ax: Axes, x: Floats, y: Floats, heights: Floats, lines: Sequence[Line]
) -> Entries:
    """Filled, with NaN left open, and a heavy line at each limit that is crossed."""
    if np.isnan(heights).all():
        raise DesignError(
            "no setting in this plane is allowed and can be predicted; choose another at="
        )
    low, high = np.nanmin(heights), np.nanmax(heights)
    slack = 1e-9 * max(abs(low), abs(high)) or 1.0
    levels = MaxNLocator(10).tick_values(low - slack, high + slack)
    filled = ax.contourf(x, y, np.ma.masked_invalid(heights), levels, cmap="viridis")
    ax.figure.colorbar(filled, ax=ax, shrink=0.85)
    entries: Entries = []
    for position, (own, limit, label) in enumerate(lines):
        if (own < limit).any() and (own > limit).any():
            style: Any = {"colors": colour(1), "linestyles": _DASHES[position % len(_DASHES)]}
            drawn = ax.contour(x, y, own.reshape(x.shape), [limit], linewidths=2, **style)
            entries.append((drawn.legend_elements()[0][0], f"limit: {label}"))
    return entries


def _number(slices: Slices, name: str) -> Column:
    if (column := slices.column(name)).levels is not None or column.is_constant:
        raise DesignError(f"contours need numbers that vary, and {column.name} is not one")
    return column


def plot_contour(
    fit: Fit,
    x: str | None = None,
    y: str | None = None,
    *,
    at: Setting = None,
    limits: Limits = (),
    ax: Axes | None = None,
) -> Axes:
    """The predicted response over two numbers, by default the two that matter most.

    What the conditions forbid is hatched, and so is all beyond the outline of a table's rows.
    at: the other factors' settings, such as a row of `best`; by default the middle.
    limits: values of the response to mark by a line, or pairs of another fit and its value.
    """
    slices = slices_of(fit, at)
    given = [_number(slices, name) for name in (x, y) if name is not None]
    spare = [c for c in (*by_weight(fit), *fit._model.factors) if c.levels is None]
    chosen = list(dict.fromkeys([*given, *spare]))[:2]
    names = [column.name for column in (chosen[::-1] if x is None and y else chosen)]
    if len(names) < 2 or sorted(names) == sorted(slices.components):
        raise DesignError("contours need two numbers that can vary apart")
    across, up = np.meshgrid(
        *(np.linspace(slices.columns[n].low, slices.columns[n].high, POINTS) for n in names)
    )
    frame = slices.through(dict(zip(names, (across.ravel(), up.ravel()), strict=True)))
    heights = slices.predicted(fit, frame, names)["predicted"].reshape(across.shape)
    ax = axes_or_new(ax)
    entries = draw_contours(ax, across, up, heights, slices.lines(fit, limits, frame, names))
    if np.isnan(heights).any():
        ax.axvspan(across.min(), across.max(), zorder=0, **FORBIDDEN)
        entries.append((Patch(**FORBIDDEN), "not allowed" + " or unknown" * bool(fit.aliased)))
    runs = np.unique(fit._model.checked(fit._seen.table)[names].to_numpy(), axis=0)[:2000]
    marks = dots(ax, runs, **RUNS, clip_on=False)
    entries.append((marks, "runs"))
    if is_chosen(at, names):
        entries.append((dots(ax, slices.base[names], **STAR), "chosen setting"))
    is_blend = set(names) & set(slices.components)
    held = slices.held([*names, *(slices.components if is_blend else ())], fit)
    ratios = "; the other components make up the total" * bool(
        is_blend and set(slices.components) - set(names)
    )
    name_axes(ax, f"Predicted {fit._seen.name}{held}{ratios}", *names)
    add_legend(ax, entries)
    return ax


def _profile(ax: Axes, fit: Fit, slices: Slices, column: Column) -> tuple[Entries, Floats]:
    """With all the heights that it shows."""
    levels = column.levels
    places = np.arange(len(levels)) if levels else np.linspace(column.low, column.high, POINTS)
    frame = slices.through({column.name: list(levels) if levels else places})
    mean, low, high = slices.predicted(fit, frame, [column.name]).values()
    if levels:
        ax.vlines(places, low, high, color=colour(0), alpha=0.3, linewidth=6)
        ax.scatter(places, mean, color=colour(0))
        labels = [plain(level, 10) for level in levels]
        ax.set_xticks(places, labels, rotation=90 * (sum(map(len, labels)) > 18), **LITERAL)
    else:
        ax.fill_between(places, low, high, color=colour(0), alpha=0.2, linewidth=0)
        ax.plot(places, mean, color=colour(0))
        ax.xaxis.set_major_locator(MaxNLocator(3))
    half = 0.5 if levels else (places[1] - places[0]) / 2
    edges = np.flatnonzero(np.diff(~slices.allowed(frame, [column.name]), prepend=0, append=0))
    for first, after in edges.reshape(-1, 2):
        ax.axvspan(places[first] - half, places[after - 1] + half, **FORBIDDEN)
    here = slices.base[column.name].iloc[0]
    mark = ax.axvline(levels.index(here) if levels else here, color="black", linestyle=":")
    ax.set_xlabel(plain(column.name, 26), fontsize=9, **LITERAL)
    ax.margins(x=0.25 if levels else 0.03)
    entries: Entries = [
        (mark, "setting"),
        *[(Patch(**FORBIDDEN), "not allowed")] * bool(len(edges)),
    ]
    return entries, np.concatenate([mean, low, high])


def plot_profiles(
    fit: Fit,
    factors: Sequence[str] | None = None,
    *,
    at: Setting = None,
    limits: Sequence[float] = (),
    ax: Axes | None = None,
) -> Axes:
    """The predicted response and its interval along each factor, with the others held `at`.

    By default they are the nine that matter most. Along a mixture's component, the others make
    up the total. The panels are the `child_axes`. See `plot_contour` for the rest.
    """
    slices = slices_of(fit, at)
    strongest = (by_weight(fit) or fit._model.factors)[:_MOST_PROFILES]
    names = [factors] if isinstance(factors, str) else factors
    columns = [slices.column(n) for n in names or ()] or [
        c for c in fit._model.factors if c in strongest
    ]
    ax, n_rows = axes_or_new(ax), math.ceil(len(columns) / 3)
    shape = n_rows, math.ceil(len(columns) / n_rows)
    entries, heights = dict[str, Artist](), [np.array(limits, float)]
    for position, column in enumerate(columns):
        own = panel(
            ax, shape, *divmod(position, shape[1]), gaps=(0.1, 0.32 if n_rows > 1 else 0.08)
        )
        drawn, shown = _profile(own, fit, slices, column)
        drawn += [(own.axhline(limit, color=colour(1)), "limit") for limit in limits]
        entries |= {label: artist for artist, label in drawn}
        heights.append(shown)
        own.tick_params(labelleft=position % shape[1] == 0)
    known = np.concatenate(heights)
    if len(known := known[np.isfinite(known)]):
        room = 0.05 * np.ptp(known) or 0.05 * abs(known[0]) or 1
        for each in ax.child_axes:
            each.set_ylim(known.min() - room, known.max() + room)
    title = (
        f"Predicted {fit._seen.name} as one factor moves, with its {fit.confidence:.0%} interval"
    )
    name_axes(ax, title, "", "")
    ax.set_axis_off()
    add_legend(ax, [(artist, label) for label, artist in entries.items()], below=0.06)
    return ax
