"""What a scan leaves behind, and what that proves about the scores under another witness."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from designlab.checks import Floats, Indices
from designlab.rows.scan import largest, scorer

# Covers rounding in the growth factor, and in scores that are stored as float32.
_MARGIN = 1 + 1e-6


def frozen(array: NDArray[Any]) -> NDArray[Any]:
    """The certificate relies on what is remembered here, so no solver may change it."""
    array.setflags(write=False)
    return array


def _growth(old: Floats, new: Floats) -> float:
    """The most by which any score can grow: ‖Hb‖ <= ‖H H₀⁻¹‖ ‖H₀b‖."""
    if old.shape[0] != old.shape[1]:
        return np.inf
    try:
        inverse = np.linalg.inv(old)
    except np.linalg.LinAlgError:
        return np.inf
    if not np.abs(inverse).max() < 1e6 / len(old) / np.abs(old).max():
        return np.inf
    change = new @ inverse
    return float(np.linalg.eigvalsh(change @ change.T)[-1]) * _MARGIN


@dataclass(frozen=True)
class Shortlist:
    """Whitened rows kept at hand. Under `witness`, no other row scores above `floor`."""

    witness: Floats
    indices: Indices
    rows: Floats
    floor: float

    def __post_init__(self) -> None:
        frozen(self.witness), frozen(self.indices), frozen(self.rows)

    def scores(self, witness: Floats) -> Floats:
        return scorer.get()(self.rows, witness)

    def bound_outside(self, witness: Floats) -> float:
        if self.floor == -np.inf or np.array_equal(witness, self.witness):
            return self.floor
        return max(self.floor, 1e-300) * _growth(self.witness, witness)


@dataclass(frozen=True)
class Survey:
    """Every row's score under `witness`."""

    witness: Floats
    scores: NDArray[np.float32]

    def best(self, count: int) -> tuple[Indices, float]:
        """About `count` of the best rows, and a bound on the scores of all the others."""
        stride = max(len(self.scores) // 8191, 1)
        glimpse = self.scores[::stride]
        cut = glimpse[largest(glimpse, max(count // stride, 1))].min()
        indices = np.flatnonzero(self.scores >= cut)
        if len(indices) > 2 * count:
            indices = indices[largest(self.scores[indices], count)]
        return indices, float(self.scores[indices].min()) * _MARGIN + 1e-37

    def suspects(self, witness: Floats, floor: float) -> Indices | None:
        """The rows that might score above `floor` under `witness`, unless they are too many."""
        cut = floor / _growth(self.witness, witness) / _MARGIN
        if not 1e-30 < cut < 1e30:
            return None
        is_suspect = self.scores >= cut
        n_suspects = np.count_nonzero(is_suspect)
        return np.flatnonzero(is_suspect) if 0 < n_suspects <= len(self.scores) // 4 else None
