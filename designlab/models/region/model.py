"""A model on a region: the features of any points, and candidates that list them."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from designlab.checks import Floats, Indices
from designlab.errors import DesignError
from designlab.models.domain import Extended, Grid
from designlab.models.region.domains import Probed, region_of
from designlab.models.region.facets import linked_sets
from designlab.models.region.moments import moment_rows
from designlab.models.region.polynomial import Polynomial, coded, polynomial_of
from designlab.models.region.scatter import Probe, uniform
from designlab.rows.scan import compressed_rows
from designlab.rows.source import ArrayRows, StackedRows

if TYPE_CHECKING:
    from designlab.models.candidate_set import CandidateSet
    from designlab.models.candidates import Candidates


class RegionModel:
    """`given` may also be a table or a grid, whose runs then make the region."""

    def __init__(self, given: Candidates) -> None:
        self.given, self.model, domain = given, given._model, given._domain
        if isinstance(self.model.variance, np.ndarray):
            raise DesignError(
                "this needs the variance as an expression or a function, not an array"
            )
        while isinstance(domain, Extended):
            domain = domain.base
        self._base = domain
        if not isinstance(domain, Probed):
            labels = [column.name for column in self.model.factors if column.levels]
            domain = Probed(region_of(domain, labels), domain.types)
        self.region = domain.region
        self.probe, self.is_whole, self.grid_size = domain.probe

    @cached_property
    def polynomial(self) -> Polynomial | None:
        return polynomial_of(self.model, self.region, self.probe[0])

    @cached_property
    def groups(self) -> list[list[int]]:
        """Sets of axes, such that the region and each feature are products of a part for each."""
        region = self.region
        links = [region.names] if self.model.variance is not None else self.model.linked_names
        linked = ([region.axis_of(name) for name in link] for link in links)
        return linked_sets(len(region.axes), [*linked, *region.parts])

    @cached_property
    def main_effects(self) -> Indices | None:
        """If the model is just those of three or more factors: each term's axis, or -1."""
        polynomial, region = self.polynomial, self.region
        if polynomial is None or region.components or region.has_units:
            return None
        degrees = np.where(polynomial.n_labels > 0, polynomial.powers > 0, polynomial.powers)
        owners = (polynomial.coefficients != 0).T @ (degrees > 0)
        is_additive = degrees.sum(axis=1).max() <= 1 and owners.sum(axis=1).max() <= 1
        if not is_additive or owners.any(axis=0).sum() < 3:
            return None
        return np.where(owners.any(axis=1), owners.argmax(axis=1), -1)

    def rows(self, points: Floats) -> Floats:
        """Quickly, and to within rounding."""
        polynomial = self.polynomial
        if polynomial is None or len(polynomial.powers) > 64 + 4 * len(polynomial.error):
            return self.exact_rows(points)
        return polynomial.at(coded(self.region, polynomial.n_labels > 0, points))

    def exact_rows(self, points: Floats) -> Floats:
        if len(points) == 0:
            return np.zeros((0, self.given.source.n_columns))
        return self.model.rows(self.region.frame(points)).reshape(len(points), -1)

    def predictions(self, points: Floats) -> Floats:
        """The derivatives of the mean response, which no noise weighs."""
        is_plain = not self.model.is_weighted
        return self.rows(points) if is_plain else self.model.gradients(self.region.frame(points))

    @cached_property
    def probe_rows(self) -> Floats:
        if self.given._domain.is_listed:
            return self.exact_rows(self.probe)
        return self.given.source.chunk(0, len(self.probe))

    @cached_property
    def uniform(self) -> Floats:
        """Points over which shares of the region may be counted."""
        return self.probe if self.is_whole else uniform(self.region, 10_000)

    @cached_property
    def moments(self) -> tuple[Floats, bool]:
        """Rows with the mean outer product of `rows`, and whether it was estimated by a sample."""
        return self._moments(is_weighed=True)

    @cached_property
    def prediction_moments(self) -> Floats:
        return (self._moments(is_weighed=False) if self.model.is_weighted else self.moments)[0]

    def _moments(self, is_weighed: bool) -> tuple[Floats, bool]:
        region = self.region
        features = self.rows if is_weighed else self.predictions
        if self.is_whole:
            return features(self.probe), False
        if is_weighed and (given := self.given._set).searched is None:
            factor = compressed_rows(given.source, lambda rows, _: rows)
            return factor * np.sqrt(len(factor) / len(given)), False
        powers = None if self.polynomial is None else self.polynomial.powers
        return moment_rows(
            features, self.groups, region, self.probe[:: 1 + len(self.probe) // 2000], powers
        )

    def listing(self, points: Floats, rows: Floats) -> CandidateSet:
        """Candidates that are just these points, for solvers to work on."""
        domain = Probed(self.region, self.given._domain.types, Probe(points))
        return self.given._on(domain, ArrayRows(rows))._set

    def placed(self, points: Floats) -> tuple[Candidates, Indices]:
        """Candidates for a result, and the positions of these distinct points among them.

        They are the given ones, with any points that those lack after them.
        """
        given, frame = self.given, self.region.frame(points)
        positions = np.full(len(points), -1)
        if isinstance(self._base, Grid):
            positions = self._base.positions(frame)
        elif self._base.is_listed:
            positions = points[:, 0].astype(np.intp)
        if not (is_new := positions < 0).any():
            return given, positions
        positions[is_new] = len(given) + np.arange(is_new.sum())
        domain = Extended(given._domain, frame[is_new])
        units, known = self.region.unit_rows, given._domain.source_rows
        if units is not None and known is not None:
            domain.source_rows = np.append(known, units[points[is_new, 0].astype(np.intp)])
        rows = StackedRows(given.source, self.exact_rows(points[is_new]))
        return given._on(domain, rows), positions
