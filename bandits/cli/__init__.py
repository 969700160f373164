"""The `bandits` command: arguments, files and printing."""

import argparse
import sys
from collections.abc import Sequence
from importlib import metadata

import designlab as dl
from bandits.cli import simulate, study

__all__ = ["main"]


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="bandits",
        description="Find the best action when the feedback is biased by group: "
        "in simulation, or in a live study.",
    )
    version = f"bandits (designlab {metadata.version('designlab')})"
    parser.add_argument("--version", action="version", version=version)
    commands = parser.add_subparsers(title="commands", required=True, metavar="COMMAND")
    simulate.add_command(commands)
    study.add_commands(commands)
    arguments = parser.parse_args(argv)
    try:
        arguments.run(arguments)
    except (dl.DesignError, OSError) as error:
        print(f"bandits: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("bandits: interrupted", file=sys.stderr)
        return 130
    return 0
