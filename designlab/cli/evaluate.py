"""Score and compare designs, or find how many runs are needed."""

import argparse
import re
from typing import Any

import designlab as dl
from designlab.analysis.comparison import compare_designs
from designlab.analysis.evaluation import Evaluation, evaluate_design
from designlab.analysis.run_size import MAX_SIZES, runs_needed
from designlab.cli.criteria import add_criterion_options, contrasts_from, criterion_from
from designlab.cli.guesses import outlook_of
from designlab.cli.options import (
    add_existing_options,
    add_report_option,
    add_sheet_reading_options,
    flag,
)
from designlab.cli.output import Output, records, reported
from designlab.cli.setup import Setup, require_distinct
from designlab.cli.strata import PLOT_OPTIONS, add_strata_options, strata_from
from designlab.command_line import values
from designlab.criteria.criterion import Criterion
from designlab.criteria.registry import shown_with
from designlab.errors import DesignError, naming, warn
from designlab.sheets.columns import RESPONSE
from designlab.wording import labelled, paragraphs, proven_share

_FOR_DESIGNS = ("omitted", "runs", "random")
_FOR_SIZES = (
    "sizes",
    "margin",
    "prediction_margin",
    "max_repeats",
    "restarts",
    "seed",
    *PLOT_OPTIONS,
)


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
    parser.usage = "%(prog)s [DESIGN ...] [options]"
    parser.add_argument(
        "designs",
        nargs="*",
        metavar="DESIGN",
        help="a table of runs, or several to compare; leave out to ask how many runs are needed",
    )
    add_sheet_reading_options(parser)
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
    add_strata_options(parser, "without a DESIGN: the runs in one whole plot, such as 4")
    add_report_option(parser)


def _require_consistent(args: argparse.Namespace) -> None:
    for option in _FOR_SIZES if args.designs else _FOR_DESIGNS:
        if getattr(args, option) is not None:
            need = "is for choosing a size, so it takes no" if args.designs else "needs a"
            raise DesignError(f"{flag(option)} {need} DESIGN")
    if len(set(args.designs)) < len(args.designs):
        raise DesignError("a design is given twice")
    for design in args.designs:
        require_distinct([*(args.existing or ()), design])


def _question(args: argparse.Namespace, setup: Setup) -> dict[str, Any]:
    sizes = dict(args.effect or ())
    if len(sizes) < len(args.effect or ()) or (None in sizes and len(sizes) > 1):
        raise DesignError("give --effect once as SIZE, or once for each term as TERM=SIZE")

    return {
        "effect": sizes.get(None, sizes or None),
        "noise": args.noise,
        "alpha": args.alpha,
        "power": args.power,
        "contrasts": contrasts_from(args.contrast) or None,
        "existing": setup.existing,
    }


def _figures(evaluation: Evaluation) -> dict[str, Any]:
    names = ("n_runs", "n_blocks", "residual_df", "aliased", "natural_effects")
    errors = ("mean_prediction_error", "worst_prediction_error", "prediction_margin")
    matrix, grouping = evaluation.alias_matrix, evaluation._runs.grouping
    return {name: getattr(evaluation, name) for name in (*names, *errors)} | {
        "variance_ratios": grouping and dict(zip(grouping.names, grouping.ratios, strict=True)),
        "criteria": records(evaluation.criteria),
        "estimates": records(evaluation.terms),
        "comparisons": records(evaluation.comparisons),
        "alias_matrix": None if matrix is None else matrix.to_dict("index"),
    }


def _under_guesses(setup: Setup, designs: dict[str, Any], criterion: Criterion) -> Output:
    """Standard errors and power hold at one guess, so with several there are only efficiencies."""
    args, facts, data, results = setup.args, {}, [], {}
    if not designs or setup.public is None or args.effect or args.omitted or args.runs:
        raise DesignError(
            "with several guesses or responses, evaluate grades a table of runs by its efficiency; "
            "power, sizes and aliasing need one guess and one response"
        )
    given = None if setup.existing is None else dl.Constraints(existing=setup.existing)
    for path, runs in designs.items():
        with naming(path):
            results[path] = found = dl.certify(setup.candidates, runs, criterion, constraints=given)
        lines, more = outlook_of(found)
        verdict = f"{proven_share(found.efficiency)}, even against fractions of runs"
        lines = [
            ("Design", path),
            ("Criterion", f"{found.criterion}: {found.value:.7g}"),
            ("Efficiency", verdict),
            *lines,
        ]
        facts[path] = [*lines, ("Proof", f"covers designs on {found._scope}")]
        names = "criterion", "value", "efficiency"
        data.append({"file": path} | {name: getattr(found, name) for name in names} | more)
    wrote = reported(setup, lambda it: it.guesses_page(results, facts))
    return Output(
        paragraphs(str(setup), *map(labelled, facts.values()), wrote),
        {"designs": data} | setup.summary(),
    )


def run(args: argparse.Namespace) -> Output:
    _require_consistent(args)
    if not (args.designs or args.table or args.factor or args.mixture):
        raise DesignError("give a DESIGN, or the candidates by --candidates or --factor")
    setup = Setup(args, [RESPONSE], args.designs and [*args.designs, *(args.existing or ())])
    # Here a contrast goes with every criterion, since it also gets a standard error.
    criterion, question = criterion_from(setup, spare="contrast"), _question(args, setup)
    designs = {path: setup.read(path, may_drop=True) for path in args.designs}
    args.memory.settle()
    setup.require_new_targets()
    candidates, echo = setup.candidates, str(setup)
    if candidates.is_ensemble:
        return _under_guesses(setup, designs, criterion)
    if candidates.public and candidates.domain.components and isinstance(question["effect"], float):
        warn(
            "a mixture's coefficients describe its pure components, so in a narrow region --effect "
            "asks for a great deal. To size a design for predicting, use --prediction-margin"
        )
    if not designs:
        needed = runs_needed(
            candidates,
            criterion,
            margin=args.margin,
            prediction_margin=args.prediction_margin,
            sizes=args.sizes,
            max_repeats=setup.numbers("max_repeats"),
            strata=strata_from(args),
            restarts=args.restarts,
            rng=args.seed,
            **question,
        )
        data = {
            "n_runs": needed.n_runs,
            "sizes": records(needed.to_frame()),
            "natural_effects": next(iter(needed.evaluations.values())).natural_effects,
        }
        wrote = reported(setup, lambda it: it.sizes_page(needed))
        return Output(paragraphs(echo, str(needed), wrote), data | setup.summary())

    criteria = shown_with(args.criterion, criterion)
    options = question | {"omitted": args.omitted, "n_runs": args.runs, "block": args.block}
    options |= {"random": args.random, "variance_ratio": args.variance_ratio}
    result: Any
    if len(designs) == 1:
        with naming(args.designs[0]):
            result = evaluate_design(candidates, designs[args.designs[0]], criteria, **options)
        evaluations = {args.designs[0]: result}
    else:
        result = compare_designs(candidates, designs, criteria, **options)
        evaluations = result.evaluations
    data = {"designs": [{"file": path} | _figures(each) for path, each in evaluations.items()]}
    wrote = reported(setup, lambda it: it.evaluation_page(result, args.designs[0]))
    return Output(paragraphs(echo, str(result), wrote), data | setup.summary())
