"""What can be read from a condition: which factors it links, and where its boundary lies."""

import ast
import copy
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from designlab.checks import Floats, Indices
from designlab.models.conditions import Conditions
from designlab.models.region.axes import Axis
from designlab.models.region.degrees import TOTAL, degrees
from designlab.models.region.facets import rounding_of
from designlab.tables.elementwise import as_number
from designlab.tables.expressions import Expression
from designlab.tables.placeholders import Placeholders

_ORDERS = (ast.Lt, ast.LtE, ast.Gt, ast.GtE, ast.Eq)
_MOST_OPTIONS = 64


@dataclass(frozen=True, eq=False)
class Alternative:
    """One way to meet a clause: linear rows, and tests of factors that do not slide."""

    rows: Floats
    """Each holds its limit last."""
    tests: tuple[Conditions, ...] = ()


@dataclass(frozen=True, eq=False)
class Clause:
    condition: Conditions
    axes: list[int]
    options: list[Alternative] | None
    """None if it is curved, or a function."""

    @property
    def rows(self) -> Floats | None:
        """If it is nothing but linear."""
        is_linear = self.options and len(self.options) == 1 and not self.options[0].tests
        return self.options[0].rows if is_linear and self.options else None


def clauses_of(conditions: Conditions, axes: Sequence[Axis]) -> Iterator[Clause]:
    for condition in conditions.split():
        if (expression := condition.expression) is None:
            yield Clause(condition, list(range(len(axes))), None)
        else:
            linked = [at for at, axis in enumerate(axes) if set(axis.names) & set(expression.names)]
            yield Clause(condition, linked, _options(condition, expression, axes))


def _excesses(expression: Expression) -> Iterator[tuple[Expression, bool]] | None:
    """For a comparison of numbers: each quantity that must be at most 0, and whether below it."""
    node = expression.tree
    if not isinstance(node, ast.Compare) or not all(isinstance(op, _ORDERS) for op in node.ops):
        return None
    sides = itertools.pairwise([node.left, *node.comparators])
    return (
        (expression.part(ast.BinOp(less, ast.Sub(), more)), isinstance(op, ast.Lt | ast.Gt))
        for op, (left, right) in zip(node.ops, sides, strict=True)
        for less, more in [(left, right)] * isinstance(op, ast.Lt | ast.LtE | ast.Eq)
        + [(right, left)] * isinstance(op, ast.Gt | ast.GtE | ast.Eq)
    )


def _linear(expression: Expression, axes: Sequence[Axis], tolerance: float) -> Floats | None:
    numbers = {axis.names[0]: at for at, axis in enumerate(axes) if axis.table is None}
    excesses = _excesses(expression)
    if excesses is None or expression.labelled or not set(expression.names) <= set(numbers):
        return None
    variables = Placeholders(name for axis in axes for name in axis.names).of.values()
    low, high = np.array([(axis.low, axis.high) for axis in axes], float).T
    rows = []
    for excess, is_strict in excesses:
        if (found := degrees(excess.tree, variables)) is None or found[TOTAL] > 1:
            return None
        # An imaginary step gives each slope with no cancellation against the constant.
        steps = {name: 1j * (np.arange(len(axes)) == at) for name, at in numbers.items()}
        values = np.broadcast_to(excess(steps), len(axes))
        margin = -tolerance - 4 * rounding_of(values.imag, low, high) if is_strict else tolerance
        rows.append(np.append(values.imag, margin - values.real[0]))
    return np.array(rows) if np.isfinite(rows).all() else None


def _options(
    whole: Conditions, expression: Expression, axes: Sequence[Axis]
) -> list[Alternative] | None:
    if (rows := _linear(expression, axes, whole.tolerance)) is not None:
        return [Alternative(rows)]
    if not any(axis.slides and axis.names[0] in expression.names for axis in axes):
        test = whole.only(expression.part(expression.tree, is_condition=True))
        return [Alternative(np.zeros((0, len(axes) + 1)), (test,))]
    match expression.tree:
        case node if plainer := _plainer(node):
            return _options(_tolerance_for(node, whole), expression.part(plainer), axes)
        case ast.BoolOp(operator, values):
            parts = [_options(whole, expression.part(value), axes) for value in values]
            known = [part for part in parts if part is not None]
            if len(known) < len(parts) or np.prod(list(map(len, known))) > _MOST_OPTIONS:
                return None
            if isinstance(operator, ast.Or):
                return list(itertools.chain(*known))
            return [
                Alternative(
                    np.vstack([one.rows for one in both]), sum((one.tests for one in both), ())
                )
                for both in itertools.product(*known)
            ]
    return None


