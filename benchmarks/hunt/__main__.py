"""python -m benchmarks.hunt [--cases 100000] [--first 0] [--jobs -1]"""

import argparse
import sys
from collections import Counter

from joblib import Parallel, delayed

from benchmarks.hunt.judge import FAULTS, try_seed
from benchmarks.hunt.problems import draw


def main() -> int:
    parser = argparse.ArgumentParser(description="Hunt for false certificates.")
    parser.add_argument("--cases", type=int, default=100_000)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--jobs", type=int, default=-1)
    parser.add_argument(
        "--list", action="store_true", help="list every case that is not plainly true"
    )
    args = parser.parse_args()
    seeds = range(args.first, args.first + args.cases)
    verdicts = Parallel(args.jobs, return_as="generator")(delayed(try_seed)(seed) for seed in seeds)
    tally: Counter[str] = Counter(dict.fromkeys((*FAULTS, "wrong refusal"), 0))
    n_tight = 0
    for seed, verdict in zip(seeds, verdicts, strict=True):
        tally[verdict.outcome] += 1
        n_tight += verdict.is_tight
        is_plain = verdict.outcome in ("true", "right refusal")
        if not verdict.is_right or (args.list and not is_plain):
            case = draw(seed)
            parts = [
                case.verb,
                case.family,
                case.criterion,
                case.solver,
                f"tol {case.tol:g}",
                *case.limits,
            ]
            print(seed, verdict.outcome, ", ".join(parts), verdict.detail, sep=" | ", flush=True)
    for outcome, count in tally.most_common():
        print(f"{count:>8,}  {outcome}")
    print(f"{n_tight:>8,}  of the true bounds are within 1.1e-6 of the judge's own figure")
    return int(any(tally[fault] for fault in (*FAULTS, "wrong refusal")))


if __name__ == "__main__":
    sys.exit(main())
