"""The options that give a model's guesses, its noise and its rivals."""

import argparse
import os
from collections.abc import Callable
from typing import Any

import designlab as dl
from designlab.command_line import values
from designlab.errors import DesignError, naming
from designlab.models.curves import CURVES
from designlab.models.ranges import as_range
from designlab.present.results import guess_lines
from designlab.results import Design, ExactDesign
from designlab.sheets.record import SHEET_KINDS


def names_a_file(text: str) -> bool:
    return os.path.isfile(text) or text.lower().endswith(SHEET_KINDS)


def _guess(text: str) -> Any:
    """Numbers; numbers and ranges by name; or else the name of a file."""
    if names_a_file(text):
        return text
    if "=" not in text and ":" in text:
        raise argparse.ArgumentTypeError("with a range, name every parameter: a=3.3:5.3,s=21.8")

    def read(part: str) -> Any:
        try:
            return as_range(part) or values.number(part)
        except DesignError as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    try:
        return (
            values.named(text, read) if "=" in text else list(map(values.number, text.split(",")))
        )
    except argparse.ArgumentTypeError as error:
        raise argparse.ArgumentTypeError(f"{error}; a list of guesses goes in a file") from None


def _numbers(text: str) -> list[float]:
    return [values.number(part) for part in text.replace(";", ",").split(",")]


def add_local_options(parser: argparse.ArgumentParser, has_rivals: bool = True) -> None:
    add = parser.add_argument_group(
        "nonlinear models and unequal noise",
        'With --parameters, the model may be a mean such as "a + b*exp(-k*t)", or a curve: '
        f"{', '.join(CURVES)}.",
    ).add_argument
    add("--family", help="logistic, probit, poisson, gamma (inverse link), gamma-log, multinomial")
    add(
        "--parameters",
        type=_guess,
        metavar="GUESS",
        help="in natural units: 0.9,0.8; a=0.9,b=0.8; ranges a=0.5:1.5,b=0.8; or a FILE of guesses",
    )
    add("--variance", metavar="VALUE", help="each run's noise variance: a column or an expression")
    add(
        "--covariance",
        type=_numbers,
        metavar="NUMBERS",
        help='of a mean with several responses: their variances 1,4, or a matrix "1,0.5;0.5,4"',
    )
    add("--derivatives", metavar="TEXT", help="of the mean by each parameter, with commas between")
    if not has_rivals:
        return
    add("--nodes", type=values.count, metavar="N", help="on each range of a parameter")
    add(
        "--rival",
        action="append",
        nargs="+",
        metavar=("MODEL", "GUESS"),
        help="another model that may be the true one, with its own guess; may be repeated",
    )
    add("--chances", type=_numbers, metavar="NUMBERS", help="of the model and each rival (equal)")


def _has_ranges(given: Any) -> bool:
    return isinstance(given, dict) and any(isinstance(each, dl.Range) for each in given.values())


def models_from(args: argparse.Namespace, read: Callable[[str], Any]) -> list[tuple[str, Any]]:
    """The model and then its rivals, each with its `parameters`. `read` gives a file's table."""
    models = [(args.model, args.parameters)]
    for model, *guess in args.rival or ():
        if len(guess) > 1:
            raise DesignError("--rival takes a MODEL and one GUESS; put quotes around each")
        try:
            models.append((model, _guess(guess[0]) if guess else None))
        except argparse.ArgumentTypeError as error:
            raise DesignError(f"--rival: {error}") from None
    if args.chances and len(args.chances) != len(models):
        raise DesignError("--chances takes one number for the model, and one for each --rival")
    if args.nodes and not any(_has_ranges(given) for _, given in models):
        raise DesignError("--nodes goes with ranges of parameters, such as --parameters a=3.3:5.3")

    def parameters(given: Any) -> Any:
        if not isinstance(given, str):
            return dl.Guesses.uniform(given, nodes=args.nodes) if _has_ranges(given) else given
        table = read(given)
        with naming(given):
            return dl.Guesses(table)

    return [(model, parameters(given)) for model, given in models]


def outlook_of(design: Design | ExactDesign) -> tuple[list[tuple[str, str]], dict[str, Any]]:
    """The lines and the JSON on a design's efficiency under each guess."""
    if (table := design.by_guess) is None:
        return [], {}
    data = {"by_guess": table.to_dict("records"), "quadrature_error": design.quadrature_error}
    return list(zip(("By guess", "", "Nodes"), guess_lines(design), strict=False)), data
