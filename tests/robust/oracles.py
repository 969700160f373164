"""Rows from derivatives worked out on paper, and values from plain matrix algebra."""

import itertools

import numpy as np

import designlab as dl

DOSES = np.array([0.0, 1, 2, 4, 7, 12, 20, 35, 60])
ED50, SHARES = np.array([1.5, 6.0, 40.0]), np.array([0.2, 0.5, 0.3])


def emax_candidates(doses=DOSES, ed50=ED50, shares=SHARES):
    guesses = dl.Guesses({"e0": 1, "emax": 2, "ed50": ed50}, shares)
    return dl.Candidates.from_factors({"x": doses}, "emax", parameters=guesses)


def emax_rows(doses=DOSES, ed50=ED50):
    """For each guess, (candidates, 1, terms)."""
    x = np.asarray(doses, float)
    return [np.stack([0 * x + 1, x / (k + x), -2 * x / (k + x) ** 2], 1)[:, None] for k in ed50]


def effect_at_ten(ed50):
    """The gradient of emax * 10 / (ed50 + 10)."""
    return [0, 10 / (ed50 + 10), -20 / (ed50 + 10) ** 2]


EFFECT = "emax * 10 / (ed50 + 10)"
# A criterion, its contrasts at each guess, and whether it is a sum of variances.
CRITERIA = {
    "D": ("D", None, False),
    "Ds": (
        dl.DsOptimal(["ed50", EFFECT]),
        [np.array([[0, 0, 1], effect_at_ten(k)]) for k in ED50],
        False,
    ),
    "A": ("A", [np.eye(3)] * 3, True),
    "c": (dl.COptimal(EFFECT), [np.array([effect_at_ten(k)]) for k in ED50], True),
    "I": ("I", [rows[:, 0] / np.sqrt(len(rows)) for rows in emax_rows()], True),
}


def information(blocks, amounts, contrasts=None, is_variance=False):
    """φ, which is larger for better designs."""
    matrix = np.einsum("k,kmi,kmj->ij", amounts, blocks, blocks)
    contrasts = np.eye(len(matrix)) if contrasts is None else contrasts
    inverse = np.linalg.pinv(matrix, 1e-12, hermitian=True)
    if not np.allclose(contrasts @ inverse @ matrix, contrasts, 0, 1e-7 * abs(contrasts).max()):
        return 0.0
    covariance = contrasts @ inverse @ contrasts.T
    return (
        1 / covariance.trace()
        if is_variance
        else np.linalg.det(covariance) ** (-1 / len(covariance))
    )


def under_each(guesses, amounts, contrasts=None, is_variance=False):
    each = zip(guesses, contrasts or [None] * len(guesses), strict=True)
    return np.array([information(rows, amounts, own, is_variance) for rows, own in each])


def all_counts(n_rows, n_runs):
    for runs in itertools.combinations_with_replacement(range(n_rows), n_runs):
        yield np.bincount(runs, minlength=n_rows)
