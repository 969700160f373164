"""The compiled functions that Python calls."""

import inspect
from typing import Any

from numba.extending import register_jitable

from designlab import ties
from designlab.checks import Floats
from designlab.compiling import ON_ARRAYS, entries
from designlab.solvers import compiled, regular
from designlab.solvers.compiled import loops, minimax, simplex  # noqa: F401  (registers loops)
from designlab.solvers.regular import ascent, dense, entering, steps

for _module in (steps, entering, ascent, simplex, minimax):
    for _name, _function in inspect.getmembers(_module, inspect.isfunction):
        if _function.__module__ == _module.__name__:
            register_jitable(**ON_ARRAYS)(_function)

_entry = entries(compiled, regular, ties, **ON_ARRAYS)


@_entry
def scores_of(rows: Floats, witness: Floats) -> Floats:
    return dense.scores_of(rows, witness)


@_entry
def ascend(*arguments: Any) -> Any:
    return ascent.ascend(*arguments)


@_entry
def represent(rows: Floats, costs: Floats, target: Floats) -> tuple[Floats, Floats]:
    return simplex.represent(rows, costs, target)


@_entry
def balance(rows: Floats, targets: Floats, accuracy: float) -> tuple[float, Floats, Floats, Floats]:
    return minimax.balance(rows, targets, accuracy)
