"""The unit in which policies ask for feedback."""

from dataclasses import KW_ONLY, dataclass
from typing import Literal, get_args

import numpy as np

import designlab as dl
from bandits.actions import Counts
from designlab import checks

Purpose = Literal["elimination", "bias", "commitment", "adaptive"]
PURPOSES: tuple[Purpose, ...] = get_args(Purpose)

# Past this, float64 no longer counts single pulls.
MAX_PULLS = 2**53


@dataclass(frozen=True, eq=False)
class Batch:
    """Pull `arms[i]` `counts[i]` times. Arms are distinct positions among the actions.

    A policy also fills in `index` (how many batches came before), `purpose`, and `rest`: what is
    left of the same step when `max_batch` has split it. With `rest`, a replayed policy finishes
    the design that was begun, whichever optimal design it would find today.
    """

    arms: Counts
    counts: Counts
    _: KW_ONLY
    index: int | None = None
    purpose: Purpose | None = None
    rest: "Batch | None" = None

    def __post_init__(self) -> None:
        arms = _whole_numbers(self.arms, "arms", lowest=0)
        counts = _whole_numbers(self.counts, "counts", lowest=1, length=len(arms))
        if len(set(arms.tolist())) < len(arms):
            raise dl.DesignError("a batch must list each arm once")
        object.__setattr__(self, "arms", arms)
        object.__setattr__(self, "counts", counts)

    @property
    def size(self) -> int:
        """The number of pulls."""
        return sum(self.counts.tolist())

    def dense(self, n_actions: int) -> Counts:
        """The pulls of each action."""
        if self.arms.max() >= n_actions:
            raise dl.DesignError(f"there is no arm {self.arms.max()} among {n_actions} actions")
        counts = np.zeros(n_actions, dtype=np.int64)
        counts[self.arms] = self.counts
        return counts

    def __eq__(self, other: object) -> bool:
        """Equal batches ask for the same pulls, in the same order."""
        if not isinstance(other, Batch):
            return NotImplemented
        return np.array_equal(self.arms, other.arms) and np.array_equal(self.counts, other.counts)


def sparse_batch(counts: Counts) -> Batch | None:
    arms = counts.nonzero()[0]
    return Batch(arms, counts[arms]) if len(arms) else None


def _whole_numbers(values: object, name: str, lowest: int, length: int | None = None) -> Counts:
    numbers = checks.finite_vector(values, name, length)
    listed = numbers.tolist()
    if min(listed) < lowest or max(listed) > MAX_PULLS or not all(map(float.is_integer, listed)):
        raise dl.DesignError(f"{name} must be whole numbers from {lowest} to 2**53")
    integers = numbers.astype(np.int64)
    integers.setflags(write=False)
    return integers
