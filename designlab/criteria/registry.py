"""Every criterion that has a name, in Python and on the command line."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from designlab.checks import Floats
from designlab.criteria.criterion import Criterion
from designlab.criteria.determinant import DOptimal, DsOptimal
from designlab.criteria.eigenvalue import EOptimal
from designlab.criteria.minimax import MinimaxVariance
from designlab.criteria.power_mean import PhiOptimal
from designlab.criteria.trace import AOptimal, BalancedAOptimal, COptimal, IOptimal, LOptimal
from designlab.errors import DesignError
from designlab.linalg import Span


@dataclass(frozen=True)
class Option:
    """A flag of the command. "rows" are given by a file's name, unless by one of the `words`."""

    name: str
    kind: Literal["contrasts", "rows", "number", "switch"]
    help: str
    example: str = ""
    """Given only if the option is required."""
    words: tuple[str, ...] = ()


@dataclass(frozen=True)
class Entry:
    build: Callable[..., Criterion]
    """From the value of each option, which is None or False if it is not given."""
    meaning: str
    options: tuple[Option, ...] = ()
    region: Callable[[Any, str], tuple[str | None, str]] = lambda *_: (None, "")
    """From the flags and the candidates in words: what it ranges over, and how to change that."""
    remark: Callable[[Floats, Floats, float, float], str] = lambda *_: ""
    """On weights that stand alone, from their rows, the weights, the value and the tolerance."""


def _single(contrasts: list[Any]) -> Criterion:
    if len(contrasts) > 1:
        raise DesignError("--criterion c takes one --contrast; for several use L or Ds")
    return COptimal(contrasts)


def _minimax(contrasts: Any, targets: Any, pairwise: bool) -> Criterion:
    if contrasts and targets is not None:
        raise DesignError("give the targets either by --targets or by --contrast")
    return MinimaxVariance(contrasts or targets, pairwise=pairwise)


def _mean(region: Any = None) -> Criterion:
    return IOptimal(None if isinstance(region, str) and region == "candidates" else region)


def _mean_over(flags: Any, candidates: str) -> tuple[str, str]:
    if flags.region == "box":
        return "the mean over the whole box of the factors' ranges", ""
    if flags.region not in (None, "candidates"):
        return f"the mean over the rows of {flags.region}", ""
    has_box = flags.model and not flags.mixture
    remedy = "the whole box, --region box" if has_box else "other points, --region FILE"
    return f"the mean over {candidates}", f"; for {remedy}"


def _maximum_over(flags: Any, candidates: str) -> tuple[str | None, str]:
    over = f"the maximum over {'the differences between ' * flags.pairwise}"
    if flags.contrast or flags.targets:
        return None if flags.contrast else f"{over}the rows of {flags.targets}", ""
    return over + candidates, "; for other points, --criterion minimax --targets FILE"


def _also_d(rows: Floats, weights: Floats, value: float, tol: float) -> str:
    """Where G reaches the rank, the weights are D-optimal (Kiefer–Wolfowitz)."""
    span = Span.of(rows * np.sqrt(weights)[:, None], n_rows=1)
    words = f"these weights are also D-optimal: D = {math.exp(span.log_volume / span.rank):.7g}"
    return words * (value <= span.rank * (1 + tol))


_CONTRAST = Option("contrast", "contrasts", '"a - b", or numbers such as 0,1,-1; may be repeated')
_CONTRASTS = (replace(_CONTRAST, example='"a - b"'),)
_REGION = Option(
    "region",
    "rows",
    "candidates (the default), box, or a file of rows",
    words=("candidates", "box"),
)
_TARGETS = (
    _CONTRAST,
    Option("targets", "rows", "a file of the rows to predict (the candidates)"),
    Option("pairwise", "switch", "all differences of two targets"),
)
_POWER = Option("power_mean", "number", "the power p, above 0", "2")

CRITERIA = {
    "D": Entry(DOptimal, "det(M)^(1/r); larger is better"),
    "G": Entry(
        MinimaxVariance,
        "the largest variance of prediction; smaller is better",
        (),
        _maximum_over,
        _also_d,
    ),
    "A": Entry(AOptimal, "the summed variance of the coefficients; smaller is better"),
    "I": Entry(_mean, "the mean variance of prediction; smaller is better", (_REGION,), _mean_over),
    "E": Entry(EOptimal, "the least eigenvalue of M; larger is better"),
    "c": Entry(_single, "the variance of the contrast; smaller is better", _CONTRASTS),
    "L": Entry(LOptimal, "their summed variance; smaller is better", _CONTRASTS),
    "Ds": Entry(DsOptimal, "det(C M⁺ Cᵀ)^(-1/q); larger is better", _CONTRASTS),
    "minimax": Entry(
        _minimax, "the largest of their variances; smaller is better", _TARGETS, _maximum_over
    ),
    "phi": Entry(PhiOptimal, "(trace(M^-p)/r)^(-1/p); larger is better", (_POWER,)),
}
OPTIONS = {option.name: option for entry in CRITERIA.values() for option in entry.options}
# These need no argument, so in Python their letter will do.
LETTERS = {name: CRITERIA[name].build() for name in "DGAIE"}
# What a design is graded by, unless another criterion is asked for.
USUAL = {name: LETTERS[name] for name in "DAIG"} | {"A": BalancedAOptimal()}
USUAL_IN_PLOTS = {name: USUAL[name] for name in "DAI"}


def resolve_criterion(criterion: str | Criterion) -> Criterion:
    if isinstance(criterion, Criterion):
        return criterion
    if isinstance(criterion, str) and criterion.upper() in LETTERS:
        return LETTERS[criterion.upper()]
    raise DesignError(
        f"unknown criterion {criterion!r}: use one of {', '.join(LETTERS)}, or a criterion object, "
        "such as COptimal(c), DsOptimal(contrasts), IOptimal(region), PhiOptimal(p) or "
        "MinimaxVariance(targets)"
    )


def shown_with(name: str, criterion: Criterion) -> list[Criterion] | None:
    """What to grade by when this is asked for: the usual ones, if it is among them, or it alone."""
    if name not in USUAL or any(
        field is not None for field in vars(criterion).values() if field is not False
    ):
        return [criterion]
    return None if USUAL[name] is LETTERS[name] else [LETTERS[each] for each in USUAL]
