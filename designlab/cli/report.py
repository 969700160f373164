"""--report: one HTML page that holds its own pictures, and needs no network or script.

Each `on_…` function does nothing without a path, and otherwise returns a line to print.
"""

from __future__ import annotations

import argparse
import base64
import io
import os
import warnings
from collections.abc import Callable, Mapping
from functools import partial
from importlib import resources
from pathlib import Path
from typing import TYPE_CHECKING, Any

from designlab.analysis import Evaluation, Fit, RunsNeeded
from designlab.analysis.display import Part, Summary
from designlab.analysis.model import Model
from designlab.analysis.power import Question
from designlab.analysis.runs import runs_of
from designlab.bias.kappa import KappaStar
from designlab.candidates import Candidates
from designlab.checks import Floats
from designlab.cli.designs import stacked
from designlab.cli.existing import existing_runs
from designlab.cli.experiment import Experiment
from designlab.cli.sheets import require_new_target
from designlab.command_line import printable
from designlab.errors import DesignError
from designlab.exact import ExactDesign
from designlab.files import replacing
from designlab.solution import Design

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Picture = Callable[..., "Axes"]


def _page_name(text: str) -> str:
    # This also keeps a report from replacing a sheet of results.
    if Path(text).suffix.lower() not in (".html", ".htm"):
        raise argparse.ArgumentTypeError(
            f"the report's name must end in .html, and {text!r} does not"
        )
    return text


def add_report_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--report", type=_page_name, metavar="FILE.html", help="write a page with the pictures"
    )


def require_new_report(args: argparse.Namespace, experiment: Experiment) -> None:
    require_new_target(args.report, experiment.inputs)
    out = getattr(args, "out", None)
    if args.report and out and os.path.realpath(out) == os.path.realpath(args.report):
        raise DesignError("--out and --report name the same file")


def _drawn(picture: Picture) -> dict[str, str]:
    """An SVG image whose text the browser sets, so that any script's letters show."""
    import matplotlib.style
    from matplotlib.figure import Figure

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


class _Page:
    def __init__(self, title: str, summary: str) -> None:
        self._title = title
        self._sections: list[dict[str, Any]] = []
        self.add("", [summary])

    def add(self, heading: str, parts: list[Part], *pictures: Picture) -> None:
        self._sections.append(
            {
                "heading": heading,
                "parts": [part for part in parts if len(part)],
                "pictures": [_drawn(picture) for picture in pictures],
            }
        )

    def write(self, path: str) -> str:
        import jinja2

        source = resources.files("designlab.cli").joinpath("report.html").read_text("utf-8")
        environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
        page = environment.from_string(source).render(title=self._title, sections=self._sections)
        with replacing(path) as stream:
            stream.write(printable(page).encode("utf-8", "backslashreplace"))
        return f"Wrote the report to {path}."


def _pictures_of(evaluation: Evaluation, design: Any, omitted: str | None) -> list[Picture]:
    from designlab import plots

    candidates, runs = evaluation._model.given, evaluation._runs
    return [
        partial(plots.plot_design, candidates, runs),
        partial(plots.plot_variance, candidates, **(design or {"design": runs})),
        partial(plots.plot_correlations, candidates, runs, omitted=omitted),
    ]


def on_solution(
    args: argparse.Namespace, experiment: Experiment, summary: str, design: Design | ExactDesign
) -> str | None:
    if args.report is None:
        return None
    from designlab import plots

    model = Model(experiment.candidates)
    done = existing_runs(args, experiment)
    existing = stacked(done) if done else None
    runs = runs_of(model, design, n_runs=design.n_runs if done else None, existing=existing)
    question = Question.of(model, None, None, noise=1.0, alpha=0.05, power=0.8)
    evaluation = Evaluation(model, runs, question)
    page = _Page("Design", summary)
    pictures = _pictures_of(evaluation, {"design": design, "existing": existing}, None)
    caveat = "The variances from here on leave out the prior." if args.prior else ""
    page.add("Pictures", [caveat], *pictures, partial(plots.plot_design_space, model.given, runs))
    page.add("Precision", evaluation._parts())
    return page.write(args.report)


def on_designs(
    path: str | None,
    echo: str,
    result: Summary,
    evaluations: Mapping[str, Evaluation],
    omitted: str | None,
) -> str | None:
    if path is None:
        return None
    from designlab import plots

    first = next(iter(evaluations.values()))
    runs = {name: evaluation._runs for name, evaluation in evaluations.items()}
    space = partial(plots.plot_design_space, first._model.given, runs)
    if len(evaluations) == 1:
        page = _Page(f"Evaluation of {next(iter(evaluations))}", echo)
        page.add("Efficiency and precision", first._parts())
        page.add("Pictures", [], *_pictures_of(first, None, omitted), space)
        return page.write(path)
    page = _Page("Comparison of designs", echo)
    page.add("Side by side", result._parts(), space)
    for name, evaluation in evaluations.items():
        page.add(name, evaluation._parts(), *_pictures_of(evaluation, None, omitted))
    return page.write(path)


def on_sizes(path: str | None, echo: str, needed: RunsNeeded) -> str | None:
    if path is None:
        return None
    from designlab.plots.summaries import plot_against_runs

    page = _Page("How many runs?", echo)
    page.add(
        "By the number of runs",
        needed._parts(),
        partial(plot_against_runs, needed, ("efficiency", "power"), "Higher is better"),
        partial(plot_against_runs, needed, ("std_error",), "The largest standard error"),
    )
    return page.write(path)


def on_fit(path: str | None, echo: str, findings: Summary, fit: Fit) -> str | None:
    if path is None:
        return None
    from designlab.plots.summaries import plot_coefficients, plot_residuals

    page = _Page("Fitted model", echo)
    page.add("Results", findings._parts())
    page.add("Pictures", [], partial(plot_coefficients, fit), partial(plot_residuals, fit))
    return page.write(path)


def on_bias(
    path: str | None,
    summary: str,
    features: Floats,
    kappa: KappaStar,
    candidates: Candidates,
    labels: list[str],
) -> str | None:
    if path is None:
        return None
    from designlab.plots import plot_separation

    is_coded = candidates.coding.startswith("coded")
    terms = [term + " (coded)" * is_coded for term in candidates.terms]
    page = _Page("Measuring the bias", summary)
    page.add(
        "The groups", [], partial(plot_separation, features, kappa, names=terms, labels=labels)
    )
    return page.write(path)
