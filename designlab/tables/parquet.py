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
            try:
                columns[name] = _plain(column, name in as_text)
            except pa.ArrowException:
                raise DesignError(
                    f"column {name!r} holds {column.type}, which is neither numbers nor text; "
                    "save the table without it"
                ) from None
        table: pd.DataFrame = pa.table(columns).to_pandas()
    except DesignError:
        raise
    except (pa.ArrowException, OSError, ValueError) as error:
        raise DesignError(f"this is not a readable Parquet file ({error}); save it again") from None
    if table.empty:
        raise DesignError("there are no rows of data")
    table.index = pd.Index(np.arange(1, len(table) + 1), name="line")
    return table


def _plain(column: Any, is_label: bool) -> Any:
    import pyarrow as pa

    kind, is_whole = column.type, pa.types.is_integer(column.type)
    # A narrow float stands for its shortest decimal, as in a CSV file: 0.3, not 0.30000001.
    if kind == pa.float16():
        column = pa.array(column.to_numpy().astype(str).astype(float), from_pandas=True)
    elif kind == pa.float32():
        column = column.cast(pa.string()).cast(pa.float64())
    is_number = is_whole or pa.types.is_floating(kind) or pa.types.is_decimal(kind)
    is_text = (is_number and is_label) or (is_whole and _is_too_long(column))
    # What is nested has no text, and so is refused.
    if is_text or "binary" in str(kind) or pa.types.is_nested(kind):
        return column.cast(pa.string())
    return column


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
