"""Hypothesis strategies. Each shrinks towards few rows, few columns and small whole numbers."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from designlab.checks import Floats, positive_integer
from designlab.errors import DesignError

if TYPE_CHECKING:
    from hypothesis.strategies import DrawFn, SearchStrategy

_MAX_CONDITION = 100
# One choice per number shrinks fastest. The simplest come first, and are repeated to make ties.
_ENTRIES = [0, 1, -1, 2, -2] * 80 + [sign * n / 100 for n in range(1, 301) for sign in (1, -1)]
_GAPS = [0, 1, 2] * 20 + [n / 100 for n in range(1, 200)]
_AMOUNTS = [1, 0, 0] * 100 + list(range(2, 1000))


def candidates(
    *,
    min_rows: int = 1,
    max_rows: int = 30,
    min_columns: int = 1,
    max_columns: int = 5,
    full_rank: bool = True,
    hard: bool = False,
) -> SearchStrategy[Floats]:
    """Arrays of candidate rows, with ties, repeats and zeros, and a condition number below 100.

    full_rank: if False, some columns may be combinations of the others.
    hard: also draw nearly collinear columns, nearly equal rows, large offsets and unequal scales.
    """
    st = _hypothesis()
    _require_range("rows", min_rows, max_rows)
    _require_range("columns", min_columns, max_columns)
    if min_columns > max_rows:
        raise DesignError(f"{min_columns} columns need max_rows of at least {min_columns}")

    def drawn(draw: DrawFn) -> Floats:
        width = draw(st.integers(min_columns, min(max_columns, max_rows)))
        rows = draw(_tables(max(min_rows, width), max_rows, max_columns))[:, :width]
        rank = width if full_rank else width - draw(st.integers(0, width - 1))
        spanning = _conditioned(rows[:, :rank], rank)
        spanning = _hardened(draw, spanning) if hard else spanning
        loadings = draw(_tables(rank, rank, width - rank)).round()
        rows = np.hstack([spanning, spanning @ loadings])
        return rows * draw(_scales(width)) if hard else rows

    return st.composite(drawn)()  # type: ignore[no-any-return]


def biased_actions(
    *,
    min_actions: int = 2,
    max_actions: int = 12,
    min_covariates: int = 1,
    max_covariates: int = 3,
    hard: bool = False,
) -> SearchStrategy[Floats]:
    """Rows (x, z) of full rank, with both groups z = ±1, which a hyperplane often separates.

    hard: also draw groups that the first covariate all but reveals, and unequal scales.
    """
    st = _hypothesis()
    _require_range("actions", min_actions, max_actions)
    _require_range("covariates", min_covariates, max_covariates)
    if min_covariates >= max_actions:
        raise DesignError(f"max_actions must be more than the {min_covariates} covariates")

    def drawn(draw: DrawFn) -> Floats:
        width = draw(st.integers(min_covariates, min(max_covariates, max_actions - 1)))
        table = draw(_tables(max(min_actions, width + 1), max_actions, max_covariates + 1))
        groups = np.where(table[:, 0] > 0, -1.0, 1.0)
        groups[-1] *= -1 if np.ptp(groups) == 0 else 1
        rows = np.column_stack([table[:, 1 : width + 1], groups])
        rows[:, 0] += groups * draw(st.sampled_from([0, 1, 4]))
        rows = _conditioned(rows, width)
        if hard:
            rows[:, 0] += groups * (2.0 ** draw(st.integers(0, 16)) - 1)
            rows[:, :-1] *= draw(_scales(width))
        return rows

    return st.composite(drawn)()  # type: ignore[no-any-return]


def weights(k: int, *, positive: bool = False) -> SearchStrategy[Floats]:
    """k weights that sum to 1, and shrink towards equal ones. Some are 0, unless `positive`."""
    st, k = _hypothesis(), positive_integer(k, "k")
    amounts = st.sampled_from([each for each in _AMOUNTS if each or not positive])
    drawn = st.lists(amounts, min_size=k, max_size=k).filter(any)
    return drawn.map(lambda each: np.array(each) / sum(each))  # type: ignore[no-any-return]


def gaps(k: int, *, hard: bool = False) -> SearchStrategy[Floats]:
    """k gaps from 0 to 2, of which at least one is 0. With `hard` they may be as small as 1e-18."""
    st, k = _hypothesis(), positive_integer(k, "k")
    gap = st.sampled_from(_GAPS)
    if hard:
        gap = st.builds(lambda size, digits: size / 10**digits, gap, st.integers(0, 16))
    others = st.lists(gap, min_size=k - 1, max_size=k - 1).map(lambda each: np.array(each, float))
    return st.builds(np.insert, others, st.integers(0, k - 1), st.just(0))  # type: ignore[no-any-return]


def _hypothesis() -> Any:
    try:
        from hypothesis import strategies
    except ImportError:
        raise ImportError(
            'the strategies of designlab.testing need Hypothesis: pip install "designlab[testing]"'
        ) from None
    return strategies


def _require_range(name: str, least: int, most: int) -> None:
    if positive_integer(least, f"min_{name}") > positive_integer(most, f"max_{name}"):
        raise DesignError(f"min_{name} is {least}, which is more than max_{name}, {most}")


def _tables(min_rows: int, max_rows: int, width: int) -> SearchStrategy[Floats]:
    """Lists of rows, so that any row can be shrunk away. Callers cut off the columns they spare."""
    st = _hypothesis()
    entry = st.sampled_from(_ENTRIES)
    rows = st.lists(st.tuples(*[entry] * width), min_size=min_rows, max_size=max_rows)
    return rows.map(lambda each: np.array(each, float))  # type: ignore[no-any-return]


def _scales(width: int) -> SearchStrategy[Floats]:
    st = _hypothesis()
    return st.tuples(*[st.integers(-20, 20)] * width).map(np.exp2)  # type: ignore[no-any-return]


def _conditioned(rows: Floats, width: int) -> Floats:
    """Mended along the diagonal of the first columns. Rejecting would hinder the shrinking."""
    from hypothesis import assume

    rows, diagonal = rows.copy(), np.arange(width)
    while not np.linalg.cond(rows) < _MAX_CONDITION:
        assume(rows[0, 0] < _MAX_CONDITION)
        rows[diagonal, diagonal] += 1
    return rows


def _hardened(draw: DrawFn, rows: Floats) -> Floats:
    """Each change can be undone, so the rank stays."""
    st = _hypothesis()
    kind = draw(st.sampled_from(["plain", "collinear", "near copy", "offset"]))
    factor = 2.0 ** draw(st.integers(0, 24))
    if kind == "collinear":
        rows[:, -1] = rows[:, 0] + rows[:, -1] / factor
    elif kind == "near copy":
        rows[-1] = rows[0] + rows[-1] / factor
    elif kind == "offset":
        rows[:, 1:] += factor * rows[:, :1]
    return rows
