# SPDX-License-Identifier: GPL-2.0
"""A scan without privilege under each setting of Yama."""
from pathlib import Path

import pytest

from support import engines, harness, leaks

SCOPE = Path("/proc/sys/kernel/yama/ptrace_scope")


@pytest.fixture
def scan_orphan():
    usual = SCOPE.read_text()

    def scan(scope, status):
        SCOPE.write_text(str(scope))
        return engines.PRELOAD.run("--scan", "--fail-on", "unreachable", "--",
                                   harness.workload("scan-cases.c"), "orphan", status=status,
                                   **harness.AS_NOBODY)

    yield scan
    SCOPE.write_text(usual)


def test_yama_lets_us_scan_a_daemon(scan_orphan):
    [leak] = leaks.find(scan_orphan(1, status=23).stdout, "lose_block")
    assert leak.verdict == "unreachable"


def test_yama_is_named_where_it_forbids_the_scan(scan_orphan):
    assert "kernel.yama.ptrace_scope is 2" in scan_orphan(2, status=24).stderr
