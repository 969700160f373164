"""Whole runs for several guesses and rows, and a spacing, against enumeration."""

import numpy as np
import pytest

import designlab as dl
from benchmarks import guess_problems as problems
from designlab.robust import walks
from designlab.testing import verify
from tests.robust.oracles import (
    CRITERIA,
    DOSES,
    SHARES,
    all_counts,
    emax_candidates,
    emax_rows,
    information,
    under_each,
)

EMAX = emax_candidates()
COSTS = np.arange(1.0, 10)
RESTRICTIONS = {
    "none": ({}, lambda counts: True),
    "caps": ({"max_repeats": 1}, lambda counts: counts.max() == 1),
    "quota": ({"groups": DOSES > 10, "quotas": {True: 0.5}}, lambda counts: counts[5:].sum() == 2),
    "budget": ({"cost": COSTS, "budget": 14}, lambda counts: COSTS @ counts <= 14),
    "floor": ({"min_weight": 0.25 * (DOSES == 1)}, lambda counts: counts[1] > 0),
    "spacing": ({"spacing": {"x": 8}}, lambda counts: np.diff(DOSES.repeat(counts)).min() >= 8),
    "both": (
        {"spacing": {"x": 3}, "cost": COSTS, "budget": 19},
        lambda counts: np.diff(DOSES.repeat(counts)).min() >= 3 and COSTS @ counts <= 19,
    ),
}


@pytest.mark.parametrize(
    ("name", "restriction"),
    [*zip(["D", "Ds", "A", "c", "I", "D", "c"], RESTRICTIONS, strict=True), ("c", "none")],
)
def test_the_best_of_all_designs_is_found_and_proven(name, restriction):
    (criterion, contrasts, is_variance) = CRITERIA[name]
    (options, allows) = RESTRICTIONS[restriction]
    given = dl.Constraints(n_runs=4, **options)
    design = dl.exact_design(EMAX, None, criterion, constraints=given, restarts=1, prove=True)
    each = np.array(
        [
            under_each(emax_rows(), c / 4, contrasts, is_variance)
            for c in all_counts(9, 4)
            if allows(c)
        ]
    )
    each = each[each.all(axis=1)]
    best = ((1 / each) @ SHARES).min() if is_variance else (each**SHARES).prod(axis=1).max()
    assert allows(design.counts)
    assert (design.value, design.status) == (pytest.approx(best), "optimal")
    relaxed = design.relaxation.value / design.value
    assert verify(EMAX, design, criterion, constraints=given) == pytest.approx(
        min(relaxed, 1 / relaxed), abs=1e-5
    )


def test_the_least_efficiency_in_whole_runs():
    design = dl.exact_design(EMAX, 4, dl.Maximin("D"), restarts=8)
    optima = [dl.optimal_design(rows[:, 0]).value for rows in emax_rows()]
    best = max((under_each(emax_rows(), counts / 4) / optima).min() for counts in all_counts(9, 4))
    assert (design.value, design.status) == (pytest.approx(best, rel=2e-6), "optimal")
    assert design.by_guess["efficiency"].min() == pytest.approx(design.value)


@pytest.mark.parametrize("name", ["D", "Ds", "A"])
def test_the_search_alone_finds_the_best_with_several_rows(name):
    blocks = np.random.default_rng(2).standard_normal((12, 2, 3))
    contrasts = {"D": None, "Ds": np.eye(3)[:2], "A": np.eye(3)}[name]
    criterion = dl.DsOptimal(contrasts) if name == "Ds" else name
    best = max(
        information(blocks, counts / 3, contrasts, name == "A") for counts in all_counts(12, 3)
    )
    design = dl.exact_design(blocks, 3, criterion, restarts=8, prove=False)
    assert design.value == pytest.approx(1 / best if name == "A" else best)
    assert design.nodes == 0


def test_the_proof_finds_what_a_broken_search_misses(monkeypatch):
    best = dl.exact_design(EMAX, 5, restarts=8)
    monkeypatch.setattr(walks.Arena, "annealed", lambda self, starts, *_: 0 * starts)
    assert dl.exact_design(EMAX, 5).counts.tolist() == best.counts.tolist()


@pytest.mark.parametrize("prove", [False, True])
def test_a_budget_alone_decides_the_number_of_runs(prove):
    design = dl.exact_design(
        EMAX, None, cost=COSTS, budget=13, restarts=1 if prove else 8, prove=prove
    )
    affordable = [c for n_runs in range(3, 7) for c in all_counts(9, n_runs) if COSTS @ c <= 13]
    best = max(np.prod(under_each(emax_rows(), counts) ** SHARES) for counts in affordable)
    assert design.value * design.n_runs == pytest.approx(best)
    assert design.cost <= 13
    assert (design.status == "optimal") == prove


