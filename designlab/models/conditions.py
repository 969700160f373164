"""The rows that meet the conditions in `where`."""

import ast
import contextlib
import copy
import functools
import numbers
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from designlab.errors import DesignError
from designlab.tables.columns import describe, retyped
from designlab.tables.elementwise import as_number, as_truth
from designlab.tables.expressions import Expression
from designlab.tables.rowwise import require_rowwise

# Relative to the largest value compared: far above rounding error, far below a grid's step.
_ROUNDING = 1e-13

Condition = str | Callable[[pd.DataFrame], Any]


@functools.cache
def tolerant_frame_type(tolerance: float) -> type[pd.DataFrame]:
    """Frames whose numbers count as equal within the tolerance, and whose truths add as 0 and 1."""

    def comparison(name: str, on_boundary: bool) -> Callable[[Any, Any], Any]:
        def compare(self: Any, other: Any) -> Any:
            exact = getattr(pd.Series, f"__{name}__")(self, other)
            is_numeric = isinstance(other, numbers.Real | pd.Series | np.ndarray)
            if self.dtype.kind not in "fiu" or not is_numeric:
                return exact
            left, right = self.to_numpy(dtype=float), np.asarray(other, dtype=float)
            slack = _ROUNDING * np.abs(left).max(where=np.isfinite(left), initial=0.0)
            # A huge value in one row must not blur a small bound for the others.
            slack = np.where(right == 0, slack, np.minimum(slack, 1e-9 * abs(right)))
            with np.errstate(invalid="ignore"):
                close = np.abs(left - right) <= tolerance + slack
            return exact | close if on_boundary else exact & ~close

        return compare

    def arithmetic(name: str) -> Callable[[Any, Any], Any]:
        def combine(self: Any, other: Any) -> Any:
            result = getattr(pd.Series, f"__{name}__")(as_number(self), as_number(other))
            sides = (self, other)
            if name == "add" and all(getattr(s, "dtype", 0) == "bool" or _counts(s) for s in sides):
                result.name = _counts
            return result

        return combine

    class TolerantSeries(pd.Series):
        _constructor = property(type)
        __le__, __ge__, __eq__ = (comparison(name, True) for name in ("le", "ge", "eq"))
        __lt__, __gt__, __ne__ = (comparison(name, False) for name in ("lt", "gt", "ne"))
        __add__, __radd__, __sub__, __rsub__ = map(arithmetic, ("add", "radd", "sub", "rsub"))

    class TolerantFrame(pd.DataFrame):
        _constructor = property(type)
        _constructor_sliced = TolerantSeries

    return TolerantFrame


def _counts(values: Any) -> bool:
    """Whether this is a sum of truths, which bears this function as its name."""
    return getattr(values, "name", None) is _counts


