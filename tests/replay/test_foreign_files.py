# SPDX-License-Identifier: GPL-2.0
"""The files of tools that we do not read, as those tools write them."""
import gzip
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from support import harness, leaks, profiles
from support.harness import workload


def refusal(path):
    run = harness.run("report", path, status=1)
    assert run.stdout == "" and "corrupt" not in run.stderr
    return run.stderr


def convert(path, kind, program=""):
    """Runs the command that the refusal gives, and returns the bytes that each bug has leaked."""
    lines = refusal(path).splitlines()
    assert f"{path} is {kind}, which" in lines[0]
    subprocess.run(lines[2].replace("PROGRAM", str(program)), shell=True, check=True)
    harness.run("report", "stacks.folded")
    stacks = [line.rsplit(" ", 1) for line in Path("stacks.folded").read_text().splitlines()]
    return [sum(int(size) for stack, size in stacks if f";{bug}" in stack and "item_new" in stack)
            for bug in ("load", "merge")]


def two_bugs(*tool, flags=(), **environment):
    harness.need(not tool or shutil.which(tool[0]), tool)
    return subprocess.run([*tool, workload("screen-cases.c", *flags), "two-bugs"],
                          env={**os.environ, **environment}, capture_output=True)


@pytest.mark.parametrize("rows", [0, 3, 3000])
def test_our_own_pprof_is_no_damaged_trace(rows):
    harness.run("report", profiles.write("in.json", profiles.crowd(rows)), "--pprof", "own.pb.gz")
    Path("plain").write_bytes(gzip.decompress(Path("own.pb.gz").read_bytes()))
    for name in "own.pb.gz", "plain":
        assert f"{name} is a pprof profile" in refusal(name) and "--json" in refusal(name)


def test_the_command_has_no_name_that_a_shell_would_run():
    Path("$(x).heap").write_text("heap_v2/524288\n")
    assert "\n    jeprof --collapsed PROGRAM FILE >stacks.folded" in refusal("$(x).heap")


def test_a_format_that_is_named_is_read_whatever_else_the_file_holds():
    Path("log").write_text("==1==ERROR: LeakSanitizer: detected memory leaks\nmain;f 8\n")
    assert "LeakSanitizer's" in refusal("log")
    assert leaks.find(harness.run("report", "--input-format", "folded", "log").stdout)


@pytest.mark.extended
def test_the_command_for_pprof_works():
    harness.need(shutil.which("go"), "go")
    harness.run("heap", "--pprof", "own.pb.gz", "--", workload("screen-cases.c"), "two-bugs")
    assert convert("own.pb.gz", "a pprof profile") == [480, 240]


@pytest.mark.extended
def test_the_command_for_jemalloc_works():
    harness.need(shutil.which("jeprof"), "jeprof")
    two_bugs(LD_PRELOAD="libjemalloc.so.2",
             MALLOC_CONF="prof:true,prof_final:true,lg_prof_sample:0")
    (path,) = Path().glob("*.heap")
    assert convert(path, "a heap profile of jemalloc's", workload("screen-cases.c")) == [640, 320]


@pytest.mark.extended
def test_the_command_for_heaptrack_works():
    two_bugs("heaptrack", "-o", "cooked")
    assert convert(*Path().glob("cooked.*"), "a recording of heaptrack's") == [480, 240]
    two_bugs("heaptrack", "--raw", "-o", "raw")
    assert "heaptrack_interpret" in refusal(*Path().glob("raw.*"))


@pytest.mark.extended
@pytest.mark.parametrize("options", ["--log-file=out", "-q --leak-check=full --log-file=out",
                                     "--xml=yes --xml-file=out",
                                     "--tool=massif --massif-out-file=out",
                                     "--tool=dhat --dhat-out-file=out",
                                     "--xtree-leak=yes --xtree-leak-file=out"])
def test_valgrinds_files_are_named(options):
    two_bugs("valgrind", "--read-inline-info=no", *options.split())
    assert "valgrind's" in refusal("out") and "perf-prof heap" in refusal("out")


@pytest.mark.extended
def test_a_report_of_leak_sanitizer_is_named():
    Path("out").write_bytes(two_bugs(flags=("-fsanitize=leak",)).stderr)
    assert "out is a report of LeakSanitizer's" in refusal("out")
