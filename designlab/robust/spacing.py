"""Whole runs that keep a least distance in one factor, such as the time of a sample.

The most that such runs can score is found by dynamic programming. So the relaxation may be the
hull of the designs that keep their distance, which is far tighter than one that ignores it.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from designlab import ties
from designlab.checks import Counts, Floats, Indices, positive_number
from designlab.clock import Clock
from designlab.constraints.polytope import Polytope
from designlab.errors import DesignError, InfeasibleError, naming
from designlab.linalg import EPS
from designlab.models.candidate_set import CandidateSet
from designlab.names import find_name
from designlab.robust.batch import Problems, compressed, flat
from designlab.robust.bounds import log_ceiling
from designlab.robust.columns import Solution
from designlab.robust.newton import solve_batch
from designlab.robust.problem import EnsembleProblem

_MOST_CELLS = 5 * 10**7
_MOST_ROUNDS = 150


def spaced_factor(given: Any, candidates: CandidateSet) -> tuple[str, float]:
    if not (isinstance(given, Mapping) and len(given) == 1):
        raise DesignError('spacing names one factor and its least distance, as in {"t": 0.5}')
    ((name, gap),) = given.items()
    with naming("spacing"):
        candidates.described("a spacing")
        return find_name(str(name), candidates.domain.names), positive_number(gap, "the distance")


@dataclass(frozen=True)
class Spacing:
    name: str
    gap: float
    places: Floats
    """The factor's value at each candidate."""
    n_runs: int

    @classmethod
    def of(cls, given: Any, candidates: CandidateSet, n_runs: int) -> Self:
        from designlab.tables.columns import numbers_in

        name, gap = spaced_factor(given, candidates)
        if n_runs * len(candidates) > _MOST_CELLS:
            raise DesignError(f"with a spacing, runs × candidates may be at most {_MOST_CELLS:,}")
        with naming("spacing"):
            return cls(name, gap, numbers_in(candidates.described().settings()[name]), n_runs)

    def on(self, indices: Indices) -> Self:
        return replace(self, places=self.places[indices])

    @property
    def reach(self) -> float:
        """Runs this close are too close. 0.3 and 0.1 are 0.2 apart, whatever their rounding."""
        return max(self.gap * (1 - 1e-9) - 4 * EPS * float(abs(self.places).max()), self.gap / 2)

    @cached_property
    def _windows(self) -> tuple[Indices, Indices, Indices]:
        """The candidates in order, and for each the stretch of those that it rules out."""
        order = np.argsort(self.places, kind="stable")
        ends = (self.places - self.reach, "right"), (self.places + self.reach, "left")
        first, stop = (np.searchsorted(self.places[order], end, side) for end, side in ends)  # type: ignore[call-overload]
        return order, first, stop

    def crowding(self, counts: Counts) -> Counts:
        """For each design and candidate, the number of runs that are too close to it."""
        order, first, stop = self._windows
        totals = np.pad(counts[:, order].cumsum(axis=1), [(0, 0), (1, 0)])
        return np.asarray(totals[:, stop] - totals[:, first])

    def best(self, scores: Floats, usable: Indices) -> tuple[Indices, float]:
        """The usable runs with the largest total score, and that total."""
        order, first, _ = self.on(usable)._windows
        before, scores, totals = first[order], scores[usable][order], np.zeros(len(usable) + 1)
        endings = []
        for count in range(self.n_runs):
            endings.append(scores + totals[before])
            totals = np.append(-np.inf, np.maximum.accumulate(endings[-1]))
            if totals[-1] == -np.inf:
                raise InfeasibleError(
                    f"only {count} runs fit with {self.name} at least {self.gap:g} apart, not "
                    f"{self.n_runs}; use fewer runs or a smaller spacing"
                )
        chosen, stop = [], len(usable)
        for ending in reversed(endings):
            chosen.append(last := ties.first_largest(ending[:stop], 1e-11, 1.0))
            stop = before[last]
        return np.sort(usable[order[chosen]]), float(totals[-1])

    def most(self, problem: EnsembleProblem, scores: Floats, multipliers: Floats) -> float:
        """Like `Polytope.safe_bound`, for runs that keep their distance."""
        polytope = problem.relaxation.polytope
        net, prices = polytope.net_scores(scores, multipliers), polytope.admissible(multipliers)
        sizes = scores.max() + abs(prices) @ (
            abs(polytope.system()[0][1:]).max(axis=1) + abs(polytope.rhs)
        )
        total = self.best(net, problem.usable)[1] / self.n_runs + prices @ polytope.rhs
        return float(total + 4 * EPS * self.n_runs * sizes)


def spaced_weights(
    problem: EnsembleProblem, spacing: Spacing, designs: list[Indices], tol: float, clock: Clock
) -> Solution:
    """The best mixture of whole designs (simplicial decomposition). `designs` gains new ones."""
    polytope, rank = problem.relaxation.polytope, problem.held.shape[1]
    # A few designs need not hold every direction, and any witness will do.
    ridge = np.broadcast_to(1e-6 * np.eye(rank), (len(problem.guesses), rank, rank))
    held, blocks, best = np.concatenate([problem.held, ridge], axis=2), list[Floats](), None
    weights, least = np.zeros(0), np.inf
    constraints = polytope.system()[0][1:]
    for _ in range(_MOST_ROUNDS):
        for design in designs[len(blocks) :]:
            blocks.append(compressed(flat(problem.take(design)) / spacing.n_runs**0.5))
        matrix = constraints[:, designs].mean(axis=2)
        hull = Polytope(1.0, matrix, polytope.rhs, polytope.is_limit)
        batch = Problems(
            np.stack(blocks, -1)[None], held[None], problem.aim[None], problem.mean, hull
        )
        start, columns = np.pad(weights, (0, len(blocks) - len(weights))), np.arange(len(blocks))
        found = solve_batch(batch, columns[None], start[None], np.full(1, tol / 20), clock)
        weights, witness, multipliers = found.weights[0], found.witness[0], found.multipliers[0]
        scores = problem.scores(witness)
        ceiling = log_ceiling(problem, witness, spacing.most(problem, scores, multipliers))[0]
        if best is None or ceiling < least:
            best, least = (witness, multipliers), ceiling
        new = spacing.best(polytope.net_scores(scores, multipliers), problem.usable)[0]
        is_known = any(np.array_equal(new, design) for design in designs)
        if least - problem.mean.of(found.logs[0]) <= tol or is_known or clock.expired:
            break
        designs.append(new)
    mixed = hull.repair(weights * (weights > 1e-7))
    mixed = np.eye(len(weights))[0] if mixed is None else mixed
    indices, places = np.unique(np.array(designs[: len(mixed)]), return_inverse=True)
    shares = np.bincount(places.ravel(), mixed.repeat(spacing.n_runs) / spacing.n_runs)
    assert best is not None
    return Solution(indices[shares > 0], shares[shares > 0].astype(float), *best)
