"""Published problems with uncertain guesses, or with several rows for each candidate."""

import itertools

import numpy as np

import designlab as dl

AREA = dl.COptimal("s * (1/e - 1/a)")
DOSE_95 = dl.COptimal("a + log(19) / b")


def sigmoid(x, b1, b2, b3, b4):
    return b1 + (b2 - b1) * x**b4 / (x**b4 + b3**b4)


def sigmoid_emax(doses="0.001:1000:1001", nodes=7):
    """From the manual of ICAOD."""
    ranges = {"b1": (4, 8), "b2": (11, 15), "b3": (100, 130), "b4": (5, 9)}
    guesses = dl.Guesses.uniform(ranges, nodes=nodes)
    return dl.Candidates.from_factors({"x": doses}, sigmoid, parameters=guesses)


def logit(doses="-1:1", nodes=None):
    """Chaloner and Larntz (1989)."""
    guesses = dl.Guesses.uniform({"a": (-0.3, 0.3), "b": (6, 8)}, nodes=nodes)
    options = {"family": "logistic", "parameters": guesses}
    return dl.Candidates.from_factors({"x": doses}, "b * (x - a)", **options)


def compartments(times="0:48", nodes=None):
    """Atkinson, Chaloner, Herzberg and Juritz (1993)."""
    ranges = {"a": (3.298, 5.298), "e": (0.04884, 0.06884), "s": 21.8}
    guesses = dl.Guesses.uniform(ranges, nodes=nodes)
    return dl.Candidates.from_factors({"t": times}, "absorption", parameters=guesses)


def four_models(doses="0:500:201"):
    """From CVXSADes, by Yeh and Zhou."""
    curves = [
        ("dose", None),
        ("emax", [60, 294, 25]),
        ("emax", [60, 340, 107.14]),
        ("logistic4", [49.62, 290.51, 150, 45.51]),
    ]
    return dl.Candidates.any_of(
        [dl.Candidates.from_factors({"dose": doses}, name, parameters=at) for name, at in curves]
    )


def choice_sets():
    """Huber and Zwerina (1996): all sets of three of 3³ products, under a multinomial logit."""
    codes = np.array([[1.0, 0], [0, 1], [-1, -1]])
    products = codes[list(itertools.product(range(3), repeat=3))].reshape(27, 6)
    sets = products[list(itertools.combinations(range(27), 3))]
    odds = np.exp(sets @ np.tile([-1, 0], 3))[..., None]
    chances = odds / odds.sum(axis=1, keepdims=True)
    return np.sqrt(chances) * (sets - (chances * sets).sum(axis=1, keepdims=True))


def chain(t, k1, k2):
    left = np.exp(-k1 * t)
    return {"A": left, "B": k1 / (k2 - k1) * (left - np.exp(-k2 * t))}


def two_species(**options):
    options = {"parameters": {"k1": 0.7, "k2": 0.2}} | options
    return dl.Candidates.from_factors({"t": "0.5:10:20"}, chain, **options)


def drawn_curves(n_doses, n_guesses):
    rng = np.random.default_rng(0)
    drawn = {"ed50": np.exp(rng.uniform(2, 5.5, n_guesses)), "h": rng.uniform(1, 4, n_guesses)}
    guesses = dl.Guesses({"e0": 0, "emax": 1} | drawn)
    return dl.Candidates.from_factors({"x": f"0:500:{n_doses}"}, "sigmoid_emax", parameters=guesses)
