"""A slice of the hunt for false certificates, and proof that its judge can convict."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

import designlab as dl
from benchmarks.hunt.judge import hear, judge, try_seed
from benchmarks.hunt.problems import draw

# Beyond the first 300: earlier runs of low rank, contrasts that only rounding puts in a design's
# span, many rows of low rank, a budget that affords only a nearly singular design, a prior that
# rounding made indefinite, a linear program that fails, blocks under a budget, and a rank that is
# lowered among rows that may not be run or that have no gap.
RARE = (7842, 15392, 16679, 21861, 22657, 16362, 53917, 86178, 86336, 7097, 83626, 61334, 47320)
# A budget with nothing to spare, gradient steps onto singular weights, a part of κ too small for
# the linear program, a bound that rounding puts beyond the design's own value, a row that the
# budget rules out, and one affordable design that is faint only once it is whitened.
RARE += (110605, 118885, 158526, 121733, 163687, 206552, 244098)
# Newton steps that would turn every weight negative.
RARE += (16043, 40894)


@pytest.mark.parametrize("seeds", [*np.arange(300).reshape(3, -1).tolist(), RARE], ids=min)
def test_no_answer_is_false(seeds):
    verdicts = {seed: try_seed(seed) for seed in seeds}
    assert {seed: each for seed, each in verdicts.items() if not each.is_right} == {}
    assert Counter(each.outcome for each in verdicts.values())["true"] > 0.7 * len(seeds)


def answered(verb):
    cases = (case for case in map(draw, range(2000)) if (case.verb, case.family) == (verb, "plain"))
    for case in cases:
        answer, _ = hear(case)
        if getattr(answer, "efficiency", 0) > 0.1 and getattr(answer, "cost", 1) != 0:
            return case, answer
    raise AssertionError


@pytest.mark.parametrize("verb", ["weights", "certify", "runs", "delta", "kappa", "delta runs"])
def test_the_judge_notices_a_lie(verb):
    case, answer = answered(verb)
    assert judge(case, answer, []).outcome == "true"
    assert not judge(case, replace(answer, efficiency=1 + 1e-5), []).is_right
    figure = "cost" if verb.startswith("delta") else "value"
    shaded = replace(answer, **{figure: getattr(answer, figure) * (1 - 1e-5)})
    assert judge(case, shaded, ["a warning about rounding"]).outcome == "wrong value"
    assert not judge(case, replace(answer, status="optimal", efficiency=0.1), []).is_right
    assert judge(case, dl.NotEstimableError("no"), []).outcome == "wrong refusal"
    assert judge(case, np.linalg.LinAlgError(), []).outcome == "raw exception"
