"""The designlab command: arguments, files and printing, but no mathematics.

Each command is a module with a docstring, `configure(parser)` and `run(args) -> Output`.
"""

import argparse
from collections.abc import Sequence

from designlab import command_line

# The library's messages name its own arguments.
_FLAGS = {
    "n_runs": "--runs",
    "max_repeats": "--max-repeats",
    "min_weight": "--min-weight",
    "max_weight": "--max-weight",
    "time_limit": "--time-limit",
    "gap_floor": "--gap-floor",
    "max_runs": "--max-runs",
}


def _configure(parser: argparse.ArgumentParser) -> None:
    from importlib import metadata

    from designlab.cli import bias, evaluate, fit, solve

    parser.description = "Optimal experimental designs, each with a proof of how good it is."

    version = f"designlab {metadata.version('designlab')}"
    parser.add_argument("--version", action="version", version=version, default=None)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, module in {"solve": solve, "evaluate": evaluate, "fit": fit, "bias": bias}.items():
        summary = (module.__doc__ or "").partition("\n")[0]
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        module.configure(command)
        command.add_argument("--json", action="store_true", help="print one JSON object")
        command.set_defaults(run=_run, module=module)


def _run(args: argparse.Namespace) -> str:
    from designlab.cli import recall, solve

    output = recall.run_recalling(args, solve.configure)
    return command_line.as_json(output.data) if args.json else str(output.text)


def main(argv: Sequence[str] | None = None) -> int:
    return command_line.run("designlab", _configure, argv, _FLAGS)
