# SPDX-License-Identifier: GPL-2.0
"""The text report, its groupings, and suppressions."""
import os
import re
from pathlib import Path

import pytest

from support import harness, leaks, profiles
from support.profiles import KERNEL, SECOND, frame, row

LIBC = "/usr/lib/x86_64-linux-gnu/libc.so.6"


def report(rows, *options, status=0, **snapshot):
    return harness.run("report", profiles.write("in.json", rows, **snapshot), *options,
                       status=status, env={**os.environ, "TZ": "UTC"})


def test_the_kernel_report_has_the_layout_that_scripts_know():
    stack = [frame("do_eventfd", KERNEL, address=0xffffffff8185e275, displacement=0x35,
                   file="fs/eventfd.c", line=9, inlined=["kmalloc"]),
             frame("eventfd", LIBC, address=0x7ff7743d8e07, displacement=7)]
    rows = [row(stack, 6400, 100, space="custom",
                comms=[{"comm": "eventfds", "bytes": 6400, "objects": 100}])]
    assert report(rows, "--comm", traits=["sizes", "counts", "comms", "stats"],
                  counts={"allocations": 27, "frees": 90}).stdout == (
        "2001-09-09 01:56:40.000000 \n"
        "KMEMLEAK STATS:\n"
        "TOTAL alloc 27 free 90\n"
        "\n"
        "LEAKED BYTES REPORT:\n"
        "Leak of 6400 bytes in 100 objects allocated from:\n"
        "    comms: eventfds(6400/100)\n"
        "    ffffffff8185e275 do_eventfd+0x35 ([kernel.kallsyms])\n"
        f"    00007ff7743d8e07 eventfd+0x7 ({LIBC})\n"
        "\n")


def test_frames_show_whatever_is_known():
    stack = [frame("make", file="a.c", line=7, inlined=["grab"], displacement=16),
             frame(None, offset=0x2f4, address=0x5000), frame(None, None, address=0xbeef),
             frame("main", None)]
    assert leaks.parse(report([row(stack, 8)]).stdout)[0].frames == [
        "grab (inlined) at a.c:7", "make+0x10 (/usr/bin/app) at a.c:7",
        "0000000000005000 [unknown] (/usr/bin/app+0x2f4)", "000000000000beef [unknown]", "main"]


def test_verdicts_rank_before_size_and_give_their_evidence():
    rate = {"per_hour": {"bytes": 3 << 20, "objects": 60}, "span_ns": 90 * SECOND}
    found = leaks.parse(report([row("cache", 9000),
                                row("list", 90, verdict="growing", evidence=rate),
                                row("lost", 9, verdict="unreachable")]).stdout)
    assert [leak.verdict for leak in found] == ["unreachable", "growing", "retained"]
    assert "3.0 MB an hour (60 objects) for 1.5 min" in found[1].notes["verdict"]


