import math

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import bandits
import designlab as dl
from bandits import Batch, Instance
from tests.bandits.worlds import TOY


@pytest.mark.parametrize("sign", [1, -1])
def test_the_toy_hides_its_best_action(sign):
    instance = Instance.toy(0.2, sign=sign)
    assert instance.mean_feedback[:2] == pytest.approx([0.5, 0.5])
    assert sorted(instance.gaps[:2]) == pytest.approx([0, 0.2])
    assert instance.best == (0 if sign == 1 else 1)


def test_the_later_label_gets_plus_omega():
    instance = Instance(TOY[0], ["men", "women", "men"], [0, 0], 0.25)
    assert instance.mean_feedback.tolist() == [-0.25, 0.25, -0.25]


@pytest.mark.parametrize("separation", [0, 0.3, 0.9])
def test_a_random_instance_has_the_chosen_separation(separation):
    instance = Instance.random(8, 3, separation=separation, rng=4)
    assert dl.kappa_star(instance.features).separation == pytest.approx(separation, abs=1e-6)
    assert np.abs(instance.rewards).max() == pytest.approx(1)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Instance(*TOY, [1, 2, 3], 0), "gamma"),
        (lambda: Instance(TOY[0], list("abc"), [1, 2], 0.5), "one bias for each"),
        (lambda: Instance(TOY[0], list("abc"), [1, 2], [1, 1, 1]), "summing to 0"),
        (lambda: Instance.toy(noise_model="cauchy"), "noise_model"),
        (lambda: Instance.toy(noise_model="residuals"), "residuals to draw from"),
        (lambda: Instance.random(separation=1), "separation"),
    ],
)
def test_bad_instances_are_refused(make, message):
    with pytest.raises(dl.DesignError, match=message):
        make()


@pytest.fixture
def table():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"years": random.integers(0, 9, 80), "team": random.choice(["x", "y"], 80)}
    )
    frame["pay"] = 900 + 30 * frame["years"] + 40 * (frame["team"] == "y")
    frame["pay"] += 25 * random.standard_normal(80)
    return frame


def test_a_table_instance_agrees_with_statsmodels(table):
    instance = Instance.from_table(table, outcome="pay", group="team", model="years")
    fit = smf.ols("pay ~ years + team", table).fit()
    half_range = fit.params["years"] * 8 / 2
    distinct = table.drop_duplicates(["years", "team"])
    np.testing.assert_allclose(instance.mean_feedback, fit.predict(distinct) / half_range)
    assert instance.omega == pytest.approx(fit.params["team[T.y]"] / 2 / half_range)
    assert instance.noise == pytest.approx(math.sqrt(fit.scale) / half_range)
    assert np.ptp(instance.rewards) == pytest.approx(2)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"outcome": "wage"}, "no column 'wage'"),
        ({"outcome": "team", "group": "years"}, "team"),
        ({"group": "side"}, "no column 'side'"),
        ({"model": "years + team"}, "team"),
        ({"model": "years + pay"}, "pay"),
    ],
)
def test_a_bad_table_model_is_refused(table, change, message):
    with pytest.raises(dl.DesignError, match=message):
        Instance.from_table(table, **{"outcome": "pay", "group": "team", "model": "years"} | change)


@pytest.mark.parametrize("model", ["gaussian", "bounded", "residuals"])
@pytest.mark.parametrize("count", [1, 10**15])
def test_sums_have_the_right_mean_and_variance(model, count):
    residuals = [0, 0, 0, 1, 9] if model == "residuals" else None
    instance = Instance(
        np.ones((4000, 1)), [0] * 4000, [0.25], 0, noise=2, noise_model=model, residuals=residuals
    )
    sums = bandits.Environment(instance, rng=0).pull(Batch(range(4000), [count] * 4000))
    errors = (sums - 0.25 * count) / (2 * math.sqrt(count))
    assert (errors.mean(), errors.std()) == pytest.approx((0, 1), abs=0.05)
    if count == 1:
        assert len(set(sums)) == {"gaussian": 4000, "bounded": 2, "residuals": 3}[model]


def test_the_guarantees_of_the_toy_by_hand():
    horizon, log = 10**9, math.log(10**9)
    rates = bandits.guarantees(Instance.toy(0.1), horizon)
    kappa = (0.1**0.5 + 1.1**0.5) ** 2 / 4
    assert (rates.min_gap, rates.group_gap, rates.kappa_star) == pytest.approx((0.1, 0.1, 2))
    assert rates.epsilon == pytest.approx((2 * log / horizon) ** (1 / 3))
    assert rates.kappa == pytest.approx(kappa)
    assert rates.worst_case == pytest.approx((2 * log) ** (1 / 3) * 1e6)
    assert rates.given_gaps == pytest.approx((2 / 0.1 + kappa / 0.01) * log)
    assert rates.unbiased_worst_case == pytest.approx(math.sqrt(2e9 * math.log(3e9)))
    assert rates.dominant == "bias"
    assert bandits.guarantees(Instance.toy(0.9), horizon).dominant == "ordinary"
    assert "up to constants" in str(rates)


def test_the_guarantees_scale_with_the_rewards():
    plain = bandits.guarantees(Instance(*TOY, [0.55, 0.45], 0), 1000)
    scaled = bandits.guarantees(Instance(*TOY, [5.5, 4.5], 0, noise=10, max_gap=20), 1000)
    for name in "epsilon", "worst_case", "bias_term", "ordinary_term", "unbiased_worst_case":
        assert getattr(scaled, name) == pytest.approx(10 * getattr(plain, name))


def test_the_guarantees_at_the_edges():
    lone = bandits.guarantees(Instance(TOY[0], [1, 1, 1], [1, 0.5], 0), 100)
    assert (lone.group_gap, lone.bias_term, lone.dominant) == (math.inf, 0, "ordinary")
    tied = bandits.guarantees(Instance(*TOY, [0.1 + 0.2, 0.3], 0), 100)
    assert (tied.group_gap, tied.given_gaps) == (0, math.inf)
    assert tied.worst_case < math.inf
    assert bandits.guarantees(Instance(np.eye(2), [0, 1], [1, 0], 0), 100).worst_case == math.inf
    assert bandits.guarantees(Instance(*TOY, [0.5, 0.5], 0), 1).worst_case == 0
