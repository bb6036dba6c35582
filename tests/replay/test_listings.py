# SPDX-License-Identifier: GPL-2.0
"""Captures that are ready-made lists of stacks: folded, Linux kmemleak and bcc memleak."""
import string

import pytest

from support import leaks
from support.captures import content, frames, report, total

KMEMLEAK = content("kmemleak/report.txt").decode()


def test_folded_frames_hold_spaces_and_equal_stacks_add():
    run = report(content("folded/before.folded"))
    assert frames(run, "Cache::add(int,") == [
        "Cache::add(int, char const*)", "serve", "main", "app"]
    assert "Leak of 1024 bytes allocated" in run.stdout


def test_a_frame_may_end_in_a_number():
    run = report("app;worker 1 50\napp;idle 7\n")
    assert (frames(run, "worker"), total(run)) == (["worker 1", "app"], (57, 0))


def test_a_root_that_looks_like_a_prefix_or_a_message_is_kept():
    run = report("kernel::main;f 1\nXvfb: server;g 2\n")
    assert (frames(run, "f")[1], frames(run, "g")[1]) == ("kernel::main", "Xvfb: server")


def test_a_differential_file_with_a_stray_line_says_how_it_was_read():
    assert "but line 3 does not" in report("a;b 1 2\na;c 3 4\na;d 5\n").stderr


def test_a_differential_file_that_is_cut_stays_one():
    run = report("a;b 1 2\na;c 3 7\na;d 5")
    assert total(run) == (5, 0)
    assert "cut short in line 3" in run.stderr


@pytest.mark.parametrize("name", ["before", "difference"])
@pytest.mark.parametrize("title", ["Heap of run 3", "# samples 100", "Warning: lost chunks 3",
                                   "Total: 500", "Run of 25 12 2026"])
def test_prose_that_ends_in_a_number_is_no_stack(name, title):
    clean = content(f"folded/{name}.folded")
    run = report(title.encode() + b"\n" + clean)
    assert run.stdout == report(clean).stdout
    assert "1 unknown line, line 1" in run.stderr


def test_a_lone_frame_of_several_words_is_a_stack_if_it_is_code_or_a_root():
    run = report("GC Thread 5\nGC Thread;mark 20\noperator new(unsigned long) 100\n")
    assert (total(run), run.stderr) == ((125, 0), "")


def test_small_fractions_and_exponents_keep_their_total():
    quarters = "".join(f"a;f{i} 0.25\n" for i in range(100))
    assert total(report(quarters + "a;b 1e+06\n"))[0] == 1000025


def test_large_counts_are_exact_and_too_large_ones_refused():
    assert total(report(f"a;b {2**62 + 1}\n"))[0] == 2**62 + 1
    assert "beyond the limit" in report(f"a;b {2**62}\na;c {2**62}\n", status=1).stderr


def test_our_own_roots_are_read_as_spaces_and_doubts():
    run = report("[slab];a;b 10\n[slab];[possibly freed];a;b 3\n[pages];a;b 4096\n")
    assert [(leak.space, leak.certain, leak.bytes, leak.frames) for leak in leaks.parse(run.stdout)
            ] == [("slab", True, 10, ["b", "a"]), ("slab", False, 3, ["b", "a"]),
                  ("pages", True, 4096, ["b", "a"])]


def test_kmemleak_groups_by_symbol_and_proves_unreachable():
    run = report(KMEMLEAK, "--comm", "--fail-on", "unreachable", status=23)
    [leak] = leaks.find(run.stdout, "sensor_probe")
    assert (leak.bytes, leak.objects, leak.verdict) == (384, 2, "unreachable")
    assert leak.notes["comms"] == "insmod(192/1) kworker/0:1(192/1)"
    assert leak.frames[1] == "sensor_probe+0x4c ([sensor])"
    assert frames(run, "tunnel_init")[1:3] == [
        "ffffffff81234567 tunnel_init+0x77 ([kernel.kallsyms]) at net/tunnel.c:210",
        "tunnel_open ([kernel.kallsyms]) at net/tunnel.c:333"]


def test_kmemleak_read_twice_counts_each_object_once():
    assert total(report(KMEMLEAK + KMEMLEAK.replace("61.204", "99.000"))) == (392, 3)


