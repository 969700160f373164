"""What weights are worth under each guess, and what a witness proves. No solver is trusted."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from designlab.checks import Floats, Indices
from designlab.linalg import CHOLESKY_LIMIT, EPS, Span
from designlab.robust.aims import diagonal_matrices, squares
from designlab.robust.batch import compressed, flat, gathered
from designlab.robust.problem import EnsembleProblem


@dataclass(frozen=True)
class Standing:
    logs: Floats
    """Of φ under each guess, and -∞ where the design cannot estimate what is asked."""
    assured: Floats
    """The same, less what rounding may have added."""


def _prior_effect(problem: EnsembleProblem, witness: Floats) -> Floats:
    """The most that the part of a prior which its rows leave out can add to trace(H M Hᵀ)."""
    if (prior := problem.prior) is None:
        return np.zeros(len(witness))
    sizes = abs(witness @ problem.whitening.matrices)
    return np.asarray((sizes @ prior.remainder * sizes).sum(axis=(1, 2)) / problem.relaxation.unit)


def _own_rank(problem: EnsembleProblem, at: int, indices: Indices) -> int:
    """The rank of a design's rows as they were given, or 0 if they miss what is asked.

    Whitening can shrink the part of a contrast that they miss until it looks like rounding.
    """
    guess, asked = problem.guesses[at], problem.asked.contrasts
    width = problem.ensemble.widths[guess]
    runs = flat(problem.ensemble.take(indices, np.array([guess])))
    if not (rows := np.hstack([runs[0], problem.known[at]])[:width].T).any():
        return 0
    span, most = Span.of(rows), int(problem.whitening.ranks[at])
    is_enough = span.rank >= most or (
        asked is not None and span.contains(asked[guess, :, :width]).all()
    )
    return min(span.rank, most) * bool(is_enough)


def _turns(
    problem: EnsembleProblem, weighted: Floats, support: Callable[[int], Indices]
) -> tuple[Floats, Floats]:
    """For each guess a turn, or NaN if too little can be estimated; and the error of the turn."""
    (count, rank), noise = weighted.shape[:2], problem.whitening.noise
    turn, conditions = np.zeros((count, rank, rank)), np.full(count, np.inf)
    with suppress(np.linalg.LinAlgError):
        turn = np.linalg.inv(np.linalg.cholesky(weighted @ weighted.mT))
        conditions = squares(turn) * squares(weighted)
    if len(hard := np.flatnonzero(~(conditions < (rank * CHOLESKY_LIMIT) ** 2 / 100))):
        _, strengths, axes = np.linalg.svd(compressed(weighted[hard]).mT)
        is_real, own = strengths > noise[hard, None] * strengths[:, :1], problem.aim.contrasts[hard]
        outside = np.linalg.norm(own @ (axes * ~is_real[..., None]).mT, axis=2)
        is_lost = (outside > 10 * noise[hard, None] * np.linalg.norm(own, axis=2)).any(axis=1)
        for at in np.flatnonzero(~is_lost & ~is_real.all(axis=1)):
            found = _own_rank(problem, hard[at], support(hard[at]))
            is_lost[at] = not found
            is_real[at] = np.arange(rank) < found + problem.aim.vacant[hard[at]].sum()
        turn[hard], conditions[hard] = axes / np.where(is_real, strengths, np.inf)[..., None], 0.0
        turn[hard[is_lost]] = np.nan
    return turn, 4 * EPS * conditions


def standing(problem: EnsembleProblem, indices: Indices, weights: Floats) -> Standing:
    """Of weights on these candidates. With a first axis, each guess has a design of its own."""
    if indices.ndim == 1:
        indices, weights = indices[weights > 0], weights[weights > 0]
        rows = problem.take(indices)
    else:
        rows = gathered(problem.stored, np.arange(len(indices)), problem.pool.searchsorted(indices))
    aim, weighted = problem.aim, flat(rows * np.sqrt(weights)[..., None, None, :])
    size = np.sqrt(squares(weighted) + squares(problem.held))
    weighted = np.concatenate([weighted, problem.held, diagonal_matrices(aim.vacant)], axis=2)
    turn, squared = _turns(
        problem, weighted, lambda at: indices[at][weights[at] > 0] if indices.ndim > 1 else indices
    )
    is_lost = ~np.isfinite(turn).all(axis=(1, 2))
    turn[is_lost] = np.eye(turn.shape[1])
    logs, direction = aim.tangent(turn)
    logs = np.where(is_lost | ~np.isfinite(logs), -np.inf, logs)
    witness = np.nan_to_num(direction @ turn) * (1 - aim.vacant)[:, None]
    # A row is off by a share of its length, however small its score is.
    slip = problem.errors * size
    error = 4 * slip * np.sqrt(squares(witness)) + slip**2 * squares(turn) + squared
    return Standing(logs, logs - error - _prior_effect(problem, witness))


def log_polars(problem: EnsembleProblem, witness: Floats) -> Floats:
    """For each guess, less what the rounding of its contrasts may have added."""
    aim = problem.aim
    logs = aim.log_polar(witness)
    leverage = 1.0 if aim.is_complete else np.sqrt(squares(witness) / np.exp(logs + aim.log_unit))
    return np.where(np.isfinite(logs), logs - 4 * problem.errors * leverage, -np.inf)


def beyond_scores(problem: EnsembleProblem, witness: Floats) -> tuple[Floats, Floats]:
    """For each guess: what the held rows add to a peak, and the square of its root's rounding."""
    polytope, stored = problem.relaxation.polytope, problem.stored
    runs = 1.0 if polytope.prices is None else 1 / polytope.prices.min()
    # The pool's rows have unit second moments, so none is longer than all of them together.
    length = runs * stored.shape[1] * stored.shape[3] + squares(problem.held)
    held = squares(witness @ problem.held) + _prior_effect(problem, witness)
    return held, problem.errors**2 * squares(witness) * length


def peak_of(most: Floats, held: Floats, slip: Floats) -> Floats:
    return np.asarray((np.sqrt(np.maximum(most + held, 0)) + np.sqrt(slip)) ** 2)


def log_ceiling(problem: EnsembleProblem, witness: Floats, most: float) -> tuple[float, float]:
    """A bound on the log of the mean, and the peak, if no design's scores add up to over `most`."""
    held, slip = beyond_scores(problem, witness)
    peak = float(peak_of(np.array(most), held.sum(), slip.sum()))
    ceiling = float(np.log(peak) - problem.mean.log_polar(log_polars(problem, witness)))
    return np.inf if np.isnan(ceiling) else ceiling, peak
