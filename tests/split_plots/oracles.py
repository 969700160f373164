"""Dense formulas, which share nothing with the package."""

import numpy as np


def covariance(labels, ratios):
    """`labels` has one sequence for each stratum."""
    shared = (
        ratio * np.equal.outer(*[np.asarray(each)] * 2)
        for each, ratio in zip(labels, ratios, strict=True)
    )
    return np.eye(len(labels[0])) + sum(shared)


def information(rows, labels, ratios):
    return rows.T @ np.linalg.solve(covariance(labels, ratios), rows)


def merit(matrices, criterion, moments=None):
    """D, 1/A or 1/I for each matrix, and 0 if it is singular."""
    strengths, axes = np.linalg.eigh(matrices)
    is_regular, strengths = strengths[..., 0] > 1e-9, strengths.clip(1e-12)
    if criterion == "D":
        return np.exp(np.log(strengths).mean(axis=-1)) * is_regular
    weights = 1 if criterion == "A" else (axes * (moments @ axes)).sum(axis=-2)
    return is_regular / (weights / strengths).sum(axis=-1)


def runs_of(design):
    frame = design.to_frame()
    return frame.iloc[np.repeat(np.arange(len(frame)), frame["count"])]
