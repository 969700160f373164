"""Fit the model to a filled run sheet, and find the best candidate."""

import argparse
from contextlib import suppress
from typing import Any

import designlab as dl
from designlab.analysis.fitting import Fit
from designlab.cli.criteria import contrasts_from
from designlab.cli.options import add_report_option, add_sheet_reading_options
from designlab.cli.output import Output, records, reported
from designlab.cli.setup import Setup, is_array_file, require_distinct
from designlab.command_line import values
from designlab.errors import DesignError, NotEstimableError, naming
from designlab.names import matching_names
from designlab.present.fit import Findings
from designlab.sheets.columns import RESPONSE, SOURCE_ROW
from designlab.sheets.overwriting import write_predictions
from designlab.tables.writing import MAX_SHEET_ROWS
from designlab.wording import counted, paragraphs


def _goal(text: str) -> str | float:
    if text.lower() in ("max", "min"):
        return text.lower()
    try:
        return values.number(text)
    except argparse.ArgumentTypeError:
        raise argparse.ArgumentTypeError(f"expected max, min or a number, not {text!r}") from None


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s SHEET [SHEET ...] --model MODEL [options]"
    add = parser.add_argument
    add("sheets", nargs="+", metavar="SHEET", help="runs with their responses; several are pooled")
    add("--response", metavar="COLUMN", help="of the results (response)")
    add(
        "--trials",
        type=values.number_or_text,
        metavar="COLUMN",
        help="the trials behind each share or count, or a Poisson exposure; may be a number",
    )
    add_sheet_reading_options(parser, has_rivals=False)
    add = parser.add_argument_group("results").add_argument
    add("--confidence", type=values.probability, default=0.95, metavar="P", help="(0.95)")
    add("--contrast", action="append", help='also estimate this, such as "B - C"; may be repeated')
    add("--goal", type=_goal, default="max", help="max (the default), min, or a number to aim at")
    add("--top", type=values.count, default=3, metavar="N", help="best candidates to list (3)")
    add("--predict", metavar="FILE", help="settings at which to predict the response")
    add("--out", metavar="FILE", help="write the predictions: for --predict, or every candidate")
    add_report_option(parser)


def _findings(setup: Setup, fit: Fit) -> Findings:
    args, best = setup.args, None
    contrasts = fit.contrast(*contrasts_from(args.contrast)) if args.contrast else None
    predictions = fit.predict(setup.read(args.predict)) if args.predict else None
    with suppress(NotEstimableError):  # the fit itself says why
        best = None if fit._model.responses else fit.best(args.goal, args.top)
    if (
        best is not None
        and args.table
        and not args.factor
        and not matching_names(SOURCE_ROW, best.columns)
    ):
        best.insert(0, SOURCE_ROW, setup.listed(best.index.to_numpy(), ())[SOURCE_ROW].array)
    return Findings(fit, args.goal, contrasts, best, predictions, setup.is_implied)


def run(args: argparse.Namespace) -> Output:
    if any(map(is_array_file, filter(None, [*args.sheets, args.table, args.predict]))):
        raise DesignError("fit needs tables with named columns, not a .npy file")
    require_distinct(args.sheets)
    # Only a design depends on a family's guess.
    family, args.family = args.family, None if args.parameters is None else args.family
    roles = [RESPONSE, *(name for name in (args.response, args.trials) if isinstance(name, str))]
    setup = Setup(args, roles, args.sheets)
    model, candidates = setup.candidates.model, setup.candidates.described()
    if model.responses and (args.goal, args.top) != ("max", 3):
        raise DesignError("--goal and --top are for one response; with several, use --predict")
    is_idle = args.parameters is not None and not model.is_curved
    echo = str(setup) + "\nThe guess plays no part in the fit." * is_idle
    named = values.names(args.response) if args.response and model.responses else args.response
    options: dict[str, Any] = {"response": named, "block": args.block}
    sheets = {path: setup.read(path, may_drop=True) for path in args.sheets}
    table = sheets[args.sheets[0]]
    if len(sheets) > 1:
        table = dl.pool_sheets(candidates, sheets, **options)
    with naming(", ".join(args.sheets)):
        fit = dl.fit_model(
            candidates,
            table,
            trials=args.trials,
            confidence=args.confidence,
            family=family,
            random=args.random,
            **options,
        )
    findings, wrote = _findings(setup, fit), None
    setup.require_new_targets()
    if args.out:
        if not args.predict and len(candidates) > MAX_SHEET_ROWS:
            raise DesignError(
                f"--out is limited to {MAX_SHEET_ROWS:,} candidates; choose some by --predict"
            )
        predictions = fit.predict() if findings.predictions is None else findings.predictions
        write_predictions(predictions, fit._seen.name, args.out)
        wrote = f"Wrote {counted(len(predictions), 'prediction')} to {args.out}."
    names = ("n_runs", "missing", "aliased", "noise", "residual_df", "deviance", "confidence")
    quality = (
        "r_squared",
        "adjusted_r_squared",
        "r_squared_about",
        "lack_of_fit",
        "variance_components",
    )
    data = {name: getattr(fit, name) for name in (*names, *quality)}
    data |= {
        name: records(getattr(fit, name))
        for name in ("coefficients", "averaged", "blocks", "residuals")
    }
    data |= {
        name: records(getattr(findings, name)) for name in ("contrasts", "best", "predictions")
    }
    page = reported(args, echo, lambda it: it.analysis_chapters(findings))
    return Output(paragraphs(echo, str(findings), wrote, page), data | setup.summary())
