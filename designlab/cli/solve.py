"""Choose the best runs, or weights, and prove how good they are."""

import argparse
from dataclasses import asdict
from typing import Any

import designlab as dl
from designlab.cli.criteria import add_criterion_options, criterion_from
from designlab.cli.guesses import add_local_options, outlook_of
from designlab.cli.options import (
    PER_CANDIDATE,
    add_factor_options,
    add_formula_options,
    add_record_option,
    add_report_option,
    add_sheet_options,
)
from designlab.cli.output import Output, provenance, reported, table_text
from designlab.cli.remembering import name_goals, record_of
from designlab.cli.responses import add_response_options
from designlab.cli.restrictions import (
    SPECIAL_RUNS,
    add_restriction_options,
    restrictions_from,
    wants_whole_runs,
)
from designlab.cli.setup import Setup
from designlab.cli.strata import add_strata_options, strata_from
from designlab.command_line import values
from designlab.criteria.registry import CRITERIA
from designlab.errors import DesignError
from designlab.present.results import aliasing_lines, misjudged_lines, standing
from designlab.results import Design, ExactDesign
from designlab.sheets.columns import BLOCK_COLUMN, response_columns, with_column
from designlab.sheets.making import listed_runs, require_sheet_size
from designlab.sheets.overwriting import holds_blank_sheet, write_sheet
from designlab.wording import counted, labelled, listing, paragraphs, proven_share

_STOPS = {
    "tolerance": "stopped, because the efficiency asked for is proven",
    "restarts": "stopped after {restarts}; --restarts or --time-limit searches longer",
    "time_limit": "stopped at the time limit, after {restarts}; this is the best design so far",
    "interrupted": "interrupted after {restarts}; this is the best design so far",
}

Lines = list[tuple[str, str]]


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [TABLE] [--factor NAME=LEVELS ...] --model MODEL [options]"
    parser.add_argument(
        "table",
        nargs="?",
        metavar="TABLE",
        help="the candidates: .csv, .tsv, .xlsx, .parquet or .npy",
    )
    add_factor_options(parser)
    add_formula_options(parser)
    add_local_options(parser)
    add_criterion_options(parser)
    add_restriction_options(parser)
    add_strata_options(parser, "10x4 for 10 plots of 4 runs, or 4,4,6")
    add = parser.add_argument_group("effort").add_argument
    add("--tol", type=values.probability, default=1e-6, help="1 - the efficiency wanted (1e-6)")
    add("--time-limit", type=values.positive, metavar="SECONDS", help="return the best so far then")
    add("--restarts", type=values.count, metavar="N", help="of the search for whole runs")
    add(
        "--prove",
        action=argparse.BooleanOptionalAction,
        help="go on until the runs are proven the best, or never try (by default, briefly)",
    )
    add("--solver", default="auto", help="for weights: auto, compiled, frank-wolfe or conic")
    add_response_options(parser, "the sheet's columns for results, as in yield,purity (response)")
    add = parser.add_argument_group("from a sheet's record, which --existing draws on").add_argument
    add("--repeat", metavar="SHEET", help="make this sheet's design again, from all its options")
    add_record_option(add)
    dl.command_line.add_file_options(parser)
    add_sheet_options(parser)
    add_report_option(parser)


