"""One `Constraints` means the same to weights, to whole runs and to `certify`."""

import numpy as np
import pytest
from pytest import approx

import designlab as dl
from tests.exact import enumeration as brute

ROWS = np.column_stack([np.ones(7), np.random.default_rng(2).normal(size=(7, 2))])
GROUPS, COST = list("aaabbcc"), np.array([1, 2, 3, 1.5, 2.5, 1, 2])
FLOORS = np.array([0, 0.1, 0, 0.3, 0, 0, 0])
CASES = {
    "shares": {"groups": GROUPS, "quotas": {"a": 0.5, "b": (0.2, 0.6)}},
    "max_weight": {"max_weight": 0.3},
    "min_weight": {"min_weight": FLOORS},
    "one design": {"min_weight": np.array([2, 1, 0, 1, 1, 1, 0]) / 6},
    "prior": {"prior": np.diag([0.5, 3.0, 0.0])},
    "all": {
        "min_weight": FLOORS,
        "max_repeats": 2,
        "groups": GROUPS,
        "quotas": {"c": (0.1, None), "b": (None, 0.5)},
        "cost": COST,
        "budget": 10.2,
        "existing": ROWS[:1],
        "prior": 0.1 * np.eye(3),
    },
}


def meets(counts, fields):
    shares, keep = counts / 6, brute.allowed(counts, **fields | {"quotas": None})
    keep &= ((shares >= fields.get("min_weight", 0)) & (shares <= fields.get("max_weight", 1))).all(
        1
    )
    for label, quota in fields.get("quotas", {}).items():
        low, high = quota if isinstance(quota, tuple) else (quota, quota)
        share = counts[:, np.array(GROUPS) == label].sum(axis=1) / 6
        keep &= (share >= (low or 0)) & (share <= (high or 1))
    return keep


@pytest.mark.parametrize("fields", CASES.values(), ids=CASES)
@pytest.mark.parametrize("name", ["D", "A", "G", "E", "c"])
def test_whole_runs_under_constraints_are_the_enumerated_best(name, fields):
    criterion, contrasts = brute.criterion_for(name, ROWS, np.random.default_rng(0))
    constraints = dl.Constraints(n_runs=6, **fields)
    design = dl.exact_design(ROWS, None, criterion, constraints=constraints, restarts=12)

    def losses(counts):
        matrices = brute.information(ROWS, counts[:, None], **fields) + fields.get("prior", 0)
        return brute.losses(name, contrasts, matrices)

    counts = brute.all_counts(7, 6)
    best = losses(counts[meets(counts, fields)]).min()
    assert meets(design.counts[None], fields).all()
    assert losses(design.counts[None])[0] == approx(best, rel=1e-8)
    assert design.value == approx(brute.as_value(name, best, 6 + len(fields.get("existing", ()))))
    graded = dl.certify(ROWS, design, criterion, constraints=constraints)
    assert graded.value == approx(design.value)
    # Rounding the bounds inward can only tighten the proof.
    assert graded.efficiency - 1e-5 <= design.efficiency <= 1


def test_the_options_are_a_shorthand():
    options = {"max_repeats": 2, "groups": GROUPS, "cost": COST, "budget": 11, "existing": ROWS[:2]}
    short = dl.exact_design(ROWS, 6, quotas={"a": (2, 3)}, **options)
    whole = dl.exact_design(
        ROWS, 6, constraints=dl.Constraints(quotas={"a": (1 / 3, 0.5)}, **options)
    )
    assert (short.counts.tolist(), short.bound) == (whole.counts.tolist(), whole.bound)


@pytest.mark.parametrize(
    ("options", "fields", "message"),
    [
        ({}, {"n_runs": 5}, "n_runs is given both"),
        ({"max_repeats": 1}, {"max_repeats": 2}, "max_repeats is given both"),
        ({}, {"inequalities": (COST, 2.0)}, "cannot keep to row 0 of the inequalities"),
        ({}, {"groups": GROUPS, "quotas": {"a": 0.25}}, "1.5 runs, which is no whole number"),
        ({}, {"min_weight": 0.01}, "min_weight asks for 7"),
        ({}, {"min_weight": [5 / 6, 0, 0, 0, 0, 0, 0]}, "the 5 runs that min_weight.*too few runs"),
        ({"blocks": [3, 3]}, {"prior": np.eye(3)}, "blocks do not go with a prior"),
    ],
)
def test_what_whole_runs_cannot_honour_is_refused(options, fields, message):
    with pytest.raises(dl.DesignError, match=message):
        dl.exact_design(ROWS, 6, constraints=dl.Constraints(**fields), **options)


@pytest.mark.parametrize("name", brute.CRITERIA)
@pytest.mark.parametrize("existing", [None, ROWS[[0, 0, 1]]], ids=["new", "added"])
@pytest.mark.parametrize("rows", [ROWS, ROWS[:, 1:]], ids=["intercept", "none"])
def test_certify_grades_a_design_in_its_blocks(name, existing, rows):
    existing = None if existing is None else existing[:, -rows.shape[1] :]
    criterion, contrasts = brute.criterion_for(name, rows, np.random.default_rng(0))
    options = {"blocks": [2, 3], "existing": existing}
    design = dl.exact_design(rows, None, restarts=2, **options)
    graded = dl.certify(rows, design, criterion, constraints=dl.Constraints(existing=existing))
    loss = brute.losses(
        name, contrasts, brute.information(rows, brute.counts_by_block(design), **options)
    )[0]
    assert graded.value == approx(brute.as_value(name, loss, 5 if existing is None else 8))
    assert (
        0 < graded.efficiency <= brute.least_loss(name, contrasts, rows, 5, **options) / loss + 1e-9
    )
