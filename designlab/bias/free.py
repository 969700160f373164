"""Rows that cost nothing: what they span is known for free, and only the rest must be paid for."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from designlab.checks import Floats, Indices
from designlab.linalg import Span, directions, independent_rows
from designlab.rows.space import Space, rank_doubt


@dataclass(frozen=True)
class FreeRows:
    basis: Indices
    """Free rows that span all of them."""
    solver: Floats
    """A whitened vector times this gives the coefficients, on `basis`, of its free part."""
    frame: Floats | None
    """Orthonormal columns for the directions that are not free, or None if that is all of them."""
    target: Floats | None
    """The whitened target less its free part, or None if the free rows identify it."""
    doubt: str | None = None

    @classmethod
    def of(cls, space: Space, target: Floats, free: Indices) -> Self:
        """`target` is in the caller's coordinates."""
        if len(free):
            rows = space.source.take(free)
            free, rows = free[rows.any(axis=1)], rows[rows.any(axis=1)]
        if len(free) == 0:
            return cls(free, np.zeros((space.rank, 0)), None, space.span.whiten(target[None])[0])
        kept = space.span.kept
        own = Span.of(rows[:, kept])
        names = [space.names[column] for column in kept]
        doubt = rank_doubt(own, rows[:, kept], names, "the rows with no gap", leeway=1.0)
        chosen = independent_rows(directions(own.whiten(rows[:, kept])))[: own.rank]
        asked = target[None, kept]
        if own.contains(asked)[0] and own.doubted_column(asked) is None:
            return cls(free[chosen], np.zeros((0, 0)), np.zeros((0, 0)), None, doubt)
        axes, transform = space.span.orthonormalised(np.vstack([rows[chosen], target]))
        frame = np.linalg.qr(axes[:-1].T, mode="complete")[0][:, len(chosen) :]
        solver = axes[:-1].T @ transform[:-1, :-1]
        return cls(free[chosen], solver, frame, axes[-1] / transform[-1, -1], doubt)
