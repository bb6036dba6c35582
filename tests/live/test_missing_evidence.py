# SPDX-License-Identifier: GPL-2.0
"""Each cause of missing evidence leaves the gate unsettled, and is named live and on replay."""
import json
import os
import re
import signal
import subprocess
import sys
import xml.etree.ElementTree as ElementTree
from pathlib import Path

import pytest

from support import cores, harness, kernel, kernel_files, profiles, recordings
from support.engines import PRELOAD, UPROBE
from support.harness import Puppet, wait_until, workload

GATE = ("--fail-over", "100G")
ON_POINTERS = ("--fail-on", "unreachable")
RECORD = ("--record", "saved")
AT_PEAK = ("--at", "peak")
ONLY = ("--only", "mine")
EVENTFDS = ("--alloc", "syscalls:sys_exit_eventfd2//ptr=1/size=1/")

# Each cause below leaves the file "saved". It returns the run that wrote it, if that had a gate.


def launch(*words):
    return PRELOAD.run(*RECORD, *GATE, *words, status=24)


def default_scan_fails():
    """A gate on pointers would have asked for the scan, so only a replay can have one."""
    PRELOAD.run(*RECORD, *GATE, "--", workload("scan-cases.c"), "debugged")


def scan_fails():
    return launch("--scan", "--", workload("scan-cases.c"), "debugged")


def static_child():
    return launch("--", "sh", "-c", f"{workload('planted.c', '-static')} 1; true")


def earlier_child():
    server = Puppet(workload("uprobe-cases.c"))
    server.order("hello"), server.order("worker 2")
    return UPROBE.start(*RECORD, *GATE, "-p", server.pid).stop(24)


def survivor():
    return launch("--", "sh", "-c", "sleep 60 &")


def second_libc():
    plugin = workload("heap-bypass.c", "-DPLUGIN", "-shared", "-fPIC")
    return launch("--", workload("heap-bypass.c"), plugin, "namespace")


def own_free():
    return launch("--", workload("heap-bypass.c", "-DOWN_FREE"))


def too_costly():
    server = Puppet(workload("uprobe-cases.c", *UPROBE.pacing), env={"TRACER_STAT": "stat"})
    server.order("hello")
    run = UPROBE.start(*RECORD, *GATE, "-p", server.pid, "--max-overhead", "5%")
    Path("stat").symlink_to(f"/proc/{run.process.pid}/stat")
    server.order("busy 1")
    return run.wait(24)


def trace_kernel(puppet, *words):
    harness.need_root()
    return harness.start("kmemleak", *RECORD, *GATE, "-p", puppet.pid, *words)


SLEEPERS = """
import _thread, time
_thread.stack_size(1 << 16)
count = int(input())
time.sleep(0.01)
for _ in range(count):
    _thread.start_new_thread(time.sleep, (999,))
print(flush=True)
input()
"""


def probe_misses():
    """A return probe has room for 1,024 sleepers, and misses the others."""
    sleepers = Puppet(sys.executable, "-c", SLEEPERS)
    run = trace_kernel(sleepers, "--alloc", "kretprobe:hrtimer_nanosleep//ptr=1/size=1/",
                       "--free", "syscalls:sys_enter_close//ptr=2/")
    sleepers.order(1100)
    for thread in Path(f"/proc/{sleepers.pid}/task").iterdir():
        wait_until(lambda: thread.name == str(sleepers.pid)
                   or "nanosleep" in (thread / "wchan").read_text())
    return run.stop(24)


def foreign_put():
    puppet, stranger = kernel.puppet(), kernel.puppet()
    run = trace_kernel(puppet, "--refs", *EVENTFDS,
                       "--free", f"syscalls:sys_enter_close/_pid=={stranger.pid}/ptr=1/")
    puppet.order("keep 5"), stranger.order("churn 2")
    return run.stop(24)


def repeated_address():
    puppet = kernel.puppet()
    run = trace_kernel(puppet, *EVENTFDS, "--free", "syscalls:sys_enter_close//ptr=2/")
    puppet.order("keep 2")
    return run.stop(24)


def lose_events(*options):
    puppet = kernel.puppet()
    run = trace_kernel(puppet, *kernel.KMALLOC[1:], "-m", 16, *options)
    puppet.order("keep 4000"), puppet.order("release 4000")
    run.catch_up()
    run.send(signal.SIGSTOP)
    puppet.order("churn 20000")
    run.send(signal.SIGCONT)
    wait_until(lambda: "lost" in run.stderr)
    return run.stop(24)


def loss_after_the_peak():
    return lose_events(*AT_PEAK)


def reclaim():
    """A replay forgets nothing, so only the snapshot has this reason."""
    run = lose_events("--on-loss", "reclaim", "--json", "snapshot")
    os.replace("snapshot", "saved")
    return run


def slow_disk():
    """Nobody reads the recording until the tracer has had to leave events out of it."""
    os.mkfifo("pipe")
    pipe = os.open("pipe", os.O_RDWR)
    run = PRELOAD.start("--record", "pipe", "--", workload("heap-loop.c"), 12_000_000)
    wait_until(lambda: "cannot be written as fast" in run.stderr)
    with open("pipe", "rb") as source, open("saved", "wb") as saved:
        os.close(pipe)
        subprocess.run(["cat"], stdin=source, stdout=saved, check=True, timeout=harness.TIMEOUT)
    run.wait()


