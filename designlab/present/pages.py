"""What goes on the page of each kind of result: the conclusion, and then the evidence."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import pandas as pd
from matplotlib.axes import Axes

from designlab import plots
from designlab.allocation import Allocated
from designlab.analysis.comparison import Comparison
from designlab.analysis.evaluation import Evaluation
from designlab.analysis.fitting import Fit
from designlab.analysis.power import Question
from designlab.analysis.run_size import RunsNeeded
from designlab.bias.kappa import KappaStar
from designlab.checks import Floats
from designlab.models.candidate_set import CandidateSet
from designlab.plots.effects import plot_coefficients
from designlab.plots.sizes import plot_against_runs
from designlab.plots.slices import by_weight, components_of
from designlab.present import conclusions
from designlab.present.advice import fit_conclusion
from designlab.present.findings import Finding, Findings, asked_parts, best_parts
from designlab.present.fit import fit_parts
from designlab.present.results import headline_of, parts_of
from designlab.present.tables import Part, as_text, facts
from designlab.results import Design, ExactDesign
from designlab.sheets.designs import allocation_of
from designlab.sheets.existing import earlier_runs
from designlab.wording import in_prose, percent_down

Lines = Sequence[tuple[str, str]]
_ROWS_SHOWN = 200


class Picture(NamedTuple):
    draw: Callable[..., Axes]
    caption: str = ""
    """How to read it."""
    size: tuple[float, float] = (5.8, 4.2)
    """In inches. One over 6 wide gets a row to itself."""


@dataclass(frozen=True)
class Chapter:
    heading: str
    parts: Sequence[Part] = ()
    pictures: Sequence[Picture] = ()


@dataclass(frozen=True)
class Page:
    title: str
    conclusion: Sequence[Part]
    chapters: Sequence[Chapter]
    details: Sequence[Part] = field(default_factory=list)
    """They come last, after the factors and the model."""
    cautions: Sequence[str] = ()


def _layout(candidates: CandidateSet, runs: Any) -> Picture:
    caption = "Each dot is a setting to be run. Grey shows what is allowed."
    if (
        candidates.public is not None
        and len(components_of(candidates)) == len(candidates.factors) == 3
    ):
        return Picture(
            partial(plots.plot_ternary, candidates, runs), "Each dot is a blend to be made."
        )
    if (size := len(candidates.factors)) > 2:
        return Picture(
            partial(plots.plot_pairs, candidates, runs),
            caption,
            (5.8, 4.2) if size < 5 else (10, 8),
        )
    return Picture(partial(plots.plot_design, candidates, runs), caption)


def _space(candidates: CandidateSet, runs: Any) -> Picture:
    caption = (
        "The error of a prediction, from the best settings to the worst. Low and flat is good."
    )
    return Picture(partial(plots.plot_design_space, candidates, runs), caption)


def _diagnostics(evaluation: Evaluation, design: Any = None, existing: Any = None) -> list[Picture]:
    candidates, runs = evaluation._candidates, evaluation._runs
    return [
        Picture(
            partial(plots.plot_variance, candidates, design or runs, existing=existing),
            "The less that rises above the dashed line, the less there is to gain from other runs.",
        ),
        Picture(
            partial(plots.plot_correlations, candidates, runs, omitted=evaluation._larger),
            "Dark cells off the diagonal are effects that are hard to tell apart.",
        ),
    ]


def _pictures(evaluation: Evaluation) -> list[Picture]:
    return [_layout(evaluation._candidates, evaluation._runs), *_diagnostics(evaluation)]


def _listed(table: pd.DataFrame) -> list[Part]:
    more = f"These are the first {_ROWS_SHOWN} of {len(table):,} rows."
    return [as_text(table.head(_ROWS_SHOWN), 7), *[more] * (len(table) > _ROWS_SHOWN)]


def design_page(
    candidates: CandidateSet,
    design: Allocated,
    existing: Any,
    caveat: str = "",
    lines: Lines = (),
    table: pd.DataFrame | None = None,
) -> Page:
    """The `lines` and the `table` stand in for the design's own."""
    done = None if existing is None else earlier_runs(candidates, existing)
    size = None if done is None else design._allocation.total
    runs, evaluation = allocation_of(candidates, design, n_runs=size, existing=done), None
    own = _listed(design.to_frame() if table is None else table)  # type: ignore[attr-defined]
    chapters = [Chapter("The plan", own, [_layout(candidates, runs)])]
    if not candidates.is_ensemble:
        question = Question.of(candidates, None, None, 1.0, 0.05, 0.8)
        evaluation = Evaluation(candidates, runs, question)
        pictures = [_space(candidates, runs), *_diagnostics(evaluation, design, done)]
        chapters.append(
            Chapter(
                "How precise the results will be",
                [*[caveat] * bool(caveat), *parts_of(evaluation)],
                pictures,
            )
        )
    elif isinstance(design, Design | ExactDesign) and design._outlook is not None:
        chapters.append(
            Chapter("If the guess is wrong", [], [Picture(partial(plots.plot_guesses, design))])
        )
    details: list[Part] = [facts(lines) if lines else "\n".join(headline_of(design))]
    conclusion = conclusions.design_conclusion(design, None if caveat else evaluation)
    return Page(
        "Plan of the experiment", conclusion or details, chapters, details * bool(conclusion)
    )


