"""Run walks on all cores, so that the result does not depend on how many there are.

Walk k is planned from the results of a fixed set of earlier walks, and results are taken in their
order. So a longer search repeats a shorter one and then goes on.
"""

import math
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, replace

import numpy as np

from designlab import ties
from designlab.checks import Counts
from designlab.clock import show
from designlab.constraints.whole_runs import WholeRunSet
from designlab.criteria.exchange import DETERMINANT, WORST_TARGET
from designlab.exact.layout import OWN_VALUE
from designlab.exact.ranking import Ranking
from designlab.exact.tactics import Tactics, is_piecemeal, pool_sizes, window_width
from designlab.exact.tree.proof import DEFAULT_WORK, Proof
from designlab.exact.valuation import Trial, Valuation
from designlab.exact.walks import Walk
from designlab.results import Stop
from designlab.threads import allowed_threads, worker_threads

Running = tuple[Walk, "Future[tuple[Counts, float] | None]"]

DEFAULT_RESTARTS = 48
_ELITE = 4
_GAIN = 1 + ties.TOLERANCE
_MAX_LAG = 64
# Walks without a gain, after which some blocks of a large design may be scrambled.
_STALLED = 4
# Some systems deliver Ctrl-C only between waits.
_LONGEST_WAIT = 0.2

# The proof's default effort is granted in equal parts, after each of the first few walks.
_PROOF_PARTS = 6
# Among equal designs the tree's choice may hang on rounding, and the walks' does not. So they get
# this long to match it.
_MATCHING_WALKS = 16

_compiled_kinds: set[int] = set()


@dataclass(frozen=True)
class Outcome:
    best: Trial
    stopped: Stop
    restarts: int
    is_repeatable: bool = True
    """Whether a search of this many restarts, and no deadline, finds the same design."""
    elite: Sequence[Trial] = ()
    """The best few designs of distinct scores."""
    compile_seconds: float = 0.0


