"""One HTML page that holds its own pictures, and needs no network or script."""

import base64
import io
import os
import re
import warnings
from collections.abc import Sequence
from importlib import resources
from typing import Any

import jinja2
import matplotlib.style
import numpy as np
from matplotlib.figure import Figure

from designlab.allocation import Allocated
from designlab.analysis.comparison import Comparison
from designlab.analysis.desirability import Compromise
from designlab.analysis.evaluation import Evaluation
from designlab.analysis.fitting import Fit
from designlab.analysis.goals import GoalLike
from designlab.analysis.run_size import RunsNeeded
from designlab.bias.kappa import KappaStar
from designlab.errors import DesignError
from designlab.models.candidate_set import CandidateSet
from designlab.models.candidates import CandidatesLike
from designlab.present import pages
from designlab.present.findings import Finding, Findings
from designlab.present.tables import Part, facts
from designlab.presented import Presented
from designlab.sheets.overwriting import require_page_name
from designlab.tables.atomic import replacing
from designlab.wording import printable

_HEADINGS = {
    "std_error": "standard error",
    "p_value": "p-value",
    "sum_sq": "sum of squares",
    "residual_df": "runs to spare",
    "n_runs": "runs",
    "error_df": "error df",
    "prediction_margin": "prediction margin",
    "joint_margin": "joint margin",
    "new_low": "single-run low",
    "new_high": "single-run high",
}
_JARGON = re.compile(r"\b(joint_margin|new_low|new_high)\b")


def write_report(
    result: Presented | Sequence[tuple[Fit, GoalLike]],
    path: str | os.PathLike[str],
    *,
    candidates: CandidatesLike | None = None,
    existing: Any = None,
) -> None:
    """Write a page about any result: its conclusion, and then the evidence. The name ends in .html.

    result: for a page that recommends settings, fits with their goals, as `best_settings` takes.
    candidates: those of a design that was made on a plain array.
    existing: the runs to which a design adds.
    """
    require_page_name(path)
    if isinstance(result, Fit | list | tuple):
        compromise = None if isinstance(result, Fit) else Compromise(result)
        fits: Any = [result] if compromise is None else compromise.fits
        found = Findings(
            list(map(Finding, fits)), compromise, compromise.best(3) if compromise else None
        )
        page, known = pages.findings_page(found), fits[0]._seen.candidates
    elif isinstance(result, Evaluation):
        page, known = pages.evaluation_page(result), result._candidates
    elif isinstance(result, Comparison):
        page, known = pages.evaluation_page(result), _candidates_of(result)
    elif isinstance(result, RunsNeeded):
        page, known = pages.sizes_page(result), _candidates_of(result)
    elif not isinstance(result, Allocated):
        raise DesignError(
            f"a report is about one of designlab's results, not {type(result).__name__}"
        )
    elif (given := result._allocation.made_on if candidates is None else candidates) is None:
        raise DesignError("this design does not hold its candidates; give them as candidates=")
    else:
        known = CandidateSet.of_any(given)
        page = (
            pages.bias_page(np.asarray(given), result)
            if isinstance(result, KappaStar)
            else pages.design_page(known, result, existing)
        )
    write_page(path, page, known)


def _candidates_of(result: Comparison | RunsNeeded) -> CandidateSet:
    return next(iter(result.evaluations.values()))._candidates


def _drawn(picture: pages.Picture) -> dict[str, str]:
    """An SVG image whose text the browser sets, so that any script's letters show."""
    settings = {"svg.fonttype": "none", "svg.hashsalt": "designlab"}
    with matplotlib.style.context(["default", settings]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = Figure(figsize=picture.size, layout="constrained")
        try:
            title = picture.draw(ax=figure.subplots()).get_title("left")
        except DesignError as error:
            return {"title": f"A picture is left out, because {error}."}
        image = io.BytesIO()
        figure.savefig(image, format="svg", dpi=150, metadata={"Date": None, "Creator": None})
    data = base64.b64encode(image.getvalue()).decode()
    return {
        "title": title,
        "caption": picture.caption,
        "data": data,
        "kind": "wide" * (picture.size[0] > 6),
    }


def _question(candidates: CandidateSet) -> list[Part]:
    """The factors and the model."""
    if (public := candidates.public) is None:
        return []
    factors = [(column.name, str(column)) for column in candidates.model.columns]
    model = [line for rival in public._rivals for line in rival.lines()]
    return [facts([*factors, ("Allowed", candidates.scope), *model, ("Coding", public.coding)])]


def write_page(
    path: str | os.PathLike[str],
    page: pages.Page,
    candidates: CandidateSet,
    notes: Sequence[str] = (),
    cautions: Sequence[str] = (),
) -> None:
    """The `notes` come last, and the `cautions` before the page's own."""
    last = pages.Chapter("What was assumed", [*_question(candidates), *page.details, *notes])
    chapters = [
        (chapter.heading, chapter.parts, list(map(_drawn, chapter.pictures)))
        for chapter in (*page.chapters, *[last] * bool(last.parts))
    ]
    source = resources.files(__package__).joinpath("report.html").read_text("utf-8")
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters["plainly"] = lambda text: _JARGON.sub(lambda m: _HEADINGS[m[0]], text)
    html = environment.from_string(source).render(
        title=page.title,
        conclusion=page.conclusion,
        cautions=[*(f"{line}." for line in cautions), *page.cautions],
        chapters=chapters,
        headings=_HEADINGS,
    )
    with replacing(path) as stream:
        stream.write(printable(html).encode("utf-8", "backslashreplace"))
