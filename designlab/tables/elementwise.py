"""What Python text means on whole columns, in conditions, quantities and model terms alike.

Comparisons may be chained, `and`, `or`, `not` and `in` work row by row, and in arithmetic
whatever is true or false counts as 1 or 0.
"""

import ast
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from designlab.errors import DesignError
from designlab.tables.columns import Column, label_number

_FROM_NUMPY = ("abs", "sqrt", "exp", "log", "log2", "log10", "sin", "cos", "tan", "pi")
_LOGICAL = (ast.BitAnd, ast.BitOr, ast.BitXor)


def _is_category(values: Any) -> bool:
    return isinstance(getattr(values, "dtype", None), pd.CategoricalDtype)


def as_number(values: Any) -> Any:
    """NumPy and pandas would add truth values as `or`, and negate them as `not`."""
    if _is_category(values):
        numbers = {level: label_number(level) for level in values.cat.categories}
        return values if None in numbers.values() else values.map(numbers).astype(float)
    return values.astype(int) if getattr(values, "dtype", None) in (bool, "boolean") else values


def as_truth(values: Any) -> Any:
    if getattr(values, "dtype", None) == np.dtype(bool):
        return values
    numbers = np.asarray(as_number(values))
    if numbers.dtype.kind not in "biuf" or not np.isin(numbers, (0, 1)).all():
        raise DesignError(
            'a condition must give true or false for each row, as "a + b <= 1" does, '
            "and not other numbers or labels"
        )
    return numbers == 1


def level_like(values: Any, label: Any) -> Any:
    """The category's own level for a label that is written in another way, as "7" is for 7."""
    if not _is_category(values) or not np.isscalar(label):
        return label
    levels = tuple(values.cat.categories)
    code = Column("", levels).code_of(label)
    return label if code is None else levels[code]


def _among(values: Any, labels: Any) -> Any:
    if isinstance(labels, pd.Series) and np.isscalar(values):
        raise DesignError("in would search the whole column; write == or .str.contains(...)")
    if not isinstance(values, pd.Series):
        return np.isin(values, list(labels))
    is_text = isinstance(labels, str)  # ("A") is no tuple
    return values.isin([level_like(values, label) for label in ([labels] if is_text else labels)])


_HELPERS: tuple[Callable[..., Any], ...] = (as_number, as_truth, level_like, _among)
FUNCTIONS: dict[str, Any] = (
    {"np": np, "exp10": functools.partial(np.power, 10.0), "exp2": np.exp2}
    | {name: getattr(np, name) for name in _FROM_NUMPY}
    | {helper.__name__: helper for helper in _HELPERS}
)


def _call(helper: Callable[..., Any], *arguments: ast.expr) -> ast.expr:
    return ast.Call(ast.Name(helper.__name__, ast.Load()), list(arguments), [])


def _is_condition(node: ast.expr) -> bool:
    match node:
        case ast.BinOp(left, ast.Add() | ast.Mult(), right):
            return _is_condition(left) and _is_condition(right)
        case ast.Call(ast.Attribute(attr="isin" | "between" | "isclose")):
            return True
    return isinstance(node, ast.Compare | ast.BoolOp) or (
        isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not | ast.Invert)
    )


def is_arithmetic(function: ast.expr) -> bool:
    """Whether this names a function that takes numbers to numbers, one row at a time."""
    name = ast.unparse(function).removeprefix("np.")
    is_universal = name == "exp10" or isinstance(vars(np).get(name), np.ufunc)
    return is_universal and not name.startswith(("logical_", "bitwise_", "invert"))


class _Rewriter(ast.NodeTransformer):
    def number(self, node: ast.expr) -> ast.expr:
        is_plain = isinstance(node, ast.Constant | ast.Starred)
        return node if is_plain else _call(as_number, self.visit(node))

    def truth(self, node: ast.expr) -> ast.expr:
        if isinstance(node, ast.BinOp) and _is_condition(node):  # a count: at least one holds
            return ast.Compare(self.visit(node), [ast.Gt()], [ast.Constant(0)])
        return _call(as_truth, self.visit(node))

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        if isinstance(node.op, ast.Pow) and _is_condition(node.left) and _is_condition(node.right):
            raise DesignError("^ is a power; for exactly one of two conditions, write != instead")
        operand = self.visit if isinstance(node.op, _LOGICAL) else self.number
        return ast.BinOp(operand(node.left), node.op, operand(node.right))

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        join = ast.BitAnd() if isinstance(node.op, ast.And) else ast.BitOr()
        return functools.reduce(lambda a, b: ast.BinOp(a, join, b), map(self.truth, node.values))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        if isinstance(node.op, ast.Not | ast.Invert):
            return ast.UnaryOp(ast.Invert(), self.truth(node.operand))
        return ast.UnaryOp(node.op, self.number(node.operand))

    def visit_Call(self, node: ast.Call) -> ast.AST:
        if is_arithmetic(node.func):
            return ast.Call(node.func, list(map(self.number, node.args)), node.keywords)
        return self.generic_visit(node)

    def _link(self, left: ast.expr, relation: ast.cmpop, right: ast.expr) -> ast.expr:
        if isinstance(relation, ast.In | ast.NotIn):
            member = _call(_among, self.visit(left), self.visit(right))
            return ast.UnaryOp(ast.Invert(), member) if isinstance(relation, ast.NotIn) else member
        if not isinstance(relation, ast.Eq | ast.NotEq):
            return ast.Compare(self.number(left), [relation], [self.number(right)])
        if isinstance(left, ast.Constant):
            left, right = right, left
        if isinstance(left, ast.Name) and isinstance(right, ast.Constant):
            return ast.Compare(left, [relation], [_call(level_like, left, right)])
        return ast.Compare(self.visit(left), [relation], [self.visit(right)])

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        links = map(self._link, [node.left, *node.comparators], node.ops, node.comparators)
        return functools.reduce(lambda a, b: ast.BinOp(a, ast.BitAnd(), b), links)

    def visit_Lambda(self, node: ast.expr) -> ast.expr:
        """These work on one cell at a time, where Python's own rules are right."""
        return node

    visit_ListComp = visit_GeneratorExp = visit_Lambda


def elementwise(code: str, *, is_condition: bool = False) -> str:
    """The same code, to be run on whole columns with `FUNCTIONS` in scope."""
    node, rewriter = ast.parse(code.strip(), mode="eval").body, _Rewriter()
    return ast.unparse(rewriter.truth(node) if is_condition else rewriter.visit(node))
