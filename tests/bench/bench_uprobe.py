"""What the uprobe engine costs a program, beside plain entry and return probes."""
import json
import os
import re
import subprocess
from pathlib import Path

from support import engines, harness, measure, redis

PAIRS = 100000
REQUESTS = 50000
LIBRARIES = {"glibc": "libc.so.6", "jemalloc": "libjemalloc.so.2"}


def time_loop(allocator, *wrapper):
    program = harness.workload("heap-loop.c", *engines.linking(allocator))
    run = subprocess.run([*wrapper, program, str(PAIRS)], check=True, capture_output=True, text=True)
    return float(re.search(r"([\d.]+) ns a pair", run.stdout)[1])


def lost_events():
    counts = json.loads(Path("report.json").read_text())["counts"]
    return counts["lost_allocations"] + counts["lost_frees"]


def compare_pairs(allocator):
    library = subprocess.run(["cc", f"-print-file-name={LIBRARIES[allocator]}"], check=True,
                             capture_output=True, text=True).stdout.strip()
    lost = []

    def ours():
        time = time_loop(allocator, harness.perf_prof(), "heap", "--engine", "uprobe", "-q",
                         "--json", "report.json", "--")
        lost.append(lost_events())
        return time

    times = measure.interleave({
        "ours": ours,
        "plain": lambda: time_loop(allocator, harness.BUILD / "tests/bench/plain_uprobes", library)})
    measure.show(f"{allocator}: ns for a malloc/free pair, with plain probes", times["plain"])
    measure.show(f"{allocator}: ns with ours", times["ours"])
    measure.ratio(f"{allocator}: ours / plain", times["ours"], times["plain"], at_most=0.5)
    measure.show(f"{allocator}: events lost in all rounds", [sum(lost)], at_most=0)


def compare_redis():
    server = harness.spawn(*redis.COMMAND)
    redis.await_ready()
    lost = []

    def throughput(requests):
        rates = redis.benchmark(requests, "-P", "16", "-r", "100000")
        return len(rates) / sum(1 / rate for rate in rates)

    def attached():
        run = harness.start("heap", "-p", server.pid, "--json", "report.json")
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
