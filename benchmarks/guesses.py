"""Designs for several guesses: published values, growth, memory, and a direct cvxpy model.

    python -m benchmarks.guesses [--parts cases growth memory cvxpy]

Our times run from the factors to the certificate, so they include the derivatives.
"""

import argparse
import time
import warnings
from functools import partial

import numpy as np

import designlab as dl
from benchmarks import guess_problems as problems
from benchmarks.peers import direct_guesses
from benchmarks.solvers.measure import in_new_process, print_header, print_row, timed
from designlab.testing import verify

WORST = dl.Maximin("D")


def _value(design):
    return design.value


def _log_det(design):
    return 4 * np.log(design.value)


def _cases():
    """Name, candidates, criterion, runs, the published figure, and ours from a design."""
    sigmoid, models = problems.sigmoid_emax, problems.four_models
    yield "sigmoid Emax, 1,001 doses", sigmoid, "D", None, -12.72082, _log_det
    yield "the same, any dose", partial(sigmoid, "0.001:1000"), "D", None, -12.72082, _log_det
    yield "logit, any dose", problems.logit, problems.DOSE_95, None, 0.6252608, _value
    yield "compartments, any time", problems.compartments, problems.AREA, None, 2463.3, _value
    yield "four models, 201 doses", models, WORST, None, 0.8538, _value
    for doses, words in (("0:500:201", "201 doses"), ("0:500", "any dose")):
        for n_runs, known in ((10, 0.83709), (20, 0.84198), (30, 0.84585)):
            yield f"{n_runs} runs, {words}", partial(models, doses), WORST, n_runs, known, _value
    yield "9 choice sets", problems.choice_sets, "D", 9, 0.27842, lambda it: 1 / (9 * it.value)
    times = lambda it: " and ".join(map(str, it.to_frame()["t"]))  # noqa: E731
    yield "two species, 2 samples", problems.two_species, "D", 2, "1.5 and 6.5", times


def _solved(build, criterion, n_runs=None):
    candidates = build()
    if n_runs is None:
        return candidates, dl.optimal_design(candidates, criterion)
    return candidates, dl.exact_design(candidates, n_runs, criterion)


def cases():
    print_header("Known values", "problem", "known", "designlab", "proven", "by verify", "seconds")
    for name, build, criterion, n_runs, known, figure in _cases():
        seconds, (candidates, design) = timed(partial(_solved, build, criterion, n_runs), 3)
        try:
            checked = f"{verify(candidates, design, criterion):.7f}"
        except dl.DesignError as error:
            checked = "too large" if "at most" in str(error) else str(error)
        ours = found if isinstance(found := figure(design), str) else f"{found:.8g}"
        print_row(name, known, ours, f"{design.efficiency:.7f}", checked, f"{seconds:.2f}")


def growth():
    print_header("On 2,000 doses", "guesses", "on average, s", "at worst, s", "ms per guess")
    for count in (250, 500, 1000, 2000, 4000):
        build = partial(problems.drawn_curves, 2000, count)
        mean, worst = (timed(partial(_solved, build, each), 2)[0] for each in ("D", WORST))
        print_row(
            count,
            f"{mean:.2f}",
            f"{worst:.2f}",
            f"{1e3 * mean / count:.2f}, {1e3 * worst / count:.2f}",
        )


def memory():
    code = """
import resource, time, designlab as dl
from benchmarks.guess_problems import drawn_curves
started = time.perf_counter()
design = dl.optimal_design(drawn_curves(100_000, 1000))
solved = time.perf_counter()
design.by_guess
print(design.status, solved - started, time.perf_counter() - solved)
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6)
"""
    status, *figures = in_new_process(code).split()
    print_header("1,000 guesses × 100,000 doses", "status", "seconds", "then by_guess", "peak GB")
    print_row(status, *(f"{float(each):.2f}" for each in figures))


def _direct(candidates, criterion, solver):
    """It is handed whitened rows, without which it seldom converges. Their making is not timed."""
    ensemble = candidates._set.ensemble
    rows = ensemble.take(np.arange(len(candidates)), np.arange(len(ensemble)))
    given = ensemble.contrasts(criterion.c, "c") if isinstance(criterion, dl.COptimal) else None
    guesses, contrasts = [], []
    for at, width in enumerate(ensemble.widths):
        own = rows[at, :width, 0].T
        whitener = np.linalg.inv(np.linalg.qr(own / np.sqrt(len(own)), "r"))
        guesses.append((own @ whitener)[:, None])
        contrasts.append(None if given is None else given[at] @ whitener)
    if given is not None:
        contrasts = contrasts / np.linalg.norm(contrasts, axis=2).mean()
    shares, started = None if criterion is WORST else ensemble.shares, time.perf_counter()
    try:
        weights = direct_guesses.solve(guesses, shares, contrasts, given is not None, None, solver)[
            0
        ]
    except direct_guesses.cp.SolverError:
        return np.inf, 0.0
    seconds = time.perf_counter() - started
    return seconds, dl.certify(candidates, weights.clip(0), criterion).efficiency


def cvxpy():
    print_header(
        "Guesses × candidates",
        "problem",
        "ours, s",
        "Clarabel, s",
        "SCS, s",
        "ratio to the faster within 1e-4",
    )
    races = [
        ("sigmoid Emax, 81 × 1,001", partial(problems.sigmoid_emax, nodes=3), "D"),
        ("sigmoid Emax, 256 × 1,001", partial(problems.sigmoid_emax, nodes=4), "D"),
        ("logit, 256 × 1,001", partial(problems.logit, "-1:1:1001"), problems.DOSE_95),
        ("compartments, 256 × 961", partial(problems.compartments, "0:48:961"), problems.AREA),
        ("four models, 4 × 201", problems.four_models, WORST),
        ("four models, 4 × 5,001", partial(problems.four_models, "0:500:5001"), WORST),
    ]
    for name, build, criterion in races:
        candidates = build()
        ours = timed(partial(dl.optimal_design, candidates, criterion))[0]
        with warnings.catch_warnings(action="ignore"):
            peers = [_direct(candidates, criterion, solver) for solver in ("CLARABEL", "SCS")]
        good = [seconds for seconds, efficiency in peers if efficiency > 1 - 1e-4]
        shown = (f"{seconds:.2f} (1 - {1 - efficiency:.0e})" for seconds, efficiency in peers)
        print_row(name, f"{ours:.3f}", *shown, f"{min(good) / ours:.0f}" if good else "neither")


if __name__ == "__main__":
    parts = {each.__name__: each for each in (cases, growth, memory, cvxpy)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    for part in parser.parse_args().parts:
        parts[part]()
