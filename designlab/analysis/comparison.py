"""Several designs, side by side."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from designlab.analysis.efficiency import Criteria, best_possible
from designlab.analysis.evaluation import Evaluation
from designlab.analysis.power import Contrasts, Effect, Question
from designlab.errors import DesignError, naming
from designlab.models.candidate_set import CandidateSet
from designlab.models.candidates import CandidatesLike
from designlab.presented import Presented
from designlab.sheets.columns import BLOCK_COLUMN
from designlab.sheets.designs import DesignLike, allocation_of
from designlab.sheets.groups import Random
from designlab.strata import Ratios, with_ratios
from designlab.threads import single_threaded_blas


class Comparison(Presented):
    """`evaluations` holds each design's `Evaluation` under its name."""

    def __init__(self, evaluations: dict[str, Evaluation]) -> None:
        self.evaluations = evaluations

    @property
    def _has_plots(self) -> bool:
        return any(each._runs.grouping for each in self.evaluations.values())

    def to_frame(self) -> pd.DataFrame:
        """One row per design. Errors and power are the worst among the terms of interest."""
        rows = [_figures(each, self._has_plots) for each in self.evaluations.values()]
        frame = pd.DataFrame(rows, index=pd.Index(list(self.evaluations), name="design"))
        return frame.dropna(axis="columns", how="all")


def _figures(evaluation: Evaluation, has_plots: bool) -> dict[str, float]:
    terms = evaluation._of_interest()
    figures = {
        "n_runs": evaluation.n_runs,
        "n_blocks": evaluation.n_blocks,
        "residual_df": evaluation.residual_df,
    }
    if has_plots:
        grouping = evaluation._runs.grouping
        figures["n_whole_plots"] = grouping.counts[0] if grouping else math.nan
    grades = evaluation.criteria
    for (name, grade), namesakes in zip(
        grades.iterrows(), grades.groupby(level=0).cumcount(), strict=True
    ):
        criterion = f"{name} ({namesakes + 1})" if namesakes else name
        figures |= {f"{criterion} value": grade["value"]} if has_plots else {}
        figures[f"{criterion} certified"] = grade["efficiency"]
        figures[f"{criterion} conventional"] = grade["conventional"]
    return figures | {
        "largest_std_error": terms["std_error"].max(),
        "largest_margin": terms["margin"].max(skipna=False),
        "lowest_power": evaluation._lowest_power(),
        "largest_vif": evaluation.terms["vif"].max(),
        "largest_correlation": evaluation._strongest_correlation()[0],
        "mean_prediction_error": evaluation.mean_prediction_error,
        "worst_prediction_error": evaluation.worst_prediction_error,
    }


def compare_designs(
    candidates: CandidatesLike,
    designs: Mapping[str, DesignLike],
    criteria: Criteria = None,
    *,
    effect: Effect = None,
    noise: float = 1.0,
    alpha: float = 0.05,
    power: float = 0.8,
    contrasts: Contrasts = None,
    omitted: str | None = None,
    n_runs: float | None = None,
    block: str | None = BLOCK_COLUMN,
    existing: Any = None,
    random: Random = None,
    variance_ratio: Ratios = None,
) -> Comparison:
    """`evaluate_design` for each of {name: design}, all against the same best possible design.

    A design in plots is graded against the best in its own plots.
    """
    if not isinstance(designs, Mapping) or not designs:
        raise DesignError('designs must map names to designs, as in {"old": runs, "new": design}')
    candidates = CandidateSet.of(candidates)
    question = Question.of(candidates, contrasts, effect, noise, alpha, power)
    evaluations, bests = {}, {}
    with single_threaded_blas():
        parsed = {}
        for name, design in designs.items():
            with naming(name):
                options: Any = {"n_runs": n_runs, "block": block, "existing": existing}
                parsed[name] = allocation_of(candidates, design, random=random, **options)
        has_plots = any(runs.grouping for runs in parsed.values())
        for name, runs in parsed.items():
            if runs.grouping or not has_plots:
                with naming(name):
                    runs = replace(runs, grouping=with_ratios(runs.grouping, variance_ratio))
            # The best design depends on the plots, and on how many runs are added to existing ones.
            size = runs.grouping or (runs.total if runs.n_existing else None)
            if size not in bests:
                bests[size] = best_possible(candidates, criteria, runs)
            with naming(name):
                evaluations[str(name)] = Evaluation(
                    candidates, runs, question, bests[size], omitted
                )
    return Comparison(evaluations)
