"""Match the names that a user types to the names in a table."""

import difflib
import unicodedata
from collections.abc import Iterable

from designlab.errors import DesignError
from designlab.wording import listing


def tidy(text: str) -> str:
    return unicodedata.normalize("NFC", text).strip()


def folded(name: str) -> str:
    """What is left of a name when letter case and spacing are ignored."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def matching_names(wanted: str, names: Iterable[str]) -> list[str]:
    """The exact match if there is one, and otherwise all that match once folded."""
    names = list(names)
    if wanted in names:
        return [wanted]
    return [name for name in names if folded(name) == folded(wanted)]


def find_name(wanted: str, names: Iterable[str], kind: str = "column") -> str:
    names = list(names)
    matches = matching_names(wanted, names)
    if len(matches) == 1:
        return matches[0]
    if matches:
        raise DesignError(f"{wanted!r} could be the {kind} {matches[0]!r} or {matches[1]!r}")
    if len(names) == 1 and wanted in names[0].replace('"', "").split() and kind == "column":
        raise DesignError(
            f"the only column is {names[0]!r}; for several, put commas or tabs between them"
        )
    close = difflib.get_close_matches(wanted, names, n=1)
    guess = f" (did you mean {close[0]!r}?)" if close else ""
    raise DesignError(f"there is no {kind} {wanted!r}{guess}; the {kind}s are {listing(names)}")


def sheet_column(name: str, taken: list[str]) -> str:
    """A column that designlab adds to a table gets underscores until its name is free."""
    return sheet_column(f"{name}_", taken) if matching_names(name, taken) else name
