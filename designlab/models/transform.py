"""A response on another scale, such as log(y) or 1/y, and the way back from it."""

import ast
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy  # its submodules load on first use

from designlab.checks import Floats
from designlab.errors import DesignError
from designlab.names import matching_names
from designlab.tables.placeholders import Placeholders

EXAMPLES = "log(y), log(y + 1), sqrt(y), 1/y, y**2, logit(y) or arcsin(sqrt(y))"


class _Operation(NamedTuple):
    """Functions of the values and of a constant. The way back stops at the end of the scale."""

    forward: Callable[[Any, float], Any]
    back: Callable[[Any, float], Any]
    slope: Callable[[Any, float], Any]


_OPERATIONS = {
    "add": _Operation(np.add, np.subtract, lambda v, c: 1.0),
    "times": _Operation(np.multiply, np.divide, lambda v, c: c),
    "power": _Operation(
        lambda v, c: np.where(v < 0, np.nan, v) ** c,
        lambda v, c: np.maximum(v, 0.0) ** (1 / c),
        lambda v, c: c * v ** (c - 1),
    ),
    "log": _Operation(lambda v, _: np.log(v), lambda v, _: np.exp(v), lambda v, _: 1 / v),
    "logit": _Operation(
        lambda v, _: scipy.special.logit(v),
        lambda v, _: scipy.special.expit(v),
        lambda v, _: 1 / (v * (1 - v)),
    ),
    "arcsin": _Operation(
        lambda v, _: np.arcsin(v),
        lambda v, _: np.sin(np.clip(v, -np.pi / 2, np.pi / 2)),
        lambda v, _: (1 - v**2) ** -0.5,
    ),
}
_Steps = list[tuple[str, float]]
_FUNCTIONS: dict[str, _Steps] = {
    "I": [],
    **{name: [("log", 0)] for name in ("log", "ln")},
    "log2": [("log", 0), ("times", 1 / math.log(2))],
    "log10": [("log", 0), ("times", 1 / math.log(10))],
    "log1p": [("add", 1), ("log", 0)],
    "sqrt": [("power", 0.5)],
    "cbrt": [("power", 1 / 3)],
    "logit": [("logit", 0)],
    **{name: [("arcsin", 0)] for name in ("arcsin", "asin")},
}


@dataclass(frozen=True)
class Transform:
    """A monotone function of one column. Its steps are in the order in which they are applied."""

    text: str
    column: str
    steps: _Steps

    def forward(self, values: Floats) -> Floats:
        with np.errstate(all="ignore"):
            for name, constant in self.steps:
                values = _OPERATIONS[name].forward(values, constant)
        return values

    def back(self, values: Floats) -> tuple[Floats, Floats]:
        """On the column's own scale, with the size of their derivatives."""
        slopes = np.ones(len(values))
        with np.errstate(all="ignore"):
            for name, constant in reversed(self.steps):
                values = _OPERATIONS[name].back(values, constant)
                slopes = slopes / _OPERATIONS[name].slope(values, constant)
        return values, abs(slopes)

    @property
    def direction(self) -> int:
        return math.prod(-1 for name, c in self.steps if name in ("times", "power") and c < 0)

    @property
    def power(self) -> float | None:
        """Its place in Box and Cox's family, where the logarithm is 0, if it has one."""
        names = [name for name, _ in self.steps]
        curved = [at for at, name in enumerate(names) if name not in ("add", "times")]
        if curved and "add" in names[: curved[-1]]:
            return None
        if any(names[at] not in ("power", "log") for at in curved) or "log" in [
            names[at] for at in curved[:-1]
        ]:
            return None
        return math.prod(self.steps[at][1] for at in curved)


def _constant(node: ast.expr) -> float | None:
    match node:
        case ast.Constant(int(value) | float(value)):
            return float(value)
        case ast.UnaryOp(ast.USub(), inner) if (found := _constant(inner)) is not None:
            return -found
        case ast.BinOp(left, ast.Div(), right) if (top := _constant(left)) is not None:
            return top / bottom if (bottom := _constant(right)) else None
    return None


def _peeled(node: ast.expr) -> tuple[ast.expr, _Steps] | None:
    """What is inside the outermost operation, and that operation."""
    match node:
        case ast.Call(function, [inner], []):
            steps = _FUNCTIONS.get(ast.unparse(function).removeprefix("np."))
            return None if steps is None else (inner, steps)
        case ast.UnaryOp(ast.USub(), inner):
            return inner, [("times", -1)]
        case ast.BinOp(left, operator, right):
            options: dict[type, _Steps] = {}
            if c := _constant(right):
                options = {ast.Add: [("add", c)], ast.Sub: [("add", -c)], ast.Pow: [("power", c)]}
                options |= {ast.Mult: [("times", c)], ast.Div: [("times", 1 / c)]}
            elif c := _constant(left):
                options = {ast.Add: [("add", c)], ast.Sub: [("times", -1), ("add", c)]}
                options |= {ast.Mult: [("times", c)], ast.Div: [("power", -1), ("times", c)]}
                left = right
            return (left, options[type(operator)]) if type(operator) in options else None
    return None


def transform_in(text: str | None, columns: Iterable[str]) -> Transform | None:
    """None unless the text is a transform. The name of a column is none, whatever it says."""
    placeholders, steps = Placeholders(columns), _Steps()
    if not text or matching_names(text, placeholders.names):
        return None
    try:
        # In a sheet that has no column of that name, yield would be Python's keyword.
        masked = placeholders.substitute(text).replace("yield", "yield_")
        node = ast.parse(masked, mode="eval").body
    except (SyntaxError, ValueError, DesignError):
        return None
    while found := _peeled(node):
        node, steps = found[0], found[1] + steps
    if not (steps and isinstance(node, ast.Name)):
        return None
    return Transform(text, placeholders.restore(node.id.replace("yield_", "yield")), steps)


def column_behind(text: str, columns: Iterable[str]) -> str:
    """The column that a response names, be it transformed or not."""
    return found.column if (found := transform_in(text, columns)) else text
