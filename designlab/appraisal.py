"""What a given design is worth. A singular or ill-conditioned one is valued in its own span.

There, what it can estimate is decided by the rule that `least_squares` uses on the same rows.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from designlab.checks import Floats, Indices
from designlab.errors import DesignError
from designlab.linalg import CHOLESKY_LIMIT, DUST, EPS, Information, Span, inverse_root, length
from designlab.nuisance import Evidence
from designlab.precise import Split
from designlab.problem import Problem
from designlab.rows.space import Space, rank_doubt

_ACCURACY = 2e-11
# No coordinates do much better than this.
_MILD = 4.0


@dataclass(frozen=True)
class Appraisal:
    score: float
    error: float
    """An allowance for the score's relative error."""
    doubt: str | None = None
    """A warning, if the score rests on taking for rounding something larger than rounding."""
    root: Floats | None = None
    """A root of M⁺ in the problem's whitened coordinates, for a design whose score is not 0."""
    is_plain: bool = False
    """Whether the score is simply that of the whitened rows."""

    @property
    def is_sound(self) -> bool:
        return self.score > 0 and self.doubt is None


def _adjusted(weighted: Floats, residuals: Floats, noise: float) -> Floats:
    """Rows with the information in what a nuisance leaves of the weighted ones."""
    _, strengths, axes = np.linalg.svd(residuals, full_matrices=False)
    # What the nuisance absorbs leaves rounding error, which must not pass for information.
    real = strengths > max(noise, 1e-11) * np.linalg.norm(weighted)
    rows: Floats = axes[real] * strengths[real, None]
    return rows


def _magnification(weighted: Floats, matrix: Information) -> float:
    """About the condition number of the weighted rows."""
    return length(matrix.root) * length(weighted) / len(matrix.root)


def _error(span: Span, magnification: float) -> float:
    # Up to this condition number the root comes from XᵀX, in which it is squared.
    squared = EPS * span.rank * min(magnification, CHOLESKY_LIMIT) ** 2
    return span.rounding_error * magnification + squared


def _dust(rows: Floats, space: Space) -> str | None:
    """A warning, if a column of these rows holds only what looks like a rounded 0."""
    sizes = np.abs(rows).max(axis=0)
    is_dust = (sizes > 0) & (sizes < DUST * space.span.scale)
    if not is_dust.any():
        return None
    column = int(is_dust.argmax())
    return (
        f"{space.names[column]} holds {sizes[column]:.1e}, which is taken as given, though it may "
        "be a rounded 0. With 0 there, a design could estimate what is asked that now cannot. "
        "Round such entries, as np.round(rows, 12) does"
    )


def plain_evidence(rows: Split, amounts: Floats) -> Evidence:
    return rows, lambda whitened: whitened * np.sqrt(amounts)[:, None]


def appraise(
    problem: Problem, indices: Indices, weights: Floats, blocks: Indices | None = None
) -> Appraisal:
    """`weights` are a point of the problem's polytope, each in its block if there are blocks."""
    if blocks is not None and problem.nuisance.n_columns:
        return _in_blocks(problem, indices, weights, blocks)
    if np.count_nonzero(is_used := weights > 0) < len(weights):
        indices, weights = indices[is_used], weights[is_used]

    def evidence() -> Evidence:
        rows, shares = indices, weights
        if (lower := problem.relaxation.lower) is not None:
            floored = np.flatnonzero(lower)
            rows, shares = np.append(rows, floored), np.append(shares, lower[floored])
        shares = np.append(shares, np.full(len(problem.known), 1 / problem.relaxation.unit))
        return plain_evidence(Split.stack(problem.space.source.take(rows), problem.known), shares)

    worth = appraise_rows(problem, problem.restrict(indices).weighted(weights), evidence)
    if problem.prior is None or worth.root is None:
        return worth
    lost = prior_effect(problem, problem.prior.remainder, worth.root.T)
    return replace(worth, error=worth.error + lost)


