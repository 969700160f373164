"""The search for an ensemble's whole runs: walks on a few guesses, polished on all of them."""

import math
import time
from dataclasses import dataclass, replace

import numpy as np

from designlab import ties
from designlab.checks import Counts, Indices
from designlab.clock import show
from designlab.constraints.whole_runs import WholeRunSet
from designlab.linalg import squared_norms
from designlab.results import Stop
from designlab.robust.aims import Mean
from designlab.robust.bounds import standing
from designlab.robust.columns import Solution
from designlab.robust.grading import ceiling_of
from designlab.robust.problem import EnsembleProblem
from designlab.robust.spacing import Spacing
from designlab.robust.walks import CAUTION, WALKS, Arena
from designlab.robust.weights import representatives
from designlab.rows.scan import union

_WALK_GUESSES = 24
_WALK_ENTRIES = 2**13
_POLISH_ENTRIES = 2**18
_MOST_COMPARED = 20_000
_NEIGHBOURS = 16
_FEW_RUNS = 40
_LEAST_SHARE = 0.02
# A smaller gain may be rounding, which must not decide between equally good designs.
_GAIN = 1e-9


@dataclass(frozen=True)
class Counted:
    indices: Indices
    counts: Counts
    score: float
    """The log of the mean, less what rounding may have added."""
    error: float = 0.0
    """How much higher it may be."""


