"""Score and compare designs, or find how many runs are needed."""

import argparse
import re
from typing import Any

from designlab.analysis import Evaluation, compare_designs, evaluate_design, runs_needed
from designlab.analysis.run_size import MAX_SIZES
from designlab.cli import report, values
from designlab.cli.criteria import add_criterion_options, criterion_from
from designlab.cli.designs import (
    add_experiment_options,
    changed,
    contrasts_from,
    records,
    stacked,
)
from designlab.cli.existing import add_existing_options, existing_runs
from designlab.cli.experiment import Experiment
from designlab.cli.implied import runs_in, setup_for
from designlab.cli.printing import Output, paragraphs
from designlab.cli.sheets import require_distinct_sheets
from designlab.errors import DesignError, naming

_FOR_DESIGNS = ("omitted", "runs")
_FOR_SIZES = ("sizes", "margin", "prediction_margin", "max_repeats", "restarts", "seed")


def _effect(text: str) -> tuple[str | None, float]:
    name, _, size = text.rpartition("=")
    return name.strip() or None, values.number(size)


def _sizes(text: str) -> list[int]:
    sizes: list[int] = []
    for part in text.split(","):
        if not (match := re.fullmatch(r"([^:]+)(?::([^:]+))?(?::([^:]+))?", part)):
            raise argparse.ArgumentTypeError(f"expected N, LOW:HIGH or LOW:HIGH:STEP, not {part!r}")
        low, high, step = map(values.count, (match[1], match[2] or match[1], match[3] or "1"))
        if low > high:
            raise argparse.ArgumentTypeError(f"{part} runs backwards")
        sizes += range(low, high + 1, step)[: MAX_SIZES + 1]
    return sizes


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [DESIGN ...] --model MODEL [options]"
    parser.add_argument(
        "designs",
        nargs="*",
        metavar="DESIGN",
        help="a table of runs, or several to compare; leave out to ask how many runs are needed",
    )
    add_experiment_options(parser)
    add_criterion_options(parser)
    add = parser.add_argument_group("precision and power").add_argument
    add(
        "--effect",
        action="append",
        type=_effect,
        metavar="[TERM=]SIZE",
        help="to detect: in every term, or in a term, category or contrast; may be repeated",
    )
    add("--noise", type=values.positive, default=1.0, metavar="SD", help="of one run (1)")
    add("--alpha", type=values.probability, default=0.05, metavar="P", help="of the tests (0.05)")
    add("--power", type=values.probability, default=0.8, metavar="P", help="that is wanted (0.8)")
    add_existing_options(add)
    add = parser.add_argument_group("with a DESIGN").add_argument
    add("--omitted", metavar="MODEL", help="a larger model, whose terms might bias the estimates")
    add("--runs", type=values.count, metavar="N", help="scale weights to this many runs")
    add = parser.add_argument_group("without a DESIGN: how many runs are needed?").add_argument
    add("--margin", type=values.positive, metavar="X", help="every coefficient to within ±X")
    add("--prediction-margin", type=values.positive, metavar="X", help="every mean to within ±X")
    add("--sizes", type=_sizes, metavar="N,LOW:HIGH:STEP", help="try only these numbers of runs")
    add("--max-repeats", metavar="VALUE", help="the most runs of one candidate")
    add("--restarts", type=values.count, metavar="N", help="of the search at each size")
    add("--seed", type=values.whole, help="for the search (0)")
    report.add_report_option(parser)


def _require_consistent(args: argparse.Namespace) -> None:
    for option in _FOR_SIZES if args.designs else _FOR_DESIGNS:
        if getattr(args, option) is not None:
            need = "is for choosing a size, so it takes no" if args.designs else "needs a"
            raise DesignError(f"--{option.replace('_', '-')} {need} DESIGN")
    if len(set(args.designs)) < len(args.designs):
        raise DesignError("a design is given twice")
    for design in args.designs:
        require_distinct_sheets([*(args.existing or ()), design])


def _question(args: argparse.Namespace, experiment: Experiment) -> dict[str, Any]:
    sizes = dict(args.effect or ())
    if len(sizes) < len(args.effect or ()) or (None in sizes and len(sizes) > 1):
        raise DesignError("give --effect once as SIZE, or once for each term as TERM=SIZE")
    done = existing_runs(args, experiment)
    return {
        "effect": sizes.get(None, sizes or None),
        "noise": args.noise,
        "alpha": args.alpha,
        "power": args.power,
        "contrasts": contrasts_from(args) or None,
        "existing": stacked(done) if done else None,
    }


def _criterion(args: argparse.Namespace, experiment: Experiment) -> Any:
    """Here a contrast goes with every criterion, since it also gets a standard error."""
    is_general = args.criterion in ("D", "G", "A", "I", "E")
    return criterion_from(changed(args, contrast=None) if is_general else args, experiment)


def _figures(evaluation: Evaluation) -> dict[str, Any]:
    names = ("n_runs", "n_blocks", "residual_df", "aliased", "natural_effects")
    errors = ("mean_prediction_error", "worst_prediction_error", "prediction_margin")
    matrix = evaluation.alias_matrix
    return {name: getattr(evaluation, name) for name in (*names, *errors)} | {
        "criteria": records(evaluation.criteria),
        "estimates": records(evaluation.terms),
        "comparisons": records(evaluation.comparisons),
        "alias_matrix": None if matrix is None else matrix.to_dict("index"),
    }


def run(args: argparse.Namespace) -> Output:
    _require_consistent(args)
    setup = setup_for(args, args.designs and [*args.designs, *(args.existing or ())])
    experiment, echo = setup.experiment, str(setup)
    criterion, question = _criterion(args, experiment), _question(args, experiment)
    designs = {path: runs_in(args, experiment, path) for path in args.designs}
    report.require_new_report(args, experiment)
    candidates = experiment.candidates
    if not designs:
        needed = runs_needed(
            candidates,
            criterion,
            margin=args.margin,
            prediction_margin=args.prediction_margin,
            sizes=args.sizes,
            max_repeats=experiment.numbers(args.max_repeats, "--max-repeats"),
            restarts=args.restarts,
            rng=args.seed,
            **question,
        )
        data = {
            "n_runs": needed.n_runs,
            "sizes": records(needed.to_frame()),
            "natural_effects": next(iter(needed.evaluations.values())).natural_effects,
        }
        wrote = report.on_sizes(args.report, echo, needed)
        return Output(paragraphs(echo, str(needed), wrote), data | setup.summary())

    criteria = None if criterion in ("D", "I", "G") else criterion
    criteria = list("DAIG") if criterion == "A" else criteria
    options = question | {"omitted": args.omitted, "n_runs": args.runs, "block": args.block}
    result: Any
    if len(designs) == 1:
        with naming(args.designs[0]):
            result = evaluate_design(candidates, designs[args.designs[0]], criteria, **options)
        evaluations = {args.designs[0]: result}
    else:
        result = compare_designs(candidates, designs, criteria, **options)
        evaluations = result.evaluations
    data = {"designs": [{"file": path} | _figures(each) for path, each in evaluations.items()]}
    wrote = report.on_designs(args.report, echo, result, evaluations, args.omitted)
    return Output(paragraphs(echo, str(result), wrote), data | setup.summary())
