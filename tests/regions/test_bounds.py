"""Each bound over a region, against a dense grid and a local search from many starts."""

import itertools
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import optimize

import designlab as dl
from designlab.regions import score
from designlab.regions.cover import Cover
from designlab.regions.squares import by_squares
from tests.regions.oracles import cube, cube_lattice, lattice


class Generated:
    """A polynomial model on a box, a polytope or a bounded simplex, with features of its own."""

    def __init__(self, seed, k):
        rng = np.random.default_rng([seed, k])
        self.names, self.is_blend = [f"x{i}" for i in range(k)], seed % 3 == 2 and k > 1
        self.low = rng.choice([0, 0.02, 0.1], k) if self.is_blend else rng.choice([-1, 0, 3.5], k)
        self.high = self.low + rng.choice([0.55, 0.8] if self.is_blend else [0.5, 2, 40], k)
        inner = self.draws(rng, 200).mean(axis=0)
        self.rows = (
            rng.normal(size=(seed % 3 and 1 + seed % 2, k)) / (self.high - self.low)
        ).round(4)
        self.limits = (self.rows @ inner + rng.choice([0.02, 0.2], len(self.rows))).round(4)
        degree = 3 if k < 3 else 2
        every = [p for p in itertools.product(range(degree + 1), repeat=k) if 0 < sum(p) <= degree]
        if self.is_blend:
            every = [p for p in every if max(p) == 1]
        self.powers = np.array([p for p in every if sum(p) == 1 or rng.random() < 0.7])
        terms = [
            "I(" + " * ".join(f"x{i}**{p}" for i, p in enumerate(each) if p) + ")"
            for each in self.powers
        ]
        where = [
            " + ".join(f"{a} * x{i}" for i, a in enumerate(row)) + f" <= {b}"
            for row, b in zip(self.rows, self.limits, strict=True)
        ]
        ends = dict(zip(self.names, zip(self.low, self.high, strict=True), strict=True))
        options = {"where": where, "coding": "raw"}
        if self.is_blend:
            self.candidates = dl.Candidates.from_mixture(
                self.names, "0 + " + " + ".join(terms), bounds=ends, **options
            )
        else:
            ranges = {name: dl.Range(*pair) for name, pair in ends.items()}
            self.candidates = dl.Candidates.from_factors(ranges, " + ".join(terms), **options)
            self.powers = np.vstack([[0] * k, self.powers])

    def draws(self, rng, count):
        shares = np.clip(rng.uniform(-0.4, 1.4, (count, len(self.low))), 0, 1)
        points = self.low + shares * (self.high - self.low)
        if self.is_blend:
            weights = rng.dirichlet(np.full(len(self.low), 0.4), count)
            points = self.low + weights * (1 - self.low.sum())
        return points[(points <= self.high).all(axis=1)]

    def features(self, points):
        return np.prod(points[..., None, :] ** self.powers, axis=-1)

    def sample(self, rng):
        points = self.draws(rng, 30_000)
        return points[(points @ self.rows.T <= self.limits).all(axis=1)]

    def highest(self, witness, points):
        scores, width = (
            np.square(self.features(points) @ witness.T).sum(axis=1),
            self.high - self.low,
        )
        rules = [
            optimize.LinearConstraint(self.rows * width, ub=self.limits - self.rows @ self.low)
        ] * bool(len(self.rows))
        rules += [optimize.LinearConstraint(width, *[1 - self.low.sum()] * 2)] * self.is_blend
        found = [scores.max()]
        for start in points[np.argsort(-scores)[[0, 3, 10, 30, 100, 300]]]:
            end = optimize.minimize(
                lambda u: (
                    -np.square(witness @ self.features(self.low + u * width)).sum() / scores.max()
                ),
                (start - self.low) / width,
                bounds=[(0, 1)] * len(start),
                constraints=rules,
                method="SLSQP",
                tol=1e-13,
            )
            point = self.low + end.x * width
            if (self.rows @ point <= self.limits + 1e-12).all() and (
                not self.is_blend or abs(point.sum() - 1) < 1e-12
            ):
                found.append(-end.fun * scores.max())
        return max(found)


def bound_on(candidates, witness, tol=1e-6):
    """With no floor, so that nothing is owed to a search."""
    return Cover.of(model := candidates._over_region, None, model.polynomial).bounds(
        witness, np.zeros(1), tol, 1
    )[0]


def some_witness(rows, rng):
    return np.linalg.inv(np.linalg.qr(rows[rng.choice(len(rows), 2 * rows.shape[1] + 8)])[1]).T


