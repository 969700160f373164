"""Conditions and quantities written in terms of the columns, such as "0.2 <= a + b <= 0.8"."""

import ast
import functools
import numbers
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from designlab.candidates.aliases import QUOTED, Aliases
from designlab.candidates.columns import checked_frame, declared_types, describe, numbers_in, place
from designlab.checks import Floats, real_array
from designlab.errors import DesignError
from designlab.files.names import find_name, matching_names

_FROM_NUMPY = ("abs", "sqrt", "exp", "log", "log2", "log10", "sin", "cos", "tan", "pi")
FUNCTIONS: dict[str, Any] = {"np": np} | {name: getattr(np, name) for name in _FROM_NUMPY}
# Relative to the largest value compared: far above rounding error, far below a grid's step.
_ROUNDING = 1e-13

_WORDS = {"&": " and ", "|": " or "}

Condition = str | Callable[[pd.DataFrame], Any]


class _Elementwise(ast.NodeTransformer):
    """Rewrite chained comparisons, and, or, not and in, so that they work on whole columns."""

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        join = ast.BitAnd() if isinstance(node.op, ast.And) else ast.BitOr()
        parts: list[ast.expr] = [self.visit(value) for value in node.values]
        return functools.reduce(lambda a, b: ast.BinOp(a, join, b), parts)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        sign = ast.Invert() if isinstance(node.op, ast.Not) else node.op
        return ast.UnaryOp(sign, self.visit(node.operand))

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        sides = [self.visit(side) for side in (node.left, *node.comparators)]
        links: list[ast.expr] = []
        for left, relation, right in zip(sides, node.ops, sides[1:], strict=False):
            if isinstance(relation, ast.In | ast.NotIn):
                member = ast.Call(ast.Attribute(left, "isin", ast.Load()), [right], [])
                negated = isinstance(relation, ast.NotIn)
                links.append(ast.UnaryOp(ast.Invert(), member) if negated else member)
            else:
                links.append(ast.Compare(left, [relation], [right]))
        return functools.reduce(lambda a, b: ast.BinOp(a, ast.BitAnd(), b), links)


class Expression:
    """Python text over named columns. It is run, so it must come from the caller, not a file."""

    def __init__(self, text: str, names: Iterable[str], kind: str = "column") -> None:
        self.text, self._kind = text, kind
        self._aliases = Aliases(names, operators="[-+*/^]")
        aliased = self._aliases.substitute(text)
        # As in pandas' query, & and | bind as loosely as the words do.
        aliased = re.sub(rf"{QUOTED}|&+|\|+", lambda m: m["string"] or _WORDS[m[0][0]], aliased)
        self.names = self._aliases.mentioned(aliased)
        try:
            tree = ast.parse(aliased, mode="eval")
        except SyntaxError as error:
            hint = " (equality is written ==)" if "=" in text and "==" not in text else ""
            raise DesignError(f"cannot read {text!r}: {error.msg}{hint}") from None
        self._code = ast.unparse(_Elementwise().visit(tree))

    def __call__(self, columns: Any) -> Any:
        scope = {self._aliases.of[name]: columns[name] for name in self.names}
        try:
            with np.errstate(all="ignore"):
                return eval(self._code, {"__builtins__": {}, **FUNCTIONS}, scope)
        except NameError as error:
            find_name(str(error.name), self._aliases.names, self._kind)
            raise DesignError(f"cannot evaluate {self.text!r}: {error}") from None
        except (TypeError, ValueError, AttributeError, LookupError, ArithmeticError) as error:
            raise DesignError(f"cannot evaluate {self.text!r}: {error}") from None


def numbers_from(text: str, table: pd.DataFrame, types: Mapping[str, str]) -> Floats:
    """One finite number per row, from the name of a column or from an expression."""
    if names := matching_names(text.strip(), table.columns):
        return numbers_in(table[find_name(text.strip(), names)])
    expression = Expression(text, table.columns)
    types = declared_types(types, table.columns)
    columns = [describe(table[name], types.get(name)) for name in expression.names]
    result = real_array(expression(checked_frame(table, columns)), repr(text))
    if result.shape not in ((), (len(table),)):
        raise DesignError(f"{text!r} must give one number for each row")
    if not np.isfinite(result).all():
        raise DesignError(f"{text!r} is not finite at {place(table, ~np.isfinite(result))}")
    return np.broadcast_to(result, len(table)).astype(float)


def _tolerant_frame_type(tolerance: float) -> type[pd.DataFrame]:
    """Frames whose numbers count as equal when they are within the tolerance."""

    def comparison(name: str, on_boundary: bool) -> Callable[[Any, Any], Any]:
        def compare(self: Any, other: Any) -> Any:
            exact = getattr(pd.Series, f"__{name}__")(self, other)
            is_numeric = isinstance(other, numbers.Real | pd.Series | np.ndarray)
            if self.dtype.kind not in "fiu" or not is_numeric:
                return exact
            left, right = self.to_numpy(dtype=float), np.asarray(other, dtype=float)
            size = np.abs(left).max(where=np.isfinite(left), initial=0.0)
            with np.errstate(invalid="ignore"):
                close = np.abs(left - right) <= tolerance + _ROUNDING * size
            return exact | close if on_boundary else exact & ~close

        return compare

    class TolerantSeries(pd.Series):
        _constructor = property(type)
        __le__, __ge__, __eq__ = (comparison(name, True) for name in ("le", "ge", "eq"))
        __lt__, __gt__, __ne__ = (comparison(name, False) for name in ("lt", "gt", "ne"))

    class TolerantFrame(pd.DataFrame):
        _constructor = property(type)
        _constructor_sliced = TolerantSeries

    return TolerantFrame


class Region:
    """The rows that meet every condition. Rounding error never moves a point off a boundary."""

    def __init__(
        self, where: Condition | Sequence[Condition], names: Sequence[str], tolerance: float
    ) -> None:
        given = list(where) if isinstance(where, list | tuple) else [where]
        if not all(isinstance(condition, str) or callable(condition) for condition in given):
            raise DesignError("where must be a condition as text, a function, or a list of those")
        self._conditions: list[Any] = [
            Expression(condition, names) if isinstance(condition, str) else condition
            for condition in given
        ]
        self._frame_type = _tolerant_frame_type(tolerance)
        self.names = [n for c in self._conditions if isinstance(c, Expression) for n in c.names]

    def contains(self, frame: pd.DataFrame) -> NDArray[np.bool_]:
        inside = np.ones(len(frame), dtype=bool)
        for condition in self._conditions:
            verdict = np.asarray(condition(self._frame_type(frame)))
            if verdict.dtype != bool or verdict.shape not in ((), inside.shape):
                raise DesignError(
                    'where must give true or false for each row, as "a + b <= 1" does, '
                    f"but it gave {verdict.dtype} values of shape {verdict.shape}"
                )
            inside &= verdict
        return inside
