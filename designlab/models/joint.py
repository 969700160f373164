"""A run that returns several measurements, and so brings several rows of information."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from designlab.checks import Floats, real_array, require_finite
from designlab.errors import DesignError
from designlab.models.model import Model
from designlab.names import matching_names
from designlab.tables.columns import setting_text
from designlab.wording import listing

MULTINOMIAL = "multinomial"
# A smaller probability may be all rounding, and its outcome tells next to nothing.
_NEGLIGIBLE = 1e-14


@dataclass(frozen=True, eq=False)
class JointModel(Model):
    """Its rows have the shape (runs, responses, terms)."""

    noise_root: Floats | None = None
    """L with LLᵀ the covariance of the noise. None if the means are the chances of outcomes."""

    def __str__(self) -> str:
        names, root = listing(self.responses), self.noise_root
        if root is None:
            return f"{super().__str__()}; the chances of {names}"
        covariance = root @ root.T
        kind = "correlated" if np.tril(covariance, -1).any() else "independent"
        variances = listing(f"{each:g}" for each in covariance.diagonal())
        return f"{super().__str__()}; {names}, with {kind} noise of the variances {variances}"

    def measured(self, table: pd.DataFrame) -> Floats:
        """For each run that is done, the projection of its rows on the cells that are filled.

        A run with none is a plan, and counts in full.
        """
        count = len(self.responses)
        is_seen = np.zeros((len(table), count), bool)
        for at, name in enumerate(self.responses):
            for column in matching_names(name, table.columns):
                is_seen[:, at] = pd.to_numeric(table[column], errors="coerce").notna()
        is_seen |= ~is_seen.any(axis=1, keepdims=True)
        if self.noise_root is None:
            return np.broadcast_to(np.eye(count), (len(table), count, count))
        loadings = (
            self.noise_root / np.linalg.norm(self.noise_root, axis=1)[:, None] * is_seen[..., None]
        )
        return np.asarray(np.linalg.pinv(loadings) @ loadings)

    def standardised(self, values: Floats, means: Floats, frame: pd.DataFrame) -> Floats:
        """In units of independent noise. The last two axes are the responses and the runs."""
        if self.noise_root is not None:
            return np.asarray(np.linalg.inv(self.noise_root) @ values)
        wrong = ~((means.min(axis=-2) > -1e-9) & (abs(means.sum(axis=-2) - 1) < 1e-6))
        if (flagged := wrong.reshape(-1, len(frame)).any(axis=0)).any():
            raise DesignError(
                "for the multinomial family the mean function must return the probability of "
                f"every outcome, but at {setting_text(frame, flagged)} they do not add up to 1, "
                "or one is negative"
            )
        return np.asarray(values / np.sqrt(np.where(means > _NEGLIGIBLE, means, np.inf)))

    def rows(self, table: pd.DataFrame, variances: Floats | None = None) -> Floats:
        assert self.guess is not None
        assert self.guess.coefficients is not None
        frame = self.checked(table)
        slopes, means = self.gradients(table).T, self.predictor.at(frame, self.guess.coefficients).T
        spread = np.sqrt(self.variances(table) if variances is None else variances)
        return np.ascontiguousarray((self.standardised(slopes, means, frame) / spread).T)


def _in_order(covariance: Any, names: Sequence[str]) -> Any:
    """One that names the responses need not list them as the mean does."""
    if isinstance(covariance, Mapping):
        covariance = pd.Series(covariance)
    for axis, labels in enumerate(getattr(covariance, "axes", ())):
        if sorted(map(str, labels)) == sorted(names):
            covariance = covariance.take(
                [list(map(str, labels)).index(name) for name in names], axis=axis
            )
        elif labels.tolist() != list(range(len(labels))):
            raise DesignError(
                f"covariance is for {listing(labels)}, but the responses are {listing(names)}; to "
                "match them by position, use .to_numpy()"
            )
    return covariance


def noise_root(covariance: Any, names: Sequence[str]) -> Floats:
    """From a matrix, from one variance for each response, or from None for the identity."""
    covariance, count = _in_order(covariance, names), len(names)
    given = real_array(np.ones(count) if covariance is None else covariance, "covariance")
    if given.shape not in ((count,), (count, count), (count * count,)):
        raise DesignError(
            f"the mean has {count} responses, so covariance must hold {count} variances or a "
            f"{count} × {count} matrix, not the shape {given.shape}"
        )
    matrix = (np.diag(given) if given.size == count else given.reshape(count, count)).astype(float)
    require_finite(matrix, "covariance")
    if matrix.diagonal().min() > 0:
        spreads = np.sqrt(matrix.diagonal())
        correlations = matrix / spreads / spreads[:, None]
        is_symmetric = abs(correlations - correlations.T).max() < 1e-9
        if is_symmetric and np.linalg.eigvalsh(correlations)[0] > 1e-10:
            return np.asarray(np.linalg.cholesky(matrix))
    raise DesignError(
        "covariance must be symmetric and positive definite; if one response follows from the "
        "others, leave it out"
    )
