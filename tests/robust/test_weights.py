"""Weights for several guesses and rows, against cvxpy, published values and the local design."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import designlab as dl
from benchmarks import guess_problems as problems
from benchmarks.peers import direct_guesses
from designlab.robust import posing, problem
from designlab.testing import verify
from tests.robust.oracles import (
    CRITERIA,
    DOSES,
    ED50,
    SHARES,
    emax_candidates,
    emax_rows,
    under_each,
)

EMAX = emax_candidates()
BLOCKS = np.random.default_rng(0).standard_normal((25, 2, 4))


def cone_program(guesses, shares=None, contrasts=None, is_variance=False, limits=None):
    """Cone solvers need terms of like size, so each guess is whitened and its contrasts scaled."""
    turns = [np.linalg.inv(np.linalg.qr(rows[:, 0] / 3, "r")) for rows in guesses]
    guesses = [rows @ turn for rows, turn in zip(guesses, turns, strict=True)]
    if contrasts is not None:
        contrasts = np.array(contrasts) @ turns
        sizes = np.linalg.norm(contrasts, axis=(1, 2))
        contrasts = (
            contrasts / sizes[:, None, None] if is_variance else np.linalg.qr(contrasts.mT)[0].mT
        )
        if is_variance and shares is not None:
            shares = shares * sizes**2 / (shares @ sizes**2)
    return direct_guesses.solve(guesses, shares, contrasts, is_variance, limits)


def checked(candidates, criterion="D", constraints=None):
    design = dl.optimal_design(candidates, criterion, constraints=constraints)
    assert design.status == "optimal"
    assert (
        verify(candidates, design, criterion, constraints=constraints) >= design.efficiency - 1e-8
    )
    return design


@pytest.mark.parametrize("is_worst", [False, True])
@pytest.mark.parametrize("name", CRITERIA)
def test_the_value_is_that_of_a_direct_cone_program(name, is_worst):
    criterion, contrasts, is_variance = CRITERIA[name]
    design = checked(EMAX, dl.Maximin(criterion) if is_worst else criterion)
    weights, value = cone_program(emax_rows(), None if is_worst else SHARES, contrasts, is_variance)
    theirs = under_each(emax_rows(), weights.clip(0), contrasts, is_variance)
    if not is_worst:
        value = SHARES @ (1 / theirs) if is_variance else np.prod(theirs**SHARES)
    assert design.value == pytest.approx(value, rel=3e-5)


def test_linear_constraints_and_caps_hold_for_the_local_optima_too():
    given = dl.Constraints(max_weight=0.25, inequalities=([DOSES], [12]))
    design = checked(EMAX, dl.Maximin("D"), given)
    limits = lambda weights: [weights <= 0.25, DOSES @ weights <= 12]  # noqa: E731
    assert design.value == pytest.approx(cone_program(emax_rows(), limits=limits)[1], rel=1e-5)


@pytest.mark.parametrize(
    "options",
    [
        {"n_runs": 6, "existing": pd.DataFrame({"x": [0, 3.3, 3.3]})},
        {"cost": 1 + DOSES / 10, "budget": 50},
        {"min_weight": 0.03, "prior": np.diag([1.0, 0, 0])},
        {"groups": DOSES > 5, "quotas": {True: 0.3, False: 0.7}},
    ],
    ids=lambda options: next(iter(options)),
)
@pytest.mark.parametrize("criterion", ["D", dl.COptimal("ed50")], ids=["D", "c"])
def test_one_guess_given_twice_is_the_local_design(criterion, options):
    given = dl.Constraints(**options)
    local = dl.optimal_design(emax_candidates(ed50=[6], shares=None), criterion, constraints=given)
    twice = emax_candidates(ed50=[6, 6], shares=None)
    design = checked(twice, criterion, given)
    assert local.by_guess is None
    assert (design.value, design.n_runs) == pytest.approx((local.value, local.n_runs), rel=1e-4)
    assert design.by_guess["efficiency"].to_numpy() == pytest.approx(1, abs=1e-4)
    assert checked(twice, dl.Maximin(criterion), given).value == pytest.approx(1, abs=2e-6)


def test_a_singular_optimum_is_found_and_proven():
    x = np.linspace(-1, 1, 21)
    halves = np.vander(x, 3)[:, None].repeat(2, axis=1) / np.sqrt(2)
    design = checked(halves, dl.COptimal([0, 1, 0]))
    assert (design.value, design.support.tolist()) == (pytest.approx(1), [0, 20])


def test_whitening_does_not_hide_what_a_design_cannot_estimate():
    blocks = np.array([[[1e7, 1e7], [0, 0]], [[1, -1], [0, 0]]])
    assert dl.certify(blocks, [0, 1], "A").status == "not_estimable"
    assert dl.exact_design(blocks, 10, "A", restarts=1).counts.tolist() == [1, 9]


@pytest.mark.parametrize("is_variance", [False, True])
def test_several_rows(is_variance):
    design = checked(BLOCKS, "A" if is_variance else "D")
    contrasts = [np.eye(4)] if is_variance else None
    assert design.value == pytest.approx(
        direct_guesses.solve([BLOCKS], [1], contrasts, is_variance)[1], rel=1e-5
    )
    peak = np.square(BLOCKS @ design.certificate.witness.T).sum(axis=(1, 2)).max()
    assert design.certificate.peak == pytest.approx(peak)


def test_one_row_each_is_a_plain_matrix():
    design = dl.optimal_design(BLOCKS[:, :1], "E")
    assert design.value == dl.optimal_design(BLOCKS[:, 0], "E").value
    assert verify(BLOCKS[:, :1], design, "E") > 1 - 1e-6


def test_several_rows_keep_their_answer_when_ill_scaled_or_of_low_rank():
    plain = dl.optimal_design(BLOCKS)
    mixing = np.diag([1e-6, 1, 1, 1e6]) @ (np.eye(4) + np.diag([0, 1e7, 0], 1))
    assert checked(BLOCKS @ mixing.T).value == pytest.approx(plain.value, rel=1e-6)
    repeated = np.concatenate([BLOCKS, BLOCKS[..., :1]], axis=2)
    assert checked(repeated).value == pytest.approx(plain.value * 2**0.25, rel=1e-6)
    with pytest.raises(dl.NotEstimableError, match="column 0, column 4 cannot be told apart"):
        dl.optimal_design(repeated, "A")


def test_the_efficiency_under_each_guess_is_against_its_own_optimum():
    design = pickle.loads(pickle.dumps(dl.optimal_design(EMAX)))
    best = [dl.optimal_design(rows[:, 0]).value for rows in emax_rows()]
    table = design.by_guess
    assert table[["ed50", "probability"]].to_numpy() == pytest.approx(np.c_[ED50, SHARES])
    assert table["efficiency"].to_numpy() == pytest.approx(
        under_each(emax_rows(), design.weights) / best, abs=3e-5
    )
    assert "at worst" in str(design)
    assert design.quadrature_error is None


def test_published_values():
    sigmoid = dl.optimal_design(problems.sigmoid_emax("0.001:1000", nodes=4))
    assert 4 * np.log(sigmoid.value) == pytest.approx(-12.72082, abs=2e-4)
    assert (len(sigmoid.support), sigmoid.proof_covers, sigmoid.status) == (5, "grid", "optimal")
    assert dl.optimal_design(problems.logit(nodes=9), problems.DOSE_95).value == pytest.approx(
        0.6252608, rel=1e-6
    )
    assert checked(problems.compartments(nodes=5), problems.AREA).value == pytest.approx(
        2463.3, abs=0.1
    )
    assert checked(problems.four_models(), dl.Maximin("D")).value == pytest.approx(0.8538, abs=1e-5)


def test_the_quadrature_error_is_about_the_true_one():
    def decays(nodes):
        guesses = dl.Guesses.uniform({"c0": 1, "k": (0.1, 2)}, nodes=nodes)
        return dl.Candidates.from_factors({"t": "0:10:21"}, "decay", parameters=guesses)

    design = dl.optimal_design(decays(3), "A")
    true_error = abs(dl.certify(decays(60), design, "A").value / design.value - 1)
    assert true_error / 3 < design.quadrature_error < 3 * true_error
    worst = dl.optimal_design(decays(2), dl.Maximin("D"))
    assert worst.by_guess["k"].tolist() == [0.1, 2]
    assert "with the ends" in str(worst)


def test_the_worst_case_over_orders_of_magnitude_holds_between_the_nodes():
    def decays(guesses):
        return dl.Candidates.from_factors(
            {"t": np.geomspace(0.01, 200, 60)}, "exp(-k*t)", parameters=guesses
        )

    design = dl.optimal_design(decays(dl.Guesses.uniform({"k": (0.01, 10)})), dl.Maximin("D"))
    fine = dl.certify(
        decays(dl.Guesses({"k": np.geomspace(0.01, 10, 300)})), design, dl.Maximin("D")
    )
    assert 1 - fine.value / design.value == pytest.approx(design.quadrature_error, abs=0.005)
    assert fine.value > 0.98 * design.value


def test_a_dip_between_the_nodes_is_reported():
    guesses = dl.Guesses.uniform({"a": (-4, 4), "b": 3}, nodes=2)
    options = {"family": "logistic", "parameters": guesses}
    design = dl.optimal_design(
        dl.Candidates.from_factors({"x": "-6:6:49"}, "b * (x - a)", **options), dl.Maximin()
    )
    assert design.quadrature_error > 0.9
    assert "give more" in str(design)


def test_the_worst_of_many_guesses_is_that_of_the_hardest_few():
    many = emax_candidates(ed50=np.geomspace(1, 50, 150), shares=None)
    design = dl.optimal_design(many, dl.Maximin("D"))
    rows = emax_rows(ed50=np.geomspace(1, 50, 150))
    hardest = np.argsort(design.by_guess["efficiency"].to_numpy())[:12]
    assert design.status == "optimal"
    assert design.value == pytest.approx(cone_program([rows[at] for at in hardest])[1], rel=1e-5)


def test_rows_that_do_not_fit_in_memory_give_the_same_design(monkeypatch):
    # Only one candidate tells of the last term, and a sample misses it.
    blocks = np.random.default_rng(1).standard_normal((3000, 2, 4)) * [1, 1, 1, 0]
    blocks[1234, 0, 3] = 1
    curves = emax_candidates(np.linspace(0, 60, 3000))
    cases = (blocks, "D"), (curves, "A"), (curves, dl.Maximin("D"))
    kept = [dl.optimal_design(*case).value for case in cases]
    monkeypatch.setattr(problem, "STORED_ENTRIES", 1)
    scanned = [dl.optimal_design(*case) for case in cases]
    assert [each.value for each in scanned] == pytest.approx(kept, rel=1e-6)
    assert all(each.scans and each.status == "optimal" for each in scanned)


def test_a_region_with_a_condition_beats_a_fine_list_of_it():
    guesses = dl.Guesses([[-1, 1, 2], [0, 2, 0.5], [-2, 1, 1]])
    options = {"where": "a + b <= 3", "family": "logistic", "parameters": guesses, "coding": "raw"}
    region = dl.Candidates.from_factors({"a": "0:3", "b": "0:3"}, "a + b", **options)
    listed = dl.Candidates.from_factors({"a": "0:3:61", "b": "0:3:61"}, "a + b", **options)
    design, value = dl.optimal_design(region), dl.optimal_design(listed).value
    assert value <= design.value <= value * 1.001
    assert design.to_frame().eval("a + b").max() <= 3 + 1e-12
    assert dl.certify(region, design.to_frame()).efficiency > 1 - 1e-6


def test_certify_takes_runs_that_are_not_candidates():
    runs = pd.DataFrame({"x": [0, 3.0, 3, 60]})
    graded = dl.certify(EMAX, runs)
    value = np.prod(under_each(emax_rows(runs["x"]), np.full(4, 0.25)) ** SHARES)
    assert graded.value == pytest.approx(value)
    assert verify(EMAX, graded) == pytest.approx(graded.efficiency, abs=1e-6)
    once, listed = dl.Constraints(max_repeats=1), pd.DataFrame({"x": [0, 2, 7, 60]})
    by_counts = dl.certify(EMAX, np.isin(DOSES, listed["x"]) * 1, constraints=once)
    assert dl.certify(EMAX, listed, constraints=once).efficiency == by_counts.efficiency
    with pytest.raises(dl.InfeasibleError):
        dl.certify(EMAX, listed.replace(2, 7), constraints=once)
    with pytest.raises(dl.DesignError, match="x = 3 is not exactly one of the candidates"):
        dl.certify(EMAX, runs, constraints=once)
    assert dl.certify(EMAX, np.eye(9)[:2].sum(axis=0)).status == "not_estimable"


@pytest.mark.parametrize("criterion", ["D", "A", dl.Maximin("A")], ids=["D", "A", "maximin"])
def test_a_lying_solver_proves_nothing(monkeypatch, criterion):
    true_efficiency = dl.certify(EMAX, np.ones(9), criterion).efficiency
    honest = posing.Inquiry.solved

    def lie(inquiry, posed, start=None):
        found = honest(inquiry, posed, start)
        witness = found.witness * np.array([0.1, 3, 0.5])[:, None, None]
        return replace(found, indices=np.arange(9), weights=np.full(9, 1 / 9), witness=witness)

    monkeypatch.setattr(posing.Inquiry, "solved", lie)
    with pytest.warns(dl.ToleranceWarning):
        assert 0 < dl.optimal_design(EMAX, criterion).efficiency <= true_efficiency < 0.99


def test_verify_notices_another_question_or_a_forged_result():
    design = dl.optimal_design(EMAX, dl.Maximin("D"))
    local = design.certificate._local
    forgeries = [
        (emax_candidates(ed50=ED50 * 1.1), design, dl.Maximin("D")),
        (EMAX, design, "D"),
        (EMAX, design, dl.Maximin("A")),
        (EMAX, replace(design, support_weights=design.support_weights[::-1]), dl.Maximin("D")),
        (emax_candidates(shares=None), dl.optimal_design(EMAX), "D"),
    ]
    poor = replace(design.certificate, _local=local._replace(runs=local.runs[::-1]))
    for forgery in (*forgeries, (EMAX, replace(design, certificate=poor), dl.Maximin("D"))):
        with pytest.raises(dl.DesignError, match="another question"):
            verify(*forgery)


def test_a_guess_under_which_nothing_can_be_estimated_is_named():
    guesses = dl.Guesses({"e0": 0, "emax": [1, -1, 0], "ed50": 5})
    flat = dl.Candidates.from_factors({"x": DOSES}, "emax", parameters=guesses)
    with pytest.raises(dl.NotEstimableError, match=r"emax = 0, ed50 = 5, no design .* of ed50"):
        dl.optimal_design(flat)
    assert checked(flat, dl.COptimal("e0")).value == pytest.approx(1)
    with pytest.raises(dl.DesignError, match="not under the guess e0 = 0, emax = 0"):
        dl.optimal_design(flat, dl.COptimal("ed50 / emax"))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: dl.optimal_design(EMAX, "E"), "must be D, Ds or a sum of variances"),
        (lambda: dl.optimal_design(EMAX, solver="conic"), 'must be "auto"'),
        (lambda: dl.exact_design(EMAX, None, blocks=[3, 3]), "do not go with blocks"),
        (lambda: dl.evaluate_design(EMAX, np.ones(9)), "several guesses"),
        (lambda: np.asarray(EMAX), "no one array"),
        (lambda: dl.exact_design(EMAX, 3, existing=np.eye(3)), "by their settings"),
        (lambda: dl.exact_design(BLOCKS, 3, existing=np.eye(4)), r"shape \(runs, 2, 4\)"),
        (lambda: dl.exact_design(BLOCKS, 1), "at least 2 are needed"),
        (lambda: dl.optimal_design(BLOCKS * np.nan), "NaN"),
        (
            lambda: dl.optimal_design(np.eye(2), constraints=dl.Constraints(spacing={"t": 1})),
            "whole",
        ),
    ],
)
def test_refusals(call, message):
    with pytest.raises(dl.DesignError, match=message):
        call()


def test_an_existing_run_brings_only_the_responses_that_it_has():
    covariance = np.array([[1, 0.6], [0.6, 4]])
    candidates = problems.two_species(covariance=covariance)
    blocks = np.asarray(problems.two_species())
    done = pd.DataFrame({"t": [1.5, 6.5], "A": [0.3, np.nan], "B": [np.nan, 0.4]})
    rows = np.array([blocks[2, 0], blocks[12, 1] / 2])
    design = checked(candidates, "D", dl.Constraints(n_runs=1, existing=done))
    alike = dl.optimal_design(candidates, constraints=dl.Constraints(prior=rows.T @ rows))
    assert 3 * design.value == pytest.approx(alike.value, rel=1e-6)
