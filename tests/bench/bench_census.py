# SPDX-License-Identifier: GPL-2.0
"""A census beside a plain copy of the same heap, and at ten times the size."""
import json
import os
import subprocess
import time
from pathlib import Path

from support import harness, measure

GB = 1024
# The window through which a heap is streamed, and the program itself, take at most this.
FIXED_BYTES = 24 << 20


def heap(case, megabytes):
    target = harness.Puppet(harness.workload("census-cases.c"), case, megabytes)
    target.answer()
    return target


def plain_copy(pid):
    command = [harness.BUILD / "tests/bench/read_heap", str(pid)]
    return int(subprocess.check_output(command)) / 1e9


def census(pid, *options):
    """Returns its seconds, the most bytes that it had resident, and its snapshot."""
    began = time.monotonic()
    process = subprocess.Popen([harness.perf_prof(), "census", "-p", str(pid), "--json",
                                "census.json", *options], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return (time.monotonic() - began, usage.ru_maxrss * 1024,
            json.loads(Path("census.json").read_text()))


def compare(title, case):
    target = heap(case, GB)
    runs = measure.interleave({"census": lambda: census(target.pid),
                               "copy": lambda: plain_copy(target.pid)})
    seconds, peaks, snapshots = zip(*runs["census"])
    accounts = [snapshot["census"] for snapshot in snapshots]
    assert not any(snapshot.get("missing") for snapshot in snapshots)
    copied = sum(accounts[0]["resident"].values())
    measure.ratio(f"census / plain copy, 1 GB, {title}", seconds, runs["copy"], at_most=15)
    measure.ratio(f"longest pause / plain copy, 1 GB, {title}",
                  [account["pause_ns"] / 1e9 for account in accounts], runs["copy"])
    measure.show(f"bytes for each block beyond the copy, {title}",
                 [(peak - copied) / accounts[0]["blocks"] for peak in peaks], at_most=50)
    harness.end_processes()
    return seconds


def streamed(small_seconds):
    target = heap("large", 10 * GB)
    for title, pause in ("running", 1), ("stopped", 120):
        runs = [census(target.pid, "--max-memory", "3G", "--max-pause", f"{pause}s")
                for _ in small_seconds[:3]]
        seconds, peaks, snapshots = zip(*runs)
        assert [snapshot.get("missing") for snapshot in snapshots] == (
            [["stop"] if title == "running" else None] * len(runs))
        measure.ratio(f"10 GB streamed / 1 GB, {title}", seconds, small_seconds, at_most=25)
        measure.show(f"bytes for each block beyond the window, {title}",
                     [(peak - FIXED_BYTES) / snapshots[0]["census"]["blocks"] for peak in peaks],
                     at_most=50)
        measure.show(f"longest pause / --max-pause {pause}s",
                     [snapshot["census"]["pause_ns"] / 1e9 / pause for snapshot in snapshots],
                     at_most=1)


def main():
    os.chdir(harness.scratch_folder())
    seconds = compare("nothing lost", "large")
    compare("some blocks lost", "large-and-lose")
    streamed(seconds)
