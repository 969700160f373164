"""Figures against the number of runs."""

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from designlab.analysis.run_size import RunsNeeded
from designlab.errors import DesignError
from designlab.plots.style import add_legend, axes_or_new, colour, name_axes


def plot_against_runs(needed: RunsNeeded, name: str, title: str, *, ax: Axes) -> Axes:
    figures = needed.to_frame()[name].replace(np.inf, np.nan)
    ax.plot(figures.index, figures, "o-", color=colour(0))
    entries: list[tuple[Artist, str]] = []
    if (goal := needed._goals.get(name)) is not None:
        entries.append((ax.axhline(goal, color=colour(1)), f"target: {100 * goal:g}%"))
    if needed.n_runs is not None:
        line = ax.axvline(needed.n_runs, color="black", linestyle="--", linewidth=1)
        entries.append((line, f"{needed.n_runs:,} runs"))
    if figures.index.max() > 20 * figures.index.min():
        ax.set_xscale("log")
    else:
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    if is_share := name in ("efficiency", "power"):
        ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.set_ylim(0, 1.04 if is_share else None)
    ax.grid(alpha=0.25)
    name_axes(ax, title, "runs", name.replace("std_", "standard "))
    if entries:
        add_legend(ax, entries)
    return ax


def plot_power(needed: RunsNeeded, *, ax: Axes | None = None) -> Axes:
    """The power of the hardest test at each size that `runs_needed` tried, with its target."""
    if not isinstance(needed, RunsNeeded) or "power" not in needed._goals:
        raise DesignError("power is drawn for a result of runs_needed that was given an effect")
    return plot_against_runs(
        needed, "power", "Power against the number of runs", ax=axes_or_new(ax)
    )