def _plainer(node: ast.expr) -> ast.expr | None:
    """The same without its `not` or `in`."""
    match node:
        case ast.UnaryOp(ast.Not() | ast.Invert(), operand):
            return _negated(operand)
        case ast.Compare(left, [ast.In()], [ast.List(values) | ast.Tuple(values)]) if values:
            return ast.BoolOp(ast.Or(), [ast.Compare(left, [ast.Eq()], [v]) for v in values])
    return None


def _tolerance_for(node: ast.expr, conditions: Conditions) -> Conditions:
    """`in` knows no tolerance."""
    own = copy.copy(conditions)
    own.tolerance *= not isinstance(node, ast.Compare)
    return own


def _negated(node: ast.expr) -> ast.expr | None:
    """By De Morgan's laws."""
    opposites = {ast.Lt: ast.GtE, ast.LtE: ast.Gt, ast.Gt: ast.LtE, ast.GtE: ast.Lt}
    match node:
        case ast.BoolOp(operator, values):
            other = ast.And() if isinstance(operator, ast.Or) else ast.Or()
            return ast.BoolOp(other, [ast.UnaryOp(ast.Not(), value) for value in values])
        case ast.Compare(left, [relation], [right]) if type(relation) in opposites:
            return ast.Compare(left, [opposites[type(relation)]()], [right])
        case ast.Compare(left, [first, second], [middle, right]):
            pair = ast.Compare(left, [first], [middle]), ast.Compare(middle, [second], [right])
            return _negated(ast.BoolOp(ast.And(), list(pair)))
    return None


Margin = Callable[[dict[str, Any], Indices], Floats]
"""Each row follows the same boundary as the row that is its origin, so that slopes meet no kink."""


def margin_of(clause: Clause, typical: dict[str, Any]) -> Margin:
    """A function of a region's columns that passes 0 at the boundary, and is positive within.

    `typical` columns give it a scale of about 1. What has no gradual boundary gives ±1.
    """
    condition = clause.condition

    def verdict(test: Conditions) -> Margin:
        def margin(columns: dict[str, Any], _: Indices) -> Floats:
            inside: NDArray[np.bool_] = test.contains(pd.DataFrame(columns, copy=False))
            return 2.0 * inside - 1

        return margin

    def shortfall(excess: Expression, tolerance: float) -> Margin:
        values = np.asarray(as_number(excess(typical)), dtype=float)
        finite = values[np.isfinite(values)]
        scale = float(np.subtract(*np.percentile(finite, [90, 10]))) if len(finite) else 0.0
        return lambda columns, _: np.nan_to_num(
            (tolerance - excess(columns)) / (scale or 1), nan=-1, posinf=1e3, neginf=-1e3
        )

    def build(expression: Expression, whole: Conditions) -> Margin:
        node, excesses = expression.tree, _excesses(expression)
        is_numeric = all(typical[name].dtype.kind in "fiu" for name in expression.names)
        choose: Any = np.argmin
        if plainer := _plainer(node):
            return build(expression.part(plainer), _tolerance_for(node, whole))
        if isinstance(node, ast.BoolOp):
            parts = [build(expression.part(value), whole) for value in node.values]
            choose = np.argmax if isinstance(node.op, ast.Or) else np.argmin
        elif excesses is not None and is_numeric and expression.names and not expression.labelled:
            parts = [shortfall(excess, whole.tolerance) for excess, _ in excesses]
        else:
            return verdict(whole.only(expression.part(node, is_condition=True)))

        def margin(columns: dict[str, Any], origins: Indices) -> Floats:
            each = np.array([part(columns, origins) for part in parts])
            return np.asarray(each[choose(each, axis=0)[origins], np.arange(len(origins))])

        return margin

    return (
        verdict(condition)
        if condition.expression is None
        else build(condition.expression, condition)
    )
