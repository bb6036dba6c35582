# SPDX-License-Identifier: GPL-2.0
"""A census of a live process: its account, its holders, its verdicts, and the limits it keeps."""
import re
import signal
from pathlib import Path

import pytest

from support import harness
from support.census import LOST, UNKNOWN, Census
from support.engines import only_x86_64
from support.harness import Puppet, wait_until, workload

GATE = ("--fail-on", "unreachable")
# No load on the machine can make a pause run out.
PATIENT = ("--max-pause", "10min")
KEPT, LOST_KIND = "blocks with &kept_kind", "blocks with &lost_kind"


def start(*command, preload=None, **options):
    puppet = Puppet(*command, env={"LD_PRELOAD": preload or ""}, **options)
    assert puppet.answer() == "ready"
    return puppet


def case(*words, **options):
    return start(workload("census-cases.c"), *words, **options)


def shop(**options):
    return start(workload("census-shop.cc"), 10000, **options)


def census_of(puppet, *arguments, **options):
    return Census("-p", puppet.pid, *PATIENT, *arguments, **options)


def await_sleep(puppet):
    wait_until(lambda: ") S" in Path(f"/proc/{puppet.pid}/stat").read_text())


def test_the_parts_add_up_to_the_resident_memory():
    puppet = shop()
    await_sleep(puppet)
    parts = census_of(puppet).account["resident"]
    rollup = Path(f"/proc/{puppet.pid}/smaps_rollup").read_text()
    anonymous = int(re.search(r"Anonymous: +(\d+) kB", rollup)[1]) * 1024
    assert sum(parts.values()) - parts["files"] == pytest.approx(anonymous, abs=16384)
    assert parts["free"] == pytest.approx(980 * 10000, rel=0.03)


@pytest.mark.parametrize("preload", [None, "libjemalloc.so.2"])
def test_holders_types_and_lost_objects_are_named(preload):
    census = census_of(shop(preload=preload), *GATE, status=23)
    assert census.largest_root() == "sessions (census-shop)"
    # A stale pointer makes a shorter path to a few blocks.
    assert census.roots_of("Session")["sessions (census-shop)"] >= 9000
    assert census.roots_of("Order")["app (census-shop)"] >= 4500
    assert sum(census.roots_of("Order").values()) == 5000
    assert 990 <= census.roots_of("Request")[LOST] <= 1000
    assert census.under(LOST) <= 2000


def test_a_stripped_program_keeps_its_types_and_has_addresses_for_roots():
    census = census_of(start(workload("census-shop.cc", "-s"), 10000))
    assert re.fullmatch(r"the global at 0x\w+ \(census-shop\)", census.largest_root())
    assert census.roots_of("Session")[census.largest_root()] >= 9000


def test_a_stripped_table_is_one_root():
    census = census_of(start(workload("census-cases.c", "-s"), "hidden"))
    assert list(census.roots_of("blocks of 200 B").values()) == [100]


def test_each_kind_of_root_has_its_name():
    census = census_of(case("roots"), *GATE)
    assert census.roots_of(KEPT) == {"server.users (census-cases)": 100,
                                     "server.jobs (census-cases)": 200}
    assert census.roots_of("blocks with &mapped_kind") == {"mapped_table (census-cases)": 500}
    assert census.roots_of("blocks with &local_kind") == {"thread-local storage": 400}
    (root, count), = census.roots_of("blocks with &stack_kind").items()
    assert root.startswith("the stack of thread") and count == 300


def test_a_text_over_an_old_pointer_takes_no_block_from_its_holder():
    census = census_of(case("texts-over-pointers"), *GATE)
    assert census.roots_of(KEPT) == {"server.users (census-cases)": 100}


def test_a_block_counts_only_with_the_pages_that_were_written():
    census = census_of(case("roots"))
    assert 0 < census.under("untouched (census-cases)", "bytes") <= 4 << 20
    assert census.account["bytes"] > 1 << 30 > 100 * census.account["resident"]["in_use"]


