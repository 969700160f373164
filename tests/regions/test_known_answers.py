"""Published designs and theorems."""

import numpy as np
import pytest
from numpy.polynomial import legendre

import designlab as dl
from tests.regions.oracles import cube, cube_lattice, d_value, information, settings, variances


@pytest.mark.parametrize(
    ("k", "n_runs", "borkowski"),
    [
        (2, 6, 0.423123),
        (2, 7, 0.450294),
        (2, 8, 0.456158),
        (2, 9, 0.462241),
        (3, 10, 0.423472),
        (3, 16, 0.458851),
    ],
)
def test_d_on_the_cube(k, n_runs, borkowski):
    candidates = cube(k)
    design = dl.exact_design(candidates, n_runs)
    assert design.value == pytest.approx(d_value(information(candidates, design)), rel=1e-12)
    assert design.value >= borkowski - 6e-7
    assert design.proof_covers == "region"
    assert design.bound == pytest.approx({2: 0.4745938, 3: 0.4744782}[k], abs=1e-6)


@pytest.mark.parametrize(("k", "n_runs", "borkowski"), [(2, 7, 0.249073), (3, 10, 0.145864)])
def test_i_is_the_mean_over_the_cube(k, n_runs, borkowski):
    candidates = cube(k)
    design = dl.exact_design(candidates, n_runs, "I")
    nodes, weights = legendre.leggauss(3)
    rows = candidates.transform(cube_lattice(k, 3) * nodes[-1])
    shares = np.prod(np.meshgrid(*[weights / 2] * k), axis=0).ravel()
    assert design.value == pytest.approx(shares @ variances(rows, information(candidates, design)))
    assert 1 / design.value >= borkowski - 6e-7


def test_i_over_a_band_beats_the_commercial_design():
    candidates = cube(3, where="0.2 <= x0 + x1 <= 0.8")
    design = dl.exact_design(candidates, 16, "I", restarts=8)
    draws = cube_lattice(3, 2).iloc[[0] * 400_000] * np.random.default_rng(0).uniform(
        -1, 1, (400_000, 3)
    )
    rows = candidates.transform(draws.query("0.2 <= x0 + x1 <= 0.8"))
    assert design.value == pytest.approx(
        variances(rows, information(candidates, design)).mean(), rel=0.004
    )
    assert design.value / 16 < 0.348479


def test_g_is_the_maximum_over_the_square():
    candidates = cube(2)
    design = dl.exact_design(candidates, 9, "G", restarts=16)
    peak = variances(
        candidates.transform(cube_lattice(2, 301)), information(candidates, design)
    ).max()
    assert peak <= design.value * (1 + 1e-12) < peak * (1 + 1e-4)
    assert 0.86342 * 0.999 < design.efficiency <= 6 / peak


@pytest.mark.parametrize("criterion", ["D", "G"])
def test_a_polynomial_is_observed_at_the_roots_of_legendres_derivative(criterion):
    design = dl.optimal_design(dl.Candidates.from_factors({"x": "-1:1"}, "poly(x, 5)"), criterion)
    frame = design.to_frame()
    assert frame["x"].tolist() == pytest.approx(
        [-1, *legendre.Legendre.basis(5).deriv().roots(), 1], abs=1e-4
    )
    assert frame["weight"].tolist() == pytest.approx([1 / 6] * 6, abs=1e-6)
    assert (design.status, design.proof_covers) == ("optimal", "region")


def compartments(t, a, e, s):
    return s * (np.exp(-e * t) - np.exp(-a * t))


@pytest.mark.parametrize(
    ("span", "model", "options", "points"),
    [
        (
            "0:48",
            compartments,
            {"parameters": {"a": 4.298, "e": 0.05884, "s": 21.8}},
            [0.2288, 1.3886, 18.417],
        ),
        ("-5:5", "t", {"family": "logistic", "parameters": [0.9, 0.8]}, [-3.05426, 0.80426]),
        ("0:3", lambda t, a, b: a * t / (b + t), {"parameters": {"a": 1, "b": 2}}, [0.85714, 3]),
        (
            "0:9",
            lambda t, a, b, c: a + b * t / (t + c),
            {"parameters": {"a": 1, "b": 2, "c": 3}},
            [0, 1.8, 9],
        ),
    ],
)
def test_local_designs_find_their_points_and_claim_only_a_grid(span, model, options, points):
    candidates = dl.Candidates.from_factors({"t": span}, model, **options)
    weights = dl.optimal_design(candidates)
    runs = dl.exact_design(candidates, 2 * len(points))
    assert weights.to_frame()["t"].tolist() == pytest.approx(points, abs=3e-4)
    assert settings(runs)["t"].tolist() == pytest.approx(np.repeat(points, 2), rel=5e-3)
    for design in (weights, runs):
        assert (design.proof_covers, design.status) == ("grid", "optimal")
        assert "only a grid with 2,001 values on each range" in str(design)


def test_the_area_under_the_curve_has_a_singular_optimum():
    guess = {"a": 4.298, "e": 0.05884, "s": 21.8}
    candidates = dl.Candidates.from_factors({"t": "0:48"}, compartments, parameters=guess)
    assert round(dl.optimal_design(candidates, dl.COptimal("s * (1/e - 1/a)")).value) == 2194


def test_scheffes_quadratic_is_observed_on_the_lattice_of_halves():
    blends = dl.Candidates.from_mixture(list("abcde"), "quadratic", steps=None)
    design = dl.exact_design(blends, 15)
    assert set(settings(design).to_numpy().ravel()) == {0, 0.5, 1}
    assert (len(design.support), design.status, design.proof_covers) == (15, "optimal", "region")


@pytest.mark.parametrize("k", [4, 10])
def test_the_bound_on_the_cube_is_kiefers(k):
    root = np.sqrt(4 * k**2 + 12 * k + 17)
    u = (k + 3) * (2 * k**2 + 3 * k + 7 + (k - 1) * root) / (4 * (k + 1) * (k + 2) ** 2)
    v = (
        (k + 3)
        * (4 * k**3 + 8 * k**2 + 11 * k - 5 + (2 * k**2 + k + 3) * root)
        / (8 * (k + 2) ** 3 * (k + 1))
    )
    log_det = (
        k * np.log(u)
        + k * (k - 1) / 2 * np.log(v)
        + (k - 1) * np.log(u - v)
        + np.log(u + (k - 1) * v - k * u**2)
    )
    n_terms = (k + 1) * (k + 2) // 2
    bound = dl.exact_design(cube(k), n_terms + 4, restarts=1).bound
    assert 1 <= bound / np.exp(log_det / n_terms) < 1 + 1e-5


def test_a_grid_that_is_too_large_to_list():
    candidates = cube(22, "linear", [10, 20, 30])
    design = dl.exact_design(candidates, 24)
    assert (design.value, design.status) == (pytest.approx(1), "optimal")
    assert set(settings(design).to_numpy().ravel()) == {10, 30}
