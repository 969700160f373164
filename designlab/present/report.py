"""One HTML page that holds its own pictures, and needs no network or script."""

import base64
import io
import os
import warnings
from collections.abc import Callable
from functools import partial
from importlib import resources
from typing import Any

import jinja2
import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from designlab import plots
from designlab.allocation import Allocated
from designlab.analysis.comparison import Comparison
from designlab.analysis.evaluation import Evaluation
from designlab.analysis.fitting import Fit
from designlab.analysis.power import Question
from designlab.analysis.run_size import RunsNeeded
from designlab.bias.kappa import KappaStar
from designlab.checks import Floats
from designlab.errors import DesignError
from designlab.models.candidate_set import CandidateSet
from designlab.models.candidates import CandidatesLike
from designlab.plots import summaries
from designlab.present.fit import Findings
from designlab.present.results import parts_of
from designlab.present.tables import Part
from designlab.presented import Presented
from designlab.results import Design, ExactDesign
from designlab.sheets.designs import allocation_of
from designlab.sheets.existing import earlier_runs
from designlab.sheets.overwriting import require_page_name
from designlab.tables.atomic import replacing
from designlab.wording import printable

Picture = Callable[..., Axes]
Chapter = tuple[str, list[Part], list[Picture]]
"""A heading, its paragraphs and tables, and its pictures."""


def write_report(
    result: Presented,
    path: str | os.PathLike[str],
    *,
    candidates: CandidatesLike | None = None,
    existing: Any = None,
) -> None:
    """Write a page about any result, with its figures and pictures. The name must end in .html.

    candidates: those of a design that was made on a plain array.
    existing: the runs to which a design adds.
    """
    if isinstance(result, Evaluation | Comparison | RunsNeeded | Fit):
        source: Any = (
            next(iter(result.evaluations.values())) if hasattr(result, "evaluations") else result
        )
        known = source._seen.candidates if isinstance(source, Fit) else source._candidates
        write_page(path, *analysis_chapters(result), str(known.public or ""))
    elif not isinstance(result, Allocated):
        raise DesignError(
            f"a report is about one of designlab's results, not {type(result).__name__}"
        )
    elif (given := result._allocation.made_on if candidates is None else candidates) is None:
        raise DesignError("this design does not hold its candidates; give them as candidates=")
    elif isinstance(result, KappaStar):
        write_page(path, *bias_chapters(np.asarray(given), result), str(result))
    else:
        write_page(
            path, *design_chapters(CandidateSet.of_any(given), result, existing), str(result)
        )


def _pictures(evaluation: Evaluation, design: Any = None, existing: Any = None) -> list[Picture]:
    candidates, runs = evaluation._candidates, evaluation._runs
    return [
        partial(plots.plot_design, candidates, runs),
        partial(plots.plot_variance, candidates, design or runs, existing=existing),
        partial(plots.plot_correlations, candidates, runs, omitted=evaluation._larger),
    ]


def design_chapters(
    candidates: CandidateSet, design: Allocated, existing: Any, caveat: str = ""
) -> tuple[str, list[Chapter]]:
    done = None if existing is None else earlier_runs(candidates, existing)
    size = None if done is None else design._allocation.total
    runs = allocation_of(candidates, design, n_runs=size, existing=done)
    if candidates.is_ensemble:
        drawn: list[Picture] = [partial(plots.plot_design, candidates, runs)]
        if isinstance(design, Design | ExactDesign) and design._outlook is not None:
            drawn.append(partial(plots.plot_guesses, design))
        return "Design", [("Pictures", [], drawn)]
    evaluation = Evaluation(candidates, runs, Question.of(candidates, None, None, 1.0, 0.05, 0.8))
    space = partial(plots.plot_design_space, candidates, runs)
    pictures: list[Picture] = [*_pictures(evaluation, design, done), space]
    return "Design", [
        ("Pictures", [caveat] * bool(caveat), pictures),
        ("Precision", parts_of(evaluation), []),
    ]


def analysis_chapters(result: Any, name: str = "design") -> tuple[str, list[Chapter]]:
    parts = parts_of(result)
    if isinstance(result, Fit | Findings):
        fit = result if isinstance(result, Fit) else result.fit
        pictures: list[Picture] = [
            partial(summaries.plot_coefficients, fit),
            partial(summaries.plot_residuals, fit),
        ]
        return "Fitted model", [("Results", parts, []), ("Pictures", [], pictures)]
    if isinstance(result, RunsNeeded):
        against = partial(summaries.plot_against_runs, result)
        pictures = [
            partial(against, ("efficiency", "power"), "Higher is better"),
            partial(against, ("std_error",), "The largest standard error"),
        ]
        return "How many runs?", [("By the number of runs", parts, pictures)]
    each = {name: result} if isinstance(result, Evaluation) else result.evaluations
    runs = {name: evaluation._runs for name, evaluation in each.items()}
    space = partial(plots.plot_design_space, next(iter(each.values()))._candidates, runs)
    if isinstance(result, Evaluation):
        pictures = [*_pictures(result), space]
        return f"Evaluation of {name}", [
            ("Efficiency and precision", parts, []),
            ("Pictures", [], pictures),
        ]
    own = [(name, parts_of(evaluation), _pictures(evaluation)) for name, evaluation in each.items()]
    return "Comparison of designs", [("Side by side", parts, [space]), *own]


def guess_chapters(designs: dict[str, Any]) -> tuple[str, list[Chapter]]:
    return "Efficiency under each guess", [("Pictures", [], [partial(plots.plot_guesses, designs)])]


def bias_chapters(features: Floats, kappa: KappaStar, **names: Any) -> tuple[str, list[Chapter]]:
    picture = partial(plots.plot_separation, features, kappa, **names)
    return "Measuring the bias", [("The groups", [], [picture])]


def _drawn(picture: Picture) -> dict[str, str]:
    """An SVG image whose text the browser sets, so that any script's letters show."""

    settings = {"svg.fonttype": "none", "svg.hashsalt": "designlab"}
    with matplotlib.style.context(["default", settings]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = Figure(figsize=(6.4, 4.8), layout="constrained")
        try:
            title = picture(ax=figure.subplots()).get_title("left")
        except DesignError as error:
            return {"title": f"A picture is left out, because {error}."}
        image = io.BytesIO()
        figure.savefig(image, format="svg", dpi=150, metadata={"Date": None, "Creator": None})
    return {"title": title, "data": base64.b64encode(image.getvalue()).decode()}


def write_page(
    path: str | os.PathLike[str], title: str, chapters: list[Chapter], preface: str
) -> None:
    require_page_name(path)
    sections = [
        {"heading": heading, "parts": parts, "pictures": list(map(_drawn, pictures))}
        for heading, parts, pictures in [("", [preface] * bool(preface), []), *chapters]
    ]
    source = resources.files(__package__).joinpath("report.html").read_text("utf-8")
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    page = environment.from_string(source).render(title=title, sections=sections)
    with replacing(path) as stream:
        stream.write(printable(page).encode("utf-8", "backslashreplace"))
