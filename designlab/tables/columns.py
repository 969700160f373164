"""The type of each column that a model uses, and the check of its cells."""

import dataclasses
import functools
import numbers
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from designlab.checks import Floats
from designlab.errors import DesignError
from designlab.linalg import EPS
from designlab.names import find_name, folded, matching_names, tidy
from designlab.tables.cells import Cells
from designlab.tables.numbers import (
    is_number,
    is_rounding_of,
    possible_marks,
    resembles_number,
    to_number,
    to_numbers,
)
from designlab.tables.spelling import as_written, remember_spelling
from designlab.wording import listing

TYPES = ("number", "category")
# Beside plain numbers, these are numbers with a unit, or marks for a missing number.
_AMONG_NUMBERS = re.compile(r"-?[\d.,]+ ?[^\d\s]|#|(n/?a|nan|null|n\.?d\.?|[-?.]+)$", re.IGNORECASE)


@dataclass(frozen=True)
class Column:
    """A number from `low` to `high`, or a category whose first level is the reference."""

    name: str
    levels: tuple[Any, ...] | None = None
    low: float = 0.0
    high: float = 0.0

    @property
    def type(self) -> str:
        return "number" if self.levels is None else "category"

    @property
    def is_constant(self) -> bool:
        return self.low == self.high if self.levels is None else len(self.levels) == 1

    def __str__(self) -> str:
        if self.levels is None:
            return f"number, {self.low:.10g} to {self.high:.10g}"
        return f"category: {listing(self.levels, 8)}"

    def coded(self, values: Floats) -> Floats:
        if self.is_constant:
            return values
        # In this form both ends come out as exactly ±1.
        twice = (values - self.low) - (self.high - values)
        is_middle = abs(twice) <= 4 * EPS * max(abs(self.low), abs(self.high))
        return np.where(is_middle, 0.0, twice) / (self.high - self.low)

    def natural(self, coded: Floats) -> Floats:
        return (self.low * (1 - coded) + self.high * (1 + coded)) / 2

    def checked(self, cells: "pd.Series[Any]") -> "Floats | pd.Categorical":
        """The cells as this column's type. A bad cell is refused by row and column."""
        if self.levels is None:
            return self._within_range(numbers_in(cells))
        cells = _spelled(cells)
        _require_filled(cells)
        codes, labels = pd.factorize(cells)
        recoded = [self.code_of(label) for label in labels]
        if None in recoded:
            position = recoded.index(None)
            raise DesignError(
                f"{place(cells, codes == position)}: {label_text(labels[position])!r} is not one "
                f"of the levels {listing(self.levels)}"
            )
        return self.categorical(np.array(recoded, dtype=int)[codes])

    def _within_range(self, values: Floats) -> Floats:
        """Saved in fewer digits, an end of the range may fall outside it, which splines refuse."""
        slack = 1e-4 * (self.high - self.low)
        for end, sign in (self.low, -1), (self.high, 1):
            beyond = sign * (values - end)
            for value in np.unique(values[(beyond > 0) & (beyond < slack)]):
                if is_rounding_of(float(value), end):
                    values = np.where(values == value, end, values)
        return values

    @functools.cached_property
    def _codes(self) -> dict[str, int]:
        return {label_text(level): code for code, level in enumerate(self.levels or ())}

    def code_of(self, label: object) -> int | None:
        """The position of the one level that this label stands for."""
        text = label_text(label)
        if text in self._codes:
            return self._codes[text]
        # A workbook's dates are times at midnight.
        spellings = matching_names(text, self._codes) or {f"{text} 00:00:00"} & set(self._codes)
        found = [self._codes[match] for match in spellings]
        if not found and is_number(text, "."):
            # A spreadsheet saves 0.50 as 0.5 and 1/3 in fewer digits, but never 1.1 as 1.10.
            number = float(to_number(text, "."))
            found = [
                code
                for code, level in enumerate(self.levels or ())
                if (not isinstance(level, str) or text == label_text(number))
                and (value := label_number(level)) is not None
                and (number == value if number.is_integer() else is_rounding_of(number, value))
            ]
        return found[0] if len(found) == 1 else None

    def categorical(self, codes: Any) -> "pd.Categorical[Any]":
        labels: Any = self.levels
        return pd.Categorical.from_codes(
            codes, dtype=pd.CategoricalDtype(pd.Index(labels, dtype=object))
        )


def label_text(label: object) -> str:
    """The same for 2, 2.0 and "2", since a file does not keep them apart."""
    if (
        isinstance(label, float | np.floating)
        and float(label).is_integer()
        and abs(float(label)) < 1e15
    ):
        return str(int(label))
    if isinstance(label, pd.Timedelta):
        label = label.to_pytimedelta()
    return tidy(str(label))


def label_number(label: object) -> float | None:
    """What a label is worth in arithmetic, where true is 1."""
    text = label_text(label)
    if is_number(text, "."):
        return float(to_number(text, "."))
    return {"false": 0.0, "true": 1.0}.get(text.lower())


