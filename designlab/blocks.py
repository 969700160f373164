"""A problem whose runs come in blocks, and the problem without blocks that bounds it."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from designlab.checks import Floats, Indices
from designlab.errors import DesignError
from designlab.nuisance import Nuisance
from designlab.problem import Problem
from designlab.rows.source import MaskedRows, RowSource
from designlab.rows.space import Space


def in_blocks(problem: Problem, sizes: NDArray[Any], usable: NDArray[np.bool_]) -> Problem:
    """`usable` says which candidates some design holds."""
    if problem.prior is not None or problem.relaxation.lower is not None:
        raise DesignError(
            "blocks do not go with a prior or min_weight, whose information is in no block; "
            "give earlier runs as existing, and require runs by a quota"
        )
    _require_unweighted(problem)
    is_centred = _fits_a_constant(problem, usable, problem.space.span.whiten(problem.known))
    return replace(problem, nuisance=Nuisance.of(sizes, is_centred, problem.n_existing))


def _require_unweighted(problem: Problem) -> None:
    """A block adds a constant to each row, which is wrong for rows that carry a weight."""
    candidates, some = problem.candidates, problem.space.spanning
    if not np.allclose(candidates.source.take(some), candidates.predictors.take(some), 1e-7, 1e-12):
        raise DesignError(
            "blocks need runs of equal variance, so they do not go with family= or variance=; "
            "make the block a factor of the model, and give each of its levels a quota"
        )


def _fits_a_constant(problem: Problem, usable: NDArray[np.bool_], existing: Floats) -> bool:
    """Fit some of the rows, and add the one that is missed by most, until none is missed."""
    space, some = problem.space, problem.spanning_space.spanning
    some = some[usable[some]]

    def worst_miss(coefficients: Floats, chunk: Floats, start: int) -> tuple[float, int]:
        misses = np.abs(space.span.whiten(chunk) @ coefficients - 1)
        misses *= usable[start : start + len(chunk)]
        return float(misses.max()), start + int(misses.argmax())

    while True:
        rows = np.concatenate([space.take(some), existing])
        coefficients = np.linalg.lstsq(rows, np.ones(len(rows)))[0]
        if np.abs(rows @ coefficients - 1).max(initial=0) >= 1e-6:
            return False
        miss, row = space.source.reduce(partial(worst_miss, coefficients), lambda each: max(each))
        if miss < 1e-6 or row in some:
            return miss < 1e-6
        some = np.append(some, row)


class _ExtendedRows(RowSource):
    """Another source, with the same few numbers after every row."""

    def __init__(self, source: RowSource, extension: Floats) -> None:
        super().__init__(source.n_rows, source.n_columns + len(extension))
        self._source = source
        self._extension = extension

    def take(self, indices: Indices) -> Floats:
        return _extended(self._source.take(indices), self._extension)

    def chunk(self, start: int, stop: int) -> Floats:
        return _extended(self._source.chunk(start, stop), self._extension)


def _extended(rows: Floats, extension: Floats) -> Floats:
    return np.column_stack([rows, np.tile(extension, (len(rows), 1))])


def with_block_effects(problem: Problem) -> Problem:
    """The relaxation of a blocked problem.

    By concavity the best fractional design gives every new block the same weights, so they merge
    into one. Most often its effect is then the intercept, and the problem is the unblocked one.
    That is also a true but looser bound for a criterion that has no form beside a nuisance.
    """
    space, merged, existing = problem.space, problem.nuisance.merged(), problem.known.head
    if merged.n_columns == 0:
        return problem
    source = MaskedRows(_ExtendedRows(space.source, merged.columns[0]), problem.usable)
    known = _extended(existing, merged.existing)
    wider = Space(source, [*space.names, *["a block effect"] * merged.n_columns], known)
    spanning = np.concatenate([space.source.take(space.spanning), existing])
    if (objective := problem.objective.beside_nuisance(wider, spanning)) is None:
        return problem
    objective.description = f"{problem.objective.description}, with block effects"
    return replace(
        problem,
        space=wider,
        objective=objective,
        held=wider.span.whiten(known) / np.sqrt(problem.relaxation.unit),
        spanning_space=wider,
        criterion=None,
        nuisance=Nuisance.none(),
    )
