"""Search for runs in plots: annealings on levels, each followed by a polish over any ranges."""

import math
import time
from concurrent.futures import Future, wait
from dataclasses import dataclass

import numpy as np

from designlab import ties
from designlab.checks import Counts, Floats
from designlab.clock import show
from designlab.errors import NotEstimableError
from designlab.exact.search import DEFAULT_RESTARTS
from designlab.models.region.settling import FULL_DIGITS
from designlab.regions.search import ROUNDINGS
from designlab.results import Stop
from designlab.split_plots.parts import Part
from designlab.split_plots.polish import Polish
from designlab.split_plots.task import Task
from designlab.split_plots.walks import Walks
from designlab.threads import allowed_threads, worker_threads
from designlab.wording import percent_down

_GAIN = 1 + ties.TOLERANCE
# A large design gets fewer restarts by default, so that they add up to this much work.
_DEFAULT_WORK = 2e10
# A polish seldom gains more than this, so it is not worth giving to a worse design.
_WITHIN_REACH = 0.99
_FINALISTS = 3


@dataclass(frozen=True)
class Planted:
    points: Floats
    stopped: Stop
    restarts: int
    is_repeatable: bool


class PlotSearch:
    """Walks run side by side and are taken in order, so the threads have no say in the result."""

    def __init__(self, task: Task, parts: list[Part], ceiling: float, tol: float, seed: int):
        self._task, self._ceiling, self._seed = task, ceiling, seed
        self._goal = ceiling * (1 - 0.9 * tol)
        self._coarse = Walks(task, [part.coarse() for part in parts], self._goal)
        has_more = not all(part.is_coarse.all() for part in parts)
        self._fine = Walks(task, parts, self._goal) if has_more else None
        # For lone factors the polish does most of what finer levels could.
        self._fine_period = (
            1 if any(len(p.axes) > 1 and not p.is_coarse.all() for p in parts) else 6
        )
        slides = task.ground.model is not None and len(task.ground.model.region.sliding) > 0
        self._polish = Polish(task) if slides else None
        self._elite: list[tuple[float, Floats]] = []
        self._on_levels: list[float] = []
        self._done = 0

    def _score(self, points: Floats | None) -> float:
        return 0.0 if points is None else self._task.worth(self._task.ground.rows(points)).score

    def _improved(self, score: float, points: Floats, is_rough: bool) -> tuple[float, Floats]:
        if self._polish is None or score >= self._goal:
            return score, points
        slid = self._polish.rounded(self._polish.slid(points, is_rough), FULL_DIGITS)
        gained = self._score(slid)
        return (gained, slid) if slid is not None and gained > score * _GAIN else (score, points)

    def _admit(self, points: Floats) -> None:
        score, seen = self._score(points), self._on_levels
        is_new = not any(known / _GAIN <= score <= known * _GAIN for known in seen)
        if is_new and score > _WITHIN_REACH * max(seen, default=0):
            seen.append(score)
            self._elite.append(self._improved(score, points, True))

    def _walk(self, index: int, stop: Counts) -> list[Floats]:
        """The first are brief, since an easy design is proven the best at once."""
        rng = np.random.default_rng([self._seed, index])
        effort = min(0.1 * 2 ** min(index // 2, 9), 1 + index // DEFAULT_RESTARTS, 8)
        walked = self._coarse.walk(rng, effort, stop)
        if self._fine is None or index % self._fine_period:
            return [walked.points]
        return [walked.points, self._fine.walk(rng, effort / 2, stop, walked).points]

    def _take(self, restarts: float, deadline: float) -> tuple[Stop, bool]:
        """With the reason for stopping, whether all the walks that were taken ran their course."""
        stop, threads = np.zeros(1, np.int64), worker_threads(allowed_threads())
        is_whole, limit = True, deadline
        waiting: list[Future[list[Floats]]] = []
        try:
            while self._done < (restarts if self._elite else max(restarts, 8)):
                ahead = int(max(min(restarts - self._done, 2 * allowed_threads()), 1))
                for index in range(self._done + len(waiting), self._done + ahead):
                    waiting.append(threads.submit(self._walk, index, stop))
                future = waiting.pop(0)
                while not wait([future], 0.05).done:
                    stop[0] = time.monotonic() > deadline
                if not (stop[0] and self._elite):
                    is_whole &= not stop[0]
                    for points in future.result():
                        self._admit(points)
                    self._done += 1
                best = max((score for score, _ in self._elite), default=0)
                if best >= self._goal:
                    return "tolerance", is_whole
                if stop[0] and not self._elite:  # there is nothing to return yet
                    stop[0], deadline = 0, math.inf
                if self._elite and time.monotonic() > limit:
                    return "time_limit", is_whole
                share = percent_down(min(best / self._ceiling, 1), 2)
                show(f"{self._done} restarts done, at least {share} of the best possible")
            return "restarts", is_whole
        except KeyboardInterrupt:
            if not self._elite:
                raise
            return "interrupted", False
        finally:
            stop[0] = 1
            threads.shutdown(cancel_futures=True)

    def _rounded(self, score: float, points: Floats) -> Floats:
        """To the fewest digits that cost next to nothing, and that keep a proof of optimality."""
        for digits, share in ROUNDINGS if self._polish else ():
            assert self._polish is not None
            short = self._polish.rounded(points, digits)
            floor = max(score * (1 - share), self._goal * (score >= self._goal))
            if short is not None and self._score(short) >= floor:
                return short
        return points

    def run(self, restarts: float | None, deadline: float) -> Planted:
        started, walks = time.monotonic(), self._coarse
        show("preparing the search, which is compiled the first time")
        walks.walk(np.random.default_rng(0), 0, np.ones(1, np.int64))
        deadline += time.monotonic() - started
        work = walks.work + (self._fine.work / 2 / self._fine_period if self._fine else 0)
        affordable = max(math.ceil(_DEFAULT_WORK / work), 12)
        stopped, is_repeatable = self._take(restarts or min(affordable, DEFAULT_RESTARTS), deadline)
        if not self._elite:
            raise NotEstimableError(
                "no design was found in these plots that can estimate every term; allow more "
                "plots, larger ones, or more time"
            )
        order = ties.descending(np.array([score for score, _ in self._elite]))[:_FINALISTS]
        finals = [self._elite[at] for at in order]
        if stopped != "interrupted":
            finals = [self._improved(score, points, False) for score, points in finals]
        best = finals[ties.first_largest(np.array([score for score, _ in finals]))]
        return Planted(self._rounded(*best), stopped, self._done, is_repeatable)
