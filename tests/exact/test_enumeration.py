"""Every criterion under every restriction, against exhaustive enumeration."""

import numpy as np
import pytest

import designlab as dl
from tests.exact import enumeration as brute

RESTRICTIONS = [
    "none",
    "caps",
    "existing",
    "blocks",
    "quotas",
    "budget",
    "free",
    "caps blocks",
    "caps existing quotas free",
    "caps existing blocks quotas budget",
]


def random_problem(restrictions, rng):
    n_rows, n_runs = 7, int(rng.integers(4, 6)) if "blocks" in restrictions else rng.integers(3, 7)
    rows = rng.normal(size=(n_rows, 3))
    options = {}
    if "existing" in restrictions:
        options["existing"] = np.repeat(rng.normal(size=(1, 3)), 2, axis=0)
    if rng.random() < 0.7:
        rows[:, 0] = 1
        options.get("existing", rows)[:, 0] = 1
    if "caps" in restrictions:
        options["max_repeats"] = 1 if rng.random() < 0.5 else rng.permutation([0, 1, 1, 1, 2, 2, 3])
    if "blocks" in restrictions:
        options["blocks"] = [2, n_runs - 2]
    if "quotas" in restrictions:
        options["groups"] = list("aaabbcc")
        options["quotas"] = [{"a": 2}, {"a": (None, 1), "b": (1, None)}, {"b": (1, 2), "c": 1}][
            rng.integers(3)
        ]
    if "budget" in restrictions or "free" in restrictions:
        options["cost"] = rng.uniform(1, 3, n_rows)
        options["budget"] = n_runs * options["cost"].mean() * rng.uniform(0.85, 1.05)
    if "free" in restrictions:
        n_runs, options["budget"] = None, min(options["budget"], 8.0)
    return rows, n_runs, options


def check_against_enumeration(name, restrictions, seed, restarts=8):
    """Returns whether the problem had a solution."""
    rng = np.random.default_rng([seed, brute.CRITERIA.index(name), len(restrictions)])
    rows, n_runs, options = random_problem(restrictions, rng)
    criterion, contrasts = brute.criterion_for(name, rows, rng)
    best = brute.least_loss(name, contrasts, rows, n_runs, **options)
    if best == np.inf:
        with pytest.raises((dl.InfeasibleError, dl.NotEstimableError)):
            dl.exact_design(rows, n_runs, criterion, **options)
        return False

    design = dl.exact_design(rows, n_runs, criterion, prove=False, restarts=restarts, **options)
    counts = brute.counts_by_block(design)
    loss = brute.losses(name, contrasts, brute.information(rows, counts, **options))[0]
    all_runs = design.n_runs + len(options.get("existing", []))
    assert brute.allowed(design.counts[None], **options).all()
    assert counts[0].sum(axis=1).tolist() == options.get("blocks", [n_runs or design.n_runs])
    assert design.value == pytest.approx(brute.as_value(name, loss, all_runs), rel=1e-7)
    assert loss == pytest.approx(best, rel=1e-7)
    ratio = design.value / design.bound
    assert design.efficiency == pytest.approx(ratio if name in ("D", "Ds", "E") else 1 / ratio)
    assert 0 < design.efficiency <= 1
    return True


@pytest.mark.parametrize("restrictions", RESTRICTIONS)
@pytest.mark.parametrize("name", brute.CRITERIA)
def test_the_search_finds_the_enumerated_optimum(name, restrictions):
    feasible = []
    while sum(feasible) < 3 and len(feasible) < 5:
        feasible.append(check_against_enumeration(name, restrictions, seed=len(feasible)))
    assert sum(feasible) >= 3


@pytest.mark.parametrize(
    ("name", "restrictions", "seed"),
    [
        ("D", "caps existing blocks quotas budget", 3),
        ("A", "caps existing blocks quotas budget", 4),
        ("c", "free", 3),
        ("Ds", "caps blocks", 3),
        ("G", "budget", 3),
    ],
)
def test_later_seeds_that_reach_rare_paths(name, restrictions, seed):
    check_against_enumeration(name, restrictions, seed, restarts=12)
