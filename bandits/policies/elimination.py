"""Elimination in phases: what the three policies share, and the two that pool all actions."""

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike, NDArray

import designlab as dl
from bandits.actions import Actions, Counts, Floats
from bandits.batch import Batch, Purpose
from bandits.policies.allocation import can_estimate, g_optimal_weights, whole_pulls
from bandits.policies.protocol import Policy, PolicyOptions
from bandits.tolerance import ROUNDING, first_best, trails, without_dust
from designlab import checks


@dataclass(frozen=True)
class Phase:
    """One phase of an elimination policy, as far as it got.

    `survivors` are the actions alive at its end. `omega` is ω̂, `kappa` is the κ(Δ̂) of the
    stopping rule and `gaps` is Δ̂ at its end; each is None where the phase has none. `stopped`
    says why no phase follows.
    """

    number: int
    epsilon: float
    survivors: tuple[int, ...]
    elimination_pulls: int = 0
    bias_pulls: int = 0
    commitment_pulls: int = 0
    omega: float | None = None
    kappa: float | None = None
    gaps: tuple[float, ...] | None = None
    stopped: str | None = None

    def __str__(self) -> str:
        parts = [f"phase {self.number}: ε = {self.epsilon:.4g}", f"{len(self.survivors)} left"]
        parts += [
            f"{pulls:,} pulls {purpose}"
            for pulls, purpose in [
                (self.elimination_pulls, "to eliminate"),
                (self.bias_pulls, "on the bias"),
                (self.commitment_pulls, "committed"),
            ]
            if pulls
        ]
        estimates = ("ω̂", self.omega), ("κ(Δ̂)", self.kappa)
        parts += [f"{name} = {value:.4g}" for name, value in estimates if value is not None]
        return ", ".join(parts) + (f"; stopped: {self.stopped}" if self.stopped else "")


class EliminationPolicy(Policy):
    """Phases l = 1, 2, … at the precision ε_l = (G/2) 2^(-l), each from its own samples alone."""

    def __init__(self, features: Floats, **options: Unpack[PolicyOptions]) -> None:
        super().__init__(len(features), **options)
        self._features = without_dust(features)
        self._alive = np.ones(len(features), dtype=bool)
        self._rounding = ROUNDING * np.abs(self._features).max(axis=0)
        self._phases: list[Phase] = []
        self._step: Purpose = "elimination"
        self._committed_to = 0
        self._open_phase()

    @property
    def phases(self) -> tuple[Phase, ...]:
        """The record so far, the current phase included."""
        return tuple(self._phases)

    @property
    def survivors(self) -> Counts:
        """The actions not yet eliminated."""
        return self._alive.nonzero()[0]

    @property
    def purpose(self) -> Purpose:  # type: ignore[override]
        return self._step

    @property
    def _phase(self) -> Phase:
        return self._phases[-1]

    @abstractmethod
    def _advance(self, counts: Counts, sums: Floats) -> None:
        """Draw the conclusions of a complete step, and choose the next."""

    def _restrict(self, retired: NDArray[np.bool_], room: Counts) -> None:
        super()._restrict(retired, room)
        self._alive, self._phases = ~retired, []
        self._open_phase()

    def _sets(self) -> list[Counts]:
        """The sets of survivors within which actions are explored and compared."""
        return [self.survivors]

    def plan(self) -> Counts:
        counts = 0 * self._counts
        if self._step == "commitment":
            counts[self._committed_to] = self.horizon - self._spent
            return counts
        n_actions, n_features = self._features.shape
        pulls = n_features * self._sample_size(n_actions)
        for members in self._sets():
            counts[members] = whole_pulls(
                pulls, g_optimal_weights(self._features.take(members, axis=0))
            )
        return counts

    def _sample_size(self, n_estimates: int) -> float:
        """2σ² log(n l(l+1)/δ)/ε_l²: pulls per unit of variance, for n one-sided statements."""
        number, ratio = self._phase.number, self.noise / self._phase.epsilon
        statements = n_estimates * number * (number + 1)
        return 2 * ratio * ratio * math.log(statements / self.failure_probability)

    def _record(self, batch: Batch, sums: Floats, rest: Batch | None) -> None:
        if batch.purpose == "commitment":
            # A replayed record may have chosen another of the tied actions.
            self._committed_to = int(batch.arms[0])
        super()._record(batch, sums, rest)

    def learn(self, counts: Counts, sums: Floats) -> None:
        self._note(**{f"{self._step}_pulls": int(np.add.reduce(counts))})
        if self._step == "commitment":
            return
        # A step that the horizon cut short has not reached its precision, and decides nothing.
        if not self.done or (self._rest is None and counts.sum() >= self.plan().sum()):
            self._advance(counts, sums)
        if self.done and self._phase.stopped is None:
            self._note(stopped="the horizon is spent")

    def _lacking(self, counts: Counts) -> Counts:
        """The rest of the plan or, failing that, one pull of each action that the step left out."""
        lacking = 0 * counts
        for members, targets in [] if self._step == "commitment" else self._estimands():
            pulled = members[counts[members].nonzero()]
            if len(pulled) == len(members):
                continue
            if len(pulled) == 0 or not can_estimate(self._features.take(pulled, axis=0), targets):
                planned = np.maximum(self.plan() - counts, 0)[members]
                lacking[members] = planned if planned.any() else counts[members] == 0
        return lacking

    def _estimands(self) -> list[tuple[Counts, Floats]]:
        """For each fit of the current step: the actions that it uses, and what it estimates."""
        return [(members, self._features.take(members, axis=0)) for members in self._sets()]

    def _fit(self, members: Counts, counts: Counts, sums: Floats) -> Floats:
        """The minimum-norm θ̂ from the pulls of these actions."""
        used = members[counts[members].nonzero()]
        if len(used) == 0:
            return np.zeros(self._features.shape[1])
        rows = self._features.take(used, axis=0)
        return dl.least_squares(rows, counts=counts[used], sums=sums[used]).coefficients

    def _fit_all_data(self) -> Floats:
        return self._fit(np.arange(len(self._features)), self._counts, self._sums)

    def _eliminate(self, members: Counts, scores: Floats) -> None:
        if len(beaten := members[trails(scores, self._level, by=2 * self._phase.epsilon)]):
            self._alive[beaten] = False
            self._note(survivors=tuple(self.survivors.tolist()))

    def _best_survivor(self, scores: Floats) -> int:
        return int(self.survivors[first_best(scores[self._alive], self._level)])

    def _open_phase(self) -> None:
        if self.done:
            return
        number, survivors = len(self._phases) + 1, self.survivors
        rows = self._features[survivors]
        settled = not np.count_nonzero(
            np.maximum.reduce(rows) - np.minimum.reduce(rows) > self._rounding
        )
        if not (settled and self._phases):
            epsilon = self.max_gap / 2 * 2.0**-number
            self._phases.append(Phase(number, epsilon, tuple(survivors.tolist())))
        self._step = "elimination"
        if settled:
            # Every later phase would pull this action alone.
            self._commit(int(survivors[0]), "one action is left")

    def _commit(self, action: int, reason: str) -> None:
        self._step, self._committed_to = "commitment", action
        self._note(stopped=reason)

    def _note(self, **changes: Any) -> None:
        self._phases[-1] = Phase(**vars(self._phase) | changes)


