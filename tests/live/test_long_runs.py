# SPDX-License-Identifier: GPL-2.0
"""A tracer that is left on: its own memory and files, its sleep, and blind spots that end."""
import json
import os
import re
import signal
import time
from pathlib import Path

import pytest

from support import harness
from support.engines import only_x86_64
from support.harness import wait_until
from support.servers import live_bytes, made_up_name, program_called, rows_of, server

pytestmark = only_x86_64
MB = 1 << 20


def status_of(pid, name, task=""):
    return int(re.search(rf"^{name}:\s*(\d+)", Path(f"/proc/{pid}/{task}status").read_text(),
                         re.M)[1])


def own_memory(tracer):
    return 1024 * status_of(tracer.process.pid, "RssAnon")


def open_files(tracer):
    paths = []
    for link in Path(f"/proc/{tracer.process.pid}/fd").iterdir():
        try:
            paths.append(os.readlink(link))
        except FileNotFoundError:
            pass
    return paths


def objects_kept(tracer):
    """How many bytes the tracer spends on single objects."""
    tracer.catch_up()
    return int(re.findall(r"ALLOC LIST num \d+ mem (\d+)", tracer.stdout)[-1])


def attached(*options):
    target = server(program_called(made_up_name()))
    return target, harness.start("heap", "-p", target.pid, "--json", "out.json", *options)


def test_the_blocks_of_ended_children_are_kept_as_sums():
    target, tracer = attached()
    target.order("children 20 1000")
    wait_until(lambda: objects_kept(tracer) < 64 * 10, "the blocks to be folded")
    tracer.stop()
    assert [(row["bytes"], row["objects"]) for row in rows_of("out.json", "leave_behind")] == [
        (20 * 1000 * 100, 20 * 1000)]


@pytest.mark.extended
def test_ever_new_stacks_do_not_crowd_out_a_later_leak():
    """At this cap, the table has room for about 25,000 stacks."""
    target = server(program_called(made_up_name()))
    tracer = harness.start("heap", "-p", target.pid, "--sample", 64, "--max-memory", "64M",
                           "--snapshot-dir", ".")
    sizes = []
    for _ in range(40):
        target.order("stacks 4000")
        target.order("keep 1")
        tracer.catch_up()
        sizes.append(own_memory(tracer))
    target.order("leak 100 10000")
    tracer.send(signal.SIGUSR2)
    tracer.stop()
    snapshot, = Path().glob("*.json*")
    assert live_bytes(snapshot, "leak") == 100 * 10000 and live_bytes(snapshot, "keep") == 40000
    assert sizes[-1] < sizes[10] + 4 * MB


@pytest.mark.extended
def test_deleted_programs_and_symbols_are_let_go_and_names_stay():
    target, tracer = attached("--metrics", "out.prom", "-i", 200)
    helper = program_called(made_up_name())
    target.order("leak 1 1000")
    target.order(f"run {helper}")
    tracer.catch_up()
    assert str(helper) in open_files(tracer)
    helper.unlink()
    wait_until(lambda: "leak" in Path("out.prom").read_text())
    wait_until(lambda: not any(helper.name in path or path.endswith(".debug")
                               for path in open_files(tracer)), "the files to be closed")
    target.order("keep 3")
    tracer.stop()
    assert live_bytes("out.json", "leave_behind") == 100
    assert live_bytes("out.json", "leak") == 1000 and live_bytes("out.json", "keep") == 3000
    frames = json.loads(Path("out.json").read_text())["frames"]
    assert all(frame["lines"][0]["file"].endswith("long-lived.c") for frame in frames
               if frame["lines"][0]["function"] in ("leak", "keep", "leave_behind"))


def wakeups(tracer):
    pid = tracer.process.pid
    return sum(status_of(pid, "voluntary_ctxt_switches", f"task/{task.name}/")
               for task in Path(f"/proc/{pid}/task").iterdir())


def sleeps_through(tracer, seconds):
    before = wakeups(tracer)
    time.sleep(seconds)
    return wakeups(tracer) == before


@pytest.mark.extended
def test_an_idle_tracer_dozes_and_misses_nothing():
    target, tracer = attached("--sample", 64)
    wait_until(lambda: sleeps_through(tracer, 0.4), "the tracer to doze")
    target.order("leak 100 10000")
    target.order("children 2 1000")
    tracer.stop()
    assert live_bytes("out.json", "leak") == 100 * 10000
    assert live_bytes("out.json", "leave_behind") == pytest.approx(2 * 1000 * 100, rel=0.1)
    assert not json.loads(Path("out.json").read_text()).get("missing")


def is_incomplete():
    found = re.search(r"^perf_prof_incomplete\S* (\d)", Path("out.prom").read_text(), re.M)
    return found[1] == "1"


def test_a_blind_spot_ends_with_its_cause_and_the_gate_remembers_it():
    target = server(program_called(made_up_name()))
    target.order("worker")
    tracer = harness.start("heap", "-p", target.pid, "--metrics", "out.prom", "-i", 50,
                           "--fail-on", "retained")
    target.order("stacks 1")
    wait_until(lambda: Path("out.prom").exists() and is_incomplete(), "the worker to be missed")
    target.order("dismiss")
    wait_until(lambda: not is_incomplete(), "the first blind spot to end")
    stripped = program_called(made_up_name(), "-static", "-s")
    for _ in range(2):
        target.order(f"hire {stripped}")
        wait_until(is_incomplete, "a blind spot to begin")
        target.order("dismiss")
        wait_until(lambda: not is_incomplete(), "that blind spot to end")
    tracer.stop(status=24)
