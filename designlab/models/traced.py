"""Run plain NumPy code at many guesses at once, and carry its exact derivatives along.

This is forward-mode differentiation. Libraries for that need the function rewritten in their own
terms. Whatever is not covered here raises a TypeError, and the caller falls back on differences.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from designlab.checks import Floats

Partial = Callable[..., Any]
"""From a function's value and its arguments, its derivative by one of them."""

_PARTIALS: dict[str, tuple[Partial, ...]] = {
    "add": (lambda *_: 1, lambda *_: 1),
    "subtract": (lambda *_: 1, lambda *_: -1),
    "multiply": (lambda y, a, b: b, lambda y, a, b: a),
    "divide": (lambda y, a, b: 1 / b, lambda y, a, b: y / -b),
    "power": (
        lambda y, a, b: b * a ** (b - 1),
        lambda y, a, b: y * np.log(np.where(a == 0, 1.0, a)),
    ),
    "maximum": (lambda y, a, b: a >= b, lambda y, a, b: a < b),
    "minimum": (lambda y, a, b: a <= b, lambda y, a, b: a > b),
    "logaddexp": (lambda y, a, b: np.exp(a - y), lambda y, a, b: np.exp(b - y)),
    "negative": (lambda *_: -1,),
    "positive": (lambda *_: 1,),
    "absolute": (lambda y, x: np.sign(x),),
    "square": (lambda y, x: 2 * x,),
    "sqrt": (lambda y, x: 0.5 / y,),
    "exp": (lambda y, x: y,),
    "expm1": (lambda y, x: np.exp(x),),
    "exp2": (lambda y, x: y * math.log(2),),
    "log": (lambda y, x: 1 / x,),
    "log1p": (lambda y, x: 1 / (1 + x),),
    "log2": (lambda y, x: 1 / (x * math.log(2)),),
    "log10": (lambda y, x: 1 / (x * math.log(10)),),
    "sin": (lambda y, x: np.cos(x),),
    "cos": (lambda y, x: -np.sin(x),),
    "tan": (lambda y, x: 1 + y * y,),
    "arctan": (lambda y, x: 1 / (1 + x * x),),
    "tanh": (lambda y, x: np.cosh(x) ** -2,),
    "expit": (lambda y, x: y / (1 + np.exp(x)),),
    "ndtr": (lambda y, x: np.exp(-x * x / 2) / math.sqrt(2 * math.pi),),
}
_COMPARISONS = ("less", "less_equal", "greater", "greater_equal", "equal", "not_equal")
_BRANCHES = (*_COMPARISONS, "maximum", "minimum", "absolute")