def _response_pictures(found: Findings, fit: Fit) -> list[Picture]:
    ends = found.goals[fit].limits if fit in found.goals else ()
    limits = [end for end in ends if end is not None]
    options: dict[str, Any] = {"at": found.settings, "limits": limits}
    if fit._model.responses or not (factors := by_weight(fit)):
        return []
    caption = "Steep curves are factors that matter. The dotted line is "
    caption += "the middle of the region." if found.settings is None else "the chosen setting."
    pictures = [
        Picture(
            partial(plots.plot_profiles, fit, **options),
            caption,
            (5.8, 4.2 + 1.2 * (len(factors) > 6)),
        )
    ]
    # All responses share a plane and its limits, so that it shows what holds the setting back.
    options["limits"] = [
        (own, end) for own, goal in found.goals.items() for end in goal.limits if end is not None
    ]
    caption = "Lighter is higher." + " The lines are the limits of all responses." * bool(
        options["limits"]
    )
    n_components = len(components_of(fit._seen.candidates))
    numbers = [c.name for c in by_weight(*found.fits) if c.levels is None]
    if n_components > 2:
        pictures.append(Picture(partial(plots.plot_ternary, fit, **options), caption))
    elif len(numbers) > 1 and not n_components:
        pictures.append(Picture(partial(plots.plot_contour, fit, *numbers[:2], **options), caption))
    return pictures


def _checks(fit: Fit) -> list[Picture]:
    caption = "An effect is clear if its line does not cross 0."
    pictures = [Picture(partial(plot_coefficients, fit), caption)] * (
        fit.noise > 0 or fit.lenth is None
    )
    is_screening = (
        fit.lenth is not None and len(fit.lenth) > 5 and not any(t.is_blend for t in fit._terms)
    )
    if is_screening or (fit.lenth is not None and fit.residual_df == 0):
        caption = "Real effects lie to the right of the line."
        pictures.append(Picture(partial(plots.plot_effects, fit), caption))
    captions = {
        "fitted": "A funnel or a curve means that the model misses something.",
        "normal": "The points should follow the line. One far from it may be a mistake.",
        "order": "A trend or a step means that something drifted during the experiment.",
    }
    has_residuals = fit.residuals["standardised"].notna().any()
    return pictures + [
        Picture(partial(plots.plot_residuals, fit, kind), caption)
        for kind, caption in captions.items()
        if has_residuals
    ]


def _evidence(finding: Finding) -> Chapter:
    fit = finding.fit
    return Chapter(
        f"The evidence on {fit._seen.name}", [*fit_parts(fit), *asked_parts(finding)], _checks(fit)
    )


def findings_page(found: Findings) -> Page:
    chapters = [
        Chapter(f"How {fit._seen.name} depends on the factors", [], pictures)
        for fit in found.fits
        if (pictures := _response_pictures(found, fit))
    ]
    if found.settings is not None:
        chapters.append(Chapter("The best settings", best_parts(found)))
    title = f"Results of the experiment on {in_prose(fit._seen.name for fit in found.fits)}"
    conclusion, cautions = fit_conclusion(found)
    return Page(title, conclusion, [*chapters, *map(_evidence, found.each)], cautions=cautions)


def sizes_page(needed: RunsNeeded) -> Page:
    verdict, *parts = parts_of(needed)
    against = partial(plot_against_runs, needed)
    pictures = [
        Picture(
            partial(against, "std_error", "The largest standard error"), "Lower is more precise."
        ),
        Picture(partial(against, "efficiency", "The share of the best possible that is proven")),
    ]
    if "power" in needed._goals:
        caption = "Power is the chance of detecting the effect, for the hardest term."
        pictures.insert(0, Picture(partial(plots.plot_power, needed), caption))
    return Page(
        "How many runs are needed?",
        [verdict, conclusions.sizes_question(needed)],
        [Chapter("By the number of runs", [], pictures), Chapter("The figures", parts)],
    )


def evaluation_page(result: Evaluation | Comparison, name: str = "the design") -> Page:
    each = {name: result} if isinstance(result, Evaluation) else result.evaluations
    runs = {name: evaluation._runs for name, evaluation in each.items()}
    space = _space(next(iter(each.values()))._candidates, runs)
    if isinstance(result, Evaluation):
        chapters = [
            Chapter("The design in pictures", [], [*_pictures(result), space]),
            Chapter("Efficiency and precision", parts_of(result)),
        ]
        return Page(f"Evaluation of {name}", conclusions.evaluation_conclusion(result), chapters)
    own = [Chapter(name, parts_of(one), _pictures(one)) for name, one in each.items()]
    chapters = [Chapter("Side by side", parts_of(result), [space]), *own]
    return Page("Comparison of designs", conclusions.comparison_conclusion(result), chapters)


def guesses_page(designs: Mapping[str, Design], lines: Mapping[str, Lines]) -> Page:
    shares = [
        f"{name} is at least {percent_down(min(design.efficiency, 0.999), 1)} as efficient as "
        "the best possible design"
        for name, design in designs.items()
    ]
    pictures = [Picture(partial(plots.plot_guesses, designs))]
    chapters = [Chapter("Under each guess", list(map(facts, lines.values())), pictures)]
    return Page(
        "Evaluation under several guesses", [f"It is proven that {in_prose(shares)}."], chapters
    )


def bias_page(
    features: Floats,
    kappa: KappaStar,
    lines: Lines = (),
    tables: Sequence[pd.DataFrame] = (),
    **names: Any,
) -> Page:
    picture = Picture(
        partial(plots.plot_separation, features, kappa, **names),
        "The wider the gap between the groups, the harder the bias is to measure.",
    )
    plan = [f"{label}: {text}." for label, text in lines if label in ("Plan", "Precision")]
    chapters = [
        Chapter("The groups", [], [picture]),
        *(Chapter("The evaluations", _listed(table)) for table in tables),
    ]
    details: list[Part] = [facts(lines) if lines else str(kappa)]
    return Page("Measuring the bias", [conclusions.bias_verdict(kappa), *plan], chapters, details)
