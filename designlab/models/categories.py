"""formulaic's C(), made to treat labels as text and nothing else.

It would drop a level that starts with __, and code an unknown level as the reference.
"""

import dataclasses
import re
from typing import Any

import numpy as np
import pandas as pd
from formulaic import FactorValues
from formulaic.transforms import C
from formulaic.utils.cast import as_columns

from designlab.errors import DesignError
from designlab.rows.source import require_solvable_size
from designlab.tables.columns import Column, label_text
from designlab.tables.elementwise import level_like
from designlab.wording import listing


def _sealed(label: object) -> str:
    return f"\0{str(label).encode(errors='replace').hex()}\0"


def unsealed(name: str) -> str:
    """A term's name with its labels as they were written."""
    return re.sub("\0([0-9a-f]*)\0", lambda sealed: bytes.fromhex(sealed[1]).decode(), name)


def _on_levels(cells: "pd.Series[Any]", levels: Any) -> "pd.Series[Any]":
    column = Column("", tuple(levels))
    codes, labels = pd.factorize(cells, use_na_sentinel=False)
    recoded = [column.code_of(label) for label in labels]
    if None in recoded:
        raise DesignError(
            f"{label_text(labels[recoded.index(None)])!r} is not one of the levels "
            f"{listing(map(label_text, levels))} of C({cells.name or '...'}); "
            "list it in levels=, or leave out its rows"
        )
    return pd.Series(column.categorical(np.array(recoded, dtype=int)[codes]))


def category(data: Any, contrasts: Any = None, *, levels: Any = None, **options: Any) -> Any:
    def encoder(_: Any, encoder_state: dict[str, Any], **context: Any) -> Any:
        cells, coding = pd.Series(data), contrasts
        known = encoder_state.get("categories") if levels is None else levels
        if known is None:
            known = cells.astype("category").cat.categories
            require_solvable_size(1, len(known) - 1)
        cells = _on_levels(cells, known)
        if isinstance(getattr(coding, "base", None), str | int | float):
            coding = dataclasses.replace(coding, base=level_like(cells, coding.base))
        encode = C(cells, coding).__formulaic_metadata__.encoder
        columns = as_columns(encode(cells, encoder_state=encoder_state, **context))
        return FactorValues(
            {_sealed(label): values for label, values in columns.items()},
            metadata=columns.__formulaic_metadata__,
        )

    return FactorValues(C(data, **options), encoder=encoder)
