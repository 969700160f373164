"""What callers may pass as candidates, and as rows or contrasts that refer to them."""

from collections.abc import Sized
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from designlab.candidates import Candidates
from designlab.checks import Floats, finite_matrix, real_array, require_matrix_shape
from designlab.errors import DesignError
from designlab.rows.mapped import array_source
from designlab.rows.source import RowSource

CandidatesLike: TypeAlias = ArrayLike | Candidates


def amounts_of(design: Any) -> Any:
    """The runs per candidate of any kind of result. Anything else is passed on."""
    if hasattr(design, "__array__"):
        return design
    return getattr(design, "counts", getattr(design, "allocation", design))


@dataclass(frozen=True)
class Inputs:
    source: RowSource
    names: list[str]
    model: Candidates | None

    @classmethod
    def of(cls, candidates: CandidatesLike, name: str = "candidates") -> Self:
        if isinstance(candidates, Candidates):
            return cls(candidates.source, list(candidates.terms), candidates)
        source: RowSource
        # A labelled array, such as xarray's, may wrap a Dask array.
        inner = getattr(candidates, "data", None) if hasattr(candidates, "dims") else candidates
        if hasattr(inner, "__dask_graph__") and hasattr(inner, "chunks"):
            from designlab.rows.cluster import DaskRows

            source = DaskRows(inner, name)
        else:
            array = real_array(candidates, name)
            require_matrix_shape(array.shape, name)
            source = array_source(array)
        labels = getattr(candidates, "columns", range(source.n_columns))
        return cls(source, [f"column {label}" for label in labels], None)

    def aligned(self, given: Any) -> Any:
        """A frame or series that names the candidates' columns, put into their order."""
        if not hasattr(given, "iloc"):
            return given
        prefix = "column " if self.model is None else ""
        for axis, labels in enumerate(given.axes):
            names = [f"{prefix}{label}" for label in labels]
            is_named = all(isinstance(label, str) for label in labels)
            if (
                is_named
                and sorted(names) == sorted(set(self.names))
                and len(names) == len(self.names)
            ):
                given = given.take([names.index(name) for name in self.names], axis=axis)
        return given

    def features(self, rows: Any, name: str) -> Floats:
        """Feature rows from an array, or from a frame in the model's natural units."""
        if self.model is not None and hasattr(rows, "columns"):
            rows = self.model.transform(rows)
        return finite_matrix(self.aligned(rows), name, self.source.n_columns)

    def earlier_runs(self, existing: Any) -> Floats:
        """Features of the runs already done, of which there may be none."""
        is_sized = isinstance(existing, Sized) and getattr(existing, "ndim", 1) > 0
        if existing is None or (is_sized and len(existing) == 0):
            return np.empty((0, self.source.n_columns))
        rows = self.features(existing, "existing")
        if self.model is not None and hasattr(existing, "columns"):
            from designlab.candidates.earlier import warn_of_blank_responses

            warn_of_blank_responses(self.model, existing, "existing")
        return rows

    def predictions(self, rows: Any, name: str) -> Floats:
        """Like `features`, but a frame gives the gradients of the mean, unweighted by noise."""
        if self.model is not None and hasattr(rows, "columns"):
            rows = self.model.prediction_rows(rows)
        return finite_matrix(self.aligned(rows), name, self.source.n_columns)

    def contrasts(self, contrasts: Any, name: str) -> Floats:
        """One contrast per row, from numbers or from text over the names of the terms."""
        if isinstance(contrasts, str):
            contrasts = [contrasts]
        if isinstance(contrasts, list | tuple):
            contrasts = [self._parse(row) if isinstance(row, str) else row for row in contrasts]
        matrix = finite_matrix(self.aligned(contrasts), name, self.source.n_columns)
        if not np.any(matrix):
            raise DesignError(f"{name}: every entry is zero, so there is nothing to estimate")
        return matrix

    def _parse(self, text: str) -> Floats:
        if self.model is None:
            raise DesignError(
                f"the contrast {text!r} names terms, but a plain array has no term names; "
                "give numbers, or build the candidates with Candidates.from_table"
            )
        return self.model.contrast(text)
