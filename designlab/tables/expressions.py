"""Conditions and quantities written in terms of the columns, such as "0.2 <= a + b <= 0.8"."""

import ast
import copy
import functools
import re
from collections.abc import Iterable, Mapping
from types import CodeType
from typing import Any, Self

import numpy as np
import pandas as pd

from designlab.checks import Floats, real_array
from designlab.errors import DesignError, naming
from designlab.names import find_name, matching_names
from designlab.tables.arithmetic import vet
from designlab.tables.columns import checked_frame, declared_types, describe, numbers_in, place
from designlab.tables.elementwise import FUNCTIONS, as_number, elementwise
from designlab.tables.placeholders import QUOTED, Placeholders, outside_quotes

_WORDS = {"&": " and ", "|": " or "}
_ON_LABELS = (ast.Eq, ast.NotEq, ast.In, ast.NotIn)


def _widened(cells: Any) -> Any:
    """Whole numbers would overflow unnoticed."""
    return cells.astype(float) if cells.dtype.kind in "iu" else cells


@functools.lru_cache(256)
def _compiled(code: str) -> CodeType:
    """Kept apart from the expression, because code cannot be pickled."""
    return compile(code, "<expression>", "eval")


class Expression:
    """Python text over named columns. It is run, so text from a file needs `objecting`."""

    def __init__(self, text: str, names: Iterable[str], kind: str = "column") -> None:
        self.text, self._kind = text, kind
        self._placeholders = Placeholders(names, operators="[-+*/^]")
        masked = self._placeholders.substitute(text)
        # As in pandas' query, & and | bind as loosely as the words do.
        masked = outside_quotes(r"&+|\|+", lambda match: _WORDS[match[0][0]], masked)
        try:
            vet(text, masked)
            self._set(ast.parse(masked, mode="eval").body)
        except SyntaxError as error:
            hint = " (equality is written ==)" if "=" in text and "==" not in text else ""
            raise DesignError(f"cannot read {text!r}: {error.msg}{hint}") from None

    def _set(self, tree: ast.expr, is_condition: bool = False) -> None:
        self.tree = tree
        self.names = self._placeholders.mentioned(ast.unparse(tree))
        with naming(f"cannot read {self.text!r}"):
            self._code = elementwise(ast.unparse(tree), is_condition=is_condition)

    def __str__(self) -> str:
        return self._placeholders.restore(ast.unparse(self.tree))

    def part(self, tree: ast.expr, *, is_condition: bool = False) -> Self:
        part = copy.copy(self)
        part._set(tree, is_condition)
        return part

    def clauses(self) -> list[Self]:
        """The conditions that `and` joins."""
        if isinstance(self.tree, ast.BoolOp) and isinstance(self.tree.op, ast.And):
            return [clause for value in self.tree.values for clause in self.part(value).clauses()]
        return [self.part(self.tree, is_condition=True)]

    @property
    def labelled(self) -> list[str]:
        """The columns that are compared with text, as in version == "1.10"."""
        return [
            name
            for node in ast.walk(self.tree)
            if isinstance(node, ast.Compare) and re.search(QUOTED, ast.unparse(node))
            for side in (node.left, *node.comparators)
            if isinstance(side, ast.Name) and isinstance(node.ops[0], _ON_LABELS)
            for name in self._placeholders.mentioned(side.id)
        ]

    def __call__(self, columns: Any) -> Any:
        scope = {self._placeholders.of[name]: _widened(columns[name]) for name in self.names}
        try:
            with np.errstate(all="ignore"):
                return eval(_compiled(self._code), {"__builtins__": {}, **FUNCTIONS}, scope)
        except NameError as error:
            find_name(str(error.name), self._placeholders.names, self._kind)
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
    result = real_array(as_number(expression(checked_frame(table, columns))), repr(text))
    if result.shape not in ((), (len(table),)):
        raise DesignError(f"{text!r} must give one number for each row")
    if not np.isfinite(result).all():
        raise DesignError(f"{text!r} is not finite at {place(table, ~np.isfinite(result))}")
    return np.broadcast_to(result, len(table)).astype(float)
