"""Fit the model to a filled run sheet, and find the best candidate."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from designlab.analysis import Fit, fit_model
from designlab.analysis.display import Part, Summary, as_precise_text, as_text
from designlab.analysis.fitting import estimates_text
from designlab.analysis.model import Model
from designlab.analysis.observations import responses_in
from designlab.analysis.roles import block_column
from designlab.cli import report, values
from designlab.cli.designs import (
    add_experiment_options,
    changed,
    contrasts_from,
    read_runs,
    records,
    stacked,
)
from designlab.cli.experiment import Experiment, is_array_file
from designlab.cli.implied import Setup, runs_in, setup_for
from designlab.cli.printing import Output, paragraphs
from designlab.cli.sheets import require_distinct_sheets, require_new_target
from designlab.errors import DesignError, NotEstimableError, naming
from designlab.files import write_table
from designlab.files.names import listing, matching_names
from designlab.files.writing import MAX_SHEET_ROWS, columns_lost

if TYPE_CHECKING:
    import pandas as pd

_PREDICTED = ["predicted", "std_error", "low", "high", "new_low", "new_high"]
_ROWS_SHOWN = 100


def _goal(text: str) -> str | float:
    if text.lower() in ("max", "min"):
        return text.lower()
    try:
        return values.number(text)
    except argparse.ArgumentTypeError:
        raise argparse.ArgumentTypeError(f"expected max, min or a number, not {text!r}") from None


def _trials(text: str) -> str | float:
    try:
        return values.number(text)
    except argparse.ArgumentTypeError:
        return text


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s SHEET [SHEET ...] --model MODEL [options]"
    add = parser.add_argument
    add("sheets", nargs="+", metavar="SHEET", help="runs with their responses; several are pooled")
    add("--response", metavar="COLUMN", help="of the results (response)")
    add(
        "--trials",
        type=_trials,
        metavar="COLUMN",
        help="the trials behind each share or count, or a Poisson exposure; may be a number",
    )
    add_experiment_options(parser)
    add = parser.add_argument_group("results").add_argument
    add("--confidence", type=values.probability, default=0.95, metavar="P", help="(0.95)")
    add("--contrast", action="append", help='also estimate this, such as "B - C"; may be repeated')
    add("--goal", type=_goal, default="max", help="max (the default), min, or a number to aim at")
    add("--top", type=values.count, default=3, metavar="N", help="best candidates to list (3)")
    add("--predict", metavar="FILE", help="settings at which to predict the response")
    add("--out", metavar="FILE", help="write the predictions: for --predict, or every candidate")
    report.add_report_option(parser)


def _pooled(args: argparse.Namespace, experiment: Experiment) -> tuple[pd.DataFrame, str | None]:
    """One table, and its column of blocks. No block spans two sheets."""
    from designlab.candidates.columns import describe

    model, sheets, blocks = Model(experiment.candidates), [], []
    for path in args.sheets:
        sheet = runs_in(args, experiment, path)
        with naming(path):
            responses = responses_in(model, sheet, args.response)
            sheets.append((path, sheet.assign(**{str(responses.name): responses})))
            name = block_column(model, sheet, args.block) if len(args.sheets) > 1 else None
            labels: Any = describe(sheet[name], "label").checked(sheet[name]) if name else []
        blocks += [f"{path}: {label}" for label in labels] or [path] * len(sheet)
    table = stacked(sheets)
    if len(sheets) == 1:
        return table, args.block
    if set(blocks) == set(args.sheets):
        return table, None
    return table.assign(**{"sheet and block": blocks}), "sheet and block"


class _Findings(Summary):
    """The fit, followed by what the options ask of it."""

    def __init__(self, args: argparse.Namespace, experiment: Experiment, fit: Fit) -> None:
        self._are_implied = not (args.table or args.factor or args.mixture)
        self._fit, self._goal, self._factors = fit, args.goal, list(experiment.candidates.types)
        self.contrasts = fit.contrast(*contrasts_from(args)) if args.contrast else None
        self.predictions = self.best = None
        if args.predict:
            self.predictions = fit.predict(read_runs(args, experiment, args.predict))
        try:
            self.best = self._sourced(experiment, fit.best(args.goal, args.top))
        except NotEstimableError:  # the fit itself says why
            return

    @staticmethod
    def _sourced(experiment: Experiment, best: pd.DataFrame) -> pd.DataFrame:
        if experiment.path and not matching_names("source_row", best.columns):
            best.insert(0, "source_row", experiment.runs(best.index.to_numpy())["source_row"].array)
        return best

    def _shown(self, table: pd.DataFrame) -> pd.DataFrame:
        names = [
            m
            for name in ("source_row", *self._factors)
            for m in matching_names(name, table.columns)
        ]
        figures = [name for name in _PREDICTED if name in table and table[name].notna().any()]
        table = table.reset_index(drop=True).head(_ROWS_SHOWN)
        settings = as_text(table[[name for name in names if name not in figures]], 10)
        return settings.join(as_precise_text(table[figures]))

    def _scope(self, best: pd.DataFrame) -> str:
        model = self._fit._model
        scope = f"The search covers only {model.scope}."
        runs = model.checked(self._fit._seen.table)
        if self._are_implied and model.factors and model.checked(best.head(1)).merge(runs).empty:
            scope += " The best was never run; if it cannot be, rule it out with --where."
        return scope

    def _parts(self) -> list[Part]:
        parts = self._fit._parts()
        if self.contrasts is not None:
            parts.append(estimates_text(self.contrasts))
            if self._fit.averaged is not None:
                parts.append("Contrasts are of the first table's terms, so not averaged.")
            if self._fit._model.is_coded:
                parts.append("Contrasts are of the coded terms; for natural units, --coding raw.")
        if self.best is None:
            parts.append("No candidate's response can be predicted yet.")
        else:
            aim = {"max": "the highest response", "min": "the lowest response"}.get(self._goal)
            among = ", among those that can be predicted" * bool(self._fit.aliased)
            aim = aim or f"the response nearest {self._goal:g}"
            parts += [f"The candidates with {aim}{among}:", self._shown(self.best)]
            parts.append(self._scope(self.best))
        if self.predictions is not None:
            more = len(self.predictions) > _ROWS_SHOWN
            title = (
                f"The first {_ROWS_SHOWN} predictions; --out writes all:"
                if more
                else "Predictions:"
            )
            parts += [title, self._shown(self.predictions)]
        if self.best is not None and "new_low" in self.best and self.best["new_low"].notna().any():
            parts.append("low to high holds the mean response; new_low to new_high, one new run.")
        return parts


def _write_predictions(path: str, fit: Fit, findings: _Findings) -> str:
    predictions = fit.predict() if findings.predictions is None else findings.predictions
    # Responses that came along with the settings are no excuse for replacing other responses.
    results = matching_names(fit._seen.name, predictions.columns)
    if lost := columns_lost(predictions.drop(columns=results), Path(path)):
        raise DesignError(
            f"{path} already holds values in {listing(lost)}, which would be lost; "
            "choose another name"
        )
    write_table(predictions, path)
    return f"Wrote {len(predictions):,} prediction{'s' * (len(predictions) != 1)} to {path}."


def _setup(args: argparse.Namespace) -> tuple[Setup, Experiment]:
    """What to show, and what to fit. Only a design depends on a family's guess."""
    if not args.family or args.parameters is not None:
        setup = setup_for(args, args.sheets)
        return setup, setup.experiment
    # Any guess that the family allows will do, and the inverse link needs a positive predictor.
    setup = setup_for(changed(args, family=None), args.sheets)
    terms = Model(setup.experiment.candidates).feature_map.model.terms
    all_ones = args.family.casefold() == "gamma" and "Intercept" not in terms
    guess = [float(all_ones or term == "Intercept") for term in terms]
    experiment = setup_for(changed(args, parameters=guess), args.sheets).experiment
    return setup, experiment


