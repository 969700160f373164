"""The groups of options that several commands take."""

import argparse
from typing import Any

from designlab import command_line
from designlab.cli.guesses import add_local_options
from designlab.command_line import values
from designlab.errors import DesignError
from designlab.sheets.overwriting import require_page_name

PER_CANDIDATE = ("cost", "max_repeats", "min_weight", "max_weight")


def add_factor_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group(
        "candidates: in place of a TABLE, or crossed with a TABLE of units"
    )
    group.add_argument(
        "--factor",
        action="extend",
        nargs="+",
        type=values.assignment,
        metavar="NAME=LEVELS",
        help="a factor: the range NAME=LOW:HIGH, or the levels NAME=LOW:HIGH:LEVELS or NAME=A,B,C",
    )
    group.add_argument(
        "--step",
        action="extend",
        nargs="+",
        type=values.assignment,
        metavar="NAME=STEP",
        help="a range can be set only in steps of this size",
    )
    group.add_argument(
        "--mixture",
        metavar="A,B,C",
        help="components whose proportions sum to 1; bound one as C=0.05:0.11",
    )
    group.add_argument(
        "--steps",
        type=values.count,
        metavar="N",
        help="proportions are multiples of 1/N (10, or any with bounds or ranges)",
    )


def add_formula_options(parser: argparse.ArgumentParser) -> None:
    add = command_line.add_model_options(parser).add_argument
    add(
        "--where",
        action="append",
        metavar="CONDITION",
        help='keep the candidates that meet it, as in "0.2 <= a + b <= 0.8"',
    )
    add(
        "--where-tolerance",
        type=values.positive,
        metavar="X",
        help="how far apart the two sides of a condition still count as equal",
    )
    add(
        "--coding",
        choices=["auto", "coded", "raw"],
        default="auto",
        help="auto codes numbers to [-1, 1] whenever that keeps the model",
    )


def add_sheet_reading_options(parser: argparse.ArgumentParser, has_rivals: bool = True) -> None:
    add = parser.add_argument
    add("--candidates", dest="table", metavar="TABLE", help="the runs that could be made")
    add_record_option(add)
    blocks = parser.add_mutually_exclusive_group().add_argument
    blocks("--block", default="block", metavar="COLUMN", help="the column of blocks (block)")
    blocks(
        "--no-blocks",
        dest="block",
        action="store_const",
        const=None,
        help="ignore the blocks, and a sheet's own plots",
    )
    add(
        "--random",
        action="extend",
        type=values.names,
        metavar="COLUMNS",
        help="whose groups each share a random effect (a run sheet's own plots)",
    )
    add_factor_options(parser)
    add_formula_options(parser)
    add_local_options(parser, has_rivals)
    command_line.add_file_options(parser)


def add_record_option(add: Any) -> None:
    add("--no-record", action="store_true", help="take no options from the record beside a sheet")


def add_existing_options(add: Any) -> None:
    add("--existing", action="append", metavar="FILE", help="runs already done; may be repeated")
    add("--drop-blank", action="store_true", help="leave out existing runs that have no response")


def add_sheet_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("output").add_argument
    add("--out", metavar="FILE", help="write the run sheet, or the weights: .csv, .tsv or .xlsx")
    add("--seed", type=values.whole, default=0, help="for the search and the order of runs (0)")


def add_report_option(parser: argparse.ArgumentParser) -> None:
    def page_name(text: str) -> str:
        try:
            require_page_name(text)
        except DesignError as error:
            raise argparse.ArgumentTypeError(str(error)) from None
        return text

    parser.add_argument(
        "--report", type=page_name, metavar="FILE.html", help="write a page with the pictures"
    )


def sheet_for(args: argparse.Namespace, table: str | None, runs: str) -> str | None:
    """--sheet is for the table of candidates if that is a workbook, and otherwise for the runs."""
    are_workbooks = [str(name).lower().endswith((".xlsx", ".xlsm")) for name in (table, runs)]
    return args.sheet if are_workbooks == [False, True] else None


def flag(option: str) -> str:
    return f"--{option.replace('_', '-')}"


def require_companions(args: argparse.Namespace, needs: dict[str, str]) -> None:
    """`needs` holds, for some options, another without which they mean nothing."""
    for option, needed in needs.items():
        if getattr(args, option) not in (None, False) and getattr(args, needed) in (None, False):
            raise DesignError(f"{flag(option)} goes with {flag(needed)}")
