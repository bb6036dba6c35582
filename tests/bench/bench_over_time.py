# SPDX-License-Identifier: GPL-2.0
"""What verdicts and recordings cost."""
import json
import os
import resource
import subprocess
from pathlib import Path

from support import harness, measure

ROUNDS_OF_PLANTED = 2000


def children_cpu():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def cpu_of(*arguments):
    before = children_cpu()
    harness.run(*arguments)
    return children_cpu() - before


def history(stacks):
    program = harness.BUILD / "tests/bench/growth"
    return [float(word) for word in subprocess.check_output([program, str(stacks)]).split()]


def main():
    os.chdir(harness.scratch_folder())
    command = ["--", harness.workload("planted.c"), ROUNDS_OF_PLANTED]
    cpu = measure.interleave({"traced": lambda: cpu_of("heap", *command),
                              "recorded": lambda: cpu_of("heap", "--record", "run.rec", *command)})
    measure.ratio("CPU of tracer and target, with --record against without", cpu["recorded"],
                  cpu["traced"])
    replays = [cpu_of("report", "run.rec", "--json", "run.json") for _ in range(measure.ROUNDS)]
    counts = json.loads(Path("run.json").read_text())["counts"]
    events = counts["allocations"] + counts["frees"]
    measure.show("bytes of recording an event", [os.path.getsize("run.rec") / events])
    measure.show("million events replayed a second", [events / time / 1e6 for time in replays])

    costs = measure.interleave({stacks: lambda n=stacks: history(n) for stacks in (100, 100000)})
    measure.show("ns in the history for a birth and a death", [cost[0] for cost in costs[100]])
    measure.show("ns to judge a stack with a full history", [cost[1] for cost in costs[100000]])
    measure.show("bytes of a full history", [cost[2] for cost in costs[100000]])
