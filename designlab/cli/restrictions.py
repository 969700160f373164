"""The options that restrict a design."""

import argparse
import math
import re
from typing import Any

import numpy as np

import designlab as dl
from designlab.checks import Floats
from designlab.cli.options import PER_CANDIDATE, add_existing_options, flag
from designlab.cli.setup import Setup, is_array_file, load_array
from designlab.command_line import values
from designlab.errors import DesignError, naming
from designlab.names import find_name
from designlab.tables.columns import label_text, numbers_in

_FOR_WEIGHTS = ("min_weight", "max_weight", "mean", "prior")
SPECIAL_RUNS = ("center_points", "replicates", "omitted", "sacrifice", "possible")
_FOR_RUNS = ("blocks", "whole_plots", "restarts", "prove", "spacing", *SPECIAL_RUNS)


def _spacing(text: str) -> dict[str, float]:
    name, distance = values.assignment(text)
    return {name: values.positive(distance)}


def add_restriction_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group(
        "size and restrictions",
        "--runs, --blocks, --whole-plots or --budget ask for whole runs; otherwise the answer is "
        "weights. A VALUE is a number, a column, or an expression in the columns.",
    ).add_argument
    add("--runs", type=values.count, metavar="N", help="the number of new runs")
    add(
        "--blocks", type=values.block_sizes, metavar="SIZES", help="4,4,6, or 3x4 for 3 blocks of 4"
    )
    add("--cost", metavar="VALUE", help="the cost of one run of each candidate")
    add("--budget", type=values.positive, metavar="X", help="the most that the runs may cost")
    add("--max-repeats", metavar="VALUE", help="the most runs of one candidate; 1 for no repeats")
    add("--spacing", type=_spacing, metavar="NAME=X", help="the least distance between two runs")
    add_existing_options(add)
    add("--group", metavar="COLUMN", help="the column whose labels --quota refers to")
    add(
        "--quota",
        action="append",
        type=values.assignment,
        metavar="LABEL=AMOUNT",
        help="runs (6), a share (40%%), or a range of either (4:8, 20%%:); may be repeated",
    )
    add = parser.add_argument_group("special runs, and screening").add_argument
    add("--center-points", type=values.whole, metavar="N", help="so many of the runs are central")
    add("--replicates", type=values.whole, metavar="N", help="so many of the runs repeat another")
    add(
        "--omitted",
        metavar="MODEL",
        help="a larger model, whose terms are to bias the effects little",
    )
    add(
        "--sacrifice",
        type=values.probability,
        metavar="SHARE",
        help="of efficiency, for that (20%%)",
    )
    add("--possible", metavar="TERMS", help="further terms, to be estimated if the runs allow")
    add = parser.add_argument_group("restrictions on weights only").add_argument
    add("--weights", action="store_true", help="give weights even with --runs or --budget")
    add("--min-weight", metavar="VALUE", help="the least weight of each candidate")
    add("--max-weight", metavar="VALUE", help="the most weight of each candidate")
    add(
        "--mean",
        action="append",
        metavar="CONDITION",
        help='bound a weighted mean: "dose <= 3", "age == 40"; may be repeated',
    )
    add("--prior", metavar="FILE", help="information in hand, as XᵀX with the terms as its header")


def wants_whole_runs(args: argparse.Namespace) -> bool:
    whole = bool(args.runs or args.blocks or args.whole_plots or args.budget) and not args.weights
    for option in _FOR_WEIGHTS if whole else _FOR_RUNS:
        if getattr(args, option) is not None:
            if whole:
                raise DesignError(
                    f"{flag(option)} restricts weights, not whole runs; add --weights"
                )
            remedy = "give --runs, and " * (option != "whole_plots")
            raise DesignError(f"{flag(option)} is for whole runs; {remedy}leave out --weights")
    if args.sacrifice is not None and args.omitted is None:
        raise DesignError("--sacrifice goes with --omitted")
    if args.runs and len(args.blocks or ()) == 1 and args.blocks[0] != args.runs:
        raise DesignError(
            "--blocks takes the blocks' sizes, as in 4,4,4, or 3x4 for three blocks of four, "
            f"and they must add up to --runs; {args.blocks[0]} means one block"
        )
    return whole


