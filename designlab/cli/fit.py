"""Fit the model to a filled run sheet, and find the best settings."""

import argparse
from typing import Any

import pandas as pd

import designlab as dl
from designlab.analysis.desirability import Compromise
from designlab.analysis.doubts import curvature
from designlab.analysis.fitting import Fit
from designlab.cli.criteria import contrasts_from
from designlab.cli.options import add_report_option, add_sheet_reading_options
from designlab.cli.output import Output, records, reported
from designlab.cli.responses import add_response_options, by_response
from designlab.cli.setup import Setup, is_array_file, require_distinct
from designlab.command_line import values
from designlab.errors import DesignError, naming, warn
from designlab.models.transform import column_behind
from designlab.names import matching_names
from designlab.present.findings import Finding, Findings
from designlab.present.fit import stray_runs
from designlab.sheets.columns import RESPONSE, SOURCE_ROW, side_by_side
from designlab.sheets.overwriting import write_predictions
from designlab.tables.writing import MAX_SHEET_ROWS
from designlab.wording import counted, paragraphs

_FIGURES = (
    *("n_runs", "missing", "aliased", "noise", "residual_df", "deviance", "confidence"),
    *("r_squared", "adjusted_r_squared", "predicted_r_squared", "r_squared_about"),
    *("lack_of_fit", "variance_components"),
)
_TABLES = ("coefficients", "averaged", "blocks", "residuals", "anova", "lenth")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s SHEET [SHEET ...] [options]"
    add = parser.add_argument
    add("sheets", nargs="+", metavar="SHEET", help="runs with their responses; several are pooled")
    add(
        "--trials",
        type=values.number_or_text,
        metavar="COLUMN",
        help="the trials behind each share or count, or a Poisson exposure; may be a number",
    )
    add_response_options(parser, 'of the results, as in "yield,log(impurity)" (response)')
    add_sheet_reading_options(parser, has_rivals=False)
    add = parser.add_argument_group("results").add_argument
    add(
        "--reduce",
        nargs="?",
        const=0.05,
        type=values.probability,
        metavar="ALPHA",
        help="drop the terms whose p-values are above this, the weakest first (0.05)",
    )
    add("--confidence", type=values.probability, default=0.95, metavar="P", help="(0.95)")
    add("--contrast", action="append", help='also estimate this, such as "B - C"; may be repeated')
    add("--top", type=values.count, default=3, metavar="N", help="best candidates to list (3)")
    add("--predict", metavar="FILE", help="settings at which to predict the response")
    add("--out", metavar="FILE", help="write the predictions: for --predict, or every candidate")
    add_report_option(parser)


def _fits(setup: Setup, family: str | None) -> list[Fit]:
    args, candidates = setup.args, setup.candidates.described()
    sheets = {path: setup.read(path, may_drop=True) for path in args.sheets}
    args.memory.settle()
    responses: list[Any] = setup.responses or [None]
    if setup.candidates.model.responses:
        responses = [setup.responses or None]
    fits = []
    for response in responses:
        options: dict[str, Any] = {"response": response, "block": args.block}
        table = sheets[args.sheets[0]]
        if len(sheets) > 1:
            table = dl.pool_sheets(candidates, sheets, **options)
        options |= {"trials": args.trials, "confidence": args.confidence, "random": args.random}
        with naming(", ".join(args.sheets)), naming(response if len(responses) > 1 else ""):
            fit = dl.fit_model(candidates, table, family=family, **options)
            fits.append(fit.reduced(args.reduce) if args.reduce else fit)
        if strays := stray_runs(fit):
            warn(strays)
    return fits


