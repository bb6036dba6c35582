# SPDX-License-Identifier: GPL-2.0
"""What keeps a block alive and what does not; and which blocks are the runtime's own."""
import re
import shutil
from pathlib import Path

import pytest

from support import engines, harness, leaks
from support.engines import ENGINES, PRELOAD, UPROBE, each_engine
from support.harness import workload
from support.scanning import GATE, KEPT, STALE

# The one on the path, and the distribution's.
RUSTCS = sorted({shutil.which("rustc"), shutil.which("rustc", path="/usr/bin")} - {None}) or [None]


def unreachable(report):
    return [leak for leak in leaks.parse(report) if leak.verdict == "unreachable"]


def run_all(engine, options, program, cases, **more):
    """One run for all cases, each in a process of its own."""
    script = 'for case; do "$0" $case; done'
    return engine.run(*options, "--", "sh", "-c", script, program, *cases, **more)


@each_engine
@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_stale_pointers_hide_nothing(engine, level):
    program = workload("scan-stale.c", level)
    run = run_all(engine, ["--scan"], program, STALE,
                  **({} if engine.privileged else engines.unprivileged()))
    found = leaks.find(run.stdout, "lose_block")
    assert [leak.frames for leak in found if leak.verdict != "unreachable"] == []
    assert sum(leak.objects for leak in found) == len(STALE)


@each_engine
@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_what_an_exit_or_an_ended_thread_still_holds_is_not_accused(engine, level):
    run = run_all(engine, ["--scan"], workload("scan-stale.c", level), KEPT)
    found = leaks.find(run.stdout, "lose_block")
    assert sum(leak.objects for leak in found) == 10
    assert [leak.frames for leak in found if leak.verdict == "unreachable"] == []


@engines.each_allocator
@pytest.mark.parametrize("size", [48, 3000, 100000, 5000000])
def test_the_allocators_own_records_hide_nothing(allocator, size):
    program = workload("scan-cases.c", *engines.linking(allocator))
    run = PRELOAD.run(*GATE, "--", program, "first", size, status=23)
    assert [(leak.bytes, leak.through("lose_block")) for leak in unreachable(run.stdout)] == [
        (size, True), (size, True)]


@pytest.mark.parametrize("case", ["exit", "joined"])
def test_stale_pointers_hide_nothing_in_a_static_program(case):
    run = UPROBE.run(*GATE, "--", workload("scan-stale.c", "-O0", "-static"), case, status=23)
    assert [leak.through("lose_block") for leak in unreachable(run.stdout)] == [True]


@each_engine
def test_what_a_suppressed_block_points_to_is_reachable(engine):
    Path("known").write_text("leak:lose_table\n")
    command = ("--", workload("scan-cases.c"), "table")
    assert sum(leak.objects for leak in unreachable(engine.run("--scan", *command).stdout)) == 101
    report = engine.run(*GATE, "--suppress", "known", *command).stdout
    assert leaks.total(report, "hold_block")[1] == 100
    assert "held by: a suppressed block > " in report


@pytest.mark.parametrize("engine, options", [
    pytest.param(engine, options, id=engine.name + "-scan" * len(options))
    for engine in ENGINES for options in ([], ["--scan"]) if options or engine is not UPROBE])
def test_the_runtimes_blocks_pass_the_gate(engine, options):
    run = engine.run(*options, "--fail-over", 0, "--", workload("scan-runtime.cc"))
    assert "built in: blocks that a runtime keeps for itself" in run.stdout


def test_a_gate_says_when_the_runtimes_blocks_could_not_be_told():
    command = ["--fail-over", 0, "--", workload("scan-runtime.cc")]
    assert "may be caches of libc" in UPROBE.run(*command, status=24).stderr
    UPROBE.run(*command, "strdup", status=23)


def test_the_runtimes_blocks_need_no_privilege_and_outlast_a_recording():
    PRELOAD.run("--fail-over", 0, "--record", "recording", "--json", "report.json", "--",
                workload("scan-runtime.cc"), **engines.unprivileged())
    for file in "recording", "report.json":
        harness.run("report", "--fail-over", 0, file)


@pytest.mark.parametrize("function", """strdup strtok putenv setenv fopen getaddrinfo iconv_open
    opendir regcomp locale""".split())
def test_what_the_runtime_hands_out_is_the_users(function):
    run = PRELOAD.run("--fail-over", 0, "--", workload("scan-runtime.cc"), function, status=23)
    assert re.search(r"\blose_result\b", run.stdout)
    assert function != "locale" or "std::locale::locale" in run.stdout


def rust_tests(rustc, *flags):
    harness.need(rustc, "rustc")
    return workload("scan-tests.rs", "--test", *flags, compiler=rustc)


@pytest.mark.extended
@pytest.mark.parametrize("rustc", RUSTCS)
def test_a_clean_rust_test_passes(rustc):
    PRELOAD.run("--fail-over", 0, "--", rust_tests(rustc), "clean", "--nocapture",
                env={"RUST_BACKTRACE": "1"})
    PRELOAD.run(*GATE, "--", rust_tests(rustc), "clean")


@pytest.mark.extended
@pytest.mark.parametrize("rustc", RUSTCS)
@pytest.mark.parametrize("options", [GATE, ("--fail-over", 0)], ids=["scan", "size"])
@pytest.mark.parametrize("test", ["lose_cycle", "lose_vector", "lose_box"])
def test_a_rust_test_that_leaks_fails(rustc, options, test):
    run = PRELOAD.run(*options, "--", rust_tests(rustc), test, status=23)
    assert [test in "".join(leak.frames) for leak in leaks.parse(run.stdout)] == [True]
