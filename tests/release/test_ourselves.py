# SPDX-License-Identifier: GPL-2.0
"""perf-prof passes its own gate."""
import pytest

from support import harness, kernel

VIEWS = ["--json", "j", "--html", "h", "--pprof", "p", "--flame-graph", "f",
         "--call-graph-file", "g.dot"]
WATCHING = ["--record", "r", "--metrics", "m", "--snapshot-every", "100ms", "-i", 100, "--csv", "c",
            "--comm"]
CAPTURES = sorted(path for folder in ["captures", "version-1"]
                  for path in (harness.FIXTURES / folder).rglob("*") if path.is_file())


def leaks_nothing(*words):
    run = harness.run("heap", "--scan", "--fail-on", "unreachable", "-o", "ours", "--",
                      harness.perf_prof(), *words, status=None)
    assert run.status == 0, run.stderr + open("ours").read()[:4000]


def unwatched(*command):
    """The inner target leaks on purpose, so it is started by the test, and attached to."""
    return ["-p", harness.spawn(*command).pid, "--duration", "500ms"]


@pytest.mark.parametrize("words", [
    kernel.KMALLOC + ["-v", "--stacks", "adaptive"], ["kmemleak", "--preset", "slab,pages,percpu"],
    ["heap", "--scan", "--engine", "uprobe"], ["heap", "--scan"],
], ids=["kmalloc", "presets", "uprobe", "inject"])
def test_the_monitors(words):
    harness.need_root()
    leaks_nothing(*words, *VIEWS, *WATCHING,
                  *unwatched(harness.workload("planted.c"), 100000, 50))
    leaks_nothing("report", "r", "--by", "owner", *VIEWS)
    leaks_nothing("diff", "j", "r", "--html", "h", "--flame-graph", "f")


@pytest.mark.parametrize("capture", CAPTURES, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_the_readers(capture):
    leaks_nothing("report", capture, *VIEWS)
