"""The compiled functions that Python calls."""

import inspect

from numba.extending import register_jitable

from designlab import ties
from designlab.compiling import ON_ARRAYS, entries
from designlab.solvers import compiled, regular
from designlab.solvers.compiled import loops, minimax, simplex
from designlab.solvers.regular import ascent, entering, steps

for _module in (steps, entering, ascent, simplex, minimax):
    for _, _function in inspect.getmembers(_module, inspect.isfunction):
        if _function.__module__ == _module.__name__:
            register_jitable(**ON_ARRAYS)(_function)

_entry = entries(compiled, regular, ties, **ON_ARRAYS)
scores_of = _entry(loops.scores_of)
ascend = _entry(ascent.ascend)
represent = _entry(simplex.represent)
balance = _entry(minimax.balance)
