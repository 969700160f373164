"""Say how hard an evaluator's bias between two groups is to measure, and plan the evaluations."""

import argparse
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

import designlab as dl
from designlab.bias.plan import NOT_ATTAINED
from designlab.checks import Floats
from designlab.cli.options import (
    add_formula_options,
    add_report_option,
    add_sheet_options,
    require_companions,
)
from designlab.cli.output import Output, provenance, reported, table_text
from designlab.cli.setup import Setup, is_array_file
from designlab.clock import Clock
from designlab.command_line import values
from designlab.errors import DesignError, NotEstimableError, warn
from designlab.names import matching_names
from designlab.present.conclusions import bias_verdict
from designlab.present.results import plan_lines
from designlab.sheets.columns import with_column
from designlab.sheets.overwriting import holds_blank_sheet
from designlab.tables.columns import place
from designlab.wording import counted, labelled, listing, paragraphs, proven_share

_NEEDS = {
    "confidence": "precision",
    "noise": "precision",
    "individual_sd": "precision",
    "max_repeats": "precision",
    "max_runs": "precision",
    "worst_case": "precision",
    "out": "precision",
    "gap_floor": "gaps",
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s TABLE --group COLUMN --model MODEL [options]"
    parser.add_argument(
        "table", metavar="TABLE", help="one row per action: .csv, .tsv, .xlsx or .parquet"
    )
    parser.add_argument("--group", required=True, metavar="COLUMN", help="a column of two labels")
    add_formula_options(parser)
    add = parser.add_argument_group("regret").add_argument
    add("--gaps", metavar="VALUE", help="what is lost by evaluating each row instead of the best")
    add("--gap-floor", type=values.positive, metavar="X", help="raise smaller gaps to this")
    add = parser.add_argument_group("the plan").add_argument
    add("--precision", type=values.positive, metavar="X", help="measure the bias ω to within ±X")
    add("--confidence", type=values.probability, metavar="P", help="with this probability (0.95)")
    add("--noise", type=values.positive, metavar="SD", help="of one evaluation (1)")
    add(
        "--individual-sd",
        type=values.nonnegative,
        metavar="SD",
        help="of each row's own lasting departure from the model (none is assumed)",
    )
    add("--max-repeats", type=values.count, metavar="N", help="the most evaluations of one row")
    add("--max-runs", type=values.count, metavar="N", help="the most evaluations in all")
    add(
        "--worst-case",
        action="store_true",
        help="without --gaps: plan for the least worst-case regret, not the fewest evaluations",
    )
    add = parser.add_argument_group("effort").add_argument
    add("--tol", type=values.probability, default=1e-6, help="1 - the efficiency wanted (1e-6)")
    add("--solver", default="auto", help="auto, compiled or conic")
    dl.command_line.add_file_options(parser)
    add_sheet_options(parser)
    add_report_option(parser)


def _require_consistent(args: argparse.Namespace) -> None:
    require_companions(args, _NEEDS)
    if args.worst_case and (args.gaps or args.max_runs):
        raise DesignError("--worst-case is for unknown gaps, and takes no --gaps or --max-runs")
    if is_array_file(args.table):
        raise DesignError("bias needs a table with named columns, not a .npy file")


@dataclass(frozen=True)
class _Rows:
    """The rows as features (x, z), where z is +1 for the later of the two labels."""

    setup: Setup
    features: Floats
    labels: list[str]
    gaps: Floats | None
    shown: list[str | None]

    def table(self, positions: Any, name: str, amounts: Any) -> pd.DataFrame:
        return with_column(self.setup.listed(positions, self.shown), name, amounts)


def _actions(args: argparse.Namespace) -> _Rows:
    setup = Setup(args, [args.group, args.gaps])
    groups = setup.labels(args.group, "--group")
    labels = [str(label) for label in groups.categories]
    if len(labels) != 2:
        raise DesignError(
            f"--group: column {args.group!r} must hold exactly two labels, but it holds "
            f"{len(labels)}: {listing(labels, 8)}"
            + ("; choose two with --where" if len(labels) > 2 else "")
        )
    if matching_names(args.group, (public := setup.candidates.described()).types):
        raise DesignError(f"leave {args.group!r} out of --model: its effect is the bias")
    features = np.column_stack([np.asarray(public), 2.0 * groups.codes - 1])
    gaps = setup.evaluate(args.gaps, "--gaps") if args.gaps else None
    if gaps is not None and gaps.min() < 0:
        row = place(public.settings(), gaps < 0)
        raise DesignError(f"--gaps: gaps must not be negative, but {row} has {gaps[gaps < 0][0]:g}")
    return _Rows(setup, features, labels, gaps, [args.group, args.gaps])


@dataclass(frozen=True)
class _Section:
    lines: list[tuple[str, str]]
    data: Mapping[str, Any]
    verdict: str = ""
    table: pd.DataFrame | None = None
    wrote: str | None = None

    def text(self, out: str | None) -> str:
        table = None if self.table is None else table_text(self.table, self.wrote and out)
        return paragraphs(labelled(self.lines), textwrap.fill(self.verdict, 100), table, self.wrote)


def run(args: argparse.Namespace) -> Output:
    _require_consistent(args)
    actions = _actions(args)
    actions.setup.require_new_targets()
    if args.out:
        holds_blank_sheet(args.out)
    try:
        worst = dl.kappa_star(actions.features, tol=args.tol, solver=args.solver)
    except NotEstimableError:
        raise NotEstimableError(
            f"the bias cannot be estimated: {args.group!r} is a linear function of the model's "
            "terms, so no evaluations can tell it from their effects. Drop a term, or add rows"
        ) from None
    parts = [_difficulty(actions, worst)]
    if actions.gaps is not None:
        parts.append(_regret(args, actions))
    if args.precision:
        parts.append(_plan(args, actions, worst))
    made = provenance(args.seed if args.precision else None)
    parts.append(_Section([("Made by", made.text)], made.data))
    hint = None if args.precision else "For a plan, give --precision, --noise and --individual-sd."
    text = paragraphs(str(actions.setup), *(part.text(args.out) for part in parts), hint)
    model = actions.setup.candidates
    names = {
        "names": [term + " (coded)" * model.is_coded for term in model.terms],
        "labels": actions.labels,
    }
    facts = [line for part in parts for line in part.lines]
    tables = [part.table for part in parts if part.table is not None]
    wrote = reported(
        actions.setup, lambda it: it.bias_page(actions.features, worst, facts, tables[-1:], **names)
    )
    return Output(
        paragraphs(text, wrote),
        {key: value for part in parts for key, value in part.data.items()}
        | actions.setup.summary(),
    )


def _sparse(allocation: Floats) -> dict[str, Any]:
    support = np.flatnonzero(allocation)
    return {"support": support, "allocation": allocation[support]}


def _difficulty(actions: _Rows, worst: dl.KappaStar) -> _Section:
    minus, plus = actions.labels
    sizes = [int(np.count_nonzero(actions.features[:, -1] == sign)) for sign in (-1, 1)]
    lines = [
        ("Groups", f"{minus} (z = -1, {counted(sizes[0], 'row')}), {plus} (z = +1, {sizes[1]:,})"),
        ("Bias ω", f"an evaluation is off by z × ω, so {plus} is rated 2ω above {minus}"),
        ("Separation", f"ρ = {worst.separation:.6g}, from 0 (overlap) to 1 (never measurable)"),
        ("Bias variance", f"{worst.bias_variance:.6g} per evaluation, at best"),
        ("Largest gap", f"Δ_max = {worst.max_gap:.6g}, if every mean rating lies in [-1, 1]"),
        (
            "Worst-case cost",
            f"κ* = {worst.value:.6g}, the regret of measuring ω to variance 1; "
            f"{proven_share(worst.efficiency, worst.status, 4)}",
        ),
        ("Proof", f"covers evaluations of {actions.setup.scope}, under this model"),
    ]
    return _Section(
        lines,
        {
            "kappa_star": worst.value,
            "separation": worst.separation,
            "bias_variance": worst.bias_variance,
            "max_gap": worst.max_gap,
            "efficiency": worst.efficiency,
            "status": worst.status,
            "n_candidates": len(actions.features),
            "groups": actions.labels,
            "scope": actions.setup.scope,
            "worst_case": _sparse(worst.allocation),
        },
        bias_verdict(worst),
    )


def _regret(args: argparse.Namespace, actions: _Rows) -> _Section:
    assert actions.gaps is not None
    options = {"gap_floor": args.gap_floor, "tol": args.tol, "solver": args.solver}
    with Clock(progress=None):
        best = dl.delta_optimal_design(actions.features, actions.gaps, **options)
    if not (best.attained or args.max_runs or args.precision):
        warn(NOT_ATTAINED)
    sparse = _sparse(best.allocation)
    floor = f", with gaps raised to {args.gap_floor:g}" if args.gap_floor else ""
    summary = (
        f"κ = {best.kappa:.7g}, the regret of measuring ω to variance 1{floor}; "
        f"{proven_share(best.efficiency, digits=4)}{'' if best.attained else ', but not attained'}"
    )
    table = actions.table(sparse["support"], "allocation", sparse["allocation"])
    return _Section(
        [("Cost at these gaps", summary)],
        {
            "kappa": best.kappa,
            "attained": best.attained,
            "kappa_efficiency": best.efficiency,
            **sparse,
        },
        table=table if best.attained else None,
    )


def _plan(args: argparse.Namespace, actions: _Rows, worst: dl.KappaStar) -> _Section:
    options = ("precision", "confidence", "noise", "gap_floor", "max_runs", "max_repeats")
    plan = dl.bias_plan(
        actions.features,
        gaps=actions.gaps,
        worst_case=args.worst_case and worst,
        individual_sd=args.individual_sd,
        rng=args.seed,
        **{name: getattr(args, name) for name in options if getattr(args, name)},
    )
    counts = plan.support_counts
    table, wrote = actions.table(plan.support, "count", counts), actions.setup.write_runs(plan)
    data = {name: getattr(plan, name) for name in ("support", "n_runs", "regret", *options[:3])}
    data |= {name: getattr(plan, name) for name in ("individual_sd", "efficiency", "status")}
    data["precision_if_straying"] = plan._if_straying if plan.individual_sd is None else None
    return _Section(plan_lines(plan), {"plan": data | {"counts": counts}}, "", table, wrote)
