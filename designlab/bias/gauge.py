"""The largest of many linear programs min ‖λ‖₁ with Σ λ b = y, which share their rows b.

That minimum, the gauge of y, equals max y·θ over the θ with |b·θ| <= 1. A simplex method runs on
many y at once, and drops each as soon as its cost falls below another's proven value. Every basis
bounds the gauge from above, so most y are dropped without a look at most rows.
"""

from dataclasses import dataclass

import numpy as np

from designlab.checks import Floats, Indices
from designlab.linalg import squared_norms
from designlab.ties import leading

SLACK = 1 + 1e-10
_TIE = 1e-11
# Below this |b·θ|, a look at more rows is worth more than a step. No grid is likely to tie with it.
_WORTHWHILE = 1.0213
_BATCH_ENTRIES = 2**19
_CACHED_ENTRIES = 2**16
_CACHED_ROWS = 2**12


@dataclass(frozen=True)
class Gauges:
    """For each y: y = coefficients @ rows[bases], at the cost `upper`.

    For the largest few: lower = y·θ, where θ is that row of the admissible `parameters`.
    """

    bases: Indices
    coefficients: Floats
    upper: Floats
    lower: Floats
    parameters: Floats


def _leaving(coefficients: Floats, direction: Floats) -> Indices:
    """Where t + ‖λ - t d‖₁ stops falling (the long step of Barrodale and Roberts)."""
    each, rank = np.arange(len(direction)), direction.shape[1]
    order = np.argsort(-direction / coefficients, axis=1)
    falls = (np.sign(coefficients) * direction).take(order + rank * each[:, None])
    # The slope is 1, plus the falls of the entries that have crossed 0, less those of the others.
    slopes = 1 + falls @ (2 * np.tri(rank).T - 1)
    # A tiny pivot would put two nearly equal rows in one basis, and going past it costs little.
    leaving: Indices = order[each, ((slopes >= -_TIE) & (falls > 1e-7)).argmax(axis=1)]
    return leaving


def _strongest(duals: Floats, rows: Floats) -> tuple[Indices, Floats]:
    """For each θ, the first b that ties for the largest |b·θ|, and that size."""
    positions, peaks = np.zeros(len(duals), np.intp), np.zeros(len(duals))
    size = _CACHED_ENTRIES // min(len(rows), _CACHED_ROWS)
    for start in range(0, len(rows), _CACHED_ROWS):
        columns = rows[start : start + _CACHED_ROWS].T
        for first in range(0, len(duals), size):
            part = slice(first, first + size)
            sizes = duals[part] @ columns
            most = np.abs(sizes, out=sizes).max(axis=1)
            if (is_new := most > peaks[part] * (1 + _TIE)).any():
                found = start + (sizes >= most[:, None] * (1 - _TIE)).argmax(axis=1)
                np.copyto(positions[part], found, where=is_new)
            np.maximum(peaks[part], most, out=peaks[part])
    return positions, peaks


def borrowed_bases(vectors: Floats, lenders: Floats, bases: Indices) -> Indices:
    """For each y, the basis of the lender whose direction is nearest to that of y or -y."""
    lengths = np.sqrt(squared_norms(lenders)).clip(1e-300)
    return bases[_strongest(vectors, lenders / lengths[:, None])[0]]


