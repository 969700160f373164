"""Recognise a mixture from its runs, whose proportions were rounded or weighed."""

import numpy as np

from designlab.checks import Floats, Indices

SLACK = 0.05
"""How far the totals of blends may differ, as a share of the total."""


def blend_columns(numbers: Floats) -> Indices:
    """Those of the columns, if any, that add up to a constant although each of them varies."""
    values = np.unique(numbers, axis=0)
    columns = np.flatnonzero((values >= 0).all(axis=0) & (np.ptp(values, axis=0) > 0))
    if not 2 <= len(columns) <= len(values):
        return columns[:0]
    shares = np.linalg.lstsq(values[:, columns], np.ones(len(values)))[0]
    parts = values[:, (columns := columns[shares > 0.5 * shares.max()])]
    totals = parts.sum(axis=1)
    is_constant = np.ptp(totals) <= min(SLACK * totals.min(), np.ptp(parts, axis=0).max() / 2)
    return np.asarray(columns if is_constant else columns[:0])


def are_blends(numbers: Floats) -> bool:
    return len(blend_columns(numbers)) > 0
