# SPDX-License-Identifier: GPL-2.0
"""Reads the examples out of the manual, and runs them."""
import os
import re
import subprocess
from pathlib import Path

from . import harness

DOCUMENTATION = harness.ROOT / "Documentation"
README = harness.ROOT / "README.md"
PAGES = [README, *sorted(DOCUMENTATION.glob("*.md"))]
MANUAL_PAGE = DOCUMENTATION / "perf-prof.1.scd"


def blocks(page, language):
    """A manual page names no language, and doubles its backslashes."""
    found = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.M | re.S)
    return [text.replace("\\\\", "\\") if page.suffix == ".scd" else text
            for said, text in found if said == language]


def needs_guest(example):
    return bool(re.search(r"kmemleak.* --(scan|sample)|kprobe:", example))


def install(test):
    """Provides perf-prof, sudo and ./test.sh. Returns the environment that finds them."""
    Path("bin").mkdir()
    Path("bin/perf-prof").symlink_to(harness.perf_prof())
    Path("bin/sudo").symlink_to("/usr/bin/env")
    Path("test.sh").write_text(f"#!/bin/sh\n{test}\n")
    Path("test.sh").chmod(0o755)
    return {**os.environ, "PATH": f"{Path.cwd()}/bin:{os.environ['PATH']}"}


def run(example, environment, statuses=(0,)):
    with open("said", "w") as said:
        shell = harness.spawn("bash", "-ec", example, env=environment, stderr=said,
                              stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
    assert shell.wait(harness.TIMEOUT) in statuses, example + Path("said").read_text()
