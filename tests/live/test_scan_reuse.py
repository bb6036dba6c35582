# SPDX-License-Identifier: GPL-2.0
"""What a scan gets from the agent and the matcher: cleared blocks, ignored ones, and holders."""
import subprocess

import pytest

from support import harness, leaks
from support.engines import INJECT, PRELOAD, each_allocator, linking, only_x86_64

each_agent = pytest.mark.parametrize("engine", [
    pytest.param(PRELOAD, id="preload"), pytest.param(INJECT, id="inject", marks=only_x86_64)])


def scan(engine, case, allocator="glibc", **options):
    return engine.run("--scan", "-o", "report", "--",
                      harness.workload("reused.cc", *linking(allocator)), case, **options)


def lost(function):
    with open("report") as report:
        return [(leak.bytes, leak.objects) for leak in leaks.find(report.read(), function)
                if leak.verdict == "unreachable"]


@each_agent
@each_allocator
def test_old_pointers_in_a_new_block_hide_no_leak(engine, allocator):
    found = {}
    for case in "malloc", "large", "slack", "realloc", "shrink", "new", "aligned":
        scan(engine, case, allocator)
        found[case] = lost("lose_rows")
    assert found == dict.fromkeys(found, [(40000, 20)])


@each_agent
@each_allocator
def test_a_resized_block_keeps_all_that_the_program_could_use(engine, allocator):
    assert "failed" not in scan(engine, "contents", allocator).stderr


@each_agent
@pytest.mark.parametrize("allocator", ["glibc", "jemalloc"])
def test_no_untouched_page_becomes_resident(engine, allocator):
    program = harness.workload("reused.cc", *linking(allocator))
    alone = int(subprocess.check_output([program, "untouched"]))
    assert int(scan(engine, "untouched", allocator).stdout) < alone + (4 << 20)


def test_a_block_that_the_program_has_ignored_is_not_reported_nor_what_it_points_to():
    scan(PRELOAD, "ignore")
    assert lost("ignore_some") == [(300, 1)]
    with open("report") as report:
        assert leaks.total(report.read(), "ignore_some") == (400, 2)


def test_what_a_root_holds_in_several_processes_is_added_up():
    script = f"for i in 1 2 3 4; do {harness.workload('reused.cc')} hold; done"
    report = PRELOAD.run("--scan", "--", "sh", "-c", script).stdout
    [leak] = [leak for leak in leaks.parse(report) if "(reused)" in leak.notes.get("held by", "")]
    assert (leak.objects, leak.notes["held by"]) == (4, "held (reused) > reuse")
