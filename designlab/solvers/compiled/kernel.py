"""The compiled functions that Python calls."""

from types import FunctionType, ModuleType
from typing import Any

from designlab import ties
from designlab.compiling import ON_ARRAYS, entries, on_arrays
from designlab.constraints import levelling
from designlab.solvers import compiled, regular
from designlab.solvers.compiled import loops, minimax, simplex
from designlab.solvers.regular import ascent, dense, entering, steps


def _twins(*modules: ModuleType) -> dict[Any, Any]:
    """For each of their functions, a compiled copy that calls the copies, and `loops` for `dense`.

    A module comes after those that it imports from.
    """
    twins = {
        plain: getattr(loops, name)
        for name, plain in vars(dense).items()
        if callable(plain) and hasattr(loops, name)
    }
    for module in modules:
        scope = dict(vars(module))
        for name, plain in vars(module).items():
            if isinstance(plain, FunctionType):
                if plain.__module__ == module.__name__:
                    twins[plain] = on_arrays(FunctionType(plain.__code__, scope))
                scope[name] = twins.get(plain, plain)
    return twins


_TWINS = _twins(levelling, steps, entering, ascent, simplex, minimax)
_entry = entries(compiled, regular, levelling, ties, **ON_ARRAYS)
scores_of, ascend, represent, balance = (
    _entry(_TWINS[plain].py_func)
    for plain in (dense.scores_of, ascent.ascend, simplex.represent, minimax.balance)
)
