# SPDX-License-Identifier: GPL-2.0
"""The OOM killer is named only on evidence."""
import json
import signal
from pathlib import Path

import pytest

from support import harness
from support.harness import Puppet, entering, workload

pytestmark = pytest.mark.guest
NO_LOG = ("unshare", "--mount", "sh", "-c", 'mount --bind /dev/null /dev/kmsg; exec "$@"', "sh")
SHOW = ("--sample", "512K", "--style", "brief", "--json", "json")


def limited(folder):
    (folder / "memory.max").write_text("48M")
    puppet = Puppet(*entering(folder), workload("endings.c"))
    puppet.order("leak")
    return puppet


def hog(puppet):
    puppet.process.stdin.write(b"hog\n")
    assert puppet.process.wait() == -signal.SIGKILL


def how():
    return [ending["how"] for ending in json.loads(Path("json").read_text())["endings"]]


@pytest.mark.parametrize("wrapper, kind", [((), "oom-kill"), (NO_LOG, "oom-in-cgroup")])
def test_an_attached_victim(cgroup, wrapper, kind):
    puppet = limited(cgroup)
    run = harness.start("heap", "-p", puppet.pid, *SHOW, wrapper=wrapper)
    hog(puppet)
    assert "the OOM killer" in run.wait().stdout and "lose_piece" in run.stdout
    assert how() == [kind]


def test_a_launched_victim(cgroup):
    (cgroup / "memory.max").write_text("48M")
    Path("orders").write_text("hog")
    with open("orders") as orders:
        harness.run("heap", *SHOW, "--", *entering(cgroup), workload("endings.c"), stdin=orders,
                    status=137)
    assert how() == ["oom-kill"]


def test_a_neighbours_oom_kill_does_not_explain_a_sigkill(cgroup):
    puppet = limited(cgroup)
    run = harness.start("heap", "-p", puppet.pid, *SHOW)
    neighbour = limited(cgroup)
    Path(f"/proc/{neighbour.pid}/oom_score_adj").write_text("1000")
    hog(neighbour)
    puppet.order("leak")
    puppet.process.kill()
    assert "OOM" not in run.wait().stdout and how() == ["signal"]