class Search:
    """`goal` is the score at which to stop, and `starts` must meet the restrictions.

    `describe` makes a line of progress from the restarts done and the best score. A `proof` takes
    its turns between the walks, and lowers the goal with its ceiling.
    """

    def __init__(
        self,
        valuation: Valuation,
        allowed: WholeRunSet,
        ranking: Ranking,
        starts: list[Trial],
        goal: float,
        seed: int,
        describe: Callable[[int, float], str],
        proof: Proof | None = None,
    ) -> None:
        self._describe = describe
        self._proof = proof
        self._valuation = valuation
        self._allowed = allowed
        self._ranking = ranking
        self._goal = goal
        self._seed = seed
        self._elite: list[Trial] = []
        self._regular: Trial | None = None
        self._proven: list[tuple[float, Tactics]] = []
        self._done, self._last_gain, self._deadline = 0, 0, math.inf
        self._stop = np.zeros(1, np.int64)
        for start in reversed(starts) if not any(start.score for start in starts) else starts:
            self._admit(start)

    @property
    def _best(self) -> Trial:
        return self._elite[0]

    @property
    def _best_of_all(self) -> Trial:
        """The walks never see the tree's designs, so a proof cannot make their result worse."""
        found = self._proof and self._proof.best
        return found if found and found.score > self._best.score * _GAIN else self._best

    @property
    def _lag(self) -> int:
        """The walks under way. Gains in parts add up only if each walk starts from the last."""
        if is_piecemeal(self._best):
            return 1 + (self._done - self._last_gain) // 3
        return 2 + self._done // 3

    def _is_enough(self, design: Trial) -> bool:
        lowered = self._proof.ceiling / self._ranking.ceiling if self._proof else 1
        return design.score >= self._goal * lowered

    @property
    def _has_arrived(self) -> bool:
        return self._is_enough(self._best_of_all if self._done >= _MATCHING_WALKS else self._best)

    def run(self, restarts: float, deadline: float) -> Outcome:
        """Search until one of the limits. Only an estimable design is cut short by the clock."""
        if self._best.score >= self._goal:
            return Outcome(self._best, "tolerance", 0)
        stopped: Stop
        running: deque[Running] = deque()
        compile_seconds = 0.0
        # A user's criterion need not be safe to call from several threads.
        threads = worker_threads(1 if self._valuation.kind == OWN_VALUE else allowed_threads())
        try:
            self._deadline = deadline + (compile_seconds := self._compile())
            stopped = self._take_turns(threads, running, restarts)
        except KeyboardInterrupt:
            stopped = "interrupted"
        finally:
            self._stop[0] = 1
            threads.shutdown(cancel_futures=True)
        stopped = "tolerance" if self._is_enough(self._best_of_all) else stopped
        # No count of restarts repeats a walk that was cut short, so that is a last resort.
        is_repeatable = stopped == "tolerance" or (self._done > 0 and self._best.score > 0)
        for walk, future in () if is_repeatable else running:
            if not future.cancelled():
                self._take(walk, future.result())
        if stopped == "interrupted" and self._best.score == 0:
            raise KeyboardInterrupt
        if self._proof and stopped in ("time_limit", "interrupted"):
            # Without the stop, the proof would have gone on.
            is_repeatable &= not (self._proof.was_cut_short or self._proof.obstacle == "time")
        return Outcome(
            self._best_of_all, stopped, self._done, is_repeatable, self._elite, compile_seconds
        )

    def _compile(self) -> float:
        """Have the kernel ready, in the thread that Ctrl-C reaches. Returns the seconds taken."""
        started = time.monotonic()
        if self._valuation.kind not in _compiled_kinds:
            show("preparing the search, which is compiled the first time")
            walk, stopped = self._walk(0), np.ones(1, np.int64)
            replace(walk, tactics=replace(walk.tactics, warm_up=DETERMINANT)).run(stopped)
            _compiled_kinds.add(self._valuation.kind)
        return time.monotonic() - started

    def _take_turns(
        self, threads: ThreadPoolExecutor, running: deque[Running], restarts: float
    ) -> Stop:
        """No walk but the first starts after the deadline. Those under way get a little longer."""
        grace = max((self._deadline - time.monotonic()) / 4, _LONGEST_WAIT)
        while not self._has_arrived:
            self._report()
            # Without an estimable design there is nothing to return, so the limits give way.
            has_limits = self._best.score > 0 or self._done >= DEFAULT_RESTARTS
            if has_limits and self._done >= restarts:
                return "restarts"
            limit = restarts if self._best.score > 0 else max(restarts, DEFAULT_RESTARTS)
            if has_limits and time.monotonic() >= self._deadline:
                limit = 1
                while running and self._done + len(running) > limit and running[-1][1].cancel():
                    running.pop()
            while len(running) < min(self._lag, _MAX_LAG, limit - self._done):
                walk = self._walk(self._done + len(running))
                running.append((walk, threads.submit(walk.run, self._stop)))
            if not running or (has_limits and time.monotonic() >= self._deadline + grace):
                return "time_limit"
            walk, future = running[0]
            if wait([future], _LONGEST_WAIT).done:
                self._take(walk, future.result())
                running.popleft()
                self._done += 1
                is_late = self._done < restarts and time.monotonic() >= self._deadline
                if self._proof and not is_late and not self._is_enough(self._best_of_all):
                    self._prove(self._proof, threads, self._done >= min(restarts, DEFAULT_RESTARTS))
                    if self._proof.was_cut_short:
                        return "time_limit"
        return "tolerance"

    def _report(self) -> None:
        show(self._describe(self._done, self._best_of_all.score))

    def _prove(self, proof: Proof, threads: ThreadPoolExecutor, has_searched: bool) -> None:
        """A counted effort ignores the clock, so that it can be repeated."""
        is_endless = has_searched and proof.effort == math.inf
        if (is_endless or self._done <= _PROOF_PARTS) and proof.prepare(self._best):
            self._deadline += proof.compile()
            if is_endless:
                proof.advance(threads, math.inf, self._deadline, self._report)
            else:
                proof.advance(
                    threads, DEFAULT_WORK * self._done / _PROOF_PARTS, math.inf, self._report
                )

    def _walk(self, index: int) -> Walk:
        rng = np.random.default_rng([self._seed, index])
        n_useful = self._ranking.useful(self._best.score)
        problem, n_blocks = self._valuation.problem, len(self._valuation.nuisance.columns)
        n_effects = min(problem.nuisance.n_columns, window_width(self._best, n_blocks) + 1)
        n_features = problem.space.rank + n_effects
        sizes = pool_sizes(n_useful, len(self._best.slots), n_features, self._valuation.kind)
        tactics = Tactics.drawn(rng, len(sizes))
        if index == 0:
            tactics = replace(tactics, level=0, breadth=1, is_fresh=False, warm_up=None)
        elif index > 2 * _ELITE and self._proven and rng.random() < 0.5:
            tactics = self._proven[rng.integers(len(self._proven))][1]
        is_stalled = n_blocks > 1 and self._done - self._last_gain > _STALLED
        if is_piecemeal(self._best) and not (is_stalled and tactics.is_fresh):
            tactics = tactics.refining(index)
        is_best = rng.random() < 0.7 or is_piecemeal(self._best)
        start = self._best if is_best else self._elite[rng.integers(len(self._elite))]
        if self._regular and not start.is_regular and not tactics.uses_ridge:
            start = self._regular
        return Walk(
            self._valuation,
            self._allowed,
            self._ranking,
            tactics,
            start,
            self._valuation.targets,
            pool_size=sizes[min(tactics.level, len(sizes) - 1)],
            n_useful=n_useful,
            # The first walks are short, for easy problems. Later ones grow, for hard ones.
            effort=min(2 ** (min(index, 8) / 2 - 4) * (1 + index // 64), 8),
            goal=self._valuation.loss(self._goal),
            record=self._valuation.loss(self._best.score if index else 0),
            rng=rng,
        )

    def _take(self, walk: Walk, result: tuple[Counts, float] | None) -> None:
        if result is None:
            return
        slots, loss = result
        # The kernel's loss is never above the true one, so this passes over nothing of value.
        to_beat = self._elite[-1].score if len(self._elite) == _ELITE else 0.0
        if loss >= self._valuation.loss(to_beat * _GAIN):
            return
        # Easy problems return the same few values again and again, and a smooth loss is exact.
        known = (
            kept for kept in self._elite if kept.is_regular and self._valuation.kind < WORST_TARGET
        )
        same = next(
            (kept for kept in known if abs(self._valuation.loss(kept.score) - loss) < 1e-11), None
        )
        trial = same or self._valuation.trial(slots)
        if trial.score > walk.start.score * _GAIN or (walk.tactics.is_fresh and trial.score > 0):
            place = sum(score * _GAIN >= trial.score for score, _ in self._proven)
            self._proven.insert(place, (trial.score, walk.tactics))
            del self._proven[_ELITE:]
        if trial.score > self._best.score * _GAIN:
            self._last_gain = self._done
        self._admit(trial)

    def _admit(self, trial: Trial) -> None:
        """Keep the best few designs of distinct scores. Of equals, the first one stays."""
        if trial.is_regular and (not self._regular or trial.score > self._regular.score * _GAIN):
            self._regular = trial
        if all(not kept.score / _GAIN <= trial.score <= kept.score * _GAIN for kept in self._elite):
            ranked = sorted([*self._elite, trial], key=lambda kept: -kept.score)
            self._elite = [kept for kept in ranked[:_ELITE] if kept.score > 0] or ranked[:1]
