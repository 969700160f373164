"""Small hard problems, each decided by its seed."""

import itertools
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from benchmarks.hunt.rational import entries, exact, fmpq, gram, rounded

Random = np.random.Generator


def _plain(rng: Random, k: int, d: int) -> Any:
    if rng.random() < 0.5:
        return rng.integers(-2, 3, (k, d)).astype(float)
    return rng.standard_normal((k, d))


def _ill_scaled(rng: Random, k: int, d: int) -> Any:
    rows = _plain(rng, k, d) * 2.0 ** rng.integers(-33, 34, d)
    return rows * 2.0 ** rng.integers(-10, 11, (k, 1)) if rng.random() < 0.4 else rows


def _collinear(rng: Random, k: int, d: int) -> Any:
    rows = rng.standard_normal((k, d))
    wobble = 10 ** -rng.uniform(3, 13.5) * rng.standard_normal(k)
    rows[:, -1] = rows[:, :-1] @ rng.standard_normal(d - 1) + wobble
    return rows


def _polynomial(rng: Random, k: int, d: int) -> Any:
    offset = rng.choice([0, 10, 100, 2022, 30_000])
    if rng.random() < 0.5:
        return np.vander(offset + rng.uniform(-3, 3, k), d, increasing=True)
    return np.vander(offset + rng.integers(-3, 4, k).astype(float), d, increasing=True)


def _near_duplicates(rng: Random, k: int, d: int) -> Any:
    originals = rng.standard_normal((max(rng.integers(d - 1, k + 1), 1), d))
    rows = originals[np.arange(k) % len(originals)]
    return rows + 10 ** -rng.uniform(3, 13.5) * rng.standard_normal((k, d))


def _low_rank(rng: Random, k: int, d: int) -> Any:
    rank = rng.integers(1, d)
    rows = rng.integers(-4, 5, (k, rank)) @ rng.integers(-3, 4, (rank, d))
    return rows * 2.0 ** (rng.integers(-25, 26, d) * rng.integers(2))


def _tenths(rng: Random, k: int, d: int) -> Any:
    """Relations that hold in the decimals that a user typed, and only nearly in floats."""
    points = rng.integers(-10, 11, (k, d)).astype(object) * fmpq(1, 10)
    if rng.random() < 0.5:
        return points[:, :1] ** np.arange(d)
    points[:, -1] = 1 - points[:, 1:-1].sum(axis=1)
    points[:, 0] = 1
    return points


FAMILIES = {
    "plain": _plain,
    "ill-scaled": _ill_scaled,
    "nearly collinear": _collinear,
    "offset polynomial": _polynomial,
    "near-duplicates": _near_duplicates,
    "low rank": _low_rank,
    "decimal": _tenths,
}
CRITERIA = (
    "D",
    "G",
    "A",
    "I",
    "E",
    "c",
    "L",
    "Ds",
    "I rows",
    "minimax",
    "pairwise",
    "pairs of rows",
)
VERBS = {"weights": 50, "certify": 15, "runs": 16, "delta": 13, "kappa": 4, "delta runs": 2}


@dataclass
class Case:
    """`rows` and `contrasts` are rational, as meant. designlab is given the nearest floats."""

    seed: int
    verb: str
    family: str
    rows: Any
    criterion: str = ""
    contrasts: Any = None
    solver: str = "auto"
    tol: float = 1e-6
    limits: dict[str, Any] = field(default_factory=dict)
    amounts: Any = None
    """The design to certify, or the gaps."""
    copies: int = 0
    """Shrunken copies of the rows to add, which change no optimum but call for scans."""


def _contrasts(rng: Random, rows: Any, count: int) -> Any:
    """Mostly short combinations of the rows, for which the optimum is singular."""
    k, d = rows.nrows(), rows.ncols()
    style = rng.random()
    if style < 0.25:
        return exact(np.eye(d)[rng.permutation(d)[:count]])
    if style < 0.45:
        return exact(_plain(rng, count, d))
    if style < 0.7:
        return exact(entries(rows)[rng.permutation(k)[:count]])
    return exact(rng.integers(-2, 3, (count, k)) * (rng.random((count, k)) < 2.5 / k)) * rows


