"""The options that name the responses, and say what is wanted of each."""

import argparse
from collections.abc import Iterable, Sequence
from typing import Any

from designlab.analysis.goals import Preference
from designlab.command_line import values
from designlab.errors import DesignError, naming, warn
from designlab.models.transform import transform_in
from designlab.names import find_name, matching_names


def _goal(text: str) -> tuple[str | None, str]:
    name, _, goal = text.rpartition("=")
    try:
        if name.endswith(("<", ">")):
            name, goal = name[:-1], f":{goal}" if name[-1] == "<" else f"{goal}:"
        Preference.of(goal)
    except DesignError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    return name.strip() or None, goal.strip()


def _importance(text: str) -> tuple[str, float]:
    name, weight = values.assignment(text)
    return name, values.positive(weight)


def add_response_options(parser: argparse.ArgumentParser, meaning: str) -> None:
    add = parser.add_argument_group("responses").add_argument
    add("--response", action="append", metavar="COLUMNS", help=meaning)
    add(
        "--goal",
        action="append",
        type=_goal,
        metavar="[NAME=]GOAL",
        help="max, min, a number to aim at, limits LOW:HIGH, or both as in max,60:90; one for each",
    )
    add(
        "--importance",
        action="append",
        type=_importance,
        metavar="NAME=X",
        help="of a response, against the others (1)",
    )


def responses_from(texts: Sequence[str] | None, columns: Iterable[str]) -> list[str]:
    """Commas part them, unless they belong to a column's name."""
    names = list(columns)
    parts = (
        [text] if matching_names(text, names) or transform_in(text, names) else values.names(text)
        for text in texts or ()
    )
    return list(dict.fromkeys(name for each in parts for name in each))


def by_response(args: argparse.Namespace, option: str, names: dict[str, int]) -> dict[int, Any]:
    """An option's value for the responses' positions. One without a name holds for the others."""
    found: dict[int | None, Any] = {}
    for name, value in getattr(args, option) or ():
        if (
            (name, value) in args.memory.taken.get(option, ())
            and name
            and not matching_names(name, names)
        ):
            warn(f"the record's {option} for {name} is left out, as that is not a response here")
            continue
        with naming(f"--{option}"):
            at = None if name is None else names[find_name(name, names, "response")]
            if name is not None and at in found:
                raise DesignError(f"{name} is given twice; join an aim and limits as in max,60:90")
        if found.get(at, value) != value:
            warn(f"--{option} takes one value, so {value} is used and {found[at]} is not")
        found[at] = value
    others = dict.fromkeys(names.values(), found.pop(None)) if None in found else {}
    return others | found  # type: ignore[return-value]
