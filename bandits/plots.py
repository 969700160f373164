"""The picture of a simulation."""

from typing import TYPE_CHECKING

import designlab as dl
from bandits.batch import PURPOSES

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_PURPOSE_SHADES = ("#9ecae1", "#d95f02", "#252525", "#bdbdbd")


def plot_regret(results: "pd.DataFrame", *, title: str = "", ax: "Axes | None" = None) -> "Figure":
    """Mean regret with its 95% interval, from the table of `simulate`, on log–log axes.

    A new figure also shows what each policy's regret was spent on. With `ax`, only the curves are
    drawn, there.
    """
    from matplotlib.figure import Figure

    if "regret_low" not in results:
        raise dl.DesignError("plot_regret needs the table of simulate(), without by_replication")
    if ax is None:
        figure = Figure(figsize=(10, 4.6), layout="constrained")
        ax, parts = figure.subplots(1, 2, width_ratios=[2, 1])
        _draw_parts(parts, results.groupby("policy", sort=False).tail(1))
    for policy, curve in results.groupby("policy", sort=False):
        (line,) = ax.plot(curve["t"], curve["regret"], label=_literal(policy))
        low, high = curve["regret_low"], curve["regret_high"]
        ax.fill_between(curve["t"], low, high, color=line.get_color(), alpha=0.2, linewidth=0)
    ax.set(xscale="log", xlabel="pulls", ylabel="mean regret", title=_literal(title))
    if results["regret"].max() > 0:
        ax.set_yscale("log")
        ax.set_ylim(bottom=results["regret"][results["regret"] > 0].min() / 2)
    ax.grid(alpha=0.3)
    ax.legend()
    root = ax.figure.figure
    assert isinstance(root, Figure)
    return root


def _draw_parts(ax: "Axes", final: "pd.DataFrame") -> None:
    names = [_literal(policy) for policy in final["policy"]]
    totals = final["regret"].where(final["regret"] > 0, 1)
    start = 0 * totals
    for purpose, shade in zip(PURPOSES, _PURPOSE_SHADES, strict=True):
        share = final[f"regret_{purpose}"] / totals
        if share.any():
            ax.barh(names, share, left=start, color=shade, label=purpose)
        start = start + share
    ax.set(xlim=(0, 1), xlabel="share of the regret")
    ax.invert_yaxis()
    if start.any():
        ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)


def _literal(text: object) -> str:
    """Matplotlib would read a pair of dollar signs as mathematics."""
    return str(text).replace("$", r"\$")
