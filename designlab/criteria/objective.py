"""What solvers and the certificate need from a criterion.

Every criterion is an information function φ(M): concave, homogeneous of degree 1, and larger for
better designs. Its polar φ° satisfies φ(M) φ°(N) <= trace(MN) for all M and N >= 0 (Pukelsheim's
polarity theorem). So any witness H, with N = HᵀH, proves

    φ(M) <= max ‖Ha‖² / φ°(HᵀH)    for every design M on the candidates a.

Everything here is in whitened coordinates; `value` converts to the caller's.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field

import numpy as np

from designlab.checks import Floats
from designlab.linalg import Information
from designlab.rows.inputs import Inputs
from designlab.rows.space import Space


@dataclass(frozen=True)
class Dual:
    """A proposed proof. It need not be right: a poor one only gives a weak bound."""

    witness: Floats
    multipliers: Floats = field(default_factory=lambda: np.zeros(0))
    """One per linear constraint."""
    contrasts: Floats | None = None
    """For minimax variance: a few rows with the same outer products as the mixture of targets."""
    mixture: tuple[int, Floats] | None = None
    """Which of the objective's lists of targets is mixed, and with what probabilities."""


class Objective(ABC):
    """A criterion bound to particular candidates."""

    description: str

    def __init__(self, space: Space) -> None:
        self.space = space

    @abstractmethod
    def information(self, matrix: Information) -> float:
        """φ(M), which is 0 when M cannot estimate what the criterion asks."""

    @abstractmethod
    def polar(self, dual: Dual) -> float:
        """A lower bound on φ°(HᵀH)."""

    @abstractmethod
    def value(self, information: float) -> float:
        """The criterion's value as users know it."""

    def dual_from(self, root: Floats) -> Dual:
        """A proposed proof from any matrix with rootᵀ root = N."""
        return Dual(root)

    def score_for(self, value: float) -> float:
        """The inverse of `value`, which is a multiple of its argument or of the reciprocal."""
        unit = self.value(1.0)
        return value / unit if self.value(2.0) > unit else unit / value if value else np.inf

    def vetted(self, dual: Dual) -> Dual:
        """The proof with every part that is not the solver's to choose built afresh."""
        return dual

    def published(self, dual: Dual) -> tuple[Floats, Floats | None]:
        """The certificate's whitened witness, and its contrasts in the caller's coordinates."""
        return dual.witness, None

    def score(self, matrix: Information) -> float:
        """What a finished design is graded by: `information`, unless that only stands in for it."""
        return self.information(matrix)

    def ceiling(self, peak: float, dual: Dual) -> float:
        """A bound on the score of every design M with trace(H M Hᵀ) <= peak."""
        polar = self.polar(dual)
        return peak / polar if polar > 0 else np.inf

    def sharpen(self, matrix: Information) -> bool:
        """Bring into the working model whatever this design shows is missing from it."""
        return False


class SmoothObjective(Objective):
    """An objective that is twice differentiable where M is regular.

    With M⁻¹ = W Wᵀ, U = rows @ W and P = U @ J for the J that `direction` returns, log φ has the
    gradient diag(PPᵀ) in the weights, and Newton's matrix is PPᵀ ∘ (2 UUᵀ - curvature PPᵀ).
    """

    curvature: float
    n_contrasts: int

    @abstractmethod
    def direction(self, root: Floats) -> tuple[float, Floats | None]:
        """log φ, and J of unit Frobenius norm. None stands for the identity over √rank."""

    def gradient_witness(self, root: Floats) -> tuple[float, Floats]:
        """log φ, and the H for which ‖Hb‖² is its derivative in the weight of the row b."""
        log_information, direction = self.direction(root)
        if direction is None:
            return log_information, root.T / np.sqrt(len(root))
        return log_information, (root @ direction).T


class Criterion(ABC):
    """What a design should be good for."""

    @abstractmethod
    def _bind(self, inputs: Inputs, space: Space, constrained: bool) -> Objective: ...

    @property
    def _covers_all_candidates(self) -> bool:
        """Whether the criterion is about the candidates' whole span, rather than a given part."""
        return False
