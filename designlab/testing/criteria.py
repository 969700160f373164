"""For each criterion, a lower bound on its value φ(M), and one on its polar φ°(HᵀH).

Here larger is always better, so φ is the reciprocal of a variance. Every design M has
φ(M) φ°(HᵀH) <= trace(HMHᵀ), whatever the witness H (Pukelsheim's polarity theorem).
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np

from designlab.criteria.determinant import DsOptimal
from designlab.criteria.minimax import MinimaxVariance
from designlab.criteria.power_mean import PhiOptimal
from designlab.criteria.trace import COptimal, IOptimal, LOptimal
from designlab.errors import DesignError
from designlab.testing.question import FeatureRows, require_small
from designlab.testing.rational import (
    Pivoted,
    Rationals,
    approximate,
    determinant_bound,
    eigenvalue_bounds,
    exact,
    power_mean,
    product,
    quadratic_forms,
    root,
)

Bounds = tuple[Fraction, Fraction]


@dataclass(frozen=True)
class Grading:
    name: str
    """The first word of a result's `criterion`."""
    contrasts: Rationals
    """The rows that a design must be able to estimate."""
    bounds: Callable[[Pivoted, Rationals, Rationals], Bounds]
    """From M, the contrasts and H."""
    is_variance: bool = True

    def per_run(self, score: Fraction, n_runs: Fraction) -> float:
        """A score of all the runs, as results state it."""
        return float(
            (n_runs / score if score else math.inf) if self.is_variance else score / n_runs
        )

    def of(
        self, matrix: Pivoted, rows: Rationals, hint: Rationals
    ) -> tuple[Fraction, Fraction, Rationals]:
        """The bounds on φ and on its polar, and the witness that the second is for."""
        contrasts = matrix.reached(self.contrasts)
        if contrasts is None or not contrasts.any():
            return Fraction(0), Fraction(0), hint
        # If the candidates' weakest direction is only rounding, no proof may lean on it.
        parts = np.array_split(rows, len(rows) // 100 + 1)
        is_flat = all(matrix.reached(part) is not None for part in parts)
        witness = matrix.confined(hint) if is_flat else hint
        return *self.bounds(matrix, contrasts, witness), witness


def volume(matrix: Pivoted, contrasts: Rationals, witness: Rationals) -> Bounds:
    """det(CM⁻¹Cᵀ)^(-1/q), and q det(CHᵀHCᵀ)^(1/q)."""
    count, mapped = len(contrasts), product(contrasts, witness.T)
    spread = determinant_bound(product(contrasts, product(matrix.inverse, contrasts.T)), 1)
    polar = determinant_bound(product(mapped, mapped.T), -1)
    return 1 / root(spread, count) if spread else spread, count * root(polar, count)


def volume_on_span(matrix: Pivoted, _: Rationals, witness: Rationals) -> Bounds:
    """D is Ds for an orthonormal basis of the span. The basis's own volume cancels in the end."""
    value, polar = volume(matrix, matrix.basis, witness)
    unit = root(determinant_bound(product(matrix.basis, matrix.basis.T), 1), matrix.rank)
    return value * unit, polar / unit


def summed(count: int, matrix: Pivoted, contrasts: Rationals, witness: Rationals) -> Bounds:
    """The variances' sum over `count`. Any R gives the polar trace(RHCᵀ)² / ‖R‖₂², or more."""
    mapped = product(contrasts, witness.T)
    left, _, right = np.linalg.svd(approximate(mapped), full_matrices=False)
    rotation = exact(left @ right)
    stretch = max(eigenvalue_bounds(product(rotation.T, rotation), 1))
    polar = product(rotation.ravel(), mapped.ravel()).item() ** 2 / stretch
    return count / quadratic_forms(contrasts, matrix.inverse).sum(), polar / count


def _worst(matrix: Pivoted, targets: Rationals, witness: Rationals) -> Bounds:
    """Each row h of H may pick a target y. The best mixture of those gives the polar Σ (h·y)²."""
    picked = targets[abs(approximate(witness) @ approximate(targets).T).argmax(axis=1)]
    polar = ((witness * picked).sum(axis=1) ** 2).sum()
    return 1 / max(quadratic_forms(targets, matrix.inverse)), polar


def _least_eigenvalue(matrix: Pivoted, _: Rationals, witness: Rationals) -> Bounds:
    return 1 / max(eigenvalue_bounds(matrix.inverse, 1)), (witness**2).sum()


def _power_mean(power: Fraction, matrix: Pivoted, _: Rationals, witness: Rationals) -> Bounds:
    polar = power_mean(eigenvalue_bounds(product(witness.T, witness), -1), power / (power + 1))
    return 1 / power_mean(eigenvalue_bounds(matrix.inverse, 1), power), matrix.rank * polar


def grading_of(criterion: Any, features: FeatureRows, held: Rationals) -> Grading:
    """`held` spans the information in hand."""
    parameters = exact(np.eye(features.rows.shape[1]))
    match criterion.upper() if isinstance(criterion, str) else criterion:
        case "D":
            return Grading("D", np.vstack([features.rows, held]), volume_on_span, False)
        case DsOptimal(contrasts):
            return Grading("Ds", features.numbers(contrasts), volume, False)
        case "E":
            return Grading("E", parameters, _least_eigenvalue, False)
        case PhiOptimal(p):
            return Grading("phi", parameters, partial(_power_mean, exact(p).item()), False)
        case "A":
            return Grading("A", parameters, partial(summed, 1))
        case COptimal(c):
            return Grading("c", features.numbers(c), partial(summed, 1))
        case LOptimal(contrasts):
            return Grading("L", features.numbers(contrasts), partial(summed, 1))
        case "I" | IOptimal():
            region = getattr(criterion, "region", None)
            is_box = isinstance(region, str)
            rows = features.predictions(features.model().box_rows() if is_box else region)
            return Grading("I", rows, partial(summed, len(rows)))
        case "G" | MinimaxVariance(None, pairwise=False):
            return Grading("G", features.rows, _worst)
        case MinimaxVariance(targets, pairwise=pairwise):
            rows = features.predictions(targets)
            if pairwise:
                require_small(math.comb(len(rows), 2), rows.shape[1], "pairwise differences")
                first, second = np.triu_indices(len(rows), 1)
                rows = rows[first] - rows[second]
            return Grading("minimax", rows, _worst)
    name = repr(criterion) if isinstance(criterion, str) else type(criterion).__name__
    raise DesignError(
        f"verify covers the built-in criteria, and {name} is not one; a SmoothCriterion's own "
        "arithmetic cannot be checked exactly"
    )
