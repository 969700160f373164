"""From designlab's designs to whole pulls."""

import functools
import math
from collections.abc import Callable
from contextvars import ContextVar
from typing import TypeVar

import numpy as np

from bandits.actions import Counts, Floats
from bandits.batch import MAX_PULLS
from bandits.tolerance import steadied
from designlab import DeltaDesign, Precision, apportion, delta_optimal_design, optimal_design

Result = TypeVar("Result")

_MAX_CACHED_BYTES = 200_000

solver = ContextVar("solver", default="auto")
"""designlab's solver. A simulation solves often enough to repay loading the compiled one."""


def _remembered(function: Callable[..., Result]) -> Callable[..., Result]:
    """Survivors often stay the same from phase to phase, and between replications.

    So a function of a few small matrices keeps its results, apart for each solver.
    """

    @functools.lru_cache(maxsize=512)
    def from_bytes(_: str, width: int, *data: bytes) -> Result:
        return function(*(np.frombuffer(each).reshape(-1, width) for each in data))

    @functools.wraps(function)
    def call(*matrices: Floats) -> Result:
        if max(each.nbytes for each in matrices) > _MAX_CACHED_BYTES:
            return function(*matrices)
        return from_bytes(
            solver.get(), matrices[0].shape[1], *(each.tobytes() for each in matrices)
        )

    return call


@_remembered
def g_optimal_weights(features: Floats) -> Floats:
    """Weights w with max |a|²_M = rank (Kiefer–Wolfowitz)."""
    weights = steadied(optimal_design(features, "G", solver=solver.get()).weights)
    weights.flags.writeable = False
    return weights


@_remembered
def can_estimate(pulled: Floats, targets: Floats) -> bool:
    return bool(Precision(pulled).estimable(targets).all())


def cheapest_bias_design(features: Floats, gaps: Floats) -> DeltaDesign:
    return delta_optimal_design(features, gaps, solver=solver.get())


def whole_pulls(scale: float, allocation: Floats) -> Counts:
    """⌈scale × allocation⌉, with at least one pull on the support however small the scale.

    A step longer than any horizon keeps its proportions but is capped, so that it fits int64.
    """
    capped = min(scale, MAX_PULLS / float(np.add.reduce(allocation)))
    return np.maximum(np.ceil(steadied(capped * allocation)), allocation > 0).astype(np.int64)


def scale_down(counts: Counts, limit: int) -> Counts:
    """At most `limit` of these pulls, in proportion; below the support size, the largest first."""
    total = int(np.add.reduce(counts))
    if total <= limit:
        return counts
    support = np.flatnonzero(counts)
    part = np.zeros_like(counts)
    if limit < len(support):
        part[np.argsort(-counts, kind="stable")[:limit]] = 1
    else:
        part[support] = apportion(counts[support] / total, limit)
    return part


def after_pulls(factor: Floats, row: Floats, count: float) -> Floats:
    """F' with F'F'ᵀ = (V + count a aᵀ)⁻¹, where FFᵀ = V⁻¹ (Potter's square-root update)."""
    projected = row @ factor
    growth = 1 + count * float(projected @ projected)
    return factor - np.outer(factor @ projected, projected) * (count / (growth + math.sqrt(growth)))


def worth_of(counts: Counts | Floats, ratio: float) -> Floats:
    """The independent pulls that so many of one individual are worth, at this variance ratio."""
    return counts / (1 + counts * ratio)
