"""Apply a model to the candidates: check the cells, weigh by the noise, find aliased terms."""

import contextlib
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from designlab.candidates.aliasing import aliased_terms, aliasing_error
from designlab.candidates.columns import Column, checked_frame, describe, place
from designlab.candidates.elementwise import as_number
from designlab.candidates.expressions import Expression
from designlab.candidates.formula import Formula
from designlab.candidates.generated import EvaluatedRows, ProductRows, axis_tables, product_factor
from designlab.candidates.linear import LinearModel, Model
from designlab.candidates.local import (
    GeneralisedLinearModel,
    Parameters,
    setting_text,
)
from designlab.candidates.mean import MeanFunction
from designlab.candidates.precision import on_relations
from designlab.candidates.region import tolerant_frame_type
from designlab.candidates.rowwise import require_rowwise
from designlab.candidates.settings import Grid, Settings
from designlab.checks import Floats, finite_vector
from designlab.errors import DesignError, naming, warn
from designlab.files.names import matching_names
from designlab.linalg import triangular_factor
from designlab.rows.source import MAX_COLUMNS, ArrayRows, RowSource, require_solvable_size

# A grid whose feature matrix has more entries than this is generated as it is needed.
STORED_ENTRIES = 2**21
_STORED_POINTS = 50_000
_SAMPLE_POINTS = 8000
_MOST_TABLE_ENTRIES = 2**24


def _positive(variances: Any, table: pd.DataFrame) -> Floats:
    checked = finite_vector(variances, "variance", len(table))
    if (wrong := checked <= 0).any():
        raise DesignError(
            f"the noise variance must be positive, but it is {checked[wrong][0]:g} at "
            f"{place(table, wrong)}: {setting_text(table, wrong)}"
        )
    return checked


