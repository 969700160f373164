"""The batched ask/tell protocol that every policy follows."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Required, TypedDict

import numpy as np
from numpy.typing import ArrayLike, NDArray

import designlab as dl
from bandits.actions import Counts, Floats
from bandits.batch import MAX_PULLS, PURPOSES, Batch, Purpose, sparse_batch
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

    A subclass writes `plan` and `recommend`, and may write `learn` and `purpose`. It plans one
    *step* at a time, and learns when the step is complete. This class cuts steps to the horizon,
    splits them into batches and checks what it is told.
    """

    purpose: Purpose = "adaptive"
    """What the current step is for. Simulations split the regret by it."""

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
        self._retired = np.zeros(n_actions, dtype=bool)
        self._room = np.full(n_actions, MAX_PULLS)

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

    def totals(self) -> Floats:
        """The sum of the feedback told so far, per action."""
        return self._sums.copy()

    def generator(self) -> np.random.Generator:
        """Random numbers for the next step, which a replayed policy draws alike."""
        return stream(self._entropy, self._n_batches)

    def ask(self) -> Batch:
        """The next batch: never past the horizon, and the same until it is told."""
        if self._asked is None:
            self._require_unfinished()
            if self.done:
                raise dl.DesignError(f"the policy is done, after {self._spent} pulls")
            return self._ask_for(self._outstanding())
        return self._asked

    def _ask_for(self, step: Counts) -> Batch:
        counts = scale_down(step, self.max_batch or self.horizon)
        arms, rest = counts.nonzero()[0], None if counts is step else sparse_batch(step - counts)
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
            rest = sparse_batch(np.maximum(self._outstanding() - counts, 0))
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

    def plan(self) -> ArrayLike:
        """The pulls of the next step, per action. It must change no state."""
        raise NotImplementedError(f"{type(self).__name__} must define plan()")

    def learn(self, counts: Counts, sums: Floats) -> None:  # noqa: B027
        """Take in a finished step, per action. The horizon may have cut it short."""

    # The hooks are called through these names, which subclasses may also override.
    _random = generator

    def _plan(self) -> ArrayLike:
        return self.plan()

    def _learn(self, counts: Counts, sums: Floats) -> None:
        self.learn(counts, sums)

    @property
    def _purpose(self) -> Purpose:
        return self.purpose

    def _restrict(self, retired: NDArray[np.bool_], room: Counts) -> None:
        """For a study, before any replay: who is out, and the most pulls in the next batch."""
        self._retired, self._room = retired, room

    def _lacking(self, counts: Counts) -> Counts:
        """The further pulls without which the policy could not learn from a step of these."""
        return np.zeros_like(counts)

    @property
    def _level(self) -> float:
        """The size of one feedback, from which the rounding in fitted rewards follows."""
        sizes = np.abs(self._sums / np.maximum(self._counts, 1))
        return self.noise + float(sizes[sizes.argmax()])

    def _outstanding(self) -> Counts:
        step = self._checked_plan() if self._rest is None else self._dense(self._rest)
        return scale_down(step, self.horizon - self._spent)

    def _checked_plan(self) -> Counts:
        name = f"{type(self).__name__}.plan()"
        counts = checks.nonnegative_vector(self._plan(), name, len(self._counts))
        if np.count_nonzero(counts % 1) or not 0 < counts[counts.argmax()] <= MAX_PULLS:
            raise dl.DesignError(f"{name} must give whole numbers up to 2**53, and not all 0")
        if self._purpose not in PURPOSES:
            raise dl.DesignError(f"purpose must be one of {PURPOSES}, not {self._purpose!r}")
        return counts.astype(np.int64)

    def _dense(self, batch: Batch) -> Counts:
        return batch.dense(len(self._counts))

    def _checked_sums(self, batch: Batch, sums: ArrayLike) -> Floats:
        totals = checks.finite_vector(sums, "sums", len(batch.arms))
        if max(map(abs, totals.tolist())) > 1e150:
            raise dl.DesignError("sums must be below 1e150 in size: rescale the feedback")
        return totals

    def _require_unfinished(self) -> None:
        if self._spent == self.horizon:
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
        self._rest = rest or sparse_batch(self._lacking(self._step_counts))
        if self._rest is None or self._spent == self.horizon:
            counts, totals = self._step_counts, self._step_sums
            self._step_counts, self._step_sums = 0 * counts, np.zeros(len(totals))
            self._learn(counts, totals)


PolicyFactory = Callable[..., Policy]


def build(
    factory: PolicyFactory, covariates: ArrayLike, groups: ArrayLike, **options: Any
) -> Policy:
    """Call a factory, leaving out the groups if it takes the covariates alone."""
    try:
        inspect.signature(factory).bind_partial(covariates, groups)
    except TypeError:
        return factory(covariates, **options)
    return factory(covariates, groups, **options)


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