def test_no_rate_is_made_of_less_than_a_second():
    rate = {"per_hour": {"bytes": 72000 * 4096, "objects": 72000}, "span_ns": SECOND // 20}
    found = leaks.parse(report([row("burst", 4096, verdict="growing", evidence=rate),
                                row("brief", 9, evidence={"too_short": True})]).stdout)
    assert [leak.notes["verdict"] for leak in found] == [
        "growing, 4.0 KB in 50.0 ms", "retained, watched too briefly to tell growth"]


def test_each_doubt_has_a_reason_and_is_no_leak():
    doubts = ["loss", "untraceable", "unseen", "evicted", "running", "bypassed", "deferred"]
    counts = {"site_allocations": 500, "site_unseen": 480}
    text = report([row(doubt, 10, reason=doubt, evidence=counts) for doubt in doubts]).stdout
    assert "Leak of" not in text and text.count("UNCERTAIN REPORT:\n") == 1
    assert len({leak.notes["reason"] for leak in leaks.find(text, certain=False)}) == len(doubts)
    assert "480 of its 500" in leaks.find(text, "unseen", False)[0].notes["reason"]


def test_spaces_are_never_added():
    text = report([row("a", 100, space="slab"), row("b", 4096, space="pages")],
                  spaces=["slab", "pages", "percpu"]).stdout
    assert re.findall(r"SPACE (\w+): (\d+) bytes", text) == [
        ("slab", "100"), ("pages", "4096"), ("percpu", "0")]
    assert leaks.total(text, space="pages") == (4096, 1) and "4196" not in text


def test_the_limits_of_the_evidence_are_stated():
    text = report([row("a", 100, detail="adaptive")], origin={"sample_interval": 4096},
                  counts={"lost_allocations": 3, "lost_frees": 4}, incomplete=True).stdout
    assert "Leak of about 100 bytes" in text and "adaptive" in leaks.parse(text)[0].notes["note"]
    for words in ["3 allocation events", "4 free events", "incomplete", "estimates"]:
        assert re.search(f"^NOTE: .*{words}", text, re.M)


def test_an_empty_report_tells_clean_from_blind():
    assert report([row("a", 0, 0)]).stdout == "Nothing is left allocated.\n"
    assert "proves nothing" in report([], counts={"allocations": 0}).stdout


def test_top_accounts_for_the_rest_and_count_divides():
    text = report([row(f"f{size}", size) for size in (10, 20, 30, 50)], "--top", 2,
                  "--count", 100).stdout
    assert [(leak.bytes, leak.notes["each"]) for leak in leaks.parse(text)] == [
        (50, "0.5 B per copy (count 100)"), (30, "0.3 B per copy (count 100)")]
    assert "... and 30 bytes in 2 objects from 2 more stacks" in text


def test_size_count_style():
    assert report([row("a < b", 64, 2), row("c", 100)], "--style", "size-count").stdout == (
        "size:  100  count:  1\n    c (/usr/bin/app)\n\n"
        "size:  64  count:  2\n    a (/usr/bin/app)\n    b (/usr/bin/app)\n\n")


def test_by_owner_prints_libraries_owners_and_examples():
    new = [frame("malloc", LIBC), frame("operator new(unsigned long)", "/lib/libstdc++.so.6")]
    add, load = frame("Cache::add()", "/lib/libapp.so"), frame("load", "/lib/libapp.so")
    rows = [row([*new, add, "main"], 6000 << 10), row([*new, add, "other"], 100 << 10),
            row([frame(None, LIBC, offset=9), load, *"abcdefgh"], 1920 << 10),
            row("doubtful", 5 << 20, doubt="loss")]
    assert report(rows, "--by", "owner", "--count", 100).stdout == (
        "net retained: 7.8 MB = 80.2 KB per copy (count 100)\n"
        "possibly freed, and not counted: 5.0 MB\n"
        "by library:\n"
        "       80.2 KB  libapp.so\n"
        "by owner:\n"
        "       61.0 KB  libapp.so: Cache::add()\n"
        "                e.g. malloc < operator new(unsigned long) < Cache::add() < main\n"
        "       19.2 KB  libapp.so: load\n"
        "                e.g. libc.so.6+0x9 < load < a < b < c < d < e < f\n")


def test_lists_of_owners_and_libraries_have_their_own_lengths():
    rows = [row([frame(f"f{i}", f"/lib/l{i}.so")], 100 + i) for i in range(30)]
    text = report(rows, "--by", "owner").stdout
    assert re.findall(r"\((\d+) more\)", text) == ["20", "14"]
    assert "by owner" not in report(rows, "--by", "library").stdout


def test_allocator_moves_the_owner_outwards():
    rows = [row(["malloc", "pool_get", frame("get", "/lib/libpool.so"), "parse"], 10)]
    assert "app: pool_get\n" in report(rows, "--by", "owner").stdout
    assert "app: parse\n" in report(rows, "--by", "owner", "--allocator", "^pool_",
                                    "--allocator", "libpool").stdout


def test_by_comm_adds_threads_across_stacks():
    def shares(**sizes):
        return [{"comm": comm, "bytes": size, "objects": 1} for comm, size in sizes.items()]

    rows = [row("a", 30, 2, comms=shares(x=20, y=10)), row("b", 45, 2, comms=shares(y=40))]
    assert report(rows, "--by", "comm").stdout.split() == (
        "net retained: 75 B by comm: 50 B y 20 B x 5 B [unknown]".split())


@pytest.mark.parametrize("options", [["--comm"], ["--by", "owner"], ["--by", "comm"],
                                     ["--by", "process"], ["--style", "size-count"],
                                     ["--style", "brief", "--top", 20]])
def test_hostile_names_cannot_reach_the_terminal_or_forge_lines(options):
    text = harness.run("report", profiles.hostile("in.json"), *options).stdout
    assert not re.search("[\0-\t\v-\x1f\x7f-\x9f]", text) and "\\x1b]0;owned" in text
    assert not re.search("^Leak of 9", text, re.M)


def test_suppressions_match_function_file_and_module_and_are_counted():
    Path("s").write_bytes(b"\xef\xbb\xbf# ours\r\n\r\n leak:^init_*cache$ \r\nleak:vendor/\n"
                          b"leak:libfoo\rleak:tiny\nleak:cache_x\nleak:never")
    rows = [row("a < init_name_cache", 1), row("init_cache_x < init_cache", 2),
            row([frame("b", file="vendor/z.c")], 4), row([frame("c", "/lib/libfoo.so")], 8),
            row([frame("d", inlined=["tiny"])], 16, doubt="loss"), row("reinit_cache", 32)]
    text = report(rows, "--suppress", "s").stdout
    assert leaks.total(text, certain=None) == (32, 1)
    assert re.findall(r"  (\d+) bytes in \d+ objects  leak:(.*)", text) == [
        ("3", "^init_*cache$"), ("4", "vendor/"), ("8", "libfoo"), ("16", "tiny"),
        ("0", "cache_x"), ("0", "never")]


@pytest.mark.parametrize("content, words", [
    (b"leak:a\nrace:b\n", "s:2: \"race:b\""), (b"leak:\n", "s:1: the pattern is empty"),
    ("leak:a".encode("utf-16"), "UTF-8")])
def test_a_bad_suppression_file_is_refused(content, words):
    Path("s").write_bytes(content)
    assert words in report([row("a", 1)], "--suppress", "s", status=2).stderr


@pytest.mark.parametrize("options, words", [
    (["--at", "soon"], "end, peak, peak-rss or a time"),
    (["--at", "peak", "--csv", "x"], "only totals"),
    (["--at", "peak", "--comm"], "only totals"),
    (["--by", "owner", "--style", "size-count"], "cannot go with"),
    (["--json", "-", "--html", "-"], "both go to stdout"),
    (["-o", "x.svg", "--flame-graph", "x"], "both go to x.svg"),
    (["--call-graph-file", "x.doc"], ".dot, .svg, .ps or .pdf"),
    (["--by", "owner", "--style", "brief"], "cannot go with"),
    (["--by", "process"], "totals by process"),
    (["--by", "process", "--at", "peak"], "only totals"),
    (["--by", "cache"], "slab objects"),
    (["--comm"], "names of threads")])
def test_what_cannot_be_served_is_refused(options, words):
    assert words in report([row("a", 1)], *options, traits=["sizes"], status=2).stderr
    assert os.listdir() == ["in.json"]


def test_a_file_on_stdout_takes_the_place_of_the_text():
    assert report([row("a < b", 5)], "--flame-graph", "-").stdout == "b;a 5\n"
    assert report([row("a < b", 5)], "--flame-graph", "-", "-o", "text").stdout == "b;a 5\n"
    assert leaks.total(Path("text").read_text()) == (5, 1)


def test_one_failed_file_does_not_cost_the_others():
    result = report([row("a", 5)], "-o", "/dev/full", "--flame-graph", "out", "--fail-over", 0,
                    status=1)
    assert "No space left" in result.stderr and Path("out.folded").read_text() == "a 5\n"


def test_a_failed_run_leaves_the_old_text():
    Path("out").write_text("old")
    harness.run("report", "missing", "-o", "out", status=1)
    assert os.listdir() == ["out"] and Path("out").read_text() == "old"


def test_only_files_with_addresses_are_private():
    def readable(stack):
        harness.run("report", profiles.write("in.json", [row(stack, 1)]), "-o", "text", "--json",
                    "json", "--html", "html", "--flame-graph", "f", umask=0o022)
        return {name for name in ["text", "json", "html", "f.svg"] if os.stat(name).st_mode & 4}

    assert readable([frame("a", address=0xffff8185e275)]) == {"html", "f.svg"}
    assert "8185e275" not in Path("html").read_text() + Path("f.svg").read_text()
    assert readable([frame(None, None, address=0xffff8185e275)]) == set()
