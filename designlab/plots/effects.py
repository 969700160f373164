"""A fit's coefficients: with their intervals, and against what noise alone would give."""

import numpy as np
import scipy  # its submodules load on first use
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from designlab import ties
from designlab.analysis.fitting import Fit
from designlab.analysis.lenth import effects_of, pseudo_noise
from designlab.errors import DesignError
from designlab.plots.style import GREY, LITERAL, add_legend, axes_or_new, colour, name_axes, plain

_MOST_TERMS, _MOST_LABELS = 30, 12


def plot_coefficients(fit: Fit, *, ax: Axes) -> Axes:
    table = (fit.coefficients if fit.averaged is None else fit.averaged).dropna(subset="estimate")
    terms = fit._model.terms
    effects = table.index.isin(
        [terms[at] for t in fit._terms if not t.is_level for at in t.positions]
    )
    table = table[effects] if effects.any() else table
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
    ax.set_yticks(places, [plain(name, 44) for name in table.index], size=8, **LITERAL)
    ax.invert_yaxis()
    name_axes(ax, title, "estimate", "")
    return ax


def plot_effects(fit: Fit, *, ax: Axes | None = None) -> Axes:
    """The half-normal plot (Daniel). Noise lies along the line, and real effects to its right.

    Effects are scaled to one standard error, that of the median one. The line is for the noise
    of the residuals or, if no run is to spare, for Lenth's.
    """
    if not isinstance(fit, Fit) or (lenth := fit.lenth) is None:
        raise DesignError("a half-normal plot needs a least-squares fit with three or more effects")
    effects = effects_of(fit)
    scores, unit = abs(effects["estimate"] / effects["unit"]).to_numpy(), effects["unit"].median()
    own = (fit.coefficients if fit.averaged is None else fit.averaged).loc[effects.index]
    noise, chances = (fit.noise, own) if fit.noise > 0 else (pseudo_noise(scores), lenth)
    order = ties.descending(scores, scale=scores.max())[::-1]
    sizes, is_real = unit * scores[order], chances["p_value"].to_numpy()[order] < 1 - fit.confidence
    quantiles = scipy.special.ndtri(0.5 + (np.arange(len(sizes)) + 0.5) / (2 * len(sizes)))
    ax = axes_or_new(ax)
    line = ax.plot([0, unit * noise * quantiles[-1]], [0, quantiles[-1]], color=GREY)[0]
    entries: list[tuple[Artist, str]] = [(line, "noise alone")]
    for position, (label, chosen) in enumerate(
        [("could be noise", ~is_real), ("stands out", is_real)]
    ):
        entries.append(
            (ax.scatter(sizes[chosen], quantiles[chosen], color=colour(position), zorder=3), label)
        )
    for at in np.flatnonzero(is_real)[-_MOST_LABELS:]:
        name = effects.index[order[at]]
        text = f"{plain(name, 44)} ({'-+'[int(effects['estimate'][name] > 0)]})"
        side = -1 if sizes[at] > 0.6 * sizes[-1] else 1
        align = "left" if side > 0 else "right"
        ax.annotate(
            text,
            (sizes[at], quantiles[at]),
            (6 * side, -3),
            textcoords="offset points",
            ha=align,
            size=9,
            **LITERAL,
        )
    name_axes(
        ax,
        f"Half-normal plot of the effects on {fit._seen.title}",
        "size of the coefficient",
        "half-normal quantile",
    )
    add_legend(ax, entries)
    return ax
