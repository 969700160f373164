"""An ensemble's whole runs on a list of candidates: from the relaxation to the graded result."""

import math
import time
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from designlab.certificate import proven_efficiency, status_of
from designlab.checks import Floats, Indices
from designlab.clock import Clock
from designlab.constraints.feasible import FeasibleSet
from designlab.constraints.specification import Constraints
from designlab.constraints.whole_runs import WholeRunSet
from designlab.errors import DesignError, NotEstimableError
from designlab.exact.search import DEFAULT_RESTARTS
from designlab.exact.wishes import Wishes
from designlab.models.candidate_set import CandidateSet
from designlab.results import ExactDesign, Obstacle, Stop
from designlab.robust.bounds import standing
from designlab.robust.columns import Solution
from designlab.robust.enumeration import USUAL_WORK, Enumeration
from designlab.robust.grading import ceiling_of, description, graded, worth
from designlab.robust.outlook import GuessOutlook
from designlab.robust.posing import Inquiry
from designlab.robust.problem import EnsembleProblem, LocalOptima
from designlab.robust.search import Counted, EnsembleSearch
from designlab.robust.spacing import Spacing, spaced_weights
from designlab.robust.walks import WALKS
from designlab.robust.weights import Start, for_worst
from designlab.wording import counted


def _require_enough(problem: EnsembleProblem, n_runs: int | None) -> None:
    """Each run adds at most as many directions as it has rows."""
    if n_runs is None or not problem.aim.is_complete:
        return
    known = np.linalg.matrix_rank(problem.held) if problem.held.size else 0
    lacking = problem.whitening.ranks - known
    if n_runs < (needed := math.ceil(lacking.max() / problem.ensemble.depth)):
        rank = counted(problem.whitening.ranks[lacking.argmax()], "parameter")
        raise NotEstimableError(
            f"too few runs: {n_runs} cannot estimate {rank}; at least {needed} are needed"
        )


