"""The policies by the names that commands, result tables and stored studies use."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

from numpy.typing import ArrayLike

import designlab as dl
from bandits.policies.baselines import LinUCB, ThompsonSampling
from bandits.policies.elimination import NaiveDebiasedElimination, PhasedElimination
from bandits.policies.fair import FairPhasedElimination
from bandits.policies.guarded import GuardedSampling
from bandits.policies.information import InformationDirectedSampling
from bandits.policies.protocol import Policy
from bandits.policies.stopping import BestActionSearch, BiasAudit

PolicyFactory = Callable[..., Policy]

POLICIES: dict[str, PolicyFactory] = {
    "fair": FairPhasedElimination,
    "ids": InformationDirectedSampling,
    "guarded": GuardedSampling,
    "best": BestActionSearch,
    "audit": BiasAudit,
    "naive": NaiveDebiasedElimination,
    "phased": PhasedElimination,
    "thompson": ThompsonSampling,
    "thompson-blind": partial(ThompsonSampling, blind=True),
    "linucb": LinUCB,
    "linucb-blind": partial(LinUCB, blind=True),
}


def factory_of(policy: str | PolicyFactory) -> PolicyFactory:
    if callable(policy):
        return policy
    if not isinstance(policy, str) or policy not in POLICIES:
        raise dl.DesignError(f"unknown policy {policy!r}: choose from {', '.join(POLICIES)}")
    return POLICIES[policy]


def name_of(policy: str | PolicyFactory) -> str:
    factory = factory_of(policy)
    known = (name for name, candidate in POLICIES.items() if candidate is factory)
    return next(known, getattr(getattr(factory, "func", factory), "__name__", "policy"))


def build(
    factory: PolicyFactory, covariates: ArrayLike, groups: ArrayLike, **options: Any
) -> Policy:
    """Call a factory, leaving out the groups if it takes the covariates alone."""
    try:
        inspect.signature(factory).bind_partial(covariates, groups)
    except TypeError:
        return factory(covariates, **options)
    return factory(covariates, groups, **options)