def _spelled(cells: "pd.Series[Any]") -> "pd.Series[Any]":
    """As labels, the 1.1 and 1.10 of a file differ."""
    name = str(cells.name)
    return as_written(cells.to_frame(name), [name])[name] if cells.attrs else cells


def place(cells: "pd.Series[Any] | pd.DataFrame", flagged: Any) -> str:
    """In words, where the first flagged row is."""
    position = int(np.argmax(flagged))
    label = cells.index[position]
    row = f"row {label} (the frame's index)"
    if cells.index.name == "line":
        row = f"row {label} of the file"
    return f"{row}, column {cells.name!r}" if isinstance(cells, pd.Series) else row


def _require_filled(cells: "pd.Series[Any]") -> None:
    empty = cells.isna().to_numpy()
    if not pd.api.types.is_numeric_dtype(cells):
        blanks = [cell for cell in cells.unique() if isinstance(cell, str) and not cell.strip()]
        empty = empty | cells.isin(blanks).to_numpy()
    if empty.any():
        others = f", as are {empty.sum() - 1} more" if empty.sum() > 1 else ""
        raise DesignError(
            f"{place(cells, empty)}: the cell is empty (NaN){others}; fill it in or remove the row"
        )


def _is_plain_number(cell: object) -> bool:
    if isinstance(cell, str):
        return "," not in cell and is_number(_without_zeros(cell), ".")
    return isinstance(cell, numbers.Number) and not isinstance(cell, complex)


def _without_zeros(cell: str) -> str:
    cell = cell.strip()
    return (cell.lstrip("0") or "0") if cell.isdigit() else cell


def _refuse_mistyped(cells: "pd.Series[Any]", remedy: str = "") -> None:
    wrong = [cell for cell in cells.unique() if not _is_plain_number(cell)]
    # In a column of decimal commas, the cell to blame is the one that is no number at all.
    cell = next((cell for cell in wrong if not is_number(str(cell))), wrong[0])
    problem = "is not a number. Correct it"
    if is_number(str(cell)):
        problem = "is ambiguous. Use one decimal mark, or state it (--decimal , or --decimal .)"
    raise DesignError(f"{place(cells, cells == cell)}: {str(cell)!r} {problem}{remedy}")


def numbers_in(cells: "pd.Series[Any]") -> Floats:
    _require_filled(cells)
    if pd.api.types.is_numeric_dtype(cells) and cells.dtype.kind != "c":
        values = cells.to_numpy(dtype=float)
    else:
        codes, distinct = pd.factorize(cells)
        if not all(map(_is_plain_number, distinct)):
            _refuse_mistyped(cells)
        parsed = [to_number(c.strip(), ".") if isinstance(c, str) else c for c in distinct]
        values = np.array(parsed, dtype=float)[codes]
    if np.isinf(values).any():
        raise DesignError(f"{place(cells, np.isinf(values))}: the value is infinite")
    return values


def declare_category(name: object) -> str:
    return f'declare a category (types={{{name!r}: "category"}}, --category)'


def _guess_type(cells: "pd.Series[Any]") -> str:
    if isinstance(cells.dtype, pd.CategoricalDtype) or pd.api.types.is_bool_dtype(cells):
        return "category"
    if pd.api.types.is_numeric_dtype(cells):
        return "number"
    if cells.dtype.kind in "mM":
        if cells.index.name == "line":  # as labels, like the dates of a text file
            return "category"
        raise DesignError(
            f"column {cells.name!r} holds dates or times; turn them into numbers, "
            f"or {declare_category(cells.name)}"
        )
    counts = cells.value_counts()
    if all(map(_is_plain_number, counts.index)):
        is_text = all(isinstance(cell, str | bool) for cell in counts.index)
        padded = [c for c in counts.index if isinstance(c, str) and c.strip() != _without_zeros(c)]
        if padded:
            raise DesignError(
                f"{place(cells, cells == padded[0])}: {padded[0]!r} may be a number or a label. "
                f'State the type (types={{{cells.name!r}: "number"}}, --number), or '
                f"{declare_category(cells.name)}"
            )
        return "category" if is_text else "number"
    numeric = [_is_plain_number(cell) or resembles_number(str(cell)) for cell in counts.index]
    if any(numeric):
        numeric = [
            is_numeric or _AMONG_NUMBERS.match(str(cell)) is not None
            for is_numeric, cell in zip(numeric, counts.index, strict=True)
        ]
    if 2 * counts[numeric].sum() >= len(cells):
        _refuse_mistyped(cells, f", or {declare_category(cells.name)}")
    _refuse_near_twins(cells, list(counts.index))
    return "category"


def _refuse_near_twins(cells: "pd.Series[Any]", commonest_first: list[Any]) -> None:
    seen: dict[str, str] = {}
    for label in commonest_first:
        text = label_text(label)
        visible = "".join(filter(str.isprintable, folded(text)))
        twin = seen.setdefault(visible.rstrip(".,; "), text)
        if twin != text:
            raise DesignError(
                f"{place(cells, cells == label)}: {text!r} looks like another spelling of "
                f"{twin!r}. Correct it, or, if they differ, {declare_category(cells.name)}"
            )