@pytest.mark.parametrize(("seed", "k"), list(itertools.product(range(4), range(1, 5))))
def test_the_score_is_bounded_tightly(seed, k):
    case, rng = Generated(seed, k), np.random.default_rng(seed)
    points = case.sample(rng)
    frame = pd.DataFrame(points[:50], columns=case.names)
    assert case.candidates.transform(frame) == pytest.approx(case.features(points[:50]))
    witness = some_witness(case.features(points), rng)
    highest = case.highest(witness, points)
    assert 1 - 1e-10 <= bound_on(case.candidates, witness) / highest < 1.001


METHODS = ("_by_coefficients", "_by_corners", "_by_subdivision", "_by_squares")


@pytest.mark.parametrize("method", METHODS)
def test_each_method_is_true_by_itself(method, monkeypatch):
    for other in set(METHODS) - {method}:
        monkeypatch.setattr(score.Score, other, lambda *_: np.inf)
    for seed, k in [(0, 1), (0, 3), (1, 2), (4, 3), (2, 3), (5, 4)]:
        case, rng = Generated(seed, k), np.random.default_rng(seed)
        points = case.sample(rng)
        witness = some_witness(case.features(points), rng)
        assert (
            case.highest(witness, points) * (1 - 1e-10)
            <= bound_on(case.candidates, witness, 1e-3)
            < np.inf
        )


@pytest.mark.parametrize(
    ("model", "where"),
    [
        ("quadratic", None),
        ("quadratic", "k != 'B' or t <= 170"),
        ("quadratic", "not (t > 180 and u > 0.5)"),
        ("quadratic", ["t + 10 * p <= 210", "not (k == 'A' and p == 2)"]),
        ("log(p) * t * k + poly(u, 3) + I((t - 3 * u)**2 / 7)", "t - 20 * u >= 140"),
        ("C(p) * u + I(t * (k == 'C')) + center(t)", None),
    ],
)
def test_labels_levels_and_alternatives(model, where):
    factors = {"t": "150:200", "u": "0:1", "p": [1, 2, 5], "k": list("ABC")}
    coding = "raw" if "==" in model else "auto"
    candidates = dl.Candidates.from_factors(factors, model, where, coding=coding)
    dense = lattice(
        t=np.linspace(150, 200, 51), u=np.linspace(0, 1, 41), p=[1, 2, 5], k=list("ABC")
    )
    for condition in [where] if isinstance(where, str) else where or []:
        dense = dense.query(condition)
    rows = candidates.transform(dense)
    for seed in range(3):
        witness = some_witness(rows, np.random.default_rng(seed))
        assert (
            1
            <= bound_on(candidates, witness) / np.square(rows @ witness.T).sum(axis=1).max()
            < 1.01
        )


@pytest.mark.parametrize(
    ("seed", "k", "criterion"), [(1, 2, "D"), (4, 3, "I"), (2, 3, "D"), (5, 4, "D"), (3, 2, "E")]
)
def test_weights_beat_those_on_a_dense_sample_and_stay_under_their_bound(seed, k, criterion):
    case = Generated(seed, k)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", dl.ToleranceWarning)
        design = dl.optimal_design(case.candidates, criterion, tol=1e-5)
    assert (design.proof_covers, design.efficiency > 0.999) == ("region", True)
    rows = case.features(case.sample(np.random.default_rng(0)))
    peak = case.highest(design.certificate.witness, case.sample(np.random.default_rng(1)))
    assert peak <= design.certificate.peak * (1 + 1e-10)
    if criterion != "I":
        assert dl.optimal_design(rows, criterion, tol=1e-4).value <= design.value * (1 + 1e-5)


@pytest.mark.parametrize("criterion", ["I", "A"])
def test_the_symmetric_bound_is_that_of_the_three_level_grid(criterion):
    chosen = dl.IOptimal("box") if criterion == "I" else criterion
    listed = dl.optimal_design(cube(6, levels=[-1, 0, 1]), chosen).value
    assert 0.999 * listed < dl.exact_design(cube(6), 30, criterion, restarts=1).bound <= listed


def test_many_factors_without_symmetry_get_a_true_bound():
    existing = cube_lattice(6, 3).sample(12, random_state=0) * 0.8
    rules = dl.Constraints(n_runs=30, existing=existing)
    listed = dl.optimal_design(cube(6, levels=[-1, 0, 1]), constraints=rules, tol=1e-3).value
    design = dl.exact_design(cube(6), 30, existing=existing, restarts=1)
    assert design.proof_covers == "region"
    assert design.value < listed <= design.bound < 1.25 * listed


