"""A question about a region, which can be posed on any list of its points."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from designlab.checks import Floats, Indices, real_array
from designlab.constraints.feasible import FeasibleSet
from designlab.constraints.specification import Constraints
from designlab.constraints.whole_runs import BUDGET_SLACK
from designlab.criteria.criterion import Criterion
from designlab.errors import DesignError, naming
from designlab.models.region.model import RegionModel
from designlab.names import find_name
from designlab.problem import Problem
from designlab.regions.cover import Cover
from designlab.regions.units import with_units
from designlab.request import posed
from designlab.sheets.existing import earlier_runs
from designlab.tables.columns import label_text
from designlab.tables.expressions import numbers_from

_PER_CANDIDATE = ("min_weight", "max_weight", "equalities", "inequalities")


@dataclass(frozen=True, eq=False)
class Brief:
    model: RegionModel
    criterion: Criterion
    given: Constraints
    """Its `groups` and `cost` are still those of the region, and not yet of a list."""
    grouping: int | None
    """The axis whose levels have quotas."""
    quotas_in_runs: bool
    effort: float = 1.0
    """The share of the usual work that a bound may take."""

    @classmethod
    def of(
        cls,
        model: RegionModel,
        criterion: Criterion,
        given: Constraints,
        quotas_in_runs: bool = False,
    ) -> Self:
        region, grouping = model.region, None
        for name in _PER_CANDIDATE:
            if getattr(given, name) is not None:
                raise DesignError(f"{name} is about listed candidates, not ranges; list the levels")
        if given.existing is not None:
            given = replace(given, existing=earlier_runs(model.given._set, given.existing))
        if any(np.ndim(getattr(given, name)) for name in ("cost", "max_repeats", "groups")):
            raise DesignError(
                "a region has no list of candidates to give one value each: max_repeats must be "
                'one number, groups the name of a factor, and cost an expression like "1 + 2*t"'
            )
        if region.has_units:
            return cls(model, criterion, with_units(model, given), 0, True)
        if given.max_repeats is not None and any(axis.is_continuous for axis in region.axes):
            raise DesignError(
                "max_repeats means nothing on a continuous range, where runs may differ by a hair; "
                "give the range a step"
            )
        if given.groups is not None and given.quotas is not None:
            grouping = region.axis_of(find_name(str(given.groups), region.names, "factor"))
            if region.axes[grouping].slides:
                raise DesignError(f"quotas need a factor with a few levels, unlike {given.groups}")
            if hasattr(given.quotas, "items"):
                given = replace(given, quotas={label_text(k): v for k, v in given.quotas.items()})
        return cls(model, criterion, given, grouping, quotas_in_runs)

    def within(self, seconds: float | None) -> Self:
        return self if seconds is None else replace(self, effort=min(max(seconds / 20, 0.2), 1))

    @property
    def uncapped(self) -> Self:
        """A cap on each point of a list would also cap all the settings that it stands for."""
        if self.model.is_whole or self.given.max_repeats is None:
            return self
        return replace(self, given=replace(self.given, max_repeats=None))

    @property
    def is_restricted(self) -> bool:
        """Whether what one run may be depends on the others."""
        return (
            self.grouping is not None
            or self.given.budget is not None
            or self.given.max_repeats is not None
        )

    def groups(self, points: Floats) -> Indices:
        if self.grouping is None:
            return np.zeros(len(points), np.intp)
        axis = self.model.region.axes[self.grouping]
        return axis.position(points[:, self.grouping], 0).round().astype(np.intp)

    def largest(self, points: Floats, scores: Floats) -> Floats:
        """The largest score in each group, or 0 if it has no point."""
        found = np.zeros(len(self.labels))
        np.maximum.at(found, self.groups(points), scores)
        return found

    @cached_property
    def labels(self) -> Any:
        """Of the groups."""
        if self.grouping is None:
            return np.zeros(1)
        axis = self.model.region.axes[self.grouping]
        is_named = axis.table is not None and not self.model.region.has_units
        levels = axis.table.iloc[:, 0] if axis.table is not None and is_named else axis.spread(0)
        return np.array(list(map(label_text, levels)), dtype=object)

    def costs(self, points: Floats) -> Any:
        cost = self.given.cost
        if not (isinstance(cost, str) or callable(cost)):
            return cost
        frame = self.model.region.frame(points)
        with naming("cost"):
            if isinstance(cost, str):
                return numbers_from(cost, frame, self.model.given.types)
            return real_array(cost(frame), "its result")

    def affords(self, points: Floats, amounts: Floats) -> bool:
        budget = self.given.budget
        return budget is None or bool(np.sum(self.costs(points) * amounts) <= budget * BUDGET_SLACK)

    def constraints(self, points: Floats) -> Constraints:
        groups: Any = (
            self.given.groups if self.grouping is None else self.labels[self.groups(points)]
        )
        quotas: Any = self.given.quotas
        if self.model.region.has_units:  # the conditions may leave a unit no setting
            quotas = {unit: quotas[unit] for unit in dict.fromkeys(np.ravel(groups))}
        return replace(self.given, groups=groups, quotas=quotas, cost=self.costs(points))

    def feasible(self, points: Floats) -> FeasibleSet:
        return FeasibleSet.of(self.constraints(points), len(points), self.quotas_in_runs)

    def posed(self, points: Floats, rows: Floats, feasible: FeasibleSet | None = None) -> Problem:
        candidates = self.model.listing(points, rows)
        return posed(candidates, self.criterion, self.given, feasible or self.feasible(points))

    def with_probe(self, points: Floats, is_final: bool = False) -> tuple[Floats, Floats]:
        """The probe and then these points, with their rows. Final rows are the model's own."""
        model = self.model
        rows = model.exact_rows(points) if is_final else model.rows(points)
        return np.vstack([model.probe, points]), np.vstack([model.probe_rows, rows])

    @cached_property
    def cover(self) -> Cover | None:
        """None if the probe is all there is, or if only the points tried can be vouched for."""
        cost = self.given.cost
        if self.model.is_whole or isinstance(cost, str) or callable(cost):
            return None
        return Cover.of(self.model, self.grouping, self.model.polynomial)
