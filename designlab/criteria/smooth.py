"""The user's own criterion, known only by its value and gradient.

A concave φ that is homogeneous of degree 1 lies below each of its tangents: φ(M) <= trace(GM), for
the gradient G anywhere. That is the whole proof, so it is tried out wherever it is relied on.
"""

import itertools
import math
from abc import abstractmethod
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from designlab.checks import Floats, real_array
from designlab.criteria.criterion import Criterion, require_every_parameter
from designlab.criteria.objective import Differentiable, Dual, Objective
from designlab.errors import DesignError
from designlab.linalg import EPS, Information
from designlab.models.candidate_set import CandidateSet
from designlab.rows.space import Space

# More noise than this is no longer rounding that a bound can allow for.
_MOST_NOISE = 1e-3
_SCALINGS = (0.3, 0.7, 1.9, 5.3)


class SmoothCriterion(Criterion):
    """Subclass this with a `value` and its `gradient`, to optimise a criterion of your own.

    The value must be positive, concave and homogeneous of degree 1, and larger for better designs.
    Concavity is tested only at some points, so the proof assumes it. Both methods get a regular
    (d, d) information matrix in the candidates' own columns; a singular design is worth 0.
    """

    @abstractmethod
    def value(self, information: Floats) -> float:
        """φ(M)."""

    @abstractmethod
    def gradient(self, information: Floats) -> ArrayLike:
        """The symmetric (d, d) matrix G with φ(M + X) ≈ φ(M) + trace(GX)."""

    def _bind(self, candidates: CandidateSet, space: Space, constrained: bool) -> Objective:
        require_every_parameter(space, type(self).__name__)
        return OwnObjective(space, self)


class OwnObjective(Differentiable):
    def __init__(self, space: Space, criterion: SmoothCriterion) -> None:
        super().__init__(space)
        self._criterion, self._name = criterion, type(criterion).__name__
        self.description = f"{self._name} (assumed concave)"
        self._unwhitener = space.span.unwhiten(np.eye(space.rank))

    def require_provable(self) -> None:
        self._require_tangent(np.eye(self.space.rank))

    def _factor(self, root: Floats) -> Floats:
        """F with FᵀF = M, in the caller's coordinates."""
        return np.linalg.solve(root, self._unwhitener).astype(float)

    def _call(self, method: str, factor: Floats, shape: tuple[int, ...]) -> Any:
        name = f"{self._name}.{method}"
        try:
            with np.errstate(all="ignore"):
                result = real_array(
                    getattr(self._criterion, method)(factor.T @ factor), f"the result of {name}"
                )
        except np.linalg.LinAlgError:  # M is too nearly singular for the user's own arithmetic
            return np.full(shape, np.nan)
        if result.shape != shape:
            wanted = f"the shape {shape}" if shape else "one number"
            raise DesignError(f"{name} must return {wanted}, not the shape {result.shape}")
        return result.astype(float)

    def _value(self, factor: Floats) -> float:
        value = float(self._call("value", factor, ()))
        return value if 0 < value < np.inf else 0.0

    def _gradient(self, factor: Floats) -> Floats:
        """In coordinates where M is the identity."""
        with np.errstate(all="ignore"):
            gradient = factor @ self._call("gradient", factor, factor.shape) @ factor.T
            return np.asarray((gradient + gradient.T) / 2)

    def information(self, matrix: Information) -> float:
        return self._value(self._factor(matrix.root)) if matrix.basis is None else 0.0

    def gradient_witness(self, root: Floats) -> tuple[float, Floats]:
        factor = self._factor(root)
        value, gradient = self._value(factor), self._gradient(factor)
        if not (value and np.isfinite(gradient).all()):
            return -np.inf, root.T / math.sqrt(len(root))
        shares, axes = np.linalg.eigh(gradient / value)
        return math.log(value), (root @ axes * np.sqrt(shares.clip(0))).T

    def dual_from(self, root: Floats) -> Dual:
        return self.tangent(root.T)

    def vetted(self, dual: Dual) -> Dual:
        """Where the user's arithmetic has broken down, the uniform design offers a weaker proof."""
        anchor = dual.anchor
        if anchor is None or not self.rounding(anchor) <= _MOST_NOISE:
            anchor = np.eye(self.space.rank)
        self._require_tangent(anchor)
        return replace(self.tangent(anchor), multipliers=dual.multipliers)

    def polar(self, dual: Dual) -> float:
        assert dual.anchor is not None
        value = self._value(self._factor(dual.anchor))
        return 1 / value if value else 0.0

    def ceiling(self, peak: float, dual: Dual) -> float:
        assert dual.anchor is not None
        return super().ceiling(peak, dual) * (1 + self.rounding(dual.anchor))

    def rounding(self, root: Floats) -> float:
        """Measured: a multiple of M rounds differently, and must give the same answers."""
        factor = self._factor(root)
        value, gradient = self._value(factor), self._gradient(factor)
        if not (value and np.isfinite(gradient).all()):
            return 1.0
        misses = [
            abs(self._value(c * factor) / c**2 - value)
            + np.linalg.norm(self._gradient(c * factor) / c**2 - gradient)
            for c in _SCALINGS
        ]
        return float(np.fmin(8 * (np.max(misses) / value + EPS * len(root)), 1))

    def _require_tangent(self, root: Floats) -> None:
        factor, noise, rank = self._factor(root), self.rounding(root), len(root)
        value, gradient = self._value(factor), self._gradient(factor)
        if not (value and np.isfinite(gradient).all()):
            method, wanted = ("gradient", "finite") if value else ("value", "positive and finite")
            raise DesignError(
                f"{self._name}.{method} must be {wanted} for a regular M, and raise no LinAlgError"
            )
        if not noise <= _MOST_NOISE:
            raise DesignError(
                f"{self._name} must be larger for better designs: doubling M must double its value "
                "and keep its gradient, as for det(M)**(1/d) but not log det(M). If that is so, "
                "rounding has spoilt it: centre and scale the columns"
            )
        # Euler's identity. A tangent that passed above the value would hide a wrong direction.
        if abs((ratio := np.trace(gradient) / value) - 1) > 4 * noise * rank:
            raise DesignError(
                f"{self._name}.gradient is no tangent to its value: trace(GM) must equal the "
                f"value, but is {ratio:.9g} times that"
            )
        draws = np.random.default_rng(0).standard_normal((6, rank, rank))
        changes = [np.eye(rank), *(draw + draw.T for draw in draws)]
        steps = itertools.product(changes, (1e-6, 1e-4, 1e-2, 0.3, 0.99), (1, -1))
        moved = [np.eye(rank) + sign * t * x / np.linalg.norm(x, 2) for x, t, sign in steps]
        for matrix in *moved, *(draw @ draw.T / rank + 0.01 * np.eye(rank) for draw in draws):
            other = np.linalg.cholesky(matrix).T @ factor
            excess = (self._value(other) - float(np.vdot(gradient, matrix))) / value
            # The other matrix may be the worse conditioned of the two.
            if excess > 4 * noise * np.linalg.cond(matrix):
                raise DesignError(
                    f"{self._name} rises above its own tangent, by a share of {excess:.1e}, so no "
                    "bound can be proven: either its value is not concave in M, or its gradient is "
                    "not the derivative of that value"
                )
