"""Search a region for whole runs: walks on levels, each followed by a polish, and then rounding."""

import math
import time
from collections.abc import Generator
from concurrent.futures import wait
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from designlab import ties
from designlab.checks import Floats
from designlab.clock import show
from designlab.criteria.exchange import DETERMINANT, TRACE
from designlab.errors import DesignError, NotEstimableError
from designlab.exact.search import DEFAULT_RESTARTS
from designlab.exact.valuation import required_directions
from designlab.exact.wishes import Wishes
from designlab.models.region.settling import DIGITS, FULL_DIGITS, settled
from designlab.regions.brief import Brief
from designlab.regions.exchanges import Exchanges
from designlab.regions.pools import searched_pool
from designlab.regions.worth import Runs, Worth
from designlab.results import Stop
from designlab.threads import allowed_threads, worker_threads
from designlab.wording import percent_down

MAX_EXCHANGED_RUNS = 2000
_GAIN = 1 + ties.TOLERANCE
_BATCH = 4
_POOL_WALKS = 8
_FINALISTS = 4
_MOST_TIES = 16
# A large design gets fewer restarts by default, so that they add up to this much work.
_DEFAULT_WORK = 1.6e10
_WORST_CONDITION = 1e4
# Runs × sliding factors × terms: up to this, the result of every walk is polished.
_CHEAP_POLISH = 2e4
# The share of the criterion that rounding to so many digits may cost.
ROUNDINGS = (
    (1, 1e-9),
    (2, 1e-9),
    (DIGITS, 1e-4),
    (DIGITS + 1, 1e-4),
    (DIGITS + 3, 1e-4),
    (FULL_DIGITS, 1e-4),
)


Rounds = Generator[tuple[list[Runs], int], None, None]
"""Designs, and the number of restarts that they took."""


@dataclass(frozen=True)
class Found:
    runs: Runs
    ties: list[Runs]
    """Others that are as good."""
    stopped: Stop
    restarts: int
    is_repeatable: bool


