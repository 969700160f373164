"""The whole counts within a feasible set: cheap designs among them, and why there may be none."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from designlab import ties
from designlab.checks import Counts, Floats, Indices, positive_integer, real_array
from designlab.constraints.feasible import FeasibleSet, require_whole
from designlab.errors import DesignError, InfeasibleError

MAX_RUNS = 10**12
MAX_BLOCKS = 500
MAX_BLOCKED_RUNS = 10**6

# Stands for no cap. Caps of this size can still be summed as floats without harm.
NO_CAP = 10 * MAX_RUNS
# Three runs at 0.1 fit a budget of 0.3.
BUDGET_SLACK = 1 + 1e-12
# Costs this close differ only by rounding, and by too little to use up that slack.
COST_TIE = 1e-14
_FREE_SHARE = 1e-3


@dataclass(frozen=True)
class WholeRunSet(FeasibleSet):
    """Every number of runs is an integer. The methods take no account of `floors`."""

    block_sizes: Counts | None = None
    max_runs: int = MAX_RUNS
    """The most runs, when their number is free."""

    unlimited = NO_CAP

    @classmethod
    def within(cls, feasible: FeasibleSet, block_sizes: Counts | None = None) -> Self:
        """Each bound is rounded inward."""
        if feasible.on_shares:
            raise DesignError(
                f"the search for whole runs cannot keep to {feasible.on_shares[0][3]}: it takes "
                "bounds, a budget, and quotas that come to numbers of runs, for which shares need "
                "n_runs. optimal_design gives weights under any linear constraint"
            )
        lows, highs = _inward(feasible.lows, 1), _inward(feasible.highs, -1)
        if (lows > highs).any():
            group = int(np.argmax(lows > highs))
            ends = feasible.lows[group], feasible.highs[group]
            amount = " to ".join(dict.fromkeys(f"{end:g}" for end in ends))
            raise InfeasibleError(
                f"the quota of group {feasible.labels[group - 1]!r} comes to "
                f"{amount} runs, which is no whole number; give it a wider range"
            )
        whole: dict[str, Any] = {
            "n_runs": feasible.n_runs and int(feasible.n_runs),
            "floors": None if feasible.floors is None else _inward(feasible.floors, 1),
            "caps": _inward(feasible.caps, -1),
            "lows": lows,
            "highs": highs,
            "block_sizes": block_sizes,
        }
        return cls(**vars(feasible) | whole)

    def beyond_floors(self) -> Self:
        """The set of the runs that are left to choose, once the floors are met."""
        if (floors := self.floors) is None:
            return self
        taken, spent = self.group_runs(floors), float(self.costs @ floors)
        is_over = (
            floors.sum() > self.n_runs or (floors > self.caps).any() or (taken > self.highs).any()
        )
        if (
            is_over
            or not self.affords(floors)
            or (floors.sum() == self.n_runs and not self.allows(floors))
        ):
            raise InfeasibleError(
                f"in whole runs min_weight asks for {floors.sum()}, which n_runs or the other "
                "restrictions do not allow; lower it, or use more runs"
            )
        return replace(
            self,
            n_runs=self.n_runs - int(floors.sum()),
            floors=None,
            caps=self.caps - floors,
            lows=(self.lows - taken).clip(0),
            highs=self.highs - taken,
            budget=self.budget and max(self.budget * BUDGET_SLACK - spent, 1e-300) / BUDGET_SLACK,
        )

    def spending(self) -> tuple[Floats, float | None]:
        costs, budget = self.costs, self.budget
        if budget is None or self.n_runs is not None:
            return costs, budget
        if self.is_capped or self.labels:
            most = float(costs @ self.fullest(self.by_cost()[::-1]))
            budget = min(budget, 2 * most or budget)
        if costs.min() > 0:
            return costs, budget
        # Free runs are few. Each is charged a trifle, and the budget is raised to match.
        n_free = int(self.fullest(np.flatnonzero(costs == 0)).sum())
        trifle = _FREE_SHARE * budget / n_free if n_free and most else budget / (n_free + 1)
        return np.where(costs > 0, costs, trifle), budget + trifle * n_free

    def on(self, rows: Indices) -> Self:
        """The same restrictions, for these candidates alone."""
        return replace(self, caps=self.caps[rows], groups=self.groups[rows], costs=self.costs[rows])

    def tightened(self) -> Self:
        """The same designs, with a cap of 0 on the rows that the quotas rule out."""
        highs = self.highs
        if self.n_runs is not None and self.labels:
            highs = np.minimum(highs, self.n_runs - self.lows.sum() + self.lows)
        caps = self.caps if highs.all() else np.where(highs[self.groups] > 0, self.caps, 0)
        return replace(self, highs=highs, caps=caps)

    def group_runs(self, counts: Counts | Floats) -> Counts:
        totals = np.bincount(self.groups, counts, len(self.lows))
        return np.minimum(totals, NO_CAP).astype(np.int64)

    def affords(self, counts: Counts) -> bool:
        return self.budget is None or bool(self.costs @ counts <= self.budget * BUDGET_SLACK)

    def allows(self, counts: Counts) -> bool:
        totals = self.group_runs(counts)
        return bool(
            (counts.sum() == self.n_runs if self.n_runs else counts.sum() <= self.max_runs)
            and ((counts >= 0) & (counts <= self.caps)).all()
            and ((self.lows <= totals) & (totals <= self.highs)).all()
            and self.affords(counts)
        )

    def fill(self, counts: Counts, order: Indices, most: int = NO_CAP) -> Counts:
        """Add up to `most` runs to each row in this order: first the quotas' due, then the rest.

        In order of cost this is the cheapest completion, by the greedy theorem for matroids.
        """
        extra = np.zeros(len(order), np.int64)
        room, groups = np.clip(self.caps - counts, 0, most)[order], self.groups[order]
        totals = self.group_runs(counts)
        members = np.argsort(groups, kind="stable")
        groups = groups[members]
        firsts = np.searchsorted(groups, groups)
        extra[members] = _first(room[members], (self.lows - totals)[groups], firsts)
        room[members] = (
            _first(room[members], (self.highs - totals)[groups], firsts) - extra[members]
        )
        if self.n_runs is not None:
            owed = (self.lows - totals).clip(0).sum()
            extra += _first(room, self.n_runs - counts.sum() - owed, 0 * firsts)
        filled = counts.copy()
        filled[order] += extra
        return filled

    def by_cost(self) -> Indices:
        if self.budget is None:
            return np.arange(len(self.costs))
        return ties.descending(-self.costs, COST_TIE)

    def cheapest(self, counts: Counts | None = None) -> Counts:
        counts = np.zeros(len(self.caps), np.int64) if counts is None else counts
        return self.fill(counts, self.by_cost())

    def fullest(self, order: Indices) -> Counts:
        """All the runs that the caps and quotas allow, whatever they cost, earlier rows first."""
        whole = replace(self, n_runs=self.n_runs or NO_CAP)
        return whole.fill(np.zeros(len(self.caps), np.int64), order)

    def may_be_run(self) -> NDArray[np.bool_]:
        """The rows that some design of `n_runs` holds, once the caps are tightened."""
        if self.budget is None:
            return self.caps > 0
        # The cheapest design that holds a row is one swap away from the cheapest of all.
        counts = self.cheapest()
        totals, dearest = self.group_runs(counts), np.full(len(self.lows), -np.inf)
        np.maximum.at(dearest, self.groups[counts > 0], self.costs[counts > 0])
        spared = dearest.max(initial=-np.inf, where=totals > self.lows)
        leaving = np.where(totals < self.highs, np.maximum(dearest, spared), dearest)
        least = self.costs @ counts + self.costs - leaving[self.groups]
        is_usable: NDArray[np.bool_] = (self.caps > 0) & (least <= self.budget * BUDGET_SLACK)
        return is_usable

    def require_feasible(self) -> None:
        """Refuse restrictions that no design meets, whatever the model."""
        if not (self.is_capped or self.is_coupled):
            return
        room = self.group_runs(self.caps)
        for label, low, held in zip(self.labels, self.lows[1:], room[1:], strict=True):
            if held < low:
                raise InfeasibleError(
                    f"group {label!r} must have {low} runs, but max_repeats leaves room for "
                    f"{held}; lower its quota to {held}, or allow more repeats"
                )
        least, most = int(self.lows.sum()), int(np.minimum(room, self.highs).sum())
        if self.n_runs is not None and least > self.n_runs:
            raise InfeasibleError(
                f"the quotas ask for at least {least} runs, but n_runs is {self.n_runs}; "
                f"use {least} runs or more, or lower the quotas"
            )
        if most < (self.n_runs or 1):
            raise InfeasibleError(self._lack_of_room(most, room))
        if self.budget is None:
            return
        cheapest = self.cheapest()
        if self.n_runs is None:
            self._require_limited_by_budget()
        if not self.affords(cheapest):
            raise InfeasibleError(
                f"the budget of {self.budget:g} cannot be met: the cheapest {cheapest.sum()} runs "
                f"allowed cost {self.costs @ cheapest:.12g}; raise it to at least that, or ask "
                "for fewer runs"
            )

    def _lack_of_room(self, most: int, room: Counts) -> str:
        if (self.highs < room).any():
            cause, remedy = "the quotas leave", "raise the quotas"
        else:
            cause, remedy = "max_repeats leaves", "allow more repeats"
            if self.n_runs is not None and self.caps.strides == (0,):
                remedy = f"allow {-(-self.n_runs // len(self.caps))} repeats"
        if most == 0:
            return f"{cause} room for no run at all; {remedy}"
        return (
            f"{cause} room for only {most} of the {self.n_runs} runs; "
            f"use at most {most} runs, or {remedy}"
        )

    def _require_limited_by_budget(self) -> None:
        assert self.budget is not None
        least = self.costs[(self.caps > 0) & (self.highs[self.groups] > 0)].min()
        if least > self.budget * BUDGET_SLACK:
            raise InfeasibleError(
                f"the budget of {self.budget:g} buys no run: the cheapest costs {least:.12g}"
            )
        is_unlimited = np.minimum(self.caps, self.highs[self.groups]) > MAX_RUNS
        costs = np.where(is_unlimited, self.costs, np.inf)
        if costs.min() == 0:
            raise DesignError(
                f"candidate {int(costs.argmin())} costs nothing, so the budget does not limit the "
                "number of runs; give n_runs, max_repeats or a positive cost"
            )
        if self.budget > costs.min() * MAX_RUNS:
            raise DesignError(f"the budget could buy more than the limit of {MAX_RUNS:,} runs")


def _first(room: Counts, totals: Counts, firsts: Indices) -> Counts:
    """The amounts that fill each room in turn, until those of its group add up to its total.

    A group's rooms are adjacent, and `firsts` gives the position of its first.
    """
    before = np.cumsum(room) - room
    before -= before[firsts]
    # The sums may wrap around, but within a group only after its total has been reached.
    last_late = np.maximum.accumulate(np.where(before >= totals, np.arange(len(room)), -1))
    return np.where(last_late < firsts, np.minimum(totals - before, room), 0)


def _inward(runs: Floats, sign: int) -> Counts:
    """Up for a sign of 1, and down for -1. A share times the runs may just miss a whole number."""
    if runs.strides == (0,) and len(runs) > 1:
        return np.broadcast_to(_inward(runs[:1], sign), runs.shape)
    runs = np.minimum(runs, NO_CAP)
    return np.asarray(sign * np.ceil(sign * runs - np.minimum(1e-9 * runs, 1e-3)), np.int64)


def checked_size(n_runs: Any, blocks: ArrayLike | None) -> tuple[int | None, Counts | None]:
    """The number of runs, if it is fixed, and the size of each block, if there are any."""
    n_runs = None if n_runs is None else positive_integer(n_runs, "n_runs")
    if n_runs is not None and n_runs > MAX_RUNS:
        raise DesignError(f"n_runs is above the limit of {MAX_RUNS:,}")
    if blocks is None:
        return n_runs, None
    require_whole(blocks, "the size of a block")
    sizes = np.minimum(real_array(blocks, "blocks").astype(float), NO_CAP).astype(np.int64)
    if sizes.ndim != 1 or sizes.min() < 1:
        raise DesignError(
            f"blocks must list a positive size for each block, such as [4, 4]: {blocks}"
        )
    if len(sizes) > MAX_BLOCKS or sizes.sum() > MAX_BLOCKED_RUNS:
        raise DesignError(
            f"the limits are {MAX_BLOCKS} blocks, and {MAX_BLOCKED_RUNS:,} runs in them"
        )
    if n_runs not in (None, sizes.sum()):
        raise DesignError(
            f"the blocks hold {sizes.sum()} runs, but n_runs is {n_runs}; make the two agree"
        )
    return int(sizes.sum()), sizes