def _in_blocks(problem: Problem, indices: Indices, weights: Floats, blocks: Indices) -> Appraisal:
    nuisance, space, unit = problem.nuisance, problem.space, problem.relaxation.unit
    # Whole numbers of runs add up exactly, where their shares would leave dust.
    runs = np.append(np.ones(problem.n_existing), weights * unit)
    runs = np.where(np.abs(runs - runs.round()) < 4 * EPS * runs, runs.round(), runs)
    blocks, roots = (
        np.append(np.full(problem.n_existing, -1), blocks),
        np.sqrt(runs / unit)[:, None],
    )

    def evidence() -> Evidence:
        given = np.concatenate([problem.known.head, space.source.take(indices)])
        rows, weigh = nuisance.evidence(given, blocks, runs)
        return rows, lambda whitened: weigh(whitened) / np.sqrt(unit)

    whitened = np.concatenate([space.span.whiten(problem.known), space.take(indices)])
    residuals = nuisance.net(whitened, blocks, runs / unit)
    return appraise_rows(problem, whitened * roots, evidence, residuals)


def prior_effect(problem: Problem, change: Floats, witness: Floats) -> float:
    """The most that entries of this size in the prior can add to trace(H M Hᵀ)."""
    whitener = np.abs(problem.space.span.whitener @ witness.T)
    return float((whitener * (change @ whitener)).sum()) / problem.relaxation.unit


def appraise_rows(
    problem: Problem,
    weighted: Floats,
    evidence: Callable[[], Evidence] | None,
    residuals: Floats | None = None,
) -> Appraisal:
    """M is the information in these whitened rows, or in the residuals that a nuisance leaves."""
    space, objective = problem.space, problem.objective
    if not np.count_nonzero(weighted):
        return Appraisal(0.0, 0.0)
    net = weighted if residuals is None else _adjusted(weighted, residuals, space.span.noise)
    matrix = Information.of(net, space.span.noise)
    magnification = _magnification(weighted, matrix)
    error = _error(space.span, magnification)
    is_plain = matrix.basis is None and (error < _ACCURACY or magnification < _MILD)
    if is_plain or problem.criterion is None or evidence is None:
        score = objective.score(matrix)
        error += space.slip + (objective.rounding(matrix.root) if score else 0)
        return Appraisal(score, error, root=matrix.root, is_plain=is_plain)

    (rows, weigh), root = evidence(), matrix.root
    if not rows.head.any():
        return Appraisal(0.0, 0.0)
    is_regular = matrix.basis is None and magnification * space.span.noise < 1e-3
    span = space.span if is_regular else Span.of(rows.head)
    if span.rank >= space.rank:
        span = space.span
    try:
        for refinements in range(3):
            weighted = weigh(span.whiten(rows))
            regular = Information(inverse_root(weighted), None)
            error = _error(span, _magnification(weighted, regular))
            if refinements == 2 or (not refinements and error < _ACCURACY / 100):
                break
            span = span.refined(regular.root)
        own = space.in_coordinates(span)
        own.doubt = rank_doubt(span, rows.head, space.names, "the runs of the design")
        if span.rank < space.rank and problem.criterion._covers_all_candidates:
            return Appraisal(0.0, 0.0, own.doubt)
        rebound = problem.criterion._bind(problem.candidates, own, problem.is_constrained)
    except (DesignError, np.linalg.LinAlgError):
        return Appraisal(0.0, 0.0, _dust(rows.head, space) if objective.score(matrix) else None)
    if own.doubt and span.rank < space.rank and not objective.score(matrix):
        return Appraisal(0.0, 0.0)
    score = objective.score_for(rebound.value(rebound.score(regular)))
    # A doubt about the candidates explains any about the design.
    doubt = None if space.doubt else own.doubt
    error += own.slip + rebound.rounding(regular.root)
    return Appraisal(score, error, doubt, root)
