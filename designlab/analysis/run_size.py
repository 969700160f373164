"""How many runs are needed: efficiency, precision and power against the number of runs."""

import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from designlab import ties
from designlab.allocation import Allocated, Allocation
from designlab.analysis.evaluation import Evaluation
from designlab.analysis.power import Contrasts, Effect, Question
from designlab.checks import positive_integer, positive_number
from designlab.clock import Clock
from designlab.criteria.criterion import Criterion
from designlab.criteria.registry import LETTERS, resolve_criterion
from designlab.errors import DesignError, NotEstimableError
from designlab.linalg import Span
from designlab.models.candidate_set import CandidateSet
from designlab.models.candidates import CandidatesLike
from designlab.regions.search import MAX_EXCHANGED_RUNS
from designlab.regions.units import room, runs_left
from designlab.results import ExactDesign
from designlab.sheets.designs import allocation_of
from designlab.sheets.existing import earlier_runs
from designlab.split_plots.design import fewest_plots
from designlab.strata import Stratum, checked_strata, one_plot
from designlab.verbs.whole_runs import exact_design

MAX_SIZES = 200
MAX_RUNS = 10**9
_GUIDED_STEPS = 5
# More would seldom change the size that is needed, and many sizes are searched.
_RESTARTS_IN_PLOTS = 6
_LADDER = (1.25, 1.5, 2, 3, 4)


class RunsNeeded(Allocated):
    """`n_runs` is the least size tried that meets every goal: None without a goal, or if none does.

    `designs` and `evaluations` hold the design found for each size, and its figures.
    """

    def __init__(
        self,
        search: Callable[[int], tuple[ExactDesign, Evaluation]],
        goals: dict[str, float],
        criterion: Criterion = LETTERS["D"],
        _step: int = 1,
    ) -> None:
        self._search, self._goals, self._criterion, self._step = search, goals, criterion, _step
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
            "margin": terms["margin"].max(skipna=False),
            "prediction_margin": evaluation.prediction_margin,
            "detectable": terms["detectable"].max(skipna=False),
            "power": evaluation._lowest_power(),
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

    def _plot_ladder(self, fewest: int, most: int) -> list[int]:
        """The `fewest` plots test no hard term, and even a few more may not estimate them all."""
        for count in range(fewest + 1, fewest + most + 1):
            with suppress(NotEstimableError):
                if self._suffices(count * self._step) and self._goals and count > 1:
                    with suppress(NotEstimableError):
                        self._figures((count - 1) * self._step)
                break
        return [
            n * self._step for n in sorted({count, count + 1, math.ceil(1.5 * count), 2 * count})
        ]

    def _home_in(self, most: int) -> None:
        """Narrow down to two neighbouring sizes, of which only the larger meets the goals."""
        latest = self.n_runs or max(self.designs)
        for step in itertools.count():
            enough = self.n_runs
            short = max((size for size in self.designs if size < (enough or most + 1)), default=0)
            estimate = self._estimate(latest)
            if enough is None and (short >= most or not estimate < 1e3 * MAX_RUNS):
                return
            if enough is not None and (short == 0 or enough - short <= self._step):
                return
            if step >= _GUIDED_STEPS:  # errors do not fall as expected, so double or bisect
                estimate = 2 * short if enough is None else (short + enough) / 2
            latest = (
                math.ceil(estimate * (1 - ties.TOLERANCE)) if math.isfinite(estimate) else short + 1
            )
            latest = max(latest, short + 1)
            latest = min(
                latest + -latest % self._step, most if enough is None else enough - self._step
            )
            self._figures(latest)

    @property
    def n_runs(self) -> int | None:
        return min(filter(self._suffices, self.designs), default=None) if self._goals else None

    @property
    def design(self) -> ExactDesign | None:
        """The design of `n_runs` runs."""
        return None if self.n_runs is None else self.designs[self.n_runs]

    @property
    def _allocation(self) -> Allocation:
        if self.design is None:
            raise DesignError("no size was found that meets a goal; choose one of `designs`")
        return self.design._allocation

    def to_frame(self) -> pd.DataFrame:
        """One row per size. Errors and power are the worst among the terms of interest."""
        sizes = sorted(self.designs)
        return pd.DataFrame(map(self._figures, sizes), index=pd.Index(sizes, name="n_runs"))


def _ladder(candidates: CandidateSet, done: Allocation | None) -> list[int]:
    """From the fewest runs that can estimate every term to four times as many."""
    rank = len(candidates.terms) if candidates.public else Span.of(candidates.sample_rows).rank
    fewest = rank
    if done is not None and len(done.rows):
        fewest = max(rank - Span.of(done.rows).rank, 1)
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
    strata: Sequence[Stratum] | None = None,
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
    strata: one whole plot, with any subplots. Each size is a whole number of such plots.

    The other options are those of `evaluate_design` and `exact_design`.
    """
    candidates = CandidateSet.of(candidates)
    question = Question.of(candidates, contrasts, effect, noise, alpha, power)
    done = None if existing is None else earlier_runs(candidates, existing)
    goals = {"power": question.power} if question.has_effect else {}
    for name, goal in (("margin", margin), ("prediction_margin", prediction_margin)):
        if goal is not None:
            goals[name] = positive_number(goal, name)

    plot = None if strata is None else one_plot(checked_strata(strata))
    step = 1 if plot is None else plot[0].sizes[0]

    def search(size: int) -> tuple[ExactDesign, Evaluation]:
        if size % step:
            raise DesignError(
                f"sizes count runs, and {size} are not a whole number of plots of {step}"
            )
        design = exact_design(
            candidates,
            size,
            criterion,
            max_repeats=max_repeats,
            existing=done,
            strata=plot
            and [replace(each, sizes=list(each.sizes) * (size // step)) for each in plot],
            prove=False,  # sizes are compared on one scale, that of fractions of runs
            restarts=_RESTARTS_IN_PLOTS if plot and restarts is None else restarts,
            rng=rng,
        )
        return design, Evaluation(
            candidates, allocation_of(candidates, design, existing=done), question
        )

    result = RunsNeeded(search, goals, resolve_criterion(criterion), step)
    chosen = _ladder(candidates, done) if sizes is None else _checked_sizes(sizes)
    with Clock(progress=None):
        if plot is not None and sizes is None:
            chosen = result._plot_ladder(
                fewest_plots(candidates, plot, done), len(candidates.terms)
            )
        result._figures(chosen[0])
        caps = np.asarray(math.inf if max_repeats is None else max_repeats, dtype=float)
        count: float = len(candidates)
        if (over := candidates.over_region) is not None and not over.is_whole:
            count = over.region.size
        most = int(min(caps.sum() * (1 if caps.ndim else min(count, MAX_RUNS)), MAX_RUNS))
        if over is not None and over.region.has_units:
            most = int(room(over, runs_left(over, done, max_repeats)))
        most = most if plot is None else MAX_EXCHANGED_RUNS // step * step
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
