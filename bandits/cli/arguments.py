"""Arguments that several commands share."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import designlab as dl

if TYPE_CHECKING:
    import pandas as pd

Commands: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"


def whole_number(text: str) -> int:
    """Also in the form 1e6."""
    number = float(text)
    if not number.is_integer():
        raise ValueError(text)
    return int(number)


def add_model(parser: argparse.ArgumentParser, *, required: bool) -> None:
    parser.add_argument("--group", required=required, metavar="COLUMN", help="the group's column")
    parser.add_argument(
        "--model",
        required=required,
        help="formula for the reward, without the group; or linear, interactions or quadratic",
    )
    for kind in "number", "category":
        parser.add_argument(
            f"--{kind}", action="append", default=[], metavar="COLUMN", help=f"read as a {kind}"
        )
    parser.add_argument("--drop-aliased", action="store_true", help="drop redundant terms")


def model_options(arguments: argparse.Namespace) -> dict[str, Any]:
    types = dict.fromkeys(arguments.number, "number") | dict.fromkeys(
        arguments.category, "category"
    )
    return {"types": types, "drop_aliased": arguments.drop_aliased}


def read_table(path: Path, arguments: argparse.Namespace) -> "pd.DataFrame":
    return dl.read_table(
        path, sheet=arguments.sheet, decimal=arguments.decimal, encoding=arguments.encoding
    )


def check_output(path: Path | None, *inputs: Path) -> None:
    """Refuse a path that cannot be written, or is an input, before any work is done."""
    if path is None:
        return
    if path.is_dir() or not path.absolute().parent.is_dir():
        raise dl.DesignError(f"cannot write {path}: it must be a file in an existing folder")
    if path.exists() and any(given.exists() and path.samefile(given) for given in inputs):
        raise dl.DesignError(f"{path} is also an input, and would be overwritten")
