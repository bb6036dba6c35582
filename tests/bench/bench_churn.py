"""What counting for --measure adds to a launched loop, in instructions.

The count is of the tracer and the program together. PEER may name an earlier perf-prof to compare
with, beside its library; otherwise that is this one without --measure.
"""
import os
import re
import subprocess
from pathlib import Path

from support import harness, measure

FEW, MANY = 50000, 250000


def instructions(perf_prof, options, pairs):
    """The tracer and the program each run under a valgrind of their own."""
    os.chdir(harness.scratch_folder())
    count = ["valgrind", "--tool=cachegrind", "--cache-sim=no", "--cachegrind-out-file=count.%p"]
    subprocess.run([*count, perf_prof, "heap", "-q", "-o", "report", "--no-scan", *options, "--",
                    *count, harness.workload("heap-loop.c"), str(pairs)],
                   check=True, capture_output=True)
    counts = [int(re.search(r"^summary: (\d+)", path.read_text(), re.M)[1])
              for path in Path().glob("count.*")]
    assert len(counts) == 2
    return sum(counts)


def for_a_pair(perf_prof, *options):
    """The difference between two lengths leaves out the start and the report."""
    few, many = (instructions(perf_prof, options, pairs) for pairs in (FEW, MANY))
    return (many - few) / (MANY - FEW)


def main():
    ours = harness.perf_prof()
    base = for_a_pair(os.path.abspath(os.environ.get("PEER", ours)))
    measure.show("instructions for a malloc/free pair, before", [base])
    for name in "live", "temporary":
        measure.ratio(f"--measure {name} / before", [for_a_pair(ours, "--measure", name)], [base],
                      at_most=1.05)
