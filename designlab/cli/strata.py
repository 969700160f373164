"""The options that put runs in whole plots and subplots."""

import argparse
from typing import Any

from designlab.cli.options import require_companions
from designlab.command_line import values
from designlab.strata import Stratum, ratios_for

PLOT_OPTIONS = ("whole_plots", "hard", "subplots", "semi_hard")
_NEEDS = {
    "hard": "whole_plots",
    "subplots": "whole_plots",
    "variance_ratio": "whole_plots",
    "semi_hard": "subplots",
}


def add_strata_options(parser: argparse.ArgumentParser, sizes: str) -> None:
    add = parser.add_argument_group(
        "split plots", "Without --hard, the whole plots are random blocks."
    ).add_argument
    held: dict[str, Any] = {"action": "extend", "type": values.names, "metavar": "FACTORS"}
    add("--whole-plots", type=values.block_sizes, metavar="SIZES", help=sizes)
    add("--hard", help="set once for each whole plot", **held)
    add(
        "--subplots",
        type=values.block_sizes,
        metavar="SIZES",
        help="the runs in each subplot, which divide the whole plots in turn",
    )
    add("--semi-hard", help="set once for each subplot", **held)
    add(
        "--variance-ratio",
        type=lambda text: [values.nonnegative(part) for part in text.split(",")],
        metavar="X[,Y]",
        help="the variance between plots over that within them, for each stratum (1)",
    )


def strata_from(args: argparse.Namespace) -> list[Stratum] | None:
    require_companions(args, _NEEDS)
    pairs = [(args.whole_plots, args.hard), (args.subplots, args.semi_hard)]
    if not (pairs := [pair for pair in pairs if pair[0]]):
        return None
    ratios = ratios_for(args.variance_ratio or 1, len(pairs))
    return [Stratum(pair[0], pair[1] or (), r) for pair, r in zip(pairs, ratios, strict=True)]
