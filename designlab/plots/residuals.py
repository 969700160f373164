"""What a fit leaves unexplained."""

import numpy as np
import scipy  # its submodules load on first use
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from designlab.analysis.fitting import Fit
from designlab.checks import Floats
from designlab.errors import DesignError
from designlab.names import find_name
from designlab.plots.style import GREY, axes_or_new, colour, name_axes
from designlab.tables.bookkeeping import columns_for

_AXES = {
    "fitted": ("the fitted values", "fitted"),
    "normal": ("the normal distribution", "normal quantile"),
    "order": ("the order of the runs", "run"),
}


def _order(fit: Fit) -> Floats:
    """By the sheet's own numbers, so that a sheet which was sorted shows the same."""
    table, labels = fit._seen.table, fit.residuals.index
    for name in columns_for("run order", table) if len(table) == len(labels) else ():
        if table[name].dtype.kind in "iuf" and table[name].is_unique and not table[name].hasnans:
            return table[name].to_numpy(float)
    return (
        labels.to_numpy(float)
        if labels.name == "run" and labels.dtype.kind == "i"
        else labels.factorize()[0] + 1.0
    )


def plot_residuals(fit: Fit, against: str = "fitted", *, ax: Axes | None = None) -> Axes:
    """The standardised residuals against the "fitted" values, the "normal" or the run "order"."""
    against = find_name(str(against), _AXES, "choice")
    if not isinstance(fit, Fit) or fit.residuals["standardised"].isna().all():
        raise DesignError("residuals need a fit that has runs to spare, and is not exact")
    is_known = fit.residuals["standardised"].notna().to_numpy()
    places = (_order(fit) if against == "order" else fit.residuals["fitted"].to_numpy())[is_known]
    heights, ax = fit.residuals["standardised"].to_numpy()[is_known], axes_or_new(ax)
    if against == "normal":
        heights = np.sort(heights)
        places = scipy.special.ndtri((np.arange(len(heights)) + 0.625) / (len(heights) + 0.25))
    ax.axline(
        (0 if against == "normal" else places[0], 0), slope=float(against == "normal"), color=GREY
    )
    if against == "order":
        ax.plot(
            np.sort(places), heights[np.argsort(places, kind="stable")], color=colour(0), alpha=0.3
        )
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.scatter(places, heights, color=colour(0), rasterized=len(heights) > 2000, zorder=3)
    title, label = _AXES[against]
    name_axes(ax, f"Residuals of {fit._seen.title} against {title}", label, "standardised residual")
    return ax
