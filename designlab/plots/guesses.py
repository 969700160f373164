"""How efficient a design is under each of its guesses."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from designlab import ties
from designlab.errors import DesignError
from designlab.names import find_name
from designlab.plots.style import add_legend, axes_or_new, colour, name_axes
from designlab.results import Design, ExactDesign
from designlab.wording import percent_down


def _most_telling(table: pd.DataFrame) -> str:
    """The models if there are several, and else the parameter that explains most of the spread."""
    names = [name for name in table.columns[:-2] if table[name].nunique() > 1]
    if "model" in names or not names:
        return "model" if names else str(table.columns[0])
    bins = [(table[name].rank(method="dense", pct=True) * 8 - 1e-9) // 1 for name in names]
    explained = [table["efficiency"].groupby(each).transform("mean").var() for each in bins]
    return str(names[ties.first_largest(np.nan_to_num(explained), 1e-6, 1e-6)])


def plot_guesses(
    designs: Design | ExactDesign | Mapping[str, Design | ExactDesign],
    x: str | None = None,
    *,
    ax: Axes | None = None,
) -> Axes:
    """The efficiency under each guess, along one parameter or the rival models.

    designs: a result for several guesses, or {name: result} to compare some. `certify` makes such
        a result of any design.
    x: a parameter, or "model". By default it is the one on which the efficiency depends most.
    """
    named, tables = designs if isinstance(designs, Mapping) else {"design": designs}, {}
    for name, design in named.items():
        if (table := getattr(design, "by_guess", None)) is None:
            raise DesignError(
                f"{name} is not a result for several guesses; certify(candidates, design) grades "
                "it on candidates that have them"
            )
        tables[name] = table
    if not tables:
        raise DesignError("there is no design to draw")
    first, entries = next(iter(tables.values())), list[tuple[Artist, str]]()
    x, ax = _most_telling(first) if x is None else x, axes_or_new(ax)
    for at, (name, table) in enumerate(tables.items()):
        x = find_name(str(x), table.columns[:-2], "parameter")
        table = table.dropna(subset=x).sort_values(x)
        is_curve = (
            table[x].is_unique and x != "model" and (table.iloc[:, :-2].nunique() > 1).sum() == 1
        )
        size = float(np.clip(60 / np.sqrt(len(table)), 2, 6))
        style = {
            "marker": "o",
            "markersize": size,
            "color": colour(at),
            "rasterized": len(table) > 2000,
        }
        (line,) = ax.plot(table[x], table["efficiency"], linestyle="-" if is_curve else "", **style)  # type: ignore[arg-type]
        entries.append((line, f"{name}: at worst {percent_down(table['efficiency'].min(), 1)}"))
    if x == "model":
        ax.set_xticks(first[x].unique())
    elif 0 < 50 * first[x].min() < first[x].max():
        ax.set_xscale("log")
    ax.set_ylim(0, 1.03)
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.grid(alpha=0.25)
    name_axes(ax, "Efficiency against the best weights for each guess", x, "efficiency")
    add_legend(ax, entries)
    return ax
