"""Small dense linear programs, passed straight to HiGHS to avoid a wrapper's overhead."""

import threading
from typing import Any

import numpy as np

from designlab.checks import Floats

_OPTIONS = {
    "output_flag": False,
    "presolve": "off",
    "solver": "simplex",
    "primal_feasibility_tolerance": 1e-10,
    "dual_feasibility_tolerance": 1e-10,
    "small_matrix_value": 1e-12,
}
_LARGEST_ENTRY = 1e6
_per_thread = threading.local()


def _solver() -> Any:
    if not hasattr(_per_thread, "highs"):
        import highspy

        _per_thread.highs = highspy.Highs()
        for option, setting in _OPTIONS.items():
            _per_thread.highs.setOptionValue(option, setting)
    return _per_thread.highs


def minimise_linear(
    costs: Floats,
    columns: Floats,
    low: Floats,
    high: Floats,
    upper: Floats | None = None,
    seconds: float | None = None,
) -> tuple[Floats, Floats]:
    """Propose x and row duals for min costs·x with low <= x @ columns <= high, 0 <= x <= upper.

    No status is returned: callers check the answer themselves. After `seconds`: a TimeoutError.
    """
    highs = _solver()
    n_variables, n_rows = columns.shape
    # HiGHS rejects a column with a huge entry, so its variable is measured in smaller units.
    units = np.maximum(np.abs(columns).max(axis=1) / _LARGEST_ENTRY, 1.0)
    variables, rows = np.nonzero(columns)
    highs.clearModel()
    # Its clock runs on from one program to the next.
    limit = np.inf if seconds is None else highs.getRunTime() + max(seconds, 0.01)
    highs.setOptionValue("time_limit", limit)
    nothing = np.zeros(0, dtype=np.int32)
    highs.addRows(n_rows, low, high, 0, nothing, nothing, np.zeros(0))
    highs.addCols(
        n_variables,
        costs / units,
        np.zeros(n_variables),
        np.full(n_variables, np.inf) if upper is None else upper * units,
        len(rows),
        np.searchsorted(variables, np.arange(n_variables)).astype(np.int32),
        rows.astype(np.int32),
        columns[variables, rows] / units[variables],
    )
    highs.run()
    if seconds is not None and highs.getModelStatus().name == "kTimeLimit":
        raise TimeoutError
    solution = highs.getSolution()
    if len(solution.col_value) != n_variables or len(solution.row_dual) != n_rows:
        return np.zeros(n_variables), np.zeros(n_rows)
    return np.array(solution.col_value) / units, np.array(solution.row_dual)
