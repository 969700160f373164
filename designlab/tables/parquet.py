"""A Parquet file, whose columns come with their types."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from designlab.errors import DesignError
from designlab.names import matching_names, tidy


def parquet_table(content: bytes, text: Collection[str], most_cells: int) -> pd.DataFrame:
    try:
        import pyarrow as pa
        import pyarrow.parquet as pq
    except ImportError:
        raise DesignError(
            "a Parquet file needs pyarrow: pip install 'designlab[parquet]'"
        ) from None
    try:
        file = pq.ParquetFile(pa.BufferReader(content), page_checksum_verification=True)
        if file.metadata.num_rows * file.metadata.num_columns > most_cells:
            raise DesignError(f"a table is limited to {most_cells:,} cells")
        stored = file.read()
        stored.validate(full=True)
        columns = _named(stored)
        as_text = {match for name in text for match in matching_names(name, columns)}
        for name, column in columns.items():
            if pa.types.is_nested(column.type):
                raise DesignError(f"column {name!r} holds {column.type}, not one value in a row")
            is_number = pa.types.is_floating(column.type) or pa.types.is_decimal(column.type)
            is_whole = pa.types.is_integer(column.type)
            is_label = (is_number or is_whole) and name in as_text
            if is_label or (is_whole and _is_too_long(column)) or "binary" in str(column.type):
                columns[name] = column.cast(pa.string())
        table: pd.DataFrame = pa.table(columns).to_pandas()
    except DesignError:
        raise
    except (pa.ArrowException, OSError, ValueError) as error:
        raise DesignError(f"this is not a readable Parquet file ({error}); save it again") from None
    if table.empty:
        raise DesignError("there are no rows of data")
    table.index = pd.Index(np.arange(1, len(table) + 1), name="line")
    return table


def _is_too_long(whole: Any) -> bool:
    """Such numbers are identifiers, which floating point would round."""
    return bool((np.abs(whole.to_numpy().astype(float)) >= 2**53).any())


def _named(stored: Any) -> dict[str, Any]:
    columns = {}
    for position, (name, column) in enumerate(zip(stored.column_names, stored, strict=True)):
        # pandas saves an index without a name in this way. Row numbers are no data, but labels are.
        if name.startswith("__index_level_"):
            if "int" in str(column.type):
                continue
            name = ""
        if (name := tidy(name) or f"Unnamed: {position}") in columns:
            raise DesignError(f"two columns are both named {name!r}")
        columns[name] = column
    return columns
