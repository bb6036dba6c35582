# SPDX-License-Identifier: GPL-2.0
"""What kmemleak costs with and without --sample, in guests that count instructions."""
import os
import subprocess
import tempfile
from pathlib import Path

from support import harness, kernel, measure

PAIRS = 30000
TRACERS = {"--sample 512K": ["--sample", "512K"],
           "--sample 512K --preset slab,pages": ["--sample", "512K", "--preset", "slab,pages"],
           "exact": []}
TARGETS = {("--sample 512K", "loop"): 1.35, ("--sample 512K", "mix"): 1.05}


def busy_time():
    """The instructions of all tasks so far. The clock would also count waiting for the host."""
    line = next(line for line in Path("/proc/schedstat").read_text().splitlines()
                if line.startswith("cpu0 "))
    return int(line.split()[7])


def make_root():
    """A look at the host's files would wait for the host, at a cost that varies widely."""
    subprocess.run(["cp", "--parents", "/bin/true", "/bin/sh", "/etc/ld.so.cache",
                    "/lib64/ld-linux-x86-64.so.2", "/lib/x86_64-linux-gnu/libc.so.6", "."],
                   check=True)
    os.mkdir("dev")
    subprocess.run(["mount", "--rbind", "/dev", "dev"], check=True)


def cost(command):
    before = busy_time()
    subprocess.run(command, check=True, stderr=subprocess.DEVNULL, env={"PATH": "/bin"},
                   preexec_fn=lambda: os.chroot("."))
    return busy_time() - before


def costs(works):
    """The first run of each is slower, and is left out."""
    return {name: [cost(command) for _ in range(measure.ROUNDS + 1)][1:]
            for name, command in works.items()}


def compare():
    os.chdir(tempfile.mkdtemp(dir="/run"))
    make_root()
    works = {"loop": [harness.workload("eventfds.c"), str(PAIRS), "0"],
             "mix": kernel.clean_work(200)}
    untraced = costs(works)
    for title, options in TRACERS.items():
        run = harness.start("kmemleak", *options, "-o", "/dev/null")
        traced = costs(works)
        run.stop()
        for name in works:
            measure.ratio(f"{name}: {title}, over untraced", traced[name], untraced[name],
                          at_most=TARGETS.get((title, name)))


def main():
    if harness.IN_GUEST:
        return compare()
    measure.in_guests("kernel_sample", GUEST_COUNTS="1")
