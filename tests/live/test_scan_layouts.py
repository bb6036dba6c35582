# SPDX-License-Identifier: GPL-2.0
"""A scan reads a layout only where it is present, and says when leaks may be hidden from it."""
import ctypes
import os

import pytest

from support import engines, harness
from support.engines import PRELOAD, UPROBE, each_allocator, each_attaching, each_engine, linking
from support.harness import workload
from support.scanning import GATE, assert_loses, attached, launched

LINKED_IN = ("-l:libjemalloc_pic.a", "-lm", "-lstdc++")


def layouts(allocator="glibc"):
    return workload("scan-layouts.c", *linking(allocator))


@each_allocator
def test_data_that_looks_like_an_allocators_is_searched(allocator):
    assert_loses(launched(PRELOAD, layouts(allocator), "lookalikes"), 0)


@each_engine
def test_frames_that_a_signal_has_interrupted_are_live(engine):
    assert_loses(launched(engine, layouts(), "interrupted"), 0)


@each_attaching
def test_frames_that_a_signal_has_interrupted_are_live_when_attached(engine):
    assert_loses(attached(engine, layouts(), "interrupted"), 0)


@pytest.mark.parametrize("way, engine", [(launched, PRELOAD)] + engines.HAS_INJECT * [
    (launched, engines.INJECT), (attached, engines.INJECT)])
def test_the_kernel_holds_a_signal_stack_until_it_is_replaced(way, engine):
    assert_loses(way(engine, layouts(), "signal-stacks"), 1)


@each_engine
def test_the_stack_that_a_thread_exits_on_is_live(engine):
    assert_loses(launched(engine, layouts(), "exit-on-signal-stack"), 0)


@pytest.mark.parametrize("case", ["dead-frame", "own-stack"])
def test_a_threads_stack_is_dead_below_it_and_no_further(case):
    assert_loses(launched(PRELOAD, layouts(), case), 50)


@engines.only_x86_64
def test_the_same_holds_with_musl():
    program = workload("scan-layouts.c", "-static", compiler="musl-gcc")
    assert_loses(launched(engines.INJECT, program, "dead-frame"), 50)


@each_engine
@each_allocator
def test_a_pointer_just_past_a_header_keeps_it(engine, allocator):
    assert_loses(launched(engine, layouts(allocator), "headers"), 0)


@each_attaching
def test_a_pointer_just_past_a_header_keeps_it_when_attached(engine):
    assert_loses(attached(engine, layouts(), "headers"), 0)


@each_allocator
@pytest.mark.parametrize("size", [8, 16, 96])
def test_a_pointer_to_a_neighbour_keeps_nothing(allocator, size):
    assert_loses(launched(PRELOAD, layouts(allocator), "neighbours", size), 100)


@engines.only_x86_64
def test_patched_code_keeps_nothing_and_a_jits_code_does():
    assert_loses(launched(PRELOAD, layouts(), "in-code"), 1)


def test_a_pointer_past_a_buffer_keeps_nothing():
    assert_loses(launched(PRELOAD, layouts(), "cursor"), 1)


@pytest.mark.parametrize("case", ["cached", "cached-by-thread", "cached-by-ended-thread",
                                  "freed-tables"])
@pytest.mark.parametrize("flags", [linking("jemalloc"), LINKED_IN], ids=["library", "linked-in"])
def test_jemallocs_caches_and_freed_blocks_hide_nothing(case, flags):
    engine = engines.INJECT if engines.HAS_INJECT else UPROBE
    assert_loses(launched(engine, workload("scan-layouts.c", *flags), case), 50)


@pytest.mark.parametrize("allocator", ["glibc", "tcmalloc", "mimalloc"])
def test_freed_tables_hide_nothing(allocator):
    assert_loses(launched(PRELOAD, layouts(allocator), "freed-tables"), 50)


def test_a_jemalloc_that_we_cannot_confirm_gives_no_clean_result():
    run = launched(PRELOAD, layouts("jemalloc"), "strange-jemalloc", status=24)
    assert "its jemalloc has a layout that we cannot confirm" in run.stderr


@each_attaching
@pytest.mark.parametrize("setting, are_off", [
    (None, False), ("always-malloc", True), ("debug-blocks,always-malloc", False)])
def test_glibs_slices_give_no_clean_result(engine, setting, are_off):
    release = ctypes.c_uint.in_dll(ctypes.CDLL("libglib-2.0.so.0"), "glib_minor_version").value
    environment = {name: value for name, value in os.environ.items() if name != "G_SLICE"}
    environment |= {"G_SLICE": setting} if setting else {}
    run = attached(engine, workload("scan-glib.c", "-lglib-2.0"), env=environment)
    if are_off or release >= 76:
        assert_loses(run, 1, "lose_list")
    else:
        assert run.status == 24 and "start it with G_SLICE=always-malloc" in run.stderr


def test_an_exit_by_a_system_call_is_no_crash():
    run = launched(PRELOAD, layouts(), "raw-exit", status=24)
    assert "it ended before its scan" in run.stderr and "without calling exit()" in run.stderr
    assert "crashed" not in run.stderr and "killed" not in run.stderr


def test_uprobes_do_not_hold_a_process_that_they_attach_to():
    puppet = harness.Puppet(layouts(), "wait", "cached")
    puppet.order("hello")
    run = UPROBE.start(*GATE, "-p", puppet.pid)
    puppet.order("work"), puppet.order("wait for it")
    puppet.process.stdin.close()
    assert "uprobes do not hold it at its exit" in run.wait(24).stderr
