"""What a study was told at its start."""

from dataclasses import dataclass
from typing import Any

import designlab as dl
from bandits.actions import Actions
from bandits.policies.catalogue import factory_of
from bandits.policies.pooled import PooledPolicy
from bandits.policies.protocol import Policy, build, checked_horizon
from bandits.policies.stopping import StoppingPolicy
from bandits.seeds import entropy_of
from designlab import checks

# Squares and sums of scores must stay finite.
MAX_SCORE = 1e100
_MAX_BATCH_SIZE = 100_000


@dataclass(frozen=True)
class Settings:
    """A `noise` or an `individual_sd` of None is estimated."""

    policy: str
    horizon: int
    noise: float | None
    max_gap: float
    failure_probability: float | None
    batch_size: int
    seed: int
    individual_sd: float | None = None
    max_repeats: int | None = None
    score_range: tuple[float, float] | None = None
    precision: float | None = None
    name: str | None = None

    def __post_init__(self) -> None:
        checked = {
            "horizon": checked_horizon(self.horizon),
            "max_gap": checks.positive_number(self.max_gap, "max_gap"),
            "batch_size": checks.positive_integer(self.batch_size, "batch_size"),
            "seed": entropy_of(self.seed),
        }
        for name, check in _OPTIONAL.items():
            if (value := getattr(self, name)) is not None:
                checked[name] = check(value, name)
        for name, value in checked.items():
            object.__setattr__(self, name, value)
        if self.batch_size > _MAX_BATCH_SIZE:
            raise dl.DesignError(f"batch_size must be at most {_MAX_BATCH_SIZE:,}")
        if not self.is_a(StoppingPolicy) and self.precision is not None:
            raise dl.DesignError(f"precision is for the policies best and audit, not {self.policy}")

    def is_a(self, kind: type) -> bool:
        factory = factory_of(self.policy)
        own = getattr(factory, "func", factory)
        return isinstance(own, type) and issubclass(own, kind)

    @property
    def first_noise(self) -> float:
        """What the policy is told until the scores give an estimate."""
        if self.noise is not None:
            return self.noise
        low, high = self.score_range or (0, self.max_gap)
        return (high - low) / 4

    def start(self, actions: Actions, horizon: int, noise: float) -> Policy:
        options: dict[str, Any] = {
            "batch_size" if self.is_a(PooledPolicy) else "max_batch": self.batch_size
        }
        if self.is_a(StoppingPolicy):
            # An estimated noise must not steer an audit, so only two stated spreads give a ratio.
            is_known = self.noise is not None or self.individual_sd == 0
            options["individual_sd"] = self.individual_sd if is_known else None
            if options["individual_sd"] is None and not actions.has_spare:
                options["individual_sd"] = noise * bool(self.individual_sd)
        if self.precision is not None:
            options["precision"] = self.precision
        return build(
            factory_of(self.policy),
            actions.covariates,
            actions.groups,
            horizon=horizon,
            noise=noise,
            max_gap=self.max_gap,
            failure_probability=self.failure_probability,
            rng=self.seed,
            **options,
        )


def _score_range(given: object, name: str) -> tuple[float, float]:
    low, high = checks.finite_vector(given, f"{name} (lowest, highest)", 2).tolist()
    if not -MAX_SCORE <= low < high <= MAX_SCORE:
        raise dl.DesignError(f"{name} must go from a lower to a higher score, not {low:g}:{high:g}")
    return low, high


_OPTIONAL: dict[str, Any] = {
    "noise": checks.positive_number,
    "failure_probability": checks.proper_fraction,
    "individual_sd": checks.nonnegative_number,
    "max_repeats": checks.positive_integer,
    "score_range": _score_range,
    "precision": checks.nonnegative_number,
}
