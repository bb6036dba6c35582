# SPDX-License-Identifier: GPL-2.0
"""The service finds its targets, keeps a tracer for each, and leaves their snapshots on disk."""
import gzip
import json
import os
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

from support import engines, harness
from support.service import (Service, children_of, endings_of, findings_of, has_ended, new_name,
                             start_server, wait_for)

pytestmark = pytest.mark.skipif(not engines.HAS_INJECT, reason="only x86-64 has injection")
SYS_MADVISE, SYS_REBOOT = 28, 169


@pytest.fixture
def name():
    harness.need_root()
    return new_name()


def is_patched(pid):
    """Compares the code of libc in the process with that in its file."""
    with open(f"/proc/{pid}/mem", "rb") as memory:
        for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
            if found := re.match(r"(\w+)-(\w+) r-xp (\w+) .* (/\S*/libc.so.6)$", line):
                start, end, offset = (int(number, 16) for number in found.groups()[:3])
                memory.seek(start)
                return not Path(found[4]).read_bytes().startswith(memory.read(end - start), offset)
    raise AssertionError("the process has no libc")


def test_a_server_that_starts_later_and_restarts_keeps_its_name(name):
    service = Service("--name", name)
    wait_for(lambda: service.metric("choice_matched", choice=f"--name {name}") == 0, "the choice")
    assert f"--name {name} matches no running process" in service.stderr
    assert f"--name {name} matches no running process" in service.get("/").decode()
    first = start_server(name, "leak")
    service.await_leak(name, 18e6)
    first.process.send_signal(signal.SIGSEGV)
    service.await_state(name, "ended")
    assert service.metric("live_bytes", target=name) is None
    assert json.loads(service.get("/targets")) == []
    assert service.request(f"/debug/pprof/heap?target={name}").status == 503
    [last] = service.snapshots(name, "-ended")
    assert re.search(r"growing .* lose_request", findings_of(last)), findings_of(last)
    assert "SIGSEGV" in findings_of(last) and last.stat().st_mode & 0o077 == 0

    second = start_server(name)
    service.await_metric("target_attaches_total", 2, target=name)
    assert service.metric("target_traced", target=name) == 1 and is_patched(second.pid)
    assert b"lose_request" in service.get("/report", target=name, at="end")
    assert b"lose_request" not in service.get("/report", target=name)
    service.stop()
    assert not is_patched(second.pid)


@pytest.mark.parametrize("arguments, complaint", [
    ("", "watch needs --name"),
    ("--name a b", 'takes no "b"'),
    ("--name {} --listen 9470", "an IP address and a port"),
    ("--name {} --listen :9470", "0.0.0.0:9470 serves every network"),
    ("--name {} --listen [::1]:70000", "an IP address and a port"),
    ("--name {} --snapshot-keep 1", "--snapshot-keep"),
])
def test_wrong_options_are_refused(arguments, complaint):
    assert complaint in harness.run("watch", *arguments.format(new_name()).split(), status=2).stderr


def test_what_would_fail_later_fails_at_the_start(name):
    def complaint(*arguments):
        return harness.run("watch", "--name", name, "--listen", "127.0.0.1:0", "--state-dir",
                           "state", *arguments, status=1).stderr

    Path("file").touch()
    assert "cannot keep snapshots in file/x" in complaint("--state-dir", "file/x")
    assert "cannot read the suppressions" in complaint("--suppress", "absent")
    assert "Address already in use" in complaint("--listen", Service("--name", name).address)


@pytest.mark.extended
def test_a_server_that_makes_itself_a_daemon_is_followed(name):
    server = start_server(name, "daemon", "leak")
    service = Service("--name", name).await_state(name, "traced")
    server.process.send_signal(signal.SIGUSR1)
    assert server.process.wait() == 0
    service.await_leak(name, 24e6)
    assert service.metric("target_attaches_total", target=name) == 1
    assert service.metric("target_traced", target=name) == 1
    assert not service.snapshots(name, "-ended")


@pytest.mark.extended
def test_the_crash_of_a_later_worker_gets_a_snapshot_and_tracing_goes_on(name):
    server = start_server(name, "worker", "leak")
    service = Service("--name", name).await_state(name, "traced")
    [tracer] = service.helpers("watch-tracer")
    os.kill(*children_of(server.pid), signal.SIGTERM)
    assert server.answer() == "ready"
    [worker] = children_of(server.pid)
    wait_for(lambda: any(f"\nPid:\t{worker}\n" in info for info in descriptors_of(tracer)),
             "the tracer to know the worker")
    service.await_metric("live_bytes", 30e6, target=name)
    os.kill(worker, signal.SIGABRT)
    [snapshot] = wait_for(lambda: service.snapshots(name, "-ended"), "the snapshot")
    assert [ending["pid"] for ending in endings_of(snapshot)] == [worker]
    assert "lose_request" in findings_of(snapshot)
    assert service.metric("target_attaches_total", target=name) == 1


def descriptors_of(pid):
    for path in Path(f"/proc/{pid}/fdinfo").iterdir():
        try:
            yield path.read_text()
        except FileNotFoundError:
            pass


