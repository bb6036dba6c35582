# SPDX-License-Identifier: GPL-2.0
"""A scan's pause, its marking and its search for holders, beside a plain read of the heap."""
import os
import re
import select
import signal
import subprocess
import time
from pathlib import Path

from support import harness, measure
from support.engines import PRELOAD, UPROBE, LaunchedPuppet

OPTIONS = ("--scan", "-v", "-o", "report", "--max-memory", "2G", "--snapshot-dir", ".")
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
TIMES = re.compile(r"scanned process \d+ \S+ in (.*): marking took (.*), and finding holders (.*)")
MILLISECONDS = {"ns": 1e-6, "us": 1e-3, "ms": 1, "s": 1e3}
# Each makes scan-holders.cc keep 1,600 blocks, in a 700th of 100 MB.
ORDERS = 700


def milliseconds(text):
    number, unit = text.split()
    return float(number) * MILLISECONDS[unit]


def snapshot(run):
    """Returns the milliseconds of the whole scan, of marking, and of finding holders."""
    before = len(list(Path().glob("*.json")))
    run.send(signal.SIGUSR2)
    harness.wait_until(lambda: len(list(Path().glob("*.json"))) > before, "a snapshot")
    return [milliseconds(text) for text in TIMES.findall(run.stderr)[-1]]


def read_heap(pid):
    command = [harness.BUILD / "tests/bench/read_heap", str(pid)]
    return int(subprocess.run(command, check=True, capture_output=True).stdout) / 1e6


def show_search(title, scans, reads):
    wholes, markings, holders = zip(*scans)
    measure.ratio(f"marking / process_vm_readv, {title}", markings, reads, at_most=8)
    measure.ratio(f"holders / the rest of the scan, {title}", holders,
                  [whole - part for whole, part in zip(wholes, holders)], at_most=0.25)


def compare_scans(title, run, target):
    times = measure.interleave({"scan": lambda: snapshot(run),
                                "read": lambda: read_heap(target.pid)})
    show_search(title, times["scan"], times["read"])


def first_scan(megabytes):
    """Each round has a run of its own, since a second snapshot would wait for the tracer's rest."""
    run = PRELOAD.start(*OPTIONS, "--", harness.workload("scan-cases.c"), "wait", "timed",
                        megabytes, **PIPES)
    try:
        target = LaunchedPuppet(run.process)
        target.order("work"), target.order("wait for it")
        began = time.monotonic()
        times = snapshot(run)
        took = time.monotonic() - began
        # The target misses a stop that falls between two of its waits.
        if select.select([target.process.stdout], [], [], 1)[0]:
            return int(target.answer()) / 1e6, took, times, read_heap(target.pid)
    finally:
        harness.end_processes()
    return first_scan(megabytes)


def large_blocks(megabytes):
    pauses, wholes, scans, reads = zip(*(first_scan(megabytes) for _ in range(measure.ROUNDS)))
    measure.show(f"ms of pause at {megabytes} MB", pauses)
    measure.show(f"seconds from the signal to the snapshot at {megabytes} MB", wholes)
    measure.ratio(f"pause / process_vm_readv at {megabytes} MB", pauses, reads, at_most=2)
    show_search(f"{megabytes} MB of 4 KB blocks", scans, reads)


def older_blocks(megabytes):
    """Attached, with the new blocks at the far end of a list of older ones."""
    target = harness.Puppet(harness.workload("scan-cases.c"), "wait", "appending", megabytes)
    for order in "hello", "work", "wait for it":
        target.order(order)
    run = UPROBE.start(*OPTIONS, "-p", target.pid)
    target.order("append"), target.order("wait for it")
    compare_scans(f"{megabytes} MB of 4 KB blocks, attached", run, target)


def containers(attached):
    """A million small blocks in hash tables, trees and lists; if attached, nearly all are older."""
    program = harness.workload("scan-holders.cc")
    if attached:
        target = harness.Puppet(program)
    else:
        run = PRELOAD.start(*OPTIONS, "--", program, **PIPES)
        target = LaunchedPuppet(run.process)
    for _ in range(ORDERS):
        target.order("more")
    if attached:
        run = UPROBE.start(*OPTIONS, "-p", target.pid)
        target.order("more")
    compare_scans(f"100 MB of containers{', attached' * attached}", run, target)


def main():
    for compare, argument in ((large_blocks, 100), (large_blocks, 1024), (older_blocks, 100),
                              (containers, False), (containers, True)):
        os.chdir(harness.scratch_folder())
        try:
            compare(argument)
        finally:
            harness.end_processes()
