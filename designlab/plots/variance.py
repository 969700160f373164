"""The variance function under its bound: the certificate, made visible."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from designlab import ties
from designlab.allocation import Allocation
from designlab.analysis.precision import BlockedPrecision
from designlab.checks import Floats
from designlab.errors import DesignError, NotEstimableError
from designlab.linalg import squared_norms
from designlab.models.candidate_set import CandidateSet
from designlab.models.candidates import CandidatesLike
from designlab.plots.coordinates import coordinates, named_coordinate
from designlab.plots.style import GREY, add_legend, axes_or_new, colour, name_axes
from designlab.regions.summits import highest
from designlab.results import Design, ExactDesign
from designlab.rows.space import Space
from designlab.sheets.designs import DesignLike, allocation_of
from designlab.wording import proven_share

_MOST_LINE_POINTS = 400


@dataclass(frozen=True)
class _Curve:
    heights: Callable[[Floats], Floats]
    candidates: CandidateSet
    """The given ones, and over a region the highest point that was found too."""
    highest: int
    """The candidate at which it is highest."""
    bound: float
    title: str
    quantity: str
    bound_label: str


def plot_variance(
    candidates: CandidatesLike,
    design: DesignLike,
    x: str | int | None = None,
    *,
    existing: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Every candidate's variance aᵀM⁻¹a along one factor, with the bound r (Kiefer–Wolfowitz).

    A design is D- and G-optimal exactly when no candidate lies above the bound, and its own points
    then touch it. A result for another criterion shows its certificate's ‖Ha‖² instead, scaled
    to a bound of 1: the highest point is then one over the proven efficiency.
    """
    candidates = CandidateSet.of(candidates)
    runs = allocation_of(candidates, design, existing=existing)
    coordinate = coordinates(candidates)[0] if x is None else named_coordinate(candidates, x)
    curve = _certified_curve(candidates, design) or _variance_curve(candidates, runs)
    candidates = curve.candidates
    coordinate = replace(coordinate, candidates=candidates)
    indices = np.union1d(candidates.sample, [curve.highest])
    places, heights = (
        coordinate.of_candidates(indices),
        curve.heights(candidates.source.take(indices)),
    )
    run_places, run_heights = coordinate.of_runs(runs), curve.heights(runs.rows)

    ax = axes_or_new(ax)
    entries: list[tuple[Artist, str]] = []
    distinct, inverse = np.unique(places, return_inverse=True)
    is_function = len(distinct) == len(places) and len(coordinates(candidates)) == 1
    if not is_function or len(places) < 30 or coordinate.levels:
        size = float(np.clip(4000 / len(places), 2, 14))
        dots = ax.scatter(places, heights, s=size, color=GREY, linewidths=0, rasterized=True)
        entries.append((dots, "candidates"))
    # Only on a full grid is the highest point at each level a curve worth drawing.
    is_grid = np.ptp(np.bincount(inverse)) == 0 and len(indices) == candidates.source.n_rows
    is_short = len(places) > len(distinct) <= _MOST_LINE_POINTS
    if coordinate.levels is None and len(distinct) > 4 and (is_function or (is_grid and is_short)):
        tops = np.zeros(len(distinct))
        np.maximum.at(tops, inverse, heights)
        label = "candidates" if is_function else "highest at each level"
        (line,) = ax.plot(distinct, tops, color="#555555", linewidth=1.2)
        entries += [] if is_function and entries else [(line, label)]
    entries.append((ax.axhline(curve.bound, color=colour(1), linestyle="--"), curve.bound_label))
    done, new = slice(runs.n_existing), slice(runs.n_existing, None)
    marks = ax.scatter(
        run_places[new], run_heights[new], s=34, color=colour(0), edgecolors="white", zorder=3
    )
    entries.append((marks, "new runs" if runs.n_existing else "design"))
    if runs.n_existing:
        marks = ax.scatter(
            run_places[done], run_heights[done], color=colour(1), marker="x", zorder=3
        )
        entries.append((marks, "already done"))
    ax.set_ylim(0, 1.08 * max(heights.max(), run_heights.max(), curve.bound))
    name_axes(ax, curve.title, coordinate.name, curve.quantity)
    coordinate.mark(ax.xaxis)
    add_legend(ax, entries)
    return ax


def _highest(
    candidates: CandidateSet, heights: Callable[[Floats], Floats], witness: Floats
) -> tuple[float, tuple[CandidateSet, int]]:
    """Where they are finite, the heights are a multiple of ‖Ha‖²."""
    if (over := candidates.searched) is not None:
        point = highest(over, witness, over.rows)[1]
        extended, positions = over.placed(point[None])
        peak = heights(np.vstack([over.rows(point[None]), over.probe_rows])).max()
        return float(peak), (extended._set, int(positions[0]))

    def summarise(rows: Floats, start: int) -> tuple[float, int]:
        found = heights(rows)
        return float(found.max()), start + ties.first_largest(found)

    def combine(parts: Sequence[tuple[float, int]]) -> tuple[float, int]:
        peaks, places = zip(*sorted(parts, key=lambda part: part[1]), strict=True)
        return max(peaks), places[ties.first_largest(np.array(peaks))]

    peak, position = candidates.source.reduce(summarise, combine)
    return peak, (candidates, position)


def _variance_curve(candidates: CandidateSet, runs: Allocation) -> _Curve:
    precision = BlockedPrecision.of(candidates, runs)

    def heights(rows: Floats) -> Floats:
        return runs.total * precision.variances(rows)

    peak, place = _highest(candidates, heights, precision.root.T)
    if np.isinf(peak) or np.isinf(heights(runs.rows)).any():
        raise NotEstimableError(
            "the variance function is infinite: these runs cannot estimate every term of the model"
        )
    rank = (
        len(candidates.terms)
        if candidates.searched
        else Space(candidates.source, candidates.terms).rank
    )
    where = "in the region" if candidates.over_region else "on the candidates"
    title = f"The variance peaks at {peak:.6g}; no design {where} peaks below {rank}"
    quantity = "variance of prediction × runs / σ²"
    return _Curve(heights, *place, rank, title, quantity, f"bound: {rank}")


def _certified_curve(candidates: CandidateSet, design: DesignLike) -> _Curve | None:
    """None if the design has no certificate of its own that says more than its variance does."""
    if not isinstance(design, Design | ExactDesign):
        return None
    certificate = (design if isinstance(design, Design) else design.relaxation).certificate
    if (
        certificate._is_shown_by_variances
        or certificate.witness.ndim > 2
        or design._allocation.plots
    ):
        return None
    is_same_model = design.candidates is None or design.candidates.terms == candidates.terms
    if not (is_same_model and design.efficiency > 0):
        return None
    if certificate.witness.shape[1] != len(candidates.terms):
        return None
    try:
        design._allocation.require_made_on(design._allocation.home(candidates))
    except DesignError:  # its proof says nothing of other candidates
        return None
    level = certificate.peak * design.efficiency

    def heights(rows: Floats) -> Floats:
        return squared_norms(rows @ certificate.witness.T) / level

    peak, place = _highest(candidates, heights, certificate.witness)
    title = f"{design.criterion}: {proven_share(design.efficiency)}"
    label = "bound: optimal if nothing is above"
    if abs(peak * design.efficiency - 1) > (1e-3 if candidates.searched else 1e-6):
        label = "bound" if candidates.searched else "bound on the mean, under the restrictions"
    return _Curve(heights, *place, 1.0, title, "sensitivity", label)
