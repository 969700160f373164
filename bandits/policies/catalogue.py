"""The policies by the names that commands, result tables and stored studies use."""

from functools import partial

import designlab as dl
from bandits.policies.baselines import LinUCB, ThompsonSampling
from bandits.policies.elimination import NaiveDebiasedElimination, PhasedElimination
from bandits.policies.fair import FairPhasedElimination
from bandits.policies.guarded import GuardedSampling
from bandits.policies.information import InformationDirectedSampling
from bandits.policies.protocol import PolicyFactory
from bandits.policies.stopping import BestActionSearch, BiasAudit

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
