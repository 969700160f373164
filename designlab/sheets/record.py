"""The record beside a run sheet: the options that it was made with, as JSON."""

import json
import os
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

from designlab.errors import DesignError

SUFFIX = ".designlab.json"
_FORMAT, _VERSION = "designlab record", 1
_MOST_BYTES = 2**20
SHEET_KINDS = (".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".parquet")


@dataclass(frozen=True)
class Record:
    designlab: str
    """The release that wrote it."""
    columns: list[str]
    """Of the candidates, which the sheet has too."""
    ranges: dict[str, list[float]]
    """Of the model's numbers. They tell when another sheet has taken the name."""
    responses: list[str]
    """The sheet's columns for results."""
    options: dict[str, Any]
    """By the names of their flags, and spelled as on the command line."""
    withheld: list[str]
    """Options that were more than arithmetic, and so are not here."""
    repeatable: bool

    def to_bytes(self) -> bytes:
        content = {"format": _FORMAT, "version": _VERSION, **asdict(self)}
        text = json.dumps(content, indent=2, ensure_ascii=False)
        return f"{text}\n".encode(errors="backslashreplace")


def record_path(sheet: str) -> Path:
    return Path(sheet + SUFFIX)


def record_beside(sheet: str) -> Path | None:
    """A sheet that was saved as another kind of file keeps its record, if there is no doubt."""
    if os.path.isfile(own := record_path(sheet)):
        return own
    stem, kind = os.path.splitext(sheet)
    found = [path for each in SHEET_KINDS if os.path.isfile(path := record_path(stem + each))]
    return found[0] if len(found) == 1 and kind.lower() in SHEET_KINDS else None


def sheets_relying_on(sheet: str) -> list[str]:
    """Copies of the sheet in other kinds of file, which have no record but its own."""
    copies = (os.path.splitext(sheet)[0] + kind for kind in SHEET_KINDS)
    own = record_path(sheet)
    return [
        each
        for each in copies
        if each != sheet and os.path.isfile(each) and record_beside(each) == own
    ]


def _content(path: Path) -> dict[str, Any]:
    if not path.is_file() or path.stat().st_size > _MOST_BYTES:
        raise DesignError(f"{path} is not a designlab record, which is a file of at most 1 MB")
    try:
        content = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise DesignError(f"{path} is not a designlab record, or is damaged: {error}") from None
    if not isinstance(content, dict) or content.get("format") != _FORMAT:
        raise DesignError(f"{path} is not a designlab record")
    return content


def read_record(path: Path) -> Record:
    content = _content(path)
    if (version := content.get("version")) != _VERSION:
        raise DesignError(
            f"{path} is a record of version {version}, and this designlab reads version "
            f"{_VERSION}; upgrade it"
        )
    for field in fields(Record):
        value, kind = content.get(field.name), getattr(field.type, "__origin__", field.type)
        is_sound = isinstance(kind, type) and isinstance(value, kind)
        if not is_sound or (isinstance(value, list) and set(map(type, value)) - {str}):
            raise DesignError(f"{path} is damaged: its entry {field.name!r} is missing or wrong")
    for ends in content["ranges"].values():
        if not (
            isinstance(ends, list) and [type(end) in (int, float) for end in ends] == [True] * 2
        ):
            raise DesignError(f"{path} is damaged: a range must be two numbers")
    return Record(**{field.name: content[field.name] for field in fields(Record)})


def replaced_record(sheet: str) -> Record | None:
    """The one that a new sheet's would replace. Any other file in its place is refused."""
    if not os.path.lexists(path := record_path(sheet)):
        return None
    try:
        if path.is_symlink():
            raise DesignError(f"{path} is a link")
        return read_record(path)
    except DesignError as error:
        raise DesignError(
            f"{error}. The sheet's record would replace it, so choose another name for the sheet"
        ) from None