def test_lost_blocks_are_grouped_under_those_that_head_them():
    rows = {tuple(path[1:]): row for row, path in census_of(case("lose"), *GATE, status=23).paths()
            if path[0] == LOST}
    assert {path: row["objects"] for path, row in rows.items()} == {
        (LOST_KIND,): 100, (LOST_KIND, "blocks with &child_kind"): 200,
        ("blocks with &cycle_kind",): 50}
    assert rows["blocks with &cycle_kind", ]["evidence"]["indirect"]["objects"] == 49


@only_x86_64
@pytest.mark.parametrize("reads_into_it, lost", [(0, 100), (1, 0)])
def test_a_waiting_thread_holds_only_the_arguments_of_its_call(reads_into_it, lost):
    puppet = case("lose-and-wait", reads_into_it)
    await_sleep(puppet)
    assert census_of(puppet).under(LOST) == lost


@only_x86_64
def test_a_waiting_thread_holds_the_registers_that_its_call_has_saved():
    puppet = case("wait-with-registers")
    await_sleep(puppet)
    assert census_of(puppet, *GATE).roots_of(KEPT) == {f"the stack of thread {puppet.pid}": 5}


def test_any_kind_of_pointer_keeps_a_block():
    assert sum(census_of(case("hidden"), *GATE).roots_of(KEPT).values()) == 500


@pytest.mark.parametrize("preload", [None, "libjemalloc.so.2"])
def test_threads_that_are_inside_the_allocator_lose_nothing(preload):
    puppet = case("busy", preload=preload)
    for _ in range(5):
        assert census_of(puppet, *GATE).under(LOST) == 0


def forked(name, preload="", **options):
    puppet = Puppet(workload("census-cases.c"), name, env={"LD_PRELOAD": preload}, **options)
    puppet.pid = int(puppet.answer())
    assert puppet.answer() == "ready"
    return puppet


@pytest.mark.parametrize("preload", ["", "libjemalloc.so.2"])
def test_what_a_fork_has_from_the_other_threads_is_not_lost(preload):
    census = census_of(forked("threaded-fork", preload), *GATE)
    assert sum(census.roots_of("blocks with &stack_kind").values()) == 300


def test_shared_memory_holds_blocks_even_where_it_is_not_mapped_in():
    harness.need_root()
    census = census_of(forked("shared-fork"), *GATE, status=23)
    assert LOST not in census.roots_of(KEPT) and census.roots_of(LOST_KIND) == {LOST: 100}


def test_shared_memory_that_cannot_be_opened_leaves_a_doubt():
    harness.need_root()
    census = census_of(forked("shared-fork", **harness.AS_NOBODY), *GATE, status=24,
                       **harness.AS_NOBODY)
    assert "shared memory that we cannot open" in census.run.stdout


@pytest.mark.parametrize("preload, size", [(None, 40), ("libjemalloc.so.2", 8)])
def test_a_pointer_to_the_end_of_a_block_keeps_it(preload, size):
    assert census_of(case("ends", size, preload=preload), *GATE).under(LOST) == 0


@pytest.mark.parametrize("name", ["signal-stack", "requests"])
def test_what_the_kernel_may_hold_is_only_perhaps_lost(name):
    census = census_of(case(name), *GATE, status=24)
    assert "perhaps lost" in census.run.stdout and "the kernel may point" in census.run.stdout


def test_pages_that_only_look_like_mmapped_chunks_are_told_from_real_ones():
    assert census_of(case("false-headers"), *GATE).account["blocks"] == 3


def test_pages_that_were_only_read_are_not_resident():
    assert census_of(case("zeros")).account["resident"]["other"] < 4 << 20


@pytest.mark.parametrize("preload", ["libtcmalloc_minimal.so.4", "libmimalloc.so"])
def test_another_allocator_gets_estimates_and_no_verdict(preload):
    census = census_of(shop(preload=preload), *GATE, status=24)
    assert census.missing == ["records"] and census.account["estimated"]
    assert census.under(LOST) == 0 and "malloc, whose records we cannot read" in census.warnings
    assert census.roots_of("Session")["sessions (census-shop)"] >= 9000


