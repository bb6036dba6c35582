# SPDX-License-Identifier: GPL-2.0
"""Logs of Argonne's memlog."""
import os
import shutil
import subprocess

import pytest

from support import harness
from support.captures import content, frames, report, total

APP = content("memlog/app.memlog")


def test_it_is_shown_at_the_first_record_that_reaches_the_peak_rss():
    run = report(APP)
    assert (total(run, "touched"), total(run, "keep()")) == ((4000000, 1), (48, 1))
    assert "peak resident size of 6.8 MB, 1.0 s of CPU time" in run.stdout
    assert len(frames(run, "touched")) == 4, "the frame of no file is left out"


@pytest.mark.parametrize("moment, answer", [
    ("end", (144, 3)), ("peak", (9000048, 2)), ("peak-rss", (4000048, 2)), ("500ms", (48, 1)),
    ("1.5s", (4000096, 3)), ("3s", (144, 3)),
])
def test_other_moments(moment, answer):
    assert total(report(APP, "--at", moment)) == answer


def test_a_time_past_the_end_is_said_to_be():
    run = report(APP, "--at", "1h")
    assert total(run) == (144, 3)
    assert "ends after 3.0 s" in run.stderr


def test_a_past_time_has_its_objects():
    rows = report(APP, "--at", "1.5s", "--csv", "-").stdout.splitlines()[1:]
    assert len(rows) == 3 and sum(",4000000," in row for row in rows) == 1
    assert total(report(APP, "--at", "1.5s", "--than", "1s")) == (48, 1)


def test_objects_are_listed_at_the_end():
    run = report(APP, "--csv", "-")
    assert len(run.stdout.splitlines()) == 1 + 3
    assert "shown at its end" in run.stderr


def test_a_record_that_is_cut_short_is_left_out():
    run = report(APP[:-20], "--at", "end")
    assert total(run) == (96, 2)
    assert "cut short in line 9" in run.stderr


def write_log(*flags):
    """Runs a program that logs its own allocation as memlog would, in a folder of its own."""
    os.mkdir("run")
    shutil.copy(harness.workload("memlog-writer.c", "-rdynamic", *flags), "run/writer")
    with open("run/log", "w") as log:
        subprocess.run(["./writer"], cwd="run", stdout=log, check=True)


@pytest.mark.parametrize("flags", [("-pie", "-fPIE"), ("-no-pie", "-fno-PIE")])
def test_names_and_lines_come_from_the_program(flags):
    write_log(*flags)
    source = (harness.WORKLOADS / "memlog-writer.c").read_text().splitlines()
    line = 1 + source.index("\tlog_block(malloc(BLOCK_SIZE));")
    run = harness.run("report", "run/log")
    assert run.stderr == ""
    assert frames(run, "not_exported")[0].endswith(f"memlog-writer.c:{line}")


def test_another_build_at_the_same_path_is_not_believed():
    write_log()
    shutil.copy(harness.workload("planted.c"), "run/writer")
    run = harness.run("report", "run/log")
    assert "is not the build that wrote run/log" in run.stderr
    assert total(run, "main") == (4242, 1)
    assert "planted.c" not in run.stdout


def test_a_pipe_at_that_path_is_not_waited_for():
    os.mkfifo("no-such-app")
    assert total(report(APP), "touched") == (4000000, 1)


def test_little_memory_costs_the_source_lines_and_is_no_crash():
    libc = next(line.split()[-1] for line in open("/proc/self/maps") if "/libc.so" in line)
    symbols = subprocess.check_output(["nm", "-D", libc], text=True).splitlines()
    offset = 4 + next(int(line.split()[0], 16) for line in symbols if " strdup@" in line)
    log = f"M: 8 0x10\t0.1 100 1\t{libc} (strdup+0x4) [{(1 << 40) + offset:#x} ({offset:#x})]\n"
    harness.need("strdup.c" in report(log).stdout, "the debug file of the C library")
    runs = [report(log, wrapper=["prlimit", f"--as={megabytes << 20}"], status=None)
            for megabytes in range(18, 42)]
    assert all(run.status == 0 or (run.status > 0 and run.stderr) for run in runs)
    assert any("source lines" in run.stderr and total(run, "strdup") == (8, 1) for run in runs)
