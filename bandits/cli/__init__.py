"""The `bandits` command: arguments, files and printing."""

import argparse
from collections.abc import Sequence

from designlab import command_line

__all__ = ["main"]


def _configure(parser: argparse.ArgumentParser) -> None:

    from importlib import metadata

    from bandits.cli import simulate, study

    parser.description = (
        "Find the best action when the feedback is biased by group: "
        "in simulation, or in a live study."
    )

    version = f"bandits (designlab {metadata.version('designlab')})"
    parser.add_argument("--version", action="version", version=version)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    simulate.add_command(commands)
    study.add_commands(commands)


def main(argv: Sequence[str] | None = None) -> int:
    return command_line.run("bandits", _configure, argv)
