"""Classical screening designs, from the squares of a finite field."""

import functools
import itertools
from collections.abc import Iterator

import numpy as np

from designlab.checks import Counts

MAX_ORDER = 256
_SELECTIONS = 12
_CYCLIC_WORK = 2 * 10**7


def _squares(order: int) -> Counts | None:
    """Jacobsthal's matrix: whether a - b is a square in the field, if one has this odd order."""
    prime = next(d for d in range(2, order + 1) if order % d == 0)
    degree = round(np.log(order) / np.log(prime))
    if prime == 2 or prime**degree != order:
        return None
    elements = np.array(list(itertools.product(range(prime), repeat=degree)))
    places = prime ** np.arange(degree)[::-1]
    for rule in elements[elements[:, -1] > 0]:  # x^degree, in terms of the lower powers
        powers = [elements[1]]
        for _ in range(order - 2):
            powers.append((np.append(powers[-1][1:], 0) + powers[-1][0] * rule) % prime)
        if len(set(numbers := np.array(powers) @ places)) == order - 1:  # x generates the field
            character = np.zeros(order, np.int64)
            character[numbers] = (-1) ** np.arange(order - 1)
            return np.asarray(character[(elements[:, None] - elements) % prime @ places])
    raise AssertionError("every finite field has a primitive element")


