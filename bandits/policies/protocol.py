"""The batched ask/tell protocol that every policy follows."""

from abc import ABC, abstractmethod
from typing import Required, TypedDict

import numpy as np
from numpy.typing import ArrayLike

import designlab as dl
from bandits.actions import Counts, Floats
from bandits.batch import MAX_PULLS, Batch, Purpose
from bandits.policies.allocation import scale_down
from bandits.seeds import Seed, entropy_of, stream
from designlab import checks


class PolicyOptions(TypedDict, total=False):
    """The options that every policy takes; see `Policy`."""

    horizon: Required[int]
    noise: float
    max_gap: float
    failure_probability: float | None
    max_batch: int | None
    rng: Seed


class Policy(ABC):
    """Spends exactly `horizon` pulls, in batches.

    `noise` is the sub-Gaussian scale σ of one feedback, `max_gap` a bound G on the true gaps, and
    `failure_probability` δ defaults to 1/horizon. No batch holds more than `max_batch` pulls.
    Random draws depend on `rng` and the batch's index alone.

    A policy plans one *step* at a time and learns when the step is complete. This class cuts
    steps to the horizon, splits them into batches and checks what it is told.
    """

    def __init__(
        self,
        n_actions: int,
        *,
        horizon: int,
        noise: float = 1.0,
        max_gap: float = 2.0,
        failure_probability: float | None = None,
        max_batch: int | None = None,
        rng: Seed = None,
    ) -> None:
        self.horizon = checked_horizon(horizon)
        self.noise = checks.positive_number(noise, "noise")
        self.max_gap = checks.positive_number(max_gap, "max_gap")
        self.failure_probability = (
            1 / self.horizon
            if failure_probability is None
            else checks.proper_fraction(failure_probability, "failure_probability")
        )
        self.max_batch = (
            None if max_batch is None else checks.positive_integer(max_batch, "max_batch")
        )
        self._entropy = entropy_of(rng)
        self._n_batches = 0
        self._spent = 0
        self._counts = np.zeros(n_actions, dtype=np.int64)
        self._sums = np.zeros(n_actions)
        self._step_counts = np.zeros(n_actions, dtype=np.int64)
        self._step_sums = np.zeros(n_actions)
        self._rest: Batch | None = None
        self._asked: Batch | None = None

    @property
    def done(self) -> bool:
        return self._spent == self.horizon

    @property
    def spent(self) -> int:
        """The number of pulls told so far."""
        return self._spent

    @property
    def pulls(self) -> Counts:
        """The number of pulls told so far, per action."""
        return self._counts.copy()

    def ask(self) -> Batch:
        """The next batch: never past the horizon, and the same until it is told."""
        if self._asked is None:
            self._require_unfinished()
            step = self._outstanding()
            counts = scale_down(step, self.max_batch or self.horizon)
            arms = np.flatnonzero(counts)
            rest = _sparse(step - counts)
            self._asked = Batch(
                arms, counts[arms], index=self._n_batches, purpose=self._purpose, rest=rest
            )
        return self._asked

    def tell(self, batch: Batch, sums: ArrayLike) -> None:
        """Report `sums[i]`, the total feedback of `batch.counts[i]` pulls of `batch.arms[i]`."""
        if self._asked is None:
            raise dl.DesignError(
                "no batch is waiting for feedback: call ask() first, and tell each batch once"
            )
        if batch is not self._asked and (
            _as_batch(batch) != self._asked or _as_batch(batch).index not in (None, self._n_batches)
        ):
            raise dl.DesignError("this batch does not match the one that ask() returned")
        self._record(self._asked, self._checked_sums(self._asked, sums), self._asked.rest)

    def replay(self, batch: Batch, sums: ArrayLike, *, strict: bool = True) -> None:
        """Adopt a recorded batch as if it had been asked, and tell it.

        A batch that does not suit the current step is refused. With `strict=False`, for a record
        in which a tie went the other way, its pulls count and the step is still to be completed.
        """
        self._require_unfinished()
        batch = _as_batch(batch)
        if batch.index not in (None, self._n_batches):
            raise dl.DesignError(f"batch {self._n_batches} comes next, not batch {batch.index}")
        on_plan = batch.purpose in (None, self._purpose)
        if strict and not on_plan:
            raise dl.DesignError(
                f"the recorded batch is for {batch.purpose}, but this policy is at "
                f"{self._purpose}: the record comes from another policy or other settings"
            )
        counts, rest = self._dense(batch), batch.rest
        if batch.purpose is None and batch.size == self.max_batch:
            # A full batch with no labels may be part of a longer step.
            rest = _sparse(np.maximum(self._outstanding() - counts, 0))
        left = self.horizon - self._spent
        if batch.size > left:
            raise dl.DesignError(f"{batch.size} pulls would pass the horizon: {left} are left")
        totals = self._checked_sums(batch, sums)
        if rest is not None:
            self._dense(rest)
        elif strict and batch.size < left:
            falls_short = self._lacking(self._step_counts + counts).any()
            if falls_short and (counts < self._outstanding()).any():
                raise dl.DesignError(
                    f"the recorded pulls cannot estimate what the {self._purpose} step needs: "
                    "the record comes from another policy or settings"
                )
        if on_plan:
            self._record(batch, totals, rest)
        else:
            self._count(batch, totals)

    @abstractmethod
    def recommend(self) -> int:
        """The index of the action now believed best."""

    @property
    @abstractmethod
    def _purpose(self) -> Purpose:
        """What the current step is for."""

    @abstractmethod
    def _plan(self) -> Counts:
        """The pulls of the next step, per action. It must change no state."""

    def _learn(self, counts: Counts, sums: Floats) -> None:  # noqa: B027
        """Take in a finished step, which the horizon may have cut short."""

    def _lacking(self, counts: Counts) -> Counts:
        """The further pulls without which the policy could not learn from a step of these."""
        return np.zeros_like(counts)

    @property
    def _level(self) -> float:
        """The size of one feedback, from which the rounding in fitted rewards follows."""
        return self.noise + float(np.abs(self._sums / np.maximum(self._counts, 1)).max())

    def _random(self) -> np.random.Generator:
        return stream(self._entropy, self._n_batches)

    def _outstanding(self) -> Counts:
        step = self._plan() if self._rest is None else self._dense(self._rest)
        return scale_down(step, self.horizon - self._spent)

    def _dense(self, batch: Batch) -> Counts:
        counts = np.zeros_like(self._counts)
        if batch.arms.max() >= len(counts):
            raise dl.DesignError(f"there is no arm {batch.arms.max()} among {len(counts)} actions")
        counts[batch.arms] = batch.counts
        return counts

    def _checked_sums(self, batch: Batch, sums: ArrayLike) -> Floats:
        totals = checks.finite_vector(sums, "sums", len(batch.arms))
        if np.abs(totals).max() > 1e150:
            raise dl.DesignError("sums must be below 1e150 in size: rescale the feedback")
        return totals

    def _require_unfinished(self) -> None:
        if self.done:
            raise dl.DesignError(f"the horizon of {self.horizon} pulls is spent")

    def _count(self, batch: Batch, sums: Floats) -> None:
        self._counts[batch.arms] += batch.counts
        self._sums[batch.arms] += sums
        self._spent += batch.size
        self._n_batches += 1
        self._asked = None

    def _record(self, batch: Batch, sums: Floats, rest: Batch | None) -> None:
        self._count(batch, sums)
        self._step_counts[batch.arms] += batch.counts
        self._step_sums[batch.arms] += sums
        self._rest = rest or _sparse(self._lacking(self._step_counts))
        if self._rest is None or self.done:
            counts, totals = self._step_counts, self._step_sums
            self._step_counts, self._step_sums = np.zeros_like(counts), np.zeros_like(totals)
            self._learn(counts, totals)


def checked_horizon(horizon: object) -> int:
    pulls = checks.positive_integer(horizon, "horizon")
    if pulls > MAX_PULLS:
        raise dl.DesignError(f"horizon must be at most 2**53 (about 9e15), not {horizon}")
    return pulls


def _as_batch(batch: object) -> Batch:
    if isinstance(batch, Batch):
        return batch
    if hasattr(batch, "arms") and hasattr(batch, "counts"):
        return Batch(batch.arms, batch.counts)
    raise dl.DesignError(f"batch must be a bandits.Batch, not {type(batch).__name__}")


def _sparse(counts: Counts) -> Batch | None:
    arms = np.flatnonzero(counts)
    return Batch(arms, counts[arms]) if len(arms) else None
