"""The losses for which the compiled search has an exchange formula."""

from dataclasses import dataclass

from designlab.checks import Floats
from designlab.criteria.targets import Targets

# V is the information matrix, and K holds the contrasts or targets, one per row.
DETERMINANT = 0  # -log det V
SUBSET = 1  # log det K V⁻¹ Kᵀ
TRACE = 2  # log trace(K V⁻¹ Kᵀ)
WORST_TARGET = 3  # log of the largest diagonal entry of K V⁻¹ Kᵀ
WORST_DIRECTION = 4  # log of its largest eigenvalue


@dataclass(frozen=True)
class Exchange:
    loss: int
    contrasts: Floats
    """K, scaled so that the loss is a multiple of -log φ."""
    targets: Targets | None = None
    """Takes the place of K, in the scale of the value, where there may be too many to list."""
