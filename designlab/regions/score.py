"""Bounds on the score ‖Hf(z)‖² of polynomial features, over a cube that conditions may cut."""

import math
from functools import cached_property

import numpy as np

from designlab.checks import Counts, Floats
from designlab.linalg import EPS
from designlab.models.region.polynomial import Polynomial
from designlab.regions.squares import by_squares
from designlab.regions.subdivision import subdivided, to_bernstein

MOST_ENTRIES = 2**22
# In coefficients: about a second of subdivision.
_WORK = 2e7
_MOST_PROGRAMS = 8
_LEAST_EFFORT = 0.2
_WORTH_A_PROGRAM = 1e-4
_WORTH_MORE_WORK = 5e-4
FEW_AXES = 4
_MOST_BOXES = 2**15
_ENDS = np.array([-1.0, 1.0])

Joint = tuple[list[int], Floats]
"""Some axes, and the only settings that they may have together."""


def _label_values(count: int) -> Floats:
    """Of the constant and the indicators, at each level."""
    return np.column_stack([np.ones(count), np.eye(count)[:, 1:]])


def _tensor(powers: Counts, coefficients: Floats, bases: list[Floats]) -> Floats:
    """The coefficients, taken along each axis through a matrix with a column for each power."""
    shape = [basis.shape[1] for basis in bases]
    strides = np.cumprod([1, *shape[::-1]])[-2::-1]
    tensor: Floats = np.bincount(powers @ strides, coefficients, math.prod(shape)).astype(float)
    for basis in bases:
        tensor = tensor.reshape(basis.shape[1], -1).T @ basis.T
    return np.asarray(tensor).reshape([len(basis) for basis in bases])


