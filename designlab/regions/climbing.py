"""Move points uphill within a region, by L-BFGS with an augmented Lagrangian."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy  # its submodules load on first use

from designlab.checks import Floats, Indices
from designlab.errors import DesignError
from designlab.models.region.facets import Facets
from designlab.models.region.region import Region
from designlab.models.region.settling import projected, pulled_back

Features = Callable[[Floats], Floats]
Merit = Callable[[Floats], tuple[float, Floats]]
"""From the points' features: a number to raise, of about 1 for each point, and its gradient."""

Tie = Callable[[Floats], Floats]
"""Averages the sliding coordinates that several points share."""

_STEP = 1e-6
_STAGES = 6
_FIRST_PENALTY = 30.0
_FAILED = 1e12
# L-BFGS starts with a step of length 1, which should not leave the hill.
_STRETCH = 30.0


@dataclass(frozen=True)
class _Chart:
    """Points that share a polytope, in the coordinates z of its enclosure."""

    members: Indices
    centre: Floats
    edges: Floats
    rows: Floats
    limits: Floats
    place: slice

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.members), len(self.edges)


def charts_of(region: Region, points: Floats) -> list[_Chart]:
    fixed, charts, start = region.fixed, [], 0
    cells = np.where(
        region.facets.matrix[:, fixed].any(axis=0), points[:, fixed], region.low[fixed]
    )
    distinct, places = np.unique(cells, axis=0, return_inverse=True)
    for at, cell in enumerate(distinct):
        facets: Facets = region.facets_at(cell)
        centre, edges = (each[..., region.sliding] for each in facets.enclosure)
        members = np.flatnonzero(places.ravel() == at)
        place = slice(start, start := start + len(members) * len(edges))
        charts.append(_Chart(members, centre, edges, *facets.within_enclosure, place))
    return charts


class _Climb:
    def __init__(
        self, region: Region, features: Features, merit: Merit, points: Floats, tie: Tie | None
    ) -> None:
        self._tie = tie or (lambda each: each)
        self._region, self._features, self._merit, self._points = region, features, merit, points
        self._charts, self._widths = charts_of(region, points), region.widths[region.sliding]
        own = points[:, region.sliding] / self._widths
        parts = [
            (own[c.members] - c.centre / self._widths) @ np.linalg.pinv(c.edges / self._widths)
            for c in self._charts
        ]
        self.start = _STRETCH * np.concatenate([part.ravel() for part in parts]).clip(-1, 1)
        self.penalty, self.violation = _FIRST_PENALTY, 0.0
        self.prices: dict[int, Floats] = {}
        self.next_prices: dict[int, Floats] = {}
        self.has_cuts = any(len(chart.limits) for chart in self._charts)
        self._units: Floats | None = None

    def points(self, flat: Floats) -> Floats:
        points = self._points.copy()
        for chart in self._charts:
            moved = chart.centre + flat[chart.place].reshape(chart.shape) / _STRETCH @ chart.edges
            points[np.ix_(chart.members, self._region.sliding)] = moved
        points[:, self._region.sliding] = self._tie(points[:, self._region.sliding])
        return points

    def _penalised(self, key: int, margins: Floats) -> tuple[float, Floats]:
        """The penalty, and minus its derivatives by the margins."""
        prices = (self.prices.get(key, 0.0) - self.penalty * margins).clip(0)
        self.next_prices[key] = prices
        self.violation = max(self.violation, abs(margins).max(where=prices > 0, initial=0))
        return float(np.square(prices).sum()) / (2 * self.penalty), prices

    def loss(self, flat: Floats) -> tuple[float, Floats]:
        region, wanted, self.violation = self._region, self.points(flat), 0.0
        points = wanted.clip(region.low, region.high)
        moved, spans = region.straddling(points, _STEP)
        try:
            rows = self._features(np.vstack([points, moved.reshape(-1, points.shape[1])]))
            merit, pull = self._merit(rows[: len(points)])
        except (DesignError, np.linalg.LinAlgError):  # outside the region, or singular
            return _FAILED, 0 * flat
        below, above = rows[len(points) :].reshape(2, *spans.shape, -1)
        loss, slopes = -merit, -np.einsum("ijk,ik->ij", above - below, pull) / spans
        if region.curved:
            margins, normals = (
                each[:, len(region.facets.limits) :] for each in region.margins(points)
            )
            if self._units is None:
                lengths = np.linalg.norm(normals, axis=2).max(axis=0)
                self._units = np.where(lengths > 0, lengths, 1.0)
            penalty, prices = self._penalised(-1, margins / self._units)
            loss, slopes = (
                loss + penalty,
                slopes - np.einsum("ic,icj->ij", prices / self._units, normals),
            )
        # Beyond the box, the loss goes on as it left it.
        loss += float(np.vdot(slopes, (wanted - points)[:, region.sliding] / self._widths))
        gradient, slopes = np.empty(len(flat)), self._tie(slopes)
        for key, chart in enumerate(self._charts):
            own = slopes[chart.members] / self._widths @ chart.edges.T
            if len(chart.limits):
                cuts = (
                    chart.limits - flat[chart.place].reshape(chart.shape) / _STRETCH @ chart.rows.T
                )
                penalty, prices = self._penalised(key, cuts)
                loss, own = loss + penalty, own + prices @ chart.rows
            gradient[chart.place] = own.ravel() / _STRETCH
        return (loss, gradient) if np.isfinite(loss) else (_FAILED, 0 * flat)


def climbed(
    region: Region,
    features: Features,
    merit: Merit,
    points: Floats,
    tol: float = 1e-12,
    n_steps: int = 200,
    deadline: float = np.inf,
    tie: Tie | None = None,
) -> Floats:
    """Points of the region near a local maximum. The caller must check that they are better."""
    if len(region.sliding) == 0 or len(points) == 0:
        return points
    climb = _Climb(region, features, merit, points, tie)
    if len(flat := climb.start) == 0:
        return points

    def watch(_: Floats) -> None:
        if time.monotonic() > deadline:
            raise StopIteration

    if region.curved or climb.has_cuts:
        n_steps = max(n_steps // 3, 15)
    options = {"maxiter": n_steps, "maxfun": 2 * n_steps, "ftol": tol / len(points), "gtol": 1e-10}
    settings: Any = {"method": "L-BFGS-B", "callback": watch, "options": options}
    box = scipy.optimize.Bounds(-_STRETCH, _STRETCH)
    for _ in range(_STAGES):
        flat = scipy.optimize.minimize(climb.loss, flat, jac=True, bounds=box, **settings).x
        if climb.violation < tol**0.5 or time.monotonic() > deadline:
            break
        climb.prices, climb.penalty = dict(climb.next_prices), 4 * climb.penalty
    return pulled_back(region, points, projected(region, climb.points(flat)))
