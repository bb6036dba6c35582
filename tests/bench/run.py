# SPDX-License-Identifier: GPL-2.0
"""Runs the benchmarks: each bench_NAME.py here has a main() that prints its ratios."""
import importlib
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent))


def main():
    harness = importlib.import_module("support.harness")
    known = sorted(path.stem.removeprefix("bench_") for path in HERE.glob("bench_*.py"))
    for name in sys.argv[1:] or known:
        if name not in known:
            sys.exit(f"there is no benchmark {name}\n  the benchmarks: {' '.join(known)}")
        benchmark = importlib.import_module(f"bench_{name}")
        print(f"\n{name}: {benchmark.__doc__.splitlines()[0]}", flush=True)
        try:
            benchmark.main()
        finally:
            harness.end_processes()


main()
