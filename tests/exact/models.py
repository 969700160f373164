"""Candidate matrices that several tests share."""

import itertools

import numpy as np


def factorial(n_factors, levels):
    return np.array(list(itertools.product(levels, repeat=n_factors)), dtype=float)


def linear(points):
    return np.column_stack([np.ones(len(points)), points])


def interactions(points):
    pairs = itertools.combinations(points.T, 2)
    return np.column_stack([linear(points), *(first * second for first, second in pairs)])


def quadratic(points):
    return np.column_stack([interactions(points), points**2])


def gram(rows, design):
    return rows[design.runs].T @ rows[design.runs]
