"""From weights to whole numbers of runs."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from designlab.allocation import Allocated, amounts_of
from designlab.checks import nonnegative_vector, positive_integer
from designlab.errors import DesignError
from designlab.ties import TOLERANCE, descending

MAX_RUNS = 2**53


def round_up(allocation: ArrayLike | Allocated) -> NDArray[np.int64]:
    """The ceiling of each entry.

    For an allocation n·w on s support points this gives V >= nM in the Loewner order, from at most
    n + s runs. So under any criterion it keeps at least n / (n + s) of the efficiency of w.
    """
    amounts = nonnegative_vector(amounts_of(allocation), "allocation")
    if amounts.sum() > 2.0**62:
        raise DesignError(f"the allocation asks for {amounts.sum():.3g} runs; the limit is 2^62")
    return np.ceil(amounts).astype(np.int64)


def apportion(weights: ArrayLike | Allocated, n_runs: int) -> NDArray[np.int64]:
    """Counts that sum to `n_runs`, by efficient apportionment (Pukelsheim and Rieder).

    No counts have a larger min(count / weight). With s support points, V >= (n_runs - s) M in the
    Loewner order, so under any criterion they keep at least 1 - s / n_runs of the efficiency of w.
    """
    amounts = nonnegative_vector(amounts_of(weights), "weights")
    n_runs = positive_integer(n_runs, "n_runs")
    support = np.flatnonzero(amounts)
    if len(support) == 0:
        raise DesignError("weights: every entry is zero")
    if n_runs > MAX_RUNS:
        raise DesignError(f"n_runs is {n_runs:,}; the limit is 2^53")
    if n_runs < len(support):
        raise DesignError(
            f"{n_runs} runs cannot cover {len(support)} support points, and dropping some usually "
            f"gives a singular design; use exact_design, or at least {len(support)} runs"
        )
    shares = amounts[support] / amounts.max()
    shares /= shares.sum()
    shares, tie = np.maximum(shares, 1e-280), min(TOLERANCE, 1e-3 / n_runs)
    counts = np.maximum(np.ceil((n_runs - len(support) / 2) * shares * (1 - tie)), 1)
    counts = counts.astype(np.int64)
    # Runs go to the smallest count / share, and come off the largest (count - 1) / share.
    while missing := n_runs - int(counts.sum()):
        step = 1 if missing > 0 else -1
        now = counts / shares if step > 0 else (1 - counts) / shares
        # Rows whose turn comes before anyone's second turn can all move at once.
        turn = descending(-now, tie)[: abs(missing)]
        is_due = now[turn] + tie * np.abs(now[turn]) < min(
            (now + 1 / shares).min(), np.inf if step > 0 else 0
        )
        counts[turn[: max(1, int(is_due.sum()))]] += step
    result = np.zeros(len(amounts), dtype=np.int64)
    result[support] = counts
    return result
