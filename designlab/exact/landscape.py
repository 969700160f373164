"""What the search climbs: the core's criterion on whole runs, and the kernel's view of it."""

import math
from dataclasses import dataclass

import numpy as np

from designlab.appraisal import Appraisal, Evidence, appraise, appraise_rows
from designlab.checks import Floats, Indices
from designlab.criteria.determinant import SubsetDeterminant
from designlab.criteria.eigenvalue import SmallestEigenvalue
from designlab.criteria.minimax import KieferWolfowitz, LargestVariance
from designlab.criteria.targets import CandidateTargets, PairwiseTargets, Targets
from designlab.criteria.trace import Trace
from designlab.exact import layout
from designlab.exact.blocking import Blocking, usable_rows
from designlab.exact.guide import Guide
from designlab.exact.layout import BLOCK, COUNT, ROW, Counts
from designlab.linalg import inverse_root, orthonormal_basis, triangular_factor
from designlab.problem import Problem
from designlab.rows import scan

# A walk sees this many minimax targets at most. Every design it returns is valued on all of them.
_MAX_TARGETS = 1024
_NEW_TARGETS = 64
_WEAKEST_REGULAR = 1e-4
# The scale of a direction that the blocks absorb entirely.
_FAINTEST = 1e-6
# A design whose score is in doubt is kept only if no other can estimate what is asked.
_LAST_RESORT = 1e-60


@dataclass(frozen=True)
class Trial:
    """A design that meets the restrictions."""

    slots: Counts
    """One row for each distinct run: its candidate, its block and its count, in sorted order."""
    score: float
    """The criterion's score: larger is better, and 0 is not estimable."""
    is_regular: bool
    """Whether the information matrix is safely invertible."""
    worth: Appraisal


def required_directions(problem: Problem) -> Floats:
    """Orthonormal whitened rows that span what the criterion must estimate."""
    objective, noise = problem.objective, problem.space.span.noise
    if isinstance(objective, Trace):
        return orthonormal_basis(objective.required, noise).T
    if isinstance(objective, SubsetDeterminant):
        return orthonormal_basis(objective.contrasts, noise).T
    if isinstance(objective, LargestVariance):
        return orthonormal_basis(objective.targets.spanning, noise).T
    return np.eye(problem.space.rank)


