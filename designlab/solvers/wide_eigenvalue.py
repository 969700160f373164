"""E with many parameters: first-order steps find the support, and one path of Newton's ends it."""

from contextlib import suppress

import numpy as np

from designlab.checks import Floats, Indices
from designlab.clock import Clock
from designlab.criteria.objective import Dual, WorstOfDirections
from designlab.problem import Problem, Proposal
from designlab.solvers.newton.growing import GrowingPath
from designlab.solvers.splitting import improve_by_splitting
from designlab.solvers.support import settle
from designlab.solvers.working_set import wanted_gap
from designlab.ties import leading

# If no support can be this large, Newton's steps are cheap enough from the start.
_LARGE_SUPPORT = 300
_MAX_ROUNDS = 20
_PATIENCE = 12
_HANDOVER_GAP = 3e-3
# On fine grids and repeated rows, the first rows are too much alike for first-order steps.
_HOPELESS_GAP = 0.95
_FAILURES = np.linalg.LinAlgError, ArithmeticError


def solve_wide_eigenvalue(problem: Problem, tol: float, clock: Clock) -> Proposal | None:
    """None unless this is a large E with no constraints or start, and the method does not stall."""
    objective, is_plain = problem.objective, not (problem.is_constrained or problem.initial)
    if isinstance(objective, WorstOfDirections) and is_plain and problem.polytope.total == 1:
        search = _WideSolve(problem, objective, clock)
        if search.most >= _LARGE_SUPPORT:
            with suppress(*_FAILURES), np.errstate(all="raise", under="ignore"):
                return search.solve(wanted_gap(problem.space, tol))
    return None


class _WideSolve:
    def __init__(self, problem: Problem, objective: WorstOfDirections, clock: Clock) -> None:
        self.problem, self.objective, self.clock = problem, objective, clock
        self.space = space = problem.space
        self.most = min(space.rank * (space.rank + 1) // 2, space.n_rows)
        """Carathéodory's bound on the support."""
        self.active: Indices = np.zeros(0, dtype=np.intp)

    def _admit(self, witness: Floats, count: int, least: float = 0.0) -> int:
        """Add up to `count` of the best other rows that score above `least`, and say how many."""
        indices, scores = self.space.strongest(witness)
        others = np.flatnonzero((scores > least) & ~np.isin(indices, self.active))
        entering = indices[others[leading(scores[others], count)]]
        self.active = np.concatenate([self.active, entering])
        return len(entering)

    def _gap(self, weights: Floats, witness: Floats) -> float:
        matrix = self.problem.restrict(self.active).matrix(weights / weights.sum())
        proven = self.objective.information(matrix) * self.objective.polar(Dual(witness))
        gap = 1 - proven / float(self.space.strongest(witness)[1].max())
        self.clock.reserve = self.space.scan_seconds
        self.clock.report(gap, self.space.scans)
        return gap

    def _approach(self, accuracy: float) -> tuple[Floats, Floats, float]:
        """Weights, their witness and their gap. Rows that score above 1 violate the witness."""
        contrasts, most, pace = self.objective.contrasts, self.most, None
        shape = contrasts.T @ contrasts
        size = self._admit(shape, 6 * most // 5)
        witness = shape / np.sqrt(np.median(self.problem.restrict(self.active).scores(shape)))
        weights = np.full(size, self.objective.polar(Dual(witness)) / size)
        for done in range(_MAX_ROUNDS):
            rows = self.space.take(self.active)
            weights, witness, pace = improve_by_splitting(
                rows, shape, weights, witness, pace, self.clock
            )
            self.active, weights = self.active[weights > 0], weights[weights > 0]
            gap = self._gap(weights, witness)
            # On a grid, thousands of rows may tie at the optimum, and few of them are needed.
            room = min(most // 2, max(3 * most // 2 - len(weights), most // 30))
            added = self._admit(witness, room, 1.0) + self._admit(witness, most // 30)
            weights = np.pad(weights, (0, added))
            if gap <= accuracy or (done and gap > _HOPELESS_GAP) or self.clock.expired:
                break
        return weights / weights.sum(), witness, gap

    def _finish(self, weights: Floats, witness: Floats, wanted: float) -> tuple[Floats, Floats]:
        path = GrowingPath(self.problem.restrict(self.active), weights, self.objective, witness)
        best_gap, idle, accuracy = np.inf, 0, min(wanted / 100, 1e-8)
        with suppress(*_FAILURES):
            # Beyond twice the bound, Newton's matrix is factored in a way that is too rough for E.
            while idle < _PATIENCE and len(self.active) < 2 * self.most:
                gap, proof = path.gap(), path.dual().witness
                self.clock.report(gap, self.space.scans)
                # A row that enters late sets the path back, so near misses enter early.
                is_early = gap > 1e-4 and len(self.active) < 1.25 * self.most
                margin = -0.05 * np.sqrt(gap) if is_early else wanted / 4
                # One step more than the gap needs parts the near misses from the support.
                idle, was_accurate = idle + 1, best_gap <= accuracy
                if self._admit(proof, self.most // 20, path.multipliers[0] * (1 + margin)):
                    path.grow(self.problem.restrict(self.active))
                elif gap < best_gap:
                    idle *= gap > 0.9 * best_gap
                    best_gap, weights, witness = gap, path.weights, proof
                if was_accurate or best_gap <= accuracy / 10 or self.clock.expired:
                    break
                path.step(path.gap())
        return np.pad(weights, (0, len(self.active) - len(weights))), witness

    def solve(self, wanted: float) -> Proposal | None:
        weights, witness, gap = self._approach(max(_HANDOVER_GAP, wanted / 2))
        if gap > (_HOPELESS_GAP if self.clock.expired else max(10 * _HANDOVER_GAP, wanted)):
            return None
        if gap > wanted / 2 and not self.clock.expired:
            weights, witness = self._finish(weights, witness, wanted)
        if self.clock.expired:  # there is no time for Carathéodory's reduction
            heaviest = leading(weights, self.most)
            self.active, weights = self.active[heaviest], weights[heaviest]
        working = self.problem.restrict(self.active)
        # The near misses keep a dust that is hardly lighter than the least true weights.
        leverages = weights * working.scores(working.matrix(weights).root.T)
        weights = np.where(leverages > min(wanted / 10, 1e-7), weights, 0.0)
        # Singular weights are worth nothing under E.
        weights, dual = settle(working, weights, Dual(witness), wanted / 2, lambda _: 0.0)
        is_done = self.clock.expired or self._gap(weights, witness) <= wanted
        return Proposal(self.active, weights, dual) if is_done else None
