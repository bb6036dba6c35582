# SPDX-License-Identifier: GPL-2.0
"""The views and the gate on a running program, whose leaks are planted."""
import csv
import os
import pty
import re
import shutil
import subprocess
from datetime import datetime, timezone
from pathlib import Path
from xml.etree import ElementTree

import pytest

from support import harness, leaks


def heap(*options, program=None, rounds=10, **more):
    return harness.run("heap", *options, "--", program or harness.workload("planted.c"), rounds,
                       **more)


def test_every_view_of_one_run_agrees():
    began = datetime.now(timezone.utc)
    text = heap("--comm", "--flame-graph", "out", "--csv", "out.csv", "--json", "out.json").stdout
    size, count = leaks.total(text)
    assert leaks.find(text, "grow_list")[0].notes["comms"] == "planted(2000/10)"
    assert sum(map(int, re.findall(r"\d+$", Path("out.folded").read_text(), re.M))) == size
    assert harness.run("report", "out.json", "--comm").stdout == text

    objects = list(csv.DictReader(Path("out.csv").read_text().splitlines()))
    assert (sum(int(item["size"]) for item in objects), len(objects)) == (size, count)
    times = [datetime.fromisoformat(item["time"].replace("Z", "+00:00")) for item in objects]
    assert times == sorted(times) and abs((times[0] - began).total_seconds()) < harness.TIMEOUT
    assert objects[0]["thread"] == "planted" and "fill_cache (planted.c:" in objects[0]["stack"]


def test_the_time_of_a_peak_leads_to_its_objects():
    text = heap("--at", "peak", "--record", "run.rec").stdout
    moment = re.search(r"\(--at (\w+)\)", text)[1]
    table = harness.run("report", "run.rec", "--at", moment, "--csv", "-").stdout
    sizes = [int(item["size"]) for item in csv.DictReader(table.splitlines())]
    assert 8 << 20 in sizes and (sum(sizes), len(sizes)) == leaks.total(text)


def test_than_leaves_out_the_young_and_says_so():
    text = heap("--than", "1h", "--json", "old.json").stdout
    assert leaks.parse(text) == []
    assert "NOTE: objects younger than 1.0 h are left out" in text
    assert harness.run("report", "old.json").stdout == text


def test_a_baseline_outlives_a_rebuild():
    heap("--json", "old.json")
    rebuilt = harness.workload("planted.c", "-O1")
    heap("--baseline", "old.json", program=rebuilt)
    text = heap("--baseline", "old.json", program=rebuilt, rounds=13, status=23).stdout
    assert [(leak.bytes, leak.objects) for leak in leaks.parse(leaks.since_baseline(text))] == [
        (600, 3), (144, 3)]


def test_the_gate_speaks_before_a_failed_command():
    script = ["sh", "-c", f"{harness.workload('planted.c')}; exit 7"]
    harness.run("heap", "--fail-over", "1M", "--", *script, status=23)
    harness.run("heap", "--fail-over", "1G", "--", *script, status=7)


@pytest.mark.extended
def test_metrics_pass_promtool_whatever_the_names():
    harness.need(shutil.which("promtool"), "promtool")
    program = shutil.copy(harness.workload("planted.c"), os.fsdecode(b'./a"} 1\n\\\xff'))
    heap("--metrics", "out.prom", program=program)
    text = Path("out.prom").read_text()
    subprocess.run(["promtool", "check", "metrics"], input=text, text=True, check=True)
    assert re.search(r'^perf_prof_owner_live_bytes{.*owner="grow_list".*} 2000$', text, re.M)


def test_colour_is_for_terminals_that_want_it():
    def on_terminal(**variables):
        ours, theirs = pty.openpty()
        heap("--top", 1, "--style", "leak", stdout=theirs, env={"TERM": "xterm", **variables})
        os.close(theirs)
        with open(ours, "rb", buffering=0) as screen:
            return screen.readline() + screen.readline()

    assert b"\x1b[1mLeak of" in on_terminal()
    assert b"\nLeak of" in on_terminal(NO_COLOR="1")


