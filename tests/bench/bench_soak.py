# SPDX-License-Identifier: GPL-2.0
"""Whether our own memory stays level through ten minutes of churn, forks included."""
import time

from support import harness, kernel, measure


def main():
    run = harness.start(*kernel.KMALLOC)
    mix = kernel.clean_work(200)[2]
    harness.spawn("timeout", 660, "sh", "-c",
                  f"while :; do {harness.workload('eventfds.c')} 100000 0 2>/dev/null; {mix}; done")
    time.sleep(60)
    _, early = kernel.objects_and_memory(run)
    time.sleep(540)
    _, late = kernel.objects_and_memory(run)
    measure.show("memory after 10 minutes, over that after 1", [late / early], at_most=1.05)
