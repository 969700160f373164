"""Whole ratings of individuals who stray from the model: the cheapest that reach a variance."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np

from designlab import ties
from designlab.bias.delta import bias_contrast
from designlab.bias.individuals import People, worth_of
from designlab.bias.whole_runs import rounded_up_cost
from designlab.certificate import proven_efficiency, status_of
from designlab.checks import Floats, Indices
from designlab.constraints.whole_runs import MAX_RUNS
from designlab.errors import InfeasibleError
from designlab.linalg import Information, inverse_root, squared_norms
from designlab.models.candidate_set import CandidateSet
from designlab.results import WholeRuns
from designlab.rows.space import Space

_TOL = 1e-6
# In place of a gap of 0, this share of the least other gap keeps the ratings of a free row finite.
_TOKEN = 1e-4
_SHORTLIST = 200
_ROUNDINGS = 16
_DROPS_TRIED = 6
_MOST_MOVES = 1500
_HALVINGS = 12


class _Search:
    """Rounds fractional counts, and then drops a rating for as long as exchanges make up for it."""

    def __init__(self, pool: People, prices: Floats, noise: float) -> None:
        self._pool, self._prices, self._noise, self.moves_left = pool, prices, noise, _MOST_MOVES
        self._enough = pool.variance * (1 + 1e-12)

    def _weighted(self, counts: Floats) -> Floats:
        used = counts > 0
        return self._pool.rows[used] * np.sqrt(worth_of(counts[used], self._pool.ratio))[:, None]

    def variance(self, counts: Floats) -> float:
        if not counts.any():
            return math.inf
        matrix = Information.of(self._weighted(counts), self._noise)
        return float(matrix.variances(self._pool.bias[None], 1e-13)[0])

    def suffices(self, counts: Floats) -> bool:
        return self.variance(counts) <= self._enough

    def least(self, plan: Callable[[float], Floats], low: float, high: float) -> Floats:
        """The plan at the least number that suffices. It must at `high`."""
        while abs(plan(high) - plan(low)).sum() > 1 and high - low > 1e-13 * max(high, 1):
            middle = (low + high) / 2
            low, high = (low, middle) if self.suffices(plan(middle)) else (middle, high)
        return plan(low if self.suffices(plan(low)) else high)

    def rounded(self, fractions: Floats, order: Indices) -> Floats:
        """Scaled until they suffice. Each row hands its remainder on, so the total is kept."""
        caps = self._pool.caps

        def plan(scale: float) -> Floats:
            wanted = np.minimum(fractions * min(scale, 2) + max(scale - 2, 0), caps)[order]
            counts = np.floor(wanted)
            counts += np.diff(np.floor(np.cumsum(wanted - counts) + 0.499), prepend=0)
            return np.asarray(np.minimum(counts[np.argsort(order)], caps))

        return self.least(plan, 0.9, 1.01 if self.suffices(plan(1.01)) else 2 + caps.max())

    def _margins(self, counts: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """Each row through a root of V⁻¹; its a·V⁻¹e; and the worth of its next and last rating."""
        pool, weighted = self._pool, self._weighted(counts)
        ridge = 1e-5 * np.linalg.norm(weighted) * np.eye(len(pool.bias))
        root = inverse_root(np.vstack([weighted, ridge]))
        mapped = pool.rows @ root
        less, same, more = (worth_of((counts + by).clip(0), pool.ratio) for by in (-1, 0, 1))
        return mapped, mapped @ (pool.bias @ root), more - same, same - less

    def _exchanged(self, counts: Floats, room: float) -> Floats | None:
        """After the one addition or exchange, costing at most `room`, that helps most."""
        mapped, pulls, gained, lost = self._margins(counts)
        prices, is_open = self._prices, counts < self._pool.caps
        is_open &= prices <= room + prices[counts > 0].max()
        if not is_open.any():
            return None
        ins, outs = np.flatnonzero(is_open), np.flatnonzero(counts)
        ins = ins[ties.leading((gained * pulls**2 / prices)[ins], _SHORTLIST)]
        outs = outs[ties.leading(-(lost * pulls**2 / prices)[outs], _SHORTLIST)]
        # A last row of zeros stands for taking nothing out.
        leaving = np.pad(mapped[outs] * np.sqrt(lost[outs, None]), [(0, 1), (0, 0)])
        entering = mapped[ins] * np.sqrt(gained[ins, None])
        a, b = (pulls * np.sqrt(gained))[ins, None], np.append((pulls * np.sqrt(lost))[outs], 0)
        up, down = 1 + squared_norms(entering)[:, None], 1 - squared_norms(leaving)
        cross = entering @ leaving.T
        falls = (down * a**2 + 2 * cross * a * b - up * b**2) / (up * down + cross**2).clip(1e-14)
        is_allowed = prices[ins, None] - np.append(prices[outs], 0) <= room
        is_allowed &= ins[:, None] != np.append(outs, -1)
        best = ties.first_largest(np.where(is_allowed, falls, -np.inf).ravel(), 1e-6)
        if not is_allowed.flat[best]:
            return None
        at, out = divmod(best, len(leaving))
        counts = counts.copy()
        counts[ins[at]] += 1
        counts[outs[out : out + 1]] -= 1
        return counts

    def _repaired(self, counts: Floats, budget: float) -> Floats | None:
        variance = self.variance(counts)
        while variance > self._enough:
            self.moves_left -= 1
            if self.moves_left < 0 or not counts.any():
                return None
            moved = self._exchanged(counts, budget - float(self._prices @ counts))
            if moved is None or not (lower := self.variance(moved)) < variance * (1 - 1e-10):
                return None
            counts, variance = moved, lower
        return counts

    def cheapened(self, counts: Floats, goal: float) -> Floats:
        while (cost := float(self._prices @ counts)) > goal and self.moves_left > 0:
            mapped, pulls, _, lost = self._margins(counts)
            rises = lost * pulls**2 / (1 - lost * squared_norms(mapped)).clip(1e-14) / self._prices
            used, self.moves_left = np.flatnonzero(counts), self.moves_left - 1
            for row in used[ties.descending(-rises[used], 1e-6)[:_DROPS_TRIED]]:
                fewer = counts - (np.arange(len(counts)) == row)
                if (found := self._repaired(fewer, cost * (1 - _TOL))) is not None:
                    counts = found
                    break
            else:
                break
        return counts


class Ratings:
    """Plans for one variance of the bias, with at most `cap` ratings of each row."""

    def __init__(self, candidates: CandidateSet, ratio: float, cap: int | None, variance: float):
        self._candidates, space = candidates, Space(candidates.source, candidates.terms)
        self._span, bias = space.span, space.span.whiten(bias_contrast(space)[None])[0]
        rows = space.take(np.arange(len(candidates)))
        self._pool = People(rows, bias, ratio, np.full(len(rows), float(cap or MAX_RUNS)), variance)
        self._judge = _Search(self._pool, np.ones(len(rows)), self._span.noise)
        self.least_variance = self._judge.variance(self._pool.caps)

    @cached_property
    def _alike(self) -> Floats:
        """The least plan that rates everyone equally often."""
        caps = self._pool.caps
        return self._judge.least(lambda n: np.full(len(caps), np.ceil(n)), 0, caps[0])

    def _solved(
        self, prices: Floats, rng: np.random.Generator, is_rough: bool = False
    ) -> tuple[Floats, float]:
        """Counts, and a bound on the cost of any."""
        pool, is_free = self._pool, prices == 0
        charged = np.where(is_free, _TOKEN * min(prices[~is_free], default=1.0), prices)
        # No cheapest plan spends more on one row than it costs to rate everyone alike.
        caps = np.minimum(pool.caps, np.ceil(charged @ self._alike / charged))
        pool = replace(pool, caps=np.where(is_free, pool.caps, caps))
        dual, fractions = replace(pool, caps=caps).relaxed(charged)
        bound = rounded_up_cost(pool.least_cost(dual, prices, self._span.rounding_error), prices)
        search, best = _Search(pool, charged, self._span.noise), self._alike
        for attempt in range(1 if is_rough else _ROUNDINGS):
            order = rng.permutation(len(prices))
            # Later tries are nudged: in a small plan, one rating can change the best of the rest.
            nudges = rng.choice([-1, 1], len(order)) * (order < attempt // 3)
            counts = search.rounded((fractions + nudges).clip(0), order)
            spare = float((charged - prices) @ counts)
            counts = search.cheapened(counts, math.inf if is_rough else bound * (1 + _TOL) + spare)
            best = counts if charged @ counts < charged @ best * (1 - ties.TOLERANCE) else best
            if prices @ best <= bound * (1 + _TOL) or search.moves_left <= 0:
                break
        return search.least(lambda n: np.where(is_free, np.ceil(best * n), best), 0, 1), bound

    def _within(
        self, prices: Floats, most: int, bound: float, rng: np.random.Generator
    ) -> tuple[Floats, float]:
        """A toll on every rating shortens the plan. The bound takes it off again (weak duality)."""
        best, fewest = self._solved(np.ones(len(prices)), rng)
        if best.sum() > most:
            raise InfeasibleError(
                f"no plan of {most:,} evaluations was found with that precision: it takes at least "
                f"{fewest:,.0f}, and max_runs={best.sum():.0f} would work"
            )
        low, high = 1e-6 * prices.max(), 1e3 * prices.max()
        for left in reversed(range(_HALVINGS if np.ptp(prices) else 0)):
            toll = math.sqrt(low * high)
            counts, least = self._solved(prices + toll, rng, is_rough=left > _HALVINGS // 2)
            bound = max(bound, least * (1 - 1e-12) - toll * most)
            low, high = (toll, high) if counts.sum() > most else (low, toll)
            if counts.sum() <= most and prices @ counts < prices @ best * (1 - ties.TOLERANCE):
                best = counts
        return best, bound

    def cheapest(self, prices: Floats, max_runs: int | None, rng: np.random.Generator) -> WholeRuns:
        """The variance must not be below `least_variance`."""
        counts, bound = self._solved(prices, rng)
        if counts.sum() > (most := min(max_runs or MAX_RUNS, MAX_RUNS)):
            counts, bound = self._within(prices, most, bound, rng)
        cost, support = float(prices @ counts), np.flatnonzero(counts)
        efficiency = proven_efficiency(bound / cost, 0.0) if cost else 1.0
        status = status_of(efficiency, _TOL, is_whole=True)
        return WholeRuns(
            np.column_stack([support, 0 * support, counts[support]]).astype(np.int64),
            len(counts),
            self._candidates.public,
            efficiency,
            status,
            "tolerance" if status == "optimal" else "restarts",
        )
