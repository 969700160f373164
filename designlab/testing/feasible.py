"""The designs that the constraints allow, in runs, and the most that they can score."""

import itertools
import math
from collections.abc import Iterator
from fractions import Fraction
from typing import Any, Self

import numpy as np
from scipy.optimize import linprog

from designlab.constraints.specification import Constraints
from designlab.errors import InfeasibleError
from designlab.results import Design, ExactDesign
from designlab.testing.question import another_question, require_same, require_small
from designlab.testing.rational import Rationals, approximate, exact, product

_WEIGHT_SLACK, _RUN_SLACK = Fraction(2, 10**9), Fraction(2, 10**12)


class Rivals:
    """Runs x with low <= x <= high, matrix @ x <= limits, and a fixed sum or else a budget.

    Floats meet a limit only to rounding, so each is widened just enough to admit the design's own
    `runs`. That can only raise the optimum.
    """

    def __init__(self, amounts: Any, n_runs: float, given: Constraints, is_whole: bool) -> None:
        self._is_whole, runs = is_whole, exact(amounts)
        if runs.min() < 0 or not runs.any():
            raise InfeasibleError("the design has a negative weight, or no positive one")
        self.is_sized = given.n_runs is not None or given.budget is None
        require_same("number of runs", n_runs, given.n_runs or n_runs)
        self.total = Fraction(float(given.n_runs or n_runs))
        self.runs = runs = runs * (self.total / runs.sum())

        low = self._inward(self._each(given.min_weight, 0) * self.total, 1)
        high = self._each(given.max_repeats, 1e30)
        if given.max_weight is not None:
            high = np.minimum(high, self._each(given.max_weight, 1) * self.total)
        if not self.is_sized and not (given.min_weight is given.max_weight is None):
            raise another_question("bounds on weights need n_runs when there is a budget")
        high = self._inward(high, -1)
        self._require(max(low - runs), self.total, "min_weight")
        self._require(max(runs - high), self.total, "max_weight or max_repeats")
        self._low, self._high = np.minimum(low, runs), np.maximum(high, runs)

        rows, limits = [exact(np.ones(len(runs)))], [self.total]
        for row, limit, name in self._linear(given):
            require_small(len(rows) // 2, len(runs), "constraints")
            # By a small entry, so that one prohibitive cost does not loosen the test.
            sizes, used = np.sort(abs(row[row != 0])), row @ runs
            typical = sizes[len(sizes) // 4] * self.total if len(sizes) else 0
            self._require(used - limit, max(typical, abs(limit), abs(row) @ runs), name)
            rows.append(row)
            limits.append(max(limit, used))
        # The first row sets the size of a design: the sum of its runs, or else their cost.
        first = 0 if self.is_sized else 1
        self._matrix, self._limits = np.array(rows[first:]), np.array(limits[first:])

    @classmethod
    def of(cls, design: Design | ExactDesign, given: Constraints) -> Self:
        if isinstance(design, ExactDesign):
            return cls(design.counts, design.n_runs, given, is_whole=True)
        return cls(design.weights, design.n_runs, given, is_whole=False)

    def spaced_peak(self, scores: Rationals, places: Rationals, gap: Fraction) -> Fraction:
        """The most that runs can score, if they lie this far apart and the sizes alone count."""
        gap = max(gap * (1 - _WEIGHT_SLACK) - max(abs(places)) / 10**15, gap / 2)
        own = np.sort(places.repeat(self.runs.astype(int)))
        if (np.diff(own) < gap).any():
            raise InfeasibleError("the design breaks the spacing")
        order = sorted(np.flatnonzero(self._high), key=places.__getitem__)
        before = np.searchsorted(places[order], places[order] - gap, "right")
        totals: list[Any] = [Fraction(0)] * (len(order) + 1)
        for _ in own:
            ends = (totals[last] + scores[row] for row, last in zip(order, before, strict=True))
            totals = list(itertools.accumulate(ends, max, initial=-math.inf))
        return Fraction(totals[-1])

    def _each(self, values: Any, default: float) -> Rationals:
        """One for each candidate. No design nears 1e30 runs, so that stands in for infinity."""
        given = np.asarray(default if values is None else values, dtype=float)
        if given.shape not in ((), self.runs.shape):
            raise another_question(f"a constraint has shape {given.shape}, not {self.runs.shape}")
        return np.broadcast_to(exact(np.where(np.isposinf(given), 1e30, given)), self.runs.shape)

    def _inward(self, runs: Any, side: int) -> Any:
        """Whole runs round a lower limit up, unless it only just passes a whole number."""
        if not self._is_whole:
            return runs
        return -side * Fraction(1) * ((runs / 10**9 - side * runs) // 1)

    def _require(self, excess: Fraction, size: Fraction | int, name: str) -> None:
        if excess > size * (_RUN_SLACK if self._is_whole else _WEIGHT_SLACK):
            raise InfeasibleError(f"the design breaks {name}")

    def _linear(self, given: Constraints) -> Iterator[tuple[Rationals, Any, str]]:
        if given.budget is not None:
            yield self._each(given.cost, 0), exact(given.budget).item(), "the budget"
        for row, share, name in self._on_shares(given):
            if not self.is_sized:
                yield row - share, Fraction(0), name
            elif name.startswith("the quota"):
                side = 1 if share < 0 else -1
                yield row, -side * self._inward(abs(share) * self.total, side), name
            else:
                yield row, share * self.total, name

    def _on_shares(self, given: Constraints) -> Iterator[tuple[Rationals, Any, str]]:
        for name, sides in (("equalities", (1, -1)), ("inequalities", (1,))):
            matrix, shares = getattr(given, name) or (np.zeros((0, 0)), [])
            for row, share in zip(np.atleast_2d(matrix), exact(np.ravel(shares)), strict=True):
                yield from ((side * self._each(row, 0), side * share, name) for side in sides)
        groups: Any = given.groups
        for label, quota in (given.quotas or {}).items():
            members = self._each([group == label for group in groups], 0)
            ends: Any = quota if np.iterable(quota) else (quota, quota)
            for side, share in zip((-1, 1), ends, strict=True):
                if share is not None and share < np.inf:
                    yield side * members, side * exact(share), f"the quota of group {label!r}"

    def peak(self, scores: Rationals) -> Fraction:
        """A bound on scores @ x. By weak duality it holds for any multipliers and any level."""
        multipliers, prices = self._multipliers(scores), self._matrix[0]
        net = scores - product(multipliers, self._matrix[1:])
        # What is left is a knapsack. The best level is the net score per price at which it fills.
        level, room = Fraction(0), self._limits[0] - prices @ self._low
        for row in sorted(np.flatnonzero(prices), key=lambda row: -net[row] / prices[row]):
            level = net[row] / prices[row]
            if (room := room - prices[row] * (self._high[row] - self._low[row])) <= 0:
                break
        if not self.is_sized and (room > 0 or level < 0):
            level = Fraction(0)
        net = net - level * prices
        paid = level * self._limits[0] + multipliers @ self._limits[1:]
        return Fraction(paid + net @ np.where(net > 0, self._high, self._low), 1)

    def _multipliers(self, scores: Rationals) -> Rationals:
        """For the rows after the first, from a linear program in floats."""
        none = exact(np.zeros(len(self._limits) - 1))
        if len(none) == 0:
            return none
        matrix, limits = self._matrix, self._limits / self.total
        sizes = np.array([np.median(abs(row[row != 0])) if row.any() else 1 for row in matrix])
        matrix, limits = (matrix / sizes[:, None]).astype(float), (limits / sizes).astype(float)
        n_fixed = int(self.is_sized)
        solved = linprog(
            -approximate(scores),
            *(matrix[n_fixed:], limits[n_fixed:], matrix[:n_fixed], limits[:n_fixed]),
            bounds=(np.column_stack([self._low, self._high]) / self.total).astype(float),
            options={"dual_feasibility_tolerance": 1e-10, "presolve": False},
        )
        if solved.status != 0:
            return none
        marginals = exact(np.maximum(-solved.ineqlin.marginals[-len(none) :], 0))
        return np.asarray(marginals * max(abs(scores)) / sizes[1:])
