"""From factors as users give them to a domain: a grid if it can be listed, and else a region."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from designlab.checks import positive_number
from designlab.errors import DesignError
from designlab.models.conditions import Conditions
from designlab.models.domain import MAX_FILTERED_POINTS, Domain, Grid, Table
from designlab.models.factors import (
    factor_axes,
    grid_size,
    lattice_size,
    loses_spelling,
    mixture_axis,
    sized,
)
from designlab.models.formula import categories_in
from designlab.models.region.axes import Axis
from designlab.models.region.domains import Probed, axes_of, blend_axes, checked_region
from designlab.names import tidy
from designlab.rows.source import MAX_ROWS
from designlab.tables.columns import as_table, declared_types
from designlab.wording import listing

if TYPE_CHECKING:
    from designlab.models.candidates import Factors, ModelLike, Options, Rows, Where

MAX_UNITS = 2000


@dataclass(frozen=True)
class Blend:
    components: list[str]
    bounds: Mapping[str, Any] | None
    steps: int | None
    is_stated: bool
    """Whether the steps are the caller's."""


@dataclass(frozen=True)
class _Named:
    """Factors, and what the model and the options say of them and of some other columns."""

    factors: dict[str, Any]
    types: dict[str, str]
    spelled: dict[str, str]
    """The same, with the categories whose labels only look like numbers."""
    wrapped: list[str]
    conditions: Conditions | None

    def axes(self) -> list[Axis]:
        return axes_of(self.factors, self.spelled, self.wrapped)


def _conditions(where: Where, names: list[str], options: Options) -> Conditions | None:
    if where is None or (isinstance(where, list | tuple) and not where):
        return None
    tolerance = options.get("tolerance", 0.0)
    return Conditions(where, names, tolerance and positive_number(tolerance, "tolerance"))


def _named(
    others: Sequence[str], factors: Factors, model: ModelLike, where: Where, options: Options
) -> _Named:
    if not isinstance(factors, Mapping):
        raise DesignError('factors must map names to levels, as in {"dose": [0, 5, 10]}')
    names = [*others, *(tidy(str(name)) for name in factors)]
    if "" in names or len(set(names)) < len(names):
        raise DesignError(f"every factor needs a name of its own, but they are {listing(names)}")
    levels = sized(dict(zip(names[len(others) :], factors.values(), strict=True)))
    wrapped = categories_in(model, names) if isinstance(model, str) else []
    labels = [name for name in wrapped if loses_spelling(levels.get(name))]
    types = declared_types(options.get("types"), names)
    spelled = dict.fromkeys(labels, "category") | types
    return _Named(levels, types, spelled, wrapped, _conditions(where, names, options))


def factor_domain(
    factors: Factors,
    model: ModelLike,
    where: Where,
    options: Options,
    mixture: Blend | None = None,
) -> Domain:
    components = mixture.components if mixture else []
    named = _named(components, factors, model, where, options)
    size, steps = grid_size(named.factors), mixture.steps if mixture else None
    if mixture is not None:
        if not mixture.is_stated and (mixture.bounds or size == math.inf):
            steps = None
        size *= (
            math.inf if steps is None or mixture.bounds else lattice_size(len(components), steps)
        )
    if size > (MAX_FILTERED_POINTS if named.conditions else MAX_ROWS):
        blend = blend_axes(components, mixture.bounds or {}, steps) if mixture else []
        return Probed(
            checked_region(blend + named.axes(), named.conditions, components), named.types
        )
    axes = factor_axes(named.factors, named.spelled)
    grid = Grid(
        [mixture_axis(components, steps), *axes] if steps else axes, components, named.types
    )
    if named.conditions:
        grid.restrict(named.conditions)
    return grid


def table_domain(
    frame: Rows, factors: Factors | None, model: ModelLike, where: Where, options: Options
) -> Domain:
    table = as_table(frame).copy()
    names = list(table.columns)
    if not factors or table.empty:
        conditions = _conditions(where, names, options) if len(table) else None
        return Table(table, conditions, declared_types(options.get("types"), names))
    named = _named(names, factors, model, where, options)
    parts = named.conditions.split() if named.conditions else []
    # Conditions on the table alone choose among the units, as they would among candidates.
    choosing = [part for part in parts if part.is_text and set(part.names) <= set(names)]
    own, others = (
        parts[0].joined(some) if some else None
        for some in (choosing, [part for part in parts if part not in choosing])
    )
    units = Table(table, own, named.types)
    if not 0 < len(units) <= MAX_UNITS:
        raise DesignError(
            f"a table crossed with factors needs 1 to {MAX_UNITS:,} units, not {len(units):,}"
        )
    axes = [Axis.of_levels(units.at(units.sampled), True), *named.axes()]
    crossed = Probed(checked_region(axes, others, (), units.source_rows), named.types)
    crossed.source_index = table.index
    return crossed
