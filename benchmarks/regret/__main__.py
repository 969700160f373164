"""Print the tables of docs/regret.md, and draw its plots."""

import argparse
from pathlib import Path

from benchmarks.regret import (
    audits,
    comparison,
    coverage,
    rates,
    search,
    separation,
    speed,
    targets,
)
from benchmarks.regret.setting import Setting

PARTS = {
    "rates": rates.run,
    "linear": comparison.run_toy,
    "separation": separation.run,
    "files": comparison.run_files,
    "targets": targets.run,
    "hard": targets.run_hard,
    "misspecified": targets.run_misspecified,
    "worst-case": targets.run_worst_case,
    "search": search.run,
    "audits": audits.run,
    "coverage": coverage.run,
    "speed": speed.run,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.regret", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)} (all)")
    parser.add_argument(
        "--data", type=Path, help="folder with TeachingRatings.csv, CPS1985.csv and Salaries.csv"
    )
    parser.add_argument("--plots", type=Path, help="folder for the plots (default: none drawn)")
    parser.add_argument("--jobs", type=int, default=2, help="worker processes (default: 2)")
    parser.add_argument("--cache", type=Path, help="keep runs here, to resume after a break")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"unknown part {min(unknown)}")
    setting = Setting(arguments.data, arguments.plots, arguments.jobs, arguments.cache)
    for name in arguments.parts or PARTS:
        print(f"\n## {name}\n", flush=True)
        PARTS[name](setting)


if __name__ == "__main__":
    main()
