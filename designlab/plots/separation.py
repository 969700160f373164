"""The two groups, and the hyperplane that separates them."""

from collections.abc import Sequence

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from designlab import ties
from designlab.bias.kappa import KappaStar, kappa_star
from designlab.checks import Floats, finite_matrix
from designlab.errors import DesignError
from designlab.plots.style import add_legend, axes_or_new, colour, name_axes

_MOST_POINTS = 20_000


def plot_separation(
    features: ArrayLike,
    kappa: KappaStar | None = None,
    *,
    names: Sequence[str] | None = None,
    labels: Sequence[object] = ("group -1", "group +1"),
    ax: Axes | None = None,
) -> Axes:
    """The actions of both groups, the separating hyperplane if any, and κ*'s allocation.

    features: rows (x, z), with the group z = ±1 last. kappa: `kappa_star(features)`, if at hand.
    names: of the covariates x. labels: of the groups -1 and +1.

    Up to two covariates that vary are drawn as they are. With more, the horizontal axis is the
    distance from the hyperplane, or else the direction that best predicts the group.
    """
    rows = finite_matrix(features, "features")
    kappa = kappa_star(rows) if kappa is None else kappa
    covariates, signs, normal = rows[:, :-1], rows[:, -1], kappa.hyperplane
    if len(kappa.allocation) != len(rows) or (
        normal is not None and len(normal) != rows.shape[1] - 1
    ):
        raise DesignError("kappa must be the result of kappa_star for these features")
    names = [f"covariate {at}" for at in range(covariates.shape[1])] if names is None else names
    if len(names) != covariates.shape[1] or len(labels) != 2:
        raise DesignError(f"give {covariates.shape[1]} names, one per covariate, and two labels")
    varying = np.flatnonzero(np.ptp(covariates, axis=0))
    points, titles, line = (
        _as_given(covariates, signs, normal, varying, names)
        if 0 < len(varying) <= 2
        else _projected(covariates, signs, normal)
    )

    ax = axes_or_new(ax)
    entries: list[tuple[Artist, str]] = []
    size = float(np.clip(6000 / len(rows), 5, 36))
    for position, label in enumerate(labels):
        shown = points[signs == 2 * position - 1][:: 1 + len(rows) // _MOST_POINTS]
        dots = ax.scatter(
            shown[:, 0],
            shown[:, 1],
            s=size,
            color=colour(position),
            marker="o^"[position],
            alpha=0.65,
            linewidths=0,
            rasterized=len(rows) > 2000,
        )
        entries.append((dots, str(label)))
    chosen = points[kappa.support]
    rings = ax.scatter(chosen[:, 0], chosen[:, 1], s=130, facecolors="none", edgecolors="black")
    entries.append((rings, "evaluated for κ*"))
    if line is not None:
        # From the point of the line nearest the actions, so that the view stays on them.
        across, offset = line
        centre = points.mean(axis=0)
        anchor = centre - across * (across @ centre + offset) / (across @ across)
        along = anchor + np.array([-across[1], across[0]]) / np.linalg.norm(across)
        limits = np.vstack([points, anchor])
        drawn = ax.axline(tuple(anchor), tuple(along), color="black", linestyle="--", linewidth=1)
        ax.ignore_existing_data_limits = True
        ax.update_datalim(limits)
        entries.append((drawn, "hyperplane"))
    ax.margins(0.1)
    if len(varying) == 1:
        ax.set_yticks([])
        ax.set_ylim(-3, 3)
    has_intercept = np.delete(covariates[0], varying).any()
    title = f"No hyperplane{'' if has_intercept else ' through 0'} separates the groups"
    if normal is not None:
        title = f"A hyperplane separates the groups, with ρ = {kappa.separation:.3g}"
    name_axes(ax, f"{title}: bias variance {kappa.bias_variance:.4g}", *titles)
    add_legend(ax, entries)
    return ax


# Points in the plane, the axes' names, and (n, c) for the line n·p + c = 0.
_View = tuple[Floats, tuple[str, str], tuple[Floats, float] | None]


def _as_given(
    covariates: Floats,
    signs: Floats,
    normal: Floats | None,
    varying: np.typing.NDArray[np.intp],
    names: Sequence[str],
) -> _View:
    """A single covariate is drawn against the group."""
    points = np.column_stack([covariates[:, varying], signs])[:, :2]
    titles = [*(str(names[at]) for at in varying), "group"]
    if normal is None:
        return points, (titles[0], titles[1]), None
    offset = float(np.delete(normal, varying) @ np.delete(covariates[0], varying))
    return points, (titles[0], titles[1]), (np.append(normal[varying], 0.0)[:2], offset)


def _main_direction(rows: Floats) -> Floats:
    """Of the directions that tie for the largest spread, the one nearest to a column's own."""
    _, strengths, axes = np.linalg.svd(rows, full_matrices=False)
    tied = axes[strengths >= strengths[0] * (1 - ties.TOLERANCE)]
    nearest = tied[:, ties.first_largest(np.square(tied).sum(axis=0))]
    return np.asarray(nearest @ tied / np.linalg.norm(nearest))


def _projected(covariates: Floats, signs: Floats, normal: Floats | None) -> _View:
    spreads = covariates.std(axis=0)
    standard = (covariates - covariates.mean(axis=0)) / np.where(spreads > 0, spreads, 1.0)
    if normal is None:
        first = standard @ np.linalg.lstsq(standard, signs)[0] + signs.mean()
        title, line = "linear prediction of the group (±1)", None
    else:
        first = covariates @ normal
        title, line = "distance from the hyperplane", (np.array([1.0, 0.0]), 0.0)
    centred = (first - first.mean())[:, None]
    rest = standard - centred @ np.linalg.lstsq(centred, standard)[0]
    second = rest @ _main_direction(rest) if rest.size else signs
    return np.column_stack([first, second]), (title, "main direction of the rest"), line