def test_published_values():
    assert dl.exact_design(problems.two_species(), 2, restarts=1).to_frame()["t"].tolist() == [
        1.5,
        6.5,
    ]
    assert 1 / (9 * dl.exact_design(problems.choice_sets(), 9).value) < 0.278421
    assert dl.exact_design(problems.four_models("0:500"), 20, dl.Maximin("D")).value > 0.84198


def test_a_seed_repeats_and_more_restarts_are_never_worse():
    blocks = np.random.default_rng(3).standard_normal((300, 2, 8))
    values = [
        dl.exact_design(blocks, 5, restarts=n, rng=4, prove=False).value for n in (1, 5, 12, 12)
    ]
    assert values == sorted(values)
    assert values[-1] == values[-2]


def test_a_million_runs_are_the_rounded_weights():
    design = dl.exact_design(EMAX, 10**6)
    assert (design.status, design.restarts) == ("optimal", 0)


def test_a_spacing_on_a_line_packs_the_runs_at_its_ends():
    line = dl.Candidates.from_factors({"t": "0:1"}, "t")
    design = dl.exact_design(line, 6, spacing={"t": 0.1}, restarts=8)
    assert design.to_frame()["t"].tolist() == [0, 0.1, 0.2, 0.8, 0.9, 1]
    assert (design.status, design.proof_covers) == ("optimal", "grid")
    assert verify(line, design, constraints=dl.Constraints(spacing={"t": 0.1})) > 1 - 1e-6
    with pytest.raises(dl.InfeasibleError, match="breaks the spacing"):
        verify(line, design, constraints=dl.Constraints(spacing={"t": 0.11}))
    with pytest.raises(dl.InfeasibleError, match="only 6 runs fit"):
        dl.exact_design(EMAX, 7, spacing={"x": 4})


def test_ctrl_c_gives_the_best_design_so_far(monkeypatch):
    annealed = walks.Arena.annealed

    def interrupted(arena, starts, fallback, n_steps, *others):
        if n_steps:
            raise KeyboardInterrupt
        return annealed(arena, starts, fallback, n_steps, *others)

    monkeypatch.setattr(walks.Arena, "annealed", interrupted)
    design = dl.exact_design(EMAX, 7)
    assert (design.stopped, design.n_runs) == ("interrupted", 7)
    assert design.efficiency > 0.8


def test_local_optima_keep_the_quotas_as_given_and_not_as_rounded():
    given = dl.Constraints(n_runs=4, groups=DOSES > 10, quotas={True: (0.3, 0.7)})
    for criterion in "D", dl.Maximin("D"):
        design = dl.exact_design(EMAX, None, criterion, constraints=given, restarts=1)
        graded = dl.certify(EMAX, design.counts, criterion, constraints=given)
        assert design.by_guess.to_numpy() == pytest.approx(graded.by_guess.to_numpy(), abs=1e-4)
        assert verify(EMAX, design, criterion, constraints=given) > 0.9


def test_verify_takes_a_spacing_beside_a_lower_quota():
    given = dl.Constraints(n_runs=4, groups=DOSES > 15, quotas={True: (0.75, 1)}, spacing={"x": 1})
    design = dl.exact_design(EMAX, constraints=given, restarts=1)
    assert verify(EMAX, design, constraints=given) == pytest.approx(
        design.value / design.relaxation.value, abs=1e-5
    )


def test_runs_that_only_just_fit_a_range():
    line = dl.Candidates.from_factors({"t": "0:100"}, "t")
    times = dl.exact_design(line, 7, spacing={"t": 16.66}, restarts=1).to_frame()["t"]
    assert np.diff(times).min() > 16.66 - 1e-7


def test_a_loose_tol_ends_the_search_and_sets_the_status():
    design = dl.exact_design(EMAX, 7, tol=0.2)
    assert (design.status, design.stopped, design.nodes) == ("optimal", "tolerance", 0)
    assert 0.8 < design.efficiency < 0.999


def test_the_least_efficiency_under_a_budget_alone_takes_a_capped_free_run():
    limits = dl.Constraints(cost=np.r_[0, np.ones(8)], budget=3, max_repeats=1)
    design = dl.exact_design(EMAX, None, dl.Maximin("D"), constraints=limits, restarts=1)
    assert (design.counts[0], design.counts.sum()) == (1, 4)


def test_runs_are_matched_by_a_factor_that_is_not_in_the_model():
    guesses = dl.Guesses({"a": 1, "k": [0.2, 0.6]})
    factors = {"t": "0:10:11", "site": ["p", "q"]}
    candidates = dl.Candidates.from_factors(factors, "a*exp(-k*t)", parameters=guesses)
    design = dl.exact_design(candidates, 4, max_repeats=1, restarts=1)
    limits = dl.Constraints(n_runs=4, max_repeats=1)
    graded = dl.certify(candidates, design.to_frame(), constraints=limits)
    assert graded.value == pytest.approx(design.value)
