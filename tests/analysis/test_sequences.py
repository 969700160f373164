import numpy as np
import pytest
import statsmodels.api as sm

import designlab as dl

RANDOM = np.random.default_rng(0)
FEATURES = np.column_stack([np.ones(25), RANDOM.normal(50, 9, 25), np.resize([1, -1], 25)])
TARGETS, BIAS = FEATURES * [1, 1, 0], np.eye(3)[2:]
RATED = np.repeat(np.arange(20), RANDOM.integers(1, 7, 20))
SCORES = (FEATURES @ [1, 0.02, 0.3] + RANDOM.normal(0, 0.6, 25))[RATED] + RANDOM.normal(
    0, 0.4, len(RATED)
)


def test_estimates_agree_with_statsmodels():
    ours = dl.ConfidenceSequence(FEATURES, RATED, SCORES)
    theirs = sm.MixedLM(SCORES, FEATURES[RATED], groups=RATED).fit(reml=True, gtol=1e-8)
    assert ours.noise**2 == pytest.approx(theirs.scale, rel=1e-3)
    assert ours.individual_sd**2 == pytest.approx(np.asarray(theirs.cov_re)[0, 0], rel=1e-3)
    np.testing.assert_allclose(ours.intervals(np.eye(3))[0], theirs.fe_params, atol=1e-4)
    deviations = [np.asarray(theirs.random_effects.get(row, [0]))[0] for row in range(25)]
    merits = TARGETS @ theirs.fe_params + deviations
    np.testing.assert_allclose(ours.merits(TARGETS), merits, atol=1e-4)
    np.testing.assert_allclose(ours.gaps(TARGETS, 3)[0], merits[3] - merits, atol=1e-4)
    assert ours.assumptions == ()


@pytest.mark.parametrize("stated", ["noise", "individual_sd"])
def test_stating_one_spread_at_its_estimate_leaves_the_other(stated):
    free = dl.ConfidenceSequence(FEATURES, RATED, SCORES)
    half = dl.ConfidenceSequence(FEATURES, RATED, SCORES, **{stated: getattr(free, stated)})
    assert (half.noise, half.individual_sd) == pytest.approx((free.noise, free.individual_sd), 1e-3)
    both = dl.ConfidenceSequence(
        FEATURES, RATED, SCORES, noise=free.noise, individual_sd=free.individual_sd
    )
    widths = [np.ptp(each.intervals(BIAS)[1:]) for each in (both, half, free)]
    assert widths[0] < widths[1] < widths[2] * 1.01


def test_a_fixed_design_gives_robbins_boundary_and_its_student_form():
    sides, scores = np.resize([[1.0], [-1.0]], (60, 1)), np.sin(np.arange(60.0))
    radius = np.log(1 + 60 / 8) + 2 * np.log(1 / (0.4 * 0.05))
    known = dl.ConfidenceSequence(sides, range(60), scores, noise=0.3, individual_sd=0.4)
    estimate, _, high = known.intervals([1], adaptive=False)
    assert high - estimate == pytest.approx(0.5 * np.sqrt(68 / 60**2 * radius))
    unknown = dl.ConfidenceSequence(sides, range(60), scores)
    variance = sm.OLS(scores, sides).fit().scale * 59 * np.expm1(radius / 59)
    high = unknown.intervals([1], adaptive=False)[2]
    assert high - estimate == pytest.approx(np.sqrt(variance * 68 / 60**2))
    assert "nobody has been rated twice" in unknown.assumptions[0]
    assert unknown.noise == pytest.approx(unknown.individual_sd)


@pytest.mark.parametrize(
    ("spreads", "missed"),
    [
        ({"noise": 0.4, "individual_sd": 0.6}, range(3)),
        ({}, range(3)),
        ({"noise": 0.4, "individual_sd": 0}, range(20, 41)),
    ],
)
def test_coverage_when_whoever_most_suggests_a_bias_is_rated_again(spreads, missed):
    random, misses = np.random.default_rng(1), 0
    for _ in range(40):
        merits, rated = random.normal(0, 0.6, 25), np.arange(25)
        scores, has_missed = random.normal(merits, 0.4), False
        for _ in range(3):
            means = np.bincount(rated, scores) / np.bincount(rated)
            again = np.repeat(np.argsort(means * FEATURES[:, 2])[-4:], 10)
            rated, scores = (
                np.append(rated, again),
                np.append(scores, random.normal(merits[again], 0.4)),
            )
            sequence = dl.ConfidenceSequence(FEATURES, rated, scores, **spreads)
            _, low, high = sequence.intervals(BIAS)
            _, lows, highs = sequence.gaps(TARGETS, leader := int(means.argmax()))
            gaps = merits[leader] - merits
            has_missed |= not (
                low[0] <= 0 <= high[0] and (lows <= gaps).all() and (gaps <= highs).all()
            )
        misses += has_missed
    assert misses in missed