def run(args: argparse.Namespace) -> Output:
    if any(map(is_array_file, filter(None, [*args.sheets, args.table, args.predict]))):
        raise DesignError("fit needs tables with named columns, not a .npy file")
    require_distinct_sheets(args.sheets)
    setup, experiment = _setup(args)
    echo = str(setup)
    if args.parameters is not None:
        echo += "\nThe guess plays no part in the fit."
    table, block = _pooled(args, experiment)
    with naming(", ".join(args.sheets)):
        fit = fit_model(
            experiment.candidates,
            table,
            response=args.response,
            trials=args.trials,
            block=block,
            confidence=args.confidence,
        )
    findings = _Findings(args, experiment, fit)
    require_new_target(args.out, experiment.inputs)
    report.require_new_report(args, experiment)
    if args.out and not args.predict and len(experiment) > MAX_SHEET_ROWS:
        raise DesignError(
            f"--out is limited to {MAX_SHEET_ROWS:,} candidates; choose some by --predict"
        )
    wrote = args.out and _write_predictions(args.out, fit, findings)
    names = ("n_runs", "missing", "aliased", "noise", "residual_df", "deviance", "confidence")
    data: dict[str, Any] = {
        name: getattr(fit, name)
        for name in (*names, "r_squared", "adjusted_r_squared", "r_squared_about", "lack_of_fit")
    }
    data |= {
        name: records(getattr(fit, name))
        for name in ("coefficients", "averaged", "blocks", "residuals")
    }
    data |= {
        name: records(getattr(findings, name)) for name in ("contrasts", "best", "predictions")
    }
    text = paragraphs(echo, str(findings), wrote, report.on_fit(args.report, echo, findings, fit))
    return Output(text, data | setup.summary())
