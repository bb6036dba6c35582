# SPDX-License-Identifier: GPL-2.0
"""--only, and the gate on stacks that are not whole."""
import re
from pathlib import Path

import pytest

from support import harness, leaks
from support.profiles import HEAP, KERNEL, frame, row, write

ANY = ["--fail-over", 0]
DRIVER = [frame("kasprintf", KERNEL), frame("probe", "[my_drv]")]
OTHER = row([frame("d_alloc", KERNEL)], 5000, space="slab")
OVERFLOW = row([frame("[stacks beyond --max-memory]", None)], 500, detail="overflow")


def report(rows, *options, status=0, **snapshot):
    return harness.run("report", write("in.json", rows, **snapshot), *options, status=status)


def test_only_keeps_what_a_suppression_would_drop_in_every_view():
    rows = [row("a < parse", 1), row([frame("b", file="net/tcp.c")], 2),
            row([frame("c", "/lib/libfoo.so")], 4), row([frame("d", inlined=["tiny"])], 8),
            row("reparse", 16)]
    only = [f"--only={pattern}" for pattern in ["^parse$", "net/", "libfoo", "tiny"]]
    text = report(rows, *only, "--flame-graph", "f", "--json", "out.json", "--html", "h").stdout
    assert leaks.total(text) == (15, 4) and "NOTE: stacks are left out unless" in text
    assert not any("reparse" in Path(name).read_text() for name in ["f.folded", "out.json", "h"])
    assert harness.run("report", "out.json").stdout == text


@pytest.mark.parametrize("pattern", ["my_drv", "^my_drv$", "my-drv"])
def test_a_kernel_module_is_matched_by_its_name(pattern):
    rows = [row(DRIVER, 32, space="slab"), OTHER]
    assert leaks.total(report(rows, "--only", pattern, *ANY, status=23).stdout) == (32, 1)


def test_a_pattern_that_matched_no_allocation_settles_no_gate():
    freed = row(DRIVER, 0, 0, space="slab", allocated={"bytes": 64, "objects": 2})
    report([freed, OTHER], "--only", "my_drv", *ANY)
    result = report([freed, OTHER], "--only", "my_drv", "--only", "mydvr", *ANY, "--json", "o.json",
                    status=24)
    assert "no allocation matched --only mydvr\n" in result.stderr
    harness.run("report", "o.json", *ANY, status=24)
    assert "NOTE: no allocation matched --only mydvr" in report([OTHER], "--only", "mydvr").stdout
    report([OTHER], "--only", "d_alloc", "--only", "mydvr", *ANY, status=23)
    assert "empty" in report([OTHER], "--only", "", status=2).stderr


def test_a_suppressed_allocation_is_a_match():
    Path("s").write_text("leak:kasprintf\n")
    report([row(DRIVER, 32, space="slab"), OTHER], "--only", "my_drv", "--suppress", "s", *ANY,
           "--json", "out.json")
    harness.run("report", "out.json", "--only", "my_drv", *ANY)


def test_only_applies_to_the_baseline_too():
    write("old.json", [row("mine", 10), row("other", 10)])
    rows, options = [row("mine", 10), row("other", 99)], ["--baseline", "old.json"]
    assert "Nothing changed" in report(rows, *options, "--only", "mine").stdout
    report(rows, *options, "--only", "other", status=23)
    report(rows, *options, "--only", "typo", status=24)
    report(rows, "--only", "mine", "--json", "old.json")
    report(rows, *options, "--only", "mine")
    assert "taken with --only mine" in report(rows, *options, status=2).stderr


@pytest.mark.parametrize("detail", ["site-only", "adaptive"])
def test_a_stack_that_was_not_taken_may_have_matched(detail):
    rows = [row("mine", 0, 0), row("kasprintf", 64, detail=detail)]
    assert "whole stacks" in report(rows, "--only", "mine", *ANY, status=24).stderr


def test_stacks_beyond_the_memory_cap_neither_fail_nor_pass_a_gate():
    Path("s").write_text("leak:stack\n")
    for options in [[], ["--only", "mine"], ["--suppress", "s"], ["--fail-on", "growing"]]:
        result = report([row("mine", 0, 0), OVERFLOW], *ANY, *options, status=24)
        assert "raise --max-memory" in result.stderr
    report([OVERFLOW], "--fail-over", 500)
    report([OVERFLOW], "--fail-on", "unreachable", traits=[*HEAP, "scans"])
    report([OVERFLOW, row("a", 1)], *ANY, status=23)


def test_a_new_stack_may_have_been_beyond_the_cap_of_the_baseline():
    write("old.json", [OVERFLOW])
    for status, rows in [(24, [OVERFLOW]), (24, [row("a", 500)]), (23, [row("a", 501)])]:
        report(rows, "--baseline", "old.json", status=status)


def test_a_pattern_stays_text():
    pattern = "</text>\"\x1b[2J\\"
    text = report([row("a", 1)], "--only", pattern, "--flame-graph", "f", "--html", "h",
                  "--call-graph-file", "g.dot").stdout
    assert not re.search('\x1b|</text>"', "".join(Path(name).read_text()
                                                  for name in ["f.svg", "h", "g.dot"]))
    assert "\\x1b[2J" in text