def test_a_heap_with_no_room_for_a_copy_is_streamed_under_the_stop():
    puppet = case("large-and-lose", 64)
    copied = census_of(puppet, *GATE, status=23)
    streamed = census_of(puppet, *GATE, "--max-memory", "48M", status=23)
    assert streamed.paths() == copied.paths() and not streamed.account["estimated"]
    assert streamed.roots_of(LOST_KIND) == {LOST: 100}


def test_with_too_short_a_pause_there_are_holders_and_no_verdict():
    census = Census("-p", case("large-and-lose", 64).pid, *GATE, "--max-pause", "1ms", status=24)
    assert census.missing == ["stop"] and census.account["estimated"]
    assert re.search(r"give --max-pause \d+s, or take a core file", census.warnings)
    assert census.largest_root() == "table (census-cases)"
    assert census.roots_of(LOST_KIND) == {UNKNOWN: 100}


def test_with_no_room_for_the_blocks_there_is_an_account_and_a_sample_of_types():
    puppet = case("large", 64)
    whole = census_of(puppet)
    census = census_of(puppet, *GATE, "--max-memory", "4M", status=24)
    assert census.missing == ["room"] and "raise --max-memory" in census.warnings
    assert census.account["resident"] == whole.account["resident"]
    assert census.roots_of(KEPT) == {UNKNOWN: pytest.approx(64 * 2048, rel=0.05)}


def test_the_owner_of_a_process_needs_no_privilege():
    harness.need_root()
    census = census_of(case("lose", **harness.AS_NOBODY), **harness.AS_NOBODY)
    assert census.roots_of(LOST_KIND) == {LOST: 100}


def test_another_user_is_told_what_is_needed():
    harness.need_root()
    run = harness.run("census", "-p", case("lose").pid, status=1, **harness.AS_NOBODY)
    assert "cannot read process" in run.stderr and "root" in run.stderr


def test_a_process_under_another_tracer_is_read_without_a_stop():
    puppet = case("lose")
    harness.spawn("strace", "-qq", "-o", "/dev/null", "-p", puppet.pid)
    wait_until(lambda: "TracerPid:\t0" not in Path(f"/proc/{puppet.pid}/status").read_text())
    census = census_of(puppet, *GATE, status=24)
    assert "it could not be stopped" in census.warnings
    assert census.roots_of(LOST_KIND) == {UNKNOWN: 100}


def test_a_stopped_process_stays_stopped():
    puppet = case("lose")
    await_sleep(puppet)
    puppet.process.send_signal(signal.SIGSTOP)
    wait_until(lambda: ") T" in Path(f"/proc/{puppet.pid}/stat").read_text())
    assert census_of(puppet).roots_of(LOST_KIND) == {LOST: 100}
    wait_until(lambda: ") T" in Path(f"/proc/{puppet.pid}/stat").read_text())


@only_x86_64
@pytest.mark.parametrize("kind, timeout", [("epoll", 600000), ("timed-socket", 600000),
                                           ("signal-wait", 600000), ("write", 0)])
def test_nothing_is_written_into_a_process_whatever_it_waits_in(kind, timeout):
    puppet = start(workload("harm-calls.c"), kind, timeout)
    await_sleep(puppet)
    tracer = ("strace", "-f", "-qq", "-o", "calls", "-e", "trace=ptrace,process_vm_writev,pwrite64")
    census = census_of(puppet, wrapper=tracer)
    assert not re.search("POKE|process_vm_writev|pwrite64", Path("calls").read_text())
    assert ("which a stop would cut short" in census.warnings) == (kind == "write")
    assert "PTRACE_SEIZE" in Path("calls").read_text() or kind == "write"
    if kind == "write":
        assert puppet.order("go on").startswith("ok")


@pytest.mark.parametrize("arguments, status, cause", [
    ((), 2, "one process, one core file or the kernel"),
    (("-p", "1", "core"), 2, "one process, one core file or the kernel"),
    (("-p", "1,2"), 2, "a census is of one process"),
    (("-p", "4194303"), 1, "there is no process 4194303"),
])
def test_a_wrong_target_is_refused(arguments, status, cause):
    assert cause in harness.run("census", *arguments, status=status).stderr
