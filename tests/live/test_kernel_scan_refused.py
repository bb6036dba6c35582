# SPDX-License-Identifier: GPL-2.0
"""A kernel that we may not read, or that has no /proc/kcore, is not traced in vain."""
import os
from pathlib import Path

from support import harness

UNPRIVILEGED = harness.AS_NOBODY if os.geteuid() == 0 else {}
WAY_OUT = "CAP_SYS_RAWIO" if Path("/proc/kcore").exists() else "CONFIG_PROC_KCORE=y"


def test_a_scan_is_refused_before_the_command_runs():
    run = harness.run("kmemleak", "--scan", "--", "touch", "ran", status=1, **UNPRIVILEGED)
    assert "/proc/kcore" in run.stderr and WAY_OUT in run.stderr
    assert not Path("ran").exists()


def test_the_doctor_says_the_same():
    lines = harness.run("doctor", status=None, **UNPRIVILEGED).stdout.splitlines()
    [at] = [i for i, line in enumerate(lines) if line.split()[:2] == ["limited", "kcore"]]
    assert "/proc/kcore" in lines[at] and WAY_OUT in lines[at + 1]