class Gauge:
    """The gauge of these rows. It remembers which rows were of use, and tries those first."""

    def __init__(self, rows: Floats) -> None:
        self.rows = rows
        self._useful = np.zeros(0, np.intp)
        self._is_useful = np.zeros(len(rows), bool)

    def _entering(self, duals: Floats, is_rough: bool) -> tuple[Indices, Floats, Indices]:
        """A row with a large |b·θ|, that size, and the θ for which it is the largest of all."""
        entering, peaks = np.empty(len(duals), np.intp), np.zeros(len(duals))
        open_, n_tried = np.arange(len(duals)), 0
        while n_tried < len(self._useful) and len(open_) * len(self.rows) > _CACHED_ENTRIES:
            tried = self._useful[: max(8 * n_tried, 16 * self.rows.shape[1])]
            if 2 * (n_tried := len(tried)) > len(self.rows):
                break
            positions, peaks[open_] = _strongest(duals[open_], self.rows[tried])
            entering[open_] = tried[positions]
            open_ = open_[peaks[open_] <= (_WORTHWHILE if n_tried < len(self._useful) else SLACK)]
        if is_rough and 16 * n_tried < len(self.rows) and n_tried == len(self._useful) > 0:
            open_ = open_[:0]
        if len(open_):
            found, peaks[open_] = _strongest(duals[open_], self.rows)
            entering[open_] = found
            if len(fresh := found[~self._is_useful[found]]):
                self._useful = np.append(self._useful, list(dict.fromkeys(fresh.tolist())))
                self._is_useful[fresh] = True
        return entering, peaks, open_

    def _inverses(self, bases: Indices) -> Floats:
        """Many y start from the same basis."""
        keys = bases.view(f"V{bases.shape[1] * bases.itemsize}").ravel()
        _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
        return np.asarray(np.linalg.inv(self.rows[bases[first]])[inverse])

    def _update(self, inverses: Floats, bases: Indices, leaving: Indices, change: Floats) -> None:
        """`change` is the new row in terms of the old basis."""
        each = np.arange(len(bases))
        pivots = change[each, leaving]
        change[each, leaving] -= 1
        # An update by a very small or very large pivot would lose digits.
        is_harsh = (np.abs(pivots) < 1e-3) | (np.abs(pivots) > 1e3)
        column = inverses[each, :, leaving] / np.where(is_harsh, 1, pivots)[:, None]
        inverses -= np.einsum("ij,ik->ijk", column, change)
        if is_harsh.any():
            inverses[is_harsh] = np.linalg.inv(self.rows[bases[is_harsh]])

    def _descend(
        self, vectors: Floats, bases: Indices, floor: float, keep: int, known: Floats
    ) -> tuple[Floats, Floats]:
        """Improve `bases` in place. Returns lower bounds, or zeros, and their θ."""
        rank = self.rows.shape[1]
        lower, parameters = np.zeros(len(vectors)), np.zeros_like(vectors)
        lengths, rng = np.sqrt(squared_norms(vectors))[:, None], np.random.default_rng(0)
        open_, patience = np.arange(len(vectors)), 20 + 5 * rank
        moves = np.ones(len(open_), bool)
        for step in range(8 * patience):
            if step % patience == 0:
                # A nudge removes the ties on which the simplex method could cycle.
                nudge = rng.standard_normal(rank) * 1e-10 * 3 ** (step // patience)
                # Nearly equal rows can still take turns. Stopping early leaves both bounds true.
                enough = 1 + (SLACK - 1) * 6 ** (step // patience)
                nudged, inverses = vectors + lengths * nudge, self._inverses(bases[open_])
            coefficients = (nudged[open_, None] @ inverses)[:, 0]
            moves &= np.einsum("ij->i", np.abs(coefficients)) > floor * SLACK
            if not moves.all():
                open_, inverses, coefficients = open_[moves], inverses[moves], coefficients[moves]
            if len(open_) == 0:
                break
            coefficients[coefficients == 0] = 1e-200
            duals = np.einsum("ijk,ik->ij", inverses, np.sign(coefficients))
            entering, peaks, priced = self._entering(duals, keep == 0)
            if keep and len(priced):
                admissible = parameters[open_[priced]] = duals[priced] / peaks[priced, None]
                lower[open_[priced]] = (admissible * vectors[open_[priced]]).sum(axis=1)
                if len(proven := np.concatenate([known, lower[lower > floor]])) >= keep:
                    floor = max(floor, float(np.partition(proven, -keep)[-keep]))
            moves, incoming = peaks > enough, self.rows[entering]
            change = (incoming[:, None] @ inverses)[:, 0]
            signs = np.sign(np.einsum("ij,ij->i", incoming, duals))
            leaving = _leaving(coefficients, change * signs[:, None])
            bases[open_[moves], leaving[moves]] = entering[moves]
            self._update(inverses, bases[open_], leaving, change)
        return lower, parameters

    def _coefficients(self, vectors: Floats, bases: Indices) -> Floats:
        transposed = self.rows.take(bases, axis=0).transpose(0, 2, 1)
        return np.asarray(np.linalg.solve(transposed, vectors[:, :, None])[:, :, 0])

    def bound(self, vectors: Floats, bases: Indices, floor: float, keep: int) -> Gauges:
        """Exact gauges for the `keep` largest that exceed `floor`, and upper bounds for others.

        With `keep` at 0, the bounds are only as low as they can be made cheaply.
        """
        bases, coefficients = bases.copy(), np.empty_like(vectors)
        lower, parameters = np.zeros(0), vectors[:0]
        size = _BATCH_ENTRIES // self.rows.shape[1] ** 2
        for first in range(0, len(vectors), size):
            part = slice(first, first + size)
            coefficients[part] = self._coefficients(vectors[part], bases[part])
            open_ = first + np.flatnonzero(np.abs(coefficients[part]).sum(axis=1) > floor * SLACK)
            if len(open_) == 0:
                continue
            improved = bases[open_]
            values, duals = self._descend(vectors[open_], improved, floor, keep, lower)
            bases[open_] = improved
            coefficients[open_] = self._coefficients(vectors[open_], improved)
            if keep == 0:
                continue
            lower = np.append(lower, values[values > 0])
            parameters = np.concatenate([parameters, duals[values > 0]])
            best = leading(lower, keep, _TIE)
            lower, parameters = lower[best], parameters[best]
            floor = max(floor, float(lower.min())) if len(lower) == keep else floor
        return Gauges(bases, coefficients, np.abs(coefficients).sum(axis=1), lower, parameters)
