"""`verify` agrees with honest results, and gives no false figure for dishonest ones."""

import itertools
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

import designlab as dl
from designlab import testing
from designlab.testing import verify
from tests.oracles import covariance, information, quadratic

ROWS = np.random.default_rng(0).standard_normal((12, 3))
CONTRASTS = np.array([[1.0, -1, 0], [0, 1, 2]])
GROUPS, COST = np.arange(12) % 3, 1.0 + np.arange(12) % 4
TOY = np.array([[1.0, 0, 1], [0, 1, -1], [-1, 0, 1]])
CRITERIA = {
    **{letter: letter for letter in "DGAIE"},
    "c": dl.COptimal(CONTRASTS[0]),
    "L": dl.LOptimal(CONTRASTS),
    "Ds": dl.DsOptimal(CONTRASTS),
    "region": dl.IOptimal(ROWS[:5]),
    "minimax": dl.MinimaxVariance(CONTRASTS),
    "pairs": dl.MinimaxVariance(pairwise=True),
    "phi": dl.PhiOptimal(2.5),
}
CONSTRAINTS = {
    "bounds": {"min_weight": 0.01, "max_weight": 0.15},
    "quotas": {"groups": GROUPS, "quotas": {0: (0.6, None), 1: 0.1}},
    "linear": {"equalities": (COST, 2.5), "inequalities": ([GROUPS], [0.5])},
    "budget": {"n_runs": 10, "cost": COST, "budget": 15},
    "in hand": {"n_runs": 9, "existing": CONTRASTS, "prior": np.diag([3, 0, 1]), "max_repeats": 1},
    "free size": {"cost": COST, "budget": 15, "groups": GROUPS, "quotas": {2: (0.5, 0.9)}},
}


def assert_confirmed(rows, design, *criterion, **options):
    assert design.efficiency - 1e-9 <= verify(rows, design, *criterion, **options) <= 1


def with_proof(design, **changes):
    return replace(design, certificate=replace(design.certificate, **changes))


@pytest.mark.parametrize("name", CRITERIA)
def test_every_criterion_under_every_constraint(name):
    for options in [{}, *CONSTRAINTS.values()]:
        constraints = dl.Constraints(**options)
        design = dl.optimal_design(ROWS, CRITERIA[name], constraints=constraints)
        assert_confirmed(ROWS, design, CRITERIA[name], constraints=constraints)


@pytest.mark.parametrize("name", CRITERIA)
def test_no_witness_raises_the_figure_above_the_truth(name):
    """The value is a ratio to the optimum's, which no design, and so no solver, can pass."""
    rng, criterion = np.random.default_rng(1), CRITERIA[name]
    for constraints in (None, dl.Constraints(groups=GROUPS, quotas={0: (0.3, 0.4)})):
        graded = dl.certify(ROWS, np.ones(12), criterion, constraints=constraints)
        ratio = graded.value / dl.optimal_design(ROWS, criterion, constraints=constraints).value
        truth, witness = min(ratio, 1 / ratio), graded.certificate.witness
        honest = verify(ROWS, graded, criterion, constraints=constraints)
        assert truth - 2e-6 <= honest <= truth + 1e-12
        for size in (1e-3, 1):
            forged = 7 * (witness + size * rng.standard_normal(witness.shape))
            # With no bound stated there is none to contradict, so a figure must come back.
            claim = with_proof(graded, witness=forged, peak=1e-9, bound=np.nan)
            claim = replace(claim, efficiency=1.0)
            assert verify(ROWS, claim, criterion, constraints=constraints) <= truth + 1e-12


@pytest.mark.parametrize(
    ("criterion", "truth"),
    [("D", Fraction(4, 5)), ("G", Fraction(2, 5)), ("E", Fraction(2, 5)), ("A", Fraction(16, 25))],
)
def test_the_figure_is_rounded_down_from_an_exact_answer(criterion, truth):
    assert truth - 1e-9 < verify(np.eye(2), dl.certify(np.eye(2), [1, 4], criterion), criterion)
    assert verify(np.eye(2), dl.certify(np.eye(2), [1, 4], criterion), criterion) <= truth