def run(args: argparse.Namespace) -> Output:
    strata, in_runs = strata_from(args), wants_whole_runs(args)
    if in_runs and args.solver != "auto":
        raise DesignError("--solver is for weights; leave it out, or add --weights")
    roles = [getattr(args, name) for name in PER_CANDIDATE]
    setup = Setup(args, roles)
    args.memory.settle()
    options = {"criterion": criterion_from(setup), "tol": args.tol, "time_limit": args.time_limit}
    restrictions = restrictions_from(setup, in_runs)
    setup.require_new_targets()
    name_goals(setup)
    if args.out:
        holds_blank_sheet(args.out, response_columns(setup.candidates, setup.responses))
        require_sheet_size(in_runs and (args.runs or 0))
    design: Design | ExactDesign
    if in_runs:
        options |= restrictions | {
            "blocks": args.blocks,
            "strata": strata,
            "restarts": args.restarts,
            "prove": args.prove,
        }
        options |= {
            name: getattr(args, name) for name in SPECIAL_RUNS if getattr(args, name) is not None
        }
        design = dl.exact_design(setup.candidates, args.runs, rng=args.seed, **options)
        lines, data, wrote = _whole_runs(setup, design)
    else:
        constraints = dl.Constraints(n_runs=args.runs, **restrictions)
        design = dl.optimal_design(
            setup.candidates, constraints=constraints, solver=args.solver, **options
        )
        lines, data, wrote = _weights(setup, design)

    runs = design._allocation
    shown = setup.listed(
        runs.positions,
        [args.group, *roles, *(args.hard or ()), *(args.semi_hard or ())],
        setup.home_of(design),
    )
    if runs.blocks is not None:
        shown = with_column(
            shown, BLOCK_COLUMN, runs.blocks + setup.first_numbers[BLOCK_COLUMN], first=True
        )
    for name, plots in reversed(runs.plots.items()):
        shown = with_column(shown, name, plots + setup.first_numbers[name], first=True)
    amounts = design.support_weights if isinstance(design, Design) else runs.amounts
    shown = with_column(shown, "count" if in_runs else "weight", amounts)
    entry = CRITERIA[args.criterion]
    is_listed = setup.candidates.over_region is None
    proof = design if isinstance(design, Design) else design.relaxation
    whole = (
        f"the {counted(len(setup.candidates), 'candidate')}" if is_listed else "the whole region"
    )
    region, remedy = entry.region(args, whole)
    remedy, scope = remedy * is_listed, proof._scope or setup.scope
    meaning = "the least efficiency under any guess; larger is better" * args.maximin
    question = [("Criterion", f"{design.criterion}: {meaning or entry.meaning}")]
    question += [("Region", region + remedy)] if region else []
    if args.contrast:
        note = " (of the coded terms; for natural units, --coding raw)" * setup.candidates.is_coded
        question.append(("Contrasts", "; ".join(args.contrast) + note))
    question.append(("Proof", f"covers designs on {scope}"))
    by_guess, more = outlook_of(design)
    plan = shown
    if args.out and in_runs and (args.report or runs.plots):
        # The sheet numbers its plots in the order in which they are run.
        sheet = setup.sheet(design)
        plan = sheet[[sheet.columns[0], *(name for name in shown.columns[:-1] if name in sheet)]]
    facts = [*question, *by_guess, *lines]
    text = paragraphs(
        str(setup), labelled(facts), table_text(plan if runs.plots else shown, args.out), wrote
    )
    caveat = "The variances from here on leave out the prior." * bool(args.prior)
    page = reported(
        setup,
        lambda it: it.design_page(setup.candidates, design, setup.existing, caveat, facts, plan),
    )
    names = ("criterion", "value", "efficiency", "status", "rank", "n_candidates", "support")
    data = {name: getattr(design, name) for name in names} | data | more | setup.summary()
    if (home := setup.home_of(design).public) is not None:
        data["settings"] = home.settings(design.support)[list(home.types)].to_dict("list")
    data |= {"scope": scope, "proof_covers": design.proof_covers, "region": region}
    return Output(paragraphs(text, page), data)


def _value_text(args: argparse.Namespace, value: float, relation: str = "=") -> str:
    if args.maximin:
        return f"the least {args.criterion}-efficiency {relation} {value:.7g}"
    return f"{args.criterion} {relation} {value:.7g} per run"


def _fractional(setup: Setup, label: str, lead: str, design: Design) -> Lines:
    args, remark = setup.args, ""
    noun = "point" if setup.candidates.over_region else "candidate"
    if design._outlook is None and not (
        args.existing or args.prior or args.blocks or args.center_points or args.possible
    ):
        rows = setup.home_of(design).source.take(design.support)
        remark = CRITERIA[args.criterion].remark(
            rows, design.support_weights, design.value, args.tol
        )
    text = f"{lead}{_value_text(args, design.value)}, on {counted(len(design.support), noun)}"
    if not (lead and design.status == "optimal"):
        text += f"; {proven_share(design.efficiency, design.status, 4)}"
    return [(label, text), *[("", remark)] * bool(remark)]


