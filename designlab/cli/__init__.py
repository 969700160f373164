"""The designlab command: arguments, files and printing, but no mathematics.

Each command is a module with a docstring, `configure(parser)` and `run(args) -> Output`.
"""

import argparse
import atexit
import gc
import io
import os
import re
import sys
import warnings
from collections.abc import Sequence
from importlib import metadata

from designlab.cli import bias, evaluate, fit, solve
from designlab.cli.printing import as_json, printable
from designlab.errors import DesignError, DesignWarning

COMMANDS = {"solve": solve, "evaluate": evaluate, "fit": fit, "bias": bias}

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


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object) -> None:
        print("designlab", metadata.version("designlab"))
        parser.exit()


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="designlab",
        description="Optimal experimental designs, each with a proof of how good it is.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, module in COMMANDS.items():
        summary = (module.__doc__ or "").partition("\n")[0]
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        module.configure(command)
        command.add_argument("--json", action="store_true", help="print one JSON object")
    return parser


def _with_negative_values(arguments: Sequence[str]) -> list[str]:
    """argparse takes the value in `--parameters -2,0.5` for an option, unless = joins them."""
    joined: list[str] = []
    for argument in arguments:
        if joined and re.fullmatch(r"--[\w-]+", joined[-1]) and re.match(r"-(?!-|h$).", argument):
            joined[-1] += f"={argument}"
        else:
            joined.append(argument)
    return joined


def _parsed(arguments: Sequence[str]) -> argparse.Namespace:
    args, extra = _parser().parse_known_args(_with_negative_values(arguments))
    if extra:
        is_split = not any(word.startswith("--") for word in extra)
        hint = '. A value with spaces needs quotes, as in --model "a + b"' * is_split
        _complain(
            f"{args.command} does not take {' '.join(extra)!r}{hint}; "
            f"see designlab {args.command} --help"
        )
        raise SystemExit(2)
    return args


def _complain(message: object) -> None:
    text = re.sub(
        rf"(?<![\w'])({'|'.join(_FLAGS)})(?![\w'])", lambda name: _FLAGS[name[0]], str(message)
    )
    print(printable(f"designlab: {text}"), file=sys.stderr)


def _spare_the_collector() -> None:
    """A short run is mostly imports, whose objects are not worth scanning, least of all at exit."""
    gc.freeze()
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)


def main(argv: Sequence[str] | None = None) -> int:
    if argv is None:
        _spare_the_collector()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    args = _parsed(sys.argv[1:] if argv is None else argv)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("default", DesignWarning)
            warnings.showwarning = lambda message, *_, **__: _complain(f"warning: {message}")
            output = COMMANDS[args.command].run(args)
        print(as_json(output.data) if args.json else printable(output.text), flush=True)
    except DesignError as error:
        _complain(error)
        return 1
    except MemoryError:
        _complain("out of memory; use fewer candidates or terms")
        return 1
    except KeyboardInterrupt:
        _complain("interrupted")
        return 130
    except BrokenPipeError:
        # The reader, such as `head`, has left. Without this, flushing at exit fails again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return 0
