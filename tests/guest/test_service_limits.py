# SPDX-License-Identifier: GPL-2.0
"""The service at a cgroup's limit, on a full disk, and on the kernel."""
import gzip
import re
import signal
import subprocess
from pathlib import Path

import pytest

from support import harness
from support.kernel_scan import MODULES
from support.service import Service, findings_of, new_name, start_server, wait_for

pytestmark = pytest.mark.guest
# To read libc's debug file takes long under emulation.
STATIC = ("-static",)


@pytest.fixture
def unit(cgroup):
    """The cgroup that systemd would make for a service."""
    folder = cgroup / f"{new_name()}.service"
    (cgroup / "cgroup.subtree_control").write_text("+memory")
    folder.mkdir()
    yield folder
    harness.end_processes()
    wait_for(lambda: "populated 0" in (folder / "cgroup.events").read_text(), "an empty cgroup")
    folder.rmdir()


def test_after_an_oom_kill_the_answer_is_on_disk_and_the_new_process_is_traced(unit):
    def start(*words):
        return start_server("shop", *words, flags=STATIC, wrapper=harness.entering(unit))

    server = start("leak")
    service = Service("--unit", unit.name, pace=("-i", "1000", "--sample", "64K"))
    service.await_leak(unit.name)
    limit = int((unit / "memory.current").read_text()) + (24 << 20) & ~4095
    (unit / "memory.max").write_text(str(limit))
    assert server.process.wait(harness.TIMEOUT) == -signal.SIGKILL
    start()
    service.await_metric("target_attaches_total", 2, target=unit.name)

    *earlier, last = service.snapshots(unit.name)
    assert earlier and last.name.endswith("-oom-killed.json") and last.name in service.stderr
    findings = findings_of(last)
    assert re.search(r"growing .* lose_request", findings) and "OOM killer" in findings
    assert service.metric("target_traced", target=unit.name) == 1
    assert service.metric("target_oom_kills_total", target=unit.name) == 1
    assert service.metric("target_memory_limit_bytes", target=unit.name) == limit
    assert f"(pid {server.pid}) was killed by the OOM killer" in service.get("/").decode()


def test_a_container_and_a_cgroup_are_watched_and_counted(cgroup):
    container = "5d1c" * 16
    folders = [cgroup / f"docker-{container}.scope", cgroup / "jobs"]
    for folder in folders:
        folder.mkdir()
    servers = [start_server("shop", flags=STATIC, wrapper=harness.entering(folder))
               for folder in folders]
    choice = ["--container", container[:12], "--cgroups", folders[1]]
    told = harness.run("census", *choice).stderr
    assert sorted(map(int, re.findall(r" is process (\d+)", told))) == sorted(
        server.pid for server in servers), told
    service = Service(*choice)
    service.await_metric("target_traced", 2)
    assert service.metric("target_traced", target=container[:12]) == 1
    harness.end_processes()
    wait_for(lambda: "populated 0" in (cgroup / "cgroup.events").read_text(), "an empty cgroup")
    for folder in folders:
        folder.rmdir()


def test_a_full_disk_loses_no_earlier_snapshot():
    def take_snapshot(has_come):
        service.send(signal.SIGUSR2)
        wait_for(has_come, "the snapshot")

    name = new_name()
    start_server(name, flags=STATIC)
    Path("state").mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=256K", "disk", "state"], check=True)
    try:
        service = Service("--name", name, "--snapshot-keep", "2").await_state(name, "traced")
        take_snapshot(lambda: service.snapshots(name))
        take_snapshot(lambda: len(service.snapshots(name)) == 2)
        subprocess.run("cat /dev/zero >state/filler", shell=True, stderr=subprocess.DEVNULL)
        take_snapshot(lambda: service.metric("target_snapshot_failures_total"))
        earlier = service.snapshots(name)
        take_snapshot(lambda: service.metric("target_snapshot_failures_total") > 1)
        assert service.snapshots(name) == earlier and len(earlier) == 2
        assert all(name in findings_of(path) for path in earlier)
        assert service.stderr.count("No space left") == 1 and service.metric("target_traced") == 1
        Path("state/filler").unlink()
        take_snapshot(lambda: service.snapshots(name) != earlier)
        service.stop()
    finally:
        subprocess.run(["umount", "-l", "state"], check=True)


def test_a_kernel_that_cannot_be_sampled_gives_its_account():
    without_rights = ("setpriv", "--bounding-set=-bpf,-perfmon,-sys_admin")
    service = Service("--kernel", wrapper=without_rights).await_state("kernel", "account")
    total = int(re.search(r"MemTotal: +(\d+)", Path("/proc/meminfo").read_text())[1]) << 10
    assert service.metric("kernel_memory_bytes", target="kernel") == total
    assert service.metric("kernel_cache_bytes", cache="dentry") > 0
    assert service.metric("target_traced", target="kernel") == 0
    assert re.search(r"since it cannot be sampled: .*(\n .*)*CAP_BPF", service.stderr)
    assert b"dentry" in service.get("/report", target="kernel")
    service.stop()
    assert "RAM" in findings_of(service.snapshots("kernel")[-1])


def test_a_leak_in_the_kernel_is_sampled_and_served_with_no_address():
    def leak_and_look():
        Path("/sys/module/sampled/parameters/run").write_text("leak 200")
        return service.metric("owner_growth_bytes_per_second", owner="sampled_leak")

    subprocess.run(["insmod", MODULES / "sampled/sampled.ko"], check=True)
    try:
        service = Service("--kernel").await_metric("target_update_timestamp_seconds")
        assert service.metric("target_traced", target="kernel") == 1, service.stderr
        wait_for(leak_and_look, "the leak")
        profile = gzip.decompress(service.get("/debug/pprof/heap", target="kernel"))
        assert b"sampled_leak" in profile and not re.search(rb"\xff{4}\x01", profile)
        for path in "/", "/metrics", "/report":
            assert not re.search(rb"ffff[0-9a-f]{12}", service.get(path))
        service.stop()
    finally:
        Path("/sys/module/sampled/parameters/run").write_text("release 0")
        subprocess.run(["rmmod", "sampled"], check=True)
