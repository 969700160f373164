import itertools

import numpy as np
import pandas as pd
import pytest

import designlab as dl

WIDTH = np.sqrt(2 * np.log(40))


def variances(rows, counts, ratio):
    """Of the bias, for each row of counts."""
    matrices = np.einsum("ni,ij,ik->njk", counts / (1 + counts * ratio), rows, rows)
    inverses = np.linalg.pinv(matrices, 1e-11, hermitian=True)
    is_estimable = abs((matrices @ inverses)[:, -1, -1] - 1) < 1e-9
    return np.where(is_estimable, inverses[:, -1, -1], np.inf)


def people(count, seed, separation=0.0):
    rng = np.random.default_rng(seed)
    groups = np.resize([-1, 1], count)
    return np.column_stack([np.ones(count), rng.normal(size=count) + separation * groups, groups])


@pytest.mark.parametrize("seed", range(16))
def test_against_enumeration(seed):
    rng, rows, ratio = np.random.default_rng(seed), people(6, seed), [0, 0.05, 1, 9][seed % 4]
    gaps = None if seed % 3 == 0 else rng.random(6) * (np.arange(6) >= seed % 3 - 1)
    plans, most = np.array(list(itertools.product(range(4), repeat=6))), 13 if seed > 11 else None
    reached = variances(rows, plans, ratio)
    wanted, prices = reached[-1] * rng.uniform(1.3, 1.6), np.ones(6) if gaps is None else gaps
    least = (plans @ prices)[(reached <= wanted) & (plans.sum(axis=1) <= (most or 18))].min()
    options = {"individual_sd": 2 * ratio**0.5, "max_repeats": 3, "gaps": gaps, "max_runs": most}
    plan = dl.bias_plan(rows, precision=2 * WIDTH * wanted**0.5, noise=2, **options)
    variance, cost = variances(rows, plan.counts[None], ratio)[0], prices @ plan.counts
    assert variance <= wanted
    assert plan.counts.max() <= 3
    assert plan.n_runs <= (most or 18)
    assert plan.precision == pytest.approx(2 * WIDTH * variance**0.5)
    assert cost == pytest.approx(least)
    assert 0.3 < plan.efficiency <= least / cost + 1e-12


@pytest.mark.parametrize(
    ("spread", "cap", "precision"), [(1e-3, None, 0.01), (0, 10**6, 0.003), (0.3, None, 0.3)]
)
def test_a_large_plan_is_proven_nearly_the_best(spread, cap, precision):
    rows, gaps = people(300, 0, 2), np.random.default_rng(1).uniform(0.1, 1, 300)
    plan = dl.bias_plan(rows, precision=precision, individual_sd=spread, max_repeats=cap, gaps=gaps)
    assert plan.efficiency > 0.998
    assert plan.precision <= precision


def test_groups_that_overlap_are_rated_once_each():
    plan = dl.bias_plan(people(500, 0), precision=0.1, noise=0.5, individual_sd=0.5)
    assert plan.n_runs == np.ceil(0.5 * (WIDTH / 0.1) ** 2) == len(plan.support)
    assert plan.status == "optimal"


@pytest.mark.parametrize("cap", [None, 2])
def test_a_precision_out_of_reach_is_refused_with_the_best(cap):
    rows, options = people(30, 0), {"individual_sd": 0.5, "max_repeats": cap}
    with pytest.raises(dl.InfeasibleError, match="30 individuals") as refusal:
        dl.bias_plan(rows, precision=0.1, **options)
    best = float(str(refusal.value).split("±")[1].split()[0].rstrip("."))
    variance = np.linalg.inv(rows.T @ rows)[-1, -1] * (0.25 + (1 / cap if cap else 0))
    assert best == pytest.approx(WIDTH * variance**0.5, rel=1e-3)
    assert dl.bias_plan(rows, precision=best, **options).precision <= best


def test_the_plain_plan_says_what_it_assumes():
    plan = dl.bias_plan(rows := people(30, 0, 2), precision=0.3)
    straying = WIDTH * variances(rows, plan.counts[None], 1)[0] ** 0.5
    assert f"rests on {len(plan.support)} of them" in str(plan)
    assert f"±{straying:.4g}" in str(plan)


def test_the_sheet_tells_fit_who_is_who():
    rows, rng = people(20, 0), np.random.default_rng(0)
    table = pd.DataFrame({"x": rows[:, 1], "z": rows[:, 2], "name": list("abcdefghijklmnopqrst")})
    candidates = dl.Candidates.from_table(table, "x + z")
    plan = dl.bias_plan(rows, precision=0.75, individual_sd=1)
    sheet = dl.run_sheet(plan, candidates=candidates)
    sheet["response"] = 2 * rng.normal(size=21)[sheet["source_row"]] + rng.normal(size=len(sheet))
    unasked, named, plain = (
        dl.fit_model(candidates, sheet, random=r) for r in (None, ["name"], [])
    )
    pd.testing.assert_frame_equal(unasked.coefficients, named.coefficients)
    assert named.coefficients["df"]["z"] < 19 < plain.residual_df
    assert named.variance_components["name"] > 1
    others = sheet.assign(individual=21 - sheet["individual"])
    with pytest.raises(dl.DesignError, match="tells people apart"):
        dl.fit_model(candidates, dl.pool_sheets(candidates, {"a": sheet, "b": others}))
    with pytest.warns(dl.DesignWarning, match="--random individual"):
        dl.fit_model(candidates, sheet.drop(columns="source_row"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"individual_sd": -1}, "individual_sd"),
        ({"individual_sd": np.nan}, "individual_sd"),
        ({"max_repeats": 1.5}, "max_repeats"),
        ({"individual_sd": 0.1, "worst_case": True}, "worst_case"),
        ({"individual_sd": 0.1, "max_runs": 5}, "at least 30"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(dl.DesignError, match=message):
        dl.bias_plan(people(60, 0), precision=0.5, **options)
