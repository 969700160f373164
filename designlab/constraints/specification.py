"""Constraints as users state them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from numpy.typing import ArrayLike

Quotas = Mapping[Any, float | tuple[float | None, float | None]]


@dataclass(frozen=True, kw_only=True, eq=False)
class Constraints:
    """Restrictions on a design, and information already in hand. They combine freely.

    Weights are shares of the new runs, and sum to 1.

    n_runs: the number of new runs. It gives `max_repeats`, `budget`, `existing` and `prior` their
        scale. With a budget it may be left out, and the number of runs is then free.
    min_weight, max_weight: bounds on each weight; one number, or one per candidate.
    max_repeats: a bound on each candidate's runs; one number, or one per candidate.
    equalities, inequalities: a pair (A, b), for A @ weights == b and A @ weights <= b.
    groups, quotas: one label per candidate, and {label: share or (lowest, highest)}.
    cost, budget: the cost of one run of each candidate, and the most that all may cost.
    existing: runs already done; feature rows, a frame in natural units, or a result in whole runs.
    prior: an information matrix already in hand, in the units of XᵀX.
    spacing: for whole runs, {factor: the least difference in it between any two of the new runs}.
    """

    n_runs: float | None = None
    min_weight: ArrayLike | None = None
    max_weight: ArrayLike | None = None
    max_repeats: ArrayLike | None = None
    equalities: tuple[ArrayLike, ArrayLike] | None = None
    inequalities: tuple[ArrayLike, ArrayLike] | None = None
    groups: ArrayLike | None = None
    quotas: Quotas | None = None
    cost: ArrayLike | None = None
    budget: float | None = None
    existing: Any = None
    prior: ArrayLike | None = None
    spacing: Mapping[str, float] | None = None
