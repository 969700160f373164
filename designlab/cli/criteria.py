"""The options that choose the criterion, which the registry lists."""

import argparse
from typing import Any

from designlab.cli.options import flag
from designlab.cli.setup import Setup
from designlab.command_line import values
from designlab.criteria.criterion import Criterion
from designlab.criteria.maximin import Maximin
from designlab.criteria.registry import CRITERIA, OPTIONS, Option
from designlab.errors import DesignError
from designlab.wording import listing

_ARGUMENTS: dict[str, dict[str, Any]] = {
    "contrasts": {"action": "append"},
    "rows": {},
    "number": {"type": values.positive, "metavar": "X"},
    "switch": {"action": "store_true"},
}


def _takers(option: str) -> list[str]:
    return [
        name for name, entry in CRITERIA.items() if option in (each.name for each in entry.options)
    ]


def add_criterion_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("criterion").add_argument
    spelled, default = {name.lower(): name for name in CRITERIA}, next(iter(CRITERIA))
    add(
        "--criterion",
        type=lambda text: spelled.get(text.lower(), text),
        choices=list(CRITERIA),
        default=default,
        help=f"what to optimise ({default})",
    )
    add("--maximin", action="store_true", help="for the worst of the guesses, not their average")
    for name, option in OPTIONS.items():
        add(
            flag(name),
            help=f"for {listing(_takers(name))}: {option.help}",
            **_ARGUMENTS[option.kind],
        )


def contrasts_from(texts: list[str] | None) -> list[Any]:
    """Each as numbers if it is a list of them, and otherwise as it is."""
    parts = [[values.number_or_text(part) for part in text.split(",")] for text in texts or ()]
    return [
        text if str in map(type, each) else each
        for text, each in zip(texts or (), parts, strict=True)
    ]


def criterion_from(setup: Setup, spare: str = "") -> Criterion:
    """`spare` is an option that the command has a use for, whatever the criterion."""
    args, entry = setup.args, CRITERIA[setup.args.criterion]
    for name in OPTIONS:
        if getattr(args, name) and name != spare and args.criterion not in _takers(name):
            takers = " or ".join(_takers(name))
            raise DesignError(f"{flag(name)} goes with --criterion {takers}, not {args.criterion}")

    def value(option: Option) -> Any:
        given, name = getattr(args, option.name), flag(option.name)
        if option.example and not given:
            raise DesignError(
                f"--criterion {args.criterion} needs {name}, such as {name} {option.example}"
            )
        if given and option.kind == "rows" and given not in option.words:
            return setup.read(given)
        return contrasts_from(given) if option.kind == "contrasts" else given

    criterion = entry.build(*map(value, entry.options))
    if args.maximin and not (setup.public is not None and setup.public._is_uncertain):
        raise DesignError(
            "--maximin needs several guesses: ranges or a FILE in --parameters, or --rival"
        )
    return Maximin(criterion) if args.maximin else criterion
