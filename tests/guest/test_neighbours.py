# SPDX-License-Identifier: GPL-2.0
"""Harm that takes a cgroup, or a kernel whose uprobes run the file's own instruction."""
import contextlib
import os
import signal
import subprocess
from pathlib import Path

import pytest

from support import harness, injection, leaks
from support.engines import INJECT, linking
from support.harness import Puppet, workload

pytestmark = pytest.mark.guest
TRACEFS = Path("/sys/kernel/tracing")
MB = 1 << 20


class Limited:
    """A server of 64 threads in a memory cgroup, whose limit leaves it this much room."""

    def __init__(self, folder, room, size=48):
        self.folder = folder
        self.enter = harness.entering(folder)
        self.puppet = Puppet(*self.enter, workload("harm-cases.c"), "crowd", size)
        self.pid = self.puppet.pid
        self.puppet.order("leak")
        harness.wait_until(self._is_steady)
        (folder / "memory.max").write_text(str(self.usage() + room))

    def _is_steady(self):
        """Every thread has been through its first round."""
        return all("voluntary_ctxt_switches:\t0" not in status.read_text().split("nonvol")[0]
                   for status in Path(f"/proc/{self.pid}/task").glob("*/status"))

    def usage(self):
        return int((self.folder / "memory.current").read_text())

    def stat(self, name):
        lines = map(str.split, (self.folder / "memory.stat").read_text().splitlines())
        return int(dict(lines)[name])

    def assert_unharmed(self):
        assert self.puppet.order("leak") == "ok"
        assert "oom_kill 0" in (self.folder / "memory.events").read_text()


@pytest.mark.parametrize("options", [(), ("--scan",)], ids=["trace", "scan"])
def test_the_rings_and_the_scan_are_charged_to_us(cgroup, options):
    server = Limited(cgroup, 4 * MB)
    run = INJECT.start("-p", server.pid, *options)
    harness.wait_until(lambda: injection.ring_kilobytes(server.pid) > 512)
    server.puppet.order("leak")
    assert server.stat("shmem") < 64 << 10
    assert leaks.total(run.stop().stdout, "lose", certain=None) == (10010, 10)
    server.assert_unharmed()


