# SPDX-License-Identifier: GPL-2.0
"""The reader of valgrind's suppression files, and the kinds of leak in a snapshot."""
import re
from pathlib import Path

import pytest

from support import harness, leaks
from support.profiles import HEAP, frame, row, write

SHIPPED = (harness.ROOT / "tests/fuzz/seeds/suppressions/valgrind").read_text()


def allocated(function, size, **more):
    return row([frame("malloc", None), frame(function), frame("main")], size, **more)


def report(rules, rows, *options, **more):
    Path("s").write_bytes(rules if isinstance(rules, bytes) else rules.encode())
    snapshot = write("in.json", rows, traits=[*HEAP, "scans"], unscanned=True)
    return harness.run("report", snapshot, "--suppress", "s", *options, **more)


def entry(*lines):
    return "\n".join(["{", "name", "Memcheck:Leak", *lines, "}", ""])


@pytest.mark.parametrize("saved", [
    SHIPPED, "\ufeff" + SHIPPED.replace("\n", "\r\n"), SHIPPED.replace("\n", "\r"),
    SHIPPED.replace("\n", " \t\n").rstrip()], ids=["unix", "windows", "mac", "untidy"])
def test_only_entries_for_leaks_count_and_only_those_that_matched_are_listed(saved):
    names = ["load_table", "read_unset", "racy", "write_padding", "intern_name", "by_line"]
    rows = [allocated(name, 1 << bit, verdict="unreachable") for bit, name in enumerate(names)]
    text = report(saved, rows).stdout
    assert leaks.total(text) == (2 + 4 + 8, 3)
    assert set(re.findall(r"  (\d+) bytes in \d+ objects  leak:(.*)", text)) == {
        ("1", "Tables, which are loaded once (s:2)"),
        ("16", "<insert_a_suppression_name_here> (s:33)"), ("32", "by_line")}


@pytest.mark.parametrize("rules, words", [
    ("\n{\nname\nMemcheck:Leak\nfun:f\n", "s:2: the entry is never closed"),
    ("{\nname\nMemcheck:Cond\nfun:f\n" + entry("fun:g"), "s:1: the entry is never closed"),
    ("{\nMemcheck:Leak\nfun:malloc\nfun:f\n}", 's:3: "fun:malloc" names no tool'),
    ("{\r\nname\r\nLeak\r\n", 's:3: "Leak" names no tool'),
    ("{\rname\rMemcheck:leak\r", "s:3: valgrind knows no such kind"),
    ("{\n}", "s:1: the entry names no call"),
    (entry("..."), "s:1: the entry names no call"),
    (entry("fun:malloc", "func:f"), 's:5: "func:f" names no call'),
    (entry("fun:malloc", "match-leak-kinds: all"), "s:5: "),
    (entry("match-leak-kinds: definitely", "fun:f"), 's:4: "definitely" is no kind of leak'),
    (entry("match-leak-kinds:", "fun:f"), 's:4: "" is no kind of leak'),
    (entry("src:a.c:x"), "s:4: no line number"),
    (entry("fun:f") + "}", 's:6: "}" is no suppression')])
def test_a_bad_entry_is_refused_with_its_line(rules, words):
    assert words in report(rules, [], status=2).stderr


@pytest.mark.parametrize("kinds, left", [
    (["definite"], 2 + 4), (["reachable"], 1 + 4), (["possible"], 1 + 2 + 4), (["all"], 0),
    (["reachable, definite"], 0), (["reachable", "definite"], 0)])
def test_an_unjudged_block_is_hidden_only_if_either_verdict_would_hide_it(kinds, left):
    rows = [allocated("lost", 1, verdict="unreachable"), allocated("unjudged", 4),
            allocated("held", 2, held_by="table")]
    rules = "".join(entry(f"match-leak-kinds: {kind}", "fun:malloc") for kind in kinds)
    assert leaks.total(report(rules, rows).stdout, certain=None)[0] == left


def test_a_whole_scan_needs_no_holder_to_call_a_block_reachable():
    Path("s").write_text(entry("match-leak-kinds: reachable", "fun:malloc"))
    harness.run("report", write("in.json", [allocated("f", 8)], traits=[*HEAP, "scans"]),
                "--suppress", "s", "--fail-over", 0)


def test_an_entry_hides_no_mapping():
    rows = [allocated("f", 1), allocated("f", 4096, space="mmap")]
    assert leaks.total(report(entry("...", "fun:f"), rows).stdout) == (4096, 1)


def test_a_gate_is_unsettled_where_an_entry_may_or_may_not_hide_a_leak():
    rules, gate = entry("match-leak-kinds: definite", "fun:malloc", "fun:f"), ("--fail-over", 0)
    resized = row([frame("realloc", None), frame("f")], 8, verdict="unreachable")
    assert "add --scan" in report(rules, [allocated("f", 8)], *gate, status=24).stderr
    assert "fun:*alloc" in report(rules, [resized], *gate, status=24).stderr
    held = [allocated("f", 8, held_by="table")]
    report(rules, held, *gate, status=23)
    possible = rules.replace("definite", "possible")
    assert "possibly lost" in report(possible, held, *gate, status=24).stderr
    report(rules, [allocated("f", 8), allocated("g", 8)], *gate, status=23)