@pytest.mark.parametrize(("scale", "shift"), [(1e-40, 0), (1e40, 0), (1, 1e7)])
def test_the_units_of_the_scores_do_not_matter(scale, shift):
    plain = dl.ConfidenceSequence(FEATURES, RATED, SCORES)
    moved = dl.ConfidenceSequence(FEATURES, RATED, SCORES * scale + shift)
    np.testing.assert_allclose(np.divide(moved.intervals(BIAS), scale), plain.intervals(BIAS), 1e-3)


def test_means_with_counts_stand_for_their_ratings():
    counts = np.bincount(RATED)
    means = np.bincount(RATED, SCORES) / counts
    each = dl.ConfidenceSequence(FEATURES, RATED, SCORES, noise=0.4)
    summed = dl.ConfidenceSequence(FEATURES, range(20), means, counts=counts, noise=0.4)
    np.testing.assert_allclose(summed.gaps(TARGETS, 0), each.gaps(TARGETS, 0), 1e-3)


@pytest.mark.parametrize(
    ("rated", "scores", "assumption"),
    [
        ([0, 1, 2] * 9, np.sin(np.arange(27)), "too few different individuals"),
        ([0, 1, 2], [1, 2, 4], "noise cannot be estimated"),
        ([*range(9)] * 2, [4] * 18, "noise cannot be estimated"),
    ],
)
def test_a_spread_that_cannot_be_estimated_yet_sets_no_limit(rated, scores, assumption):
    sequence = dl.ConfidenceSequence(FEATURES, rated, scores)
    estimate, low, high = sequence.intervals(BIAS)
    assert (np.isfinite(estimate[0]), low[0], high[0]) == (True, -np.inf, np.inf)
    assert assumption in sequence.assumptions[0]


def test_no_ratings_and_no_spare_individuals():
    empty = dl.ConfidenceSequence(FEATURES, [], [])
    assert np.isnan(empty.merits(TARGETS)).all()
    assert empty.gaps(TARGETS, 0)[2].tolist() == [0, *[np.inf] * 24]
    few = dl.ConfidenceSequence(FEATURES[:3], [0, 1, 2], [1, 2, 3], noise=1)
    assert few.individual_sd == 0
    assert "assumed not to" in few.assumptions[0]
    assert np.isfinite(few.intervals(BIAS)).all()


@pytest.mark.parametrize("noise", [0.1, 1.5])
def test_a_stated_noise_that_the_repeats_contradict_is_not_trusted(noise):
    stated, free = (dl.ConfidenceSequence(FEATURES, RATED, SCORES, noise=n) for n in (noise, None))
    np.testing.assert_array_equal(stated.intervals(BIAS), free.intervals(BIAS))
    assert "contradict the stated noise" in stated.assumptions[0]


@pytest.mark.parametrize("individual_sd", [None, 0])
@pytest.mark.parametrize("size", range(3, 9))
def test_whole_scores_that_fit_exactly_by_chance_show_nothing(size, individual_sd):
    rows = FEATURES[:, ::2]
    scores = 3.5 + rows[:size, 1] / 2
    sequence = dl.ConfidenceSequence(rows, range(size), scores, individual_sd=individual_sd)
    assert sequence.intervals([0, 1], adaptive=False)[1] < 0


def test_a_small_group_that_strays_more_widens_the_interval_as_the_sandwich_does():
    rows = np.column_stack([np.ones(100), np.where(np.arange(100) < 10, 1, -1)])
    scores = np.sin(np.arange(100.0)) * np.where(rows[:, 1] > 0, 3, 1)
    fit = sm.OLS(scores, rows).fit()
    low, high = dl.ConfidenceSequence(rows, range(100), scores).intervals([0, 1])[1:]
    even = np.sin(np.arange(100.0)) * np.where(rows[:, 1] > 0, 0.5, 1)
    plain = np.ptp(dl.ConfidenceSequence(rows, range(100), even).intervals([0, 1])[1:])
    assert (high - low) / plain == pytest.approx(fit.HC2_se[1] / sm.OLS(even, rows).fit().bse[1])


def test_an_understated_noise_is_not_trusted_beside_a_stated_spread():
    sequence = dl.ConfidenceSequence(FEATURES, RATED, SCORES, noise=0.1, individual_sd=0.6)
    assert 0.3 < sequence.noise < 0.5


def test_whole_scores_that_repeat_by_chance_still_have_noise():
    sequence = dl.ConfidenceSequence(FEATURES, [*range(9), 0, 1], [3, 4, 5, 2, 3, 4, 1, 2, 5, 3, 4])
    assert sequence.noise > 0.25


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"rows": [0, 25]}, "rows must be positions"),
        ({"rows": [0, 0.5]}, "rows must be positions"),
        ({"observations": [1]}, "observations"),
        ({"counts": [1, 0]}, "at least 1"),
        ({"noise": 0}, "noise"),
        ({"individual_sd": -1}, "individual_sd"),
    ],
)
def test_bad_arguments_are_named(change, message):
    with pytest.raises(dl.DesignError, match=message):
        dl.ConfidenceSequence(FEATURES, **{"rows": [0, 1], "observations": [1, 2]} | change)
