# SPDX-License-Identifier: GPL-2.0
"""The scan that nobody has asked for pauses little, and its failure is only a remark."""
import os
import signal
import subprocess
from pathlib import Path

from support import engines, harness
from support.engines import PRELOAD
from support.harness import wait_until, workload
from support.scanning import lost


def test_a_failure_is_one_line_and_unsettles_only_a_question_about_pointers():
    run = PRELOAD.run("--fail-over", "1M", "--json", "report.json", "--", workload("scan-cases.c"),
                      "debugged")
    [remark] = [line for line in run.stderr.splitlines() if "tracing started" not in line]
    assert "was not fully scanned" in remark and "is tracing it already" in remark
    harness.run("report", "--fail-on", "unreachable", "report.json", status=24)


def test_the_runtimes_blocks_are_known_after_a_failure():
    """Its environment alone makes the process too large for the cap."""
    padding = {f"PADDING{i}": "x" * 100_000 for i in range(12)}
    run = PRELOAD.run("--max-memory", "1M", "--", workload("scan-runtime.cc"), "strdup",
                      env=os.environ | padding)
    assert "was not fully scanned" in run.stderr
    assert "built in: blocks that a runtime keeps for itself" in run.stdout


def test_a_process_with_only_its_runtimes_blocks_is_not_paused():
    """This one has only the buffer of stdout."""
    command = ("-v", "--", workload("heap-mentions.c"))
    run = PRELOAD.run(*command)
    assert "paused" not in run.stderr and "built in: " in run.stdout
    assert "paused" in PRELOAD.run("--scan", *command).stderr


def test_a_snapshot_pauses_nothing_and_the_end_of_the_run_does():
    run = PRELOAD.start("-v", "-o", "report", "--snapshot-dir", "snapshots", "--",
                        workload("scan-layouts.c"), "wait", "cached", stdin=subprocess.PIPE,
                        stdout=subprocess.PIPE, bufsize=0)
    puppet = engines.LaunchedPuppet(run.process)
    puppet.order("work"), puppet.order("wait for it")
    run.send(signal.SIGUSR2)
    wait_until(lambda: list(Path("snapshots").glob("*.json")), "a snapshot")
    assert "paused" not in run.stderr
    [snapshot] = Path("snapshots").glob("*.json")
    harness.run("report", "--fail-on", "unreachable", snapshot, status=24)
    assert "paused" in run.stop().stderr
    assert lost(Path("report").read_text()) == {"lose_block": 50}
