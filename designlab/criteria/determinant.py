"""D, and Ds: the volume of the confidence ellipsoid of all parameters, or of some contrasts."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import lapack

from designlab.checks import Floats
from designlab.criteria.criterion import Asked, Criterion
from designlab.criteria.exchange import DETERMINANT, SUBSET, Exchange
from designlab.criteria.objective import ConeForm, Dual, Factored, Objective, Variances, widened
from designlab.errors import DesignError
from designlab.linalg import Information, Span, triangular_factor
from designlab.models.candidate_set import CandidateSet
from designlab.models.ensemble import Ensemble
from designlab.rows.space import Space
from designlab.wording import counted


def _mean_log_square(triangle: Floats) -> float:
    return 2 * float(np.add.reduce(np.log(np.abs(triangle.diagonal())))) / len(triangle)


def _determinant_polar(square: Floats) -> float:
    if square.shape[0] != square.shape[1]:
        return 0.0
    factors, _, is_singular = lapack.dgetrf(square)
    return 0.0 if is_singular else len(square) * float(np.exp(_mean_log_square(factors)))


def _volume_form(objective: Objective, cp: Any, matrix: Any, frame: Floats) -> ConeForm:
    part = cp.Variable((frame.shape[1],) * 2, symmetric=True)
    fits = matrix - frame @ part @ frame.T >> 0
    return ConeForm(cp.Maximize(cp.log_det(part)), [fits], objective.dual_from)


class Determinant(Factored):
    """φ = det(M)^(1/r), with the polar r det(N)^(1/r)."""

    description = "D"
    is_shown_by_variances = has_line_search = True

    def __init__(self, space: Space) -> None:
        super().__init__(space)
        self.curvature, self.contrasts = space.rank, self.required
        self.unit = float(np.exp(space.span.log_volume / space.rank))

    def information(self, matrix: Information) -> float:
        return float(np.exp(-_mean_log_square(matrix.root))) if matrix.basis is None else 0.0

    def direction(self, root: Floats) -> tuple[float, Floats | None]:
        return -_mean_log_square(root), None

    def polar(self, dual: Dual) -> float:
        return _determinant_polar(dual.witness)

    def ascent_form(self) -> Floats:
        return self.contrasts[:0]

    def cone_form(self, cp: Any, matrix: Any, basis: Floats) -> ConeForm:
        return _volume_form(self, cp, matrix, self.contrasts)

    def exchange(self) -> Exchange:
        return Exchange(DETERMINANT, self.contrasts[:0])

    def beside_nuisance(self, wider: Space, spanning: Floats) -> Objective | None:
        if self.space.rank < self.space.source.n_columns:
            return None
        return SubsetDeterminant(wider, widened(self, self.contrasts, wider))

    def conventional(
        self, candidates: CandidateSet, value: float, variances: Variances | None = None
    ) -> float | None:
        return (
            candidates.levels.conventional_d(value) if candidates.has_conventional_scale else None
        )


class SubsetDeterminant(Factored):
    """φ = det(C M⁺ Cᵀ)^(-1/q), with the polar q |det HCᵀ|^(2/q)."""

    def __init__(self, space: Space, contrasts: Floats) -> None:
        super().__init__(space)
        space.require_estimable(contrasts, "the contrast")
        kept = contrasts[:, space.span.kept]
        independence = Span.of((kept / Span.of(kept).scale).T)
        if independence.rank < len(contrasts):
            names = [f"contrast {row}" for row in range(len(contrasts))]
            dependent = min(set(range(len(contrasts))) - set(independence.kept))
            raise DesignError(
                "Ds needs linearly independent contrasts, but "
                f"{independence.relation(dependent, names)}; drop one of them, or use LOptimal"
            )
        # Only the contrasts' span decides the design, so an orthonormal basis replaces them.
        self.contrasts, transform = space.span.orthonormalised(contrasts)
        self.unit, self.required = float(np.exp(_mean_log_square(transform))), self.contrasts
        self._given = contrasts
        self.curvature = self.n_contrasts = len(contrasts)
        self.description = f"Ds for {counted(len(contrasts), 'contrast')}"

    def information(self, matrix: Information) -> float:
        variances = matrix.variances(self.contrasts, self.space.span.range_tolerance)
        if np.isinf(variances).any() or matrix.root.shape[1] < self.n_contrasts:
            return 0.0
        return float(np.exp(-_mean_log_square(triangular_factor((self.contrasts @ matrix.root).T))))

    def direction(self, root: Floats) -> tuple[float, Floats | None]:
        basis, triangle = np.linalg.qr((self.contrasts @ root).T)
        return -_mean_log_square(triangle), basis / np.sqrt(self.n_contrasts)

    def dual_from(self, root: Floats) -> Dual:
        return Dual(np.linalg.qr(root @ self.contrasts.T)[0].T @ root)

    def polar(self, dual: Dual) -> float:
        return _determinant_polar(dual.witness @ self.contrasts.T)

    def published(self, dual: Dual) -> tuple[Floats, Floats]:
        return dual.witness, self._given.copy()

    def single_contrast(self) -> Floats | None:
        return self.contrasts[0] if self.n_contrasts == 1 else None

    def cone_form(self, cp: Any, matrix: Any, basis: Floats) -> ConeForm:
        return _volume_form(self, cp, matrix, np.linalg.qr((self.contrasts @ basis).T)[0])

    def exchange(self) -> Exchange:
        return Exchange(SUBSET, self.contrasts)

    def beside_nuisance(self, wider: Space, spanning: Floats) -> Objective:
        return SubsetDeterminant(wider, widened(self, self._given, wider))


class DOptimal(Criterion):
    _covers_all_candidates = True
    _depends_on_coding = False

    def _bind(self, candidates: CandidateSet, space: Space, constrained: bool) -> Objective:
        return Determinant(space)

    def _under(self, ensemble: Ensemble) -> Asked:
        return self._by_variances

    @property
    def _by_variances(self) -> Asked:
        return Asked("D", None, is_variance=False)


@dataclass(frozen=True, eq=False)
class DsOptimal(Criterion):
    """Maximise det(C M⁺ Cᵀ)^(-1/q) for q linearly independent contrasts C, one per row.

    With a `Candidates`, a contrast may be text over the names of its terms, such as "a - b".
    """

    contrasts: Any

    def _bind(self, candidates: CandidateSet, space: Space, constrained: bool) -> Objective:
        return SubsetDeterminant(space, candidates.contrasts(self.contrasts, "contrasts"))

    def _under(self, ensemble: Ensemble) -> Asked:
        contrasts = ensemble.contrasts(self.contrasts, "contrasts")
        return Asked(f"Ds for {counted(contrasts.shape[1], 'contrast')}", contrasts, False)
