"""The restrictions on an exact design, in whole runs, and the designs that meet them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from designlab import ties
from designlab.checks import (
    Floats,
    Indices,
    nonnegative_vector,
    positive_integer,
    positive_number,
    real_array,
)
from designlab.errors import DesignError, InfeasibleError
from designlab.exact.layout import Counts

MAX_RUNS = 10**12
MAX_BLOCKS = 500
MAX_BLOCKED_RUNS = 10**6

# Stands for no cap. Caps of this size can still be summed as floats without harm.
NO_CAP = 10 * MAX_RUNS
# Three runs at 0.1 fit a budget of 0.3.
BUDGET_SLACK = 1 + 1e-12
# Costs this close differ only by rounding, and by too little to use up that slack.
COST_TIE = 1e-14

Quotas = Mapping[Any, int | tuple[int | None, int | None]]


@dataclass(frozen=True)
class Restrictions:
    """Group 0 holds the rows without a quota. An absent restriction is a constant, broadcast."""

    n_runs: int | None
    caps: Counts
    groups: Counts
    lows: Counts
    highs: Counts
    labels: list[Any]
    """The labels of groups 1, 2, …"""
    costs: Floats
    budget: float | None = None
    block_sizes: Counts | None = None
    max_runs: int = MAX_RUNS
    """The most runs, when their number is free."""

    @classmethod
    def of(
        cls,
        n_rows: int,
        n_runs: int | None,
        *,
        max_repeats: ArrayLike | None = None,
        blocks: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        quotas: Quotas | None = None,
        cost: ArrayLike | None = None,
        budget: float | None = None,
    ) -> Self:
        n_runs, block_sizes = _size(n_runs, blocks, budget)
        if (cost is None) != (budget is None):
            raise DesignError("cost (per run of each candidate) and budget go together")
        budget = None if budget is None else positive_number(budget, "budget")
        costs = _per_row(0.0 if cost is None else cost, "cost", n_rows)
        caps = _run_counts(NO_CAP if max_repeats is None else max_repeats, "max_repeats")
        if caps.ndim:
            _per_row(caps, "max_repeats", n_rows)
        membership, lows, highs, labels = _quotas(groups, quotas, n_rows)
        caps = np.broadcast_to(caps, n_rows)
        return cls(n_runs, caps, membership, lows, highs, labels, costs, budget, block_sizes)

    @property
    def is_capped(self) -> bool:
        constant = self.caps.strides == (0,)
        return bool((self.caps[0] if constant else self.caps.min()) < (self.n_runs or NO_CAP))

    @property
    def is_coupled(self) -> bool:
        """Whether what one row may have depends on what the others have."""
        return bool(self.labels) or self.budget is not None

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
        ends = np.cumsum(np.bincount(groups, minlength=len(totals)))
        by_group = np.split(np.argsort(groups, kind="stable"), ends[:-1])
        for members, total, low, high in zip(by_group, totals, self.lows, self.highs, strict=True):
            extra[members] = _first(room[members], low - total)
            room[members] = _first(room[members], high - total) - extra[members]
        if self.n_runs is not None:
            owed = (self.lows - totals).clip(0).sum()
            extra += _first(room, self.n_runs - counts.sum() - owed)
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


def _first(room: Counts, total: int) -> Counts:
    """The amounts that fill each room in turn, until they add up to `total`."""
    before = np.cumsum(room, dtype=float) - room
    amounts: Counts = np.clip(total - before, 0, room).astype(np.int64)
    return amounts


def _per_row(values: ArrayLike, name: str, n_rows: int) -> Floats:
    array = real_array(values, name)
    checked = nonnegative_vector(np.atleast_1d(array), name, n_rows if array.ndim else None)
    return np.broadcast_to(checked, n_rows)


def _run_counts(values: ArrayLike, name: str) -> Counts:
    """Whole numbers of runs, where infinity stands for no limit."""
    array = np.minimum(real_array(values, name).astype(float), NO_CAP)
    flat = nonnegative_vector(np.atleast_1d(array), name)
    if (flat % 1).any():
        raise DesignError(
            f"{name} counts runs, so it must be a whole number, not {flat[flat % 1 > 0][0]:g}"
        )
    return np.asarray(array).astype(np.int64)


def _size(
    n_runs: int | None, blocks: ArrayLike | None, budget: float | None
) -> tuple[int | None, Counts | None]:
    n_runs = None if n_runs is None else positive_integer(n_runs, "n_runs")
    if n_runs is not None and n_runs > MAX_RUNS:
        raise DesignError(f"n_runs is above the limit of {MAX_RUNS:,}")
    if blocks is None:
        if n_runs is None and budget is None:
            raise DesignError("n_runs may be None only with a budget, or with blocks")
        return n_runs, None
    sizes = _run_counts(blocks, "the size of a block")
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


def _quotas(
    groups: ArrayLike | None, quotas: Quotas | None, n_rows: int
) -> tuple[Counts, Counts, Counts, list[Any]]:
    ranges = [(0, NO_CAP)]
    if groups is None and quotas is None:
        return np.broadcast_to(np.int64(0), n_rows), np.array([0]), np.array([NO_CAP]), []
    if groups is None or not isinstance(quotas, Mapping):
        raise DesignError("groups (one label per candidate) and quotas ({label: runs}) go together")
    labels = np.asarray(groups, dtype=object)
    if labels.shape != (n_rows,):
        raise DesignError(
            f"groups must hold {n_rows} labels, one per candidate, not {labels.shape}"
        )
    numbers = {label: number for number, label in enumerate(quotas, start=1)}
    try:
        membership = np.array([numbers.get(label, 0) for label in labels], np.int64)
    except TypeError as error:
        raise DesignError(f"groups must hold labels such as text or numbers: {error}") from None
    sizes = np.bincount(membership, minlength=len(quotas) + 1)
    for size, (label, quota) in zip(sizes[1:], quotas.items(), strict=True):
        name = f"the quota of group {label!r}"
        if size == 0:
            raise DesignError(f"{name} names a group that no candidate is in")
        ends = list(quota) if isinstance(quota, tuple | list | np.ndarray) else [quota, quota]
        if len(ends) != 2 or quota is None:
            raise DesignError(f"{name} must be a number of runs or (lowest, highest): {quota!r}")
        low, high = _run_counts([ends[0] or 0, NO_CAP if ends[1] is None else ends[1]], name)
        if low > high:
            raise DesignError(f"{name} has its lowest above its highest: {quota!r}")
        ranges.append((low, high))
    lows, highs = np.array(ranges, np.int64).T.copy()
    return membership, lows, highs, list(quotas)
