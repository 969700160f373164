"""Problems of one shape, side by side: one for all the guesses, or one for each guess alone."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from designlab.checks import Floats, Indices
from designlab.constraints.polytope import Polytope
from designlab.robust.aims import Aim, Mean, diagonal_matrices, squares

_BLOCK_ENTRIES = 2**17


def flat(rows: Floats) -> Floats:
    """With each run's rows as further columns."""
    return rows.reshape(*rows.shape[:-2], rows.shape[-2] * rows.shape[-1])


def compressed(columns: Floats) -> Floats:
    """At most as many columns as terms, with the same sum of outer products."""
    return np.asarray(np.linalg.qr(columns.mT, "r")).mT


def scores_of(rows: Floats, witness: Floats) -> Floats:
    """Σ ‖H_s b‖² over each candidate's rows b and the guesses s, for each problem."""
    n_problems, n_guesses, _, _, count = rows.shape
    scores, size = np.zeros((n_problems, count)), _BLOCK_ENTRIES // (rows[0, 0].size or 1) or 1
    for first in range(0, n_problems, step := size // n_guesses or 1):
        for start in range(0, n_guesses, size):
            some = slice(first, first + step), slice(start, start + size)
            mapped = witness[some] @ flat(rows[some])
            mapped = mapped.reshape(len(mapped), -1, count)
            scores[some[0]] += np.einsum("bin,bin->bn", mapped, mapped)
    return scores


def gathered(array: Floats, problems: Indices, columns: Indices) -> Floats:
    """For each of these problems, its own choice from the last axis."""
    if len(problems) == 1:
        return np.asarray(array[problems[0]].take(columns[0], axis=-1)[None])
    return np.ascontiguousarray(np.moveaxis(array[problems[:, None], ..., columns], 1, -1))


@dataclass(frozen=True)
class Problems:
    """Maximise a mean over the guesses of φ(held heldᵀ + Σ x b bᵀ), for x in the polytope."""

    rows: Floats
    """Whitened, and of the shape (problems, guesses, terms, responses, candidates)."""
    held: Floats
    aim: Aim
    mean: Mean
    polytope: Polytope

    def __len__(self) -> int:
        return len(self.rows)

    def on(self, problems: Indices, columns: Indices | None = None) -> Self:
        """Some of the problems. The polytope stays whole, even if the rows are only `columns`."""
        rows = self.rows
        if columns is not None:
            rows = gathered(rows, problems, columns)
        elif len(problems) < len(self):
            rows = rows[problems]
        return replace(self, rows=rows, held=self.held[problems], aim=self.aim[problems])

    def information(self, weights: Floats) -> Floats:
        weighted = flat(self.rows * weights[:, None, None, None])
        fixed = self.held @ self.held.mT + diagonal_matrices(self.aim.vacant)
        return np.asarray(weighted @ flat(self.rows).mT + fixed)

    def held_score(self, witness: Floats) -> Floats:
        return np.asarray(squares(witness @ self.held).sum(axis=1))

    def priced(self, scores: Floats, multipliers: Floats) -> tuple[Floats, Floats, Floats]:
        """Net scores, the level above which they would improve a design, and the most they earn."""
        polytope = self.polytope
        if polytope.is_simplex:
            return scores, scores.max(axis=1), polytope.total * scores.max(axis=1)
        net = np.array(list(map(polytope.net_scores, scores, multipliers)))
        most, levels = np.array(list(map(polytope.maximum, net, multipliers))).T
        return net, levels, most
