"""The options that restrict a design, as arguments for whole runs or for weights."""

import argparse
import math
import re
from typing import Any

import numpy as np

from designlab.checks import Floats
from designlab.cli import values
from designlab.cli.existing import add_existing_options, existing_runs
from designlab.cli.experiment import Experiment, is_array_file, load_array, read_file
from designlab.constraints.specification import Constraints
from designlab.errors import DesignError, naming
from designlab.files.names import find_name

_FOR_WEIGHTS = ("min_weight", "max_weight", "mean", "prior")
_FOR_RUNS = ("blocks", "restarts")


def add_restriction_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group(
        "size and restrictions",
        "--runs, --blocks or --budget ask for whole runs; otherwise the answer is weights. "
        "A VALUE is a number, a column, or an expression in the columns.",
    ).add_argument
    add("--runs", type=values.count, metavar="N", help="the number of new runs")
    add(
        "--blocks", type=values.block_sizes, metavar="SIZES", help="4,4,6, or 3x4 for 3 blocks of 4"
    )
    add("--cost", metavar="VALUE", help="the cost of one run of each candidate")
    add("--budget", type=values.positive, metavar="X", help="the most that the runs may cost")
    add("--max-repeats", metavar="VALUE", help="the most runs of one candidate; 1 for no repeats")
    add_existing_options(add)
    add("--group", metavar="COLUMN", help="the column whose labels --quota refers to")
    add(
        "--quota",
        action="append",
        type=values.assignment,
        metavar="LABEL=AMOUNT",
        help="runs (6), a share (40%%), or a range of either (4:8, 20%%:); may be repeated",
    )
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
    whole = bool(args.runs or args.blocks or args.budget) and not args.weights
    for option in _FOR_WEIGHTS if whole else _FOR_RUNS:
        if getattr(args, option) is not None:
            flag = f"--{option.replace('_', '-')}"
            if whole:
                raise DesignError(f"{flag} restricts weights, not whole runs; add --weights")
            raise DesignError(f"{flag} is for whole runs; give --runs, and leave out --weights")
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


def _quotas(args: argparse.Namespace, experiment: Experiment, in_runs: bool) -> dict[str, Any]:
    from designlab.candidates.columns import label_text

    if not (args.group and args.quota):
        raise DesignError("--group COLUMN and --quota LABEL=AMOUNT go together")
    labels = experiment.labels(args.group, "--group")
    names = [label_text(label) for label in labels.categories]
    n_runs = args.runs or (sum(args.blocks) if args.blocks else None)
    with naming("--quota"):
        quotas = {
            find_name(label, names, "group"): _quota(amount, n_runs, in_runs)
            for label, amount in args.quota
        }
    if len(quotas) < len(args.quota):
        raise DesignError("--quota: a group is named twice; write a range as LOW:HIGH")
    return {"groups": np.array(names, dtype=object)[labels.codes], "quotas": quotas}


def _existing(args: argparse.Namespace, experiment: Experiment) -> Floats | None:
    rows = []
    for path, runs in existing_runs(args, experiment):
        with naming(path):
            is_frame = experiment.model is not None and not is_array_file(path)
            rows.append(experiment.candidates.transform(runs) if is_frame else runs)
    return np.concatenate(rows) if rows else None


def shared_restrictions(
    args: argparse.Namespace, experiment: Experiment, in_runs: bool
) -> dict[str, Any]:
    """The arguments that `exact_design` and `Constraints` have in common."""
    if (args.cost is None) != (args.budget is None):
        raise DesignError("--cost and --budget go together")
    return {
        "n_runs": args.runs,
        "max_repeats": experiment.numbers(args.max_repeats, "--max-repeats"),
        "cost": experiment.numbers(args.cost, "--cost"),
        "budget": args.budget,
        "existing": _existing(args, experiment),
        **(_quotas(args, experiment, in_runs) if args.group or args.quota else {}),
    }


def _means(conditions: list[str], experiment: Experiment) -> dict[str, Any]:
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
        row = sign * experiment.evaluate(match[1], "--mean")
        rows.setdefault(kind, []).append((row, sign * limit))
    return {kind: tuple(map(np.array, zip(*pairs, strict=True))) for kind, pairs in rows.items()}


def _prior(args: argparse.Namespace, experiment: Experiment) -> Any:
    from designlab.candidates.columns import numbers_in

    experiment.inputs.append(args.prior)
    if is_array_file(args.prior) or experiment.model is None:
        return load_array(args.prior)
    table, terms = read_file(args, args.prior), experiment.model.terms
    with naming(args.prior):
        names = [find_name(term, table.columns) for term in terms]
        if len(table) != len(terms):
            raise DesignError(f"a prior needs {len(terms)} rows, one per term, not {len(table)}")
        matrix = np.column_stack([numbers_in(table[name]) for name in names])
    # The rows follow the header's order, which need not be the model's.
    return matrix[np.argsort(np.argsort([list(table.columns).index(name) for name in names]))]


def constraints_from(args: argparse.Namespace, experiment: Experiment) -> Constraints:
    return Constraints(
        min_weight=experiment.numbers(args.min_weight, "--min-weight"),
        max_weight=experiment.numbers(args.max_weight, "--max-weight"),
        prior=_prior(args, experiment) if args.prior else None,
        **_means(args.mean or [], experiment),
        **shared_restrictions(args, experiment, in_runs=False),
    )