@pytest.mark.parametrize("name", ["G", "minimax", "pairs", "c", "Ds", "I"])
def test_forged_contrasts_prove_nothing(name):
    capped = dl.Constraints(max_weight=0.5)
    graded = dl.certify(ROWS, np.ones(12), CRITERIA[name], constraints=capped)
    forged = with_proof(graded, contrasts=3 * graded.certificate.contrasts)
    assert verify(ROWS, forged, CRITERIA[name], constraints=capped) <= graded.efficiency + 1e-6


def test_a_tampered_result_is_refused():
    design = dl.optimal_design(ROWS)
    weights, witness = design.support_weights, design.certificate.witness
    for forged, cause in [
        (replace(design, value=design.value * 1.0001), "its value is"),
        (replace(design, support_weights=weights[::-1]), "its value is"),
        (replace(design, support_weights=weights - 0.1), "negative weight"),
        (with_proof(design, witness=witness * [1, 1, 2]), "its witness proves only"),
        (with_proof(design, witness=witness[:2]), "its witness proves none"),
        (with_proof(design, witness=witness * np.nan), "finite numbers"),
        (with_proof(design, bound=design.value / 2), "its bound is"),
    ]:
        with pytest.raises(dl.DesignError, match=cause):
            verify(ROWS, forged)
    heavy = replace(design, support_weights=2 * weights, value=2 * design.value)
    with pytest.raises(dl.DesignError, match="its value is"):
        verify(ROWS, heavy)


@pytest.mark.parametrize("options", CONSTRAINTS.values(), ids=CONSTRAINTS)
def test_constraints_are_neither_dropped_nor_added(options):
    constraints = dl.Constraints(**options)
    with pytest.raises(dl.DesignError, match="another question"):
        verify(ROWS, dl.optimal_design(ROWS, constraints=constraints))
    sized = dl.Constraints(n_runs=constraints.n_runs)
    with pytest.raises(dl.InfeasibleError, match="the design breaks"):
        verify(ROWS, dl.optimal_design(ROWS, constraints=sized), constraints=constraints)


def test_a_limit_gives_way_only_to_rounding():
    design = dl.optimal_design(np.eye(3))
    assert verify(np.eye(3), design, constraints=dl.Constraints(max_weight=1 / 3)) == approx(1)
    with pytest.raises(dl.InfeasibleError, match="max_weight"):
        verify(np.eye(3), design, constraints=dl.Constraints(max_weight=1 / 3 - 1e-8))
    capped = dl.Constraints(max_weight=[1, 0.5 - 5e-10])
    over = dl.certify([[1], [2]], [1, 1], constraints=capped)
    assert verify([[1], [2]], over, constraints=capped) <= 1


def test_a_budget_that_the_caps_leave_unspent():
    constraints = dl.Constraints(cost=COST, budget=100, max_repeats=1)
    design = dl.optimal_design(ROWS, constraints=constraints)
    assert_confirmed(ROWS, design, constraints=constraints)


def test_other_questions_are_refused():
    class Trace(dl.SmoothCriterion):
        value, gradient = staticmethod(np.trace), staticmethod(np.ones_like)

    design, single = dl.optimal_design(ROWS), dl.optimal_design(ROWS, CRITERIA["c"])
    wide, delta = np.eye(41), dl.delta_optimal_design(TOY, [1, 1, 1])
    long = np.resize(ROWS, (600, 3))
    for cause, *arguments in [
        ("its criterion is D, not A", ROWS, design, "A"),
        ("its value is", ROWS, single, dl.COptimal(CONTRASTS[1])),
        ("its value is", ROWS[::-1], design),
        ("it has 12 candidates", ROWS[1:], design),
        ("Trace is not one", ROWS, design, Trace()),
        ("certify makes a Design", ROWS, design.weights),
        ("at most 40 columns", wide, dl.optimal_design(wide)),
        ("pairwise differences have 179,700", long, dl.optimal_design(long), CRITERIA["pairs"]),
        ("has no criterion", TOY, delta, "A"),
        ("variance 1", 2 * TOY, delta),
    ]:
        with pytest.raises(dl.DesignError, match=cause):
            verify(*arguments)


