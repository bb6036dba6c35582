# SPDX-License-Identifier: GPL-2.0
"""Perfetto traces with heap dumps."""
import zlib

import pytest

from support import leaks
from support.captures import content, frames, report, total
from support.pftrace import INTERNED, OLD_TABLES, dump, heap, sample, strings, trace, varint

START = {10: 1, 13: 1, 12: INTERNED}


@pytest.mark.parametrize("name", ["old-layout", "new-layout", "compressed"])
def test_each_layout_with_a_continued_dump_and_appended_symbols(name):
    run = report(content(f"heapprofd/{name}.pftrace"), "--comm")
    assert run.stderr == ""
    assert total(run, "Cache::add()") == (824, 9)
    assert frames(run, "parse") == ["read_token (inlined) at lex.h:5",
                                    "parse (/system/libapp.so) at parse.c:80",
                                    "main (/system/libapp.so)"]
    assert leaks.parse(run.stdout)[0].notes == {"comms": "com.example.app(824/9)"}


def test_a_dump_replaces_only_the_counters_that_it_mentions():
    run = report(trace(START, dump(heap(sample(1, 100), sample(2, 7))),
                       dump(heap(sample(1, 500, 450, 5, 3)))))
    assert (total(run, "Cache::add()"), total(run, "parse")) == ((50, 2), (7, 1))


def test_processes_add_and_heaps_stay_apart():
    run = report(trace(START, dump(heap(sample(1, 100)), heap(sample(1, 20), pid=43),
                                   heap(sample(1, 3), more={11: "pool"}))), "--comm")
    assert (total(run, "[heap libc.malloc]"), total(run, "[heap pool]")) == ((120, 2), (3, 1))
    assert "comms: pid:42(100/1) pid:43(20/1)" in run.stdout


def test_ids_belong_to_their_sequence():
    other = {10: 2, 13: 1, 12: {**INTERNED, 5: strings({1: "main", 2: "elsewhere"})}}
    run = report(trace(START, other, dump(heap(sample(1, 100))),
                       dump(heap(sample(1, 20), pid=43), sequence=2)))
    assert (total(run, "Cache::add()")[0], total(run, "elsewhere")[0]) == (100, 20)


def test_tables_in_a_dump_come_first_and_end_with_it():
    local = {1: strings({2: "local"})}
    run = report(trace(START, dump(heap(sample(1, 100)), profile=local), dump(heap(sample(3, 5)))))
    assert (total(run, "local")[0], total(run, "Cache::add()")[0]) == (100, 5)


def test_packets_that_need_lost_state_are_skipped_until_it_is_cleared():
    run = report(trace(START, dump(heap(sample(1, 100)), packet={42: 1, 13: 2}),
                       dump(heap(sample(3, 20)), profile=OLD_TABLES),
                       START, dump(heap(sample(2, 3)), packet={13: 2})))
    assert total(run)[0] == 23
    assert "lost packets" in run.stderr


def test_the_maximum_is_the_size_and_may_have_no_count():
    peak = {1: 1, 8: 700, 9: 4}
    assert total(report(trace(START, dump(heap(peak, more={13: 1}))))) == (700, 4)
    assert "Leak of 700 bytes allocated" in report(trace(START, dump(heap(peak)))).stdout


def test_sampled_bytes_are_not_scaled_again():
    run = report(trace(START, dump(heap(sample(1, 8192, 0, 2), more={12: 4096}))))
    assert total(run) == (8192, 2)
    assert "count only samples" in run.stderr


@pytest.mark.parametrize("tail, cause", [
    (trace(dump(heap(sample(1, 999)), profile={6: 1})), "in the middle of a dump"),
    (trace(dump(heap(), profile={7: 5})), "lost packets"),
    (trace(dump(heap(more={7: 1}))), "buffer overran"),
    (trace(dump(heap(more={4: 1}))), "another session"),
    (trace(dump(heap(more={6: 1, 14: 1}))), "inside the process failed"),
    (trace(dump(heap(sample(1, 999))))[:-3], "where a packet is cut short"),
    (trace({10: 1, 37: {5: {2: b"\x08\x01\x10\xff"}}}), "where a packet is corrupt"),
    (trace({50: zlib.compress(trace(dump()))[:-6]}), "where a packet is corrupt"),
    (trace({50: zlib.compress(trace({50: zlib.compress(trace(dump()))}))}), "is corrupt"),
    (b"\n" + varint(1 << 40), "larger than the limit"),
], ids=range(10))
def test_missing_evidence_leaves_the_last_whole_dump_and_settles_no_gate(tail, cause):
    run = report(trace(START, dump(heap(sample(1, 100)))) + tail, "--fail-over", "1M", status=24)
    assert total(run) == (100, 1)
    assert cause in run.stderr


def test_bytes_with_an_undefined_stack_still_count():
    run = report(trace(START, dump(heap(sample(99, 100)))))
    assert total(run, "[stack missing from the trace]") == (100, 1)


def test_a_trace_without_dumps_is_no_clean_report():
    assert "no whole heap dump" in report(trace(START), status=1).stderr


def test_a_trace_cut_at_any_byte():
    whole = content("heapprofd/new-layout.pftrace")
    for length in range(1, len(whole)):
        run = report(whole[:length], status=None)
        assert (run.status, total(run)) in [(0, (888, 10)), (1, (0, 0))]
        assert run.stderr or run.status == 0
