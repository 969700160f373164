"""A, c, I and L: sums of the variances of contrasts."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from designlab.checks import Floats
from designlab.criteria.criterion import Asked, Criterion, require_every_parameter
from designlab.criteria.exchange import TRACE, Exchange
from designlab.criteria.objective import ConeForm, Dual, Factored, Objective, Variances, widened
from designlab.errors import DesignError
from designlab.linalg import Information, directions, length, triangular_factor
from designlab.models.candidate_set import CandidateSet
from designlab.models.ensemble import Ensemble
from designlab.rows import scan
from designlab.rows.space import Space
from designlab.wording import counted


def aligned_witness(root: Floats, contrasts: Floats) -> Floats:
    """The rotation H of `root` that maximises trace(HCᵀ) (orthogonal Procrustes)."""
    left, _, right = np.linalg.svd(contrasts @ root.T, full_matrices=False)
    aligned: Floats = left @ right @ root
    return aligned


def covariance_above(cp: Any, matrix: Any, frame: Floats) -> tuple[Any, Any]:
    """A variable, and the cone that holds it above frameᵀ M⁺ frame (Schur's complement)."""
    covariance = cp.Variable((frame.shape[1],) * 2, symmetric=True)
    return covariance, cp.bmat([[matrix, frame], [frame.T, covariance]]) >> 0


class Trace(Factored):
    """φ = 1 / Σ cᵀM⁺c, with the polar trace(HCᵀ)² (Cauchy–Schwarz)."""

    is_variance = True

    def __init__(
        self,
        space: Space,
        whitened: Floats,
        description: str,
        given: Floats | None = None,
        required: Floats | None = None,
    ) -> None:
        super().__init__(space)
        if not np.count_nonzero(whitened):
            raise DesignError(f"{description}: every row is zero, so there is nothing to estimate")
        # Each contrast must be estimable, however little it adds to the sum.
        self.required = directions(whitened) if required is None else required
        if len(whitened) > space.rank:
            whitened, given = triangular_factor(whitened), None
        size = length(whitened)
        self.contrasts, self.unit, self.n_contrasts = whitened / size, size**2, len(whitened)
        self.has_line_search = self.n_contrasts == space.rank
        self.description = description
        self._given = given

    def information(self, matrix: Information) -> float:
        tolerance = self.space.span.range_tolerance
        if matrix.basis is not None and np.isinf(matrix.variances(self.required, tolerance)).any():
            return 0.0
        return 1 / float(np.vdot(solved := self.contrasts.dot(matrix.root), solved))

    def direction(self, root: Floats) -> tuple[float, Floats | None]:
        solved = (self.contrasts @ root).T
        total = float(np.vdot(solved.T, solved.T))
        return -math.log(total), solved / math.sqrt(total)

    def dual_from(self, root: Floats) -> Dual:
        return Dual(aligned_witness(root, self.contrasts))

    def polar(self, dual: Dual) -> float:
        return float(np.vdot(dual.witness, self.contrasts)) ** 2

    def published(self, dual: Dual) -> tuple[Floats, Floats]:
        if self._given is not None:
            return dual.witness, self._given.copy()
        return dual.witness, self.space.span.unwhiten(self.contrasts * math.sqrt(self.unit))

    def single_contrast(self) -> Floats | None:
        return self.contrasts[0] if self.n_contrasts == 1 else None

    def ascent_form(self) -> Floats:
        return np.ascontiguousarray(self.contrasts)

    def cone_form(self, cp: Any, matrix: Any, basis: Floats) -> ConeForm:
        frame = (self.contrasts @ basis).T
        covariance, block = covariance_above(cp, matrix, frame / np.linalg.norm(frame, 2))
        return ConeForm(cp.Minimize(cp.trace(covariance)), [block], self.dual_from)

    def exchange(self) -> Exchange:
        return Exchange(TRACE, self.contrasts)

    def beside_nuisance(self, wider: Space, spanning: Floats) -> Objective:
        extra = (
            widened(self, self.published(Dual(self.contrasts))[1], wider).shape[1]
            - spanning.shape[1]
        )
        # The contrasts of I are exact only when whitened, so actual rows carry them across.
        shares = np.linalg.lstsq(self.space.span.whiten(spanning).T, self.contrasts.T)[0].T
        whitened = shares @ wider.span.whiten(np.pad(spanning, [(0, 0), (0, extra)]))
        return Trace(wider, whitened * math.sqrt(self.unit), self.description)


class CoefficientVariances(Trace):
    def conventional(
        self, candidates: CandidateSet, value: float, variances: Variances | None = None
    ) -> float | None:
        if variances is None or not candidates.has_conventional_scale:
            return None
        return self.space.rank / float(variances(candidates.levels.orthonormal_terms).sum())


class AOptimal(Criterion):
    def _bind(self, candidates: CandidateSet, space: Space, constrained: bool) -> Objective:
        require_every_parameter(space, "A")
        return CoefficientVariances(space, space.span.whitener, "A", np.eye(space.rank))

    def _under(self, ensemble: Ensemble) -> Asked:
        return Asked("A", ensemble.identity(), is_variance=True)


class BalancedAOptimal(AOptimal):
    """A, with no level of a category singled out."""

    _depends_on_coding = False
    _coding_note = (
        "A codes categories orthonormally, like -1 and 1. Name the criterion A to grade the 0/1 "
        "terms that solve optimises."
    )

    def _bind(self, candidates: CandidateSet, space: Space, constrained: bool) -> Objective:
        if not candidates.levels.has_reference:
            return super()._bind(candidates, space, constrained)
        terms = candidates.levels.orthonormal_terms
        return CoefficientVariances(space, space.whiten_estimable(terms, "A"), "A", terms)


@dataclass(frozen=True, eq=False)
class COptimal(Criterion):
    """Minimise cᵀM⁺c, the variance of one contrast. The optimal M is often singular.

    With a `Candidates`, `c` may be text over the names of its terms, such as "a - b".
    """

    c: Any

    def _bind(self, candidates: CandidateSet, space: Space, constrained: bool) -> Objective:
        contrast = _single(candidates.contrasts(self.c, "c"))
        return Trace(space, space.whiten_estimable(contrast, "the contrast"), "c", contrast)

    def _under(self, ensemble: Ensemble) -> Asked:
        return Asked("c", _single(ensemble.contrasts(self.c, "c")), is_variance=True)


def _single(contrasts: Floats) -> Floats:
    if contrasts.shape[-2] > 1:
        raise DesignError(f"c must be one vector, not {contrasts.shape[-2]} rows; use LOptimal")
    return contrasts


@dataclass(frozen=True, eq=False)
class LOptimal(Criterion):
    """Minimise Σ cᵀM⁺c over several contrasts c, one per row, given as numbers or as text."""

    contrasts: Any

    def _bind(self, candidates: CandidateSet, space: Space, constrained: bool) -> Objective:
        contrasts = candidates.contrasts(self.contrasts, "contrasts")
        description = f"L for {counted(len(contrasts), 'contrast')}"
        whitened = space.whiten_estimable(contrasts, "the contrast")
        return Trace(space, whitened, description, contrasts)

    def _under(self, ensemble: Ensemble) -> Asked:
        contrasts = ensemble.contrasts(self.contrasts, "contrasts")
        return Asked(f"L for {counted(contrasts.shape[1], 'contrast')}", contrasts, True)


@dataclass(frozen=True, eq=False)
class IOptimal(Criterion):
    """Minimise the variance of prediction, averaged over a region.

    `region` is None for the candidates or their region, "box" for the whole box of a
    `Candidates`' factors, or other rows: features, or a frame in natural units.
    """

    region: Any = None

    _depends_on_coding = False

    @property
    def _covers_all_candidates(self) -> bool:
        return self.region is None

    def _bind(self, candidates: CandidateSet, space: Space, constrained: bool) -> Objective:
        if self.region is None and candidates.over_region is not None:
            rows, is_sampled = candidates.over_region.moments
            description = "I over the region" + ", estimated from a sample of it" * is_sampled
            return Trace(space, space.span.whiten(rows) / np.sqrt(len(rows)), description)
        if self.region is None:
            whitened = scan.moment_rows(space.source, space.span)
            return Trace(space, whitened, "I over the candidates", required=np.eye(space.rank))
        if not isinstance(self.region, str):
            rows = candidates.predictions(self.region, "region")
            description = f"I over {len(rows)} given row{'s' * (len(rows) > 1)}"
        elif self.region != "box":
            raise DesignError(f'region must be None, "box" or rows, not {self.region!r}')
        elif candidates.public is None:
            raise DesignError('region="box" needs a Candidates: a plain array has no factors')
        else:
            rows, description = candidates.public.box_rows(), "I over the box of the factors"
        whitened = space.whiten_estimable(rows, "the prediction in the region")
        return Trace(space, whitened / np.sqrt(len(rows)), description)

    def _under(self, ensemble: Ensemble) -> Asked:
        rows, words = ensemble.predictions(self.region)
        # A rotation keeps the sum, and leaves no row that is all rounding and so in no span.
        turn = np.linalg.qr(np.random.default_rng(0).standard_normal((rows.shape[1],) * 2))[0]
        return Asked(f"I over {words}", turn @ rows, is_variance=True, is_condensed=True)
