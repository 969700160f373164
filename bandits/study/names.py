"""What the actions are called, for people who do not know them by position."""

import numbers
from collections.abc import Iterable

import designlab as dl
from bandits.study.records import Records


def model_columns(records: Records) -> list[str]:
    """The user's columns that are terms of the model as they stand, or as categories."""
    return [
        column
        for column in records.columns
        if any(term == column or term.startswith(f"{column}[") for term in records.terms)
    ]


def _name_column(records: Records) -> int | None:
    """Of the columns that tell most actions apart: one called so, or else text, or else numbers."""
    ranks, modelled = {}, model_columns(records)
    for at, (title, *cells) in enumerate(zip(records.columns, *records.cells, strict=True)):
        given = {str(cell) for cell in cells if cell is not None}
        if at in records.group_columns or title in modelled or 2 * len(given) <= len(cells):
            continue
        words = title.casefold().replace("_", " ").split()
        is_called_so = "name" in title.casefold() or "id" in words
        is_text = any(isinstance(cell, str) for cell in cells)
        if is_text or is_called_so:
            ranks[at] = is_text, "name" in title.casefold(), is_called_so
    return max(ranks, key=ranks.__getitem__, default=None)


def names_of(records: Records, actions: Iterable[int]) -> list[str]:
    at, names = _name_column(records), []
    for action in actions:
        cell = None if at is None else records.cells[action][at]
        title = "" if at is None or isinstance(cell, str) else f"{records.columns[at]} "
        names.append(f"action {action}" if cell is None else f"{title}{cell} (action {action})")
    return names


def find_actions(records: Records, given: int | str | Iterable[int | str]) -> list[int]:
    """Numbers are positions, and text is looked up among the names."""
    at, n_actions, found = _name_column(records), len(records.cells), []
    for each in given if isinstance(given, Iterable) and not isinstance(given, str) else [given]:
        if isinstance(each, numbers.Integral) and not isinstance(each, bool):
            matches = [int(each)] if 0 <= int(each) < n_actions else []
        else:
            names = [] if at is None else [str(row[at]).strip() for row in records.cells]
            matches = [action for action, name in enumerate(names) if name == str(each).strip()]
        if len(matches) > 1:
            raise dl.DesignError(f"actions {matches} are all called {each!r}: give the number")
        if not matches:
            by_name = "" if at is None else f", or its {records.columns[at]!r}"
            raise dl.DesignError(
                f"there is no action {each!r}: give its number, from 0 to {n_actions - 1}{by_name}"
            )
        found += matches
    return list(dict.fromkeys(found))