def test_with_no_room_for_our_tables_injection_declines(cgroup):
    server = Limited(cgroup, MB // 2)
    assert "its cgroup has" in INJECT.run("-p", server.pid, status=1).stderr
    run = harness.run("heap", "-p", server.pid, "--duration", "1ms")
    assert "using uprobes" in run.stderr
    server.assert_unharmed()


def test_in_the_cgroup_of_a_full_server_we_do_not_begin(cgroup):
    server = Limited(cgroup, 16 * MB)
    run = harness.run("heap", "-p", server.pid, wrapper=server.enter, status=1)
    assert "left for the target and us together" in run.stderr
    server.assert_unharmed()


def test_in_its_cgroup_a_scan_whose_copy_would_not_fit_is_streamed(cgroup):
    server = Limited(cgroup, 100 * MB, size=150)
    run = harness.start("heap", "-p", server.pid, "--fail-on", "unreachable", "--max-memory", "1G",
                        wrapper=server.enter)
    server.puppet.order("leak")
    assert "of memory for a copy cannot be spared" in run.stop(23).stderr
    assert leaks.total(run.stdout, "lose", certain=None) == (10010, 10)
    server.assert_unharmed()


def test_in_its_cgroup_a_census_takes_only_what_is_left(cgroup):
    server = Limited(cgroup, 100 * MB, size=150)
    run = harness.run("census", "-p", server.pid, "--max-memory", "1G", "--max-pause", "10min",
                      "--fail-on", "unreachable", wrapper=server.enter, status=23)
    assert "in 10 objects (heap) that are unreachable" in run.stderr
    server.assert_unharmed()


def define_probe(line):
    events = os.open(TRACEFS / "uprobe_events", os.O_WRONLY | os.O_APPEND)
    os.write(events, f"{line}\n".encode())
    os.close(events)


def hits():
    return sum(int(line.split()[-1])
               for line in (TRACEFS / "uprobe_profile").read_text().splitlines())


@contextlib.contextmanager
def foreign_probes(library, names):
    """Probes on the entries of functions, and on their returns, as bcc's memleak sets them."""
    if not (TRACEFS / "uprobe_events").exists():
        subprocess.run(["mount", "-t", "tracefs", "none", TRACEFS], check=True)
    symbols = subprocess.check_output(["nm", "-D", "--defined-only", library], text=True)
    places = {words[2].split("@")[0]: words[0] for words in map(str.split, symbols.splitlines())}
    probes = [(kind, name) for name in names for kind in "pr"]
    for kind, name in probes:
        define_probe(f"{kind}:foreign/{kind}_{name} {library}:0x{places[name]}")
    (TRACEFS / "events/foreign/enable").write_text("1")
    try:
        yield
    finally:
        (TRACEFS / "events/foreign/enable").write_text("0")
        for kind, name in probes:
            define_probe(f"-:foreign/{kind}_{name}")


def own_library(name):
    """A copy, so that no other process meets the probes."""
    Path(name).write_bytes(Path("/usr/lib/x86_64-linux-gnu", name).read_bytes())
    return Path(name).resolve()


def server_of(library):
    flags = linking("jemalloc") if "jemalloc" in library.name else ()
    puppet = Puppet(workload("inject-cases.c", *flags), env={"LD_LIBRARY_PATH": library.parent})
    puppet.order("hello")
    return puppet


@pytest.mark.parametrize("name, first_to_go", [
    ("libc.so.6", "probes"), ("libc.so.6", "tracer"), ("libc.so.6", "killed"),
    ("libjemalloc.so.2", "probes")])
def test_the_patches_bear_the_uprobes_of_another_tool(name, first_to_go):
    library = own_library(name)
    puppet = server_of(library)
    run = INJECT.start("-p", puppet.pid)
    with foreign_probes(library, ["malloc", "free", "calloc", "realloc"]):
        assert puppet.order("churn 100") == "ok" and hits() >= 200
        if first_to_go == "tracer":
            run.stop()
        elif first_to_go == "killed":
            run.send(signal.SIGKILL)
            harness.wait_until(lambda: injection.our_room(puppet.pid) < MB, "the guardian")
        assert puppet.order("churn 100") == "ok"
    assert puppet.order("leak") == "ok"
    if first_to_go == "probes":
        assert [(leak.bytes, leak.objects) for leak in leaks.parse(run.stop().stdout)] == [
            (10010, 10)]
    assert puppet.order("churn 100") == "ok" and not injection.changed_files(puppet.pid)


def test_a_probe_that_makes_calls_pass_us_by_is_said():
    """This operator of jemalloc's is a lone jump, so its patch is the instruction itself."""
    library = own_library("libjemalloc.so.2")
    puppet = server_of(library)
    run = INJECT.start("-p", puppet.pid, "--fail-over", "0")
    puppet.order("leak")
    with foreign_probes(library, ["_ZdlPv"]):
        harness.wait_until(lambda: "another tool has put a probe" in run.stderr)
    run.stop(24)
    assert not injection.changed_files(puppet.pid)


def test_a_process_in_a_frozen_cgroup_is_declined_and_left_alone(cgroup):
    puppet = Puppet(*harness.entering(cgroup), workload("inject-cases.c"))
    puppet.order("hello")
    (cgroup / "cgroup.freeze").write_text("1")
    try:
        told = INJECT.run("-p", puppet.pid, status=1).stderr
        status = Path(f"/proc/{puppet.pid}/status").read_text()
        assert "its cgroup is frozen" in told and f"SigBlk:\t{0:016}" in status
        assert not injection.our_room(puppet.pid)
        assert not injection.changed_files(puppet.pid, ["libc.so", "inject-cases"])
    finally:
        (cgroup / "cgroup.freeze").write_text("0")
    puppet.order("leak")
