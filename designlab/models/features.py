"""A model's feature rows on a domain, and the terms that are aliased there."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from designlab.checks import Floats, Indices
from designlab.errors import DesignError, warn
from designlab.models.aliasing import aliased_terms, aliasing_error
from designlab.models.domain import SAMPLE_POINTS, SMALL_GRID, Domain, Grid
from designlab.models.generated import EvaluatedRows, ProductRows, axis_tables, product_factor
from designlab.models.mean import MeanFunction
from designlab.models.model import Model
from designlab.models.rounded_relations import on_relations
from designlab.rows import scan
from designlab.rows.source import ArrayRows, RowSource, SideBySide
from designlab.tables.columns import checked_frame

# A grid whose feature matrix has more entries than this is generated as it is needed.
STORED_ENTRIES = 2**21
_MOST_TABLE_ENTRIES = 2**24


def estimable_features(model: Model, domain: Domain, drop: bool) -> tuple[Model, RowSource]:
    """The model, less its aliased terms if they may be dropped, and its rows."""
    source, terms = feature_source(model, domain), model.terms
    aliased, remarks = _aliased(model, domain, source)
    # A category with one level has no column that could show up as aliased.
    unvaried = [c.name for c in model.factors if c.levels and c.is_constant]
    unvaried = [name for name in unvaried if not any(f"{name}[" in term for term in terms)]
    if aliased or (unvaried and not model.is_curved):
        if not drop or len(aliased) == len(terms):
            sample = model.checked(domain.sample)
            raise aliasing_error(aliased, terms, model.factors, sample, len(domain), remarks)
        kept = [at for at in range(len(terms)) if at not in aliased]
        model = replace(model, kept=kept, dropped=[*unvaried, *(terms[at] for at in aliased)])
        source = feature_source(model, domain)
    for doubt in model.predictor.doubts:
        warn(doubt)
    return model, source


def feature_source(model: Model, domain: Domain) -> RowSource:
    count, width = len(domain), len(model.terms)
    listed = model.variance if isinstance(model.variance, np.ndarray) else None
    if model.responses:
        return SideBySide(
            partial(_rows_at, model, domain, listed), count, len(model.responses), width
        )
    is_small = count <= SMALL_GRID or count * width <= STORED_ENTRIES
    if not isinstance(domain, Grid) or is_small or listed is not None:
        stored = np.ascontiguousarray(model.rows(domain.at(np.arange(count)), listed))
        stored.flags.writeable = False
        return ArrayRows(stored)
    tables = _axis_tables(model, domain)
    return (
        EvaluatedRows(domain, model.rows, width) if tables is None else ProductRows(domain, tables)
    )


def _rows_at(model: Model, domain: Domain, listed: Floats | None, indices: Indices) -> Floats:
    return model.rows(domain.at(indices), None if listed is None else listed[indices])


def _axis_tables(model: Model, grid: Grid) -> list[Floats] | None:
    axis_of = {name: at for at, axis in enumerate(grid.axes) for name in axis.columns}
    if (
        model.variance is not None
        or any(len({axis_of[name] for name in link}) > 1 for link in model.linked_names)
        or sum(grid.shape) * len(model.terms) > _MOST_TABLE_ENTRIES
    ):
        return None
    try:
        return axis_tables(model.rows, grid.axes, grid.sample)
    except DesignError:
        if grid.is_filtered:  # the offending level may lie outside the region
            return None
        raise


def _aliased(
    model: Model, domain: Domain, source: RowSource
) -> tuple[dict[int, list[int]], Sequence[str]]:
    """The aliased terms, and what the verdict rests on if not on exact arithmetic."""
    predictor, positions, accuracy = model.predictor, domain.sampled, model.predictor.accuracy
    if model.responses:
        return aliased_terms(source.take(positions).reshape(-1, len(model.terms)), accuracy), []
    if isinstance(predictor, MeanFunction) and predictor.doubts and predictor.is_smooth.any():
        return aliased_terms(
            source.take(positions[predictor.is_smooth]), accuracy
        ), predictor.doubts
    step = 1 + len(positions) // SAMPLE_POINTS
    aliased = aliased_terms(source.take(positions[::step]), accuracy)
    if aliased and len(positions[::step]) < len(domain):
        tables = source.tables if isinstance(source, ProductRows) else None
        factor = product_factor(tables) if tables else scan.checked_factor(source)
        aliased = aliased_terms(factor, accuracy)
    if domain.source_rows is None or not domain.is_listed:
        return aliased, []
    numbers = [column for column in model.factors if not (column.levels or column.is_constant)]
    if step == 1 or on_relations(checked_frame(domain.sample.iloc[::step], numbers)):
        frame = model.checked(domain.sample)
        if exact := on_relations(frame[[column.name for column in numbers]]):
            with suppress(DesignError):  # a spline may refuse the moved values
                rows = replace(model, variance=None).rows(frame.assign(**exact))
                if len(found := aliased_terms(rows, accuracy)) > len(aliased):
                    return found, ["this holds up to the rounding of the data"]
    return aliased, []
