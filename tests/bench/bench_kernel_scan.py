# SPDX-License-Identifier: GPL-2.0
"""A pass over the kernel beside a plain read of as many bytes, in the guests."""
import re
import subprocess

from support import harness, measure
from support.kernel_scan import MODULES

PASS = re.compile(r"pass \d+ read ([\d.]+) MB of the kernel in ([\d.]+) (m?s)")
HOLDERS = re.compile(r"named the holders of \d+ stacks in ([\d.]+) (m?s)")
SECONDS = {"s": 1, "ms": 1e-3}


def scan_fates():
    """The megabytes and the seconds of each pass, and the seconds that naming holders took."""
    run = harness.run("kmemleak", "--scan", "-v", "-o", "/dev/null", "--", "insmod",
                      MODULES / "fates/fates.ko")
    subprocess.run(["rmmod", "fates"], check=True)
    time, unit = HOLDERS.search(run.stderr).groups()
    return ([(float(size), float(time) * SECONDS[unit])
             for size, time, unit in PASS.findall(run.stderr)], float(time) * SECONDS[unit])


def read(megabytes):
    command = [harness.BUILD / "tests/bench/read_kcore", str(int(megabytes * 2**20))]
    return int(subprocess.check_output(command)) / 1e9


def compare():
    passes, reads, holders = [], [], []
    for _ in range(measure.ROUNDS):
        found, seconds = scan_fates()
        passes += found
        reads += [read(megabytes) for megabytes, _ in found]
        holders.append(seconds)
    measure.show("MB that a pass reads", [megabytes for megabytes, _ in passes])
    measure.show("seconds of a pass", [seconds for _, seconds in passes])
    measure.show("seconds to name holders", holders)
    measure.ratio("pass / plain read", [seconds for _, seconds in passes], reads, at_most=3)


def main():
    if harness.IN_GUEST:
        return compare()
    measure.in_guests("kernel_scan")
