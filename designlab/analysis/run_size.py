"""How many runs are needed: efficiency, precision and power against the number of runs."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from designlab import ties
from designlab.analysis.display import Part, Summary, as_text, bound_text, counted, percent_text
from designlab.analysis.efficiency import depends_on_coding
from designlab.analysis.evaluation import Evaluation, first_level_note
from designlab.analysis.model import Model
from designlab.analysis.power import Contrasts, Effect, Question
from designlab.analysis.runs import earlier_runs, runs_of
from designlab.checks import positive_integer, positive_number
from designlab.criteria import Criterion
from designlab.errors import DesignError
from designlab.exact import ExactDesign, exact_design
from designlab.linalg import Span
from designlab.progress import Watch
from designlab.rows.inputs import CandidatesLike

if TYPE_CHECKING:
    import pandas as pd

MAX_SIZES = 200
MAX_RUNS = 10**9
_GUIDED_STEPS = 5
_LADDER = (1.25, 1.5, 2, 3, 4)


class RunsNeeded(Summary):
    """`n_runs` is the least size tried that meets every goal: None without a goal, or if none does.

    `designs` and `evaluations` hold the design found for each size, and its figures.
    """

    def __init__(
        self, search: Callable[[int], tuple[ExactDesign, Evaluation]], goals: dict[str, float]
    ) -> None:
        self._search, self._goals = search, goals
        self.designs: dict[int, ExactDesign] = {}
        self.evaluations: dict[int, Evaluation] = {}

    def __getstate__(self) -> dict[str, Any]:
        """The search is over by the time that anyone holds this result."""
        return vars(self) | {"_search": None}

    def _figures(self, size: int) -> dict[str, float]:
        if size not in self.designs:
            self.designs[size], self.evaluations[size] = self._search(size)
        evaluation = self.evaluations[size]
        terms = evaluation._of_interest()
        return {
            "efficiency": self.designs[size].efficiency,
            "residual_df": evaluation.residual_df,
            "std_error": terms["std_error"].max(),
            "margin": terms["margin"].max(),
            "prediction_margin": evaluation.prediction_margin,
            "detectable": terms["detectable"].max(),
            "power": terms["power"].min(),
        }

    def _suffices(self, size: int) -> bool:
        figures = self._figures(size)
        return all(
            figures[name] >= goal if name == "power" else figures[name] <= goal
            for name, goal in self._goals.items()
        )

    def _estimate(self, size: int) -> float:
        """The size at which the goals would be met if errors shrank as 1/√N from this one."""
        figures, evaluation = self._figures(size), self.evaluations[size]
        excess = [figures[name] / goal for name, goal in self._goals.items() if name != "power"]
        if "power" in self._goals:
            terms = evaluation._of_interest()
            excess.append((terms["detectable"] / terms["effect"]).max())
        return float(size + evaluation.n_runs * (np.square(min(np.max(excess), 1e100)) - 1))

    def _home_in(self, most: int) -> None:
        """Narrow down to two neighbouring sizes, of which only the larger meets the goals."""
        latest = self.n_runs or max(self.designs)
        for step in itertools.count():
            enough = self.n_runs
            short = max((size for size in self.designs if size < (enough or most + 1)), default=0)
            estimate = self._estimate(latest)
            if enough is None and (short >= most or not estimate < 1e3 * MAX_RUNS):
                return
            if enough is not None and (short == 0 or enough - short == 1):
                return
            if step >= _GUIDED_STEPS:  # errors do not fall as expected, so double or bisect
                estimate = 2 * short if enough is None else (short + enough) / 2
            latest = (
                math.ceil(estimate * (1 - ties.TOLERANCE)) if math.isfinite(estimate) else short + 1
            )
            latest = min(max(latest, short + 1), most if enough is None else enough - 1)
            self._figures(latest)

    @property
    def n_runs(self) -> int | None:
        return min(filter(self._suffices, self.designs), default=None) if self._goals else None

    @property
    def design(self) -> ExactDesign | None:
        """The design of `n_runs` runs."""
        return None if self.n_runs is None else self.designs[self.n_runs]

    def to_frame(self) -> pd.DataFrame:
        """One row per size. Errors and power are the worst among the terms of interest."""
        import pandas as pd

        sizes = sorted(self.designs)
        return pd.DataFrame(map(self._figures, sizes), index=pd.Index(sizes, name="n_runs"))

    def _parts(self) -> list[Part]:
        frame = self.to_frame().dropna(axis="columns", how="all")
        frame["efficiency"] = frame["efficiency"].map(bound_text)
        if "power" in frame:
            frame["power"] = frame["power"].map(percent_text)
        goals = " and ".join(
            f"a power of {100 * goal:g}%" if name == "power" else f"a {name} of {goal:g}"
            for name, goal in self._goals.items()
        ).replace("_", " ")
        largest = self.evaluations[max(self.designs)]
        verdict = "Give an effect or a margin to get the number of runs that reaches it."
        if self.n_runs is not None:
            runs = counted(self.n_runs, "more run" if largest._runs.n_existing else "run")
            verdict = f"{runs}: the fewest tried that reach {goals}."
        elif goals:
            verdict = f"No size tried reaches {goals}."
        criterion, model = self.designs[max(self.designs)].criterion, largest._model
        key = (
            f"Each row is the best design found for {criterion}, "
            "at its worst term and its worst candidate.\n"
            f"efficiency: at least this share of the best possible on {model.scope}, proven.\n"
            f"detectable: the coefficient found with power {largest._question.power:.0%}.\n"
        )
        if model.levels.interacting and depends_on_coding(criterion):
            key += f"{first_level_note([criterion])}\n"
        return [verdict, as_text(frame), key + largest._key()]


def _ladder(model: Model, existing: Any) -> list[int]:
    """From the fewest runs that can estimate every term to four times as many."""
    rank = len(model.terms) if model.candidates else Span.of(model.sample_rows).rank
    fewest = rank
    if existing is not None:
        fewest = max(rank - Span.of(model.inputs.features(existing, "existing")).rank, 1)
    steps = {0, 1, 2, *(math.ceil(rank * (multiple - 1)) for multiple in _LADDER)}
    return sorted(fewest + step for step in steps)


def runs_needed(
    candidates: CandidatesLike,
    criterion: str | Criterion = "D",
    *,
    effect: Effect = None,
    power: float = 0.8,
    margin: float | None = None,
    prediction_margin: float | None = None,
    noise: float = 1.0,
    alpha: float = 0.05,
    contrasts: Contrasts = None,
    sizes: Iterable[int] | None = None,
    max_repeats: ArrayLike | None = None,
    existing: Any = None,
    restarts: int | None = None,
    rng: int | None = None,
) -> RunsNeeded:
    """Find an exact design for each of several sizes, and the least size that meets the goals.

    effect, power: the goal that each such coefficient is detected with this probability.
    margin: the goal for half the width of each coefficient's 1 - alpha interval.
    prediction_margin: the same for the predicted mean at every candidate.
    contrasts: what `effect` and `margin` refer to; by default every term but the intercept.
    sizes: the numbers of new runs to try. By default a ladder from the fewest possible, followed
        by a search for the size that meets the goals while one run fewer does not.

    The other options are those of `evaluate_design` and `exact_design`.
    """
    model = Model(candidates)
    question = Question.of(model, contrasts, effect, noise, alpha, power)
    existing = earlier_runs(model, existing)
    goals = {"power": question.power} if question.has_effect else {}
    for name, goal in (("margin", margin), ("prediction_margin", prediction_margin)):
        if goal is not None:
            goals[name] = positive_number(goal, name)

    def search(size: int) -> tuple[ExactDesign, Evaluation]:
        design = exact_design(
            candidates,
            size,
            criterion,
            max_repeats=max_repeats,
            existing=existing,
            restarts=restarts,
            rng=rng,
        )
        return design, Evaluation(model, runs_of(model, design, existing=existing), question)

    result = RunsNeeded(search, goals)
    chosen = _ladder(model, existing) if sizes is None else _checked_sizes(sizes)
    with Watch(progress=None):
        result._figures(chosen[0])
        caps = np.asarray(math.inf if max_repeats is None else max_repeats, dtype=float)
        most = int(min(caps.sum() * (1 if caps.ndim else model.source.n_rows), MAX_RUNS))
        for size in chosen:
            result._figures(min(size, most) if sizes is None else size)
        if goals and sizes is None:
            result._home_in(most)
    return result


def _checked_sizes(sizes: Any) -> list[int]:
    listed = sizes if isinstance(sizes, Iterable) else [sizes]
    chosen: set[int] = set()
    for size in listed:
        chosen.add(positive_integer(size, "each of the sizes"))
        if len(chosen) > MAX_SIZES:
            raise DesignError(f"at most {MAX_SIZES} sizes can be tried at once; take larger steps")
    if not chosen:
        raise DesignError("sizes must hold at least one number of runs")
    return sorted(chosen)
