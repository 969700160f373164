"""What runs at any points of a region are worth, and how to slide them to be worth more."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from designlab.checks import Counts, Floats, Indices
from designlab.criteria.exchange import WORST_DIRECTION, WORST_TARGET
from designlab.criteria.objective import Differentiable
from designlab.linalg import Information, inverse_root, squared_norms
from designlab.models.region.model import RegionModel
from designlab.models.region.region import Region
from designlab.models.region.settling import distinct
from designlab.problem import Problem
from designlab.regions.climbing import climbed
from designlab.regions.summits import peaks
from designlab.results import BLOCK, COUNT

# A largest variance is lowered through p-norms of the variances, with these powers in turn.
_ROUGH_POWERS = (16, 128)
_FINE_POWERS = (128, 1024, 8192, 8192)
_MOST_TARGETS = 4096


@dataclass(frozen=True)
class Runs:
    points: Floats
    amounts: Floats
    blocks: Indices

    @classmethod
    def of(cls, points: Floats, amounts: Floats | None = None) -> Self:
        ones = np.ones(len(points))
        return cls(points, ones if amounts is None else amounts, np.zeros(len(points), np.intp))

    @classmethod
    def in_slots(cls, points: Floats, slots: Counts) -> Self:
        """With one point for each slot."""
        return cls(points, slots[:, COUNT].astype(float), slots[:, BLOCK].astype(np.intp))

    def at(self, points: Floats) -> Self:
        return replace(self, points=points)

    def __add__(self, other: Self) -> Self:
        return type(self)(
            *map(np.concatenate, zip(vars(self).values(), vars(other).values(), strict=True))
        )

    def one_by_one(self) -> Self:
        each = np.repeat(np.arange(len(self.points)), self.amounts.astype(np.intp))
        return type(self)(self.points[each], np.ones(len(each)), self.blocks[each])

    def merged(self) -> Self:
        """Each setting once in each block, and in order."""
        keys, places = np.unique(
            np.column_stack([self.blocks, self.points]), axis=0, return_inverse=True
        )
        amounts = np.bincount(places.ravel(), self.amounts).astype(float)
        return type(self)(keys[:, 1:], amounts, keys[:, 0].astype(np.intp))


class Worth:
    """`problem` is posed on the probe, and `fixed` runs are a part of every design."""

    def __init__(self, model: RegionModel, problem: Problem, fixed: Runs | None = None) -> None:
        self.model, self.problem = model, problem
        self.fixed = fixed = fixed or Runs.of(model.probe[:0])
        span, nuisance, unit = problem.space.span, problem.nuisance, problem.relaxation.unit
        roots = np.sqrt(np.append(np.ones(len(problem.known)), fixed.amounts) / unit)[:, None]
        self.known = np.vstack([problem.known.head, model.rows(fixed.points)]) * roots
        earlier = np.tile(nuisance.existing, (len(problem.known), 1))
        self.known_blocks = np.vstack([earlier, nuisance.columns[fixed.blocks]]) * roots
        self._held, self._whitener = span.whiten(self.known), span.whitener
        self.form = problem.objective.exchange()
        self.is_smooth = self.form is None or self.form.loss < WORST_TARGET

    def _net(self, runs: Runs, rows: Floats) -> Floats:
        """Whitened and weighted rows, the known ones first, less what the blocks explain."""
        roots = np.sqrt(runs.amounts / self.problem.relaxation.unit)[:, None]
        weighted = np.vstack([self._held, rows @ self._whitener * roots])
        if self.problem.nuisance.n_columns == 0:
            return weighted
        columns = np.vstack([self.known_blocks, self.problem.nuisance.columns[runs.blocks] * roots])
        return np.asarray(weighted - columns @ np.linalg.lstsq(columns, weighted)[0])

    def _matrix(self, runs: Runs) -> Information:
        net = self._net(runs, self.model.rows(runs.points))
        # Blocks leave rounding error, which must not pass for information.
        net = net * (squared_norms(net) > 1e-22)[:, None]
        return Information.of(net, max(self.problem.space.span.noise, 1e-10))

    def worst_points(self, runs: Runs) -> Floats:
        """If the criterion is the largest variance: where that may be, other than on the probe."""
        if not self.problem.objective.is_worst_candidate:
            return runs.points[:0]
        if (matrix := self._matrix(runs)).basis is not None:
            return runs.points[:0]
        return peaks(self.model, (self._whitener @ matrix.root).T, runs.points[:100])

    def score(self, runs: Runs, is_rough: bool = False) -> float:
        """A rough one takes the largest variance over the probe alone."""
        matrix = self._matrix(runs)
        score = self.problem.objective.score(matrix)
        if is_rough or score == 0 or len(worst := self.worst_points(runs)) == 0:
            return score
        largest = squared_norms(self.model.rows(worst) @ self._whitener @ matrix.root).max()
        return min(score, self.problem.objective.score_for(float(largest)))

    def _softened(self, root: Floats, targets: Floats, power: float) -> tuple[float, Floats]:
        """`gradient_witness` for a p-norm of the variances, or of the covariance's eigenvalues."""
        mapped = targets @ root
        if self.form is not None and self.form.loss == WORST_DIRECTION:
            _, strengths, axes = np.linalg.svd(mapped, full_matrices=False)
            mapped = strengths[:, None] * axes
        variances = squared_norms(mapped)
        top = variances.max()
        counts = variances > top * math.exp(-30 / power)
        shares = (variances[counts] / top) ** power
        scales = np.sqrt(shares / shares.sum() / variances[counts])[:, None]
        return -math.log(top) - math.log(shares.sum()) / power, mapped[counts] * scales @ root.T

    def _slid(
        self,
        region: Region,
        runs: Runs,
        targets: Floats | None,
        power: float,
        tol: float,
        deadline: float,
    ) -> Runs:
        objective, count = self.problem.objective, len(runs.points)
        roots = np.sqrt(runs.amounts / self.problem.relaxation.unit)[:, None]

        def merit(rows: Floats) -> tuple[float, Floats]:
            net = self._net(runs, rows)
            if targets is None:
                assert isinstance(objective, Differentiable)
                value, witness = objective.gradient_witness(inverse_root(net))
            else:
                value, witness = self._softened(inverse_root(net), targets, power)
            pull = net[len(self._held) :] * roots @ (witness.T @ witness) @ self._whitener.T
            return count * value, 2 * count * pull

        n_steps = 25 if tol > 1e-8 else 200
        return runs.at(climbed(region, self.model.rows, merit, runs.points, tol, n_steps, deadline))

    def polished(
        self,
        runs: Runs,
        is_rough: bool = False,
        deadline: float = math.inf,
        is_stepwise: bool = False,
    ) -> Runs:
        """With the sliding factors near a local optimum. The caller checks that it is better."""
        region = self.model.region.stepwise if is_stepwise else self.model.region
        if len(region.sliding) == 0 or self._matrix(runs).basis is not None:
            return runs
        if self.is_smooth or self.form is None:
            return self._slid(region, runs, None, 0, 1e-7 if is_rough else 1e-13, deadline)
        found = runs.points[:0]
        for power in _ROUGH_POWERS if is_rough else _FINE_POWERS:
            targets, matrix = self.form.contrasts, self._matrix(runs)
            if matrix.basis is not None:
                break
            if self.form.targets is not None:
                targets = self.form.targets.worst(matrix.root, 2 * _MOST_TARGETS)
            if not is_rough:
                found = distinct(self.model.region, np.vstack([found, self.worst_points(runs)]))
                targets = np.vstack([targets, self.model.rows(found) @ self._whitener])
            runs = self._slid(region, runs, targets, power, 1e-6 if is_rough else 1e-9, deadline)
        return runs
