# SPDX-License-Identifier: GPL-2.0
"""What it costs to look for targets among thousands of processes."""
import time

from bench.bench_inject import inside
from bench.bench_watch import cpu_seconds
from support import harness, measure
from support.servers import made_up_name, program_called, server
from support.service import Service

PROCESSES = 3000
SECONDS = 15


def main():
    crowd = server(program_called(made_up_name()))
    for _ in range(PROCESSES):
        crowd.order("worker")
    with inside(harness.scratch_folder()):
        for option in "--name", "--unit":
            service = Service(option, made_up_name(), pace=())
            time.sleep(2)
            before, start = cpu_seconds(service), time.monotonic()
            time.sleep(SECONDS)
            share = (cpu_seconds(service) - before) / (time.monotonic() - start)
            measure.show(f"percent of a CPU for {option} among {PROCESSES} processes",
                         [100 * share], at_most=1)
            service.stop()