@dataclass
class Attempt:
    inquiry: Inquiry
    whole: WholeRunSet
    search: EnsembleSearch
    stopped: Stop = "restarts"

    @classmethod
    def of(
        cls,
        inquiry: Inquiry,
        candidates: CandidateSet,
        given: Constraints,
        quotas_in_runs: bool,
        deadline: float,
        optima: LocalOptima | None = None,
        start: Start = None,
    ) -> Self:
        """With the relaxation solved, and the search ready to run."""
        asked: Any = given.spacing
        given = replace(given, spacing=None)
        feasible = FeasibleSet.of(given, len(candidates), quotas_in_runs)
        whole = WholeRunSet.within(feasible)
        if asked is not None and (whole.n_runs is None or whole.floors is not None):
            raise DesignError("a spacing needs n_runs, and does not go with min_weight")
        if (allowed := whole.beyond_floors()).n_runs != 0:
            allowed.require_feasible()
        spacing = None if asked is None else Spacing.of(asked, candidates, whole.n_runs)
        problem = inquiry.posed(candidates, given, feasible, optima, whole := whole.tightened())
        _require_enough(problem, allowed.n_runs)
        relaxed = inquiry.solved(problem, start)
        # However long the preparations took, a rounded relaxation is no fair answer.
        deadline = max(deadline, time.monotonic() + 0.05)
        search = EnsembleSearch(problem, allowed.tightened(), spacing, relaxed, deadline)
        return cls(inquiry, whole, search)

    def improve(self, wishes: Wishes, effort: float | None = None) -> Counted:
        """`effort` takes the place of the restarts wished for."""
        search, wanted = self.search, effort or wishes.restarts or DEFAULT_RESTARTS
        try:
            if search.allowed.n_runs == 0:
                self.stopped = "tolerance"
            elif search.spacing is not None:
                search.run(min(wanted, WALKS), wishes.tol, wishes.seed)
                self.tighten()
            if search.allowed.n_runs != 0:
                self.stopped = search.run(wanted, wishes.tol, wishes.seed)
        except KeyboardInterrupt:
            if search.best.score == -np.inf:
                raise
            self.stopped = "interrupted"
        if search.best.score == -np.inf:
            Enumeration(search, self.inquiry.tol / 2).run(USUAL_WORK)
        if search.best.score == -np.inf:
            raise self._none_found()
        return search.best

    def adopt(self, indices: Indices, counts: Floats) -> float:
        """Take this design for the best, and give its score."""
        self.search.best = self.search.valued(indices, counts.astype(np.int64))
        return self.search.best.score

    def polish(self) -> Counted:
        """Runs that keep a spacing can move only together, which takes the relaxation."""
        self.tighten()
        search = self.search
        return search.polished(search.best, search.problem.usable)

    def tighten(self, may_improve: bool = True) -> None:
        """With the relaxation that keeps the spacing. Its whole designs are good ones to try."""
        search, tol = self.search, self.inquiry.tol
        if (spacing := search.spacing) is None or not len(search.best.indices):
            return
        designs: list[Indices] = [search.best.indices]
        clock = Clock(
            None if search.deadline == math.inf else max(search.deadline - time.monotonic(), 0.01)
        )

        def solve(problem: EnsembleProblem, _: Start) -> Solution:
            return spaced_weights(problem, spacing, designs, tol / 2, clock)

        problem = search.problem
        is_least = problem.mean.is_least
        found = for_worst(problem, solve, None, tol, clock) if is_least else solve(problem, None)
        if ceiling_of(problem, found, spacing)[0] < search.ceiling + tol:
            search.rank_by(found)
        for design in designs[1:] if may_improve else ():
            search.offer(design, np.ones_like(design))

    def _none_found(self) -> NotEstimableError:
        search, problem = self.search, self.search.problem
        size = "" if self.whole.n_runs is None else f" of {counted(self.whole.n_runs, 'run')}"
        where = ""
        logs = standing(
            problem, search.best.indices, search.best.counts / problem.relaxation.unit
        ).logs
        if len(logs) > 1 and len(search.best.indices):
            where = f" under every guess, such as {problem.ensemble.name(int(logs.argmin()))}"
        return NotEstimableError(
            f"no design{size} was found that meets the restrictions and can estimate what "
            f"{problem.asked.description} asks for{where}; allow more runs"
        )

    def proven(self, prove: bool | None, tol: float) -> tuple[Obstacle | None, int]:
        """What stands in the way of a proof, and the nodes that the attempt took."""
        if self.stopped in ("tolerance", "interrupted") or prove is False:
            return "effort", 0
        enumeration = Enumeration(search := self.search, tol / 2)
        try:
            obstacle = enumeration.run(math.inf if prove else USUAL_WORK)
        except KeyboardInterrupt:
            obstacle, self.stopped = "time", "interrupted"
        if obstacle is None:
            proven = max(enumeration.ceiling + search.best.error, search.highest)
            search.ceiling = min(search.ceiling, proven)
            self.stopped = "tolerance"
        elif obstacle == "time" and self.stopped == "restarts":
            self.stopped = "time_limit"
        return obstacle, enumeration.nodes

    def result(self, tol: float, obstacle: Obstacle | None, nodes: int = 0) -> ExactDesign:
        search, inquiry, problem = self.search, self.inquiry, self.search.problem
        indices, counts, spacing = search.best.indices, search.best.counts, search.spacing
        if len(indices) and not search.allows(indices, counts):
            raise RuntimeError("the search broke a restriction; please report this")
        score, assured = worth(problem, indices, counts / problem.relaxation.unit)
        efficiency = proven_efficiency(float(np.exp(assured - search.ceiling)), 0.0)
        every = np.bincount(indices, counts, len(self.whole.caps)).astype(np.int64)
        every += 0 if self.whole.floors is None else self.whole.floors
        support, n_runs = np.flatnonzero(every), int(every.sum())
        value = problem.value(score, n_runs)
        relaxation = graded(inquiry, problem, search.relaxed, spacing=spacing)
        if spacing is not None:
            words = f", with runs at least {spacing.gap:g} apart in {spacing.name}"
            relaxation = replace(relaxation, _scope=f"{relaxation._scope}{words}")
        return ExactDesign(
            _slots=np.column_stack([support, 0 * support, every[support]]),
            n_candidates=len(every),
            candidates=relaxation.candidates,
            efficiency=efficiency,
            status=status_of(efficiency, tol, is_whole=True),
            stopped=self.stopped,
            criterion=description(problem),
            value=value,
            bound=problem.value(max(search.ceiling, score), n_runs),
            restarts=search.restarts,
            relaxation=relaxation,
            rank=relaxation.rank,
            cost=None if self.whole.budget is None else float(self.whole.costs @ every),
            _is_blocked=False,
            _conventional=None,
            repeatable=self.stopped not in ("time_limit", "interrupted"),
            nodes=nodes,
            _obstacle=obstacle or "effort",
            _outlook=GuessOutlook.of(
                inquiry, problem, support, every[support].astype(float), value
            ),
        )


def listed_whole_runs(
    inquiry: Inquiry, given: Constraints, quotas_in_runs: bool, wishes: Wishes, prove: bool | None
) -> ExactDesign:
    attempt = Attempt.of(
        inquiry, inquiry.ensemble.candidates, given, quotas_in_runs, wishes.deadline
    )
    # With time to spare the search would never end, so the proof comes after the usual effort.
    attempt.improve(wishes, DEFAULT_RESTARTS if wishes.restarts == math.inf else None)
    obstacle, nodes = attempt.proven(prove, wishes.tol)
    if wishes.restarts == math.inf and attempt.stopped == "restarts":
        attempt.stopped = attempt.search.run(math.inf, wishes.tol, wishes.seed)
    return attempt.result(wishes.tol, obstacle, nodes)
