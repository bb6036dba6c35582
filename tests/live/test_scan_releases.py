# SPDX-License-Identifier: GPL-2.0
"""The heap's cases, launched and attached, on the libraries of other Debian releases."""
import shutil
import subprocess
from pathlib import Path

import pytest

from support import engines, harness, leaks
from support.engines import INJECT, PRELOAD, UPROBE
from support.releases import BULLSEYE, TESTING, TRIXIE, each_release
from support.scanning import KEPT, STALE, assert_loses, attached, launched, lost

pytestmark = pytest.mark.extended

WAYS = [(launched, PRELOAD), (attached, UPROBE)]
WAYS += [(launched, INJECT), (attached, INJECT)] * engines.HAS_INJECT
each_way = pytest.mark.parametrize("way, engine", WAYS,
                                   ids=[f"{way.__name__}-{engine.name}" for way, engine in WAYS])
each_allocator = pytest.mark.parametrize("allocator", ["glibc", "jemalloc"])
# The cases of scan-layouts.c, and how many blocks each loses.
LAYOUTS = {"cached 64": 50, "cached 20000": 50, "cached-by-thread 8": 50,
           "cached-by-ended-thread 200": 50, "dead-frame": 50, "ended-thread": 50, "own-stack": 50,
           "interrupted": 0, "neighbours 48": 100, "freed-tables": 50, "lookalikes": 0}


@each_release
@each_allocator
@each_way
@pytest.mark.parametrize("case", LAYOUTS)
def test_a_scan_finds_exactly_what_is_lost(release, allocator, way, engine, case):
    program = release.workload("scan-layouts.c", allocator=allocator)
    assert_loses(way(engine, program, *case.split()), LAYOUTS[case])


@each_release
def test_a_cache_that_the_program_has_made_hides_nothing(release):
    program = release.workload("scan-layouts.c", allocator="jemalloc")
    assert_loses(launched(PRELOAD, program, "cached-explicitly"), 50, "lose_through")


@each_release
def test_a_block_at_the_start_of_a_gigabyte_is_not_held_by_jemallocs_lookups(release):
    program = release.workload("scan-layouts.c", allocator="jemalloc")
    # The keys would hide all twelve. Other bytes pass for a few addresses with so many zeros.
    assert 3 <= lost(launched(PRELOAD, program, "at-gigabytes").stdout)["lose_aligned"] <= 12


@each_release
@pytest.mark.parametrize("setting", ["tcache:false", "retain:false", "metadata_thp:always",
                                     "narenas:1,lg_tcache_max:10"])
def test_jemallocs_settings_raise_no_doubt(release, setting):
    program = release.workload("scan-layouts.c", allocator="jemalloc")
    assert_loses(launched(PRELOAD, program, "cached", env={"MALLOC_CONF": setting}), 50)


@pytest.mark.parametrize("release", [TRIXIE, TESTING], ids=lambda release: release.suite)
@pytest.mark.parametrize("case", ["cached 64", "neighbours 48", "lookalikes", "freed-tables"])
def test_mimalloc_3(release, case):
    program = release.workload("scan-layouts.c", allocator="mimalloc")
    assert_loses(launched(PRELOAD, program, *case.split()), LAYOUTS[case])


# Uprobes are placed too late on a C library that only a child of the command loads.
@each_release
@pytest.mark.parametrize("engine", [PRELOAD] + [INJECT] * engines.HAS_INJECT,
                         ids=lambda engine: engine.name)
def test_stale_pointers_at_an_exit_hide_nothing_and_live_ones_count(release, engine):
    program, script = release.workload("scan-stale.c"), 'for case; do "$0" $case; done'
    for cases, verdict, count in (STALE, "unreachable", 12), (KEPT, "retained", 10):
        report = engine.run("--scan", "--", "sh", "-c", script, program, *cases).stdout
        found = leaks.find(report, "lose_block")
        assert {leak.verdict for leak in found} == {verdict}
        assert sum(leak.objects for leak in found) == count


@each_release
@each_allocator
@engines.each_engine
def test_the_figures_are_exact(release, allocator, engine):
    report = engine.run("--", release.workload("planted.c", allocator=allocator)).stdout
    assert leaks.total(report, "lose_block") == (4800, 100)
    assert leaks.total(report, certain=None) == (4186336, 1264)
    program = release.workload("heap-cases.c", *engine.pacing, "-ldl", allocator=allocator)
    for case, total in ("family", (9257, 9)), ("reallocs", (2100, 2)), ("forks", (1277, 3)):
        assert leaks.total(engine.run("--", program, case).stdout) == total, case


@each_release
@each_allocator
@engines.each_attaching
def test_the_figures_are_exact_when_attached(release, allocator, engine):
    puppet = harness.Puppet(release.workload("heap-puppet.c", allocator=allocator))
    puppet.order("hold 10")
    run = engine.start("-p", puppet.pid)
    for order in "release", "leak 100", "churn 1000", "hold 50":
        puppet.order(order)
    report = run.stop().stdout
    assert [leaks.total(report, function) for function in ("leak", "hold", None)] == [
        (4800, 100), (1600, 50), (6400, 150)]


def test_threads_that_cannot_be_listed_give_no_clean_result():
    shutil.copy(BULLSEYE.library("libpthread-2.*"), "libpthread.so.0")
    subprocess.run(["strip", "libpthread.so.0"], check=True)
    program = BULLSEYE.workload("scan-layouts.c", f"-Wl,-rpath,{Path.cwd()}")
    run = launched(PRELOAD, program, "ended-thread", status=24)
    assert "glibc's records of its threads cannot be read" in run.stderr
    assert_loses(launched(PRELOAD, program, "dead-frame"), 50)
