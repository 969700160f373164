"""What the search climbs: the core's criterion on whole runs, and the kernel's view of it."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from designlab.appraisal import Appraisal, appraise
from designlab.checks import Counts, Floats, Indices
from designlab.criteria.exchange import DETERMINANT, SUBSET, Exchange
from designlab.criteria.objective import Differentiable
from designlab.criteria.targets import Targets
from designlab.errors import DesignError
from designlab.exact.layout import OWN_VALUE
from designlab.exact.ranking import Ranking
from designlab.linalg import inverse_root, orthonormal_basis, triangular_factor
from designlab.nuisance import Nuisance, within_blocks
from designlab.problem import Problem
from designlab.results import BLOCK, COUNT, ROW
from designlab.rows import scan

# A walk sees this many minimax targets at most. Every design it returns is valued on all of them.
_MAX_TARGETS = 1024
_NEW_TARGETS = 64
_WEAKEST_REGULAR = 1e-4
# The scale of a direction that the blocks absorb entirely.
_FAINTEST = 1e-6
# A design whose score is in doubt is kept only if no other can estimate what is asked.
_LAST_RESORT = 1e-60

_Runs = tuple[Floats, Indices, Floats]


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
    return orthonormal_basis(problem.objective.required, problem.space.span.noise).T


def fixed_rows(problem: Problem) -> Floats:
    """Whitened, on the scale of runs: earlier runs, the prior, and the runs that must be made."""
    if problem.relaxation.lower is None:
        return problem.space.span.whiten(problem.known)
    return problem.held * math.sqrt(problem.relaxation.unit)


class Valuation:
    """Values designs, and supplies working coordinates in which a good design has M near I.

    `existing` holds whitened rows with the information that no move changes.
    """

    def __init__(self, problem: Problem, ranking: Ranking) -> None:
        self.problem, self.nuisance = problem, problem.nuisance
        self.existing = existing = fixed_rows(problem)
        self.doubt: str | None = None
        """A warning about a design that was passed over."""
        self.required = required_directions(problem)
        self.may_be_singular = len(self.required) < problem.space.rank
        self._centre, self.to_whitened = self._coordinates(ranking)
        """T with M⁻¹ = T V⁻¹ Tᵀ, for V in working coordinates. Both are net of the blocks."""
        self._choose_loss(ranking)
        self.earlier = self._to_working(existing)
        self.working_required = np.eye(problem.space.rank)
        if self.may_be_singular:
            self.working_required = self._to_working(self.required)

    def _coordinates(self, ranking: Ranking) -> tuple[Floats, Floats]:
        """An origin for the whitened rows, and a triangle that makes V ≈ I for the relaxation."""
        space, nuisance = self.problem.space, self.nuisance
        rows, roots = space.take(ranking.support), np.sqrt(ranking.allocation)[:, None]
        if nuisance.sizes is None or nuisance.merged().n_columns == 0:
            # Half an average run gives a scale to the directions that the relaxation leaves out.
            parts = [self.existing, rows * roots, np.sqrt(0.5) * np.eye(space.rank)]
            return np.zeros(space.rank), inverse_root(np.concatenate(parts))
        # The blocks may absorb nearly all of some direction. Only what is left gives its scale.
        centre, usable = (np.average(rows, axis=0, weights=ranking.allocation), self.problem.usable)

        def centred(chunk: Floats, start: int) -> Floats:
            return (space.span.whiten(chunk) - centre) * usable[start : start + len(chunk), None]

        average_run = scan.compressed_rows(space.source, centred) / np.sqrt(usable.sum())
        net = self._net(ranking.support, 0 * ranking.support, ranking.allocation)
        parts = [net, np.sqrt(0.5) * average_run, _FAINTEST * np.eye(space.rank)]
        return centre, inverse_root(np.concatenate(parts))

    def _runs(self, rows: Indices, blocks: Indices, amounts: NDArray[Any]) -> _Runs:
        """Whitened rows, blocks and amounts, with the existing runs first, as block -1."""
        return (
            np.concatenate([self.existing, self.problem.space.take(rows)]),
            np.append(np.full(len(self.existing), -1), blocks),
            np.append(np.ones(len(self.existing)), amounts),
        )

    def _net(self, rows: Indices, blocks: Indices, amounts: NDArray[Any]) -> Floats:
        runs = self._runs(rows, blocks, amounts)
        return (
            self.nuisance.net(*runs)
            if self.nuisance.n_columns
            else runs[0] * np.sqrt(runs[2])[:, None]
        )

    @cached_property
    def whole_setting(self) -> tuple[Floats, Floats]:
        """The `setting` of all the blocks."""
        if self.nuisance.n_columns == 0:
            return np.zeros((1, self.problem.space.rank)), self.earlier.T @ self.earlier
        return self.setting(np.arange(len(self.nuisance.columns)), np.zeros((0, 3), np.int64))

    def setting(self, blocks: Indices, others: Counts) -> tuple[Floats, Floats]:
        """The shifts of these blocks, and the information in the slots of all the other blocks.

        Nuisance columns come first. The other blocks and the earlier runs share one of them:
        moving whole blocks changes nothing while the mean of all runs stays, so they are laid on
        each other.
        """
        rank, nuisance = self.problem.space.rank, self.nuisance
        assert nuisance.sizes is not None
        rows, places, amounts = self._runs(*others.T)
        rows = self._to_working(rows - self._centre)
        sizes, n_others = nuisance.sizes[blocks], int(amounts.sum())
        merged = Nuisance.of(sizes, nuisance.is_centred, n_others)
        mean = self._to_working(self._centre) + amounts @ rows / (sizes.sum() + n_others)
        mean *= nuisance.is_centred
        shared, spread = np.append(merged.existing, mean), within_blocks(rows, places, amounts)
        base = n_others * np.outer(shared, shared)
        base[-rank:, -rank:] += spread.T @ spread
        return np.column_stack([merged.columns, np.tile(mean, (len(sizes), 1))]), base

    def _choose_loss(self, ranking: Ranking) -> None:
        """Set the kernel's loss, which is offset - power × log(score)."""
        objective = self.problem.objective
        form = objective.exchange() or Exchange(OWN_VALUE, self._likeness(ranking))
        self.kind, self.n_nuisance, self.power, offset = form.loss, 0, 1, 0.0
        self._all_targets: Targets | None = None
        self.targets = self._to_working(form.contrasts)
        if form.targets is not None:
            self.targets = self._to_working(self._first_targets(form.targets))
            offset = math.log(objective.unit)
        elif self.kind == SUBSET:
            axes, triangle = np.linalg.qr(self.targets.T, mode="complete")
            self.to_whitened, self.power = self.to_whitened @ axes[:, ::-1], len(form.contrasts)
            self.n_nuisance, self.targets = len(axes) - self.power, self.targets[:0]
            offset = -2 * float(np.log(np.abs(triangle.diagonal())).sum())
        elif self.kind == DETERMINANT:
            self.power = self.problem.space.rank
            offset = -2 * float(np.log(np.abs(self.to_whitened.diagonal())).sum())
        self._offset = offset - self.power * math.log(self.problem.relaxation.unit)

    def _likeness(self, ranking: Ranking) -> Floats:
        """Contrasts whose summed variance has the criterion's gradient at the relaxed optimum."""
        objective, space = self.problem.objective, self.problem.space
        if not isinstance(objective, Differentiable):
            raise DesignError(f"{objective.description} has no exchange formula and no gradient")
        relaxed = space.take(ranking.support) * np.sqrt(ranking.allocation)[:, None]
        rows = np.concatenate([self.existing, relaxed, _FAINTEST * np.eye(space.rank)])
        contrasts = objective.gradient_witness(inverse_root(rows))[1] @ rows.T @ rows
        return np.asarray(contrasts / np.linalg.norm(self._to_working(contrasts)))

    def _first_targets(self, targets: Targets) -> Floats:
        root = triangular_factor(self.to_whitened.T).T
        if (listed := targets.listed(root, _MAX_TARGETS)) is not None:
            return listed
        self._all_targets = targets
        return np.concatenate([targets.worst(root, _MAX_TARGETS // 2), targets.spanning])

    def _to_working(self, whitened: Floats) -> Floats:
        return whitened @ self.to_whitened

    def rows(self, candidates: Indices) -> Floats:
        """These candidates in working coordinates, less their shifts. Several threads call this."""
        return self._to_working(self.problem.space.take(candidates) - self._centre)

    def loss(self, score: float) -> float:
        return self._offset - self.power * math.log(score) if score > 0 else math.inf

    def score(self, loss: float) -> float:
        """The inverse of `loss`. A loss that is not a number bounds nothing."""
        exponent = (self._offset - loss) / self.power
        return math.exp(exponent) if exponent < 700 else math.inf

    def trial(self, slots: Counts) -> Trial:
        slots = slots[np.lexsort((slots[:, ROW], slots[:, BLOCK]))]
        counts = slots[:, COUNT]
        worth = appraise(
            self.problem, slots[:, ROW], counts / self.problem.relaxation.unit, slots[:, BLOCK]
        )
        if worth.score > 0 and worth.root is not None and self._all_targets is not None:
            self._learn_targets(self._all_targets.worst(worth.root, _NEW_TARGETS))
        net = self._net(*slots.T) @ self.to_whitened
        weakest = np.linalg.eigvalsh(net.T @ net)[0]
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
