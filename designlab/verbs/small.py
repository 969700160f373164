"""D and G on a few well-conditioned rows, where posing a `Problem` would take most of the time.

Such rows need no care over rank or rounding, so Kiefer and Wolfowitz's bound is computed on them as
they are. Whatever is less plain, or falls short of the tolerance, is left to the general route.
"""

import math

import numpy as np

from designlab.certificate import proven_efficiency, status_of
from designlab.criteria.criterion import Asked
from designlab.linalg import EPS, cholesky_inverse_root, highest, length, squared_norms
from designlab.models.candidate_set import CandidateSet
from designlab.results import Certificate, Design
from designlab.rows.few import few_rows
from designlab.solvers import engines
from designlab.solvers.regular.ascent import SOLVED, fine_precision


def small_design(candidates: CandidateSet, asked: Asked, tol: float) -> Design | None:
    if (few := few_rows(candidates.source)) is None:
        return None
    (rows, whitener), (size, rank) = few, few[0].shape
    outcome, support, weights, _, _ = engines.current.get().ascend(
        rows.dot(whitener),
        np.zeros((0, rank)),
        np.zeros(size),
        0.9 * tol,
        fine_precision(tol),
        False,
    )
    if outcome != SOLVED:
        return None
    weights = weights / np.add.reduce(weights)
    weighted = rows.take(support, axis=0) * np.sqrt(weights)[:, None]
    if (root := cholesky_inverse_root(weighted)) is None:
        return None
    # Forming M squares the condition number, which this product exceeds.
    error = EPS * (rank + len(support)) * (length(root) * length(weighted)) ** 2
    # The volume is found through logarithms, whose rounding grows with their size.
    logs = list(map(math.log, root.diagonal().tolist()))
    error += 4 * EPS * sum(map(abs, logs))
    largest = highest(squared_norms(rows.dot(root)))
    efficiency = proven_efficiency(rank / largest, error)
    if efficiency < 1 - tol or error > 1e-10:
        return None
    volume = math.exp(-2 * sum(logs) / rank)
    peak = max(largest / rank, 1.0) * (1 + error)
    return Design(
        criterion=asked.description,
        support=support,
        support_weights=weights,
        value=largest if asked.is_variance else volume,
        efficiency=efficiency,
        status=status_of(efficiency, tol),
        certificate=Certificate(
            bound=min(float(rank), largest) if asked.is_variance else volume * peak,
            witness=root.T / math.sqrt(rank),
            contrasts=None,
            peak=peak,
            _is_shown_by_variances=True,
        ),
        rank=rank,
        n_candidates=size,
        n_runs=1.0,
        scans=0,
        candidates=candidates.public,
    )