def _weights(setup: Setup, design: Design) -> tuple[Lines, dict[str, Any], str | None]:
    args, lines, made = setup.args, _fractional(setup, "Weights", "", design), provenance()
    data = {"weights": design.support_weights, "bound": design.certificate.bound, **made.data}
    if args.runs or args.budget:
        lines.append(("Runs", f"{design.n_runs:.7g} in all, not rounded"))
        data["n_runs"] = design.n_runs
    if args.out:
        support = listed_runs(setup.home_of(design), design.support, setup.quantities)
        write_sheet(
            with_column(support, "weight", design.support_weights),
            args.out,
            record=record_of(setup, design, made),
        )
    wrote = args.out and f"Wrote the weights to {args.out}. For a run sheet, give --runs."
    return [*lines, ("Made by", made.text)], data, wrote


def _whole_runs(setup: Setup, design: ExactDesign) -> tuple[Lines, dict[str, Any], str | None]:
    # A search that needed no restart ends the same way when it is allowed one.
    args, made = setup.args, provenance(setup.args.seed, max(design.restarts, 1))
    data: dict[str, Any] = {
        "counts": design.support_counts,
        "n_runs": design.n_runs,
        "n_existing": setup.n_existing,
    }
    data |= {
        name: getattr(design, name) for name in ("bound", "stopped", "repeatable", "cost", "nodes")
    }
    relaxation = {key: getattr(design.relaxation, key) for key in ("value", "efficiency", "status")}
    conventional = design._conventional if setup.candidates.is_coded else None
    data |= {"conventional_efficiency": conventional, "relaxation": relaxation, **made.data}
    size = counted(design.n_runs, "run")
    if design.blocks is not None:
        size += f" in {counted(len(args.blocks), 'block')}"
        data["blocks"] = [design.runs[design.blocks == b] for b in range(len(args.blocks))]
    plots: Lines = []
    if (grouping := design._grouping) is not None:
        size += f" in {grouping}"
        held = [
            f"{listing(factors)} held within each {name.replace('_', ' ')}"
            for name, factors in zip(grouping.names, grouping.factors or (), strict=True)
            if factors
        ]
        plots = [("Plots", "; ".join([*held, grouping.ratios_in_words()]))]
        runs = design._allocation.one_by_one("the design")
        data["strata"] = [
            {
                "column": name,
                "factors": factors,
                "variance_ratio": ratio,
                "plots": [runs.positions[labels == at] for at in range(labels.max() + 1)],
            }
            for (name, labels), factors, ratio in zip(
                runs.plots.items(), grouping.factors or (), grouping.ratios, strict=True
            )
        ]
        data["efficiency_at_ratios"] = [
            {"variance_ratios": ratios, "efficiency": efficiency}
            for ratios, efficiency in design.efficiency_at_ratios.items()
        ]
    size += f", {args.center_points} of them at the centre" * bool(args.center_points)
    size += f" added to {setup.n_existing:,}" * bool(setup.n_existing)
    verdict, *remedy = standing(design, "--prove")
    if design._obstacle in ("region", "special", "vast", "loose", "plots"):
        limit = _value_text(args, design.bound, "is no better than")
        relaxed = [("Ideal", f"even if runs could be split, {limit}")]
    else:
        relaxed = _fractional(setup, "Ideal", "if runs could be split, ", design.relaxation)
    lines = [
        *relaxed,
        ("Design", f"{size}: {_value_text(args, design.value)}"),
        *plots,
        ("Efficiency", verdict),
        *(("", each) for each in (*remedy, *misjudged_lines(design))),
    ]
    if conventional is not None:
        scale = f"100 × {args.criterion}" + ", with categories coded like ±1" * (
            conventional != design.value
        )
        lines.append(("", f"{conventional:.1%} on the conventional scale ({scale})"))
    data["aliasing"] = design._aliasing and asdict(design._aliasing)
    if design._aliasing is not None:
        lines += zip(("Aliasing", "", ""), aliasing_lines(design._aliasing), strict=False)
    if design.cost is not None:
        lines.append(("Cost", f"{design.cost:.7g} of a budget of {args.budget:.7g}"))
    lines.append(
        ("Search", _STOPS[design.stopped].format(restarts=counted(design.restarts, "restart")))
    )
    asked = {None: "", True: " --prove", False: " --no-prove"}[args.prove]
    lines.append(("Made by", made.text + asked))
    if not design.repeatable:
        lines.append(("", "stopped too early to be repeated exactly; allow more time for that"))
    elif args.time_limit:
        lines.append(("", "to repeat the design, give these in place of --time-limit"))
    return lines, data, setup.write_runs(design, record_of(setup, design, made))
