"""What solvers and the certificate need from a criterion.

Every criterion is an information function φ(M): concave, homogeneous of degree 1, and larger for
better designs. Its polar φ° satisfies φ(M) φ°(N) <= trace(MN) for all M and N >= 0 (Pukelsheim's
polarity theorem). So any witness H, with N = HᵀH, proves

    φ(M) <= max ‖Ha‖² / φ°(HᵀH)    for every design M on the candidates a.

An objective must give its value and polar. The rest is optional: a solver asks for what it needs,
and refuses without it. Everything here is in whitened coordinates; `value` converts to the
caller's.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from designlab.checks import Floats
from designlab.criteria.exchange import Exchange
from designlab.errors import DesignError, NotEstimableError
from designlab.linalg import Information
from designlab.models.candidate_set import CandidateSet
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
    anchor: Floats | None = None
    """If the witness is a gradient: a root of the M⁻¹ at which it was taken."""


@dataclass(frozen=True)
class ConeForm:
    """A cvxpy goal and its constraints, of which the first has M in its top left corner."""

    goal: Any
    constraints: list[Any]
    dual: Callable[[Floats], Dual]
    """The proof, once these are solved, from a root of the first constraint's multiplier."""


Variances = Callable[[Floats], Floats]
"""A design's variances per run, for contrasts in the caller's coordinates."""

_STEP = 1e-6


class Objective(ABC):
    """A criterion bound to particular candidates."""

    description: str
    is_variance = False
    """Whether smaller values are better."""
    is_shown_by_variances = False
    """Whether the candidates' variances aᵀM⁻¹a say as much of a design as its certificate."""
    is_worst_candidate = False
    """Whether its value is the largest variance of a candidate, or of any point of a region."""
    has_line_search = False
    """Whether a rank-one step has a closed form, as Frank–Wolfe needs."""

    def __init__(self, space: Space) -> None:
        self.space = space
        self.unit = 1.0
        """The value at φ = 1."""
        self.required = np.eye(space.rank)
        """Rows that span what a design must be able to estimate."""

    @abstractmethod
    def information(self, matrix: Information) -> float:
        """φ(M), which is 0 when M cannot estimate what the criterion asks."""

    @abstractmethod
    def polar(self, dual: Dual) -> float:
        """A lower bound on φ°(HᵀH)."""

    def value(self, information: float) -> float:
        """The criterion's value as users know it."""
        if self.is_variance:
            return self.unit / information if information else np.inf
        return self.unit * information

    def dual_from(self, root: Floats) -> Dual:
        """A proposed proof from any matrix with rootᵀ root = N."""
        return Dual(root)

    def score_for(self, value: float) -> float:
        """The inverse of `value`."""
        return self.value(value) if self.is_variance else value / self.unit

    def rounding(self, root: Floats) -> float:
        """The relative error that the criterion's own arithmetic may add to φ at this root."""
        return 0.0

    def require_provable(self) -> None:
        """Refuse a problem on which no bound could be trusted. It is asked once, not per design."""
        return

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

    def known_dual(self) -> Dual | None:
        """A proof that is tight without any solve."""
        return None

    def single_contrast(self) -> Floats | None:
        """The c for which φ is a multiple of 1 / cᵀM⁺c, as Elfving's linear program needs."""
        return None

    def ascent_form(self) -> Floats | None:
        """The rows C if φ is 1 / trace(CM⁺Cᵀ), and no rows if it is det(M)^(1/r)."""
        return None

    def cone_form(self, cp: Any, matrix: Any, basis: Floats) -> ConeForm:
        """`cp` is cvxpy. `matrix` is M in coordinates where a whitened row b is b @ basis."""
        raise DesignError(
            f'a cone solver needs a cone form, and {self.description} has none; use solver="auto"'
        )

    def exchange(self) -> Exchange | None:
        """A formula for the effect of exchanging two runs. Without one, the search is slow."""
        return None

    def beside_nuisance(self, wider: Space, spanning: Floats) -> "Objective | None":
        """The same criterion once more columns follow the model's, or None if it has no such form.

        `spanning` holds rows of the model that span it.
        """
        return None

    def conventional(
        self, candidates: CandidateSet, value: float, variances: Variances | None = None
    ) -> float | None:
        """The efficiency against an orthogonal design of ±1s, if other programs quote one.

        Without `variances` it is for a search's own summary, where they quote fewer.
        """
        return None


