"""Kiefer's Φp: a power mean of the eigenvalues of M, which runs from D through A to E."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from designlab.checks import Floats, positive_number
from designlab.criteria.criterion import Criterion, require_every_parameter
from designlab.criteria.objective import Differentiable, Dual, Objective
from designlab.errors import DesignError
from designlab.linalg import EPS, Information
from designlab.models.candidate_set import CandidateSet
from designlab.rows.space import Space

# Newton's method needs no help up to this power.
_FIRST_POWER = 25
_MOST_ROUNDING = 1e-3


def _log_mean(logs: Floats, power: float) -> Any:
    """The log of the power mean of exp(logs), along the last axis. No power overflows it."""
    top = logs.max(axis=-1, keepdims=True)
    with np.errstate(over="ignore"):
        return top[..., 0] + np.log1p(np.expm1(power * (logs - top)).mean(axis=-1)) / power


def _log_squares(strengths: Floats) -> Floats:
    return 2 * np.log(np.maximum(strengths, 1e-300))


class PowerMean(Differentiable):
    """φ = (trace(M⁻ᵖ)/r)^(-1/p), with the polar r (trace(N^q)/r)^(1/q) for q = p/(p + 1)."""

    def __init__(self, space: Space, power: float) -> None:
        super().__init__(space)
        size = float(np.linalg.norm(space.span.whitener, 2))
        self._parameters, self.unit = space.span.whitener / size, size**-2
        self._power, self.description = power, f"phi with p = {power:g}"

    def eased(self, stage: int) -> Differentiable:
        power = _FIRST_POWER * 3.0**stage
        return self if power >= self._power else PowerMean(self.space, power)

    def _spectrum(self, root: Floats) -> tuple[Floats, Floats, Floats]:
        """Logs of the eigenvalues of M⁻¹, largest first; their shares of log φ; and their axes."""
        _, strengths, axes = np.linalg.svd(self._parameters @ root)
        logs = _log_squares(strengths)
        with np.errstate(over="ignore"):
            shares = np.exp(self._power * (logs - logs[0]))
        return logs, shares / shares.sum(), axes.T

    def informations(self, roots: Floats) -> Floats:
        strengths = np.linalg.svdvals(self._parameters @ roots)
        return np.asarray(np.exp(-_log_mean(_log_squares(strengths), self._power)))

    def information(self, matrix: Information) -> float:
        return float(self.informations(matrix.root)) if matrix.basis is None else 0.0

    def gradient_witness(self, root: Floats) -> tuple[float, Floats]:
        logs, shares, axes = self._spectrum(root)
        return -float(_log_mean(logs, self._power)), (root @ axes * np.sqrt(shares)).T

    def hessian_factor(self, root: Floats, rows: Floats) -> Floats:
        """By the Daleckii–Krein formula, in which each pair of eigenvalues has its own weight."""
        logs, shares, axes = self._spectrum(root)
        rows, (first, second), steep = rows @ axes, np.triu_indices(len(root), 1), self._power + 1
        gaps = np.maximum(logs[first] - logs[second], 1e-100)
        weights = 2 * shares[first] * np.expm1(-steep * gaps) / np.expm1(-gaps)
        squares = rows**2
        spread = math.sqrt(steep) * squares - (math.sqrt(steep) - 1) * (squares @ shares)[:, None]
        pairs = rows[:, first] * rows[:, second] * np.sqrt(weights)
        return np.hstack([spread * np.sqrt(shares), pairs])

    def _worst_logs(self, matrix: Floats, sign: int) -> Floats:
        """Each singular value may be off by a share of the largest, which a small p magnifies."""
        strengths = np.linalg.svdvals(matrix)
        return _log_squares(strengths + sign * 4 * EPS * len(strengths) * strengths[0])

    def rounding(self, root: Floats) -> float:
        high, low = (self._worst_logs(self._parameters @ root, sign) for sign in (1, -1))
        return -math.expm1(_log_mean(low, self._power) - _log_mean(high, self._power))

    def require_provable(self) -> None:
        if self.rounding(np.eye(self.space.rank)) > _MOST_ROUNDING:
            raise DesignError(
                "the columns differ so much in scale that rounding spoils phi with p = "
                f"{self._power:g}; centre and scale them, or use a larger p, or D"
            )

    def polar(self, dual: Dual) -> float:
        if dual.witness.shape != self._parameters.shape:
            return 0.0
        logs = self._worst_logs(dual.witness @ self._parameters.T, -1)
        return len(logs) * math.exp(_log_mean(logs, self._power / (self._power + 1)))


@dataclass(frozen=True)
class PhiOptimal(Criterion):
    """Maximise (trace(M⁻ᵖ)/r)^(-1/p), for p > 0. It nears D as p falls, is A at 1, and nears E.

    The certificate's witness H proves value <= peak / (r (trace((HᵀH)^q)/r)^(1/q)), q = p/(p + 1).
    """

    p: float

    def __post_init__(self) -> None:
        if not 1e-100 <= positive_number(self.p, "p") <= 1e100:
            raise DesignError(f"p must lie between 1e-100 and 1e100, not {self.p:g}; use D or E")

    def _bind(self, candidates: CandidateSet, space: Space, constrained: bool) -> Objective:
        require_every_parameter(space, "phi")
        return PowerMean(space, float(self.p))
