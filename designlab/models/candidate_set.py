"""The candidates as the package sees them, be they a plain array or a model on a domain."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from designlab.checks import (
    Floats,
    Indices,
    finite_matrix,
    real_array,
    require_finite,
    require_matrix_shape,
)
from designlab.errors import DesignError
from designlab.linalg import Span
from designlab.models import blends
from designlab.models.ensemble import Ensemble, Models
from designlab.models.family import NORMAL, Family
from designlab.models.levels import Levels
from designlab.rows.mapped import array_source
from designlab.rows.source import RowSource, SideBySide

if TYPE_CHECKING:
    import pandas as pd

    from designlab.models.candidates import Candidates
    from designlab.models.domain import Domain
    from designlab.models.model import Model
    from designlab.models.region.model import RegionModel
    from designlab.tables.columns import Column

_SAMPLE_SIZE = 20_000
_VAST = 2 * 10**9


@dataclass(frozen=True, eq=False)
class CandidateSet:
    """Feature rows with names. `public` is the `Candidates` that they came from, if any."""

    source: RowSource
    terms: list[str]
    public: Candidates | None = None

    @classmethod
    def of(cls, given: Any, name: str = "candidates") -> CandidateSet:
        """For whatever needs one row for each candidate."""
        if (found := cls.of_any(given, name)).is_ensemble:
            kind = "rows for each candidate" if found.depth > 1 else "guesses or models"
            raise DesignError(
                f"these {name} have several {kind}, which only optimal_design, exact_design, "
                "certify, fit_model, plot_design and plot_guesses take"
                + "; for anything else, give one guess"
                * (found.depth == 1)
            )
        return found

    @classmethod
    def of_any(cls, given: Any, name: str = "candidates") -> CandidateSet:
        if isinstance(known := getattr(given, "_set", given), CandidateSet):
            return known
        source: RowSource
        # A labelled array, such as xarray's, may wrap a Dask array.
        inner = getattr(given, "data", None) if hasattr(given, "dims") else given
        if hasattr(inner, "__dask_graph__") and hasattr(inner, "chunks"):
            from designlab.rows.cluster import DaskRows

            source = DaskRows(inner, name)
        else:
            array = real_array(given, name)
            if array.ndim == 3 and array.size:
                source = SideBySide(array.__getitem__, *array.shape)
                return cls(source, [f"column {label}" for label in range(array.shape[2])])
            require_matrix_shape(array.shape, name)
            source = array_source(array)
        labels = getattr(given, "columns", range(source.n_columns))
        return cls(source, [f"column {label}" for label in labels])

    def __len__(self) -> int:
        return self.source.n_rows

    @property
    def depth(self) -> int:
        """The rows that a candidate brings. The source holds them side by side."""
        return self.source.n_columns // len(self.terms)

    @property
    def is_ensemble(self) -> bool:
        return self.depth > 1 or (self.public is not None and self.public._is_uncertain)

    @property
    def ensemble(self) -> Ensemble:
        return Ensemble(self) if self.public is None else Models(self, self.public._rivals)

    def described(self, purpose: str = "this") -> Candidates:
        if self.public is None:
            raise DesignError(
                f"{purpose} needs a Candidates, because a plain array has no factors; "
                "build one with Candidates.from_table or Candidates.from_factors"
            )
        return self.public

    @property
    def model(self) -> Model:
        return self.described()._model

    @property
    def domain(self) -> Domain:
        return self.described()._domain

    @property
    def over_region(self) -> RegionModel | None:
        """None if the candidates are all the runs that there are."""
        is_listed = self.public is None or self.domain.is_listed
        return None if is_listed else self.described()._over_region

    @property
    def is_vast(self) -> bool:
        """Whether this is a full grid of many factors that is better not scanned."""
        if (
            self.public is None
            or self.over_region is not None
            or len(self) * len(self.terms) < _VAST
        ):
            return False
        return len(self.domain.names) >= 8 and self.domain.is_full_grid

    @property
    def searched(self) -> RegionModel | None:
        """Where the highest and the mean of anything are to be had, if not from a scan."""
        return self.described()._over_region if self.is_vast else self.over_region

    def require_listed(self, purpose: str) -> None:
        if self.over_region is not None:
            raise DesignError(
                f"{purpose} needs a list of runs, which ranges, units crossed with factors and "
                "grids past 10¹⁰ points are not; give a table, or levels as LOW:HIGH:LEVELS"
            )

    @property
    def factors(self) -> list[Column]:
        return [] if self.public is None else self.model.factors

    @property
    def family(self) -> Family:
        return NORMAL if self.public is None else self.model.family

    @property
    def is_linear(self) -> bool:
        return self.public is None or self.model.is_linear

    @property
    def is_weighted(self) -> bool:
        return self.public is not None and self.model.is_weighted

    @property
    def is_coded(self) -> bool:
        return (
            any(factor.levels is None for factor in self.factors) and self.model.predictor.is_coded
        )

    @property
    def scope(self) -> str:
        """In words, the runs that a proof ranges over."""
        return f"the {len(self):,} candidates" if self.public is None else self.domain.scope

    def aligned(self, given: Any) -> Any:
        """A frame or series that names the candidates' columns, put into their order."""
        if not hasattr(given, "iloc"):
            return given
        prefix = "column " if self.public is None else ""
        for axis, labels in enumerate(given.axes):
            names = [f"{prefix}{label}" for label in labels]
            is_named = all(isinstance(label, str) for label in labels)
            if (
                is_named
                and sorted(names) == sorted(set(self.terms))
                and len(names) == len(self.terms)
            ):
                given = given.take([names.index(name) for name in self.terms], axis=axis)
        return given

    def features(self, rows: Any, name: str) -> Floats:
        """Feature rows from an array, or from a frame in the model's natural units."""
        if self.public is not None and hasattr(rows, "columns"):
            rows = self.public.transform(rows)
        if self.depth > 1 or getattr(rows, "ndim", 2) == 3:
            shape = (blocks := real_array(rows, name)).shape
            if shape[1:] not in ((self.depth, len(self.terms)), (self.source.n_columns,)):
                raise DesignError(
                    f"{name} must have the shape (runs, {self.depth}, {len(self.terms)}), like "
                    f"the candidates, not {shape}"
                )
            rows = blocks.reshape(len(blocks), -1)
        return finite_matrix(self.aligned(rows), name, self.source.n_columns)

    def predictions(self, rows: Any, name: str) -> Floats:
        """Like `features`, but a frame gives the gradients of the mean, unweighted by noise."""
        if self.public is not None and hasattr(rows, "columns"):
            rows = self.public.prediction_rows(rows)
        return self.features(rows, name)

    def contrasts(self, contrasts: Any, name: str) -> Floats:
        """One contrast per row, from numbers or from text over the names of the terms."""
        if isinstance(contrasts, str):
            contrasts = [contrasts]
        if isinstance(contrasts, list | tuple):
            contrasts = [self._parse(row) if isinstance(row, str) else row for row in contrasts]
        matrix = finite_matrix(self.aligned(contrasts), name, len(self.terms))
        if not np.count_nonzero(matrix):
            raise DesignError(f"{name}: every entry is zero, so there is nothing to estimate")
        return matrix

    def _parse(self, text: str) -> Floats:
        if self.public is None:
            raise DesignError(
                f"the contrast {text!r} names terms, but a plain array has no term names; "
                "give numbers, or build the candidates with Candidates.from_table"
            )
        return self.public.contrast(text)

    @cached_property
    def sample(self) -> Indices:
        """All the candidates, or a spread of them if there are very many."""
        if len(self) <= _SAMPLE_SIZE:
            return np.arange(len(self))
        return np.union1d(self.source.sample(_SAMPLE_SIZE), [0, len(self) - 1])

    @cached_property
    def sample_rows(self) -> Floats:
        rows = self.source.take(self.sample)
        require_finite(rows, "candidates", self.sample)
        return rows

    @cached_property
    def predictors(self) -> RowSource:
        """For each candidate, the row g with gᵀV⁻¹g the variance of its predicted mean."""
        if not self.is_weighted:
            return self.source
        from designlab.models.generated import EvaluatedRows

        plain = EvaluatedRows(self.domain, self.model.gradients, len(self.terms))
        is_same = np.allclose(plain.take(self.sample), self.sample_rows, rtol=1e-12, atol=1e-15)
        return self.source if is_same else plain

    @cached_property
    def levels(self) -> Levels:
        dropped = () if self.public is None else self.model.dropped
        return Levels(self.terms, self.factors, dropped, self._constant)

    def _constant(self) -> Floats:
        rows = self.model.linear_rows(self.domain.at(self.sample))
        span = Span.of(rows)
        found = span.whitener @ span.whiten(rows).mean(axis=0) * self.fits_a_constant
        return np.where(abs(found * rows).max(axis=0) > 1e-9, found, 0.0)

    @cached_property
    def intercept(self) -> int | None:
        if self.public is not None:
            return self.terms.index("Intercept") if "Intercept" in self.terms else None
        constant = np.flatnonzero((self.sample_rows == 1).all(axis=0))
        return int(constant[0]) if len(constant) else None

    @cached_property
    def fits_a_constant(self) -> bool:
        """True with an intercept, and also where the terms add up to one, as in a mixture."""
        if self.intercept is not None:
            return True
        if self.public is None:
            return _distance_from_constant(self.sample_rows) < 1e-6
        return self.fits_a_constant_on(self.domain.at(self.sample))

    def fits_a_constant_on(self, table: pd.DataFrame) -> bool:
        numbers = self.model.checked(table).select_dtypes(float).to_numpy()
        # A numerical gradient is constant only to some digits, which a test of rank would miss.
        slack = blends.SLACK if blends.are_blends(numbers) else 1e-6
        return _distance_from_constant(self.model.linear_rows(table)) < slack

    @property
    def has_conventional_scale(self) -> bool:
        """Whether the features are coded or just fill [-1, 1], as other programs assume."""
        if self.is_weighted or not self.is_linear:
            return False
        if self.over_region is not None and self.domain.components:
            return False
        return self.is_coded or bool(abs(np.abs(self.sample_rows).max() - 1) < 1e-9)


def _distance_from_constant(rows: Floats) -> float:
    whitened = Span.of(rows).whiten(rows)
    return float(np.abs(whitened @ whitened.mean(axis=0) - 1).max())
