# SPDX-License-Identifier: GPL-2.0
"""Other projects' own files give their published answers.

They are not ours to ship, so PERF_PROF_CAPTURES names their folder. Without them this is only a
cross-check that is missed: the other tests of this folder cover each format on our own fixtures.
"""
import json
import os
import warnings
from pathlib import Path

import pytest

from support import harness, leaks
from support.captures import report, total

DATA = Path(os.environ.get("PERF_PROF_CAPTURES", harness.ROOT.parent / "shared/data"))


@pytest.fixture(autouse=True)
def captures():
    if not DATA.is_dir():
        assert "PERF_PROF_CAPTURES" not in os.environ, f"{DATA} is no folder"
        warnings.warn(f"NOT CHECKED: the readers on other projects' captures, since {DATA} is "
                      "absent. PERF_PROF_CAPTURES names their folder.")
        pytest.skip("needs the published captures")


def published(name, *options, **settings):
    return harness.run("report", DATA / name, *options, **settings)


@pytest.mark.parametrize("name, size", [
    ("heapprofd/heap_profile.pftrace", 1090),
    ("heapprofd/heap_profile_dump_max.pftrace", 1090),
    ("heapprofd/heap_profile_no_symbols.pftrace", 1000),
    ("heapprofd/heap_profile_continuous_legacy.pftrace", 200),
    ("heapprofd/heap_profile_tracker_new_stack.pftrace", 0),
    ("heapprofd/heap_profile_window_frees.pftrace", 0),
    ("folded/inferno-before.txt", 65),
    ("folded/inferno-after.txt", 80),
    ("folded/inferno-bad-lines.txt", 607),
    ("folded/inferno-tricky-stack.txt", 3),
    ("folded/perf-vertx-stacks-01-collapsed-all.txt", 285),
])
def test_bytes(name, size):
    run = published(name)
    assert total(run)[0] == size
    assert "incomplete" not in run.stdout


@pytest.mark.parametrize("name, answer", [
    ("bcc-memleak/kernel.txt", (9232, 7)),
    ("bcc-memleak/user-two-intervals.txt", (160, 10)),
    ("kmemleak/kernel-doc-example.txt", (32, 1)),
])
def test_bytes_and_objects(name, answer):
    run = published(name)
    assert (total(run), run.stderr) == (answer, "")


def test_a_real_android_capture():
    run = published("heapprofd/unity.heapprofd", "--json", "unity.json")
    sizes = [leak.bytes for leak in leaks.parse(run.stdout)]
    assert (sum(sizes), len(sizes), sizes[0]) == (119849, 20, 24576)
    with open("unity.json") as file:
        assert sum(row["allocated"]["bytes"] for row in json.load(file)["rows"]) == 17423348


def test_memlog_at_its_peak_rss_and_its_end():
    peak = published("memlog/demo.memlog")
    assert f"{total(peak)[0] / 2**20:.3f}" == "8.005"
    assert "peak resident size of 10.8 MB" in peak.stdout
    assert total(published("memlog/demo.memlog", "--at", "end")) == (109800, 102)


def test_kmemleak_frames():
    [leak] = leaks.parse(published("kmemleak/kernel-doc-example.txt").stdout)
    assert (len(leak.frames), leak.verdict) == (7, "unreachable")


def test_fractions_are_rounded_and_their_sum_is_told():
    run = published("folded/inferno-fractional.txt")
    assert total(run)[0] == 335
    assert "add up to 334.618" in run.stderr


def test_our_diff_is_the_published_one():
    folder = DATA / "folded"
    ours = harness.run("diff", folder / "inferno-before.txt", folder / "inferno-after.txt")
    assert total(ours)[0] == 15
    assert ours.stdout == published("folded/inferno-default.txt").stdout


@pytest.mark.parametrize("name, depth", [("guide-ls-xmalloc-frames.txt", 11),
                                         ("news-sort-frames.txt", 10)])
def test_systemtap_frames(name, depth):
    assert "frames, but no records" in published(f"stap/{name}", status=1).stderr
    run = report("malloc: 0x10, bytes: 8\n" + (DATA / "stap" / name).read_text())
    [leak] = leaks.parse(run.stdout)
    assert (len(leak.frames), leak.through("main"), run.stderr) == (depth, True, "")
