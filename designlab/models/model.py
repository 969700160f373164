"""A model: from the settings of any runs to their information. It holds no candidates."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from designlab.checks import Floats, finite_vector
from designlab.errors import DesignError
from designlab.models.family import NORMAL, Family
from designlab.models.predictor import Predictor
from designlab.tables.columns import Column, checked_frame, place, setting_text


@dataclass(frozen=True)
class Guess:
    """The coefficients at which a design is locally optimal."""

    words: str
    coefficients: Floats | None
    """In the terms' own coding, if they can be had in it."""
    natural: tuple[Predictor, Floats] | None = None
    """The predictor in natural units, and the coefficients as they were given."""


@dataclass(frozen=True, eq=False)
class Model:
    """A response with the mean μ(η), and a variance that is the family's times `variance`."""

    predictor: Predictor
    family: Family = NORMAL
    guess: Guess | None = None
    variance: Callable[[pd.DataFrame], Any] | Floats | None = None
    """An array holds one for each candidate, and says nothing of other runs."""
    noise_columns: Sequence[Column] = ()
    cites_rows: bool = False
    kept: Any = field(default_factory=lambda: slice(None))
    """The predictor's terms that remain once the `dropped` are taken out."""
    dropped: Sequence[str] = ()

    @property
    def terms(self) -> list[str]:
        return list(np.array(self.predictor.terms, dtype=object)[self.kept])

    @property
    def codes(self) -> list[list[str]]:
        """For each term of a formula, the code of the functions that it multiplies."""
        return [self.predictor.codes[at] for at in np.arange(len(self.predictor.terms))[self.kept]]

    def without(self, positions: Sequence[int]) -> Self:
        """The other terms keep their coding."""
        kept = np.delete(np.arange(len(self.predictor.terms))[self.kept], positions)
        terms = self.terms
        return replace(self, kept=kept, dropped=[*self.dropped, *(terms[at] for at in positions)])

    @property
    def factors(self) -> list[Column]:
        return list(self.predictor.columns)

    @property
    def columns(self) -> list[Column]:
        """The factors, and whatever else the noise depends on."""
        return list({c.name: c for c in (*self.factors, *self.noise_columns)}.values())

    @property
    def response(self) -> str | None:
        return self.predictor.response

    @property
    def responses(self) -> Sequence[str]:
        return self.predictor.responses

    @property
    def is_curved(self) -> bool:
        return self.predictor.formula is None

    @property
    def is_linear(self) -> bool:
        """Whether the mean response is linear in the coefficients."""
        return self.family is NORMAL and not self.is_curved

    @property
    def is_weighted(self) -> bool:
        return self.family is not NORMAL or self.variance is not None

    @property
    def linked_names(self) -> list[list[str]]:
        """Each entry of `gradients` is a product of functions, each of one of these sets."""
        return self.predictor.linked_names if self.is_linear else [[c.name for c in self.factors]]

    @property
    def guessed(self) -> Floats | None:
        """Unknown once terms are dropped, because the others then change their meaning."""
        return None if self.dropped or self.guess is None else self.guess.coefficients

    def __str__(self) -> str:
        family = "" if self.family is NORMAL else f"; {self.family.name}"
        return (
            self.predictor.description + family + (f", at {self.guess.words}" if self.guess else "")
        )

    def checked(self, table: pd.DataFrame) -> pd.DataFrame:
        """The factors alone, as numbers and categories."""
        return checked_frame(table, self.factors)

    def rows(self, table: pd.DataFrame, variances: Floats | None = None) -> Floats:
        """Rows whose outer product is the information that one run gives."""
        if variances is None and self.variance is not None:
            variances = self.variances(table)
        rows = self._scaled(table, -0.5)
        return rows if variances is None else rows / np.sqrt(variances)[:, None]

    def gradients(self, table: pd.DataFrame) -> Floats:
        """The derivatives of the mean response by the coefficients."""
        return self._scaled(table, 0.0)

    def linear_rows(self, table: pd.DataFrame) -> Floats:
        """The derivatives of η, before a family or a variance weighs them."""
        return self._scaled(table, None)

    def predict(self, table: pd.DataFrame, coefficients: Floats) -> tuple[Floats, Floats]:
        """η at these settings, and its derivatives by the coefficients."""
        if not self.is_curved:
            rows = self.linear_rows(table)
            return rows @ coefficients, rows
        frame = self.checked(table)
        return self.predictor.at(frame, coefficients), self.predictor.gradients(frame, coefficients)

    def variances(self, table: pd.DataFrame) -> Floats:
        """Each run's factor on the noise variance."""
        if isinstance(self.variance, np.ndarray):
            raise DesignError(
                "the noise of other rows is unknown when variance is an array; "
                "give it as a column or a function"
            )
        given = 1.0 if self.variance is None else self.variance(table)
        return positive_variances(
            np.full(len(table), given) if np.ndim(given) == 0 else given, table
        )

    def _scaled(self, table: pd.DataFrame, variance_power: float | None) -> Floats:
        frame = self.checked(table)
        rows = self.predictor.gradients(frame)
        if variance_power is not None and self.family is not NORMAL:
            with np.errstate(all="ignore"):
                log_slope, log_variance = self.family.log_slope_and_variance(self._at_guess(frame))
                scale = np.exp(log_slope + variance_power * log_variance)
                # A term that is not finite must not spoil the others, or they get the blame.
                rows = rows * np.where(np.isfinite(rows).all(axis=1), scale, 1.0)[:, None]
        if not np.isfinite(rows).all():
            wrong: Any = ~np.isfinite(rows).reshape(len(rows), -1, rows.shape[-1]).all(axis=1)
            flagged = wrong.any(axis=1)
            term = self.predictor.terms[wrong[flagged.argmax()].argmax()]
            term = f"the mean or its derivative by {term}" if self.is_curved else term
            row = f"{place(frame, flagged)}: " * self.cites_rows
            raise DesignError(f"{row}{term} is not finite at {setting_text(frame, flagged)}")
        return rows[..., self.kept]

    def _at_guess(self, frame: pd.DataFrame) -> Floats:
        assert self.guess is not None
        assert self.guess.natural is not None
        predictor = self.guess.natural[0].at(frame, self.guess.natural[1])
        if self.family.direction < 0 and (predictor <= 0).any():
            raise DesignError(
                "the gamma family's inverse link needs a positive linear predictor, but it is "
                f"{predictor[predictor <= 0][0]:g} at {setting_text(frame, predictor <= 0)}; "
                "change the guess, or use the family gamma-log"
            )
        return predictor


def positive_variances(variances: Any, table: pd.DataFrame) -> Floats:
    checked = finite_vector(variances, "variance", len(table))
    if (wrong := checked <= 0).any():
        raise DesignError(
            f"the noise variance must be positive, but it is {checked[wrong][0]:g} at "
            f"{place(table, wrong)}: {setting_text(table, wrong)}"
        )
    return checked