def test_a_heading_that_a_mail_quotes_is_no_second_object():
    subject = "Subject: Re: unreferenced object 0xffff888004a1b2c0 (size 192):\n"
    assert total(report(subject + KMEMLEAK)) == (392, 3)
    assert total(report(subject.replace("b2c0", "ffc0") + KMEMLEAK), "[no stack]") == (192, 1)


def test_kmemleak_objects_with_hidden_addresses_all_count():
    one = "".join(KMEMLEAK.splitlines(True)[:9])
    assert total(report(one.replace("0xffff888004a1b200", "0x(____ptrval____)") * 3)) == (576, 3)


def test_a_later_trace_in_the_kernel_log_is_not_the_objects():
    run = report(KMEMLEAK + "Call Trace:\n dump_stack_lvl+0x44/0x60\n")
    assert run.stdout == report(KMEMLEAK).stdout


def test_kmemleak_cut_before_a_backtrace_says_so():
    run = report("".join(KMEMLEAK.splitlines(True)[:12]))
    assert total(run, "[no stack]") == (192, 1)
    assert "cut short" in run.stderr


def test_bcc_shows_the_last_interval():
    run = report(content("bcc/python.txt"))
    assert (total(run, "make_node"), total(run, "warm_up")) == ((1280, 20), (0, 0))
    assert frames(run, "operator") == ["operator new[](unsigned long)+0x1c (libstdc++.so.6)",
                                       "[unknown] (server)", "[unknown]"]
    assert "verdict" not in run.stdout


def test_an_empty_last_interval_of_bcc_means_all_was_freed():
    last = b"[09:00:15] Top 10 stacks with outstanding allocations:\n"
    assert "Nothing is left" in report(content("bcc/python.txt") + last).stdout


def test_a_full_top_list_settles_no_gate():
    run = report(content("bcc/python.txt").replace(b"Top 10", b"Top 2"), "--fail-over", "1M",
                 status=24)
    assert "only the top 2 stacks" in run.stderr


def test_libbpf_tools_counts_its_stacks_so_a_short_list_is_whole():
    listing = content("bcc/libbpf-tools.txt")
    run = report(listing, "--fail-over", "1M")
    assert total(run) == (2064, 5)
    assert frames(run, "make_node")[1].endswith("main+0x30 at src/main.c:44")
    assert "unless memleak had -T 2" in run.stderr
    cut = listing.replace(b"Top 2", b"Top 10")
    assert "only 2 of its 10 stacks" in report(cut, "--fail-over", "1M", status=24).stderr
    full = cut + b"1 bytes in 1 allocations from stack\n\t0 [<1>] f+0x1\n" * 8
    assert "only the top 10 stacks" in report(full, "--fail-over", "1M", status=24).stderr


@pytest.mark.parametrize("count", ["1,234,567", "12 KB", "-5", ""])
def test_a_folded_stack_with_no_readable_count_settles_no_gate(count):
    run = report(f"a;b 10\na;c {count}\na;d 1\n", "--fail-over", "1K", status=24)
    assert total(run) == (11, 0)
    assert "1 damaged record, line 2" in run.stderr


def test_a_folded_frame_may_end_in_a_colon():
    run = report("main;at:put: 700\nNote: slow; see page 3\n")
    assert (total(run), frames(run, "at:put:")) == ((700, 0), ["at:put:", "main"])


def test_a_name_that_demangles_to_gigabytes_stays_mangled():
    digits = string.digits + string.ascii_uppercase
    name = "_Z1f1A1BIS_S_E" + "".join(f"S0_IS{digit}_S{digit}_E" for digit in digits[1:])
    assert frames(report(f"main;{name} 5\n"), "main") == [name, "main"]


def test_a_damaged_heading_of_a_percpu_object_settles_no_gate():
    damaged = "unreferenced object (percpu) 0x607fe9a0 (si\n"
    assert "1 damaged record" in report(KMEMLEAK + damaged, "--fail-over", "1M", status=24).stderr


def test_bcc_cut_before_a_stack_says_so():
    cut = content("bcc/python.txt") + b"\t99 bytes in 1 allocations from stack\n"
    assert "cut short" in report(cut, "--fail-over", "1M", status=24).stderr
