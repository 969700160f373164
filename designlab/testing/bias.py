"""Δ-optimal and κ* designs: a lower bound on the least regret, over the design's own."""

from fractions import Fraction

import numpy as np

from designlab.bias.delta import DeltaDesign
from designlab.bias.kappa import KappaStar
from designlab.errors import InfeasibleError
from designlab.testing.question import another_question, require_same
from designlab.testing.rational import (
    ROW_DUST,
    Pivoted,
    Rationals,
    exact,
    largest_products,
    product,
    quadratic_forms,
    readings,
    root,
)


def _without_dust(rows: Rationals, scale: Rationals) -> Rationals:
    """Relations that hold among the rows but for rounding are made exact."""
    moved = Pivoted(product(rows.T, rows), scale, ROW_DUST).reached(rows)
    return rows if moved is None else moved


def _variance(rows: Rationals, runs: Rationals, target: Rationals) -> tuple[Fraction, Rationals]:
    """The variance, which must be about 1, and the target as the runs reach it."""
    if runs.min() < 0:
        raise InfeasibleError("the design has a negative number of runs")
    used = rows[runs > 0]
    for matrix in readings(product(used.T * runs[runs > 0], used), abs(rows).max(axis=0)):
        if (reached := matrix.reached(target[None])) is not None:
            variance = quadratic_forms(reached, matrix.inverse)[0]
            if abs(variance - 1) < 1e-6:
                return variance, reached[0]
    raise another_question("on these actions its estimate does not have variance 1")


def _least_cost(rows: Rationals, gaps: Rationals, target: Rationals, hint: Rationals) -> Fraction:
    """Any u with |a·u| <= √Δ on all rows proves κ >= (target·u)² (Elfving's dual)."""
    # Where the gap is 0, or is lost in the rounding of a·u, that product must be exactly 0.
    free = rows[gaps <= product(abs(rows), abs(hint)) ** 2 / 10**28]
    witness = Pivoted(product(free.T, free), abs(rows).max(axis=0)).annihilated(hint)
    excess = max(product(rows, witness)[gaps > 0] ** 2 / gaps[gaps > 0], default=0)
    return Fraction((target @ witness) ** 2, excess) if excess else Fraction(0)


def _hint(rows: Rationals, design: DeltaDesign | KappaStar) -> Rationals:
    if design.certificate.witness.shape != rows.shape[1:]:
        raise another_question(f"its witness does not have {rows.shape[1]} columns")
    return exact(design.certificate.witness)


def delta_efficiency(rows: Rationals, design: DeltaDesign) -> Fraction:
    gaps, runs, hint = exact(design._gaps), exact(design.allocation), _hint(rows, design)
    rows[gaps == 0] = _without_dust(rows[gaps == 0], abs(rows).max(axis=0))
    variance, target = _variance(rows, runs, exact(design._target))
    cost = runs @ gaps * variance
    require_same("cost", design.cost, float(cost))
    return Fraction(_least_cost(rows, gaps, target, hint), cost) if cost else Fraction(1)


def kappa_star_efficiency(rows: Rationals, design: KappaStar) -> Fraction:
    proof, runs, hint = design.certificate, exact(design.allocation), _hint(rows, design)
    scale, bias = abs(rows).max(axis=0), exact(np.eye(rows.shape[1])[-1])
    rows[:, :-1] = _without_dust(rows[:, :-1], scale[:-1])
    covariates = rows * (1 - bias)
    variance, target = _variance(rows, runs, bias)

    # Above: if x' is best, the regret is θ·shortfall. Its part Σ λa is at most ‖λ‖₁, and the rest
    # is small by Cauchy–Schwarz, since every admissible θ has ‖rows @ θ‖² <= k.
    shortfalls = runs.sum() * covariates - product(runs, covariates)
    coefficients, span = exact(proof.coefficients), Pivoted(product(rows.T, rows), scale)
    rests = shortfalls - np.array(list(map(product, coefficients, rows[proof.bases])))
    if span.reached(rests, Fraction(0)) is None:
        raise another_question("these actions do not bound its regret")
    rest = root(len(rows) * max(quadratic_forms(rests, span.inverse)), 2)
    regret = (max(abs(coefficients).sum(axis=1)) + rest) * variance
    require_same("worst regret", design.value, float(regret))

    # Below: κ* is at least κ of the mean gaps under any mixture of admissible θ.
    parameters, chances = exact(proof.parameters), exact(proof.probabilities.clip(0))
    best, mean = largest_products(covariates, parameters) @ chances, product(chances, parameters)
    excess = max(1, *largest_products(rows, np.vstack([parameters, -parameters])))
    gaps = (best - product(covariates, mean)) / (excess * (chances.sum() or 1))
    return Fraction(_least_cost(rows, gaps, target, hint), regret) if regret else Fraction(1)
