"""Candidates so few and so well conditioned that they need no `Space`."""

import math

import numpy as np

from designlab.checks import Floats
from designlab.linalg import cholesky_inverse_root, length
from designlab.rows.source import RowSource

FEW_ROWS, _MOST_COLUMNS = 256, 24


def few_rows(source: RowSource) -> tuple[Floats, Floats] | None:
    """The rows and a matrix that whitens them, if they are such."""
    if source.n_rows > FEW_ROWS or source.n_columns > _MOST_COLUMNS or not source.is_local:
        return None
    rows = np.ascontiguousarray(source.chunk(0, source.n_rows))
    # NaN fails this too.
    root = cholesky_inverse_root(rows) if 1e-50 < length(rows) < 1e50 else None
    return None if root is None else (rows, root * math.sqrt(len(rows)))
