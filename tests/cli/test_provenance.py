"""What solve and bias say about their proofs, and about getting the same design again."""

import itertools
from importlib import metadata
from types import SimpleNamespace

import pytest

from designlab.exact import search

SQUARE = "solve --factor a=-1:1:3 b=-1:1:3 --model quadratic"


@pytest.mark.parametrize("ticks", [3, 25])
def test_a_search_that_the_clock_stopped_is_repeated_by_its_restarts(shell, monkeypatch, ticks):
    """The search's clock jumps to the deadline after some looks at it."""
    looks, now = itertools.count(), search.time.monotonic()
    clock = SimpleNamespace(monotonic=lambda: now + 1100 * (next(looks) > ticks))
    monkeypatch.setattr(search, "time", clock)
    command = "solve --factor a=0:1:3 b=0:1:3 c=0:1:3 d=0:1:3 --model quadratic --runs 16"
    timed = shell.json(f"{command} --time-limit 1000 --seed 7")
    assert (timed["stopped"], timed["repeatable"], timed["seed"]) == ("time_limit", True, 7)
    again = shell.json(f"{command} --seed {timed['seed']} --restarts {timed['restarts']}")
    assert (again["support"], again["counts"]) == (timed["support"], timed["counts"])


def test_the_output_holds_the_seed_the_restarts_and_the_version(shell):
    version = metadata.version("designlab")
    text = shell.text(f"{SQUARE} --runs 7 --seed 5 --restarts 3 --no-prove")
    assert f"designlab {version}, with --seed 5 --restarts 3" in text
    weights = shell.json(SQUARE)
    assert (weights["seed"], weights["restarts"], weights["version"]) == (None, None, version)


@pytest.mark.parametrize(
    ("options", "region", "remedy"),
    [
        ("I", "the mean over the 9 candidates", "--region box"),
        ("I --region box", "the mean over the whole box", ""),
        ("G --runs 7 --restarts 1", "the maximum over the 9 candidates", "--targets"),
        ("minimax --pairwise", "the maximum over the differences between the 9", "--targets"),
    ],
)
def test_solve_says_over_which_points_it_judges(shell, options, region, remedy):
    text, data = (run(f"{SQUARE} --criterion {options}") for run in (shell.text, shell.json))
    assert data["region"].startswith(region)
    assert "3 × 3 grid" in data["scope"]
    assert all(part in text for part in (region, remedy, data["scope"]))


def test_solve_says_which_guess_its_proof_rests_on(shell):
    command = "solve --factor dose=0:100:11 --model dose --family logistic --parameters -3,0.06"
    assert "dose = 0.06" in shell.json(command)["scope"]
