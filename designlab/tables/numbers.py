"""Numbers as people write them: decimal points or commas, grouped digits, typographic minus."""

import math
import re
from collections.abc import Collection, Iterable

_MINUS_AND_SPACES = str.maketrans({"\u2212": "-", "\u00a0": " ", "\u202f": " "})


def _pattern(mark: str, grouping: str) -> re.Pattern[str]:
    whole = rf"(?:[1-9]\d{{0,2}}(?:[{grouping}]\d{{3}})+|0|[1-9]\d*)"
    return re.compile(
        rf"[+-]?(?:{whole}(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][+-]?\d{{1,3}})?", re.ASCII
    )


# Leading zeros are left out on purpose: 007 is a label, and must come back as it was written.
_WRITTEN_WITH = {".": _pattern(".", ", '"), ",": _pattern(",", ". '")}
_TO_PYTHON = {".": str.maketrans("", "", ", '"), ",": str.maketrans(",", ".", ". '")}
_NUMBER_LIKE = re.compile(r"[(<>~$€£¥+\u2212 -]*[.,]?\d[\d.,'\s]*(?:[eE][+-]?\d+)?[)%€ -]*")


def plain(cell: str) -> str:
    return cell if cell.isascii() else cell.translate(_MINUS_AND_SPACES)


def is_number(cell: str, marks: Iterable[str] = ".,") -> bool:
    return any(_WRITTEN_WITH[mark].fullmatch(plain(cell)) for mark in marks)


def resembles_number(cell: str) -> bool:
    """True also of 12%, (3.5) and $4, which are more likely meant as numbers than as labels."""
    return _NUMBER_LIKE.fullmatch(cell) is not None


def possible_marks(cells: Collection[str]) -> str:
    """The decimal marks under which every one of these cells is a number."""
    return "".join(
        mark for mark in ".," if all(map(_WRITTEN_WITH[mark].fullmatch, map(plain, cells)))
    )


def in_python_form(cells: list[str], mark: str) -> str:
    """One number on each line, with a decimal point, an ASCII minus and no grouping."""
    return plain("\n".join(cells)).translate(_TO_PYTHON[mark])


def to_numbers(cells: list[str], mark: str) -> list[int] | list[float]:
    """Integers if none has a fraction or an exponent. The cells are converted all at once."""
    text = in_python_form(cells, mark)
    if re.search("[.eE]", text):
        return list(map(float, text.split()))
    return list(map(int, text.split()))


def to_number(cell: str, mark: str) -> int | float:
    return to_numbers([cell], mark)[0]


def is_rounding_of(saved: float, exact: float) -> bool:
    """Whether a spreadsheet may have saved `exact` like this, with six digits or more."""
    rounded = (float(f"{exact:.{digits}g}") for digits in range(6, 14))
    return math.isclose(saved, exact, rel_tol=1e-13) or saved in rounded
