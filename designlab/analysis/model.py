"""What the analysis needs to know of the candidates, be they a plain array or a `Candidates`."""

from __future__ import annotations

import math
import re
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from designlab.analysis import blends
from designlab.candidates import Candidates
from designlab.candidates.levels import Levels
from designlab.checks import Floats, Indices, require_finite
from designlab.errors import DesignError
from designlab.estimation import least_squares
from designlab.files.names import listing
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


def _distance_from_constant(rows: Floats) -> float:
    whitened = Span.of(rows).whiten(rows)
    return float(np.abs(whitened @ whitened.mean(axis=0) - 1).max())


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
    def is_coded(self) -> bool:
        return self.coding.startswith("coded")

    @property
    def meaning(self) -> list[str]:
        """In words, what the coefficients stand for."""
        lines = []
        if self.is_coded:
            lines.append(
                "Numbers are coded from -1 to 1: a slope is half the change from low to high."
            )
        elif self.coding.startswith("raw"):
            lines.append("Coefficients are in natural units.")
        if self.family is not None:
            lines.append(f"Coefficients are those of the {self.family} family's linear predictor.")
        return lines

    @property
    def guess_in_words(self) -> str:
        return self.feature_map.model.guessed

    @property
    def scope(self) -> str:
        """In words, the runs that a proof ranges over."""
        if self.candidates is None:
            return f"the {self.source.n_rows:,} candidates"
        return self.feature_map.settings.scope

    @property
    def _formula_text(self) -> str:
        """Empty for an array or a mean function."""
        model: Any = None if self.candidates is None else self.feature_map.model
        formula = getattr(getattr(model, "linear", model), "formula", None)
        return str(formula.text) if formula else ""

    @property
    def named_response(self) -> str | None:
        return None if self.candidates is None else self.candidates._response

    @property
    def unnamed_factors(self) -> list[str]:
        """Those that a model such as "linear" took from the columns that happened to be there."""
        from designlab.candidates.aliases import Aliases

        aliases = Aliases(self.column_names)
        named = aliases.mentioned(aliases.substitute(self._formula_text))
        return [c.name for c in self.factors if self._formula_text and c.name not in named]

    @cached_property
    def levels(self) -> Levels:
        return Levels(self.terms, self.candidates, self._constant)

    def _constant(self) -> Floats:
        rows = self.linear_rows(self.described("this").settings(self.sample))
        found = least_squares(rows, np.full(len(rows), float(self.fits_a_constant))).coefficients
        return np.where(abs(found * rows).max(axis=0) > 1e-9, found, 0.0)

    @property
    def averaging_in_words(self) -> str:
        return f"averaged over the levels of {listing(self.levels.interacting, 8)}"

    @cached_property
    def coded_units(self) -> Floats:
        """Each coded coefficient over its size in natural units; NaN unless a product of powers."""
        halves = {c.name: (c.high - c.low) / 2 for c in self.factors if c.levels is None}

        def unit(factor: str) -> float:
            power = re.fullmatch(r"I\((.*)\*\*(\d+)\)", factor)
            name, degree = (power[1], int(power[2])) if power else (factor, 1)
            return float(np.power(halves.get(name, np.nan), degree))

        numbers = ([p.factor for p in parts if p.level is None] for parts in self.levels.parts)
        return np.array([math.prod(map(unit, each)) if self.is_coded else 1.0 for each in numbers])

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

    @property
    def has_variance(self) -> bool:
        return self.feature_map._variance is not None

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
        if self.candidates is None:
            return _distance_from_constant(self.sample_rows) < 1e-6
        return self.fits_a_constant_on(self.candidates.settings(self.sample))

    def fits_a_constant_on(self, table: pd.DataFrame) -> bool:
        numbers = self.checked(table).select_dtypes(float).to_numpy()
        # A numerical gradient is constant only to some digits, which a test of rank would miss.
        slack = blends.SLACK if blends.are_blends(numbers) else 1e-6
        return _distance_from_constant(self.linear_rows(table)) < slack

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