def _compromise(args: argparse.Namespace, fits: list[Fit]) -> Compromise | None:
    """One response is to be high unless it has a goal. Of several, only those with goals count."""
    if fits[0]._model.responses:
        if args.goal not in (None, [(None, "max")]) or args.top != 3:
            raise DesignError(
                "a mean with several responses takes no --goal or --top; use --predict"
            )
        return None
    names = {name: at for at, fit in enumerate(fits) for name in (fit._seen.name, fit._seen.title)}
    if len(fits) == 1 and (left := fits[0]._model.response) and fits[0]._seen.name == RESPONSE:
        names[column_behind(left, [])] = 0
    goals, weights = (by_response(args, option, names) for option in ("goal", "importance"))
    goals = goals or ({0: "max"} if len(fits) == 1 else {})
    if not goals:
        return None
    pairs = [(fits[at], goals[at]) for at in sorted(goals)]
    return Compromise(pairs, [weights.get(at, 1.0) for at in sorted(goals)])


def _findings(setup: Setup, fits: list[Fit]) -> Findings:
    args, contrasts = setup.args, contrasts_from(setup.args.contrast)
    planned = setup.read(args.predict, is_checked=not args.reduce) if args.predict else None
    each = [
        Finding(
            fit,
            fit.contrast(*contrasts) if contrasts else None,
            None if planned is None else fit.predict(planned),
        )
        for fit in fits
    ]
    compromise = _compromise(args, fits)
    settings = None if compromise is None else compromise.best(args.top)
    is_listed = args.table and not args.factor
    if settings is not None and is_listed and not matching_names(SOURCE_ROW, settings.columns):
        rows = setup.listed(settings.index.to_numpy(), ())[SOURCE_ROW]
        settings.insert(0, SOURCE_ROW, rows.array)
    return Findings(each, compromise, settings, planned, setup.is_implied, not args.goal)


def _written(setup: Setup, findings: Findings) -> str:
    args, fits, planned = setup.args, findings.fits, findings.planned
    if planned is None and len(setup.candidates) > MAX_SHEET_ROWS:
        raise DesignError(
            f"--out is limited to {MAX_SHEET_ROWS:,} candidates; choose some by --predict"
        )
    table: pd.DataFrame = fits[0]._settings() if planned is None else planned
    predictions = (
        side_by_side(table, [(fit._seen.name, fit._figures(table)) for fit in fits])
        if len(fits) > 1
        else fits[0].predict(table)
    )
    write_predictions(predictions, [fit._seen.name for fit in fits], args.out)
    return f"Wrote {counted(len(predictions), 'prediction')} to {args.out}."


def _data(finding: Finding) -> dict[str, Any]:
    fit = finding.fit
    data = {name: getattr(fit, name) for name in _FIGURES}
    data |= {name: records(getattr(fit, name)) for name in _TABLES}
    data |= {name: records(getattr(finding, name)) for name in ("contrasts", "predictions")}
    for name, found in ("box_cox", fit.box_cox), ("curvature", curvature(fit)):
        data[name] = found and found._asdict()
    return data | {"removed": fit._reduction and fit._reduction.removed}


def run(args: argparse.Namespace) -> Output:
    if any(map(is_array_file, filter(None, [*args.sheets, args.table, args.predict]))):
        raise DesignError("fit needs tables with named columns, not a .npy file")
    require_distinct(args.sheets)
    # Only a design depends on a family's guess.
    family, args.family = args.family, None if args.parameters is None else args.family
    setup = Setup(args, [RESPONSE, *[args.trials] * isinstance(args.trials, str)], args.sheets)
    is_idle = args.parameters is not None and not setup.candidates.model.is_curved
    echo = str(setup) + "\nThe guess plays no part in the fit." * is_idle
    findings = _findings(setup, _fits(setup, family))
    setup.require_new_targets()
    wrote = args.out and _written(setup, findings)
    each = {finding.fit._seen.title: _data(finding) for finding in findings.each}
    data = [*each.values()][-1] | {"best": records(findings.best)}
    data |= {"responses": each} if len(each) > 1 else {}
    page = reported(setup, lambda it: it.findings_page(findings))
    return Output(paragraphs(echo, str(findings), wrote, page), data | setup.summary())
