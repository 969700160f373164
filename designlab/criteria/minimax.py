"""G, and minimax variance: the largest variance among a set of targets."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np

from designlab.checks import Floats
from designlab.criteria.criterion import Asked, Criterion
from designlab.criteria.determinant import Determinant
from designlab.criteria.exchange import WORST_TARGET, Exchange
from designlab.criteria.objective import ConeForm, Dual, Objective, Variances, WorstOfTargets
from designlab.criteria.targets import CandidateTargets, ListedTargets, PairwiseTargets, Targets
from designlab.criteria.trace import aligned_witness, covariance_above
from designlab.errors import DesignError
from designlab.linalg import (
    Information,
    distinct_rows,
    highest,
    orthonormal_basis,
    outer_products,
    squared_norms,
    triangular_factor,
)
from designlab.models.candidate_set import CandidateSet
from designlab.precise import Split
from designlab.rows.selection import choose_violators
from designlab.rows.shortlist import frozen
from designlab.rows.space import Space
from designlab.ties import leading

MAX_PAIRWISE_POINTS = 1_000_000
_TARGETS_SEARCHED = 8192
_MODELLED_AT_ONCE = 200


class LargestVariance(WorstOfTargets):
    """φ = 1 / max yᵀM⁺y. Any mixture of the targets gives a sum of variances that bounds it."""

    is_variance = True

    def __init__(self, space: Space, targets: Targets, description: str) -> None:
        super().__init__(space)
        self.required = targets.spanning
        if len(self.required) == 0:
            raise DesignError(f"{description}: all are zero, so there is nothing to estimate")
        self.targets = targets
        self.description = description
        self._batch = max(space.rank * (space.rank + 1) // 2, 32)
        first = targets.listed(identity := np.eye(space.rank), _MODELLED_AT_ONCE)
        first = targets.worst(identity, self._batch) if first is None else first
        first = np.concatenate([self.required, first])
        self._size = float(np.sqrt(squared_norms(first).max()))
        self.unit, self.modelled = self._size**2, frozen(distinct_rows(first) / self._size)
        self._lists = [self.modelled]
        self._searched: tuple[Floats, Floats] | None = None

    def information(self, matrix: Information) -> float:
        if np.isinf(matrix.variances(self.required, self.space.span.range_tolerance)).any():
            return 0.0
        return 1 / float(self._worst(matrix)[1].max())

    def _worst(self, matrix: Information) -> tuple[Floats, Floats]:
        """The worst targets and their variances. A search is dear, so the last one is kept."""
        if self._searched is None or not np.array_equal(self._searched[0], matrix.root):
            worst = self.targets.worst(matrix.root, _TARGETS_SEARCHED) / self._size
            self._searched = matrix.root.copy(), frozen(worst)
        return self._searched[1], squared_norms(self._searched[1] @ matrix.root)

    def sharpen(self, matrix: Information) -> bool:
        variances = squared_norms(self.modelled @ matrix.root)
        worst, scores = self._worst(matrix)
        violators = np.flatnonzero(scores > variances.max() * (1 + 1e-10))
        if len(violators) == 0:
            return False
        binding = self.modelled[variances > 0.9 * variances.max()]
        chosen = choose_violators(
            violators, scores, worst.__getitem__, binding, matrix.root, self._batch
        )
        kept = self.modelled[leading(variances, 8 * self._batch)]
        parts = [self.required / self._size, kept, worst[chosen]]
        self.modelled = frozen(distinct_rows(np.concatenate(parts)))
        self._lists.append(self.modelled)
        return True

    def dual_from(self, root: Floats, probabilities: Floats | None = None) -> Dual:
        """`probabilities` are over the modelled targets, and uniform by default."""
        shares = np.ones(len(self.modelled)) if probabilities is None else probabilities
        return self.vetted(Dual(root, mixture=(len(self._lists) - 1, shares)))

    def dual_of(self, solved: Floats, probabilities: Floats, multipliers: Floats) -> Dual:

        factors = np.sqrt(probabilities / probabilities.sum())[:, None]
        basis, triangle = np.linalg.qr(self.modelled * factors)
        mixture = len(self._lists) - 1, probabilities
        return Dual(basis.T @ (solved * factors), multipliers, triangle, mixture)

    def _mixed_targets(self, dual: Dual) -> Floats:
        """Targets times the square roots of their probabilities."""
        assert dual.mixture is not None
        targets, shares = self._lists[dual.mixture[0]], dual.mixture[1]
        shares = shares.clip(0) if shares.max() > 0 else np.ones(len(targets))
        return np.asarray((targets * np.sqrt(shares / shares.sum())[:, None])[shares > 0])

    def vetted(self, dual: Dual) -> Dual:
        contrasts = triangular_factor(self._mixed_targets(dual))
        return replace(dual, witness=aligned_witness(dual.witness, contrasts), contrasts=contrasts)

    def polar(self, dual: Dual) -> float:
        assert dual.contrasts is not None
        return float((dual.witness * dual.contrasts).sum()) ** 2

    def published(self, dual: Dual) -> tuple[Floats, Floats | None]:
        mixture = self._mixed_targets(dual)
        mixture = mixture[mixture.any(axis=1)]
        return aligned_witness(dual.witness, mixture), self.space.span.unwhiten(
            mixture * self._size
        )

    def cone_form(self, cp: Any, matrix: Any, basis: Floats) -> ConeForm:
        frame = orthonormal_basis(self.modelled @ basis, self.space.span.noise)
        covariance, block = covariance_above(cp, matrix, frame)
        targets, level = self.modelled @ basis @ frame, cp.Variable()
        targets /= np.sqrt(squared_norms(targets).max())
        below = outer_products(targets) @ cp.vec(covariance, order="C") <= level
        return ConeForm(
            cp.Minimize(level),
            [block, below],
            lambda root: self.dual_from(root, np.atleast_1d(below.dual_value)),
        )

    def exchange(self) -> Exchange:
        return Exchange(WORST_TARGET, self.modelled[:0], self.targets)


class _OverCandidates(Objective):
    is_shown_by_variances = is_worst_candidate = True

    def conventional(
        self, candidates: CandidateSet, value: float, variances: Variances | None = None
    ) -> float | None:
        return None if variances is None else self.space.rank / value


class LargestCandidateVariance(_OverCandidates, LargestVariance):
    """G under constraints."""


class KieferWolfowitz(_OverCandidates, Determinant):
    """G without constraints: solved as D, graded by the largest variance, whose optimum is r."""

    description, is_variance = "G", True

    def __init__(self, space: Space) -> None:
        super().__init__(space)
        self.unit = 1.0

    def score(self, matrix: Information) -> float:
        if matrix.basis is not None:
            return 0.0
        return 1 / highest(self.space.strongest(matrix.root.T)[1])

    def ceiling(self, peak: float, dual: Dual) -> float:
        return 1 / self.space.rank

    def known_dual(self) -> Dual:
        return Dual(self.space.shortlist.witness)

    def exchange(self) -> Exchange:
        return Exchange(WORST_TARGET, self.contrasts[:0], CandidateTargets(self.space))

    def beside_nuisance(self, wider: Space, spanning: Floats) -> None:
        return None


@dataclass(frozen=True, eq=False)
class MinimaxVariance(Criterion):
    """Minimise the largest yᵀM⁺y over the targets y, which need not be candidates.

    `targets` holds feature rows, contrasts as text, or a frame in natural units; None stands for
    the candidates. With `pairwise`, the targets are the differences of any two of those rows.
    """

    targets: Any = None
    _: KW_ONLY
    pairwise: bool = False

    _searches_targets = True

    @property
    def _depends_on_coding(self) -> bool:
        return self.targets is not None or self.pairwise

    @property
    def _by_variances(self) -> Asked | None:
        return None if self._depends_on_coding else Asked("G", None, is_variance=True)

    @property
    def _covers_all_candidates(self) -> bool:
        return self.targets is None

    def _bind(self, candidates: CandidateSet, space: Space, constrained: bool) -> Objective:
        if self.targets is None and not self.pairwise:
            if constrained:
                return LargestCandidateVariance(space, CandidateTargets(space), "G")
            return KieferWolfowitz(space)
        if self.targets is None:
            candidates.require_listed("pairwise, without targets,")
            _require_pairable(space.n_rows)
            rows = space.source.chunk(0, space.n_rows)
        elif hasattr(self.targets, "columns"):
            rows = candidates.predictions(self.targets, "targets")
        else:
            rows = candidates.contrasts(self.targets, "targets")
        if not self.pairwise:
            listed = ListedTargets(space.whiten_estimable(rows, "the target"))
            return LargestVariance(space, listed, f"minimax variance over {len(rows)} targets")
        _require_pairable(len(rows))
        differences = Split.difference(rows, rows[0])
        if self.targets is not None:
            name, sizes = "the difference from the first target", np.abs(rows) + np.abs(rows[0])
            space.require_estimable(differences, name, sizes)
        points = space.span.whiten(differences)
        description = f"minimax variance over the differences of {len(rows)} rows"
        return LargestVariance(space, PairwiseTargets(points), description)


def _require_pairable(n_points: int) -> None:
    if n_points > MAX_PAIRWISE_POINTS:
        raise DesignError(
            f"pairwise differences of {n_points:,} rows: the limit is {MAX_PAIRWISE_POINTS:,} rows"
        )
