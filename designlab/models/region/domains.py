"""Regions as domains, which list some of their points."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from designlab.checks import Indices, positive_integer
from designlab.errors import DesignError, InfeasibleError, naming
from designlab.models.conditions import Conditions
from designlab.models.domain import Domain, Grid, Table
from designlab.models.factors import factor_axes
from designlab.models.ranges import Range, as_range
from designlab.models.region.axes import Axis
from designlab.models.region.region import Region
from designlab.models.region.scatter import Probe, probe
from designlab.names import find_name
from designlab.tables.columns import Column

MAX_FACTORS = 200


class Probed(Domain):
    """A region, and the points that stand for it wherever a list is needed."""

    is_listed = False

    def __init__(
        self, region: Region, types: Mapping[str, str], listed: Probe | None = None
    ) -> None:
        super().__init__(types)
        self.region, self.names, self.components = region, region.names, region.components
        self.scope, self.conditions = f"the whole region: {region}", region.conditions
        self.probe = listed or probe(region)
        self.points = self.probe.points
        if region.unit_rows is not None:
            self.source_rows = region.unit_rows[self.points[:, 0].astype(np.intp)]

    def __len__(self) -> int:
        return len(self.points)

    def at(self, indices: Indices) -> pd.DataFrame:
        return self.region.frame(self.points[indices]).set_axis(indices)

    def cells(self, name: str) -> "pd.Series[Any]":
        at = self.region.axis_of(name)
        axis = self.region.axes[at]
        if axis.table is None:
            return pd.Series(axis.spread(2), name=name)
        # A level that is ruled out is no level.
        return axis.table[name].iloc[np.unique(self.points[:, at]).astype(np.intp)]

    def column(self, name: str, kind: str | None = None) -> Column:
        column = super().column(name, kind)
        if column.levels and self.region.axes[self.region.axis_of(name)].slides:
            raise DesignError(f"{name} is a range, so it cannot be a category; list its levels")
        return column

    def factors(self, excluded: Sequence[str]) -> list[str]:
        units = self.region.axes[0]
        if not self.region.has_units or units.table is None:
            return super().factors(excluded)
        own = Table(units.table, None, dict(self.types)).factors(excluded, or_all=False)
        return [
            name for name in super().factors(excluded) if name in own or name not in units.names
        ]


def axes_of(
    factors: Mapping[str, Any], types: Mapping[str, str], labels: Sequence[str]
) -> list[Axis]:
    """`labels` are the factors that the model takes as categories."""
    if len(factors) > MAX_FACTORS:
        raise DesignError(f"{len(factors):,} factors are more than the limit of {MAX_FACTORS}")
    axes = []
    for name, given in factors.items():
        with naming(f"factor {name!r}"):
            span = as_range(given)
        if span is None:
            axes.append(Axis.of_levels(factor_axes({name: given}, types)[0], name in labels))
        else:
            axes.append(Axis.of_range(name, span))
    return axes


def component_bounds(
    components: Sequence[str], bounds: Mapping[str, Any]
) -> list[tuple[float, float]]:
    if not isinstance(bounds, Mapping):
        raise DesignError('bounds must map components to pairs, as in {"salt": (0.005, 0.02)}')
    ends = dict.fromkeys(components, (0.0, 1.0))
    for given, pair in bounds.items():
        name = find_name(str(given), components, "component")
        try:
            if isinstance(pair, Range) and pair.step is None:
                pair = pair.low, pair.high
            low, high = pair.split(":") if isinstance(pair, str) else pair
            ends[name] = float(low or 0), float(1 if high in (None, "") else high)
        except (TypeError, ValueError):
            raise DesignError(
                f"the bounds of {name} must be (lowest, highest), not {pair!r}"
            ) from None
        if not 0 <= ends[name][0] < ends[name][1] <= 1:
            raise DesignError(
                f"the bounds of {name} must be proportions from 0 to 1, the lowest first and below "
                f"the highest, not {pair!r}; 2% is 0.02"
            )
    for side, word, excess in ((0, "lower", "more"), (1, "upper", "less")):
        if ((total := sum(pair[side] for pair in ends.values())) - 1) * (-1) ** side > 1e-12:
            parts = ", ".join(f"{name} {pair[side]:g}" for name, pair in ends.items() if pair[side])
            raise InfeasibleError(
                f"the region is empty: the {word} bounds ({parts}) add up to {total:g}, "
                f"which is {excess} than 1"
            )
    return list(ends.values())


def blend_axes(
    components: Sequence[str], bounds: Mapping[str, Any], steps: int | None
) -> list[Axis]:
    if not 2 <= len(components) <= MAX_FACTORS:
        raise DesignError(f"a mixture needs a list of two to {MAX_FACTORS} components")
    axes = []
    for name, (low, high) in zip(components, component_bounds(components, bounds), strict=True):
        if steps is None:
            axes.append(Axis.of_range(name, Range(low, high)))
            continue
        count = positive_integer(steps, "steps")
        first, last = math.ceil(low * count - 1e-9), math.floor(high * count + 1e-9)
        if first >= last:
            raise DesignError(
                f"from {low:g} to {high:g}, {name} cannot vary in steps of 1/{count}; "
                "use more steps, or none"
            )
        axes.append(Axis.of_range(name, Range(first / count, last / count, 1 / count)))
    return axes


def region_of(domain: Domain, labels: Sequence[str]) -> Region:
    """The same runs as those of a table or a grid."""
    if not isinstance(domain, Grid):
        return Region([Axis.of_levels(domain.at(np.arange(len(domain))), True)])
    conditions = None
    if domain.is_filtered:
        if domain.conditions is None:
            raise DesignError(
                "on listed levels, this needs its conditions as text, not as a function"
            )
        conditions = domain.conditions
    axes = [Axis.of_levels(axis, axis.columns[0] in labels) for axis in domain.axes]
    if domain.components:
        axes[:1] = blend_axes(domain.components, {}, domain.axes[0].iloc[:, 0].nunique() - 1)
    return checked_region(axes, conditions, domain.components)


def checked_region(
    axes: list[Axis],
    conditions: Conditions | None,
    components: Sequence[str],
    unit_rows: Indices | None = None,
) -> Region:
    region = Region(axes, conditions, components, unit_rows)
    if conditions is not None:
        shares = np.random.default_rng(0).random((500, len(axes)))
        conditions.require_rowwise(region.frame(region.drawn(shares)), "over ranges")
    kept = [_allowed(axis, region) for axis in axes]
    return region if kept == axes else Region(kept, conditions, components, unit_rows)


def _allowed(axis: Axis, region: Region) -> Axis:
    """Without the labels that a condition on this factor alone rules out."""
    if (table := axis.table) is None:
        return axis
    for clause in region.clauses:
        own = clause.condition
        if own.is_text and [region.axes[at] for at in clause.axes] == [axis]:
            table = table[own.contains(table)]
    return Axis.of_levels(table, True) if 0 < len(table) < axis.count else axis
