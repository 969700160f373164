"""What the analysis needs to know of the candidates, be they a plain array or a `Candidates`."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from designlab.candidates import Candidates
from designlab.checks import Floats, Indices, require_finite
from designlab.errors import DesignError
from designlab.linalg import Span
from designlab.rows.inputs import CandidatesLike, Inputs
from designlab.rows.source import RowSource

if TYPE_CHECKING:
    import pandas as pd

    from designlab.candidates.columns import Column
    from designlab.candidates.features import FeatureMap

SAMPLE_SIZE = 20_000
_FIXED_NOISE_FAMILIES = ("logistic", "probit", "poisson")


class _PredictionRows(RowSource):
    def __init__(self, candidates: Candidates) -> None:
        super().__init__(*candidates.shape)
        self._candidates = candidates

    def take(self, indices: Indices) -> Floats:
        return self._candidates.prediction_rows(self._candidates.settings(indices))


class Model:
    def __init__(self, candidates: CandidatesLike) -> None:
        self.given = candidates
        self.inputs = Inputs.of(candidates)
        self.source = self.inputs.source
        self.terms = self.inputs.names
        self.candidates = self.inputs.model

    def described(self, purpose: str) -> Candidates:
        if self.candidates is None:
            raise DesignError(
                f"{purpose} needs a Candidates, because a plain array has no factors; "
                "build one with Candidates.from_table or Candidates.from_factors"
            )
        return self.candidates

    @property
    def feature_map(self) -> FeatureMap:
        return self.described("this")._features

    @property
    def factors(self) -> list[Column]:
        return [] if self.candidates is None else list(self.feature_map.model.columns)

    @property
    def column_names(self) -> list[str]:
        """Every column of the candidates, used by the model or not."""
        return [] if self.candidates is None else self.feature_map.settings.names

    @property
    def coding(self) -> str:
        return "as given" if self.candidates is None else self.candidates.coding

    @property
    def meaning(self) -> list[str]:
        """In words, what the coefficients stand for."""
        lines = []
        if self.coding.startswith("coded"):
            lines.append(
                "Numbers are coded from -1 to 1: a slope is half the change from low to high."
            )
        elif self.coding.startswith("raw"):
            lines.append("Coefficients are in natural units.")
        if any("[T." in term and ":" in term for term in self.terms):
            lines.append("A term that interacts with a category is its effect at the first level.")
        if self.family is not None:
            lines.append(f"Coefficients are those of the {self.family} family's linear predictor.")
        return lines

    @property
    def named_response(self) -> str | None:
        return None if self.candidates is None else self.candidates._response

    @property
    def is_linear(self) -> bool:
        """Whether the mean response is linear in the coefficients."""
        if self.candidates is None:
            return True
        from designlab.candidates.linear import LinearModel

        return isinstance(self.feature_map.model, LinearModel)

    @property
    def family(self) -> str | None:
        return None if self.is_linear else getattr(self.feature_map.model, "family", None)

    @property
    def has_fixed_noise(self) -> bool:
        """Whether the family fixes the noise, so that no run is spent on estimating it."""
        return self.family in _FIXED_NOISE_FAMILIES

    @cached_property
    def sample(self) -> Indices:
        """All the candidates, or a spread of them if there are very many."""
        n_rows = self.source.n_rows
        if n_rows <= SAMPLE_SIZE:
            return np.arange(n_rows)
        return np.union1d(self.source.sample(SAMPLE_SIZE), [0, n_rows - 1])

    @cached_property
    def sample_rows(self) -> Floats:
        rows = self.source.take(self.sample)
        require_finite(rows, "candidates", self.sample)
        return rows

    @cached_property
    def predictors(self) -> RowSource:
        """For each candidate, the row g with gᵀV⁻¹g the variance of its predicted mean."""
        if self.candidates is None:
            return self.source
        weighted = _PredictionRows(self.candidates)
        is_plain = np.allclose(weighted.take(self.sample), self.sample_rows, rtol=1e-12, atol=1e-15)
        return self.source if is_plain else weighted

    @cached_property
    def intercept(self) -> int | None:
        if self.candidates is not None:
            return self.terms.index("Intercept") if "Intercept" in self.terms else None
        constant = np.flatnonzero((self.sample_rows == 1).all(axis=0))
        return int(constant[0]) if len(constant) else None

    @cached_property
    def fits_a_constant(self) -> bool:
        """True with an intercept, and also where the terms add up to one, as in a mixture."""
        if self.intercept is not None:
            return True
        rows = self.predictors.take(self.sample)
        if self.family is not None:
            rows = self.linear_rows(self.described("a family").settings(self.sample))
        # A numerical gradient is constant only to some digits, which a test of rank would miss.
        whitened = Span.of(rows).whiten(rows)
        return bool(np.abs(whitened @ whitened.mean(axis=0) - 1).max() < 1e-6)

    @property
    def has_unit_scale(self) -> bool:
        """Whether the features just fill [-1, 1], as the conventional efficiencies assume."""
        is_plain = self.is_linear and self.predictors is self.source
        return is_plain and bool(abs(np.abs(self.sample_rows).max() - 1) < 1e-9)

    def checked(self, table: pd.DataFrame) -> pd.DataFrame:
        """The factors alone, as numbers and categories."""
        from designlab.candidates.columns import checked_frame

        return checked_frame(table, self.factors)

    def linear_rows(self, table: pd.DataFrame) -> Floats:
        """The terms of the linear predictor, before a family or a variance weighs them."""
        if self.family is None:
            return self.feature_map.gradients(table)
        model: Any = self.feature_map.model
        rows: Floats = model.linear.gradients(self.checked(table))
        return rows[:, self.feature_map.kept]

    def noise_variances(self, table: pd.DataFrame) -> Floats:
        variances = self.feature_map.variances(table)
        return np.ones(len(table)) if variances is None else variances

    def constant_column(self, rows: Floats, table: pd.DataFrame | None) -> Floats:
        """How a shift of the response, or of a family's linear predictor, enters these rows."""
        if self.intercept is not None:
            return rows[:, self.intercept]
        if table is None or self.predictors is self.source:
            return np.ones(len(rows))
        if self.family is None:
            return 1 / np.sqrt(self.noise_variances(table))
        lengths = np.linalg.norm(self.linear_rows(table), axis=1)
        return np.asarray(np.linalg.norm(rows, axis=1) / np.where(lengths > 0, lengths, np.inf))
