"""Actions with covariates and a group, and the linear model of their biased feedback."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

import designlab as dl
from designlab import checks

Floats = NDArray[np.float64]
Counts = NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class Actions:
    """k actions whose feedback is aᵀθ = xᵀγ + ω_g, with Σ ω_g = 0 over the groups.

    `codes` (groups × bias columns) gives each group's bias in terms of the last entries of θ.
    Two groups are coded -1 and +1 in sorted order, and a lone group is coded +1.
    """

    covariates: Floats
    labels: tuple[Hashable, ...]
    membership: Counts
    codes: Floats
    features: Floats

    @classmethod
    def of(cls, covariates: ArrayLike, groups: ArrayLike) -> "Actions":
        rows = checks.finite_matrix(covariates, "covariates").copy()
        labels, membership = _sorted_labels(groups, len(rows))
        free = len(labels) - 1
        codes = np.vstack([-np.ones(free), np.eye(free)]) if free else np.ones((1, 1))
        return cls(rows, labels, membership, codes, np.hstack([rows, codes[membership]]))

    @property
    def groups(self) -> NDArray[np.object_]:
        """Each action's label."""
        return np.array(self.labels, dtype=object)[self.membership]

    @property
    def reward_rows(self) -> Floats:
        """Rows r with rᵀθ = the reward. A lone group's bias stays in: it shifts all alike."""
        if len(self.labels) == 1:
            return self.features
        return np.pad(self.covariates, [(0, 0), (0, self.codes.shape[1])])

    @property
    def bias_rows(self) -> Floats:
        """One row b per group, with bᵀθ = ω_g."""
        return np.hstack([np.zeros((len(self.codes), self.covariates.shape[1])), self.codes])

    @property
    def identifiable(self) -> bool:
        """Whether feedback can tell the rewards of different groups apart from their biases."""
        return len(self.labels) == 1 or bool(
            dl.Precision(self.features).estimable(self.bias_rows).all()
        )

    @property
    def has_spare(self) -> bool:
        """Whether there are more actions than the model can fit exactly."""
        return bool(dl.Precision(self.features).rank < len(self.features))

    def require_identifiable(self) -> None:
        if not self.identifiable:
            raise dl.NotEstimableError(
                "the bias cannot be identified: the group is a linear function of the covariates, "
                "so no feedback can tell a biased evaluator from a better group. Remove the "
                "covariates that encode the group, or add actions in which the groups overlap"
            )

    def require_two_groups(self, what: str) -> None:
        if len(self.labels) > 2:
            raise dl.DesignError(
                f"{what} is defined for at most two groups, but there are {len(self.labels)}; "
                "InformationDirectedSampling takes any number"
            )


def whitening(features: Floats) -> Floats:
    """W (d × rank) such that the rows of `features @ W` have the identity as mean outer product."""
    return np.asarray(dl.Precision(features).covariance_factor * np.sqrt(len(features)))


def _sorted_labels(groups: ArrayLike, n_actions: int) -> tuple[tuple[Hashable, ...], Counts]:
    given = np.asarray(groups, dtype=object)
    if given.shape != (n_actions,):
        raise dl.DesignError(
            f"groups must hold one label for each of the {n_actions} actions, "
            f"but the shape is {given.shape}"
        )
    values = [value.item() if isinstance(value, np.generic) else value for value in given]
    for position, value in enumerate(values):
        # NaN is unequal to itself, and pandas' NA compares to NA.
        if value is None or (value == value) is not True:
            raise dl.DesignError(f"groups: no label at position {position} (counting from 0)")
    try:
        labels = tuple(sorted(set(values)))
    except TypeError as error:
        raise dl.DesignError(f"groups must be all text or all numbers: {error}") from None
    position_of = {label: position for position, label in enumerate(labels)}
    return labels, np.array([position_of[value] for value in values], dtype=np.int64)
