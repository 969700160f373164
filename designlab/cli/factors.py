"""The factors and the mixture that the options describe."""

import argparse
from dataclasses import replace
from typing import Any

from designlab.command_line import values
from designlab.errors import DesignError, naming
from designlab.models.ranges import as_range
from designlab.names import find_name, matching_names


def factors_from(args: argparse.Namespace) -> dict[str, Any]:
    factors: dict[str, Any] = dict(args.factor or ())
    if len(factors) < len(args.factor or ()):
        raise DesignError("--factor: two factors have the same name")
    if args.steps and not args.mixture:
        raise DesignError("--steps goes with --mixture")
    for given, text in args.step or ():
        with naming("--step"):
            if args.mixture and not matching_names(given, factors):
                raise DesignError("a mixture's components share one step, of 1/N; give --steps N")
            name = find_name(given, factors, "factor") if factors else given
            if (span := as_range(factors.get(name))) is None or span.step is not None:
                raise DesignError(f"give one step to a range, such as --factor {name}=LOW:HIGH")
            try:
                factors[name] = replace(span, step=values.positive(text))
            except argparse.ArgumentTypeError as error:
                raise DesignError(str(error)) from None
    return factors


def mixture_from(args: argparse.Namespace) -> tuple[list[str], dict[str, Any]]:
    """The components, and the other arguments of `from_mixture`."""
    parts = [part.partition("=") for part in args.mixture.split(",")]
    bounds = {name.strip(): ends for name, sign, ends in parts if sign}
    return [name for name, _, _ in parts], {"bounds": bounds} | (
        {"steps": args.steps} if args.steps else {}
    )
