# SPDX-License-Identifier: GPL-2.0
"""What the uprobe engine costs a program, beside plain entry and return probes."""
import json
import os
import subprocess
import time
from pathlib import Path

from support import engines, harness, measure, redis
from support.harness import Puppet

PAIRS = 50000
REQUESTS = 50000
LIBRARIES = {"glibc": "libc.so.6", "jemalloc": "libjemalloc.so.2"}


def time_pairs(puppet):
    puppet.order("pairs 1000")
    start = time.monotonic_ns()
    puppet.order(f"pairs {PAIRS}")
    elapsed = time.monotonic_ns() - start
    puppet.process.stdin.close()
    puppet.process.wait(harness.TIMEOUT)
    return elapsed / PAIRS


def lost_events():
    counts = json.loads(Path("report.json").read_text())["counts"]
    return counts["lost_allocations"] + counts["lost_frees"]


def compare_pairs(allocator):
    library = subprocess.run(["cc", f"-print-file-name={LIBRARIES[allocator]}"], check=True,
                             capture_output=True, text=True).stdout.strip()
    program = harness.workload("uprobe-cases.c", *engines.linking(allocator))
    ours = ["heap", "--engine", "uprobe", "--json", "report.json", "-o", "report"]
    lost = []

    def plain():
        return time_pairs(Puppet(harness.BUILD / "tests/bench/plain_uprobes", library, program))

    def launched():
        result = time_pairs(Puppet(harness.perf_prof(), *ours, "-q", "--", program))
        lost.append(lost_events())
        return result

    def attached():
        puppet = Puppet(program)
        puppet.order("hello")
        run = harness.start(*ours, "-p", puppet.pid)
        result = time_pairs(puppet)
        run.wait()
        lost.append(lost_events())
        return result

    times = measure.interleave({"plain": plain, "attached": attached, "launched": launched})
    measure.show(f"{allocator}: ns for a malloc/free pair, with plain probes", times["plain"])
    for how in "attached", "launched":
        measure.show(f"{allocator}: ns with ours, {how}", times[how])
        measure.ratio(f"{allocator}: ours, {how} / plain", times[how], times["plain"], at_most=0.5)
    measure.show(f"{allocator}: events lost in all rounds", [sum(lost)], at_most=0)


def compare_redis():
    server = harness.spawn(*redis.COMMAND)
    redis.await_ready()
    lost = []

    def throughput(requests):
        rates = redis.benchmark(requests, "-P", "16", "-r", "100000")
        return len(rates) / sum(1 / rate for rate in rates)

    def attached():
        run = harness.start("heap", "--engine", "uprobe", "-p", server.pid,
                            "--json", "report.json")
        rate = throughput(REQUESTS)
        run.stop()
        lost.append(lost_events())
        return rate

    rates = measure.interleave({"attached": attached, "alone": lambda: throughput(8 * REQUESTS)})
    measure.ratio("a saturated redis's throughput, attached / untraced", rates["attached"],
                  rates["alone"])
    measure.show("events lost in all rounds", [sum(lost)], at_most=0)


def main():
    os.chdir(harness.scratch_folder())
    try:
        for allocator in LIBRARIES:
            compare_pairs(allocator)
        compare_redis()
    finally:
        harness.end_processes()