class Score:
    """`levels` holds each number's z if it has only a few. The cuts are `rows @ z <= limits`."""

    def __init__(
        self,
        features: Polynomial,
        levels: list[Floats | None],
        rows: Floats,
        limits: Floats,
        joint: Joint,
    ) -> None:
        self._joint = joint
        self._features, self._rows, self._limits = features, rows, limits
        self._is_label = is_label = features.n_labels > 0
        degrees = features.powers.max(axis=0)
        # The score is convex along a number in which the features are affine.
        self._is_affine = ~is_label & (degrees <= 1)
        is_free = self._is_affine & ~rows.any(axis=0)
        self._levels = [_ENDS if ends else own for own, ends in zip(levels, is_free, strict=True)]
        self._sizes = np.where(is_label, features.n_labels, np.maximum(2 * degrees, 1) + 1)
        self._pairs = np.triu_indices(len(features.powers))
        first, second = (features.powers.astype(np.int16)[each] for each in self._pairs)
        vanishes = ((first != second) & (first > 0) & (second > 0))[:, is_label].any(axis=1)
        self._multiples = np.where(self._pairs[0] == self._pairs[1], 1, 2) * ~vanishes
        products = np.where(is_label, np.maximum(first, second), first + second)
        keys = np.column_stack([products, np.zeros(len(products), np.int16)]).copy()
        _, firsts, self._places = np.unique(
            keys.view(f"V{2 * keys.shape[1]}").ravel(), return_index=True, return_inverse=True
        )
        self._powers = products[firsts].astype(np.int64)

    def bound(self, witness: Floats, floor: float, tol: float, effort: float) -> float:
        """The least of several. `floor` and `tol` are those of `subdivided`. Full effort is 1."""
        work = effort * _WORK
        vectors = self._features.coefficients @ witness.T
        products = (vectors @ vectors.T)[self._pairs] * self._multiples
        coefficients = np.bincount(self._places, products).astype(float)
        bound = self._by_coefficients(coefficients)
        n_sliding = sum(each is None for each in self._levels) - self._is_label.sum()
        if bound > floor * (1 + tol):
            bound = min(bound, self._by_corners(coefficients))
        if effort and bound > floor * (1 + tol):
            bound = min(bound, self._by_subdivision(coefficients, floor, tol, work))
        if effort and bound > floor * (1 + (tol := max(tol, _WORTH_A_PROGRAM))):
            bound = min(bound, self._by_squares(coefficients, effort))
        if effort and bound > floor * (1 + max(tol, _WORTH_MORE_WORK)) and n_sliding <= FEW_AXES:
            bound = min(bound, self._by_subdivision(coefficients, floor, tol, 12 * work))
        rounding = 64 * EPS * float(np.square(abs(vectors).sum(axis=0)).sum())
        sizes = self._features.error + 8 * EPS * abs(self._features.coefficients).sum(axis=0)
        slip = float(np.linalg.norm(abs(witness) @ sizes))
        return (math.sqrt(max(bound, 0) + rounding) + slip) ** 2

    def _by_coefficients(self, coefficients: Floats) -> float:
        """The parts in one factor exactly, and every other monomial by its largest value."""
        powers, n_factors = self._powers, np.count_nonzero(self._powers, axis=1)
        is_signed = (powers % 2 & ~self._is_label).any(axis=1)
        largest = np.where(is_signed, abs(coefficients), coefficients.clip(0))
        total = coefficients[n_factors == 0].sum() + largest[n_factors > 1].sum()
        for axis, levels in enumerate(self._levels):
            own = (n_factors == 1) & (powers[:, axis] > 0)
            line = np.bincount(powers[own, axis], coefficients[own], 2).astype(float)
            if self._is_label[axis]:
                total += line.max()
            elif levels is not None:
                total += np.polynomial.polynomial.polyval(levels, line).max()
            else:
                bernstein, scale = to_bernstein(len(line)) @ line, abs(line).sum()
                raised, uncut = bernstein[:, None] + scale, (np.zeros((0, 1)), np.zeros(0))
                total += subdivided(raised, *uncut, 0, 1e-10, 2e5) - scale
        return float(total)

    def _by_corners(self, coefficients: Floats) -> float:
        """Exact for a score that is even and convex in each z², as a symmetric design's often is.

        Then z² need only be 0 or 1. Any other monomial counts with its largest value.
        """
        is_curved = ~self._is_label & ~self._is_affine
        counts = np.where(is_curved, 2, self._features.n_labels)
        bases = [_label_values(count) if count else np.vander(_ENDS, 2, True) for count in counts]
        if math.prod(map(len, bases)) > MOST_ENTRIES:
            return math.inf
        powers = np.where(self._is_affine, self._powers % 2, self._powers)
        is_high = (powers[:, is_curved] > 2).any(axis=1)
        is_odd = (powers[:, is_curved] % 2).any(axis=1)
        is_odd |= is_high & powers[:, self._is_affine].any(axis=1)
        kept = np.where(is_odd, 0, np.where(is_high, coefficients.clip(0), coefficients))
        corners = _tensor(np.where(is_curved, powers > 0, powers), kept, bases)
        return float(corners.max() + abs(coefficients[is_odd]).sum())

    def _by_squares(self, coefficients: Floats, effort: float) -> float:
        """Once for each combination of the labels."""
        counts, is_label = self._features.n_labels, self._is_label
        if is_label.all() or math.prod(counts[is_label].tolist()) > _MOST_PROGRAMS:
            return math.inf
        labels, numbers = self._powers[:, is_label], self._powers[:, ~is_label]
        lives = (
            ((labels == 0) | (labels == cell)).all(axis=1) for cell in np.ndindex(*counts[is_label])
        )
        cuts = self._rows[:, ~is_label], self._limits
        effort = max(effort / math.prod(counts[is_label].tolist()) ** 0.5, _LEAST_EFFORT)
        return max(by_squares(numbers[live], coefficients[live], *cuts, effort) for live in lives)

    @cached_property
    def _listed_bases(self) -> tuple[Counts, dict[int, Floats]]:
        """The powers, and for each axis that is taken setting by setting, their values there.

        The joint axes become one more, in which each of their monomials counts as a power.
        """
        (joint, cells), powers, bases = self._joint, self._powers, {}
        for axis, (size, levels) in enumerate(zip(self._sizes, self._levels, strict=True)):
            if axis in joint:
                bases[axis] = np.ones((1, 1))
            elif self._is_label[axis]:
                bases[axis] = _label_values(size)
            elif levels is not None:
                bases[axis] = np.vander(levels, size, True)
        # Where there would be too many settings, the finest levels are taken as a range.
        while math.prod(map(len, bases.values())) * len(cells) > _MOST_BOXES:
            fine = [
                a for a, b in bases.items() if len(b) > 3 * b.shape[1] and not self._is_label[a]
            ]
            if not fine:
                break
            del bases[max(fine, key=lambda axis: len(bases[axis]))]
        own, places = np.unique(powers[:, joint], axis=0, return_inverse=True)
        monomials = Polynomial(own, np.eye(len(own)), self._features.n_labels[joint], np.zeros(0))
        bases[len(self._sizes)] = monomials.at(cells)
        others = np.where(np.isin(np.arange(len(self._sizes)), joint), 0, powers)
        return np.column_stack([others, places.ravel()]), bases

    def _by_subdivision(self, coefficients: Floats, floor: float, tol: float, work: float) -> float:
        powers, listed = self._listed_bases
        sliding = [axis for axis in range(len(self._sizes)) if axis not in listed]
        every = listed | {axis: to_bernstein(int(self._sizes[axis])) for axis in sliding}
        bases = [every[axis] for axis in sorted(every)]
        if math.prod(max(basis.shape) for basis in bases) > MOST_ENTRIES:
            return math.inf
        tensor = np.moveaxis(_tensor(powers, coefficients, bases), sliding, range(len(sliding)))
        tensor = tensor.reshape(*tensor.shape[: len(sliding)], -1)
        return subdivided(tensor, self._rows[:, sliding], self._limits, floor, tol, work)
