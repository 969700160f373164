"""The options that choose the criterion."""

import argparse
from collections.abc import Callable
from typing import Any

from designlab.cli import values
from designlab.cli.experiment import Experiment
from designlab.criteria import (
    COptimal,
    Criterion,
    DsOptimal,
    IOptimal,
    LOptimal,
    MinimaxVariance,
)
from designlab.errors import DesignError

CRITERIA = ("D", "G", "A", "I", "E", "c", "L", "Ds", "minimax")
_OF_CONTRASTS: dict[str, Callable[[Any], Criterion]] = {
    "c": COptimal,
    "L": LOptimal,
    "Ds": DsOptimal,
}
_GOES_WITH = {
    "contrast": ("c", "L", "Ds", "minimax"),
    "region": ("I",),
    "targets": ("minimax",),
    "pairwise": ("minimax",),
}


def add_criterion_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("criterion").add_argument
    spelled = {name.lower(): name for name in CRITERIA}
    add(
        "--criterion",
        type=lambda text: spelled.get(text.lower(), text),
        choices=CRITERIA,
        default="D",
        help="what to optimise (D)",
    )
    add(
        "--contrast",
        action="append",
        help='for c, L, Ds and minimax: "a - b", or numbers such as 0,1,-1; may be repeated',
    )
    add("--region", help="for I: candidates (the default), box, or a file of rows")
    add("--targets", metavar="FILE", help="for minimax: the rows to predict (the candidates)")
    add("--pairwise", action="store_true", help="for minimax: all differences of two targets")


def _contrast(text: str) -> str | list[float]:
    try:
        return [values.number(part) for part in text.split(",")]
    except argparse.ArgumentTypeError:
        return text


def criterion_from(args: argparse.Namespace, experiment: Experiment) -> str | Criterion:
    name: str = args.criterion
    for option, criteria in _GOES_WITH.items():
        if getattr(args, option) and name not in criteria:
            raise DesignError(
                f"--{option} goes with --criterion {' or '.join(criteria)}, not {name}"
            )
    contrasts: Any = [_contrast(text) for text in args.contrast or ()]
    if name in ("c", "L", "Ds"):
        if not contrasts:
            raise DesignError(f'--criterion {name} needs --contrast, such as --contrast "a - b"')
        if name == "c" and len(contrasts) > 1:
            raise DesignError("--criterion c takes one --contrast; for several use L or Ds")
        return _OF_CONTRASTS[name](contrasts)
    if name == "minimax":
        if contrasts and args.targets:
            raise DesignError("give the targets either by --targets or by --contrast")
        targets = experiment.read(args.targets) if args.targets else contrasts or None
        return MinimaxVariance(targets, pairwise=args.pairwise)
    if name == "I" and args.region not in (None, "candidates"):
        return IOptimal("box" if args.region == "box" else experiment.read(args.region))
    return name