class Differentiable(Objective):
    """An objective with a gradient where M is regular. Each `root` is a W with WWᵀ = M⁻¹."""

    curvature = 0.0
    """In Newton's matrix, where that is `Factored`."""

    def __init__(self, space: Space) -> None:
        super().__init__(space)
        self.n_contrasts = space.rank

    @abstractmethod
    def gradient_witness(self, root: Floats) -> tuple[float, Floats]:
        """log φ, and the H for which ‖Hb‖² is its derivative in the weight of the row b."""

    def tangent(self, root: Floats) -> Dual:
        """The proof that a design offers of itself."""
        return Dual(self.gradient_witness(root)[1], anchor=root)

    def eased(self, stage: int) -> "Differentiable":
        """A stand-in that bends less sharply, and nears this one as the stage rises from 0."""
        return self

    def informations(self, roots: Floats) -> Floats:
        """φ for each of a stack of roots."""
        return np.array([self.information(Information(root, None)) for root in roots])

    def hessian_factor(self, root: Floats, rows: Floats) -> Floats:
        """F such that FFᵀ is minus the Hessian of log φ in the weights of the rows b = rows @ W⁻¹.

        By default, from differences of the gradient along the directions that these rows span.
        """
        first, second = np.triu_indices(len(root))
        stretch = np.where(first == second, 1, math.sqrt(2))

        def gradient(direction: Floats) -> Floats:
            change = np.zeros_like(root)
            change[first, second] = change[second, first] = _STEP * direction / stretch
            moved = root @ np.linalg.inv(np.linalg.cholesky(np.eye(len(root)) + change)).T
            witness = np.linalg.solve(root, self.gradient_witness(moved)[1].T)
            return np.asarray((witness @ witness.T)[first, second] * stretch)

        basis, coordinates = np.linalg.qr((rows[:, first] * rows[:, second] * stretch).T)
        centre = gradient(0 * stretch)
        responses = np.array([centre - gradient(direction) for direction in basis.T]) @ basis
        curvatures, axes = np.linalg.eigh((responses + responses.T) / (2 * _STEP))
        return np.asarray(coordinates.T @ axes * np.sqrt(curvatures.clip(0)))


class Factored(Differentiable):
    """An objective whose Hessian has a short form, in which Newton's method is fastest.

    With U = rows @ W and P = U @ J for the J that `direction` returns, log φ has the gradient
    diag(PPᵀ) in the weights, and Newton's matrix is PPᵀ ∘ (2 UUᵀ - curvature PPᵀ).
    """

    contrasts: Floats

    @abstractmethod
    def direction(self, root: Floats) -> tuple[float, Floats | None]:
        """log φ, and J of unit Frobenius norm. None stands for the identity over √rank."""

    def gradient_witness(self, root: Floats) -> tuple[float, Floats]:
        log_information, direction = self.direction(root)
        if direction is None:
            return log_information, root.T / np.sqrt(len(root))
        return log_information, (root @ direction).T


class WorstOfDirections(Objective):
    """φ = 1 / the largest eigenvalue of C M⁻¹ Cᵀ, for the rows C of `contrasts`."""

    contrasts: Floats


class WorstOfTargets(Objective):
    """φ = 1 / the largest of many variances yᵀM⁺y."""

    modelled: Floats
    """The targets y that solvers see; `sharpen` adds to them."""

    @abstractmethod
    def dual_of(self, solved: Floats, probabilities: Floats, multipliers: Floats) -> Dual:
        """A proof from an estimate of M⁺y for each modelled target y, on few rows."""


def widened(objective: Objective, contrasts: Floats, wider: Space) -> Floats:
    """The contrasts with zeros for the nuisance columns, if they can be told from those."""
    padded = np.pad(contrasts, [(0, 0), (0, wider.source.n_columns - contrasts.shape[1])])
    if not wider.span.contains(padded).all():
        raise NotEstimableError(
            f"no design in blocks can estimate what {objective.description} asks for: on the "
            "candidates that may be run, it cannot be told from the effects of the blocks. "
            "Add candidates, or leave out the blocks"
        )
    return padded
