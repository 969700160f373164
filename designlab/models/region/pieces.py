"""A region whose conditions are linear alternatives, as a union of polytopes."""

import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from designlab.checks import Floats
from designlab.models.region.clauses import Alternative
from designlab.models.region.facets import Facets, rounding_of
from designlab.models.region.region import Region

MOST_PIECES = 256


def pieces(
    region: Region, box: Facets, choices: Sequence[list[Alternative]], axes: list[int], some: Floats
) -> Iterator[tuple[Floats, Facets]]:
    """Those that are not empty, at each setting of the `axes`, which hold all that is tested.

    The setting comes as a point, whose other coordinates are those of `some`.
    """
    levels = list(itertools.product(*(region.axes[at].spread(math.inf) for at in axes)))
    cells = np.tile(some, (len(levels), 1))
    cells[:, axes] = levels
    frame = region.frame(cells)
    for chosen in itertools.product(*choices):
        facets, passes = box, np.ones(len(cells), bool)
        for alternative in chosen:
            facets = facets.cut(alternative.rows)
            for test in alternative.tests:
                passes &= test.contains(frame)
        for cell in cells[passes]:
            if not (piece := facets.pinned(axes, cell[axes])).is_empty:
                yield cell, piece


def _without(piece: Facets, other: Facets) -> list[Facets]:
    if not np.array_equal(piece.low, other.low):  # they are at different settings
        return [piece]
    rows = np.column_stack([other.matrix, other.limits])
    if piece.cut(rows).is_empty:
        return [piece]
    beyond = -np.column_stack(
        [other.matrix, other.limits + 4 * rounding_of(other.matrix, other.low, other.high)]
    )
    parts = (piece.cut(np.vstack([rows[:at], beyond[at]])) for at in range(len(rows)))
    return [part for part in parts if not part.is_empty]


def disjoint(every: list[Facets]) -> list[Facets] | None:
    """The same union without overlaps, unless that takes too many pieces."""
    found: list[Facets] = []
    for at, piece in enumerate(every):
        parts = [piece]
        for other in every[:at]:
            if (
                len(parts := [each for part in parts for each in _without(part, other)])
                > MOST_PIECES
            ):
                return None
        if len(found := found + parts) > MOST_PIECES:
            return None
    return found