def old_snapshot():
    profiles.write("saved", [profiles.row("mine", 1)], incomplete=True)


def cut_recording():
    recordings.write("saved", recordings.origin("sizes counts objects"), recordings.names(b"f"),
                     recordings.events(recordings.event(recordings.ALLOC, 1, 16, 8, stack=1)))


def top_stacks_only():
    listing = (harness.FIXTURES / "captures/bcc/python.txt").read_text()
    Path("saved").write_text(listing.replace("Top 10", "Top 1"))


def stack_not_whole():
    profiles.write("saved", [profiles.row("mine", 1), profiles.row("a", 1, detail="site-only")])


def blind_input():
    profiles.write("saved", [profiles.row("mine", 1)])
    profiles.write("blind", [], counts={"allocations": 0})


def census(*options, preload=""):
    target = Puppet(workload("census-cases.c"), "large", 8, env={"LD_PRELOAD": preload})
    target.answer()
    return harness.run("census", "-p", target.pid, *GATE, "--json", "saved", *options, status=24)


def unknown_allocator():
    return census(preload="libtcmalloc_minimal.so.4")


def filtered_core():
    target = cores.start()
    Path(f"/proc/{target.pid}/coredump_filter").write_text("0x32")
    return harness.run("census", cores.by_gcore(target.pid), *GATE, "--json", "saved", status=24)


def no_pause():
    return census("--max-pause", "0")


def no_room():
    return census("--max-memory", "1M")


def no_ram():
    """Only root could read /proc/kcore."""
    return harness.run("census", "--kernel", *GATE, "--json", "saved", status=24,
                       wrapper=kernel_files.replaced({}) if os.geteuid() == 0 else ())


# By the name in enum missing_reason: the cause, what is said of it, and the words of a replay.
CAUSES = {
    "UNKNOWN": (old_snapshot, "the evidence is incomplete"),
    "DEFAULT_SCAN": (default_scan_fails, "left some", *ON_POINTERS),
    "SCAN": (scan_fails, "a scan failed"),
    "PROCESS": (static_child, "a process was not traced"),
    "CHILDREN": (earlier_child, "earlier children were not traced"),
    "SURVIVORS": (survivor, "a process outlived the target"),
    "ALLOCATOR": (second_libc, "some allocations bypass"),
    "FREES": (own_free, "some frees bypass"),
    "DETACHED": (too_costly, "the tracing of a process ended early"),
    "PROBE_HITS": (probe_misses, "a probe missed some calls"),
    "GETS": (foreign_put, "untraced tasks dropped references"),
    "FREE_EVENT": (repeated_address, "a live address was allocated again"),
    "PEAK": (loss_after_the_peak, "may hide a higher peak", *AT_PEAK),
    "FORGOTTEN": (reclaim, "objects were forgotten"),
    "UNRECORDED": (slow_disk, "the disk was too slow"),
    "DAMAGED": (cut_recording, "a file is cut short or damaged"),
    "CAPTURE": (top_stacks_only, "the capturing tool left something out"),
    "STACKS": (stack_not_whole, "stacks that are not whole", *ONLY),
    "INPUT": (blind_input, "one of the inputs saw no allocation", "blind"),
    "RECORDS": (unknown_allocator, "records could not be confirmed"),
    "STOP": (no_pause, "the process ran while it was read"),
    "ROOM": (no_room, "did not fit in --max-memory"),
    "RAM": (no_ram, "objects could not be judged"),
    "DUMP": (filtered_core, "the core file lacks some memory"),
}
MARKS = {"PROBE_HITS": pytest.mark.guest, "UNRECORDED": pytest.mark.extended}
# Only a guest is sure to have kprobes.
RUNNABLE = [name for name in CAUSES if harness.IN_GUEST or name != "PROBE_HITS"]


def test_every_reason_has_a_cause_here():
    header = (harness.ROOT / "include/missing.h").read_text()
    assert re.findall(r"^\tMISSING_(\w+),", header, re.M) == list(CAUSES)


@pytest.mark.parametrize("reason", [pytest.param(name, marks=MARKS.get(name, ()))
                                    for name in RUNNABLE])
def test_the_gate_gives_the_reason(reason):
    cause, told, *words = CAUSES[reason]
    live = cause()
    replay = harness.run("report", *GATE, "--json", "again.json", "--junit", "gate.xml", "--html",
                         "page.html", *words, "saved", status=24)
    again = harness.run("report", *GATE, *(words if reason == "DEFAULT_SCAN" else ()),
                        "again.json", status=24)
    for run in filter(None, [live, replay, again]):
        assert re.search(f"the gate cannot be settled: .*{told}", run.stderr), run.stderr
    assert told in ElementTree.parse("gate.xml").find(".//error").get("message")
    if reason == "DEFAULT_SCAN":
        return
    assert told in Path("page.html").read_text()
    listed = [] if reason == "UNKNOWN" else [reason.lower().replace("_", "-")]
    assert json.loads(Path("again.json").read_text()).get("missing", []) == listed


@pytest.mark.parametrize("command", ["report", "diff"])
def test_a_merge_and_a_difference_keep_the_reasons_of_both_sides(command):
    for name in "process", "frees":
        profiles.write(name, [profiles.row("mine", 1)], incomplete=True, missing=[name])
    run = harness.run(command, *GATE, "process", "frees", status=24)
    assert "a process was not traced; some frees bypass the tracing" in run.stderr