class _SingleSetElimination(EliminationPolicy):
    """Compares all survivors at once, by `score_rows @ θ̂`."""

    _estimates_omega = False

    def __init__(
        self, features: Floats, score_rows: Floats, **options: Unpack[PolicyOptions]
    ) -> None:
        super().__init__(features, **options)
        self._score_rows = score_rows
        self._theta: Floats | None = None

    def recommend(self) -> int:
        theta = self._fit_all_data() if self._theta is None else self._theta
        return self._best_survivor(self._score_rows @ theta)

    def _advance(self, counts: Counts, sums: Floats) -> None:
        members = self.survivors
        self._theta = self._fit(members, counts, sums)
        self._eliminate(members, self._score_rows[members] @ self._theta)
        if self._estimates_omega:
            self._note(omega=float(self._theta[-1]))
        self._open_phase()


class PhasedElimination(_SingleSetElimination):
    """Phased Elimination (Lattimore and Szepesvári) on `features` (k × d). It knows no groups.

    Phase l pulls ⌈n_l w⌉ by a G-optimal design w of the survivors, with
    n_l = 2σ² d log(k l(l+1)/δ)/ε_l², and drops those fitted at least 2ε_l below the best.
    """

    def __init__(self, features: ArrayLike, **options: Unpack[PolicyOptions]) -> None:
        rows = checks.finite_matrix(features, "features")
        super().__init__(rows, rows, **options)


class NaiveDebiasedElimination(_SingleSetElimination):
    """Phased Elimination on a = (x, z) that compares xᵀγ̂ from the minimum-norm fit.

    A cautionary baseline: once the survivors no longer identify the bias, it can lose the best
    action for good.
    """

    def __init__(
        self, covariates: ArrayLike, groups: ArrayLike, **options: Unpack[PolicyOptions]
    ) -> None:
        actions = Actions.of(covariates, groups)
        actions.require_identifiable()
        super().__init__(actions.features, actions.reward_rows, **options)
        self._estimates_omega = len(actions.labels) == 2
