"""Bounds that reach beyond the listed points, and the worth of final runs against them."""

from dataclasses import dataclass, replace

import numpy as np

from designlab.appraisal import Appraisal, appraise
from designlab.blocks import in_blocks
from designlab.certificate import grade, proven_efficiency, warn_of_doubts
from designlab.checks import Counts, Floats
from designlab.models.region.model import RegionModel
from designlab.problem import Problem, Proposal
from designlab.regions.brief import Brief
from designlab.regions.worth import Runs
from designlab.results import Coverage, Design


def graded(
    brief: Brief, points: Floats, problem: Problem, proposal: Proposal, tol: float, found: Floats
) -> Design:
    """For a problem posed on these points. Others that were `found` only spare the bound work."""
    model, cover, groups = brief.model, brief.cover, brief.groups(points)

    def covering(witness: Floats, scores: Floats) -> Floats:
        assert cover is not None
        others = np.square(model.rows(found) @ witness.T).sum(axis=1)
        floors = np.maximum(brief.largest(points, scores), brief.largest(found, others))
        bounds = cover.bounds(witness, floors, tol / 4, brief.effort)
        # A level that no point has is in no quota, so any group might be asked to stand for it.
        return bounds[groups].clip(np.delete(bounds, groups).max(initial=0))

    design = grade(problem, proposal, tol, cover=None if cover is None else covering)
    covers: Coverage = "candidates" if model.given._domain.is_listed else "region"
    if cover is not None or model.is_whole:
        return replace(design, proof_covers=covers)
    return replace(design, proof_covers="grid", _scope=grid_scope(model))


def grid_scope(model: RegionModel) -> str:
    return model.given._at_guess(grid_words(model))


def grid_words(model: RegionModel) -> str:
    stated = f"{len(model.probe):,} points spread over the region"
    if model.grid_size:
        stated = f"a grid with {model.grid_size:,} values on each range"
    return f"only {stated} and the points that were tried, not {model.given._domain.scope}"


def require_below(score: float, ceiling: float, rounding: float, covers: Coverage) -> None:
    if covers != "grid" and score > ceiling * (1 + 1e-6 + 10 * rounding):
        raise RuntimeError("a design is better than its bound; please report this")


@dataclass(frozen=True)
class Verdict:
    """Runs, valued with the model's own rows at the settings as they are printed."""

    problem: Problem
    worth: Appraisal
    per_run: float
    assured: float
    """A score that they are proven to have. It is the lower only for a largest variance."""

    @property
    def value(self) -> float:
        return float(self.problem.objective.value(self.worth.score * self.per_run))

    def against(self, bound: float, proof: Design, n_runs: float | None) -> tuple[float, float]:
        """The efficiency, and the bound per run of these. Without `n_runs`, a budget decided."""
        objective, score = self.problem.objective, self.worth.score
        ceiling = self.problem.ceiling(bound, n_runs or proof.n_runs)
        rounding = self.problem.space.span.rounding_error + self.worth.error
        require_below(self.assured, ceiling, rounding, proof.proof_covers)
        efficiency = proven_efficiency(self.assured / max(ceiling, score), rounding)
        return float(efficiency), float(objective.value(max(ceiling, score) * self.per_run))


def verdict(
    brief: Brief, runs: Runs, worst: Floats, tol: float, block_sizes: Counts | None = None
) -> Verdict:
    """`worst` holds the points at which the variance may peak, if the criterion is that peak."""
    points, rows = brief.with_probe(np.vstack([runs.points, worst]), is_final=True)
    problem = brief.uncapped.posed(points, rows)
    if block_sizes is not None:
        problem = in_blocks(problem, block_sizes, problem.usable)
    indices = len(brief.model.probe) + np.arange(len(runs.points))
    worth = appraise(problem, indices, runs.amounts / problem.relaxation.unit, runs.blocks)
    warn_of_doubts(problem, worth.doubt, worth.root)
    assured, objective = worth.score, problem.objective
    if objective.is_worst_candidate and worth.score and worth.root is not None:
        witness = (problem.space.span.whitener @ worth.root).T
        assured = objective.score_for(
            highest_bound(brief, witness, objective.value(worth.score), tol)
        )
    return Verdict(problem, worth, problem.per_run(runs.amounts.sum()), assured)


def highest_bound(brief: Brief, witness: Floats, found: float, tol: float) -> float:
    """On ‖Hf‖² over all that a proof covers, given the highest value found."""
    if brief.cover is None:
        return found
    floors = np.full(len(brief.labels), found)
    return float(brief.cover.bounds(witness, floors, tol / 4, brief.effort).max())
