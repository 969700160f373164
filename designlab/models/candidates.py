"""The public face of this package. pandas and formulaic are imported on first use."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self, TypeAlias, TypedDict, Unpack

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from designlab.checks import Floats, positive_number
from designlab.errors import DesignError
from designlab.models.candidate_set import CandidateSet
from designlab.names import tidy
from designlab.rows.source import ArrayRows, RowSource
from designlab.tables.spelling import as_written
from designlab.threads import single_threaded_blas
from designlab.wording import listing

if TYPE_CHECKING:
    import pandas as pd

    from designlab.models.conditions import Condition, Conditions
    from designlab.models.domain import Domain

    Where = Condition | Sequence[Condition] | None
    Rows = pd.DataFrame | Mapping[str, Any]

MAX_ARRAY_ENTRIES = 250_000_000

ModelLike = str | Callable[..., Any]
Factors = Mapping[str, str | Iterable[Any]]


class Options(TypedDict, total=False):
    """What every way of making candidates accepts."""

    types: Mapping[str, str] | None
    exclude: Sequence[str]
    tolerance: float
    coding: str
    drop_aliased: bool
    family: str | None
    parameters: Mapping[str, float] | Sequence[float] | None
    variance: str | Callable[[pd.DataFrame], ArrayLike] | ArrayLike | None


class Candidates:
    """The runs that could be made, in natural units, and their features under a model.

    Make them with `from_table`, `from_factors` or `from_mixture`. The model is a Wilkinson
    formula, "linear", "interactions" or "quadratic", or a mean function with `parameters`.
    `where` keeps the rows that meet a condition: text such as "0.2 <= a + b <= 0.8", a function
    of a frame, or a list of those. Formulas and conditions run as Python. The options:

    types         {column: "number" | "category"}, to override the types that are found
    exclude       columns that a named model passes over, such as costs or earlier results
    tolerance     how far apart, in natural units, two sides in `where` still count as equal
    coding        "auto" codes numbers to [-1, 1] if that keeps the model's span; "coded"; "raw"
    drop_aliased  drop constant and aliased terms instead of refusing them
    family        "logistic", "probit", "poisson", "gamma" (inverse link) or "gamma-log"
    parameters    the guessed coefficients in natural units, in order or by name
    variance      each run's noise variance: a column, an expression, a function or an array
    """

    @single_threaded_blas()
    def __init__(self, settings: Domain, model: ModelLike, options: Options) -> None:
        from designlab.models.features import estimable_features
        from designlab.models.specification import specified_model

        if unknown := set(options) - set(Options.__annotations__):
            raise TypeError(f"unknown option {listing(sorted(unknown))}")
        if len(settings) == 0:
            raise DesignError("there are no candidates: no row is given, or none meets `where`")
        self._domain, specified = settings, specified_model(settings, model, options)
        self._model, source = estimable_features(
            specified, settings, options.get("drop_aliased", False)
        )
        self._set = CandidateSet(source, self._model.terms, self)

    @classmethod
    def from_table(
        cls, frame: Rows, model: ModelLike, *, where: Where = None, **options: Unpack[Options]
    ) -> Self:
        """One candidate per row. Columns that the model does not use are carried along."""
        pass
        from designlab.models.domain import Table
        from designlab.tables import columns

        table = columns.as_table(frame).copy()
        conditions = _conditions(where, list(table.columns), options) if len(table) else None
        types = columns.declared_types(options.get("types"), table.columns)
        return cls(Table(table, conditions, types), model, options)

    @classmethod
    def from_factors(
        cls, factors: Factors, model: ModelLike, where: Where = None, **options: Unpack[Options]
    ) -> Self:
        """Every combination of the levels, the last factor varying fastest.

        Levels are a list of numbers or labels, or text: "150:200:3" or "A,B,C". The first label
        is the reference level. A large grid is generated in chunks, and never stored.
        """
        if not isinstance(factors, Mapping) or not factors:
            raise DesignError('factors must map names to levels, as in {"dose": [0, 5, 10]}')
        return cls(_grid(factors, None, model, where, options), model, options)

    @classmethod
    def from_mixture(
        cls,
        components: Sequence[str],
        model: ModelLike,
        *,
        steps: int = 10,
        factors: Factors | None = None,
        where: Where = None,
        **options: Unpack[Options],
    ) -> Self:
        """Every blend whose proportions are multiples of 1/steps, crossed with any `factors`.

        Named models take Scheffé's form, which has no intercept and no squares of components.
        """
        from designlab.models.factors import mixture_axis

        if isinstance(components, str):
            components = components.split(",")
        blends = mixture_axis([tidy(str(name)) for name in components], steps)
        return cls(_grid(factors or {}, blends, model, where, options), model, options)

    @property
    def source(self) -> RowSource:
        """The feature rows, for reading chunk by chunk."""
        return self._set.source

    @property
    def terms(self) -> list[str]:
        """The name of each column of the features."""
        return list(self._model.terms)

    @property
    def dropped(self) -> list[str]:
        """The terms that `drop_aliased` removed."""
        return list(self._model.dropped)

    @property
    def coding(self) -> str:
        """In words, whether the features are made from coded or raw numbers."""
        return self._model.predictor.coding

    @property
    def scope(self) -> str:
        """In words, what a proof covers: which runs, and for a local design which guess."""
        guess = self._model.guess
        return self._domain.scope + (f", at the guess {guess.words}" if guess else "")

    @property
    def types(self) -> dict[str, str]:
        """For each column that the model uses, "number" or "category"."""
        return {column.name: column.type for column in self._model.columns}

    @property
    def shape(self) -> tuple[int, int]:
        return self.source.n_rows, self.source.n_columns

    def __len__(self) -> int:
        return self.source.n_rows

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if isinstance(self.source, ArrayRows):
            return np.array(self.source.array, dtype=dtype, copy=copy)
        if math.prod(self.shape) > MAX_ARRAY_ENTRIES:
            raise DesignError(
                f"this needs all the features in memory, and {self.shape[0]:,} × {self.shape[1]} "
                f"is past the limit of {MAX_ARRAY_ENTRIES:,} entries; use fewer levels"
            )
        array = np.empty(self.shape, dtype=dtype)
        for start in range(0, len(self), 2**15):
            array[start : start + 2**15] = self.source.chunk(start, min(start + 2**15, len(self)))
        return array

    def settings(self, indices: ArrayLike | None = None) -> pd.DataFrame:
        """These candidates (by default all) in natural units. A table keeps its own index."""
        if indices is None and len(self) * len(self._domain.names) > MAX_ARRAY_ENTRIES:
            raise DesignError(f"{len(self):,} candidates are too many to list; choose some")
        positions = np.arange(len(self)) if indices is None else np.atleast_1d(indices)
        if positions.size and (
            positions.dtype.kind not in "iu"
            or not 0 <= positions.min() <= positions.max() < len(self)
        ):
            raise DesignError(f"indices must be whole numbers from 0 to {len(self) - 1}")
        labels = [column.name for column in self._model.factors if column.levels]
        return as_written(self._domain.at(positions.astype(np.intp)), labels)

    def transform(self, frame: Rows) -> Floats:
        """The features of other runs, given in natural units: shape (rows, terms)."""
        return self._applied(self._model.rows, frame)

    def prediction_rows(self, frame: Rows) -> Floats:
        """Rows g such that gᵀM⁻¹g is the variance of the predicted mean at these settings.

        They equal `transform(frame)` unless there is a `family` or a `variance`.
        """
        return self._applied(self._model.gradients, frame)

    def _applied(self, function: Callable[[pd.DataFrame], Floats], frame: Rows) -> Floats:
        from designlab.tables.columns import as_table

        table = as_table(frame)
        return function(table) if len(table) else np.empty((0, self.shape[1]))

    def contrast(self, text: str) -> Floats:
        """The vector c for text over the terms' names, such as "a - b" or "drug[B] - drug[A]".

        With guessed parameters it may be any smooth function of them, such as "s * (1/e - 1/a)",
        and c is its gradient at the guess (the delta method).
        """
        from designlab.models.terms import read_contrast

        return read_contrast(text, self.terms, self._model.factors, self._model.guessed)

    @single_threaded_blas()
    def box_rows(self) -> Floats:
        """Rows whose mean outer product is that of `prediction_rows` over the whole box.

        Numbers are uniform over their range, levels equally likely, and mixtures uniform over
        the simplex. Conditions in `where` do not cut the box.
        """
        from designlab.models.box import box_rows

        return box_rows(self._model, self._domain)

    def __repr__(self) -> str:
        width = max((len(column.name) for column in self._model.columns), default=0)
        lines = [
            f"Candidates  {len(self):,}",
            *(f"  {column.name:<{width}}  {column}" for column in self._model.columns),
            f"Model       {self._model}",
            f"Terms       {len(self.terms)}: {listing(self.terms, 50)}",
            *([f"Dropped     {listing(self.dropped, 50)} (aliased)"] if self.dropped else []),
            f"Coding      {self.coding}",
        ]
        return "\n".join(lines)


CandidatesLike: TypeAlias = ArrayLike | Candidates | CandidateSet


def _conditions(where: Where, names: list[str], options: Options) -> Conditions | None:
    from designlab.models.conditions import Conditions

    if where is None or (isinstance(where, list | tuple) and not where):
        return None
    tolerance = options.get("tolerance", 0.0)
    return Conditions(where, names, tolerance and positive_number(tolerance, "tolerance"))


def _grid(
    factors: Factors, blends: pd.DataFrame | None, model: ModelLike, where: Where, options: Options
) -> Domain:
    from designlab.models.domain import Grid
    from designlab.models.factors import factor_axes, loses_spelling
    from designlab.models.formula import categories_in
    from designlab.tables.columns import declared_types

    components = [] if blends is None else list(blends.columns)
    names = [*components, *(tidy(str(name)) for name in factors)]
    if "" in names or len(set(names)) < len(names):
        raise DesignError(f"every factor needs a name of its own, but they are {listing(names)}")
    levels = dict(zip(names[len(components) :], factors.values(), strict=True))
    wrapped = categories_in(model, names) if isinstance(model, str) else []
    labels = [name for name in wrapped if loses_spelling(levels.get(name))]
    types = declared_types(options.get("types"), names)
    n_blends = 1 if blends is None else len(blends)
    axes = factor_axes(levels, dict.fromkeys(labels, "category") | types, n_blends)
    grid = Grid(axes if blends is None else [blends, *axes], components, types)
    if conditions := _conditions(where, names, options):
        grid.restrict(conditions)
    return grid