class RegionSearch:
    """`brief` asks for the runs that are free to choose; `layout` gives their repeats and blocks.

    Without a layout only a pool can be searched. `goal` is the score at which to stop.
    """

    def __init__(
        self,
        brief: Brief,
        worth: Worth,
        layout: Runs | None,
        wishes: Wishes,
        promising: Floats,
        goal: float,
        ceiling: float,
    ) -> None:
        self._brief, self._worth, self._layout = brief, worth, layout
        self._block_sizes, self._seed = wishes.block_sizes, wishes.seed
        self._promising, self._goal, self._ceiling = promising, goal, ceiling
        self._elite: list[tuple[float, Runs]] = []
        self._ties: list[Runs] = []
        self._seen: list[float] = []
        self._done, self._deadline, self._is_repeatable = 0, math.inf, True

    def _suits_exchange(self, layout: Runs) -> bool:
        worth = self._worth
        if (layout.amounts > 1).any() or (
            self._block_sizes is not None and len(worth.fixed.points)
        ):
            return True  # a pool knows nothing of either
        space = worth.problem.space
        return (
            not self._brief.is_restricted
            and len(worth.model.groups) > 1
            and worth.form is not None
            and worth.form.loss in (DETERMINANT, TRACE)
            and len(required_directions(worth.problem)) == space.rank
            and space.span.condition < _WORST_CONDITION
            and (len(layout.points) <= 6 * space.rank or len(worth.model.groups) > 6)
        )

    @property
    def _best(self) -> float:
        return self._elite[0][0] if self._elite else 0.0

    def _polish_work(self, runs: Runs) -> int:
        return (
            len(runs.points)
            * len(self._worth.model.region.sliding)
            * self._worth.problem.space.rank
        )

    def _improved(self, runs: Runs, score: float, is_rough: bool) -> tuple[float, Runs]:
        if self._brief.given.max_repeats is not None:
            return score, runs
        slid, region = (
            self._worth.polished(runs, is_rough, self._deadline),
            self._worth.model.region,
        )
        if region.stepwise is not region and region.conditioned:
            # Between the steps, a boundary promises more than can be set.
            points, inside = settled(region, slid.points, FULL_DIGITS)
            stepped = runs.at(np.where(inside[:, None], points, runs.points))
            slid = self._worth.polished(stepped, is_rough, self._deadline, is_stepwise=True)
        self._is_repeatable &= slid is runs or time.monotonic() < self._deadline
        gained = self._worth.score(slid, is_rough)
        is_better = gained > score * _GAIN and self._brief.affords(slid.points, slid.amounts)
        return (gained, slid) if is_better else (score, runs)

    def _admit(self, runs: Runs) -> None:
        score = self._worth.score(runs, is_rough=True)
        is_new = not any(known / _GAIN <= score <= known * _GAIN for known in self._seen)
        if is_new and 0 < score < self._goal and self._polish_work(runs) <= _CHEAP_POLISH:
            self._seen.append(score)
            score, runs = self._improved(runs, score, is_rough=True)
        if score > self._best * _GAIN:
            self._ties = []
        elif score > 0 and score * _GAIN >= self._best and len(self._ties) < _MOST_TIES:
            self._ties.append(runs)
        is_distinct = all(abs(score / known - 1) > 1e-7 for known, _ in self._elite)
        if score > self._best * _GAIN or (score > 0 and is_distinct):
            ranked = sorted([*self._elite, (score, runs)], key=lambda each: -each[0])
            self._elite = ranked[:_FINALISTS]

    def _exchanged(self, exchanges: Exchanges, restarts: float, starts: list[Runs]) -> Rounds:
        """Walks are planned a batch at a time, and taken in order, whatever the threads."""
        started, stop = time.monotonic(), np.zeros(1, np.int64)
        show("preparing the search, which is compiled the first time")
        exchanges.compile()
        self._deadline += time.monotonic() - started
        threads = worker_threads(allowed_threads())
        try:
            while True:
                batch, size = [], max(int(min(_BATCH, restarts - self._done)), 1)
                for index in range(self._done, self._done + size):
                    rng = np.random.default_rng([self._seed, index])
                    start = self._elite[0][1] if self._elite and index % 4 == 3 else None
                    start = starts[index] if index < len(starts) else start
                    walk, chosen = exchanges.walk(rng, start, min(1 + index // 64, 8))
                    batch.append((chosen, threads.submit(walk.run, stop)))
                for chosen, future in batch:
                    try:
                        while not wait([future], 0.05).done:
                            stop[0] = time.monotonic() > self._deadline
                    except KeyboardInterrupt:  # a first walk can be long, and has something to show
                        stop[0] = 1
                        if not self._elite:
                            self._admit(exchanges.runs(chosen, future.result()))
                        raise
                    if stop[0] and self._done:  # no count of restarts repeats a walk cut short
                        return
                    self._is_repeatable &= not stop[0]
                    yield [exchanges.runs(chosen, future.result())], 1
        finally:
            stop[0] = 1
            threads.shutdown(cancel_futures=True)

    def _pooled(self, restarts: float) -> Rounds:
        # Where there are no other points to bring in, a new round only repeats the preparations.
        size = DEFAULT_RESTARTS if self._worth.model.is_whole else _POOL_WALKS
        while True:
            rng = np.random.default_rng([self._seed, self._done])
            count = max(int(min(size, restarts - self._done)), 1)
            # Some rounds start afresh, so that one good design does not crowd out the rest.
            is_fresh = not self._elite or self._done // size % 3 == 1
            best = None if is_fresh else self._elite[0][1]
            try:
                found, outcome = searched_pool(
                    self._brief,
                    self._block_sizes,
                    self._promising,
                    best,
                    rng,
                    count,
                    self._deadline,
                )
            except NotEstimableError:
                if not self._elite:
                    raise
                yield [], count
                continue
            self._deadline += outcome.compile_seconds
            is_cut = outcome.stopped in ("time_limit", "interrupted") or not outcome.is_repeatable
            if is_cut and outcome.stopped != "interrupted" and self._elite and self._done:
                return
            self._is_repeatable &= not is_cut
            yield found, count
            if outcome.stopped == "interrupted":
                raise KeyboardInterrupt

    def _take(self, rounds: Rounds, restarts: float) -> Stop:
        """Without an estimable design there is nothing to return, so the limits give way."""
        while self._best < self._goal and self._done < (
            restarts if self._elite else max(restarts, 1) + 7
        ):
            is_late = self._done and self._elite and time.monotonic() > self._deadline
            if is_late or not (taken := next(rounds, None)):
                return "time_limit"
            before = self._elite, list(self._ties), self._is_repeatable
            for runs in taken[0]:
                self._admit(runs)
            if self._done and before[0] and before[2] and not self._is_repeatable:
                # No count of restarts would repeat a polish that was cut short.
                self._elite, self._ties, self._is_repeatable = before
                return "time_limit"
            self._done += taken[1]
            share = percent_down(min(self._best / self._ceiling, 1), 2)
            show(f"{self._done} restarts done, at least {share} of the best possible")
        return "restarts"

    def run(self, restarts: float | None, deadline: float, starts: list[Runs]) -> Found:
        """The `starts` fit the layout. Without `restarts`, the effort suits the design's size."""
        is_hurried = deadline < math.inf and len(self._worth.model.region.sliding) > 0
        for_polish = (deadline - time.monotonic()) / 6 if is_hurried else 0
        self._deadline = deadline - for_polish
        for start in starts:
            self._admit(start)
        if (
            self._layout is not None
            and self._best < self._goal
            and self._suits_exchange(self._layout)
        ):
            exchanges = Exchanges(self._worth, self._layout, self._promising, self._goal)
            affordable = 2 * math.ceil(_DEFAULT_WORK / exchanges.usual_work / 2)
            restarts = restarts or min(affordable, DEFAULT_RESTARTS)
            rounds = self._exchanged(exchanges, restarts, starts)
        else:
            rounds = self._pooled(restarts := restarts or DEFAULT_RESTARTS)
        try:
            with closing(rounds):
                stopped = self._take(rounds, restarts)
            self._deadline += for_polish
            best = self._finished()
        except KeyboardInterrupt:
            if not self._elite:
                raise
            stopped, best, self._is_repeatable = "interrupted", self._elite[0][1], False
        return Found(self._rounded(best), self._ties, stopped, self._done, self._is_repeatable)

    def _finished(self) -> Runs:
        if not self._elite:
            raise NotEstimableError(
                "no design was found that can estimate what "
                f"{self._worth.problem.objective.description} asks for; allow more runs, or time"
            )
        show("polishing the best designs")
        close = [
            runs
            for score, runs in self._elite
            if score > self._best * (0.999 if self._worth.is_smooth else 0.98)
        ]
        close = close[: 1 + int(10 * _CHEAP_POLISH / (self._polish_work(close[0]) or math.inf))]
        finals = [self._improved(runs, self._worth.score(runs), is_rough=False) for runs in close]
        return finals[ties.first_largest(np.array([score for score, _ in finals]), 1e-7)][1]

    def _rounded(self, runs: Runs) -> Runs:
        """To the fewest digits that cost next to nothing, and that keep a proof of optimality."""
        worth, region = self._worth, self._worth.model.region
        if len(region.sliding) == 0:
            return runs
        score, kept = worth.score(runs), []
        for digits, share in ROUNDINGS:
            points, inside = settled(region, runs.points, digits)
            if inside.all() and self._brief.affords(points, runs.amounts):
                kept.append((worth.score(runs.at(points)), runs.at(points)))
                if kept[-1][0] >= max(score * (1 - share), self._goal * (score >= self._goal)):
                    return kept[-1][1]
        if not kept:
            raise DesignError(
                "no settings on the steps were found that meet the conditions; use finer steps"
            )
        return kept[ties.first_largest(np.array([each for each, _ in kept]), 1e-4)][1]
