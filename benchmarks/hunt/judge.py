"""Put a case to designlab, and hold every figure in its answer against the truth."""

import itertools
import math
import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

import designlab as dl
from benchmarks.hunt.problems import Case, as_floats, draw
from benchmarks.hunt.readings import as_given, hangs_on_rounding, has_faint_direction, lower_ranks
from benchmarks.hunt.truth import BiasTruth, Truth

FAULTS = ("false bound", "wrong value", "raw exception")
# How far a value may be from the truth, and a bound beyond it. The second is the judge's error.
VALUE_TOLERANCE, BOUND_TOLERANCE = 1e-8, 1e-12
# Directions, relative to the strongest: one that designlab may drop if it says so, and one that
# the rounding of a row's entries can make.
RANK_LIMIT, ROUNDING = 1e-12, 2e-15

_CRITERIA = {
    "c": dl.COptimal,
    "L": dl.LOptimal,
    "Ds": dl.DsOptimal,
    "I rows": dl.IOptimal,
    "minimax": dl.MinimaxVariance,
    "pairwise": lambda _: dl.MinimaxVariance(pairwise=True),
    "pairs of rows": lambda rows: dl.MinimaxVariance(rows, pairwise=True),
}


@dataclass(frozen=True)
class Verdict:
    outcome: str
    detail: str = ""
    is_tight: bool = False
    """Whether the efficiency is within 1.1e-6 of the judge's figure, so that the test was sharp."""
    design: Any = None
    """After a wrong refusal, the runs per candidate of a design that would have done."""

    @property
    def is_right(self) -> bool:
        return self.outcome not in (*FAULTS, "wrong refusal")


def _copies(case: Case) -> tuple[Any, Any]:
    """For each row that designlab is given: which of the case's it is, and at what size."""
    k, rng = case.rows.nrows(), np.random.default_rng(case.seed)
    sources = np.concatenate([np.arange(k), rng.integers(max(k - 2, 1), size=case.copies)])
    sizes = np.concatenate([np.ones(k), 0.5 ** rng.integers(0, 3, case.copies)])
    order = rng.permutation(len(sources)) if case.copies else slice(None)
    return sources[order], sizes[order]


def _variance_asked(case: Case) -> float:
    truth = BiasTruth(case)
    return truth.kappa(np.ones(case.rows.nrows())) / 4.3 if truth.is_estimable else 1.0


def ask(case: Case) -> Any:
    sources, sizes = _copies(case)
    rows = as_floats(case.rows)[sources] * sizes[:, None]
    if case.verb == "delta":
        return dl.delta_optimal_design(rows, case.amounts, solver=case.solver)
    if case.verb == "delta runs":
        return dl.exact_delta_design(rows, case.amounts, _variance_asked(case), max_runs=7)
    if case.verb == "kappa":
        return dl.kappa_star(rows, solver=case.solver)
    criterion = _CRITERIA.get(case.criterion, lambda _: case.criterion)(as_floats(case.contrasts))
    limits = {name: as_floats(value) for name, value in case.limits.items()}
    if case.verb == "runs":
        return dl.exact_design(rows, limits.pop("n_runs"), criterion, restarts=2, **limits)
    constraints = dl.Constraints(**limits)
    if case.verb == "certify":
        return dl.certify(rows, case.amounts, criterion, constraints=constraints)
    # Without constraints, the compiled solver may take its route for a few rows.
    given = None if limits == {"n_runs": 1} else constraints
    return dl.optimal_design(rows, criterion, constraints=given, tol=case.tol, solver=case.solver)


def _verdict(answer: Any, tol: float, values: dict[str, Any], bounds: dict[str, Any]) -> Verdict:
    """`values` pairs figures with their truths. In each pair of `bounds` the first is no larger."""
    for name, (claimed, true) in values.items():
        if not math.isclose(claimed, true, rel_tol=VALUE_TOLERANCE):
            return Verdict("wrong value", f"{name} is {claimed!r}, not {true!r}")
    for name, (low, high) in bounds.items():
        if not low <= high * (1 + BOUND_TOLERANCE):
            return Verdict("false bound", f"{name}: {low!r} is above {high!r}")
    low, high = bounds["efficiency"]
    if answer.status == "optimal" and low < 1 - tol:
        return Verdict("false bound", f"optimal at an efficiency of {low!r}")
    is_short = answer.status in ("suboptimal", "time_limit")
    return Verdict("true, short of tol" if is_short else "true", is_tight=high - low < 1e-6 + 1e-7)


