"""Full passes over the candidates. Each returns a small summary, so it can run on a cluster."""

import math
from collections.abc import Callable
from contextvars import ContextVar
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from designlab.checks import Floats, Indices, require_finite
from designlab.linalg import Span, independent_rows, squared_norms, triangular_factor
from designlab.rows.source import RowSource

# A block's product stays in the processor's cache until its norms have been taken.
_BLOCK_ENTRIES = 2**16

Scorer = Callable[[Floats, Floats], Floats]
Ranked = tuple[Indices, Floats]
_Surveyed = tuple[NDArray[np.float32], int, float]


def largest(scores: NDArray[Any], count: int) -> Indices:
    """Positions of the `count` largest scores, in no particular order."""
    if count >= len(scores):
        return np.arange(len(scores))
    return np.argpartition(scores, -count)[-count:]


def union(*parts: Indices) -> Indices:
    """Sorted and without repeats. Several times faster than np.union1d, which hashes."""
    merged = np.sort(np.concatenate(parts))
    is_first = np.ones(len(merged), dtype=bool)
    np.not_equal(merged[1:], merged[:-1], out=is_first[1:])
    return merged[is_first]


def _block_height(rows: Floats) -> int:
    return max(_BLOCK_ENTRIES // int(rows.shape[1]), 512)


def scores_of(rows: Floats, witness: Floats) -> Floats:
    """‖Hb‖² for each row b."""
    if rows.size < 4096:
        return squared_norms(rows.dot(witness.T))
    scores, size = np.empty(len(rows)), _block_height(rows)
    for first in range(0, len(rows), size):
        product = witness @ rows[first : first + size].T
        np.einsum("ij,ij->j", product, product, out=scores[first : first + size])
    return scores


scorer: ContextVar[Scorer] = ContextVar("scorer", default=scores_of)
"""What computes the scores in this solve."""


def _scoring(source: RowSource, span: Span, witness: Floats) -> Callable[[Floats, int], Floats]:
    # A cluster's workers would each have to load a compiler.
    return partial(_score_chunk, scorer.get() if source.is_local else scores_of, span, witness)


def _score_chunk(score: Scorer, span: Span, witness: Floats, rows: Floats, start: int) -> Floats:
    with np.errstate(invalid="ignore", over="ignore"):
        if span.is_well_conditioned:
            scores = score(rows, witness @ span.whitener.T)
        else:
            size = _block_height(rows)
            blocks = (span.whiten(rows[at : at + size]) for at in range(0, len(rows), size))
            scores = np.concatenate([score(block, witness) for block in blocks])
        # NaN and infinity survive the product, so checking the input costs nothing extra.
        if not np.isfinite(scores.sum()):
            require_finite(rows, "candidates", range(start, start + len(rows)))
            scores[np.isnan(scores)] = np.inf
    return scores


def all_scores(source: RowSource, span: Span, witness: Floats) -> Floats:
    """‖Hb‖² for every whitened row b."""
    return source.reduce(_scoring(source, span, witness), np.concatenate)


def survey(source: RowSource, span: Span, witness: Floats) -> _Surveyed:
    """Every score in single precision, and the position and exact score of the best row."""
    score = _scoring(source, span, witness)

    def summarise(rows: Floats, start: int) -> _Surveyed:
        scores = score(rows, start)
        best = int(scores.argmax())
        with np.errstate(over="ignore"):
            return scores.astype(np.float32), start + best, float(scores[best])

    def merge(parts: list[_Surveyed]) -> _Surveyed:
        _, champion, peak = max(parts, key=lambda part: part[2])
        return np.concatenate([part[0] for part in parts]), champion, peak

    return source.reduce(summarise, merge)


def top_scores(source: RowSource, span: Span, witness: Floats, count: int) -> Ranked:
    """The rows with the `count` largest ‖Hb‖², in memory that does not grow with the source."""
    score = _scoring(source, span, witness)

    def summarise(rows: Floats, start: int) -> Ranked:
        scores = score(rows, start)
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


def strays(source: RowSource, span: Span) -> Floats:
    """From each chunk, the rows furthest from a span of low rank: outright, and for their size."""
    assert span.relations is not None
    null = span.relations.null / span.scale[:, None]

    def summarise(rows: Floats, start: int) -> Floats:
        misfits = squared_norms(rows @ null)
        return rows[
            [misfits.argmax(), (misfits / (squared_norms(rows / span.scale) + 1e-300)).argmax()]
        ]

    return source.reduce(summarise, np.concatenate)


def moment_rows(source: RowSource, span: Span) -> Floats:
    """A few rows whose outer products add up to the mean of bbᵀ over the whitened rows b."""

    def summarise(rows: Floats, start: int) -> Floats:
        size = _block_height(rows)
        blocks = (span.whiten(rows[first : first + size]) for first in range(0, len(rows), size))
        return sum((block.T @ block for block in blocks), np.zeros((span.rank, span.rank)))

    moments, axes = np.linalg.eigh(source.reduce(summarise, lambda parts: np.sum(parts, axis=0)))
    # The sum of squares is quicker than a factorisation, but it loses the weak directions.
    if moments[0] > 0.05 * moments[-1]:
        return np.asarray((axes * np.sqrt(moments / source.n_rows)).T)
    return compressed_rows(source, lambda rows, _: span.whiten(rows)) / math.sqrt(source.n_rows)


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
