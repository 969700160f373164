"""Policies that ignore regret, and stop once a question is answered."""

import itertools
from abc import abstractmethod
from typing import Unpack

import numpy as np
from numpy.typing import ArrayLike

import designlab as dl
from bandits.actions import Counts, Floats
from bandits.batch import Batch, Purpose
from bandits.evidence import Evidence, Intervals
from bandits.policies.pooled import AllocatingPolicy
from bandits.policies.protocol import PolicyOptions
from bandits.policies.sharpening import Knowledge
from bandits.tolerance import differences
from designlab import checks

DEFAULT_FAILURE = 0.05
# Rivals that a batch attends to: at least, and at most.
_RIVALS = 16, 256
# A rival in a dead heat is no more urgent than one that needs a hundred times the pulls.
_MAX_URGENCY = 10.0


class StoppingPolicy(AllocatingPolicy):
    """`done` once `resolved`, or at the horizon. `failure_probability` defaults to 0.05."""

    def __init__(
        self,
        covariates: ArrayLike,
        groups: ArrayLike,
        individual_sd: float | None,
        batch_size: int | None,
        options: PolicyOptions,
    ) -> None:
        if options.get("failure_probability") is None:
            options["failure_probability"] = DEFAULT_FAILURE
        super().__init__(covariates, groups, batch_size=batch_size, **options)
        if self.failure_probability < 1e-12:
            raise dl.DesignError("failure_probability must be at least 1e-12")
        if individual_sd is not None:
            individual_sd = checks.nonnegative_number(individual_sd, "individual_sd")
        elif not self._actions.has_spare:
            raise dl.NotEstimableError(
                "there are no more actions than features, so no feedback can show how far they "
                "stray from the model: state individual_sd"
            )
        self.individual_sd = individual_sd
        self.confidence = 1 - self.failure_probability
        self._known: Evidence | None = None
        self._pending = np.zeros_like(self._counts)
        # Where the spread is unknown, pulls must be scattered enough to estimate it.
        self._ratio = 1.0 if individual_sd is None else min(individual_sd / self.noise, 1e6) ** 2

    @property
    def done(self) -> bool:
        return super().done or self.resolved

    @property
    @abstractmethod
    def resolved(self) -> bool:
        """Whether the question is answered, at the stated confidence."""

    def recommend(self) -> int:
        return self._evidence.leader

    def _judge_by(self, evidence: Evidence, pending: Counts) -> None:
        """For a study, which knows each single score, and which scores are still to come."""
        self._known, self._pending = evidence, pending

    @property
    def _evidence(self) -> Evidence:
        if self._known is None:
            pulled = np.flatnonzero(self._counts)
            counts = self._counts[pulled]
            self._known = Evidence(
                self._actions,
                pulled,
                self._sums[pulled] / counts,
                counts=counts,
                noise=self.noise,
                individual_sd=self.individual_sd,
                confidence=self.confidence,
                adaptive=self.purpose != "bias",
                retired=self._retired,
            )
        return self._known

    def _count(self, batch: Batch, sums: Floats) -> None:
        super()._count(batch, sums)
        self._known = None

    @property
    def _contrasts(self) -> Floats:
        """What to learn before there is a leader."""
        return np.eye(self._features.shape[1])

    def _opening(self, size: int, among: Counts) -> Counts:
        """Where individuals stray, nobody is rated twice before the others are considered."""
        if not self._ratio:
            return super()._opening(size, among)
        counts = np.zeros_like(self._counts)
        counts[among] = (super()._opening(1, among) > 0) & (self._issued[among] == 0)
        knowledge = Knowledge(self._features, self._issued + counts, self._ratio)
        contrasts, left = self._contrasts, max(size - int(counts.sum()), 0)
        counts += knowledge.sharpened(contrasts, None, left, self._room - counts)
        return counts[among]

    @property
    def _issued(self) -> Counts:
        return self._counts + self._pending


class BestActionSearch(StoppingPolicy):
    """Stops once no action can be better than the leader by more than `precision`.

    It then errs with probability at most `failure_probability`. Each batch narrows the intervals
    of the rivals that are furthest from being ruled out. With a tie for the best and no
    `precision`, it goes on to the horizon.

    `individual_sd` is how far each action's own reward strays from the model; None has it
    estimated. The best action is then the one with the best reward of its own.
    """

    def __init__(
        self,
        covariates: ArrayLike,
        groups: ArrayLike,
        *,
        precision: float = 0.0,
        individual_sd: float | None = 0.0,
        batch_size: int | None = None,
        **options: Unpack[PolicyOptions],
    ) -> None:
        super().__init__(covariates, groups, individual_sd, batch_size, options)
        self.precision = checks.nonnegative_number(precision, "precision")

    @property
    def resolved(self) -> bool:
        return not len(self._evidence.rivals(self.precision))

    def _allocate(self, fit: "dl.LeastSquares", size: int, among: Counts) -> Counts:
        evidence = self._evidence
        leader, rivals = evidence.leader, evidence.rivals(self.precision)
        gaps, lows, _ = (each[rivals] for each in evidence.gaps)
        margins = np.nan_to_num(gaps).clip(0) + self.precision
        with np.errstate(all="ignore"):
            urgency = np.fmin((gaps - lows) / margins, _MAX_URGENCY)
        # Among equally urgent rivals, the closest come first.
        urgency /= 1 + 0.01 * margins / (margins.max() + self.noise)
        first = dl.ties.leading(urgency, int(np.clip(size * bool(self._ratio), *_RIVALS)))
        rivals, ratio = rivals[first], self._ratio
        if self.individual_sd is None:
            ratio = float(np.fmax(ratio, evidence.ratio))
        contrasts = differences(self._reward_rows, leader)[rivals]
        return Knowledge(self._features, self._issued, ratio).sharpened(
            contrasts, urgency[first], size, self._room, between=(leader, rivals)
        )[among]


class BiasAudit(StoppingPolicy):
    """Measures the bias. It stops at a finding or, given a `precision`, once each ω is that close.

    No score has a say in who is rated, so its intervals are the narrowest that hold at every look.
    `individual_sd` is how far each action strays from the model; None has it estimated.
    """

    purpose: Purpose = "bias"

    def __init__(
        self,
        covariates: ArrayLike,
        groups: ArrayLike,
        *,
        precision: float | None = None,
        individual_sd: float | None = 0.0,
        batch_size: int | None = None,
        **options: Unpack[PolicyOptions],
    ) -> None:
        super().__init__(covariates, groups, individual_sd, batch_size, options)
        if len(self._actions.labels) == 1:
            raise dl.DesignError("an audit compares groups, but all the actions are in one")
        if precision is not None:
            precision = checks.positive_number(precision, "precision")
        self.precision = precision

    @property
    def bias(self) -> Intervals:
        """Each group's ω, in the labels' sorted order: estimates, lower ends and upper ends."""
        return self._evidence.biases

    @property
    def found(self) -> bool:
        """Whether some two groups are shown to be scored differently."""
        return self._evidence.is_bias_shown

    @property
    def resolved(self) -> bool:
        return self._evidence.settles_bias(self.precision)

    @property
    def _contrasts(self) -> Floats:
        pairs = itertools.combinations(self._actions.bias_rows @ self._basis, 2)
        return np.array([second - first for first, second in pairs])

    def _allocate(self, fit: "dl.LeastSquares", size: int, among: Counts) -> Counts:
        knowledge = Knowledge(self._features, self._issued, self._ratio)
        return knowledge.sharpened(self._contrasts, None, size, self._room)[among]