class Traced(NDArrayOperatorsMixin):
    """Like an array of the shape `value.shape[1:]`. The hidden first axis runs over the guesses."""

    dtype = np.dtype(float)

    def __init__(self, value: Any, slopes: dict[int, Any]) -> None:
        self.value, self.slopes = value, slopes
        """`slopes` holds the derivative by each parameter that matters, in a shape to broadcast."""

    @classmethod
    def parameters(cls, values: Floats, units: Floats) -> list[Traced]:
        """From a row for each guess. The slopes are per unit, which is about each one's size."""
        return [cls(column, {at: units[:, at]}) for at, column in enumerate(values.T)]

    @classmethod
    def of(cls, given: Any) -> Traced:
        return given if isinstance(given, Traced) else cls(np.asarray(given, float)[None], {})

    @property
    def ndim(self) -> int:
        return int(self.value.ndim) - 1

    def _mapped(self, linear: Callable[[Any], Any]) -> Traced:
        slopes = {at: np.broadcast_to(each, self.value.shape) for at, each in self.slopes.items()}
        return Traced(linear(self.value), {at: linear(each) for at, each in slopes.items()})

    def __getitem__(self, key: Any) -> Traced:
        keys = key if isinstance(key, tuple) else (key,)
        return self._mapped(lambda array: array[(slice(None), *keys)])

    def sum(self, axis: int, keepdims: bool = False) -> Traced:
        return self._mapped(lambda array: array.sum(axis + (axis >= 0), keepdims=keepdims))

    def __array__(self, *_: Any, **__: Any) -> Any:
        raise TypeError("a traced value is no plain array")

    __bool__ = __iter__ = __array__

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        name = ufunc.__name__
        # `a += b` may as well give a new value.
        options.pop("out", None)
        if method != "__call__" or options or name not in (*_PARTIALS, *_COMPARISONS):
            return NotImplemented
        parts = _aligned(inputs)
        arguments = [part.value for part in parts]
        value, slopes = ufunc(*arguments).astype(float, copy=False), dict[int, Any]()
        for part, partial in zip(parts, _PARTIALS.get(name, ()), strict=False):
            factor = partial(value, *arguments) if part.slopes else None
            for at, slope in part.slopes.items():
                term = slope if isinstance(factor, int) and factor == 1 else factor * slope
                slopes[at] = slopes[at] + term if at in slopes else term
        found = Traced(value, slopes)
        if name == "divide":  # next to 0/0, the terms of the quotient rule cancel
            return found._doubted(_at_edge(parts[1], within=1e-4))
        return found._doubted(_at_edge(*parts)) if name in _BRANCHES else found

    def _doubted(self, doubts: dict[int, Any]) -> Traced:
        """With slopes of NaN wherever these are, which the caller replaces by differences."""
        return Traced(
            self.value,
            self.slopes | {at: self.slopes.get(at, 0) + each for at, each in doubts.items()},
        )

    def __array_function__(self, function: Any, _: Any, arguments: Any, options: Any) -> Any:
        known: dict[Any, Any] = {np.where: _where, np.stack: stacked, np.sum: Traced.sum}
        known[np.column_stack] = lambda columns: stacked(columns, 1)
        return known[function](*arguments, **options) if function in known else NotImplemented


def _at_edge(
    first: Traced, second: Traced | None = None, *, within: float = 1e-6
) -> dict[int, Any]:
    """NaN where a parameter decides a tie between these, or with 0: a branch has one slope only."""
    gap, doubts = first if second is None else first - second, {}
    reach = abs(gap.value) / within
    for at, slope in gap.slopes.items():
        if not (is_clear := reach >= abs(slope)).all():
            doubts[at] = np.where(is_clear, 0.0, np.nan)
    return doubts


def _aligned(inputs: Sequence[Any]) -> list[Traced]:
    """With as many axes each, so that they broadcast as their visible shapes would."""
    parts = list(map(Traced.of, inputs))
    most = max(part.ndim for part in parts)
    keys = [(slice(None), *[None] * (most - part.ndim)) for part in parts]
    return [
        Traced(part.value[key], {at: each[key] for at, each in part.slopes.items()})
        for part, key in zip(parts, keys, strict=True)
    ]


def _joined(inputs: Sequence[Any], join: Callable[[list[Any]], Any]) -> Traced:
    parts = _aligned(inputs)
    shape = np.broadcast_shapes(*(part.value.shape for part in parts))

    def joined(arrays: list[Any]) -> Any:
        return join([np.broadcast_to(array, shape) for array in arrays])

    used = {at for part in parts for at in part.slopes}
    slopes = {at: joined([part.slopes.get(at, 0.0) for part in parts]) for at in used}
    return Traced(joined([part.value for part in parts]), slopes)


def stacked(arrays: Sequence[Any], axis: int = 0) -> Traced:
    return _joined(arrays, lambda parts: np.stack(parts, axis + (axis >= 0)))


def _where(condition: Any, first: Any, second: Any) -> Traced:
    mask, *choices = _aligned([condition, first, second])
    return _joined(choices, lambda parts: np.where(mask.value, *parts))._doubted(mask.slopes)
