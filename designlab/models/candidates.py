"""The public face of this package. pandas and formulaic are imported on first use."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self, TypeAlias, TypedDict, Unpack

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from designlab.checks import Floats
from designlab.errors import DesignError, naming
from designlab.models.candidate_set import CandidateSet
from designlab.models.ranges import Range
from designlab.names import tidy
from designlab.rows.source import ArrayRows, RowSource
from designlab.tables.spelling import as_written
from designlab.threads import single_threaded_blas
from designlab.wording import labelled, listing

if TYPE_CHECKING:
    import pandas as pd

    from designlab.models.conditions import Condition
    from designlab.models.domain import Domain
    from designlab.models.guesses import Guesses
    from designlab.models.model import Model
    from designlab.models.region.model import RegionModel

    Where = Condition | Sequence[Condition] | None
    Rows = pd.DataFrame | Mapping[str, Any]

MAX_ARRAY_ENTRIES = 250_000_000

ModelLike = str | Callable[..., Any]
Factors = Mapping[str, str | Range | Iterable[Any]]


class _Unstated(int):
    """A default that gives way, where the same number would not if the caller had given it."""


_TENTHS = _Unstated(10)


class Options(TypedDict, total=False):
    """What every way of making candidates accepts."""

    types: Mapping[str, str] | None
    exclude: Sequence[str]
    tolerance: float
    coding: str
    drop_aliased: bool
    family: str | None
    parameters: Mapping[str, float] | Sequence[float] | Guesses | None
    covariance: ArrayLike | None
    derivatives: str | Callable[..., Any] | None
    variance: str | Callable[[pd.DataFrame], ArrayLike] | ArrayLike | None


class Candidates:
    """The runs that could be made, in natural units, and their features under a model.

    Make them with `from_table`, `from_factors` or `from_mixture`. The model is a Wilkinson
    formula, "linear", "interactions" or "quadratic", or with `parameters` a mean: a function, an
    expression such as "a + b * exp(-k * t)", or a named curve such as "emax(dose)".
    `where` keeps the rows that meet a condition: text such as "0.2 <= a + b <= 0.8", a function
    of a frame, or a list of those. Formulas and conditions run as Python. The options:

    types         {column: "number" | "category"}, to override the types that are found
    exclude       columns that a named model passes over, such as costs or earlier results
    tolerance     how far apart, in natural units, two sides in `where` still count as equal
    coding        "auto" codes numbers to [-1, 1] if that keeps the model's span; "coded"; "raw"
    drop_aliased  drop constant and aliased terms instead of refusing them
    family        "logistic", "probit", "poisson", "gamma" (inverse link) or "gamma-log". A mean
                  then gives the linear predictor; with "multinomial", the chance of each outcome
    parameters    the guessed coefficients in natural units, in order or by name; or `Guesses`
    variance      each run's noise variance: a column, an expression, a function or an array
    covariance    of the noise, if the mean has several columns: a matrix, or their variances
    derivatives   of the mean by each parameter: a function with the same arguments, or text
    """

    @single_threaded_blas()
    def __init__(self, settings: Domain, model: ModelLike, options: Options) -> None:
        from designlab.models.features import estimable_features
        from designlab.models.guessing import at_sound_guess, guesses_in
        from designlab.models.rivals import Rival
        from designlab.models.specification import specified_model

        if unknown := set(options) - set(Options.__annotations__):
            raise TypeError(f"unknown option {listing(sorted(unknown))}")
        if len(settings) == 0:
            raise DesignError("there are no candidates: no row is given, or none meets `where`")
        parameters = options.get("parameters")
        guesses = guesses_in(parameters, model, settings.names)

        def built(guess: Any, may_drop: bool) -> tuple[Model, RowSource]:
            specified = specified_model(settings, model, options | Options(parameters=guess))
            with naming(
                f"under the guess {specified.guess.words}" if guesses and specified.guess else ""
            ):
                return estimable_features(
                    specified, settings, may_drop and options.get("drop_aliased", False)
                )

        self._model, source = at_sound_guess(guesses, built) if guesses else built(parameters, True)
        guesses = guesses if guesses and len(guesses) > 1 else None
        self._domain, self._is_uncertain = settings, guesses is not None
        self._set = CandidateSet(source, self._model.terms, self)
        self._rivals = [Rival(self._set, guesses)]

    @classmethod
    def any_of(cls, models: Sequence[Self], probabilities: ArrayLike | None = None) -> Self:
        """Rival models on the same settings, each with its own guess or `Guesses`.

        By default they are equally likely. `terms` and `transform` are those of one of them.
        """
        from designlab.models.rivals import checked_rivals

        if not (isinstance(models, list | tuple) and models):
            raise DesignError("any_of takes a list of Candidates, one for each model")
        if not all(isinstance(each, Candidates) for each in models):
            raise DesignError("any_of takes Candidates, because a plain array has no settings")
        rivals = checked_rivals([each._rivals for each in models], probabilities)
        lead = max((each.candidates for each in rivals), key=lambda own: len(own.factors))
        joined: Self = copy.copy(lead.described())  # type: ignore[assignment]
        vars(joined).pop("_over_region", None)
        columns = [column for each in rivals for column in each.model.columns]
        joined._model = replace(lead.model, noise_columns=columns)
        joined._set, joined._rivals = replace(lead, public=joined), rivals
        joined._is_uncertain |= len(rivals) > 1
        return joined

    def _on(self, domain: Domain, source: RowSource) -> Self:
        """The same model and region, with other candidates."""
        other = copy.copy(self)
        other._domain, other._over_region = domain, self._over_region
        other._set = CandidateSet(source, self._model.terms, other)
        return other

    def _reduced_to(self, model: Model, is_lazy: bool) -> Self:
        """With only the terms of that model. Lazy rows are quick to set up, and slow to scan."""
        from designlab.models.features import feature_source
        from designlab.models.generated import EvaluatedRows

        other = copy.copy(self)
        vars(other).pop("_over_region", None)
        other._model = own = replace(self._model, kept=model.kept, dropped=model.dropped)
        source = (
            EvaluatedRows(self._domain, own.rows, len(own.terms))
            if is_lazy
            else feature_source(own, self._domain)
        )
        other._set = CandidateSet(source, own.terms, other)
        return other

    @cached_property
    def _over_region(self) -> RegionModel:
        from designlab.models.region.model import RegionModel

        return RegionModel(self)

    @classmethod
    def from_table(
        cls,
        frame: Rows,
        model: ModelLike,
        *,
        where: Where = None,
        factors: Factors | None = None,
        **options: Unpack[Options],
    ) -> Self:
        """One candidate per row. Columns that the model does not use are carried along.

        With `factors`, each row is a unit, such as a patient or a batch. It is used at most once,
        at settings of those factors that the design chooses.
        """
        from designlab.models.crossing import table_domain

        return cls(table_domain(frame, factors, model, where, options), model, options)

    @classmethod
    def from_factors(
        cls, factors: Factors, model: ModelLike, where: Where = None, **options: Unpack[Options]
    ) -> Self:
        """Every combination of the factors' settings.

        A factor is a `Range`, a list of numbers or labels, or text: "150:200" for a range,
        "150:200:3" for three levels, or "A,B,C". The first label is the reference level.

        Listed levels make a grid, the last factor varying fastest, which is never stored if it is
        large. With a range, or past 10¹⁰ points, they make a region. A design may then hold any of
        its settings, and the candidates that are listed only stand for it.
        """
        from designlab.models.crossing import factor_domain

        if not isinstance(factors, Mapping) or not factors:
            raise DesignError('factors must map names to levels, as in {"dose": [0, 5, 10]}')
        return cls(factor_domain(factors, model, where, options), model, options)

    @classmethod
    def from_mixture(
        cls,
        components: Sequence[str],
        model: ModelLike,
        *,
        steps: int | None = _TENTHS,
        bounds: Mapping[str, Any] | None = None,
        factors: Factors | None = None,
        where: Where = None,
        **options: Unpack[Options],
    ) -> Self:
        """Blends whose proportions add up to 1, crossed with any `factors`.

        steps: proportions are multiples of 1/steps, and with None any number. Unless it is given,
            it is None with `bounds` or a range among the factors, and otherwise 10.
        bounds: {component: (lowest, highest)}, as proportions.

        Named models take Scheffé's form, which has no intercept and no squares of components.
        """
        from designlab.models.crossing import Blend, factor_domain

        if isinstance(components, str):
            components = components.split(",")
        names = [tidy(str(name)) for name in components]
        mixture = Blend(names, bounds, steps, is_stated=steps is not _TENTHS)
        return cls(factor_domain(factors or {}, model, where, options, mixture), model, options)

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
        return self._at_guess(self._domain.scope)

    def _at_guess(self, scope: str) -> str:
        guess = self._model.guess
        if self._is_uncertain:
            return f"{scope}, for {self._set.ensemble}"
        return scope + (f", at the guess {guess.words}" if guess else "")

    @property
    def types(self) -> dict[str, str]:
        """For each column that the model uses, "number" or "category"."""
        return {column.name: column.type for column in self._model.columns}

    @property
    def shape(self) -> tuple[int, ...]:
        """(candidates, terms), or (candidates, responses, terms) if there are several."""
        return len(self), *(self._set.depth,) * (self._set.depth > 1), len(self._model.terms)

    def __len__(self) -> int:
        return self.source.n_rows

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        self._set.require_listed("an array of the candidates")
        if self._is_uncertain:
            raise DesignError("with several guesses or models, there is no one array of features")
        if isinstance(self.source, ArrayRows):
            return np.array(self.source.array, dtype=dtype, copy=copy)
        if math.prod(self.shape) > MAX_ARRAY_ENTRIES:
            raise DesignError(
                f"this needs all the features in memory, and {self.shape[0]:,} × {self.shape[1]} "
                f"is past the limit of {MAX_ARRAY_ENTRIES:,} entries; use fewer levels"
            )
        array = np.empty((len(self), self.source.n_columns), dtype=dtype)
        for start in range(0, len(self), 2**15):
            array[start : start + 2**15] = self.source.chunk(start, min(start + 2**15, len(self)))
        return array.reshape(self.shape)

    def settings(self, indices: ArrayLike | None = None) -> pd.DataFrame:
        """These candidates (by default all) in natural units. A table keeps its own index."""
        if indices is None and len(self) * len(self._domain.names) > MAX_ARRAY_ENTRIES:
            raise DesignError(f"{len(self):,} candidates are too many to list; choose some")
        positions = np.arange(len(self)) if indices is None else np.atleast_1d(indices)
        if positions.size and (
            positions.dtype.kind not in "iu"
            or not 0 <= positions.min() <= positions.max() < len(self)
        ):
            raise DesignError(
                f"indices must be whole numbers from 0 to {len(self) - 1}"
                + "; the runs of a design over ranges are among design.candidates"
                * (not self._domain.is_listed)
            )
        labels = [column.name for column in self._model.factors if column.levels]
        return as_written(self._domain.at(positions.astype(np.intp)), labels)

    def transform(self, frame: Rows) -> Floats:
        """The features of other runs, in natural units; with `Guesses`, at a central one."""
        return self._applied(self._model.rows, frame)

    def prediction_rows(self, frame: Rows) -> Floats:
        """Rows g such that gᵀM⁻¹g is the variance of the predicted mean at these settings.

        They equal `transform(frame)` unless there is a `family` or a `variance`.
        """
        return self._applied(self._model.gradients, frame)

    def _applied(self, function: Callable[[pd.DataFrame], Floats], frame: Rows) -> Floats:
        from designlab.tables.columns import as_table

        table = as_table(frame)
        return function(table) if len(table) else np.empty((0, *self.shape[1:]))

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

        CandidateSet.of(self)
        return box_rows(self._model, self._domain)

    def __repr__(self) -> str:
        width = max((len(column.name) for column in self._model.columns), default=0)
        lines = [
            f"Candidates  {len(self):,}"
            if self._domain.is_listed
            else f"Candidates  {self._domain.scope}",
            *(f"  {column.name:<{width}}  {column}" for column in self._model.columns),
            labelled([line for rival in self._rivals for line in rival.lines()]),
            f"Coding      {self.coding}",
        ]
        return "\n".join(lines)


CandidatesLike: TypeAlias = ArrayLike | Candidates | CandidateSet
