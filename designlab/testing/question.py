"""The rows that a question is about, from each form in which a caller may give them."""

import math
from collections.abc import Iterable, Mapping
from fractions import Fraction
from typing import Any, TypeVar

import numpy as np

from designlab.errors import DesignError
from designlab.models.candidates import Candidates
from designlab.results import Design
from designlab.testing.rational import Pivoted, Rationals, exact

Found = TypeVar("Found")
MAX_COLUMNS, MAX_ENTRIES = 40, 500_000


def require_small(n_rows: int, n_columns: int, name: str) -> None:
    if n_rows * n_columns > MAX_ENTRIES:
        raise DesignError(
            f"verify works in exact arithmetic, and takes at most {MAX_ENTRIES:,} entries, "
            f"but the {name} have {n_rows:,} × {n_columns:,}"
        )


def require_same(name: str, stated: float, found: float) -> None:
    if not np.isclose(stated, found, rtol=1e-6, atol=0):
        raise another_question(f"its {name} is {stated:.9g}, but here that comes to {found:.9g}")


def another_question(evidence: str) -> DesignError:
    return DesignError(
        f"the result is wrong, or answers another question: {evidence}. Pass the candidates, "
        "criterion and constraints that it was made with, n_runs among them"
    )


class FeatureRows:
    """The candidates as fractions, and other rows in their columns."""

    def __init__(self, candidates: Any, n_candidates: int) -> None:
        if isinstance(candidates, Candidates):
            candidates._set.require_listed("verify")
        if len(shape := np.shape(candidates)) == 3 and shape[1] == 1:
            candidates, shape = np.asarray(candidates)[:, 0], shape[::2]
        if len(shape) != 2 or shape[0] != n_candidates:
            raise another_question(f"it has {n_candidates:,} candidates, not the shape {shape}")
        if shape[1] > MAX_COLUMNS:
            raise DesignError(f"verify takes at most {MAX_COLUMNS} columns, not {shape[1]}")
        require_small(shape[0], shape[1], "candidates")
        self.rows = exact(candidates)
        self._model = candidates if isinstance(candidates, Candidates) else None
        self._terms = self._model.terms if self._model else list(getattr(candidates, "columns", []))

    def model(self) -> Candidates:
        if self._model is None:
            raise another_question("text and settings need a Candidates, not a plain array")
        return self._model

    def numbers(self, given: Any) -> Rationals:
        """From numbers, from text, or from a frame or series that names the terms."""
        if isinstance(given, str | list | tuple):
            listed = [given] if isinstance(given, str) else given
            given = [self.model().contrast(row) if isinstance(row, str) else row for row in listed]
        for axis, labels in enumerate(getattr(given, "axes", [])):
            if set(labels) == set(self._terms) and all(isinstance(each, str) for each in labels):
                given = given.reindex(self._terms, axis=axis)
        rows = np.atleast_2d(np.asarray(given, dtype=float))
        if rows.shape[1:] != self.rows.shape[1:]:
            raise another_question(f"rows of shape {rows.shape} do not fit the candidates")
        require_small(len(rows), rows.shape[1], "contrasts, targets or existing runs")
        return exact(rows)

    def predictions(self, given: Any) -> Rationals:
        """None stands for the candidates, and a frame holds settings."""
        if self._model and hasattr(given, "columns"):
            given = self._model.prediction_rows(given)
        return self.rows if given is None else self.numbers(given)

    def runs(self, given: Any) -> Rationals:
        if isinstance(given, Design) or hasattr(given, "runs"):
            counts = given.allocation.round() if isinstance(given, Design) else given.counts
            positions = np.repeat(np.arange(len(counts)), counts.astype(int))
            if self._model is None or given.candidates in (None, self._model):
                return self.rows[positions]
            given = given.candidates.settings(positions)
        if given is None or len(given) == 0:
            return self.rows[:0]
        if self._model and (hasattr(given, "columns") or isinstance(given, Mapping)):
            given = self._model.transform(given)
        return self.numbers(given)


def prior_of(features: FeatureRows, given: Any) -> Rationals:
    size = features.rows.shape[1]
    prior = features.numbers(np.zeros((size, size)) if given is None else given)
    if len(prior) != size or min(prior.diagonal()) < 0:
        raise DesignError("prior must be square and positive semidefinite")
    return np.asarray((prior + prior.T) / 2)


def mending(information: Rationals, prior: Rationals) -> Rationals:
    """What a prior's diagonal lacks, if its rounding leaves the design's information indefinite."""
    for share in (0, 1e-16, 1e-15, 1e-14):
        mended = information + (lack := np.diag(prior.diagonal() * Fraction(share)))
        if Pivoted(mended, exact(np.ones(len(prior)))).reached(mended, Fraction(0)) is not None:
            return lack
    raise DesignError("prior must be positive semidefinite")


def first_with_value(stated: float, tried: Iterable[tuple[float, Found]]) -> Found:
    """What goes with the first reading of a design that gives the value it states."""
    values = []
    for value, found in tried:
        if math.isclose(value, stated, rel_tol=1e-6):
            return found
        values.append(value)
    raise another_question(f"its value is {stated:.9g}, but here it is {values[0]:.9g}")


def require_proven(proven: float | None, stated: float, is_variance: bool) -> None:
    """The witness must prove about what the result says it does."""
    if proven is None or (proven < 0.999 * stated if is_variance else proven > 1.001 * stated):
        found = "none" if proven is None else f"only {proven:.9g}"
        raise another_question(f"its bound is {stated:.9g}, but here its witness proves {found}")
