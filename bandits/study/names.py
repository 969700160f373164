"""What the actions are called, for people who do not know them by position."""

import numbers
import re
from collections.abc import Iterable
from typing import Any

import designlab as dl
from bandits.study.records import Records

_DATE = re.compile(r"\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}\b")
_PARTS_OF_A_NAME = {"firstname", "forename", "givenname"}, {"lastname", "surname", "familyname"}


def model_columns(records: Records) -> list[str]:
    """The user's columns that are terms of the model as they stand, or as categories."""
    return [
        column
        for column in records.columns
        if any(term == column or term.startswith(f"{column}[") for term in records.terms)
    ]


def text_of(cell: object) -> str:
    return "" if cell is None else f"{cell:.15g}" if isinstance(cell, float) else str(cell).strip()


class ActionNames:
    """From the column that the study was told, or else from the likeliest.

    A name that is a number, or whose column is one guess among several, is shown with its title.
    """

    def __init__(self, records: Records) -> None:
        self._n_actions = len(records.cells)
        ranks = _candidates(records)
        keys = {re.sub(r"[\W_]", "", title.casefold()): title for title in records.columns}
        self.columns = sorted(ranks, key=ranks.__getitem__, reverse=True)[:1]
        pair = [keys[key] for keys_of in _PARTS_OF_A_NAME for key in keys_of & keys.keys()]
        certain = [keys["name"]] if keys.get("name") in ranks else pair * (len(pair) == 2)
        if records.settings.name is not None:
            certain = [records.settings.name]
        self.columns, self.is_certain = certain or self.columns, bool(certain)
        is_sure = self.is_certain or len(ranks) == 1
        self._at = [records.columns.index(title) for title in self.columns]
        self.plain = [self.of_row(row) for row in records.cells]
        self.ids = {
            title: [text_of(row[records.columns.index(title)]) for row in records.cells]
            for title, (is_distinct, _, _, is_id) in ranks.items()
            if is_distinct and is_id
        }
        is_numeric = all(name.isdecimal() for name in self.plain if name)
        self._title = f"{self.columns[0]} " if self.columns and (is_numeric or not is_sure) else ""

    def of_row(self, row: list[Any]) -> str:
        return " ".join(filter(None, (text_of(row[at]) for at in self._at)))

    def shown(self, action: int) -> str:
        name = self.plain[action]
        return f"{self._title}{name} (action {action})" if name else f"action {action}"

    def find(self, given: int | str | Iterable[int | str]) -> list[int]:
        """Numbers are positions. Text is a name or a position, with or without its title."""
        several = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
        return list(dict.fromkeys(map(self._find_one, several)))

    def _find_one(self, given: object) -> int:
        is_number = isinstance(given, numbers.Integral) and not isinstance(given, bool)
        text = f"action {given}" if is_number else str(given).strip()
        matches = [
            action
            for action, name in enumerate(self.plain)
            if text in (str(action), f"action {action}", self.shown(action))
            or (name and not is_number and text in (name, self._title + name))
            or any(
                text in (ids[action], f"{title} {ids[action]}") for title, ids in self.ids.items()
            )
        ]
        if len(matches) > 1:
            raise dl.DesignError(
                f"{text!r} could be {' or '.join(map(self.shown, matches[:5]))}: "
                f"write it as 'action {matches[0]}' or 'action {matches[1]}'"
            )
        if not matches:
            by_name = f", or its {' and '.join(self.columns)}" * bool(self.columns)
            raise dl.DesignError(
                f"there is no action {given!r}: give its number, from 0 to "
                f"{self._n_actions - 1}{by_name}"
            )
        return matches[0]


def _candidates(records: Records) -> dict[str, tuple[bool, ...]]:
    """The columns of text or ids that tell most actions apart, each with its merits."""
    ranks, modelled = {}, model_columns(records)
    for at, (title, *cells) in enumerate(zip(records.columns, *records.cells, strict=True)):
        given = {str(cell) for cell in cells if cell is not None}
        if at in records.group_columns or title in modelled or 2 * len(given) <= len(cells):
            continue
        is_name = "name" in title.casefold()
        is_id = bool(re.search(r"(?i:(?<![a-z])id(?![a-z]))|[a-z]I[Dd]$", title))
        is_text = any(isinstance(cell, str) and not _DATE.match(cell) for cell in cells)
        if is_text or is_name or is_id:
            ranks[title] = (len(given) == len(cells), is_text, is_name, is_id)
    return dict(ranks)
