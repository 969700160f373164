"""Turn the caller's arguments into checked arrays and numbers."""

import math
import numbers
from typing import Any

import numpy as np
from numpy.typing import NDArray

from designlab.errors import DesignError

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Counts = NDArray[np.int64]

_MAX_SPARSE_ENTRIES = 2 * 10**8


def _dense(sparse: Any, name: str) -> Any:
    if math.prod(sparse.shape) > _MAX_SPARSE_ENTRIES:
        raise DesignError(
            f"{name} is a sparse matrix of shape {sparse.shape}, which would be made dense; the "
            f"limit is {_MAX_SPARSE_ENTRIES:,} entries. Pass a memory map or a Dask array"
        )
    return sparse.toarray()


def real_array(values: object, name: str) -> NDArray[Any]:
    """An array of real numbers, in its own dtype and without a copy where possible."""
    if type(values) is np.ndarray and values.dtype.kind in "biuf":
        return values
    if isinstance(values, np.ma.MaskedArray):
        values = np.ma.filled(values.astype(float), np.nan)
    if hasattr(values, "toarray") and hasattr(values, "nnz"):
        values = _dense(values, name)
    try:
        array = np.asarray(values)
        if array.dtype.kind == "O":
            array = array.astype(float)
    except (TypeError, ValueError, OverflowError) as error:
        raise DesignError(f"{name} must be a rectangular array of numbers: {error}") from None
    if array.dtype.kind not in "biuf":
        raise DesignError(f"{name} must hold real numbers, not values of type {array.dtype}")
    return array


def require_matrix_shape(shape: tuple[int, ...], name: str) -> None:
    if len(shape) != 2:
        hint = "; for a single column use reshape(-1, 1)" if len(shape) == 1 else ""
        raise DesignError(f"{name} must be 2-D, one row each, but the shape is {shape}{hint}")
    if 0 in shape:
        raise DesignError(f"{name} must not be empty, but the shape is {shape}")


def require_finite(array: Floats, name: str, rows: Indices | range | None = None) -> None:
    """Name the first NaN or infinity. `rows` gives the positions of the array's rows."""
    finite = np.isfinite(array)
    if np.count_nonzero(finite) == finite.size:
        return
    where = np.argwhere(~finite)[0]
    kind = "NaN" if np.isnan(array[tuple(where)]) else "infinity"
    row = where[0] if rows is None else rows[where[0]]
    place = f"row {row}, column {where[1]}" if array.ndim == 2 else f"position {row}"
    raise DesignError(f"{name}: {kind} at {place} (counting from 0)")


def finite_matrix(values: object, name: str, n_columns: int | None = None) -> Floats:
    """A float64 matrix. With `n_columns`, a single vector counts as one row."""
    array = real_array(values, name).astype(float, copy=False)
    if n_columns is not None and array.ndim == 1:
        array = array[None, :]
    require_matrix_shape(array.shape, name)
    if n_columns is not None and array.shape[1] != n_columns:
        raise DesignError(
            f"{name} must have {n_columns} entries in a row, one per feature column, "
            f"not {array.shape[1]}"
        )
    require_finite(array, name)
    return array


def finite_vector(values: object, name: str, length: int | None = None) -> Floats:
    given = real_array(values, name)
    array = given.astype(float, copy=False)
    if array.ndim != 1 or array.size == 0:
        raise DesignError(f"{name} must be 1-D and not empty, but the shape is {array.shape}")
    if length is not None and len(array) != length:
        raise DesignError(f"{name} must have {length} entries, one per row, not {len(array)}")
    if given.dtype.kind == "f":
        require_finite(array, name)
    return array


def nonnegative_vector(values: object, name: str, length: int | None = None) -> Floats:
    array = finite_vector(values, name, length)
    if array.item(array.argmin()) < 0:
        first = int(np.argmax(array < 0))
        raise DesignError(f"{name} must not be negative, but position {first} is {array[first]:g}")
    return array


def positive_number(value: object, name: str) -> float:
    if type(value) is float and 0 < value < math.inf:
        return value
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise DesignError(f"{name} must be a positive number, not {value!r}")
    if not 0 < float(value) < math.inf:
        raise DesignError(f"{name} must be a positive finite number, not {value}")
    return float(value)


def nonnegative_number(value: object, name: str) -> float:
    if (
        isinstance(value, bool)
        or not isinstance(value, numbers.Real)
        or not 0 <= float(value) < math.inf
    ):
        raise DesignError(f"{name} must be a finite number from 0 up, not {value!r}")
    return float(value)


def positive_integer(value: object, name: str) -> int:
    number = positive_number(value, name)
    if not number.is_integer():
        raise DesignError(f"{name} must be a whole number, not {value}")
    return int(value) if isinstance(value, numbers.Integral) else int(number)


def proper_fraction(value: object, name: str) -> float:
    number = positive_number(value, name)
    if number >= 1:
        raise DesignError(f"{name} must lie strictly between 0 and 1, not {value}")
    return number