class FeatureMap:
    """A model fixed on its candidates, which gives the same features for any other runs."""

    def __init__(
        self,
        settings: Settings,
        model: str | Callable[..., Any],
        *,
        types: Mapping[str, str],
        exclude: list[str],
        coding: str,
        drop_aliased: bool,
        family: str | None,
        parameters: Parameters | None,
        variance: Any,
    ) -> None:
        self.settings = settings
        self._types = types
        self._described: dict[tuple[str, str | None], Column] = {}
        self._excluded = exclude
        if isinstance(variance, str) and not isinstance(settings, Grid):
            self._excluded = [*exclude, *matching_names(variance, settings.names)]
        self._noise_columns: list[Column] = []
        self._variance = self._checked_variance(variance)
        self.sample = self._sample()
        if callable(self._variance):
            require_rowwise(self._noise, self.sample, "the noise variance")
        self.model = self._model(model, coding, family, parameters)
        self.kept: Any = slice(None)
        self.terms = self.model.terms
        self.dropped: list[str] = []
        self.source = self._source()
        self._resolve_aliasing(drop_aliased)
        for doubt in self.model.doubts:
            warn(doubt)

    def _describe(self, name: str, kind: str | None) -> Column:
        key = name, self._types.get(name, kind)
        if key not in self._described:
            self._described[key] = describe(self.settings.cells(name), key[1])
        return self._described[key]

    def _require_few_levels(self, name: str) -> None:
        """Before every label of an identifier is checked, which takes long."""
        cells = self.settings.cells(name)
        if cells.dtype.kind == "O" and (count := cells.nunique()) > 10 * MAX_COLUMNS:
            kind = self._types.get(name)
            if kind != "number" and describe(cells.iloc[:MAX_COLUMNS], kind).levels:
                with naming(f"column {name!r} has {count:,} different labels"):
                    require_solvable_size(1, count)

    def _checked_variance(self, variance: Any) -> Any:
        if isinstance(variance, str):
            variance = Expression(variance, self.settings.names)
            self._noise_columns = [self._describe(name, None) for name in variance.names]
        if variance is None or callable(variance):
            return variance
        finite_vector(variance, "variance", len(self.settings))
        return _positive(variance, self.settings.at(np.arange(len(self.settings))))

    def _sample(self) -> pd.DataFrame:
        """All the candidates, or for a large grid some thousands, with both ends of each axis."""
        settings, count = self.settings, len(self.settings)
        if not isinstance(settings, Grid) or count <= _STORED_POINTS:
            return settings.at(np.arange(count))
        drawn = np.random.default_rng(0).integers(count, size=_SAMPLE_POINTS)
        return settings.at(np.unique(np.append(drawn, [0, count - 1])))

    def _reference(self, columns: list[Column]) -> pd.DataFrame:
        """The sample, stretched to each number's whole range, which splines take as their own."""
        frame = checked_frame(self.sample, columns)
        if len(frame) < len(self.settings):
            for column in columns:
                if column.levels is None:
                    values = frame[column.name].to_numpy().copy()
                    values[[values.argmin(), values.argmax()]] = column.low, column.high
                    frame[column.name] = values
        return frame

    def _model(
        self, model: object, coding: str, family: str | None, parameters: Parameters | None
    ) -> Model:
        settings = self.settings
        if callable(model):
            if family is not None or coding not in ("auto", "raw"):
                raise DesignError(
                    "a mean function takes no family and no coding; give its noise as variance"
                )
            names = MeanFunction.columns_of(model, parameters, settings.names)
            arguments = {key: self._describe(name, None) for key, name in names.items()}
            assert isinstance(parameters, Mapping)
            reference = self._reference(list(arguments.values()))
            return MeanFunction(model, parameters, arguments, reference)
        if not isinstance(model, str):
            raise DesignError(
                'the model must be a formula such as "a + b", a name such as "quadratic", '
                f"or a mean function, not {model!r}"
            )

        factors = functools.partial(settings.factors, self._excluded)
        formula = Formula(
            model,
            settings.names,
            self._describe,
            factors,
            settings.components,
            self._require_few_levels,
        )
        reference = self._reference(formula.columns)
        linear = LinearModel(formula, reference, coding)
        if family is None and parameters is None:
            return linear
        if family is None or parameters is None:
            raise DesignError(
                "family and parameters go together: a family such as logistic needs a guess, in "
                f"natural units, for each of the terms {', '.join(linear.terms)}"
            )
        return GeneralisedLinearModel(linear, reference, family, parameters)

    def _finite(self, rows: Floats, frame: pd.DataFrame) -> Floats:
        if not np.isfinite(rows).all():
            wrong = ~np.isfinite(rows)
            flagged = wrong.any(axis=1)
            term = self.model.terms[wrong[flagged.argmax()].argmax()]
            row = "" if isinstance(self.settings, Grid) else f"{place(frame, flagged)}: "
            raise DesignError(f"{row}{term} is not finite at {setting_text(frame, flagged)}")
        return rows[:, self.kept]

    def gradients(self, table: pd.DataFrame) -> Floats:
        frame = checked_frame(table, self.model.columns)
        return self._finite(self.model.gradients(frame), frame)

    def _noise(self, table: pd.DataFrame) -> Any:
        if isinstance(self._variance, Expression):
            return as_number(self._variance(checked_frame(table, self._noise_columns)))
        return self._variance(tolerant_frame_type(0.0)(table))

    def variances(self, table: pd.DataFrame) -> Floats | None:
        """The noise variance of each of these runs, or None if it is the same for all."""
        if self._variance is None:
            return None
        if isinstance(self._variance, np.ndarray):
            raise DesignError(
                "the noise of other rows is unknown when variance is an array; "
                "give it as a column or a function"
            )
        given = self._noise(table)
        return _positive(np.full(len(table), given) if np.ndim(given) == 0 else given, table)

    def rows(self, table: pd.DataFrame) -> Floats:
        return self._rows(table, self.variances(table))

    def _rows(self, table: pd.DataFrame, variances: Floats | None) -> Floats:
        frame = checked_frame(table, self.model.columns)
        rows = self._finite(self.model.rows(frame), frame)
        return rows if variances is None else rows / np.sqrt(variances)[:, None]

    def _source(self) -> RowSource:
        grid, count = self.settings, len(self.settings)
        listed = self._variance if isinstance(self._variance, np.ndarray) else None
        is_small = count <= _STORED_POINTS or count * len(self.terms) <= STORED_ENTRIES
        if not isinstance(grid, Grid) or is_small or listed is not None:
            table = grid.at(np.arange(count))
            rows = self.rows(table) if listed is None else self._rows(table, listed)
            stored = np.ascontiguousarray(rows)
            stored.flags.writeable = False
            return ArrayRows(stored)
        tables = self._axis_tables(grid)
        if tables is None:
            return EvaluatedRows(grid, self.rows, len(self.terms))
        return ProductRows(grid, tables)

    def _axis_tables(self, grid: Grid) -> list[Floats] | None:
        axis_of = {name: at for at, axis in enumerate(grid.axes) for name in axis.columns}
        if (
            self._variance is not None
            or any(len({axis_of[name] for name in link}) > 1 for link in self.model.linked_names)
            or sum(grid.shape) * len(self.terms) > _MOST_TABLE_ENTRIES
        ):
            return None
        try:
            return axis_tables(self.rows, grid.axes, self.sample)
        except DesignError:
            if grid.is_filtered:  # the offending level may lie outside the region
                return None
            raise

    def _aliased(self) -> tuple[dict[int, list[int]], Sequence[str]]:
        """The aliased terms, and what the verdict rests on if not on exact arithmetic."""
        model = self.model
        step = 1 + len(self.sample) // _SAMPLE_POINTS
        positions = self._sample_positions()
        if isinstance(model, MeanFunction) and model.doubts and model.is_smooth.any():
            rows = self.source.take(positions[model.is_smooth])
            return aliased_terms(rows, model.accuracy), model.doubts
        aliased = aliased_terms(self.source.take(positions[::step]), model.accuracy)
        if aliased and len(positions[::step]) < len(self.settings):
            aliased = aliased_terms(self._factor_of_all_rows(), model.accuracy)
        if isinstance(self.settings, Grid):
            return aliased, []
        numbers = [column for column in model.columns if not (column.levels or column.is_constant)]
        if step == 1 or on_relations(checked_frame(self.sample.iloc[::step], numbers)):
            frame = checked_frame(self.sample, model.columns)
            if exact := on_relations(frame[[column.name for column in numbers]]):
                with contextlib.suppress(DesignError):  # a spline may refuse the moved values
                    rows = self._finite(model.rows(frame.assign(**exact)), frame)
                    if len(found := aliased_terms(rows, model.accuracy)) > len(aliased):
                        return found, ["this holds up to the rounding of the data"]
        return aliased, []

    def _resolve_aliasing(self, drop: bool) -> None:
        model = self.model
        aliased, remarks = self._aliased()
        # A category with one level has no column that could show up as aliased.
        unvaried = [c.name for c in model.columns if c.levels and c.is_constant]
        unvaried = [name for name in unvaried if not any(f"{name}[" in t for t in model.terms)]
        if not aliased and (isinstance(model, MeanFunction) or not unvaried):
            return
        if not drop or len(aliased) == len(model.terms):
            sample = checked_frame(self.sample, model.columns)
            count = len(self.settings)
            raise aliasing_error(aliased, model.terms, model.columns, sample, count, remarks)
        self.kept = [at for at in range(len(model.terms)) if at not in aliased]
        self.terms = [model.terms[at] for at in self.kept]
        self.dropped = [*unvaried, *(model.terms[at] for at in aliased)]
        self.source = self._source()

    def _factor_of_all_rows(self) -> Floats:
        if isinstance(self.source, ProductRows) and self.source.tables:
            return product_factor(self.source.tables)
        return self.source.reduce(
            lambda rows, _: triangular_factor(rows),
            lambda factors: triangular_factor(np.vstack(factors)),
        )

    def _sample_positions(self) -> Any:
        if len(self.sample) == len(self.settings):
            return np.arange(len(self.sample))
        return self.sample.index.to_numpy()

    @property
    def columns(self) -> list[Column]:
        return list({c.name: c for c in (*self.model.columns, *self._noise_columns)}.values())

    @property
    def guess(self) -> Floats | None:
        """Unknown once terms are dropped, because the others then change their meaning."""
        return None if self.dropped else self.model.guess