class Landscape:
    """Values designs, and supplies working coordinates in which a good design has V near I.

    `existing` holds the whitened rows of the earlier runs.
    """

    def __init__(
        self, problem: Problem, blocking: Blocking, existing: Floats, guide: Guide
    ) -> None:
        self.problem = problem
        self.blocking = blocking
        self.existing = existing
        self.doubt: str | None = None
        """A warning about a design that was passed over."""
        self.required = required_directions(problem)
        rank, n_extra = problem.space.rank, blocking.n_columns
        self.may_be_singular = len(self.required) < rank
        self._centre, self._transform = self._coordinates(guide)
        self._choose_loss()
        self.shifts = (
            self._to_working(self._centre[None]) + blocking.columns @ self._transform[rank:]
        )
        self._earlier = self._to_working(existing) + blocking.existing @ self._transform[rank:]
        self.base = self._earlier.T @ self._earlier
        self.working_required = np.eye(rank + n_extra)
        if self.may_be_singular:
            self.working_required = self._to_working(self.required)

    def _coordinates(self, guide: Guide) -> tuple[Floats, Floats]:
        """An origin for the whitened rows, and a triangle that makes V ≈ I for the relaxation."""
        space, blocking = self.problem.space, self.blocking
        rows, roots = space.take(guide.support), np.sqrt(guide.allocation)[:, None]
        if blocking.sizes is None or blocking.merged().n_columns == 0:
            transform = np.eye(space.rank + blocking.n_columns)
            # Half an average run gives a scale to the directions that the relaxation leaves out.
            parts = [self.existing, rows * roots, np.sqrt(0.5) * np.eye(space.rank)]
            transform[: space.rank, : space.rank] = inverse_root(np.concatenate(parts))
            return np.zeros(space.rank), transform
        # The blocks may absorb nearly all of some direction. Only what is left gives its scale.
        centre, usable = (
            np.average(rows, axis=0, weights=guide.allocation),
            usable_rows(self.problem),
        )

        def centred(chunk: Floats, start: int) -> Floats:
            return (space.span.whiten(chunk) - centre) * usable[start : start + len(chunk), None]

        average_run = scan.compressed_rows(space.source, centred) / np.sqrt(usable.sum())
        floor = _FAINTEST * np.eye(space.rank)
        within = np.concatenate([(rows - centre) * roots, np.sqrt(0.5) * average_run, floor])
        between = np.column_stack([np.tile(centre, (len(blocking.sizes), 1)), blocking.columns])
        earlier = np.tile(blocking.existing, (len(self.existing), 1))
        parts = [
            np.pad(within, [(0, 0), (0, blocking.n_columns)]),
            between * np.sqrt(blocking.sizes)[:, None],
            np.column_stack([self.existing, earlier]),
        ]
        return centre, inverse_root(np.concatenate(parts))

    def _choose_loss(self) -> None:
        """Set the kernel's loss, which is offset - power × log(score)."""
        objective, rank = self.problem.objective, self.problem.space.rank
        self.n_nuisance, self.power, offset = 0, 1, 0.0
        self._all_targets: Targets | None = None
        if isinstance(objective, KieferWolfowitz | LargestVariance):
            self.kind = layout.WORST_TARGET
            self.targets = self._to_working(self._first_targets())
            offset = math.log(objective.value(1.0))
        elif isinstance(objective, SubsetDeterminant):
            self.kind, self.power = layout.SUBSET, len(objective.contrasts)
            axes, triangle = np.linalg.qr(self._to_working(objective.contrasts).T, mode="complete")
            self._transform = self._transform @ axes[:, ::-1]
            self.n_nuisance = len(axes) - self.power
            self.targets = np.zeros((0, len(axes)))
            offset = -2 * float(np.log(np.abs(triangle.diagonal())).sum())
        elif isinstance(objective, Trace | SmallestEigenvalue):
            self.kind = layout.TRACE if isinstance(objective, Trace) else layout.WORST_DIRECTION
            self.targets = self._to_working(objective.contrasts)
        else:
            self.kind, self.power = layout.DETERMINANT, rank
            self.targets = np.zeros((0, len(self._transform)))
            offset = -2 * float(np.log(np.abs(self._transform.diagonal())).sum())
        self._offset = offset - self.power * math.log(self.problem.region.unit)

    def _first_targets(self) -> Floats:
        objective, space = self.problem.objective, self.problem.space
        root = triangular_factor(self._transform[: space.rank].T).T
        targets = (
            objective.targets if isinstance(objective, LargestVariance) else CandidateTargets(space)
        )
        if isinstance(targets, PairwiseTargets):
            if math.comb(len(targets.points), 2) <= _MAX_TARGETS:
                first, second = np.triu_indices(len(targets.points), 1)
                return targets.points[first] - targets.points[second]
        elif len(worst := targets.worst(root, _MAX_TARGETS + 1)) <= _MAX_TARGETS:
            return worst
        self._all_targets = targets
        return np.concatenate([targets.worst(root, _MAX_TARGETS // 2), targets.spanning])

    def _to_working(self, whitened: Floats) -> Floats:
        return whitened @ self._transform[: whitened.shape[1]]

    def rows(self, candidates: Indices) -> Floats:
        """These candidates in working coordinates, less `shifts`. Several threads call this."""
        return self._to_working(self.problem.space.take(candidates) - self._centre)

    def loss(self, score: float) -> float:
        return self._offset - self.power * math.log(score) if score > 0 else math.inf

    def _appraise(self, slots: Counts, whitened: Floats) -> Appraisal:
        """The worth of these runs and the earlier ones, on the core's scale."""
        problem, blocking, n_existing = self.problem, self.blocking, len(self.existing)
        if blocking.n_columns == 0:
            return appraise(problem, slots[:, ROW], slots[:, COUNT] / problem.region.unit)
        runs = np.append(np.ones(n_existing), slots[:, COUNT].astype(float))
        roots = np.sqrt(runs / problem.region.unit)[:, None]

        def evidence() -> Evidence:
            given = np.concatenate([problem.known.head, problem.space.source.take(slots[:, ROW])])
            rows, weigh = blocking.evidence(
                given, np.append(np.full(n_existing, -1), slots[:, BLOCK]), runs
            )
            return rows, lambda each: weigh(each) / math.sqrt(problem.region.unit)

        earlier = np.tile(blocking.existing, (n_existing, 1))
        nuisance = np.concatenate([earlier, blocking.columns[slots[:, BLOCK]]]) * roots
        return appraise_rows(
            problem, np.concatenate([self.existing, whitened]) * roots, evidence, nuisance
        )

    def trial(self, slots: Counts) -> Trial:
        slots = slots[np.lexsort((slots[:, ROW], slots[:, BLOCK]))]
        whitened, counts = self.problem.space.take(slots[:, ROW]), slots[:, COUNT]
        worth = self._appraise(slots, whitened)
        if worth.score > 0 and worth.root is not None and self._all_targets is not None:
            self._learn_targets(self._all_targets.worst(worth.root, _NEW_TARGETS))
        working = self._to_working(whitened - self._centre) + self.shifts[slots[:, BLOCK]]
        weakest = np.linalg.eigvalsh(self.base + (working.T * counts) @ working)[0]
        if worth.doubt and not worth.score:
            self.doubt = worth.doubt
        score = worth.score * (_LAST_RESORT if worth.doubt else 1)
        return Trial(slots, score, bool(weakest > _WEAKEST_REGULAR**2), worth)

    def _learn_targets(self, worst: Floats) -> None:
        """Put these targets first, so that the ones that have not mattered for longest drop out."""
        targets = np.concatenate([self._to_working(worst), self.targets])
        first = np.unique(targets.round(10), axis=0, return_index=True)[1]
        self.targets = targets[np.sort(first)[:_MAX_TARGETS]]


def averaged(targets: Floats) -> Floats:
    """A few targets with the same sum of variances."""
    return np.ascontiguousarray(triangular_factor(targets))
