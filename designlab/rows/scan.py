"""Full passes over the candidates. Each returns a small summary, so it can run on a cluster."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from designlab.checks import Floats, Indices, require_finite
from designlab.linalg import Span, independent_rows, triangular_factor
from designlab.rows.source import RowSource

# A block's product stays in the processor's cache until its norms have been taken.
_BLOCK_ENTRIES = 2**17

Ranked = tuple[Indices, Floats]


def largest(scores: NDArray[Any], count: int) -> Indices:
    """Positions of the `count` largest scores, in no particular order."""
    if count >= len(scores):
        return np.arange(len(scores))
    return np.argpartition(scores, -count)[-count:]


def union(*parts: Indices) -> Indices:
    """Sorted and without repeats. Several times faster than np.union1d, which hashes."""
    merged = np.sort(np.concatenate(parts))
    return merged[np.diff(merged, prepend=-1) > 0]


def _block_height(rows: Floats) -> int:
    return max(_BLOCK_ENTRIES // int(rows.shape[1]), 512)


def _score_chunk(span: Span, witness: Floats, rows: Floats, start: int) -> Floats:
    plain = span.is_well_conditioned
    transform = witness @ span.whitener.T if plain else witness
    scores = np.empty(len(rows))
    size = _block_height(rows)
    with np.errstate(invalid="ignore", over="ignore"):
        for first in range(0, len(rows), size):
            block = rows[first : first + size]
            product = transform @ (block if plain else span.whiten(block)).T
            np.einsum("ij,ij->j", product, product, out=scores[first : first + size])
        # NaN and infinity survive the product, so checking the input costs nothing extra.
        if not np.isfinite(scores.sum()):
            require_finite(rows, "candidates", range(start, start + len(rows)))
            scores[np.isnan(scores)] = np.inf
    return scores


def all_scores(
    source: RowSource, span: Span, witness: Floats, dtype: DTypeLike = np.float64
) -> NDArray[Any]:
    """‖Hb‖² for every whitened row b, computed in float64 and stored as `dtype`."""

    def summarise(rows: Floats, start: int) -> NDArray[Any]:
        with np.errstate(over="ignore"):
            return _score_chunk(span, witness, rows, start).astype(dtype, copy=False)

    return source.reduce(summarise, np.concatenate)


def top_scores(source: RowSource, span: Span, witness: Floats, count: int) -> Ranked:
    """The rows with the `count` largest ‖Hb‖², in memory that does not grow with the source."""

    def summarise(rows: Floats, start: int) -> Ranked:
        scores = _score_chunk(span, witness, rows, start)
        best = largest(scores, count)
        return best + start, scores[best]

    def merge(parts: list[Ranked]) -> Ranked:
        indices, scores = (np.concatenate(column) for column in zip(*parts, strict=True))
        best = largest(scores, count)
        return indices[best], scores[best]

    return source.reduce(summarise, merge)


def compressed_rows(source: RowSource, prepare: Callable[[Floats, int], Floats]) -> Floats:
    """A few rows with the same sum of outer products as all of `prepare(chunk, start)`."""
    return source.reduce(
        lambda rows, start: triangular_factor(prepare(rows, start)),
        lambda factors: triangular_factor(np.concatenate(factors)),
    )


def checked_factor(source: RowSource) -> Floats:
    """The triangular factor of all the rows, which must be finite."""

    def checked(rows: Floats, start: int) -> Floats:
        require_finite(rows, "candidates", range(start, start + len(rows)))
        return rows

    return compressed_rows(source, checked)


def second_moments(source: RowSource, span: Span) -> Floats:
    """The mean of bbᵀ over the whitened rows b."""

    def summarise(rows: Floats, start: int) -> Floats:
        size = _block_height(rows)
        blocks = (span.whiten(rows[first : first + size]) for first in range(0, len(rows), size))
        return sum((block.T @ block for block in blocks), np.zeros((span.rank, span.rank)))

    return source.reduce(summarise, lambda parts: np.sum(parts, axis=0)) / source.n_rows


def spanning_rows(source: RowSource, span: Span) -> Indices:
    """Rows that span all the others, found by a tournament between the chunks."""

    def summarise(rows: Floats, start: int) -> Ranked:
        whitened = span.whiten(rows)
        best = independent_rows(whitened)
        return best + start, whitened[best]

    def merge(parts: list[Ranked]) -> Ranked:
        indices, rows = (np.concatenate(column) for column in zip(*parts, strict=True))
        best = independent_rows(rows) if len(parts) > 1 and len(rows) else np.arange(len(rows))
        return indices[best], rows[best]

    return source.reduce(summarise, merge)[0]
