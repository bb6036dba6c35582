# SPDX-License-Identifier: GPL-2.0
"""An attached scan knows the blocks that are older than the trace, and keeps to its limits."""
import re
from pathlib import Path

import pytest

from support import engines, harness, leaks
from support.engines import PRELOAD, UPROBE, each_attaching, linking
from support.harness import workload
from support.scanning import GATE, assert_loses, lost

ENGINE = engines.INJECT if engines.HAS_INJECT else UPROBE
each_readable = pytest.mark.parametrize("allocator", ["glibc", "jemalloc"])


def scan(*case, options=(), engine=ENGINE, allocator="glibc"):
    puppet = harness.Puppet(workload("scan-older.cc", *linking(allocator)), "wait", *case)
    puppet.order("hello")
    run = engine.start(*GATE, *options, "-p", puppet.pid)
    puppet.order("work")
    puppet.order("wait for it")
    run.stop(None)
    assert int(puppet.order("still there?")) == puppet.pid
    return run


def assert_holders(report):
    def holder(function):
        return leaks.find(report, function)[0].notes["held by"]

    assert holder("hold_on_shelf").startswith("shelf (scan-older) > Shelf > ")
    assert holder("hold_in_mapping").startswith("mapping (scan-older) > older memory > ")


@each_attaching
@each_readable
def test_paths_name_the_types_of_older_blocks(engine, allocator):
    run = scan("held", engine=engine, allocator=allocator)
    assert_loses(run, 0)
    assert_holders(run.stdout)


@each_readable
def test_what_only_a_lost_older_block_points_to_is_lost(allocator):
    assert_loses(scan("dropped", allocator=allocator), 50, "lose_with_shelf")


def test_an_older_block_is_a_root_if_it_may_be_one_that_is_suppressed():
    Path("known").write_text("leak:make_shelf\n")
    assert_loses(scan("dropped", options=["--suppress", "known"]), 0)


@each_readable
def test_memory_that_was_freed_before_the_trace_hides_nothing(allocator):
    assert_loses(scan("freed", allocator=allocator), 50)


@each_readable
def test_a_process_that_is_too_large_to_copy_is_streamed(allocator):
    run = scan("dropped", 64, options=["--max-memory", "48M", "--max-pause", "10m"],
               allocator=allocator)
    assert "for a copy cannot be spared" in run.stderr
    assert_loses(run, 50, "lose_with_shelf")
    assert_holders(run.stdout)


@engines.each_allocator
def test_an_exit_is_streamed_too(allocator):
    program = workload("scan-cases.c", *linking(allocator))
    run = PRELOAD.run(*GATE, "--max-memory", "48M", "--", program, "big", 64)
    assert "for a copy cannot be spared" in run.stderr and "cannot scan" not in run.stderr
    assert leaks.total(run.stdout)[1] == 64 * 256 and "held by: " in run.stdout


def test_older_blocks_that_do_not_fit_give_no_clean_result():
    run = scan("dropped", 0, 1000000, options=["--max-memory", "40M"])
    assert run.status == 24 and not lost(run.stdout)
    assert re.search(r"too little memory to list its 1000\d{3} blocks", run.stderr)


def test_a_pause_over_the_limit_is_not_begun():
    run = scan("dropped", 16, options=["--max-pause", "1ms", "-v"])
    assert run.status == 24 and not lost(run.stdout)
    assert re.search(r"needs a pause of about .*, and the limit is 1.*\n.*give --max-pause \d+s",
                     run.stderr)
    assert "scanning process" not in run.stderr


def test_a_pause_within_the_limit_gives_verdicts():
    assert_loses(scan("dropped", options=["--max-pause", "10m"]), 50, "lose_with_shelf")


def test_the_limit_is_for_the_scan_of_a_running_process():
    assert "with -p and --scan" in PRELOAD.run("--max-pause", "1s", "--", "true", status=2).stderr