def whole_labels(labels: list[Any]) -> list[Any]:
    """Codes such as 7, 7.0 and "7" as integers, so that they sort and compare as codes do."""
    texts = [label_text(label) for label in labels]
    if all(re.fullmatch(r"0|-?[1-9][0-9]{0,14}", text) for text in texts):
        return [int(text) for text in texts]
    pairs = zip(texts, labels, strict=True)
    return [text if isinstance(label, str) else label for text, label in pairs]


def _levels(cells: "pd.Series[Any]") -> tuple[Any, ...]:
    were_numbers, cells = cells.dtype.kind in "if", _spelled(cells)
    if isinstance(cells.dtype, pd.CategoricalDtype):
        labels = whole_labels(cells.cat.remove_unused_categories().cat.categories.tolist())
    else:
        labels = whole_labels(cells.drop_duplicates().tolist())
        is_ordered = all(isinstance(label, numbers.Real) for label in labels)
        labels.sort(key=None if is_ordered else label_text)
        if were_numbers:
            labels.sort(key=float)
    return tuple({label_text(label): label for label in labels}.values())


def describe(cells: "pd.Series[Any]", declared: str | None = None) -> Column:
    """`declared` is a type, or "label" for a category whose spelling is still to be checked."""
    _require_filled(cells)
    column = Column(str(cells.name))
    if declared == "label" and not isinstance(cells.dtype, pd.CategoricalDtype):
        _refuse_near_twins(cells, list(cells.value_counts().index))
    if (declared or _guess_type(cells)) != "number":
        return dataclasses.replace(column, levels=_levels(cells))
    values = numbers_in(cells)
    return dataclasses.replace(column, low=float(values.min()), high=float(values.max()))


def retyped(table: pd.DataFrame, kept: NDArray[np.bool_], declared: Iterable[str]) -> pd.DataFrame:
    """These rows, with numbers in each column that only the other rows made text of."""
    rows, numeric = table.loc[kept].copy(), {}
    for name in table.columns.difference(list(declared)):
        if pd.api.types.infer_dtype(table[name]) != "string":
            continue
        cells = rows[name].dropna().unique().tolist()
        if not (cells and (marks := possible_marks(cells))):
            continue
        # 1,250 is in doubt, and floating point would round a long identifier.
        is_doubtful = any(
            ("," in cell and marks != ",") or (cell.isdigit() and len(cell) > 15) for cell in cells
        )
        if not is_doubtful and not all(map(is_number, table[name].dropna())):
            numeric[name] = Cells(rows[name].fillna("").tolist()), marks[0]
            rows[name] = rows[name].map(dict(zip(cells, to_numbers(cells, marks[0]), strict=True)))
    if rows.index.is_unique:
        remember_spelling(rows, numeric)
    return rows


def declared_types(types: Mapping[str, str] | None, names: Iterable[str]) -> dict[str, str]:
    names = list(names)
    if not isinstance(types, Mapping | None):
        raise DesignError(f'types must map columns to "number" or "category", not {types!r}')
    for name, kind in (types or {}).items():
        if kind not in TYPES:
            raise DesignError(f'the type of {name!r} must be "number" or "category", not {kind!r}')
    return {find_name(str(name), names): kind for name, kind in (types or {}).items()}


def as_table(frame: object) -> pd.DataFrame:
    """A frame of its own with text for names, from a DataFrame or a mapping of columns."""
    if not isinstance(frame, pd.DataFrame | Mapping):
        raise DesignError(
            f"expected a DataFrame or a mapping of columns, not {type(frame).__name__}; "
            "read a file with read_table"
        )
    try:
        table = pd.DataFrame(frame).rename(columns=lambda name: tidy(str(name)))
    except ValueError as error:
        raise DesignError(f"these columns do not form a table: {error}") from None
    table.attrs = getattr(frame, "attrs", {})  # how a file spelled its numbers
    if table.columns.has_duplicates:
        raise DesignError(f"two columns are named {table.columns[table.columns.duplicated()][0]!r}")
    return table


def checked_frame(table: pd.DataFrame, columns: Iterable[Column]) -> pd.DataFrame:
    """Just these columns, under their own names, as floats and categoricals."""
    return pd.DataFrame(
        {c.name: c.checked(table[find_name(c.name, table.columns)]) for c in columns},
        index=table.index,
    )


def setting_text(frame: pd.DataFrame, flagged: Any) -> str:
    """The settings of the first flagged row, in words."""
    position = int(np.argmax(flagged))
    return listing(f"{name} = {label_text(frame[name].iloc[position])}" for name in frame.columns)


def checked_column(
    table: pd.DataFrame, name: str, *, types: Mapping[str, str] | None = None
) -> "pd.Series[Any]":
    """A column, found as in a formula, as floats or a category. A bad cell is refused by its row.

    `types` is as for `Candidates`. A type that it does not give is found from the cells.
    """
    table = as_table(table)
    cells = table[find_name(tidy(str(name)), table.columns)]
    kind = declared_types(types, table.columns).get(str(cells.name))
    if cells.empty:
        raise DesignError("the table has no rows")
    return pd.Series(describe(cells, kind).checked(cells), cells.index, name=cells.name)
