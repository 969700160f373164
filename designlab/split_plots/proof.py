"""A ceiling on every design in given plots, over all the candidates or the whole region."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from designlab import ties
from designlab.checks import Floats, Indices
from designlab.clock import Clock
from designlab.criteria.objective import Dual
from designlab.linalg import squared_norms
from designlab.models.region.polynomial import Polynomial, coded
from designlab.models.region.settling import distinct
from designlab.regions.cover import Cover
from designlab.regions.grading import grid_scope
from designlab.regions.summits import apart, log_score, summits
from designlab.results import Coverage
from designlab.split_plots.centres import centre_monomials
from designlab.split_plots.ground import keys_of
from designlab.split_plots.relaxation import (
    Fractions,
    GroupMeans,
    Kinds,
    Regression,
    relaxation_on,
)
from designlab.split_plots.task import Task

# In multiplications: for one solve of the relaxation.
_WORK = 3e9
_LEAST_STEPS, _MOST_STEPS = 40, 1500
_MOST_ROUNDS = 6
_CLOSE_ENOUGH = 5e-4
_STARTS = 150


@dataclass(frozen=True)
class Ceiling:
    score: float
    peak: float
    relaxation: Fractions
    points: Floats
    weights: Floats
    """Of the points, over all kinds of plot."""


class Prover:
    """Over a region, a plot's centre is a polynomial in its factors, so the score is one too."""

    def __init__(self, task: Task) -> None:
        self._task, self._ground, self._span = task, task.ground, task.problem.space.span

    @cached_property
    def _monomials(self) -> list[Polynomial]:
        assert self._ground.model is not None
        return [centre_monomials(self._ground.model, axes) for axes in self._ground.held]

    def _features(self, points: Floats) -> list[Floats]:
        """The model's, and then each stratum's monomials."""
        assert self._ground.model is not None
        at = coded(self._ground.model.region, self._monomials[0].n_labels > 0, points)
        return [self._ground.rows(points), *(each.at(at) for each in self._monomials)]

    @cached_property
    def _cover(self) -> Cover | None:
        model = self._ground.model
        if model is None or model.is_whole or model.polynomial is None:
            return None
        return Cover.of(model, None, model.polynomial.beside(self._monomials))

    @property
    def coverage(self) -> Coverage:
        if not self._ground.is_whole and self._cover is None:
            return "grid"
        return "candidates" if self._ground.candidates.over_region is None else "region"

    @property
    def narrower_scope(self) -> str | None:
        """In words, what the proof covers, if that is less than the candidates' scope."""
        model = self._ground.model
        return grid_scope(model) if model and self.coverage == "grid" else None

    def _first_points(self) -> Floats:
        """The score is convex along a free factor of degree 1, so only its ends are of use."""
        model, points = self._ground.model, self._ground.points
        if self._cover is None or model is None or model.polynomial is None:
            return points
        region, is_affine = model.region, model.polynomial.powers.max(axis=0) <= 1
        is_affine &= model.polynomial.n_labels == 0
        is_affine[region.conditioned] = False
        shares = (points - region.low) / region.widths
        is_high = shares + np.random.default_rng(0).uniform(-0.1, 0.1, points.shape) > 0.5
        return distinct(
            region, np.where(is_affine, np.where(is_high, region.high, region.low), points)
        )

    def _witnesses(self, found: Fractions, kinds: Kinds) -> list[Floats]:
        """For each kind of plot, the one whose plain score on all the features is that of a run."""
        own, stacked = found.witness @ self._span.whitener.T, []
        for kappas, centres in zip(kinds.kappas, found.centres, strict=True):
            slopes = [-found.witness @ each.T for each in centres]
            blocks = [
                [own, *(each * (at == part) for at, each in enumerate(slopes, 1))]
                for part in range(len(kappas))
            ]
            stacked.append(
                np.vstack([np.hstack(b) * k**0.5 for b, k in zip(blocks, kappas, strict=True)])
            )
        return stacked

    def _higher(self, points: Floats, found: Fractions, kinds: Kinds) -> tuple[Floats, Floats]:
        """Local maxima of the scores, and the largest for each kind of plot."""
        assert self._ground.model is not None
        region, new, peaks = self._ground.model.region, [], []

        def features(at: Floats) -> Floats:
            return np.hstack(self._features(at))

        for witness, scores in zip(self._witnesses(found, kinds), found.scores, strict=True):
            starts = points[apart(region, points, np.log(scores + 1e-300), _STARTS)]
            new.append(summits(region, features, log_score(witness), starts))
            peaks.append(squared_norms(features(new[-1]) @ witness.T).max(initial=scores.max()))
        return distinct(region, np.vstack(new)), np.array(peaks)

    def _listed(self, points: Floats) -> tuple[Floats, list[GroupMeans | Regression]]:
        """Whitened rows, and for each stratum the way to its centres."""
        ground = self._ground
        if ground.is_whole:
            rows = self._span.whiten(ground.listed_rows)
            return rows, [GroupMeans(keys_of(points, axes)) for axes in ground.held]
        rows, *columns = self._features(points)
        return self._span.whiten(rows), [Regression(each) for each in columns]

    @property
    def _is_bent(self) -> bool:
        """Whether a condition names a plot's factor, which gives the centres a high degree."""
        model = self._ground.model
        return model is not None and bool({*self._ground.held[-1]} & {*model.region.conditioned})

    def _kept(self, scores: Floats, weights: Floats) -> Indices:
        """A cover needs no list, but centres that bend go astray in its gaps."""
        if self._cover is None or self._is_bent:
            return np.arange(len(weights))
        shares, rank = (scores / scores.max(axis=1, keepdims=True)).max(axis=0), self._span.rank
        return np.union1d(ties.leading(shares, 30 * rank), np.flatnonzero(weights > 1e-4 / rank))

    def ceiling(
        self,
        ratios: Sequence[float],
        tol: float,
        clock: Clock,
        effort: float = 1.0,
        near: Ceiling | None = None,
        runs: Floats | None = None,
    ) -> Ceiling:
        """It starts from the weights of a ceiling that is `near`. The `runs` are always covered."""
        task, ground, span = self._task, self._ground, self._span
        kinds, held = Kinds.of(task.grouping, ratios), task.held(ratios)
        points = self._first_points() if near is None else near.points
        logs = np.zeros(len(points)) if near is None else np.log(near.weights + 0.02 / len(points))
        added = points[:0] if runs is None or ground.is_whole else runs
        work = effort * _WORK / (1 if ground.is_whole else 3)
        for rounds_left in reversed(range(math.ceil(_MOST_ROUNDS * effort))):
            points = np.vstack([points, added])
            logs = np.append(logs, np.full(len(added), np.median(np.sort(logs)[-span.rank :]) - 1))
            (rows, centring), start = self._listed(points), np.tile(logs, (len(kinds.shares), 1))
            per_step = kinds.kappas.size * rows.size * (span.rank + 20) + 1e6
            n_steps = int(np.clip(work / per_step, _LEAST_STEPS, _MOST_STEPS))
            found = relaxation_on(
                task.objective, rows, held, kinds, centring, start, tol / 4, n_steps, clock
            )
            peaks, weights = found.scores.max(axis=1), kinds.shares @ np.exp(found.logs)
            if ground.is_whole:
                break
            proven = found.information / found.ceiling * (kinds.shares @ peaks)
            added, peaks = self._higher(points, found, kinds)
            gap = 1 - proven / (kinds.shares @ peaks)
            # A very small gap is worth closing, since a design may then be proven the best.
            is_close = gap < tol / 2 or _CLOSE_ENOUGH / 5 < gap < _CLOSE_ENOUGH
            if is_close or clock.expired or not rounds_left:
                break
            kept = self._kept(found.scores, weights)
            points, logs = points[kept], np.log(weights[kept] + 1e-4 / len(kept))
        if self._cover is not None:
            slack = max(tol, 1 - found.information / found.ceiling) / 4
            if self._is_bent:  # the last digits would take ten times as long
                slack, effort = max(slack, _CLOSE_ENOUGH), min(effort, 0.3)
            each = zip(self._witnesses(found, kinds), peaks[:, None], strict=True)
            peaks = np.concatenate(
                [self._cover.bounds(*pair, slack, effort / len(peaks)) for pair in each]
            )
        peak = kinds.shares @ peaks + np.square(held @ found.witness.T).sum()
        length = math.sqrt(squared_norms(rows).max() + np.square(held).sum())
        slip = (span.rounding_error + 1e-14) * float(np.linalg.norm(found.witness)) * length
        peak = (math.sqrt(peak) + slip) ** 2
        score = task.objective.ceiling(peak, Dual(found.witness))
        return Ceiling(score, peak, found, points, weights)
