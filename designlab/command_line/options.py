"""The options that say how to read a table, and what model to put on it."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from designlab.tables.columns import TYPES
from designlab.tables.reading import read_table


def add_file_options(parser: argparse.ArgumentParser, *, sheet: bool = True) -> None:
    """The options of `read_table`."""
    add = parser.add_argument_group("reading files").add_argument
    if sheet:
        add("--sheet", metavar="NAME", help="the sheet to read from an xlsx workbook")
    add("--decimal", choices=[".", ","], metavar="MARK", help=". or , where a file leaves doubt")
    add("--encoding", default="utf-8-sig", help="of text files (UTF-8)")


def read_file(
    args: argparse.Namespace,
    path: str | Path,
    *,
    text: Sequence[str] = (),
    sheet: str | None = None,
) -> pd.DataFrame:
    """A table, read under the file options."""
    return read_table(path, sheet=sheet, decimal=args.decimal, encoding=args.encoding, text=text)


def add_model_options(parser: argparse.ArgumentParser, *, required: bool = False) -> Any:
    """Returns their group."""
    group = parser.add_argument_group("model")
    add = group.add_argument
    add(
        "--model",
        required=required,
        help='a formula such as "a*b + I(a**2)", or linear, interactions or quadratic',
    )
    add("--category", action="append", metavar="COLUMN", help="treat a column as labels")
    add("--number", action="append", metavar="COLUMN", help="treat a column as numbers")
    add("--drop-aliased", action="store_true", help="drop aliased terms instead of refusing them")
    return group


def model_options(args: argparse.Namespace, kinds: Sequence[str] = TYPES) -> dict[str, Any]:
    """Those of the options of `Candidates` that `add_model_options` gives. The last kind wins."""
    types = {name: kind for kind in kinds for name in getattr(args, kind) or ()}
    return {"types": types, "drop_aliased": args.drop_aliased}