@pytest.mark.parametrize(
    "options",
    [
        {"model": "x0 + x1 + I(np.exp(-1e6 * (x0 - 0.31)**2))"},
        {"model": "x0 + x1 + I(abs(x0))"},
        {"model": "x0 + x1 + I(1 / (x0 + 2))"},
        {"model": "x0 + x1 + I((x0 + 2)**0.5)"},
        {"model": "x0 + x1 + I((x0 + 2)**-1)"},
        {"model": "x1 + bs(x0, df=4)"},
        {"variance": "2 + x0"},
        {"where": "x0**2 + x1**2 <= 1"},
        {"where": lambda runs: runs.x0 + runs.x1 <= 1},
    ],
)
def test_anything_else_claims_only_a_grid(options):
    design = dl.optimal_design(cube(2, **options), tol=1e-2)
    assert design.proof_covers == "grid"
    assert "not the whole region" in str(design)


def test_the_bound_under_a_budget_is_per_run_of_the_design():
    """A design may buy fewer runs than its relaxation, and so have more information per run."""
    options = {"n_runs": None, "budget": 18, "restarts": 2}
    ranges, listed = cube(2, levels="0:1"), cube(2, levels="0:1:21")
    design = dl.exact_design(ranges, cost="1 + 3*x0", **options)
    rival = dl.exact_design(listed, cost=1 + 3 * listed.settings()["x0"], prove=False, **options)
    assert design.bound * design.n_runs == pytest.approx(rival.bound * rival.n_runs, rel=2e-3)
    assert design.efficiency == pytest.approx(design.value / design.bound)
    assert design.status == "feasible"


@pytest.mark.parametrize("doses", [np.geomspace(0.01, 100, 50), 10.0 ** np.arange(-14, 1)])
@pytest.mark.parametrize("other", ["0:1", dl.Range(0, 1, 0.5)])
def test_no_uneven_level_is_lost(doses, other):
    model = "log(d) + I(log(d)**2) + I(log(d)**3) + s"
    design = dl.optimal_design(dl.Candidates.from_factors({"d": doses, "s": other}, model))
    listed = dl.optimal_design(dl.Candidates.from_factors({"d": doses, "s": [0, 1]}, model))
    assert (design.value, design.proof_covers) == (pytest.approx(listed.value), "region")
    assert design.certificate.bound == pytest.approx(listed.value, rel=2e-6)


@pytest.mark.parametrize(
    ("count", "where"),
    [(3, "x < y"), (21, "y + z <= 0.58"), (51, "y + z < 1"), (21, "y*y + z*z < 1")],
)
def test_the_bound_keeps_to_the_steps(count, where):
    steps, model = (
        dl.Range(0, 1, 1 / (count - 1)),
        "linear" if count == 3 else "x*y + quadratic(y, z)",
    )
    region = dl.Candidates.from_factors({"x": "0:1", "y": steps, "z": steps}, model, where)
    listed = {"x": [0, 0.5 - 1e-9, 1 - 1e-9, 1], "y": f"0:1:{count}", "z": f"0:1:{count}"}
    rival = dl.optimal_design(dl.Candidates.from_factors(listed, model, where))
    design = dl.optimal_design(region, tol=1e-3)
    assert design.certificate.bound >= rival.value
    assert (design.value, design.status) == (pytest.approx(rival.value, rel=1e-3), "optimal")


def test_a_proof_is_not_lost_to_a_label_that_is_ruled_out():
    candidates = dl.Candidates.from_factors({"x": "0:1", "c": "A,B,C"}, "quadratic", "c != 'C'")
    assert dl.optimal_design(candidates).proof_covers == "region"


def test_a_design_that_beats_its_bound_is_never_returned(monkeypatch):
    monkeypatch.setattr("designlab.regions.cover.Cover.bounds", lambda _, __, floors, *rest: floors)
    monkeypatch.setattr("designlab.regions.weights._violators", lambda _, points, *rest: points[:1])
    monkeypatch.setattr("designlab.models.region.scatter._GRID_POINTS", 3)
    monkeypatch.setattr("designlab.models.region.scatter._SPREAD_POINTS", 8)
    with pytest.raises(RuntimeError, match="better than its bound"):
        dl.exact_design(dl.Candidates.from_factors({"x": "0:1"}, "poly(x, 3)"), 4, restarts=1)


def test_a_rough_sum_of_squares_is_still_a_bound():
    """x² - x⁴ peaks at 1/4 on each axis."""
    powers = np.vstack([2 * np.eye(8), 4 * np.eye(8)]).astype(int)
    coefficients, uncut = np.repeat([1.0, -1], 8), (np.zeros((0, 8)), np.zeros(0))
    assert 2 <= by_squares(powers, coefficients, *uncut, 0.2) < 2.05
    assert by_squares(powers, coefficients, *uncut, 0.005) >= 2
