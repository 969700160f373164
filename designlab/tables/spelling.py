"""A file does not say whether 1.10 is a number or a label, so its table remembers both."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from designlab.tables.cells import Cells
from designlab.tables.numbers import in_python_form

if TYPE_CHECKING:
    import pandas as pd

_KEY = "designlab.spelling"
# +4412345, 12E3 and 1.10, but not 2.0, which is only how programs write 2.
LOST_AS_NUMBER = re.compile(r"^(?:\+\d+|\d+[eE]\d+|\d*\.\d+0)$", re.MULTILINE)


class _Shared(dict[str, Any]):
    """pandas copies a frame's `attrs` at every step, and this never changes."""

    def __deepcopy__(self, memo: object) -> _Shared:
        return self


def remember_spelling(table: pd.DataFrame, numeric: dict[str, tuple[Cells, str]]) -> None:
    """`numeric` holds the cells and the decimal mark of each column that became numbers."""
    columns, lines = _Shared(table.attrs.get(_KEY, {})), None
    for name, (cells, mark) in numeric.items():
        text = in_python_form(cells.examples, mark)
        # A minus sign shows that the column holds quantities.
        if "-" not in text and LOST_AS_NUMBER.search(text):
            lines = lines or table.index.tolist()
            columns[name] = lines, cells.text(), mark
    if columns:
        table.attrs[_KEY] = columns


def as_written(table: pd.DataFrame, names: Iterable[str]) -> pd.DataFrame:
    """Rows from `read_table`, with these columns as text where numbers lose it: 1.10, 12E3, +44.

    Any other column, and one whose values or index have been changed since, is left as it is.
    """
    import pandas as pd

    kept = table.attrs.get(_KEY, {})
    result = table.copy(deep=False)
    for name in kept.keys() & set(names) & set(table.columns):
        lines, joined, mark = kept[name]
        # Only the rows at hand are looked at, which may be a few out of millions.
        places = pd.Series(range(len(lines)), np.array(lines, dtype=np.intp))
        cells = [*joined.split("\n"), ""]
        cells = [cells[at] for at in places.reindex(table.index, fill_value=-1).tolist()]
        cells = in_python_form(cells, mark).split("\n")[: len(cells)]
        text = pd.Series(cells, table.index, dtype=object)
        text = text.where(text != "")
        if table[name].dtype.kind in "if" and text.astype(float).equals(table[name].astype(float)):
            result[name] = text
    return result
