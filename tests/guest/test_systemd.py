# SPDX-License-Identifier: GPL-2.0
"""Our unit under a real systemd, beside redis in the sandbox that Debian's unit gives it.

These tests need a guest that was started with GUEST_SYSTEMD=1.
"""
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from support import harness
from support.service import Operator, endings_of, findings_of, wait_for

pytestmark = pytest.mark.guest
WATCH, REDIS = "perf-prof-watch.service", "redis.service"


def output_of(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def systemctl(*words):
    return output_of("env", "SYSTEMCTL_SKIP_SYSV=1", "systemctl", *words)


def property_of(unit, name):
    return systemctl("show", "--value", "--property", name, unit)


class SystemService(Operator):
    port, state = 9470, Path("/var/lib/perf-prof")

    @property
    def stderr(self):
        return output_of("journalctl", "--quiet", "--output", "cat", "--unit", WATCH)


@pytest.fixture(scope="module")
def service():
    """The service starts first, when neither redis nor its alias is there."""
    shutil.copy(harness.perf_prof(), "/usr/local/bin")
    shutil.copy(harness.ROOT / "src/package" / WATCH, "/lib/systemd/system")
    Path("/etc/default/perf-prof-watch").write_text(f"OPTIONS=--unit {REDIS} --name absent*\n")
    systemctl("enable", "--now", WATCH)
    service = SystemService()
    wait_for(lambda: f"--unit {REDIS} matches no running" in service.stderr, "the first look")
    # Only root may read the host's own settings.
    output_of("mount", "-t", "tmpfs", "settings", "/etc/redis")
    Path("/etc/redis/redis.conf").write_text('bind 127.0.0.1\nsave ""\n')
    limits = Path("/etc/systemd/system/redis-server.service.d/limits.conf")
    limits.parent.mkdir()
    limits.write_text("[Service]\nMemoryMax=64M\n")
    systemctl("enable", "--now", "redis-server.service")
    return service.await_state(REDIS, "traced")


def test_a_sandboxed_server_is_traced_through_an_oom_kill(service):
    victim = int(property_of(REDIS, "MainPID"))
    wait_for(lambda: service.metric("target_memory_limit_bytes", target=REDIS), "the limit")
    subprocess.run(["redis-benchmark", "-t", "set", "-c", "1", "-n", "5000", "-r", "100000000",
                    "-d", "50000"], capture_output=True, timeout=harness.TIMEOUT)
    service.await_metric("target_oom_kills_total", target=REDIS)
    service.await_metric("target_attaches_total", 2, target=REDIS).await_state(REDIS, "traced")

    (last,) = wait_for(lambda: service.snapshots(REDIS, "-oom-killed"), "the last snapshot")
    assert [(end["pid"], end["name"]) for end in endings_of(last)] == [(victim, "redis-server")]
    assert re.search(r"OOM killer.* MB.*readQueryFromClient", findings_of(last), re.S)


def test_a_census_finds_a_unit_by_its_alias(service):
    told = harness.run("census", "--unit", REDIS).stderr
    assert f"{REDIS} is process {property_of(REDIS, 'MainPID')} " in told


def test_the_service_stops_cleanly_and_the_server_runs_on(service):
    server, earlier = property_of(REDIS, "MainPID"), service.snapshots(REDIS)
    systemctl("stop", WATCH)
    assert property_of(WATCH, "Result") == "success", service.stderr
    assert service.snapshots(REDIS)[-1:] > earlier[-1:]
    assert output_of("redis-cli", "ping") == "PONG" and property_of(REDIS, "MainPID") == server
