"""One layout of each result, for the terminal, a notebook and the report."""

import html
from collections.abc import Callable, Mapping
from typing import Any

from designlab import ties
from designlab.analysis.comparison import Comparison
from designlab.analysis.evaluation import Evaluation
from designlab.analysis.fitting import Fit
from designlab.analysis.run_size import RunsNeeded
from designlab.bias.allocation import FractionalRuns
from designlab.bias.plan import BiasPlan
from designlab.bias.whole_runs import ExactDeltaDesign
from designlab.present.evaluation import comparison_parts, evaluation_parts, size_parts
from designlab.present.findings import Findings, findings_parts
from designlab.present.fit import fit_parts
from designlab.present.tables import Part, aligned
from designlab.results import Aliasing, Design, ExactDesign, Obstacle, Stop
from designlab.wording import AS_GOOD_AS_BEST, counted, labelled, percent_down, proven_share

_STOPS: dict[Stop, str] = {
    "tolerance": "it reached the efficiency asked for",
    "restarts": "the restarts were used up",
    "time_limit": "time ran out",
    "interrupted": "it was interrupted",
}
_REMEDIES: dict[Obstacle, str] = {
    "effort": "{option} finds out, which can take long, so give it a time limit",
    "time": "the proof was stopped before its end, and more time would tell more",
    "kind": "whole runs can be proven only for D, Ds, A, I, c and L without blocks",
    "size": "there are too many candidates or terms to prove more",
    "region": "over ranges, it is against an ideal that splits runs, which whole ones seldom match",
    "special": "whole runs are not proven with centre points, replicates or omitted terms",
    "vast": "this grid was searched without listing it",
    "loose": "the bound is loose for a region like this one",
    "plots": "it is against an ideal that splits runs and plots, which whole ones seldom match",
    "many": "more is proven here only for up to 100 runs",
    "rounding": "rounding held up the proof, which coded factors or a larger tol may avoid",
}
_AIMS = {
    "evaluations": "the fewest evaluations",
    "regret": "the least regret",
    "worst_case": "the least worst-case regret",
}


def _support(design: Design | ExactDesign) -> str:
    if design.candidates is None or design.candidates._domain.is_listed:
        return f"{len(design.support):,} of {design.n_candidates:,} candidates"
    return counted(len(design.support), "point")


def aliasing_lines(aliasing: Aliasing) -> list[str]:
    lines = [f"the effects are clear of {aliasing.omitted}"]
    if aliasing.pair is not None:
        effect, other = aliasing.pair
        lines = [
            f"{aliasing.omitted} would bias the effects: at most {effect}, by "
            f"{aliasing.largest:.3g} × {other} (sum of squares {aliasing.sum_of_squares:.4g})"
        ]
    if aliasing.sacrificed:
        lines.append(f"for that, {aliasing.sacrificed:.1%} of the best value found is given up")
    if aliasing.inseparable_squares:
        lines.append(
            f"{aliasing.inseparable_squares} of the squares could not be fitted beside the others; "
            "a few more runs or a larger sacrifice may allow it"
        )
    return lines


def guess_lines(design: Design | ExactDesign) -> list[str]:
    """How the design fares if one of its guesses is the truth."""
    if (outlook := design._outlook) is None:
        return []
    efficiencies, error = outlook.by_guess["efficiency"], outlook.quadrature_error
    least = ties.first_largest(-efficiencies.to_numpy(), 1e-4)
    mean = float(efficiencies @ outlook.by_guess["probability"])
    lines = [
        f"against the best weights for each guess: {percent_down(mean, 1)} on average, "
        f"{percent_down(efficiencies.max(), 1)} at best",
        f"at worst {percent_down(efficiencies.min(), 1)}, under {outlook.name(least)}",
    ]
    if error is not None:
        moved = "the least efficiency falls" if outlook.is_for_worst else "the value moves"
        change = (
            f"by a share of {error:.1g}"
            if error >= 1e-4 or not outlook.is_for_worst
            else "by less than 0.01%"
        )
        change = change if error < 1 else "beyond measure"
        lines.append(
            f"with more nodes {moved} {change}"
            + "; give more of them (nodes=, draws=, --nodes)" * (error > 0.01)
        )
    return lines


def _weights(design: Design) -> list[str]:
    lines = [
        f"{design.criterion}: value {design.value:.7g}, "
        f"{proven_share(design.efficiency, design.status, 4)}",
        f"{_support(design)}, rank {design.rank}",
    ]
    if design.candidates is not None:
        lines += [
            f"coding: {design.coding}",
            f"proven for: {design._scope or design.candidates.scope}",
        ]
    return [*lines, *guess_lines(design)]


def standing(design: ExactDesign, option: str) -> list[str]:
    """How good whole runs are proven to be, and how to learn more. `option` asks for a proof."""
    if design.status == "optimal" and design.efficiency >= AS_GOOD_AS_BEST:
        runs = counted(design.n_runs, "run") if design.cost is None else "runs within the budget"
        among = " among the points that the proof covers" * (design.proof_covers == "grid")
        return [f"the best possible {runs}{among} (proven)"]
    bound = proven_share(min(design.efficiency, 0.9999), design.status)
    remedy = _REMEDIES[design._obstacle].format(option=option)
    remedy = "a smaller tol would tell more" if design.status == "optimal" else remedy
    if design.proof_covers == "grid":
        return [f"{bound}, among the points that the proof covers"]
    return [bound, f"the true figure may be higher; {remedy}"]


