# SPDX-License-Identifier: GPL-2.0
"""What the preload engine costs a program, beside heaptrack."""
import functools
import os
import re
import subprocess

from support import harness, measure, redis

PAIRS = 3000000
REQUESTS = 1500000


def wrappers():
    ours = [harness.perf_prof(), "heap", "-q", "-o", "report"]
    return {"untraced": [], "heaptrack": ["heaptrack", "-o", "heaptrack"],
            "ours": [*ours, "--"], "no scan": [*ours, "--no-scan", "--"],
            "sampled": [*ours, "--sample", "512K", "--"]}


def time_loop(wrapper):
    run = subprocess.run([*wrapper, harness.workload("heap-loop.c"), str(PAIRS)], check=True,
                         capture_output=True, text=True)
    return float(re.search(r"([\d.]+) ns a pair", run.stdout)[1])


def serve_redis(wrapper, keys):
    """Requests a second. They are pipelined, so that the server is busy and not the socket."""
    server = harness.spawn(*wrapper, *redis.COMMAND, stdout=subprocess.DEVNULL,
                           stderr=subprocess.DEVNULL)
    try:
        redis.await_ready()
        rates = redis.benchmark(REQUESTS, "-P", "16", "-r", str(keys))
        redis.ask("shutdown", "nosave")
        server.wait(harness.TIMEOUT)
    finally:
        harness.end_processes()
    return len(rates) / sum(1 / rate for rate in rates)


def compare(function, left_out=()):
    return measure.interleave({name: lambda wrapper=wrapper: function(wrapper)
                               for name, wrapper in wrappers().items() if name not in left_out})


def main():
    os.chdir(harness.scratch_folder())
    loop = compare(time_loop)
    added = {name: [traced - alone for traced, alone in zip(times, loop["untraced"])]
             for name, times in loop.items()}
    measure.show("ns for a malloc/free pair, untraced", loop["untraced"])
    measure.show("ns added by heaptrack", added["heaptrack"])
    measure.show("ns added by us", added["ours"])
    measure.show("ns added by us with --no-scan", added["no scan"])
    measure.show("ns added by us with --sample 512K", added["sampled"])
    measure.ratio("time that we add / time that heaptrack adds", added["ours"], added["heaptrack"],
                  at_most=0.45)
    measure.ratio("the same with --no-scan", added["no scan"], added["heaptrack"], at_most=0.4)

    for keys, load in (1, "one key"), (100000, "100,000 keys"):
        rates = compare(functools.partial(serve_redis, keys=keys), left_out=["no scan"])
        title = f"redis throughput, {load}:"
        measure.ratio(f"{title} traced / untraced", rates["ours"], rates["untraced"])
        measure.ratio(f"{title} traced / under heaptrack", rates["ours"], rates["heaptrack"],
                      at_least=1.4)
        measure.ratio(f"{title} --sample 512K / untraced", rates["sampled"], rates["untraced"],
                      at_least=0.95)
