"""What weights are worth under each guess, and what a witness proves. No solver is trusted."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from designlab.checks import Floats
from designlab.linalg import CHOLESKY_LIMIT, EPS
from designlab.robust.aims import diagonal_matrices, squares
from designlab.robust.batch import compressed, flat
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
    sizes, rows = abs(witness @ problem.whitening.matrices), abs(prior.rows.head)
    left_out = prior.remainder + 2 * EPS * rows.T @ rows
    return np.asarray((sizes @ left_out * sizes).sum(axis=(1, 2)) / problem.relaxation.unit)


def _turns(weighted: Floats, contrasts: Floats, noise: Floats) -> tuple[Floats, Floats, Floats]:
    """For each guess: a turn; whether a contrast is outside its range; the error of the turn."""
    count, rank = weighted.shape[:2]
    turn, conditions = np.zeros((count, rank, rank)), np.full(count, np.inf)
    with suppress(np.linalg.LinAlgError):
        turn = np.linalg.inv(np.linalg.cholesky(weighted @ weighted.mT))
        conditions = squares(turn) * squares(weighted)
    is_lost, hard = (
        np.zeros(count),
        np.flatnonzero(~(conditions < (rank * CHOLESKY_LIMIT) ** 2 / 100)),
    )
    if len(hard):
        _, strengths, axes = np.linalg.svd(compressed(weighted[hard]).mT)
        is_real, own = strengths > noise[hard, None] * strengths[:, :1], contrasts[hard]
        turn[hard], conditions[hard] = axes / np.where(is_real, strengths, np.inf)[..., None], 0.0
        outside = np.linalg.norm(own @ (axes * ~is_real[..., None]).mT, axis=2)
        is_lost[hard] = (outside > 10 * noise[hard, None] * np.linalg.norm(own, axis=2)).any(axis=1)
    return turn, is_lost, 4 * EPS * conditions


def standing(problem: EnsembleProblem, rows: Floats, weights: Floats) -> Standing:
    """Of whitened rows with these weights, which may differ from guess to guess."""
    aim, weighted = problem.aim, flat(rows * np.sqrt(weights)[..., None, None, :])
    size = np.sqrt(squares(weighted) + squares(problem.held))
    weighted = np.concatenate([weighted, problem.held, diagonal_matrices(aim.vacant)], axis=2)
    turn, is_lost, squared = _turns(weighted, aim.contrasts, problem.whitening.noise)
    logs, direction = aim.tangent(turn)
    logs = np.where((is_lost > 0) | ~np.isfinite(logs), -np.inf, logs)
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
