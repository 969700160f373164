"""How a design fares under each guess, and under a finer quadrature. Both wait until asked for."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from designlab.checks import Floats, Indices
from designlab.clock import Clock
from designlab.constraints.feasible import FeasibleSet
from designlab.constraints.specification import Constraints
from designlab.errors import DesignError
from designlab.robust.bounds import standing
from designlab.robust.optima import local_optima
from designlab.robust.posing import Inquiry
from designlab.robust.problem import EnsembleProblem, LocalOptima
from designlab.threads import single_threaded_blas

if TYPE_CHECKING:
    import pandas as pd

# Efficiencies are shown to four digits.
_TOL = 2e-5


@dataclass(frozen=True)
class GuessOutlook:
    """It keeps the question, and none of the rows, which may be many."""

    inquiry: Inquiry
    """Its ensemble is on the design's candidates."""
    given: Constraints
    feasible: FeasibleSet
    optima: LocalOptima | None
    support: Indices
    runs: Floats
    value: float

    @classmethod
    def of(
        cls,
        inquiry: Inquiry,
        problem: EnsembleProblem,
        support: Indices,
        runs: Floats,
        value: float,
    ) -> GuessOutlook | None:
        if len(problem.guesses) == 1:
            return None
        inquiry = replace(inquiry, ensemble=problem.ensemble, tol=_TOL, clock=Clock())
        return cls(inquiry, problem.given, problem.feasible, problem.optima, support, runs, value)

    @property
    def is_for_worst(self) -> bool:
        return self.inquiry.criterion._is_for_worst_guess

    def name(self, guess: int) -> str:
        return self.inquiry.ensemble.name(guess)

    def _under(self, inquiry: Inquiry) -> tuple[EnsembleProblem, Floats]:
        problem = inquiry.plain(inquiry.ensemble.candidates, self.given, self.feasible)
        weights, lower = self.runs / problem.relaxation.unit, problem.relaxation.lower
        weights = weights - (0 if lower is None else lower[self.support] * (1 + 1e-12))
        return problem, standing(problem, self.support, weights).assured

    def _efficiencies(
        self, problem: EnsembleProblem, logs: Floats, optima: LocalOptima | None
    ) -> Floats:
        with Clock(progress=None) as clock:
            optima = optima or local_optima(problem, _TOL, clock)
        return np.asarray(np.exp(logs + np.log(problem.relaxation.unit) - optima.high).clip(max=1))

    @cached_property
    @single_threaded_blas()
    @np.errstate(all="ignore")
    def by_guess(self) -> pd.DataFrame:
        efficiencies = self._efficiencies(*self._under(self.inquiry), self.optima)
        return self.inquiry.ensemble.to_frame().assign(efficiency=efficiencies)

    @cached_property
    @single_threaded_blas()
    @np.errstate(all="ignore")
    def quadrature_error(self) -> float | None:
        own = self.inquiry
        if not own.ensemble.is_continuous:
            return None
        try:
            finer = Inquiry.of(own.ensemble.restated(is_finer=True), own.criterion, _TOL, own.clock)
            problem, logs = self._under(finer)
        except DesignError:  # between the nodes lies a guess for which there is no design
            return np.inf
        if self.is_for_worst:
            return max(1 - float(self._efficiencies(problem, logs, None).min()) / self.value, 0.0)
        return abs(problem.value(float(problem.mean.of(logs)), self.runs.sum()) / self.value - 1)
