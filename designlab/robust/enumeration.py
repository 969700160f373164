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
        polytope, self._n_runs = problem.relaxation.polytope, search.allowed.n_runs
        self._top = max(float(search.net[problem.usable].max()), -np.inf if self._n_runs else 0)
        self._size = problem.relaxation.unit * polytope.total
        self._prices = np.ones(len(search.net)) if polytope.prices is None else polytope.prices
        """What a run takes of the `_size`."""
        prices = polytope.admissible(relaxed.multipliers)
        held, slip = beyond_scores(problem, relaxed.witness)
        self._fixed = float(prices @ polytope.rhs + held.sum())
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
        return float(self._size * self._top - search.problem.relaxation.unit * needed)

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
        if len(designs) == 0:
            return
        search, problem = self._search, self._search.problem
        logs = problem.aim.tangent(arena.turns(designs, np.ones_like(designs)))[0]
        values: Floats = np.nan_to_num(problem.mean.of(logs), nan=np.inf)
        for at in ties.descending(values, scale=1.0)[: np.sum(values > self.ceiling - _ROUGH)]:
            if values[at] > self.ceiling - _ROUGH:
                search.offer(*np.unique(arena.pool[designs[at]], return_counts=True))

    def _grown(self, arena: Arena, designs: Indices, counts: Indices) -> Indices:
        """Each design with one more run, of each of so many candidates from its last one on."""
        parents = np.arange(len(designs)).repeat(counts)
        firsts = designs.max(axis=1, initial=0) - counts.cumsum() + counts
        lasts = np.arange(len(parents)) + firsts[parents]
        return self._allowed(arena, np.column_stack([designs[parents], lasts]))

    def run(self, work: float) -> Obstacle | None:
        """None once no design is left that might pass the `ceiling`."""
        search, n_runs, usable = self._search, self._n_runs, self._search.problem.usable
        if (
            n_runs == 0
            or (most := int(self._size / self._prices[usable].min() + 1e-6)) > _MOST_RUNS
        ):
            return "many"
        losses = self._prices * (self._top - search.net)
        entries = search.problem.stored[..., 0].size
        pool = usable[losses[usable] <= self._slack]
        if len(pool) * entries > _MOST_ENTRIES:
            return "size"
        pool = pool[ties.descending(-losses[pool], scale=1.0)]
        # Losses that tie are in their given order, so each counts as the least of those after it.
        losses = np.minimum.accumulate(losses[pool][::-1])[::-1]
        arena = Arena(search.problem, pool, search.allowed, search.spacing)
        waiting = [np.zeros((1, 0), np.intp)] * bool(len(pool))
        while waiting:
            if work < 0 or search.is_late():
                return "effort" if work < 0 else "time"
            designs = waiting.pop()
            spare = self._slack - losses[designs].sum(axis=1)
            left = n_runs - designs.shape[1] if n_runs else 1
            counts = np.searchsorted(losses, spare / left, "right") - designs.max(1, initial=0)
            taken = int(np.searchsorted(counts.clip(0).cumsum(), _CHUNK_ENTRIES // most // 8)) or 1
            waiting += [designs[taken:]] * (taken < len(designs))
            grown = self._grown(arena, designs[:taken], counts[:taken].clip(0))
            self.nodes, work = self.nodes + len(grown), work - 4 * grown.size - 1e4
            if left == 1:
                # Whatever a design leaves unspent is lost too.
                unspent = (self._size - self._prices[pool[grown]].sum(axis=1)).clip(0)
                whole = grown[losses[grown].sum(axis=1) + self._top * unspent <= self._slack + 1e-9]
                for part in np.array_split(whole, 1 + whole.size * entries // _CHUNK_ENTRIES):
                    if work < 0 or search.is_late():
                        return "effort" if work < 0 else "time"
                    self._value(arena, part)
                    work -= part.size * entries
            waiting += [grown] * (len(grown) > 0 and grown.shape[1] < most)
            show(f"{search.restarts} restarts and {self.nodes:,} nodes done")
        return None