def _judge_design(case: Case, answer: Any) -> Verdict:
    truth = Truth(case)
    best, rival = truth.best()
    if isinstance(answer, dl.DesignError):
        return (
            Verdict("wrong refusal", str(answer), design=rival)
            if best
            else Verdict("right refusal")
        )
    k = case.rows.nrows()
    if case.verb == "runs":
        amounts = np.zeros((len(case.limits.get("blocks", [0])), k), dtype=int)
        np.add.at(amounts, (0 if answer.blocks is None else answer.blocks, answer.runs), 1)
        bound = answer.bound
    else:
        sources, sizes = _copies(case)
        amounts = np.bincount(sources, answer.allocation * sizes**2, minlength=k)
        bound = answer.certificate.bound
        if case.verb == "certify":
            amounts = case.amounts / case.amounts.sum() * case.limits["n_runs"]
    if not case.copies and truth.excess(amounts) > 1e-8:
        return Verdict("wrong value", f"the design breaks a constraint by {truth.excess(amounts)}")
    score, size = truth.score(amounts), answer.n_runs + truth.existing.nrows()
    if answer.status == "not_estimable" and score:
        return Verdict("wrong refusal", "the design is called not estimable", design=amounts)
    best = max(best, score * (1 - 20 * max(truth.excess(amounts), 0) * (not case.copies)))

    def as_score(value: float) -> float:
        return size * (value if truth.is_maximised else 1 / value if value else math.inf)

    verdict = _verdict(
        answer,
        case.tol,
        {"the score": (as_score(answer.value), score)},
        {"efficiency": (answer.efficiency, score / (best or 1)), "bound": (best, as_score(bound))},
    )
    is_graded = case.verb == "certify" and verdict.outcome not in FAULTS
    return replace(verdict, outcome="true") if is_graded else verdict


def _judge_bias(case: Case, answer: Any) -> Verdict:
    truth, gaps, k = BiasTruth(case), case.amounts, case.rows.nrows()
    costs, asked = [0.0], _variance_asked(case)
    if case.verb == "delta runs" and truth.is_estimable:
        designs = (
            np.array(each) for each in itertools.product(range(8), repeat=k) if sum(each) <= 7
        )
        meeting = (each for each in sorted(designs, key=gaps.dot) if truth.variance(each) <= asked)
        costs = [float(gaps @ each) for each in itertools.islice(meeting, 1)]
    if isinstance(answer, dl.DesignError):
        is_possible = truth.is_estimable and costs
        return Verdict("wrong refusal", str(answer)) if is_possible else Verdict("right refusal")
    if not truth.is_estimable:
        return Verdict("wrong value", "the bias cannot be estimated")
    if case.verb == "delta runs":
        variance, cost = truth.variance(answer.counts), float(gaps @ answer.counts)
        least = min([*costs, cost])
        values = {
            "the variance": (answer.variance, min(variance, asked)),
            "cost": (answer.cost, cost),
        }
        values["the variance reached"] = answer.variance, variance
        bounds = {"efficiency": (answer.efficiency, least / cost if cost else 1)}
        return _verdict(answer, case.tol, values, bounds | {"bound": (answer.bound, least)})
    values = {"the variance": (1.0, truth.variance(answer.allocation))}
    if case.verb == "delta":
        least, cost = truth.kappa(gaps), float(gaps @ answer.allocation)
        values["cost"] = answer.cost, cost
        if answer.status == "optimal":
            values["κ"] = answer.kappa, np.clip(answer.kappa, least, least * (1 + case.tol))
    else:
        vertices = truth.vertex_gaps()
        cost = float((vertices @ answer.allocation).max())
        least = min(truth.least_worst_regret(vertices), cost * values["the variance"][1])
        values["κ*"] = answer.value, max(answer.value, cost)
        for name, true in ("max_gap", vertices.max()), ("bias_variance", truth.kappa(np.ones(k))):
            claimed, proven = getattr(answer, name), answer.efficiency or 1e-300
            values[name] = claimed, np.clip(claimed, true * proven, true / proven)
    efficiency = least / (cost * values["the variance"][1]) if cost else 1
    bounds = {
        "efficiency": (answer.efficiency, efficiency),
        "bound": (answer.certificate.bound, least),
    }
    return _verdict(answer, case.tol, values, bounds)


def hear(case: Case) -> tuple[Any, list[str]]:
    """The answer or the exception, and the warnings about rounding that came with it."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        warnings.simplefilter("error", RuntimeWarning)
        try:
            answer = ask(case)
        except Exception as error:
            answer = error
    return answer, [str(each.message) for each in caught if "rounding" in str(each.message)]


def judge(case: Case, answer: Any, doubts: list[str]) -> Verdict:
    """An answer must be right for the floats given, or for numbers that round to them."""
    if isinstance(answer, Exception) and not isinstance(answer, dl.DesignError):
        return Verdict("raw exception", repr(answer))
    check, given = _judge_design if case.criterion else _judge_bias, as_given(case)
    verdict = check(given, answer)
    if verdict.is_right:
        return verdict
    if (as_meant := check(case, answer)).is_right:
        return as_meant
    if verdict.outcome == "wrong refusal":
        is_explained = has_faint_direction(given, verdict.design, RANK_LIMIT)
        return replace(verdict, outcome="refused at the rank limit") if is_explained else verdict
    amounts = answer.counts if "runs" in case.verb else answer.allocation
    used = np.bincount(_copies(case)[0], amounts)
    for reading in lower_ranks(given, used, RANK_LIMIT if doubts else ROUNDING):
        if check(reading, answer).is_right:
            remark = "with a warning" if doubts else "which is within the input's rounding"
            return Verdict(f"true at a lower rank, {remark}")
    if doubts and hangs_on_rounding(given, used):
        return Verdict("unconfirmed, with a warning", doubts[0])
    return verdict


def try_seed(seed: int) -> Verdict:
    case = draw(seed)
    return judge(case, *hear(case))