@functools.cache
def conference(order: int) -> Counts | None:
    """C with a zero diagonal, ±1 elsewhere, and CᵀC = (order - 1) I. Skew if 4 divides order."""
    if order == 2:
        return np.array([[0, 1], [-1, 0]])
    if order % 2 == 0 and (core := _squares(order - 1)) is not None:
        edge = np.ones((1, order - 1), np.int64)
        return np.block(
            [[np.zeros((1, 1), np.int64), edge], [edge.T * (1 if order % 4 else -1), core]]
        )
    if order % 8 == 0 and (half := conference(order // 2)) is not None:
        one = np.eye(order // 2, dtype=np.int64)
        return np.block([[half, half + one], [half - one, -half]])
    return None


@functools.cache
def hadamards(order: int) -> tuple[Counts, ...]:
    """Sylvester's and both of Paley's, as far as they exist, each with a first column of ones."""
    if order == 1:
        return (np.ones((1, 1), np.int64),)
    if order > MAX_ORDER or (order != 2 and order % 4):
        return ()
    double = np.array([[1, 1], [1, -1]])
    found = [np.kron(half, double) for half in hadamards(order // 2)[:2]]
    if order > 8 and (skew := conference(order)) is not None:
        found.append(skew + np.eye(order, dtype=np.int64))
    if order % 8 and order > 12 and (symmetric := conference(order // 2)) is not None:
        found.append(
            np.kron(symmetric, double)
            + np.kron(np.eye(order // 2, dtype=np.int64), [[1, -1], [-1, -1]])
        )
    return tuple(matrix * matrix[:, :1] for matrix in found)


def _least_aberrant(columns: Counts, count: int, rng: np.random.Generator) -> Counts:
    """So many of the columns, by swaps that lower Xu's third and then fourth power moments."""
    n_rows, n_columns = columns.shape
    pairs = np.triu_indices(n_rows, 1)
    agreements = (columns[pairs[0]] * columns[pairs[1]]).T

    def moments(sums: Counts) -> list[tuple[int, int]]:
        cubes = sums * sums * sums
        return list(
            zip(cubes.sum(axis=1).tolist(), (cubes * sums).sum(axis=1).tolist(), strict=True)
        )

    found = []
    for _ in range(max(min(_SELECTIONS, 10**7 // (agreements.size * count)), 1)):
        order = rng.permutation(n_columns)
        sums, is_rising = agreements[order[:count]].sum(axis=0), count < n_columns
        least = moments(sums[None])[0]
        while is_rising:
            is_rising = False
            for at in range(count):
                trials = sums - agreements[order[at]] + agreements[order[count:]]
                lowest, other = min(zip(moments(trials), itertools.count()))
                if lowest < least:
                    least, sums, is_rising = lowest, trials[other], True
                    order[[at, count + other]] = order[[count + other, at]]
        found.append((least, order.tolist()))
    order = np.array(min(found)[1])
    # Rows that agree in the spare columns come together, which makes the best blocks.
    return columns[np.lexsort(columns.T[[*order[count:], order[0]][::-1]])][:, order[:count]]


def _resized(matrix: Counts, n_runs: int) -> Counts:
    """With rows left out or repeated. Two more rows are orthogonal, as Ehlich's bound asks."""
    extra = np.ones((2, matrix.shape[1]), np.int64)
    extra[1, ::2] = -1
    return np.vstack([matrix, extra, *[matrix] * (n_runs // len(matrix))])[:n_runs]


def _folded(half: Counts, n_runs: int) -> Counts:
    """Each run beside its mirror image, and then runs at the centre."""
    both = np.stack([half, -half], axis=1).reshape(-1, half.shape[1])
    return np.pad(both, [(0, n_runs - len(both)), (0, 0)])


def _near_orders(n_runs: int, least: int) -> list[int]:
    return [order for order in range(max(n_runs - 3, least), n_runs + 4) if hadamards(order)]


def two_level_designs(n_runs: int, n_factors: int, rng: np.random.Generator) -> Iterator[Counts]:
    """Fold-overs, whose main effects are clear of all products of two; and orthogonal arrays."""
    half = n_runs // 2
    for order in _near_orders(half, n_factors) if half >= n_factors else ():
        for matrix in hadamards(order):
            # Mirrored, the third moment is lost, so the columns are chosen in the whole design.
            chosen = _least_aberrant(_folded(_resized(matrix, half), 2 * half), n_factors, rng)
            yield _resized(_folded(chosen[chosen[:, 0] > 0], 2 * half), n_runs)
    for order in _near_orders(n_runs, n_factors + 1):
        for matrix in hadamards(order):
            yield _resized(_least_aberrant(matrix[:, 1:], n_factors, rng), n_runs)


def definitive_designs(n_runs: int, n_factors: int) -> Iterator[Counts]:
    """Jones and Nachtsheim's: the largest conference matrix that fits, folded over."""
    for order in range(min(n_runs // 2, MAX_ORDER), max(n_factors, 2) - 1, -1):
        if (matrix := conference(order)) is not None:
            yield _folded(matrix[:, :n_factors], n_runs)
            return


def _orbits(order: int, period: int) -> Counts:
    """A number for each entry of a square, which it shares with those on its blocks' diagonal."""
    shift, blocked = np.arange(order), order // period * period
    shift[:blocked] = np.roll(shift[:blocked].reshape(-1, period), 1, axis=1).ravel()
    numbers = np.arange(order**2).reshape(order, order)
    for _ in range(period):
        numbers = np.minimum(numbers, numbers[shift][:, shift])
    return np.unique(numbers, return_inverse=True)[1].reshape(order, order)


def cyclic_designs(n_runs: int, n_factors: int, rng: np.random.Generator) -> Iterator[Counts]:
    """Where no Hadamard matrix fits and the runs are few: bordered blocks of circulants.

    They have so few free signs that a short tabu search finds a very large determinant.
    """
    if n_runs % 4 == 0 or not 13 <= n_runs <= 50 or not 0.7 * n_runs <= n_factors + 1 <= n_runs:
        return
    periods = [p for p in range(5, n_runs // 2 + 1) if p % 2 and n_runs % p <= 3]
    for orbits in (_orbits(n_runs, period) for period in periods[-3:]):
        flips = 1 - 2.0 * (orbits == np.arange(orbits.max() + 1)[:, None, None])
        best = square = rng.choice([-1.0, 1], len(flips))[orbits]
        held, record = np.zeros(len(flips)), 0.0
        for step in range(min(_CYCLIC_WORK // flips.size, 400)):
            # Below this, a determinant may be only the rounding of 0.
            logs = np.linalg.slogdet(square * flips)[1].clip(n_runs * (np.log(n_runs) - 1) / 2)
            merits = (logs + 1e-6 * rng.random(len(logs))) * (
                (held <= step) | (logs > record + 1e-6)
            )
            chosen = merits.argmax()
            square, held[chosen] = square * flips[chosen], step + 3 + rng.integers(8)
            if logs[chosen] > record + 1e-6:
                best, record = square, logs[chosen]
        yield (best * best[:, :1])[:, 1 : n_factors + 1].astype(np.int64)
