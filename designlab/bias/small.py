"""κ(Δ) on a few well-conditioned rows that all have a gap, without posing a `Problem`.

Both of Elfving's bounds are computed on the rows as they are. Whatever is less plain, or falls
short of the tolerance, is left to the general route.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from designlab.certificate import proven_efficiency
from designlab.checks import Floats
from designlab.clock import Clock
from designlab.linalg import EPS, Span, cholesky_inverse_root, highest, length
from designlab.rows.few import few_rows
from designlab.rows.source import RowSource
from designlab.solvers import engines


class SmallDelta(NamedTuple):
    allocation: Floats
    cost: float
    bound: float
    witness: Floats
    efficiency: float


@lru_cache(maxsize=256)
def _hold_the_bias(entries: bytes, n_rows: int) -> bool:
    """For fewer rows than columns. A bandit asks this of the same rows in every phase."""
    span = Span.of(np.frombuffer(entries).reshape(n_rows, -1))
    bias = np.eye(len(span.scale))[-1:]
    return bool(span.contains(bias)[0]) and span.doubted_column(bias, leeway=1e-4) is None


def small_delta(source: RowSource, costs: Floats, tol: float) -> SmallDelta | None:
    """`costs` are the roots of the gaps, and the bias is the last coefficient."""
    dearest = highest(costs)
    is_mild = 1e-50 < dearest < 1e50 and costs.item(costs.argmin()) > 1e-6 * dearest
    if not is_mild or (few := few_rows(source)) is None:
        return None
    rows, whitener = few
    size = length(whitener[-1])
    coefficients, dual = engines.current.get().solve_elfving(
        rows.dot(whitener), costs / dearest, whitener[-1] / size, Clock()
    )
    support = coefficients.nonzero()[0]
    used, coefficients = rows.take(support, axis=0), coefficients.take(support) * size
    if len(support) == 0 or (root := cholesky_inverse_root(used.T)) is None:
        return None
    if len(support) < len(whitener) and not _hold_the_bias(used.tobytes(), len(used)):
        return None

    # The true coefficients are within `doubt` of these, so the variance is 1 to within `error`.
    miss, sizes, own = coefficients.dot(used), np.abs(coefficients), costs.take(support)
    miss[-1] -= 1
    rounding = EPS * (len(whitener) + 2)
    doubt = 2 * length(root) * (length(miss) + rounding * length(sizes) * length(used))
    spent = float(own.dot(sizes))
    error = 3 * doubt * float(np.add.reduce(own)) / spent + 4 * rounding
    witness = whitener.dot(dual)
    slip = rounding * length(witness) * length(rows)
    reach = highest((np.abs(rows.dot(witness)) + slip) / costs)
    if not (reach > 0 and error < 1e-10 and doubt < sizes.item(sizes.argmin())):
        return None
    bound, cost = math.pow(witness.item(-1) / reach, 2), spent * spent
    if (efficiency := proven_efficiency(bound / cost, error)) < 1 - tol:
        return None
    allocation = np.zeros(len(rows))
    allocation[support] = spent * sizes / own
    return SmallDelta(allocation, cost, min(bound, cost), witness / reach, efficiency)
