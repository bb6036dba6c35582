# SPDX-License-Identifier: GPL-2.0
"""The trace monitor prints every event of its target, in order."""
import re
import subprocess
from pathlib import Path

import pytest

from support import harness, kernel
from support.harness import run

EVENT = "syscalls:sys_enter_eventfd2"
LINE = re.compile(r"^ *(\S+) +(\d+) \S{4} \[(\d+)\] (\d+\.\d+): (\S+): (.*)$", re.M)


@pytest.fixture(autouse=True)
def root():
    harness.need_root()


def eventfds(count):
    return ["--", harness.workload("eventfds.c"), count, 0]


def test_a_commands_events_come_in_order_with_their_fields():
    text = run("trace", "-e", f"{EVENT},syscalls:sys_exit_eventfd2", *eventfds(300)).stdout
    lines = LINE.findall(text)
    assert [line[4] for line in lines] == [EVENT, "syscalls:sys_exit_eventfd2"] * 300
    assert {line[0] for line in lines} == {"eventfds"} and "flags:" in lines[0][5]
    times = [float(line[3]) for line in lines]
    assert times == sorted(times)


def test_the_originals_command_line_prints_stacks():
    tracer = harness.start("trace", "-e", "sched:sched_wakeup", "-C", "0", "-g")
    subprocess.run(["taskset", "-c", "0", "sleep", "0.05"], check=True)
    harness.wait_until(lambda: "try_to_wake_up+" in tracer.stdout)
    assert {line[2] for line in LINE.findall(tracer.stop().stdout)} == {"000"}


def test_it_stops_after_exactly_n_events():
    run("trace", "-e", EVENT, "-N", 7, "-m", 64, "-o", "events", *eventfds(100))
    assert len(LINE.findall(Path("events").read_text())) == 7


def test_a_filter_and_a_running_process():
    puppet = kernel.puppet()
    tracer = harness.start("trace", "-e", f"{EVENT},syscalls:sys_enter_write/fd==1/", "-p",
                           puppet.pid)
    puppet.order("keep 5")
    names = [line[4] for line in LINE.findall(tracer.stop().stdout)]
    assert names.count(EVENT) == 5 and names[-1] == "syscalls:sys_enter_write"


def test_system_wide_sees_others_while_the_command_runs():
    puppet = kernel.puppet()
    tracer = harness.start("trace", "-a", "-e", EVENT, "--", "cat", stdin=subprocess.PIPE)
    puppet.order("keep 5")
    tracer.process.stdin.close()
    assert [int(line[1]) for line in LINE.findall(tracer.wait().stdout)].count(puppet.pid) == 5


def test_the_flame_graph_counts_the_events_of_each_stack():
    text = run("trace", "-e", "kmem:kmalloc", "--flame-graph", "out", *eventfds(200)).stdout
    counts = [int(line.split()[-1]) for line in Path("out.folded").read_text().splitlines()]
    assert sum(counts) == len(text.splitlines()) >= 200
    assert "do_eventfd" in Path("out.svg").read_text()


def test_it_ends_when_its_reader_does():
    tracer = harness.start("trace", "-e", "sched:sched_switch", stdout=subprocess.PIPE)
    assert b"sched:sched_switch" in tracer.process.stdout.readline()
    tracer.process.stdout.close()
    assert "cannot write stdout" in tracer.wait(1).stderr


@pytest.mark.parametrize("words, message", [
    ([], "needs events"),
    (["-e", "sched:sched_wakup"], "did you mean sched:sched_wakeup"),
    (["-e", EVENT, "-a", "-p", "1"], "more than one kind of target"),
])
def test_mistakes_are_explained(words, message):
    assert message in run("trace", *words, status=2).stderr
