"""Check a result's proof again, in exact arithmetic and with none of the code that made it."""

import math
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from designlab.bias.delta import DeltaDesign
from designlab.bias.kappa import KappaStar
from designlab.constraints.specification import Constraints
from designlab.criteria.criterion import Criterion
from designlab.errors import DesignError
from designlab.models.candidates import Candidates
from designlab.results import Design, ExactDesign
from designlab.testing.bias import delta_efficiency, kappa_star_efficiency
from designlab.testing.criteria import grading_of
from designlab.testing.feasible import Rivals
from designlab.testing.guesses import ensemble_efficiency, is_ensemble
from designlab.testing.question import (
    FeatureRows,
    another_question,
    first_with_value,
    mending,
    prior_of,
    require_proven,
)
from designlab.testing.rational import (
    POWER_ERROR,
    Pivoted,
    Rationals,
    exact,
    product,
    quadratic_forms,
    readings,
)


def verify(
    candidates: ArrayLike | Candidates,
    design: Design | ExactDesign | DeltaDesign | KappaStar,
    criterion: str | Criterion = "D",
    *,
    constraints: Constraints | None = None,
) -> float:
    """A lower bound on the design's efficiency, proven afresh in exact arithmetic.

    Pass what the design was made with. The certificate is only a hint: the value, the feasibility
    and the bound are all recomputed, and a result that does not fit them raises `DesignError`.
    Whole runs are graded against their relaxation, and the options of `exact_design` go in
    `constraints`. A Δ-optimal design brings its own gaps and target. With several guesses or rows,
    or a spacing, a design over ranges is checked on the points that its proof covers.

    Limits are widened by up to 2e-9 to admit the design. Where rounding hides a linear relation,
    the bound is for contrasts or actions moved by up to 1e-12 of their size to restore it.
    """
    if not isinstance(constraints, Constraints | None):
        raise DesignError(f"constraints must be a Constraints, not {type(constraints).__name__}")
    if isinstance(design, Design | ExactDesign) and is_ensemble(candidates, criterion, constraints):
        efficiency = ensemble_efficiency(
            candidates, design, criterion, constraints or Constraints()
        )
    elif isinstance(design, Design | ExactDesign):
        features = FeatureRows(candidates, design.n_candidates)
        efficiency = _efficiency(features, design, criterion, constraints or Constraints())
    elif not isinstance(design, DeltaDesign | KappaStar):
        raise DesignError(
            "verify takes a Design, an ExactDesign, a DeltaDesign or a KappaStar, not "
            f"{type(design).__name__}; certify makes a Design of any weights"
        )
    elif criterion != "D" or constraints is not None:
        raise DesignError(f"a {type(design).__name__} has no criterion and no constraints")
    else:
        rows = FeatureRows(candidates, len(design.allocation)).rows
        if isinstance(design, DeltaDesign):
            efficiency = delta_efficiency(rows, design)
        else:
            efficiency = kappa_star_efficiency(rows, design)
    nearest = float(efficiency := efficiency * (1 - POWER_ERROR))
    return nearest if nearest <= efficiency else math.nextafter(nearest, 0)


def _efficiency(
    features: FeatureRows, design: Design | ExactDesign, criterion: Any, given: Constraints
) -> Fraction:
    relaxation = design.relaxation if isinstance(design, ExactDesign) else design
    if getattr(design, "blocks", None) is not None or "block effects" in design.criterion:
        raise DesignError("verify does not cover designs in blocks")
    if "random effects" in relaxation.criterion:
        raise DesignError("verify does not cover designs in plots")
    rows, existing = features.rows, features.runs(given.existing)
    prior = prior_of(features, given.prior)
    grading = grading_of(criterion, features, np.vstack([existing, prior]))
    if design.criterion.split()[0] != grading.name:
        raise another_question(f"its criterion is {design.criterion}, not {grading.name}")
    rivals, held = Rivals.of(design, given), product(existing.T, existing) + prior
    hint = features.numbers(relaxation.certificate.witness)
    used = rivals.runs > 0
    added = product(rows[used].T * rivals.runs[used], rows[used])
    if prior.any():
        held += mending(held + added, prior)
    scale = abs(np.vstack([rows, existing, exact(prior.diagonal().astype(float) ** 0.5)])).max(0)

    def per_run(score: Fraction, n_runs: float) -> float:
        return grading.per_run(score, Fraction(n_runs) + len(existing))

    def read(matrix: Pivoted) -> tuple[float, tuple[Pivoted, Fraction, Fraction, Rationals]]:
        score, polar, witness = grading.of(matrix, rows, hint)
        return per_run(score, design.n_runs), (matrix, score, polar, witness)

    tried = map(read, readings(held + added, scale))
    matrix, score, polar, witness = first_with_value(design.value, tried)
    if score == 0:
        return score

    if grading.name == "G" and relaxation.certificate.contrasts is None:
        if held.any() or not rivals.is_sized:
            raise another_question("its proof is for G without constraints")
        # Kiefer–Wolfowitz: weighted by any design, the candidates' variances sum to the rank.
        return Fraction(score * matrix.rank, rivals.total)
    square = product(witness.T, witness)
    peak = rivals.peak(quadratic_forms(rows, square)) + (square * held).sum()
    proven = per_run(peak / polar, relaxation.n_runs) if polar else None
    require_proven(proven, relaxation.certificate.bound, grading.is_variance)
    return Fraction(score * polar, peak)
