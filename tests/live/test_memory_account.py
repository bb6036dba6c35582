# SPDX-License-Identifier: GPL-2.0
"""Growth that traced blocks do not explain is told, by kind of mapping."""
import json
import re
import signal
import subprocess
from pathlib import Path

import pytest

from support import harness
from support.engines import PRELOAD

PLANTED = 200 * 102400
PARTS = {"stacks": "stacks", "shared": "shared", "anonymous": "anonymous",
         "fragments": "allocator", "expanding": "allocator", "blocks": "traced"}


def account(path):
    return json.loads(Path(path).read_text()).get("memory", {})


def latest_account(tracer):
    """That of a snapshot taken now."""
    known = set(Path("shots").glob("*.json"))
    tracer.send(signal.SIGUSR2)
    harness.wait_until(lambda: set(Path("shots").glob("*.json")) - known)
    [new] = set(Path("shots").glob("*.json")) - known
    return account(new)


def assert_grew_only_in(part, memory):
    assert PLANTED * 0.9 < memory.pop(part) < PLANTED * 1.2
    for other in "before", "files":
        memory.pop(other, 0)
    assert sum(map(abs, memory.values())) < PLANTED / 8, memory


@pytest.mark.parametrize("how", PARTS)
def test_an_attached_process(how):
    harness.need_root()
    puppet = harness.Puppet(harness.workload("resident.c"))
    puppet.order("anonymous")
    tracer = harness.start("heap", "-p", puppet.pid, "--snapshot-dir", "shots", "--json", "end",
                           "--record", "rec")
    harness.wait_until(lambda: latest_account(tracer).get("before", 0) > PLANTED)
    puppet.order(how)
    text = tracer.stop().stdout
    assert_grew_only_in(PARTS[how], account("end"))
    assert ("MEMORY:" in text) == (how != "blocks")
    assert harness.run("report", "rec").stdout == harness.run("report", "end").stdout == text


def test_a_launched_one_keeps_its_last_account_after_its_exit():
    tracer = PRELOAD.start("--snapshot-dir", "shots", "--json", "end", "--", "sh", "-c",
                           f"exec {harness.workload('resident.c')}", stdin=subprocess.PIPE,
                           bufsize=0)
    tracer.process.stdin.write(b"stacks\n")
    harness.wait_until(lambda: latest_account(tracer).get("stack_mappings") == 200)
    tracer.process.stdin.close()
    assert "thread stacks (200 more mappings)" in tracer.wait().stdout
    assert "before" not in account("end")


def test_a_scan_counts_a_mapping_that_keeps_growing_once():
    tracer = PRELOAD.start("--scan", "-v", "--snapshot-dir", "shots", "--",
                           harness.workload("resident.c"), stdin=subprocess.PIPE,
                           stdout=subprocess.PIPE, bufsize=0)
    tracer.process.stdin.write(b"expanding\n")
    assert tracer.process.stdout.readline() == b"done\n"
    latest_account(tracer)
    size, unit = re.search(r"and (\S+) (\w+) of memory for a copy", tracer.stderr).groups()
    assert unit == "MB" and PLANTED * 0.9 < float(size) * 2 ** 20 < PLANTED * 1.2