class Conditions:
    """The rows that meet every condition. Rounding error never moves a point off a boundary."""

    def __init__(
        self, where: Condition | Sequence[Condition], names: Sequence[str], tolerance: float
    ) -> None:
        given = list(where) if isinstance(where, list | tuple) else [where]
        if not all(isinstance(condition, str) or callable(condition) for condition in given):
            raise DesignError("where must be a condition as text, a function, or a list of those")
        self._texts = [c for c in given if isinstance(c, str)]
        self._functions = [c for c in given if callable(c)]
        self._clauses = [c for text in self._texts for c in Expression(text, names).clauses()]
        self.tolerance = tolerance

    @property
    def _frame_type(self) -> type[pd.DataFrame]:
        return tolerant_frame_type(self.tolerance)

    @property
    def names(self) -> list[str]:
        return [name for clause in self._clauses for name in clause.names]

    @property
    def is_text(self) -> bool:
        return not self._functions

    @property
    def expression(self) -> Expression | None:
        """Of one of the conditions that `split` gives, unless it is a function."""
        return next(iter(self._clauses), None)

    def only(self, *parts: Expression | Callable[[pd.DataFrame], Any]) -> Self:
        other = copy.copy(self)
        other._clauses = [part for part in parts if isinstance(part, Expression)]
        other._functions = [part for part in parts if not isinstance(part, Expression)]
        other._texts = list(map(str, other._clauses))
        return other

    def split(self) -> list[Self]:
        return list(map(self.only, (*self._clauses, *self._functions)))

    def joined(self, parts: Sequence[Any]) -> Self:
        """The inverse of `split`."""
        return self.only(*(each for part in parts for each in (*part._clauses, *part._functions)))

    def __str__(self) -> str:
        parts = [*self._texts, *["the function given"] * bool(self._functions)]
        return " and ".join(f"({part})" if len(parts) > 1 else part for part in parts)

    def _verdict(self, condition: Callable[[Any], Any], frame: pd.DataFrame) -> NDArray[np.bool_]:
        result = condition(frame)
        verdict = np.asarray(result > 0 if _counts(result) else as_truth(result))
        if verdict.shape not in ((), (len(frame),)):
            raise DesignError(
                f"where must give true or false for each row, but it gave the shape {verdict.shape}"
            )
        return verdict

    def contains(self, frame: pd.DataFrame) -> NDArray[np.bool_]:
        """For points of a grid."""
        inside = np.ones(len(frame), dtype=bool)
        for condition in (*self._clauses, *self._functions):
            inside &= self._verdict(condition, self._frame_type(frame))
        return inside

    def require_rowwise(self, frame: pd.DataFrame, place: str = "on a grid this large") -> None:
        for condition in (*self._clauses, *self._functions):
            verdict = functools.partial(self._verdict, condition)
            require_rowwise(verdict, frame, f"{place}, the condition {self}")

    def select(self, table: pd.DataFrame, types: Mapping[str, str]) -> NDArray[np.bool_]:
        """Rows of a table. A cell need not be sound in a row that another clause rules out."""
        inside = np.ones(len(table), dtype=bool)
        waiting, tested = [], table.copy()
        for clause in self._clauses:
            try:
                checked = _checked(table, clause, types)
            except DesignError:
                waiting.append(clause)
            else:
                inside &= self._verdict(clause, self._frame_type(checked))
                tested[clause.names] = checked
        for function in self._functions:
            inside &= self._verdict(function, self._frame_type(tested))
        for clause in waiting:
            if inside.any():
                checked = _checked(retyped(table, inside, types), clause, types)
                inside[inside.copy()] = self._verdict(clause, self._frame_type(checked))
        return inside

    def bounds(self) -> Iterator[tuple[Expression, float, bool]]:
        """Each stated limit: the quantity, the number, and whether it is an upper limit."""
        for clause in self._clauses:
            if not isinstance(node := clause.tree, ast.Compare):
                continue
            sides = [node.left, *node.comparators]
            for left, relation, right in zip(sides, node.ops, sides[1:], strict=False):
                if not isinstance(relation, ast.Lt | ast.LtE | ast.Gt | ast.GtE):
                    continue
                is_less = isinstance(relation, ast.Lt | ast.LtE)
                for side, limit, is_upper in ((left, right, is_less), (right, left, not is_less)):
                    if not any(isinstance(part, ast.Compare) for part in ast.walk(side)):
                        with contextlib.suppress(ValueError, TypeError):
                            yield clause.part(side), float(ast.literal_eval(limit)), is_upper


def _checked(table: pd.DataFrame, clause: Expression, types: Mapping[str, str]) -> pd.DataFrame:
    kinds = dict.fromkeys(clause.labelled, "category") | dict(types)

    def checked(cells: "pd.Series[Any]", kind: str | None) -> Any:
        is_time = kind is None and cells.dtype.kind in "mM" and not cells.hasnans
        return cells.array if is_time else describe(cells, kind).checked(cells)

    columns = {name: checked(table[name], kinds.get(name)) for name in clause.names}
    return pd.DataFrame(columns, index=table.index)
