"""Annealing on whole runs: take some out, and put in others by what each would add.

Several walks move in step, so that each call to NumPy serves them all.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from designlab.checks import Counts, Floats, Indices
from designlab.constraints.whole_runs import BUDGET_SLACK, WholeRunSet
from designlab.robust.aims import diagonal_matrices
from designlab.robust.batch import flat
from designlab.robust.problem import EnsembleProblem
from designlab.robust.spacing import Spacing

WALKS = 8
# In each direction, this share of the runs' information keeps a singular design's value finite.
_RIDGE = 1e-9
# A design that only nearly estimates what is asked is worth nothing, which the ridge hides.
# So every other walk gives the determinant this weight.
CAUTION = 0.01
_COOLING = 300.0
_SOFTNESS = 0.1
_MOST_TAKEN = 12


def _drawn(odds: NDArray[Any], rng: np.random.Generator) -> Indices:
    """One position in each row."""
    totals = odds.cumsum(axis=1)
    return np.asarray((totals > rng.random((len(odds), 1)) * totals[:, -1:]).argmax(axis=1))


class Arena:
    """Some candidates, on which designs are counts. `allowed` is for the whole list."""

    def __init__(
        self, problem: EnsembleProblem, pool: Indices, allowed: WholeRunSet, spacing: Spacing | None
    ) -> None:
        self.problem, self.pool, self.allowed = problem, pool, allowed.on(pool)
        self._spacing = spacing and spacing.on(pool)
        self.rows = problem.take(pool) / np.sqrt(problem.relaxation.unit)
        ridge = _RIDGE * max(1.0, float(np.square(self.rows).sum(axis=(1, 2)).max()) / 100)
        self._fixed = problem.held @ problem.held.mT + diagonal_matrices(problem.aim.vacant + ridge)
        self._softness = _SOFTNESS / problem.relaxation.unit
        self._members = (self.allowed.groups[:, None] == np.arange(len(allowed.lows))) * 1.0

    def turns(self, runs: Indices, counts: Counts) -> Floats:
        """For designs given as positions in the pool, and the repeats of each."""
        rows = np.moveaxis(self.rows[..., runs], -2, 0)
        matrices = flat(rows * counts[:, None, None, None]) @ flat(rows).mT + self._fixed
        return np.asarray(np.linalg.inv(np.linalg.cholesky(matrices)))

    def additions(self, counts: Counts) -> tuple[Floats, Floats, Floats]:
        """For each design: log φ under each guess; the same with one more run of each candidate,
        along a last axis; and what that run adds to log det M."""
        used = np.flatnonzero(counts.any(axis=0))
        turn = self.turns(used[None], counts[:, used])
        logs, direction = self.problem.aim.tangent(turn)
        turned = (turn @ flat(self.rows)).reshape(len(counts), *self.rows.shape)
        gains, growth = self.problem.aim.gains(turned, direction)
        return logs, np.fmax(gains + logs[..., None], -1e9), growth.mean(axis=1)

    def _softened(self, logs: Floats, shares: Floats) -> Floats:
        """A single exchange seldom raises the least of several φ, so walks follow a smooth mean."""
        if not self.problem.mean.is_least:
            return self.problem.mean.of(logs.mT)
        least, softness = logs.min(axis=1), self._softness
        terms = np.exp((least[:, None] - logs) / softness)
        return np.asarray(least - softness * np.log(shares[:, None] @ terms)[:, 0])

    def _owed(self, counts: Counts) -> tuple[Floats, Floats]:
        totals = counts @ self._members
        return totals, (self.allowed.lows - totals).clip(0)

    def room(self, counts: Counts) -> Counts:
        """For each design, the candidates of which it may have one more run."""
        allowed, is_open = self.allowed, counts < self.allowed.caps
        left = None if allowed.n_runs is None else allowed.n_runs - counts.sum(1, keepdims=True)
        if left is not None:
            is_open &= left > 0
        if allowed.labels:
            totals, owed = self._owed(counts)
            is_spare = owed.sum(axis=1, keepdims=True) < (1 if left is None else left)
            is_open &= ((totals < allowed.highs) & (is_spare | (owed > 0)))[:, allowed.groups]
        if allowed.budget is not None:
            spare = allowed.budget * BUDGET_SLACK - (counts @ allowed.costs)[:, None]
            is_open &= (
                allowed.costs <= spare - (0 if left is None else left - 1) * allowed.costs.min()
            )
        if self._spacing is not None:
            is_open &= self._spacing.crowding(counts) == 0
        return np.asarray(is_open)

    def are_complete(self, counts: Counts) -> Counts:
        """Of designs that were built within their `room`."""
        n_runs = self.allowed.n_runs
        is_full = counts.sum(axis=1) > 0 if n_runs is None else counts.sum(axis=1) == n_runs
        return np.asarray(is_full & ~self._owed(counts)[1].any(axis=1))

    def _filled(
        self, counts: Counts, heat: Floats, shares: Floats, rng: np.random.Generator
    ) -> tuple[Counts, Floats]:
        """With runs drawn by their merit for as long as any fits; and each design's merit."""
        counts, costs = counts.copy(), self.allowed.costs
        merits, caution = np.full(len(counts), np.nan), CAUTION * (np.arange(len(counts)) % 2)
        thrift = np.ones((len(counts), 1))
        if self.allowed.n_runs is None:
            # Gain for cost is right for most runs, but a few dear ones may be needed too.
            keenness = rng.uniform(0, 2, (len(counts), 1)).clip(max=1)
            thrift = (np.median(costs) / (costs + 1e-6 * costs.max() + 1e-300) + 1e-300) ** keenness
        while (going := np.flatnonzero((is_open := self.room(counts)).any(axis=1))).size:
            now, logs, growth = self.additions(counts[going])
            appeal = self._softened(logs, shares[going])
            if self.allowed.n_runs is None:
                appeal -= self._softened(now[..., None], shares[going])
            if not self.problem.aim.is_complete:
                appeal += caution[going, None] * growth
            appeal = np.where(is_open[going], appeal * thrift[going] / heat[going, None], -np.inf)
            chosen = _drawn(np.exp(appeal - appeal.max(axis=1, keepdims=True)), rng)
            counts[going, chosen] += 1
            merits[going] = self.problem.mean.of(own := logs[np.arange(len(going)), :, chosen])
            # Each walk's shares shift to the guesses under which it does worst.
            leads = ((own - own.min(axis=1, keepdims=True)) / self._softness).clip(max=3)
            tilted = shares[going] * np.exp(-0.05 * leads)
            shares[going] = (tilted / tilted.sum(axis=1, keepdims=True)).clip(
                1e-3 / shares.shape[1]
            )
        return counts, np.where(self.are_complete(counts) & ~np.isnan(merits), merits, -np.inf)

    def annealed(
        self,
        starts: Counts,
        fallback: Counts | None,
        n_steps: int,
        rng: np.random.Generator,
        is_late: Callable[[], bool],
    ) -> Counts:
        """The best design of each walk, or zeros. The `starts` lack some runs."""
        size, costs = self.problem.relaxation.unit, self.allowed.costs
        heat = 10 ** rng.uniform(-1.9, -0.6, WALKS) / size / min(size, 30) ** 0.5
        heat *= min(1, 30 / size)
        shares = np.tile(self.problem.mean.shares, (WALKS, 1))
        most = 2 if self.allowed.is_coupled or self._spacing else 1
        if self.allowed.n_runs is None:
            most = int(min(costs.max() / (costs.min() + 1e-300), _MOST_TAKEN)) + 1
        counts, record = self._filled(starts, heat, shares, rng)
        counts[record == -np.inf] = 0 if fallback is None else fallback
        best, now, each = counts.copy(), record.copy(), np.arange(WALKS)
        for step in range(n_steps):
            if is_late():
                break
            trial, warmth = counts.copy(), heat * _COOLING ** (-step / n_steps)
            for _ in range(n_taken := int((most + 1) ** rng.random())):
                trial[each, _drawn(np.sqrt(trial), rng)] -= trial.any(axis=1)
            # Under a budget, the run that gains the most at once may leave too little for the rest.
            if is_forced := self.allowed.budget is not None and n_taken > 1 and rng.random() < 0.6:
                is_open = self.room(trial)
                trial[each, _drawn(is_open, rng)] += is_open.any(axis=1)
            trial, merits = self._filled(trial, warmth, shares, rng)
            least = now + warmth * np.log(rng.random(WALKS)) if is_forced else -np.inf
            counts = np.where((merits > least)[:, None], trial, counts)
            now = np.where(merits > least, merits, now)
            is_record = merits > record + 1e-7
            best[is_record], record[is_record] = trial[is_record], merits[is_record]
        return best
