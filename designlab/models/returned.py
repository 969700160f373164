"""What a caller's mean function returns, in any of its usual forms, as arrays by run."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from designlab.checks import Floats
from designlab.errors import DesignError
from designlab.names import tidy


def _is_named(result: Any) -> bool:
    return isinstance(result, Mapping) or hasattr(result, "columns")


def as_columns(result: Any, n_runs: int) -> Floats:
    """Of the shape (runs,), or (runs, responses) if there are several."""
    if _is_named(result):
        parts = [result[name] for name in result]
    elif isinstance(result, tuple | list) and any(map(np.ndim, result)):
        parts = list(result)
    elif (array := np.asarray(result, dtype=float)).ndim < 2:
        return np.broadcast_to(array, n_runs)
    elif array.ndim == 2 and len(array) == n_runs:
        parts = list(array.T)
    else:
        raise ValueError(
            f"its result for {n_runs} runs has the shape {array.shape}. Several responses go in "
            "a tuple, a mapping, or an array with a column for each"
        )
    columns = [np.broadcast_to(np.asarray(part, dtype=float), n_runs) for part in parts]
    return np.column_stack(columns) if len(columns) > 1 else columns[0]


def response_names(result: Any, n_runs: int) -> list[str]:
    """Empty for a single response."""
    columns = as_columns(result, n_runs)
    if columns.ndim == 1:
        return []
    if _is_named(result):
        return [tidy(str(name)) for name in result]
    return [f"response_{at + 1}" for at in range(columns.shape[1])]


def as_derivatives(terms: list[str], responses: Sequence[str], result: Any, n_runs: int) -> Floats:
    """With the terms as the last axis. Each derivative takes the same form as the mean."""
    if not (_is_named(result) or isinstance(result, tuple | list)):
        result = list(np.moveaxis(np.atleast_1d(result), -1, 0))
    if len(list(result)) != len(terms) or (_is_named(result) and set(result) != set(terms)):
        raise DesignError(
            f"derivatives must return one for each of {', '.join(terms)}: in a tuple, in a "
            "mapping by name, or along the last axis of an array"
        )
    shape = (n_runs, len(responses)) if responses else (n_runs,)
    parts = [result[term] for term in terms] if _is_named(result) else result
    parts = [
        {name: part[name] for name in responses}
        if _is_named(part) and set(part) == set(responses)
        else part
        for part in parts
    ]
    columns = [as_columns(part, n_runs).T for part in parts]
    return np.stack([np.broadcast_to(each, shape[::-1]).T for each in columns], axis=-1)