def _amount(text: str, n_runs: int | None, in_runs: bool) -> float:
    """A quota in runs or as a share, whichever way it was written."""
    try:
        amount = values.number(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except argparse.ArgumentTypeError as error:
        raise DesignError(str(error)) from None
    is_share = text.endswith("%") or 0 < amount < 1 or (n_runs is None and not in_runs)
    if amount < 0 or (is_share and amount > 1):
        raise DesignError(f"{text} is no share from 0 to 100%, and runs need --runs")
    if is_share != in_runs:
        return amount
    if n_runs is None:
        raise DesignError(f"the share {text} needs --runs; with only a budget, give it in runs")
    return round(amount * n_runs, 9) if in_runs else amount / n_runs


def _quota(text: str, n_runs: int | None, in_runs: bool) -> Any:
    low, colon, high = (part.strip() for part in text.partition(":"))
    least, most = (_amount(side, n_runs, in_runs) if side else None for side in (low, high))
    if not in_runs:
        return (least, most) if colon else least
    if colon:
        return least and math.ceil(least), most and math.floor(most)
    assert least is not None
    if not float(least).is_integer():
        raise DesignError(
            f"{text} is {least:g} runs; give a whole number, or the range "
            f"{math.floor(least)}:{math.ceil(least)}"
        )
    return int(least)


def _quotas(args: argparse.Namespace, setup: Setup, in_runs: bool) -> dict[str, Any]:
    if not (args.group and args.quota):
        raise DesignError("--group COLUMN and --quota LABEL=AMOUNT go together")
    if (over := setup.candidates.over_region) is None:
        labels = setup.labels(args.group, "--group")
        names = [label_text(label) for label in labels.categories]
        groups: Any = np.array(names, dtype=object)[labels.codes]
    else:
        with naming("--group"):
            groups = find_name(args.group, over.region.names)
        axis = over.region.axes[over.region.axis_of(groups)]
        names = (
            [label for label, _ in args.quota]
            if axis.slides
            else list(map(label_text, axis.columns(axis.spread(0))[groups]))
        )
    n_runs = args.runs or (sum(args.blocks) if args.blocks else None)
    with naming("--quota"):
        quotas = {
            find_name(label, names, "group"): _quota(amount, n_runs, in_runs)
            for label, amount in args.quota
        }
    if len(quotas) < len(args.quota):
        raise DesignError("--quota: a group is named twice; write a range as LOW:HIGH")
    return {"groups": groups, "quotas": quotas}


def _means(conditions: list[str], setup: Setup) -> dict[str, Any]:
    rows: dict[str, list[tuple[Floats, float]]] = {}
    for condition in conditions:
        match = re.fullmatch(r"(.+)(<=|>=|==)\s*([-+]?[\d.]+(?:[eE][-+]?\d+)?)\s*", condition)
        try:
            limit = values.number(match[3] if match else "")
        except argparse.ArgumentTypeError:
            raise DesignError(
                f"--mean: write a VALUE, then <=, >= or ==, then a number, not {condition!r}"
            ) from None
        assert match is not None
        sign = -1 if match[2] == ">=" else 1
        kind = "equalities" if match[2] == "==" else "inequalities"
        row = sign * setup.evaluate(match[1], "--mean")
        rows.setdefault(kind, []).append((row, sign * limit))
    return {kind: tuple(map(np.array, zip(*pairs, strict=True))) for kind, pairs in rows.items()}


def _prior(args: argparse.Namespace, setup: Setup) -> Any:
    setup.inputs.append(args.prior)
    if is_array_file(args.prior) or setup.public is None:
        return load_array(args.prior)
    table, terms = dl.command_line.read_file(args, args.prior), setup.public.terms
    with naming(args.prior):
        names = [find_name(term, table.columns) for term in terms]
        if len(table) != len(terms):
            raise DesignError(f"a prior needs {len(terms)} rows, one per term, not {len(table)}")
        matrix = np.column_stack([numbers_in(table[name]) for name in names])
    # The rows follow the header's order, which need not be the model's.
    return matrix[np.argsort(np.argsort([list(table.columns).index(name) for name in names]))]


def restrictions_from(setup: Setup, in_runs: bool) -> dict[str, Any]:
    """Those fields of a `Constraints` that are given, with quotas in runs or as shares."""
    args = setup.args
    if (args.cost is None) != (args.budget is None):
        raise DesignError("--cost and --budget go together")
    fields: dict[str, Any] = {name: setup.numbers(name) for name in PER_CANDIDATE}
    fields |= {"prior": args.prior and _prior(args, setup), **_means(args.mean or [], setup)}
    fields |= {"budget": args.budget, "existing": setup.existing, "spacing": args.spacing}
    fields |= _quotas(args, setup, in_runs) if args.group or args.quota else {}
    return {name: value for name, value in fields.items() if value is not None}
