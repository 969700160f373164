"""One walk: choose its pool, hand it to the kernel, and read back the design.

Among many blocks a walk has several legs, and each changes only a window of a few blocks.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from designlab import ties
from designlab.checks import Counts, Floats, Indices
from designlab.constraints.whole_runs import BUDGET_SLACK, NO_CAP, WholeRunSet
from designlab.criteria.exchange import DETERMINANT, SUBSET, TRACE, WORST_DIRECTION, WORST_TARGET
from designlab.criteria.objective import Differentiable
from designlab.exact import layout
from designlab.exact.layout import OWN_VALUE, Pool, Rules, Schedule
from designlab.exact.own_value import OwnValueWalk
from designlab.exact.ranking import Ranking
from designlab.exact.tactics import MAX_MOVABLE, Tactics, is_piecemeal, window_width
from designlab.exact.valuation import Trial, Valuation, averaged
from designlab.results import BLOCK, COUNT, ROW

# In working coordinates, where a good design has V near I.
_RIDGE = 1e-4
# With a ridge, scores are true only to about ε / ridge².
_RIDGED_TIE = 3e-7
# Restrictions may leave only designs so faint that the ridge hides them.
_FAINT_RIDGES = (1e-6, 1e-8)
# The table entries that a walk of full effort reads, over all its steps.
_WORK = 1e8
_MAX_STEPS = 4000
_OWN_STEPS = 16
_LEGS = 8
# The slots of a small design. A larger one gets more work, and may keep some of them fixed.
_SMALL = 64
# A design that is changed a part at a time gets _WORK when it is this far below the bound.
_WIDE_GAP = 5e-4
_FEWEST_MOVABLE = 16
# In runs. It gives a slot that agrees with the relaxation some chance to move.
_LEAST_EXCESS = 0.05
# Relative to DETERMINANT, for one step on tables of the same size.
_STEP_COST = {
    DETERMINANT: 1,
    SUBSET: 1.5,
    TRACE: 1.5,
    WORST_TARGET: 6,
    WORST_DIRECTION: 16,
    OWN_VALUE: 3,  # of the walk that warms it up
}


@dataclass(frozen=True)
class Walk:
    """Everything that decides a walk's result, so that any thread may run it at any time."""

    valuation: Valuation
    allowed: WholeRunSet
    ranking: Ranking
    tactics: Tactics
    start: Trial
    targets: Floats
    pool_size: int
    n_useful: int
    effort: float
    goal: float
    record: float
    """The least loss that the search has met."""
    rng: np.random.Generator

    def run(self, stop: Counts) -> tuple[Counts, float] | None:
        """The slots and loss of the best estimable design met. Setting `stop[0]` ends the walk."""
        result = None
        for blocks in self._windows():
            result = self._leg(result[0] if result else self.start.slots, blocks, stop) or result
            if stop[0]:
                break
        return result

    @property
    def _n_blocks(self) -> int:
        return len(self.valuation.nuisance.columns)

    def _windows(self) -> list[Indices]:
        """The blocks that each leg of the walk may change."""
        width = window_width(self.start, self._n_blocks)
        if width == self._n_blocks:
            return [np.arange(width)]
        legs = range(1 if self.tactics.is_fresh else _LEGS)
        return [np.sort(self.rng.choice(self._n_blocks, width, replace=False)) for _ in legs]

    def _leg(self, design: Counts, blocks: Indices, stop: Counts) -> tuple[Counts, float] | None:
        from designlab.exact.kernel.tables import FAILED

        is_inside = np.bincount(blocks, minlength=self._n_blocks)[design[:, BLOCK]] > 0
        inside, outside = design[is_inside], design[~is_inside]
        inside[:, BLOCK] = np.searchsorted(blocks, inside[:, BLOCK])
        movable, frozen = self._split(inside)
        unmoved = np.concatenate([frozen, outside])
        candidates = self._draw_pool(movable, unmoved)
        valuation = self.valuation
        setting = valuation.setting(blocks, outside) if len(outside) else valuation.whole_setting
        pool = self._pool(candidates, frozen, *setting)
        rules = self._rules(candidates, unmoved)
        slots = movable.copy()
        slots[:, ROW] = np.searchsorted(candidates, movable[:, ROW])
        if self.allowed.n_runs is None:
            # One more row, of zeros, holds the runs not made. Swaps with it add and drop runs.
            unmade = self.allowed.max_runs - self.start.slots[:, COUNT].sum()
            slots = np.concatenate([slots, [[len(candidates), 0, unmade]]])
            slots = slots[slots[:, COUNT] > 0]
        schedule = self._schedule(pool, slots)
        if pool.kind >= WORST_TARGET and self.tactics.warm_up is not None:
            smooth = pool._replace(kind=self.tactics.warm_up, targets=averaged(pool.targets))
            rough = schedule._replace(steps=max(schedule.steps // 2, 4 * len(slots)), goal=-FAILED)
            slots, _ = self._kernel(smooth, rules, rough, slots, stop)
            schedule = schedule._replace(first_kick=0)
        walk = self._on_own_value if pool.kind == OWN_VALUE else self._kernel
        slots, loss = walk(pool, rules, schedule, slots, stop)
        if loss >= FAILED:
            return None
        slots = slots[slots[:, ROW] < len(candidates)]
        slots[:, ROW] = candidates[slots[:, ROW]]
        slots = _merged(np.concatenate([slots, frozen])) if len(frozen) else slots
        slots[:, BLOCK] = blocks[slots[:, BLOCK]]
        return np.concatenate([slots, outside]), loss

    def _kernel(
        self, pool: Pool, rules: Rules, schedule: Schedule, slots: Counts, stop: Counts
    ) -> tuple[Counts, float]:
        from designlab.exact.kernel.tabu import walk

        most = len(slots) + max(len(slots) // 2, 2 * len(pool.base)) + 16
        capacity = min(most, slots[:, COUNT].sum(), len(pool.rows) * len(pool.shifts)) + 4
        best = np.zeros((capacity, 4), np.int64)
        best[: len(slots), :3] = slots
        uniforms, cursor = (
            self.rng.random(8 * (schedule.steps + schedule.kick) + 1),
            np.zeros(1, np.int64),
        )
        scratch = layout.workspace(pool, rules, capacity)
        size, loss = walk(pool, rules, schedule, *scratch, best, len(slots), uniforms, cursor, stop)
        return best[:size, :3], loss

    def _on_own_value(
        self, pool: Pool, rules: Rules, schedule: Schedule, slots: Counts, stop: Counts
    ) -> tuple[Counts, float]:
        if schedule.first_kick or pool.ridge:
            # The compiled search scrambles a design, or makes it regular, far sooner.
            brief = schedule._replace(steps=schedule.steps * (pool.ridge > 0), goal=-1e300)
            slots, _ = self._kernel(pool._replace(kind=TRACE), rules, brief, slots, stop)
        objective = self.valuation.problem.objective
        assert isinstance(objective, Differentiable)
        bare = pool._replace(base=pool.base - pool.ridge * np.eye(len(pool.base)))
        to_whitened = _padded(self.valuation.to_whitened, len(pool.base))
        walk = OwnValueWalk(objective, to_whitened, bare, rules)
        return walk.run(slots, math.ceil(_OWN_STEPS * self.effort), self.record, stop)

    def _split(self, slots: Counts) -> tuple[Counts, Counts]:
        """Movable and frozen slots. In a large design, those furthest from the relaxation move."""
        ranking = self.ranking
        if len(slots) <= _SMALL:
            return slots, slots[:0]
        is_open = self._has_choice()[self.allowed.groups[slots[:, ROW]]]
        count = np.clip(is_open.sum(), _FEWEST_MOVABLE, MAX_MOVABLE)
        if count == len(slots):
            return slots, slots[:0]
        nearest = np.searchsorted(ranking.support, slots[:, ROW]).clip(max=len(ranking.support) - 1)
        wanted = np.where(ranking.support[nearest] == slots[:, ROW], ranking.allocation[nearest], 0)
        excess = (slots[:, COUNT] - wanted).clip(0) + _LEAST_EXCESS
        order = np.lexsort((-excess * self.rng.random(len(slots)), ~is_open))
        return slots[order[:count]], slots[order[count:]]

    def _has_choice(self) -> NDArray[np.bool_]:
        """For each group, whether a better design can run other rows in it."""
        allowed = self.allowed
        if not allowed.labels or self._n_blocks > 1:
            return np.ones(len(allowed.lows), bool)
        hopeful = allowed.on(self.ranking.hopeful(self.start.score))
        room = hopeful.group_runs(np.minimum(hopeful.caps, allowed.highs[hopeful.groups]))
        return room > allowed.lows

    def _draw_pool(self, movable: Counts, frozen: Counts) -> Indices:
        fixed = self.allowed.on(frozen[:, ROW])
        is_filled = fixed.group_runs(frozen[:, COUNT]) >= self.allowed.highs
        full = frozen[(frozen[:, COUNT] >= fixed.caps) | is_filled[fixed.groups], ROW]
        size = min(self.pool_size + len(full), self.n_useful)
        reach = self.ranking.with_ties(min(size * self.tactics.breadth, self.n_useful))
        size = reach if reach <= 2 * size else size
        parts = [self.ranking.ranked[:reach], self.ranking.support]
        if len(full):
            parts = [
                part[~(np.isin(part, full) | is_filled[self.allowed.groups[part]])]
                for part in parts
            ]
        size = max(size - len(full), self.pool_size)
        drawn = [
            self.rng.choice(part, size, replace=False, shuffle=False) if len(part) > size else part
            for part in parts
        ]
        return np.unique(np.concatenate([*drawn, movable[:, ROW]]))

    def _pool(self, candidates: Indices, frozen: Counts, shifts: Floats, base: Floats) -> Pool:
        valuation, size = self.valuation, len(base)
        rows = _padded(valuation.rows(candidates), size)
        if self.allowed.n_runs is None:
            rows = np.concatenate([rows, np.zeros((1, len(base)))])
        if len(frozen):
            fixed = _padded(valuation.rows(frozen[:, ROW]), size) + shifts[frozen[:, BLOCK]]
            base = base + (fixed.T * frozen[:, COUNT]) @ fixed
        is_optional = valuation.may_be_singular and self.tactics.uses_ridge
        ridge = _RIDGE if is_optional or not self.start.is_regular else 0.0
        required, n_effects = valuation.working_required, size - len(valuation.to_whitened)
        if self.start.score == 0 and self.rng.random() < 0.5:
            ridge, required = float(self.rng.choice(_FAINT_RIDGES)), required[:0]
        return Pool(
            rows=rows,
            columns=np.ascontiguousarray(rows.T),
            shifts=np.ascontiguousarray(shifts),
            base=np.ascontiguousarray(base + ridge * np.eye(len(base))),
            kind=valuation.kind,
            targets=_padded(self.targets, size),
            required=_padded(required, size),
            n_nuisance=valuation.n_nuisance + n_effects * (valuation.kind == SUBSET),
            ridge=ridge,
            tie=_RIDGED_TIE if ridge else ties.TOLERANCE,
        )

    def _rules(self, candidates: Indices, frozen: Counts) -> Rules:
        whole = self.allowed
        local, fixed = whole.on(candidates), whole.on(frozen[:, ROW])
        caps, groups, costs = local.caps, local.groups, local.costs
        shared = frozen[np.isin(frozen[:, ROW], candidates)] if len(frozen) else frozen
        np.subtract.at(caps, np.searchsorted(candidates, shared[:, ROW]), shared[:, COUNT])
        taken = fixed.group_runs(frozen[:, COUNT])
        lows, highs = whole.lows - taken, whole.highs - taken
        if whole.n_runs is None:
            caps, groups = np.append(caps, NO_CAP), np.append(groups, len(lows))
            lows, highs, costs = np.append(lows, 0), np.append(highs, NO_CAP), np.append(costs, 0)
        budget, appeal = 1.0, np.ones(len(costs))
        if whole.budget is not None:
            budget = whole.budget * BUDGET_SLACK - float(fixed.costs @ frozen[:, COUNT])
            # Information grows about in step with spending, which sets the price of a run.
            price = self.tactics.thrift * self.valuation.power / whole.budget
            appeal = np.exp(-np.minimum(price * costs, 50))
        return Rules(caps, groups, lows, highs, costs, budget, appeal, whole.is_coupled)

    def _work(self, n_slots: int) -> float:
        if not is_piecemeal(self.start):
            return _WORK * max(1, n_slots / _SMALL)
        if self._n_blocks > 1:
            return _WORK
        gap = np.clip(1 - self.start.score / self.ranking.ceiling, 1e-9, 2 * _WIDE_GAP)
        return _WORK * float(2 ** ties.binned(np.log2(gap / _WIDE_GAP), 1))

    def _schedule(self, pool: Pool, slots: Counts) -> Schedule:
        (m, r), size, tactics = pool.rows.shape, len(slots), self.tactics
        n_runs = int(np.clip(self.start.slots[:, COUNT].sum(), 1, 2 * size + r))
        per_step = (m * (size + r + len(pool.shifts)) + 8 * r * r) * _STEP_COST[pool.kind]
        if self.allowed.is_coupled:
            per_step += m * size
        if len(pool.shifts) > 1:
            per_step += 16 * size * size + 8 * len(pool.shifts) * r
        if pool.kind == WORST_TARGET:
            per_step += len(pool.targets) * r * (r + 4 * size)
        if pool.kind == WORST_DIRECTION:
            per_step += 1000 * size * r + 20 * size * r * r
        affordable = self._work(size) / per_step
        ample = 50 + 2 * m * min(n_runs, m)
        steps = min(self.effort * min(affordable, _MAX_STEPS, ample), ample)
        if len(pool.shifts) < self._n_blocks:
            # A new window has more to gain than this one, once it has descended.
            steps = min(steps / _LEGS, max(self.effort, 1) * size / 2)
        # A scrambled design takes about two steps a run to recover, which may be too dear.
        is_fresh = tactics.is_fresh and 2 * n_runs <= max(affordable, steps)
        return Schedule(
            steps=int(max(steps, 2 * n_runs if is_fresh else 8)),
            patience=min(tactics.patience, 5 + m),
            first_kick=3 * n_runs if is_fresh else 0,
            kick=int(max(2, min(tactics.kick * n_runs, affordable / 2))),
            exile=min(tactics.exile, 1 + m // 3),
            hold=min(tactics.hold, 1 + size // 3),
            # A ridge flatters the loss a little, which must not end a walk too soon.
            goal=max(self.goal - 10 * pool.ridge, -1e300),
        )


def _padded(rows: Floats, size: int) -> Floats:
    """With zeros first, for the block effects."""
    padded = np.zeros((len(rows), size))
    padded[:, size - rows.shape[1] :] = rows
    return padded


def _merged(slots: Counts) -> Counts:
    pairs, inverse = np.unique(slots[:, :COUNT], axis=0, return_inverse=True)
    counts = np.bincount(inverse.ravel(), slots[:, COUNT]).astype(np.int64)
    return np.column_stack([pairs, counts])
