"""One layout of each result, for the terminal, a notebook and the report."""

import html
from collections.abc import Callable, Mapping
from typing import Any

from designlab.analysis.comparison import Comparison
from designlab.analysis.evaluation import Evaluation
from designlab.analysis.fitting import Fit
from designlab.analysis.run_size import RunsNeeded
from designlab.bias.allocation import FractionalRuns
from designlab.bias.plan import BiasPlan
from designlab.bias.whole_runs import ExactDeltaDesign
from designlab.present.evaluation import comparison_parts, evaluation_parts, size_parts
from designlab.present.fit import Findings, findings_parts, fit_parts
from designlab.present.tables import Part, aligned
from designlab.results import Design, ExactDesign, Obstacle, Stop
from designlab.wording import bound_text, counted, labelled, percent_down

_STOPS: dict[Stop, str] = {
    "tolerance": "it reached the efficiency asked for",
    "restarts": "the restarts were used up",
    "time_limit": "time ran out",
    "interrupted": "it was interrupted",
}
_REMEDIES: dict[Obstacle, str] = {
    "effort": "{option} finds out, which can take long, so give it a time limit",
    "time": "the proof was stopped before its end, and more time would tell more",
    "kind": "this one is against fractions of runs, as whole runs can be proven only for D, Ds, "
    "A, I, c and L without blocks",
    "size": "this one is against fractions of runs, as there are too many candidates or terms to "
    "prove more",
    "rounding": "rounding held up the proof, which coded factors or a larger tol may avoid",
}
_AIMS = {
    "evaluations": "the fewest evaluations",
    "regret": "the least regret",
    "worst_case": "the least worst-case regret",
}


def _weights(design: Design) -> list[str]:
    lines = [
        f"{design.criterion}: value {design.value:.7g}, at least "
        f"{percent_down(design.efficiency)} efficient ({design.status})",
        f"{len(design.support):,} of {design.n_candidates:,} candidates, rank {design.rank}",
    ]
    if design.candidates is not None:
        lines += [f"coding: {design.coding}", f"proven for: {design.candidates.scope}"]
    return lines


def standing(design: ExactDesign, option: str) -> list[str]:
    """How good whole runs are proven to be, and how to learn more. `option` asks for a proof."""
    if design.status == "optimal" and design.efficiency >= 1 - 1e-6:
        runs = counted(design.n_runs, "run") if design.cost is None else "runs within the budget"
        return [f"the best possible {runs} (proven)"]
    bound = f"at least {bound_text(design.efficiency)} of the best possible ({design.status})"
    remedy = _REMEDIES[design._obstacle].format(option=option)
    remedy = "a smaller tol would tell more" if design.status == "optimal" else remedy
    return [bound, f"the true figure may be higher; {remedy}"]


def _whole_runs(design: ExactDesign) -> list[str]:
    size = (
        f"{design.n_runs:,} runs" + f" in {design._allocation.n_blocks} blocks" * design._is_blocked
    )
    size += f" at {len(design.support):,} of {design.n_candidates:,} candidates, rank {design.rank}"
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
        lines += [f"coding: {design.coding}", f"the proof covers {design.candidates.scope}"]
    return [
        *lines,
        *remedy,
        f"the search stopped after {design.restarts} restarts: {_STOPS[design.stopped]}",
    ]


def _cheapest_runs(design: ExactDeltaDesign) -> list[str]:
    return [
        f"cost {design.cost:.7g} for a variance of {design.variance:.7g}, at least "
        f"{bound_text(design.efficiency)} efficient ({design.status})",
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
    return [("Plan", f"{size}, for {_AIMS[plan.aim]}"), ("Precision", precision), *regret]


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
