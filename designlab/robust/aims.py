"""A criterion under many guesses at once, and the means that make one number of its values.

Everything is whitened and in logs, and every array leads with the same axes, the last for guesses.
A `turn` is a matrix T with TᵀT = M⁺. The polars are those of `criteria/`.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from designlab.checks import Floats


def squares(matrices: Floats) -> Floats:
    """The squared Frobenius norm of each."""
    return np.asarray(np.einsum("...ij,...ij->...", matrices, matrices))


def diagonal_matrices(diagonals: Any) -> Floats:
    return np.asarray(diagonals[..., None] * np.eye(diagonals.shape[-1]))


@dataclass(frozen=True)
class Aim(ABC):
    contrasts: Floats
    log_unit: Floats
    """What log φ has beyond its value for these contrasts."""
    vacant: Floats
    """1 for each coordinate that a guess does not use, in which M is taken as the identity."""

    is_variance: ClassVar[bool] = False
    is_complete: ClassVar[bool] = False
    """Whether it is about every coordinate, so that its optimum is regular."""

    def __getitem__(self, key: Any) -> Self:
        return type(self)(self.contrasts[key], self.log_unit[key], self.vacant[key])

    def relative_to(self, logs: Floats) -> Self:
        return replace(self, log_unit=self.log_unit - logs)

    @property
    @abstractmethod
    def curvature(self) -> Floats:
        """As in `Factored`."""

    @abstractmethod
    def tangent(self, turn: Floats) -> tuple[Floats, Floats]:
        """log φ, and the J for which ‖JTb‖² is its derivative in the weight of the row b."""

    @abstractmethod
    def log_polar(self, witness: Floats) -> Floats: ...

    @abstractmethod
    def gains(self, turned: Floats, direction: Floats) -> tuple[Floats, Floats]:
        """What one more run of each candidate adds to log φ, and to log det M (Woodbury).

        `turned` holds the rows in coordinates where M is the identity, and `direction` is J.
        """


def _eliminated(turned: Floats, less: Floats | None = None) -> Floats:
    """For each candidate, the L and D of I + UᵀU - lessᵀless = LDLᵀ, in one lower triangle."""
    table = np.einsum("...ian,...ibn->...abn", turned, turned)
    if less is not None:
        table -= np.einsum("...ian,...ibn->...abn", less, less)
    for at in range(depth := turned.shape[-2]):
        table[..., at, at, :] += 1
        if (rest := slice(at + 1, depth)).start < depth:
            table[..., rest, at, :] /= table[..., at, at, None, :]
            table[..., rest, rest, :] -= (
                table[..., rest, at, None, :] * table[..., at, None, rest, :]
            )
    return np.asarray(table)


def _log_determinants(table: Floats) -> Floats:
    return np.asarray(np.log(np.einsum("...aan->...an", table)).sum(axis=-2))


def _projected(direction: Floats, turned: Floats) -> Floats:
    mapped = direction @ turned.reshape(*turned.shape[:-2], -1)
    return mapped.reshape(*mapped.shape[:-1], *turned.shape[-2:])


class Volume(Aim):
    """D. Its contrasts are the identity."""

    is_complete = True

    @property
    def curvature(self) -> Floats:
        return np.asarray((1 - self.vacant).sum(axis=-1))

    def tangent(self, turn: Floats) -> tuple[Floats, Floats]:
        ranks = self.curvature
        direction = np.eye(turn.shape[-1]) / np.sqrt(ranks)[..., None, None]
        return self.log_unit - 2 * np.linalg.slogdet(turn)[1] / ranks, direction

    def log_polar(self, witness: Floats) -> Floats:
        used = (1 - self.vacant)[..., None, :]
        square = witness * used * used.mT + diagonal_matrices(self.vacant)
        ranks = self.curvature
        return np.asarray(np.log(ranks) + 2 * np.linalg.slogdet(square)[1] / ranks - self.log_unit)

    def gains(self, turned: Floats, direction: Floats) -> tuple[Floats, Floats]:
        growth = _log_determinants(_eliminated(turned))
        return growth / self.curvature[..., None], growth


class PartVolume(Aim):
    """Ds. Its contrasts are orthonormal."""

    @property
    def curvature(self) -> Floats:
        return np.full(self.log_unit.shape, float(self.contrasts.shape[-2]))

    def tangent(self, turn: Floats) -> tuple[Floats, Floats]:
        basis, triangle = np.linalg.qr(turn @ self.contrasts.mT)
        sizes = abs(np.diagonal(triangle, axis1=-2, axis2=-1))
        return self.log_unit - 2 * np.log(sizes).mean(axis=-1), basis.mT / np.sqrt(basis.shape[-1])

    def log_polar(self, witness: Floats) -> Floats:
        count, volume = self.curvature, np.linalg.slogdet(witness @ self.contrasts.mT)[1]
        return np.asarray(np.log(count) + 2 * volume / count - self.log_unit)

    def gains(self, turned: Floats, direction: Floats) -> tuple[Floats, Floats]:
        count, growth = direction.shape[-2], _log_determinants(_eliminated(turned))
        others = _eliminated(turned, _projected(direction * np.sqrt(count), turned))
        return (growth - _log_determinants(others)) / count, growth


class VarianceSum(Aim):
    """A, I, c and L. Its contrasts have a Frobenius norm of 1."""

    is_variance = True

    @property
    def curvature(self) -> Floats:
        return np.zeros(self.log_unit.shape)

    def tangent(self, turn: Floats) -> tuple[Floats, Floats]:
        total = squares(solved := self.contrasts @ turn.mT)
        return self.log_unit - np.log(total), solved / np.sqrt(total)[..., None, None]

    def log_polar(self, witness: Floats) -> Floats:
        overlap = (witness * self.contrasts).sum(axis=(-2, -1))
        return np.asarray(2 * np.log(abs(overlap)) - self.log_unit)

    def gains(self, turned: Floats, direction: Floats) -> tuple[Floats, Floats]:
        table, projected, left = _eliminated(turned), _projected(direction, turned), 1.0
        for at in range(turned.shape[-2]):
            own = projected[..., at, :]
            left = left - np.einsum("...in,...in->...n", own, own) / table[..., at, at, :]
            projected[..., at + 1 :, :] -= own[..., None, :] * table[..., None, at + 1 :, at, :]
        return -np.log(left), _log_determinants(table)


@dataclass(frozen=True)
class Mean:
    """Of φ over the guesses: geometric for a power of 0, harmonic for -1, the least for -∞.

    Each is concave and homogeneous. With φ_s φ°_s <= t_s, it is at most Σ t_s over its own polar.
    """

    power: float
    shares: Floats

    @classmethod
    def of_one(cls) -> Self:
        return cls(0, np.ones(1))

    def __getitem__(self, guesses: Any) -> Self:
        return type(self)(self.power, self.shares[guesses] / self.shares[guesses].sum())

    @property
    def is_least(self) -> bool:
        return self.power == -np.inf

    def of(self, logs: Floats) -> Floats:
        if self.is_least:
            return np.asarray(logs.min(axis=-1))
        if self.power == 0:
            return np.asarray(logs @ self.shares)
        return -_log_sum(np.log(self.shares) - logs)

    def slopes(self, logs: Floats) -> Floats:
        """The derivatives of a smooth mean's log by the logs."""
        return np.asarray(self.shares * np.exp(self.power * (logs - self.of(logs)[..., None])))

    def log_polar(self, logs: Floats) -> Floats:
        """By the inequalities of the means, and of Cauchy and Schwarz."""
        if self.is_least:
            return _log_sum(logs)
        if self.power == 0:
            return np.asarray((logs - np.log(self.shares)) @ self.shares)
        return 2 * _log_sum((logs + np.log(self.shares)) / 2)


def _log_sum(logs: Floats) -> Floats:
    top = logs.max(axis=-1, keepdims=True).clip(-1e300, 1e300)
    return np.asarray(top[..., 0] + np.log(np.exp(logs - top).sum(axis=-1)))