@pytest.mark.extended
def test_a_second_process_joins_its_target_and_the_history_stays(name):
    first = start_server(name, "leak")
    service = Service("--name", name).await_leak(name)
    second = start_server(name, "leak")
    wait_for(lambda: is_patched(second.pid), "the second process")
    first.process.terminate()
    first.process.wait()
    before = service.metric("allocations_total", target=name)
    service.await_metric("allocations_total", before + 50, target=name)
    assert service.metric("target_attaches_total", target=name) == 1


@pytest.mark.extended
def test_a_declined_server_is_shown_once_and_costs_its_neighbour_nothing(name):
    start_server(f"{name}-a", flags=("-static", "-s"))
    start_server(f"{name}-b", "leak")
    service = Service("--name", f"{name}-*").await_state(f"{name}-a", "declined")
    service.await_leak(f"{name}-b")
    [reason] = re.findall(rf"{name}-a: declined: (.*)", service.stderr)
    assert "no symbol" in reason and reason in service.get("/").decode()
    assert service.metric("target_traced", target=f"{name}-a") == 0
    assert "uprobes, which" not in service.stderr

    # The supervisor would have to fork for another try, and each child adds to its page faults.
    def faults_of_ended_children():
        return Path(f"/proc/{service.process.pid}/stat").read_text().split()[10]

    before = faults_of_ended_children()
    updated = service.metric("target_update_timestamp_seconds", target=f"{name}-b")
    service.await_metric("target_update_timestamp_seconds", updated + 5, target=f"{name}-b")
    assert faults_of_ended_children() == before


@pytest.mark.extended
@pytest.mark.parametrize("order, state", [
    (f"filter {SYS_MADVISE}", "declined"), (f"filter_behind_libc {SYS_REBOOT}", "traced")])
def test_a_server_that_ends_its_tracing_is_judged_anew(name, order, state):
    shutil.copy(harness.workload("inject-cases.c"), name)
    server = harness.Puppet(f"./{name}")
    server.order("hello")
    service = Service("--name", name).await_state(name, "traced")
    server.order(order)
    wait_for(lambda: "none of its processes is traced" in service.stderr, "the tracer's end")
    attaches = 1 + (state == "traced")
    service.await_metric("target_attaches_total", attaches, target=name).await_state(name, state)
    assert service.metric("target_attaches_total", target=name) == attaches
    assert is_patched(server.pid) == (state == "traced") and service.snapshots(name)
    server.order("leak")


@pytest.mark.extended
def test_a_script_that_becomes_an_untraceable_server_is_declined(name):
    Path("bin").mkdir()
    shutil.copy(harness.workload("service-server.c", "-static", "-s"), f"bin/{name}")
    Path(name).write_text(f"#!/bin/sh\nread order; echo ok; read order; exec bin/{name}\n")
    Path(name).chmod(0o755)
    server = harness.Puppet(f"./{name}")
    server.order("hello")
    service = Service("--name", name).await_state(name, "traced")
    server.process.stdin.write(b"exec\n")
    service.await_state(name, "declined")
    assert "statically linked" in service.get("/").decode()


@pytest.mark.extended
def test_a_killed_tracer_is_replaced_and_the_other_goes_on(name):
    for letter in "ab":
        start_server(f"{name}-{letter}")
    service = Service("--name", f"{name}-*").await_metric("target_traced", 2)
    killed, spared = service.helpers("watch-tracer")
    os.kill(killed, signal.SIGKILL)
    service.await_metric("target_attaches_total", 3)
    assert "tracing has failed: its tracer was killed by signal 9" in service.stderr
    assert service.metric("target_traced") == 2 and spared in service.helpers("watch-tracer")


@pytest.mark.extended
def test_a_kill_of_the_service_loses_no_snapshot_and_the_bound_holds_after_it(name):
    def start():
        return Service("--name", name, "--snapshot-every", "100ms", "--snapshot-keep", "4")

    server = start_server(name, "leak")
    service = start().await_leak(name, 18e6)
    helpers = children_of(service.process.pid)
    service.send(signal.SIGKILL)
    wait_for(lambda: all(map(has_ended, helpers)), "the helpers to end")
    assert not is_patched(server.pid)
    earlier = service.snapshots(name)
    assert len(earlier) == 4 and "lose_request" in findings_of(earlier[-1])

    folder = service.state / name
    oom_kill = earlier[0].rename(folder / earlier[0].name.replace(".json", "-oom-killed.json"))
    (folder / "notes.json").touch()
    (folder / f".perf-prof-{helpers[0]}-1").touch()
    service = start()
    wait_for(lambda: not set(earlier) & set(service.snapshots(name)), "new snapshots")
    service.stop()
    assert len(service.snapshots(name)) == 4 and oom_kill.exists()
    assert {path.name for path in folder.iterdir() if not path.name.startswith("perf-prof")} == {
        "notes.json", ".watched"}


