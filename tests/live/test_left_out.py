# SPDX-License-Identifier: GPL-2.0
"""The gate around a test suite: the system's tools and --skip leave processes out."""
import json
import os
import re
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest

from support import harness, leaks
from support.engines import ATTACHING, PRELOAD, each_attaching
from support.harness import Puppet, wait_until, workload

GATE = ("--fail-on", "unreachable")
TAIL = "tail -n1 /etc/passwd"
# Two of these lose memory, and one dies of SIGPIPE.
TOOLS = f"{TAIL}; expr 1 + 1; yes | head -1"
TWO_BUGS = (64, 2)
each_engine = pytest.mark.parametrize(
    "engine", [PRELOAD, *(pytest.param(slow, marks=pytest.mark.extended) for slow in ATTACHING)],
    ids=lambda engine: engine.name)


@pytest.fixture(autouse=True)
def programs(work_folder):
    for name in "program", "helper":
        shutil.copy(workload("suite-cases.c"), name)


def gate(script, *options, engine=PRELOAD, **more):
    return engine.run(*GATE, *options, "--", "sh", "-c", script, **more)


def left_out(text, why):
    return {Path(path).name for path in re.findall(rf"^  {why}: (.*)", text, re.M)}


@each_engine
def test_the_systems_tools_are_listed_and_do_not_count(engine):
    run = gate(f"{TOOLS}; ./program; {TOOLS}", engine=engine)
    assert {"tail", "expr", "yes", "head"} <= left_out(run.stdout, "system tool")
    assert leaks.parse(run.stdout) == [] and "cannot scan" not in run.stderr


@each_engine
def test_a_leak_beside_the_tools_is_all_that_is_found(engine):
    run = gate(f"{TOOLS}; ./program two; {TOOLS}", engine=engine, status=23)
    assert leaks.total(run.stdout) == TWO_BUGS and "incomplete" not in run.stdout


@pytest.mark.extended
def test_make_and_the_compiler_are_left_out():
    Path("built.c").write_text("int main(void) { return 0; }\n")
    Path("Makefile").write_text("check: built\n\t./program\n\t./built | sort\n")
    run = PRELOAD.run(*GATE, "--", "make", "-s", env={"MAKEFLAGS": "", "CC": "gcc"})
    assert {"make", "cc1", "collect2", "sort"} <= left_out(run.stdout, "system tool")


def test_tools_count_if_nothing_else_has_run():
    run = gate(f"{TAIL}; true", status=23)
    assert "LEFT OUT" not in run.stdout and "tools count, since the command ran no" in run.stderr
    run = gate("yes | head -1", "--fail-over", "1G", status=24)
    assert re.search(r"cannot scan process \d+ \(yes\): it ended before", run.stderr)


def test_only_brings_a_tool_back():
    run = gate(f"./program; {TOOLS}", "--only", "/tail$", status=23)
    assert "tail" not in left_out(run.stdout, "system tool") and "cannot scan" not in run.stderr


@pytest.mark.extended
def test_only_brings_a_tool_back_for_a_library_that_it_starts_with():
    library = shutil.copy(workload("heap-plugin.c", "-shared", "-fPIC"), "./libmine.so")
    script = f"./program; expr 1; LD_PRELOAD=$LD_PRELOAD:{library} {TAIL}"
    tools = left_out(gate(script, "--only", "libmine", status=24).stdout, "system tool")
    assert "expr" in tools and "tail" not in tools


def test_a_copy_of_a_tool_and_any_other_installed_program_count():
    shutil.copy("/usr/bin/tail", "tail")
    gate(f"./program; ./{TAIL}", status=23)
    run = gate("./program; /usr/bin/python3 -c pass", "--fail-over", "1G")
    assert not any("python" in name for name in left_out(run.stdout, "system tool"))


def test_a_finding_in_an_installed_program_says_how_to_leave_that_out():
    script = "./program; /usr/bin/perl -e 1"
    assert "--skip perl leaves it out" in gate(script, "--style", "brief", status=23).stdout
    gate(script, "--skip", "perl")


def test_a_tool_that_outlives_the_command_does_not_unsettle_the_gate():
    script = "./program; sleep 60 & until grep -q sleep /proc/$!/comm; do :; done"
    assert "still running" not in gate(script).stderr


@each_engine
def test_a_shell_that_outlives_the_command_does(engine):
    run = gate("./program; (sleep 60; ./program two) &", engine=engine, status=24)
    assert re.search(r"\(sh\).* still running", run.stderr)


def test_tools_do_not_count_because_all_else_is_skipped():
    run = gate(f"{TAIL}; ./helper two; {TAIL}", "--skip", "helper", status=24)
    assert "nothing to judge: --skip" in run.stderr and leaks.parse(run.stdout) == []
    assert "tools count" in gate(f"{TAIL}; expr 1", "--skip", "^expr$", status=23).stderr


