"""A, c, I and L: sums of the variances of contrasts."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from designlab.checks import Floats
from designlab.criteria.objective import Criterion, Dual, Objective, SmoothObjective
from designlab.errors import DesignError
from designlab.linalg import Information, directions, triangular_factor
from designlab.rows import scan
from designlab.rows.inputs import Inputs
from designlab.rows.space import Space


def aligned_witness(root: Floats, contrasts: Floats) -> Floats:
    """The rotation H of `root` that maximises trace(HCᵀ) (orthogonal Procrustes)."""
    left, _, right = np.linalg.svd(contrasts @ root.T, full_matrices=False)
    aligned: Floats = left @ right @ root
    return aligned


class Trace(SmoothObjective):
    """φ = 1 / Σ cᵀM⁺c, with the polar trace(HCᵀ)² (Cauchy–Schwarz)."""

    curvature = 0.0

    def __init__(
        self,
        space: Space,
        whitened: Floats,
        description: str,
        given: Floats | None = None,
        required: Floats | None = None,
    ) -> None:
        super().__init__(space)
        if not whitened.any():
            raise DesignError(f"{description}: every row is zero, so there is nothing to estimate")
        # Each contrast must be estimable, however little it adds to the sum.
        self.required = directions(whitened) if required is None else required
        if len(whitened) > space.rank:
            whitened, given = triangular_factor(whitened), None
        self._unit = float(np.linalg.norm(whitened))
        self.contrasts = whitened / self._unit
        self.n_contrasts = len(whitened)
        self.description = description
        self._given = given

    def information(self, matrix: Information) -> float:
        tolerance = self.space.span.range_tolerance
        if matrix.basis is not None and np.isinf(matrix.variances(self.required, tolerance)).any():
            return 0.0
        return 1 / float(np.square(self.contrasts @ matrix.root).sum())

    def direction(self, root: Floats) -> tuple[float, Floats | None]:
        solved = (self.contrasts @ root).T
        total = float(np.vdot(solved.T, solved.T))
        return -math.log(total), solved / math.sqrt(total)

    def dual_from(self, root: Floats) -> Dual:
        return Dual(aligned_witness(root, self.contrasts))

    def polar(self, dual: Dual) -> float:
        return float(np.vdot(dual.witness, self.contrasts)) ** 2

    def value(self, information: float) -> float:
        return self._unit**2 / information if information else np.inf

    def published(self, dual: Dual) -> tuple[Floats, Floats]:
        if self._given is not None:
            return dual.witness, self._given.copy()
        return dual.witness, self.space.span.unwhiten(self.contrasts * self._unit)


def require_every_parameter(space: Space, criterion: str) -> None:
    space.whiten_estimable(
        np.eye(space.source.n_columns), f"{criterion} needs every parameter, but one of them"
    )


class AOptimal(Criterion):
    def _bind(self, inputs: Inputs, space: Space, constrained: bool) -> Objective:
        require_every_parameter(space, "A")
        return Trace(space, space.span.whitener, "A", np.eye(space.rank))


@dataclass(frozen=True, eq=False)
class COptimal(Criterion):
    """Minimise cᵀM⁺c, the variance of one contrast. The optimal M is often singular.

    With a `Candidates`, `c` may be text over the names of its terms, such as "a - b".
    """

    c: Any

    def _bind(self, inputs: Inputs, space: Space, constrained: bool) -> Objective:
        contrast = inputs.contrasts(self.c, "c")
        if len(contrast) > 1:
            raise DesignError(f"c must be one vector, not {len(contrast)} rows; use LOptimal")
        return Trace(space, space.whiten_estimable(contrast, "the contrast"), "c", contrast)


@dataclass(frozen=True, eq=False)
class LOptimal(Criterion):
    """Minimise Σ cᵀM⁺c over several contrasts c, one per row, given as numbers or as text."""

    contrasts: Any

    def _bind(self, inputs: Inputs, space: Space, constrained: bool) -> Objective:
        contrasts = inputs.contrasts(self.contrasts, "contrasts")
        description = f"L for {len(contrasts)} contrast{'s' * (len(contrasts) > 1)}"
        whitened = space.whiten_estimable(contrasts, "the contrast")
        return Trace(space, whitened, description, contrasts)


@dataclass(frozen=True, eq=False)
class IOptimal(Criterion):
    """Minimise the variance of prediction, averaged over a region.

    `region` is None for the candidates, "box" for the whole box of a `Candidates`' factors, or
    other rows: features, or a frame in natural units.
    """

    region: Any = None

    @property
    def _covers_all_candidates(self) -> bool:
        return self.region is None

    def _bind(self, inputs: Inputs, space: Space, constrained: bool) -> Objective:
        if self.region is None:
            whitened = scan.moment_rows(space.source, space.span)
            return Trace(space, whitened, "I over the candidates", required=np.eye(space.rank))
        if not isinstance(self.region, str):
            rows = inputs.predictions(self.region, "region")
            description = f"I over {len(rows)} given row{'s' * (len(rows) > 1)}"
        elif self.region != "box":
            raise DesignError(f'region must be None, "box" or rows, not {self.region!r}')
        elif inputs.model is None:
            raise DesignError('region="box" needs a Candidates: a plain array has no factors')
        else:
            rows, description = inputs.model.box_rows(), "I over the box of the factors"
        whitened = space.whiten_estimable(rows, "the prediction in the region")
        return Trace(space, whitened / np.sqrt(len(rows)), description)