class EnsembleSearch:
    """`relaxed` is the optimum with fractions of runs, whose witness ranks the candidates."""

    def __init__(
        self,
        problem: EnsembleProblem,
        allowed: WholeRunSet,
        spacing: Spacing | None,
        relaxed: Solution,
        deadline: float,
    ) -> None:
        self.problem, self.allowed, self.spacing = problem, allowed, spacing
        self.deadline, self.restarts, self._record = deadline, 0, -np.inf
        self.best = Counted(problem.usable[:0], np.zeros(0, np.int64), -np.inf)
        self.highest = -np.inf
        """The most that any design offered so far may be worth."""
        self.rank_by(relaxed)
        cheapest = allowed.cheapest()
        if spacing is not None:
            cheapest = np.bincount(
                spacing.best(self.net, problem.usable)[0], minlength=len(cheapest)
            )
        self._fallback = cheapest if allowed.allows(cheapest) else None
        self._anchors = union(np.flatnonzero(cheapest), problem.anchors)
        self.offer(np.arange(len(cheapest)), cheapest)
        listed = problem.usable[ties.leading(self.net[problem.usable], _MOST_COMPARED)]
        few = representatives(problem, 4)
        self._compared = few, listed, few.take(listed).reshape(-1, len(listed)).T

    def rank_by(self, relaxed: Solution) -> None:
        problem, polytope = self.problem, self.problem.relaxation.polytope
        self.relaxed, self.scores = relaxed, problem.scores(relaxed.witness)
        self.net = polytope.net_scores(self.scores, relaxed.multipliers)
        self.ceiling, self._peak = ceiling_of(problem, relaxed, self.spacing)

    def is_late(self) -> bool:
        return time.monotonic() > self.deadline

    def valued(self, indices: Indices, counts: Counts) -> Counted:
        problem, (indices, counts) = self.problem, (indices[counts > 0], counts[counts > 0])
        found = standing(problem, indices, counts / problem.relaxation.unit)
        high, low = (float(problem.mean.of(logs)) for logs in (found.logs, found.assured))
        return Counted(indices, counts, low, 2 * (high - low) if high > -np.inf else 0.0)

    def allows(self, indices: Indices, counts: Counts) -> bool:
        if self.spacing is not None and self.spacing.on(indices).crowding(counts[None]).max() > 1:
            return False
        return self.allowed.on(indices).allows(counts)

    def offer(self, indices: Indices, counts: Counts) -> None:
        """Keep this design, if it is allowed and the best so far."""
        indices, counts = indices[counts > 0], counts[counts > 0]
        if len(indices) and self.allows(indices, counts):
            found = self.valued(indices, counts)
            self.highest = max(self.highest, found.score + found.error)
            if found.score > self.best.score + _GAIN or not len(self.best.indices):
                self.best = found

    def _promising(self, count: int, rng: np.random.Generator) -> Indices:
        """The best candidates, and a sample of the others that a better design might hold."""
        problem, polytope = self.problem, self.problem.relaxation.polytope
        usable, level = problem.usable, self.net[self.relaxed.indices].min(initial=np.inf)
        price = 1.0 if polytope.prices is None else polytope.prices[usable]
        loss = (level - self.net[usable]) * price / problem.relaxation.unit / self._peak
        slack = 1 - math.exp(min(self.best.score - self.ceiling, 0))
        hopeful = usable if self.spacing else usable[loss <= slack + 1e-9]
        leading = hopeful[ties.leading(self.net[hopeful], count // 4)]
        drawn = rng.choice(hopeful, min(count - count // 4, len(hopeful)), replace=False)
        known = self.relaxed.indices, self.best.indices, self._anchors
        return union(hopeful if len(hopeful) <= count else drawn, leading, *known)

    def few_guesses(self) -> EnsembleProblem:
        """For the least efficiency, each has about its probability in the relaxation's proof."""
        problem = self.problem
        if not problem.mean.is_least:
            return representatives(problem, _WALK_GUESSES)
        polars = problem.aim.log_polar(self.relaxed.witness).clip(-1e9)
        shares, chosen = np.exp(polars - polars.max()) + _LEAST_SHARE, np.arange(len(polars))
        if len(polars) > _WALK_GUESSES:
            weights = self.best.counts / problem.relaxation.unit
            worst = -standing(problem, self.best.indices, weights).logs.clip(-1e9)
            merits = worst, polars, ties.handicaps(len(worst))
            chosen = union(*(ties.leading(each, _WALK_GUESSES // 3) for each in merits))
        return replace(problem, mean=Mean(-np.inf, shares / shares.sum())).among(chosen)

    def _near(self, indices: Indices) -> Indices:
        few, listed, rows = self._compared
        own = few.take(indices).reshape(-1, len(indices))
        closeness = 2 * own.T @ rows.T - squared_norms(rows) - squared_norms(own.T)[:, None]
        return np.concatenate([listed[ties.leading(each, _NEIGHBOURS, 1e-6)] for each in closeness])

    def _exchanged(self, arena: Arena, design: Counted, leaving: int) -> Counted:
        """With one run of this candidate put to better use, if that is possible."""
        counts = np.zeros((1, len(arena.pool)), np.int64)
        counts[0, np.searchsorted(arena.pool, design.indices)] = design.counts
        if not counts[0, leaving]:
            return design
        counts[0, leaving] -= 1
        _, logs, growth = arena.additions(counts)
        values = self.problem.mean.of(logs[0].T)
        is_open = arena.room(counts)[0] & (values > max(design.score, values[leaving]) + _GAIN)
        for appeal in (values, values + CAUTION * growth[0]) if is_open.any() else ():
            trial = counts.copy()
            trial[0, ties.first_largest(np.where(is_open, appeal, -np.inf), 1e-8, 1.0)] += 1
            found = self.valued(arena.pool, trial[0])
            if arena.are_complete(trial)[0] and found.score > design.score + _GAIN:
                return found
        return design

    def polished(self, design: Counted, others: Indices) -> Counted:
        """Exchange single runs while that helps under all the guesses, by the true value."""
        most, before = _POLISH_ENTRIES // self.problem.stored[..., 0].size, -np.inf
        while design.score > before and not self.is_late():
            weakest = design.indices[ties.leading(-self.net[design.indices], _FEW_RUNS)]
            before, near = design.score, self._near(weakest)
            pool = union(design.indices, near, others[:: 1 + len(others) // max(most, 16)])
            arena = Arena(self.problem, pool, self.allowed, self.spacing)
            for leaving in np.searchsorted(pool, weakest):
                design = design if self.is_late() else self._exchanged(arena, design, leaving)
        return design

    def _starts(self, pool: Indices) -> Counts:
        """The relaxation rounded down, the best design so far less a run, or nothing."""
        starts, unit = np.zeros((WALKS, len(pool)), np.int64), self.problem.relaxation.unit
        if self.spacing is None:
            rounded = np.floor(self.relaxed.weights * unit + 1e-3).astype(np.int64)
            starts[:, np.searchsorted(pool, self.relaxed.indices)] = rounded
            starts[2::3] *= unit > _FEW_RUNS
        if self.restarts and len(self.best.indices):
            starts[-2:] = 0
            starts[-2:, np.searchsorted(pool, self.best.indices)] = self.best.counts
        starts[np.arange(WALKS), starts.argmax(axis=1)] -= starts.any(axis=1)
        return starts

    def _walks(self, seed: int, is_hurried: bool) -> tuple[Indices, Counts]:
        """A pool, and each walk's counts on it. Hurried walks only complete their starts."""
        rng, few = np.random.default_rng([seed, self.restarts // WALKS]), self.few_guesses()
        pool = self._promising(max(_WALK_ENTRIES // few.stored[..., 0].size, 128), rng)
        size = min(self.problem.relaxation.unit, 3 * len(self.relaxed.indices), _FEW_RUNS)
        fallback = None if self._fallback is None else self._fallback[pool]
        arena, n_steps = Arena(few, pool, self.allowed, self.spacing), 30 + int(8 * size)
        starts = self._starts(pool)
        return pool, arena.annealed(
            starts, fallback, 0 if is_hurried else n_steps, rng, self.is_late
        )

    def run(self, effort: float, tol: float, seed: int) -> Stop:
        """Each round depends only on those before it, so more restarts are never worse."""
        if not self.restarts:
            pool, designs = self._walks(seed, is_hurried=True)
            for counts in designs[:2]:
                self.offer(pool, counts)
        while self.best.score < self.ceiling + math.log1p(-0.9 * tol):
            if self.restarts >= effort:
                return "restarts"
            if self.is_late():
                return "time_limit"
            show(f"{self.restarts} restarts done")
            pool, designs = self._walks(seed, is_hurried=False)
            # With many guesses polishing is dear, and only a walk that beats all others gets it.
            if len(self.problem.guesses) <= _WALK_GUESSES:
                self._record = -np.inf
            for counts in designs[: int(min(WALKS, effort - self.restarts))]:
                self.restarts += 1
                if (
                    counts.any()
                    and (found := self.valued(pool, counts)).score > self._record + _GAIN
                ):
                    self._record, found = found.score, self.polished(found, pool)
                    self.offer(found.indices, found.counts)
        return "tolerance"
