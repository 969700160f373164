"""Any policy, kept within the regret rates of Fair Phased Elimination. See docs/guarantees.md."""

from dataclasses import replace
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike, NDArray

import designlab as dl
from bandits.actions import Counts, Floats
from bandits.batch import Batch, Purpose
from bandits.policies.budget import RISKS, Budget
from bandits.policies.fair import FairPhasedElimination
from bandits.policies.pooled import PooledPolicy
from bandits.policies.protocol import PolicyFactory, PolicyOptions, build
from bandits.policies.sharpening import Knowledge
from bandits.policies.thrifty import ThriftySampling
from bandits.tolerance import ceiling, differences, exceeds

# Information is bought when so much of the budget is used, and so much of it by doubt alone.
_LOAD_TO_BUY, _DOUBT_TO_BUY = 0.8, 0.1
_PURCHASE_GROWTH = 0.1
_THREATS = 8


class GuardedSampling(PooledPolicy):
    """Lets `inner` play for as long as its regret is proven within a budget.

    It keeps `lower` <= Δ <= `upper` for every gap. The budget is a constant times the smaller of
    the two rates of Fair Phased Elimination, and `load` is the share of it that may be spent. Near
    the budget, the guard buys information on the rivals that threaten the leader. At the budget it
    starts Fair Phased Elimination afresh, which is then its `fallback`. So both rates hold in
    expectation, whatever `inner` does.

    `inner` is a subclass of `Policy`, or a callable that makes one from the policies' arguments.
    The default is information-directed sampling that gives up on a bias that is too dear to learn.
    """

    def __init__(
        self,
        covariates: ArrayLike,
        groups: ArrayLike,
        *,
        inner: PolicyFactory | None = None,
        batch_size: int | None = None,
        **options: Unpack[PolicyOptions],
    ) -> None:
        super().__init__(covariates, groups, batch_size=batch_size, **options)
        self._actions.require_two_groups("Guarded sampling")
        shared: dict[str, Any] = {**options, "max_batch": self.max_batch, "rng": self._entropy}
        if inner is None:
            inner, shared["batch_size"] = ThriftySampling, batch_size
        if not callable(inner):
            raise dl.DesignError(f"inner must be a policy's class, not {inner!r}")
        shared |= getattr(inner, "keywords", {})
        self.inner = build(inner, self._actions.covariates, self._actions.groups, **shared)
        self.fallback: FairPhasedElimination | None = None
        self._budget = Budget(self._actions, self.horizon, self.noise, self.max_gap, self.max_batch)
        self._leader, self._gaps = 0, np.zeros(len(self._counts))
        self._widths = np.full_like(self._budget.uppers, np.inf)

    @property
    def lower(self) -> Floats:
        """With probability 1 - δ, never above the true gaps."""
        return self._budget.lower.copy()

    @property
    def upper(self) -> Floats:
        """With probability 1 - δ, never below the true gaps."""
        return np.array(self._budget.uppers[-1])

    @property
    def load(self) -> float:
        """The most of the budget that the pulls before the fallback can have used."""
        own = self._counts - (0 if self.fallback is None else self.fallback.pulls)
        return float(self._budget.loads(own, self._budget.uppers).max())

    @property
    def purpose(self) -> Purpose:  # type: ignore[override]
        return "adaptive" if self.fallback is None else self.fallback.purpose

    def recommend(self) -> int:
        if self.fallback is not None and len(self.fallback.phases) > 1:
            return self.fallback.recommend()
        return super().recommend()

    def ask(self) -> Batch:
        if self._asked is None and not self.done:
            if self.fallback is None:
                step, budget = self._outstanding(), self._budget
                if not exceeds(budget.loads(self._counts + step, budget.uppers, 1).max(), 1):
                    return self._ask_for(step)
                self._fall_back()
            assert self.fallback is not None
            self._asked = replace(self.fallback.ask(), index=self._n_batches)
        return super().ask()

    def replay(self, batch: Batch, sums: ArrayLike, *, strict: bool = True) -> None:
        purpose = getattr(batch, "purpose", None)
        if purpose is None and not self.done:
            self.ask()  # only planning shows whether the fallback had begun
        elif purpose == "elimination" and self.fallback is None and not self.done:
            self._fall_back()
        super().replay(batch, sums, strict=strict)

    def plan(self) -> Counts:
        if self.fallback is not None:
            return self.fallback._outstanding()
        proposal: Counts
        if self.inner.done:
            proposal = self._size * (np.arange(len(self._counts)) == self.inner.recommend())
        else:
            batch = self.inner.ask()
            proposal = self._dense(batch) + (self._dense(batch.rest) if batch.rest else 0)
        threats = self._threats()
        if not np.isfinite(threats).all():
            return proposal
        after, doubts = self._counts + proposal, threats.max(axis=1, keepdims=True)
        loads = self._budget.loads(after, self._gaps + self._widths + doubts, _LOAD_TO_BUY)
        doubted = self._budget.loads(after, doubts + 0 * self._gaps)
        for load, share, threat in zip(loads, doubted, threats, strict=True):
            if exceeds(load, _LOAD_TO_BUY) and exceeds(share, _DOUBT_TO_BUY):
                return self._purchase(threat) if self._room.any() else proposal
        return proposal

    def _threats(self) -> Floats:
        """By how much each action may beat the leader, at each risk."""
        return np.where(self._retired, 0, self._widths - self._gaps)

    def _purchase(self, threats: Floats) -> Counts:
        """The cheapest information on the rivals that may beat the leader by most."""
        rivals = dl.ties.leading(threats, min(_THREATS, int(np.count_nonzero(threats > 0))))
        knowledge = Knowledge(self._features, self._counts)
        wish = differences(self._reward_rows, self._leader)[rivals], np.sqrt(threats[rivals])
        prices = self._gaps.clip(0, self.max_gap) + threats.max() / 4
        explorer = knowledge.sharpened(*wish, 1, self._room, prices=prices).argmax()
        leverage = max(float(self._fit().variance(self._features[explorer])), 1e-30)
        pulls = min(self._size, max(1, ceiling(_PURCHASE_GROWTH / leverage)))
        counts = knowledge.sharpened(*wish, pulls, self._room, prices=prices)
        if self.batch_size:
            counts[self._leader] += self._size - counts.sum()
        return counts

    def _fall_back(self) -> None:
        self._rest = self._asked = None
        self.fallback = FairPhasedElimination(
            self._actions.covariates,
            self._actions.groups,
            horizon=self.horizon - self._spent,
            noise=self.noise,
            max_gap=self.max_gap,
            failure_probability=min(self.failure_probability, 0.5),
            max_batch=self.max_batch,
        )
        self.fallback._restrict(self._retired, self._room)

    def _restrict(self, retired: NDArray[np.bool_], room: Counts) -> None:
        super()._restrict(retired, room)
        self.inner._restrict(retired, room)

    def _count(self, batch: Batch, sums: Floats) -> None:
        player = self.inner if self.fallback is None else self.fallback
        if player is self.inner and not (player.done or isinstance(player, PooledPolicy)):
            player.ask()  # in a replay, only this shows whether the batch was its own
        if player._asked == batch:
            player.tell(player.ask(), sums)
        elif player.spent + batch.size <= player.horizon:
            player.replay(replace(batch, index=None), sums, strict=False)
        super()._count(batch, sums)
        if self.fallback is None:
            self._tighten()

    def _tighten(self) -> None:
        fit = self._fit()
        rewards = self._reward_rows @ fit.coefficients
        self._leader = self._best_present(rewards)
        self._gaps = rewards[self._leader] - rewards
        contrasts, failure = differences(self._reward_rows, self._leader), self.failure_probability
        for widths, risk in zip(self._widths, (*RISKS, 0), strict=True):
            widths[:] = fit.anytime_width(
                contrasts,
                horizon=self.horizon,
                noise=self.noise,
                failure_probability=min(max(risk, failure), 0.5),
            )
        doubts = self._threats().max(axis=1, keepdims=True)
        self._budget.tighten(self._gaps - self._widths[-1], self._gaps + self._widths + doubts)
