# SPDX-License-Identifier: GPL-2.0
"""--write-suppressions, and the warning about a line that matches too widely."""
import re
import shutil
from pathlib import Path

import pytest

from support import harness, leaks, profiles
from support.engines import PRELOAD
from support.harness import workload
from support.profiles import frame, row, write

GATE = ("--fail-on", "unreachable")


def lines_for(*arguments, status=0):
    harness.run(*arguments[:1], "--write-suppressions", "lines", *arguments[1:], status=status)
    return re.findall(r"^(leak:.*) in \^.*\$$", Path("lines").read_text(), re.M)


def suppressed(*command, status=0):
    return PRELOAD.run(*GATE, "--suppress", "lines", "--", *command, status=status)


def test_the_lines_hide_the_findings_and_spare_a_shared_constructor():
    program = workload("suite-cases.c")
    assert lines_for("heap", "--", program, "two") == ["leak:^load$", "leak:^merge$"]
    assert "more than one" not in suppressed(program, "two").stderr
    assert lines_for("heap", *GATE, "--", program, "load", status=23) == ["leak:^load$"]
    assert leaks.total(suppressed(program, "two", status=23).stdout) == (32, 1)
    assert lines_for("heap", "--", program, "clean") == []


@pytest.mark.extended
@pytest.mark.parametrize("flags, case", [((), "direct"), ((), "item"), (("-s",), "direct"),
                                         (("-s",), "string")])
def test_a_stack_with_no_function_of_its_own_gets_an_entry(flags, case):
    program = workload("suite-cases.c", *flags)
    assert lines_for("heap", "--", program, case) == []
    suppressed(program, case)
    suppressed(program, "two", status=23)


def left_by_lines(*rows):
    write("later.json", rows)
    return leaks.total(harness.run("report", "later.json", "--suppress", "lines").stdout)


@pytest.mark.parametrize("inner", [[], [frame("item_new", module="/lib/libitem.so")]])
def test_an_entry_for_a_stripped_program_hides_one_place_of_one_build(inner):
    def leak(size, offset, build_id="ab12"):
        calls = [frame(offset=place, build_id=build_id) for place in (offset, 0x900)]
        return row([frame("malloc", module=None), *inner, *calls], size)

    write("in.json", [leak(1, 0x100)])
    assert lines_for("report", "in.json") == []
    assert left_by_lines(leak(1, 0x100), leak(2, 0x200), leak(4, 0x100, "cd34")) == (6, 2)


def test_a_stack_that_cannot_be_pinned_gets_no_line():
    rows = [row([frame(offset=0x100)], 1, space="mmap"),
            row([frame("malloc", module=None), frame(module=None, address=0x100)], 2)]
    write("in.json", rows)
    lines_for("report", "in.json")
    text = Path("lines").read_text()
    assert text.count("gets no line") == 2 and not re.search(r"^[^#\n]", text, re.M)


@pytest.mark.parametrize("function", ["parse", "main"])
@pytest.mark.parametrize("file, rebuilt", [("/a/one", "/b/one"), ("/libx.so.1.2", "/libx.so.1.3"),
                                           ("/t-0123456789abcdef", "/t-fedcba9876543210")])
def test_a_function_of_the_same_name_in_another_file_is_not_hidden(function, file, rebuilt):
    def leak(size, module):
        return row([frame("malloc", module=None), frame(function, module=module)], size)

    write("in.json", [leak(1, file)])
    lines_for("report", "in.json")
    assert left_by_lines(leak(1, file), leak(2, rebuilt), leak(4, "/a/someone")) == (4, 1)


def test_the_gate_decides_what_a_finding_is():
    write("in.json", [row(["lose", "main"], 5, verdict="unreachable"), row(["keep", "main"], 9)],
          traits=[*profiles.HEAP, "scans"])
    assert lines_for("report", "in.json") == ["leak:^lose$"]
    assert lines_for("report", "in.json", "--fail-over", "1K") == ["leak:^lose$", "leak:^keep$"]
    write("old.json", [row(["lose", "main"], 5)])
    assert lines_for("report", "in.json", "--baseline", "old.json", status=23) == ["leak:^keep$"]


def test_a_shared_constructor_gets_no_line_even_if_all_its_callers_leak():
    write("in.json", [row("alloc < make < load < main", 9), row("alloc < make < main", 5)])
    assert lines_for("report", "in.json") == ["leak:^load$"]
    write("later.json", [row("alloc < make < main", 5), row("alloc < make < merge < main", 3)])
    text = harness.run("report", "later.json", "--suppress", "lines").stdout
    assert leaks.total(text) == (3, 1)


def test_a_line_outlasts_the_names_that_a_build_makes_up():
    write("in.json", [row("parse.isra.0", 9), row("app::run::h0123456789abcdef", 5)])
    assert lines_for("report", "in.json") == ["leak:^parse.*$", "leak:^app::run::h*$"]


def test_hostile_names_give_a_file_that_works():
    profiles.hostile("in.json")
    assert lines_for("report", "in.json")
    harness.run("report", "in.json", "--suppress", "lines", "--fail-over", 0)


def test_a_line_for_a_tool_that_hides_a_leak_is_warned_of():
    shutil.copy(workload("suite-cases.c"), "program")
    Path("lines").write_text("leak:tr\nleak:^copy_name$\n")
    warnings = suppressed("sh", "-c", "echo | tr a b; ./program string").stderr
    assert re.search(r"leak:tr matches in more than one .*libc.*strdup.*, tr\n", warnings)
    assert "leak:^copy_name$ matches" not in warnings


def test_one_function_in_many_programs_is_no_cause_for_a_warning():
    def warns(pattern, second_file):
        write("in.json", [row([frame("init", module="/a", file="x.c")], 9),
                          row([frame("init", module="/b", file=second_file)], 5)])
        Path("lines").write_text(f"leak:{pattern}\n")
        return "a (init), b (init)" in harness.run("report", "in.json", "--suppress",
                                                   "lines").stderr

    assert warns("init", "x.c") and warns("^init$", "y.c") and not warns("^init$", "x.c")
