"""One walk: choose its pool, hand it to the kernel, and read back the design."""

from dataclasses import dataclass

import numpy as np

from designlab import ties
from designlab.checks import Floats, Indices
from designlab.exact import layout
from designlab.exact.guide import Guide
from designlab.exact.landscape import Landscape, Trial, averaged
from designlab.exact.layout import BLOCK, COUNT, ROW, Counts, Plan, Pool, Rules
from designlab.exact.recipes import MAX_MOVABLE, Recipe
from designlab.exact.restrictions import BUDGET_SLACK, NO_CAP, Restrictions

# In working coordinates, where a good design has V near I.
_RIDGE = 1e-4
# With a ridge, scores are true only to about ε / ridge².
_RIDGED_TIE = 3e-7
# Restrictions may leave only designs so faint that the ridge hides them.
_FAINT_RIDGES = (1e-6, 1e-8)
# The table entries that a walk of full effort reads, over all its steps.
_WORK = 1e8
_MAX_STEPS = 4000
# Relative to DETERMINANT, for one step on tables of the same size.
_STEP_COST = {
    layout.DETERMINANT: 1,
    layout.SUBSET: 1.5,
    layout.TRACE: 1.5,
    layout.WORST_TARGET: 6,
    layout.WORST_DIRECTION: 16,
}