@pytest.mark.extended
def test_the_folders_of_old_targets_are_bounded(name):
    def old_folder(number, ending=""):
        folder = Path(f"state/old{number}")
        folder.mkdir(parents=True)
        (folder / ".watched").touch()
        (folder / f"perf-prof-20200101T000000.000000Z{ending}.json").touch()
        os.utime(folder, (number, number))

    old_folder(0, "-oom-killed")
    for number in range(1, 103):
        old_folder(number)
    Path("state/mine").mkdir()
    os.utime("state/mine", (0, 0))
    start_server(name)
    Service("--name", name).await_state(name, "traced").stop()
    assert {path.name for path in Path("state").iterdir()} == {
        name, "mine", "old0", *(f"old{number}" for number in range(4, 103))}


@pytest.mark.extended
def test_a_link_in_the_state_folder_is_not_followed(name):
    Path("elsewhere").mkdir()
    Path("state").mkdir()
    Path("state", name).symlink_to("../elsewhere")
    start_server(name)
    service = Service("--name", name).await_state(name, "traced")
    service.send(signal.SIGUSR2)
    service.await_metric("target_snapshot_failures_total", target=name)
    assert "cannot write a snapshot" in service.stderr and not any(Path("elsewhere").iterdir())


@pytest.mark.extended
def test_nothing_that_is_served_has_an_address_or_a_byte_of_the_target(name):
    server = start_server(name, "leak", "jit", "--password=hunter2")
    service = Service("--name", name).await_leak(name)
    Path("heap.pb.gz").write_bytes(service.get("/debug/pprof/heap", target=name))
    raw = subprocess.check_output(["go", "tool", "pprof", "-raw", "heap.pb.gz"], text=True)
    served = [raw, gzip.decompress(Path("heap.pb.gz").read_bytes()).decode("latin-1"),
              *(service.get(path).decode() for path in ("/", "/metrics", "/targets", "/report"))]
    starts = {line[:7] for line in Path(f"/proc/{server.pid}/maps").read_text().splitlines()}
    assert server.said[0][2:9] in starts
    for text in served:
        assert "password" not in text
        assert not starts & set(re.findall(r"(?<![0-9a-f])([0-9a-f]{7})[0-9a-f]{5}\b", text))
    service.stop()
    assert server.said[0][:-1] in service.snapshots(name)[-1].read_text()


@pytest.mark.extended
def test_what_ended_children_have_left_is_neither_in_use_nor_a_leak(name):
    start_server(name, "forks")
    service = Service("--name", name).await_metric("ended_bytes", 60e6, target=name)
    assert service.metric("owner_growth_bytes_per_second", target=name) == 0
    Path("heap.pb.gz").write_bytes(service.get("/debug/pprof/heap", target=name))
    raw = subprocess.check_output(["go", "tool", "pprof", "-raw", "heap.pb.gz"], text=True)
    allocated, in_use = map(int, re.search(r"^ +\d+ +(\d+) +\d+ +(\d+):", raw, re.M).groups())
    assert allocated >= 60e6 and in_use < 3e6


@pytest.mark.extended
def test_a_server_is_traced_although_its_wrapper_is_declined(name):
    shutil.copy(harness.workload("service-server.c"), f"{name}-real")
    wrapper = start_server(name, "wrap", f"./{name}-real", "leak", flags=("-static", "-s"))
    service = Service("--name", f"{name}*").await_leak(name)
    assert service.metric("incomplete", target=name) == 1
    assert "is not traced in full: it is statically linked" in service.stderr

    # A wrapper may take its time to start the server again, and the tracer waits for that.
    wrapper.process.send_signal(signal.SIGSTOP)
    os.kill(*children_of(wrapper.pid), signal.SIGTERM)
    service.await_metric("target_update_timestamp_seconds", time.time() + 4, target=name)
    assert service.metric("target_traced", target=name) == 1 and "failed" not in service.stderr


@pytest.mark.extended
def test_as_a_leak_fills_the_machine_snapshots_come_and_the_tracer_stays(name):
    def leave(kilobytes):
        with open("meminfo", "r+") as meminfo:
            meminfo.write(f"MemTotal: 1000000 kB\nMemAvailable: {kilobytes:7} kB\n")

    Path("meminfo").touch()
    leave(900000)
    start_server(name, "leak")
    mount = 'mount --bind meminfo /proc/meminfo; exec "$@"'
    service = Service("--name", name, wrapper=("unshare", "-m", "sh", "-ec", mount, "sh"))
    service.await_state(name, "traced")
    for kilobytes in 400000, 200000, 100000, 50000, 20000, 1000:
        before = len(service.snapshots(name))
        leave(kilobytes)
        wait_for(lambda: len(service.snapshots(name)) > before, "a snapshot")
    seen = service.metric("allocations_total", target=name)
    service.await_metric("allocations_total", seen + 100, target=name)
    [tracer] = service.helpers("watch-tracer")
    assert Path(f"/proc/{tracer}/oom_score_adj").read_text() != "1000\n"
    assert service.metric("target_attaches_total", target=name) == 1


@pytest.mark.extended
def test_mappings_are_traced_on_request(name):
    start_server(name, "mapping")
    Service("--name", name, "--mmap").await_metric("owner_growth_bytes_per_second", target=name,
                                                   owner="lose_mapping")
