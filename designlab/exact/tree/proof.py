"""Close the gap between the best design and the bound, in passes over the tree.

Each pass proves a lower ceiling than the last, so an unfinished proof still tightens the bound, and
only the nodes beside one path are ever held. The work of a pass grows about exponentially with its
reach, so those before the last cost little.

Jobs are planned from a fixed set of earlier ones, and taken in their order, so the result does not
depend on the number of threads.
"""

import math
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from designlab.clock import show
from designlab.constraints.whole_runs import WholeRunSet
from designlab.criteria.exchange import DETERMINANT, SUBSET, TRACE
from designlab.exact.ranking import MAX_RANKED, Ranking
from designlab.exact.tree.jobs import Done, divided, root_of, work_on
from designlab.exact.tree.layout import Stack
from designlab.exact.tree.posing import Posed
from designlab.exact.valuation import Trial, Valuation
from designlab.results import COUNT, ROW, Obstacle
from designlab.ties import TOLERANCE

# Work is counted, not timed. A unit takes a nanosecond or two.
DEFAULT_WORK = 1e8
_FIRST_JOB, _LONGEST_JOB = 1e6, 1e7
# The most rows that the relaxation may leave in play, and the most rows × parameters².
_MAX_ROWS, _MAX_NODE_SIZE = 30_000, 10**8
# A node takes several times its size in work, and a useful tree has many.
_WORK_PER_SIZE = 400
# The entries of the table of symmetries, and the work that warrants each.
_MAX_IMAGES, _WORK_PER_IMAGE = 2**25, 100
_MAX_LAG = 64
_FIRST_REACH = 1 / 8
# The work of a pass over that of the one before, and the most for one that ends the proof.
_GROWTH, _LAST_GROWTH = 12, 100
# A counted effort ends early if the proof is expected to take this many times as much.
_HOPELESS = 300


