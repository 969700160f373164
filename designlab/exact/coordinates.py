"""One walk of coordinate exchange: episodes of the compiled tabu search, and kicks between."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from designlab.checks import Counts, Floats
from designlab.exact.layout import Board, Moves
from designlab.linalg import invert_triangle

# A singular design is walked with this much of the identity added, until it can do without.
_RIDGE = 1e-4
_WEAKEST_PIVOT = 1e-12
_LONGEST_EPISODE = 2000
_LEAST_PATIENCE = 200
_STEPS_PER_CHOICE = 24
_MOST_WORK = 1.2e10
# What a call of the kernel costs in Python, in the units of `work`.
_CALL_WORK = 3e5
_TIE = 1e-10


@dataclass(frozen=True)
class CoordinateWalk:
    """A run's row is its `scales` times one row of each of the `tables`, and V = base + Σ xxᵀ.

    The loss is -log det V, or with `contrasts` K the log of trace(K V⁻¹ Kᵀ).
    """

    tables: list[Floats]
    scales: Floats
    base: Floats
    contrasts: Floats | None
    start: Counts
    """Each run's level in each table."""
    effort: float
    """A factor on the usual length of the walk."""
    goal: float
    rng: np.random.Generator

    @cached_property
    def _moves(self) -> Moves:
        varying = [
            np.flatnonzero(np.ptp(table, axis=0) > 1e-12 * abs(table).max(axis=0))
            for table in self.tables
        ]
        sizes = np.array(list(map(len, self.tables)))
        turns = [
            np.arange(1, size if len(terms) else 1)
            for size, terms in zip(sizes, varying, strict=True)
        ]
        parts = np.repeat(np.arange(len(sizes)), list(map(len, turns)))
        terms = [varying[part] for part in parts]
        wholes = (
            np.cumsum([0, *sizes]),
            parts,
            np.concatenate(turns),
            np.cumsum([0, *map(len, terms)]),
            np.concatenate([parts[:0], *terms]),
        )
        return Moves(np.vstack(self.tables), *(each.astype(np.int64) for each in wholes))

    @cached_property
    def _step_work(self) -> int:
        (n_runs, width), moves = self.scales.shape, self._moves
        per_form = (len(moves.terms) + 6 * len(moves.parts)) * n_runs + 3 * width**2
        return int((1 + (self.contrasts is not None)) * per_form + 4000)

    @property
    def work(self) -> float:
        """In multiplications, roughly. Only a long walk lets a large design fall into a pattern."""
        n_steps = max(_STEPS_PER_CHOICE * self.start.size, _LEAST_PATIENCE)
        return self.effort * min(n_steps * self._step_work, _MOST_WORK)

    def _board(self) -> Board:
        n_runs, width = self.scales.shape
        n_forms, moves = 1 + (self.contrasts is not None), self._moves
        return Board(
            levels=self.start.astype(np.int64, order="C"),
            best=self.start.astype(np.int64, order="C"),
            scales=np.ascontiguousarray(self.scales),
            held=np.zeros((len(self.tables), n_runs), np.int64),
            forms=np.zeros((n_forms, width, width)),
            rows=np.zeros((n_runs, width)),
            deltas=np.zeros((len(moves.terms), n_runs)),
            own=np.zeros((n_forms, n_runs)),
            moved=np.zeros((n_forms, len(moves.parts), n_runs)),
            cross=np.zeros((n_forms, len(moves.parts), n_runs)),
            vectors=np.zeros((8, width)),
            lines=np.zeros((4, n_runs)),
        )

    def _refresh(self, board: Board) -> tuple[float, bool]:
        """The loss, and whether it is the design's own and owes nothing to a ridge."""
        rows = self.scales * self._moves.table[board.levels + self._moves.firsts[:-1]].prod(axis=1)
        matrix = self.base + rows.T @ rows
        try:
            factor = np.linalg.cholesky(matrix)
            is_regular = bool(factor.diagonal().min() ** 2 > _WEAKEST_PIVOT)
        except np.linalg.LinAlgError:
            is_regular = False
        if not is_regular:
            factor = np.linalg.cholesky(matrix + _RIDGE * np.eye(len(matrix)))
        root = invert_triangle(factor.T)
        board.forms[0], board.best[:] = root @ root.T, board.levels
        if self.contrasts is None:
            return -2 * float(np.log(factor.diagonal()).sum()), is_regular
        solved = self.contrasts @ board.forms[0]
        board.forms[1] = solved.T @ solved
        return math.log(np.vdot(solved, self.contrasts)), is_regular

    def run(self, stop: Counts) -> Counts:
        """The best levels met. Another thread may set `stop[0]` to end the walk."""
        from designlab.exact.kernel.coordinates import wander

        board, moves, rng = self._board(), self._moves, self.rng
        (n_runs, width), sizes = self.scales.shape, np.diff(moves.firsts)
        n_choices = board.levels.size
        n_steps = self.work / self._step_work
        patience = max(int(rng.choice([1, 4, 16]) * n_choices), _LEAST_PATIENCE)
        tenure = int(min(rng.choice([0.4, 0.7, 1, 1.5]) * math.sqrt(n_choices), n_choices / 2)) + 2
        kick, noise = rng.choice([0.05, 0.3, 1]) * n_choices, rng.random(4093)
        best, least, idle, record = board.levels.copy(), math.inf, 0, math.inf
        while n_steps > 0 and least > self.goal and not stop[0]:
            loss, is_regular = self._refresh(board)
            limit = min(math.ceil(n_steps), _LONGEST_EPISODE if is_regular else width, patience)
            goal = max(self.goal, -1e300) if is_regular else -1e300
            loss, taken = wander(moves, board, loss, goal, limit, tenure, rng.permuted(noise), stop)
            board.held[:] -= taken
            n_steps -= taken + n_runs / 4 + _CALL_WORK / self._step_work
            idle, record = (
                (0, loss) if loss < record - _TIE else (idle + (taken or patience), record)
            )
            if is_regular and loss < least - _TIE:
                best, least = board.best.copy(), loss
            if idle >= patience:
                board.levels[:] = best if least < math.inf else board.levels
                parts = rng.integers(len(sizes), size=2 + int(kick * rng.random()))
                board.levels[rng.integers(n_runs, size=len(parts)), parts] = rng.integers(
                    sizes[parts]
                )
                board.held[:], idle, record = 0, 0, math.inf
        return best