def misjudged_lines(design: ExactDesign) -> list[str]:
    if (grouping := design._grouping) is None:
        return []
    return [
        f"with {grouping.ratios_in_words(ratios)} instead, {proven_share(efficiency)}"
        for ratios, efficiency in design.efficiency_at_ratios.items()
    ]


def _whole_runs(design: ExactDesign) -> list[str]:
    size = (
        f"{design.n_runs:,} runs" + f" in {design._allocation.n_blocks} blocks" * design._is_blocked
    )
    if (grouping := design._grouping) is not None:
        size += f" in {grouping} ({grouping.ratios_in_words()})"
    size += f" at {_support(design)}, rank {design.rank}"
    verdict, *remedy = standing(design, "prove=True")
    lines = [
        f"{design.criterion}: value {design.value:.7g}, {verdict}",
        size if design.cost is None else f"{size}, cost {design.cost:.10g}",
    ]
    if design._conventional is not None:
        lines.insert(
            1,
            f"{design.criterion}-efficiency on the conventional scale: {design._conventional:.1%}",
        )
    if design.candidates is not None:
        lines += [
            f"coding: {design.coding}",
            f"the proof covers {design.relaxation._scope or design.candidates.scope}",
        ]
    if design._aliasing is not None:
        lines += aliasing_lines(design._aliasing)
    return [
        *lines,
        *remedy,
        *misjudged_lines(design),
        *guess_lines(design),
        f"the search stopped after {design.restarts} restarts: {_STOPS[design.stopped]}",
    ]


def _cheapest_runs(design: ExactDeltaDesign) -> list[str]:
    return [
        f"cost {design.cost:.7g} for a variance of {design.variance:.7g}, "
        f"{proven_share(design.efficiency, design.status)}",
        f"{design.n_runs:,} runs at {len(design.support):,} of {design.n_candidates:,} candidates; "
        f"rounding up would cost {design.ceiling_cost:.7g}",
        f"the search stopped: {_STOPS[design.stopped]}",
    ]


def plan_lines(plan: BiasPlan) -> list[tuple[str, str]]:
    size = f"{counted(plan.n_runs, 'evaluation')} of {counted(len(plan.support), 'row')}"
    precision = (
        f"ω to within ±{plan.precision:.4g}, and the groups' difference to within "
        f"±{2 * plan.precision:.4g}, with {100 * plan.confidence:.10g}% confidence "
        f"at noise {plan.noise:g}"
    )
    regret = [] if plan.regret is None else [("Regret", f"{plan.regret:.7g}")]
    if plan.individual_sd is None:
        assumed = [
            f"no individual strays from the model, and so rests on {len(plan.support):,} of them",
            "if they strayed as much as the noise, the precision would be "
            f"±{plan._if_straying:.4g}",
            "for real people, give their standard deviation (--individual-sd, individual_sd=)",
        ]
    else:
        assumed = [
            f"individuals stray from the model by a standard deviation of {plan.individual_sd:g}"
        ]
    return [
        ("Plan", f"{size}, for {_AIMS[plan.aim]}"),
        ("Precision", precision),
        *regret,
        (
            "Efficiency",
            proven_share(plan.efficiency, plan.status),
        ),
        *zip(("Assumes", "", ""), assumed, strict=False),
    ]


# For each kind of design: the lines above its table, and the most rows of that to show.
_HEADLINES: dict[type, tuple[Callable[[Any], list[str]], int]] = {
    Design: (_weights, 20),
    ExactDesign: (_whole_runs, 60),
    ExactDeltaDesign: (_cheapest_runs, 60),
    BiasPlan: (lambda plan: [labelled(plan_lines(plan))], 60),
    FractionalRuns: (lambda design: [repr(design)], 20),
}
_PARTS: dict[type, Callable[[Any], list[Part]]] = {
    Evaluation: evaluation_parts,
    Comparison: comparison_parts,
    RunsNeeded: size_parts,
    Fit: fit_parts,
    Findings: findings_parts,
}


def _entry(table: Mapping[type, Any], result: object) -> Any:
    return next((entry for kind, entry in table.items() if isinstance(result, kind)), None)


def parts_of(result: object) -> list[Part]:
    """The paragraphs and tables of an analysis."""
    return [part for part in _entry(_PARTS, result)(result) if len(part)]


def headline_of(design: object) -> list[str]:
    """The lines above a design's table."""
    return list(_entry(_HEADLINES, design)[0](design))


def text_of(result: Any) -> str:
    if found := _entry(_HEADLINES, result):
        return "\n".join([*found[0](result), result.to_frame().to_string(max_rows=found[1])])
    return "\n\n".join(
        part if isinstance(part, str) else aligned(part) for part in parts_of(result)
    )


def html_of(result: Any) -> str:
    if found := _entry(_HEADLINES, result):
        headline = html.escape("\n".join(found[0](result)))
        return f"<pre>{headline}</pre>{result.to_frame().to_html(max_rows=found[1])}"
    return "".join(
        f"<pre>{html.escape(part)}</pre>"
        if isinstance(part, str)
        else part.to_html(index=False, border=0)
        for part in parts_of(result)
    )
