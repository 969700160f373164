"""Choose the best runs, or weights, and prove how good they are."""

import argparse
from typing import Any

import numpy as np

import designlab as dl
from designlab.candidates.levels import Levels
from designlab.cli import report, values
from designlab.cli.criteria import add_criterion_options, criterion_from
from designlab.cli.existing import next_numbers
from designlab.cli.experiment import (
    Experiment,
    add_factor_options,
    add_local_options,
    add_model_options,
    with_column,
)
from designlab.cli.printing import Output, counted, labelled, paragraphs, table_text
from designlab.cli.provenance import recipe, scope_of
from designlab.cli.restrictions import (
    add_restriction_options,
    constraints_from,
    shared_restrictions,
    wants_whole_runs,
)
from designlab.cli.sheets import (
    add_sheet_options,
    require_sheet_size,
    require_sheet_target,
    run_sheet,
    write_output,
)
from designlab.command_line import add_file_options
from designlab.errors import DesignError
from designlab.rows.inputs import Inputs
from designlab.solution import percent_down

_MEANINGS = {
    "D": "det(M)^(1/r); larger is better",
    "G": "the largest variance of prediction; smaller is better",
    "A": "the summed variance of the coefficients; smaller is better",
    "I": "the mean variance of prediction; smaller is better",
    "E": "the least eigenvalue of M; larger is better",
    "c": "the variance of the contrast; smaller is better",
    "L": "their summed variance; smaller is better",
    "Ds": "det(C M⁺ Cᵀ)^(-1/q); larger is better",
    "minimax": "the largest of their variances; smaller is better",
}
_STOPS = {
    "tolerance": "stopped, because the design is proven optimal",
    "restarts": "stopped after {restarts}; --restarts or --time-limit searches longer",
    "time_limit": "stopped at the time limit, after {restarts}; this is the best design so far",
    "interrupted": "interrupted after {restarts}; this is the best design so far",
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [TABLE] [--factor NAME=LEVELS ...] --model MODEL [options]"
    parser.add_argument(
        "table", nargs="?", metavar="TABLE", help="the candidates: .csv, .tsv, .xlsx or .npy"
    )
    add_factor_options(parser)
    add_model_options(parser)
    add_local_options(parser)
    add_criterion_options(parser)
    add_restriction_options(parser)
    add = parser.add_argument_group("effort").add_argument
    add("--tol", type=values.probability, default=1e-6, help="1 - the efficiency wanted (1e-6)")
    add("--time-limit", type=values.positive, metavar="SECONDS", help="return the best so far then")
    add("--restarts", type=values.count, metavar="N", help="of the search for whole runs")
    add("--solver", default="auto", help="for weights: auto, frank-wolfe or conic")
    add_file_options(parser)
    add_sheet_options(parser)
    report.add_report_option(parser)


def run(args: argparse.Namespace) -> Output:
    in_runs = wants_whole_runs(args)
    if in_runs and args.solver != "auto":
        raise DesignError("--solver is for weights; leave it out, or add --weights")
    experiment = Experiment(args, exclude=_other_roles(args))
    criterion = criterion_from(args, experiment)
    return (_whole_runs if in_runs else _weights)(args, experiment, criterion)


def _other_roles(args: argparse.Namespace) -> list[str | None]:
    return [args.cost, args.max_repeats, args.min_weight, args.max_weight]


def _region(args: argparse.Namespace, experiment: Experiment) -> tuple[str | None, str]:
    """The points over which the criterion takes its mean or maximum, and how to choose others."""
    candidates = f"the {counted(len(experiment), 'candidate')}"
    if args.criterion == "I":
        if args.region == "box":
            return "the mean over the whole box of the factors' ranges", ""
        if args.region not in (None, "candidates"):
            return f"the mean over the rows of {args.region}", ""
        has_box = experiment.model is not None and not args.mixture
        remedy = "the whole box, --region box" if has_box else "other points, --region FILE"
        return f"the mean over {candidates}", f"; for {remedy}"
    if args.criterion not in ("G", "minimax") or args.contrast:
        return None, ""
    over = f"the maximum over {'the differences between ' * args.pairwise}"
    if args.targets:
        return f"{over}the rows of {args.targets}", ""
    return over + candidates, "; for other points, --criterion minimax --targets FILE"


def _figures(design: dl.Design | dl.ExactDesign) -> dict[str, Any]:
    return {
        "criterion": design.criterion,
        "value": design.value,
        "efficiency": design.efficiency,
        "status": design.status,
        "rank": design.rank,
        "n_candidates": design.n_candidates,
        "support": design.support,
    }


def _assumed(args: argparse.Namespace, experiment: Experiment) -> dict[str, Any]:
    return experiment.summary() | {
        "scope": scope_of(experiment),
        "region": _region(args, experiment)[0],
    }


def _criterion_lines(
    args: argparse.Namespace, experiment: Experiment, design: dl.Design | dl.ExactDesign
) -> list[tuple[str, str]]:
    lines = [("Criterion", f"{design.criterion}: {_MEANINGS[args.criterion]}")]
    region, remedy = _region(args, experiment)
    if region:
        lines.append(("Region", region + remedy))
    if args.contrast:
        is_coded = design.coding.startswith("coded")
        note = " (of the coded terms; for natural units, --coding raw)" if is_coded else ""
        lines.append(("Contrasts", "; ".join(args.contrast) + note))
    return [*lines, ("Proof", f"covers designs on {scope_of(experiment)}")]


def _equivalent_d(
    args: argparse.Namespace, experiment: Experiment, design: dl.Design
) -> float | None:
    """Without restrictions, G-optimal weights are D-optimal (Kiefer–Wolfowitz)."""
    is_plain = not (args.existing or args.prior or args.blocks)
    if args.criterion != "G" or not is_plain or design.value > design.rank * (1 + args.tol):
        return None
    rows = Inputs.of(experiment.candidates).source.take(design.support)
    return dl.certify(rows, design.support_weights, "D", tol=0.5).value


def _d_lines(d_value: float | None) -> list[tuple[str, str]]:
    return [] if d_value is None else [("", f"these weights are also D-optimal: D = {d_value:.7g}")]


def _weights_text(args: argparse.Namespace, design: dl.Design) -> str:
    return (
        f"{args.criterion} = {design.value:.7g} per run, on "
        f"{counted(len(design.support), 'candidate')}; at least {percent_down(design.efficiency)} "
        f"of the best possible ({design.status.replace('_', ' ')})"
    )


def _weights(args: argparse.Namespace, experiment: Experiment, criterion: Any) -> Output:
    constraints = constraints_from(args, experiment)
    require_sheet_target(args.out, experiment.inputs)
    report.require_new_report(args, experiment)
    design = dl.optimal_design(
        experiment.candidates,
        criterion,
        constraints=constraints,
        tol=args.tol,
        solver=args.solver,
        time_limit=args.time_limit,
    )
    lines = [
        *_criterion_lines(args, experiment, design),
        ("Weights", _weights_text(args, design)),
        *_d_lines(_equivalent_d(args, experiment, design)),
    ]
    data = _figures(design) | {"weights": design.support_weights, "bound": design.certificate.bound}
    if args.runs or args.budget:
        lines.append(("Runs", f"{design.n_runs:.7g} in all, not rounded"))
        data["n_runs"] = design.n_runs
    if args.out:
        every_column = experiment.runs(design.support)
        write_output(with_column(every_column, "weight", design.support_weights), args.out)
    shown, made = experiment.runs(design.support, [args.group, *_other_roles(args)]), recipe()
    text = paragraphs(
        str(experiment),
        labelled([*lines, ("Made by", made.text)]),
        table_text(with_column(shown, "weight", design.support_weights)),
        args.out and f"Wrote the weights to {args.out}. For a run sheet, give --runs.",
    )
    wrote = report.on_solution(args, experiment, text, design)
    return Output(paragraphs(text, wrote), data | _assumed(args, experiment) | dict(made.data))


def _whole_runs(args: argparse.Namespace, experiment: Experiment, criterion: Any) -> Output:
    restrictions = shared_restrictions(args, experiment, in_runs=True)
    require_sheet_target(args.out, experiment.inputs)
    report.require_new_report(args, experiment)
    if args.out:
        require_sheet_size(args.runs or 0)
    design = dl.exact_design(
        experiment.candidates,
        criterion=criterion,
        blocks=args.blocks,
        restarts=args.restarts,
        time_limit=args.time_limit,
        tol=args.tol,
        rng=args.seed,
        **restrictions,
    )
    n_existing = 0 if restrictions["existing"] is None else len(restrictions["existing"])
    first_run, first_block = next_numbers(args, experiment, n_existing)
    data = _figures(design) | {
        "counts": design.support_counts,
        "n_runs": design.n_runs,
        "n_existing": n_existing,
        "bound": design.bound,
        "stopped": design.stopped,
        "repeatable": design.repeatable,
        "cost": design.cost,
        "conventional_efficiency": _conventional(args, experiment, design),
        "relaxation": {
            key: getattr(design.relaxation, key) for key in ("value", "efficiency", "status")
        },
    }
    roles = [args.group, *_other_roles(args)]
    if design.blocks is None:
        shown = with_column(experiment.runs(design.support, roles), "count", design.support_counts)
    else:
        pairs, counts = np.unique([design.blocks, design.runs], axis=1, return_counts=True)
        shown = with_column(
            experiment.runs(pairs[1], roles), "block", pairs[0] + first_block, first=True
        )
        shown = with_column(shown, "count", counts)
        data["blocks"] = [design.runs[design.blocks == b] for b in range(len(args.blocks))]
    if args.out:
        require_sheet_size(design.n_runs)
        sheet = run_sheet(
            experiment,
            design.runs,
            args.seed,
            blocks=design.blocks,
            first_run=first_run,
            first_block=first_block,
        )
        write_output(sheet, args.out)
    # A search that needed no restart ends the same way when it is allowed one.
    made = recipe(args.seed, max(design.restarts, 1))
    text = paragraphs(
        str(experiment),
        labelled([*_exact_lines(args, experiment, design, data), *_repeating(args, design, made)]),
        table_text(shown),
        args.out and f"Wrote {counted(design.n_runs, 'run')} to {args.out}, in random order.",
    )
    wrote = report.on_solution(args, experiment, text, design)
    return Output(paragraphs(text, wrote), data | _assumed(args, experiment) | dict(made.data))


def _repeating(
    args: argparse.Namespace, design: dl.ExactDesign, made: Output
) -> list[tuple[str, str]]:
    lines = [("Made by", made.text)]
    if not design.repeatable:
        lines.append(("", "stopped too early to be repeated exactly; allow more time for that"))
    elif args.time_limit:
        lines.append(("", "to repeat the design, give these in place of --time-limit"))
    return lines


def _conventional(args: argparse.Namespace, experiment: Experiment, design: Any) -> float | None:
    """D as other tools print it, as a percentage. It has that meaning only when coded."""
    is_coded = experiment.model is not None and experiment.model.coding.startswith("coded")
    is_plain = args.criterion == "D" and not (args.family or args.variance)
    if not (is_coded and is_plain):
        return None
    return Levels(experiment.candidates.terms, experiment.model).conventional_d(design.value)


def _exact_lines(
    args: argparse.Namespace, experiment: Experiment, design: dl.ExactDesign, data: dict[str, Any]
) -> list[tuple[str, str]]:
    size = counted(design.n_runs, "run")
    if args.blocks:
        size += f" in {counted(len(args.blocks), 'block')}"
    if data["n_existing"]:
        size += f" added to {data['n_existing']:,}"
    lines = [
        *_criterion_lines(args, experiment, design),
        ("Relaxation", f"fractional runs: {_weights_text(args, design.relaxation)}"),
        *_d_lines(_equivalent_d(args, experiment, design.relaxation)),
        ("Design", f"{size}: {args.criterion} = {design.value:.7g} per run"),
        (
            "Efficiency",
            f"at least {percent_down(design.efficiency, 2)} of the best possible ({design.status})",
        ),
    ]
    if (conventional := data["conventional_efficiency"]) is not None:
        scale = "100 × D" + ", with categories coded like ±1" * (conventional != design.value)
        lines.append(("", f"{conventional:.1%} on the conventional scale ({scale})"))
    if design.cost is not None:
        lines.append(("Cost", f"{design.cost:.7g} of a budget of {args.budget:.7g}"))
    restarts = counted(design.restarts, "restart")
    return [*lines, ("Search", _STOPS[design.stopped].format(restarts=restarts))]
