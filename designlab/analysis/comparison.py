"""Several designs, side by side."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from designlab.analysis.display import Part, Summary, as_text, bound_text, percent_text
from designlab.analysis.evaluation import Criteria, Evaluation, yardsticks_for
from designlab.analysis.model import Model
from designlab.analysis.power import Contrasts, Effect, Question
from designlab.analysis.roles import BLOCK_COLUMN
from designlab.analysis.runs import DesignLike, runs_of
from designlab.errors import DesignError, naming
from designlab.rows.inputs import CandidatesLike
from designlab.threads import single_threaded_blas

if TYPE_CHECKING:
    import pandas as pd


class Comparison(Summary):
    """`evaluations` holds each design's `Evaluation` under its name."""

    def __init__(self, evaluations: dict[str, Evaluation]) -> None:
        self.evaluations = evaluations

    def to_frame(self) -> pd.DataFrame:
        """One row per design. Errors and power are the worst among the terms of interest."""
        import pandas as pd

        rows = [_figures(evaluation) for evaluation in self.evaluations.values()]
        frame = pd.DataFrame(rows, index=pd.Index(list(self.evaluations), name="design"))
        return frame.dropna(axis="columns", how="all")

    def _parts(self) -> list[Part]:
        frame = self.to_frame()
        for name in frame.columns:
            if name.endswith(" certified"):
                frame[name] = frame[name].map(bound_text)
            elif name.endswith((" conventional", "_power")):
                frame[name] = frame[name].map(percent_text)
        table = as_text(frame.astype(object).T.rename_axis(""))
        keys = [evaluation._key() for evaluation in self.evaluations.values()]
        notes = [
            f"{name}: {note}"
            for name, evaluation in self.evaluations.items()
            for note in filter(None, [evaluation._runs.origin, *evaluation._warnings()])
        ]
        aliases = [
            f"{name}: {evaluation._aliases_in_words()}"
            for name, evaluation in self.evaluations.items()
            if evaluation.alias_matrix is not None
        ]
        per_run = "Efficiency is per run, so it does not favour the larger design."
        first = next(iter(self.evaluations.values()))
        key = f"{first._efficiency_key()}\n{per_run}\n{max(keys, key=len)}"
        return [table, "\n".join(notes), key, *aliases]


def _figures(evaluation: Evaluation) -> dict[str, float]:
    terms = evaluation._of_interest()
    figures = {
        "n_runs": evaluation.n_runs,
        "n_blocks": evaluation.n_blocks,
        "residual_df": evaluation.residual_df,
    }
    for criterion, grade in evaluation.criteria.iterrows():
        figures[f"{criterion} certified"] = grade["efficiency"]
        figures[f"{criterion} conventional"] = grade["conventional"]
    return figures | {
        "largest_std_error": terms["std_error"].max(),
        "largest_margin": terms["margin"].max(),
        "lowest_power": terms["power"].min(),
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
) -> Comparison:
    """`evaluate_design` for each of {name: design}, all against the same best possible design."""
    if not isinstance(designs, Mapping) or not designs:
        raise DesignError('designs must map names to designs, as in {"old": runs, "new": design}')
    model = Model(candidates)
    question = Question.of(model, contrasts, effect, noise, alpha, power)
    evaluations, yardsticks = {}, {}
    with single_threaded_blas():
        for name, design in designs.items():
            with naming(name):
                runs = runs_of(model, design, n_runs=n_runs, block=block, existing=existing)
            # The best way to add to existing runs depends on how many are added.
            size = runs.total if runs.n_existing else None
            if size not in yardsticks:
                yardsticks[size] = yardsticks_for(model, criteria, runs)
            with naming(name):
                evaluations[str(name)] = Evaluation(
                    model, runs, question, yardsticks[size], omitted
                )
    return Comparison(evaluations)
