"""Colours, new axes, and text that is drawn just as it was written."""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes

# Okabe and Ito's colours, which stay distinct for colour-blind readers.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
GREY = "#b5b5b5"
SIZE = (6.4, 4.4)
FORBIDDEN: dict[str, Any] = {
    "facecolor": "#f2f2f2",
    "edgecolor": GREY,
    "hatch": "///",
    "linewidth": 0,
}
RUNS: dict[str, Any] = {"s": 18, "color": "white", "edgecolors": "black", "zorder": 3}
STAR: dict[str, Any] = {
    **{"marker": "*", "s": 260, "color": COLOURS[1], "edgecolors": "black", "linewidths": 0.5},
    **{"zorder": 4, "clip_on": False},
}

# Otherwise a pair of dollar signs in a name would be read as mathematics.
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}


def axes_or_new(ax: Axes | None, size: tuple[float, float] = SIZE) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(figsize=size, layout="constrained")[1]


def panel(
    ax: Axes, shape: tuple[int, int], row: int, column: int, gaps: tuple[float, float]
) -> Axes:
    """One of a grid within the axes. The gaps, beside and below it, are shares of its cell."""
    width, height = 1 / shape[1], 1 / shape[0]
    box = (
        column * width,
        1 - (row + 1 - gaps[1]) * height,
        width * (1 - gaps[0]),
        height * (1 - gaps[1]),
    )
    inner = ax.inset_axes(box)
    inner.spines[["top", "right"]].set_visible(False)
    inner.tick_params(labelsize=8)
    return inner


def colour(position: int) -> str:
    return COLOURS[position % len(COLOURS)]


def plain(text: object, most: int = 60) -> str:
    """One line of limited length, without control characters."""
    line = "".join(c if c.isprintable() else " " for c in str(text))
    return line if len(line) <= most else f"{line[: most - 1]}…"


def name_axes(ax: Axes, title: str, x: str, y: str) -> None:
    ax.set_title(textwrap.fill(plain(title, 200), 64), loc="left", fontsize=10, **LITERAL)
    ax.set_xlabel(plain(x), **LITERAL)
    ax.set_ylabel(plain(y), **LITERAL)
    ax.spines[["top", "right"]].set_visible(False)


def add_legend(ax: Axes, entries: Sequence[tuple[Artist, str]], below: float = 0.14) -> None:
    """Under the axes, where it hides no point."""
    labels = [plain(label, 44) for _, label in entries]
    # The labels are set afterwards, because matplotlib drops any that starts with an underscore.
    legend = ax.legend(
        [handle for handle, _ in entries],
        ["label"] * len(entries),
        loc="upper center",
        bbox_to_anchor=(0.5, -below),
        ncols=max(min(80 // (max(map(len, labels)) + 6), 5), 1),
        frameon=False,
        fontsize=9,
    )
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=label, **LITERAL)
    for handle in legend.legend_handles:
        if handle is not None and hasattr(handle, "set_sizes"):
            handle.set_sizes([45])


def dots(ax: Axes, points: Any, **options: Any) -> Artist:
    """From a row of x and y for each."""
    return ax.scatter(np.asarray(points)[:, 0], np.asarray(points)[:, 1], **options)