class Proof:
    """No design scores more than `ceiling`. `best` is the best one known to the tree.

    `prove` is as for `exact_design`.
    """

    def __init__(
        self,
        valuation: Valuation,
        allowed: WholeRunSet,
        ranking: Ranking,
        tol: float,
        prove: bool | None,
    ) -> None:
        self._valuation, self._allowed, self._ranking = valuation, allowed, ranking
        self._rounding = valuation.problem.space.span.rounding_error
        self._margin = max(0.9 * tol - 4 * self._rounding, 1e-13)
        self.effort = DEFAULT_WORK if prove is None else math.inf if prove else 0.0
        self.ceiling, self.n_nodes = ranking.ceiling, 0
        self.best: Trial | None = None
        self._unfinished: Obstacle = "time" if prove else "effort"
        self.obstacle: Obstacle = self._unfinished
        """Why the design is not proven the best, if it is not."""
        if valuation.kind not in (DETERMINANT, SUBSET, TRACE) or allowed.block_sizes is not None:
            self.obstacle = "kind"
        elif valuation.problem.space.n_rows > MAX_RANKED:
            self.obstacle = "size"
        self._is_over = self.obstacle != self._unfinished or not self.effort
        self.was_cut_short = False
        self._posed: Posed | None = None
        self._waiting: list[Stack] = []
        self._work, self._n_jobs = 0.0, 0
        self._passes: list[tuple[float, float]] = []
        """How far each lowers the log of the relaxation's ceiling, and the work before it."""
        self._aim = ranking.ceiling
        self._unsettled = 0.0
        """The highest bound of a design that rounding kept from being valued as high."""

    @property
    def _enough(self) -> float:
        """The ceiling that ends the proof."""
        assert self.best is not None
        return self.best.score / (1 - self._margin)

    def _note(self, design: Trial) -> None:
        if self.best is None or design.score > self.best.score * (1 + TOLERANCE):
            self.best = design

    def prepare(self, design: Trial) -> bool:
        """Take note of a design. Returns whether there is work to do."""
        self._note(design)
        assert self.best is not None
        if self._posed is None and not self._is_over:
            if not self.best.worth.is_sound:
                self.obstacle = "rounding"
                return False
            kept = np.sort(self._ranking.hopeful(self.best.score * (1 - 8 * self._rounding)))
            size = len(kept) * self._valuation.problem.space.rank**2
            is_too_large = len(kept) > _MAX_ROWS or size > _MAX_NODE_SIZE
            self.obstacle = "size" if is_too_large else self._unfinished
            if is_too_large or size * _WORK_PER_SIZE > self.effort:
                return False
            self._posed = Posed(self._valuation, self._allowed, self._ranking, kept)
            n_images = min(_MAX_IMAGES, self.effort / _WORK_PER_IMAGE)
            self._posed.find_symmetries(int(n_images) // len(self._posed.tree.rows))
        return not self._is_over

    def compile(self) -> float:
        """Have the kernel ready, in the thread that Ctrl-C reaches. Returns the seconds taken."""
        assert self._posed is not None
        started = time.monotonic()
        if not self._n_jobs:
            show("preparing the proof, which is compiled the first time")
            idle = root_of(self._posed.box)
            work_on(self._posed.tree, idle._replace(boxes=0 * idle.boxes), 0.0, 0.0)
        return time.monotonic() - started

    def advance(
        self,
        threads: ThreadPoolExecutor,
        allowance: float,
        deadline: float,
        report: Callable[[], None],
    ) -> None:
        """Go on until so much work has been done in all, or until the deadline."""
        assert self._posed is not None
        running: deque[Future[Done]] = deque()
        self.was_cut_short = True
        while not self._is_over and (running or self._work < allowance):
            if time.monotonic() >= deadline:
                return
            if not (running or self._waiting or self._begin_pass()):
                break
            lag = min(2 + self._n_jobs // 4, _MAX_LAG)
            size = min(max(self._work / (4 * lag), _FIRST_JOB), _LONGEST_JOB)
            while self._waiting and len(running) < min(lag, (allowance - self._work) / size):
                threshold = self._posed.loss(max(self._aim, self._enough))
                stack = self._next(is_scarce=len(running) + len(self._waiting) < lag)
                running.append(threads.submit(work_on, self._posed.tree, stack, threshold, size))
            self._take(running.popleft().result())
            if not (running or self._waiting):
                self._end_pass()
            elif len(self._passes) == 1 and self._work > self.effort / 3:
                self._is_over = True  # later passes only cost more
            report()
        self.was_cut_short = False

    def _next(self, is_scarce: bool) -> Stack:
        """The deepest nodes, so that few stay open. The shallowest may go to an idle thread."""
        stack = self._waiting.pop()
        if is_scarce and len(stack.depths) > 1:
            shallowest, stack = divided(stack, 1, len(stack.depths))
            self._waiting.append(shallowest)
        return stack

    def _take(self, done: Done) -> None:
        assert self._posed is not None
        self._waiting += done.rest
        self._work += done.work
        self._n_jobs += 1
        self.n_nodes += done.n_nodes
        if done.design is None or (bound := self._posed.score(done.loss)) <= self._enough:
            return
        slots = self._posed.slots(done.design)
        if self._allowed.on(slots[:, ROW]).allows(slots[:, COUNT]):
            self._note(trial := self._valuation.trial(slots))
            if bound > self._enough:
                self._unsettled = max(self._unsettled, bound)
                self._valuation.doubt = trial.worth.doubt or self._valuation.doubt

    def _begin_pass(self) -> bool:
        """Reach as far as the last two passes suggest is affordable. Returns whether to go on."""
        assert self._posed is not None
        whole = math.log(self._ranking.ceiling / self._enough)
        reach = 2 * self._passes[-1][0] if self._passes else _FIRST_REACH * whole
        if len(self._passes) > 1:
            (before, start), (last, middle) = self._passes[-2:]
            work = self._work - middle
            pace = (last - before) / math.log(max(work / (middle - start), 1.1))
            is_hopeless = (whole - last) / pace > math.log(_HOPELESS * self.effort / work)
            if is_hopeless and work * _GROWTH > self.effort / 4:
                self._is_over = True
                return False
            farthest = 4 * last if work > _FIRST_JOB else reach
            reach = min(last + pace * math.log(_GROWTH), farthest)
            if whole <= min(last + pace * math.log(_LAST_GROWTH), 1.5 * farthest):
                reach = whole
        self._passes.append((reach, self._work))
        self._aim = self._ranking.ceiling * math.exp(-reach) if reach < whole else 0.0
        self._waiting.append(root_of(self._posed.box))
        return True

    def _end_pass(self) -> None:
        self.ceiling = min(self.ceiling, max(self._aim, self._enough, self._unsettled))
        if self._aim <= max(self._enough, self._unsettled):
            self._is_over, self.obstacle = True, "rounding"
