"""Find the record that speaks for some sheets."""

import argparse
import os
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

import pandas as pd

from designlab import command_line
from designlab.cli.options import sheet_for
from designlab.cli.recording import Configure, options_in
from designlab.errors import DesignError, naming, warn
from designlab.names import matching_names
from designlab.sheets.record import SUFFIX, Record, read_record, record_beside
from designlab.wording import listing

SETTINGS = ("table", "factor", "step", "mixture", "steps")


@dataclass(frozen=True)
class Recorded:
    path: Path
    record: Record
    options: dict[str, Any]
    """As the command line would give them."""

    def among(self, *names: str) -> dict[str, Any]:
        return {name: self.options[name] for name in names if name in self.options}


def _opened(path: Path, configure: Configure) -> Recorded:
    record = read_record(path)
    with naming(path):
        return Recorded(path, record, options_in(record.options, configure, path.parent))


def _mismatch(found: Recorded, sheet: pd.DataFrame) -> str:
    """Why the sheet is not the one that the record was written for, if it is plainly not."""
    absent = [name for name in found.record.columns if not matching_names(name, sheet.columns)]
    # Of a table's columns, those that only came along may have been deleted.
    if absent == found.record.columns or (absent and "table" not in found.options):
        return f"has no column {listing(absent, 6)}"
    for name, (low, high) in found.record.ranges.items():
        for column in matching_names(name, sheet.columns):
            cells, slack = pd.to_numeric(sheet[column], errors="coerce"), (high - low) / 4
            if 2 * ((cells < low - slack) | (cells > high + slack)).sum() >= len(cells):
                return f"has {name} far outside {low:g} to {high:g}"
    return ""


def _beside(args: argparse.Namespace, sheet: str, configure: Configure) -> Recorded | None:
    if (path := record_beside(sheet)) is None or not Path(sheet).is_file():
        return None
    if not (found := _opened(path, configure)).record.columns:  # it was made on feature rows
        return None
    table = command_line.read_file(args, sheet, sheet=sheet_for(args, args.table, sheet))
    if reason := _mismatch(found, table):
        warn(f"{path} is ignored, because {sheet} {reason}")
    return None if reason else found


def _stem(path: str) -> str:
    return os.path.splitext(os.path.realpath(path))[0]


def record_for(
    args: argparse.Namespace, sheets: list[str], configure: Configure
) -> Recorded | None:
    """Of several, one that no other built on: the latest round's."""
    if not (records := {s: found for s in sheets if (found := _beside(args, s, configure))}):
        return None
    earlier = {
        _stem(one): one for each in records.values() for one in each.options.get("existing", ())
    }
    if absent := [path for stem, path in earlier.items() if stem not in map(_stem, sheets)]:
        warn(f"these runs were added to {listing(absent)}, which is left out; give it too")
    latest = [found for s, found in records.items() if _stem(s) not in earlier] or [
        *records.values()
    ]
    found = max(latest, key=lambda each: len(each.options.get("existing", ())))
    for other in records.values():
        # A later round may well have moved on, but it still measures the same things.
        names = [
            "family",
            "variance",
            *(*SETTINGS, "where", "model", "response", "goal") * (other in latest),
        ]
        names = [name for name in names if hasattr(args, name) and not getattr(args, name)]
        if differing := [n for n in names if other.options.get(n) != found.options.get(n)]:
            warn(f"{other.path} differs in {listing(differing)} from {found.path}, which is used")
    return found


def record_to_repeat(given: str, configure: Configure) -> Recorded:
    if (path := Path(given) if given.endswith(SUFFIX) else record_beside(given)) is None:
        raise DesignError(f"--repeat: there is no record {given}{SUFFIX}")
    found = _opened(path, configure)
    if found.record.designlab != metadata.version("designlab"):
        warn(f"{path} is from designlab {found.record.designlab}, so the design may differ")
    if not found.record.repeatable:
        warn(f"the search behind {path} was cut short, so the design may differ")
    return found
