"""Prove whole runs the best, by listing every design that the relaxation's witness cannot rule out.

A design's scores must add up to enough for its bound to pass the best value found. Near the
optimum few designs do, and each of those is valued.
"""

import numpy as np

from designlab import ties
from designlab.checks import Floats, Indices
from designlab.clock import show
from designlab.constraints.whole_runs import BUDGET_SLACK
from designlab.results import Obstacle
from designlab.robust.bounds import beyond_scores, log_polars
from designlab.robust.search import EnsembleSearch
from designlab.robust.walks import Arena

USUAL_WORK = 3e6
_MOST_RUNS = 100
_MOST_ENTRIES = 2**24
_CHUNK_ENTRIES = 2**19
# What the ridged arithmetic of a walk may understate a design's log value by.
_ROUGH = 3e-7


class Enumeration:
    def __init__(self, search: EnsembleSearch, margin: float) -> None:
        """Designs count as no better than the best one within this `margin`, in logs."""
        self._search, self._margin, self.nodes = search, margin, 0
        problem, relaxed = search.problem, search.relaxed
        self._top = float(search.net[problem.usable].max())
        prices = problem.relaxation.polytope.admissible(relaxed.multipliers)
        held, slip = beyond_scores(problem, relaxed.witness)
        self._fixed = float(prices @ problem.relaxation.polytope.rhs + held.sum())
        self._slip = float(np.sqrt(slip.sum())) + 1e-12 * (1 + float(abs(prices).sum()))
        self._polar = float(problem.mean.log_polar(log_polars(problem, relaxed.witness)))

    @property
    def ceiling(self) -> float:
        return self._search.best.score + self._margin

    @property
    def _slack(self) -> float:
        """How far in all a better design's scores may fall short of the top candidate's."""
        search = self._search
        needed = max(np.exp((self.ceiling + self._polar) / 2) - self._slip, 0) ** 2 - self._fixed
        return float(search.allowed.n_runs * self._top - search.problem.relaxation.unit * needed)

    def _allowed(self, arena: Arena, designs: Indices) -> Indices:
        """Those whose last run breaks no upper limit."""
        allowed, last, spacing = arena.allowed, designs[:, -1:], self._search.spacing
        fits = (designs == last).sum(axis=1) <= allowed.caps[last[:, 0]]
        if allowed.labels:
            groups = allowed.groups[designs]
            fits &= (groups == groups[:, -1:]).sum(axis=1) <= allowed.highs[groups[:, -1]]
        if allowed.budget is not None:
            fits &= allowed.costs[designs].sum(axis=1) <= allowed.budget * BUDGET_SLACK
        if spacing is not None:
            places = spacing.places[arena.pool[designs]]
            fits &= (abs(places[:, :-1] - places[:, -1:]) >= spacing.reach).all(axis=1)
        return np.asarray(designs[fits])

    def _value(self, arena: Arena, designs: Indices) -> None:
        search, problem = self._search, self._search.problem
        logs = problem.aim.tangent(arena.turns(designs, np.ones_like(designs)))[0]
        values: Floats = np.nan_to_num(problem.mean.of(logs), nan=np.inf)
        for at in ties.descending(values, scale=1.0)[: np.sum(values > self.ceiling - _ROUGH)]:
            if values[at] > self.ceiling - _ROUGH:
                search.offer(*np.unique(arena.pool[designs[at]], return_counts=True))

    def run(self, work: float) -> Obstacle | None:
        """None once no design is left that might pass the `ceiling`."""
        search, n_runs, usable = (
            self._search,
            self._search.allowed.n_runs,
            self._search.problem.usable,
        )
        if not n_runs or n_runs > _MOST_RUNS:
            return "many"
        pool = usable[self._top - search.net[usable] <= self._slack]
        entries = search.problem.stored[..., 0].size
        if len(pool) * entries > _MOST_ENTRIES:
            return "size"
        pool = pool[ties.descending(search.net[pool])]
        # Scores that tie are in their given order, so each counts as the best of those after it.
        shortfalls = np.minimum.accumulate((self._top - search.net[pool])[::-1])[::-1]
        arena = Arena(search.problem, pool, search.allowed, search.spacing)
        waiting, size = [np.zeros((1, 0), np.intp)], _CHUNK_ENTRIES // (entries * n_runs) or 1
        while waiting:
            if work < 0 or search.is_late():
                return "effort" if work < 0 else "time"
            designs = waiting.pop()
            left, spare = n_runs - designs.shape[1], self._slack - shortfalls[designs].sum(axis=1)
            if left == 0:
                self._value(arena, designs[spare >= 0])
                work -= len(designs) * entries * n_runs + 1e4
                continue
            firsts = designs[:, -1] if designs.size else np.zeros(1, np.intp)
            counts = (np.searchsorted(shortfalls, spare / left, "right") - firsts).clip(0)
            taken = max(int(np.searchsorted(counts.cumsum(), _CHUNK_ENTRIES // n_runs // 8)), 1)
            waiting += [designs[taken:]] * (taken < len(designs))
            parents = np.arange(taken).repeat(counts := counts[:taken])
            lasts = np.arange(len(parents)) + (firsts[:taken] - counts.cumsum() + counts)[parents]
            grown = self._allowed(arena, np.column_stack([designs[parents], lasts]))
            step = size if left == 1 else len(grown) or 1
            waiting += [grown[at : at + step] for at in reversed(range(0, len(grown), step))]
            self.nodes, work = self.nodes + len(grown), work - 4 * grown.size - 1e4
            show(f"{search.restarts} restarts and {self.nodes:,} nodes done")
        return None
