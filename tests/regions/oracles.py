"""What a design is worth, from the public features and plain NumPy alone."""

import itertools

import numpy as np
import pandas as pd

import designlab as dl

_CUBES = {}


def cube(k, model="quadratic", levels="-1:1", **options):
    """Made once, as many tests ask for the same."""
    if (key := repr((k, model, levels, options))) not in _CUBES:
        factors = {f"x{i}": levels for i in range(k)}
        # Kept alive, a function among the options cannot pass its address on to another.
        _CUBES[key] = dl.Candidates.from_factors(factors, model, **options), options
    return _CUBES[key][0]


def settings(design):
    """One row for each run."""
    frame = design.to_frame()
    return frame.iloc[np.repeat(np.arange(len(frame)), frame["count"])].drop(columns="count")


def information(candidates, design):
    frame = design.to_frame()
    amounts = frame["count" if "count" in frame else "weight"].to_numpy(float)
    rows = candidates.transform(frame)
    return rows.T * (amounts / amounts.sum()) @ rows


def d_value(matrix):
    return np.exp(np.linalg.slogdet(matrix)[1] / len(matrix))


def variances(rows, matrix):
    return np.einsum("ij,ji->i", rows, np.linalg.solve(matrix, rows.T))


def lattice(**levels):
    return pd.DataFrame(itertools.product(*levels.values()), columns=list(levels))


def cube_lattice(k, count):
    return lattice(**{f"x{i}": np.linspace(-1, 1, count) for i in range(k)})


def products(signs):
    return np.column_stack([a * b for a, b in itertools.combinations(signs.T, 2)])
