"""The permutations of the rows that change no design's value, found from the rows themselves.

Where the rows' second moments are the identity, each is an orthogonal map that sends every row to
another, or to its negative. They are sought by marking one point after another, and colouring all
points by their products with the marked ones, until the colours pair the points off.
"""

import numpy as np
from numpy.typing import NDArray

from designlab.checks import Floats, Indices
from designlab.ties import binned

Colours = NDArray[np.uint64]
Group = NDArray[np.int16]

_BIN = 1e-7
_MAX_ERROR = 1e-11
_MAX_TRIES = 2000
# Marks that span the space tell all points apart, but for those that are nearly equal.
_SPARE_MARKS = 32


def _mixed(colours: Colours, values: NDArray[np.int64]) -> Colours:
    mixed = (colours + values.astype(np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
    return np.asarray(mixed ^ (mixed >> np.uint64(29)))


def _binned(products: Floats) -> NDArray[np.int64]:
    return binned(products, _BIN).astype(np.int64)


class _Points:
    """The rows and their negatives."""

    def __init__(self, rows: Floats, kinds: Indices, base: Floats, contrasts: Floats) -> None:
        self._points, self._base, self._contrasts = np.concatenate([rows, -rows]), base, contrasts
        self._kinds = np.tile(kinds, 2)
        self._solver = np.linalg.pinv(self._points)
        self._unseen = np.eye(len(base)) - self._solver @ self._points
        self._longest = np.linalg.norm(rows, axis=1).max()
        form = np.eye(len(base)) + base / np.pi + contrasts.T @ contrasts / np.e
        self._formed = self._points @ form / self._longest**2
        own = _binned((self._formed * self._points).sum(axis=1))
        # A row of zeros is its own negative, and stays where it is.
        zeros = np.where(self._points.any(axis=1), 0, np.arange(1, 2 * len(rows) + 1))
        self.colours = _mixed(
            _mixed(_mixed(np.zeros(len(own), np.uint64), self._kinds), own), zeros
        )
        self.tries = 0

    def marked(self, colours: Colours, point: int) -> Colours:
        self.tries += 1
        products = _binned(self._formed @ self._points[point])
        products[point] += 1
        products[point - len(products) // 2] -= 1
        return _mixed(colours, products)

    def error(self, images: Indices) -> float:
        """How far the nearest orthogonal map is from being this symmetry, relatively."""
        points, contrasts = self._points, self._contrasts
        # Where rows are equal but for sign and rounding, a point might part from its negative.
        is_paired = (images - np.roll(images, len(images) // 2)) % len(images) == len(images) // 2
        if not (is_paired & (self._kinds[images] == self._kinds)).all():
            return np.inf
        turn = _orthogonal(self._solver @ points[images] + self._unseen)
        moved = contrasts @ turn
        return float(
            np.linalg.norm(points @ turn - points[images], axis=1).max() / self._longest
            + np.linalg.norm(turn.T @ self._base @ turn - self._base)
            + np.linalg.norm(_orthogonal(moved @ contrasts.T) @ contrasts - moved)
        )


def _orthogonal(matrix: Floats) -> Floats:
    left, _, right = np.linalg.svd(matrix)
    return np.asarray(left @ right)


def _first_cell(colours: Colours) -> Indices:
    """The points of the first colour that several share."""
    _, inverse, counts = np.unique(colours, return_inverse=True, return_counts=True)
    shared = np.flatnonzero(counts[inverse] > 1)
    return np.flatnonzero(colours == colours[shared[0]]) if len(shared) else shared


def symmetries(
    rows: Floats, kinds: Indices, base: Floats, contrasts: Floats, most: int
) -> tuple[Group, float]:
    """A group of at most so many permutations, one per row, and a bound on their relative error.

    Each keeps the rows' `kinds`, the information `base`, and KᵀK for the `contrasts` K.
    """
    k = len(rows)
    group, error = np.arange(k, dtype=np.int16)[None], 0.0
    points = _Points(rows, kinds, base, contrasts / (np.linalg.norm(contrasts) or 1))
    chain, marks = [points.colours], list[int]()
    while len(cell := _first_cell(chain[-1])):
        if len(marks) > len(base) + _SPARE_MARKS:
            return group, error
        marks.append(int(cell[0]))
        chain.append(points.marked(chain[-1], marks[-1]))
    palettes = [np.sort(colours) for colours in chain]

    def completed(level: int, colours: Colours, image: int) -> tuple[Indices, float] | None:
        """A symmetry that sends the mark of this level to `image`."""
        colours = points.marked(colours, image)
        if points.tries > _MAX_TRIES or (np.sort(colours) != palettes[level + 1]).any():
            return None
        if level + 1 == len(marks):
            images = np.argsort(colours)[np.argsort(np.argsort(chain[-1]))]
            error = points.error(images)
            return (images, error) if error < _MAX_ERROR else None
        cell = np.flatnonzero(colours == chain[level + 1][marks[level + 1]]).tolist()
        return next(filter(None, (completed(level + 1, colours, each) for each in cell)), None)

    generators: list[tuple[Indices, float]] = []
    keys = np.random.default_rng(0).integers(2**40, size=k)
    for level, mark in reversed(list(enumerate(marks))):
        orbit = _closed({mark: (np.arange(2 * k), 0.0)}, generators)
        for image in np.flatnonzero(chain[level] == chain[level][mark]).tolist():
            if image not in orbit and (found := completed(level, chain[level], image)):
                generators.append(found)
                orbit = _closed(orbit, generators)
        # Symmetries that differ only in signs permute the rows alike.
        cosets, known = list[Group](), set[int]()
        for images, _ in orbit.values():
            on_rows = (images[:k] % k).astype(np.int16)
            if int(on_rows @ keys) not in known:
                if (len(cosets) + 1) * len(group) > most:
                    return group, error
                cosets.append(on_rows[group])
                known.update((cosets[-1] @ keys).tolist())
        group, error = np.concatenate(cosets), error + max(each for _, each in orbit.values())
    return group, error


def _closed(
    orbit: dict[int, tuple[Indices, float]], generators: list[tuple[Indices, float]]
) -> dict[int, tuple[Indices, float]]:
    """For each image of a point, one symmetry that leads there, and its error."""
    waiting = list(orbit)
    for point in waiting:
        for images, error in generators:
            if (image := int(images[point])) not in orbit:
                orbit[image] = images[orbit[point][0]], error + orbit[point][1]
                waiting.append(image)
    return orbit
