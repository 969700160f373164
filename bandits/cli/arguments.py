"""Arguments that several commands share."""

import argparse
from typing import TypeAlias

from designlab import command_line

Commands: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"


def add_model(parser: argparse.ArgumentParser, *, required: bool) -> None:
    model = command_line.add_model_options(parser, required=required)
    model.add_argument(
        "--group",
        required=required,
        metavar="COLUMN",
        help="the group's column, which the model leaves out",
    )
    parser.set_defaults(category=[], number=[])
