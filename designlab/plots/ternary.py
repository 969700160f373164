"""Three components of a mixture in a triangle: a design on them, or a fitted response."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch, Polygon
from matplotlib.ticker import MaxNLocator

from designlab.analysis.fitting import Fit
from designlab.checks import Floats
from designlab.errors import DesignError
from designlab.models.candidate_set import CandidateSet
from designlab.models.candidates import CandidatesLike
from designlab.names import find_name
from designlab.plots.coordinates import totals_at
from designlab.plots.slices import Limits, Setting, Slices, is_chosen, slices_of
from designlab.plots.style import (
    FORBIDDEN,
    GREY,
    LITERAL,
    RUNS,
    STAR,
    add_legend,
    axes_or_new,
    colour,
    dots,
    name_axes,
    plain,
)
from designlab.plots.surfaces import POINTS, Entries, draw_contours
from designlab.sheets.designs import DesignLike, allocation_of
from designlab.tables.columns import checked_frame

_CORNERS = np.array([[0.5, 0.75**0.5], [0, 0], [1, 0]])
_ALLOWED = "#e3eef5"


class _Triangle:
    """The smallest that holds all blends of this total above these lower bounds."""

    def __init__(self, names: list[str], lows: Floats, total: float) -> None:
        self.names, self.lows, self.total, self._side = names, lows, total, total - lows.sum()
        if self._side <= 1e-9:
            raise DesignError("the other components leave these three no room; choose another at=")

    def place(self, blends: Any) -> Floats:
        return np.asarray((np.asarray(blends) - self.lows) / self._side @ _CORNERS)

    def draw(self, ax: Axes) -> None:
        ax.add_patch(Polygon(_CORNERS, fill=False, zorder=2.5))
        for at, name in enumerate(self.names):
            corner, following, last = np.roll(_CORNERS, -at, axis=0)
            outward = (corner + following) / 2 - last
            for tick in MaxNLocator(5).tick_values(self.lows[at], self.lows[at] + self._side):
                if 0.03 < (share := (tick - self.lows[at]) / self._side) < 0.97:
                    ends = share * corner + (1 - share) * np.array([following, last])
                    ax.plot(*ends.T, color="black", alpha=0.2, linewidth=0.5, zorder=2.4)
                    x, y = ends[0] + 0.055 * outward
                    ax.text(
                        x,
                        y,
                        f"{tick:.4g}",
                        size=8,
                        ha="center",
                        va="center",
                    )
            x, y = (corner + following) / 2 + 0.15 * outward
            label = ("{} →", "← {}", "{} →")[at].format(plain(name, 30))
            ax.text(
                x,
                y,
                label,
                ha="center",
                va="center",
                rotation=(60, 0, -60)[at],
                **LITERAL,
            )
        ax.set(xlim=(-0.08, 1.08), ylim=(-0.16, 0.9), aspect="equal")
        ax.set_axis_off()


def _three(slices: Slices, components: Sequence[str] | None) -> list[str]:
    known = slices.components
    if len(known) < 3:
        raise DesignError("a ternary plot needs a mixture of three or more components")
    widest = sorted(known, key=lambda n: round(slices.columns[n].low - slices.columns[n].high, 9))[
        :3
    ]
    names = [find_name(n, known, "component") for n in components or ()] or [
        n for n in known if n in widest
    ]
    if len(set(names)) != 3 or len(names) != 3:
        raise DesignError("name three different components")
    return names


def _plane(slices: Slices, names: list[str]) -> tuple[_Triangle, Any, Floats]:
    """A mesh on the two narrowest components, so that a thin region is still drawn finely."""
    columns = [slices.columns[name] for name in names]
    total = float(slices.base[names].to_numpy().sum())
    triangle = _Triangle(names, np.array([column.low for column in columns]), total)
    *narrow, wide = sorted(columns, key=lambda column: column.high - column.low)
    room = total - triangle.lows.sum()
    first, second = np.meshgrid(
        *(np.linspace(c.low, min(c.high, c.low + room), POINTS) for c in narrow)
    )
    values = {narrow[0].name: first.ravel(), narrow[1].name: second.ravel()}
    values[wide.name] = total - first.ravel() - second.ravel()
    held = {
        n: np.repeat(slices.base[n].iloc[0], first.size)
        for n in slices.components
        if n not in names
    }
    frame = slices.through(values | held)
    return triangle, frame, triangle.place(frame[names]).T.reshape(2, POINTS, POINTS)


def _hatched(ax: Axes, triangle: _Triangle, slices: Slices, frame: Any, inside: Any) -> Entries:
    is_in_triangle = (frame[triangle.names].to_numpy() >= triangle.lows - 1e-9).all(axis=1)
    highs = np.array([slices.columns[name].high for name in triangle.names])
    if (
        inside[is_in_triangle].all()
        and (highs - triangle.lows >= triangle.total - triangle.lows.sum() - 1e-9).all()
    ):
        return []
    ax.add_patch(Polygon(_CORNERS, zorder=0, **FORBIDDEN))
    return [(Patch(**FORBIDDEN), "not allowed")]


def _surface(
    ax: Axes, fit: Fit, components: Any, at: Setting, limits: Limits
) -> tuple[_Triangle, Entries, str]:
    slices = slices_of(fit, at)
    triangle, frame, mesh = _plane(slices, names := _three(slices, components))
    heights = slices.predicted(fit, frame, names[:2])["predicted"]
    entries = draw_contours(
        ax,
        mesh[0],
        mesh[1],
        heights.reshape(POINTS, POINTS),
        slices.lines(fit, limits, frame, names[:2]),
    )
    entries += _hatched(ax, triangle, slices, frame, ~np.isnan(heights))
    if len(slices.components) == 3:
        runs = checked_frame(fit._seen.table, map(slices.column, names)).to_numpy()
        places = triangle.place(np.unique(runs, axis=0)[:2000])
        entries.append((dots(ax, places, **RUNS), "runs"))
    if is_chosen(at, names):
        entries.append((dots(ax, triangle.place(slices.base[names]), **STAR), "chosen setting"))
    return triangle, entries, f"Predicted {fit._seen.name}{slices.held(names, fit)}"


def _design(
    ax: Axes, candidates: CandidateSet, design: Any, components: Any, at: Setting
) -> tuple[_Triangle, Entries, str]:
    slices = Slices(candidates, at)
    names = _three(slices, components)
    runs = allocation_of(candidates, design)
    if runs.settings is None:
        raise DesignError("to be drawn over the factors, runs must be given by their settings")
    own, others = (
        checked_frame(table, map(slices.column, names)).to_numpy()
        for table in (runs.settings, candidates.domain.at(candidates.sample))
    )
    amounts, entries, title = runs.amounts[own.any(axis=1)], Entries(), "The runs in the mixture"
    own, others = own[own.any(axis=1)], others[others.any(axis=1)]
    if len(slices.components) == 3:
        triangle, frame, mesh = _plane(slices, names)
        inside = slices.allowed(frame, names[:2])
        ax.contourf(
            *mesh, np.ma.masked_equal(inside, 0).reshape(POINTS, POINTS), [0, 2], colors=_ALLOWED
        )
        entries = _hatched(ax, triangle, slices, frame, inside)
    else:
        own, others = (each / each.sum(axis=1, keepdims=True) for each in (own, others))
        triangle, title = (
            _Triangle(names, others.min(axis=0), 1.0),
            "Three components, as shares of their own total",
        )
        marks = dots(ax, triangle.place(others), s=4, color=GREY, linewidths=0, rasterized=True)
        entries.append((marks, "allowed"))
    places, counts = totals_at(triangle.place(own).round(9), amounts)
    areas = counts / counts.max() * min(240, 60 * counts.max() / counts.min())
    bubbles = dots(ax, places, s=areas, color=colour(0), edgecolors="white", zorder=3)
    return triangle, [*entries, (bubbles, "runs; the area shows the repeats")], title


def plot_ternary(
    subject: Fit | CandidatesLike,
    design: "DesignLike | None" = None,
    *,
    components: Sequence[str] | None = None,
    at: Setting = None,
    limits: Limits = (),
    ax: Axes | None = None,
) -> Axes:
    """A fit's contours, or a design, over three components: by default those with most room.

    The triangle is cut down to the lower bounds. For a fit, further components and factors are
    held `at`, as in `plot_contour`. For a design, the three are scaled to a total of 1.
    """
    if isinstance(subject, Fit) == (design is not None):
        raise DesignError("give either a fit, or candidates and a design")
    ax = axes_or_new(ax)
    triangle, entries, title = (
        _surface(ax, subject, components, at, limits)
        if isinstance(subject, Fit)
        else _design(ax, CandidateSet.of_any(subject), design, components, at)
    )
    name_axes(ax, title, "", "")
    triangle.draw(ax)
    add_legend(ax, entries, below=0.0)
    return ax