@dataclass(frozen=True)
class Walk:
    """Everything that decides a walk's result, so that any thread may run it at any time."""

    landscape: Landscape
    restrictions: Restrictions
    guide: Guide
    recipe: Recipe
    start: Trial
    targets: Floats
    pool_size: int
    n_useful: int
    effort: float
    goal: float
    rng: np.random.Generator

    def run(self, stop: Counts) -> tuple[Counts, float] | None:
        """The slots and loss of the best estimable design met. Setting `stop[0]` ends the walk."""
        from designlab.exact.kernel.tables import FAILED

        movable, frozen = self._split()
        candidates = self._draw_pool(movable, frozen)
        pool, rules = self._pool(candidates, frozen), self._rules(candidates, frozen)
        slots = movable.copy()
        slots[:, ROW] = np.searchsorted(candidates, movable[:, ROW])
        if self.restrictions.n_runs is None:
            # One more row, of zeros, holds the runs not made. Swaps with it add and drop runs.
            unmade = self.restrictions.max_runs - self.start.slots[:, COUNT].sum()
            slots = np.concatenate([slots, [[len(candidates), 0, unmade]]])
            slots = slots[slots[:, COUNT] > 0]
        plan = self._plan(pool, slots)
        if pool.kind >= layout.WORST_TARGET and self.recipe.warm_up is not None:
            smooth = pool._replace(kind=self.recipe.warm_up, targets=averaged(pool.targets))
            rough = plan._replace(steps=max(plan.steps // 2, 4 * len(slots)), goal=-FAILED)
            slots, _ = self._kernel(smooth, rules, rough, slots, stop)
            plan = plan._replace(first_kick=0)
        slots, loss = self._kernel(pool, rules, plan, slots, stop)
        if loss >= FAILED:
            return None
        slots = slots[slots[:, ROW] < len(candidates)]
        slots[:, ROW] = candidates[slots[:, ROW]]
        return _merged(np.concatenate([slots, frozen])) if len(frozen) else slots, loss

    def _kernel(
        self, pool: Pool, rules: Rules, plan: Plan, slots: Counts, stop: Counts
    ) -> tuple[Counts, float]:
        from designlab.exact.kernel.tabu import walk

        most = len(slots) + max(len(slots) // 2, 2 * len(pool.base)) + 16
        capacity = min(most, slots[:, COUNT].sum(), len(pool.rows) * len(pool.shifts)) + 4
        best = np.zeros((capacity, 4), np.int64)
        best[: len(slots), :3] = slots
        uniforms, cursor = self.rng.random(8 * (plan.steps + plan.kick) + 1), np.zeros(1, np.int64)
        scratch = layout.workspace(pool, rules, capacity)
        size, loss = walk(pool, rules, plan, *scratch, best, len(slots), uniforms, cursor, stop)
        return best[:size, :3], loss

    def _split(self) -> tuple[Counts, Counts]:
        """Movable and frozen slots. In a large design, those furthest from the relaxation move."""
        slots, guide = self.start.slots, self.guide
        if len(slots) <= MAX_MOVABLE:
            return slots, slots[:0]
        nearest = np.searchsorted(guide.support, slots[:, ROW]).clip(max=len(guide.support) - 1)
        wanted = np.where(guide.support[nearest] == slots[:, ROW], guide.allocation[nearest], 0)
        order = np.argsort(wanted - slots[:, COUNT] + 2 * self.rng.random(len(slots)))
        return slots[order[:MAX_MOVABLE]], slots[order[MAX_MOVABLE:]]

    def _draw_pool(self, movable: Counts, frozen: Counts) -> Indices:
        full = frozen[frozen[:, COUNT] >= self.restrictions.caps[frozen[:, ROW]], ROW]
        size = min(self.pool_size + len(full), self.n_useful)
        reach = self.guide.with_ties(min(size * self.recipe.breadth, self.n_useful))
        size = reach if reach <= 2 * size else size
        parts = [self.guide.ranked[:reach], self.guide.support]
        parts = [part[~np.isin(part, full)] if len(full) else part for part in parts]
        size = max(size - len(full), self.pool_size)
        drawn = [
            self.rng.choice(part, size, replace=False, shuffle=False) if len(part) > size else part
            for part in parts
        ]
        return np.unique(np.concatenate([*drawn, movable[:, ROW]]))

    def _pool(self, candidates: Indices, frozen: Counts) -> Pool:
        landscape = self.landscape
        rows, base = landscape.rows(candidates), landscape.base
        if self.restrictions.n_runs is None:
            rows = np.concatenate([rows, np.zeros((1, len(base)))])
        if len(frozen):
            fixed = landscape.rows(frozen[:, ROW]) + landscape.shifts[frozen[:, BLOCK]]
            base = base + (fixed.T * frozen[:, COUNT]) @ fixed
        is_optional = landscape.may_be_singular and self.recipe.uses_ridge
        ridge = _RIDGE if is_optional or not self.start.is_regular else 0.0
        required = landscape.working_required
        if self.start.score == 0 and self.rng.random() < 0.5:
            ridge, required = float(self.rng.choice(_FAINT_RIDGES)), required[:0]
        return Pool(
            rows=np.ascontiguousarray(rows),
            columns=np.ascontiguousarray(rows.T),
            shifts=np.ascontiguousarray(landscape.shifts),
            base=np.ascontiguousarray(base + ridge * np.eye(len(base))),
            kind=landscape.kind,
            targets=np.ascontiguousarray(self.targets),
            required=np.ascontiguousarray(required),
            n_nuisance=landscape.n_nuisance,
            ridge=ridge,
            tie=_RIDGED_TIE if ridge else ties.TOLERANCE,
        )

    def _rules(self, candidates: Indices, frozen: Counts) -> Rules:
        whole = self.restrictions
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
            price = self.recipe.thrift * self.landscape.power / whole.budget
            appeal = np.exp(-np.minimum(price * costs, 50))
        return Rules(caps, groups, lows, highs, costs, budget, appeal, whole.is_coupled)

    def _plan(self, pool: Pool, slots: Counts) -> Plan:
        (m, r), size, recipe = pool.rows.shape, len(slots), self.recipe
        n_runs = int(np.clip(self.start.slots[:, COUNT].sum(), 1, 2 * size + r))
        per_step = (m * (size + r + len(pool.shifts)) + 8 * r * r) * _STEP_COST[pool.kind]
        if self.restrictions.is_coupled:
            per_step += m * size
        if len(pool.shifts) > 1:
            per_step += 16 * size * size + 8 * len(pool.shifts) * r
        if pool.kind == layout.WORST_TARGET:
            per_step += len(pool.targets) * r * (r + 4 * size)
        if pool.kind == layout.WORST_DIRECTION:
            per_step += 1000 * size * r + 20 * size * r * r
        affordable = _WORK * max(1, size / 64) / per_step
        ample = 50 + 2 * m * min(n_runs, m)
        steps = min(self.effort * min(affordable, _MAX_STEPS, ample), ample)
        # A scrambled design takes about two steps a run to recover, which may be too dear.
        is_fresh = recipe.is_fresh and 2 * n_runs <= max(affordable, steps)
        return Plan(
            steps=int(max(steps, 2 * n_runs if is_fresh else 8)),
            patience=min(recipe.patience, 5 + m),
            first_kick=3 * n_runs if is_fresh else 0,
            kick=int(max(2, min(recipe.kick * n_runs, affordable / 2))),
            exile=min(recipe.exile, 1 + m // 3),
            hold=min(recipe.hold, 1 + size // 3),
            # A ridge flatters the loss a little, which must not end a walk too soon.
            goal=max(self.goal - 10 * pool.ridge, -1e300),
        )


def _merged(slots: Counts) -> Counts:
    pairs, inverse = np.unique(slots[:, :COUNT], axis=0, return_inverse=True)
    counts = np.bincount(inverse.ravel(), slots[:, COUNT]).astype(np.int64)
    return np.column_stack([pairs, counts])
