"""The pause of a scan, as the target feels it, beside a plain read of its heap."""
import os
import select
import signal
import subprocess
import time
from pathlib import Path

from support import harness, measure
from support.engines import PRELOAD, LaunchedPuppet


def compare(megabytes):
    os.chdir(harness.scratch_folder())
    run = PRELOAD.start("--scan", "-o", "report", "--max-memory", "2G", "--snapshot-dir", ".", "--",
                        harness.workload("scan-cases.c"), "wait", "timed", megabytes,
                        stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
    target = LaunchedPuppet(run.process)
    target.order("work"), target.order("wait for it")
    wholes = []

    def scan():
        before, began = len(list(Path().glob("*.json"))), time.monotonic()
        run.send(signal.SIGUSR2)
        harness.wait_until(lambda: len(list(Path().glob("*.json"))) > before, "a snapshot")
        wholes.append(time.monotonic() - began)
        # The target misses a stop that falls between two of its waits.
        noticed = select.select([target.process.stdout], [], [], 1)[0]
        return int(target.answer()) / 1e6 if noticed else scan()

    def read():
        command = [harness.BUILD / "tests/bench/read_heap", str(target.pid)]
        return int(subprocess.run(command, check=True, capture_output=True).stdout) / 1e6

    try:
        times = measure.interleave({"scan": scan, "read": read})
    finally:
        harness.end_processes()
    measure.show(f"ms of pause at {megabytes} MB", times["scan"])
    measure.show(f"seconds from the signal to the snapshot at {megabytes} MB", wholes)
    measure.ratio(f"pause / process_vm_readv at {megabytes} MB", times["scan"], times["read"],
                  at_most=2)


def main():
    compare(100)
    compare(1024)
