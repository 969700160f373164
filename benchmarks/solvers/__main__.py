"""python -m benchmarks.solvers [SECTION ...] [--cap SECONDS] [--plot FILE]"""

import argparse
import os
from pathlib import Path

from threadpoolctl import threadpool_info

from benchmarks.solvers import against_peers, beyond_memory, bias, criteria, scale, tables


def main() -> None:
    parser = argparse.ArgumentParser(description="Time the approximate-design solvers.")
    parser.add_argument(
        "sections", nargs="*", help="peers, untuned, criteria, bias, scale, memory, tables (all)"
    )
    parser.add_argument("--cap", type=float, default=60, help="seconds that a peer may take")
    parser.add_argument("--plot", type=Path, help="where to draw time against size")
    arguments = parser.parse_args()
    sections = {
        "peers": lambda: against_peers.run(arguments.cap, arguments.plot),
        "untuned": lambda: against_peers.run_untuned(arguments.cap),
        "criteria": criteria.run,
        "bias": lambda: bias.run(arguments.cap),
        "scale": scale.run,
        "memory": beyond_memory.run,
        "tables": tables.run,
    }
    if unknown := set(arguments.sections) - set(sections):
        parser.error(f"unknown section {min(unknown)!r}")
    blas = threadpool_info()[0]
    print(f"{os.cpu_count()} cores; {blas['internal_api']} {blas.get('architecture', '')}")
    for name in arguments.sections or sections:
        sections[name]()


if __name__ == "__main__":
    main()
