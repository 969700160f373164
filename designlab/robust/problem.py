"""A question about an ensemble, checked and whitened, with as many of its rows at hand as fit."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from designlab import ties
from designlab.checks import Floats, Indices
from designlab.constraints.feasible import FeasibleSet
from designlab.constraints.first_rows import feasible_rows
from designlab.constraints.relaxation import Relaxation, relaxation_of
from designlab.constraints.specification import Constraints
from designlab.criteria.criterion import Asked
from designlab.errors import DesignError
from designlab.linalg import EPS, independent_rows
from designlab.models.ensemble import Ensemble
from designlab.prior import Prior
from designlab.results import LocalProofs
from designlab.robust.aims import Aim, Mean
from designlab.robust.batch import Problems, compressed, flat, scores_of
from designlab.robust.whitening import Whitening
from designlab.rows.scan import union
from designlab.sheets.existing import earlier_runs

STORED_ENTRIES = 2**25
_CHUNK_ENTRIES = 2**22
_LEAST_POOL = 256


@dataclass(frozen=True)
class LocalOptima:
    """Each guess's best log φ, of all the runs, lies between `low` and `high`."""

    low: Floats
    high: Floats
    proofs: LocalProofs
    """Its designs reach `low`, and its witnesses prove `high`."""


@dataclass(frozen=True)
class EnsembleProblem:
    """Its arrays have one entry for each of the ensemble's `guesses`."""

    ensemble: Ensemble
    asked: Asked
    given: Constraints
    feasible: FeasibleSet
    relaxation: Relaxation
    usable: Indices
    anchors: Indices
    """Candidates that can carry a feasible design."""
    n_existing: int
    prior: Prior | None
    guesses: Indices
    whitening: Whitening
    aim: Aim
    mean: Mean
    known: Floats
    """The rows that no weight changes: earlier runs, a prior and the lower bounds."""
    held: Floats
    """The same, whitened."""
    errors: Floats
    """An allowance for the relative error of a whitened row or contrast."""
    pool: Indices
    stored: Floats
    """The whitened rows of the pool."""
    optima: LocalOptima | None = None
    """For the least efficiency. The aim is then relative to what their designs reach."""
    scanned: list[Floats] = field(default_factory=list)
    """Each witness for which the rows were made anew."""
    _scores: list[Floats] = field(default_factory=list)

    @classmethod
    def of(
        cls, ensemble: Ensemble, asked: Asked, given: Constraints, feasible: FeasibleSet
    ) -> Self:
        relaxation = relaxation_of(feasible)
        polytope, every = relaxation.polytope, np.arange(len(ensemble))
        usable = np.arange(len(ensemble.candidates))
        anchors, preference = usable[:0], ties.handicaps(len(usable))
        if not polytope.is_simplex:
            anchors = feasible_rows(polytope, relaxation.labels, preference)
            usable = usable if polytope.upper is None else np.flatnonzero(polytope.upper)
        known, n_existing, prior = _known(ensemble, given, relaxation)
        pool = union(usable[ties.leading(preference[usable], pool_size(ensemble))], anchors)
        for is_last in (len(pool) == len(usable), True):
            rows = ensemble.take(pool, every)
            whitening = Whitening.of(rows, known, ensemble.widths, ensemble.accuracies)
            doubtful = (whitening.ranks < ensemble.widths) | (whitening.conditions > 1e6)
            if is_last or not doubtful.any():
                break
            pool = union(pool, *(_spanning(ensemble, usable, at) for at in every[doubtful]))
        is_plain = ensemble.candidates.public is None and len(usable) == len(preference)
        aim, magnified = whitening.aim(ensemble, asked, may_lack_rank=is_plain)
        whitening.warn_of_doubts(ensemble)
        held = whitening.whiten(known)
        if prior is not None:
            tail = prior.rows.tail.T[None].repeat(len(every), axis=0) / np.sqrt(relaxation.unit)
            held[..., : tail.shape[2]] += whitening.whiten(tail)
        if held.shape[2] > held.shape[1]:
            held = compressed(held)
        errors = whitening.errors * magnified
        if asked.is_condensed or relaxation.lower is not None:
            # Rows that were combined before whitening have their rounding magnified by it.
            errors += EPS * whitening.conditions
        question = ensemble, asked, given, feasible, relaxation, usable, anchors, n_existing, prior
        mean = Mean(-float(asked.is_variance), ensemble.shares)
        each = every, whitening, aim, mean, known, held, errors
        return cls(*question, *each, pool, _whitened(whitening, rows))

    def among(self, chosen: Indices) -> Self:
        """With only the guesses at these positions."""
        if len(chosen) == len(self.guesses):
            return self
        names = "guesses", "whitening", "aim", "mean", "known", "held", "errors", "stored"
        parts = {name: getattr(self, name)[chosen] for name in names}
        return replace(self, scanned=[], _scores=[], **parts)

    @property
    def is_stored(self) -> bool:
        return len(self.pool) >= len(self.usable)

    def take(self, indices: Indices) -> Floats:
        """Whitened rows."""
        places = np.searchsorted(self.pool, indices).clip(max=len(self.pool) - 1)
        if len(self.pool) and np.array_equal(self.pool[places], indices):
            return self.stored.take(places, axis=-1)
        return _whitened(self.whitening, self.ensemble.take(indices, self.guesses))

    def pooling(self, pool: Indices) -> Self:
        """With these candidates at hand."""
        return (
            self
            if np.array_equal(pool, self.pool)
            else replace(self, pool=pool, stored=self.take(pool))
        )

    def together(self) -> Problems:
        """On the pool."""
        polytope = self.relaxation.polytope.restrict(self.pool)
        return Problems(self.stored[None], self.held[None], self.aim[None], self.mean, polytope)

    def one_by_one(self) -> Problems:
        own = self.stored[:, None], self.held[:, None], self.aim[:, None], Mean.of_one()
        return Problems(*own, self.relaxation.polytope.restrict(self.pool))

    def scores(self, witness: Floats) -> Floats:
        """For every candidate, and 0 for one that may not be used."""
        if self.scanned and np.array_equal(self.scanned[-1], witness):
            return self._scores[0].copy()
        scores = np.zeros(len(self.ensemble.candidates))
        if self.is_stored:
            scores[self.pool] = scores_of(self.stored[None], witness[None])[0]
            return scores
        counted, size = np.flatnonzero(witness.any(axis=(1, 2))), self.stored[0, ..., 0].size
        height = max(_CHUNK_ENTRIES // size // len(counted), 4096)
        for first in range(0, len(self.usable), height):
            indices = self.usable[first : first + height]
            for start in range(0, len(counted), step := _CHUNK_ENTRIES // size // height or 1):
                some = counted[start : start + step]
                rows = self.whitening[some].whiten(self.ensemble.take(indices, self.guesses[some]))
                scores[indices] += scores_of(rows[None], witness[None, some])[0]
        self.scanned.append(witness.copy())
        self._scores[:] = [scores.copy()]
        return scores

    def value(self, log_score: float, n_runs: float) -> float:
        """As users know it: an efficiency, or else per run, the earlier ones too."""
        if self.mean.is_least:
            return float(np.exp(log_score))
        log_score += np.log(self.relaxation.unit / (n_runs + self.n_existing))
        return float(np.exp(-log_score if self.aim.is_variance else log_score))


def pool_size(ensemble: Ensemble) -> int:
    return max(STORED_ENTRIES // (len(ensemble) * ensemble.depth * ensemble.width), _LEAST_POOL)


def _whitened(whitening: Whitening, rows: Floats) -> Floats:
    """In place if they are many."""
    if rows.size <= _CHUNK_ENTRIES // 32 or len(rows) == 1:
        return whitening.whiten(rows)
    for start in range(0, len(rows), step := _CHUNK_ENTRIES // 32 // rows[0].size or 1):
        some = slice(start, start + step)
        rows[some] = whitening[some].whiten(rows[some])
    return rows


def _spanning(ensemble: Ensemble, usable: Indices, guess: int) -> Indices:
    """A sample may miss the few candidates that hold some direction."""
    rows = flat(ensemble.take(usable, np.array([guess]))[0])
    if not rows.any():
        return usable[:0]
    scaled = rows / (abs(rows).max(axis=1, keepdims=True) + 1e-300)
    return usable[independent_rows(scaled.T) % len(usable)]


def _known(
    ensemble: Ensemble, given: Constraints, relaxation: Relaxation
) -> tuple[Floats, int, Prior | None]:
    """Rows that no weight changes, on the scale of the polytope; the earlier runs; the prior."""
    candidates, every = ensemble.candidates, np.arange(len(ensemble))
    parts, n_existing, prior = [np.zeros((len(every), ensemble.width, 0))], 0, None
    if given.existing is not None and len((done := earlier_runs(candidates, given.existing)).rows):
        done.warn_if_in_plots()
        parts, n_existing = [flat(ensemble.of_runs(done.rows, done.settings))], len(done.rows)
    if given.prior is not None:
        if candidates.public is not None and len(candidates.public._rivals) > 1:
            raise DesignError(
                "a prior is on one model's terms; for rivals, give the runs as existing"
            )
        prior = Prior.of(candidates.aligned(given.prior), ensemble.width)
        parts.insert(0, prior.rows.head.T[None].repeat(len(every), axis=0))
    parts = [part / np.sqrt(relaxation.unit) for part in parts]
    if (lower := relaxation.lower) is not None:
        floored = np.flatnonzero(lower)

        def weighted(runs: Indices, guesses: Indices) -> Floats:
            return np.asarray(ensemble.take(floored[runs], guesses) * np.sqrt(lower[floored[runs]]))

        parts.append(ensemble.factor(weighted, len(floored), every).mT)
    return np.concatenate(parts, axis=2), n_existing, prior
