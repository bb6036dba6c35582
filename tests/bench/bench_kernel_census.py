# SPDX-License-Identifier: GPL-2.0
"""A census of the kernel beside a plain read, and with ten times the objects, in the guests."""
import re
import subprocess

from support import harness, measure
from support.kernel_scan import MODULES

PASS = re.compile(r"pass 1 read ([\d.]+) MB of the kernel in ([\d.]+) (m?s)")
STEPS = re.compile(r"(?:sorted the pages|pass 1 read|named the holders) .* in ([\d.]+) (m?s)")
SECONDS = {"s": 1, "ms": 1e-3}
FEW = 300_000
WAYS = {"indexed={}": "in an array", "listed={}": "on one list",
        "shuffled=1 listed={}": "on one shuffled list"}


def read(megabytes):
    """A pass also reads the descriptors of users' pages, which the plain reader does not have."""
    command = [harness.BUILD / "tests/bench/read_kcore", str(int(megabytes * 2**19))]
    return 2 * int(subprocess.check_output(command)) / 1e9


def census_with(way, count):
    """For each round: the first pass over a plain read, and the seconds of all steps."""
    passes, totals = [], []
    subprocess.run(["insmod", MODULES / "old-leaks/crowd.ko", *way.format(count).split()],
                   check=True)
    for _ in range(measure.ROUNDS):
        told = harness.run("census", "--kernel", "-v", "-o", "/dev/null").stderr
        (megabytes, time, unit), = PASS.findall(told)
        passes.append(float(time) * SECONDS[unit] / read(float(megabytes)))
        totals.append(sum(float(time) * SECONDS[unit] for time, unit in STEPS.findall(told)))
    subprocess.run(["rmmod", "crowd"], check=True)
    return passes, totals


def compare():
    passes, _ = census_with("listed={}", 0)
    measure.show("pass / plain read, on the kernel alone", passes, at_most=4)
    for way, words in WAYS.items():
        _, few = census_with(way, FEW)
        passes, many = census_with(way, 10 * FEW)
        measure.show(f"pass / plain read, with {10 * FEW:,} objects {words}", passes, at_most=4)
        measure.show("seconds to survey, mark and name those", many)
        measure.ratio(f"ten times the objects {words}", many, few, at_most=12)


def main():
    if harness.IN_GUEST:
        return compare()
    measure.in_guests("kernel_census")