def test_singular_designs_and_relations_that_rounding_hides():
    line = quadratic(np.linspace(-1, 1, 21), 1)
    for criterion in (dl.COptimal((line[3] + line[17]) / 3), dl.DsOptimal(line[[3, 14]] / 7)):
        design = dl.optimal_design(line, criterion)
        assert_confirmed(line, design, criterion)
    assert verify(line, dl.certify(line, np.eye(21)[0])) == 0
    at_one = dl.certify(line, np.eye(21)[3], dl.COptimal(line[3] / 3))
    assert_confirmed(line, at_one, dl.COptimal(line[3] / 3))
    with pytest.raises(dl.DesignError, match="here it is inf"):
        verify(line, at_one, dl.COptimal(line[3] / 3 + [0, 0, 1e-10]))

    aliased = np.column_stack([ROWS, ROWS @ [0.1, 0.2, 0.7]])
    prior = dl.Constraints(prior=np.outer(aliased[0], aliased[0]))
    for criterion, constraints in itertools.product("DGI", (None, prior)):
        design = dl.optimal_design(aliased, criterion, constraints=constraints)
        assert_confirmed(aliased, design, criterion, constraints=constraints)


def test_a_witness_cannot_lean_on_the_last_digit_of_an_aliased_column():
    rows = [[1, 1], [2, 2 + 2**-51]]
    forged = with_proof(dl.certify(rows, [1, 0]), witness=np.array([[1 + 2.0**51, -(2.0**51)]]))
    assert verify(rows, forged) == approx(1 / 4)


@pytest.mark.filterwarnings("ignore:.*rounding:designlab.DesignWarning")
def test_a_prior_that_rounding_left_indefinite():
    for weights, row in zip(np.eye(12), ROWS, strict=True):
        constraints, criterion = dl.Constraints(prior=np.outer(row, row)), dl.COptimal(row)
        design = dl.certify(ROWS, weights, criterion, constraints=constraints)
        assert_confirmed(ROWS, design, criterion, constraints=constraints)
    with pytest.raises(dl.DesignError, match="semidefinite"):
        verify(ROWS, design, criterion, constraints=dl.Constraints(prior=1 - np.eye(3)))


def test_text_frames_and_earlier_results():
    grid = dl.Candidates.from_factors({"t": "150:200:5", "c": ["A", "B"]}, "quadratic")
    settings_, first = grid.settings([0, 3, 9]), dl.certify(grid, [2] + [1] * 9)
    named = pd.Series(np.arange(grid.shape[1]), grid.terms)[::-1]
    earlier = dl.optimal_design(grid, constraints=dl.Constraints(n_runs=10, min_weight=0.1))
    for criterion, existing in [
        (dl.IOptimal("box"), settings_),
        (dl.LOptimal(["t", "c[B] - t"]), settings_.to_dict("list")),
        (dl.MinimaxVariance(settings_), earlier),
        (dl.COptimal(named), None),
    ]:
        constraints = dl.Constraints(n_runs=6, existing=existing)
        design = dl.optimal_design(grid, criterion, constraints=constraints)
        assert_confirmed(grid, design, criterion, constraints=constraints)
    assert_confirmed(grid, first)