def test_only_counts_a_stack_whose_blocks_were_all_freed_as_a_match():
    assert not leaks.parse(heap("--only", "spike", "--fail-over", 0, "--json", "out.json").stdout)
    harness.run("report", "out.json", "--only", "spike", "--fail-over", 0)
    text = heap("--only", "grow_list", "--fail-over", 0, status=23).stdout
    assert leaks.total(text) == (2000, 10)
    heap("--only", "grow_lsit", "--fail-over", 0, status=24)


def owners(text):
    return re.findall(r"^ +[\d.]+ \w+  owners: (.*)", text, re.M)


@pytest.mark.parametrize("flags", [["-O0"], ["-O2"], ["-O2", "-g0"]], ids=" ".join)
def test_a_cxx_programs_own_functions_own_its_memory(flags):
    found = owners(heap("--by", "owner", program=harness.workload("owners.cc", *flags)).stdout)
    assert found[0] == "core::log_in(int)"
    if "-g0" not in flags:
        assert found[1:3] == ["use_wrappers", "keep_a_malloc"]
    assert not [name for name in found[:3] if re.match("(void )?std::|must_calloc", name)]


def line_of(source, words):
    lines = (harness.WORKLOADS / source).read_text().splitlines()
    return f"{source}:{next(n for n, line in enumerate(lines, 1) if words in line)}"


def test_the_brief_report_of_cxx_opens_with_the_line_to_change():
    text = heap("--style", "brief", "--top", 1, program=harness.workload("owners.cc")).stdout
    lines = text.splitlines()
    assert lines[4] == ("live  30.5 KB in 30 objects  core::log_in(int)  "
                        + line_of("owners.cc", "sessions[number]"))
    assert lines[6].split()[1:5] == ["core::log_in", line_of("owners.cc", "the largest"),
                                     "29.3", "KB"]


@pytest.mark.extended
@pytest.mark.parametrize("level", [0, 3])
def test_the_brief_report_of_a_rust_test_opens_with_the_line_to_change(level):
    harness.need(shutil.which("rustc"), "rustc")
    subprocess.run(["rustc", "-g", f"-Copt-level={level}", "--test",
                    harness.WORKLOADS / "owners.rs"], check=True)
    harness.run("heap", "--style", "brief", "--fail-over", 0, "-o", "out", "--", "./owners",
                status=23)
    lines = Path("out").read_text().splitlines()
    assert lines[3].endswith("owners::make_index  " + line_of("owners.rs", "the largest"))
    assert lines[3].startswith("unreachable") and lines[4] == "    no pointer leads to it"
    assert lines[5].split() == ["owners::make_index", line_of("owners.rs", "the largest"),
                                "calls", "Iterator::collect"]
    assert lines[6].split() == ["owners::forgets", line_of("owners.rs", "box(make_index")]
    assert lines[7] == ""


def test_junit_and_by_process_name_the_program_that_leaked():
    shutil.copy(harness.workload("planted.c"), "test_leaky")
    shutil.copy("/bin/echo", "test_echo")
    text = harness.run("heap", "--only", "grow_list", "--fail-over", 0, "--junit", "out.xml",
                       "--by", "process", "--",
                       "sh", "-c", "./test_leaky 10 && ./test_echo clean; exit",
                       status=23).stdout
    assert re.search(r"2.0 KB  pid \d+ \(ended\): ./test_leaky 10\n", text)
    cases = {case.get("name"): len(case) for case in ElementTree.parse("out.xml").iter("testcase")}
    assert cases.pop("./test_leaky 10") == 1
    assert "./test_echo clean" in cases and not any(cases.values())


def test_what_several_processes_left_as_they_ended_is_told():
    program = harness.workload("planted.c")
    text = harness.run("heap", "--", "sh", "-c", '"$0" 10; "$0" 10; "$0" 10', program).stdout
    assert leaks.find(text, "grow_list")[0].notes["ended"] == (
        "6000 bytes of these were left by 3 processes that have ended")
    assert "ended" not in heap().stdout
