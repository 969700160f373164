"""The report's pictures of a fit, and of the figures against the number of runs."""

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from designlab import ties
from designlab.analysis.fitting import Fit
from designlab.analysis.run_size import RunsNeeded
from designlab.plots.style import GREY, LITERAL, add_legend, colour, name_axes, plain

_MOST_TERMS = 30


def plot_coefficients(fit: Fit, *, ax: Axes) -> Axes:
    table = (fit.coefficients if fit.averaged is None else fit.averaged).dropna(subset="estimate")
    table = table.drop(index="Intercept", errors="ignore") if len(table) > 1 else table
    title = f"Coefficients with {100 * fit.confidence:g}% intervals"
    if fit.averaged is not None:
        title += f", {fit._levels.averaging_in_words}"
    if len(table) > _MOST_TERMS:
        table = table.iloc[ties.descending(abs(table["estimate"].to_numpy()))[:_MOST_TERMS]]
        title += f": the largest {_MOST_TERMS}"
    places = np.arange(len(table))
    ax.axvline(0, color=GREY)
    ax.hlines(places, table["low"], table["high"], color=colour(0))
    ax.scatter(table["estimate"], places, color=colour(0), zorder=3)
    ax.set_yticks(places, [plain(name, 28) for name in table.index], size=8, **LITERAL)
    ax.invert_yaxis()
    name_axes(ax, title, "estimate", "")
    return ax


def plot_residuals(fit: Fit, *, ax: Axes) -> Axes:
    runs = fit.residuals
    ax.axhline(0, color=GREY)
    ax.scatter(runs["fitted"], runs["standardised"], color=colour(0), rasterized=len(runs) > 2000)
    name_axes(
        ax,
        "Residuals: a pattern means that the model misses something",
        "fitted",
        "standardised residual",
    )
    return ax


def plot_against_runs(needed: RunsNeeded, names: tuple[str, ...], title: str, *, ax: Axes) -> Axes:
    table = needed.to_frame()[list(names)].replace(np.inf, np.nan).dropna(axis=1, how="all")
    entries: list[tuple[Artist, str]] = [
        (ax.plot(table.index, table[name], "o-", color=colour(at))[0], name.replace("_", " "))
        for at, name in enumerate(table.columns)
    ]
    if needed.n_runs is not None:
        line = ax.axvline(needed.n_runs, color="black", linestyle="--", linewidth=1)
        entries.append((line, f"{needed.n_runs:,} runs"))
    if table.index.max() > 20 * table.index.min():
        ax.set_xscale("log")
    else:
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    if "efficiency" in names:
        ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.set_ylim(bottom=0)
    ax.grid(alpha=0.25)
    name_axes(ax, title, "runs", "")
    if entries:
        add_legend(ax, entries)
    return ax