def test_whole_runs_are_graded_against_their_relaxation():
    rows, groups = ROWS[:6], GROUPS[:6]
    constraints = dl.Constraints(max_weight=0.5, groups=groups, quotas={0: (0.3, 0.7)})
    design = dl.exact_design(rows, 5, "A", constraints=constraints, restarts=2)
    rivals = [
        covariance(information(rows, counts), np.eye(3)).trace()
        for counts in itertools.product(range(3), repeat=6)
        if sum(counts) == 5 and counts[0] + counts[3] in (2, 3)
    ]
    figure = verify(rows, design, "A", constraints=constraints)
    assert figure == approx(design.relaxation.certificate.bound / design.value, abs=1e-9)
    assert figure <= 5 * min(rivals) / design.value
    with pytest.raises(dl.InfeasibleError, match="max_repeats"):
        verify(rows, design, "A", constraints=dl.Constraints(max_repeats=design.counts.max() - 1))
    with pytest.raises(dl.DesignError, match="in blocks"):
        verify(ROWS, dl.exact_design(ROWS, None, blocks=[3, 3], restarts=2))


@given(testing.candidates(hard=True) | testing.candidates(full_rank=False), st.sampled_from("DGI"))
def test_hard_candidates_lose_only_the_rounding_of_the_witness(rows, criterion):
    design = dl.optimal_design(rows, criterion)
    assert design.efficiency - 1e-5 <= verify(rows, design, criterion) <= 1


@given(testing.biased_actions(), st.booleans(), st.data())
def test_delta_optimal_designs(features, hard, data):
    gaps = data.draw(testing.gaps(len(features), hard=hard))
    assert_confirmed(features, dl.delta_optimal_design(features, gaps))


@settings(max_examples=10)
@given(testing.biased_actions())
def test_kappa_star(features):
    assert_confirmed(features, dl.kappa_star(features))


def test_bias_designs_on_relations_that_rounding_hides():
    aliased = np.column_stack([ROWS[:, :2], ROWS[:, :2] @ [0.3, 0.7], np.sign(ROWS[:, 2])])
    assert_confirmed(aliased, dl.kappa_star(aliased))
    # The free actions lie on a line in decimals, but as floats they would identify the bias.
    features = np.array([[0.1, 0.9, 1], [0.2, 0.8, 1], [0.3, 0.7, 1], [1, 1, -1]])
    assert_confirmed(features, dl.delta_optimal_design(features, [0, 0, 0, 1]))


def test_a_wasteful_delta_design_cannot_be_passed_off():
    design = dl.delta_optimal_design(TOY, [0, 0.2, 2], target=[1, 0, 2], gap_floor=0.1)
    assert_confirmed(TOY, design)
    runs = np.ones(3) * covariance(information(TOY, np.ones(3)), [1, 0, 2]).item()
    wasteful = replace(design, allocation=runs, cost=runs @ [0.1, 0.2, 2])
    truth, witness = design.kappa / wasteful.cost, design.certificate.witness
    assert verify(TOY, with_proof(wasteful, witness=9 * witness)) == approx(truth)
    assert verify(TOY, with_proof(wasteful, witness=witness + 0.1)) < truth
    with pytest.raises(dl.DesignError, match="its cost is"):
        verify(TOY, replace(wasteful, cost=design.cost))
    # Here a witness that ignores the free action would prove four times κ.
    free = dl.delta_optimal_design(TOY, [0, 0.2, 2])
    forged = with_proof(free, witness=np.array([0, 1, 1.0]))
    assert verify(TOY, forged) <= 1


def test_neither_side_of_kappa_star_can_be_forged():
    found = dl.kappa_star(TOY)
    proof = found.certificate
    for changes in (
        {"parameters": 3 * proof.parameters, "witness": 3 * proof.witness},
        {"probabilities": 3 * proof.probabilities, "witness": 3 * proof.witness},
        {"probabilities": np.eye(len(proof.probabilities))[0]},
    ):
        assert verify(TOY, with_proof(found, **changes)) <= 1
    cheap = replace(with_proof(found, coefficients=proof.coefficients / 2), value=found.value / 2)
    with pytest.raises(dl.DesignError, match="its worst regret is"):
        verify(TOY, cheap)
    with pytest.raises(dl.DesignError, match="variance 1"):
        verify(TOY, replace(cheap, allocation=found.allocation / 2))
