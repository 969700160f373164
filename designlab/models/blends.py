"""Recognise a mixture from its runs, whose proportions were rounded or weighed."""

import numpy as np

from designlab.checks import Floats

SLACK = 0.05
"""How far the totals of blends may differ, as a share of the total."""


def are_blends(numbers: Floats) -> bool:
    """Whether some of the columns add up to a constant, although each of them varies."""
    values = np.unique(numbers, axis=0)
    values = values[:, (values >= 0).all(axis=0) & (np.ptp(values, axis=0) > 0)]
    if not 2 <= values.shape[1] <= len(values):
        return False
    shares = np.linalg.lstsq(values, np.ones(len(values)))[0]
    parts = values[:, shares > 0.5 * shares.max()]
    totals = parts.sum(axis=1)
    return bool(np.ptp(totals) <= min(SLACK * totals.min(), np.ptp(parts, axis=0).max() / 2))