def test_an_untraced_tool_is_excused_unless_it_could_start_a_program():
    assert "not traced" not in gate("env -i cat /dev/null; ./program; env -i /bin/ls").stderr
    run = gate("./program; env -i sh -c './program two'", status=24)
    assert "/sh was not traced" in run.stderr
    shutil.copy("program", "cat")
    gate("./program; env -i PATH=. cat two", status=24)


def test_no_view_and_no_replay_has_the_tools():
    script = "sort -S 8M /etc/passwd >sorted; ./program two"
    gate(script, "--record", "run.rec", "--json", "run.json", "--junit", "run.xml", status=23)
    assert [case.get("name") for case in ElementTree.parse("run.xml").iter("testcase")] == [
        "./program two"]
    assert {"program": os.path.realpath("/bin/sh"), "why": "tool"} in json.loads(
        Path("run.json").read_text())["left_out"]
    for words in ["run.rec"], ["run.rec", "--at", "peak"], ["run.json"]:
        text = harness.run("report", *words).stdout
        assert leaks.total(text) == TWO_BUGS and "sort" in left_out(text, "system tool")
    assert "tools are left out" in harness.run("report", "run.json", "--style", "brief").stdout


@each_engine
def test_skip_leaves_out_a_program(engine):
    run = gate("./helper two; ./program", "--skip", "helper", engine=engine)
    assert left_out(run.stdout, "skipped") == {"helper"}


def test_skip_matches_a_name_a_path_a_link_or_a_script():
    Path("link").symlink_to("helper")
    Path("driver").write_text("#!./helper two\n")
    Path("driver").chmod(0o755)
    for pattern, command in [("^help*r$", "./helper two"), (f"{Path.cwd()}/h", "./helper two"),
                             ("^link$", "./link two"), ("driver", "./driver")]:
        gate(f"{command}; ./program", "--skip", pattern)
    run = gate("./helper two; ./program", "--skip", Path.cwd().name, status=23)
    assert "no program matched --skip" in run.stderr
    assert "empty" in gate("true", "--skip", "", status=2).stderr


def test_the_children_of_a_skipped_program_count():
    Path("child").write_text("./program two; : >done\n")
    script = "until [ -e done ]; do sleep 0.01; done | ./helper parent sh child"
    assert leaks.total(gate(script, "--skip", "helper", status=23).stdout) == TWO_BUGS


@pytest.mark.extended
def test_a_skipped_program_need_not_be_traceable():
    shutil.copy(workload("planted.c", "-static"), "fixed")
    gate("./fixed 1; ./program", "--skip", "fixed")
    assert "no allocation was seen" in PRELOAD.run(*GATE, "--skip", "helper", "--", "./helper",
                                                   status=24).stderr


def parent_of(*command):
    parent = Puppet("./program", "parent", *command)
    child = parent.order("hello")
    wait_until(lambda: Path(f"/proc/{child}/comm").read_text() != "program\n")
    return parent


@pytest.mark.extended
@each_attaching
@pytest.mark.parametrize("child, options", [("sleep", ()), ("./nap", ("--skip", "nap")),
                                            ("sleep", ("--children",))])
def test_such_children_of_a_running_process_do_not_unsettle_the_gate(engine, child, options):
    shutil.copy("/bin/sleep", "nap")
    parent = parent_of(child, 60)
    run = engine.start(*GATE, *options, "-p", parent.pid)
    renewed = parent.order("renew")
    wait_until(lambda: Path(f"/proc/{renewed}/comm").read_text() != "program\n")
    assert Path(child).name in left_out(run.stop().stdout, r"(?:skipped|system tool)")


@pytest.mark.extended
@each_attaching
def test_any_other_child_still_does(engine):
    shutil.copy("/bin/sleep", "nap")
    parent = parent_of("./nap", 60)
    run = engine.start("--fail-over", "1G", "-p", parent.pid)
    parent.order("hello")
    assert "(nap)" in run.stop(status=24).stderr


@pytest.mark.extended
@each_attaching
def test_a_tool_that_p_names_counts(engine):
    shell = Puppet("bash", "-c", 'while read word; do kept+=($word); ./program; echo; done')
    shell.order("hello")
    run = engine.start("--fail-over", 0, "-p", shell.pid)
    shell.order("again")
    assert "/bash" in str(leaks.parse(run.stop(status=23).stdout))


def test_the_screen_says_that_the_heap_before_an_exec_was_not_judged():
    text = gate("./program exec true", "--style", "brief").stdout
    assert "at its exec, and were not judged" in text and "Nothing is left" not in text
    text = gate("exec env ./program", "--style", "brief").stdout
    assert "not judged" not in text and "Nothing is left allocated." in text


def test_a_killed_program_is_named():
    assert re.search(r"cannot scan process \d+ \(helper\)",
                     gate("./helper killed; true", status=24).stderr)
