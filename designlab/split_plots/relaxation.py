"""The optimum with fractions of runs in plots, on a list of points, and the witness that bounds it.

Let P average within plots. Then V⁻¹ <= κ₀ I + Σ κ (I - P), summed over the strata, with equality
if the subplots are equal. A plot's runs lie no further from their mean than from any other centre
y that depends on the plot's own factors alone. So for any witness H, a run's score is at most

    κ₀ ‖Ha‖² + Σ κ ‖H(a - y)‖²
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import scipy  # its submodules load on first use

from designlab.checks import Floats, Indices
from designlab.clock import Clock
from designlab.criteria.objective import Differentiable, Dual
from designlab.linalg import invert_triangle, squared_norms
from designlab.strata import Grouping

_MOST_KINDS = 6
_LIGHTEST = -36.0


@dataclass(frozen=True)
class Kinds:
    """Whole plots of one kind have the same κ, and together this share of the runs."""

    shares: Floats
    kappas: Floats

    @classmethod
    def of(cls, grouping: Grouping, ratios: Sequence[float]) -> Self:
        sizes = np.column_stack([np.bincount(each)[each] for each in grouping.labels.T])
        outer, varies = grouping.labels[:, 0], sizes > 1
        for own, has_variation in zip(sizes.T, varies.T, strict=True):
            least, any_varies = (
                np.full(outer.max() + 1, own.max()),
                np.bincount(outer, has_variation),
            )
            np.minimum.at(least, outer, own)
            own[:], has_variation[:] = least[outer], any_varies[outer] > 0
            # Taking a plot for smaller than it is only raises the bound.
            if len(steps := np.unique(own)) > _MOST_KINDS:
                steps = np.unique(
                    np.quantile(own, np.arange(_MOST_KINDS) / _MOST_KINDS, method="lower")
                )
                own[:] = steps[np.searchsorted(steps, own, "right") - 1]
        excess = sizes * np.asarray(ratios)
        totals = 1 + np.cumsum(excess[:, ::-1], axis=1)[:, ::-1]
        kappas = np.column_stack([1 / totals[:, 0], excess / totals / (totals - excess) * varies])
        kappas, counts = np.unique(kappas, axis=0, return_counts=True)
        return cls(counts / counts.sum(), kappas)


class GroupMeans:
    """A centre for each setting of a plot's factors."""

    def __init__(self, keys: Indices) -> None:
        self._keys, self._order = keys, np.argsort(keys, kind="stable")
        self._starts = np.append(0, np.cumsum(np.bincount(keys)))

    def fit(self, rows: Floats, weights: Floats) -> tuple[Floats, Floats]:
        """The centres, and each row's distance from its own."""
        shares = weights / np.bincount(self._keys, weights)[self._keys]
        means = scipy.sparse.csr_array((shares[self._order], self._order, self._starts)) @ rows
        return means, rows - means[self._keys]

    def lift(self, logs: Floats) -> Floats:
        """What keeps a setting that is not used just alive, so that it keeps a good centre."""
        tops = np.maximum.reduceat(logs[self._order], self._starts[:-1])
        return np.asarray((_LIGHTEST - tops).clip(0)[self._keys])


class Regression:
    """Centres that are linear in some functions of a plot's factors."""

    def __init__(self, columns: Floats) -> None:
        self._columns = columns

    def fit(self, rows: Floats, weights: Floats) -> tuple[Floats, Floats]:
        weighted = self._columns.T * weights
        slopes = np.linalg.lstsq(weighted @ self._columns, weighted @ rows, 1e-15)[0].astype(float)
        return slopes, rows - self._columns @ slopes

    def lift(self, logs: Floats) -> Floats:
        return (_LIGHTEST * 2 / 3 - logs).clip(0)


@dataclass(frozen=True)
class Fractions:
    """Each of `logs`, `centres` and `scores` has an entry for each kind of plot."""

    logs: Floats
    """Of the points' weights."""
    information: float
    witness: Floats
    centres: list[list[Floats]]
    scores: Floats
    ceiling: float
    """It covers these points only, and no rounding."""


def relaxation_on(
    objective: Differentiable,
    rows: Floats,
    held: Floats,
    kinds: Kinds,
    centring: Sequence[GroupMeans | Regression],
    start: Floats,
    tol: float,
    n_steps: int,
    clock: Clock,
) -> Fractions:
    """By the multiplicative algorithm with Nesterov's momentum. All rows are whitened."""

    def tidied(logs: Floats) -> Floats:
        logs = logs - logs.max(axis=1, keepdims=True)
        logs = np.array([own + centring[-1].lift(own) for own in logs]).clip(2 * _LIGHTEST)
        return np.asarray(logs - np.log(np.exp(logs).sum(axis=1, keepdims=True)))

    def valued(logs: Floats) -> Fractions:
        matrix, centres, parts = held.T @ held, [], []
        for share, kappas, weights in zip(kinds.shares, kinds.kappas, np.exp(logs), strict=True):
            fits = [each.fit(rows, weights) for each in centring]
            centres.append([fit[0] for fit in fits])
            parts.append(list(zip(kappas, [rows, *(fit[1] for fit in fits)], strict=True)))
            matrix = matrix + sum(each.T * (share * k * weights) @ each for k, each in parts[-1])
        matrix += 1e-15 * matrix.trace() * np.eye(len(matrix))
        value, witness = objective.gradient_witness(invert_triangle(scipy.linalg.cholesky(matrix)))
        scores: Any = [sum(k * squared_norms(each @ witness.T) for k, each in own) for own in parts]
        peak = kinds.shares @ np.max(scores, axis=1) + np.square(held @ witness.T).sum()
        ceiling = objective.ceiling(float(peak), Dual(witness))
        return Fractions(logs, float(np.exp(value)), witness, centres, np.array(scores), ceiling)

    best = latest = valued(previous := tidied(start))
    age = 0
    for step in range(n_steps):
        if latest.information >= best.ceiling * (1 - tol) or (step > 20 and clock.expired):
            break
        stepped = tidied(latest.logs + np.log(latest.scores.clip(1e-300)) / 2)
        before, latest = latest, valued(tidied(stepped + age / (age + 3) * (stepped - previous)))
        previous, age = stepped, age + 1 if latest.information >= before.information else 0
        best = min(best, latest, key=lambda each: each.ceiling)
    return best
