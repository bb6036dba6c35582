# SPDX-License-Identifier: GPL-2.0
"""What counting for --measure adds to a launched loop, in instructions.

PEER may name an earlier perf-prof to compare with, beside its library. Otherwise that is this one
without --measure.
"""
import os
import re
import subprocess
from pathlib import Path

from support import harness, measure

FEW, MANY = 50000, 250000


def instructions(perf_prof, options, pairs):
    """Counts those of the tracer and of the program, each under a valgrind of its own."""
    os.chdir(harness.scratch_folder())
    count = ["valgrind", "--tool=cachegrind", "--cache-sim=no", "--cachegrind-out-file=count.%p"]
    subprocess.run([*count, perf_prof, "heap", "-q", "-o", "report", "--no-scan", *options, "--",
                    *count, harness.workload("heap-loop.c"), str(pairs)],
                   check=True, capture_output=True)
    counts = {"tracer" if "--no-scan" in text else "program":
              int(re.search(r"^summary: (\d+)", text, re.M)[1])
              for text in map(Path.read_text, Path().glob("count.*"))}
    return counts["tracer"], counts["program"]


def for_a_pair(perf_prof, *options):
    """The difference between two lengths leaves out the start and the report."""
    few, many = (instructions(perf_prof, options, pairs) for pairs in (FEW, MANY))
    return [(more - less) / (MANY - FEW) for less, more in zip(few, many)]


def main():
    ours = harness.perf_prof()
    before = for_a_pair(os.path.abspath(os.environ.get("PEER") or ours))
    measure.show("instructions for a malloc/free pair before, in the tracer", before[:1])
    measure.show("the same in the program", before[1:])
    for name in "live", "temporary":
        now = for_a_pair(ours, "--measure", name)
        measure.show(f"--measure {name}: instructions added", [sum(now) - sum(before)])
        measure.ratio(f"--measure {name} / before", [sum(now)], [sum(before)], at_most=1.05)
