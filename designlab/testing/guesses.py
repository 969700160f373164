"""The check for several guesses, several rows for each candidate, `Maximin` or a spacing.

Each guess has bounds as a single design has. Their mean is at most Σ trace(H M Hᵀ) over: for
determinants Π (φ°/π)^π, for variances (Σ √(π φ°))², and for the least efficiency Σ φ* φ°.
"""

import itertools
from dataclasses import replace
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np

from designlab.constraints.specification import Constraints
from designlab.criteria.determinant import DsOptimal
from designlab.criteria.maximin import Maximin
from designlab.criteria.trace import COptimal, IOptimal, LOptimal
from designlab.errors import DesignError
from designlab.models.candidates import Candidates
from designlab.results import Design, ExactDesign
from designlab.testing.criteria import Grading, summed, volume, volume_on_span
from designlab.testing.feasible import Rivals
from designlab.testing.guessed_rows import GuessedRows
from designlab.testing.question import another_question, first_with_value, mending, require_proven
from designlab.testing.rational import (
    Rationals,
    exact,
    product,
    quadratic_forms,
    readings,
    weighted_mean,
)


def is_ensemble(candidates: Any, criterion: Any, given: Constraints | None) -> bool:
    if isinstance(criterion, Maximin) or (given is not None and given.spacing is not None):
        return True
    return (
        candidates._set.is_ensemble
        if isinstance(candidates, Candidates)
        else np.shape(candidates)[2:] != () and np.shape(candidates)[1] > 1
    )


def _grading(criterion: Any, source: GuessedRows, guess: int, rows: Rationals) -> Grading:
    """`rows` are the candidates' and those in hand."""
    match criterion.upper() if isinstance(criterion, str) else criterion:
        case "D":
            return Grading("D", rows, volume_on_span, False)
        case DsOptimal(contrasts):
            return Grading("Ds", source.contrasts(contrasts, guess), volume, False)
        case "A":
            return Grading("A", exact(np.eye(rows.shape[1])), partial(summed, 1))
        case COptimal(contrasts) | LOptimal(contrasts):
            name = "c" if isinstance(criterion, COptimal) else "L"
            return Grading(name, source.contrasts(contrasts, guess), partial(summed, 1))
        case "I" | IOptimal():
            targets, count = source.predictions(getattr(criterion, "region", None), guess)
            return Grading("I", targets, partial(summed, count))
    raise DesignError("with several guesses or rows, verify covers D, Ds, A, I, c and L")


class _OneGuess:
    def __init__(self, source: GuessedRows, guess: int, criterion: Any) -> None:
        self._blocks, existing, self._prior = source.under(guess)
        self._rows = self._blocks.reshape(-1, self._blocks.shape[2])
        self._held = product(existing.T, existing) + self._prior
        spanning = np.vstack([self._rows, existing, self._prior])
        self.grading = _grading(criterion, source, guess, spanning)
        sizes = abs(np.vstack([self._rows, existing]).astype(float)).max(axis=0)
        self._scale = exact(np.maximum(sizes, self._prior.diagonal().astype(float) ** 0.5))

    def bounds(
        self, runs: Rationals, hint: Any, reading: int
    ) -> tuple[Fraction, Fraction, Rationals, Fraction]:
        """φ of these runs; the witness's polar; its score of each candidate, and of held runs."""
        used, width = runs > 0, self._rows.shape[1]
        weighted = (self._blocks[used] * runs[used, None, None]).reshape(-1, width)
        added, held = product(weighted.T, self._blocks[used].reshape(-1, width)), self._held
        if self._prior.any():
            held = held + mending(held + added, self._prior)
        matrix = next(itertools.islice(readings(held + added, self._scale), reading, None))
        score, polar, witness = self.grading.of(matrix, self._rows, exact(hint[:, :width]))
        square, scores = product(witness.T, witness), 0 * runs
        if square.any():
            scores = quadratic_forms(self._rows, square).reshape(len(runs), -1).sum(axis=1)
        return score, polar, scores, (square * held).sum()


def _standards(
    one: _OneGuess, local: Any, guess: int, given: Constraints, reading: int
) -> tuple[Fraction, Fraction]:
    """Below and above the best φ under this guess."""
    amounts = np.bincount(local.indices[guess], local.runs[guess], len(one._blocks))
    amounts = amounts + (0 if local.floors is None else local.floors)
    own = Rivals(amounts, float(amounts.sum()), given, is_whole=False)
    score, polar, scores, held = one.bounds(own.runs, local.witnesses[guess], reading)
    if not polar:
        raise another_question(f"it has no proof of the best design for guess {guess}")
    return score, (own.peak(scores) + held) / polar


def ensemble_efficiency(
    candidates: Any, design: Design | ExactDesign, criterion: Any, given: Constraints
) -> Fraction:
    is_worst = isinstance(criterion, Maximin)
    relaxation = design.relaxation if isinstance(design, ExactDesign) else design
    source, certificate = GuessedRows(candidates, design, given, is_worst), relaxation.certificate
    given, inner = source.constraints, criterion.criterion if is_worst else criterion
    if given.n_runs is None and given.budget is None:
        given = replace(given, n_runs=design.n_runs)
    hints, shares = certificate.witness.reshape(-1, *certificate.witness.shape[-2:]), source.shares
    if len(hints) != len(shares) or is_worst != (certificate._local is not None):
        raise another_question(f"it is for {design.criterion}, under {len(hints):,} guesses")
    rivals = Rivals.of(design, given)

    def stated(grading: Grading, score: Fraction, n_runs: float) -> float:
        total = Fraction(n_runs) + source.n_existing
        return float(score) if is_worst else grading.per_run(score, total)

    def read(
        reading: int,
    ) -> tuple[float, tuple[Grading, Fraction, list[Fraction], Rationals, Fraction]]:
        phis, polars, scores, held = [], [], 0 * rivals.runs, Fraction(0)
        for guess, hint in enumerate(hints):
            grading = (one := _OneGuess(source, guess, inner)).grading
            if design.criterion.split(",")[0].split()[0] != grading.name:
                raise another_question(f"its criterion is {design.criterion}, not {grading.name}")
            phi, polar, own_scores, own_held = one.bounds(rivals.runs, hint, reading)
            if is_worst:
                low, high = _standards(one, certificate._local, guess, given, reading)
                phi, polar = phi / high, polar * low
            phis.append(phi)
            polars.append(polar)
            scores, held = scores + own_scores, held + own_held
        power = Fraction(-grading.is_variance)
        score = min(phis) if is_worst else weighted_mean(np.array(phis), shares, power)
        return stated(grading, score, design.n_runs), (grading, score, polars, scores, held)

    grading, score, polars, scores, held = first_with_value(design.value, map(read, range(3)))
    if score == 0:
        return score
    peak = rivals.peak(scores)
    if given.spacing is not None:
        charges = 0 * scores if certificate._charges is None else exact(certificate._charges)
        spaced = rivals.spaced_peak(scores - charges, *source.spaced(given.spacing))
        peak = min(peak, spaced + rivals.peak(charges))
    polar = Fraction(sum(polars))
    if not is_worst:
        polar = weighted_mean(np.array(polars) / shares, shares, Fraction(grading.is_variance, 2))
    proven = stated(grading, (peak + held) / polar, relaxation.n_runs) if polar else None
    require_proven(proven, certificate.bound, grading.is_variance and not is_worst)
    return Fraction(score * polar, peak + held)