def _limits(rng: Random, rows: Any, is_whole: bool) -> dict[str, Any]:
    k, d = rows.nrows(), rows.ncols()
    n_runs = int(rng.integers(max(d - 2, 1), 6 if is_whole else 12))
    limits: dict[str, Any] = {"n_runs": n_runs}
    kinds = ["caps", "existing", "quotas", "budget", "free budget"]
    kinds += ["blocks"] if is_whole else ["prior", "floors", "inequality", "equality"]
    chosen = rng.choice(kinds, rng.choice(4, p=[0.35, 0.4, 0.2, 0.05]), replace=False)
    inside = rng.dirichlet(np.ones(k))
    if "caps" in chosen:
        limits["max_repeats"] = rng.choice([0, 1, 2, 9], k, p=[0.15, 0.35, 0.25, 0.25])
    if "existing" in chosen:
        limits["existing"] = exact(entries(rows)[rng.integers(k, size=rng.integers(1, 5))])
    if "prior" in chosen:
        limits["prior"] = gram(rows, rng.integers(0, 5, k) * (rng.random(k) < 0.6))
    if "quotas" in chosen:
        limits["groups"] = np.arange(k) % 2
        low, high = sorted(rng.integers(0, n_runs + 1, 2) if is_whole else rng.uniform(0.1, 0.9, 2))
        limits["quotas"] = {0: [low, (low, high), (low, None), (None, high)][rng.integers(4)]}
    if {"budget", "free budget"} & set(chosen):
        limits["cost"] = cost = rng.integers(2, 6, k).astype(float)
        limits["budget"] = float(np.ceil(n_runs * inside @ cost))
        if "free budget" in chosen and not {"floors", "blocks"} & set(chosen):
            limits["n_runs"], limits["budget"] = None, min(limits["budget"], 13.0)
    if "floors" in chosen:
        limits["min_weight"] = inside * (rng.random(k) < 0.4) / 2
    for kind, name in ("inequality", "inequalities"), ("equality", "equalities"):
        if kind in chosen:
            row = rng.standard_normal(k) * 10.0 ** rng.choice([0, 0, -18, 6, 18])
            limits[name] = row[None], np.array([row @ inside])
    if "blocks" in chosen and n_runs > 3:
        limits["blocks"] = [2, n_runs - 2]
    return limits


def _actions(rng: Random, family: str, k: int, d: int) -> Any:
    groups = np.resize([1.0, -1.0], k)
    covariates = entries(exact(FAMILIES[family](rng, k, d)))
    if family == "plain" and rng.random() < 0.6:
        covariates[:, 0] = groups * (1 + 10 ** -rng.uniform(0, 7) * rng.random(k))
    return exact(np.column_stack([covariates, groups]))


def draw(seed: int) -> Case:
    rng = np.random.default_rng(seed)
    verb = str(rng.choice(list(VERBS), p=np.array(list(VERBS.values())) / 100))
    family, own = str(rng.choice(list(FAMILIES))), "compiled" if seed % 2 else "auto"
    if verb in ("delta", "kappa", "delta runs"):
        d = int(rng.integers(2, 4))
        k = int(rng.integers(d + 1, 9 if verb == "delta" else 6))
        case = Case(seed, verb, family, _actions(rng, family, k, d))
        case.contrasts = exact(np.eye(d + 1)[-1])
        case.amounts = rng.random(k) ** rng.choice([1, 1, 8]) * (
            rng.random(k) > rng.choice([0, 0.4])
        )
        case.solver = "conic" if verb == "delta" and rng.random() < 0.05 else own
        return case
    d = int(rng.integers(2, 5))
    k = int(rng.integers(max(d, 3), 6 if verb == "runs" else 10))
    case = Case(seed, verb, family, exact(FAMILIES[family](rng, k, d)), str(rng.choice(CRITERIA)))
    if case.criterion in ("c", "L", "Ds", "I rows", "minimax", "pairs of rows"):
        count = 1 if case.criterion == "c" else int(rng.integers(2, d + 1))
        case.contrasts = _contrasts(rng, case.rows, count)
    case.limits = _limits(rng, case.rows, verb == "runs")
    if family == "near-duplicates":
        # Whether such rows fit a constant, which decides what a block effect is, is a convention.
        case.limits.pop("blocks", None)
    is_free = len(case.limits) == 1
    if verb == "certify":
        case.limits = {key: case.limits[key] for key in {"existing", "prior"} & set(case.limits)}
        case.amounts = rng.integers(1, 5, k) * (rng.permutation(k) < rng.integers(1, k + 1))
        case.amounts = case.amounts * 10.0 ** (-rng.integers(0, 15, k) * (rng.random() < 0.3))
        case.limits["n_runs"] = float(rng.integers(1, 9))
    elif verb == "weights":
        solvers = ["auto", "conic", "conic:CLARABEL", "frank-wolfe"]
        case.solver = str(rng.choice(solvers, p=[0.8, 0.02, 0.04, 0.14]))
        if case.solver == "frank-wolfe" and not (is_free and case.criterion in "DGAI"):
            case.solver = "auto"
        if case.solver == "auto":
            case.solver, case.tol = own, float(rng.choice([1e-6, 1e-6, 1e-9]))
        if is_free and case.criterion not in ("I", "pairwise") and rng.random() < 0.1:
            case.copies = int(rng.choice([300, 6000]))
        if is_free and seed % 4 == 1:
            case.limits["n_runs"] = 1  # which is asked without constraints
    return case


def compositions(total: int, caps: Any) -> list[tuple[int, ...]]:
    """Every way to spread `total` runs within the caps."""
    ways = itertools.combinations_with_replacement(range(len(caps)), total)
    counts = (tuple(way.count(row) for row in range(len(caps))) for way in ways)
    return [each for each in counts if all(np.less_equal(each, caps))]


def as_floats(value: Any) -> Any:
    return rounded(value) if hasattr(value, "rref") else value
