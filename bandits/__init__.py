"""Linear bandits whose feedback is biased by group: policies, simulation and live studies."""

from bandits.batch import Batch
from bandits.environments import Environment
from bandits.instances import Instance
from bandits.plots import plot_regret
from bandits.policies.baselines import LinUCB, ThompsonSampling
from bandits.policies.elimination import NaiveDebiasedElimination, Phase, PhasedElimination
from bandits.policies.fair import FairPhasedElimination
from bandits.policies.information import InformationDirectedSampling
from bandits.policies.protocol import Policy
from bandits.simulation import simulate
from bandits.study.scores import Receipt
from bandits.study.status import Status
from bandits.study.study import Study
from bandits.theory import Guarantees, guarantees

__all__ = [
    "Batch",
    "Environment",
    "FairPhasedElimination",
    "Guarantees",
    "InformationDirectedSampling",
    "Instance",
    "LinUCB",
    "NaiveDebiasedElimination",
    "Phase",
    "PhasedElimination",
    "Policy",
    "Receipt",
    "Status",
    "Study",
    "ThompsonSampling",
    "guarantees",
    "plot_regret",
    "simulate",
]
